/* Each tile of 4x4 outputs is found from 6x6 inputs with 36 products for each pair of channels,
 * where it would take 144. Inputs and filters are read as polynomials, evaluated at 0, 1, -1, 2, -2
 * and infinity along each axis, multiplied, and interpolated. */
#include "passes/lower/winograd.h"

#include "ir/build/axes.h"
#include "passes/quantize/weights.h"

#include <math.h>
#include <string.h>

enum {
    TAPS = 3,
    TILE = 4,
    POINTS = TILE + TAPS - 1,
    /* With fewer channels, moving the transforms costs more than the products saved. */
    FEWEST_CHANNELS = 32,
    /* The weights grow fourfold, and have to come from a cache for enough tiles. */
    MOST_PAIRS = 128 * 128,
    SMALLEST_SIDE = 16,
};

static og_node *apply(og_builder *builder, og_op op, og_node *x, og_node *y)
{
    return og_build_apply(builder, op, (og_node *[]){x, y});
}

/* factor * x + y */
static og_node *scaled(og_builder *builder, double factor, og_node *x, og_node *y)
{
    return og_build_apply(builder, OG_FMA,
                          (og_node *[]){x, og_build_number(builder, OG_F32, factor), y});
}

/* These work on a line of a square, whose elements are `step` apart. */
typedef void line_transform(og_builder *builder, og_node **line, ptrdiff_t step);

static void evaluate(og_builder *b, og_node **line, ptrdiff_t step)
{
    og_node *d[POINTS];
    for (int i = 0; i < POINTS; i++)
        d[i] = line[i * step];
    og_node *even = scaled(b, -4, d[2], d[4]), *odd = scaled(b, -4, d[1], d[3]);
    og_node *near_even = apply(b, OG_SUB, d[4], d[2]), *near_odd = apply(b, OG_SUB, d[3], d[1]);
    line[0] = scaled(b, 4, d[0], scaled(b, -5, d[2], d[4]));
    line[step] = apply(b, OG_ADD, even, odd);
    line[2 * step] = apply(b, OG_SUB, even, odd);
    line[3 * step] = scaled(b, 2, near_odd, near_even);
    line[4 * step] = scaled(b, -2, near_odd, near_even);
    line[5 * step] = scaled(b, 4, d[1], scaled(b, -5, d[3], d[5]));
}

static void interpolate(og_builder *b, og_node **line, ptrdiff_t step)
{
    og_node *ones = apply(b, OG_ADD, line[step], line[2 * step]);
    og_node *ones_apart = apply(b, OG_SUB, line[step], line[2 * step]);
    og_node *twos = apply(b, OG_ADD, line[3 * step], line[4 * step]);
    og_node *twos_apart = apply(b, OG_SUB, line[3 * step], line[4 * step]);
    line[0] = apply(b, OG_ADD, apply(b, OG_ADD, line[0], ones), twos);
    line[step] = scaled(b, 2, twos_apart, ones_apart);
    line[2 * step] = scaled(b, 4, twos, ones);
    line[3 * step] = apply(b, OG_ADD, scaled(b, 8, twos_apart, ones_apart), line[5 * step]);
}

/* Leaves `side` by `side` results in the corner. */
static void transform(og_builder *builder, line_transform *along, og_node **square, int side)
{
    for (int column = 0; column < POINTS; column++)
        along(builder, square + column, POINTS);
    for (ptrdiff_t row = 0; row < side; row++)
        along(builder, square + row * POINTS, 1);
}

/* [M, C, 3, 3] as [36, C, M]; NULL if any is not finite. */
static og_node *evaluated_filters(og_builder *builder, const og_tensor *w)
{
    static const double at_points[POINTS][TAPS] = {{1. / 4, 0, 0},
                                                   {-1. / 6, -1. / 6, -1. / 6},
                                                   {-1. / 6, 1. / 6, -1. / 6},
                                                   {1. / 24, 1. / 12, 1. / 6},
                                                   {1. / 24, -1. / 12, 1. / 6},
                                                   {0, 0, 1}};
    int64_t filters = w->shape[0], channels = w->shape[1];
    float *values = OG_ARRAY(builder->graph->arena, float, filters *channels *POINTS *POINTS);
    for (int64_t pair = 0; pair < filters * channels; pair++) {
        float g[TAPS][TAPS];
        memcpy(g, (const char *)w->data + (pair % filters * channels + pair / filters) * sizeof g,
               sizeof g);
        for (int i = 0; i < POINTS; i++) {
            double row[TAPS];
            for (int k = 0; k < TAPS; k++)
                row[k] = at_points[i][0] * g[0][k] + at_points[i][1] * g[1][k] +
                         at_points[i][2] * g[2][k];
            for (int j = 0; j < POINTS; j++) {
                double value =
                    at_points[j][0] * row[0] + at_points[j][1] * row[1] + at_points[j][2] * row[2];
                if (!isfinite(value))
                    return NULL;
                values[(i * POINTS + j) * filters * channels + pair] = (float)value;
            }
        }
    }
    og_array array = og_array_of(
        &(og_tensor){OG_F32, 3, {(int64_t)POINTS * POINTS, channels, filters}, .data = values});
    return og_build_weight(builder, &array);
}

/* Whether a weight is f32 from the start, and so gives up no smaller form. */
static bool is_plain(const og_node *w, int depth)
{
    bool plain = w->dtype == OG_F32 && depth > 0;
    for (int i = 0; i < w->operand_count; i++)
        plain = plain && is_plain(w->operands[i], depth - 1);
    return plain;
}

