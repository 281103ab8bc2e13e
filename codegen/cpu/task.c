#include "codegen/cpu/task.h"

#include <assert.h>

enum { LINE = 64 };

LLVMValueRef og_closure_word(og_task *task, LLVMTypeRef type, int word)
{
    og_unit *unit = task->unit;
    return og_load(unit, type, og_element(unit, unit->i64, task->closure, og_i64(unit, word)));
}

LLVMValueRef og_task_array(og_task *task, og_dtype dtype, int64_t count)
{
    og_unit *unit = task->unit;
    if (!task->schedule->task_scratch_bytes)
        return og_stack_array(unit, og_storage_type(unit, dtype), count);
    int64_t offset = (task->scratch_used + OG_BUFFER_ALIGNMENT - 1) & -OG_BUFFER_ALIGNMENT;
    task->scratch_used = offset + count * og_dtype_bytes(dtype);
    assert(task->scratch_used <= task->schedule->task_scratch_bytes);
    return og_element(unit, unit->i8, LLVMGetParam(task->function, 3), og_i64(unit, offset));
}

void og_allocate_locals(og_task *task)
{
    og_emitter *e = &task->emitter;
    const og_cpu_schedule *schedule = task->schedule;
    e->first_padded_slot = schedule->kernel->slots.count;
    e->padded_slots = schedule->locals.count;
    for (int i = 0; i < schedule->locals.count; i++) {
        const og_local *local = &schedule->locals.items[i];
        e->slots[e->first_padded_slot + i] =
            og_task_array(task, local->dtype, local->count + schedule->lanes);
    }
}

LLVMValueRef og_extent(og_task *task, const og_expr *loop)
{
    return og_emit_index(&task->emitter, og_loop_extent(loop));
}

LLVMValueRef og_take_digit(og_task *task, LLVMValueRef *number, const og_expr *base)
{
    LLVMValueRef size = og_emit_index(&task->emitter, base);
    LLVMValueRef digit = LLVMBuildURem(task->unit->builder, *number, size, "");
    *number = LLVMBuildUDiv(task->unit->builder, *number, size, "");
    return digit;
}

void og_enter_point(og_task *task, og_expr_list loops, LLVMValueRef position)
{
    for (int i = loops.count - 1; i >= 0; i--) {
        const og_expr *loop = loops.items[i];
        og_provide(&task->emitter, loop,
                   i ? og_take_digit(task, &position, og_loop_extent(loop)) : position);
    }
}

og_task og_begin_task(og_unit *unit, og_graph *graph, const og_cpu_schedule *schedule,
                      const og_cpu *cpu)
{
    const og_kernel *kernel = schedule->kernel;
    LLVMTypeRef parameters[] = {unit->pointer, unit->i64, unit->i64, unit->pointer};
    LLVMTypeRef type =
        LLVMFunctionType(unit->void_type, parameters, schedule->task_scratch_bytes ? 4 : 3, false);
    og_task task = {unit, graph, schedule, .emitter = og_emitter_new(unit, graph->exprs)};
    task.function = og_begin_function(unit, kernel->name, type, cpu);
    LLVMSetUnnamedAddress(task.function, LLVMGlobalUnnamedAddr); /* so equal ones may be merged */
    task.closure = LLVMGetParam(task.function, 0);
    if (schedule->task_scratch_bytes)
        og_add_attribute(unit, task.function, 4, "noalias");

    og_emitter *e = &task.emitter;
    e->masks_are_slow = !cpu->has_mask_registers && !unit->options->unoptimised;
    e->slots = OG_ARRAY(unit->arena, LLVMValueRef, kernel->slots.count + OG_MAX_LOCALS + 1);
    int word = OG_FIRST_SLOT_WORD;
    for (int i = 0; i < kernel->slots.count; i++) {
        const og_slot *slot = &kernel->slots.items[i];
        e->slots[i] = og_closure_word(&task, unit->pointer, word++);
        if (slot->by_value)
            e->slots[i] = og_load(unit, og_storage_type(unit, slot->dtype), e->slots[i]);
    }
    og_each (symbol, kernel->symbols)
        og_provide(e, *symbol, og_closure_word(&task, unit->i64, word++));
    og_each (extent, kernel->clamped_extents)
        og_provide(e, *extent, og_closure_word(&task, unit->i64, word++));
    if (kernel->draws)
        og_load_generator(e, og_closure_word(&task, unit->pointer, OG_WORD_GENERATOR));
    if (kernel->faults)
        e->fault = og_closure_word(&task, unit->pointer, OG_WORD_FAULT);
    return task;
}

