#ifndef OG_PASSES_LOWER_SIBLINGS_H
#define OG_PASSES_LOWER_SIBLINGS_H

#include "ir/graph/graph.h"

/* Makes one product of those that multiply one tensor by different weights, as attention's queries,
 * keys and values do. Returns whether there were any. */
bool og_merge_sibling_products(og_graph *graph);

#endif
