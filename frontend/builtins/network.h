/* The built-ins of neural networks. Each takes the arguments of its row in table.c. */
#ifndef OG_FRONTEND_BUILTINS_NETWORK_H
#define OG_FRONTEND_BUILTINS_NETWORK_H

#include "frontend/elaborate/elaborate.h"

#include <assert.h>

og_datum og_conv(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_conv_transpose(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_pool_windows(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_einsum(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_take_along_axis(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_scatter_along_axis(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_gather_nd(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_scatter_nd(og_elaborator *elaborator, const og_datum *arguments);

/* A shape under construction, with room to pass the limit on rank that builders report. */
typedef struct og_extents {
    int rank;
    const og_expr *items[2 * OG_MAX_RANK];
} og_extents;

static inline void og_add_extent(og_extents *extents, const og_expr *extent)
{
    assert(extents->rank < OG_COUNT(extents->items));
    extents->items[extents->rank++] = extent;
}

/* Adds the axes of `shape` from `begin` up to `end`. */
static inline void og_add_extents(og_extents *extents, og_shape shape, int begin, int end)
{
    for (int axis = begin; axis < end; axis++)
        og_add_extent(extents, shape.extents[axis]);
}

static inline og_shape og_extents_shape(const og_extents *extents)
{
    return (og_shape){extents->rank, extents->items};
}

/* Moves axis `from` to position `to`, and keeps the order of the others. */
static inline og_node *og_move_axis(og_builder *builder, og_node *x, int from, int to)
{
    if (!x)
        return NULL;
    int order[OG_MAX_RANK];
    for (int axis = 0, other = 0; axis < x->shape.rank; axis++) {
        other += other == from;
        order[axis] = axis == to ? from : other++;
    }
    return og_build_transpose(builder, x, order);
}

#endif
