/* What an OG_COLLECTIVE does. Its operand is this rank's piece of a tensor in one layout, and its
 * result is the piece in another. Every rank takes part, even with two empty pieces. */
#ifndef OG_IR_SHARDING_EXCHANGE_H
#define OG_IR_SHARDING_EXCHANGE_H

#include "ir/sharding/layout.h"

/* An op's result has `extent` along `axis`, and its element i there reads `span` of an operand's,
 * from i * step + shift on. */
typedef struct og_halo_reach {
    int axis;
    const og_expr *extent;
    int64_t step;
    const og_expr *shift, *span;
} og_halo_reach;

typedef struct og_exchange {
    const og_layout *from, *to; /* on one placement, they differ only at `mesh_axis` */
    int mesh_axis;              /* -1 between placements */
    og_shape whole;
    const og_expr *bytes; /* that all the ranks send, together */
    bool takes_maximum;   /* of what `from` calls addends, which are i32 or i64 */
    /* Unless NULL, the layout stays, and the result has what the rank's piece of such an op reads
     * and the rank does not hold. */
    const og_halo_reach *halo;
} og_exchange;

/* "all_gather", "all_to_all", "reduce_scatter", "all_reduce", "all_maximum", "halo" or "transfer".
 */
const char *og_exchange_name(const og_exchange *exchange);
bool og_is_all_reduce(const og_exchange *exchange);

#endif
