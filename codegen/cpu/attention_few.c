/* The tasks of an attention kernel that has too few queries to fill the lanes, as when a language
 * model takes a step. Each key and value is fetched once, for all the queries that share it. */
#include "codegen/cpu/kernels.h"

#include <math.h>

typedef struct {
    og_task *task;
    og_unit *unit;
    og_emitter *emitter;
    const og_cpu_attention *schedule;
    const og_attention *parts;
    LLVMValueRef *locals;
    int lanes;
    LLVMValueRef rows;                 /* how many queries there are */
    LLVMValueRef first_key, key_count; /* of the chunk */
    LLVMValueRef records;              /* the chunk's */
} attender;

static LLVMValueRef constant(const attender *a, int64_t value)
{
    return og_i64(a->unit, value);
}

static LLVMTypeRef floats(const attender *a, int lanes)
{
    return og_lanes_of(a->unit->f32, lanes);
}

static LLVMValueRef cell(const attender *a, LLVMValueRef base, LLVMValueRef row, int64_t stride,
                         LLVMValueRef column)
{
    return og_element(a->unit, a->unit->f32, base,
                      og_add(a->unit, og_mul(a->unit, row, constant(a, stride)), column));
}

static LLVMValueRef query_at(const attender *a, LLVMValueRef row, LLVMValueRef term)
{
    return cell(a, a->locals[OG_LOCAL_QUERIES], row, og_padded_head(a->parts->depth), term);
}

static LLVMValueRef score_at(const attender *a, LLVMValueRef row, LLVMValueRef key)
{
    return cell(a, a->locals[OG_LOCAL_SCORES], row, a->schedule->block, key);
}

static LLVMValueRef record_at(const attender *a, LLVMValueRef row, LLVMValueRef field)
{
    return cell(a, a->records, row, og_record_length(a->parts), field);
}

static LLVMValueRef peak_at(const attender *a, LLVMValueRef row)
{
    return record_at(a, row, constant(a, og_padded_head(a->parts->columns)));
}

static LLVMValueRef total_at(const attender *a, LLVMValueRef row)
{
    return record_at(a, row, constant(a, og_padded_head(a->parts->columns) + 1));
}

/* Chunks are numbered across all the points of the batch. */
static void find_records(attender *a, LLVMValueRef chunk)
{
    LLVMValueRef scratch = og_closure_word(a->task, a->unit->pointer, OG_WORD_SCRATCH);
    a->records = cell(a, scratch, og_mul(a->unit, chunk, a->rows), og_record_length(a->parts),
                      constant(a, 0));
}

static void add_product(const attender *a, LLVMValueRef sum, LLVMValueRef x, LLVMValueRef y)
{
    og_set(a->unit, sum, og_add_product(a->unit, x, y, og_get(a->unit, sum)));
}

/* A part of a head, with zeros past its end. */
static LLVMValueRef head_part(const attender *a, const og_value *value, const og_expr *loop,
                              LLVMValueRef first, int lanes)
{
    og_unit *unit = a->unit;
    int64_t length = og_loop_extent(loop)->constant;
    LLVMValueRef mask = length % lanes
                            ? og_first_lanes(unit, og_sub(unit, constant(a, length), first), lanes)
                            : NULL;
    og_provide(a->emitter, loop, first);
    LLVMValueRef part = og_emit_across(a->task, value, loop, lanes, mask);
    return mask ? og_choose(unit, mask, part, og_real(floats(a, lanes), 0)) : part;
}

static void load_queries(const attender *a)
{
    og_unit *unit = a->unit;
    og_for rows = og_begin_for(unit, constant(a, 0), a->rows, 1);
    int scope = og_open_scope(a->emitter);
    og_enter_point(a->task, a->schedule->query_loops, rows.counter);
    og_for terms =
        og_begin_for(unit, constant(a, 0), og_extent(a->task, a->parts->depth), a->lanes);
    og_put(unit, query_at(a, rows.counter, terms.counter),
           head_part(a, a->parts->query, a->parts->depth, terms.counter, a->lanes));
    og_close_scope(a->emitter, scope);
    og_end_for(unit, &terms);
    og_end_for(unit, &rows);
}

/* Lane i of the result is the sum of vector i. There are as many as they have lanes. */
static LLVMValueRef sum_each(og_unit *unit, LLVMValueRef *vectors, int lanes)
{
    int picks[2][OG_MAX_LANES];
    for (int i = 0; i < 2 * lanes; i++)
        picks[i % 2][i / 2] = i;
    for (int count = lanes; count > 1; count /= 2) {
        for (int i = 0; i < count; i += 2) {
            LLVMValueRef even = og_shuffle(unit, vectors[i], vectors[i + 1], picks[0], lanes);
            LLVMValueRef odd = og_shuffle(unit, vectors[i], vectors[i + 1], picks[1], lanes);
            vectors[i / 2] = LLVMBuildFAdd(unit->builder, even, odd, "");
        }
    }
    return vectors[0];
}

