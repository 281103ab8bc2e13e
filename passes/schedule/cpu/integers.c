/* Vector units are slow at 64-bit integers, which positions and counts are, and few need to be. */
#include "passes/schedule/cpu/cpu.h"

/* The i32 that an i64 is known to equal, or NULL. */
static const og_value *narrowed(og_values *values, const og_value *x)
{
    if (x->kind == OG_VALUE_APPLY && x->op == OG_CAST)
        return x->operands[0]->dtype == OG_I32 ? x->operands[0] : NULL;
    return og_is_narrow_index(x) ? og_value_cast(values, x, OG_I32) : NULL;
}

/* Choosing among integers gives one of them, so it can be done before widening. */
static const og_value *choose_narrow(void *state, const og_value *value)
{
    og_values *values = state;
    bool chooses = value->op == OG_WHERE || value->op == OG_MINIMUM || value->op == OG_MAXIMUM;
    if (value->dtype != OG_I64 || !chooses || !value->loops ||
        (value->kind != OG_VALUE_APPLY && value->kind != OG_VALUE_REDUCED))
        return value;
    og_value narrow = *value;
    narrow.dtype = OG_I32;
    for (int i = value->op == OG_WHERE; i < OG_COUNT(value->operands) && value->operands[i]; i++) {
        narrow.operands[i] = narrowed(values, value->operands[i]);
        if (!narrow.operands[i])
            return value;
    }
    return og_value_cast(values, og_intern_value(values, narrow), OG_I64);
}

void og_narrow_choices(og_values *values, og_cpu_schedule *schedule)
{
    /* The extreme of nothing depends on the dtype. */
    if (og_iteration_count(values->graph->exprs, schedule->kernel->inner)->min < 1)
        return;
    og_rewriter rewriter = {.values = values, .value = choose_narrow, .state = values};
    schedule->kernel = og_rewrite_kernel(&rewriter, schedule->kernel);
    og_each (stage, schedule->kernel->stages)
        og_each (reduced, stage->reductions)
            if ((*reduced)->kind != OG_VALUE_REDUCED)
                *reduced = (*reduced)->operands[0];
}

static const og_value *bitcast(og_values *values, const og_value *x, og_dtype dtype)
{
    return og_intern_value(
        values,
        (og_value){.kind = OG_VALUE_APPLY, .op = OG_BITCAST, .dtype = dtype, .operands = {x}});
}

static const og_value *with_constant(og_values *values, og_op op, const og_value *x, og_scalar y)
{
    return og_value_apply(values, op, x, og_value_constant(values, y), NULL);
}

/* Added to an f64 below 2^51 in magnitude, this leaves it as an integer in the low bits. */
static const double integer_shifter = 0x1.8p52;

static const og_value *convert_small_i64(void *state, const og_value *cast)
{
    og_values *values = state;
    if (cast->kind != OG_VALUE_APPLY || cast->op != OG_CAST || !cast->loops)
        return cast;
    const og_value *x = cast->operands[0], *small, *too_large;
    og_scalar shifter = og_scalar_from_float(OG_F64, integer_shifter),
              bits = {OG_I64, shifter.bits};
    if (x->dtype == OG_I64 && og_dtype_is(cast->dtype, OG_FLOATING)) {
        if (x->kind == OG_VALUE_INDEX && og_fits_32_bits(x->index))
            return cast;
        const og_value *shifted = bitcast(values, with_constant(values, OG_ADD, x, bits), OG_U64);
        small = with_constant(values, OG_SUB, bitcast(values, shifted, OG_F64), shifter);
        small = og_value_cast(values, small, cast->dtype);
        const og_value *exponent =
            with_constant(values, OG_SHIFT_RIGHT, shifted, (og_scalar){OG_U64, 52});
        too_large =
            with_constant(values, OG_NOT_EQUAL, exponent, (og_scalar){OG_U64, shifter.bits >> 52});
    } else if (cast->dtype == OG_I64 && og_dtype_is(x->dtype, OG_FLOATING)) {
        small = og_value_cast(values, og_value_cast(values, x, OG_I32), OG_I64);
        too_large =
            og_value_apply(values, OG_LESS_EQUAL,
                           og_value_constant(values, og_scalar_from_float(x->dtype, 0x1p31)),
                           og_value_apply(values, OG_ABS, x, NULL, NULL), NULL);
    } else {
        return cast;
    }
    return og_value_apply(values, OG_RARELY, too_large, cast, small);
}

/* AVX2 converts between i64 and floats one lane at a time, but few integers need that. */
void og_convert_small_integers(og_values *values, og_cpu_schedule *schedule)
{
    og_rewriter rewriter = {.values = values, .value = convert_small_i64, .state = values};
    schedule->kernel = og_rewrite_kernel(&rewriter, schedule->kernel);
}
