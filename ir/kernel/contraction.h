/* A kernel that is a batch of matrix products, and what it does with their results:
 *
 *     epilogue(the sum over k of left[batch, m, k] * right[batch, k, n])
 *
 * A factor may be any value, such as a convolution's window, and each axis any number of loops. */
#ifndef OG_IR_KERNEL_CONTRACTION_H
#define OG_IR_KERNEL_CONTRACTION_H

#include "ir/kernel/kernel.h"

typedef struct og_factor {
    const og_value *value;   /* as it is multiplied, in the sum's dtype */
    const og_value *element; /* the narrower value that it is made from, or else `value` */
    /* In a float sum, an 8-bit element may be quantised: `value` is (element - zero) * scale.
     * Either may be NULL. */
    const og_value *zero, *scale;
} og_factor;

typedef struct og_contraction {
    const og_value *sum; /* its dtype is the accumulator's */
    og_factor left, right;
    /* The outer loops that both factors change with, that the right one does not, and that only
     * the right one does; and the inner loops. */
    og_expr_list batch, m, n, k;
    /* If both factors are quantised, the last of the k loops, over which their zeros and scales
     * stay the same. Those can be summed in integers. */
    og_expr_list block;
    const og_stage *epilogue;
} og_contraction;

/* False if the kernel is no contraction. Results run along n: of the loops that a factor has to
 * itself, the right factor has the last. */
bool og_find_contraction(og_arena *arena, const og_kernel *kernel, og_contraction *found);

/* The same contraction, with a right factor that is not looked into unless it only widens. */
og_contraction og_hide_quantisation(og_contraction c);

/* The same kernel's contraction, with its factors the other way round. */
og_contraction og_swap_factors(og_arena *arena, const og_kernel *kernel, const og_contraction *c);

#endif
