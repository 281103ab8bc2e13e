/* A kernel that weights values by a softmax of scores, and never stores those:
 *
 *     stage 0   dot = the sum over depth of query * key, for each of the keys
 *     stage 1   peak = the greatest score, which is a function of dot
 *     stage 2   total = the sum of exp(score - peak), and weighted = that of the same times value
 *
 * Its inner loops are the keys and the depth. Stage 0 reduces only the depth, and the others only
 * the keys. Only `value` changes with the last outer loop. */
#ifndef OG_IR_KERNEL_ATTENTION_H
#define OG_IR_KERNEL_ATTENTION_H

#include "ir/kernel/kernel.h"

enum {
    OG_FEW_QUERIES = 8,        /* as in a decoder's step; so few are not worth a tile */
    OG_LONGEST_MMA_HEAD = 128, /* whose queries and sums fit the registers of a GPU's warp */
};

typedef struct og_attention {
    const og_value *query, *key, *value;
    const og_value *dot, *score, *total, *weighted;
    const og_expr *keys, *depth, *columns;
    const og_expr *queries; /* the last outer loop that keys and values share, or NULL */
    og_expr_list batch;     /* the other outer loops */
} og_attention;

/* The values of a softmax that takes a block of keys at a time, and rescales its sums whenever
 * their peak has risen. */
typedef struct og_online_softmax {
    const og_value *score; /* of `dot` */
    /* Unless NULL, the score of a dot product of 0. A block is skipped if those are all too low to
     * matter. */
    const og_value *mask;
    const og_value *exponent, *exponential; /* the second, of the first */
} og_online_softmax;

/* `kernel` is of that kind. */
og_attention og_attention_of(og_arena *arena, const og_kernel *kernel);

/* Builds such a kernel's values from the score, and returns them in `total` and `weighted`. */
void og_weigh_values(og_values *values, og_attention *attention);

#endif
