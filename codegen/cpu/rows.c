/* A stage whose lanes run along the row that it reduces or scans. */
#include "codegen/cpu/stage.h"

/* One variable for each of a sweep's two widths. */
typedef struct {
    LLVMValueRef wide, narrow;
} by_width;

typedef struct {
    const og_value *reduced;
    by_width partial;
    /* A maximum that ignores NaN is one instruction, so NaNs are noted on the side. */
    by_width unordered;
    LLVMValueRef runs; /* the sum of the finished runs, or NULL */
} accumulator;

typedef struct {
    og_stage_run *run;
    og_sweep sweep;
    accumulator *accumulators;
    bool in_runs;
} row;

static LLVMValueRef identity(og_unit *unit, const og_value *reduced, int lanes)
{
    return og_splat(unit, og_emit_scalar(unit, og_identity(reduced->op, reduced->dtype)), lanes);
}

static bool notes_nans(const og_value *reduced)
{
    return (reduced->op == OG_MAXIMUM || reduced->op == OG_MINIMUM) &&
           og_dtype_is(reduced->dtype, OG_FLOATING);
}

static LLVMValueRef no_flags(og_unit *unit, const og_value *reduced, int lanes)
{
    return LLVMConstNull(
        og_lanes_of(reduced->dtype == OG_F64 ? unit->i64 : unit->i32, (lanes + 1) / 2));
}

static accumulator start(row *r, const og_value *reduced)
{
    og_task *task = r->run->task;
    og_unit *unit = task->unit;
    accumulator a = {.reduced = reduced};
    int lanes[] = {r->sweep.wide, r->sweep.narrow};
    LLVMValueRef *partial[] = {&a.partial.wide, &a.partial.narrow};
    LLVMValueRef *unordered[] = {&a.unordered.wide, &a.unordered.narrow};
    for (int i = 0; i < 2; i++) {
        if (lanes[i])
            *partial[i] = og_variable_of(unit, identity(unit, reduced, lanes[i]));
        if (lanes[i] && notes_nans(reduced))
            *unordered[i] = og_variable_of(unit, no_flags(unit, reduced, lanes[i]));
    }
    if (task->schedule->run_length && og_is_float_sum(reduced)) {
        int least = r->sweep.narrow ? r->sweep.narrow : task->schedule->lanes;
        a.runs = og_variable_of(unit, LLVMConstNull(og_lanes_of(unit->f64, least)));
        r->in_runs = true;
    }
    return a;
}

static LLVMValueRef step(og_unit *unit, const og_value *reduced, LLVMValueRef total, LLVMValueRef x)
{
    if (!notes_nans(reduced))
        return og_combine(unit, reduced, total, x);
    LLVMRealPredicate keeps = reduced->op == OG_MAXIMUM ? LLVMRealOGT : LLVMRealOLT;
    return og_choose(unit, LLVMBuildFCmp(unit->builder, keeps, total, x, ""), total, x);
}

static void accumulate(og_task *task, void *state)
{
    row *r = state;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    bool wide = e->lanes == r->sweep.wide;
    og_emit_prefetches(task, r->run->stage);
    for (int i = 0; i < r->run->kept.count; i++) {
        const accumulator *a = &r->accumulators[i];
        LLVMValueRef x = og_emit_lanes(e, a->reduced->operands[0]);
        if (e->mask)
            x = og_choose(unit, e->mask, x, identity(unit, a->reduced, e->lanes));
        LLVMValueRef partial = wide ? a->partial.wide : a->partial.narrow;
        og_set(unit, partial, step(unit, a->reduced, og_get(unit, partial), x));
        if (!notes_nans(a->reduced))
            continue;
        int half = (e->lanes + 1) / 2;
        LLVMValueRef flags = wide ? a->unordered.wide : a->unordered.narrow;
        LLVMValueRef low = og_take_lanes(unit, x, 0, 1, half),
                     high = og_take_lanes(unit, x, half, 1, half);
        LLVMValueRef either = LLVMBuildFCmp(unit->builder, LLVMRealUNO, low, high, "");
        either = LLVMBuildSExt(unit->builder, either, LLVMGetAllocatedType(flags), "");
        og_set(unit, flags, LLVMBuildOr(unit->builder, og_get(unit, flags), either, ""));
    }
    og_emit_stores(e, r->run->stage);
}

