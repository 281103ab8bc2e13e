/* Reads the arguments of convolutions and pools, and writes a transposed convolution as a plain
 * one. */
#include "frontend/builtins/network.h"
#include "ir/build/composites.h"

#include <string.h>

static const og_expr *window_span(og_exprs *pool, const og_sliding *window, int axis)
{
    const og_expr *gaps = og_expr_offset(pool, window->kernel[axis], -1);
    return og_expr_offset(pool, og_expr_scale(pool, gaps, window->dilation[axis]), 1);
}

static bool read_count(og_elaborator *elaborator, og_datum value, int64_t least, int64_t *count)
{
    if (!og_as_int(elaborator, value, count))
        return false;
    return (*count >= least && *count <= INT32_MAX) ||
           og_mismatch(elaborator, value, least ? "from 1 to 2^31 - 1" : "from 0 to 2^31 - 1");
}

/* One value for all the spatial axes, or a list with one for each. */
static og_datum for_axis(og_elaborator *elaborator, og_datum value, int rank, int axis)
{
    if (value.kind != OG_DATUM_LIST)
        return value;
    if (value.count != rank) {
        const char *wanted = og_format(elaborator->arena, "one for each of %d spatial axes", rank);
        og_mismatch(elaborator, value, wanted);
        return OG_FAILED;
    }
    og_datum item = value.items[axis];
    item.parameter = value.parameter;
    return item;
}

static bool read_counts(og_elaborator *elaborator, og_datum value, int rank, int64_t least,
                        int64_t *counts)
{
    for (int axis = 0; axis < rank; axis++) {
        if (!read_count(elaborator, for_axis(elaborator, value, rank, axis), least, &counts[axis]))
            return false;
    }
    return true;
}

static bool read_explicit_padding(og_elaborator *elaborator, og_datum padding, og_sliding *window)
{
    for (int axis = 0; axis < window->rank; axis++) {
        og_datum entry = for_axis(elaborator, padding, window->rank, axis);
        bool is_pair = entry.kind == OG_DATUM_LIST && entry.count == 2;
        if (!(window->before[axis] = og_as_size(elaborator, is_pair ? entry.items[0] : entry)) ||
            !(window->after[axis] = og_as_size(elaborator, is_pair ? entry.items[1] : entry)))
            return false;
    }
    return true;
}

static bool read_padding(og_elaborator *elaborator, og_datum padding, const og_node *x,
                         og_sliding *window)
{
    og_exprs *pool = elaborator->exprs;
    if (padding.kind != OG_DATUM_STRING)
        return read_explicit_padding(elaborator, padding, window);
    if (strcmp(padding.string, "valid") == 0)
        return read_explicit_padding(elaborator, og_int_datum(0), window);
    bool lower = strcmp(padding.string, "same_lower") == 0;
    if (!lower && strcmp(padding.string, "same") != 0)
        return og_mismatch(elaborator, padding, "sizes, \"valid\", \"same\" or \"same_lower\"");
    for (int axis = 0; axis < window->rank; axis++) {
        const og_expr *last = og_expr_offset(pool, x->shape.extents[2 + axis], -1);
        const og_expr *unused = og_expr_mod(pool, last, og_int(pool, window->stride[axis]));
        const og_expr *reach = og_expr_offset(pool, window_span(pool, window, axis), -1);
        const og_expr *total = og_expr_max(pool, og_expr_sub(pool, reach, unused), og_int(pool, 0));
        const og_expr *half = og_expr_div(pool, total, og_int(pool, 2));
        window->before[axis] = lower ? og_expr_sub(pool, total, half) : half;
        window->after[axis] = og_expr_sub(pool, total, window->before[axis]);
    }
    return true;
}

/* x: [N, C, ...]. Also sets the window's rank, stride and dilation. */
static og_node *read_image(og_elaborator *elaborator, og_datum image, og_datum stride,
                           og_datum dilation, og_sliding *window)
{
    og_node *x = og_as_tensor(elaborator, image);
    if (!x)
        return NULL;
    window->rank = x->shape.rank - 2;
    if (window->rank < 1 || window->rank > OG_MAX_SPATIAL) {
        og_mismatch(elaborator, image, "[N, C, ...] with 1 to 6 spatial axes");
        return NULL;
    }
    bool ok = read_counts(elaborator, stride, window->rank, 1, window->stride) &&
              read_counts(elaborator, dilation, window->rank, 1, window->dilation);
    return ok ? x : NULL;
}

