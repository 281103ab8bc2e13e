/* Ops whose every element comes from one of several places. */
#include "frontend/builtins/builtins.h"

static og_node **as_parts(og_elaborator *elaborator, og_datum list)
{
    if (list.kind != OG_DATUM_LIST || list.count == 0) {
        og_mismatch(elaborator, list, "a list of one or more tensors");
        return NULL;
    }
    if (!og_spend(elaborator, list.count))
        return NULL;
    return og_as_tensors(elaborator, list.items, list.count,
                         OG_ARRAY(elaborator->arena, og_node *, list.count));
}

static og_datum concat(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node **parts = as_parts(elaborator, arguments[0]);
    int axis;
    if (!parts || !og_as_axis(elaborator, arguments[1], parts[0]->shape.rank, &axis))
        return OG_FAILED;
    return og_tensor_datum(og_build_concat(&elaborator->builder, parts, arguments[0].count, axis));
}

static og_datum stack(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node **parts = as_parts(elaborator, arguments[0]);
    int axis, count = arguments[0].count;
    if (!parts || !og_as_axis(elaborator, arguments[1], parts[0]->shape.rank + 1, &axis))
        return OG_FAILED;
    for (int i = 1; i < count; i++)
        if (parts[i]->shape.rank != parts[0]->shape.rank)
            return og_fail(elaborator, "stack needs tensors of one shape, but got %s and %s",
                           og_describe_datum(elaborator->arena, og_tensor_datum(parts[0])),
                           og_describe_datum(elaborator->arena, og_tensor_datum(parts[i])));
    for (int i = 0; i < count; i++)
        if (!(parts[i] = og_insert_axes(elaborator, parts[i], 1U << axis)))
            return OG_FAILED;
    return og_tensor_datum(og_build_concat(&elaborator->builder, parts, count, axis));
}

static og_datum gather(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_node *indices = og_as_tensor_beside(elaborator, arguments[1], OG_I64);
    int axis;
    return x && og_as_axis(elaborator, arguments[2], x->shape.rank, &axis)
               ? og_tensor_datum(og_build_gather(&elaborator->builder, x, indices, axis))
               : OG_FAILED;
}

static og_datum update_slice(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *nodes[2];
    og_shape starts;
    if (!og_as_tensors(elaborator, arguments, 2, nodes) ||
        !og_as_index(elaborator, arguments[2], nodes[0]->shape.rank, &starts))
        return OG_FAILED;
    return og_tensor_datum(
        og_build_update(&elaborator->builder, nodes[0], nodes[1], starts.extents));
}

/* NumPy's forms: one amount, one pair for every axis, or a pair for each. */
static bool read_widths(og_elaborator *elaborator, og_datum widths, int rank,
                        const og_expr *amounts[2][OG_MAX_RANK])
{
    bool is_list = widths.kind == OG_DATUM_LIST;
    bool by_axis = is_list && (widths.count == 0 || widths.items[0].kind == OG_DATUM_LIST);
    if (by_axis && widths.count != rank)
        return og_mismatch(
            elaborator, widths,
            og_format(elaborator->arena, "a [before, after] for each of %d axes", rank));
    for (int axis = 0; axis < rank; axis++) {
        og_datum pair = by_axis ? og_item_of(widths, axis) : widths;
        if (is_list && (pair.kind != OG_DATUM_LIST || pair.count != 2))
            return og_mismatch(elaborator, pair, "made of pairs [before, after]");
        for (int side = 0; side < 2; side++)
            if (!(amounts[side][axis] =
                      og_as_size(elaborator, is_list ? og_item_of(pair, side) : pair)))
                return false;
    }
    return true;
}

static bool read_sides(og_elaborator *elaborator, const og_datum *sides, int rank,
                       const og_expr *amounts[2][OG_MAX_RANK])
{
    for (int side = 0; side < 2; side++) {
        og_shape given;
        if (!og_is_none(sides[side]) && !og_as_index(elaborator, sides[side], rank, &given))
            return false;
        for (int axis = 0; axis < rank; axis++)
            amounts[side][axis] =
                og_is_none(sides[side]) ? og_int(elaborator->exprs, 0) : given.extents[axis];
    }
    return true;
}

static bool read_amounts(og_elaborator *elaborator, og_datum widths, const og_datum *sides,
                         int rank, const og_expr *amounts[2][OG_MAX_RANK])
{
    if (og_is_none(widths) == (og_is_none(sides[0]) && og_is_none(sides[1]))) {
        og_fail(elaborator, "pad needs either 'widths', or 'before' and 'after'");
        return false;
    }
    if (og_is_none(widths) ? !read_sides(elaborator, sides, rank, amounts)
                           : !read_widths(elaborator, widths, rank, amounts))
        return false;
    for (int axis = 0; axis < rank; axis++) {
        for (int side = 0; side < 2; side++) {
            const og_expr *amount = amounts[side][axis];
            const og_expr *holds =
                og_expr_at_most(elaborator->exprs, og_int(elaborator->exprs, 0), amount);
            if (!og_require(&elaborator->builder, holds, "pad cannot add {} elements", amount))
                return false;
        }
    }
    return true;
}

static og_datum pad(og_elaborator *elaborator, const og_datum *arguments)
{
    static const char *const modes[] = {"constant", "edge", "reflect", "symmetric", "wrap", NULL};
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    int mode = og_as_choice(elaborator, arguments[3], modes);
    const og_expr *amounts[2][OG_MAX_RANK];
    int rank = x ? x->shape.rank : 0;
    if (!x || mode < 0 || !read_amounts(elaborator, arguments[1], &arguments[4], rank, amounts))
        return OG_FAILED;
    if (mode == 0) {
        og_datum value = OG_CALL(elaborator, "_scalar", arguments[2]);
        return og_tensor_datum(og_build_pad(&elaborator->builder, x, amounts[0], amounts[1],
                                            og_as_tensor_beside(elaborator, value, x->dtype)));
    }
    og_datum padded = og_tensor_datum(x);
    for (int axis = 0; axis < rank; axis++)
        if (!og_expr_is(amounts[0][axis], 0) || !og_expr_is(amounts[1][axis], 0))
            padded = OG_CALL(elaborator, "_pad_axis", padded, og_int_datum(axis),
                             og_size_datum(amounts[0][axis]), og_size_datum(amounts[1][axis]),
                             arguments[3]);
    return padded;
}

const og_builtin og_movement_builtins[] = {
    {"concat", "tensors, axis=0", concat, "Joins a list of tensors along an axis."},
    {"gather", "x, indices, axis=0", gather,
     "Picks along an axis, as NumPy's `take`. Negative indices count from the end, and one out of "
     "range is an error."},
    {"pad", "x, widths=None, value=0, mode=\"constant\", before=None, after=None", pad,
     "Adds elements around x. `widths` has a `[before, after]` for each axis, or one pair or "
     "number for all; or else `before` and `after` list the amounts. The other modes are \"edge\", "
     "\"reflect\", \"symmetric\" and \"wrap\"."},
    {"stack", "tensors, axis=0", stack, "Joins a list of tensors along a new axis."},
    {"update_slice", "x, values, starts", update_slice,
     "x with the region at `starts` replaced. On an in-place name only that region is written. A "
     "region out of range is an error."},
    {0},
};
