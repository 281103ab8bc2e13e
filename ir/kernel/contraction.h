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
    const og_value *element; /* the narrower load that `value` widens, or else `value` */
} og_factor;

typedef struct og_contraction {
    const og_value *sum; /* its dtype is the accumulator's */
    og_factor left, right;
    /* The outer loops that both factors change with, that the right one does not, and that only
     * the right one does; and the inner loops. */
    og_expr_list batch, m, n, k;
    const og_stage *epilogue;
} og_contraction;

/* False if the kernel is no contraction. Results run along n: of the loops that a factor has to
 * itself, the right factor has the last. */
bool og_find_contraction(og_arena *arena, const og_kernel *kernel, og_contraction *found);

/* The same kernel's contraction, with its factors the other way round. */
og_contraction og_swap_factors(og_arena *arena, const og_kernel *kernel, const og_contraction *c);

#endif
