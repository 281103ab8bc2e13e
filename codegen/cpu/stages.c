/* One task of a kernel with inner loops: its stages, one after another.
 *
 * A chunked kernel is run once for each stage. In phase p a task gathers the earlier stages'
 * results from the scratch buffer, runs its chunk of stage p, leaves its partial results there,
 * and stops. The same code serves for both, so chunking costs little to compile. */
#include "codegen/cpu/kernels.h"
#include "codegen/cpu/stage.h"

/* Calls `body` once for a row, or across a block of rows. */
static void for_rows(og_task *task, og_sweep_fn *body, void *state)
{
    int scope = og_open_scope(&task->emitter);
    if (task->schedule->along_rows)
        body(task, state);
    else
        og_emit_sweep(task, task->schedule->totals_sweep, task->begin, task->end, body, state);
    og_close_scope(&task->emitter, scope);
}

static LLVMValueRef total_address(og_task *task, const og_stage_run *run, int kept)
{
    return task->schedule->along_rows
               ? run->totals[kept]
               : og_column_total(task, run->kept.items[kept], run->totals[kept]);
}

static LLVMValueRef load_total(og_task *task, const og_stage_run *run, int kept)
{
    og_dtype dtype = og_total_dtype(task->schedule, run->kept.items[kept]);
    LLVMTypeRef type = og_lanes_of(og_storage_type(task->unit, dtype), task->emitter.lanes);
    return og_from_storage(task->unit, dtype,
                           og_load(task->unit, type, total_address(task, run, kept)));
}

static void store_total(og_task *task, const og_stage_run *run, int kept, LLVMValueRef value)
{
    og_dtype dtype = og_total_dtype(task->schedule, run->kept.items[kept]);
    og_put(task->unit, total_address(task, run, kept), og_to_storage(task->unit, dtype, value));
}

static void clear_totals(og_task *task, void *state)
{
    const og_stage_run *run = state;
    for (int i = 0; i < run->kept.count; i++) {
        const og_value *kept = run->kept.items[i];
        og_scalar identity = og_identity(kept->op, og_total_dtype(task->schedule, kept));
        /* Nothing is added to the first element of a scan, which may be -0. */
        if (kept->kind == OG_VALUE_RUNNING && og_dtype_is(identity.dtype, OG_FLOATING))
            identity = og_scalar_from_float(identity.dtype, -0.0);
        store_total(
            task, run, i,
            og_splat(task->unit, og_emit_scalar(task->unit, identity), task->emitter.lanes));
    }
}

static const og_expr *row_number(og_task *task)
{
    og_exprs *pool = task->graph->exprs;
    const og_cpu_schedule *schedule = task->schedule;
    const og_expr *number = og_int(pool, 0);
    for (int i = 0; i < schedule->rows.count + (schedule->vector && !schedule->along_rows); i++) {
        const og_expr *loop = i < schedule->rows.count ? schedule->rows.items[i] : schedule->vector;
        number = og_expr_add(pool, og_expr_mul(pool, number, og_loop_extent(loop)), loop);
    }
    return number;
}

/* Points the spare slot at the partial results of one reduction for one chunk, and returns it. */
static int aim_at_partials(og_task *task, int stage, int kept, LLVMValueRef chunk)
{
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    const og_kernel *kernel = task->schedule->kernel;
    for (int i = 0; i < stage; i++)
        kept += kernel->stages.items[i].reductions.count;
    LLVMValueRef line = og_add(unit, og_mul(unit, og_i64(unit, kept), task->chunks), chunk);
    LLVMValueRef rows = og_emit_index(e, og_iteration_count(e->exprs, kernel->outer));
    int slot = kernel->slots.count + OG_MAX_LOCALS;
    e->slots[slot] =
        og_element(unit, unit->i64, og_closure_word(task, unit->pointer, OG_WORD_SCRATCH),
                   og_mul(unit, line, rows));
    return slot;
}

