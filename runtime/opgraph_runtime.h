/* The opgraph runtime: what every compiled graph has in common. C99 and C++.
 * Each generated header holds a copy of this one. */
#ifndef OPGRAPH_RUNTIME_H
#define OPGRAPH_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__) && !defined(_WIN32)
#define OG_PUBLIC __attribute__((visibility("default")))
#else
#define OG_PUBLIC
#endif

/* Changes whenever contexts or descriptors of two releases cannot be mixed. */
#define OG_ABI_VERSION 1

typedef enum og_status {
    OG_OK = 0,
    OG_ERROR_SIZE = 1,      /* a size is negative or too large, or fails a check of the graph's */
    OG_ERROR_INDEX = 2,     /* an index in the data is out of range */
    OG_ERROR_MEMORY = 3,    /* on the host or on the device */
    OG_ERROR_WORKSPACE = 4, /* the caller's workspace is too small */
    OG_ERROR_ARGUMENT = 5,  /* a NULL pointer for data that is needed, or a value out of range */
    OG_ERROR_CPU = 6,       /* this processor lacks the library's instructions */
    OG_ERROR_WEIGHTS = 7,   /* the weight file is missing, or belongs to another build */
    OG_ERROR_DEVICE = 8,    /* no CUDA driver or device, or a CUDA call failed */
    OG_ERROR_RANKS = 9,     /* the wrong number of ranks, or a failure on another rank */
    OG_ERROR_VERSION = 10   /* the context was made by a library of another OG_ABI_VERSION */
} og_status;

/* A few words for any status. og_last_error says more. */
OG_PUBLIC const char *og_status_text(og_status status);

/* A context serves one call at a time, to any opgraph library. Wherever one is taken, NULL is a
 * default that any number of threads may use at once. */
typedef struct og_context og_context;

/* NULL if there is no memory. Threads start when a call first has work for them. */
OG_PUBLIC og_context *og_context_create(void);
OG_PUBLIC void og_context_destroy(og_context *ctx);

/* Why the context's last failed call failed; with NULL, this thread's. "" if none has. */
OG_PUBLIC const char *og_last_error(const og_context *ctx);

/* Restarts the random generator. A context begins at seed 0, and advances once in each call. */
OG_PUBLIC og_status og_context_set_seed(og_context *ctx, uint64_t seed);

/* The threads that a call may use, its caller's included. */
OG_PUBLIC int og_context_threads(const og_context *ctx);

/* The other settings need a context of the caller's own: NULL gives OG_ERROR_ARGUMENT. */

/* 1 starts no thread. 0, the default, is every core that affinity and the cgroup's quota allow.
 * No more threads are started than affinity gives cores. */
OG_PUBLIC og_status og_context_set_threads(og_context *ctx, int threads);

/* Must call task(closure, i) once for each i in [0, count), on any threads, before it returns. */
typedef void og_parallel_for(void *user, void (*task)(void *closure, int64_t i), void *closure,
                             int64_t count);
/* Uses the caller's threads, of which there are og_context_threads. NULL goes back to our own. */
OG_PUBLIC og_status og_context_set_parallel_for(og_context *ctx, og_parallel_for *parallel_for,
                                                void *user);

/* Uses the caller's memory, of any alignment, for temporaries: device memory for a cuda library.
 * NAME_workspace says how much a call needs. NULL goes back to memory of the context's own. */
OG_PUBLIC og_status og_context_set_workspace(og_context *ctx, void *memory, size_t bytes);

/* A CUstream or a cudaStream_t. NULL, the default, is the legacy default stream. */
OG_PUBLIC og_status og_context_set_stream(og_context *ctx, void *stream);

/* Copies an MPI_Comm: pass `&comm, sizeof comm`. NULL, the default, is MPI_COMM_WORLD. */
OG_PUBLIC og_status og_context_set_communicator(og_context *ctx, const void *comm, size_t bytes);

/* Code built for profiling calls `mark` as each step begins, and with -1 after the last. */
typedef void og_profiler(void *user, int32_t step);
OG_PUBLIC og_status og_context_set_profiler(og_context *ctx, og_profiler *mark, void *user);

/* Descriptors, for bindings and for programs that load a library they were not compiled with. */

