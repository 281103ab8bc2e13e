#include "passes/quantize/trace.h"

#include <string.h>

static og_node *without_repeats(og_builder *builder, og_node *x)
{
    if (x->op != OG_BROADCAST)
        return x;
    og_extents ones = {0};
    while (ones.rank < x->shape.rank - x->operands[0]->shape.rank)
        og_add_extent(&ones, og_int(builder->graph->exprs, 1));
    return og_regroup(builder, x->operands[0], 0, 0, ones);
}

static bool varies(const og_node *x, int axis)
{
    return !og_expr_is(x->shape.extents[axis], 1);
}

bool og_find_product(og_builder *builder, const og_node *node, og_product *p)
{
    int rank = node->shape.rank;
    if ((node->op != OG_MATMUL && node->op != OG_CONTRACT) || rank == OG_MAX_RANK)
        return false;
    og_shape first = node->operands[0]->shape;
    og_node *a = without_repeats(builder, node->operands[0]);
    og_node *b = without_repeats(builder, node->operands[1]);
    *p = (og_product){{a, b}, .summed = node->attributes.axes, .right = -1};
    if (node->op == OG_MATMUL) {
        og_extents one = {1, {og_int(builder->graph->exprs, 1)}};
        p->factors[0] = og_regroup(builder, a, rank - 1, 0, one);
        p->factors[1] =
            og_regroup(builder, og_move_axis(builder, b, rank - 1, rank - 2), rank - 2, 0, one);
        p->summed = 1U << rank;
        og_add_extents(&p->domain, node->shape, 0, rank);
    }
    og_add_extents(&p->domain, first, node->op == OG_MATMUL ? rank - 1 : 0, first.rank);
    for (int axis = 0; axis < p->domain.rank; axis++) {
        bool has[] = {varies(p->factors[0], axis), varies(p->factors[1], axis)};
        bool is_long = !og_expr_is(p->domain.items[axis], 1), is_summed = p->summed >> axis & 1;
        if (p->domain.items[axis]->max == 0 || (is_summed && is_long && !(has[0] && has[1])))
            return false;
        if (is_long && !is_summed)
            p->right = has[0] == has[1] ? -1 : has[1];
    }
    return true;
}

int64_t og_most_terms(og_exprs *pool, const og_product *p)
{
    const og_expr *terms = og_int(pool, 1);
    for (int axis = 0; axis < p->domain.rank; axis++)
        if (p->summed >> axis & 1)
            terms = og_expr_mul(pool, terms, p->domain.items[axis]);
    return terms->max;
}

og_node *og_contract_like(og_builder *builder, const og_node *node, const og_product *p,
                          og_node *const *factors)
{
    return og_build_broadcast(
        builder, og_build_contract(builder, factors[0], factors[1], p->summed), node->shape);
}

og_trace og_begin_trace(og_exprs *pool, og_node *node)
{
    og_trace trace = {.node = node};
    for (int axis = 0; axis < node->shape.rank; axis++)
        trace.index[axis] = og_expr_loop(pool, axis, node->shape.extents[axis]);
    return trace;
}

static void pass_move(og_trace *trace)
{
    trace->moves[trace->move_count++] = trace->node;
    trace->node = trace->node->operands[0];
}

bool og_pass_view(og_exprs *pool, og_trace *trace)
{
    if (og_ops[trace->node->op].op_class != OG_VIEW || trace->move_count == OG_MOST_MOVES ||
        og_static_count(trace->node->shape) == 0)
        return false;
    const og_expr *index[OG_MAX_RANK] = {0};
    og_view_index(pool, trace->node, trace->index, index);
    memcpy((void *)trace->index, (const void *)index, sizeof index);
    pass_move(trace);
    return true;
}

