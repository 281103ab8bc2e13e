/* The innermost loop of a matrix product on one kind of machine. The rows are in target/. */
#ifndef OG_IR_SCHEDULE_MICROKERNEL_H
#define OG_IR_SCHEDULE_MICROKERNEL_H

#include "ir/type/dtype.h"

/* What adds `kr` products to each sum. Each is emitted by codegen/cpu/dot.c, or for a GPU by
 * codegen/cuda/warp.c. */
typedef enum og_dot {
    OG_DOT_FMA,
    OG_DOT_VPDPBF16PS,
    OG_DOT_VPDPBUSD,
    OG_DOT_VPMADDUBSW,
    OG_DOT_VPMADDWD,
    OG_DOT_SMMLA,
    OG_DOT_SDOT,
    OG_DOT_SMULL,
    OG_DOT_MMA,
} og_dot;

enum { OG_LARGEST_MR = 8, OG_MOST_WORDS_PER_DOT = 2 };

/* It keeps `mr` rows by `nr` columns of sums in registers, and takes `kr` terms in a step. */
typedef struct og_microkernel {
    const char *name;
    og_dtype left, right, sum;
    uint32_t needs; /* og_cpu_feature bits; or the oldest sm, with 0 for any GPU */
    int mr, nr, kr;
    og_dot dot;
    int largest_right; /* unless 0, it is exact only up to this */
} og_microkernel;

/* A column's terms are read in words of this many, which fill 32 bits of its panel. */
static inline int og_terms_per_word(const og_microkernel *microkernel)
{
    return microkernel->kr < 4 ? microkernel->kr : 4;
}

#endif
