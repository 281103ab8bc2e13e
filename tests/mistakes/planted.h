/* Included before each pass that plant.py has rewritten. */
#ifndef OG_TESTS_MISTAKES_PLANTED_H
#define OG_TESTS_MISTAKES_PLANTED_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* Called where a mistake would make a difference. Says whether it is the one to make, and logs the
 * test that got there: at the first time, the second, the fourth and so on. */
static inline bool planted(int number)
{
    static unsigned visits[1024];
    const char *chosen = getenv("OPGRAPH_MISTAKE"), *path = getenv("OPGRAPH_MISTAKE_LOG");
    const char *test = getenv("PYTEST_CURRENT_TEST");
    unsigned before = visits[number]++;
    FILE *log = path && !(before & (before + 1)) ? fopen(path, "a") : NULL;
    if (log) {
        fprintf(log, "%d\t%u\t%s\n", number, before + 1, test ? test : "");
        fclose(log);
    }
    return chosen && strtol(chosen, NULL, 10) == number;
}

#endif
