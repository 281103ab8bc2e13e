/* Layouts that the program declares. */
#include "ir/build/layouts.h"
#include "ir/build/private.h"

static bool suits(og_builder *builder, const og_layout *layout, const og_node *x)
{
    int mesh_axis = og_invalid_share(layout, x->dtype, x->shape);
    if (mesh_axis < 0)
        return true;
    int axis = layout->shares[mesh_axis];
    const char *start =
        og_format(builder->graph->arena, "%s cannot be on %s", og_type_of(builder, x),
                  og_layout_text(builder->graph->arena, layout));
    if (axis == OG_PARTIAL_SHARE)
        return og_refuse(builder, "%s: a bool cannot be partial_sum", start);
    if (axis >= x->shape.rank)
        return og_refuse(builder, "%s: it has no axis %d to split", start, axis);
    return og_refuse(builder, "%s: axis %d is too short to split into %d pieces", start, axis,
                     og_piece_count(layout, axis));
}

const og_layout *og_layout_for_both(og_module *module, const og_node *a, const og_node *b)
{
    if (!a->layout && !b->layout)
        return NULL;
    og_layout layout = a->layout ? *a->layout : *b->layout;
    for (int m; (m = og_invalid_share(&layout, a->dtype, a->shape)) >= 0 ||
                (m = og_invalid_share(&layout, b->dtype, b->shape)) >= 0;)
        layout.shares[m] = OG_BROADCAST_SHARE;
    return og_intern_layout(module, layout.placement, layout.shares);
}

og_node *og_build_global_input(og_builder *builder, const char *name, og_dtype dtype,
                               og_shape shape, const og_layout *layout)
{
    og_node *input = og_build_input(builder, name, dtype, shape);
    if (!input || !layout)
        return input;
    if (!suits(builder, layout, input))
        return NULL;
    input->layout = builder->graph->inputs.items[input->attributes.input].layout = layout;
    return input;
}

static og_node *convert(og_builder *builder, og_node *x, const og_layout *layout, bool is_inferred)
{
    if (!x || !layout || x->layout == layout)
        return x;
    if (!suits(builder, layout, x))
        return NULL;
    void **converted = og_memo(builder->graph, OG_MEMO_LAYOUT, x, (int64_t)(intptr_t)layout);
    if (!*converted) {
        og_node node = {OG_TO_GLOBAL,    x->dtype, x->shape, &x, 1, .attributes.is_inferred = true,
                        .layout = layout};
        node.span = builder->span;
        *converted = og_graph_add(builder->graph, &node);
    }
    ((og_node *)*converted)->attributes.is_inferred &= is_inferred;
    return *converted;
}

og_node *og_build_to_global(og_builder *builder, og_node *x, const og_layout *layout)
{
    return convert(builder, x, layout, false);
}

og_node *og_build_converted(og_builder *builder, og_node *x, const og_layout *layout)
{
    bool is_whole =
        !x->layout && layout == og_intern_layout(builder->graph->module, layout->placement, NULL);
    return is_whole ? x : convert(builder, x, layout, true);
}

og_node *og_build_whole(og_builder *builder, og_node *x)
{
    if (!x || !x->layout)
        return x;
    return og_build_to_global(builder, x,
                              og_intern_layout(builder->graph->module, x->layout->placement, NULL));
}

og_node *og_build_random_layout(og_builder *builder, og_node *x, const og_layout *layout)
{
    if (x && og_has_share(layout, OG_PARTIAL_SHARE))
        return og_refuse(builder,
                         "a random tensor cannot be made as partial_sum; make it broadcast "
                         "or split, and convert it with to_global");
    return og_build_to_global(builder, x, layout);
}

og_node *og_build_layout_like(og_builder *builder, og_node *result, const og_node *model)
{
    if (!result || !model || !model->layout)
        return result;
    og_layout like = *model->layout;
    for (int axis = 0; axis < like.placement->mesh_rank; axis++)
        if (like.shares[axis] == OG_PARTIAL_SHARE)
            like.shares[axis] = OG_BROADCAST_SHARE;
    return og_build_to_global(
        builder, result, og_intern_layout(builder->graph->module, like.placement, like.shares));
}