static LLVMValueRef fold(og_unit *unit, const og_value *reduced, LLVMValueRef vector, int lanes)
{
    for (int half = og_lane_count(LLVMTypeOf(vector)) / 2; half >= lanes; half /= 2) {
        LLVMValueRef low = og_take_lanes(unit, vector, 0, 1, half);
        vector = step(unit, reduced, low, og_take_lanes(unit, vector, half, 1, half));
    }
    return vector;
}

/* Both partial results as one, of at most `lanes`. They start afresh. */
static LLVMValueRef drain(og_unit *unit, const accumulator *a, int lanes)
{
    LLVMValueRef partials[] = {a->partial.narrow, a->partial.wide}, result = NULL;
    for (int i = 0; i < 2; i++) {
        if (!partials[i])
            continue;
        LLVMValueRef value = og_get(unit, partials[i]);
        og_set(unit, partials[i], identity(unit, a->reduced, og_lane_count(LLVMTypeOf(value))));
        result =
            result ? step(unit, a->reduced,
                          fold(unit, a->reduced, value, og_lane_count(LLVMTypeOf(result))), result)
                   : value;
    }
    return fold(unit, a->reduced, result, lanes);
}

static void end_run(row *r)
{
    og_unit *unit = r->run->task->unit;
    for (int i = 0; i < r->run->kept.count; i++) {
        const accumulator *a = &r->accumulators[i];
        if (!a->runs)
            continue;
        LLVMValueRef runs = og_get(unit, a->runs);
        LLVMValueRef sum = drain(unit, a, og_lane_count(LLVMTypeOf(runs)));
        sum = og_emit_cast(unit, sum, a->reduced->dtype, OG_F64);
        og_set(unit, a->runs, LLVMBuildFAdd(unit->builder, runs, sum, ""));
    }
}

static LLVMValueRef finish(og_unit *unit, const accumulator *a)
{
    if (a->runs)
        return fold(unit, a->reduced, og_get(unit, a->runs), 1);
    LLVMValueRef result = drain(unit, a, 1), flags[] = {a->unordered.wide, a->unordered.narrow};
    for (int i = 0; i < 2; i++) {
        if (!flags[i])
            continue;
        LLVMValueRef noted = og_get(unit, flags[i]);
        noted = og_compare(unit, noted, LLVMIntSLT, LLVMConstNull(LLVMTypeOf(noted)));
        result = og_choose(unit, og_any_lane(unit, noted),
                           og_real(LLVMTypeOf(result), __builtin_nan("")), result);
    }
    return result;
}

/* Sklansky's scan: each lane in the upper half of a pair, then of a four, and so on, adds the last
 * of the lower half. Every sum is then another sum plus a term, so none falls unless a term is
 * negative.
 */
static void scan(og_task *task, void *state)
{
    const og_stage_run *run = ((row *)state)->run;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    const og_value *running = run->running;
    og_scalar nothing = og_scalar_from_float(running->dtype, -0.0);
    LLVMValueRef zeros = og_splat(unit, og_emit_scalar(unit, nothing), e->lanes);
    LLVMValueRef x = og_emit_lanes(e, running->operands[0]);
    for (int half = 1; half < e->lanes; half *= 2) {
        int picks[OG_MAX_LANES];
        for (int lane = 0; lane < e->lanes; lane++)
            picks[lane] = lane & half ? (lane & -half) - 1 : e->lanes + lane;
        x = og_combine(unit, running, og_shuffle(unit, x, zeros, picks, e->lanes), x);
    }
    og_dtype wide = og_total_dtype(task->schedule, running);
    x = og_emit_cast(unit, x, running->dtype, wide);
    LLVMValueRef before = og_get(unit, run->totals[0]);
    og_set(unit, run->totals[0],
           og_combine(unit, running, before, og_take_lanes(unit, x, e->lanes - 1, 1, 1)));
    x = og_combine(unit, running, og_splat(unit, before, e->lanes), x);
    if (run->base)
        x = og_combine(unit, running, og_splat(unit, og_get(unit, run->base), e->lanes), x);
    og_provide(e, running, og_emit_cast(unit, x, wide, running->dtype));
    og_emit_stores(e, run->stage);
}