static og_value partial_in(og_task *task, const og_value *kept, int slot)
{
    const og_expr *row = row_number(task);
    return (og_value){.kind = OG_VALUE_LOAD,
                      .dtype = og_total_dtype(task->schedule, kept),
                      .slot = slot,
                      .index = row,
                      .loops = row->loops};
}

static void save_partials(og_task *task, void *state)
{
    const og_stage_run *run = state;
    for (int i = 0; i < run->kept.count; i++) {
        int slot = aim_at_partials(task, run->number, i, task->chunk);
        og_value partial = partial_in(task, run->kept.items[i], slot);
        og_store store = {slot, partial.index, &partial};
        int scope = og_open_scope(&task->emitter);
        og_provide(&task->emitter, &partial, load_total(task, run, i));
        og_emit_stores(&task->emitter, &(og_stage){.stores = {&store, 1, 1}});
        og_close_scope(&task->emitter, scope);
    }
}

/* Takes in the partial results of the chunks before `run->end`. */
static void gather_partials(og_task *task, void *state)
{
    const og_stage_run *run = state;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    og_for chunks = og_begin_for(unit, og_i64(unit, 0), run->end, 1);
    int scope = og_open_scope(e);
    for (int i = 0; i < run->kept.count; i++) {
        const og_value *kept = run->kept.items[i];
        og_value partial =
            partial_in(task, kept, aim_at_partials(task, run->number, i, chunks.counter));
        LLVMValueRef total = load_total(task, run, i);
        store_total(
            task, run, i,
            og_combine(unit, kept, total, og_splat(unit, og_emit_load(e, &partial), e->lanes)));
    }
    og_close_scope(e, scope);
    og_end_for(unit, &chunks);
}

static void run_loops(og_stage_run *run)
{
    og_task *task = run->task;
    og_unit *unit = task->unit;
    const og_expr *first = task->schedule->kernel->inner.items[0];
    int scope = og_open_scope(&task->emitter);
    run->begin = og_i64(unit, 0);
    run->end = og_extent(task, first);
    if (task->phase) {
        og_exprs *pool = task->graph->exprs;
        const og_expr *length =
            og_expr_ceil_div(pool, og_loop_extent(first), task->schedule->chunks);
        LLVMValueRef step = og_emit_index(&task->emitter, length);
        if (first == task->schedule->vector)
            step = LLVMBuildAnd(unit->builder, og_add(unit, step, og_i64(unit, OG_CHUNK_UNIT - 1)),
                                og_i64(unit, -OG_CHUNK_UNIT), "");
        run->begin = og_mul(unit, task->chunk, step);
        run->end = og_least(unit, og_add(unit, run->begin, step), run->end);
    }
    LLVMValueRef is_inhabited = og_compare(unit, run->begin, LLVMIntSLT, run->end);
    for (int i = 1; i < task->schedule->kernel->inner.count; i++)
        is_inhabited = og_and(unit, is_inhabited,
                              og_below(unit, og_i64(unit, 0),
                                       og_extent(task, task->schedule->kernel->inner.items[i])));
    og_branch any = og_if(unit, is_inhabited);
    (task->schedule->along_rows ? og_run_along_rows : og_run_across_rows)(run);
    og_close_scope(&task->emitter, scope);
    og_end_if(unit, &any);
}

static og_stage_run prepare_stage(og_task *task, int number)
{
    og_unit *unit = task->unit;
    const og_stage *stage = &task->schedule->kernel->stages.items[number];
    og_stage_run run = {task,
                        stage,
                        &task->schedule->stages[number],
                        number,
                        og_running_of(unit->arena, stage),
                        .kept = og_totals_of(unit->arena, stage)};
    run.totals = OG_ARRAY(unit->arena, LLVMValueRef, run.kept.count);
    for (int i = 0; i < run.kept.count; i++) {
        og_dtype dtype = og_total_dtype(task->schedule, run.kept.items[i]);
        run.totals[i] = task->schedule->along_rows
                            ? og_variable(unit, og_storage_type(unit, dtype))
                            : og_task_array(task, dtype, og_totals_length(task->schedule));
    }
    return run;
}

