/* Draws a fused graph with Graphviz: a group for each step, around the values that it computes.
 * The page gives it its colours. Labels hold only identifiers of our own making, numbers and
 * operators, so nothing in them needs escaping; the page shows the real names as text. */
#include "codegen/tool.h"
#include "driver/inspect/explain.h"
#include "ir/graph/print.h"

#include <string.h>

enum {
    /* Graphviz needs minutes for many more than this. Past it, each step is one box. */
    MOST_DRAWN_VALUES = 2000,
    /* Past this, it is told to take less care. */
    MOST_CAREFUL_VALUES = 300,
    LONGEST_LABEL = 30,
};

typedef struct {
    const og_graph *graph;
    const og_sizes *sizes;
    og_arena *arena;
    og_names names;
    og_text nodes, edges;
    json_t *drawn;
    OG_LIST(int) packings; /* the boxes of those that wait for their product */
    /* By node id: */
    int *owner;          /* 1 + the box from which other steps get it */
    int *box, *drawn_in; /* its latest box, and the step that that is in */
} artist;

/* The end of a model's long name says the most. */
static const char *shortened(og_arena *arena, const char *name)
{
    size_t length = strlen(name);
    return length <= LONGEST_LABEL ? name
                                   : og_format(arena, "..%s", name + length - LONGEST_LABEL + 2);
}

static const char *type_label(const artist *a, const og_node *node)
{
    og_text text = {.arena = a->arena};
    og_append(&text, "%s[", og_dtype_name(node->dtype));
    for (int axis = 0; axis < node->shape.rank; axis++) {
        og_append(&text, "%s", axis ? ", " : "");
        og_print_expr_named(&text, node->shape.extents[axis], a->names.symbols);
    }
    og_append(&text, "]");
    return text.length <= LONGEST_LABEL + 10
               ? text.chars
               : og_format(a->arena, "%.*s..]", LONGEST_LABEL + 7, text.chars);
}

static const char *op_label(const artist *a, const og_node *node)
{
    og_text text = {.arena = a->arena};
    if (node->op == OG_FILL)
        og_print_scalar(&text, node->attributes.value);
    else if (node->op == OG_REDUCE || node->op == OG_SCATTER)
        og_append(&text, "%s %s", og_ops[node->op].name, og_ops[node->attributes.combine].name);
    else
        og_append(&text, "%s", node->op == OG_DATA ? "weight" : og_ops[node->op].name);
    for (int i = 0; i < node->operand_count; i++) {
        if (!og_prints_as_literal(node, i))
            continue;
        og_append(&text, " ");
        og_print_scalar(&text, node->operands[i]->attributes.value);
    }
    return text.chars;
}

/* Returns its number. */
static int add_box(artist *a, const char *role, const char *label, const char *name, og_span span,
                   int step)
{
    int number = (int)json_array_size(a->drawn);
    const char *file = span.source ? span.source->path : "";
    og_append(&a->nodes, "v%d [id=v%d, label=\"%s\"];\n", number, number, label);
    og_json_push(a->arena, a->drawn,
                 og_json(a->arena, "{ss sO sO si si}", "role", role, "name",
                         og_json_text(a->arena, name), "file", og_json_text(a->arena, file), "line",
                         og_span_line(span), "step", step));
    return number;
}

static int add_value(artist *a, const og_node *node, int step)
{
    const char *name = a->names.nodes[node->id], *what = op_label(a, node);
    bool is_named = name && node->name;
    if (name && node->op == OG_INPUT)
        what = shortened(a->arena, name);
    else if (is_named && strlen(name) <= LONGEST_LABEL / 2)
        what = og_format(a->arena, "%s = %s", name, what);
    const char *role = node->op == OG_INPUT                     ? "input"
                       : og_ops[node->op].op_class == OG_SOURCE ? "constant"
                       : og_ops[node->op].op_class == OG_VIEW   ? "view"
                                                                : "op";
    return add_box(a, role, og_format(a->arena, "%s\\n%s", what, type_label(a, node)),
                   node->name ? node->name
                   : name     ? name
                              : "",
                   node->span, step);
}