/* Takes in as much of [begin, end) as makes equal streams, a vector from each in turn. Returns
 * where the rest begins. */
static LLVMValueRef accumulate_streams(row *r, LLVMValueRef begin, LLVMValueRef end)
{
    og_task *task = r->run->task;
    og_unit *unit = task->unit;
    int streams = r->run->schedule->streams, each = task->schedule->run_length / streams;
    LLVMValueRef shortest = og_i64(unit, task->schedule->shortest_stream);
    LLVMValueRef share =
        LLVMBuildUDiv(unit->builder, og_sub(unit, end, begin), og_i64(unit, streams), "");
    LLVMValueRef length = og_choose(unit, og_below(unit, share, shortest), og_i64(unit, 0),
                                    og_and(unit, share, og_i64(unit, -each)));
    og_for runs = og_begin_for(unit, begin, og_add(unit, begin, length), each);
    og_for steps =
        og_begin_for(unit, runs.counter, og_add(unit, runs.counter, runs.step), r->sweep.wide);
    for (int stream = 0; stream < streams; stream++)
        og_emit_vector(task,
                       og_add(unit, steps.counter, og_mul(unit, og_i64(unit, stream), length)),
                       r->sweep.wide, accumulate, r);
    og_end_for(unit, &steps);
    end_run(r);
    og_end_for(unit, &runs);
    return og_add(unit, begin, og_mul(unit, length, og_i64(unit, streams)));
}

static void run_row(og_stage_run *run, LLVMValueRef begin, LLVMValueRef end, void *state)
{
    row *r = state;
    og_task *task = run->task;
    og_unit *unit = task->unit;
    const og_cpu_schedule *schedule = task->schedule;
    og_branch any = og_if(unit, og_compare(unit, begin, LLVMIntSLT, end));
    int scope = og_open_scope(&task->emitter);
    og_hoist(&task->emitter, run->stage, schedule->vector->loops);
    if (run->schedule->streams > 1)
        begin = accumulate_streams(r, begin, end);
    if (r->in_runs) {
        og_for runs = og_begin_for(unit, begin, end, schedule->run_length);
        LLVMValueRef stop = og_least(unit, og_add(unit, runs.counter, runs.step), end);
        og_emit_sweep(task, r->sweep, runs.counter, stop, accumulate, r);
        end_run(r);
        og_end_for(unit, &runs);
    } else {
        og_emit_sweep(task, r->sweep, begin, end, run->running ? scan : accumulate, r);
    }
    og_close_scope(&task->emitter, scope);
    og_end_if(unit, &any);
}

void og_run_along_rows(og_stage_run *run)
{
    og_task *task = run->task;
    og_unit *unit = task->unit;
    int count = run->running ? 0 : run->kept.count;
    row r = {run, run->schedule->sweep, OG_ARRAY(unit->arena, accumulator, count), false};
    for (int i = 0; i < count; i++)
        r.accumulators[i] = start(&r, run->kept.items[i]);
    og_run_nest(run, run_row, &r);
    for (int i = 0; i < count; i++)
        og_put(unit, run->totals[i],
               og_to_storage(unit, run->kept.items[i]->dtype, finish(unit, &r.accumulators[i])));
}
