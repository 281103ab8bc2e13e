/* The parts of the CUDA driver and of cuBLAS that we use, declared here so that building needs no
 * toolkit. tests/codegen/cuda/declarations.cu compares them with NVIDIA's headers. */
#ifndef OG_RUNTIME_CUDA_DRIVER_H
#define OG_RUNTIME_CUDA_DRIVER_H

#include <stddef.h>

typedef unsigned long long og_cuda_address;

/* X(name, parameters). Each returns a CUresult. Handles are `void *`, and enumerations `int`. */
#define OG_CUDA_DRIVER(X)                                                                       \
    X(cuInit, (unsigned flags))                                                                 \
    X(cuDriverGetVersion, (int *version))                                                       \
    X(cuGetErrorName, (int result, const char **name))                                          \
    X(cuGetErrorString, (int result, const char **text))                                        \
    X(cuDeviceGet, (int *device, int ordinal))                                                  \
    X(cuDeviceGetAttribute, (int *value, int attribute, int device))                            \
    X(cuDevicePrimaryCtxRetain, (void **context, int device))                                   \
    X(cuCtxGetCurrent, (void **context))                                                        \
    X(cuCtxSetCurrent, (void *context))                                                         \
    X(cuCtxPushCurrent_v2, (void *context))                                                     \
    X(cuCtxPopCurrent_v2, (void **context))                                                     \
    X(cuCtxGetDevice, (int *device))                                                            \
    X(cuDeviceGetCount, (int *count))                                                           \
    X(cuDeviceGetPCIBusId, (char *text, int length, int device))                                \
    X(cuDevicePrimaryCtxGetState, (int device, unsigned *flags, int *is_active))                \
    X(cuDevicePrimaryCtxRelease_v2, (int device))                                               \
    X(cuThreadExchangeStreamCaptureMode, (int *mode))                                           \
    X(cuEventCreate, (void **event, unsigned flags))                                            \
    X(cuEventRecord, (void *event, void *stream))                                               \
    X(cuEventSynchronize, (void *event))                                                        \
    X(cuStreamQuery, (void *stream))                                                            \
    X(cuModuleLoadDataEx,                                                                       \
      (void **module, const void *image, unsigned count, int *options, void **values))          \
    X(cuModuleUnload, (void *module))                                                           \
    X(cuModuleGetFunction, (void **function, void *module, const char *name))                   \
    X(cuMemAlloc_v2, (og_cuda_address * address, size_t bytes))                                 \
    X(cuMemFree_v2, (og_cuda_address address))                                                  \
    X(cuMemHostAlloc, (void **memory, size_t bytes, unsigned flags))                            \
    X(cuMemHostGetDevicePointer_v2, (og_cuda_address * address, void *memory, unsigned flags))  \
    X(cuMemFreeHost, (void *memory))                                                            \
    X(cuMemcpyHtoDAsync_v2, (og_cuda_address to, const void *from, size_t bytes, void *stream)) \
    X(cuMemcpyDtoHAsync_v2, (void *to, og_cuda_address from, size_t bytes, void *stream))       \
    X(cuMemcpyDtoDAsync_v2,                                                                     \
      (og_cuda_address to, og_cuda_address from, size_t bytes, void *stream))                   \
    X(cuMemsetD8Async, (og_cuda_address to, unsigned char value, size_t bytes, void *stream))   \
    X(cuStreamSynchronize, (void *stream))                                                      \
    X(cuStreamIsCapturing, (void *stream, int *state))                                          \
    X(cuLaunchKernel, (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,       \
                       unsigned block_x, unsigned block_y, unsigned block_z,                    \
                       unsigned shared_bytes, void *stream, void **parameters, void **extra))

/* Drivers before CUDA 12 lack these. */
#define OG_CUDA_DRIVER_OPTIONAL(X) X(cuCtxGetId, (void *context, unsigned long long *id))

/* Each returns a cublasStatus_t. */
#define OG_CUBLAS(X)                                                                            \
    X(cublasCreate_v2, (void **handle))                                                         \
    X(cublasSetMathMode, (void *handle, int mode))                                              \
    X(cublasSetWorkspace_v2, (void *handle, void *workspace, size_t bytes))                     \
    X(cublasSetStream_v2, (void *handle, void *stream))                                         \
    X(cublasGemmStridedBatchedEx,                                                               \
      (void *handle, int a_operation, int b_operation, int m, int n, int k, const void *alpha,  \
       const void *a, int a_type, int a_leading, long long a_stride, const void *b, int b_type, \
       int b_leading, long long b_stride, const void *beta, void *c, int c_type, int c_leading, \
       long long c_stride, int batches, int compute_type, int algorithm))

/* X(NVIDIA's name, value). Ours has OG_ before it. */
#define OG_CUDA_CONSTANTS(X)                                \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                          \
    X(CUDA_ERROR_NO_DEVICE, 100)                            \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)              \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)     \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)     \
    X(CU_JIT_ERROR_LOG_BUFFER, 5)                           \
    X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                \
    X(CUDA_ERROR_NOT_READY, 600)                            \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                    \
    X(CU_EVENT_DISABLE_TIMING, 2)                           \
    X(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16) \
    X(CU_MEMHOSTALLOC_DEVICEMAP, 2)                         \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3)                        \
    X(CUBLAS_STATUS_ARCH_MISMATCH, 8)                       \
    X(CUBLAS_STATUS_NOT_SUPPORTED, 15)                      \
    X(CUBLAS_OP_N, 0)                                       \
    X(CUBLAS_OP_T, 1)                                       \
    X(CUBLAS_GEMM_DEFAULT, -1)                              \
    X(CUBLAS_COMPUTE_32F, 68)                               \
    X(CUBLAS_COMPUTE_64F, 70)                               \
    X(CUBLAS_COMPUTE_32F_FAST_TF32, 77)                     \
    X(CUDA_R_32F, 0)                                        \
    X(CUDA_R_64F, 1)                                        \
    X(CUDA_R_16F, 2)                                        \
    X(CUDA_R_16BF, 14)

enum {
#define X(name, value) OG_##name = value,
    OG_CUDA_CONSTANTS(X)
#undef X
};

#define OG_DECLARE_POINTER(name, parameters) int(*name) parameters;
typedef struct og_cuda_driver {
    OG_CUDA_DRIVER(OG_DECLARE_POINTER)
    OG_CUDA_DRIVER_OPTIONAL(OG_DECLARE_POINTER)
} og_cuda_driver;

typedef struct og_cublas {
    OG_CUBLAS(OG_DECLARE_POINTER)
} og_cublas;

#endif
