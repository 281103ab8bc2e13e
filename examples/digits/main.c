/* Trains a network on handwritten digits, and tries it on every fifth, which it never sees.
 *
 *   opgraph build digits.og -o libdigits.so
 *   cc -O2 -I. main.c -L. -ldigits -Wl,-rpath,. -o digits && zcat digits.csv.gz | ./digits
 *
 * Each line has 64 pixels and a label. The file is sklearn/datasets/data/digits.csv.gz in
 * scikit-learn, from the UCI collection of E. Alpaydin and C. Kaynak.
 */
#include "digits.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST = 4096, PIXELS = 64, WEIGHTS = 9930, STEPS = 1500, STEPS_PER_LINE = 250 };

typedef struct {
    int64_t count;
    uint8_t images[MOST][PIXELS], labels[MOST];
} examples;

static void check(og_status status)
{
    if (status != OG_OK) {
        fprintf(stderr, "%s\n", og_last_error(NULL));
        exit(1);
    }
}

int main(void)
{
    static examples seen, held_out;
    static float model[3][WEIGHTS];
    char line[1024];
    for (int number = 0; number < MOST && fgets(line, sizeof line, stdin); number++) {
        examples *set = number % 5 ? &seen : &held_out;
        char *next = line;
        for (int i = 0; i < PIXELS; i++, next += *next == ',')
            set->images[set->count][i] = (uint8_t)strtol(next, &next, 10);
        set->labels[set->count++] = (uint8_t)strtol(next, NULL, 10);
    }

    check(begin(NULL, *model));
    for (int step = 1; step <= STEPS; step++) {
        float loss = 0, share = 0;
        check(train(NULL, seen.count, *seen.images, seen.labels, (float)step, *model, &loss));
        if (step % STEPS_PER_LINE)
            continue;
        check(score(NULL, held_out.count, *held_out.images, held_out.labels, *model, &share));
        printf("step %4d: loss %.3f, right on %.1f%% of the held-out\n", step, loss, 100 * share);
    }
    return 0;
}
