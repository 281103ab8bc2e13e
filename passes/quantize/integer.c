/* Multiplies quantised tensors as integers. Over K terms,
 *
 *     sum((a - y) * (b - z)) = sum(a * b) - y * sum(b) - z * (sum(a) - K * y)
 *
 * so the product itself needs only the bytes, and the scales are applied to its result. */
#include "passes/quantize/quantize.h"

enum { LONGEST_EXACT_IN_FLOATS = (1 << 24) / (2 * 255 * 255), MOST_WEIGHTS_IN_FLOATS = 8192 };

/* A factor, with its parameters in the shape of a result that may repeat them. */
typedef struct {
    og_trace trace;
    og_node *zero;  /* of the integers' dtype */
    og_node *scale; /* or NULL */
    og_node *bytes; /* in the shape of the factor */
} factor;

static og_node *without_summed_axes(og_builder *builder, og_node *x, og_axis_set summed)
{
    og_extents kept = {0};
    for (int axis = 0; x && axis < x->shape.rank; axis++)
        if (!(summed >> axis & 1))
            og_add_extent(&kept, x->shape.extents[axis]);
    return x ? og_build_reshape(builder, x, og_extents_shape(&kept)) : NULL;
}

static bool fits(og_quantizer *quantizer, const og_node *zero, og_dtype dtype)
{
    if (zero->op == OG_CAST && zero->operands[0]->dtype == dtype)
        return true;
    const og_array *value = og_constant_value(&quantizer->constants, zero);
    og_range range = value ? og_range_of(value, UINT8_MAX) : (og_range){0};
    int least = dtype == OG_I8 ? INT8_MIN : 0;
    return range.is_whole && range.least >= least && range.greatest <= least + UINT8_MAX;
}

/* NULL unless it is the same for all the terms of a sum. */
static og_node *for_each_sum(og_builder *builder, og_parameter parameter, const og_node *x,
                             og_axis_set summed)
{
    if (parameter.position->loops & summed)
        return NULL;
    return without_summed_axes(builder, og_spread_parameter(builder, parameter, x->shape), summed);
}

static bool find_factor(og_quantizer *quantizer, og_builder *builder, og_node *x,
                        og_axis_set summed, factor *f)
{
    og_quantized q;
    if (!og_find_quantized(builder->graph->exprs, x, &q))
        return false;
    og_dtype dtype = q.trace.node->dtype;
    *f = (factor){q.trace, .zero = og_build_number(builder, dtype, 0)};
    if (q.zero.node) {
        if (!fits(quantizer, q.zero.node, dtype))
            return false;
        bool is_cast = q.zero.node->op == OG_CAST && q.zero.node->operands[0]->dtype == dtype;
        q.zero.node =
            is_cast ? q.zero.node->operands[0] : og_build_cast(builder, q.zero.node, dtype);
        f->zero = for_each_sum(builder, q.zero, x, summed);
    }
    f->scale = q.scale.node ? for_each_sum(builder, q.scale, x, summed) : NULL;
    /* A pad has one value, and any zero point under one is single. */
    return f->zero && (f->scale || !q.scale.node);
}

/* Adds or takes off 128, which changes no difference of two of them. */
static og_node *with_sign(og_builder *builder, og_node *x, og_dtype dtype)
{
    if (x->dtype == dtype)
        return x;
    og_node *top_bit = og_build_fill(builder, (og_scalar){x->dtype, 0x80}, (og_shape){0});
    return og_build_bitcast(builder, og_build_binary(builder, OG_XOR, x, top_bit), dtype);
}

static void move_bytes(og_quantizer *quantizer, og_builder *builder, factor *f, og_dtype dtype,
                       og_axis_set summed)
{
    og_node *bytes = with_sign(builder, f->trace.node, dtype);
    f->zero = with_sign(builder, f->zero, dtype);
    og_node *filler = f->trace.is_padded ? og_build_reshape(builder, f->zero, (og_shape){0}) : NULL;
    f->bytes = og_replay_moves(builder, &f->trace, bytes, filler);
    /* In the order of the sum, a convolution's loops can be merged into one that fills words. */
    bool is_laid_out = bytes->op == OG_DATA && __builtin_popcount(summed) == 1;
    const og_array *weight =
        is_laid_out ? NULL : og_constant_value(&quantizer->constants, f->bytes);
    f->bytes = weight ? og_build_weight(builder, weight) : f->bytes;
}

/* x86's instructions want one factor unsigned, and Arm's neither. The result is the same. */
static og_dtype dtype_for(const og_target *target, const og_product *product, int which,
                          og_dtype own)
{
    if (product->right < 0 || target->cuda)
        return own;
    return which == product->right || target->architecture == OG_AARCH64 ? OG_I8 : OG_U8;
}

