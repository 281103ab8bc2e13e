/* What generated code and the runtime know of each other. Not for users. */
#ifndef OG_RUNTIME_ABI_H
#define OG_RUNTIME_ABI_H

#include "runtime/opgraph_runtime.h"

enum { OG_MAX_THREADS = 1024 };

/* One call of a graph, in progress. */
typedef struct og_call og_call;

/* Objects hold these bits, so none may change. */
typedef enum og_cpu_feature {
    OG_CPU_AVX2 = 1 << 0,   /* all of x86-64-v3 */
    OG_CPU_AVX512 = 1 << 1, /* all of x86-64-v4 */
    OG_CPU_AVX_VNNI = 1 << 2,
    OG_CPU_AVX512_VNNI = 1 << 3,
    OG_CPU_AVX512_BF16 = 1 << 4,
    OG_CPU_NEON = 1 << 5,
    OG_CPU_DOTPROD = 1 << 6,
    OG_CPU_I8MM = 1 << 7,
    OG_CPU_SIMD128 = 1 << 8, /* WebAssembly's */
} og_cpu_feature;

/* Those that this processor has. */
uint32_t og_machine_features(void);

/* Why a body gives up. The runtime turns it into a status. */
typedef enum og_failure { OG_FAILED_SIZE, OG_FAILED_INDEX } og_failure;

/* `arguments` has a pointer for each input (to the value, for one passed by value), then one for
 * each output that is not in place; the outputs are read only in OG_MODE_RUN. The sizes are not
 * negative. Returns an og_status. */
typedef int32_t og_body_fn(og_call *call, int32_t mode, const int64_t *sizes,
                           void *const *arguments, void *result);

/* Does `proceed`, with whatever a device or the other ranks need before and after it. */
typedef og_status og_around_fn(og_call *call, og_status (*proceed)(og_call *call));

#define OG_WEIGHTS_MAGIC "opgraphW"
enum { OG_WEIGHTS_VERSION = 1, OG_WEIGHTS_HEADER_BYTES = 320 };

/* Begins a weight file, and the weights in a library; the data follows it. A library whose weights
 * are in a file has a copy of the file's header, with `file` filled in, and no data. */
typedef struct og_weights_header {
    char magic[8];
    uint64_t version, bytes;
    uint64_t fingerprint; /* of the data, if that is in a file */
    char file[OG_WEIGHTS_HEADER_BYTES - 32];
} og_weights_header;

/* Generated code gives the runtime zeroed, writable blocks of this size to keep its state in. */
enum { OG_STATE_BYTES = 64 };

/* All that the runtime is told of a graph. */
typedef struct og_graph_code {
    og_graph_descriptor descriptor;
    og_body_fn *bodies[2]; /* best first; the second may be NULL */
    uint32_t needs[2];     /* the og_cpu_feature bits that each uses */
    /* Gives the inputs' extents that are neither constants nor named sizes, by their position
     * among those. NULL if there are none. */
    int64_t (*combined_extent)(const int64_t *sizes, int64_t position);
    const og_weights_header *weights; /* the whole library's; NULL if this graph has none */
    void *weights_state;
    int64_t weight_offset, weight_bytes;        /* this graph's part of the data */
    og_around_fn *around_ranks, *around_device; /* NULL where there are none */
    const void *device_code;                    /* for around_device */
} og_graph_code;

/* What every public function of a graph comes down to. */
og_status og_call_graph(og_context *ctx, og_mode mode, const int64_t *sizes, void *const *arguments,
                        void *result, const og_graph_code *code);
/* The same for one with no weights and no random sizes. The linker then drops the code for those.
 */
og_status og_call_plain_graph(og_context *ctx, og_mode mode, const int64_t *sizes,
                              void *const *arguments, void *result, const og_graph_code *code);

/* Does the tasks in [begin, end). */
typedef void og_task_fn(void *closure, int64_t begin, int64_t end);

/* Does all of [0, count), in any order and division, and returns when they are done. `cost` is
 * about the nanoseconds that one thread would need in all. */
void og_call_parallel(og_call *call, og_task_fn *task, void *closure, int64_t count, int64_t cost);

/* The same for tasks that need scratch memory, which no two threads share. */
typedef void og_scratch_task_fn(void *closure, int64_t begin, int64_t end, void *scratch);
void og_call_parallel_with_scratch(og_call *call, og_scratch_task_fn *task, void *closure,
                                   int64_t count, int64_t cost);
/* The same for tiles, whose kernels are run through `inner`. Those then use the start of `scratch`.
 */
typedef void og_tile_fn(void *closure, int64_t begin, int64_t end, void *scratch, og_call *inner);
void og_call_tiles(og_call *call, og_tile_fn *task, void *closure, int64_t count);
/* Says how much that is, in whole cache lines, before the first og_call_reserve. */
void og_call_set_task_scratch(og_call *call, int64_t bytes);

/* For a graph whose sizes follow its data, once they are known: the number of elements of each
 * output. Returns a status, which says whether the caller has room for them. */
int32_t og_call_check_outputs(og_call *call, const int64_t *counts);

/* Makes the workspace at least `bytes` long and 64-byte aligned, keeping its first `kept` bytes.
 * Returns a status. */
int32_t og_call_reserve(og_call *call, int64_t bytes, int64_t kept, void **workspace);

/* The graph's weights, where its kernels can read them. */
const void *og_call_weights(og_call *call);

/* The generator's seed, and this call's number. */
const uint64_t *og_call_generator(og_call *call);

/* Records the message, with the next value in place of each "{}", and returns the status. */
int32_t og_call_fail(og_call *call, int32_t failure, const char *message, const int64_t *values);

/* In code built for profiling: step `step` begins, or with -1 the last one has ended. */
void og_call_mark(og_call *call, int32_t step);

/* Threads share a row of at least this length, and need that much for their counts. */
enum { OG_SORT_SHARED_LENGTH = 1 << 16, OG_SORT_SHARED_BYTES = 1 << 18 };

/* OG_SORT on `rows` rows of `length` keys. `scratch` is as large as they are, plus the counts. */
void og_call_sort_u32(og_call *call, const uint32_t *keys, int64_t rows, int64_t length,
                      uint32_t *scratch, uint32_t *sorted);
void og_call_sort_u64(og_call *call, const uint64_t *keys, int64_t rows, int64_t length,
                      uint64_t *scratch, uint64_t *sorted);

/* OG_TOP_INDICES on `rows` rows of `length` keys. Returns a status. */
int32_t og_call_top_indices(og_call *call, const uint64_t *keys, int64_t rows, int64_t length,
                            int64_t k, int64_t *indices);

/* The words of a fault. The first to be reported stays. */
typedef enum og_fault {
    OG_FAULT_SLOT_PLUS_1,
    OG_FAULT_INDEX,
    OG_FAULT_EXTENT,
    OG_FAULT_WORDS
} og_fault;

#endif
