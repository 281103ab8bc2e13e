/* The inside of a matrix product's task: one tile's rows, across a block of columns. */
#ifndef OG_CODEGEN_CPU_TILE_H
#define OG_CODEGEN_CPU_TILE_H

#include "codegen/cpu/task.h"

typedef struct og_multiplier {
    og_task *task;
    const og_cpu_product *product;
    const og_contraction *contraction;
    const og_tiling *tiling;
    LLVMValueRef sums; /* [mr][the widest block] */
    LLVMValueRef row_count;
    LLVMValueRef run_begin, run_end; /* of the long loop */
    LLVMValueRef ahead, pace;        /* the prefetch's address, in a variable, and its step */
} og_multiplier;

LLVMValueRef og_sum_address(const og_multiplier *m, LLVMValueRef row, LLVMValueRef column);

/* Leaves in `sums` those of `height` rows, from `first_row` on. */
void og_multiply_rows(const og_multiplier *m, LLVMValueRef first_row, LLVMValueRef height);

#endif