static bool is_zero(og_quantizer *quantizer, const og_node *x)
{
    const og_array *value = og_constant_value(&quantizer->constants, x);
    og_range range = value ? og_range_of(value, 0) : (og_range){0};
    return value && range.least == 0 && range.greatest == 0;
}

static og_node *sum_of(og_quantizer *quantizer, og_builder *builder, og_node *bytes,
                       og_axis_set summed)
{
    const og_array *weight = og_constant_value(&quantizer->constants, bytes);
    if (!weight)
        return og_build_reduce(builder, OG_ADD, og_build_cast(builder, bytes, OG_I32), summed);
    og_array sums = og_sum_bytes(builder->graph->arena, weight, summed);
    return without_summed_axes(builder, og_build_weight(builder, &sums), summed);
}

static og_node *term_count(og_builder *builder, const og_product *product)
{
    og_exprs *pool = builder->graph->exprs;
    const og_expr *count = og_int(pool, 1);
    for (int axis = 0; axis < product->domain.rank; axis++)
        if (product->summed >> axis & 1)
            count = og_expr_mul(pool, count, product->domain.items[axis]);
    return og_build_cast(builder, og_build_size(builder, count), OG_I32);
}

static og_node *less_zero_points(og_quantizer *quantizer, og_builder *builder, og_node *total,
                                 const og_product *product, const factor *f)
{
    og_dtype dtype = total->dtype;
    og_node *earlier_zero = NULL;
    for (int i = 0; i < 2; i++) {
        if (is_zero(quantizer, f[i].zero))
            continue;
        og_node *zero = og_build_cast(builder, f[i].zero, OG_I32);
        og_node *other = sum_of(quantizer, builder, f[1 - i].bytes, product->summed);
        if (earlier_zero)
            other = og_build_binary(
                builder, OG_SUB, other,
                og_build_binary(builder, OG_MUL, term_count(builder, product), earlier_zero));
        total = og_build_binary(
            builder, OG_SUB, total,
            og_build_cast(builder, og_build_binary(builder, OG_MUL, zero, other), dtype));
        earlier_zero = zero;
    }
    return total;
}

static og_node *widened(og_quantizer *quantizer, og_builder *builder, og_node *bytes,
                        og_dtype dtype)
{
    og_node *wide = og_build_cast(builder, bytes, dtype);
    bool is_small = dtype == OG_F32 && og_static_count(bytes->shape) <= MOST_WEIGHTS_IN_FLOATS;
    const og_array *weight = is_small ? og_constant_value(&quantizer->constants, wide) : NULL;
    return weight ? og_build_weight(builder, weight) : wide;
}

og_node *og_multiply_integers(og_quantizer *quantizer, og_builder *builder, const og_node *node)
{
    og_product product;
    factor f[2];
    bool is_float = node->dtype == OG_F32;
    if ((!is_float && node->dtype != OG_I32) || !og_find_product(builder, node, &product) ||
        !find_factor(quantizer, builder, product.factors[0], product.summed, &f[0]) ||
        !find_factor(quantizer, builder, product.factors[1], product.summed, &f[1]))
        return NULL;
    int64_t terms = og_most_terms(builder->graph->exprs, &product);
    if (is_float && terms > OG_LONGEST_INTEGER_SUM) {
        og_remark(builder->graph, builder->span,
                  "this product stays in f32, since its sums might be too long for an i32");
        return NULL;
    }

    /* A depthwise convolution has no instruction for bytes, and f32 is as exact for a short sum. */
    bool in_floats = product.right < 0 && terms <= LONGEST_EXACT_IN_FLOATS;
    og_node *wide[2];
    for (int i = 0; i < 2; i++) {
        move_bytes(quantizer, builder, &f[i],
                   dtype_for(quantizer->options->target, &product, i, f[i].zero->dtype),
                   product.summed);
        wide[i] = widened(quantizer, builder, f[i].bytes, in_floats ? OG_F32 : OG_I32);
    }
    og_node *total = og_contract_like(builder, node, &product, wide);
    total = less_zero_points(quantizer, builder, total, &product, f);
    if (!total || !is_float)
        return og_build_cast(builder, total, OG_I32);

    og_remark(builder->graph, builder->span,
              "this product is done on the quantised integers, and then scaled");
    og_node *result = og_build_cast(builder, total, OG_F32);
    og_node *scale = f[0].scale && f[1].scale
                         ? og_build_binary(builder, OG_MUL, f[0].scale, f[1].scale)
                     : f[0].scale ? f[0].scale
                                  : f[1].scale;
    if (!scale)
        return result;
    *og_map_slot_at(&quantizer->totals, result) = result;
    return og_build_binary(builder, OG_MUL, result, scale);
}
