/* The instructions at the heart of the microkernels. */
#ifndef OG_CODEGEN_CPU_DOT_H
#define OG_CODEGEN_CPU_DOT_H

#include "codegen/llvm/unit.h"
#include "ir/schedule/microkernel.h"

/* Adds to each lane of `sums` the products of its terms in `left` and in `right`. */
LLVMValueRef og_emit_dot(og_unit *unit, const og_microkernel *microkernel, LLVMValueRef sums,
                         LLVMValueRef left, LLVMValueRef right);

#endif
