/* How a kernel runs on one kind of CPU. It is cut into tasks, which the runtime shares among
 * threads. The cut depends on sizes alone, never on the number of threads, so every sum is formed
 * in one order. */
#ifndef OG_IR_SCHEDULE_CPU_H
#define OG_IR_SCHEDULE_CPU_H

#include "ir/kernel/attention.h"
#include "ir/kernel/contraction.h"
#include "ir/schedule/microkernel.h"

enum {
    OG_MAX_LANES = 512,
    OG_LONGEST_SHORT_STRIDE = 8, /* up to this, whole vectors are accessed and shuffled */
    OG_MAX_LOCALS = 4,
    OG_CHUNK_UNIT = 128, /* a chunk of the vector loop begins at a multiple of this */
    OG_MOST_TILES_ACROSS = 2,
};

/* A buffer of a task's own. Its slot follows the kernel's. */
typedef struct og_local {
    og_dtype dtype;
    int64_t count;
    const og_value *source; /* for a transposed tile, the load that fills it */
    const char *purpose;    /* for any other, what it holds */
} og_local;

typedef struct og_prefetch {
    int slot;
    og_dtype dtype;
    const og_expr *index;
} og_prefetch;

/* How the elements that are left after the last whole vector are done. */
typedef enum og_tail {
    OG_TAIL_NONE,
    OG_TAIL_MASKED,
    OG_TAIL_SCALAR,
    OG_TAIL_OVERLAPPED, /* by a whole vector that ends where they do */
} og_tail;

/* One pass along the vector loop: `wide` lanes at a time, and then `narrow`. A width is 0 if its
 * loop is never needed. */
typedef struct og_sweep {
    int wide, narrow;
    og_tail tail;
} og_sweep;

/* A guard's condition that changes at most once along the vector loop. So it is the same in all of
 * a wide vector's lanes if it is in the first and the last. */
typedef struct og_edge {
    const og_value *condition;
    const og_expr *in_last_lane;
} og_edge;

typedef struct og_cpu_stage {
    og_sweep sweep;
    /* Unless 1, the loop that the stage reduces is read as this many streams, far apart. */
    int streams;
} og_cpu_stage;

/* Sums that are in registers together: `rows` rows, of `across` times nr columns. */
typedef struct og_register_tile {
    int rows, across;
} og_register_tile;

/* The right factor of a contraction, cut into panels of `width` columns. */
typedef struct og_panels {
    const og_expr *columns; /* the last outer loop */
    og_expr_list batch;     /* the other outer loops that the factor changes with */
    int width;
    int word; /* this many of a column's terms lie together; if several, the last k loop has them */
    int kr;   /* the terms come in multiples of this */
    const og_expr *panel, *lane; /* loops such that a column is panel * width + lane */
} og_panels;

/* Fills a local with what the tiles would otherwise work out again and again. Inside `loops`, the
 * stage runs `lanes` at a time along `vector`; if it has a reduction, that is over `summed` too. */
typedef struct og_staging {
    og_expr_list loops, summed;
    const og_expr *vector; /* NULL if nothing is staged */
    int lanes;
    og_stage stage;
} og_staging;

/* The tiles for one source of the right factor, and the loops inside them. */
typedef struct og_tiling {
    const og_value *right;           /* by panel and `right_lane`, in the microkernel's dtype */
    OG_LIST(og_register_tile) tiles; /* the first that has enough rows is used, or else the last */
    int rolled; /* so many of the k loops are loops, and the rest are written out */
    int unroll; /* of the last that is rolled */
} og_tiling;

/* A task multiplies `task_rows` rows by a block of columns, mr rows at a time. Those stay in L1
 * while the block, which stays in L2 from task to task, streams past them. The tasks go by batch,
 * then by pass, then by block, then by the rows within the pass. */
typedef struct og_cpu_product {
    og_contraction contraction;
    const og_microkernel *microkernel;
    og_panels panels;
    int nr;                     /* the microkernel's, or less if the panels are narrower */
    const og_expr *word;        /* the k loop that one instruction takes whole, or NULL */
    const og_expr *right_lane;  /* counts a panel's columns, and in each the terms of `word` */
    const og_expr *row;         /* counts a tile's rows */
    const og_expr *first_panel; /* of the task's block */
    const og_value *left;       /* in the microkernel's dtype */
    og_staging left_staging;    /* for each row of a tile */
    /* The right factor is read from its panels, unless `is_staged`: it is then decoded once for
     * all of a task's rows. */
    og_tiling direct, staged;
    const og_expr *is_staged;
    og_staging right_staging; /* for each panel of a block */
    /* Unless NULL, the load whose next block is fetched ahead, and its bytes for each column. */
    const og_value *prefetched;
    const og_expr *column_bytes;
    /* Unless `block_sum` is NULL, the microkernel forms that over the contraction's block, and the
     * contraction's sum then grows to `rescaled`. */
    const og_value *block_sum, *rescaled;
    og_staging left_sums; /* for each row of a tile, what the right factor's zero takes off */
    /* If a float sum may be long, a run is so many steps of each of the first k loops. When
     * `is_long`, the sum is formed a run at a time, and the runs are added up in f64. */
    og_expr_list run;
    const og_expr *is_long;
    /* Unless 0, a panel is too deep to stay cached. All of a task's rows then take this many steps
     * of the first k loop before any takes the next, and their sums wait in the local
     * `parked_sums`. */
    int slice, parked_sums;
    const og_expr *task_rows, *block_width, *passes, *blocks, *row_tasks;
} og_cpu_product;

/* A task has up to `width` queries, in the lanes. Their softmax is then elementwise, and keys and
 * values are read an element at a time from wherever they lie. It takes `block` keys at a time, and
 * rescales its sums whenever their peak has risen. */
