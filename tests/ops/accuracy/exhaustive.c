/* Every f32. Calling the C library 2^32 times would take minutes for each function, so each result
 * is first compared with a cheap estimate of the truth, good to 0.002 ULP. The library judges
 * those that might be a new worst case, and all of a block that has no such estimate. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "tests/ops/accuracy/trial.h"

/* The first four define a cubic, and the others check it. */
static const int probes[] = {0, 341, 682, BLOCK - 1, 130, 893};
enum { PROBES = sizeof probes / sizeof *probes };

static const double resolution = 0.002; /* in ULP */

typedef struct block {
    float x[BLOCK], result[BLOCK];
    double truth[PROBES];
    double estimate[BLOCK];
    double step, step_sin[BLOCK], step_cos[BLOCK]; /* of 0, step, 2 step, ... */
} block;

/* Whether the function is NaN, overflows or has one value throughout, and the results agree. */
static bool is_flat(const block *b)
{
    float first = (float)b->truth[0];
    for (int k = 1; k < PROBES; k++) {
        bool same = isfinite(first) ? b->truth[k] == b->truth[0] : (float)b->truth[k] == first;
        if (isnan(first) ? !isnan(b->truth[k]) : !same)
            return false;
    }
    int agreeing = 0;
    for (int i = 0; i < BLOCK; i++)
        agreeing += (b->result[i] == first) | ((b->result[i] != b->result[i]) & (first != first));
    return agreeing == BLOCK;
}

static bool estimate_by_cubic(block *b)
{
    double c[4]; /* Newton's divided differences */
    memcpy(c, b->truth, sizeof c);
    for (int order = 1; order < 4; order++)
        for (int k = 3; k >= order; k--)
            c[k] = (c[k] - c[k - 1]) / (probes[k] - probes[k - order]);
    for (int i = 0; i < BLOCK; i++)
        b->estimate[i] = c[0] + i * (c[1] + (i - probes[1]) * (c[2] + (i - probes[2]) * c[3]));
    double least = fmax(fmin(fabs(b->truth[0]), fabs(b->truth[3])), FLT_MIN);
    bool fits = (b->truth[0] < 0) == (b->truth[3] < 0);
    for (int k = 4; k < PROBES; k++)
        fits &= fabs(b->estimate[probes[k]] - b->truth[k]) < least * 0x1p-25 * resolution;
    return fits;
}

/* Large arguments of sin, cos and tan lie too far apart for a cubic. */
static bool estimate_by_rotation(block *b, double (*f)(double))
{
    double start = b->x[0], step = b->x[1] - start;
    if ((f != sin && f != cos && f != tan) || !(fabs(start) >= 1))
        return false;
    if (step != b->step) {
        b->step = step;
        for (int i = 0; i < BLOCK; i++) {
            b->step_sin[i] = sin(i * step);
            b->step_cos[i] = cos(i * step);
        }
    }
    double start_sin = sin(start), start_cos = cos(start);
    for (int i = 0; i < BLOCK; i++) {
        double s = start_sin * b->step_cos[i] + start_cos * b->step_sin[i];
        double c = start_cos * b->step_cos[i] - start_sin * b->step_sin[i];
        double value = f == sin ? s : f == cos ? c : s / c;
        b->estimate[i] = fabs(s * c) > 1e-5 ? value : NAN; /* cancelled: leave it to the library */
    }
    return true;
}

/* Marks the results that are not clearly within `limit`, and returns whether there are any. */
static bool find_suspects(const block *b, bool absolute, double limit, int64_t *suspect)
{
    int64_t any = 0;
    for (int i = 0; i < BLOCK; i++) {
        double binade = fabs(b->estimate[i]) * (1 - 0x1p-30);
        uint64_t bits;
        memcpy(&bits, &binade, sizeof bits);
        bits &= 0x7ff0000000000000;
        memcpy(&binade, &bits, sizeof bits);
        double unit = absolute ? 0x1p-22 : (binade > FLT_MIN ? binade : FLT_MIN) * 0x1p-23;
        suspect[i] = !(fabs(b->result[i] - b->estimate[i]) <= limit * unit);
        any |= suspect[i];
    }
    return any;
}

static void try_block(trial *t, block *b)
{
    double (*f)(double) = t->function->quick;
    run_block(t, b->x, b->x, b->result);
    for (int k = 0; k < PROBES; k++)
        b->truth[k] = f(b->x[probes[k]]);
    /* Zeros and infinities start their blocks. */
    judge(t, b->x[0], 0, b->result[0], b->truth[0], 0);
    if (is_flat(b))
        return;
    bool estimated = estimate_by_rotation(b, f) || estimate_by_cubic(b);
    bool absolute = rule_for(t, b->x[1]) == ABSOLUTE_BOUND;
    int64_t suspect[BLOCK];
    if (!find_suspects(b, absolute, record_for(t, b->x[1])->error + resolution, suspect) &&
        estimated)
        return;
    for (int i = 1; i < BLOCK; i++)
        if (!estimated || suspect[i])
            judge(t, b->x[i], 0, b->result[i], f(b->x[i]), 0);
}

void try_every_float(trial *t, int64_t stride)
{
    block b = {0};
    for (int64_t start = 0; start <= UINT32_MAX; start += BLOCK * stride) {
        for (uint32_t i = 0; i < BLOCK; i++) {
            uint32_t bits = (uint32_t)start + i;
            memcpy(&b.x[i], &bits, sizeof bits);
        }
        try_block(t, &b);
    }
}
