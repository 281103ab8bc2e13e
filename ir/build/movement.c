/* The type rules of views and of the ops that move elements. */
#include "ir/build/private.h"

#include <inttypes.h>

typedef struct exprs {
    const og_expr *at[OG_MAX_RANK];
} exprs;

static exprs repeated(og_builder *builder, int64_t value)
{
    exprs all;
    const og_expr *constant = og_int(builder->graph->exprs, value);
    for (int axis = 0; axis < OG_MAX_RANK; axis++)
        all.at[axis] = constant;
    return all;
}

static exprs extents_of(const og_node *x)
{
    exprs extents = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        extents.at[axis] = x->shape.extents[axis];
    return extents;
}

static og_node *finish_view(og_builder *builder, og_op op, og_node *x, og_shape shape,
                            og_attributes attributes)
{
    return og_finish(builder, (og_node){op, x->dtype, shape, &x, 1, .attributes = attributes});
}

og_node *og_build_reshape(og_builder *builder, og_node *x, og_shape shape)
{
    og_graph *graph = builder->graph;
    if (!x || og_same_shape(x->shape, shape))
        return x;
    if (!og_require_shape(builder, shape))
        return NULL;
    const og_expr *before = og_element_count(graph->exprs, x->shape);
    const og_expr *after = og_element_count(graph->exprs, shape);
    const char *callee = og_callee(builder, OG_RESHAPE);
    if (og_exprs_take_overflow(graph->exprs))
        return og_refuse(builder, "%s is too large: its element count overflows 64 bits",
                         og_type_text(graph->arena, x->dtype, shape));
    if (og_expr_is(og_expr_equal(graph->exprs, before, after), 0)) {
        og_refuse(builder, "%s cannot turn %s, of %s elements, into %s, of %s", callee,
                  og_type_of(builder, x), og_expr_text(graph->arena, before),
                  og_type_text(graph->arena, x->dtype, shape), og_expr_text(graph->arena, after));
        og_note_origin(builder, x);
        return NULL;
    }
    if (before != after &&
        !og_require_equal(builder, before, after,
                          og_format(graph->arena, "%s cannot turn {} elements into {}", callee)))
        return NULL;
    return finish_view(builder, OG_RESHAPE, x, shape, (og_attributes){0});
}

og_node *og_build_transpose(og_builder *builder, og_node *x, const int *order)
{
    if (!x)
        return NULL;
    exprs extents;
    og_axis_set seen = 0;
    bool moves = false;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!og_has_axis(builder, OG_TRANSPOSE, x, order[axis]))
            return NULL;
        if (seen >> order[axis] & 1)
            return og_refuse(builder, "%s needs every axis once, but axis %d is given twice",
                             og_callee(builder, OG_TRANSPOSE), order[axis]);
        seen |= 1U << order[axis];
        moves |= order[axis] != axis;
        extents.at[axis] = x->shape.extents[order[axis]];
    }
    return moves ? finish_view(builder, OG_TRANSPOSE, x, (og_shape){x->shape.rank, extents.at},
                               (og_attributes){.order = order})
                 : x;
}

og_node *og_build_slice(og_builder *builder, og_node *x, const og_expr *const *starts,
                        const og_expr *const *steps, og_shape shape)
{
    if (!x || !og_require_shape(builder, shape))
        return NULL;
    bool whole = og_same_shape(x->shape, shape);
    for (int axis = 0; axis < shape.rank; axis++)
        whole = whole && og_expr_is(starts[axis], 0) && og_expr_is(steps[axis], 1);
    return whole ? x
                 : finish_view(builder, OG_SLICE, x, shape,
                               (og_attributes){.starts = starts, .steps = steps});
}

og_node *og_build_as_shape(og_builder *builder, og_node *x, og_shape shape)
{
    if (!x || og_same_shape(x->shape, shape))
        return x;
    /* A slice, unlike a reshape, is known to leave each axis its index. */
    exprs starts = repeated(builder, 0), steps = repeated(builder, 1);
    return og_build_slice(builder, x, starts.at, steps.at, shape);
}

/* Numbers up to this can be added to any real extent without overflow. */
static const int64_t modest = (int64_t)1 << 40;

/* Brings a bound or a step that may be near the limits of i64 to within n + 1 of zero, where it
 * means the same. */
