/* Seeded samples, drawn where errors hide: every binade, the edges of the range, the seams between
 * formulas, and the neighbours of zeros and poles. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "tests/ops/accuracy/trial.h"

/* clang-format off */
static const double landmarks[] = {
    0, 0.5, 1, 2, 3, 8, INFINITY, NAN,
    0x1p-149, FLT_MIN, FLT_MAX, 0x1p-1074, DBL_MIN, DBL_MAX,
    0x1p18, 0x1p23, 0x1p24, 0x1p32, 0x1p52, 0x1p53, 0x1p60, 0x1p-60, M_SQRT2, M_PI_2,
    71, 86, 88, 88.72283905, 89.41598629, 87.33654475, 103.97207708,
    672, 707, 709, 709.782712893384, 710.475860073944, 708.396418532264, 745.133219101941,
    16367173.0 * 0x1p72, 6381956970095103.0 * 0x1p797, /* all but multiples of pi / 2 */
};
/* clang-format on */
enum { LANDMARKS = 2 * sizeof landmarks / sizeof *landmarks }; /* with both signs */

static double landmark(uint64_t i)
{
    double magnitude = landmarks[i % LANDMARKS / 2];
    return i % 2 ? -magnitude : magnitude;
}

/* SplitMix64. */
static uint64_t draw(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

/* The second draw keeps the low bits of small values random. */
static double between(uint64_t *state, double low, double high)
{
    double coarse = low + (high - low) * (double)(draw(state) >> 11) * 0x1p-53;
    return coarse * (1 - (double)(draw(state) >> 11) * 0x1p-83);
}

static double any_bits(uint64_t *state, bool single)
{
    uint64_t bits = draw(state);
    float narrow;
    double wide;
    memcpy(&narrow, &bits, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return single ? narrow : wide;
}

static double near(uint64_t *state, double centre, bool single)
{
    double distance = exp2(between(state, single ? -26 : -55, -2));
    return centre * (1 + copysign(distance, between(state, -1, 1)));
}

static double sample(const trial *t, uint64_t *state)
{
    switch (draw(state) % 8) {
    case 0: return any_bits(state, t->single);
    case 1: return between(state, -1, 1) * exp2(between(state, -30, 36));
    case 2: return near(state, landmark(draw(state)), t->single);
    case 3:
        return near(state, rint(between(state, -20, 20)) * (draw(state) % 2 ? 1 : M_PI_2),
                    t->single);
    case 4: return between(state, -1, 1);
    case 5: return between(state, fmax(t->function->low, -8), fmin(t->function->high, 8));
    default: return between(state, t->function->low, t->function->high);
    }
}

/* Besides the usual: small integers, and exponents that take x anywhere in the dtype's range. */
static double second_sample(const trial *t, uint64_t *state, double x)
{
    switch (draw(state) % 4) {
    case 0: return rint(between(state, -12, 12));
    case 1: return between(state, -1, 1) * (t->single ? 151 : 1076) / log2(fabs(x));
    default: return sample(t, state);
    }
}

static void judge_exactly(trial *t, double x, double y, double result)
{
    MPFR_DECL_INIT(first, 53);
    MPFR_DECL_INIT(second, 53);
    MPFR_DECL_INIT(exact, 128);
    mpfr_set_d(first, x, MPFR_RNDN);
    mpfr_set_d(second, y, MPFR_RNDN);
    if (t->function->binary)
        t->function->binary(exact, first, second, MPFR_RNDN);
    else
        t->function->unary(exact, first, MPFR_RNDN);
    double truth = mpfr_get_d(exact, MPFR_RNDN), rest = 0;
    if (isfinite(truth)) {
        mpfr_sub_d(exact, exact, truth, MPFR_RNDN);
        mpfr_div_d(exact, exact, ulp(false, truth), MPFR_RNDN);
        rest = mpfr_get_d(exact, MPFR_RNDN);
    }
    judge(t, x, y, result, truth, rest);
}

static void try_block(trial *t, const double *x, const double *y, int count)
{
    if (t->single) {
        float narrow_x[BLOCK], narrow_y[BLOCK], result[BLOCK];
        for (int i = 0; i < BLOCK; i++) {
            narrow_x[i] = (float)x[i];
            narrow_y[i] = (float)y[i];
        }
        run_block(t, narrow_x, narrow_y, result);
        for (int i = 0; i < count; i++)
            judge_exactly(t, narrow_x[i], narrow_y[i], result[i]);
    } else {
        double result[BLOCK];
        run_block(t, x, y, result);
        for (int i = 0; i < count; i++)
            judge_exactly(t, x[i], y[i], result[i]);
    }
}

void try_samples(trial *t, int64_t count, uint64_t seed)
{
    int64_t fixed = t->function->binary ? LANDMARKS * LANDMARKS : LANDMARKS;
    for (int64_t start = 0; start < fixed + count; start += BLOCK) {
        double x[BLOCK], y[BLOCK];
        for (int i = 0; i < BLOCK; i++) {
            int64_t n = start + i;
            x[i] = n < fixed ? landmark(n) : sample(t, &seed);
            y[i] = n < fixed ? landmark(n / LANDMARKS) : second_sample(t, &seed, x[i]);
        }
        int64_t left = fixed + count - start;
        try_block(t, x, y, left < BLOCK ? (int)left : BLOCK);
    }
}
