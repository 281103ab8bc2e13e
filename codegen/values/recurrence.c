#include "codegen/values/recurrence.h"

/* As wide as the state that `final` is of. */
static LLVMValueRef emit_as_state(og_emitter *e, const og_value *final, const og_value *value)
{
    return og_varies(e, final->loops) ? og_emit_lanes(e, value) : og_emit_value(e, value);
}

og_state og_begin_state(og_emitter *e, const og_kernel *kernel)
{
    og_unit *unit = e->unit;
    const og_stage *trips = kernel->stages.items;
    int count = trips->reductions.count;
    og_state state = {kernel, count, OG_ARRAY(unit->arena, LLVMValueRef, count),
                      OG_ARRAY(unit->arena, const og_value *, count)};
    og_value_list values = og_stage_values(unit->arena, trips);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_CARRIED)
            state.carried[(*value)->slot] = *value;
    for (int i = 0; i < count; i++) {
        const og_value *final = trips->reductions.items[i];
        LLVMTypeRef type = og_lanes_of(og_register_type(unit, final->dtype),
                                       og_varies(e, final->loops) ? e->lanes : 1);
        state.variables[i] = og_variable(unit, type);
        og_set(unit, state.variables[i],
               state.carried[i] ? emit_as_state(e, final, state.carried[i]->operands[0])
                                : LLVMConstNull(type));
    }
    if (!og_reads_own_stores(unit->arena, kernel))
        og_hoist(e, trips, OG_INNER_LOOPS);
    return state;
}

void og_emit_trip(og_emitter *e, const og_state *state)
{
    const og_stage *trips = state->kernel->stages.items;
    for (int i = 0; i < state->count; i++)
        if (state->carried[i])
            og_provide(e, state->carried[i], og_get(e->unit, state->variables[i]));
    og_each (final, trips->reductions)
        og_set(e->unit, state->variables[(*final)->slot],
               emit_as_state(e, *final, (*final)->operands[0]));
    og_emit_stores(e, trips);
}

void og_end_state(og_emitter *e, const og_state *state)
{
    og_each (final, state->kernel->stages.items[0].reductions)
        og_provide(e, *final, og_get(e->unit, state->variables[(*final)->slot]));
    og_emit_stores(e, &state->kernel->last);
}
