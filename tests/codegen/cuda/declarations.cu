// Compiles only if what the runtime declares agrees with NVIDIA's headers: each constant has their
// value, and each function has their parameters, up to our stand-ins for handles and enumerations.
#include "runtime/nccl/declarations.h"

#include <cublas_v2.h>
#include <cuda.h>
#include <type_traits>
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

template <class T> struct plain {
    using type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <class T> struct plain<T *> {
    using type = std::conditional_t<std::is_class_v<T>, void, typename plain<T>::type> *;
};
#ifdef NCCL_MAJOR
static_assert(sizeof(ncclUniqueId) == sizeof(og_nccl_id) && alignof(ncclUniqueId) == 1);
template <> struct plain<ncclUniqueId> {
    using type = og_nccl_id;
};
#endif
template <class Result, class... Parameters>
auto in_our_types(Result (*)(Parameters...)) ->
    typename plain<Result>::type (*)(typename plain<Parameters>::type...);

#define SAME_FUNCTION(name, parameters) \
    static_assert(std::is_same_v<decltype(in_our_types(name)), int(*) parameters>, #name);
#define SAME_CONSTANT(name, value) static_assert(name == value, #name);

namespace check
{

// C++ has a second function of this name, for old code. This picks the one that is exported.
cublasStatus_t (*cublasGemmStridedBatchedEx)(cublasHandle_t, cublasOperation_t, cublasOperation_t,
                                             int, int, int, const void *, const void *,
                                             cudaDataType, int, long long, const void *,
                                             cudaDataType, int, long long, const void *, void *,
                                             cudaDataType, int, long long, int, cublasComputeType_t,
                                             cublasGemmAlgo_t) = ::cublasGemmStridedBatchedEx;

OG_CUDA_DRIVER(SAME_FUNCTION)
OG_CUDA_DRIVER_OPTIONAL(SAME_FUNCTION)
OG_CUBLAS(SAME_FUNCTION)
OG_CUDA_CONSTANTS(SAME_CONSTANT)
#ifdef NCCL_MAJOR
OG_NCCL(SAME_FUNCTION)
OG_NCCL_CONSTANTS(SAME_CONSTANT)
#endif

} // namespace check
