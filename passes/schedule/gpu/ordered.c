/* Scatters and recurrences, whose results must be those of going in order. */
#include "passes/schedule/gpu/gpu.h"

/* Sums and extremes of integers come out the same in any order, and the GPU makes them atomically.
 */
static bool is_atomic(const og_store *store)
{
    const og_value *value = store->value, *old = value->operands[0];
    return value->kind == OG_VALUE_APPLY && old->kind == OG_VALUE_LOAD &&
           old->slot == store->slot && old->index == store->index &&
           og_dtype_is(value->dtype, OG_INTEGER) && og_dtype_bytes(value->dtype) >= 4 &&
           (value->op == OG_ADD || value->op == OG_MINIMUM || value->op == OG_MAXIMUM);
}

static void spread(og_graph *graph, og_gpu_variant *variant, og_expr_list loops)
{
    variant->outer = og_gpu_range_of(graph, variant, loops);
    variant->blocks =
        og_expr_ceil_div(graph->exprs, variant->outer.items, og_int(graph->exprs, OG_BLOCK));
}

void og_gpu_schedule_in_order(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out,
                              og_gpu_strategy strategy)
{
    og_gpu_variant *variant =
        og_gpu_add_variant(graph, out, og_gpu_general_variant(graph, kernel), strategy);
    spread(graph, variant, kernel->outer);
    variant->inner = og_gpu_range_of(graph, variant, kernel->inner);
}

void og_gpu_schedule_scatter(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out)
{
    if (!is_atomic(kernel->stages.items[0].stores.items)) {
        og_gpu_schedule_in_order(graph, kernel, out, OG_GPU_ORDERED_SCATTER);
        return;
    }
    og_gpu_variant *variant = og_gpu_add_variant(graph, out, og_gpu_general_variant(graph, kernel),
                                                 OG_GPU_ATOMIC_SCATTER);
    variant->narrow = false; /* the two nests' counts fit, but their product may not */
    og_expr_list loops = {0};
    OG_PUSH(graph->arena, loops, kernel->inner.items[0]);
    og_each (loop, kernel->outer)
        OG_PUSH(graph->arena, loops, *loop);
    spread(graph, variant, loops);
}
