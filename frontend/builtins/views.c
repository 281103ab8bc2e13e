/* Views: ops that only change which element is where. */
#include "frontend/builtins/builtins.h"

#include <string.h>

/* The extent that -1 stands for. */
static const og_expr *remaining_extent(og_elaborator *elaborator, const og_node *x,
                                       const og_expr *known)
{
    og_exprs *exprs = elaborator->exprs;
    const og_expr *count = og_element_count(exprs, x->shape), *zero = og_int(exprs, 0);
    const og_expr *extent = og_expr_is(known, 0) ? NULL : og_expr_quotient(exprs, count, known);
    if (extent)
        return extent;
    if (!og_require(&elaborator->builder, og_expr_less(exprs, zero, known),
                    "reshape cannot infer the -1 when another extent is 0") ||
        !og_require(
            &elaborator->builder, og_expr_equal(exprs, og_expr_mod(exprs, count, known), zero),
            "reshape cannot infer the -1: {} elements are not a multiple of {}", count, known))
        return NULL;
    return og_expr_div(exprs, count, known);
}

static og_datum reshape(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_datum given = arguments[1];
    og_shape shape;
    if (og_is_weak(given))
        given = (og_datum){OG_DATUM_LIST, 1, .items = &arguments[1], .parameter = given.parameter};
    if (!x || !og_as_sizes(elaborator, given, &shape))
        return OG_FAILED;

    const og_expr *extents[OG_MAX_RANK];
    int inferred = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool is_open = og_expr_is(shape.extents[axis], -1);
        if (is_open && inferred >= 0)
            return og_fail(elaborator, "only one extent of a reshape may be -1");
        inferred = is_open ? axis : inferred;
        extents[axis] = is_open ? og_int(elaborator->exprs, 1) : shape.extents[axis];
    }
    shape.extents = extents;
    if (!og_require_shape(&elaborator->builder, shape))
        return OG_FAILED;
    if (inferred >= 0 && !(extents[inferred] = remaining_extent(
                               elaborator, x, og_element_count(elaborator->exprs, shape))))
        return OG_FAILED;
    return og_tensor_datum(og_build_reshape(&elaborator->builder, x, shape));
}

static og_datum flatten(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    if (x && x->shape.rank == 0)
        x = og_insert_axes(elaborator, x, 1);
    int first, last;
    if (!x || !og_as_axis(elaborator, arguments[1], x->shape.rank, &first) ||
        !og_as_axis(elaborator, arguments[2], x->shape.rank, &last))
        return OG_FAILED;
    if (first > last)
        return og_fail(elaborator, "flatten starts at axis %d, after its end at axis %d", first,
                       last);
    const og_expr *extents[OG_MAX_RANK];
    og_shape shape = {0, extents};
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axis <= first || axis > last)
            extents[shape.rank++] = x->shape.extents[axis];
    extents[first] = og_expr_product(elaborator->exprs, x->shape.extents + first, last - first + 1);
    return og_tensor_datum(og_build_reshape(&elaborator->builder, x, shape));
}

static og_datum transpose(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_datum perm = arguments[1];
    if (!x)
        return OG_FAILED;
    int rank = x->shape.rank, order[OG_MAX_RANK];
    og_axis_set distinct;
    if (!og_is_none(perm) && (perm.kind != OG_DATUM_LIST || perm.count != rank)) {
        og_mismatch(elaborator, perm, og_format(elaborator->arena, "a list of all %d axes", rank));
        return OG_FAILED;
    }
    if (!og_as_axes(elaborator, perm, rank, &distinct))
        return OG_FAILED;
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = rank - 1 - axis;
        if (!og_is_none(perm))
            og_as_axis(elaborator, perm.items[axis], rank, &order[axis]);
    }
    return og_tensor_datum(og_build_transpose(&elaborator->builder, x, order));
}

static og_datum swapaxes(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    int a, b, order[OG_MAX_RANK];
    if (!x || !og_as_axis(elaborator, arguments[1], x->shape.rank, &a) ||
        !og_as_axis(elaborator, arguments[2], x->shape.rank, &b))
        return OG_FAILED;
    for (int axis = 0; axis < x->shape.rank; axis++)
        order[axis] = axis == a ? b : axis == b ? a : axis;
    return og_tensor_datum(og_build_transpose(&elaborator->builder, x, order));
}

static og_datum broadcast_to(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_shape shape;
    return x && og_as_shape(elaborator, arguments[1], &shape)
               ? og_tensor_datum(og_build_broadcast(&elaborator->builder, x, shape))
               : OG_FAILED;
}

