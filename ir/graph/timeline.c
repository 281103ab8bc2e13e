#include "ir/graph/timeline.h"

typedef struct latest_binding {
    const og_graph *graph;
    const og_region *region;
    const int *bound_at;
    int node;
} latest_binding;

static void note_binding(void *state, const og_expr *part)
{
    latest_binding *latest = state;
    int node = part->kind == OG_EXPR_SYMBOL ? latest->bound_at[part->number] : -1;
    if (node > latest->node && latest->graph->nodes.items[node]->region == latest->region)
        latest->node = node;
}

static og_moment *moment_of(const og_graph *graph, og_timeline *timeline, const og_check *check)
{
    latest_binding latest = {graph, check->region, timeline->bound_at, -1};
    og_walk_check(check, note_binding, &latest);
    return latest.node < 0 ? &timeline->blocks[og_region_id(check->region)].start
                           : &timeline->after[latest.node];
}

static void file_node(og_arena *arena, og_block *blocks, const og_node *node)
{
    OG_PUSH(arena, blocks[og_region_id(node->region)].nodes, node);
    if (node->op == OG_RUN)
        for (const og_region *arm = node->attributes.region; arm; arm = arm->otherwise)
            blocks[arm->id].run = node;
    else if (og_ops[node->op].op_class == OG_CONTROL)
        OG_PUSH(arena, blocks[node->operands[OG_ITS_RUN]->attributes.region->id].results, node);
}

og_timeline og_timeline_of(const og_graph *graph)
{
    og_arena *arena = graph->arena;
    int symbol_count = og_exprs_symbol_count(graph->exprs);
    og_timeline timeline = {OG_ARRAY(arena, og_block, graph->region_count + 1),
                            OG_ARRAY(arena, og_moment, graph->nodes.count),
                            OG_ARRAY(arena, int, symbol_count)};
    og_each (node, graph->nodes)
        file_node(arena, timeline.blocks, *node);
    for (int number = 0; number < symbol_count; number++)
        timeline.bound_at[number] = -1;
    og_each (binding, graph->bindings) {
        timeline.bound_at[binding->symbol->number] = binding->node->id;
        OG_PUSH(arena, timeline.after[binding->node->id].symbols, binding->symbol);
    }
    og_each (check, graph->checks) {
        og_moment *moment = moment_of(graph, &timeline, check);
        OG_PUSH(arena, moment->checks, check);
    }
    return timeline;
}

typedef struct {
    const og_graph *graph;
    bool found;
} binding_search;

static void note_bound(void *state, const og_expr *part)
{
    binding_search *search = state;
    if (part->kind == OG_EXPR_SYMBOL && !search->found)
        og_each (binding, search->graph->bindings)
            search->found |= binding->symbol == part;
}

bool og_shape_is_bound(const og_graph *graph, og_shape shape)
{
    binding_search search = {graph, false};
    for (int axis = 0; axis < shape.rank && graph->bindings.count; axis++)
        og_expr_walk(shape.extents[axis], note_bound, &search);
    return search.found;
}
