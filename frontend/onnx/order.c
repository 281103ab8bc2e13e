/* What a graph's nodes read, and an order in which each follows those that it reads from. */
#include "frontend/onnx/importer.h"

#include <string.h>

typedef struct vertex {
    size_t position;
    OG_LIST(struct vertex *) needs;
    int visited; /* of its needs */
    bool is_seen;
} vertex;

/* Is told of each name that is read. */
typedef struct {
    og_onnx_importer *importer;
    void (*note)(void *state, const char *name);
    void *state;
} name_visitor;

static void visit_node(const name_visitor *v, const onnx_node *node, int depth);

/* Passes on the names that a subgraph does not define for itself. */
typedef struct {
    const name_visitor *outer;
    og_map own;
} name_filter;

static void note_unless_own(void *state, const char *name)
{
    const name_filter *filter = state;
    if (!og_map_find(&filter->own, name, strlen(name)))
        filter->outer->note(filter->outer->state, name);
}

static void add_own(name_filter *filter, const char *name)
{
    *og_map_slot(&filter->own, name, strlen(name)) = filter;
}

static void visit_subgraph(const name_visitor *outer, const onnx_attribute *attribute, int depth)
{
    const onnx_graph *graph = og_onnx_graph_of(outer->importer, attribute);
    if (!graph || !og_onnx_spend(outer->importer, graph->n_node + graph->n_input +
                                                      graph->n_initializer + graph->n_output))
        return;
    name_filter filter = {outer, {.arena = outer->importer->arena}};
    for (size_t i = 0; i < graph->n_input; i++)
        add_own(&filter, graph->input[i]->name);
    for (size_t i = 0; i < graph->n_initializer; i++)
        add_own(&filter, graph->initializer[i]->name);
    for (size_t i = 0; i < graph->n_node; i++) {
        visit_node(&(name_visitor){outer->importer, note_unless_own, &filter}, graph->node[i],
                   depth + 1);
        for (size_t j = 0; j < graph->node[i]->n_output; j++)
            add_own(&filter, graph->node[i]->output[j]);
    }
    for (size_t i = 0; i < graph->n_output; i++)
        note_unless_own(&filter, graph->output[i]->name);
}

/* A subgraph reads the values around it without listing them. */
static void visit_node(const name_visitor *v, const onnx_node *node, int depth)
{
    for (size_t i = 0; i < node->n_input; i++)
        v->note(v->state, node->input[i]);
    for (size_t i = 0; i < node->n_attribute && depth < OG_ONNX_DEEPEST_NESTING; i++)
        visit_subgraph(v, node->attribute[i], depth);
}

typedef struct {
    og_map arms;
    const char *arm;
} arm_finder;

static void note_arm(void *state, const char *name)
{
    arm_finder *finder = state;
    void **slot = og_map_slot(&finder->arms, name, strlen(name));
    *slot = (void *)(!*slot || strcmp(*slot, finder->arm) == 0 ? finder->arm : "");
}

og_map og_onnx_find_arms(og_onnx_importer *importer)
{
    const onnx_graph *graph = importer->file->model->graph;
    arm_finder finder = {{.arena = importer->arena}, ""};
    name_visitor v = {importer, note_arm, &finder};
    for (size_t i = 0; i < graph->n_node; i++) {
        const onnx_node *node = graph->node[i];
        for (size_t j = 0; j < node->n_input; j++)
            note_arm(&finder, node->input[j]);
        for (size_t j = 0; j < node->n_attribute; j++) {
            finder.arm = strcmp(node->op_type, "If") == 0 ? node->attribute[j]->name : "";
            visit_subgraph(&v, node->attribute[j], 0);
        }
        finder.arm = "";
    }
    return finder.arms;
}

typedef struct {
    og_onnx_importer *importer;
    og_map producers; /* by the name of a value */
    vertex *reader;
} sorter;

static void note_need(void *state, const char *name)
{
    const sorter *s = state;
    vertex *producer = og_map_find(&s->producers, name, strlen(name));
    if (!producer)
        *og_map_slot(&s->importer->stored->mentioned, name, strlen(name)) = s->reader;
    else if (*name)
        OG_PUSH(s->importer->arena, s->reader->needs, producer);
}

const size_t *og_onnx_order(og_onnx_importer *importer, onnx_node *const *nodes, size_t count)
{
    og_arena *arena = importer->arena;
    void **known = og_map_slot_at(&importer->stored->decoded, (const void *)nodes);
    if (*known || !count)
        return *known;
    sorter s = {importer, .producers.arena = arena};
    vertex *vertices = OG_ARRAY(arena, vertex, count);
    for (size_t i = count; i-- > 0;) {
        vertices[i].position = i;
        for (size_t j = 0; j < nodes[i]->n_output; j++)
            *og_map_slot(&s.producers, nodes[i]->output[j], strlen(nodes[i]->output[j])) =
                &vertices[i];
    }
    for (s.reader = vertices; s.reader < vertices + count; s.reader++)
        visit_node(&(name_visitor){importer, note_need, &s}, nodes[s.reader->position],
                   importer->depth);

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
