/* The ways in which each op can be computed piecewise along one mesh axis. */
#ifndef OG_IR_BUILD_SIGNATURES_H
#define OG_IR_BUILD_SIGNATURES_H

#include "ir/graph/graph.h"
#include "ir/sharding/layout.h"

/* What the operands must be along one mesh axis, followed by what the result then is. */
typedef int *og_signature;
typedef OG_LIST(og_signature) og_signatures;

/* Those that need no communication. All broadcast is the last. */
og_signatures og_signatures_of(og_graph *graph, const og_node *node, og_node *const *operands);

/* Whether the operands, and then the result, can have layouts that signatures have given them. */
bool og_layouts_suit(og_graph *graph, const og_node *node, og_node *const *operands,
                     const og_layout *layouts);

/* Whether a movement leaves every index along an axis as it is. */
bool og_keeps_axis(og_graph *graph, const og_node *node, og_node *const *operands, int axis);

#endif
