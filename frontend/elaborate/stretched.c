/* A loop stretches a carried number to the shape that it has after the first trip. Elementwise ops
 * and views then give more copies of the same values, which does no harm. Only an op that puts
 * elements together could tell, so the body must have the same of those either way. */
#include "frontend/elaborate/control.h"

static bool counts_copies(const og_node *node)
{
    if (node->op == OG_REDUCE)
        return node->attributes.combine != OG_MINIMUM && node->attributes.combine != OG_MAXIMUM;
    return node->op == OG_CONCAT ||
           (og_ops[node->op].op_class == OG_REDUCTION && node->op != OG_SCATTER);
}

og_node_list og_list_combiners(const og_graph *graph, int first)
{
    og_node_list found = {0};
    for (int id = first; id < graph->nodes.count; id++) {
        const og_node *node = graph->nodes.items[id];
        if (counts_copies(node))
            OG_PUSH(graph->arena, found, node);
    }
    return found;
}

/* Each try has its own symbols for what it finds out at run time. */
static bool may_be_same(og_shape a, og_shape b, const og_region *loop)
{
    bool may = a.rank == b.rank;
    for (int axis = 0; may && axis < a.rank; axis++)
        may = a.extents[axis] == b.extents[axis] || a.extents[axis]->depth >= loop->depth ||
              b.extents[axis]->depth >= loop->depth;
    return may;
}

const og_node *og_find_changed_combiner(og_node_list before, og_node_list after,
                                        const og_region *loop)
{
    for (int i = 0; i < after.count; i++) {
        const og_node *old = i < before.count ? before.items[i] : NULL, *new = after.items[i];
        if (!old || old->op != new->op ||
            !may_be_same(old->operands[0]->shape, new->operands[0]->shape, loop))
            return new;
    }
    return NULL;
}
