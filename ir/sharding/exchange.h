/* What an OG_COLLECTIVE does. Its operand is this rank's piece of a tensor in one layout, and its
 * result is the piece in another. Every rank takes part, even with two empty pieces. */
#ifndef OG_IR_SHARDING_EXCHANGE_H
#define OG_IR_SHARDING_EXCHANGE_H

#include "ir/sharding/layout.h"

typedef struct og_exchange {
    const og_layout *from, *to; /* on one placement, they differ only at `mesh_axis` */
    int mesh_axis;              /* -1 between placements */
    og_shape whole;
    const og_expr *bytes; /* that all the ranks send, together */
} og_exchange;

/* "all_gather", "all_to_all", "reduce_scatter", "all_reduce" or "transfer". */
const char *og_exchange_name(const og_exchange *exchange);

#endif
