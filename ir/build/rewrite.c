#include "ir/build/rewrite.h"

#include "ir/build/private.h"
#include "ir/graph/timeline.h"

#include <string.h>

typedef struct liveness {
    const og_graph *graph;
    og_timeline timeline;
    bool *live; /* by id */
    bool *used; /* by symbol number */
    og_node_list pending;
} liveness;

static void mark_node(liveness *self, const og_node *node)
{
    if (!self->live[node->id])
        OG_PUSH(self->graph->arena, self->pending, node);
    self->live[node->id] = true;
}

static void mark_symbol(void *state, const og_expr *part)
{
    liveness *self = state;
    if (part->kind != OG_EXPR_SYMBOL || self->timeline.bound_at[part->number] < 0)
        return;
    self->used[part->number] = true;
    mark_node(self, self->graph->nodes.items[self->timeline.bound_at[part->number]]);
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

static void mark_region(liveness *self, const og_region *region)
{
    if (region)
        mark_node(self, self->timeline.blocks[region->id].run);
}

static liveness find_live(const og_graph *graph)
{
    liveness self = {graph, og_timeline_of(graph), OG_ARRAY(graph->arena, bool, graph->nodes.count),
                     .used = OG_ARRAY(graph->arena, bool, og_exprs_symbol_count(graph->exprs))};
    const og_node **results = OG_ARRAY(graph->arena, const og_node *, graph->nodes.count);
    og_each (node, graph->nodes)
        if ((*node)->op == OG_LOOP_RESULT)
            results[(*node)->operands[OG_ITS_CARRIED]->id] = *node;
    og_each (output, graph->outputs) {
        mark_node(&self, output->node);
        mark_shape(&self, output->whole);
    }
    og_each (check, graph->checks) {
        mark_region(&self, check->region);
        mark_expr(&self, check->holds);
        for (int i = 0; i < OG_MAX_CHECK_VALUES && check->values[i]; i++)
            mark_expr(&self, check->values[i]);
    }
    while (self.pending.count) {
        const og_node *node = self.pending.items[--self.pending.count];
        for (int i = 0; i < node->operand_count; i++)
            mark_node(&self, node->operands[i]);
        og_node_exprs(node, mark_expr, &self);
        mark_region(&self, node->region);
        if (results[node->id])
            mark_node(&self, results[node->id]);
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
        og_enter_region(graph, binding->node->region);
        if (found.used[binding->symbol->number])
            graph->bindings.items[kept++] = *binding;
        else if (binding->node->op == OG_SIZE)
            *og_memo(graph, OG_MEMO_SYMBOL, binding->node->attributes.size, 0) = NULL;
    }
    og_enter_region(graph, NULL);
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
        og_builder builder = {graph, .span = model.span, .rebuilds = true};
        og_enter_region(graph, model.region);
        og_node *node = og_is_control(model.op) ? NULL : rewrite(state, &builder, old[id], &model);
        node = replacements[id] = node ? node : og_graph_add(graph, &model);
        node->name = node->name ? node->name : model.name;
    }
    og_enter_region(graph, NULL);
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
