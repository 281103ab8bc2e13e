/* `x[...]`, `x[...] = value` and `x.name`. */
#include "frontend/elaborate/interpret.h"

#include <inttypes.h>
#include <string.h>

og_datum og_attribute(og_elaborator *elaborator, og_datum x, const char *name)
{
    if (og_failed(x))
        return x;
    x.parameter = x.parameter ? x.parameter : "what is before the dot";
    og_node *node = og_is_weak(x) ? NULL : og_as_tensor(elaborator, x);
    if (!node && !og_is_weak(x))
        return OG_FAILED;
    og_shape shape = node ? node->shape : (og_shape){0};
    if (strcmp(name, "shape") == 0)
        return og_shape_datum(elaborator->arena, shape);
    if (strcmp(name, "dtype") == 0)
        return og_dtype_datum(node ? node->dtype : og_default_dtype(x));
    if (strcmp(name, "ndim") == 0)
        return og_int_datum(shape.rank);
    if (strcmp(name, "size") == 0)
        return og_size_datum(og_element_count(elaborator->exprs, shape));
    if (strcmp(name, "T") == 0)
        return OG_CALL(elaborator, "transpose", x);
    return og_unknown_attribute(elaborator, name);
}

/* Lists. */

static bool list_bound(og_elaborator *elaborator, og_datum given, int count, int64_t step,
                       int64_t *bound)
{
    if (og_is_none(given))
        return true;
    given.parameter = "a bound in a list";
    if (!og_as_int(elaborator, given, bound))
        return false;
    int64_t low = step < 0 ? -1 : 0, high = low + count;
    *bound += *bound < 0 ? count : 0;
    *bound = *bound < low ? low : *bound > high ? high : *bound;
    return true;
}

static og_datum slice_list(og_elaborator *elaborator, og_datum list, const og_datum *range)
{
    int64_t step = 1;
    if (!og_is_none(range[2]) && !og_as_int(elaborator, range[2], &step))
        return OG_FAILED;
    if (step == 0)
        return og_fail(elaborator, "the step of a slice cannot be 0");
    int64_t at = step < 0 ? list.count - 1 : 0, end = step < 0 ? -1 : list.count;
    if (!list_bound(elaborator, range[0], list.count, step, &at) ||
        !list_bound(elaborator, range[1], list.count, step, &end) ||
        !og_spend(elaborator, list.count))
        return OG_FAILED;
    step = step > INT32_MAX ? INT32_MAX : step < -INT32_MAX ? -INT32_MAX : step;
    OG_LIST(og_datum) items = {0};
    for (; step < 0 ? at > end : at < end; at += step)
        OG_PUSH(elaborator->arena, items, list.items[at]);
    return (og_datum){.kind = OG_DATUM_LIST, .items = items.items, .count = items.count};
}

static og_datum index_list(og_elaborator *elaborator, og_datum list, og_datum index)
{
    if (index.kind == OG_DATUM_RANGE)
        return slice_list(elaborator, list, index.items);
    int64_t position;
    index.parameter = "an index into a list";
    if (!og_as_int(elaborator, index, &position))
        return OG_FAILED;
    if (position < -list.count || position >= list.count)
        return og_fail(elaborator, "index %" PRId64 " is out of range for a list of %d", position,
                       list.count);
    return og_item_of(list, (int)(position < 0 ? position + list.count : position));
}

/* Tensors. */

static og_node *take_range(og_elaborator *elaborator, og_node *x, int axis, const og_datum *range)
{
    const og_expr *bounds[3] = {NULL, NULL, og_int(elaborator->exprs, 1)};
    bool is_whole = true;
    for (int i = 0; i < 3; i++) {
        og_datum bound = range[i];
        bound.parameter = i < 2 ? "the bound of a slice" : "the step of a slice";
        is_whole &= og_is_none(bound);
        if (!og_is_none(bound) && !(bounds[i] = og_as_size(elaborator, bound)))
            return NULL;
    }
    return is_whole
               ? x
               : og_build_range(&elaborator->builder, x, axis, bounds[0], bounds[1], bounds[2]);
}

