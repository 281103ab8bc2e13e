#include "ir/build/composites.h"

#include "ir/build/axes.h"
#include "ir/build/layouts.h"
#include "ir/build/private.h"

#include <math.h>

/* The work is done with channels last, where a tap of every channel is contiguous. Fusion reads
 * through the views, and folding cancels the transposes between one layer and the next. */
static og_node *expand_conv(og_builder *builder, const og_node *node)
{
    og_node *x = node->operands[0], *w = node->operands[1];
    const og_sliding *window = node->attributes.sliding;
    int64_t groups = node->attributes.groups;
    og_exprs *pool = builder->graph->exprs;
    int rank = window->rank, grouped = groups > 1;
    assert(rank >= 1 && rank <= OG_MAX_SPATIAL);
    const og_expr *one = og_int(pool, 1), *group_count = og_int(pool, groups);
    const og_expr *filters = w->shape.extents[0], *depth = w->shape.extents[1];
    const og_expr *channels = x->shape.extents[1];
    if (!og_require(builder, og_expr_equal(pool, channels, og_expr_scale(pool, depth, groups)),
                    "the input has {} channels, but the weight expects {} in each of {} groups",
                    channels, depth, group_count) ||
        !og_require(builder, og_expr_less(pool, og_expr_mod(pool, filters, group_count), one),
                    "{} filters cannot be shared among {} groups", filters, group_count))
        return NULL;

    og_dtype dtype = x->dtype;
    x = og_move_axis(builder, x, 1, rank + 1);
    x = og_slide(builder, og_pad_spatial(builder, x, 1, window, og_build_number(builder, dtype, 0)),
                 window);
    og_extents taps =
        grouped ? (og_extents){3, {group_count, one, depth}} : (og_extents){2, {one, depth}};
    int first_summed = rank + 2 + grouped;
    x = og_move_axis(builder, og_regroup(builder, x, rank + 1, 1, taps), first_summed,
                     first_summed + rank);

    w = og_move_axis(builder, w, 1, rank + 1);
    if (grouped)
        w = og_regroup(builder, w, 0, 1,
                       (og_extents){2, {group_count, og_expr_div(pool, filters, group_count)}});
    og_node *y = og_build_contract(builder, x, w, ((2U << rank) - 1) << first_summed);
    y = og_regroup(builder, y, rank + 1, 1 + grouped, (og_extents){1, {filters}});
    if (node->operand_count > 2)
        y = og_build_binary(builder, OG_ADD, y, node->operands[2]);
    return og_move_axis(builder, y, rank + 1, 1);
}

/* Aligns v with the axes of x from the second on. */
static og_node *per_channel(og_builder *builder, og_node *v, const og_node *x)
{
    og_extents ones = {0};
    for (int axis = v->shape.rank; axis < x->shape.rank - 1; axis++)
        og_add_extent(&ones, og_int(builder->graph->exprs, 1));
    return og_regroup(builder, v, v->shape.rank, 0, ones);
}

og_node *og_expand_conv_of_planes(og_builder *builder, const og_node *node)
{
    const og_sliding *window = node->attributes.sliding;
    og_node *x = og_pad_spatial(builder, node->operands[0], 2, window,
                                og_build_number(builder, node->dtype, 0));
    og_extents ones = {0};
    for (int axis = 0; axis < window->rank; axis++) {
        x = og_build_window(builder, x, 2 + axis, window->kernel[axis], window->stride[axis],
                            window->dilation[axis]);
        og_add_extent(&ones, og_int(builder->graph->exprs, 1));
    }
    og_node *y = og_build_contract(builder, x, og_regroup(builder, node->operands[1], 1, 1, ones),
                                   ((1U << window->rank) - 1) << node->shape.rank);
    return node->operand_count > 2
               ? og_build_binary(builder, OG_ADD, y, per_channel(builder, node->operands[2], node))
               : y;
}

static og_node *expand_batch_norm(og_builder *builder, const og_node *node)
{
    enum { X, WEIGHT, BIAS, MEAN, VARIANCE, EPSILON };
    og_node *x = node->operands[X], *given[EPSILON] = {0};
    for (int i = WEIGHT; i < EPSILON; i++)
        given[i] = per_channel(builder, node->operands[i], x);
    og_node *spread = og_build_binary(builder, OG_ADD, given[VARIANCE], node->operands[EPSILON]);
    og_node *scale = og_build_binary(builder, OG_DIV, given[WEIGHT],
                                     og_build_binary(builder, OG_SQRT, spread, NULL));
    og_node *shift = og_build_binary(builder, OG_SUB, given[BIAS],
                                     og_build_binary(builder, OG_MUL, given[MEAN], scale));
    return og_build_binary(builder, OG_ADD, og_build_binary(builder, OG_MUL, x, scale), shift);
}

