/* The host code that chooses among a kernel's variants and launches one. */
#ifndef OG_CODEGEN_CUDA_LAUNCH_H
#define OG_CODEGEN_CUDA_LAUNCH_H

#include "codegen/cuda/kernel.h"
#include "codegen/host/host.h"

/* `parameters` has room for OG_CUDA_MOST_PARAMETERS. */
void og_emit_launch(og_host *host, const og_step *step, og_gpu_entries entries,
                    LLVMValueRef parameters);

/* An i1: whether no index of the kernel reaches OG_NARROW_LIMIT at this call's sizes. */
LLVMValueRef og_emit_fits_32_bits(og_host *host, const og_kernel *kernel);

/* Offers a product to cuBLAS. Gives an i1: whether that took it. */
LLVMValueRef og_emit_blas_call(og_host *host, const og_step *step, const og_blas_product *product,
                               LLVMValueRef parameters);

#endif