/* Also sets the window's kernel. */
static og_node *read_weight(og_elaborator *elaborator, og_datum weight, const og_node *x,
                            og_sliding *window)
{
    og_node *w = x ? og_as_tensor_beside(elaborator, weight, x->dtype) : NULL;
    if (!w)
        return NULL;
    if (w->shape.rank != x->shape.rank || w->dtype != x->dtype) {
        og_mismatch(elaborator, weight,
                    og_format(elaborator->arena, "of the dtype and rank of the input, %s",
                              og_type_text(elaborator->arena, x->dtype, x->shape)));
        return NULL;
    }
    for (int axis = 0; axis < window->rank; axis++)
        window->kernel[axis] = w->shape.extents[2 + axis];
    return w;
}

/* In the dtype that arithmetic is done in. `bias` may be NULL. */
static og_node *correlate(og_builder *builder, og_node *x, og_node *w, og_node *bias,
                          const og_sliding *window, int64_t groups)
{
    if (!x)
        return NULL;
    og_node *operands[] = {x, w, bias};
    for (int i = 0; i < OG_COUNT(operands); i++)
        operands[i] = og_build_cast(builder, operands[i], og_compute_dtype(x->dtype));
    return og_build_composite(builder,
                              (og_node){OG_CONV, .operands = operands, bias ? 3 : 2,
                                        .attributes = {.sliding = window, .groups = groups}});
}

/* Leaves NULL if there is none. */
static bool read_bias(og_elaborator *elaborator, og_datum bias, og_dtype dtype, og_node **b)
{
    *b = og_is_none(bias) ? NULL : og_as_tensor_beside(elaborator, bias, dtype);
    if (!*b)
        return og_is_none(bias);
    return ((*b)->shape.rank == 1 && (*b)->dtype == dtype) ||
           og_mismatch(elaborator, bias, "a vector of the input's dtype");
}

og_datum og_conv(og_elaborator *elaborator, const og_datum *arguments)
{
    enum { X, WEIGHT, BIAS, STRIDE, PADDING, DILATION, GROUPS };
    og_sliding window = {0};
    int64_t groups = 1;
    og_node *x =
        read_image(elaborator, arguments[X], arguments[STRIDE], arguments[DILATION], &window);
    og_node *w = read_weight(elaborator, arguments[WEIGHT], x, &window);
    og_node *bias;
    if (!w || !read_padding(elaborator, arguments[PADDING], x, &window) ||
        !read_count(elaborator, arguments[GROUPS], 1, &groups) ||
        !read_bias(elaborator, arguments[BIAS], x->dtype, &bias))
        return OG_FAILED;
    og_node *y = correlate(&elaborator->builder, x, w, bias, &window, groups);
    return og_tensor_datum(og_build_cast(&elaborator->builder, y, x->dtype));
}

/* A transposed convolution is a full one with the kernel reversed, over the input with stride - 1
 * zeros after each element. Where the stride divides the kernel, the zeros need not be multiplied:
 * each phase of the output meets its own taps, and so becomes a channel of a smaller convolution.
 */
static int64_t phases_of(const og_sliding *window, int axis)
{
    const og_expr *kernel = window->kernel[axis];
    bool divides = og_expr_is_constant(kernel) && kernel->constant % window->stride[axis] == 0;
    return divides && window->dilation[axis] == 1 ? window->stride[axis] : 1;
}

static og_node *insert_zeros(og_elaborator *elaborator, og_node *x, int axis, int64_t stride)
{
    og_builder *builder = &elaborator->builder;
    og_exprs *pool = elaborator->exprs;
    if (!x || stride == 1)
        return x;
    const og_expr *extent = x->shape.extents[axis];
    og_node *zero = og_build_number(builder, x->dtype, 0);
    og_sliding gap = {.rank = 1, .before = {og_int(pool, 0)}, .after = {og_int(pool, stride - 1)}};
    x = og_regroup(builder, x, axis, 1, (og_extents){2, {extent, og_int(pool, 1)}});
    x = og_pad_spatial(builder, x, axis + 1, &gap, zero);
    return og_regroup(builder, x, axis, 2, (og_extents){1, {og_expr_scale(pool, extent, stride)}});
}