static og_datum squeeze(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_axis_set axes;
    if (!x || !og_as_axes(elaborator, arguments[1], x->shape.rank, &axes))
        return OG_FAILED;
    const og_expr *extents[OG_MAX_RANK], *one = og_int(elaborator->exprs, 1);
    og_shape shape = {0, extents};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const og_expr *extent = x->shape.extents[axis];
        if (og_is_none(arguments[1]) ? extent != one : !(axes >> axis & 1))
            extents[shape.rank++] = extent;
        else if (!og_require(&elaborator->builder, og_expr_equal(elaborator->exprs, extent, one),
                             "squeeze drops only axes of extent 1, but axis {} has extent {}",
                             og_int(elaborator->exprs, axis), extent))
            return OG_FAILED;
    }
    return og_tensor_datum(og_build_reshape(&elaborator->builder, x, shape));
}

og_node *og_insert_axes(og_elaborator *elaborator, og_node *x, og_axis_set axes)
{
    int rank = x ? x->shape.rank + __builtin_popcount(axes) : 0;
    if (!x || !og_rank_fits(&elaborator->builder, rank))
        return NULL;
    const og_expr *extents[OG_MAX_RANK];
    for (int axis = 0, taken = 0; axis < rank; axis++)
        extents[axis] = axes >> axis & 1 ? og_int(elaborator->exprs, 1) : x->shape.extents[taken++];
    return og_build_reshape(&elaborator->builder, x, (og_shape){rank, extents});
}

static og_datum unsqueeze(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_datum given = arguments[1];
    og_axis_set axes;
    if (!x || (og_is_none(given) && !og_mismatch(elaborator, given, "an axis")))
        return OG_FAILED;
    int rank = x->shape.rank + (given.kind == OG_DATUM_LIST ? given.count : 1);
    return og_rank_fits(&elaborator->builder, rank) && og_as_axes(elaborator, given, rank, &axes)
               ? og_tensor_datum(og_insert_axes(elaborator, x, axes))
               : OG_FAILED;
}

static og_datum flip(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_axis_set axes;
    if (!x || !og_as_axes(elaborator, arguments[1], x->shape.rank, &axes))
        return OG_FAILED;
    for (int axis = 0; x && axis < x->shape.rank; axis++)
        if (axes >> axis & 1)
            x = og_build_range(&elaborator->builder, x, axis, NULL, NULL,
                               og_int(elaborator->exprs, -1));
    return og_tensor_datum(x);
}

static og_node *tile_axis(og_elaborator *elaborator, og_node *x, int axis, const og_expr *times)
{
    og_node *spread = og_insert_axes(elaborator, x, 1U << axis);
    if (!spread)
        return NULL;
    const og_expr *extents[OG_MAX_RANK];
    memcpy(extents, spread->shape.extents, (size_t)spread->shape.rank * sizeof *extents);
    extents[axis] = times;
    spread =
        og_build_broadcast(&elaborator->builder, spread, (og_shape){spread->shape.rank, extents});
    for (int i = 0; i < x->shape.rank; i++)
        extents[i] = i == axis ? og_expr_mul(elaborator->exprs, times, x->shape.extents[i])
                               : x->shape.extents[i];
    return og_build_reshape(&elaborator->builder, spread, (og_shape){x->shape.rank, extents});
}

static og_datum tile(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_datum given = arguments[1];
    og_shape times;
    if (og_is_weak(given) || (given.kind == OG_DATUM_TENSOR && given.node->shape.rank == 0))
        given = (og_datum){OG_DATUM_LIST, 1, .items = &arguments[1], .parameter = given.parameter};
    if (!x || !og_as_shape(elaborator, given, &times))
        return OG_FAILED;
    if (times.rank > x->shape.rank)
        x = og_insert_axes(elaborator, x, (1U << (times.rank - x->shape.rank)) - 1);
    for (int i = 0; x && i < times.rank; i++)
        if (!og_expr_is(times.extents[i], 1))
            x = tile_axis(elaborator, x, x->shape.rank - times.rank + i, times.extents[i]);
    return og_tensor_datum(x);
}

/* `strides` is NULL for strides of 1. */
static og_datum slice_axes(og_elaborator *elaborator, const og_datum *arguments,
                           const og_datum *strides)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_datum axes = arguments[1];
    og_axis_set distinct;
    og_shape starts, ends, steps;
    if (!x || (axes.kind != OG_DATUM_LIST && !og_mismatch(elaborator, axes, "a list of axes")) ||
        !og_as_axes(elaborator, axes, x->shape.rank, &distinct) ||
        !og_as_index(elaborator, arguments[2], axes.count, &starts) ||
        !og_as_index(elaborator, arguments[3], axes.count, &ends) ||
        (strides && !og_as_index(elaborator, *strides, axes.count, &steps)))
        return OG_FAILED;
    for (int i = 0, axis; x && i < axes.count; i++)
        if (og_as_axis(elaborator, axes.items[i], x->shape.rank, &axis))
            x = og_build_range(&elaborator->builder, x, axis, starts.extents[i], ends.extents[i],
                               strides ? steps.extents[i] : og_int(elaborator->exprs, 1));
    return og_tensor_datum(x);
}

