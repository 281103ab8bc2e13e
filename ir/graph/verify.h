#ifndef OG_IR_GRAPH_VERIFY_H
#define OG_IR_GRAPH_VERIFY_H

#include "ir/graph/graph.h"

/* Whether the graph keeps the promises of ir/graph/graph.h. If not, a pass has a bug, and the first
 * broken promise is reported as an internal error. */
bool og_verify_graph(const og_graph *graph, og_diags *diags);

#endif