static void add_edge(artist *a, int from, int to)
{
    og_append(&a->edges, "v%d -> v%d [id=e%d_%d];\n", from, to, from, to);
}

/* Weights and constants are drawn again beside each use, which spares long edges. */
static void draw_sources(artist *a, const og_node *node, int step)
{
    for (int i = 0; i < node->operand_count; i++) {
        const og_node *operand = node->operands[i];
        if (og_ops[operand->op].op_class != OG_SOURCE || operand->op == OG_INPUT ||
            og_prints_as_literal(node, i) || a->drawn_in[operand->id] == step)
            continue;
        a->drawn_in[operand->id] = step;
        a->box[operand->id] = add_value(a, operand, step);
    }
}

static void draw_values(artist *a, const og_step *step, int number)
{
    OG_LIST(const og_node *) members = {0};
    og_each (item, step->nodes) {
        const og_node *node = *item;
        bool is_source = og_ops[node->op].op_class == OG_SOURCE;
        if (is_source || node->id >= a->graph->nodes.count || a->drawn_in[node->id] == number)
            continue;
        draw_sources(a, node, number);
        a->drawn_in[node->id] = number;
        a->box[node->id] = add_value(a, node, number);
        a->owner[node->id] = a->owner[node->id] ? a->owner[node->id] : a->box[node->id] + 1;
        OG_PUSH(a->arena, members, node);
        while (og_ops[node->op].op_class == OG_REDUCTION && a->packings.count)
            add_edge(a, a->packings.items[--a->packings.count], a->box[node->id]);
    }
    og_each (member, members) {
        for (int i = 0; i < (*member)->operand_count; i++) {
            int id = (*member)->operands[i]->id;
            if (a->drawn_in[id] == number || a->owner[id])
                add_edge(a, a->drawn_in[id] == number ? a->box[id] : a->owner[id] - 1,
                         a->box[(*member)->id]);
        }
    }
    if (members.count || !step->nodes.count)
        return;
    /* A plain copy, or a fill. */
    const og_node *copied = step->nodes.items[0];
    bool is_input = copied->op == OG_INPUT;
    const og_node *input = is_input ? a->graph->inputs.items[copied->attributes.input].node : NULL;
    int box = input ? add_box(a, "op", "copy", "copy", copied->span, number)
                    : add_value(a, copied, number);
    if (input)
        add_edge(a, a->owner[input->id] - 1, box);
    else if (!a->owner[copied->id])
        a->owner[copied->id] = box + 1;
}

static void draw_whole_step(artist *a, const og_step *step, int number)
{
    const char *label = og_format(a->arena, "%d values", step->nodes.count);
    int box = add_box(a, "op", label, label, OG_NOWHERE, number);
    while (a->packings.count)
        add_edge(a, a->packings.items[--a->packings.count], box);
    og_each (node, step->nodes) {
        if ((*node)->id >= a->graph->nodes.count || og_ops[(*node)->op].op_class == OG_SOURCE)
            continue;
        a->drawn_in[(*node)->id] = number;
        a->owner[(*node)->id] = a->owner[(*node)->id] ? a->owner[(*node)->id] : box + 1;
    }
    og_each (node, step->nodes) {
        for (int i = 0; i < (*node)->operand_count; i++) {
            int id = (*node)->operands[i]->id;
            if (a->drawn_in[id] != number && a->owner[id])
                add_edge(a, a->owner[id] - 1, box);
        }
    }
}

static void draw_outputs(artist *a)
{
    for (int i = 0; i < a->graph->outputs.count; i++) {
        const og_port *port = &a->graph->outputs.items[i];
        int box = add_box(a, "output", shortened(a->arena, a->names.outputs[i]), port->name,
                          port->span, 0);
        if (a->owner[port->node->id])
            add_edge(a, a->owner[port->node->id] - 1, box);
    }
}

