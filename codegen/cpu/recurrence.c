/* One task of a recurrence: each vector of its block makes all the trips, in registers. */
#include "codegen/values/recurrence.h"
#include "codegen/cpu/kernels.h"

static void emit_trips(og_task *task, const og_state *state, LLVMValueRef begin, LLVMValueRef end)
{
    og_kernel_loop loop = og_begin_loop(task, state->kernel->inner.items[0], begin, end);
    og_emit_trip(&task->emitter, state);
    og_end_loop(task, &loop);
}

static LLVMValueRef bits_of(og_unit *unit, LLVMValueRef variable)
{
    LLVMValueRef value = og_get(unit, variable);
    LLVMTypeRef lane = og_lane_type(LLVMTypeOf(value));
    if (LLVMGetTypeKind(lane) == LLVMIntegerTypeKind)
        return value;
    LLVMTypeRef bits = LLVMIntTypeInContext(unit->context, 8 * (unsigned)og_lane_bytes(lane));
    return LLVMBuildBitCast(unit->builder, value, og_shaped_like(bits, value), "");
}

/* The odd trips come first, so that whatever is skipped is whole runs. */
static void emit_until_settled(og_task *task, const og_state *state, LLVMValueRef trips)
{
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    int run = task->schedule->trips_per_test;
    LLVMValueRef odd = og_and(unit, trips, og_i64(unit, run - 1)), none = og_i64(unit, 0);
    og_for runs = og_begin_for(unit, og_sub(unit, odd, og_i64(unit, run)), trips, run);
    LLVMValueRef *before = OG_ARRAY(unit->arena, LLVMValueRef, state->count);
    for (int i = 0; i < state->count; i++)
        before[i] = bits_of(unit, state->variables[i]);
    LLVMValueRef moved = og_below(unit, runs.counter, none);
    emit_trips(task, state, og_choose(unit, moved, none, runs.counter),
               og_add(unit, runs.counter, runs.step));
    moved = og_splat(unit, moved, e->lanes);
    for (int i = 0; i < state->count; i++) {
        LLVMValueRef differs =
            og_compare(unit, before[i], LLVMIntNE, bits_of(unit, state->variables[i]));
        moved = LLVMBuildOr(unit->builder, moved, og_splat(unit, differs, e->lanes), "");
    }
    runs.end = og_choose(unit, og_any_lane(unit, e->mask ? og_and(unit, moved, e->mask) : moved),
                         trips, none);
    og_end_for(unit, &runs);
}

static void emit_vector(og_task *task, void *unused)
{
    (void)unused;
    const og_kernel *kernel = task->schedule->kernel;
    og_state state = og_begin_state(&task->emitter, kernel);
    LLVMValueRef trips = og_extent(task, kernel->inner.items[0]);
    if (task->schedule->trips_per_test)
        emit_until_settled(task, &state, trips);
    else
        emit_trips(task, &state, og_i64(task->unit, 0), trips);
    og_end_state(&task->emitter, &state);
}

void og_emit_recurrence(og_task *task)
{
    og_emit_sweep(task, task->schedule->sweep, task->begin, task->end, emit_vector, NULL);
}