/* [C, M / groups, kernel...] -> [groups * phases... * M / groups, C / groups, reversed taps...] */
static og_node *reverse_filters(og_elaborator *elaborator, og_node *w, const og_sliding *window,
                                const og_sliding *full, int64_t groups)
{
    og_builder *builder = &elaborator->builder;
    og_exprs *pool = elaborator->exprs;
    int rank = window->rank;
    const og_expr *depth = og_expr_div(pool, w->shape.extents[0], og_int(pool, groups));
    og_extents split = {3, {og_int(pool, groups), depth, w->shape.extents[1]}};
    og_extents joined = {2, {og_expr_scale(pool, w->shape.extents[1], groups), depth}};
    int order[OG_MAX_RANK] = {0};
    order[rank + 1] = 2;
    order[rank + 2] = 1;
    for (int axis = 0; axis < rank; axis++) {
        order[rank + 3 + axis] = split.rank;
        og_add_extent(&split, full->kernel[axis]);
        order[1 + axis] = split.rank;
        og_add_extent(&split, og_int(pool, phases_of(window, axis)));
        og_add_extent(&joined, full->kernel[axis]);
        joined.items[0] = og_expr_scale(pool, joined.items[0], phases_of(window, axis));
    }
    w = og_build_transpose(builder, og_build_reshape(builder, w, og_extents_shape(&split)), order);
    w = og_build_reshape(builder, w, og_extents_shape(&joined));
    for (int axis = 0; axis < rank; axis++)
        w = og_build_range(builder, w, 2 + axis, NULL, NULL, og_int(pool, -1));
    return w;
}

/* [N, steps..., groups * phases... * depth] -> [N, steps * phases..., groups * depth] */
static og_node *interleave_phases(og_elaborator *elaborator, og_node *y, const og_sliding *window,
                                  int64_t groups, const og_expr *depth)
{
    og_builder *builder = &elaborator->builder;
    og_exprs *pool = elaborator->exprs;
    if (!y)
        return NULL;
    int rank = window->rank, order[OG_MAX_RANK] = {0};
    og_extents split = {1, {og_int(pool, groups)}}, joined = {1, {y->shape.extents[0]}};
    for (int axis = 0; axis < rank; axis++) {
        int64_t phases = phases_of(window, axis);
        og_add_extent(&split, og_int(pool, phases));
        og_add_extent(&joined, og_expr_scale(pool, y->shape.extents[1 + axis], phases));
        order[1 + 2 * axis] = 1 + axis;
        order[2 + 2 * axis] = rank + 2 + axis;
    }
    og_add_extent(&split, depth);
    og_add_extent(&joined, og_expr_scale(pool, depth, groups));
    order[2 * rank + 1] = rank + 1;
    order[2 * rank + 2] = 2 * rank + 2;
    y = og_build_transpose(builder, og_regroup(builder, y, rank + 1, 1, split), order);
    return og_build_reshape(builder, y, og_extents_shape(&joined));
}

/* `length` elements from `start` on, with zeros where they lie outside y. */
static og_node *cut_out(og_elaborator *elaborator, og_node *y, int axis, const og_expr *start,
                        const og_expr *length)
{
    og_builder *builder = &elaborator->builder;
    og_exprs *pool = elaborator->exprs;
    const og_expr *zero = og_int(pool, 0), *starts[OG_MAX_RANK], *steps[OG_MAX_RANK];
    if (!y || !og_require(builder, og_expr_at_most(pool, zero, length),
                          "the padding leaves an extent of {}", length))
        return NULL;
    og_extents shape = {0};
    og_add_extents(&shape, y->shape, 0, y->shape.rank);
    const og_expr *beyond = og_expr_sub(pool, og_expr_add(pool, start, length), shape.items[axis]);
    og_sliding border = {.rank = 1,
                         .before = {og_expr_max(pool, og_expr_scale(pool, start, -1), zero)},
                         .after = {og_expr_max(pool, beyond, zero)}};
    for (int other = 0; other < shape.rank; other++) {
        starts[other] = other == axis ? og_expr_max(pool, start, zero) : zero;
        steps[other] = og_int(pool, 1);
    }
    shape.items[axis] = length;
    y = og_pad_spatial(builder, y, axis, &border, og_build_number(builder, y->dtype, 0));
    return og_build_slice(builder, y, starts, steps, og_extents_shape(&shape));
}