typedef enum og_element_type {
    OG_TYPE_BOOL,
    OG_TYPE_I8,
    OG_TYPE_I16,
    OG_TYPE_I32,
    OG_TYPE_I64,
    OG_TYPE_U8,
    OG_TYPE_U16,
    OG_TYPE_U32,
    OG_TYPE_U64,
    OG_TYPE_F16,
    OG_TYPE_BF16,
    OG_TYPE_F32,
    OG_TYPE_F64
} og_element_type;

/* The text of an extent that may be anything, since the input is never read. */
#define OG_ANY_EXTENT "?"

typedef struct og_extent_descriptor {
    const char *text; /* as the language writes it: "1024", "N", "H // 2" */
    int64_t value;    /* -1 unless it is a constant */
    int64_t size;     /* if it is just one of the graph's named sizes, which; else -1 */
} og_extent_descriptor;

typedef struct og_tensor_descriptor {
    const char *name;                    /* as in the source, not as in C */
    const char *layout;                  /* NULL unless it is spread over ranks */
    const og_extent_descriptor *extents; /* of the whole tensor */
    int32_t rank;
    int32_t type;     /* an og_element_type */
    int32_t partner;  /* for an in-place name, its position in the other list; else -1 */
    bool by_value;    /* an input that is passed by value, and so is always in the host's memory */
    bool sets_a_size; /* an input whose data is read in every mode */
} og_tensor_descriptor;

/* What an entry point is to do, and what its `result` is. */
typedef enum og_mode {
    OG_MODE_RUN,          /* unused */
    OG_MODE_SHAPES,       /* an int64_t *[], one for each output; NULL ones are skipped */
    OG_MODE_WORKSPACE,    /* a size_t * */
    OG_MODE_PIECES,       /* an int64_t *[], one for each input and then each output, for this
                             rank's extents, then its offsets, then the whole tensor's extents */
    OG_MODE_INPUT_SHAPES, /* an int64_t *[], one for each input; needs only `sizes` */
    OG_MODE_RUN_SIZED     /* as for OG_MODE_SHAPES, but read: a run that gives OG_ERROR_SIZE, and
                             writes nothing, unless its outputs are of that size. See
                             `sizes_follow_data`. */
} og_mode;

/* `arguments` has a pointer for each input (to the value, for one passed by value), then one for
 * each output that is not in place; the outputs are read only in OG_MODE_RUN. */
typedef og_status og_entry_point(og_context *ctx, og_mode mode, const int64_t *sizes,
                                 void *const *arguments, void *result);

typedef enum og_direction {
    OG_HOST_TO_DEVICE,
    OG_DEVICE_TO_HOST,
    OG_DEVICE_TO_DEVICE
} og_direction;

/* Device memory, for callers that have no CUDA code of their own. */
typedef struct og_device {
    /* 0 bytes give NULL. */
    og_status (*allocate)(og_context *ctx, size_t bytes, void **memory);
    og_status (*release)(og_context *ctx, void *memory);
    /* On the context's stream. Waits for it, unless the copy stays on the device. */
    og_status (*copy)(og_context *ctx, void *to, const void *from, size_t bytes,
                      og_direction direction);
    /* Waits for the context's stream, and reports any index that earlier calls found bad. */
    og_status (*synchronize)(og_context *ctx);
} og_device;

typedef struct og_graph_descriptor {
    int32_t version; /* OG_ABI_VERSION; check it before reading on */
    int32_t size_count, input_count, output_count;
    const char *name; /* as in the source, without the prefix */
    const char *const *size_names;
    const og_tensor_descriptor *inputs, *outputs;
    og_entry_point *call;
    const og_device *device; /* NULL if tensors are in the host's memory */
    int32_t rank_count;      /* 0 unless the graph runs on MPI */
    bool
        sizes_follow_data; /* an output's extent is worked out in the call: use OG_MODE_RUN_SIZED */
    bool sizes_are_drawn;  /* a size depends on the context's random generator */
} og_graph_descriptor;

/* A shared library exports one of these as the object "og_library", for dlsym. */
typedef struct og_library_descriptor {
    int32_t version; /* OG_ABI_VERSION */
    int32_t graph_count;
    const og_graph_descriptor *const *graphs;
} og_library_descriptor;

#ifdef __cplusplus
}
#endif

#endif
