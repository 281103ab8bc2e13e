/* NumPy's advanced indexing. The slices are taken first. The axes that arrays, masks and integers
 * pick along then come to the front, and are gathered from at once. */
#include "frontend/elaborate/interpret.h"

bool og_is_array(og_datum index)
{
    return index.kind == OG_DATUM_LIST ||
           (index.kind == OG_DATUM_TENSOR && index.node->shape.rank > 0);
}

bool og_is_mask(og_datum index)
{
    while (index.kind == OG_DATUM_LIST && index.count > 0)
        index = index.items[0];
    return og_is_numeric(index) && og_held_dtype(index) == OG_BOOL;
}

/* Axes [first, first + count) go in front of those from `to` on. */
static og_node *move_axes(og_builder *builder, og_node *x, int first, int count, int to)
{
    int order[OG_MAX_RANK], placed = 0;
    for (int axis = 0; x && axis <= x->shape.rank; axis++) {
        for (int i = 0; axis == to && i < count; i++)
            order[placed++] = first + i;
        if (axis < x->shape.rank && (axis < first || axis >= first + count))
            order[placed++] = axis;
    }
    return og_build_transpose(builder, x, order);
}

og_node *og_index_by_arrays(og_elaborator *elaborator, og_node *x, const og_datum *indices,
                            int count, int unnamed)
{
    og_builder *builder = &elaborator->builder;
    static const og_datum everything[3] = {
        {.kind = OG_DATUM_NONE}, {.kind = OG_DATUM_NONE}, {.kind = OG_DATUM_NONE}};
    OG_LIST(og_datum) slices = {0}, picks = {0};
    int axis = 0, first = -1, runs = 0, *axes = OG_ARRAY(elaborator->arena, int, count);
    int *ranks = OG_ARRAY(elaborator->arena, int, count);
    for (int i = 0, latest = -2; i < count; i++) {
        og_datum index = indices[i];
        if (!og_is_numeric(index) && index.kind != OG_DATUM_LIST) {
            OG_PUSH(elaborator->arena, slices, index);
            axis += index.kind == OG_DATUM_ELLIPSIS ? unnamed : 1;
            continue;
        }
        index.parameter = "an index";
        og_node *pick = og_is_mask(index) ? og_as_tensor(elaborator, index)
                                          : og_as_tensor_beside(elaborator, index, OG_I64);
        if (!pick)
            return NULL;
        runs += latest != i - 1;
        latest = i;
        first = first < 0 ? axis : first;
        axes[picks.count] = axis;
        ranks[picks.count] = pick->dtype == OG_BOOL ? pick->shape.rank : 1;
        for (int covered = 0; covered < ranks[picks.count]; covered++, axis++)
            OG_PUSH(elaborator->arena, slices, (og_datum){OG_DATUM_RANGE, 3, .items = everything});
        OG_PUSH(elaborator->arena, picks, og_tensor_datum(pick));
    }
    og_datum sliced = og_index(elaborator, og_tensor_datum(x), slices.items, slices.count);
    if (og_failed(sliced))
        return NULL;
    int picked = 0;
    for (int i = 0; i < picks.count; picked += ranks[i++])
        sliced = og_tensor_datum(move_axes(builder, sliced.node, axes[i], ranks[i], picked));
    og_datum result = OG_CALL(elaborator, "_pick", sliced,
                              og_list_datum(elaborator->arena, picks.items, picks.count));
    if (og_failed(result) || runs > 1)
        return result.node;
    /* Indices that stand together leave their axes in their place. */
    int given = result.node->shape.rank - (sliced.node->shape.rank - picked);
    return move_axes(builder, result.node, 0, given, given + first);
}
