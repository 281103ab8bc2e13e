/* What a kernel's loads and stores allow: how many lanes, and how wide an index. */
#include "passes/schedule/gpu/gpu.h"

/* Past this many instructions in all its lanes, a thread's registers would run out. */
enum { MOST_VECTOR_COST = 4000 };

bool og_gpu_reads_columns(og_graph *graph, const og_kernel *kernel)
{
    int votes = 0;
    og_access_list accesses = og_accesses(graph->arena, kernel);
    og_each (access, accesses)
        if ((access->index->loops & OG_INNER_LOOPS) && (access->index->loops & OG_OUTER_LOOPS))
            votes += og_is_consecutive(graph->exprs, access->index, og_last_loop(kernel->outer)) -
                     og_is_consecutive(graph->exprs, access->index, og_last_loop(kernel->inner));
    return votes > 0;
}

static bool is_size(const og_expr *expr)
{
    return !expr->loops && !expr->has_opaque;
}

/* The part of a product that the host knows. */
static const og_expr *known_factor(og_exprs *pool, const og_expr *factor)
{
    if (is_size(factor))
        return factor;
    if (factor->kind != OG_EXPR_PRODUCT)
        return og_int(pool, 1);
    return og_expr_mul(pool, known_factor(pool, factor->lhs), known_factor(pool, factor->rhs));
}

const og_expr *og_gpu_when_multiple(og_exprs *pool, const og_expr *expr, int lanes)
{
    if (expr->kind != OG_EXPR_SUM || is_size(expr))
        return og_expr_less(pool, og_expr_mod(pool, known_factor(pool, expr), og_int(pool, lanes)),
                            og_int(pool, 1));
    const og_expr *condition = og_int(pool, 1), *offset = og_int(pool, expr->constant);
    for (int i = 0; i < expr->term_count; i++) {
        og_term term = expr->terms[i];
        const og_expr *step =
            og_expr_scale(pool, known_factor(pool, term.factor), term.coefficient);
        if (is_size(term.factor))
            offset = og_expr_add(pool, offset, step);
        else
            condition = og_expr_min(pool, condition, og_gpu_when_multiple(pool, step, lanes));
    }
    return og_expr_min(pool, condition, og_gpu_when_multiple(pool, offset, lanes));
}

/* A GPU has no gathers and no masks, so lanes pay only where every access takes them all. */
static int count_lanes(og_graph *graph, og_value_list values, og_access_list accesses,
                       const og_expr *loop)
{
    int widest = 1;
    og_each (access, accesses) {
        if (!(access->index->loops & loop->loops))
            continue;
        if (!og_is_consecutive(graph->exprs, access->index, loop))
            return 1;
        if (og_dtype_bytes(access->dtype) > widest)
            widest = og_dtype_bytes(access->dtype);
    }
    og_each (item, values) {
        const og_value *value = *item;
        if (value->kind == OG_VALUE_GUARDED && value->touches_memory &&
            (value->operands[0]->loops & loop->loops))
            return 1;
    }
    int lanes = OG_GPU_ACCESS_BYTES / widest;
    while (lanes > 1 &&
           (lanes * values.count > MOST_VECTOR_COST || lanes > og_loop_extent(loop)->max))
        lanes /= 2;
    return lanes;
}

static void note_wide(void *wide, const og_expr *part)
{
    *(bool *)wide |= part->min <= -OG_NARROW_LIMIT || part->max >= OG_NARROW_LIMIT;
}

static bool is_always_narrow(og_graph *graph, const og_kernel *kernel)
{
    bool wide = false;
    og_expr_list magnitudes = og_magnitudes(graph, kernel);
    og_each (magnitude, magnitudes)
        og_expr_walk(*magnitude, note_wide, &wide);
    return !wide;
}

og_gpu_variant og_gpu_general_variant(og_graph *graph, const og_kernel *kernel)
{
    return (og_gpu_variant){.kernel = kernel,
                            .condition = og_int(graph->exprs, 1),
                            .lanes = 1,
                            .narrow = is_always_narrow(graph, kernel)};
}