/* Asks for what `load` reads at one key, which may be past the last. */
static void prefetch_head(const attender *a, const og_value *load, const og_expr *loop,
                          LLVMValueRef key)
{
    enum { LINE = 64 };
    og_emitter *e = a->emitter;
    for (int64_t first = 0; first < og_loop_extent(loop)->constant;
         first += LINE / og_dtype_bytes(load->dtype)) {
        int scope = og_open_scope(e);
        og_provide(e, a->parts->keys, og_add(a->unit, a->first_key, key));
        og_provide(e, loop, constant(a, first));
        og_emit_prefetch(a->unit,
                         og_element(a->unit, og_storage_type(a->unit, load->dtype),
                                    e->slots[load->slot], og_emit_index(e, load->index)),
                         OG_INTO_L2);
        og_close_scope(e, scope);
    }
}

/* A share of `count` heads for each query, so that memory is busy all through the arithmetic. */
static void prefetch(const attender *a, const og_value *load, const og_expr *loop,
                     LLVMValueRef first, int count, LLVMValueRef row)
{
    og_unit *unit = a->unit;
    LLVMValueRef share =
        LLVMBuildUDiv(unit->builder, og_add(unit, a->rows, constant(a, count - 1)), a->rows, "");
    LLVMValueRef begin = og_mul(unit, row, share);
    og_for keys = og_begin_for(unit, begin,
                               og_least(unit, og_add(unit, begin, share), constant(a, count)), 1);
    prefetch_head(a, load, loop, og_add(unit, first, keys.counter));
    og_end_for(unit, &keys);
}

/* For the keys from `begin` to `end`, either one at a time or as many as there are lanes. */
static void form_dots(const attender *a, LLVMValueRef begin, LLVMValueRef end, int count)
{
    og_unit *unit = a->unit;
    og_for keys = og_begin_for(unit, begin, end, count);
    og_for rows = og_begin_for(unit, constant(a, 0), a->rows, 1);
    if (count > 1)
        prefetch(a, a->schedule->value_load, a->parts->columns, keys.counter, count, rows.counter);
    LLVMValueRef sums[OG_MAX_LANES] = {0};
    for (int i = 0; i < count; i++)
        sums[i] = og_variable_of(unit, og_real(floats(a, a->lanes), 0));
    og_for terms =
        og_begin_for(unit, constant(a, 0), og_extent(a->task, a->parts->depth), a->lanes);
    LLVMValueRef query =
        og_load(unit, floats(a, a->lanes), query_at(a, rows.counter, terms.counter));
    for (int i = 0; i < count; i++) {
        int scope = og_open_scope(a->emitter);
        og_provide(a->emitter, a->parts->keys,
                   og_add(unit, og_add(unit, a->first_key, keys.counter), constant(a, i)));
        add_product(a, sums[i], query,
                    head_part(a, a->parts->key, a->parts->depth, terms.counter, a->lanes));
        og_close_scope(a->emitter, scope);
    }
    og_end_for(unit, &terms);
    for (int i = 0; i < count; i++)
        sums[i] = og_get(unit, sums[i]);
    og_put(unit, score_at(a, rows.counter, keys.counter),
           count > 1 ? sum_each(unit, sums, count)
                     : og_combine_lanes(unit, a->parts->dot, sums[0], 1));
    og_end_for(unit, &rows);
    og_end_for(unit, &keys);
}

/* A NaN is left out of the peak, but reaches the total. */
static void raise_peak(og_unit *unit, LLVMValueRef peak, LLVMValueRef score)
{
    LLVMValueRef old = og_get(unit, peak);
    og_set(unit, peak,
           og_choose(unit, LLVMBuildFCmp(unit->builder, LLVMRealOGT, score, old, ""), score, old));
}

/* exp(score - peak), where a peak of minus infinity counts as 0. */
static LLVMValueRef weight_of(const attender *a, LLVMValueRef score, LLVMValueRef peak)
{
    og_unit *unit = a->unit;
    int lanes = og_lane_count(LLVMTypeOf(score)), scope = og_open_scope(a->emitter);
    LLVMValueRef is_empty =
        LLVMBuildFCmp(unit->builder, LLVMRealOEQ, peak, og_real(unit->f32, -INFINITY), "");
    peak = og_splat(unit, og_choose(unit, is_empty, og_real(unit->f32, 0), peak), lanes);
    og_provide(a->emitter, a->schedule->softmax.exponent,
               LLVMBuildFSub(unit->builder, score, peak, ""));
    LLVMValueRef weight = og_emit_across(a->task, a->schedule->softmax.exponential,
                                         lanes > 1 ? a->parts->columns : NULL, lanes, NULL);
    og_close_scope(a->emitter, scope);
    return weight;
}

