/* A tensor that grows by one concatenation after another would be copied whole by each of them.
 * This is a sweep of its own, since a rule would list the parts again at every step. */
#include "ir/build/rewrite.h"
#include "passes/fold/folder.h"

typedef struct {
    bool *is_inner;      /* by old id: its one reader concatenates along the same axis */
    og_node ***operands; /* by old id: what those of a concatenation have become */
} flattener;

/* One operand of a concatenation in the old graph. */
typedef struct {
    const og_node *node;
    int position;
} part;

static bool is_plain_concat(const og_node *node)
{
    return node->op == OG_CONCAT && !node->attributes.shares_work;
}

static bool mark_inner(const og_graph *graph, bool *is_inner)
{
    const int *uses = og_count_uses(graph);
    bool any = false;
    og_each (item, graph->nodes) {
        const og_node *node = *item;
        for (int i = 0; is_plain_concat(node) && i < node->operand_count; i++) {
            const og_node *x = node->operands[i];
            is_inner[x->id] = is_plain_concat(x) && uses[x->id] == 1 &&
                              x->attributes.axis == node->attributes.axis &&
                              x->region == node->region;
            any |= is_inner[x->id];
        }
    }
    return any;
}

static og_node *flatten(void *state, og_builder *builder, const og_node *old, const og_node *model)
{
    flattener *self = state;
    og_arena *arena = builder->graph->arena;
    if (!is_plain_concat(old))
        return NULL;
    self->operands[old->id] =
        og_copy(arena, (const void *)model->operands, model->operand_count, sizeof(og_node *));
    if (self->is_inner[old->id])
        return NULL;

    OG_LIST(og_node *) parts = {0};
    OG_LIST(part) pending = {0};
    OG_PUSH(arena, pending, (part){old, 0});
    while (pending.count) {
        part next = pending.items[--pending.count];
        if (next.position + 1 < next.node->operand_count)
            OG_PUSH(arena, pending, (part){next.node, next.position + 1});
        const og_node *x = next.node->operands[next.position];
        if (self->is_inner[x->id])
            OG_PUSH(arena, pending, (part){x, 0});
        else
            OG_PUSH(arena, parts, self->operands[next.node->id][next.position]);
    }
    og_node flat = *model;
    flat.operands = parts.items;
    flat.operand_count = parts.count;
    return og_graph_add(builder->graph, &flat);
}

void og_flatten_concats(og_graph *graph)
{
    flattener self = {OG_ARRAY(graph->arena, bool, graph->nodes.count),
                      OG_ARRAY(graph->arena, og_node **, graph->nodes.count)};
    if (!mark_inner(graph, self.is_inner))
        return;
    og_rewrite_graph(graph, flatten, &self);
    og_remove_dead_code(graph);
}
