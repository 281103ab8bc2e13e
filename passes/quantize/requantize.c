/* What lies between two quantised tensors is often not worth doing in floats as it is written. */
#include "passes/quantize/quantize.h"

#include <math.h>

/* With more, taking the zero points off together would lose a visible part of a step. */
enum { MOST_STEPS_PER_STEP = 64 };

static bool is_total(const og_quantizer *quantizer, const og_node *node)
{
    return og_map_find_at(&quantizer->totals, node) != NULL;
}

/* Nothing, with its least above its greatest, if the node cannot be evaluated. */
static og_range range_of(og_quantizer *quantizer, const og_node *node)
{
    const og_array *value = og_constant_value(&quantizer->constants, node);
    return value ? og_range_of(value, 0) : (og_range){1, 0, false};
}

static void pass_to_arithmetic(og_exprs *pool, og_trace *trace)
{
    while (trace->node->op != OG_BROADCAST && og_pass_view(pool, trace))
        ;
}

/* If the trace is at `op` with a constant second operand, takes that and goes on to the first. */
static og_node *take_constant(og_builder *builder, og_trace *trace, og_op op, og_shape shape)
{
    og_exprs *pool = builder->graph->exprs;
    pass_to_arithmetic(pool, trace);
    if (trace->node->op != op || trace->node->operands[0]->shape.rank != trace->node->shape.rank)
        return NULL;
    og_parameter parameter = og_parameter_at(pool, trace, 1);
    og_node *spread =
        parameter.node->is_constant ? og_spread_parameter(builder, parameter, shape) : NULL;
    if (spread)
        trace->node = trace->node->operands[0];
    return spread;
}

/* rint((total * scale + bias) / step) as one multiplication and addition. `fold` makes a product of
 * a division by a power of two. */
static og_node *rescale_once(og_quantizer *quantizer, og_builder *builder, const og_node *rounding)
{
    og_shape shape = rounding->shape;
    og_trace trace = og_begin_trace(builder->graph->exprs, rounding->operands[0]);
    pass_to_arithmetic(builder->graph->exprs, &trace);
    og_op op = trace.node->op == OG_DIV ? OG_DIV : OG_MUL;
    og_node *step = take_constant(builder, &trace, op, shape);
    og_node *bias = take_constant(builder, &trace, OG_ADD, shape);
    og_node *scale = take_constant(builder, &trace, OG_MUL, shape);
    if (!scale || !is_total(quantizer, trace.node))
        return NULL;
    og_node *operands[] = {og_replay_moves(builder, &trace, trace.node, NULL), scale, bias};
    for (int i = 1; step && i < 3 && operands[i]; i++) {
        operands[i] = og_build_binary(builder, op, operands[i], step);
        og_range ratios = range_of(quantizer, operands[i]);
        if (isinf(ratios.least) || isinf(ratios.greatest))
            return NULL;
    }
    og_node *steps = og_build_apply(builder, bias ? OG_FMA : OG_MUL, operands);
    return og_build_apply(builder, OG_RINT, &steps);
}

/* One scale and one zero point for a whole tensor. */
typedef struct {
    og_dtype dtype;
    double scale, zero;
} grid;

/* NaN unless the node is one constant. */
static double single_value(og_quantizer *quantizer, const og_node *node)
{
    while (og_ops[node->op].op_class == OG_VIEW)
        node = node->operands[0];
    if (og_static_count(node->shape) != 1)
        return NAN;
    og_range range = range_of(quantizer, node);
    return range.least == range.greatest ? range.least : NAN;
}

static og_node *nearest(og_builder *builder, grid g, double x)
{
    return og_build_number(builder, g.dtype, rintf((float)x / (float)g.scale) + g.zero);
}

