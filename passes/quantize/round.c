/* Gives up precision where a flag has asked for that. The factors are rewritten as a quantised
 * model would have them, and the later steps take it from there. */
#include "passes/quantize/quantize.h"

#include <float.h>

enum {
    FEWEST_TERMS = 32, /* in a shorter sum, rounding the activations costs more than it saves */
    SMALLEST_TABLE =
        65536,  /* elements; a smaller one is more likely a function than an embedding */
    BLOCK = 32, /* of 4-bit weights */
};

static og_node *number(og_builder *builder, double value)
{
    return og_build_number(builder, OG_F32, value);
}

static og_node *unary(og_builder *builder, og_op op, og_node *x)
{
    return og_build_apply(builder, op, &x);
}

static og_node *dequantized(og_builder *builder, og_node *integers, og_node *zero, og_node *scale)
{
    og_node *steps = og_build_cast(builder, integers, OG_F32);
    return og_build_binary(builder, OG_MUL,
                           zero ? og_build_binary(builder, OG_SUB, steps, zero) : steps, scale);
}

/* Even if it has been narrowed to f16 or bf16 since. */
static bool is_quantized(og_exprs *pool, og_node *x)
{
    og_node *wide = x;
    while (og_ops[wide->op].op_class == OG_VIEW ||
           (wide->op == OG_CAST && og_dtype_is(wide->operands[0]->dtype, OG_FLOATING)))
        wide = wide->operands[0];
    og_quantized found;
    return og_find_quantized(pool, x, &found) || og_find_quantized(pool, wide, &found);
}

/* A weight, rounded in blocks of consecutive elements. NULL if it cannot be. */
static og_node *rounded_weight(og_quantizer *quantizer, og_builder *builder, og_node *x,
                               int64_t block, int bits)
{
    if (is_quantized(builder->graph->exprs, x))
        return NULL;
    const og_array *floats =
        og_constant_value(&quantizer->constants, og_build_cast(builder, x, OG_F32));
    og_array integers, scales;
    if (!floats ||
        !og_round_weights(builder->graph->arena, floats, block, bits, &integers, &scales))
        return NULL;
    og_node *zero = bits == 8 ? NULL : number(builder, 8);
    og_node *rounded =
        dequantized(builder, og_build_weight(builder, &integers), zero,
                    og_build_cast(builder, og_build_weight(builder, &scales), OG_F32));
    return og_build_reshape(builder, rounded, x->shape);
}

/* Combines along `axes`, which are left with an extent of 1. */
static og_node *extreme(og_builder *builder, og_op op, og_node *x, og_axis_set axes)
{
    og_extents kept = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        og_add_extent(&kept,
                      axes >> axis & 1 ? og_int(builder->graph->exprs, 1) : x->shape.extents[axis]);
    og_node *found =
        og_build_binary(builder, op, og_build_reduce(builder, op, x, axes), number(builder, 0));
    return og_build_reshape(builder, found, og_extents_shape(&kept));
}

/* x in steps of `scale`; or 0 if that is subnormal, when its reciprocal might not be finite. */
static og_node *in_steps(og_builder *builder, og_node *x, og_node *scale)
{
    og_node *is_empty = og_build_binary(builder, OG_LESS, scale, number(builder, FLT_MIN));
    og_node *choices[] = {is_empty, scale,
                          og_build_binary(builder, OG_DIV, number(builder, 1), scale)};
    return unary(builder, OG_RINT,
                 og_build_binary(builder, OG_MUL, x, og_build_apply(builder, OG_WHERE, choices)));
}

static og_node *on_256_steps(og_builder *builder, og_node *x, og_axis_set axes)
{
    og_node *least = extreme(builder, OG_MINIMUM, x, axes);
    og_node *width = og_build_binary(builder, OG_SUB, extreme(builder, OG_MAXIMUM, x, axes), least);
    og_node *scale = og_build_binary(builder, OG_DIV, width, number(builder, UINT8_MAX));
    og_node *zero =
        og_build_cast(builder, in_steps(builder, unary(builder, OG_NEGATIVE, least), scale), OG_U8);
    zero = og_build_cast(builder, zero, OG_F32);
    og_node *steps = og_build_binary(builder, OG_ADD, in_steps(builder, x, scale), zero);
    return dequantized(builder, og_build_cast(builder, steps, OG_U8), zero, scale);
}

