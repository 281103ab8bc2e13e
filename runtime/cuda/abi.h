/* What the host code of a cuda library and the runtime know of each other. Not for users. */
#ifndef OG_RUNTIME_CUDA_ABI_H
#define OG_RUNTIME_CUDA_ABI_H

#include "runtime/abi.h"

enum { OG_CUDA_BLOCK_THREADS = 256, OG_CUDA_MOST_PARAMETERS = 512 };
enum { OG_CUDA_OLDEST_SM = 75, OG_CUDA_NEWER_SM = 80, OG_CUDA_CODE_VERSION = 1 };

/* What og_graph_code.device_code points to. */
typedef struct og_cuda_code {
    const char *ptx;
    const void *cubin;          /* for GPUs of `sm`; may be NULL */
    const char *kernel_names;   /* each terminated, end to end */
    const char *fault_messages; /* the same, by slot; NULL if no kernel checks an index */
    void *state;                /* OG_STATE_BYTES */
    int32_t sm, kernel_count, fault_message_bytes;
    int32_t replay_kernel;     /* adds 1 to the i64 that it is given; -1 if no kernel draws */
    int32_t sizes_need_device; /* else only a run needs a driver */
    int32_t version;           /* in what was padding; with 0, nothing follows */
    /* Kernels from `first_newer_kernel` on need OG_CUDA_NEWER_SM, and are in a module of their own.
     */
    const char *newer_ptx;
    const void *newer_cubin;
    int32_t first_newer_kernel;
    int32_t uses_cublas;
} og_cuda_code;

og_status og_cuda_around(og_call *call, og_status (*proceed)(og_call *call));
extern const og_device og_cuda_device;

/* Kernels are given these by position. */
typedef enum og_cuda_word {
    OG_CUDA_SEED,
    OG_CUDA_CALL,
    OG_CUDA_REPLAYS, /* NULL, or the address of a number to add to the high half of OG_CUDA_CALL */
    OG_CUDA_FAULT,   /* the address of a fault record, in the host's memory */
    OG_CUDA_FAULT_CLAIM, /* and that of a word on the GPU, which the thread that writes it sets */
    OG_CUDA_WORDS
} og_cuda_word;

const uint64_t *og_cuda_words(og_call *call);
/* The GPU's compute capability, such as 90. */
int32_t og_cuda_sm(og_call *call);

/* Every parameter of a kernel is 8 bytes. No blocks, no launch. These return a status. */
int32_t og_cuda_launch(og_call *call, int32_t kernel, int64_t blocks, uint64_t *parameters,
                       int32_t count);
/* Waits for the stream. */
int32_t og_cuda_read(og_call *call, void *to, const void *from, int64_t bytes);
int32_t og_cuda_write(og_call *call, void *to, const void *from, int64_t bytes);

/* Host memory, kept by the context, with room for both sides of a collective. */
int32_t og_cuda_staging(og_call *call, int64_t bytes, void **memory);

/* For 0 <= n < 2^(bits - 1), n / divisor is (the high half of n * multiplier, plus n) >> shift. */
uint64_t og_cuda_multiplier(int64_t divisor, int32_t bits);
uint64_t og_cuda_shift(int64_t divisor);

/* c[g, b, i, j] = the sum over k of a[g, b, i, k] * b[g, b, k, j], where `c` is dense. */
typedef enum og_cuda_axis {
    OG_CUDA_GROUP,
    OG_CUDA_BATCH,
    OG_CUDA_ROW,
    OG_CUDA_COLUMN,
    OG_CUDA_DEPTH,
    OG_CUDA_AXES
} og_cuda_axis;

enum { OG_CUDA_TF32 = 1, OG_CUDA_NARROW_SUMS = 2 };

typedef struct og_cuda_product {
    const char *a, *b;
    char *c;      /* of the operands' type if that is f64 or with OG_CUDA_NARROW_SUMS, else f32 */
    int64_t type; /* of the operands: an og_element_type */
    int64_t flags;
    int64_t extents[OG_CUDA_AXES], a_strides[OG_CUDA_AXES], b_strides[OG_CUDA_AXES];
    int64_t done; /* set to 0 if cuBLAS is not installed or cannot express this product */
} og_cuda_product;

int32_t og_cuda_multiply(og_call *call, og_cuda_product *product);

#endif
