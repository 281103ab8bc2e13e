/* Writes each composite in primitives, by whichever algorithm suits it. */
#include "ir/build/composites.h"
#include "ir/build/rewrite.h"
#include "passes/lower/siblings.h"
#include "passes/lower/winograd.h"
#include "passes/passes.h"

enum { SHORTEST_PLANE_ROW = 16, MOST_UNROLLED_TRUTHS = 16 };

typedef struct {
    const og_pass_options *options;
    bool is_for_cpu;
    bool keeps_planes; /* no convolution gains enough from channels last to pay for a transpose */
} lowering;

static bool filters_planes(const og_node *conv)
{
    const og_node *w = conv->operands[1];
    return og_expr_is(w->shape.extents[1], 1) &&
           og_expr_is(conv->operands[0]->shape.extents[1], conv->attributes.groups) &&
           og_expr_is(w->shape.extents[0], conv->attributes.groups) &&
           conv->shape.extents[conv->shape.rank - 1]->max >= SHORTEST_PLANE_ROW;
}

/* A vector of truths that a loop carries has no good register, so they are combined as bytes. */
static bool combines_many_truths(const og_node *node)
{
    if (node->op != OG_REDUCE || node->dtype != OG_BOOL)
        return false;
    og_shape shape = node->operands[0]->shape;
    double terms = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        terms *= node->attributes.axes >> axis & 1 ? (double)shape.extents[axis]->max : 1;
    return terms > MOST_UNROLLED_TRUTHS;
}

static og_node *reduce_as_bytes(og_builder *builder, const og_node *reduce)
{
    og_node *bytes = og_build_cast(builder, reduce->operands[0], OG_U8);
    return og_build_cast(
        builder,
        og_build_reduce(builder, reduce->attributes.combine, bytes, reduce->attributes.axes),
        OG_BOOL);
}

static og_node *lower_node(void *state, og_builder *builder, const og_node *old,
                           const og_node *model)
{
    const lowering *l = state;
    if (l->is_for_cpu && combines_many_truths(old))
        return reduce_as_bytes(builder, model);
    if (og_ops[old->op].op_class != OG_COMPOSITE)
        return NULL;
    og_node *fast = old->op != OG_CONV ? NULL
                    : l->keeps_planes  ? og_expand_conv_of_planes(builder, model)
                                       : og_expand_by_winograd(builder, model, l->options);
    /* More is known of the sizes than when it was built, so its extents may come out simpler. */
    return og_build_as_shape(builder, fast ? fast : og_expand_composite(builder, model),
                             old->shape);
}

bool og_lower_composites(og_graph *graph, const og_pass_options *options)
{
    bool is_for_cpu = options->optimise && !options->target->cuda;
    bool changes = is_for_cpu && og_merge_sibling_products(graph);
    lowering l = {options, is_for_cpu, .keeps_planes = is_for_cpu};
    og_each (node, graph->nodes) {
        l.keeps_planes &= (*node)->op != OG_CONV || filters_planes(*node);
        changes |= is_for_cpu && combines_many_truths(*node);
    }
    if (!changes && !og_has_op_of(graph, OG_COMPOSITE))
        return true;
    og_rewrite_graph(graph, lower_node, &l);
    return graph->module->diags->error_count == 0 && og_fold(graph, options);
}