static og_text write_dot(artist *a)
{
    const og_program *program = a->graph->program;
    int values = 0, number = 0;
    og_each (step, program->steps)
        if (og_step_computes(a->sizes, step) && og_served_step(a->sizes, step) == step)
            values += step->nodes.count;
    og_append(&a->nodes,
              "strict digraph {\n"
              "graph [fontname=Courier, fontsize=11, labeljust=l, style=rounded, nodesep=0.2, "
              "ranksep=0.28, bgcolor=transparent%s];\n"
              "node [fontname=Courier, fontsize=11, shape=box, style=rounded, height=0.3, "
              "margin=\"0.1,0.05\"];\n"
              "edge [arrowsize=0.6];\n",
              values > MOST_CAREFUL_VALUES ? ", nslimit=4, nslimit1=4, mclimit=0.3" : "");
    og_each (port, a->graph->inputs)
        if (port->node)
            a->owner[port->node->id] = add_value(a, port->node, 0) + 1;
    og_each (step, program->steps) {
        if (!og_step_computes(a->sizes, step))
            continue;
        number++;
        og_append(&a->nodes, "subgraph cluster%d {\nid=k%d; label=\"%d. %s\";\n", number, number,
                  number, shortened(a->arena, og_step_name(step)));
        if (og_served_step(a->sizes, step) != step)
            OG_PUSH(a->arena, a->packings, add_box(a, "view", "pack", "pack", OG_NOWHERE, number));
        else if (values > MOST_DRAWN_VALUES)
            draw_whole_step(a, step, number);
        else
            draw_values(a, step, number);
        og_append(&a->nodes, "}\n");
    }
    draw_outputs(a);
    og_append(&a->nodes, "%s}\n", a->edges.length ? a->edges.chars : "");
    return a->nodes;
}

static bool run_dot(og_text dot, og_text *svg, og_diags *diags)
{
    const char *program = og_find_tool(diags->arena, "dot");
    if (!program)
        return og_error(diags, OG_NOWHERE,
                        "a report needs Graphviz, but there is no 'dot' on the PATH; on Debian, "
                        "install graphviz");
    og_output *input = og_memory_file(dot.chars, dot.length, diags);
    og_output *output = input ? og_memory_file(NULL, 0, diags) : NULL;
    if (!output)
        return false;
    og_tool tool = {.diags = diags};
    og_tool_argument(&tool, program);
    og_tool_argument(&tool, "-Tsvg");
    og_tool_argument(&tool, "-o");
    og_tool_file(&tool, output);
    og_tool_file(&tool, input);
    bool ok = og_run_tool(&tool) && og_read_memory_file(output, svg);
    og_close_memory_file(input);
    og_close_memory_file(output);
    return ok;
}

bool og_draw_graph(og_explanation *explanation)
{
    const og_graph *graph = explanation->graph;
    og_arena *arena = graph->arena;
    og_diags *diags = graph->module->diags;
    artist a = {.graph = graph,
                .sizes = &explanation->sizes,
                .arena = arena,
                .names = og_name_graph(graph),
                .nodes.arena = arena,
                .edges.arena = arena,
                .drawn = og_json(arena, "[]"),
                .owner = OG_ARRAY(arena, int, graph->nodes.count),
                .box = OG_ARRAY(arena, int, graph->nodes.count),
                .drawn_in = OG_ARRAY(arena, int, graph->nodes.count)};
    og_text svg = {.arena = arena};
    if (!run_dot(write_dot(&a), &svg, diags))
        return false;
    const char *start = svg.length ? strstr(svg.chars, "<svg") : NULL;
    if (!start)
        return og_error(diags, OG_NOWHERE, "Graphviz gave no drawing of '%s'", graph->name);
    og_json_set(arena, explanation->facts, "drawing", og_json_text(arena, start));
    og_json_set(arena, explanation->facts, "drawn", a.drawn);
    return true;
}
