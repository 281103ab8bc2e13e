/* The sizes of a variant's grid, which the host works out before a launch. */
#include "passes/schedule/gpu/gpu.h"

og_gpu_variant *og_gpu_add_variant(og_graph *graph, og_gpu_schedule *schedule,
                                   og_gpu_variant variant, og_gpu_strategy strategy)
{
    variant.strategy = strategy;
    variant.phases = og_int(graph->exprs, 1);
    variant.items_per_thread = 1;
    og_gpu_variant *added = og_copy(graph->arena, &variant, 1, sizeof variant);
    OG_PUSH(graph->arena, schedule->variants, added);
    return added;
}

const og_expr *og_gpu_name(og_graph *graph, og_gpu_variant *variant, const og_expr *value)
{
    if (og_expr_is_constant(value) || value->kind == OG_EXPR_SYMBOL)
        return value;
    const char *name = og_format(graph->arena, "g%d", variant->definitions.count);
    const og_expr *symbol = og_expr_symbol(graph->exprs, name, value->min, value->max);
    OG_PUSH(graph->arena, variant->definitions, (og_gpu_definition){symbol, value});
    return symbol;
}

og_gpu_power og_gpu_threads_for(og_graph *graph, og_gpu_variant *variant, const og_expr *items,
                                int64_t each)
{
    og_exprs *pool = graph->exprs;
    og_gpu_power power = {og_int(pool, 1), og_int(pool, 0)};
    for (int64_t threads = 1; threads < OG_BLOCK; threads *= 2) {
        const og_expr *too_few = og_expr_less(pool, og_int(pool, threads * each), items);
        power.value = og_expr_add(pool, power.value, og_expr_scale(pool, too_few, threads));
        power.log = og_expr_add(pool, power.log, too_few);
    }
    power.value = og_gpu_name(graph, variant, power.value);
    power.log = og_gpu_name(graph, variant, power.log);
    return power;
}

og_gpu_range og_gpu_range_of(og_graph *graph, og_gpu_variant *variant, og_expr_list loops)
{
    og_exprs *pool = graph->exprs;
    og_gpu_range range = {loops, OG_ARRAY(graph->arena, const og_expr *, loops.count),
                          og_int(pool, 1)};
    for (int i = 0; i < loops.count; i++) {
        const og_expr *extent = og_loop_extent(loops.items[i]);
        if (loops.items[i] == variant->vector)
            extent = og_expr_div(pool, extent, og_int(pool, variant->lanes));
        else if (variant->first && loops.items[i] == og_last_loop(variant->kernel->outer))
            extent = og_expr_sub(pool, extent, variant->first);
        range.extents[i] = og_gpu_name(graph, variant, extent);
        range.items = og_expr_mul(pool, range.items, range.extents[i]);
    }
    range.items = og_gpu_name(graph, variant, range.items);
    return range;
}

const og_expr *og_gpu_count_merges(og_exprs *pool, const og_expr *length)
{
    enum { MOST_MERGES = 48 };
    const og_expr *merges = og_int(pool, 1);
    for (int merge = 1; merge < MOST_MERGES; merge++)
        merges = og_expr_add(pool, merges,
                             og_expr_less(pool, og_int(pool, INT64_C(1) << merge), length));
    return merges;
}
