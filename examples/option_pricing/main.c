/* Prices a million options, and checks them against a plain C loop.
 *
 *   opgraph build black_scholes.og -o libblack_scholes.a
 *   cc -O2 -I. main.c libblack_scholes.a -lm -o price && ./price
 */
#include "black_scholes.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum { COUNT = 1 << 20, REPEATS = 5 };

static const float rate = 0.05f, volatility = 0.2f;
static float spot[COUNT], strike[COUNT], years[COUNT];
static float call[COUNT], put[COUNT], delta[COUNT], expected[COUNT];

static float normal_cdf(float x)
{
    return 0.5f * erfcf(x * -0.70710678f);
}

static void price_calls_in_c(void)
{
    for (int i = 0; i < COUNT; i++) {
        float spread = volatility * sqrtf(years[i]);
        float drift = (rate + 0.5f * volatility * volatility) * years[i];
        float d1 = (logf(spot[i] / strike[i]) + drift) / spread;
        expected[i] =
            spot[i] * normal_cdf(d1) - strike[i] * expf(-rate * years[i]) * normal_cdf(d1 - spread);
    }
}

static double milliseconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

int main(void)
{
    for (int i = 0; i < COUNT; i++) {
        spot[i] = 100;
        strike[i] = (float)(80 + i % 5 * 10);
        years[i] = 1 + (float)(i - i % 5) / COUNT;
    }

    double compiled = INFINITY, plain = INFINITY;
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        double start = milliseconds();
        /* NULL is the default context, which uses every core. */
        if (black_scholes(NULL, COUNT, spot, strike, years, rate, volatility, call, put, delta)) {
            fprintf(stderr, "%s\n", og_last_error(NULL));
            return 1;
        }
        double middle = milliseconds();
        price_calls_in_c();
        compiled = fmin(compiled, middle - start);
        plain = fmin(plain, milliseconds() - middle);
    }

    for (int i = 0; i < COUNT; i++) {
        if (!(fabsf(call[i] - expected[i]) < 1e-3f)) {
            fprintf(stderr, "option %d is priced at %g, not %g\n", i, call[i], expected[i]);
            return 1;
        }
    }
    printf("strike    call     put   delta\n");
    for (int i = 0; i < 5; i++)
        printf("%6.0f %7.2f %7.2f %7.3f\n", strike[i], call[i], put[i], delta[i]);
    printf("%d options: %.2f ms, against %.2f ms for a C loop on one core\n", COUNT, compiled,
           plain);
    return 0;
}
