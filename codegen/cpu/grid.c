/* Walks a range of the tasks of a kernel that is not a product. */
#include "codegen/cpu/kernels.h"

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
    const og_cpu_schedule *schedule = task->schedule;
    int digit = 0;
    og_each (row, schedule->rows)
        og_provide(&task->emitter, *row, read_odometer(unit, o, digit++));
    if (schedule->across)
        piece_of(task, schedule->across, schedule->tile_height, read_odometer(unit, o, digit++),
                 &task->across_begin, &task->across_end);
    if (schedule->vector && !schedule->along_rows)
        piece_of(task, schedule->vector, schedule->block, read_odometer(unit, o, digit++),
                 &task->begin, &task->end);
    if (task->phase)
        task->chunk = read_odometer(unit, o, digit);
}

static void enable_nontemporal_stores(og_task *task)
{
    og_unit *unit = task->unit;
    og_exprs *pool = task->graph->exprs;
    const og_kernel *kernel = task->schedule->kernel;
    const og_expr *points = og_expr_mul(pool, og_iteration_count(pool, kernel->outer),
                                        og_iteration_count(pool, kernel->inner));
    LLVMValueRef is_large = og_compare(unit, og_emit_index(&task->emitter, points), LLVMIntSGE,
                                       og_i64(unit, task->schedule->nontemporal_from));
    LLVMValueRef *streaming =
        OG_ARRAY(unit->arena, LLVMValueRef, kernel->slots.count + OG_MAX_LOCALS + 1);
    og_each (slot, task->schedule->nontemporal_slots)
        streaming[*slot] = is_large;
    task->emitter.streaming = streaming;
}

void og_emit_grid(og_task *task)
{
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    const og_cpu_schedule *schedule = task->schedule;
    const og_kernel *kernel = schedule->kernel;
    og_allocate_locals(task);
    og_note_fields(e, kernel);
    if (schedule->nontemporal_from)
        enable_nontemporal_stores(task);
    if (kernel->kind == OG_KERNEL_MAP)
        og_hoist(e, &kernel->last, OG_OUTER_LOOPS);

    odometer o = {0};
    og_expr_list grid = og_grid_of(task->graph, schedule);
    og_each (extent, grid)
        o.extents[o.rank++] = og_emit_index(e, *extent);
    if (schedule->scratch_cells) {
        task->phase = og_closure_word(task, unit->i64, OG_WORD_PHASE);
        task->chunks = og_emit_index(e, schedule->chunks);
        LLVMValueRef is_last =
            og_compare(unit, task->phase, LLVMIntEQ, og_i64(unit, kernel->stages.count));
        o.extents[o.rank++] = og_choose(unit, is_last, og_i64(unit, 1), task->chunks);
    }
    set_odometer(unit, &o, LLVMGetParam(task->function, 1));

    og_for tasks =
        og_begin_for(unit, LLVMGetParam(task->function, 1), LLVMGetParam(task->function, 2), 1);
    enter_task(task, &o);
    if (kernel->kind == OG_KERNEL_MAP)
        og_emit_map(task);
    else if (kernel->kind == OG_KERNEL_SCATTER && schedule->along_rows)
        og_emit_scatter(task);
    else if (kernel->kind == OG_KERNEL_RECURRENCE)
        og_emit_recurrence(task);
    else if (kernel->kind == OG_KERNEL_COMPRESS)
        og_emit_compression(task);
    else
        og_emit_stages(task);
    advance_odometer(unit, &o, o.rank - 1);
    og_end_for(unit, &tasks);

    if (e->streaming)
        og_call_intrinsic(unit, "llvm.x86.sse.sfence", NULL, 0, NULL, 0);
}
