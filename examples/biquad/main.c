/* Filters a second of three tones, a block at a time, and prints how much of each is left.
 *
 *   opgraph build biquad.og -o libbiquad.a
 *   cc -O2 -I. main.c libbiquad.a -lm -o biquad && ./biquad
 */
#include "biquad.h"

#include <math.h>
#include <stdio.h>

enum { RATE = 48000, CUTOFF = 1000, BLOCK = 480, CHANNELS = 3 };

int main(void)
{
    static const double tones[CHANNELS] = {100, CUTOFF, 10000}, turn = 6.283185307179586;
    float x[BLOCK][CHANNELS], y[BLOCK][CHANNELS], state[2][CHANNELS] = {{0}};
    for (int start = 0; start < RATE; start += BLOCK) {
        for (int t = 0; t < BLOCK; t++)
            for (int c = 0; c < CHANNELS; c++)
                x[t][c] = (float)sin(turn * tones[c] * (start + t) / RATE);
        if (low_pass(NULL, BLOCK, CHANNELS, *x, (float)CUTOFF / RATE, *state, *y) != OG_OK) {
            fprintf(stderr, "%s\n", og_last_error(NULL));
            return 1;
        }
    }
    for (int c = 0; c < CHANNELS; c++) {
        double power = 0;
        for (int t = 0; t < BLOCK; t++)
            power += 2.0 * y[t][c] * y[t][c] / BLOCK;
        printf("%5.0f Hz: %.3f\n", tones[c], sqrt(power));
    }
    return 0;
}
