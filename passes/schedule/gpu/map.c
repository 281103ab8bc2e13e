/* Elementwise kernels. One that reads across the way that it writes goes by tiles. */
#include "passes/schedule/gpu/gpu.h"

enum {
    /* In instructions for each element. Costlier work hides the wait for memory by itself. */
    LIGHT_COST = 60,
    HEAVY_COST = 400,
    MOST_TILES = 4,
    SHORTEST_TILED_EXTENT = 16,
};

static int items_per_thread(og_arena *arena, const og_gpu_variant *variant)
{
    int cost = og_stage_cost(arena, &variant->kernel->last);
    if (cost > HEAVY_COST || variant->kernel->outer.count == 0)
        return 1;
    return cost <= LIGHT_COST && variant->lanes == 1 ? 4 : 2;
}

static void add_map(og_graph *graph, og_gpu_variant base, og_gpu_schedule *out)
{
    og_gpu_variant *variant = og_gpu_add_variant(graph, out, base, OG_GPU_MAP);
    variant->outer = og_gpu_range_of(graph, variant, variant->kernel->outer);
    variant->items_per_thread = items_per_thread(graph->arena, variant);
    variant->blocks =
        og_expr_ceil_div(graph->exprs, variant->outer.items,
                         og_int(graph->exprs, (int64_t)variant->items_per_thread * OG_BLOCK));
}

void og_gpu_schedule_map(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out)
{
    og_gpu_variant fast = og_gpu_fast_variant(graph, kernel, og_last_loop(kernel->outer), true);
    add_map(graph, fast, out);
    if (og_gpu_always_applies(graph, &fast))
        return;
    og_gpu_variant general = og_gpu_general_variant(graph, kernel);
    if (fast.leaves_rest)
        general.first = og_expr_symbol(graph->exprs, "first", 0, INT64_MAX);
    add_map(graph, general, out);
}

static bool is_long(const og_expr *loop)
{
    return og_likely_extent(og_loop_extent(loop), OG_TYPICAL_EXTENT) >= SHORTEST_TILED_EXTENT;
}

static og_gpu_transpose find_transpose(og_graph *graph, const og_kernel *kernel)
{
    og_gpu_transpose best = {.along = og_last_loop(kernel->outer)};
    if (!best.along || !is_long(best.along))
        return best;
    og_value_list loads = og_plain_loads(graph->arena, &kernel->last, best.along->loops);
    og_each (loop, kernel->outer) {
        og_gpu_transpose next = {best.along, .across = *loop};
        og_each (load, loads)
            if (next.loads.count < MOST_TILES && is_long(*loop) &&
                og_is_consecutive(graph->exprs, (*load)->index, *loop) &&
                !og_is_consecutive(graph->exprs, (*load)->index, best.along))
                OG_PUSH(graph->arena, next.loads, *load);
        if (next.loads.count > best.loads.count)
            best = next;
    }
    return best;
}

/* A tile is a warp wide and a warp high. */
static void add_transpose(og_graph *graph, og_gpu_variant base, og_gpu_transpose transpose,
                          og_gpu_schedule *out)
{
    og_exprs *pool = graph->exprs;
    og_gpu_variant *variant = og_gpu_add_variant(graph, out, base, OG_GPU_TRANSPOSE);
    og_expr_list loops = variant->kernel->outer;
    transpose.counts = OG_ARRAY(graph->arena, const og_expr *, loops.count);
    variant->blocks = og_int(pool, 1);
    for (int i = loops.count - 1; i >= 0; i--) {
        const og_expr *loop = loops.items[i];
        int side = loop == transpose.along || loop == transpose.across ? OG_WARP : 1;
        transpose.counts[i] = og_gpu_name(
            graph, variant, og_expr_ceil_div(pool, og_loop_extent(loop), og_int(pool, side)));
        variant->blocks = og_expr_mul(pool, variant->blocks, transpose.counts[i]);
    }
    variant->transpose = transpose;
}

bool og_gpu_schedule_transpose(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out)
{
    og_gpu_transpose transpose = find_transpose(graph, kernel);
    if (transpose.loads.count == 0)
        return false;
    og_gpu_variant fast = og_gpu_fast_variant(graph, kernel, NULL, false);
    add_transpose(graph, fast, transpose, out);
    if (!og_gpu_always_applies(graph, &fast))
        add_transpose(graph, og_gpu_general_variant(graph, kernel), transpose, out);
    return true;
}
