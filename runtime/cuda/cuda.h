/* The CUDA runtime, from the inside. What a graph needs on a GPU is a module, loaded once for each
 * CUDA context. What an og_context needs there are its resources. */
#ifndef OG_RUNTIME_CUDA_CUDA_H
#define OG_RUNTIME_CUDA_CUDA_H

#include "runtime/core/context.h"
#include "runtime/cuda/abi.h"
#include "runtime/cuda/driver.h"

#include <pthread.h>

/* Filled by the first successful og_cuda_attach. */
extern og_cuda_driver og_cuda;

/* A CUDA context. A reset gives it a new id, on drivers that have them. */
typedef struct og_gpu {
    void *context;
    unsigned long long id;
    int device;
} og_gpu;

/* Loads the driver and finds the thread's current CUDA context. If there is none, a device's
 * primary context becomes current, as the first's would under the CUDA runtime API. */
og_status og_cuda_attach(og_context *context, og_gpu *gpu);
/* Which that is, modulo their number. Only a library with placements defines this. */
int og_local_rank(void) __attribute__((weak));

static inline bool og_same_gpu(og_gpu a, og_gpu b)
{
    return a.context == b.context && a.id == b.id;
}

/* Clears up in a CUDA context, without harm to any capture. Only a context that is current or
 * primary can be told to be alive; in any other, nothing is done, and all goes when it does. */
void og_cuda_visit(og_gpu gpu, void (*clear)(void *what), void *what);

/* Turns a CUresult into a status, with a message that says what we were `doing`. */
og_status og_cuda_check(og_context *context, int result, const char *doing);
/* None of these harms a capture. The first gives a CUresult. */
int og_cuda_try_allocating(size_t bytes, og_cuda_address *address);
og_status og_cuda_allocate(og_context *context, size_t bytes, og_cuda_address *address);
void og_cuda_free(og_cuda_address address);

static inline void *og_cuda_pointer(og_cuda_address address)
{
    return (void *)(uintptr_t)address;
}

/* Opens the first of NVIDIA's libraries of these names that there is, and fills a struct of
 * function pointers from a list of terminated names. */
bool og_load_nvidia_library(const char *const *names, int count, const char *functions,
                            void *table);
/* Returns the first name that is missing, or NULL. */
const char *og_find_functions(void *library, const char *functions, void *table);
#define OG_FUNCTION_NAME(name, parameters) #name "\0"

/* Handles that are used again and never destroyed: cublasDestroy waits for the whole device, which
 * would ruin any capture in progress, and a module may wait for the event at any time. */
typedef struct og_cuda_handles {
    struct og_cuda_handles *next;
    og_gpu gpu;
    void *finished; /* an event, which follows each call that is not captured */
    void *cublas;   /* may be NULL */
} og_cuda_handles;

/* What joins a GPU to those of other ranks. */
typedef struct og_cuda_links {
    og_lease lease;
    /* Gives an error, and frees the stream, if a collective can no longer end. */
    og_status (*check)(struct og_cuda_links *self, og_context *context);
} og_cuda_links;

/* Memory that only grows. */
typedef struct og_cuda_memory {
    og_cuda_address address;
    size_t bytes;
    bool captured; /* a CUDA graph may refer to it */
} og_cuda_memory;

typedef struct og_cuda_resources {
    struct og_cuda_resources *next;
    og_gpu gpu;
    int sm;
    og_cuda_handles *handles;
    og_cuda_memory workspace;
    og_cuda_address replays, cublas_workspace;
    struct og_cuda_retired *retired; /* outgrown memory that may still be in use */
    og_cuda_links *links;
    og_cuda_memory exchanged; /* their staging */
    struct og_cuda_faults *faults;
    void *staging;
    size_t staging_bytes;
    void *cublas_stream;
} og_cuda_resources;

typedef struct og_cuda_module {
    struct og_cuda_module *next;
    og_gpu gpu;
    void *handles[2];
    og_cuda_address weights;
    _Atomic(struct og_cuda_user *) users; /* the events of those that have run it */
    void *functions[];
} og_cuda_module;

/* The use of those by one call. og_call.device points to one. */
typedef struct og_cuda_call {
    og_device_hooks hooks;
    og_context *context;
    void *stream;
    bool capturing;
    bool awaits_ranks; /* so the stream cannot be waited for, in case one has left */
    struct og_cuda_resource_list *resource_list;
    og_cuda_resources *resources;
    og_cuda_module *module;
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
/* Makes memory at least `bytes` long, and keeps its first `kept`. A capture may be in progress. */
og_status og_cuda_reserve(og_cuda_call *use, og_cuda_memory *memory, size_t bytes, size_t kept);
/* Does nothing if cuBLAS is not installed. */
og_status og_cuda_start_cublas(og_cuda_call *use);
/* These set the words of the fault record, and OG_CUDA_REPLAYS. */
og_status og_cuda_find_fault_record(og_cuda_call *use, const og_cuda_code *code);
og_status og_cuda_find_replay_count(og_cuda_call *use);
/* Reports, once, a bad index that a kernel has met. Does not wait unless there is one. */
og_status og_cuda_report_faults(og_cuda_call *use);
/* Waits for the stream; and the same, followed by that report. */
og_status og_cuda_drain(og_cuda_call *use);
og_status og_cuda_wait(og_cuda_call *use);
/* Frees what a list of records has of the driver's; and then the list. */
void og_cuda_release_faults(const struct og_cuda_faults *faults);
void og_cuda_forget_faults(struct og_cuda_faults *faults);

#endif
