/* Graphs as text. The same graph always gives the same text. */
#ifndef OG_IR_GRAPH_PRINT_H
#define OG_IR_GRAPH_PRINT_H

#include "ir/graph/graph.h"

/* The `og` form: the placements, then each graph with every value typed. Until it is sharded, it
 * is a program that gives the same results. */
void og_print_module(og_text *out, const og_module *module);
void og_print_graph(og_text *out, const og_graph *graph);

/* "graph f(x: f32[N]) -> (y: f32[N])", with no newline. */
void og_print_signature(og_text *out, const og_graph *graph);

/* For Graphviz. */
void og_print_dot(og_text *out, const og_module *module);

/* The shortest literal that reads back as this value, in any locale. */
void og_print_scalar(og_text *out, og_scalar value);

/* Distinct identifiers for everything in a graph: the names that its `og` form uses. */
typedef struct og_names {
    const char **nodes;   /* by id; NULL for a fill that is only ever written as a literal */
    const char **symbols; /* by number */
    const char **inputs, **outputs;
    og_map taken;
} og_names;

og_names og_name_graph(const og_graph *graph);
/* `wanted`, made a valid identifier that `taken` does not have yet, and added to it. */
const char *og_fresh_name(og_map *taken, const char *wanted);
/* Whether that operand is a 0-D fill that a literal beside the others would give. */
bool og_prints_as_literal(const og_node *node, int operand);

#endif
