/* Identities of elementwise ops. Each holds for NaN, the infinities and both zeros. */
#include "passes/fold/folder.h"

#include <math.h>

static bool is_fill(const og_node *node, og_scalar value)
{
    return node->op == OG_FILL && node->attributes.value.bits == value.bits;
}

static bool is_number(const og_node *node, double value)
{
    return is_fill(node, og_scalar_from_float(node->dtype, value));
}

/* Whether `x op y` is x for every x. Adding +0.0 would turn -0.0 into +0.0. */
static bool is_right_identity(og_op op, const og_node *y)
{
    switch ((int)op) {
    case OG_ADD: return is_number(y, -0.0);
    case OG_SUB:
    case OG_OR:
    case OG_XOR:
    case OG_SHIFT_LEFT:
    case OG_SHIFT_RIGHT: return is_number(y, 0);
    case OG_MUL:
    case OG_DIV:
    case OG_FLOOR_DIV: return is_number(y, 1);
    case OG_AND: return is_fill(y, og_scalar_wrap(y->dtype, UINT64_MAX));
    case OG_MINIMUM:
    case OG_MAXIMUM: return is_fill(y, og_identity(op, y->dtype));
    default: return false;
    }
}

static bool is_symmetric(og_op op)
{
    return op == OG_ADD || op == OG_MUL || op == OG_AND || op == OG_OR || op == OG_XOR ||
           op == OG_MINIMUM || op == OG_MAXIMUM;
}

/* The operand that the node equals, which may be 0-D where the node is not. */
static og_node *unchanged_operand(const og_node *node)
{
    og_op op = node->op;
    og_node *x = node->operands[0], *y = node->operands[node->operand_count - 1];
    if (og_selects(op)) {
        if (x->op == OG_FILL)
            return node->operands[x->attributes.value.bits ? 1 : 2];
        return node->operands[1] == y ? y : NULL;
    }
    if (node->operand_count == 1) {
        bool rounds = op == OG_FLOOR || op == OG_CEIL || op == OG_TRUNC || op == OG_RINT;
        if ((op == OG_CAST || op == OG_BITCAST) && x->dtype == node->dtype)
            return x;
        if ((op == OG_NEGATIVE || op == OG_NOT) && x->op == op)
            return x->operands[0];
        return (op == OG_ABS || rounds) && x->op == op ? x : NULL;
    }
    if (is_right_identity(op, y))
        return x;
    if (is_symmetric(op) && is_right_identity(op, x))
        return y;
    bool idempotent = op == OG_MINIMUM || op == OG_MAXIMUM || op == OG_AND || op == OG_OR;
    return idempotent && x == y ? x : NULL;
}

/* For integers only: inf * 0 and inf - inf are NaN. */
static bool is_always_zero(const og_node *node)
{
    if (node->operand_count != 2 || !og_dtype_is(node->dtype, OG_BITS))
        return false;
    const og_node *x = node->operands[0], *y = node->operands[1];
    if (node->op == OG_MUL || node->op == OG_AND)
        return is_number(x, 0) || is_number(y, 0);
    return ((node->op == OG_SUB || node->op == OG_XOR) && x == y) ||
           (node->op == OG_MOD && is_number(y, 1));
}

/* Whether a cast keeps every value, and leaves it a kind of number that later casts treat alike:
 * a float saturates where an integer would wrap. */
static bool cast_is_transparent(og_dtype from, og_dtype to)
{
    if (from == OG_BOOL)
        return true;
    if (og_dtype_bytes(to) <= og_dtype_bytes(from))
        return false;
    if (og_dtype_is(from, OG_FLOATING))
        return og_dtype_is(to, OG_FLOATING);
    return og_dtype_is(to, og_dtype_is(from, OG_SIGNED) ? OG_SIGNED : OG_INTEGER);
}

static og_node *skip_inner_cast(og_folder *folder, const og_node *node)
{
    const og_node *inner = node->operands[0];
    if ((node->op != OG_CAST && node->op != OG_BITCAST) || inner->op != node->op ||
        (node->op == OG_CAST && !cast_is_transparent(inner->operands[0]->dtype, inner->dtype)))
        return NULL;
    og_node direct = *node;
    direct.operands = inner->operands;
    folder->remark = "is joined with the exact one before it";
    return og_fold_node(folder, direct);
}

/* x / 2^k -> x * 2^-k. When the dtype holds 2^-k, both round the same real number. */
static og_node *multiply_by_reciprocal(og_folder *folder, const og_node *node)
{
    if (node->op != OG_DIV || node->operands[1]->op != OG_FILL)
        return NULL;
    int exponent;
    double divisor = og_scalar_to_float(node->operands[1]->attributes.value);
    if (fabs(frexp(divisor, &exponent)) != 0.5 || isinf(1 / divisor))
        return NULL;
    og_scalar reciprocal = og_scalar_from_float(node->dtype, 1 / divisor);
    if (og_scalar_to_float(reciprocal) != 1 / divisor)
        return NULL;
    og_node *operands[] = {node->operands[0],
                           og_fold_fill(folder, reciprocal, node->operands[1]->shape)};
    folder->remark = "by a power of two is a multiplication";
    return og_fold_node(folder,
                        (og_node){OG_MUL, node->dtype, node->shape, operands, .operand_count = 2});
}

/* An operand that repeats one element becomes 0-D, so that the other rules meet one form of it. If
 * they all do, the op is done once and broadcast. */
static og_node *shrink_operands(og_folder *folder, const og_node *node)
{
    og_node *operands[3], smaller = *node;
    bool changed = false;
    smaller.operands = operands;
    smaller.shape = (og_shape){0};
    for (int i = 0; i < node->operand_count; i++) {
        og_node *x = operands[i] = node->operands[i];
        if (x->op == OG_FILL && x->shape.rank != 0)
            operands[i] = og_fold_fill(folder, x->attributes.value, (og_shape){0});
        else if (x->op == OG_BROADCAST && og_static_count(x->operands[0]->shape) == 1)
            operands[i] = og_fold_view(folder, OG_RESHAPE, x->operands[0], (og_shape){0});
        changed |= operands[i] != x;
        if (operands[i]->shape.rank != 0)
            smaller.shape = node->shape;
    }
    if (!changed)
        return NULL;
    og_node *result = og_fold_node(folder, smaller);
    return smaller.shape.rank != 0 ? result
                                   : og_fold_view(folder, OG_BROADCAST, result, node->shape);
}

og_node *og_simplify_arithmetic(og_folder *folder, const og_node *node)
{
    if (!og_is_elementwise(node->op))
        return NULL;
    og_node *simpler = shrink_operands(folder, node);
    if (simpler)
        return simpler;
    simpler = unchanged_operand(node);
    if (simpler) {
        if (simpler->shape.rank != node->shape.rank)
            simpler = og_fold_view(folder, OG_BROADCAST, simpler, node->shape);
        folder->remark = "changes nothing, and is dropped";
        return simpler;
    }
    if (is_always_zero(node)) {
        folder->remark = "is always zero";
        return og_fold_fill(folder, (og_scalar){node->dtype, 0}, node->shape);
    }
    simpler = skip_inner_cast(folder, node);
    return simpler ? simpler : multiply_by_reciprocal(folder, node);
}
