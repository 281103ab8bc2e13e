/* The instructions at the heart of the microkernels. */
#ifndef OG_CODEGEN_CPU_DOT_H
#define OG_CODEGEN_CPU_DOT_H

#include "codegen/llvm/unit.h"
#include "ir/schedule/microkernel.h"

enum { OG_MOST_ROWS_PER_DOT = 2 };

/* A word, or a term, for each of the steps that one instruction takes. */
typedef struct og_terms {
    LLVMValueRef steps[OG_MOST_WORDS_PER_DOT];
} og_terms;

/* How many rows one instruction works on. Their sums are one vector, in an order of its own. */
int og_rows_per_dot(const og_microkernel *microkernel);
LLVMTypeRef og_sums_type(og_unit *unit, const og_microkernel *microkernel, int columns);

/* Adds to `sums` the products of each row's terms in `left` and each column's in `right`. */
LLVMValueRef og_emit_dot(og_unit *unit, const og_microkernel *microkernel, int register_lanes,
                         LLVMValueRef sums, const og_terms *left, og_terms right);

/* One of those rows' sums, with a lane for each column. */
LLVMValueRef og_row_of_sums(og_unit *unit, const og_microkernel *microkernel, LLVMValueRef sums,
                            int row);

#endif
