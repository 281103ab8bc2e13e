#include "ir/kernel/attention.h"

#include <math.h>

og_attention og_attention_of(og_arena *arena, const og_kernel *kernel)
{
    const og_stage *stages = kernel->stages.items;
    const og_value *const *sums = stages[2].reductions.items;
    bool is_weighted_first = sums[0]->operands[0]->operands[0] == sums[1]->operands[0];
    og_attention a = {.dot = stages[0].reductions.items[0],
                      .score = stages[1].reductions.items[0]->operands[0],
                      .total = sums[is_weighted_first],
                      .weighted = sums[!is_weighted_first],
                      .keys = kernel->inner.items[0],
                      .depth = kernel->inner.items[1],
                      .columns = og_last_loop(kernel->outer)};
    a.query = a.dot->operands[0]->operands[0];
    a.key = a.dot->operands[0]->operands[1];
    a.value = a.weighted->operands[0]->operands[1];
    a.batch = og_loops_without(arena, kernel->outer, a.columns);
    og_each (loop, a.batch)
        if (!((a.key->loops | a.value->loops) & (*loop)->loops))
            a.queries = *loop;
    a.batch = og_loops_without(arena, a.batch, a.queries);
    return a;
}

static const og_value *reduced(og_values *values, og_op op, const og_value *terms)
{
    return og_intern_value(
        values,
        (og_value){.kind = OG_VALUE_REDUCED, .op = op, .dtype = OG_F32, .operands = {terms}});
}

void og_weigh_values(og_values *values, og_attention *a)
{
    const og_value *peak = reduced(values, OG_MAXIMUM, a->score);
    const og_value *lowest = og_value_constant(values, og_scalar_from_float(OG_F32, -INFINITY));
    peak = og_value_apply(values, OG_WHERE, og_value_apply(values, OG_EQUAL, peak, lowest, NULL),
                          og_value_constant(values, (og_scalar){OG_F32, 0}), peak);
    const og_value *term =
        og_value_apply(values, OG_EXP_NONPOSITIVE,
                       og_value_apply(values, OG_SUB, a->score, peak, NULL), NULL, NULL);
    a->total = reduced(values, OG_ADD, term);
    a->weighted = reduced(values, OG_ADD, og_value_apply(values, OG_MUL, term, a->value, NULL));
}