static og_gpu_variant narrow_variant(og_graph *graph, const og_kernel *kernel)
{
    og_gpu_variant variant = og_gpu_general_variant(graph, kernel);
    variant.narrow |= kernel->symbols.count > 0;
    return variant;
}

bool og_gpu_demand(og_graph *graph, og_gpu_variant *variant, og_gpu_demands demands,
                   const og_expr *condition)
{
    if ((demands == OG_GPU_DEMANDS_SIZES ? condition->max : condition->min) == 0)
        return false;
    variant->condition = og_expr_min(graph->exprs, variant->condition, condition);
    return true;
}

/* As many as the variant can demand, up to `most`. */
static int demand_lanes(const og_gpu_stager *s, og_access_list accesses, const og_expr *loop,
                        int most, bool leaves_rest)
{
    og_exprs *pool = s->graph->exprs;
    for (int lanes = most; lanes > 1; lanes /= 2) {
        const og_expr *condition =
            leaves_rest ? og_int(pool, 1) : og_gpu_when_multiple(pool, og_loop_extent(loop), lanes);
        og_each (access, accesses)
            if (access->index->loops & loop->loops)
                condition = og_expr_min(
                    pool, condition,
                    og_gpu_when_multiple(pool, og_expr_sub(pool, access->index, loop), lanes));
        if (!og_gpu_demand(s->graph, s->variant, s->demands, condition))
            continue;
        og_each (access, accesses)
            if (access->index->loops & loop->loops)
                OG_PUSH(s->graph->arena, s->variant->alignments,
                        (og_gpu_alignment){access->slot, lanes * og_dtype_bytes(access->dtype)});
        return lanes;
    }
    return 1;
}

og_gpu_variant og_gpu_fast_variant(og_graph *graph, const og_kernel *kernel, const og_expr *loop,
                                   bool leaves_rest)
{
    og_gpu_variant variant = narrow_variant(graph, kernel);
    og_access_list accesses = og_accesses(graph->arena, kernel);
    int most =
        loop ? count_lanes(graph, og_kernel_values(graph->arena, kernel), accesses, loop) : 1;
    variant.lanes = demand_lanes(&(og_gpu_stager){graph, &variant, OG_GPU_DEMANDS_SIZES}, accesses,
                                 loop, most, leaves_rest);
    if (loop && variant.lanes > 1) {
        variant.vector = loop;
        variant.leaves_rest =
            leaves_rest &&
            og_gpu_when_multiple(graph->exprs, og_loop_extent(loop), variant.lanes)->min == 0;
    }
    return variant;
}

og_gpu_stager og_gpu_begin_staging(og_graph *graph, const og_kernel *kernel, og_gpu_demands demands,
                                   og_gpu_strategy strategy, og_gpu_schedule *out)
{
    og_gpu_variant base = (demands ? narrow_variant : og_gpu_general_variant)(graph, kernel);
    return (og_gpu_stager){graph, og_gpu_add_variant(graph, out, base, strategy), demands};
}

og_gpu_lanes og_gpu_take_lanes(const og_gpu_stager *s, og_value_list values, const og_stage *stage,
                               const og_expr *loop, int most)
{
    if (!loop || s->demands == OG_GPU_DEMANDS_NOTHING)
        return (og_gpu_lanes){NULL, 1};
    og_arena *arena = s->graph->arena;
    og_access_list accesses = {0};
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD)
            OG_PUSH(arena, accesses,
                    (og_access){(*value)->slot, (*value)->dtype, (*value)->index, *value});
    for (int i = 0; stage && i < stage->stores.count; i++) {
        const og_store *store = &stage->stores.items[i];
        OG_PUSH(arena, accesses, (og_access){store->slot, store->value->dtype, store->index, NULL});
    }
    int allowed = count_lanes(s->graph, values, accesses, loop);
    int lanes = demand_lanes(s, accesses, loop, allowed < most ? allowed : most, false);
    return (og_gpu_lanes){lanes > 1 ? loop : NULL, lanes};
}

bool og_gpu_always_applies(og_graph *graph, const og_gpu_variant *variant)
{
    return variant->lanes == 1 && !variant->alignments.count && !variant->sm &&
           variant->condition->min > 0 &&
           (!variant->narrow || is_always_narrow(graph, variant->kernel));
}