/* Keeps the axis, with extent 1. */
static og_node *take_one(og_elaborator *elaborator, og_node *x, int axis, og_datum given)
{
    og_exprs *exprs = elaborator->exprs;
    og_builder *builder = &elaborator->builder;
    const og_expr *index = og_as_size(elaborator, given), *extent = x->shape.extents[axis];
    const og_expr *zero = og_int(exprs, 0), *one = og_int(exprs, 1);
    const char *message = "index {} is out of range for an axis of extent {}";
    if (!index || !og_require(builder, og_expr_less(exprs, zero, extent), message, index, extent) ||
        !og_require(builder, og_expr_less(exprs, index, extent), message, index, extent) ||
        !og_require(builder, og_expr_at_most(exprs, og_expr_scale(exprs, extent, -1), index),
                    message, index, extent))
        return NULL;

    const og_expr *starts[OG_MAX_RANK], *steps[OG_MAX_RANK], *extents[OG_MAX_RANK];
    for (int i = 0; i < x->shape.rank; i++) {
        starts[i] = zero;
        steps[i] = one;
        extents[i] = i == axis ? one : x->shape.extents[i];
    }
    starts[axis] =
        og_expr_add(exprs, index, og_expr_mul(exprs, og_expr_less(exprs, index, zero), extent));
    return og_build_slice(builder, x, starts, steps, (og_shape){x->shape.rank, extents});
}

/* An index that is an array, or that a kernel computes, is looked up by the kernel too. */
static bool gathers(og_datum index)
{
    if (index.kind != OG_DATUM_TENSOR)
        return index.kind == OG_DATUM_LIST;
    const og_node *node = index.node;
    return node->shape.rank > 0 ||
           !(node->op == OG_INPUT || node->op == OG_SIZE || node->is_constant);
}

/* How many axes the indices name; -1 after an error. `is_plain` unless arrays are combined. */
static int count_axes(og_elaborator *elaborator, const og_datum *indices, int count, int rank,
                      bool *is_plain)
{
    int named = 0, ellipses = 0, added = 0, arrays = 0, masks = 0, runs = 0;
    for (int i = 0; i < count; i++) {
        og_datum index = indices[i];
        bool picks = og_is_numeric(index) || index.kind == OG_DATUM_LIST;
        added += og_is_none(index);
        ellipses += index.kind == OG_DATUM_ELLIPSIS;
        arrays += og_is_array(index);
        masks += og_is_mask(index);
        runs +=
            picks && (i == 0 || !(og_is_numeric(indices[i - 1]) || og_is_array(indices[i - 1])));
        const og_node *mask = og_is_mask(index) ? og_as_tensor(elaborator, index) : NULL;
        named += mask ? mask->shape.rank : !og_is_none(index) && index.kind != OG_DATUM_ELLIPSIS;
    }
    *is_plain = !masks && (!arrays || (arrays == 1 && runs == 1));
    if (ellipses > 1)
        og_fail(elaborator, "an index may have only one '...'");
    else if (named > rank)
        og_fail(elaborator, "there are %d indices, but the tensor has %d %s", named, rank,
                rank == 1 ? "axis" : "axes");
    else if (added + masks > OG_MAX_RANK)
        og_fail(elaborator, "a tensor may have at most %d axes", OG_MAX_RANK);
    else
        return named;
    return -1;
}