static const og_expr *tame(og_exprs *pool, const og_expr *value, const og_expr *n)
{
    bool is_size = value->min >= 0 && !og_expr_is_constant(value);
    if (value->max > modest && !is_size)
        value = og_expr_min(pool, value, og_expr_offset(pool, n, 1));
    if (value->min < -modest)
        value = og_expr_max(pool, value, og_expr_sub(pool, og_int(pool, -1), n));
    return value;
}

/* Counts a negative bound from the end, and clamps on one side only: past the other side the slice
 * is empty anyway, and leaving that clamp out makes x[1:] and x[:-1] equally long. */
static const og_expr *resolve(og_exprs *pool, const og_expr *bound, const og_expr *n,
                              const og_expr *least, const og_expr *most)
{
    const og_expr *negative = og_expr_less(pool, bound, og_int(pool, 0));
    bound = tame(pool, bound, n);
    bound = og_expr_add(pool, bound, og_expr_mul(pool, negative, n));
    return least ? og_expr_max(pool, bound, least) : og_expr_min(pool, bound, most);
}

typedef struct run {
    const og_expr *start, *distance;
} run;

static run run_forward(og_exprs *pool, const og_expr *n, const og_expr *start, const og_expr *end)
{
    start = start ? resolve(pool, start, n, og_int(pool, 0), NULL) : og_int(pool, 0);
    end = end ? resolve(pool, end, n, NULL, n) : n;
    return (run){start, og_expr_sub(pool, end, start)};
}

static run run_backward(og_exprs *pool, const og_expr *n, const og_expr *start, const og_expr *end)
{
    const og_expr *last = og_expr_offset(pool, n, -1);
    start = start ? resolve(pool, start, n, NULL, last) : last;
    end = end ? resolve(pool, end, n, og_int(pool, -1), NULL) : og_int(pool, -1);
    return (run){start, og_expr_sub(pool, start, end)};
}

/* How far a step goes. Only the last part depends on the extent, so slices can share the rest. */
static const og_expr *stride_of(og_exprs *pool, const og_expr *step, const og_expr *n)
{
    if (step->min >= 0)
        return og_expr_max(pool, tame(pool, step, n), og_int(pool, 1));
    step = og_expr_max(pool, step, og_int(pool, -INT64_MAX / 2));
    step = og_expr_min(pool, step, og_int(pool, INT64_MAX / 2));
    const og_expr *size = og_expr_max(pool, step, og_expr_scale(pool, step, -1));
    size = og_expr_max(pool, size, og_int(pool, 1));
    return size->max > modest ? og_expr_min(pool, size, og_expr_offset(pool, n, 1)) : size;
}

og_node *og_build_range(og_builder *builder, og_node *x, int axis, const og_expr *start,
                        const og_expr *end, const og_expr *step)
{
    og_exprs *pool = builder->graph->exprs;
    const og_expr *zero = og_int(pool, 0), *one = og_int(pool, 1);
    if (!x || !og_has_axis(builder, OG_SLICE, x, axis))
        return NULL;
    const og_expr **given[] = {&start, &end, &step};
    for (int i = 0; i < OG_COUNT(given); i++)
        if (*given[i] && !(*given[i] = og_exact_size(builder, *given[i])))
            return NULL;
    step = step ? step : one;
    if (!og_require(builder, og_expr_sub(pool, one, og_expr_equal(pool, step, zero)),
                    "a slice's step cannot be 0"))
        return NULL;
    const og_expr *n = x->shape.extents[axis], *backward = og_expr_less(pool, step, zero);
    run up = og_expr_is(backward, 1) ? (run){0} : run_forward(pool, n, start, end);
    run down = og_expr_is(backward, 0) ? (run){0} : run_backward(pool, n, start, end);
    const og_expr *distance = og_expr_select(pool, backward, down.distance, up.distance);
    const og_expr *stride = stride_of(pool, step, n);
    step = og_expr_mul(pool, og_expr_offset(pool, og_expr_scale(pool, backward, -2), 1), stride);

    exprs starts = repeated(builder, 0), steps = repeated(builder, 1), extents = extents_of(x);
    extents.at[axis] = og_expr_max(pool, og_expr_ceil_div(pool, distance, stride), zero);
    extents.at[axis] = og_abbreviate(builder, extents.at[axis]);
    if (!extents.at[axis])
        return NULL;
    if (extents.at[axis]->max > 0)
        starts.at[axis] = og_expr_select(pool, backward, down.start, up.start);
    if (extents.at[axis]->max > 1)
        steps.at[axis] = step;
    return og_build_slice(builder, x, starts.at, steps.at, (og_shape){x->shape.rank, extents.at});
}

