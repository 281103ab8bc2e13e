/* The CPU back end, as the rest of codegen sees it. */
#ifndef OG_CODEGEN_CPU_CPU_H
#define OG_CODEGEN_CPU_CPU_H

#include "codegen/llvm/unit.h"

/* Emits a graph's kernels for one of the target's variants, and the function that runs them: an
 * og_body_fn. Adds to `needs` the features that they use. */
LLVMValueRef og_emit_cpu_body(og_unit *unit, og_program *program, int variant, uint32_t *needs);

#endif