static og_node *index_tensor(og_elaborator *elaborator, og_node *x, const og_datum *indices,
                             int count)
{
    bool is_plain;
    int named = count_axes(elaborator, indices, count, x->shape.rank, &is_plain);
    if (named < 0)
        return NULL;
    int unnamed = x->shape.rank - named, axis = 0;
    if (!is_plain)
        return og_index_by_arrays(elaborator, x, indices, count, unnamed);
    /* The result's axes: one reshape at the end drops those of integers, and adds those of None. */
    const og_expr *extents[3 * OG_MAX_RANK];
    og_shape shape = {0, extents};
    for (int i = 0; i < count; i++) {
        og_datum index = indices[i];
        index.parameter = "an index";
        int kept = 0;
        if (og_is_none(index)) {
            extents[shape.rank++] = og_int(elaborator->exprs, 1);
        } else if (index.kind == OG_DATUM_ELLIPSIS) {
            kept = unnamed;
        } else if (index.kind == OG_DATUM_RANGE) {
            x = take_range(elaborator, x, axis, index.items);
            kept = 1;
        } else if (gathers(index)) {
            og_node *positions = og_as_tensor_beside(elaborator, index, OG_I64);
            x = og_build_gather(&elaborator->builder, x, positions, axis);
            kept = positions ? positions->shape.rank : 0;
        } else {
            x = take_one(elaborator, x, axis++, index);
        }
        if (!x)
            return NULL;
        while (kept-- > 0)
            extents[shape.rank++] = x->shape.extents[axis++];
    }
    while (axis < x->shape.rank)
        extents[shape.rank++] = x->shape.extents[axis++];
    return og_build_reshape(&elaborator->builder, x, shape);
}

og_datum og_index(og_elaborator *elaborator, og_datum x, const og_datum *indices, int count)
{
    for (int i = 0; i < count; i++)
        if (og_failed(indices[i]))
            return OG_FAILED;
    if (x.kind == OG_DATUM_LIST && count == 1 && !og_is_none(indices[0]) && !gathers(indices[0]))
        return index_list(elaborator, x, indices[0]);
    if (x.kind == OG_DATUM_DTYPE)
        return og_fail(elaborator, "this is a type, not a value; zeros(shape, %s) makes a tensor",
                       og_dtype_name(x.dtype));
    x.parameter = "what is indexed";
    og_node *node = og_as_tensor(elaborator, x);
    return og_tensor_datum(node ? index_tensor(elaborator, node, indices, count) : NULL);
}

/* Assignment. */

static og_datum replace_item(og_elaborator *elaborator, og_datum list, og_datum index,
                             og_datum value)
{
    int64_t position;
    if (og_failed(index_list(elaborator, list, index)) ||
        !og_as_int(elaborator, index, &position) || !og_spend(elaborator, list.count))
        return OG_FAILED;
    og_datum *items = og_copy(elaborator->arena, list.items, (size_t)list.count, sizeof *items);
    items[position < 0 ? position + list.count : position] = value;
    return (og_datum){.kind = OG_DATUM_LIST, .items = items, .count = list.count};
}

/* Whether an index is `a:b`, with bounds that are known now. */
static bool is_known_run(og_datum index)
{
    bool is = index.kind == OG_DATUM_RANGE && og_is_none(index.items[2]);
    for (int i = 0; is && i < 2; i++)
        is = og_is_none(index.items[i]) || index.items[i].kind == OG_DATUM_LITERAL;
    return is;
}

static og_datum replace_items(og_elaborator *elaborator, og_datum list, const og_datum *range,
                              og_datum value)
{
    int64_t begin = 0, end = list.count;
    if (!list_bound(elaborator, range[0], list.count, 1, &begin) ||
        !list_bound(elaborator, range[1], list.count, 1, &end) ||
        !og_spend(elaborator, (int64_t)list.count + value.count))
        return OG_FAILED;
    OG_LIST(og_datum) items = {0};
    for (int64_t i = 0; i < begin; i++)
        OG_PUSH(elaborator->arena, items, list.items[i]);
    for (int i = 0; i < value.count; i++)
        OG_PUSH(elaborator->arena, items, value.items[i]);
    for (int64_t i = end > begin ? end : begin; i < list.count; i++)
        OG_PUSH(elaborator->arena, items, list.items[i]);
    return og_list_datum(elaborator->arena, items.items, items.count);
}

