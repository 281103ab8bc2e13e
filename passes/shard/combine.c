/* A small all-reduce costs its latency and little else. So those that are due wait, and so does
 * whatever reads them, until one would have to wait for another. They then go as one. */
#include "ir/graph/placements.h"
#include "ir/graph/timeline.h"
#include "passes/shard/sharder.h"

#include <string.h>

enum { SMALL_BYTES = 64 << 10, MOST_WAITING = 64 };

typedef OG_LIST(og_node *) node_list;

typedef struct {
    og_sharder local;
    node_list due, waiting;
    og_map is_late; /* by node: it is in one of those */
} combiner;

static bool is_small_all_reduce(const og_graph *graph, const og_node *node)
{
    const og_exchange *exchange = node->attributes.exchange;
    int64_t count = og_static_count(node->shape);
    return node->op == OG_COLLECTIVE && og_is_all_reduce(exchange) && count > 0 &&
           count <= SMALL_BYTES / og_dtype_bytes(node->dtype) &&
           exchange->to->placement->rank_count == graph->rank_count;
}

static bool go_together(const og_node *a, const og_node *b)
{
    const og_exchange *x = a->attributes.exchange, *y = b->attributes.exchange;
    return b->op == OG_COLLECTIVE && a->dtype == b->dtype && x->to->placement == y->to->placement &&
           x->mesh_axis == y->mesh_axis && x->takes_maximum == y->takes_maximum;
}

static void keep(og_graph *graph, og_node *node)
{
    node->id = graph->nodes.count;
    OG_PUSH(graph->arena, graph->nodes, node);
}

static og_shape flat(og_sharder *local, int64_t count)
{
    return og_copy_shape(local->graph->arena,
                         (og_shape){1, (const og_expr *[]){og_int(local->pool, count)}});
}

/* Each of the members becomes a view of the whole. */
static void reduce_as_one(og_sharder *local, node_list members)
{
    og_graph *graph = local->graph;
    og_exchange exchange = *members.items[0]->attributes.exchange;
    og_node **parts = OG_ARRAY(graph->arena, og_node *, members.count);
    int64_t total = 0;
    local->span = members.items[0]->span;
    for (int i = 0; i < members.count; i++) {
        int64_t count = og_static_count(members.items[i]->shape);
        parts[i] =
            og_local_view(local, OG_RESHAPE, members.items[i]->operands[0], flat(local, count));
        total += count;
    }
    og_layout partial =
        *(exchange.to = og_intern_layout(graph->module, exchange.to->placement, NULL));
    partial.shares[exchange.mesh_axis] = OG_PARTIAL_SHARE;
    exchange.from = og_intern_layout(graph->module, partial.placement, partial.shares);
    exchange.whole = flat(local, total);
    og_node *joined = og_local_node(local, (og_node){OG_CONCAT, parts[0]->dtype, exchange.whole,
                                                     parts, .operand_count = members.count});
    joined = og_local_exchange(local, joined, exchange);

    const og_expr *start = og_int(local->pool, 0);
    for (int i = 0; i < members.count; i++) {
        og_node *member = members.items[i];
        const og_expr *count = parts[i]->shape.extents[0];
        parts[i] = og_local_part(local, joined, 0, start, count);
        start = og_expr_add(local->pool, start, count);
        member->op = OG_RESHAPE;
        member->operands = &parts[i];
        member->attributes = (og_attributes){0};
        keep(graph, member);
    }
}

static void flush(combiner *c)
{
    og_graph *graph = c->local.graph;
    og_each (first, c->due) {
        node_list members = {0};
        for (og_node **other = first;
             (*first)->op == OG_COLLECTIVE && other < c->due.items + c->due.count; other++)
            if (go_together(*first, *other))
                OG_PUSH(graph->arena, members, *other);
        og_enter_region(graph, (*first)->region);
        if (members.count > 1)
            reduce_as_one(&c->local, members);
        else if (members.count)
            keep(graph, *first);
    }
    og_each (node, c->waiting)
        keep(graph, *node);
    c->due.count = c->waiting.count = 0;
    c->is_late = (og_map){.arena = graph->arena};
}

static bool reads_late(const combiner *c, const og_node *node)
{
    bool reads = false;
    for (int i = 0; i < node->operand_count; i++)
        reads |= og_map_find_at(&c->is_late, node->operands[i]) != NULL;
    return reads;
}

void og_combine_collectives(og_graph *graph)
{
    int candidates = 0, count = graph->nodes.count;
    og_each (node, graph->nodes)
        candidates += is_small_all_reduce(graph, *node);
    if (candidates < 2)
        return;
    og_arena *arena = graph->arena;
    combiner c = {{graph, graph->exprs, .mesh_points.arena = arena}, .is_late.arena = arena};
    og_timeline timeline = og_timeline_of(graph);
    og_node **nodes = graph->nodes.items;
    memset(&graph->nodes, 0, sizeof graph->nodes);
    for (int id = 0; id < count; id++) {
        og_node *node = nodes[id];
        /* Nodes do not pass the edge of a region, or the point at which a size gets its value. */
        bool stays = og_is_control(node->op) || timeline.after[id].symbols.count;
        bool is_due = !stays && is_small_all_reduce(graph, node);
        if (c.due.count && (stays || node->region != c.due.items[0]->region ||
                            (is_due && (reads_late(&c, node) || c.due.count == MOST_WAITING))))
            flush(&c);
        if (!is_due && !reads_late(&c, node)) {
            keep(graph, node);
            continue;
        }
        node_list *list = is_due ? &c.due : &c.waiting;
        OG_PUSH(arena, *list, node);
        *og_map_slot_at(&c.is_late, node) = node;
    }
    flush(&c);
    og_enter_region(graph, NULL);
}
