/* The inside of a matrix product's task: one tile's rows, across a block of columns. */
#ifndef OG_CODEGEN_CPU_TILE_H
#define OG_CODEGEN_CPU_TILE_H

#include "codegen/cpu/task.h"

typedef struct og_steps {
    LLVMValueRef begin, end; /* NULL for all of them */
} og_steps;

typedef struct og_multiplier {
    og_task *task;
    const og_cpu_product *product;
    const og_contraction *contraction;
    const og_tiling *tiling;
    LLVMValueRef sums; /* [mr][the widest block] */
    LLVMValueRef row_count;
    LLVMValueRef points;      /* [mr][the row loops]: their values in each row of the tile */
    og_steps *steps;          /* for each k loop, those of this run or slice */
    LLVMValueRef ahead, pace; /* the prefetch's address, in a variable, and its step */
} og_multiplier;

LLVMValueRef og_sum_address(const og_multiplier *m, LLVMValueRef row, LLVMValueRef column);

/* Gives the row loops their values in one row of the tile. */
void og_enter_row(const og_multiplier *m, LLVMValueRef row);
LLVMValueRef og_point_address(const og_multiplier *m, LLVMValueRef row, int loop);

/* Leaves in `sums` those of the tile's first `height` rows. */
void og_multiply_rows(const og_multiplier *m, LLVMValueRef height);

#endif
