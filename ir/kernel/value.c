/* Builds and interns the kernel IR's values. */
#include "ir/kernel/kernel.h"

#include <assert.h>

typedef struct {
    void (*visit)(void *state, const og_value *part);
    void *state;
} part_visitor;

static void visit_payload(void *state, const og_expr *part)
{
    const part_visitor *visitor = state;
    if (part->kind == OG_EXPR_OPAQUE)
        visitor->visit(visitor->state, part->payload);
}

void og_visit_parts(const og_value *value, void (*visit)(void *state, const og_value *part),
                    void *state)
{
    for (int i = 0; i < OG_COUNT(value->operands) && value->operands[i]; i++)
        visit(state, value->operands[i]);
    if (value->index && value->index->has_opaque)
        og_expr_walk(value->index, visit_payload, &(part_visitor){visit, state});
}

static void inherit(void *state, const og_value *part)
{
    og_value *value = state;
    value->loops |= part->loops;
    value->touches_memory |= part->touches_memory;
    if (part->stage > value->stage)
        value->stage = part->stage;
}

static void derive(og_value *value)
{
    value->stage = 0;
    value->loops = value->index ? value->index->loops : 0;
    value->touches_memory = value->kind == OG_VALUE_LOAD || value->kind == OG_VALUE_CHECKED;
    og_visit_parts(value, inherit, value);
    /* A schedule keeps these for each outer iteration, whatever their operand changes with. */
    if (og_ends_stage(value)) {
        value->stage++;
        value->loops = value->index ? value->index->loops : OG_OUTER_LOOPS;
        value->touches_memory = false;
    } else if (value->kind == OG_VALUE_RUNNING) {
        value->loops = OG_OUTER_LOOPS | OG_INNER_LOOPS;
    } else if (value->kind == OG_VALUE_CARRIED) {
        value->loops |= OG_INNER_LOOPS;
    }
}

const og_value *og_intern_value(og_values *values, og_value value)
{
    const uint64_t key[] = {
        value.kind | (uint64_t)value.op << 8 | (uint64_t)value.dtype << 16 |
            (uint64_t)value.slot << 32,
        (uintptr_t)value.operands[0],
        (uintptr_t)value.operands[1],
        (uintptr_t)value.operands[2],
        (uintptr_t)value.index,
        value.bits | value.random.seed,
        (uint64_t)value.random.stream << 32 | value.random.draw,
    };
    void **slot = og_map_slot(&values->interned, key, sizeof key);
    if (!*slot) {
        value.id = values->count++;
        value.span = value.span.source ? value.span : values->span;
        derive(&value);
        *slot = og_copy(values->graph->arena, &value, 1, sizeof value);
    }
    return *slot;
}

const og_value *og_value_constant(og_values *values, og_scalar scalar)
{
    return og_intern_value(
        values, (og_value){.kind = OG_VALUE_CONSTANT, .dtype = scalar.dtype, .bits = scalar.bits});
}

static const og_value *integer(og_values *values, og_dtype dtype, int64_t value)
{
    return og_value_constant(values, og_scalar_from_int(dtype, value));
}

const og_value *og_value_index(og_values *values, og_dtype dtype, const og_expr *index)
{
    if (og_expr_is_constant(index))
        return integer(values, dtype, index->constant);
    return og_intern_value(values,
                           (og_value){.kind = OG_VALUE_INDEX, .dtype = dtype, .index = index});
}

const og_value *og_value_load(og_values *values, og_dtype dtype, int slot, const og_expr *index)
{
    return og_intern_value(
        values, (og_value){.kind = OG_VALUE_LOAD, .dtype = dtype, .slot = slot, .index = index});
}

const og_value *og_value_guarded(og_values *values, const og_value *condition, const og_value *x,
                                 const og_value *y)
{
    if (condition->kind == OG_VALUE_CONSTANT)
        return condition->bits ? x : y;
    return og_intern_value(
        values,
        (og_value){.kind = OG_VALUE_GUARDED, .dtype = x->dtype, .operands = {condition, x, y}});
}

static const og_value *convert(og_values *values, og_op op, const og_value *x, og_dtype dtype)
{
    return og_intern_value(
        values, (og_value){.kind = OG_VALUE_APPLY, .op = op, .dtype = dtype, .operands = {x}});
}

static const og_value *binary(og_values *values, og_op op, const og_value *x, const og_value *y)
{
    return og_value_apply(values, op, x, y, NULL);
}

static const og_value *magnitude(og_values *values, const og_value *x)
{
    return og_value_apply(values, OG_ABS, x, NULL, NULL);
}

/* An f64 as an f32, truncated, with the last bit set if anything was lost. Rounding that to 16 bits
 * gives what rounding the f64 would, which rounding to nearest twice does not. */