static og_node *masked(og_builder *builder, og_node *scores, og_node *mask)
{
    if (!scores || !mask)
        return NULL;
    if (mask->dtype != OG_BOOL)
        return og_build_binary(builder, OG_ADD, scores,
                               og_build_cast(builder, mask, scores->dtype));
    og_node *never = og_build_number(builder, scores->dtype, -INFINITY);
    return og_build_apply(builder, OG_WHERE, (og_node *[]){mask, scores, never});
}

static og_node *causal_mask(og_builder *builder, og_shape scores)
{
    og_node *keys = og_build_iota(builder, scores.extents[scores.rank - 1]);
    og_node *queries = og_build_iota(builder, scores.extents[scores.rank - 2]);
    queries =
        og_regroup(builder, queries, 1, 0, (og_extents){1, {og_int(builder->graph->exprs, 1)}});
    return og_build_binary(builder, OG_LESS_EQUAL, keys, queries);
}

/* The last axis is left with an extent of 1. */
static og_node *reduce_rows(og_builder *builder, og_op combine, og_node *x)
{
    if (!x)
        return NULL;
    int last = x->shape.rank - 1;
    return og_regroup(builder, og_build_reduce(builder, combine, x, 1U << last), last, 0,
                      (og_extents){1, {og_int(builder->graph->exprs, 1)}});
}

static og_node *replacing(og_builder *builder, og_node *x, double unwanted, double replacement)
{
    if (!x)
        return NULL;
    og_node *is_unwanted =
        og_build_binary(builder, OG_EQUAL, x, og_build_number(builder, x->dtype, unwanted));
    return og_build_apply(
        builder, OG_WHERE,
        (og_node *[]){is_unwanted, og_build_number(builder, x->dtype, replacement), x});
}

/* A row that a mask shuts out altogether gives zeros. */
static og_node *softmax(og_builder *builder, og_node *x, bool is_masked)
{
    if (!x ||
        (x->layout && !og_arrange_call(builder, OG_SPLITS_ONLY, &x, 1, 1U << (x->shape.rank - 1))))
        return NULL;
    og_node *peak = reduce_rows(builder, OG_MAXIMUM, x);
    og_node *below_peak = og_build_binary(
        builder, OG_SUB, x, is_masked ? replacing(builder, peak, -INFINITY, 0) : peak);
    og_node *terms = og_build_binary(builder, OG_EXP_NONPOSITIVE, below_peak, NULL);
    og_node *total = reduce_rows(builder, OG_ADD, terms);
    total = is_masked ? replacing(builder, total, 0, 1) : total;
    return og_build_binary(
        builder, OG_MUL, terms,
        og_build_binary(builder, OG_DIV, og_build_number(builder, x->dtype, 1), total));
}

static og_node *expand_attention(og_builder *builder, const og_node *node)
{
    enum { Q, K, V, SCALE, MASK };
    og_node *const *x = node->operands;
    int rank = x[K]->shape.rank;
    if (!og_accepts(builder, OG_ATTENTION, x[Q]) || !og_has_axis(builder, OG_ATTENTION, x[K], 1) ||
        (node->attributes.causal && !og_has_axis(builder, OG_ATTENTION, x[Q], 1)))
        return NULL;
    og_node *scores =
        og_build_matmul(builder, x[Q], og_move_axis(builder, x[K], rank - 1, rank - 2));
    scores = og_build_binary(builder, OG_MUL, scores, x[SCALE]);
    if (node->operand_count > MASK)
        scores = masked(builder, scores, x[MASK]);
    if (scores && node->attributes.causal)
        scores = masked(builder, scores, causal_mask(builder, scores->shape));
    return og_build_matmul(builder, softmax(builder, scores, node->operand_count > MASK), x[V]);
}

og_node *og_expand_composite(og_builder *builder, const og_node *node)
{
    switch ((int)node->op) {
    case OG_CONV: return expand_conv(builder, node);
    case OG_BATCH_NORM: return expand_batch_norm(builder, node);
    default: return expand_attention(builder, node);
    }
}

og_node *og_build_composite(og_builder *builder, og_node model)
{
    og_graph *graph = builder->graph;
    bool constant = true, global = false;
    for (int i = 0; i < model.operand_count; i++) {
        if (!model.operands[i])
            return NULL;
        constant &= model.operands[i]->is_constant;
        global |= model.operands[i]->layout != NULL;
    }
    int nodes = graph->nodes.count, bindings = graph->bindings.count;
    og_node *expansion = og_expand_composite(builder, &model);
    if (!expansion || constant || global)
        return expansion;
    /* It has given the type and the checks, and only a size that it has named still needs it. */
    if (graph->bindings.count == bindings)
        graph->nodes.count = nodes;
    model.dtype = expansion->dtype;
    model.shape = expansion->shape;
    return og_finish(builder, model);
}
