#include "ir/graph/print.h"

#include <string.h>

static const char *const reserved[] = {
    "fn",        "graph", "placement", "import",      "return", "on",    "for",
    "in",        "if",    "else",      "while",       "const",  "and",   "or",
    "not",       "as",    "true",      "false",       "True",   "False", "None",
    "inf",       "nan",   "broadcast", "partial_sum",
#define X(id, spelling, bytes, kind) spelling,
    OG_DTYPES(X)
#undef X
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static const char *identifier(og_arena *arena, const char *wanted)
{
    char *name = og_format(arena, "%s%s", !wanted[0] || is_digit(wanted[0]) ? "v" : "", wanted);
    for (char *c = name; *c; c++)
        if (!is_digit(*c) && !(*c >= 'a' && *c <= 'z') && !(*c >= 'A' && *c <= 'Z'))
            *c = '_';
    for (int i = 0; i < OG_COUNT(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return og_format(arena, "%s_", name);
    return name;
}

/* Each name in the map has the last number that was put after it, so that a name that is used n
 * times does not take n^2 tries. */
static const char *claim(og_map *taken, const char *stem, const char *separator, bool numbered)
{
    const char *name = stem;
    void **counter = og_map_slot(taken, stem, strlen(stem)), **slot = counter;
    if (numbered && !*counter)
        *counter = OG_NEW(taken->arena, int);
    while (*slot) {
        name = og_format(taken->arena, "%s%s%d", stem, separator, ++*(int *)*counter);
        slot = og_map_slot(taken, name, strlen(name));
    }
    *slot = OG_NEW(taken->arena, int);
    return name;
}

const char *og_fresh_name(og_map *taken, const char *wanted)
{
    return claim(taken, identifier(taken->arena, wanted), "_", false);
}

static bool is_scalar_fill(const og_node *node)
{
    return node->op == OG_FILL && node->shape.rank == 0;
}

bool og_prints_as_literal(const og_node *node, int operand)
{
    int first = og_selects(node->op);
    if (!og_is_elementwise(node->op) || operand < first || !is_scalar_fill(node->operands[operand]))
        return false;
    for (int i = first; i < node->operand_count; i++)
        if (!is_scalar_fill(node->operands[i]) && node->operands[i]->op != OG_SIZE)
            return true;
    return false;
}

static bool *find_literals(const og_graph *graph)
{
    bool *literal = OG_ARRAY(graph->arena, bool, graph->nodes.count);
    for (int pass = 0; pass < 2; pass++)
        og_each (node, graph->nodes)
            for (int i = 0; i < (*node)->operand_count; i++)
                if (og_prints_as_literal(*node, i) == (pass == 0))
                    literal[(*node)->operands[i]->id] = pass == 0;
    og_each (output, graph->outputs)
        literal[output->node->id] = false;
    og_each (binding, graph->bindings)
        literal[binding->node->id] = false;
    return literal;
}

og_names og_name_graph(const og_graph *graph)
{
    og_arena *arena = graph->arena;
    og_names names = {OG_ARRAY(arena, const char *, graph->nodes.count),
                      OG_ARRAY(arena, const char *, og_exprs_symbol_count(graph->exprs)),
                      OG_ARRAY(arena, const char *, graph->inputs.count),
                      OG_ARRAY(arena, const char *, graph->outputs.count),
                      {.arena = arena}};
    for (int i = 0; i < graph->inputs.count; i++) {
        const og_port *input = &graph->inputs.items[i];
        names.inputs[i] = og_fresh_name(&names.taken, input->name);
        if (input->node)
            names.nodes[input->node->id] = names.inputs[i];
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        const og_port *output = &graph->outputs.items[i];
        names.outputs[i] = output->partner >= 0 ? names.inputs[output->partner]
                                                : og_fresh_name(&names.taken, output->name);
        if (output->partner < 0 && !names.nodes[output->node->id])
            names.nodes[output->node->id] = names.outputs[i];
    }
    og_each (size, graph->sizes)
        names.symbols[(*size)->number] = og_fresh_name(&names.taken, (*size)->name);
    if (graph->rank)
        names.symbols[graph->rank->number] = og_fresh_name(&names.taken, graph->rank->name);

    /* The user's names are given out before any are made up. */
    const bool *literal = find_literals(graph);
    og_each (node, graph->nodes)
        if (!names.nodes[(*node)->id] && !literal[(*node)->id] && (*node)->name)
            names.nodes[(*node)->id] = og_fresh_name(&names.taken, (*node)->name);
    for (int id = 0; id < graph->nodes.count; id++)
        if (!names.nodes[id] && !literal[id])
            names.nodes[id] =
                claim(&names.taken, graph->nodes.items[id]->op == OG_RUN ? "go" : "t", "", true);
    og_each (binding, graph->bindings)
        names.symbols[binding->symbol->number] = names.nodes[binding->node->id];
    return names;
}
