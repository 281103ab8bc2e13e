/* A weight that is stored in fewer bits than it is used in takes less memory, and less time to
 * read, if the product or the gather that reads it widens it in registers. */
#ifndef OG_PASSES_LOWER_DECODED_H
#define OG_PASSES_LOWER_DECODED_H

#include "ir/graph/graph.h"
#include "target/target.h"

/* By id, the constant nodes that such a reader is to work out for itself, unless they have been
 * made weights. */
bool *og_find_decoded(const og_graph *graph, const og_target *target);

#endif
