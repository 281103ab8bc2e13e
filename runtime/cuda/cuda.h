/* The CUDA runtime, from the inside. What a graph needs on a GPU is a module, loaded once for each
 * CUDA context. What an og_context needs there are its resources. */
#ifndef OG_RUNTIME_CUDA_CUDA_H
#define OG_RUNTIME_CUDA_CUDA_H

#include "runtime/core/context.h"
#include "runtime/cuda/abi.h"
#include "runtime/cuda/driver.h"

/* Filled by the first successful og_cuda_attach. */
extern og_cuda_driver og_cuda;

/* A CUDA context. A reset gives it a new id, on drivers that have them. */
typedef struct og_gpu {
    void *context;
    unsigned long long id;
} og_gpu;

/* Loads the driver and finds the thread's current CUDA context. If there is none, the first
 * device's primary context becomes current, as it would under the CUDA runtime API. */
og_status og_cuda_attach(og_context *context, og_gpu *gpu);

static inline bool og_same_gpu(og_gpu a, og_gpu b)
{
    return a.context == b.context && a.id == b.id;
}

/* For clearing up. False if the CUDA context has gone, and everything in it. */
bool og_cuda_visit(og_gpu gpu);
void og_cuda_end_visit(void);

/* Turns a CUresult into a status, with a message that says what we were `doing`. */
og_status og_cuda_check(og_context *context, int result, const char *doing);
og_status og_cuda_allocate(og_context *context, size_t bytes, og_cuda_address *address);

static inline void *og_cuda_pointer(og_cuda_address address)
{
    return (void *)(uintptr_t)address;
}

/* NULL if cuBLAS is not installed. */
const og_cublas *og_load_cublas(void);

typedef struct og_cuda_resources {
    struct og_cuda_resources *next;
    og_gpu gpu;
    og_cuda_address workspace, replays;
    size_t workspace_bytes;
    bool captured;                   /* a CUDA graph may refer to the workspace */
    struct og_cuda_retired *retired; /* outgrown workspaces of which that is true */
    struct og_cuda_faults *faults;
    void *staging;
    size_t staging_bytes;
    void *cublas, *cublas_stream;
    int (*destroy_cublas)(void *handle);
} og_cuda_resources;

typedef struct og_cuda_module {
    struct og_cuda_module *next;
    og_gpu gpu;
    void *handle;
    og_cuda_address weights;
    void *functions[];
} og_cuda_module;

/* The use of those by one call. og_call.device points to one. */
typedef struct og_cuda_call {
    og_device_hooks hooks;
    og_context *context;
    void *stream;
    bool capturing;
    struct og_cuda_resource_list *resource_list;
    og_cuda_resources *resources;
    const og_cuda_module *module;
    uint64_t words[OG_CUDA_WORDS];
} og_cuda_call;

/* Between og_cuda_enter and og_cuda_leave, in this library. */
extern atomic_int og_cuda_calls_in_progress;

/* Fills in all before `module` but the hooks. Each success is paired with an og_cuda_leave. */
og_status og_cuda_enter(og_context *context, og_cuda_call *use);
void og_cuda_leave(og_cuda_call *use);

/* The error for what cannot be done while the stream is being captured. */
og_status og_cuda_require_no_capture(const og_cuda_call *use, const char *action);

og_status og_cuda_find_module(og_cuda_call *use, const og_call *call);
og_status og_cuda_grow_workspace(og_cuda_call *use, size_t bytes, size_t kept);
/* These set the words OG_CUDA_FAULT and OG_CUDA_REPLAYS. */
og_status og_cuda_find_fault_record(og_cuda_call *use, const og_cuda_code *code);
og_status og_cuda_find_replay_count(og_cuda_call *use);
/* Reports, once, a bad index that a kernel has met. Does not wait unless there is one. */
og_status og_cuda_report_faults(og_cuda_call *use);
/* Waits for the stream, then does the same. */
og_status og_cuda_wait(og_cuda_call *use);

#endif
