/* Scheduling for GPUs. */
#ifndef OG_PASSES_SCHEDULE_GPU_GPU_H
#define OG_PASSES_SCHEDULE_GPU_GPU_H

#include "ir/kernel/access.h"
#include "ir/schedule/schedule.h"
#include "target/target.h"

/* For a kernel, or for a call that orders rows. */
const og_gpu_schedule *og_schedule_for_gpu(og_program *program, const og_target *target,
                                           const og_step *step);
void og_gpu_arrange_weights(og_program *program, const og_target *target);

/* Each strategy adds a kernel's variants and says what scratch they need. Those that return false
 * have done nothing, since the kernel does not suit them. */
void og_gpu_schedule_map(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out);
bool og_gpu_schedule_transpose(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out);
void og_gpu_schedule_reduce(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out);
void og_gpu_schedule_scan(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out);
void og_gpu_schedule_scatter(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out);
/* A thread for each outer iteration, which runs the inner loops from first to last. */
void og_gpu_schedule_in_order(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out,
                              og_gpu_strategy strategy);
bool og_gpu_schedule_product(og_program *program, const og_target *target, const og_kernel *kernel,
                             og_gpu_schedule *out);
void og_gpu_schedule_attention(og_program *program, const og_target *target,
                               const og_kernel *kernel, og_gpu_schedule *out);

/* Whether a product is thick enough for tiles; and whether tensor cores then take it. */
bool og_gpu_is_tiled(const og_contraction *c);
bool og_gpu_has_tensor_cores(og_program *program, const og_target *target, const og_contraction *c);
/* NULL if cuBLAS could not do it for any sizes, or is not to. */
const og_blas_product *og_find_blas_product(og_program *program, const og_target *target,
                                            const og_kernel *kernel);

/* Whether memory runs along the last outer loop rather than along the last inner one. */
bool og_gpu_reads_columns(og_graph *graph, const og_kernel *kernel);

/* A variant with as many lanes along `loop` as fill an access, if the kernel allows any: then it
 * needs whole vectors too, unless it `leaves_rest`. Otherwise, and for NULL, it has one lane. */
og_gpu_variant og_gpu_fast_variant(og_graph *graph, const og_kernel *kernel, const og_expr *loop,
                                   bool leaves_rest);
og_gpu_variant og_gpu_general_variant(og_graph *graph, const og_kernel *kernel);
/* Whether the variant applies whatever the sizes and the addresses. */
bool og_gpu_always_applies(og_graph *graph, const og_gpu_variant *variant);

/* Appends a copy, with one phase, for the strategy to complete. */
og_gpu_variant *og_gpu_add_variant(og_graph *graph, og_gpu_schedule *schedule,
                                   og_gpu_variant variant, og_gpu_strategy strategy);
/* A symbol for `value`, which keeps the expressions that are built on it small. */
const og_expr *og_gpu_name(og_graph *graph, og_gpu_variant *variant, const og_expr *value);
/* The fewest threads, up to a block, that do `items` with at most `each` apiece. */
og_gpu_power og_gpu_threads_for(og_graph *graph, og_gpu_variant *variant, const og_expr *items,
                                int64_t each);
og_gpu_range og_gpu_range_of(og_graph *graph, og_gpu_variant *variant, og_expr_list loops);
/* The launches that a merge sort of `length` keys takes. */
const og_expr *og_gpu_count_merges(og_exprs *pool, const og_expr *length);

/* What a variant may ask of a call, for the sake of wide accesses. */
typedef enum og_gpu_demands {
    OG_GPU_DEMANDS_NOTHING,
    OG_GPU_DEMANDS_ALIGNMENT, /* and 32-bit indices */
    OG_GPU_DEMANDS_SIZES,     /* all that, and sizes that are multiples */
} og_gpu_demands;

/* Builds a variant whose parts each choose their own lanes. */
typedef struct og_gpu_stager {
    og_graph *graph;
    og_gpu_variant *variant;
    og_gpu_demands demands;
} og_gpu_stager;

og_gpu_stager og_gpu_begin_staging(og_graph *graph, const og_kernel *kernel, og_gpu_demands demands,
                                   og_gpu_strategy strategy, og_gpu_schedule *out);
/* A condition on sizes under which `expr` is a multiple of `lanes` in every iteration. */
const og_expr *og_gpu_when_multiple(og_exprs *pool, const og_expr *expr, int lanes);
/* Adds a condition to the variant's, if it may, and says whether it did. */
bool og_gpu_demand(og_graph *graph, og_gpu_variant *variant, og_gpu_demands demands,
                   const og_expr *condition);
/* Up to `most` lanes along `loop`, for `values` and the stores of `stage`, which may be NULL. */
og_gpu_lanes og_gpu_take_lanes(const og_gpu_stager *stager, og_value_list values,
                               const og_stage *stage, const og_expr *loop, int most);
og_gpu_lanes og_gpu_result_lanes(const og_gpu_stager *stager, const og_gpu_results *results);

/* `width` items of a factor's own loops, by `terms` of those that are summed. */
typedef struct og_gpu_factor {
    const og_value *element;
    og_gpu_range side, depth;
    int width, terms;
    bool steps_by_side;
} og_gpu_factor;

const og_gpu_tile *og_gpu_add_factor(const og_gpu_stager *stager, og_gpu_ring *ring,
                                     og_gpu_factor factor);
/* Completes a tile whose value, ranges and shape are given. */
const og_gpu_tile *og_gpu_add_tile(const og_gpu_stager *stager, og_gpu_ring *ring,
                                   og_gpu_tile model);

#endif
