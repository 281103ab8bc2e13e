/* One compiled function, in one dtype, and the worst that has been seen of it. */
#ifndef OG_TESTS_OPS_ACCURACY_TRIAL_H
#define OG_TESTS_OPS_ACCURACY_TRIAL_H

#include <stdbool.h>
#include <stdint.h>

#include "tests/ops/accuracy/functions.h"

/* Inputs per call. Few enough that a block of adjacent floats is a short arc of any function. */
enum { BLOCK = 1024 };

typedef int graph_fn(void *context, int64_t count, const void *x, const void *y, void *result);

typedef struct worst_case {
    double error; /* infinite for a wrong NaN, infinity or zero */
    double x, y, result;
} worst_case;

typedef struct trial {
    const function *function;
    bool single;
    graph_fn *graph;
    worst_case relative; /* in ULP */
    worst_case negative; /* where the negatives have a rule of their own, in its unit */
} trial;

/* Calls the graph on one block. Exits if it fails. */
void run_block(const trial *t, const void *x, const void *y, void *result);

/* The rule for this x, and the record that its error belongs in. */
negative_rule rule_for(const trial *t, double x);
worst_case *record_for(trial *t, double x);

/* The spacing of f32 or f64 values in the binade of a finite value. */
double ulp(bool single, double value);

/* Records one result, whose true value is truth + rest * ulp(false, truth). */
void judge(trial *t, double x, double y, double result, double truth, double rest);

/* Special values, and `count` seeded samples, against MPFR. */
void try_samples(trial *t, int64_t count, uint64_t seed);

/* Every f32, or with a stride above 1 every so many blocks of them, against the C library's f64. */
void try_every_float(trial *t, int64_t stride);

#endif