og_datum og_conv_transpose(og_elaborator *elaborator, const og_datum *arguments)
{
    enum { X, WEIGHT, BIAS, STRIDE, PADDING, OUTPUT_PADDING, DILATION, GROUPS };
    og_exprs *pool = elaborator->exprs;
    og_sliding window = {0};
    int64_t groups = 1, extra[OG_MAX_SPATIAL] = {0};
    og_node *x =
        read_image(elaborator, arguments[X], arguments[STRIDE], arguments[DILATION], &window);
    og_node *w = read_weight(elaborator, arguments[WEIGHT], x, &window);
    og_builder *builder = &elaborator->builder;
    og_node *bias;
    if (!w || !read_explicit_padding(elaborator, arguments[PADDING], &window) ||
        !read_bias(elaborator, arguments[BIAS], x->dtype, &bias) ||
        !read_counts(elaborator, arguments[OUTPUT_PADDING], window.rank, 0, extra) ||
        !read_count(elaborator, arguments[GROUPS], 1, &groups))
        return OG_FAILED;

    og_sliding full = window;
    og_node *spread = x;
    for (int axis = 0; axis < window.rank; axis++) {
        int64_t phases = phases_of(&window, axis);
        spread = insert_zeros(elaborator, spread, 2 + axis, window.stride[axis] / phases);
        full.stride[axis] = 1;
        full.kernel[axis] = og_expr_div(pool, window.kernel[axis], og_int(pool, phases));
        full.before[axis] = og_expr_offset(pool, window_span(pool, &full, axis), -1);
        full.after[axis] = full.before[axis];
    }
    og_node *filters = reverse_filters(elaborator, w, &window, &full, groups);
    og_node *y = og_move_axis(builder, correlate(builder, spread, filters, NULL, &full, groups), 1,
                              window.rank + 1);
    y = interleave_phases(elaborator, y, &window, groups, w->shape.extents[1]);
    for (int axis = 0; axis < window.rank; axis++) {
        const og_expr *gaps = og_expr_offset(pool, x->shape.extents[2 + axis], -1);
        const og_expr *reach = og_expr_add(pool, og_expr_scale(pool, gaps, window.stride[axis]),
                                           window_span(pool, &window, axis));
        const og_expr *cut = og_expr_add(pool, window.before[axis], window.after[axis]);
        y = cut_out(elaborator, y, 1 + axis, window.before[axis],
                    og_expr_offset(pool, og_expr_sub(pool, reach, cut), extra[axis]));
    }
    if (y && bias)
        y = og_build_apply(builder, OG_ADD,
                           (og_node *[]){y, og_build_cast(builder, bias, y->dtype)});
    return og_tensor_datum(
        og_move_axis(builder, og_build_cast(builder, y, x->dtype), window.rank + 1, 1));
}

/* Rounding the number of windows up adds one that overhangs the padding, unless it would begin
 * there. Gives how far it does. */
static const og_expr *overhang_of(og_exprs *pool, const og_expr *extent, const og_sliding *window,
                                  int axis)
{
    const og_expr *stride = og_int(pool, window->stride[axis]);
    const og_expr *end = og_expr_add(pool, window->before[axis], extent);
    const og_expr *room = og_expr_sub(pool, og_expr_add(pool, end, window->after[axis]),
                                      window_span(pool, window, axis));
    const og_expr *overhang = og_expr_mod(pool, og_expr_scale(pool, room, -1), stride);
    return og_expr_mul(pool, overhang, og_expr_less(pool, og_expr_add(pool, room, overhang), end));
}

og_datum og_pool_windows(og_elaborator *elaborator, const og_datum *arguments)
{
    enum { X, KERNEL, STRIDE, PADDING, DILATION, CEIL_MODE, BORDER, OVERHANG };
    og_builder *builder = &elaborator->builder;
    og_exprs *pool = elaborator->exprs;
    og_sliding window = {0};
    int64_t kernel[OG_MAX_SPATIAL] = {0};
    bool ceil_mode = false;
    og_node *x =
        read_image(elaborator, arguments[X], arguments[STRIDE], arguments[DILATION], &window);
    if (!x || !read_counts(elaborator, arguments[KERNEL], window.rank, 1, kernel) ||
        !og_as_bool(elaborator, arguments[CEIL_MODE], &ceil_mode))
        return OG_FAILED;
    for (int axis = 0; axis < window.rank; axis++)
        window.kernel[axis] = og_int(pool, kernel[axis]);
    if (!read_padding(elaborator, arguments[PADDING], x, &window))
        return OG_FAILED;

    og_node *padded = og_pad_spatial(builder, og_move_axis(builder, x, 1, window.rank + 1), 1,
                                     &window, og_as_cast(elaborator, arguments[BORDER], x->dtype));
    if (ceil_mode) {
        og_sliding beyond = {.rank = window.rank};
        for (int axis = 0; axis < window.rank; axis++) {
            beyond.before[axis] = og_int(pool, 0);
            beyond.after[axis] = overhang_of(pool, x->shape.extents[2 + axis], &window, axis);
        }
        padded = og_pad_spatial(builder, padded, 1, &beyond,
                                og_as_cast(elaborator, arguments[OVERHANG], x->dtype));
    }
    return og_tensor_datum(og_slide(builder, padded, &window));
}
