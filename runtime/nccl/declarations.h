/* The parts of NCCL that we use, declared here so that building needs no copy of it.
 * tests/codegen/cuda/declarations.cu compares them with nccl.h. */
#ifndef OG_RUNTIME_NCCL_DECLARATIONS_H
#define OG_RUNTIME_NCCL_DECLARATIONS_H

#include "runtime/cuda/driver.h"

typedef struct og_nccl_id {
    char bytes[128];
} og_nccl_id;

/* Each returns an ncclResult_t. */
#define OG_NCCL(X)                                                                                \
    X(ncclGetUniqueId, (void *id))                                                                \
    X(ncclCommInitRank, (void **link, int size, og_nccl_id id, int rank))                         \
    X(ncclCommAbort, (void *link))                                                                \
    X(ncclCommGetAsyncError, (void *link, int *result))                                           \
    X(ncclGroupStart, (void))                                                                     \
    X(ncclGroupEnd, (void))                                                                       \
    X(ncclSend, (const void *source, size_t count, int type, int peer, void *link, void *stream)) \
    X(ncclRecv, (void *target, size_t count, int type, int peer, void *link, void *stream))       \
    X(ncclAllGather,                                                                              \
      (const void *source, void *target, size_t count, int type, void *link, void *stream))       \
    X(ncclAllReduce, (const void *source, void *target, size_t count, int type, int op,           \
                      void *link, void *stream))                                                  \
    X(ncclReduceScatter, (const void *source, void *target, size_t count, int type, int op,       \
                          void *link, void *stream))

#define OG_NCCL_CONSTANTS(X) \
    X(ncclSum, 0)            \
    X(ncclMax, 2)            \
    X(ncclUint8, 1)          \
    X(ncclInt32, 2)          \
    X(ncclInt64, 4)          \
    X(ncclFloat32, 7)        \
    X(ncclFloat64, 8)

enum {
#define X(name, value) OG_##name = value,
    OG_NCCL_CONSTANTS(X)
#undef X
};

typedef struct og_nccl_functions {
    OG_NCCL(OG_DECLARE_POINTER)
} og_nccl_functions;

#endif
