/* Each tile of 4x4 outputs is found from 6x6 inputs with 36 products for each pair of channels,
 * where it would take 144; or each of 2x2 from 4x4 with 16, for 36. Inputs and filters are read as
 * polynomials, evaluated at a few points along each axis, multiplied, and interpolated. */
#include "passes/lower/winograd.h"

#include "ir/build/axes.h"
#include "passes/quantize/weights.h"

#include <math.h>
#include <string.h>

enum {
    TAPS = 3,
    MOST_POINTS = 6,
    /* With fewer channels, moving the transforms costs more than the products saved. */
    FEWEST_CHANNELS = 16,
    FEWEST_PAIRS = 32 * 32,
};

/* factor * x + y */
static og_node *scaled(og_builder *builder, double factor, og_node *x, og_node *y)
{
    return og_build_apply(builder, OG_FMA,
                          (og_node *[]){x, og_build_number(builder, OG_F32, factor), y});
}

/* These work on a line of a square, whose elements are `step` apart. */
typedef void line_transform(og_builder *builder, og_node **line, ptrdiff_t step);

/* At 0, 1, -1, 2, -2 and infinity. */
static void evaluate_6(og_builder *b, og_node **line, ptrdiff_t step)
{
    og_node *d[6];
    for (int i = 0; i < OG_COUNT(d); i++)
        d[i] = line[i * step];
    og_node *even = scaled(b, -4, d[2], d[4]), *odd = scaled(b, -4, d[1], d[3]);
    og_node *near_even = og_build_binary(b, OG_SUB, d[4], d[2]),
            *near_odd = og_build_binary(b, OG_SUB, d[3], d[1]);
    line[0] = scaled(b, 4, d[0], scaled(b, -5, d[2], d[4]));
    line[step] = og_build_binary(b, OG_ADD, even, odd);
    line[2 * step] = og_build_binary(b, OG_SUB, even, odd);
    line[3 * step] = scaled(b, 2, near_odd, near_even);
    line[4 * step] = scaled(b, -2, near_odd, near_even);
    line[5 * step] = scaled(b, 4, d[1], scaled(b, -5, d[3], d[5]));
}

static void interpolate_6(og_builder *b, og_node **line, ptrdiff_t step)
{
    og_node *ones = og_build_binary(b, OG_ADD, line[step], line[2 * step]);
    og_node *ones_apart = og_build_binary(b, OG_SUB, line[step], line[2 * step]);
    og_node *twos = og_build_binary(b, OG_ADD, line[3 * step], line[4 * step]);
    og_node *twos_apart = og_build_binary(b, OG_SUB, line[3 * step], line[4 * step]);
    line[0] = og_build_binary(b, OG_ADD, og_build_binary(b, OG_ADD, line[0], ones), twos);
    line[step] = scaled(b, 2, twos_apart, ones_apart);
    line[2 * step] = scaled(b, 4, twos, ones);
    line[3 * step] =
        og_build_binary(b, OG_ADD, scaled(b, 8, twos_apart, ones_apart), line[5 * step]);
}

/* At 0, 1, -1 and infinity. */
static void evaluate_4(og_builder *b, og_node **line, ptrdiff_t step)
{
    og_node *d[] = {line[0], line[step], line[2 * step], line[3 * step]};
    line[0] = og_build_binary(b, OG_SUB, d[0], d[2]);
    line[step] = og_build_binary(b, OG_ADD, d[1], d[2]);
    line[2 * step] = og_build_binary(b, OG_SUB, d[2], d[1]);
    line[3 * step] = og_build_binary(b, OG_SUB, d[3], d[1]);
}

static void interpolate_4(og_builder *b, og_node **line, ptrdiff_t step)
{
    line[0] =
        og_build_binary(b, OG_ADD, og_build_binary(b, OG_ADD, line[0], line[step]), line[2 * step]);
    line[step] = og_build_binary(b, OG_ADD, og_build_binary(b, OG_SUB, line[step], line[2 * step]),
                                 line[3 * step]);
}

typedef struct {
    int tile, points; /* along each axis */
    /* The weights grow, and have to come from a cache or else serve enough tiles. */
    int64_t most_pairs;
    int smallest_side, side_for_any_pairs;
    line_transform *evaluate, *interpolate;
    double filter_at[MOST_POINTS][TAPS];
} algorithm;

/* The first that suits is taken. */
/* clang-format off */
static const algorithm algorithms[] = {
    {4, 6, 128L * 128, 16, 28, evaluate_6, interpolate_6,
     {{1. / 4, 0, 0}, {-1. / 6, -1. / 6, -1. / 6}, {-1. / 6, 1. / 6, -1. / 6},
      {1. / 24, 1. / 12, 1. / 6}, {1. / 24, -1. / 12, 1. / 6}, {0, 0, 1}}},
    {2, 4, 512L * 512, 7, 14, evaluate_4, interpolate_4,
     {{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}}},
};
/* clang-format on */

/* Leaves `side` by `side` results in the corner. */
static void transform(og_builder *builder, line_transform *along, og_node **square, int points,
                      int side)
{
    for (int column = 0; column < points; column++)
        along(builder, square + column, points);
    for (ptrdiff_t row = 0; row < side; row++)
        along(builder, square + row * points, 1);
}

