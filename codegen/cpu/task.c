/* What the functions of all CPU kernels share: the closure, the walk over tasks, and the sweep. */
#include "codegen/cpu/cpu.h"

/* Outputs past this size would leave the cache before anything read them, so they are written
 * around it, which also saves fetching the lines that they overwrite. */
static const int64_t streaming_bytes = 24 << 20;
/* On AVX-512 servers that has been seen to halve the speed of a kernel as costly as GELU. */
enum { COSTLIEST_WIDE_STREAM = 16 };

LLVMValueRef og_closure_word(og_task *task, LLVMTypeRef type, int word)
{
    og_unit *unit = task->unit;
    return og_load(unit, type, og_element(unit, unit->i64, task->closure, og_i64(unit, word)));
}

LLVMValueRef og_extent(og_task *task, const og_expr *loop)
{
    return og_emit_index(&task->emitter, og_loop_extent(loop));
}

og_task og_begin_task(og_unit *unit, og_graph *graph, const og_kernel *kernel, const char *name,
                      const og_cpu *cpu)
{
    LLVMTypeRef parameters[] = {unit->pointer, unit->i64, unit->i64};
    LLVMTypeRef type = LLVMFunctionType(unit->void_type, parameters, 3, false);
    og_task task = {unit, graph, cpu, .emitter = og_emitter_new(unit, graph->exprs)};
    task.function = og_begin_function(unit, name, type, cpu);
    task.closure = LLVMGetParam(task.function, 0);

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

static bool fills(const og_task *task, int lanes)
{
    og_exprs *pool = task->graph->exprs;
    return og_expr_is(og_expr_mod(pool, og_loop_extent(task->plan->vector), og_int(pool, lanes)),
                      0);
}

static og_tail tail_of(const og_task *task)
{
    og_tail tail = task->plan->tail;
    return tail == OG_TAIL_OVERLAPPED && task->reducing ? OG_TAIL_MASKED : tail;
}

og_widths og_sweep_widths(const og_task *task, int interleave)
{
    const og_cpu_plan *plan = task->plan;
    if (!plan->vector)
        return (og_widths){.wide = 1};
    int wide = plan->lanes * interleave, narrow = plan->lanes;
    while (wide > narrow && (wide > og_loop_extent(plan->vector)->max || wide > plan->block))
        wide /= 2;
    if (fills(task, wide))
        return (og_widths){.wide = wide};
    if (tail_of(task) == OG_TAIL_SCALAR && !fills(task, narrow))
        return (og_widths){wide, 1};
    /* Where masks are emulated, the code for one grows with its lanes. */
    while (tail_of(task) == OG_TAIL_MASKED && narrow > 8 && !task->cpu->has_mask_registers &&
           !fills(task, narrow))
        narrow /= 2;
    return (og_widths){wide > plan->lanes ? wide : 0, narrow};
}

static void emit_under(og_task *task, LLVMValueRef first, int lanes, LLVMValueRef mask,
                       og_sweep_fn *body, void *state)
{
    og_emitter *e = &task->emitter;
    int scope = og_open_scope(e);
    e->vector = task->plan->vector;
    e->lanes = lanes;
    e->register_lanes = task->plan->lanes;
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

static void sweep_by(og_task *task, LLVMValueRef begin, LLVMValueRef end, int lanes, bool has_tail,
                     og_sweep_fn *body, void *state)
{
    og_unit *unit = task->unit;
    og_for loop = og_begin_for(unit, begin, end, lanes);
    LLVMValueRef first = loop.counter, mask = NULL;
    if (has_tail && tail_of(task) == OG_TAIL_OVERLAPPED) {
        first = og_least(unit, first, og_sub(unit, end, loop.step));
    } else if (has_tail) {
        LLVMValueRef left = og_least(unit, og_sub(unit, end, first), loop.step);
        mask = og_below(unit, og_lane_numbers(unit->i32, lanes),
                        og_splat(unit, og_resize(unit, left, unit->i32), lanes));
    }
    emit_under(task, first, lanes, mask, body, state);
    og_end_for(unit, &loop);
}

void og_sweep(og_task *task, LLVMValueRef begin, LLVMValueRef end, int interleave,
              og_sweep_fn *body, void *state)
{
    og_unit *unit = task->unit;
    if (!task->plan->vector) {
        int scope = og_open_scope(&task->emitter);
        body(task, state);
        og_close_scope(&task->emitter, scope);
        return;
    }
    og_widths widths = og_sweep_widths(task, interleave);
    if (widths.wide) {
        LLVMValueRef rest =
            widths.narrow ? LLVMBuildAnd(unit->builder, end, og_i64(unit, -widths.wide), "") : end;
        sweep_by(task, begin, rest, widths.wide, false, body, state);
        begin = rest;
    }
    if (widths.narrow)
        sweep_by(task, begin, end, widths.narrow, !fills(task, widths.narrow), body, state);
}

/* The outputs that are written in full, in order, and not read. */
static void choose_streams(og_task *task)
{
    og_unit *unit = task->unit;
    og_exprs *pool = task->graph->exprs;
    const og_kernel *kernel = task->plan->kernel;
    const og_stage *stage =
        og_stage_of(kernel, kernel->stages.count ? kernel->stages.count - 1 : 0);
    const og_expr *points = og_expr_mul(pool, og_iteration_count(pool, kernel->outer),
                                        og_iteration_count(pool, kernel->inner));
    int64_t bytes = 0;
    og_each (store, stage->stores)
        bytes += og_dtype_bytes(store->value->dtype);
    if (!bytes || task->cpu->architecture != OG_X86_64 || kernel->kind == OG_KERNEL_SCATTER ||
        points->max < streaming_bytes / bytes)
        return;
    if (task->cpu->vector_bytes == 64 && task->plan->cost > COSTLIEST_WIDE_STREAM)
        return;
    LLVMValueRef is_large = og_compare(unit, og_emit_index(&task->emitter, points), LLVMIntSGE,
                                       og_i64(unit, streaming_bytes / bytes));
    LLVMValueRef *streaming =
        OG_ARRAY(unit->arena, LLVMValueRef, kernel->slots.count + OG_MAX_LOCALS + 1);
    og_each (store, stage->stores)
        streaming[store->slot] = is_large;
    og_value_list values = og_kernel_values(unit->arena, kernel);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD)
            streaming[(*value)->slot] = NULL;
    task->emitter.streaming = streaming;
}

/* Where the walk is in the grid. It is found by division once, and from then on by counting. */
typedef struct {
    int rank;
    LLVMValueRef extents[OG_MAX_LOOPS], counters[OG_MAX_LOOPS];
} odometer;

static void set_odometer(og_unit *unit, odometer *o, LLVMValueRef position)
{
    for (int i = o->rank - 1; i >= 0; i--) {
        o->counters[i] = og_variable(unit, unit->i64);
        og_set(unit, o->counters[i],
               i ? LLVMBuildURem(unit->builder, position, o->extents[i], "") : position);
        if (i)
            position = LLVMBuildUDiv(unit->builder, position, o->extents[i], "");
    }
}

static bool is_one(og_unit *unit, LLVMValueRef value)
{
    return value == og_i64(unit, 1);
}

static void advance_odometer(og_unit *unit, const odometer *o, int digit)
{
    if (digit < 0)
        return;
    if (is_one(unit, o->extents[digit])) {
        advance_odometer(unit, o, digit - 1);
        return;
    }
    LLVMValueRef next = og_add(unit, og_get(unit, o->counters[digit]), og_i64(unit, 1));
    og_set(unit, o->counters[digit], next);
    if (digit == 0)
        return;
    og_branch carry = og_if(unit, og_compare(unit, next, LLVMIntEQ, o->extents[digit]));
    og_set(unit, o->counters[digit], og_i64(unit, 0));
    advance_odometer(unit, o, digit - 1);
    og_end_if(unit, &carry);
}

static LLVMValueRef read_odometer(og_unit *unit, const odometer *o, int digit)
{
    return is_one(unit, o->extents[digit]) ? og_i64(unit, 0) : og_get(unit, o->counters[digit]);
}

static void piece_of(og_task *task, const og_expr *loop, int size, LLVMValueRef number,
                     LLVMValueRef *begin, LLVMValueRef *end)
{
    og_unit *unit = task->unit;
    *begin = og_mul(unit, number, og_i64(unit, size));
    *end = og_least(unit, og_add(unit, *begin, og_i64(unit, size)), og_extent(task, loop));
}

static void enter_task(og_task *task, const odometer *o)
{
    og_unit *unit = task->unit;
    const og_cpu_plan *plan = task->plan;
    int digit = 0;
    og_each (row, plan->rows)
        og_provide(&task->emitter, *row, read_odometer(unit, o, digit++));
    if (plan->across)
        piece_of(task, plan->across, plan->band, read_odometer(unit, o, digit++), &task->band_begin,
                 &task->band_end);
    if (plan->vector && !plan->along_rows)
        piece_of(task, plan->vector, plan->block, read_odometer(unit, o, digit++), &task->begin,
                 &task->end);
    if (task->phase)
        task->chunk = read_odometer(unit, o, digit);
}

LLVMValueRef og_emit_task(og_unit *unit, og_graph *graph, const og_cpu_plan *plan,
                          const og_cpu *cpu)
{
    const og_kernel *kernel = plan->kernel;
    og_task task = og_begin_task(unit, graph, kernel, kernel->name, cpu);
    og_emitter *e = &task.emitter;
    task.plan = plan;
    for (int i = 0; i < plan->locals.count; i++) {
        const og_local *local = &plan->locals.items[i];
        e->slots[kernel->slots.count + i] =
            og_stack_array(unit, og_storage_type(unit, local->dtype), local->count + plan->lanes);
    }
    e->first_padded_slot = kernel->slots.count;
    e->padded_slots = plan->locals.count;
    og_note_fields(e, kernel);
    if (!unit->options->unoptimised)
        choose_streams(&task);
    if (kernel->kind == OG_KERNEL_MAP)
        og_hoist(e, &kernel->last, OG_OUTER_LOOPS);

    odometer o = {0};
    og_expr_list grid = og_grid_of(graph, plan);
    og_each (extent, grid)
        o.extents[o.rank++] = og_emit_index(e, *extent);
    if (plan->scratch_cells) {
        task.phase = og_closure_word(&task, unit->i64, OG_WORD_PHASE);
        task.chunks = og_emit_index(e, plan->chunks);
        LLVMValueRef is_last =
            og_compare(unit, task.phase, LLVMIntEQ, og_i64(unit, kernel->stages.count));
        o.extents[o.rank++] = og_choose(unit, is_last, og_i64(unit, 1), task.chunks);
    }
    set_odometer(unit, &o, LLVMGetParam(task.function, 1));

    og_for tasks =
        og_begin_for(unit, LLVMGetParam(task.function, 1), LLVMGetParam(task.function, 2), 1);
    enter_task(&task, &o);
    if (kernel->kind == OG_KERNEL_MAP)
        og_emit_map(&task);
    else if (kernel->kind == OG_KERNEL_SCATTER && plan->along_rows)
        og_emit_scatter(&task);
    else
        og_emit_stages(&task);
    advance_odometer(unit, &o, o.rank - 1);
    og_end_for(unit, &tasks);

    if (e->streaming)
        og_call_intrinsic(unit, "llvm.x86.sse.sfence", NULL, 0, NULL, 0);
    LLVMBuildRetVoid(unit->builder);
    return task.function;
}
