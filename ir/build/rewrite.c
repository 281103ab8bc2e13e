#include "ir/build/rewrite.h"

#include "ir/build/private.h"

#include <string.h>

typedef struct liveness {
    bool *live; /* by id */
    bool *used; /* by symbol number */
    const int *bound_at;
} liveness;

static void mark_symbol(void *state, const og_expr *part)
{
    liveness *self = state;
    if (part->kind != OG_EXPR_SYMBOL || self->bound_at[part->number] < 0)
        return;
    self->used[part->number] = true;
    self->live[self->bound_at[part->number]] = true;
}

static void mark_expr(void *state, const og_expr *expr)
{
    og_expr_walk(expr, mark_symbol, state);
}

static void mark_shape(liveness *self, og_shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        mark_expr(self, shape.extents[axis]);
}

static liveness find_live(const og_graph *graph)
{
    liveness self = {OG_ARRAY(graph->arena, bool, graph->nodes.count),
                     OG_ARRAY(graph->arena, bool, og_exprs_symbol_count(graph->exprs)),
                     og_timeline_of(graph).bound_at};
    og_each (output, graph->outputs) {
        self.live[output->node->id] = true;
        mark_shape(&self, output->whole);
    }
    og_each (check, graph->checks) {
        mark_expr(&self, check->holds);
        for (int i = 0; i < OG_MAX_CHECK_VALUES && check->values[i]; i++)
            mark_expr(&self, check->values[i]);
    }
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const og_node *node = graph->nodes.items[id];
        if (!self.live[id])
            continue;
        for (int i = 0; i < node->operand_count; i++)
            self.live[node->operands[i]->id] = true;
        og_node_exprs(node, mark_expr, &self);
    }
    return self;
}

void og_remove_dead_code(og_graph *graph)
{
    liveness found = find_live(graph);
    og_each (input, graph->inputs)
        if (input->node && !found.live[input->node->id])
            input->node = NULL;
    int kept = 0;
    og_each (binding, graph->bindings) {
        if (found.used[binding->symbol->number])
            graph->bindings.items[kept++] = *binding;
        else if (binding->node->op == OG_SIZE)
            *og_memo(graph, OG_MEMO_SYMBOL, binding->node->attributes.size, 0) = NULL;
    }
    graph->bindings.count = kept;
    kept = 0;
    og_each (node, graph->nodes) {
        if (!found.live[(*node)->id])
            continue;
        (*node)->id = kept;
        graph->nodes.items[kept++] = *node;
    }
    graph->nodes.count = kept;
}

void og_rewrite_graph(og_graph *graph, og_node_rewriter *rewrite, void *state)
{
    og_arena *arena = graph->arena;
    int count = graph->nodes.count, bindings = graph->bindings.count;
    og_node **old = graph->nodes.items, **replacements = OG_ARRAY(arena, og_node *, count);
    memset(&graph->nodes, 0, sizeof graph->nodes);
    for (int id = 0; id < count; id++) {
        og_node model = *old[id], **operands = OG_ARRAY(arena, og_node *, model.operand_count);
        for (int i = 0; i < model.operand_count; i++)
            operands[i] = replacements[model.operands[i]->id];
        model.operands = operands;
        og_builder builder = {graph, .span = model.span};
        og_node *node = rewrite(state, &builder, old[id], &model);
        node = replacements[id] = node ? node : og_graph_add(graph, &model);
        node->name = node->name ? node->name : model.name;
    }
    og_each (input, graph->inputs)
        if (input->node)
            input->node = replacements[input->node->id];
    og_each (output, graph->outputs)
        output->node = replacements[output->node->id];
    for (int i = 0; i < bindings; i++)
        graph->bindings.items[i].node = replacements[graph->bindings.items[i].node->id];
}

int *og_count_uses(const og_graph *graph)
{
    int *uses = OG_ARRAY(graph->arena, int, graph->nodes.count);
    og_each (node, graph->nodes)
        for (int i = 0; i < (*node)->operand_count; i++)
            uses[(*node)->operands[i]->id]++;
    og_each (output, graph->outputs)
        uses[output->node->id]++;
    return uses;
}

bool og_has_op_of(const og_graph *graph, og_op_class op_class)
{
    og_each (node, graph->nodes)
        if (og_ops[(*node)->op].op_class == op_class)
            return true;
    return false;
}
