/* How a pass changes a graph: it builds the nodes again, in order, and drops what is left unread.
 */
#ifndef OG_IR_BUILD_REWRITE_H
#define OG_IR_BUILD_REWRITE_H

#include "ir/build/build.h"

/* `model` is `old` with its operands' replacements. Returns a node of its type, or NULL to keep it.
 * The workings of loops and branches are always kept. */
typedef og_node *og_node_rewriter(void *state, og_builder *builder, const og_node *old,
                                  const og_node *model);
void og_rewrite_graph(og_graph *graph, og_node_rewriter *rewrite, void *state);

/* Drops the nodes and the bindings that no output and no check needs. */
void og_remove_dead_code(og_graph *graph);

/* By id, how many operands and outputs each node is. */
int *og_count_uses(const og_graph *graph);
bool og_has_op_of(const og_graph *graph, og_op_class op_class);

#endif