/* Makes a stage's results known to the stages after it. */
static void publish(const og_stage_run *run)
{
    og_task *task = run->task;
    for (int i = 0; i < run->stage->reductions.count; i++) {
        const og_value *reduced = run->kept.items[i];
        if (task->schedule->along_rows)
            og_provide(&task->emitter, reduced,
                       og_emit_cast(task->unit, load_total(task, run, i),
                                    og_total_dtype(task->schedule, reduced), reduced->dtype));
        else
            og_provide(&task->emitter, &reduced->stage, run->totals[i]);
    }
}

static void emit_last_stage(og_task *task, void *stage)
{
    if (!task->schedule->along_rows)
        og_recall_columns(task, stage);
    og_emit_stores(&task->emitter, stage);
}

static LLVMValueRef phase_is(og_task *task, LLVMIntPredicate predicate, int number)
{
    return og_compare(task->unit, task->phase, predicate, og_i64(task->unit, number));
}

static void emit_from(og_task *task, int number)
{
    og_unit *unit = task->unit;
    og_kernel *kernel = task->schedule->kernel;
    if (number == kernel->stages.count) {
        if (kernel->last.stores.count)
            for_rows(task, emit_last_stage, &kernel->last);
        return;
    }
    og_stage_run run = prepare_stage(task, number);
    if (run.kept.count)
        for_rows(task, clear_totals, &run);
    if (!task->phase) {
        run_loops(&run);
        publish(&run);
        emit_from(task, number + 1);
        return;
    }

    og_branch due = og_if(unit, phase_is(task, LLVMIntSLE, number));
    run_loops(&run);
    if (run.stage->reductions.count) {
        og_else(unit, &due);
        run.end = task->chunks;
        for_rows(task, gather_partials, &run);
    }
    og_end_if(unit, &due);

    og_branch stops = og_if(unit, phase_is(task, LLVMIntEQ, number));
    if (run.stage->reductions.count)
        for_rows(task, save_partials, &run);
    og_else(unit, &stops);
    publish(&run);
    emit_from(task, number + 1);
    og_end_if(unit, &stops);
}

/* Phase 0 finds each chunk's sum. Then each chunk is scanned again from zero, and adds the sum of
 * those before it to what it stores. */
static void emit_chunked_scan(og_task *task)
{
    og_stage_run sums = prepare_stage(task, 0), scan = prepare_stage(task, 1);
    for_rows(task, clear_totals, &sums);
    og_branch first = og_if(task->unit, phase_is(task, LLVMIntEQ, 0));
    run_loops(&sums);
    for_rows(task, save_partials, &sums);
    og_else(task->unit, &first);
    sums.end = task->chunk;
    for_rows(task, gather_partials, &sums);
    scan.base = sums.totals[0];
    for_rows(task, clear_totals, &scan);
    run_loops(&scan);
    og_end_if(task->unit, &first);
}

void og_emit_stages(og_task *task)
{
    /* A local is indexed as if it had every row, and has only those of the block. */
    og_unit *unit = task->unit;
    const og_cpu_schedule *schedule = task->schedule;
    LLVMValueRef *locals = task->emitter.slots + schedule->kernel->slots.count;
    for (int i = 0; i < schedule->locals.count && !schedule->along_rows; i++)
        locals[i] = og_element(unit, og_storage_type(unit, schedule->locals.items[i].dtype),
                               locals[i], LLVMBuildNeg(unit->builder, task->begin, ""));
    if (task->phase && schedule->kernel->kind == OG_KERNEL_SCAN)
        emit_chunked_scan(task);
    else
        emit_from(task, 0);
}