/* False if a reshape has made one axis of the images and their windows, or a slice picks images.
 * A convolution's `groups` divide the channels of one image. */
static bool keeps_images_apart(const og_trace *trace, og_axis_set summed, og_axis_set groups)
{
    og_axis_set windowed = 0;
    for (int i = trace->move_count - 1; i >= 0 && trace->moves[i]->op == OG_WINDOW; i--)
        windowed |= 1U << trace->moves[i]->attributes.axis;
    for (int axis = 0; axis < trace->node->shape.rank; axis++) {
        const og_expr *index = trace->index[axis];
        bool is_channel = (index->loops & summed) && !(index->loops & ~(summed | groups));
        if (index->kind != OG_EXPR_LOOP && !is_channel && !(windowed >> axis & 1) &&
            !og_expr_is(trace->node->shape.extents[axis], 1))
            return false;
    }
    return true;
}

/* Each row gets a range of its own. Windows overlap, so there it is each image that does. */
static og_node *rounded_by_rows(og_builder *builder, og_node *x, og_shape weight,
                                og_axis_set summed)
{
    og_exprs *pool = builder->graph->exprs;
    og_axis_set groups = 0;
    for (int axis = 0; axis < weight.rank; axis++)
        groups |= og_expr_is(weight.extents[axis], 1) ? 0 : 1U << axis;
    og_trace trace = og_begin_trace(pool, x), ahead = trace;
    while (og_pass_view(pool, &ahead))
        if (ahead.moves[ahead.move_count - 1]->op == OG_WINDOW &&
            keeps_images_apart(&ahead, summed, groups))
            trace = ahead;
    og_axis_set axes = 0;
    for (int axis = 0; axis < trace.node->shape.rank; axis++)
        if (trace.index[axis]->kind != OG_EXPR_LOOP || (trace.index[axis]->loops & summed))
            axes |= 1U << axis;
    og_node *rounded = on_256_steps(builder, og_build_cast(builder, trace.node, OG_F32), axes);
    return og_replay_moves(builder, &trace, rounded, NULL);
}

static og_node *rounded_by_blocks(og_builder *builder, og_node *x)
{
    og_exprs *pool = builder->graph->exprs;
    int last = x->shape.rank - 1;
    const og_expr *block = og_int(pool, BLOCK);
    og_extents parts = {2, {og_expr_div(pool, x->shape.extents[last], block), block}};
    og_node *blocks = og_regroup(builder, og_build_cast(builder, x, OG_F32), last, 1, parts);
    og_node *peak = extreme(builder, OG_MAXIMUM, unary(builder, OG_ABS, blocks), 2U << last);
    og_node *scale = og_build_binary(builder, OG_DIV, peak, number(builder, INT8_MAX));
    og_node *integers = og_build_cast(builder, in_steps(builder, blocks, scale), OG_I8);
    return og_build_reshape(builder, dequantized(builder, integers, NULL, scale), x->shape);
}

/* The same product, with the summed axes last. */
static void sum_last(og_builder *builder, og_product *p)
{
    int rank = p->domain.rank, order[OG_MAX_RANK], next = 0;
    for (og_axis_set last = 0; last < 2; last++)
        for (int axis = 0; axis < rank; axis++)
            if ((p->summed >> axis & 1) == last)
                order[next++] = axis;
    for (int i = 0; i < 2; i++)
        p->factors[i] = og_build_transpose(builder, p->factors[i], order);
    p->summed = (1U << rank) - (1U << (rank - __builtin_popcount(p->summed)));
}

