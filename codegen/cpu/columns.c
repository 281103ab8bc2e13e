/* A stage whose lanes each take a row of their own, as when summing a matrix's columns. The totals
 * of a whole block of rows wait in an array, so that memory is read in the order that it is in. */
#include "codegen/cpu/stage.h"

typedef struct {
    og_stage_run *run;
    const og_expr *loop;
    LLVMValueRef begin, end, stride;
} steps;

LLVMValueRef og_column_total(og_task *task, const og_value *kept, LLVMValueRef totals)
{
    og_unit *unit = task->unit;
    if (!task->schedule->vector)
        return totals;
    LLVMValueRef row =
        og_sub(unit, og_emit_index(&task->emitter, task->schedule->vector), task->begin);
    return og_element(unit, og_storage_type(unit, og_total_dtype(task->schedule, kept)), totals,
                      row);
}

static LLVMValueRef load_total(og_task *task, const og_value *kept, LLVMValueRef totals)
{
    og_unit *unit = task->unit;
    og_dtype dtype = og_total_dtype(task->schedule, kept);
    LLVMTypeRef type = og_lanes_of(og_storage_type(unit, dtype), task->emitter.lanes);
    return og_from_storage(unit, dtype, og_load(unit, type, og_column_total(task, kept, totals)));
}

static LLVMValueRef as_total(og_task *task, const og_value *kept, LLVMValueRef x)
{
    return og_emit_cast(task->unit, x, kept->dtype, og_total_dtype(task->schedule, kept));
}

static LLVMValueRef as_result(og_task *task, const og_value *kept, LLVMValueRef total)
{
    return og_emit_cast(task->unit, total, og_total_dtype(task->schedule, kept), kept->dtype);
}

void og_recall_columns(og_task *task, const og_stage *stage)
{
    og_value_list values = og_stage_values(task->unit->arena, stage);
    og_each (item, values) {
        const og_value *value = *item;
        if (value->kind == OG_VALUE_REDUCED)
            og_provide(
                &task->emitter, value,
                as_result(task, value,
                          load_total(task, value, og_lookup(&task->emitter, &value->stage))));
    }
}

/* Summing a visit's terms apart, and then adding that to the total, makes errors grow slower. */
static bool sums_apart(const steps *s, const og_value *kept)
{
    return s->run->task->schedule->sums_visits_apart && og_is_float_sum(kept);
}

static void take_steps(og_task *task, void *state)
{
    const steps *s = state;
    const og_stage_run *run = s->run;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    og_recall_columns(task, run->stage);
    /* A scatter reads what its earlier steps wrote. */
    if (task->schedule->kernel->kind != OG_KERNEL_SCATTER)
        og_hoist(e, run->stage, s->loop->loops);
    LLVMValueRef *totals = OG_ARRAY(unit->arena, LLVMValueRef, run->kept.count);
    for (int i = 0; i < run->kept.count; i++) {
        const og_value *kept = run->kept.items[i];
        LLVMValueRef total =
            sums_apart(s, kept)
                ? LLVMConstNull(og_lanes_of(og_register_type(unit, kept->dtype), e->lanes))
                : load_total(task, kept, run->totals[i]);
        totals[i] = og_variable_of(unit, total);
    }
    LLVMValueRef base = run->base ? load_total(task, run->running, run->base) : NULL;

    og_kernel_loop loop = og_begin_loop(task, s->loop, s->begin, s->end);
    loop.loop.step = s->stride;
    for (int i = 0; i < run->kept.count; i++) {
        const og_value *kept = run->kept.items[i];
        LLVMValueRef x = og_emit_lanes(e, kept->operands[0]);
        LLVMValueRef total = og_combine(unit, kept, og_get(unit, totals[i]),
                                        sums_apart(s, kept) ? x : as_total(task, kept, x));
        og_set(unit, totals[i], total);
        if (kept == run->running)
            og_provide(e, kept,
                       as_result(task, kept, base ? og_combine(unit, kept, base, total) : total));
    }
    og_emit_stores(e, run->stage);
    og_end_loop(task, &loop);

    for (int i = 0; i < run->kept.count; i++) {
        const og_value *kept = run->kept.items[i];
        LLVMValueRef total = og_get(unit, totals[i]);
        if (sums_apart(s, kept))
            total = og_combine(unit, kept, load_total(task, kept, run->totals[i]),
                               as_total(task, kept, total));
        og_put(unit, og_column_total(task, kept, run->totals[i]),
               og_to_storage(unit, kept->dtype, total));
    }
}

static void visit_totals(og_stage_run *run, LLVMValueRef begin, LLVMValueRef end, void *state)
{
    (void)state;
    og_task *task = run->task;
    og_unit *unit = task->unit;
    const og_cpu_schedule *schedule = task->schedule;
    const og_expr *loop = og_last_loop(schedule->kernel->inner);
    int each = schedule->steps_per_visit;
    steps s = {run, loop, .end = end, .stride = og_i64(unit, 1)};
    og_for visits;
    if (run->schedule->streams > 1) {
        LLVMValueRef length = og_add(unit, og_sub(unit, end, begin), og_i64(unit, each - 1));
        s.stride = LLVMBuildUDiv(unit->builder, length, og_i64(unit, each), "");
        visits = og_begin_for(unit, begin, og_add(unit, begin, s.stride), 1);
    } else {
        visits = og_begin_for(unit, begin, end, each);
        s.end = og_least(unit, og_add(unit, visits.counter, visits.step), end);
    }
    s.begin = visits.counter;
    og_emit_sweep(task, run->schedule->sweep, task->begin, task->end, take_steps, &s);
    og_end_for(unit, &visits);
}

void og_run_across_rows(og_stage_run *run)
{
    og_run_nest(run, visit_totals, NULL);
}
