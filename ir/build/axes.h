/* Views that rearrange a few axes, and windows that slide over them. */
#ifndef OG_IR_BUILD_AXES_H
#define OG_IR_BUILD_AXES_H

#include "ir/build/build.h"

#include <assert.h>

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
og_node *og_move_axis(og_builder *builder, og_node *x, int from, int to);
/* Replaces `count` axes of x, from `axis` on, by `parts`. */
og_node *og_regroup(og_builder *builder, og_node *x, int axis, int count, og_extents parts);
/* Pads the spatial axes, which begin at `first`. */
og_node *og_pad_spatial(og_builder *builder, og_node *x, int first, const og_sliding *window,
                        og_node *value);
/* [N, spatial..., C] -> [N, output..., C, kernel...] */
og_node *og_slide(og_builder *builder, og_node *x, const og_sliding *window);

#endif
