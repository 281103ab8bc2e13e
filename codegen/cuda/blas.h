/* Recognises the contractions that are strided batches of matrix products. */
#ifndef OG_CODEGEN_CUDA_BLAS_H
#define OG_CODEGEN_CUDA_BLAS_H

#include "codegen/cuda/kernel.h"

typedef struct og_blas_operand {
    int slot;
    const og_expr *offset, *strides[OG_CUDA_AXES];
} og_blas_operand;

/* As og_cuda_product, but of sizes. */
typedef struct og_blas_product {
    og_dtype dtype;
    const og_expr *extents[OG_CUDA_AXES];
    og_blas_operand a, b;
    int c_slot;          /* the kernel's output, or else the scratch, */
    og_kernel *epilogue; /* and then this map does the rest; else NULL */
    const og_expr *scratch_bytes;
} og_blas_product;

/* NULL if cuBLAS could not do it for any sizes. */
const og_blas_product *og_find_blas_product(og_program *program, const og_kernel *kernel);

#endif