/* Turns one query's dot products into weights, and records their peak and their total. */
static void weigh(const attender *a, LLVMValueRef row)
{
    og_unit *unit = a->unit;
    LLVMTypeRef type = floats(a, a->lanes);
    LLVMValueRef peaks = og_variable_of(unit, og_real(type, -INFINITY));
    int scope = og_open_scope(a->emitter);
    og_enter_point(a->task, a->schedule->query_loops, row);
    og_for keys = og_begin_for(unit, constant(a, 0), a->key_count, a->lanes);
    LLVMValueRef place = score_at(a, row, keys.counter);
    LLVMValueRef mask = og_first_lanes(unit, og_sub(unit, keys.end, keys.counter), a->lanes);
    og_provide(a->emitter, a->parts->keys, og_add(unit, a->first_key, keys.counter));
    og_provide(a->emitter, a->schedule->stored_dot, og_load(unit, type, place));
    LLVMValueRef score =
        og_emit_across(a->task, a->schedule->softmax.score, a->parts->keys, a->lanes, mask);
    score = og_choose(unit, mask, score, og_real(type, -INFINITY));
    og_put(unit, place, score);
    raise_peak(unit, peaks, score);
    og_close_scope(a->emitter, scope);
    og_end_for(unit, &keys);

    LLVMValueRef peak =
        og_combine_lanes(unit, a->schedule->softmax.exponent, og_get(unit, peaks), 1);
    LLVMValueRef totals = og_variable_of(unit, og_real(type, 0));
    keys = og_begin_for(unit, constant(a, 0), a->key_count, a->lanes);
    place = score_at(a, row, keys.counter);
    LLVMValueRef weight = weight_of(a, og_load(unit, type, place), peak);
    og_put(unit, place, weight);
    og_set(unit, totals, LLVMBuildFAdd(unit->builder, og_get(unit, totals), weight, ""));
    og_end_for(unit, &keys);
    og_put(unit, peak_at(a, row), peak);
    og_put(unit, total_at(a, row),
           og_combine_lanes(unit, a->parts->total, og_get(unit, totals), 1));
}

static og_for begin_columns(const attender *a)
{
    return og_begin_for(a->unit, constant(a, 0), constant(a, og_padded_head(a->parts->columns)),
                        a->schedule->tiles[0].lanes);
}

static void add_values(const attender *a, LLVMValueRef row, LLVMValueRef begin, LLVMValueRef end)
{
    og_unit *unit = a->unit;
    int width = a->schedule->tiles[0].lanes;
    og_for columns = begin_columns(a);
    LLVMValueRef place = record_at(a, row, columns.counter);
    LLVMValueRef sums = og_variable_of(unit, og_load(unit, floats(a, width), place));
    og_for keys = og_begin_for(unit, begin, end, 1);
    int scope = og_open_scope(a->emitter);
    og_provide(a->emitter, a->parts->keys, og_add(unit, a->first_key, keys.counter));
    LLVMValueRef weight = og_load(unit, unit->f32, score_at(a, row, keys.counter));
    add_product(a, sums, og_splat(unit, weight, width),
                head_part(a, a->parts->value, a->parts->columns, columns.counter, width));
    og_close_scope(a->emitter, scope);
    og_end_for(unit, &keys);
    og_put(unit, place, og_get(unit, sums));
    og_end_for(unit, &columns);
}

static void attend_to_chunk(attender *a, LLVMValueRef chunk)
{
    og_unit *unit = a->unit;
    LLVMValueRef length = og_emit_index(a->emitter, a->schedule->chunk_length),
                 none = constant(a, 0);
    a->first_key = og_mul(unit, chunk, length);
    a->key_count =
        og_least(unit, og_sub(unit, og_extent(a->task, a->parts->keys), a->first_key), length);
    load_queries(a);
    LLVMValueRef whole = og_and(unit, a->key_count, constant(a, -a->lanes));
    form_dots(a, none, whole, a->lanes);
    form_dots(a, whole, a->key_count, 1);

    og_for rows = og_begin_for(unit, none, a->rows, 1);
    weigh(a, rows.counter);
    og_for columns = begin_columns(a);
    og_put(unit, record_at(a, rows.counter, columns.counter),
           og_real(floats(a, a->schedule->tiles[0].lanes), 0));
    og_end_for(unit, &columns);
    og_end_for(unit, &rows);

    og_for keys = og_begin_for(unit, none, a->key_count, a->schedule->tiles[0].rows);
    rows = og_begin_for(unit, none, a->rows, 1);
    prefetch(a, a->schedule->key_load, a->parts->depth, og_add(unit, keys.counter, length),
             a->schedule->tiles[0].rows, rows.counter);
    add_values(a, rows.counter, keys.counter,
               og_least(unit, og_add(unit, keys.counter, keys.step), keys.end));
    og_end_for(unit, &rows);
    og_end_for(unit, &keys);
}