og_node *og_build_window(og_builder *builder, og_node *x, int axis, const og_expr *length,
                         int64_t step, int64_t dilation)
{
    og_exprs *pool = builder->graph->exprs;
    if (!x || !length || !og_has_axis(builder, OG_WINDOW, x, axis) ||
        !og_rank_fits(builder, x->shape.rank + 1))
        return NULL;
    if (step < 1 || dilation < 1 || step > modest || dilation > modest)
        return og_refuse(builder,
                         "%s needs a step and a dilation from 1 to 2^40, but got %" PRId64
                         " and %" PRId64,
                         og_callee(builder, OG_WINDOW), step, dilation);
    const og_expr *n = x->shape.extents[axis];
    const og_expr *reach = og_expr_scale(pool, og_expr_offset(pool, length, -1), dilation);
    const og_expr *span = og_expr_offset(pool, reach, 1);
    if (!og_require(builder, og_expr_less(pool, og_int(pool, 0), length),
                    "a window needs a positive length, but got {}", length) ||
        !og_require(builder, og_expr_less(pool, reach, og_expr_offset(pool, n, step)),
                    "a window that spans {} does not fit in an extent of {}", span, n))
        return NULL;
    exprs extents = extents_of(x);
    extents.at[axis] =
        og_expr_offset(pool, og_expr_div(pool, og_expr_sub(pool, n, span), og_int(pool, step)), 1);
    og_expr_assume(pool, extents.at[axis], 0, INT64_MAX);
    extents.at[x->shape.rank] = length;
    return finish_view(builder, OG_WINDOW, x, (og_shape){x->shape.rank + 1, extents.at},
                       (og_attributes){.axis = axis, .step = step, .dilation = dilation});
}

static bool require_not_negative(og_builder *builder, const og_expr *value, const char *message)
{
    og_exprs *pool = builder->graph->exprs;
    return value &&
           og_require(builder, og_expr_less(pool, og_int(pool, -1), value), message, value);
}

og_node *og_build_pad(og_builder *builder, og_node *x, const og_expr *const *before,
                      const og_expr *const *after, og_node *value)
{
    og_exprs *pool = builder->graph->exprs;
    if (!x || !value || !og_same_dtype(builder, OG_PAD, x, value))
        return NULL;
    if (value->shape.rank != 0)
        return og_refuse(builder, "%s needs a 0-D value to pad with, but %s is %s",
                         og_callee(builder, OG_PAD), og_subject(builder, value, "this one"),
                         og_type_of(builder, value));
    exprs extents = extents_of(x);
    og_shape shape = {x->shape.rank, extents.at};
    const char *message = "padding cannot be negative, but got {}";
    for (int axis = 0; axis < shape.rank; axis++) {
        if (!require_not_negative(builder, before[axis], message) ||
            !require_not_negative(builder, after[axis], message))
            return NULL;
        extents.at[axis] =
            og_expr_add(pool, extents.at[axis], og_expr_add(pool, before[axis], after[axis]));
    }
    if (og_same_shape(shape, x->shape))
        return x;
    return og_finish(builder, (og_node){OG_PAD, x->dtype, shape, (og_node *[]){x, value}, 2,
                                        .attributes.starts = before});
}

static bool same_rank(og_builder *builder, og_op op, const og_node *a, const og_node *b)
{
    if (a->shape.rank == b->shape.rank)
        return true;
    og_refuse(builder, "%s needs equal ranks, but %s is %s and %s is %s", og_callee(builder, op),
              og_subject(builder, a, "one operand"), og_type_of(builder, a),
              og_subject(builder, b, "the other"), og_type_of(builder, b));
    og_note_origin(builder, a);
    og_note_origin(builder, b);
    return false;
}