og_kernel_loop og_begin_loop(og_task *task, const og_expr *variable, LLVMValueRef begin,
                             LLVMValueRef end)
{
    og_kernel_loop loop = {og_begin_for(task->unit, begin, end, 1), og_open_scope(&task->emitter)};
    og_provide(&task->emitter, variable, loop.loop.counter);
    return loop;
}

void og_end_loop(og_task *task, og_kernel_loop *loop)
{
    og_close_scope(&task->emitter, loop->scope);
    og_end_for(task->unit, &loop->loop);
}

LLVMValueRef og_emit_across(og_task *task, const og_value *value, const og_expr *loop, int lanes,
                            LLVMValueRef mask)
{
    og_emitter *e = &task->emitter;
    e->vector = loop;
    e->lanes = lanes;
    e->mask = mask;
    LLVMValueRef emitted = og_emit_lanes(e, value);
    e->vector = NULL;
    e->lanes = 1;
    e->mask = NULL;
    return emitted;
}

static void emit_under(og_task *task, LLVMValueRef first, int lanes, LLVMValueRef mask,
                       og_sweep_fn *body, void *state)
{
    og_emitter *e = &task->emitter;
    int scope = og_open_scope(e);
    e->vector = task->schedule->vector;
    e->lanes = lanes;
    e->register_lanes = task->schedule->lanes;
    e->mask = mask;
    og_provide(e, e->vector, first);
    body(task, state);
    e->vector = NULL;
    e->mask = NULL;
    e->lanes = 1;
    og_close_scope(e, scope);
}

void og_emit_vector(og_task *task, LLVMValueRef first, int lanes, og_sweep_fn *body, void *state)
{
    emit_under(task, first, lanes, NULL, body, state);
}

static void sweep_by(og_task *task, LLVMValueRef begin, LLVMValueRef end, int lanes, og_tail tail,
                     og_sweep_fn *body, void *state)
{
    og_unit *unit = task->unit;
    og_for loop = og_begin_for(unit, begin, end, lanes);
    LLVMValueRef first = loop.counter, mask = NULL;
    if (tail == OG_TAIL_OVERLAPPED) {
        first = og_least(unit, first, og_sub(unit, end, loop.step));
    } else if (tail == OG_TAIL_MASKED) {
        mask = og_first_lanes(unit, og_sub(unit, end, first), lanes);
    }
    emit_under(task, first, lanes, mask, body, state);
    og_end_for(unit, &loop);
}

void og_emit_sweep(og_task *task, og_sweep sweep, LLVMValueRef begin, LLVMValueRef end,
                   og_sweep_fn *body, void *state)
{
    og_unit *unit = task->unit;
    if (!task->schedule->vector) {
        int scope = og_open_scope(&task->emitter);
        body(task, state);
        og_close_scope(&task->emitter, scope);
        return;
    }
    if (sweep.wide) {
        LLVMValueRef rest = sweep.narrow ? og_and(unit, end, og_i64(unit, -sweep.wide)) : end;
        sweep_by(task, begin, rest, sweep.wide, OG_TAIL_NONE, body, state);
        begin = rest;
    }
    if (sweep.narrow)
        sweep_by(task, begin, end, sweep.narrow, sweep.tail, body, state);
}

void og_emit_prefetch(og_unit *unit, LLVMValueRef address, og_cache_level level)
{
    LLVMValueRef arguments[] = {address, og_i32(unit, 0), og_i32(unit, level), og_i32(unit, 1)};
    og_call_intrinsic(unit, "llvm.prefetch", &unit->pointer, 1, arguments, 4);
}

void og_emit_prefetches(og_task *task, const og_stage *stage)
{
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    if (stage != task->schedule->prefetching || e->mask)
        return;
    og_each (prefetch, task->schedule->prefetches) {
        int bytes = e->lanes * og_dtype_bytes(prefetch->dtype);
        if (2 * bytes < LINE)
            continue;
        LLVMValueRef base = e->slots[prefetch->slot], index = og_emit_index(e, prefetch->index);
        /* Lines that are written past the cache must not be brought into it. */
        LLVMValueRef streams = e->streaming ? e->streaming[prefetch->slot] : NULL;
        LLVMValueRef address =
            og_element(unit, og_storage_type(unit, prefetch->dtype), base, index);
        if (streams)
            address = og_choose(unit, streams, task->closure, address);
        for (int offset = 0; offset < bytes; offset += LINE)
            og_emit_prefetch(unit, og_element(unit, unit->i8, address, og_i64(unit, offset)),
                             OG_INTO_L1);
    }
}
