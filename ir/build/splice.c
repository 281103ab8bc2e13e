#include "ir/build/splice.h"

#include "ir/build/rewrite.h"

og_splicer og_begin_splicing(og_graph *graph)
{
    return (og_splicer){.builder = {graph, .span = graph->span}, .old_count = graph->nodes.count};
}

static void anchor_new_nodes(og_splicer *splicer)
{
    const og_graph *graph = splicer->builder.graph;
    while (splicer->old_count + splicer->anchors.count < graph->nodes.count)
        OG_PUSH(graph->arena, splicer->anchors, splicer->anchor);
}

og_builder *og_splice_before(og_splicer *splicer, const og_node *anchor, const og_region *region)
{
    anchor_new_nodes(splicer);
    splicer->anchor = anchor->id;
    splicer->builder.span = anchor->span;
    og_enter_region(splicer->builder.graph, region);
    return &splicer->builder;
}

void og_become(og_node *old, const og_node *made)
{
    old->op = made->op;
    old->operands = made->operands;
    old->operand_count = made->operand_count;
    old->attributes = made->attributes;
}

void og_end_splicing(og_splicer *splicer)
{
    og_graph *graph = splicer->builder.graph;
    anchor_new_nodes(splicer);
    og_enter_region(graph, NULL);
    int *places = OG_ARRAY(graph->arena, int, splicer->old_count + 1);
    og_each (anchor, splicer->anchors)
        places[*anchor + 1]++;
    for (int id = 0; id < splicer->old_count; id++)
        places[id + 1] += places[id] + 1;
    og_node **nodes = OG_ARRAY(graph->arena, og_node *, graph->nodes.count);
    for (int i = 0; i < splicer->anchors.count; i++)
        nodes[places[splicer->anchors.items[i]]++] = graph->nodes.items[splicer->old_count + i];
    for (int id = 0; id < splicer->old_count; id++)
        nodes[places[id]] = graph->nodes.items[id];
    for (int id = 0; id < graph->nodes.count; id++) {
        graph->nodes.items[id] = nodes[id];
        nodes[id]->id = id;
    }
    og_remove_dead_code(graph);
}
