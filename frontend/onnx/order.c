/* Puts a graph's nodes in an order in which each follows those that it reads from. */
#include "frontend/onnx/importer.h"

#include <string.h>

typedef struct vertex {
    size_t position;
    OG_LIST(struct vertex *) needs;
    int visited; /* of its needs */
    bool is_seen;
} vertex;

typedef struct {
    og_onnx_importer *importer;
    og_map producers; /* by the name of a value */
} sorter;

static void note_need(const sorter *s, vertex *reader, const char *name)
{
    vertex *producer = og_map_find(&s->producers, name, strlen(name));
    if (!producer)
        *og_map_slot(&s->importer->mentioned, name, strlen(name)) = reader;
    else if (*name)
        OG_PUSH(s->importer->arena, reader->needs, producer);
}

/* A subgraph reads the values around it without listing them. */
static void note_needs(const sorter *s, vertex *reader, const onnx_node *node, int depth)
{
    for (size_t i = 0; i < node->n_input; i++)
        note_need(s, reader, node->input[i]);
    for (size_t i = 0; i < node->n_attribute && depth < OG_ONNX_DEEPEST_NESTING; i++) {
        const onnx_graph *graph = og_onnx_graph_of(s->importer, node->attribute[i]);
        if (!graph || !og_onnx_spend(s->importer, graph->n_node + graph->n_output))
            continue;
        for (size_t j = 0; j < graph->n_node; j++)
            note_needs(s, reader, graph->node[j], depth + 1);
        for (size_t j = 0; j < graph->n_output; j++)
            note_need(s, reader, graph->output[j]->name);
    }
}

const size_t *og_onnx_order(og_onnx_importer *importer, onnx_node *const *nodes, size_t count)
{
    og_arena *arena = importer->arena;
    void **known = og_onnx_slot(&importer->decoded, (const void *)nodes);
    if (*known || !count)
        return *known;
    sorter s = {importer, {.arena = arena}};
    vertex *vertices = OG_ARRAY(arena, vertex, count);
    for (size_t i = count; i-- > 0;) {
        vertices[i].position = i;
        for (size_t j = 0; j < nodes[i]->n_output; j++)
            *og_map_slot(&s.producers, nodes[i]->output[j], strlen(nodes[i]->output[j])) =
                &vertices[i];
    }
    for (size_t i = 0; i < count; i++)
        note_needs(&s, &vertices[i], nodes[i], importer->depth);

    size_t *order = OG_ARRAY(arena, size_t, count), *next = order;
    OG_LIST(vertex *) path = {0};
    for (vertex *root = vertices; root < vertices + count; root++) {
        if (!root->is_seen)
            OG_PUSH(arena, path, root);
        while (path.count) {
            vertex *v = path.items[path.count - 1];
            v->is_seen = true;
            if (v->visited == v->needs.count)
                *next++ = path.items[--path.count]->position;
            else if (!v->needs.items[v->visited++]->is_seen)
                OG_PUSH(arena, path, v->needs.items[v->visited - 1]);
        }
    }
    return *known = order;
}