bool og_pass_zero_pad(og_exprs *pool, og_trace *trace)
{
    const og_node *pad = trace->node;
    if (pad->op != OG_PAD || trace->move_count == OG_MOST_MOVES ||
        pad->operands[1]->op != OG_FILL ||
        og_scalar_to_float(pad->operands[1]->attributes.value) != 0)
        return false;
    for (int axis = 0; axis < pad->shape.rank; axis++)
        trace->index[axis] = og_expr_sub(pool, trace->index[axis], pad->attributes.starts[axis]);
    trace->is_padded = true;
    pass_move(trace);
    return true;
}

og_node *og_replay_moves(og_builder *builder, const og_trace *trace, og_node *x, og_node *filler)
{
    for (int i = trace->move_count - 1; i >= 0; i--) {
        og_node move = *trace->moves[i], *operands[] = {x, filler};
        move.dtype = x->dtype;
        move.operands = operands;
        move.name = NULL;
        x = og_graph_add(builder->graph, &move);
    }
    return x;
}

og_parameter og_parameter_at(og_exprs *pool, const og_trace *trace, int operand)
{
    og_trace own = *trace;
    own.node = trace->node->operands[operand];
    own.move_count = 0;
    while (og_pass_view(pool, &own))
        ;
    assert(own.node);
    bool is_single = og_static_count(own.node->shape) == 1;
    return (og_parameter){own.node, is_single ? og_int(pool, 0)
                                              : og_flatten(pool, own.node->shape, own.index)};
}

og_node *og_spread_parameter(og_builder *builder, og_parameter parameter, og_shape shape)
{
    og_exprs *pool = builder->graph->exprs;
    const og_expr *extents[OG_MAX_RANK] = {0}, *index[OG_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        extents[axis] =
            parameter.position->loops >> axis & 1 ? shape.extents[axis] : og_int(pool, 1);
        index[axis] = og_expr_loop(pool, axis, extents[axis]);
    }
    og_shape compact = {shape.rank, extents};
    if (og_flatten(pool, compact, index) != parameter.position ||
        og_element_count(pool, compact) != og_element_count(pool, parameter.node->shape))
        return NULL;
    return og_build_reshape(builder, parameter.node, compact);
}

/* Takes one operand of the node as a parameter, and goes on to the other. */
static bool pass_parameter(og_exprs *pool, og_trace *trace, int operand, og_parameter *parameter)
{
    og_node *other = trace->node->operands[1 - operand];
    *parameter = og_parameter_at(pool, trace, operand);
    assert(other && parameter->node);
    bool passes = other->shape.rank == trace->node->shape.rank &&
                  (!trace->is_padded || og_static_count(parameter->node->shape) == 1);
    trace->node = other;
    return passes;
}

static bool find_integers(og_exprs *pool, og_quantized *q)
{
    og_trace *trace = &q->trace;
    for (;;) {
        const og_node *node = trace->node;
        if (og_pass_view(pool, trace) || (!q->zero.node && og_pass_zero_pad(pool, trace)))
            continue;
        if (node->op == OG_MUL && node->dtype == OG_F32 && !q->scale.node && !q->zero.node) {
            og_quantized swapped = *q;
            if (pass_parameter(pool, trace, 1, &q->scale) && find_integers(pool, q))
                return true;
            *q = swapped;
            return pass_parameter(pool, trace, 0, &q->scale) && find_integers(pool, q);
        }
        if (node->op == OG_SUB && !q->zero.node) {
            if (!pass_parameter(pool, trace, 1, &q->zero))
                return false;
            continue;
        }
        if (node->op != OG_CAST)
            return false;
        trace->node = node->operands[0];
        if (trace->node->dtype != OG_I32)
            return og_is_byte(trace->node->dtype);
    }
}

bool og_find_quantized(og_exprs *pool, og_node *node, og_quantized *found)
{
    *found = (og_quantized){.trace = og_begin_trace(pool, node)};
    return (node->dtype == OG_F32 || node->dtype == OG_I32) && find_integers(pool, found);
}