static const og_value *narrow_to_odd(og_values *values, const og_value *x)
{
    const og_value *nearest = og_value_cast(values, x, OG_F32);
    const og_value *back = og_value_cast(values, nearest, OG_F64);
    const og_value *overshot =
        binary(values, OG_LESS, magnitude(values, x), magnitude(values, back));
    const og_value *inexact = binary(values, OG_NOT_EQUAL, x, back);
    const og_value *bits = convert(values, OG_BITCAST, nearest, OG_U32);
    bits = binary(values, OG_SUB, bits, og_value_cast(values, overshot, OG_U32));
    bits = binary(values, OG_OR, bits, og_value_cast(values, inexact, OG_U32));
    return convert(values, OG_BITCAST, bits, OG_F32);
}

/* A 64-bit integer as an f64, likewise: the 11 bits that may not fit are gathered into one. */
static const og_value *widen_to_odd(og_values *values, const og_value *x)
{
    const og_value *low = integer(values, x->dtype, 0x7ff);
    const og_value *carried = binary(values, OG_ADD, binary(values, OG_AND, x, low), low);
    const og_value *odd = binary(values, OG_AND, binary(values, OG_OR, x, carried),
                                 og_value_apply(values, OG_NOT, low, NULL, NULL));
    const og_value *nearest = og_value_cast(values, x, OG_F64);
    const og_value *exact = binary(values, OG_LESS, magnitude(values, nearest),
                                   og_value_constant(values, og_scalar_from_float(OG_F64, 0x1p53)));
    return og_value_apply(values, OG_WHERE, exact, nearest, og_value_cast(values, odd, OG_F64));
}

/* An f32 that rounds to `half` as x itself would. */
static const og_value *on_the_way_to(og_values *values, const og_value *x, og_dtype half)
{
    if (x->dtype == OG_F64)
        return narrow_to_odd(values, x);
    /* Integers that f32 cannot hold overflow f16 either way. */
    if (half == OG_F16 || !og_dtype_is(x->dtype, OG_INTEGER) || og_dtype_bytes(x->dtype) <= 2)
        return og_value_cast(values, x, OG_F32);
    return narrow_to_odd(values, og_dtype_bytes(x->dtype) == 8 ? widen_to_odd(values, x)
                                                               : og_value_cast(values, x, OG_F64));
}

const og_value *og_value_cast(og_values *values, const og_value *x, og_dtype dtype)
{
    if (x->dtype == dtype)
        return x;
    if (x->kind == OG_VALUE_CONSTANT)
        return og_value_constant(values, og_scalar_cast((og_scalar){x->dtype, x->bits}, dtype));
    if (og_is_half(dtype))
        x = on_the_way_to(values, x, dtype);
    else if (og_is_half(x->dtype) && dtype != OG_F32)
        x = og_value_cast(values, x, OG_F32);
    return convert(values, OG_CAST, x, dtype);
}

const og_value *og_value_apply(og_values *values, og_op op, const og_value *x, const og_value *y,
                               const og_value *z)
{
    assert(og_is_elementwise(op) && op != OG_CAST && op != OG_BITCAST && op != OG_RANDOM);
    og_value value = {.kind = OG_VALUE_APPLY, .op = op, .operands = {x, y, z}};
    if (op == OG_WHERE || op == OG_RARELY) {
        value.dtype = y->dtype;
        return og_intern_value(values, value);
    }
    og_dtype result = og_ops[op].op_class == OG_PREDICATE ? OG_BOOL : x->dtype;
    for (int i = 0; i < og_ops[op].operand_count; i++) {
        assert(value.operands[i]);
        value.operands[i] = og_value_cast(values, value.operands[i], og_compute_dtype(x->dtype));
    }
    value.dtype = og_compute_dtype(result);
    return og_value_cast(values, og_intern_value(values, value), result);
}

bool og_is_zero_point(const og_value *value)
{
    if (value->kind == OG_VALUE_APPLY && value->op == OG_CAST)
        return og_is_byte(value->operands[0]->dtype);
    double number = og_scalar_to_float((og_scalar){value->dtype, value->bits});
    return value->kind == OG_VALUE_CONSTANT && number >= INT8_MIN && number <= UINT8_MAX &&
           number == (int)number && (number != 0 || value->bits == 0);
}

int og_op_cost(og_op op, og_dtype dtype)
{
    if (og_ops[op].op_class == OG_MATH) {
        bool elaborate = op == OG_POW || op == OG_LGAMMA || op == OG_FMOD;
        return (elaborate ? 60 : 20) * (dtype == OG_F64 ? 2 : 1);
    }
    if (op == OG_RANDOM)
        return 30;
    if (op == OG_FLOOR_DIV || op == OG_MOD)
        return 12;
    if (op == OG_DIV || op == OG_SQRT || op == OG_MUL_HIGH)
        return 6;
    return op == OG_BITCAST ? 0 : 1;
}