static og_node *quantize_product(og_quantizer *quantizer, og_builder *builder, const og_node *node,
                                 og_product p)
{
    int64_t terms = og_most_terms(builder->graph->exprs, &p);
    int weight = p.factors[1]->is_constant, last = p.domain.rank - 1;
    if (p.factors[0]->is_constant == p.factors[1]->is_constant || terms < FEWEST_TERMS ||
        terms > OG_LONGEST_INTEGER_SUM || p.domain.rank == OG_MAX_RANK)
        return NULL;
    sum_last(builder, &p);
    assert(last >= 0);
    bool in_blocks =
        quantizer->options->weight_bits == 4 && p.summed == 1U << last && terms % BLOCK == 0;
    og_node *factors[2], *x = p.factors[1 - weight];
    factors[weight] = rounded_weight(quantizer, builder, p.factors[weight],
                                     in_blocks ? BLOCK : terms, in_blocks ? 4 : 8);
    if (!factors[weight])
        return NULL;
    factors[1 - weight] = in_blocks ? rounded_by_blocks(builder, x)
                                    : rounded_by_rows(builder, x, factors[weight]->shape, p.summed);
    og_remark(builder->graph, builder->span,
              in_blocks ? "this product's weights are rounded to 4 bits"
                        : "this product's weights are rounded to 8 bits");
    return og_build_cast(builder, og_contract_like(builder, node, &p, factors), node->dtype);
}

static og_node *quantize_table(og_quantizer *quantizer, og_builder *builder, const og_node *gather)
{
    og_node *table = gather->operands[0];
    if (!table->is_constant || table->shape.rank != 2 || gather->attributes.axis != 0 ||
        og_static_count(table->shape) < SMALLEST_TABLE ||
        table->shape.extents[1]->constant < FEWEST_TERMS)
        return NULL;
    table = rounded_weight(quantizer, builder, table, table->shape.extents[1]->constant, 8);
    if (!table)
        return NULL;
    og_remark(builder->graph, builder->span, "this table is rounded to 8 bits");
    og_node rows = *gather, *operands[] = {table, gather->operands[1]};
    rows.dtype = OG_F32;
    rows.operands = operands;
    return og_build_cast(builder, og_graph_add(builder->graph, &rows), gather->dtype);
}

static og_node *in_bf16(og_builder *builder, og_node *x)
{
    og_exprs *pool = builder->graph->exprs;
    og_trace trace = og_begin_trace(pool, x);
    while (og_pass_view(pool, &trace) || og_pass_zero_pad(pool, &trace))
        ;
    x = og_replay_moves(builder, &trace, og_build_cast(builder, trace.node, OG_BF16),
                        og_build_number(builder, OG_BF16, 0));
    return og_build_cast(builder, x, OG_F32);
}

static og_node *bf16_product(og_builder *builder, const og_node *node, og_product p)
{
    og_quantized q;
    for (int i = 0; i < 2; i++)
        if (og_find_quantized(builder->graph->exprs, p.factors[i], &q))
            return NULL;
    og_node *factors[] = {in_bf16(builder, p.factors[0]), in_bf16(builder, p.factors[1])};
    return og_contract_like(builder, node, &p, factors);
}

og_node *og_round_factors(og_quantizer *quantizer, og_builder *builder, const og_node *node)
{
    const og_pass_options *options = quantizer->options;
    if (og_compute_dtype(node->dtype) != OG_F32 || node->is_constant)
        return NULL;
    if (node->op == OG_GATHER)
        return options->weight_bits ? quantize_table(quantizer, builder, node) : NULL;
    /* A depthwise convolution has few weights, and no instruction to gain from. */
    og_product product;
    if (!og_find_product(builder, node, &product) || product.right < 0)
        return NULL;
    og_node *quantized =
        options->weight_bits ? quantize_product(quantizer, builder, node, product) : NULL;
    if (quantized || !options->bf16_products || node->dtype != OG_F32)
        return quantized;
    return bf16_product(builder, node, product);
}