/* If `part` is a box that has been cut from x, gives its shape and where it begins. */
static bool find_box(og_exprs *pool, const og_node *x, const og_node *part, og_shape *box,
                     const og_expr **starts)
{
    part = part != x && part->op == OG_RESHAPE ? part->operands[0] : part;
    *box = part->shape;
    for (int axis = 0; axis < x->shape.rank; axis++)
        starts[axis] = og_int(pool, 0);
    for (; part != x; part = part->operands[0]) {
        if (part->op != OG_SLICE || part->shape.rank != x->shape.rank)
            return false;
        for (int axis = 0; axis < x->shape.rank; axis++) {
            if (!og_expr_is(part->attributes.steps[axis], 1))
                return false;
            starts[axis] = og_expr_add(pool, starts[axis], part->attributes.starts[axis]);
        }
    }
    /* An empty slice may begin past the end. */
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (box->extents[axis]->min < 1)
            starts[axis] = og_expr_min(pool, starts[axis], x->shape.extents[axis]);
    return true;
}

/* As in NumPy, a value may have more axes than the part, if their extents are 1. */
static og_node *stretched(og_builder *builder, og_node *value, og_shape shape)
{
    og_shape own = value->shape;
    while (own.rank > shape.rank && og_expr_is(own.extents[0], 1))
        own = (og_shape){own.rank - 1, own.extents + 1};
    return og_build_broadcast(builder, og_build_reshape(builder, value, own), shape);
}

og_datum og_replace_part(og_elaborator *elaborator, og_datum whole, const og_datum *indices,
                         int count, og_datum value)
{
    og_builder *builder = &elaborator->builder;
    if (og_failed(whole) || og_failed(value))
        return OG_FAILED;
    if (whole.kind == OG_DATUM_LIST && count == 1 && og_is_weak(indices[0]))
        return replace_item(elaborator, whole, indices[0], value);
    if (whole.kind == OG_DATUM_LIST && count == 1 && is_known_run(indices[0]) &&
        value.kind == OG_DATUM_LIST)
        return replace_items(elaborator, whole, indices[0].items, value);
    whole.parameter = "what is indexed";
    value.parameter = "what is assigned";
    og_node *x = og_as_tensor(elaborator, whole);
    og_node *given = x ? og_as_tensor_beside(elaborator, value, x->dtype) : NULL;
    if (!given)
        return OG_FAILED;
    if (given->dtype != x->dtype)
        return og_fail(elaborator, "a part of %s cannot be given %s; write cast(..., %s)",
                       og_describe_datum(elaborator->arena, og_tensor_datum(x)),
                       og_describe_datum(elaborator->arena, value), og_dtype_name(x->dtype));
    whole = og_tensor_datum(x);
    if (count == 1 && og_is_mask(indices[0]) && given->shape.rank == 0)
        return OG_CALL(elaborator, "_fill_where", whole, indices[0], og_tensor_datum(given));

    builder->callee = "an assignment";
    og_node *part = index_tensor(elaborator, x, indices, count);
    if (!part || !(given = stretched(builder, given, part->shape)))
        return OG_FAILED;
    og_shape box;
    const og_expr *starts[OG_MAX_RANK];
    if (find_box(elaborator->exprs, x, part, &box, starts))
        return og_tensor_datum(
            og_build_update(builder, x, og_build_reshape(builder, given, box), starts));
    if (count == 1 && gathers(indices[0]) && !og_is_mask(indices[0]))
        return OG_CALL(elaborator, "_replace_rows", whole,
                       og_tensor_datum(og_as_tensor_beside(elaborator, indices[0], OG_I64)),
                       og_tensor_datum(given));
    og_datum places = og_index(elaborator, OG_CALL(elaborator, "_places", whole), indices, count);
    return OG_CALL(elaborator, "_replace_at", whole, places, og_tensor_datum(given));
}
