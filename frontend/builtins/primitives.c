/* Primitives that dumps show, and that the prelude hides behind friendlier ops. */
#include "frontend/builtins/builtins.h"

#include <inttypes.h>

enum { MAX_STREAM = (1 << 28) - 1, MAX_DRAW = 15 };

static bool as_int_within(og_elaborator *elaborator, og_datum value, int64_t low, int64_t high,
                          int64_t *result)
{
    return og_as_int(elaborator, value, result) &&
           ((*result >= low && *result <= high) ||
            og_mismatch(elaborator, value,
                        og_format(elaborator->arena, "from %" PRId64 " to %" PRId64, low, high)));
}

static og_datum size(og_elaborator *elaborator, const og_datum *arguments)
{
    const og_expr *expr = arguments[0].kind == OG_DATUM_CONDITION
                              ? arguments[0].size
                              : og_as_size(elaborator, arguments[0]);
    return og_tensor_datum(expr ? og_build_size(&elaborator->builder, expr) : NULL);
}

static og_datum iota(og_elaborator *elaborator, const og_datum *arguments)
{
    const og_expr *length = og_as_size(elaborator, arguments[0]);
    return length && og_require_shape(&elaborator->builder, (og_shape){1, &length})
               ? og_tensor_datum(og_build_iota(&elaborator->builder, length))
               : OG_FAILED;
}

static bool is_seed(og_elaborator *elaborator, og_datum seed)
{
    return (seed.kind == OG_DATUM_LITERAL && og_dtype_is(seed.scalar.dtype, OG_INTEGER)) ||
           og_mismatch(elaborator, seed, "an integer known at compile time");
}

static og_datum new_stream(og_elaborator *elaborator, const og_datum *arguments)
{
    if (!is_seed(elaborator, arguments[0]))
        return OG_FAILED;
    return og_int_datum(arguments[0].scalar.bits ? 0 : ++elaborator->streams);
}

static og_datum trip_numbers(og_elaborator *elaborator, const og_datum *arguments)
{
    (void)arguments;
    OG_LIST(og_datum) numbers = {0};
    for (const og_trip *trip = elaborator->trip; trip; trip = trip->outer)
        OG_PUSH(elaborator->arena, numbers, trip->number);
    return og_list_datum(elaborator->arena, numbers.items, numbers.count);
}

static og_datum random_bits(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *positions = og_as_tensor(elaborator, arguments[0]);
    og_datum given =
        og_is_none(arguments[2]) ? new_stream(elaborator, &arguments[1]) : arguments[2];
    int64_t stream, draw;
    if (og_failed(given) || !is_seed(elaborator, arguments[1]) ||
        !as_int_within(elaborator, given, 0, MAX_STREAM, &stream) ||
        !as_int_within(elaborator, arguments[3], 0, MAX_DRAW, &draw))
        return OG_FAILED;
    /* A random op added to a dump must not share a stream with one that is already there. */
    if (stream > elaborator->streams)
        elaborator->streams = (uint32_t)stream;
    og_random random = {arguments[1].scalar.bits, (uint32_t)stream, (uint32_t)draw};
    return og_tensor_datum(og_build_random(&elaborator->builder, positions, random));
}

/* The builder trusts its caller to stay within the operand, and here that caller is the user. */
static bool require_within(og_elaborator *elaborator, const og_expr *start, const og_expr *step,
                           const og_expr *length, const og_expr *extent,
                           const og_expr *is_inhabited)
{
    og_exprs *exprs = elaborator->exprs;
    const og_expr *last =
        og_expr_add(exprs, start, og_expr_mul(exprs, step, og_expr_offset(exprs, length, -1)));
    const og_expr *ends[] = {start, last}, *zero = og_int(exprs, 0);
    for (int i = 0; i < OG_COUNT(ends); i++) {
        const og_expr *is_within = og_expr_min(exprs, og_expr_at_most(exprs, zero, ends[i]),
                                               og_expr_less(exprs, ends[i], extent));
        if (!og_require(&elaborator->builder, og_expr_at_most(exprs, is_inhabited, is_within),
                        "slice_view reaches element {} of an axis of extent {}", ends[i], extent))
            return false;
    }
    return true;
}

