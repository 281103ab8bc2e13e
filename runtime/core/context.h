/* Contexts and calls, from the inside.
 *
 * Every library has its own copy of the runtime, and a context passes between them and may outlive
 * the one that made it. So these layouts are part of OG_ABI_VERSION, and nothing in a context
 * points into a library, except through a lease. */
#ifndef OG_RUNTIME_CORE_CONTEXT_H
#define OG_RUNTIME_CORE_CONTEXT_H

#include "runtime/abi.h"
#include "runtime/core/lease.h"

enum { OG_CACHE_LINE = 64, OG_ERROR_BYTES = 512 };

/* What one call at a time keeps its temporaries in. */
typedef struct og_scratch {
    _Alignas(OG_CACHE_LINE) atomic_bool busy;
    void *memory;
    size_t bytes;
    og_lease *legacy_device; /* what libraries built by 0.1.0 keep in place of the next */
    og_lease *device;        /* the same as `memory`, on GPUs */
    og_lease *peers;         /* what MPI keeps between calls */
} og_scratch;

/* Has a page to itself, which the child of a fork finds zeroed: unlocked, and with no threads. */
typedef struct og_pool_slot {
    atomic_bool busy;
    struct og_pool *pool;
} og_pool_slot;

struct og_context {
    int32_t version;
    bool shared;        /* it is the default, so several calls may be in progress */
    atomic_int threads; /* 0 until it is set or first needed */
    og_pool_slot *pool_slot;
    og_parallel_for *parallel_for;
    void *parallel_user;
    char *supplied;
    size_t supplied_bytes;
    void *stream;
    unsigned char communicator[16];
    size_t communicator_bytes;
    og_lease *exchange; /* likewise, in place of `scratch.peers` */
    og_profiler *profiler;
    void *profiler_user;
    struct og_answer *answers; /* the default context keeps a list for each thread instead */
    _Alignas(OG_CACHE_LINE) _Atomic uint64_t calls;
    _Atomic uint64_t seed;
    og_scratch scratch;
    char error[OG_ERROR_BYTES];
};

enum { OG_DEFAULT_SCRATCHES = 512 };

/* What NULL stands for. */
typedef struct og_defaults {
    og_context context;
    og_thread_key error_key; /* for each thread's last error */
    atomic_bool error_lost;
    atomic_int scratch_count; /* those that have ever been used */
    og_scratch scratches[OG_DEFAULT_SCRATCHES];
} og_defaults;

/* Exported, so that the dynamic linker gives the libraries of one program the same defaults, just
 * as it gives them the same og_last_error. The name carries OG_ABI_VERSION. */
OG_PUBLIC og_defaults *og_defaults_v1(void);

/* What a device does in the host's stead, while around_device is in progress. */
typedef struct og_device_hooks {
    og_status (*reserve)(og_call *call, size_t bytes, size_t kept, void **workspace);
    void (*finish_step)(og_call *call); /* waits for it, so that it can be timed */
} og_device_hooks;

struct og_call {
    og_context *context; /* never NULL */
    const og_graph_code *code;
    og_mode mode;
    const int64_t *sizes;
    void *const *arguments;
    void *result;
    og_body_fn *body;
    uint64_t generator[2];
    const void *weights;
    og_scratch *scratch;     /* NULL until the call needs a workspace */
    og_device_hooks *device; /* NULL on the host */
    void *exchange;          /* for around_ranks' own use */
    char *task_scratch;      /* `task_scratches` pieces of the workspace, after the temporaries */
    int64_t task_scratch_bytes, task_scratches;
    const int64_t *const *given_shapes; /* in OG_MODE_RUN_SIZED; else NULL */
    struct og_answer *answer;           /* see runtime/core/answers.h; may be NULL */
    bool is_question;
    bool is_profiled;
    bool is_alone;    /* the other threads have tiles of their own */
    og_scratch spare; /* for when all of the defaults' are taken */
};

static inline og_context *og_context_or_default(og_context *ctx)
{
    return ctx ? ctx : &og_defaults_v1()->context;
}

/* Records the message for og_last_error, and returns `status`. */
og_status og_record_error(og_context *context, og_status status, const char *format, ...)
    __attribute__((format(OG_FORMAT, 3, 4), cold));

/* The same, with the next value in place of each "{}". */
og_status og_record_error_with_values(og_context *context, og_status status, const char *message,
                                      const int64_t *values);

void og_call_return_scratch(og_call *call);
void og_scratch_clear(og_scratch *scratch);

/* NAME_workspace asks for this much more, so that the caller's memory needs no alignment. */
enum { OG_WORKSPACE_SLACK = OG_CACHE_LINE };

/* What NAME_workspace answers, for temporaries of `bytes`. */
size_t og_call_workspace_bytes(const og_call *call, size_t bytes);

/* Sets call->weights. Each success is paired with an og_call_close_weights. */
og_status og_call_open_weights(og_call *call);
void og_call_close_weights(og_call *call);

void og_unmap_weight_files(void);

/* Stops the pool's threads, if there are any. */
void og_stop_pool(og_pool_slot *pool_slot);

#endif