og_node *og_build_concat(og_builder *builder, og_node *const *parts, int count, int axis)
{
    og_graph *graph = builder->graph;
    if (count < 1)
        return og_refuse(builder, "%s needs at least one tensor", og_callee(builder, OG_CONCAT));
    for (int i = 0; i < count; i++)
        if (!parts[i])
            return NULL;
    const og_node *first = parts[0];
    if (!og_has_axis(builder, OG_CONCAT, first, axis))
        return NULL;
    exprs extents = extents_of(first);
    og_shape shape = {first->shape.rank, extents.at};
    og_node **operands = OG_ARRAY(graph->arena, og_node *, count);
    const og_expr *total = og_int(graph->exprs, 0);
    for (int i = 0; i < count; i++) {
        if (!og_same_dtype(builder, OG_CONCAT, first, parts[i]) ||
            !same_rank(builder, OG_CONCAT, first, parts[i]))
            return NULL;
        for (int other = 0; other < shape.rank; other++)
            if (other != axis && !og_match_axes(builder, OG_CONCAT, "equal extents on other axes",
                                                first, other, parts[i], other))
                return NULL;
        extents.at[axis] = parts[i]->shape.extents[axis];
        total = og_expr_add(graph->exprs, total, extents.at[axis]);
        operands[i] = og_build_as_shape(builder, parts[i], shape);
        if (!operands[i])
            return NULL;
    }
    extents.at[axis] = total;
    return count == 1 ? operands[0]
                      : og_finish(builder, (og_node){OG_CONCAT, first->dtype, shape, operands,
                                                     count, .attributes.axis = axis});
}

og_node *og_build_update(og_builder *builder, og_node *x, og_node *region,
                         const og_expr *const *starts)
{
    og_exprs *pool = builder->graph->exprs;
    if (!x || !region || !og_same_dtype(builder, OG_UPDATE, x, region) ||
        !same_rank(builder, OG_UPDATE, x, region))
        return NULL;
    const char *message = "a region of extent {} at {} is out of range for an extent of {}";
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const og_expr *start = starts[axis], *length = region->shape.extents[axis];
        const og_expr *n = x->shape.extents[axis];
        if (!start ||
            !og_require(builder, og_expr_less(pool, og_int(pool, -1), start), message, length,
                        start, n) ||
            !og_require(builder, og_expr_at_most(pool, start, og_expr_sub(pool, n, length)),
                        message, length, start, n))
            return NULL;
    }
    return og_build_update_in_range(builder, x, region, starts);
}

og_node *og_build_update_in_range(og_builder *builder, og_node *x, og_node *region,
                                  const og_expr *const *starts)
{
    if (x->shape.rank == 0)
        return region;
    return og_finish(builder, (og_node){OG_UPDATE, x->dtype, x->shape, (og_node *[]){x, region}, 2,
                                        .attributes.starts = starts});
}

og_node *og_build_indices(og_builder *builder, og_op op, og_node *indices)
{
    if (!og_dtype_is(indices->dtype, OG_INTEGER)) {
        og_refuse(builder, "%s needs integer indices, but %s is %s", og_callee(builder, op),
                  og_subject(builder, indices, "the index"), og_type_of(builder, indices));
        og_note_origin(builder, indices);
        return NULL;
    }
    if (indices->dtype == OG_U64) { /* a huge one must not wrap round to a valid negative one */
        og_node *limit = og_build_fill(builder, (og_scalar){OG_U64, INT64_MAX}, (og_shape){0});
        indices = og_build_apply(builder, OG_MINIMUM, (og_node *[]){indices, limit});
    }
    return og_build_cast(builder, indices, OG_I64);
}

og_node *og_build_gather(og_builder *builder, og_node *x, og_node *indices, int axis)
{
    if (!x || !indices || !og_has_axis(builder, OG_GATHER, x, axis) ||
        !og_rank_fits(builder, x->shape.rank - 1 + indices->shape.rank))
        return NULL;
    indices = og_build_indices(builder, OG_GATHER, indices);
    if (!indices)
        return NULL;
    exprs extents;
    int rank = 0;
    for (int own = 0; own < x->shape.rank; own++) {
        if (own != axis)
            extents.at[rank++] = x->shape.extents[own];
        for (int i = 0; own == axis && i < indices->shape.rank; i++)
            extents.at[rank++] = indices->shape.extents[i];
    }
    return og_finish(builder, (og_node){OG_GATHER,
                                        x->dtype,
                                        {rank, extents.at},
                                        (og_node *[]){x, indices},
                                        2,
                                        .attributes.axis = axis});
}
