/* The NVIDIA back end, as the rest of codegen sees it. */
#ifndef OG_CODEGEN_CUDA_CUDA_H
#define OG_CODEGEN_CUDA_CUDA_H

#include "codegen/llvm/unit.h"

/* As og_emit_cpu_body: the host's side of a graph, and an og_cuda_code with its kernels. NULL after
 * an error. */
LLVMValueRef og_emit_cuda_body(og_unit *unit, og_program *program, LLVMValueRef *device_code);

/* Appends the PTX of all the module's graphs. */
bool og_emit_ptx(og_module *module, const og_codegen_options *options, og_text *out);

/* For the target's sm_NN. Where there is no toolkit, says so and leaves `cubin` empty. */
bool og_assemble_ptx(og_unit *unit, const og_text *ptx, og_text *cubin);

#endif
