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

static og_cublas cublas;
static bool has_cublas;

static void load_cublas(void)
{
    static const char *const names[] = {"libcublas.so.13", "libcublas.so.12", "libcublas.so.11"};
    int version = 0;
    og_cuda.cuDriverGetVersion(&version);
    int newest = version >= 13000 ? 0 : version >= 12000 ? 1 : 2; /* that this driver can run */
    has_cublas =
        og_load_nvidia_library(names + newest, (int)(sizeof names / sizeof *names) - newest,
                               OG_CUBLAS(OG_FUNCTION_NAME), &cublas);
}

static og_status create_handle(og_cuda_call *use, void **kept)
{
    void *handle = NULL;
    og_status status = og_cuda_require_no_capture(use, "start cuBLAS");
    if (status == OG_OK)
        status = check(use->context, cublas.cublasCreate_v2(&handle), "cublasCreate");
    if (status != OG_OK)
        return status;
    *kept = handle;
    /* Or it might add up the parts of a long sum in f16. */
    return check(
        use->context,
        cublas.cublasSetMathMode(handle, OG_CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "cublasSetMathMode");
}

/* Without a workspace of ours, cuBLAS would allocate inside a captured graph. The sizes are those
 * that NVIDIA recommends, and setting the stream unsets it. */
og_status og_cuda_start_cublas(og_cuda_call *use)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_cublas);
    og_cuda_resources *resources = use->resources;
    if (!has_cublas || (resources->cublas_workspace && resources->cublas_stream == use->stream))
        return OG_OK;
    size_t bytes = (size_t)(resources->sm >= 90 ? 32 : 4) << 20;
    void **handle = &resources->handles->cublas;
    og_status status = *handle ? OG_OK : create_handle(use, handle);
    if (status == OG_OK)
        status =
            check(use->context, cublas.cublasSetStream_v2(*handle, use->stream), "cublasSetStream");
    if (status == OG_OK && !resources->cublas_workspace)
        status = og_cuda_allocate(use->context, bytes, &resources->cublas_workspace);
    if (status != OG_OK)
        return status;
    resources->cublas_stream = use->stream;
    return check(
        use->context,
        cublas.cublasSetWorkspace_v2(*handle, og_cuda_pointer(resources->cublas_workspace), bytes),
        "cublasSetWorkspace");
}

/* A call takes one strided batch. Of two axes of batches, the other is then a loop of calls. */
typedef struct batching {
    int64_t count, a, b, c; /* and the strides, in elements */
} batching;

static void choose_batching(const og_cuda_product *p, batching *calls, batching *batch)
{
    int64_t area = p->extents[OG_CUDA_ROW] * p->extents[OG_CUDA_COLUMN];
    batching inner = {p->extents[OG_CUDA_BATCH], p->a_strides[OG_CUDA_BATCH],
                      p->b_strides[OG_CUDA_BATCH], area};
    batching outer = {p->extents[OG_CUDA_GROUP], p->a_strides[OG_CUDA_GROUP],
                      p->b_strides[OG_CUDA_GROUP], area * inner.count};
    if (outer.a == inner.a * inner.count && outer.b == inner.b * inner.count &&
        fits(inner.count * outer.count)) {
        inner.count *= outer.count;
        outer.count = 1;
    }
    *calls = outer.count <= inner.count ? outer : inner;
    *batch = outer.count <= inner.count ? inner : outer;
}

static int multiply_batch(void *handle, const og_cuda_product *product, matrix a, matrix b,
                          batching batch, batching skipped)
{
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    const int64_t *extents = product->extents;
    bool wide = product->type == OG_TYPE_F64, single = product->type == OG_TYPE_F32;
    int type = wide                           ? OG_CUDA_R_64F
               : single                       ? OG_CUDA_R_32F
               : product->type == OG_TYPE_F16 ? OG_CUDA_R_16F
                                              : OG_CUDA_R_16BF;
    int compute = wide                                      ? OG_CUBLAS_COMPUTE_64F
                  : single && product->flags & OG_CUDA_TF32 ? OG_CUBLAS_COMPUTE_32F_FAST_TF32
                                                            : OG_CUBLAS_COMPUTE_32F;
    bool keeps_type = wide || product->flags & OG_CUDA_NARROW_SUMS;
    int64_t bytes = wide ? 8 : single ? 4 : 2, sum_bytes = keeps_type ? bytes : 4;
    const void *zero = wide ? (const void *)&doubles[0] : &singles[0];
    const void *one = wide ? (const void *)&doubles[1] : &singles[1];
    return cublas.cublasGemmStridedBatchedEx(
        handle, b.operation, a.operation, (int)extents[OG_CUDA_COLUMN], (int)extents[OG_CUDA_ROW],
        (int)extents[OG_CUDA_DEPTH], one, product->b + skipped.count * skipped.b * bytes, type,
        b.leading, batch.b, product->a + skipped.count * skipped.a * bytes, type, a.leading,
        batch.a, zero, product->c + skipped.count * skipped.c * sum_bytes,
        keeps_type ? type : OG_CUDA_R_32F, (int)extents[OG_CUDA_COLUMN], batch.c, (int)batch.count,
        compute, OG_CUBLAS_GEMM_DEFAULT);
}

int32_t og_cuda_multiply(og_call *call, og_cuda_product *product)
{
    /* Several calls are worth their launches only if each has this many multiplications, some tens
     * of microseconds' worth. Our own kernel needs just one launch. */
    const double least_work = 0x1p30;
    og_cuda_call *use = (og_cuda_call *)call->device;
    const int64_t *extents = product->extents, *a_strides = product->a_strides,
                  *b_strides = product->b_strides;
    product->done = 0;
    double work = 1;
    for (int axis = 0; axis < OG_CUDA_AXES; axis++) {
        if (extents[axis] == 0 || !fits(extents[axis]) || a_strides[axis] < 0 ||
            b_strides[axis] < 0)
            return OG_OK;
        work *= (double)extents[axis];
    }
    matrix a, b;
    batching calls, batch;
    choose_batching(product, &calls, &batch);
    og_status status = og_cuda_start_cublas(use);
    if (status != OG_OK || !has_cublas ||
        (calls.count > 1 && work < least_work * (double)calls.count) ||
        !find_layout(extents[OG_CUDA_DEPTH], a_strides[OG_CUDA_DEPTH], extents[OG_CUDA_ROW],
                     a_strides[OG_CUDA_ROW], &a) ||
        !find_layout(extents[OG_CUDA_COLUMN], b_strides[OG_CUDA_COLUMN], extents[OG_CUDA_DEPTH],
                     b_strides[OG_CUDA_DEPTH], &b))
        return status;

    batching done = calls;
    for (done.count = 0; done.count < calls.count && status == OG_OK; done.count++) {
        int result = multiply_batch(use->resources->handles->cublas, product, a, b, batch, done);
        if (result == OG_CUBLAS_STATUS_NOT_SUPPORTED || result == OG_CUBLAS_STATUS_ARCH_MISMATCH)
            return OG_OK; /* bf16 on sm_75, for one */
        status = check(use->context, result, "cublasGemmStridedBatchedEx");
    }
    product->done = 1;
    return status;
}
