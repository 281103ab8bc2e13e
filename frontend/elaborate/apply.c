/* Elementwise primitives on the language's values.
 *
 * Beside a tensor, a weak value takes its dtype. Among themselves, weak values compute in i64 or
 * f64, and stay weak: as literals where all are, else as size expressions, else as 0-D nodes. */
#include "frontend/elaborate/elaborate.h"
#include "frontend/syntax/bounds.h"
#include "ir/eval/eval.h"

#include <assert.h>

enum { MAX_OPERANDS = 3 };

__extension__ typedef __int128 wide;

static bool divides_floats(og_op op, og_dtype dtype)
{
    return (op == OG_FLOOR_DIV || op == OG_MOD) && og_dtype_is(dtype, OG_FLOATING);
}

static og_datum divide_floats(og_elaborator *elaborator, og_op op, og_datum x, og_datum y)
{
    return OG_CALL(elaborator, op == OG_MOD ? "_float_mod" : "_float_floor_divide", x, y);
}

/* Integer literals. They are exact from the least i64 to the greatest u64. */

static wide widen(og_scalar scalar)
{
    return scalar.dtype == OG_I64 ? (wide)(int64_t)scalar.bits : (wide)scalar.bits;
}

static wide floor_divide(wide a, wide b)
{
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static bool raise_integer(wide base, wide exponent, wide *result)
{
    for (*result = 1; exponent > 0; exponent >>= 1)
        if ((exponent & 1 && __builtin_mul_overflow(*result, base, result)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            return false;
    return true;
}

static og_datum on_integers(og_elaborator *elaborator, og_op op, wide a, wide b)
{
    wide result = 0;
    bool fits = true, shifts_out = b < 0 || b > 63;
    switch (op) {
    case OG_NEGATIVE: result = -a; break;
    case OG_ABS: result = a < 0 ? -a : a; break;
    case OG_NOT: result = ~a; break;
    case OG_ADD: result = a + b; break;
    case OG_SUB: result = a - b; break;
    case OG_MUL: fits = !__builtin_mul_overflow(a, b, &result); break;
    case OG_POW: fits = raise_integer(a, b, &result); break;
    case OG_FLOOR_DIV: result = floor_divide(a, b); break;
    case OG_MOD: result = b == 0 ? 0 : a - floor_divide(a, b) * b; break;
    case OG_MINIMUM: result = a < b ? a : b; break;
    case OG_MAXIMUM: result = a > b ? a : b; break;
    case OG_AND: result = a & b; break;
    case OG_OR: result = a | b; break;
    case OG_XOR: result = a ^ b; break;
    case OG_SHIFT_LEFT: result = shifts_out ? 0 : a * ((wide)1 << b); break;
    case OG_SHIFT_RIGHT: result = shifts_out ? -(a < 0) : a >> b; break;
    case OG_EQUAL: return og_bool_datum(a == b);
    case OG_NOT_EQUAL: return og_bool_datum(a != b);
    case OG_LESS: return og_bool_datum(a < b);
    case OG_LESS_EQUAL: return og_bool_datum(a <= b);
    default: return og_fail(elaborator, "%s needs a tensor, to give it a width", og_ops[op].name);
    }
    if (!fits || result < INT64_MIN || result > (wide)UINT64_MAX)
        return og_fail(elaborator, "this integer does not fit in 64 bits");
    return og_literal_datum((og_scalar){result < 0 ? OG_I64 : OG_U64, (uint64_t)result});
}

/* Sizes. NULL if no size expression says the same. */

static const og_expr *shift_size(og_exprs *exprs, og_op op, const og_expr *a, const og_expr *b)
{
    if (!og_expr_is_constant(b) || b->constant < 0 || b->constant > 62)
        return NULL;
    return (op == OG_SHIFT_LEFT ? og_expr_mul
                                : og_expr_div)(exprs, a, og_int(exprs, INT64_C(1) << b->constant));
}

static const og_expr *as_expr(og_exprs *exprs, og_datum value)
{
    if (value.kind == OG_DATUM_LITERAL)
        return value.scalar.dtype == OG_U64 ? NULL : og_int(exprs, og_scalar_to_int(value.scalar));
    return value.kind == OG_DATUM_COMPUTED ? NULL : value.size;
}

static const og_expr *on_exprs(og_exprs *exprs, og_op op, og_dtype dtype, const og_datum *operands)
{
    const og_expr *parts[MAX_OPERANDS] = {0};
    int count = og_ops[op].operand_count;
    for (int i = 0; i < count; i++)
        if (!(parts[i] = as_expr(exprs, operands[i])))
            return NULL;
    assert(count > 0);
    if (og_selects(op))
        return og_expr_select(exprs, parts[0], parts[1], parts[2]);
    if (op == OG_SHIFT_LEFT || op == OG_SHIFT_RIGHT)
        return shift_size(exprs, op, parts[0], parts[count > 1]);
    return og_apply_to_sizes(exprs, op, dtype == OG_BOOL, parts[0], parts[count > 1]);
}

/* Weak values. */

static og_dtype weak_dtype(og_op op, const og_datum *operands)
{
    bool all_bool = true;
    for (int i = og_selects(op); i < og_ops[op].operand_count; i++) {
        if (og_held_dtype(operands[i]) == OG_F64)
            return OG_F64;
        all_bool &= og_held_dtype(operands[i]) == OG_BOOL;
    }
    if (op == OG_POW && operands[0].kind == OG_DATUM_LITERAL &&
        operands[1].kind == OG_DATUM_LITERAL && widen(operands[1].scalar) >= 0)
        return OG_I64;
    if (og_ops[op].kinds == OG_FLOATING)
        return OG_F64;
    return all_bool && og_ops[op].kinds & OG_BOOLEAN ? OG_BOOL : OG_I64;
}

static og_datum promote(og_elaborator *elaborator, og_datum value, og_dtype dtype)
{
    if (og_held_dtype(value) == dtype ||
        (value.kind == OG_DATUM_LITERAL && dtype == OG_I64 && value.scalar.dtype == OG_U64))
        return value;
    if (value.kind == OG_DATUM_LITERAL)
        return og_literal_datum(og_scalar_cast(value.scalar, dtype));
    if (value.kind == OG_DATUM_CONDITION && dtype == OG_I64)
        return og_size_datum(value.size);
    return og_computed_datum(og_as_cast(elaborator, value, dtype));
}

static og_datum on_literals(og_elaborator *elaborator, og_op op, og_dtype dtype,
                            const og_datum *operands)
{
    int count = og_ops[op].operand_count;
    if (dtype == OG_I64)
        return on_integers(elaborator, op, widen(operands[0].scalar),
                           widen(operands[count > 1].scalar));
    og_scalar scalars[MAX_OPERANDS];
    for (int i = 0; i < count; i++)
        scalars[i] = og_scalar_cast(operands[i].scalar, dtype);
    og_module *module = elaborator->frontend->module;
    if (og_ops[op].op_class == OG_MATH && !module->math_body(module->library, op, dtype))
        return OG_FAILED;
    return og_literal_datum(og_eval_scalar(module, op, scalars));
}

static og_datum on_weak(og_elaborator *elaborator, og_op op, const og_datum *operands)
{
    int count = og_ops[op].operand_count;
    og_dtype dtype = weak_dtype(op, operands);
    if (og_selects(op) && operands[0].kind == OG_DATUM_LITERAL)
        return promote(elaborator, operands[operands[0].scalar.bits ? 1 : 2], dtype);
    if (divides_floats(op, dtype))
        return divide_floats(elaborator, op, promote(elaborator, operands[0], dtype),
                             promote(elaborator, operands[1], dtype));
    if (dtype == OG_F64 && !(og_ops[op].kinds & OG_FLOATING))
        return og_fail(elaborator, "%s needs integers, not floats", og_ops[op].name);

    bool all_literal = true;
    for (int i = 0; i < count; i++)
        all_literal &= operands[i].kind == OG_DATUM_LITERAL;
    if (all_literal)
        return on_literals(elaborator, op, dtype, operands);

    const og_expr *expr = dtype == OG_F64 ? NULL : on_exprs(elaborator->exprs, op, dtype, operands);
    if (expr && expr->weight >= OG_MAX_EXPR_WEIGHT)
        return og_fail(elaborator, "this size expression has more than %d parts",
                       OG_MAX_EXPR_WEIGHT);
    if (expr)
        return dtype == OG_BOOL || og_ops[op].op_class == OG_PREDICATE ? og_condition_datum(expr)
                                                                       : og_size_datum(expr);
    og_node *nodes[MAX_OPERANDS];
    for (int i = 0; i < count; i++)
        nodes[i] = og_as_tensor_beside(elaborator, operands[i],
                                       i == 0 && og_selects(op) ? OG_BOOL : dtype);
    return og_computed_datum(og_build_apply(&elaborator->builder, op, nodes));
}

/* Tensors. */

static bool holds_a_float(og_elaborator *elaborator, og_datum value, int depth)
{
    for (int i = 0;
         value.kind == OG_DATUM_LIST && depth > 0 && i < value.count && og_spend(elaborator, 1);
         i++)
        if (holds_a_float(elaborator, value.items[i], depth - 1))
            return true;
    return og_is_weak(value) && og_held_dtype(value) == OG_F64;
}

og_node **og_as_tensors(og_elaborator *elaborator, const og_datum *values, int count,
                        og_node **nodes)
{
    if (count > OG_MAX_NODES) {
        og_fail(elaborator, "an op may have at most %d operands", OG_MAX_NODES);
        return NULL;
    }
    /* The first tensor leads; with none, the first list or the widest weak value does. */
    int leader = 0;
    for (int i = 0; i < count && values[leader].kind != OG_DATUM_TENSOR; i++) {
        bool is_wider = og_is_weak(values[i]) && og_is_weak(values[leader]) &&
                        og_default_dtype(values[i]) > og_default_dtype(values[leader]);
        bool is_list = values[i].kind == OG_DATUM_LIST && og_is_weak(values[leader]) &&
                       og_held_dtype(values[leader]) != OG_F64;
        if (values[i].kind == OG_DATUM_TENSOR || is_wider || is_list)
            leader = i;
    }
    bool has_float = false;
    for (int i = 0; values[leader].kind != OG_DATUM_TENSOR && i < count; i++)
        has_float |= i != leader && holds_a_float(elaborator, values[i], OG_MAX_RANK);
    nodes[leader] = has_float ? og_as_tensor_beside(elaborator, values[leader], OG_F32)
                              : og_as_tensor(elaborator, values[leader]);
    if (!nodes[leader])
        return NULL;
    for (int i = 0; i < count; i++)
        if (i != leader &&
            !(nodes[i] = og_as_tensor_beside(elaborator, values[i], nodes[leader]->dtype)))
            return NULL;
    return nodes;
}

/* `==` also tells whether an argument is None, or which string or dtype it is. */
static bool compares_words(og_op op, const og_datum *operands)
{
    if (op != OG_EQUAL && op != OG_NOT_EQUAL)
        return false;
    og_datum_kind kind = operands[0].kind;
    return og_is_none(operands[0]) || og_is_none(operands[1]) ||
           (kind == operands[1].kind &&
            (kind == OG_DATUM_STRING || kind == OG_DATUM_DTYPE || kind == OG_DATUM_FN));
}

og_datum og_apply(og_elaborator *elaborator, og_op op, const og_datum *operands)
{
    int count = og_ops[op].operand_count, first = og_selects(op);
    bool all_weak = true;
    if (!og_spend(elaborator, 0)) /* a built-in may apply an op to each item of a long list */
        return OG_FAILED;
    for (int i = 0; i < count; i++) {
        if (og_failed(operands[i]))
            return OG_FAILED;
        all_weak &= og_is_weak(operands[i]);
    }
    if (compares_words(op, operands))
        return og_bool_datum(og_same_datum(operands[0], operands[1]) == (op == OG_EQUAL));
    if (first && og_is_weak(operands[0]) && og_held_dtype(operands[0]) != OG_BOOL) {
        og_mismatch(elaborator, operands[0], "a condition");
        return OG_FAILED;
    }
    if (all_weak)
        return on_weak(elaborator, op, operands);

    og_node *nodes[MAX_OPERANDS] = {first ? og_as_tensor(elaborator, operands[0]) : NULL};
    if (!og_as_tensors(elaborator, operands + first, count - first, nodes + first))
        return OG_FAILED;
    bool rounds = op == OG_FLOOR || op == OG_CEIL || op == OG_TRUNC || op == OG_RINT;
    if (rounds && nodes[0] && og_dtype_is(nodes[0]->dtype, OG_INTEGER))
        return og_tensor_datum(nodes[0]);
    if (divides_floats(op, nodes[0] ? nodes[0]->dtype : OG_BOOL))
        return divide_floats(elaborator, op, og_tensor_datum(nodes[0]), og_tensor_datum(nodes[1]));
    return og_tensor_datum(og_build_apply(&elaborator->builder, op, nodes));
}
