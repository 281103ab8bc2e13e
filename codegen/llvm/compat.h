/* Everything that differs between the versions of LLVM that we support. */
#ifndef OG_CODEGEN_LLVM_COMPAT_H
#define OG_CODEGEN_LLVM_COMPAT_H

#include "codegen/llvm/unit.h"

/* `address` is one pointer to consecutive lanes, or a vector with a pointer for each.
 * Lanes that are masked off touch no memory, and load as zero. */
LLVMValueRef og_masked_load(og_unit *unit, LLVMTypeRef type, LLVMValueRef address,
                            LLVMValueRef mask);
void og_masked_store(og_unit *unit, LLVMValueRef address, LLVMValueRef value, LLVMValueRef mask);

/* Waits for every thread of the GPU block. */
void og_block_barrier(og_unit *unit);

#endif