/* A query, and where its point's chunks begin and end. */
typedef struct {
    attender *attender;
    LLVMValueRef row, first, end;
} merging;

static void merge_lanes(og_task *task, void *state)
{
    const merging *m = state;
    attender *a = m->attender;
    og_unit *unit = a->unit;
    og_emitter *e = a->emitter;
    LLVMTypeRef type = floats(a, e->lanes);
    LLVMValueRef column = og_emit_index(e, e->vector);
    LLVMValueRef sums = og_variable_of(unit, og_real(type, 0));
    LLVMValueRef total = og_variable_of(unit, og_real(unit->f32, 0));
    og_for chunks = og_begin_for(unit, m->first, m->end, 1);
    find_records(a, chunks.counter);
    LLVMValueRef share = og_load(unit, unit->f32, peak_at(a, m->row));
    add_product(a, total, share, og_load(unit, unit->f32, total_at(a, m->row)));
    add_product(a, sums, og_splat(unit, share, e->lanes),
                og_load(unit, type, record_at(a, m->row, column)));
    og_end_for(unit, &chunks);
    og_provide(e, a->parts->weighted, og_get(unit, sums));
    og_provide(e, a->parts->total, og_splat(unit, og_get(unit, total), e->lanes));
    og_emit_stores(e, &task->schedule->kernel->last);
}

/* Each record's peak is replaced by what its sums are to be scaled by. */
static void merge_chunks(attender *a, LLVMValueRef first, LLVMValueRef end)
{
    og_unit *unit = a->unit;
    og_for rows = og_begin_for(unit, constant(a, 0), a->rows, 1);
    LLVMValueRef peak = og_variable_of(unit, og_real(unit->f32, -INFINITY));
    og_for chunks = og_begin_for(unit, first, end, 1);
    find_records(a, chunks.counter);
    raise_peak(unit, peak, og_load(unit, unit->f32, peak_at(a, rows.counter)));
    og_end_for(unit, &chunks);
    chunks = og_begin_for(unit, first, end, 1);
    find_records(a, chunks.counter);
    LLVMValueRef place = peak_at(a, rows.counter);
    og_put(unit, place, weight_of(a, og_load(unit, unit->f32, place), og_get(unit, peak)));
    og_end_for(unit, &chunks);

    int scope = og_open_scope(a->emitter);
    og_enter_point(a->task, a->schedule->query_loops, rows.counter);
    og_emit_sweep(a->task, a->task->schedule->sweep, constant(a, 0),
                  og_extent(a->task, a->parts->columns), merge_lanes,
                  &(merging){a, rows.counter, first, end});
    og_close_scope(a->emitter, scope);
    og_end_for(unit, &rows);
}

void og_emit_few_queries(og_task *task)
{
    const og_cpu_attention *schedule = task->schedule->attention;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    og_allocate_locals(task);
    e->register_lanes = task->schedule->lanes;
    attender a = {task,
                  unit,
                  e,
                  schedule,
                  &schedule->parts,
                  e->slots + e->first_padded_slot,
                  task->schedule->lanes,
                  .rows = og_emit_index(e, og_iteration_count(e->exprs, schedule->query_loops))};
    LLVMValueRef phase = og_closure_word(task, unit->i64, OG_WORD_PHASE);
    LLVMValueRef chunks = og_emit_index(e, task->schedule->chunks), one = constant(&a, 1);
    LLVMValueRef only_attends = og_is_zero(unit, phase);
    LLVMValueRef per_point = og_choose(unit, only_attends, chunks, one);

    og_for each =
        og_begin_for(unit, LLVMGetParam(task->function, 1), LLVMGetParam(task->function, 2), 1);
    LLVMValueRef point = LLVMBuildUDiv(unit->builder, each.counter, per_point, "");
    og_enter_point(task, schedule->parts.batch, point);
    og_branch attends = og_if(unit, og_below(unit, phase, one));
    int scope = og_open_scope(e);
    find_records(&a, each.counter);
    attend_to_chunk(&a, LLVMBuildURem(unit->builder, each.counter, per_point, ""));
    og_close_scope(e, scope);
    og_end_if(unit, &attends);
    og_branch merges = og_if(unit, LLVMBuildNot(unit->builder, only_attends, ""));
    LLVMValueRef first = og_mul(unit, point, chunks);
    merge_chunks(&a, first, og_add(unit, first, chunks));
    og_end_if(unit, &merges);
    og_end_for(unit, &each);
}