static og_datum slice(og_elaborator *elaborator, const og_datum *arguments)
{
    return slice_axes(elaborator, arguments, NULL);
}

static og_datum strided_slice(og_elaborator *elaborator, const og_datum *arguments)
{
    return slice_axes(elaborator, arguments, &arguments[4]);
}

static og_node *equal_part(og_elaborator *elaborator, og_node *x, int axis, const og_expr *length,
                           int position)
{
    og_exprs *exprs = elaborator->exprs;
    const og_expr *starts[OG_MAX_RANK], *steps[OG_MAX_RANK], *extents[OG_MAX_RANK];
    for (int i = 0; i < x->shape.rank; i++) {
        starts[i] = i == axis ? og_expr_scale(exprs, length, position) : og_int(exprs, 0);
        steps[i] = og_int(exprs, 1);
        extents[i] = i == axis ? length : x->shape.extents[i];
    }
    return og_build_slice(&elaborator->builder, x, starts, steps,
                          (og_shape){x->shape.rank, extents});
}

static og_datum split_equally(og_elaborator *elaborator, og_node *x, int axis, og_datum given)
{
    og_exprs *exprs = elaborator->exprs;
    int64_t count;
    if (!og_as_int(elaborator, given, &count) ||
        (count < 1 && !og_mismatch(elaborator, given, "at least 1")) ||
        !og_spend(elaborator, count < INT32_MAX ? count : INT32_MAX))
        return OG_FAILED;
    const og_expr *extent = x->shape.extents[axis], *divisor = og_int(exprs, count);
    if (!og_require(&elaborator->builder,
                    og_expr_equal(exprs, og_expr_mod(exprs, extent, divisor), og_int(exprs, 0)),
                    "split cannot cut an extent of {} into {} equal parts", extent, divisor))
        return OG_FAILED;
    og_datum *parts = OG_ARRAY(elaborator->arena, og_datum, count);
    const og_expr *length = og_expr_div(exprs, extent, divisor);
    for (int i = 0; i < count && og_spend(elaborator, 1); i++)
        parts[i] = og_tensor_datum(equal_part(elaborator, x, axis, length, i));
    return og_list_datum(elaborator->arena, parts, (int)count);
}

static og_datum split(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_datum cuts = arguments[1];
    int axis;
    if (!x || !og_as_axis(elaborator, arguments[2], x->shape.rank, &axis))
        return OG_FAILED;
    if (cuts.kind != OG_DATUM_LIST)
        return split_equally(elaborator, x, axis, cuts);
    og_datum *parts = OG_ARRAY(elaborator->arena, og_datum, cuts.count + 1);
    const og_expr *start = NULL, *one = og_int(elaborator->exprs, 1);
    for (int i = 0; i <= cuts.count; i++) {
        const og_expr *end = i < cuts.count ? og_as_size(elaborator, og_item_of(cuts, i)) : NULL;
        if ((i < cuts.count && !end) || !og_spend(elaborator, 1))
            return OG_FAILED;
        parts[i] = og_tensor_datum(og_build_range(&elaborator->builder, x, axis, start, end, one));
        start = end;
    }
    return og_list_datum(elaborator->arena, parts, cuts.count + 1);
}

const og_builtin og_view_builtins[] = {
    {"broadcast_to", "x, shape", broadcast_to, NULL},
    {"flatten", "x, start_axis=0, end_axis=-1", flatten,
     "Merges the axes from `start_axis` to `end_axis`, both included."},
    {"flip", "x, axis=None", flip, "Reverses one axis, a list of axes, or all."},
    {"reshape", "x, shape", reshape,
     "The same elements in another shape. One extent may be a constant -1, and is inferred."},
    {"slice", "x, axes, starts, ends", slice, "`strided_slice` with strides of 1."},
    {"split", "x, sections, axis=0", split,
     "A list of parts: `sections` equal ones, or, given a list, those between its positions."},
    {"squeeze", "x, axis=None", squeeze,
     "Drops axes of extent 1: those given, or all that are 1 at compile time."},
    {"strided_slice", "x, axes, starts, ends, strides", strided_slice,
     "`start:end:stride` on each of `axes`. Negative bounds count from the end, and bounds are "
     "clamped."},
    {"swapaxes", "x, axis1, axis2", swapaxes, "Exchanges two axes."},
    {"tile", "x, reps", tile, "Repeats x along each of its last axes."},
    {"transpose", "x, perm=None", transpose,
     "Axis i of the result is axis `perm[i]` of x. By default the axes are reversed."},
    {"unsqueeze", "x, axis", unsqueeze, "Adds axes of extent 1, numbered as in the result."},
    {0},
};