/* [M, C, 3, 3] as [points * points, C, M]; NULL if any is not finite. */
static og_node *evaluated_filters(og_builder *builder, const algorithm *a, const og_tensor *w)
{
    const double(*at_points)[TAPS] = a->filter_at;
    int64_t filters = w->shape[0], channels = w->shape[1];
    float *values =
        OG_ARRAY(builder->graph->arena, float, filters *channels * a->points * a->points);
    for (int64_t pair = 0; pair < filters * channels; pair++) {
        float g[TAPS][TAPS];
        memcpy(g, (const char *)w->data + (pair % filters * channels + pair / filters) * sizeof g,
               sizeof g);
        for (int i = 0; i < a->points; i++) {
            double row[TAPS];
            for (int k = 0; k < TAPS; k++)
                row[k] = at_points[i][0] * g[0][k] + at_points[i][1] * g[1][k] +
                         at_points[i][2] * g[2][k];
            for (int j = 0; j < a->points; j++) {
                double value =
                    at_points[j][0] * row[0] + at_points[j][1] * row[1] + at_points[j][2] * row[2];
                if (!isfinite((float)value))
                    return NULL;
                values[(i * a->points + j) * filters * channels + pair] = (float)value;
            }
        }
    }
    og_array array = og_array_of(&(og_tensor){
        OG_F32, 3, {(int64_t)a->points * a->points, channels, filters}, .data = values});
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

static const algorithm *choose_algorithm(og_exprs *pool, const og_node *conv,
                                         const og_pass_options *options)
{
    enum { DEEPEST = 10 };
    const og_sliding *window = conv->attributes.sliding;
    const og_node *w = conv->operands[1];
    if (!options->optimise || options->target->cuda || options->weight_bits ||
        options->bf16_products || window->rank != 2 || conv->attributes.groups != 1 ||
        !w->is_constant || !is_plain(w, DEEPEST))
        return NULL;
    for (int axis = 0; axis < 2; axis++)
        if (!og_expr_is(window->kernel[axis], TAPS) || window->stride[axis] != 1 ||
            window->dilation[axis] != 1 || w->shape.extents[axis]->constant < FEWEST_CHANNELS)
            return NULL;
    int64_t pairs = w->shape.extents[0]->constant * w->shape.extents[1]->constant;
    const og_expr *side = og_expr_min(pool, conv->shape.extents[2], conv->shape.extents[3]);
    for (const algorithm *a = algorithms; a < algorithms + OG_COUNT(algorithms); a++)
        if (pairs >= FEWEST_PAIRS && side->max >= a->smallest_side &&
            (pairs <= a->most_pairs || side->min >= a->side_for_any_pairs))
            return a;
    return NULL;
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
    const algorithm *a = choose_algorithm(pool, conv, options);
    const og_array *weights =
        a ? og_constant_value(&(og_constants){.graph = graph}, conv->operands[1]) : NULL;
    og_node *filters =
        weights ? evaluated_filters(builder, a, og_array_tensor(graph->arena, weights)) : NULL;
    if (!filters)
        return NULL;

    og_sliding window = *conv->attributes.sliding;
    const og_expr *tiles[2], *side = og_int(pool, a->tile), *one = og_int(pool, 1),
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
    og_node *square[MOST_POINTS * MOST_POINTS] = {0};
    int points = a->points * a->points, outputs = a->tile * a->tile;
    for (int i = 0; i < points; i++)
        square[i] =
            point_of(builder, x, tiles, (int[]){0, i / a->points, i % a->points, 0, 0}, a->tile);
    transform(builder, a->evaluate, square, a->points, a->points);

    og_node *products = og_build_contract(
        builder,
        og_regroup(builder, og_move_axis(builder, stacked(builder, square, points, 3), 3, 0), 4, 0,
                   (og_extents){1, {one}}),
        og_regroup(builder, og_move_axis(builder, filters, 1, 2), 1, 0,
                   (og_extents){3, {one, one, one}}),
        1U << 5);
    products = og_move_axis(builder, products, 0, 3);
    for (int i = 0; i < points; i++)
        square[i] = point_of(builder, products, tiles, (int[]){0, 0, 0, i, 0}, 1);
    transform(builder, a->interpolate, square, a->points, a->tile);

    for (int i = 0; i < outputs; i++)
        square[i] = square[i / a->tile * a->points + i % a->tile];
    og_node *y = og_regroup(builder, stacked(builder, square, outputs, 3), 3, 1,
                            (og_extents){2, {side, side}});
    y = og_regroup(
        builder, og_move_axis(builder, y, 3, 2), 1, 4,
        (og_extents){
            2, {og_expr_scale(pool, tiles[0], a->tile), og_expr_scale(pool, tiles[1], a->tile)}});
    const og_expr *const *whole = conv->shape.extents;
    y = og_build_slice(builder, y, (const og_expr *[]){none, none, none, none},
                       (const og_expr *[]){one, one, one, one},
                       (og_shape){4, (const og_expr *[]){whole[0], whole[2], whole[3], whole[1]}});
    if (conv->operand_count > 2)
        y = og_build_binary(builder, OG_ADD, y, conv->operands[2]);
    og_remark(
        graph, conv->span,
        og_format(graph->arena, "conv is done by Winograd's F(%dx%d, 3x3)", a->tile, a->tile));
    return og_move_axis(builder, y, 3, 1);
}
