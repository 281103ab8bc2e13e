/* The token loop. It reads a prompt as token numbers, and prints the answer's as they come.
 *
 *   opgraph build smollm.og --quantize int4 -o libsmollm.so
 *   cc -O2 -I. main.c -L. -lsmollm -Wl,-rpath,. -o chat && ./chat 0 8 <<<'504 3575 282 4649 314'
 *
 * Its arguments are the temperature and the most tokens to give. chat.py does all of this, and
 * turns text into tokens and back.
 */
#include "smollm.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CAPACITY = 8192, END_OF_TURN = 2, TOP_K = 50 };

static double seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    static int64_t tokens[CAPACITY];
    static _Alignas(64) uint16_t cache[30][3][2][CAPACITY][64]; /* f16 */
    float temperature = argc > 1 ? strtof(argv[1], NULL) : 0, top_p = 0.9F;
    int64_t most = argc > 2 ? strtoll(argv[2], NULL, 10) : CAPACITY, count = 0, used = 0, made = 0;
    for (char word[32]; count < CAPACITY && scanf("%31s", word) == 1;)
        tokens[count++] = strtoll(word, NULL, 10);

    og_context_set_seed(NULL, (uint64_t)time(NULL));
    double start = seconds(), first = start;
    for (int64_t next = 0; made < most && next != END_OF_TURN; made++) {
        if (next_token(NULL, count, CAPACITY, tokens, used, ****cache, temperature, TOP_K, top_p,
                       &next) != OG_OK) {
            fprintf(stderr, "%s\n", og_last_error(NULL));
            return 1;
        }
        printf("%lld\n", (long long)next);
        fflush(stdout);
        first = made ? first : seconds();
        used += count;
        tokens[0] = next;
        count = 1;
    }
    fprintf(stderr, "\nThe prompt took %.0f ms, and then came %.0f tokens a second.\n",
            1e3 * (first - start), made > 1 ? (double)(made - 1) / (seconds() - first) : 0);
    return 0;
}
