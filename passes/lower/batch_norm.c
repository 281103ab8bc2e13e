/* Folds a batch normalisation into the weights of the convolution before it. */
#include "ir/build/axes.h"
#include "ir/build/rewrite.h"
#include "passes/passes.h"
#include "passes/quantize/trace.h"

#include <math.h>

enum { X, WEIGHT, BIAS, MEAN, VARIANCE, EPSILON };

static bool is_finite(const og_tensor *values)
{
    for (int64_t i = 0; values && i < og_tensor_count(values); i++)
        if (!isfinite(og_scalar_to_float(og_tensor_at(values, i))))
            return false;
    return values != NULL;
}

static bool can_fold(og_exprs *pool, const og_node *norm, const int *uses)
{
    const og_node *conv = norm->operands[X];
    if (conv->op != OG_CONV || uses[conv->id] > 1 || !norm->operands[EPSILON]->is_constant ||
        norm->operands[EPSILON]->shape.rank != 0)
        return false;
    for (int i = WEIGHT; i < conv->operand_count; i++)
        if (!conv->operands[i]->is_constant)
            return false;
    for (int i = WEIGHT; i < EPSILON; i++)
        if (!norm->operands[i]->is_constant ||
            !og_same_shape(norm->operands[i]->shape, (og_shape){1, conv->shape.extents + 1}))
            return false;
    /* Scaled again, a quantised weight would no longer be multiplied as integers. */
    return !og_find_quantized(pool, conv->operands[WEIGHT], &(og_quantized){0});
}

static og_node *fold_node(void *uses, og_builder *builder, const og_node *old, const og_node *norm)
{
    if (old->op != OG_BATCH_NORM || !can_fold(builder->graph->exprs, old, uses))
        return NULL;
    og_node *const *given = norm->operands, conv = *given[X];
    og_node *spread = og_build_binary(builder, OG_ADD, given[VARIANCE], given[EPSILON]);
    og_node *scale = og_build_binary(builder, OG_DIV, given[WEIGHT],
                                     og_build_binary(builder, OG_SQRT, spread, NULL));
    if (!scale || !is_finite(og_constant_of(builder, scale))) /* a sum might then have inf - inf */
        return NULL;
    og_node *bias =
        conv.operand_count > BIAS ? conv.operands[BIAS] : og_build_number(builder, conv.dtype, 0);
    bias = og_build_binary(builder, OG_MUL, og_build_binary(builder, OG_SUB, bias, given[MEAN]),
                           scale);
    bias = og_build_binary(builder, OG_ADD, bias, given[BIAS]);

    og_extents ones = {0};
    for (int axis = 1; axis < conv.shape.rank; axis++)
        og_add_extent(&ones, og_int(builder->graph->exprs, 1));
    og_node *weight = og_build_binary(builder, OG_MUL, conv.operands[WEIGHT],
                                      og_regroup(builder, scale, 1, 0, ones));
    conv.operands = (og_node *[]){conv.operands[X], weight, bias};
    conv.operand_count = 3;
    conv.name = norm->name;
    og_remark(builder->graph, old->span, "batch_norm is folded into the weights of conv");
    return og_graph_add(builder->graph, &conv);
}

bool og_fold_batch_norms(og_graph *graph, const og_pass_options *options)
{
    if (options->optimise && og_has_op_of(graph, OG_COMPOSITE)) {
        og_rewrite_graph(graph, fold_node, og_count_uses(graph));
        og_remove_dead_code(graph);
    }
    return true;
}
