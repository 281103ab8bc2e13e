/* Attention: many queries go through tensor cores, and a few have a block each. */
#include "passes/schedule/gpu/gpu.h"
#include "passes/schedule/shared/softmax.h"
#include "target/microkernels.h"

enum { MOST_KEYS = 64, FEWEST_KEYS = 16, STAGES = 2 };

static int padded(const og_expr *loop, int unit)
{
    return (int)(og_loop_extent(loop)->constant + unit - 1) / unit * unit;
}

static og_gpu_range range_of(og_graph *graph, og_gpu_variant *variant, const og_expr *loop)
{
    og_expr_list loops = {0};
    if (loop)
        OG_PUSH(graph->arena, loops, loop);
    return og_gpu_range_of(graph, variant, loops);
}

static og_gpu_stager begin_variant(og_graph *graph, const og_kernel *kernel,
                                   const og_gpu_attention *model, og_gpu_demands demands,
                                   og_gpu_strategy strategy, og_gpu_schedule *out)
{
    og_gpu_stager s = og_gpu_begin_staging(graph, kernel, demands, strategy, out);
    og_gpu_variant *variant = s.variant;
    og_gpu_attention *a = &variant->attention;
    *a = *model;
    variant->outer = og_gpu_range_of(graph, variant, a->parts.batch);
    variant->inner = range_of(graph, variant, a->parts.keys);
    a->depth = range_of(graph, variant, a->parts.depth);
    a->results = (og_gpu_results){range_of(graph, variant, a->parts.queries),
                                  range_of(graph, variant, a->parts.columns), a->parts.weighted,
                                  .total = a->parts.total};
    return s;
}

static void add_tiled(og_graph *graph, const og_kernel *kernel, const og_gpu_attention *model,
                      const og_value *const factors[3], og_gpu_demands demands,
                      og_gpu_schedule *out)
{
    og_exprs *pool = graph->exprs;
    og_gpu_stager s = begin_variant(graph, kernel, model, demands, OG_GPU_TILED_ATTENTION, out);
    og_gpu_variant *variant = s.variant;
    og_gpu_attention *a = &variant->attention;
    const og_expr *queries = a->results.rows.items;
    variant->sm = (int)a->microkernel->needs;
    variant->condition =
        og_expr_less(pool, og_int(pool, OG_FEW_QUERIES), og_loop_extent(a->parts.queries));
    a->query_blocks =
        og_gpu_name(graph, variant, og_expr_ceil_div(pool, queries, og_int(pool, OG_GPU_QUERIES)));
    variant->blocks = og_expr_mul(pool, variant->outer.items, a->query_blocks);

    int bytes = og_dtype_bytes(a->microkernel->left), keys = MOST_KEYS;
    int depth = padded(a->parts.depth, OG_GPU_STEP_BYTES / bytes);
    int columns = padded(a->parts.columns, 2 * OG_GPU_MMA_COLUMNS);
    while (keys > FEWEST_KEYS && STAGES * keys * (depth + columns) * bytes > OG_GPU_SHARED_BYTES)
        keys /= 2;
    a->query = factors[0];
    a->ring = (og_gpu_ring){variant->inner.items, .terms = keys};
    a->keys = og_gpu_add_factor(
        &s, &a->ring,
        (og_gpu_factor){factors[1], variant->inner, a->depth, keys, depth, .steps_by_side = true});
    a->values = og_gpu_add_factor(
        &s, &a->ring,
        (og_gpu_factor){factors[2], a->results.columns, variant->inner, columns, .terms = keys});
    a->results.lanes = og_gpu_result_lanes(&s, &a->results);
}

static void add_tiled_variants(og_graph *graph, const og_target *target, const og_kernel *kernel,
                               og_gpu_attention model, og_gpu_schedule *out)
{
    const og_attention *parts = &model.parts;
    if (!parts->queries || og_loop_extent(parts->queries)->max <= OG_FEW_QUERIES ||
        og_loop_extent(parts->depth)->max > OG_LONGEST_MMA_HEAD ||
        og_loop_extent(parts->columns)->max > OG_LONGEST_MMA_HEAD)
        return;
    const og_value *wide[] = {parts->query, parts->key, parts->value}, *narrow[OG_COUNT(wide)];
    bool are_halves = true;
    for (int i = 0; i < OG_COUNT(wide); i++) {
        narrow[i] = og_half_under(wide[i]);
        are_halves = are_halves && narrow[i] && narrow[i]->dtype == narrow[0]->dtype;
    }
    if (!are_halves && !target->tf32)
        return;
    const og_value *const *factors = are_halves ? narrow : wide;
    og_microkernel_list rows = og_find_mma(graph->arena, factors[0]->dtype, factors[0]->dtype);
    /* Trying a mask that is in memory would read it twice. */
    if (model.softmax.mask && model.softmax.mask->touches_memory)
        model.softmax.mask = NULL;
    og_each (row, rows) {
        model.microkernel = *row;
        add_tiled(graph, kernel, &model, factors, OG_GPU_DEMANDS_ALIGNMENT, out);
    }
}

static const og_gpu_variant *add_by_queries(og_graph *graph, const og_kernel *kernel,
                                            const og_gpu_attention *model, og_gpu_demands demands,
                                            og_gpu_schedule *out)
{
    og_gpu_stager s = begin_variant(graph, kernel, model, demands, OG_GPU_ATTENTION, out);
    og_gpu_attention *a = &s.variant->attention;
    s.variant->blocks = og_expr_mul(graph->exprs, s.variant->outer.items, a->results.rows.items);
    a->dot_lanes = og_gpu_take_lanes(&s, og_values_under(graph->arena, a->parts.dot->operands[0]),
                                     NULL, a->parts.depth, OG_GPU_ACCESS_BYTES);
    return s.variant;
}

void og_gpu_schedule_attention(og_program *program, const og_target *target,
                               const og_kernel *kernel, og_gpu_schedule *out)
{
    og_graph *graph = program->graph;
    og_gpu_attention model = {.parts = og_attention_of(graph->arena, kernel)};
    model.softmax = og_make_online_softmax(&program->values, &model.parts);
    add_tiled_variants(graph, target, kernel, model, out);
    if (!og_gpu_always_applies(
            graph, add_by_queries(graph, kernel, &model, OG_GPU_DEMANDS_ALIGNMENT, out)))
        add_by_queries(graph, kernel, &model, OG_GPU_DEMANDS_NOTHING, out);
}
