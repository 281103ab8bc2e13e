/* Embeds sentences with MiniLM, and prints how close each is to the first. A line of input is one
 * sentence's token ids. minilm.onnx is onnx/model.onnx of huggingface.co/Xenova/all-MiniLM-L6-v2.
 *
 *   opgraph build minilm.onnx -o libminilm.a
 *   cc -O2 -I. main.c libminilm.a -lm -o embed && ./embed <sentences.txt
 */
#include "minilm.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 384, MOST_TOKENS = 512 };

/* The mean of the tokens' states, scaled to length 1. */
static og_status embed(const int64_t *ids, int count, float embedding[WIDTH])
{
    static int64_t mask[MOST_TOKENS], types[MOST_TOKENS];
    static float states[MOST_TOKENS][WIDTH];
    for (int token = 0; token < count; token++)
        mask[token] = 1;
    og_status status = minilm(NULL, 1, count, ids, mask, types, &states[0][0]);

    float square = 0;
    for (int i = 0; i < WIDTH; i++) {
        embedding[i] = 0;
        for (int token = 0; token < count; token++)
            embedding[i] += states[token][i];
        square += embedding[i] * embedding[i];
    }
    for (int i = 0; i < WIDTH; i++)
        embedding[i] /= sqrtf(square);
    return status;
}

int main(void)
{
    char line[8192];
    float first[WIDTH], other[WIDTH], *embedding = first;
    while (fgets(line, sizeof line, stdin)) {
        int64_t ids[MOST_TOKENS];
        int count = 0;
        char *rest = line;
        for (char *end; count < MOST_TOKENS; count++, rest = end) {
            ids[count] = strtoll(rest, &end, 10);
            if (end == rest)
                break;
        }
        if (count == 0)
            continue;
        if (embed(ids, count, embedding) != OG_OK) {
            fprintf(stderr, "%s\n", og_last_error(NULL));
            return 1;
        }
        float cosine = 0;
        for (int i = 0; i < WIDTH; i++)
            cosine += first[i] * embedding[i];
        printf("%5.2f%s", cosine, rest);
        embedding = other;
    }
    return 0;
}