static bool suits(const og_node *conv, const og_pass_options *options)
{
    enum { DEEPEST = 10 };
    const og_sliding *window = conv->attributes.sliding;
    const og_node *w = conv->operands[1];
    if (!options->optimise || options->target->cuda || options->weight_bits ||
        options->bf16_products || window->rank != 2 || conv->attributes.groups != 1 ||
        !w->is_constant || !is_plain(w, DEEPEST))
        return false;
    for (int axis = 0; axis < 2; axis++)
        if (!og_expr_is(window->kernel[axis], TAPS) || window->stride[axis] != 1 ||
            window->dilation[axis] != 1 || conv->shape.extents[2 + axis]->max < SMALLEST_SIDE ||
            w->shape.extents[axis]->constant < FEWEST_CHANNELS)
            return false;
    return w->shape.extents[0]->constant * w->shape.extents[1]->constant <= MOST_PAIRS;
}

/* Joins parts along an axis, and says that they are to be computed together. */
static og_node *stacked(og_builder *builder, og_node *const *parts, int count, int axis)
{
    og_node *stack = og_build_concat(builder, parts, count, axis);
    if (stack)
        stack->attributes.shares_work = true;
    return stack;
}

/* From [N, rows, columns, points, channels], one element for each tile. */
static og_node *point_of(og_builder *builder, og_node *x, const og_expr *const *tiles,
                         const int *starts, int step)
{
    og_exprs *pool = builder->graph->exprs;
    const og_expr *one = og_int(pool, 1), *stride = og_int(pool, step), *from[5];
    for (int axis = 0; axis < 5; axis++)
        from[axis] = og_int(pool, starts[axis]);
    const og_expr *extents[] = {x->shape.extents[0], tiles[0], tiles[1], one, x->shape.extents[4]};
    return og_build_slice(builder, x, from, (const og_expr *[]){one, stride, stride, one, one},
                          (og_shape){5, extents});
}

og_node *og_expand_by_winograd(og_builder *builder, const og_node *conv,
                               const og_pass_options *options)
{
    og_graph *graph = builder->graph;
    og_exprs *pool = graph->exprs;
    const og_array *weights =
        suits(conv, options) ? og_constant_value(&(og_constants){.graph = graph}, conv->operands[1])
                             : NULL;
    og_node *filters =
        weights ? evaluated_filters(builder, og_array_tensor(graph->arena, weights)) : NULL;
    if (!filters)
        return NULL;

    og_sliding window = *conv->attributes.sliding;
    const og_expr *tiles[2], *side = og_int(pool, TILE), *one = og_int(pool, 1),
                             *none = og_int(pool, 0);
    for (int axis = 0; axis < 2; axis++) {
        const og_expr *extent = conv->shape.extents[2 + axis];
        tiles[axis] = og_expr_ceil_div(pool, extent, side);
        window.after[axis] = og_expr_add(pool, window.after[axis],
                                         og_expr_mod(pool, og_expr_scale(pool, extent, -1), side));
    }
    og_node *x = og_pad_spatial(builder, og_move_axis(builder, conv->operands[0], 1, 3), 1, &window,
                                og_build_number(builder, OG_F32, 0));
    x = og_regroup(builder, x, 3, 0, (og_extents){1, {one}});
    og_node *square[POINTS * POINTS];
    for (int i = 0; i < OG_COUNT(square); i++)
        square[i] = point_of(builder, x, tiles, (int[]){0, i / POINTS, i % POINTS, 0, 0}, TILE);
    transform(builder, evaluate, square, POINTS);

    og_node *products = og_build_contract(
        builder,
        og_regroup(builder,
                   og_move_axis(builder, stacked(builder, square, OG_COUNT(square), 3), 3, 0), 4, 0,
                   (og_extents){1, {one}}),
        og_regroup(builder, og_move_axis(builder, filters, 1, 2), 1, 0,
                   (og_extents){3, {one, one, one}}),
        1U << 5);
    products = og_move_axis(builder, products, 0, 3);
    for (int i = 0; i < OG_COUNT(square); i++)
        square[i] = point_of(builder, products, tiles, (int[]){0, 0, 0, i, 0}, 1);
    transform(builder, interpolate, square, TILE);

    og_node *outputs[TILE * TILE];
    for (int i = 0; i < OG_COUNT(outputs); i++)
        outputs[i] = square[i / TILE * POINTS + i % TILE];
    og_node *y = og_regroup(builder, stacked(builder, outputs, OG_COUNT(outputs), 3), 3, 1,
                            (og_extents){2, {side, side}});
    y = og_regroup(
        builder, og_move_axis(builder, y, 3, 2), 1, 4,
        (og_extents){2,
                     {og_expr_scale(pool, tiles[0], TILE), og_expr_scale(pool, tiles[1], TILE)}});
    const og_expr *const *whole = conv->shape.extents;
    y = og_build_slice(builder, y, (const og_expr *[]){none, none, none, none},
                       (const og_expr *[]){one, one, one, one},
                       (og_shape){4, (const og_expr *[]){whole[0], whole[2], whole[3], whole[1]}});
    if (conv->operand_count > 2)
        y = apply(builder, OG_ADD, y, conv->operands[2]);
    OG_PUSH(graph->arena, graph->remarks,
            (og_diag){OG_SEVERITY_NOTE, conv->span, "conv is done by Winograd's F(4x4, 3x3)"});
    return og_move_axis(builder, y, 3, 1);
}
