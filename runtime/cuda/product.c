/* Matrix products by cuBLAS. Its matrices are column-major, so it is asked for c' = b' a'. */
#include "runtime/cuda/cuda.h"

typedef struct matrix {
    int operation, leading;
} matrix;

static bool fits(int64_t value)
{
    return value >= 0 && value <= INT32_MAX;
}

/* Describes a matrix whose `down` index, as cuBLAS sees it, moves by `down_stride`. */
static bool find_layout(int64_t down, int64_t down_stride, int64_t across, int64_t across_stride,
                        matrix *layout)
{
    int64_t as_is = across == 1 ? down : across_stride,
            transposed = down == 1 ? across : down_stride;
    if ((down_stride == 1 || down == 1) && as_is >= down && fits(as_is))
        *layout = (matrix){OG_CUBLAS_OP_N, (int)as_is};
    else if ((across_stride == 1 || across == 1) && transposed >= across && fits(transposed))
        *layout = (matrix){OG_CUBLAS_OP_T, (int)transposed};
    else
        return false;
    return true;
}

static og_status check(og_context *context, int result, const char *function)
{
    if (result == OG_CUBLAS_STATUS_ALLOC_FAILED)
        return og_record_error(context, OG_ERROR_MEMORY, "out of memory on the GPU, in %s",
                               function);
    return result ? og_record_error(context, OG_ERROR_DEVICE, "%s failed with status %d", function,
                                    result)
                  : OG_OK;
}

static og_status prepare_handle(og_cuda_call *use, const og_cublas *cublas)
{
    og_cuda_resources *resources = use->resources;
    og_status status = OG_OK;
    if (!resources->cublas) {
        void *handle = NULL;
        status = og_cuda_require_no_capture(use, "start cuBLAS");
        if (status == OG_OK)
            status = check(use->context, cublas->cublasCreate_v2(&handle), "cublasCreate");
        resources->cublas = status == OG_OK ? handle : NULL;
        resources->destroy_cublas = cublas->cublasDestroy_v2;
    }
    if (status == OG_OK && resources->cublas_stream != use->stream)
        status = check(use->context, cublas->cublasSetStream_v2(resources->cublas, use->stream),
                       "cublasSetStream");
    if (status == OG_OK)
        resources->cublas_stream = use->stream;
    return status;
}

static int multiply_group(const og_cublas *cublas, void *handle, const og_cuda_product *product,
                          matrix a, matrix b, int64_t group)
{
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    const int64_t *extents = product->extents, *a_strides = product->a_strides,
                  *b_strides = product->b_strides;
    bool wide = product->type == OG_TYPE_F64, single = product->type == OG_TYPE_F32;
    int type = wide                           ? OG_CUDA_R_64F
               : single                       ? OG_CUDA_R_32F
               : product->type == OG_TYPE_F16 ? OG_CUDA_R_16F
                                              : OG_CUDA_R_16BF;
    int compute = wide                      ? OG_CUBLAS_COMPUTE_64F
                  : single && product->tf32 ? OG_CUBLAS_COMPUTE_32F_FAST_TF32
                                            : OG_CUBLAS_COMPUTE_32F;
    int64_t operand_bytes = wide ? 8 : single ? 4 : 2, sum_bytes = wide ? 8 : 4;
    int64_t area = extents[OG_CUDA_ROW] * extents[OG_CUDA_COLUMN];
    const void *zero = wide ? (const void *)&doubles[0] : &singles[0];
    const void *one = wide ? (const void *)&doubles[1] : &singles[1];
    return cublas->cublasGemmStridedBatchedEx(
        handle, b.operation, a.operation, (int)extents[OG_CUDA_COLUMN], (int)extents[OG_CUDA_ROW],
        (int)extents[OG_CUDA_DEPTH], one,
        product->b + group * b_strides[OG_CUDA_GROUP] * operand_bytes, type, b.leading,
        b_strides[OG_CUDA_BATCH], product->a + group * a_strides[OG_CUDA_GROUP] * operand_bytes,
        type, a.leading, a_strides[OG_CUDA_BATCH], zero,
        product->c + group * extents[OG_CUDA_BATCH] * area * sum_bytes,
        wide ? OG_CUDA_R_64F : OG_CUDA_R_32F, (int)extents[OG_CUDA_COLUMN], area,
        (int)extents[OG_CUDA_BATCH], compute, OG_CUBLAS_GEMM_DEFAULT);
}

int32_t og_cuda_multiply(og_call *call, og_cuda_product *product)
{
    enum { MOST_GROUPS = 64 }; /* each is a launch, and past this our own kernel's one is quicker */
    og_cuda_call *use = (og_cuda_call *)call->device;
    const int64_t *extents = product->extents, *a_strides = product->a_strides,
                  *b_strides = product->b_strides;
    product->done = 0;
    for (int axis = 0; axis < OG_CUDA_AXES; axis++)
        if (extents[axis] == 0 || !fits(extents[axis]) || a_strides[axis] < 0 ||
            b_strides[axis] < 0)
            return OG_OK;
    matrix a, b;
    const og_cublas *cublas = og_load_cublas();
    if (!cublas || extents[OG_CUDA_GROUP] > MOST_GROUPS ||
        !find_layout(extents[OG_CUDA_DEPTH], a_strides[OG_CUDA_DEPTH], extents[OG_CUDA_ROW],
                     a_strides[OG_CUDA_ROW], &a) ||
        !find_layout(extents[OG_CUDA_COLUMN], b_strides[OG_CUDA_COLUMN], extents[OG_CUDA_DEPTH],
                     b_strides[OG_CUDA_DEPTH], &b))
        return OG_OK;

    og_status status = prepare_handle(use, cublas);
    for (int64_t group = 0; group < extents[OG_CUDA_GROUP] && status == OG_OK; group++) {
        int result = multiply_group(cublas, use->resources->cublas, product, a, b, group);
        if (result == OG_CUBLAS_STATUS_NOT_SUPPORTED || result == OG_CUBLAS_STATUS_ARCH_MISMATCH)
            return OG_OK; /* bf16 on sm_75, for one */
        status = check(use->context, result, "cublasGemmStridedBatchedEx");
    }
    product->done = 1;
    return status;
}
