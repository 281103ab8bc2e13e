/* The functions whose error is measured: how each is spelled, defined and bounded. */
#ifndef OG_TESTS_OPS_ACCURACY_FUNCTIONS_H
#define OG_TESTS_OPS_ACCURACY_FUNCTIONS_H

#include <mpfr.h>

/* What is promised where x < 0. */
typedef enum negative_rule {
    SAME_BOUND,
    ABSOLUTE_BOUND, /* under 2^-22, or 2^-51 in f64 */
    LGAMMA_BOUND,   /* in f64, LGAMMA_ULPS of the greater of 1 and the result */
} negative_rule;

enum { LGAMMA_ULPS = 64 };

typedef struct function {
    const char *name;
    double bound; /* in ULP */
    negative_rule negatives;
    double low, high; /* where the function does most of its changing */
    /* Either of these defines it. */
    int (*unary)(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding);
    int (*binary)(mpfr_ptr result, mpfr_srcptr x, mpfr_srcptr y, mpfr_rnd_t rounding);
    double (*quick)(double x); /* of a unary one: good enough to judge an f32, and far faster */
    const char *arguments;     /* of the call, in terms of x and y */
} function;

/* The last has no name. */
extern const function functions[];

#endif