static og_datum slice_view(og_elaborator *elaborator, const og_datum *arguments)
{
    og_exprs *exprs = elaborator->exprs;
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_shape starts, steps, shape;
    if (!x || !og_as_index(elaborator, arguments[1], x->shape.rank, &starts) ||
        !og_as_index(elaborator, arguments[2], x->shape.rank, &steps) ||
        !og_as_index(elaborator, arguments[3], x->shape.rank, &shape) ||
        !og_require_shape(&elaborator->builder, shape))
        return OG_FAILED;
    for (int axis = 0; axis < shape.rank; axis++) {
        const og_expr *length = shape.extents[axis], *extent = x->shape.extents[axis];
        bool is_whole = og_expr_is(starts.extents[axis], 0) && og_expr_is(steps.extents[axis], 1) &&
                        og_known_equal(elaborator->builder.graph, length, extent);
        if (!is_whole &&
            !require_within(elaborator, starts.extents[axis], steps.extents[axis], length, extent,
                            og_expr_less(exprs, og_int(exprs, 0), length)))
            return OG_FAILED;
    }
    return og_tensor_datum(
        og_build_slice(&elaborator->builder, x, starts.extents, steps.extents, shape));
}

static og_datum window(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    const og_expr *length = og_as_size(elaborator, arguments[2]);
    int axis;
    int64_t step, dilation;
    if (!x || !length || !og_as_axis(elaborator, arguments[1], x->shape.rank, &axis) ||
        !as_int_within(elaborator, arguments[3], 1, INT32_MAX, &step) ||
        !as_int_within(elaborator, arguments[4], 1, INT32_MAX, &dilation))
        return OG_FAILED;
    return og_tensor_datum(og_build_window(&elaborator->builder, x, axis, length, step, dilation));
}

static og_datum contract(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *nodes[2];
    og_axis_set axes;
    if (!og_as_tensors(elaborator, arguments, 2, nodes))
        return OG_FAILED;
    int rank = nodes[nodes[1]->shape.rank > nodes[0]->shape.rank]->shape.rank;
    return og_as_axes(elaborator, arguments[2], rank, &axes)
               ? og_tensor_datum(og_build_contract(&elaborator->builder, nodes[0], nodes[1], axes))
               : OG_FAILED;
}

static og_datum scatter(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *nodes[2], *indices = og_as_tensor_beside(elaborator, arguments[1], OG_I64);
    og_op combine;
    if (!og_as_tensors(elaborator, (og_datum[]){arguments[0], arguments[2]}, 2, nodes) ||
        !og_as_combiner(elaborator, arguments[3], true, &combine))
        return OG_FAILED;
    return og_tensor_datum(
        og_build_scatter(&elaborator->builder, combine, nodes[0], indices, nodes[1]));
}

static og_datum sort_keys(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *keys = og_as_tensor(elaborator, arguments[0]);
    return og_tensor_datum(og_build_sort(&elaborator->builder, keys));
}

static og_datum compress_rows(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x[3];
    for (int i = 0; i < OG_COUNT(x); i++)
        x[i] = og_as_tensor(elaborator, arguments[i]);
    return og_tensor_datum(og_build_compress(&elaborator->builder, x[0], x[1], x[2],
                                             og_as_size(elaborator, arguments[3])));
}

static og_datum top_indices(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *keys = og_as_tensor(elaborator, arguments[0]);
    const og_expr *k = og_as_size(elaborator, arguments[1]);
    return og_tensor_datum(k ? og_build_top_indices(&elaborator->builder, keys, k) : NULL);
}

const og_builtin og_primitive_builtins[] = {
    {"compress_rows", "x, mask, starts, length", compress_rows, NULL},
    {"contract", "x, y, axes", contract, NULL},
    {"iota", "length", iota, NULL},
    {"random_bits", "positions, seed=0, stream=None, draw=0", random_bits, NULL},
    {"scatter", "x, indices, updates, combine=\"replace\"", scatter,
     "Combines `updates[i]` into `x[indices[i]]`, for each i in order, with \"replace\", \"add\", "
     "\"mul\", \"minimum\" or \"maximum\"."},
    {"size", "value", size, NULL},
    {"slice_view", "x, starts, steps, shape", slice_view, NULL},
    {"sort_keys", "keys", sort_keys, NULL},
    {"top_indices", "keys, k", top_indices, NULL},
    {"window", "x, axis, length, step=1, dilation=1", window, NULL},
    /* Of the loops around the call, innermost first. */
    {"_trip_numbers", "", trip_numbers, NULL},
    /* The stream of one random op, whose draws all share it. */
    {"_stream", "seed", new_stream, NULL},
    {0},
};