typedef struct og_cpu_attention {
    og_attention parts;
    /* The first is for as many queries as it has lanes, or over half that; the second for fewer. */
    struct og_attention_tile {
        int rows, lanes;
    } tiles[2];
    int width, block;
    const og_expr *query_blocks;
    og_online_softmax softmax;

    /* With few queries, the lanes go along each head instead. A task then has one chunk of up to
     * `block` keys, and the queries of every point of `query_loops`, which `parts.batch` lacks. It
     * leaves a record for each in the scratch buffer, and a second phase merges those. The first
     * tile is of keys by columns. */
    const og_expr *chunk_length; /* NULL for the other way */
    og_expr_list query_loops;
    const og_value *stored_dot;            /* stands for `parts.dot` in `score` */
    const og_value *key_load, *value_load; /* what they are cast from, to be prefetched */
} og_cpu_attention;

/* The length of a head, in whole vectors of any CPU. */
static inline int64_t og_padded_head(const og_expr *loop)
{
    return (og_loop_extent(loop)->constant + 15) / 16 * 16;
}

/* A record has the weighted sums, and then their peak and their total. */
static inline int64_t og_record_length(const og_attention *parts)
{
    return og_padded_head(parts->columns) + 16;
}

/* Its locals. The first three have a lane for each query, and the last a row. */
enum { OG_LOCAL_QUERIES, OG_LOCAL_SCORES, OG_LOCAL_SUMS, OG_LOCAL_ROWS };

/* For any other kernel, the tasks are a grid: one for each point of `rows`, each `tile_height` of
 * `across`, each `block` of `vector` if that is an outer loop, and each chunk. */
typedef struct og_cpu_schedule {
    const char *cpu;
    og_kernel *kernel; /* rewritten to suit, with its math expanded */
    const og_expr *tasks;
    const og_expr *nanoseconds; /* roughly, on one core: says whether threads are worth waking */

    og_expr_list rows;
    const og_expr *vector; /* NULL for scalar code */
    bool along_rows;       /* `vector` is the last inner loop */
    const og_expr *across; /* the other axis of transposed tiles, or NULL */
    int tile_height, block;

    int copies;     /* of the original kernel's body, made by unrolling */
    int lanes;      /* in one register */
    int interleave; /* registers in one iteration */
    int cost;       /* vector instructions for each point of the loops */
    og_sweep sweep; /* of a map, of a scatter's updates, or of a product's epilogue */

    og_value_list
        interleaved_sums; /* a map computes these first: its sums, a term of each at a time */
    /* If it has any, a map has a second body, with no masks, for wide vectors that cross none. */
    OG_LIST(og_edge) edges;

    og_cpu_stage *stages; /* one for each of the kernel's */
    bool sums_in_f64;     /* f32 sums are long, so their totals are wider than their terms */
    /* With the lanes along a row. Unless 0, a float sum is formed in runs of this many elements,
     * which are then added up; and a stream is no shorter than this. */
    int run_length, shortest_stream;
    /* With the lanes across rows, a block's totals wait in memory. Each visit to them takes this
     * many steps of the last inner loop, whose terms may be summed before they are added. */
    og_sweep totals_sweep;
    int steps_per_visit;
    bool sums_visits_apart;
    /* Unless 0, a recurrence depends on nothing but its state. If so many trips bring a vector's
     * back to what it was, all later runs of as many are skipped. */
    int trips_per_test;
    bool avoids_gathers;     /* each waits for the last, and plain loads come back sooner */
    bool compresses_vectors; /* in one instruction, and not a lane at a time */

    /* When there are too few tasks to go round, the first inner loop is cut into this many chunks,
     * and each stage is a phase of its own that leaves partial results in the scratch buffer. */
    const og_expr *chunks;
    const og_expr *scratch_cells; /* of 8 bytes; NULL if there is never more than one chunk */

    OG_LIST(og_local) locals;
    /* What the locals and the totals of a block need of the workspace; 0 if they fit the stack. */
    int64_t task_scratch_bytes;
    OG_LIST(og_prefetch) prefetches;
    const og_stage *prefetching; /* the stage that makes them */
    /* Unless 0, a kernel with this many points writes these slots around the cache. */
    int64_t nontemporal_from;
    OG_LIST(int) nontemporal_slots;

    const og_cpu_product *product;     /* NULL but for a contraction */
    const og_cpu_attention *attention; /* NULL but for that */
    /* Unless NULL, what runs in its place if `condition` is 0, or without one, if the machine lacks
     * what the microkernel needs. */
    const og_expr *condition;
    const struct og_cpu_schedule *fallback;
} og_cpu_schedule;

/* The reductions that a stage forms, or the running sum. The first stage of a chunked scan has
 * that as its one reduction, and stores nothing. */
og_value_list og_totals_of(og_arena *arena, const og_stage *stage);

/* How many phases come before the last, if it is chunked. */
static inline int og_chunked_phases(const og_cpu_schedule *schedule)
{
    return schedule->attention ? 1 : schedule->kernel->stages.count;
}

/* The grid's extents, without the chunks. */
og_expr_list og_grid_of(og_graph *graph, const og_cpu_schedule *schedule);

/* With the lanes across rows, the elements of the array that holds a total. */
int og_totals_length(const og_cpu_schedule *schedule);

/* How many of the k loops are outside of the sums that a tile keeps in registers. */
int og_loops_outside_sums(const og_cpu_product *product);

bool og_is_float_sum(const og_value *value);
/* What a reduction or a running sum is kept in, until its stage ends. */
og_dtype og_total_dtype(const og_cpu_schedule *schedule, const og_value *total);

#endif
