/* How a GPU multiplies: a block brings tiles of the factors into shared memory, several steps
 * ahead of their use, and each warp keeps a part of the block's sums in its registers. */
#ifndef OG_IR_SCHEDULE_GPU_TILES_H
#define OG_IR_SCHEDULE_GPU_TILES_H

#include "ir/kernel/attention.h"
#include "ir/kernel/contraction.h"
#include "ir/schedule/microkernel.h"

enum {
    OG_GPU_ACCESS_BYTES = 16, /* a chunk: the most that a thread moves at once */
    OG_GPU_BANK_CHUNKS = 8,   /* shared memory serves so many at once, if they differ modulo this */
    OG_GPU_SHARED_BYTES = 48 << 10, /* what any GPU gives a block without being asked */
    /* A warp's sums are fragments of this shape, and it takes this much of their depth in a step.
     */
    OG_GPU_MMA_ROWS = 16,
    OG_GPU_MMA_COLUMNS = 8,
    OG_GPU_STEP_BYTES = 2 * OG_GPU_ACCESS_BYTES,
    OG_GPU_WARP_COLUMNS = 32, /* of a product */
    OG_GPU_QUERIES = 128,     /* that a block of tiled attention has */
};

/* Some loops, seen as one range of items. An item has all the lanes of the vector loop. */
typedef struct og_gpu_range {
    og_expr_list loops;
    const og_expr **extents, *items;
} og_gpu_range;

/* Consecutive iterations of `vector` that a thread takes together. It is NULL for one. */
typedef struct og_gpu_lanes {
    const og_expr *vector;
    int count;
} og_gpu_lanes;

/* A part of a value in shared memory: `line_count` lines of `length` elements. Zeros stand for what
 * is past the end of either range. */
typedef struct og_gpu_tile {
    const og_value *element;
    og_gpu_range lines, along;
    int line_count, length;
    int line_step;       /* the items between one line and the next */
    bool steps_by_lines; /* which of the two ranges its ring goes through */
    bool is_transposed;  /* a factor whose lines are its terms, which ldmatrix turns round */
    /* Each thread fills whole chunks: as they are in memory, or by computing them. */
    bool is_copied;
    og_gpu_lanes lanes;
    bool fills_across; /* neighbouring threads take other lines, since memory runs that way */
    int swizzle;       /* see og_gpu_swizzle */
    int offset;        /* in a stage */
} og_gpu_tile;

static inline int og_gpu_chunk_length(og_dtype dtype)
{
    return OG_GPU_ACCESS_BYTES / og_dtype_bytes(dtype);
}

/* In each line. */
static inline int og_gpu_chunks(const og_gpu_tile *tile)
{
    return tile->length / og_gpu_chunk_length(tile->element->dtype);
}

/* The extents of a factor's tile, whichever way it lies. */
static inline int og_gpu_factor_width(const og_gpu_tile *tile)
{
    return tile->is_transposed ? tile->length : tile->line_count;
}

static inline int og_gpu_factor_terms(const og_gpu_tile *tile)
{
    return tile->is_transposed ? tile->line_count : tile->length;
}

/* A chunk's number in its line is xored with this. The same chunk of eight lines, which is what
 * ldmatrix reads, then lies in eight different groups of banks. */
static inline int og_gpu_swizzle(const og_gpu_tile *tile, int line)
{
    return line / (OG_GPU_BANK_CHUNKS / tile->swizzle) % tile->swizzle;
}

/* Goes through `length` items, `terms` at a time. While one stage is multiplied, the others are on
 * their way: by cp.async if they are copied and it `is_asynchronous`, and else in registers. */
typedef struct og_gpu_ring {
    const og_expr *length;
    int terms;
    OG_LIST(const og_gpu_tile *) tiles;
    int stage_bytes, stages;
    bool is_asynchronous;
} og_gpu_ring;

/* How sums leave the registers: through shared memory, so that the last stage is emitted once and
 * stores whole rows. */
typedef struct og_gpu_results {
    og_gpu_range rows, columns;
    const og_value *sum;
    const og_value *total; /* one for each row, or NULL */
    og_gpu_lanes lanes;
} og_gpu_results;

typedef struct og_gpu_product {
    og_contraction contraction;
    const og_microkernel *microkernel;
    int height, width; /* of a block's sums */
    const og_expr *tiles_down, *tiles_across;
    og_gpu_ring ring;
    const og_gpu_tile *left, *right;
    /* With a right scale, each step adds left_scale * (left @ (right - right_zero)) * right_scale
     * in f32. Any of them may be NULL. They have a line for each step. */
    const og_gpu_tile *left_scale, *right_scale, *right_zero;
    og_gpu_results results;
} og_gpu_product;

typedef struct og_gpu_attention {
    og_attention parts;
    og_online_softmax softmax;
    og_gpu_range depth;
    og_gpu_results results;
    og_gpu_lanes dot_lanes; /* if a block has one query; the rest is for tiles */
    const og_microkernel *microkernel;
    const og_expr *query_blocks;
    const og_value *query; /* in the microkernel's dtype */
    og_gpu_ring ring;
    const og_gpu_tile *keys, *values;
} og_gpu_attention;

#endif
