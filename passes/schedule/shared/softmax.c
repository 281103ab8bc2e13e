#include "passes/schedule/shared/softmax.h"

#include <math.h>

/* A division would take as long as the dot product. The sum has no fixed rounding to lose. */
static const og_value *scale_by_multiplying(void *state, const og_value *value)
{
    og_values *values = state;
    const og_value *divisor = value->operands[1];
    if (value->kind != OG_VALUE_APPLY || value->op != OG_DIV || value->stage != 1 ||
        divisor->kind != OG_VALUE_CONSTANT)
        return value;
    og_scalar inverse =
        og_scalar_from_float(OG_F32, 1 / og_scalar_to_float((og_scalar){OG_F32, divisor->bits}));
    if (!isnormal((float)og_scalar_to_float(inverse)))
        return value;
    return og_value_apply(values, OG_MUL, value->operands[0], og_value_constant(values, inverse),
                          NULL);
}

og_online_softmax og_make_online_softmax(og_values *values, const og_attention *parts)
{
    const og_value *zero = og_value_constant(values, (og_scalar){OG_F32, 0});
    og_rewriter scaling = {.values = values, .value = scale_by_multiplying, .state = values};
    og_online_softmax softmax = {.score = og_rewrite_value(&scaling, parts->score)};
    og_rewriter without_dots = {.values = values};
    og_rewrite_as(&without_dots, parts->dot, zero);
    const og_value *mask = og_rewrite_value(&without_dots, softmax.score);
    softmax.mask = mask->loops & parts->keys->loops ? mask : NULL;
    softmax.exponent = og_intern_value(values, (og_value){.kind = OG_VALUE_REDUCED,
                                                          .op = OG_MAXIMUM,
                                                          .dtype = OG_F32,
                                                          .operands = {zero}});
    softmax.exponential = og_expand_value(
        values, og_value_apply(values, OG_EXP_NONPOSITIVE, softmax.exponent, NULL, NULL));
    return softmax;
}
