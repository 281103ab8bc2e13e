/* Tiles for the contractions that cuBLAS does not take. */
#include "passes/schedule/gpu/gpu.h"

enum {
    TILE = 64,
    DEPTH = 16,
    SQUARE = 4,
    THINNEST = 8, /* a thinner product would leave most of each tile empty */
};

static bool is_thin(og_expr_list loops)
{
    double extent = 1;
    og_each (loop, loops)
        extent *= (double)og_expr_estimate(og_loop_extent(*loop), OG_TYPICAL_EXTENT);
    return extent < THINNEST;
}

static og_gpu_side tile_side(og_graph *graph, og_gpu_variant *variant, const og_value *factor,
                             og_expr_list loops)
{
    og_exprs *pool = graph->exprs;
    og_gpu_side side = {factor, og_gpu_range_of(graph, variant, loops), .runs_along_depth = true};
    side.tiles =
        og_gpu_name(graph, variant, og_expr_ceil_div(pool, side.range.items, og_int(pool, TILE)));
    variant->blocks = og_expr_mul(pool, variant->blocks, side.tiles);
    og_value_list values = og_values_under(graph->arena, factor);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD &&
            og_is_consecutive(pool, (*value)->index, og_last_loop(loops)))
            side.runs_along_depth = false;
    return side;
}

static void add_variant(og_graph *graph, og_gpu_variant base, const og_contraction *c,
                        og_gpu_schedule *out)
{
    og_gpu_variant *variant = og_gpu_add_variant(graph, out, base, OG_GPU_PRODUCT);
    variant->product = (og_gpu_product){*c, .tile = TILE, .depth = DEPTH, .square = SQUARE};
    variant->outer = og_gpu_range_of(graph, variant, c->batch);
    variant->blocks = variant->outer.items;
    variant->product.columns = tile_side(graph, variant, c->right.value, c->n);
    variant->product.rows = tile_side(graph, variant, c->left.value, c->m);
    variant->inner = og_gpu_range_of(graph, variant, c->k);
}

bool og_gpu_schedule_product(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out)
{
    og_contraction c;
    if (!og_find_contraction(graph->arena, kernel, &c) || is_thin(c.m) || is_thin(c.n))
        return false;
    og_gpu_variant fast = og_gpu_fast_variant(graph, kernel, NULL, false);
    add_variant(graph, fast, &c, out);
    if (!og_gpu_always_applies(graph, &fast))
        add_variant(graph, og_gpu_general_variant(graph, kernel), &c, out);
    return true;
}
