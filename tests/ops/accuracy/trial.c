#include "tests/ops/accuracy/trial.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

void run_block(const trial *t, const void *x, const void *y, void *result)
{
    int status = t->graph(NULL, BLOCK, x, y, result);
    if (status != 0) {
        fprintf(stderr, "%s failed with status %d\n", t->function->name, status);
        exit(EXIT_FAILURE);
    }
}

negative_rule rule_for(const trial *t, double x)
{
    negative_rule rule = t->function->negatives;
    return x < 0 && !(rule == LGAMMA_BOUND && t->single) ? rule : SAME_BOUND;
}

worst_case *record_for(trial *t, double x)
{
    return rule_for(t, x) == SAME_BOUND ? &t->relative : &t->negative;
}

double ulp(bool single, double value)
{
    int least = single ? FLT_MIN_EXP : DBL_MIN_EXP, exponent = least;
    if (value != 0)
        frexp(value, &exponent);
    return ldexp(1, (exponent < least ? least : exponent) - (single ? 24 : 53));
}

static bool is_special(double x)
{
    return x == 0 || isinf(x);
}

static double error_of(const trial *t, double x, double y, double result, double truth, double rest)
{
    if (isnan(truth) || isnan(result))
        return isnan(truth) && isnan(result) ? 0 : INFINITY;
    double nearest = t->single ? (float)truth : truth;
    if (isinf(nearest) || isinf(result))
        return result == nearest ? 0 : INFINITY;

    /* What C99 lists as special cases: exp(0) is 1, tanh(inf) is 1, pow(x, 0) is 1, ... */
    bool special = is_special(x) || (t->function->binary && is_special(y));
    if (special && nearest == truth && rest == 0 && result != truth)
        return INFINITY;

    negative_rule rule = rule_for(t, x);
    if (rule != ABSOLUTE_BOUND && result == 0 && !signbit(result) != !signbit(truth))
        return INFINITY;
    double size = rest * copysign(1, truth) < 0 ? nextafter(truth, 0) : truth;
    double unit = rule == ABSOLUTE_BOUND ? (t->single ? 0x1p-22 : 0x1p-51)
                  : rule == LGAMMA_BOUND ? ulp(t->single, fmax(1, fabs(size)))
                                         : ulp(t->single, size);
    return fabs((result - truth) / unit - rest * (ulp(false, truth) / unit));
}

void judge(trial *t, double x, double y, double result, double truth, double rest)
{
    worst_case *worst = record_for(t, x);
    double error = error_of(t, x, y, result, truth, rest);
    if (!(error <= worst->error))
        *worst = (worst_case){isnan(error) ? INFINITY : error, x, y, result};
}
