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

/* A condition on sizes under which `expr` is a multiple of `lanes` in every iteration. */
static const og_expr *when_multiple(og_exprs *pool, const og_expr *expr, int lanes)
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
            condition = og_expr_min(pool, condition, when_multiple(pool, step, lanes));
    }
    return og_expr_min(pool, condition, when_multiple(pool, offset, lanes));
}

/* A GPU has no gathers and no masks, so lanes pay only where every access takes them all. */
static int count_lanes(og_graph *graph, const og_kernel *kernel, og_access_list accesses,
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
    og_value_list values = og_kernel_values(graph->arena, kernel);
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

og_gpu_variant og_gpu_fast_variant(og_graph *graph, const og_kernel *kernel, const og_expr *loop,
                                   bool leaves_rest)
{
    og_exprs *pool = graph->exprs;
    og_gpu_variant variant = og_gpu_general_variant(graph, kernel);
    variant.narrow |= kernel->symbols.count > 0;
    og_access_list accesses = og_accesses(graph->arena, kernel);
    for (int lanes = loop ? count_lanes(graph, kernel, accesses, loop) : 1; lanes > 1; lanes /= 2) {
        const og_expr *whole = when_multiple(pool, og_loop_extent(loop), lanes);
        const og_expr *condition = leaves_rest ? og_int(pool, 1) : whole;
        og_each (access, accesses)
            if (access->index->loops & loop->loops)
                condition =
                    og_expr_min(pool, condition,
                                when_multiple(pool, og_expr_sub(pool, access->index, loop), lanes));
        if (condition->max > 0) {
            variant.condition = condition;
            variant.vector = loop;
            variant.lanes = lanes;
            variant.leaves_rest = leaves_rest && whole->min == 0;
            break;
        }
    }
    return variant;
}

bool og_gpu_always_applies(og_graph *graph, const og_gpu_variant *variant)
{
    return variant->lanes == 1 && variant->condition->min > 0 &&
           (!variant->narrow || is_always_narrow(graph, variant->kernel));
}
