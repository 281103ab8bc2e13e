/* The composites that the prelude wraps. It has widened their tensors. */
#include "frontend/builtins/network.h"
#include "ir/build/composites.h"

/* Each of the others takes the first one's dtype if it is a literal. */
static bool read_operands(og_elaborator *elaborator, const og_datum *arguments, int count,
                          og_node **operands)
{
    for (int i = 0; i < count; i++) {
        operands[i] = i ? og_as_tensor_beside(elaborator, arguments[i], operands[0]->dtype)
                        : og_as_tensor(elaborator, arguments[i]);
        if (!operands[i])
            return false;
    }
    return true;
}

og_datum og_batch_norm(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *operands[6];
    if (!read_operands(elaborator, arguments, OG_COUNT(operands), operands))
        return OG_FAILED;
    return og_tensor_datum(og_build_composite(
        &elaborator->builder, (og_node){OG_BATCH_NORM, .operands = operands, OG_COUNT(operands)}));
}

og_datum og_attention(og_elaborator *elaborator, const og_datum *arguments)
{
    enum { MASK = 4, CAUSAL };
    og_node *operands[CAUSAL], model = {OG_ATTENTION, .operands = operands, MASK};
    if (!read_operands(elaborator, arguments, MASK, operands) ||
        !og_as_bool(elaborator, arguments[CAUSAL], &model.attributes.causal))
        return OG_FAILED;
    if (!og_is_none(arguments[MASK]))
        operands[model.operand_count++] = og_as_tensor(elaborator, arguments[MASK]);
    return og_tensor_datum(og_build_composite(&elaborator->builder, model));
}
