#include "ir/graph/print.h"
#include "ir/sharding/exchange.h"

/* Within quotes, Graphviz gives a meaning to backslashes and to HTML entities. */
static void print_escaped(og_text *out, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c == '&')
            og_append(out, "&amp;");
        else
            og_append(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c < ' ' ? ' ' : *c);
    }
}

static void print_label(og_text *out, const og_node *node, const og_names *names)
{
    og_append(out, "%s", names->nodes[node->id]);
    if (node->op == OG_FILL) {
        og_append(out, " = ");
        og_print_scalar(out, node->attributes.value);
    } else if (node->op == OG_COLLECTIVE) {
        og_append(out, " = %s", og_exchange_name(node->attributes.exchange));
    } else if (node->op == OG_REDUCE || node->op == OG_SCATTER) {
        og_append(out, " = %s %s", og_ops[node->op].name, og_ops[node->attributes.combine].name);
    } else if (node->op != OG_INPUT) {
        og_append(out, " = %s", og_ops[node->op].name);
    }
    for (int i = 0; i < node->operand_count; i++) {
        if (!og_prints_as_literal(node, i))
            continue;
        og_append(out, " ");
        og_print_scalar(out, node->operands[i]->attributes.value);
    }
    og_append(out, "\\n%s[", og_dtype_name(node->dtype));
    for (int axis = 0; axis < node->shape.rank; axis++) {
        og_append(out, "%s", axis ? ", " : "");
        og_print_expr_named(out, node->shape.extents[axis], names->symbols);
    }
    og_append(out, "]");
    if (node->layout) {
        og_append(out, "\\n");
        print_escaped(out, og_layout_text(out->arena, node->layout));
    }
}

static void print_cluster(og_text *out, const og_graph *graph, int number)
{
    og_names names = og_name_graph(graph);
    og_append(out, "  subgraph cluster_%d {\n    label=\"", number);
    print_escaped(out, graph->name);
    og_append(out, "\";\n");
    og_each (entry, graph->nodes) {
        const og_node *node = *entry;
        if (!names.nodes[node->id])
            continue;
        og_append(out, "    g%d_n%d [label=\"", number, node->id);
        print_label(out, node, &names);
        og_append(out, "\"%s];\n", node->op == OG_INPUT ? ", shape=ellipse" : "");
        for (int i = 0; i < node->operand_count; i++)
            if (!og_prints_as_literal(node, i))
                og_append(out, "    g%d_n%d -> g%d_n%d;\n", number, node->operands[i]->id, number,
                          node->id);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        og_append(out, "    g%d_out%d [label=\"", number, i);
        print_escaped(out, graph->outputs.items[i].name);
        og_append(out, "\", shape=ellipse, peripheries=2];\n    g%d_n%d -> g%d_out%d;\n", number,
                  graph->outputs.items[i].node->id, number, i);
    }
    og_append(out, "  }\n");
}

void og_print_dot(og_text *out, const og_module *module)
{
    og_append(out, "digraph opgraph {\n  node [shape=box, fontname=\"monospace\"];\n");
    for (int i = 0; i < module->graphs.count; i++)
        print_cluster(out, module->graphs.items[i], i);
    og_append(out, "}\n");
}
