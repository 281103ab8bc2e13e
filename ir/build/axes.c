#include "ir/build/axes.h"

og_node *og_move_axis(og_builder *builder, og_node *x, int from, int to)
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

og_node *og_regroup(og_builder *builder, og_node *x, int axis, int count, og_extents parts)
{
    if (!x)
        return NULL;
    og_extents shape = {0};
    og_add_extents(&shape, x->shape, 0, axis);
    og_add_extents(&shape, og_extents_shape(&parts), 0, parts.rank);
    og_add_extents(&shape, x->shape, axis + count, x->shape.rank);
    return og_build_reshape(builder, x, og_extents_shape(&shape));
}

og_node *og_pad_spatial(og_builder *builder, og_node *x, int first, const og_sliding *window,
                        og_node *value)
{
    const og_expr *zero = og_int(builder->graph->exprs, 0);
    const og_expr *before[OG_MAX_RANK], *after[OG_MAX_RANK];
    bool pads = false;
    for (int axis = 0; x && axis < x->shape.rank; axis++) {
        bool spatial = axis >= first && axis < first + window->rank;
        before[axis] = spatial ? window->before[axis - first] : zero;
        after[axis] = spatial ? window->after[axis - first] : zero;
        const og_expr *least = og_expr_min(builder->graph->exprs, before[axis], after[axis]);
        if (!og_require(builder, og_expr_at_most(builder->graph->exprs, zero, least),
                        "padding cannot be negative, but is {}", least))
            return NULL;
        pads |= before[axis] != zero || after[axis] != zero;
    }
    return pads ? og_build_pad(builder, x, before, after, value) : x;
}

og_node *og_slide(og_builder *builder, og_node *x, const og_sliding *window)
{
    for (int axis = 0; axis < window->rank; axis++)
        x = og_build_window(builder, x, 1 + axis, window->kernel[axis], window->stride[axis],
                            window->dilation[axis]);
    return x;
}
