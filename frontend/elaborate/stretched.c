/* A loop stretches a carried number to the shape that it has after the first trip. That changes
 * nothing as long as it only goes through elementwise ops, until it meets a tensor of that shape.
 */
#include "frontend/elaborate/control.h"

/* Whether broadcasting with `x` would have given the number this shape anyway. */
static bool covers(const og_node *x, og_shape shape)
{
    x = x->op == OG_BROADCAST ? x->operands[0] : x;
    for (int axis = 0; axis < shape.rank; axis++) {
        int own = axis + x->shape.rank - shape.rank;
        if (!og_expr_is(shape.extents[axis], 1) &&
            (own < 0 || og_expr_is(x->shape.extents[own], 1)))
            return false;
    }
    return true;
}

/* What is written into a tensor is stretched in any case. */
static bool keeps_each_element(const og_node *node)
{
    return og_is_elementwise(node->op) || og_is_control(node->op) || node->op == OG_BROADCAST ||
           node->op == OG_UPDATE || node->op == OG_SCATTER || node->op == OG_TO_GLOBAL ||
           (node->op == OG_SLICE && og_keeps_indices(node)) ||
           (node->op == OG_RESHAPE && og_same_shape(node->shape, node->operands[0]->shape));
}

/* The carried number that a node is still made of, given that of each node from `first` on. */
static const og_node *origin_of(const og_node *node, const og_node *const *origins, int first,
                                bool *is_covered)
{
    const og_node *origin = NULL;
    for (int i = 0; !origin && i < node->operand_count; i++)
        origin = node->operands[i]->id >= first ? origins[node->operands[i]->id - first] : NULL;
    for (int i = 0; origin && i < node->operand_count; i++) {
        const og_node *x = node->operands[i];
        *is_covered |= (x->id < first || !origins[x->id - first]) && covers(x, origin->shape);
    }
    return origin;
}

void og_check_stretched(og_elaborator *elaborator, og_node_list carried)
{
    if (!carried.count)
        return;
    const og_graph *graph = elaborator->builder.graph;
    int first = carried.items[0]->id;
    const og_node **origins = OG_ARRAY(graph->arena, const og_node *, graph->nodes.count - first);
    og_each (node, carried)
        origins[(*node)->id - first] = *node;
    for (int id = first; id < graph->nodes.count; id++) {
        const og_node *node = graph->nodes.items[id];
        bool is_covered = false;
        const og_node *origin = origin_of(node, origins, first, &is_covered);
        if (origin && !keeps_each_element(node)) {
            og_fail(elaborator,
                    "'%s' begins as a number and becomes %s, and the body depends on which it is; "
                    "give it its whole shape before the loop",
                    origin->name, og_type_text(graph->arena, origin->dtype, origin->shape));
            og_note(elaborator->diags, node->span,
                    "this would see the number stretched to that shape");
            return;
        }
        if (origin && !is_covered)
            origins[id - first] = origin;
    }
}
