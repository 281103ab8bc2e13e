/* Fits a parabola to points with an in-place Adam step.
 *
 *   opgraph build adam.og -o libadam.a
 *   cc -O2 -I. main.c libadam.a -o fit && ./fit
 */
#include "adam.h"

#include <stdio.h>

enum { TERMS = 3, POINTS = 21, STEPS = 2000 };

/* Of the mean squared distance from 1 - 2x + 3x^2, over [-1, 1]. */
static void find_gradient(const float weights[TERMS], float gradient[TERMS])
{
    for (int term = 0; term < TERMS; term++)
        gradient[term] = 0;
    for (int point = 0; point < POINTS; point++) {
        float x = 2 * (float)point / (POINTS - 1) - 1, powers[TERMS] = {1, x, x * x};
        float error = weights[0] + weights[1] * x + weights[2] * x * x - (1 - 2 * x + 3 * x * x);
        for (int term = 0; term < TERMS; term++)
            gradient[term] += 2 * error * powers[term] / POINTS;
    }
}

int main(void)
{
    float weights[TERMS] = {0}, gradient[TERMS], mean[TERMS] = {0}, variance[TERMS] = {0};
    int64_t step = 0;
    while (step < STEPS) {
        find_gradient(weights, gradient);
        if (adam_step(NULL, TERMS, weights, gradient, mean, variance, &step, 0.02f) != OG_OK) {
            fprintf(stderr, "%s\n", og_last_error(NULL));
            return 1;
        }
    }
    printf("after %d steps: %.2f %+.2f x %+.2f x^2\n", (int)step, weights[0], weights[1],
           weights[2]);
    return 0;
}
