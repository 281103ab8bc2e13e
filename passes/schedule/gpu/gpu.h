/* Scheduling for GPUs. */
#ifndef OG_PASSES_SCHEDULE_GPU_GPU_H
#define OG_PASSES_SCHEDULE_GPU_GPU_H

#include "ir/kernel/access.h"
#include "ir/schedule/schedule.h"

/* For a kernel, or for a call that orders rows. */
const og_gpu_schedule *og_schedule_for_gpu(og_program *program, const og_step *step);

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
bool og_gpu_schedule_product(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out);

/* NULL if cuBLAS could not do it for any sizes. */
const og_blas_product *og_find_blas_product(og_program *program, const og_kernel *kernel);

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

#endif
