/* How a kernel runs on a GPU: its loops are mapped to the threads of a one-dimensional grid of
 * blocks. It has a few variants, of which the host launches the first that applies: typically one
 * with 16-byte accesses and 32-bit indices, and one that assumes nothing. */
#ifndef OG_IR_SCHEDULE_GPU_H
#define OG_IR_SCHEDULE_GPU_H

#include "ir/schedule/gpu_tiles.h"

enum {
    OG_LOG_WARP = 5,
    OG_WARP = 1 << OG_LOG_WARP,
    OG_LOG_BLOCK = 8,
    OG_BLOCK = 1 << OG_LOG_BLOCK,
    OG_GPU_MOST_ITEMS = 8, /* that a thread has in hand at once */
    OG_GPU_PARTIAL_BYTES = 8,
    /* Leaves room for the threads that are past the end of a loop. */
    OG_NARROW_LIMIT = INT32_MAX - (1 << 22),
};

typedef enum og_gpu_strategy {
    OG_GPU_MAP,             /* threads need nothing of each other */
    OG_GPU_TRANSPOSE,       /* a map, whose loads go through tiles in shared memory */
    OG_GPU_REDUCE,          /* a group of a block's threads shares each row */
    OG_GPU_SCAN,            /* and walks along it in order */
    OG_GPU_PRODUCT,         /* a block does a tile of a contraction */
    OG_GPU_TILED_ATTENTION, /* a warp has 16 queries, and the block shares the keys */
    OG_GPU_ATTENTION,       /* a block has one query */
    OG_GPU_ORDERED_SCATTER, /* one thread makes the updates that may collide */
    OG_GPU_SORTED_SCATTER,  /* one thread makes those that do, which a sort has put together */
    OG_GPU_ATOMIC_SCATTER,  /* each update has a thread */
    OG_GPU_HISTOGRAM,       /* the same, into a block's own bins first */
    OG_GPU_COMPRESSION,     /* a thread goes along one row */
    OG_GPU_RECURRENCE,      /* a thread makes all the trips of one column */
    OG_GPU_SORT,            /* each launch merges runs in pairs; a thread places one key */
    OG_GPU_TOP_INDICES,     /* a block for each row, and a pass over it for each index */
} og_gpu_strategy;

/* A power of two, with its logarithm. */
typedef struct og_gpu_power {
    const og_expr *value, *log;
} og_gpu_power;

/* The stores run `along` the last loop, and `loads` run `across` it. */
typedef struct og_gpu_transpose {
    const og_expr *along, *across;
    og_value_list loads;
    const og_expr **counts; /* of the blocks along each outer loop */
} og_gpu_transpose;

/* A row is one outer iteration of a reduction or a scan. When rows are too few to fill the GPU,
 * each is split into parts, which leave their results in the scratch for the next phase. */
typedef struct og_gpu_rows {
    bool columns;          /* memory runs along the outer loops, so neighbours take other rows */
    bool held;             /* a row stays in registers from stage to stage */
    bool sums_in_f64;      /* a thread may add up so many f32 terms that they would drift */
    og_gpu_power group;    /* the threads that share a row */
    const og_expr *groups; /* in a block */
    const og_expr *parts;
    const og_expr *spread; /* the blocks that share a row in this phase */
} og_gpu_rows;

typedef struct og_gpu_alignment {
    int slot, bytes;
} og_gpu_alignment;

typedef struct og_gpu_definition {
    const og_expr *symbol, *value;
} og_gpu_definition;

/* One PTX kernel, and how to launch it. */
typedef struct og_gpu_variant {
    og_gpu_strategy strategy;
    const og_kernel *kernel; /* with its math expanded */

    /* It applies if `condition` holds, the slots have their `alignments`, the GPU is at least `sm`
     * and, if it is narrow, every index is below OG_NARROW_LIMIT. */
    const og_expr *condition;
    OG_LIST(og_gpu_alignment) alignments;
    int sm;
    const og_expr *vector; /* the loop that runs across a thread's lanes, or NULL */
    int lanes;
    bool narrow;
    bool leaves_rest; /* does whole vectors only; the last variant does what is left of `vector` */

    /* The host gives these symbols values before it works out the sizes below. */
    const og_expr *first; /* where the last outer loop starts: see `leaves_rest`; may be NULL */
    const og_expr *phase; /* the launch's number, from 0 to `phases`; may be NULL */
    OG_LIST(og_gpu_definition) definitions;

    const og_expr *phases, *blocks;
    og_gpu_range outer, inner; /* a product's batch and depth; attention's batch and keys */
    int items_per_thread;
    union {
        og_gpu_transpose transpose;
        og_gpu_rows rows;
        og_gpu_product product;
        og_gpu_attention attention;
        struct {
            const og_expr *bins;
            int room, updates; /* for bins; that a block makes */
        } histogram;
        struct {
            const og_expr *length, *count; /* of a row; of those chosen, or of all a sort's keys */
        } top;
    };
} og_gpu_variant;

/* Best first. */
typedef OG_LIST(og_gpu_variant *) og_gpu_variants;

typedef enum og_blas_axis {
    OG_BLAS_GROUP,
    OG_BLAS_BATCH,
    OG_BLAS_ROW,
    OG_BLAS_COLUMN,
    OG_BLAS_DEPTH,
    OG_BLAS_AXES
} og_blas_axis;

typedef struct og_blas_operand {
    int slot;
    const og_expr *offset, *strides[OG_BLAS_AXES];
} og_blas_operand;

/* A contraction that is a strided batch of matrix products. */
typedef struct og_blas_product {
    og_dtype dtype;
    const og_expr *extents[OG_BLAS_AXES];
    og_blas_operand a, b;
    bool narrows;        /* the sums are stored in the operands' dtype */
    int c_slot;          /* the kernel's output, or else the scratch, */
    og_kernel *epilogue; /* and then this map does the rest; else NULL */
    const og_expr *scratch_bytes;
} og_blas_product;

typedef struct og_gpu_schedule {
    const og_blas_product *blas; /* offered to cuBLAS first, unless NULL */
    og_gpu_variants epilogue;    /* of that */
    og_gpu_variants variants;
    const og_expr *scratch_bytes;
} og_gpu_schedule;

#endif