/* rint((a + b) / step), for two tensors that each have one scale and zero point, as two fmas. */
static og_node *add_once(og_quantizer *quantizer, og_builder *builder, const og_node *rounding)
{
    og_node *x = rounding->operands[0];
    double step = 1, offset = 0, ratios[2];
    if (x->op == OG_DIV || x->op == OG_MUL) {
        step = single_value(quantizer, x->operands[1]);
        step = x->op == OG_DIV ? step : 1 / step;
        x = x->operands[0];
    }
    if (x->op != OG_ADD || x->dtype != OG_F32 || x->shape.rank != rounding->shape.rank)
        return NULL;
    og_quantized q[2];
    for (int i = 0; i < 2; i++) {
        if (!og_find_quantized(builder->graph->exprs, x->operands[i], &q[i]) ||
            q[i].trace.is_padded)
            return NULL;
        ratios[i] =
            (float)((q[i].scale.node ? single_value(quantizer, q[i].scale.node) : 1) / step);
        offset -= q[i].zero.node ? ratios[i] * single_value(quantizer, q[i].zero.node) : 0;
    }
    if (!q[0].scale.node && !q[1].scale.node) /* a sum of plain integers, which is exact */
        return NULL;
    if (!(fabs(ratios[0]) + fabs(ratios[1]) + fabs(offset) / UINT8_MAX < MOST_STEPS_PER_STEP))
        return NULL;
    og_node *sum = og_build_number(builder, OG_F32, offset);
    for (int i = 0; i < 2; i++) {
        og_node *integers = og_replay_moves(builder, &q[i].trace, q[i].trace.node, NULL);
        og_node *terms[] = {og_build_cast(builder, integers, OG_F32),
                            og_build_number(builder, OG_F32, ratios[i]), sum};
        sum = og_build_apply(builder, OG_FMA, terms);
    }
    return og_build_apply(builder, OG_RINT, &sum);
}

/* x on the grid, if x only moves values of that grid about or takes their greatest; else NULL. */
static og_node *on_grid(og_quantizer *quantizer, og_builder *builder, og_node *x, grid g, int depth)
{
    og_quantized q;
    if (og_ops[x->op].op_class != OG_VIEW && x->op != OG_PAD &&
        og_find_quantized(builder->graph->exprs, x, &q)) {
        bool is_same = q.trace.node->dtype == g.dtype &&
                       (q.scale.node ? single_value(quantizer, q.scale.node) : 1) == g.scale &&
                       (q.zero.node ? single_value(quantizer, q.zero.node) : 0) == g.zero;
        return is_same ? og_replay_moves(builder, &q.trace, q.trace.node, nearest(builder, g, 0))
                       : NULL;
    }
    double filler = x->op == OG_PAD ? single_value(quantizer, x->operands[1]) : 0;
    bool moves = og_ops[x->op].op_class == OG_VIEW || (x->op == OG_PAD && !isnan(filler)) ||
                 (x->op == OG_REDUCE && x->attributes.combine == OG_MAXIMUM);
    og_node *inner = moves && depth < OG_MOST_MOVES
                         ? on_grid(quantizer, builder, x->operands[0], g, depth + 1)
                         : NULL;
    og_trace one_move = {.moves = {x}, .move_count = 1};
    return inner ? og_replay_moves(builder, &one_move, inner, nearest(builder, g, filler)) : NULL;
}

/* Quantising what was dequantised with the same parameters gives the integers back. */
static og_node *keep_integers(og_quantizer *quantizer, og_builder *builder, const og_node *cast)
{
    grid g = {cast->dtype, 1, 0};
    og_node *x = cast->operands[0];
    if (x->op == OG_ADD) {
        g.zero = single_value(quantizer, x->operands[1]);
        x = x->operands[0];
    }
    if (x->op != OG_RINT || x->dtype != OG_F32 || g.zero != floor(g.zero) ||
        fabs(g.zero) > UINT8_MAX)
        return NULL;
    x = x->operands[0];
    if (x->op == OG_DIV || x->op == OG_MUL) {
        g.scale = single_value(quantizer, x->operands[1]);
        g.scale = x->op == OG_DIV ? g.scale : 1 / g.scale;
        x = x->operands[0];
    }
    bool is_ordinary = g.scale > 0x1p-100 && g.scale < 0x1p100;
    return is_ordinary && x->shape.rank == cast->shape.rank ? on_grid(quantizer, builder, x, g, 0)
                                                            : NULL;
}

static og_node *quantize_sum(og_quantizer *quantizer, og_builder *builder, const og_node *cast)
{
    og_node *steps = cast->operands[0], *rounding = og_rounding_of(cast);
    og_node *sum = add_once(quantizer, builder, rounding);
    if (sum && steps != rounding)
        sum = og_build_binary(builder, OG_ADD, sum, steps->operands[1]);
    return sum ? og_build_cast(builder, sum, cast->dtype) : NULL;
}

og_node *og_requantize(og_quantizer *quantizer, og_builder *builder, const og_node *node)
{
    if (node->op == OG_RINT)
        return rescale_once(quantizer, builder, node);
    if (!og_rounding_of(node))
        return NULL;
    og_node *kept = keep_integers(quantizer, builder, node);
    return kept ? kept : quantize_sum(quantizer, builder, node);
}
