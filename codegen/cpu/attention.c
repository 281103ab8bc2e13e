/* The tasks of an attention kernel. A query has a lane to itself, and meets the keys in order, so
 * its bits do not depend on which others share its task. */
#include "codegen/cpu/kernels.h"

#include <math.h>

/* A score this far below the peak has a weight of exactly 0, whatever its dot product adds. */
static const double hidden_score = -1e30, lowest_real_peak = -1e20;

typedef struct {
    og_task *task;
    og_unit *unit;
    og_emitter *emitter;
    const og_cpu_attention *schedule;
    const og_attention *parts;
    LLVMValueRef *locals;
    LLVMValueRef first_query, query_count;
    /* For the queries that are in the lanes: */
    struct og_attention_tile tile;
    LLVMValueRef first_lane, mask;
    LLVMValueRef peak, total;          /* variables */
    LLVMValueRef first_key, key_count; /* of the block */
} attender;

static LLVMValueRef constant(const attender *a, int64_t value)
{
    return og_i64(a->unit, value);
}

static LLVMTypeRef floats(const attender *a, int lanes)
{
    return og_lanes_of(a->unit->f32, lanes);
}

static int64_t padded(const attender *a, const og_expr *loop)
{
    int lanes = a->task->schedule->lanes;
    return (og_loop_extent(loop)->constant + lanes - 1) / lanes * lanes;
}

static LLVMValueRef cell(const attender *a, int local, LLVMValueRef row, int64_t stride,
                         LLVMValueRef column)
{
    return og_element(a->unit, a->unit->f32, a->locals[local],
                      og_add(a->unit, og_mul(a->unit, row, constant(a, stride)), column));
}

/* The current lanes of one row of a local. */
static LLVMValueRef lanes_at(const attender *a, int local, LLVMValueRef row)
{
    return cell(a, local, row, a->schedule->width, a->first_lane);
}

static LLVMValueRef load_lanes(const attender *a, int local, LLVMValueRef row)
{
    return og_load(a->unit, floats(a, a->tile.lanes), lanes_at(a, local, row));
}

static LLVMValueRef fma_of(const attender *a, LLVMValueRef x, LLVMValueRef y, LLVMValueRef z)
{
    return og_add_product(a->unit, x, y, z);
}

static LLVMValueRef compare(const attender *a, LLVMValueRef x, LLVMRealPredicate predicate,
                            double y)
{
    return LLVMBuildFCmp(a->unit->builder, predicate, x, og_real(LLVMTypeOf(x), y), "");
}

static LLVMValueRef in_every_lane(const attender *a, double value)
{
    return og_real(floats(a, a->tile.lanes), value);
}

/* Between the rows of queries and a local that has them in its lanes, in either direction. */
static void transpose(const attender *a, int local, const og_expr *loop, bool to_rows)
{
    og_unit *unit = a->unit;
    int lanes = a->task->schedule->lanes;
    og_for queries = og_begin_for(unit, constant(a, 0), a->query_count, lanes);
    og_for columns = og_begin_for(unit, constant(a, 0), constant(a, padded(a, loop)), lanes);
    LLVMValueRef square[OG_MAX_LANES], places[2][OG_MAX_LANES];
    for (int i = 0; i < lanes; i++) {
        places[0][i] = cell(a, OG_LOCAL_ROWS, og_add(unit, queries.counter, constant(a, i)),
                            padded(a, loop), columns.counter);
        places[1][i] = cell(a, local, og_add(unit, columns.counter, constant(a, i)),
                            a->schedule->width, queries.counter);
        square[i] = og_load(unit, floats(a, lanes), places[to_rows][i]);
    }
    og_transpose_lanes(unit, square, lanes);
    for (int i = 0; i < lanes; i++)
        og_put(unit, places[!to_rows][i], square[i]);
    og_end_for(unit, &columns);
    og_end_for(unit, &queries);
}

static void enter_query(const attender *a, LLVMValueRef within)
{
    if (a->parts->queries)
        og_provide(a->emitter, a->parts->queries, og_add(a->unit, a->first_query, within));
}

/* The lanes past the last query repeat it, since what memory held before might be slow to multiply.
 */
static void load_queries(const attender *a)
{
    og_unit *unit = a->unit;
    int lanes = a->task->schedule->lanes, width = a->schedule->width;
    const og_expr *depth = a->parts->depth;
    LLVMValueRef last = og_sub(unit, a->query_count, constant(a, 1));
    LLVMValueRef filled =
        og_choose(unit, og_below(unit, last, constant(a, width / 2)),
                  og_and(unit, og_add(unit, last, constant(a, lanes)), constant(a, -lanes)),
                  constant(a, width));
    og_for rows = og_begin_for(unit, constant(a, 0), filled, 1);
    og_for terms = og_begin_for(unit, constant(a, 0), og_extent(a->task, depth), lanes);
    int scope = og_open_scope(a->emitter);
    enter_query(a, og_least(unit, rows.counter, last));
    og_provide(a->emitter, depth, terms.counter);
    LLVMValueRef mask = og_loop_extent(depth)->constant % lanes
                            ? og_first_lanes(a->unit, og_sub(unit, terms.end, terms.counter), lanes)
                            : NULL;
    og_put(unit, cell(a, OG_LOCAL_ROWS, rows.counter, padded(a, depth), terms.counter),
           og_emit_across(a->task, a->parts->query, depth, lanes, mask));
    og_close_scope(a->emitter, scope);
    og_end_for(unit, &terms);
    og_end_for(unit, &rows);
    attender whole = *a;
    whole.query_count = filled;
    transpose(&whole, OG_LOCAL_QUERIES, depth, false);
}

/* sums[i] = the sum over `loop`, from `first` on, of factor * the local's rows, where `row_loop`
 * has the value rows[i]. */
typedef struct {
    const og_value *factor;
    int local;
    const og_expr *loop, *row_loop;
    LLVMValueRef first, count;
    int row_count;
    LLVMValueRef rows[OG_LARGEST_MR], sums[OG_LARGEST_MR];
} tile_product;

static void multiply(const attender *a, tile_product *p)
{
    og_unit *unit = a->unit;
    for (int i = 0; i < p->row_count; i++)
        p->sums[i] = og_variable_of(a->unit, in_every_lane(a, 0));
    og_for terms = og_begin_for(unit, constant(a, 0), p->count, 1);
    LLVMValueRef right = load_lanes(a, p->local, terms.counter);
    for (int i = 0; i < p->row_count; i++) {
        int scope = og_open_scope(a->emitter);
        og_provide(a->emitter, p->loop, og_add(unit, p->first, terms.counter));
        og_provide(a->emitter, p->row_loop, p->rows[i]);
        LLVMValueRef left = og_emit_across(a->task, p->factor, NULL, a->tile.lanes, NULL);
        og_set(unit, p->sums[i], fma_of(a, left, right, og_get(unit, p->sums[i])));
        og_close_scope(a->emitter, scope);
    }
    og_end_for(unit, &terms);
    for (int i = 0; i < p->row_count; i++)
        p->sums[i] = og_get(unit, p->sums[i]);
}

/* Rows past the last key repeat it. */
static void form_dots(const attender *a)
{
    og_unit *unit = a->unit;
    og_for keys = og_begin_for(unit, constant(a, 0), a->key_count, a->tile.rows);
    tile_product p = {a->parts->key,
                      OG_LOCAL_QUERIES,
                      a->parts->depth,
                      a->parts->keys,
                      constant(a, 0),
                      og_extent(a->task, a->parts->depth),
                      .row_count = a->tile.rows};
    LLVMValueRef last = og_sub(unit, a->key_count, constant(a, 1));
    for (int i = 0; i < p.row_count; i++)
        p.rows[i] = og_add(unit, a->first_key,
                           og_least(unit, og_add(unit, keys.counter, constant(a, i)), last));
    multiply(a, &p);
    for (int i = 0; i < p.row_count; i++)
        og_put(unit, lanes_at(a, OG_LOCAL_SCORES, og_add(unit, keys.counter, constant(a, i))),
               p.sums[i]);
    og_end_for(unit, &keys);
}

/* `value` for one of the block's keys, where `given` has the value `as`. */
static LLVMValueRef for_key(const attender *a, const og_value *value, LLVMValueRef key,
                            const og_value *given, LLVMValueRef as)
{
    int scope = og_open_scope(a->emitter);
    enter_query(a, a->first_lane);
    og_provide(a->emitter, a->parts->keys, og_add(a->unit, a->first_key, key));
    if (given)
        og_provide(a->emitter, given, as);
    /* A reduction's result changes with any outer loop, so one will do if no queries have any. */
    const og_expr *loop = a->parts->queries ? a->parts->queries : a->parts->columns;
    LLVMValueRef emitted = og_emit_across(a->task, value, loop, a->tile.lanes, a->mask);
    og_close_scope(a->emitter, scope);
    return emitted;
}

static LLVMValueRef exp_of_difference(const attender *a, LLVMValueRef x, LLVMValueRef y)
{
    return for_key(a, a->schedule->softmax.exponential, constant(a, 0),
                   a->schedule->softmax.exponent, LLVMBuildFSub(a->unit->builder, x, y, ""));
}

/* Turns the block's dot products into weights. Returns what the earlier ones are to be scaled by. A
 * NaN is left out of the peak, but reaches the total. */
static LLVMValueRef weigh_block(const attender *a)
{
    og_unit *unit = a->unit;
    LLVMValueRef old_peak = og_get(unit, a->peak);
    og_for keys = og_begin_for(unit, constant(a, 0), a->key_count, 1);
    LLVMValueRef score = for_key(a, a->schedule->softmax.score, keys.counter, a->parts->dot,
                                 load_lanes(a, OG_LOCAL_SCORES, keys.counter));
    og_put(unit, lanes_at(a, OG_LOCAL_SCORES, keys.counter), score);
    LLVMValueRef peak = og_get(unit, a->peak);
    og_set(
        unit, a->peak,
        og_choose(unit, LLVMBuildFCmp(unit->builder, LLVMRealOGT, score, peak, ""), score, peak));
    og_end_for(unit, &keys);

    peak = og_get(unit, a->peak);
    peak = og_choose(unit, compare(a, peak, LLVMRealOEQ, -INFINITY), in_every_lane(a, 0), peak);
    LLVMValueRef sum = og_variable_of(a->unit, in_every_lane(a, 0));
    keys = og_begin_for(unit, constant(a, 0), a->key_count, 1);
    LLVMValueRef weight = exp_of_difference(a, load_lanes(a, OG_LOCAL_SCORES, keys.counter), peak);
    og_put(unit, lanes_at(a, OG_LOCAL_SCORES, keys.counter), weight);
    og_set(unit, sum, LLVMBuildFAdd(unit->builder, og_get(unit, sum), weight, ""));
    og_end_for(unit, &keys);
    LLVMValueRef scale = exp_of_difference(a, old_peak, peak);
    og_set(unit, a->total, fma_of(a, og_get(unit, a->total), scale, og_get(unit, sum)));
    return scale;
}

static void add_columns(const attender *a, LLVMValueRef first, int count, LLVMValueRef scale)
{
    tile_product p = {a->parts->value, OG_LOCAL_SCORES, a->parts->keys,    a->parts->columns,
                      a->first_key,    a->key_count,    .row_count = count};
    for (int i = 0; i < count; i++)
        p.rows[i] = og_add(a->unit, first, constant(a, i));
    multiply(a, &p);
    for (int i = 0; i < count; i++)
        og_put(a->unit, lanes_at(a, OG_LOCAL_SUMS, p.rows[i]),
               fma_of(a, load_lanes(a, OG_LOCAL_SUMS, p.rows[i]), scale, p.sums[i]));
}

static void attend_to_block(const attender *a)
{
    form_dots(a);
    LLVMValueRef scale = weigh_block(a);
    int columns = (int)og_loop_extent(a->parts->columns)->constant, rest = columns % a->tile.rows;
    og_for whole = og_begin_for(a->unit, constant(a, 0), constant(a, columns - rest), a->tile.rows);
    add_columns(a, whole.counter, a->tile.rows, scale);
    og_end_for(a->unit, &whole);
    if (rest)
        add_columns(a, constant(a, columns - rest), rest, scale);
}

static LLVMValueRef is_any_key_seen(const attender *a)
{
    og_unit *unit = a->unit;
    LLVMValueRef has_peak = compare(a, og_get(unit, a->peak), LLVMRealOGT, lowest_real_peak);
    LLVMValueRef limit =
        og_choose(unit, has_peak, in_every_lane(a, hidden_score), in_every_lane(a, -INFINITY));
    LLVMValueRef is_seen = og_variable_of(a->unit, og_integer(unit->i1, false));
    og_for keys = og_begin_for(unit, constant(a, 0), a->key_count, 1);
    LLVMValueRef counts =
        LLVMBuildFCmp(unit->builder, LLVMRealUGT,
                      for_key(a, a->schedule->softmax.mask, keys.counter, NULL, NULL), limit, "");
    og_branch found = og_if(unit, og_any_lane(unit, og_and(unit, counts, a->mask)));
    og_set(unit, is_seen, og_integer(unit->i1, true));
    LLVMBuildBr(unit->builder, keys.after);
    og_end_if(unit, &found);
    og_end_for(unit, &keys);
    return og_get(unit, is_seen);
}

/* What a mask needs of the queries is worked out once for all the keys. */
static void hoist_mask(const attender *a)
{
    og_emitter *e = a->emitter;
    if (!a->schedule->softmax.mask || !a->parts->queries)
        return;
    enter_query(a, a->first_lane);
    e->vector = a->parts->queries;
    e->lanes = a->tile.lanes;
    e->mask = a->mask;
    og_hoist_value(e, a->schedule->softmax.mask, a->parts->keys->loops);
    e->mask = NULL;
}

static void attend(attender *a, struct og_attention_tile tile)
{
    og_unit *unit = a->unit;
    og_for queries = og_begin_for(unit, constant(a, 0), a->query_count, tile.lanes);
    a->tile = tile;
    a->first_lane = queries.counter;
    a->mask = og_first_lanes(a->unit, og_sub(unit, a->query_count, a->first_lane), tile.lanes);
    a->peak = og_variable_of(a->unit, in_every_lane(a, -INFINITY));
    a->total = og_variable_of(a->unit, in_every_lane(a, 0));
    og_for columns =
        og_begin_for(unit, constant(a, 0), constant(a, padded(a, a->parts->columns)), 1);
    og_put(unit, lanes_at(a, OG_LOCAL_SUMS, columns.counter), in_every_lane(a, 0));
    og_end_for(unit, &columns);

    int scope = og_open_scope(a->emitter);
    hoist_mask(a);
    og_for blocks =
        og_begin_for(unit, constant(a, 0), og_extent(a->task, a->parts->keys), a->schedule->block);
    a->first_key = blocks.counter;
    a->key_count = og_least(unit, og_sub(unit, blocks.end, blocks.counter), blocks.step);
    og_branch seen =
        og_if(unit, a->schedule->softmax.mask ? is_any_key_seen(a) : og_integer(unit->i1, true));
    attend_to_block(a);
    og_end_if(unit, &seen);
    og_end_for(unit, &blocks);
    og_close_scope(a->emitter, scope);
    og_put(unit, lanes_at(a, OG_LOCAL_SCORES, constant(a, a->schedule->block)),
           og_get(unit, a->total));
    og_end_for(unit, &queries);
}

typedef struct {
    const attender *attender;
    LLVMValueRef query;
} finishing;

static void finish_lanes(og_task *task, void *state)
{
    const finishing *f = state;
    const attender *a = f->attender;
    og_emitter *e = &task->emitter;
    LLVMValueRef sums =
        cell(a, OG_LOCAL_ROWS, f->query, padded(a, a->parts->columns), og_emit_index(e, e->vector));
    LLVMValueRef total =
        cell(a, OG_LOCAL_SCORES, constant(a, a->schedule->block), a->schedule->width, f->query);
    og_provide(e, a->parts->weighted, og_load(a->unit, floats(a, e->lanes), sums));
    og_provide(e, a->parts->total,
               og_splat(a->unit, og_load(a->unit, a->unit->f32, total), e->lanes));
    og_emit_stores(e, &task->schedule->kernel->last);
}

static void emit_task(attender *a, LLVMValueRef number)
{
    og_task *task = a->task;
    og_unit *unit = a->unit;
    LLVMValueRef width = constant(a, a->schedule->width);
    LLVMValueRef queries = a->parts->queries ? og_extent(task, a->parts->queries) : constant(a, 1);
    a->first_query = og_mul(unit, og_take_digit(task, &number, a->schedule->query_blocks), width);
    a->query_count = og_least(unit, og_sub(unit, queries, a->first_query), width);
    og_enter_point(task, a->parts->batch, number);
    load_queries(a);
    og_branch is_full =
        og_if(unit, og_below(unit, constant(a, a->schedule->width / 2), a->query_count));
    attend(a, a->schedule->tiles[0]);
    og_else(unit, &is_full);
    attend(a, a->schedule->tiles[1]);
    og_end_if(unit, &is_full);

    transpose(a, OG_LOCAL_SUMS, a->parts->columns, true);
    og_for rows = og_begin_for(unit, constant(a, 0), a->query_count, 1);
    enter_query(a, rows.counter);
    og_emit_sweep(task, task->schedule->sweep, constant(a, 0), og_extent(task, a->parts->columns),
                  finish_lanes, &(finishing){a, rows.counter});
    og_end_for(unit, &rows);
}

void og_emit_attention(og_task *task)
{
    const og_cpu_attention *schedule = task->schedule->attention;
    og_emitter *e = &task->emitter;
    og_allocate_locals(task);
    e->register_lanes = task->schedule->lanes;
    attender a = {task,     task->unit,       e,
                  schedule, &schedule->parts, .locals = e->slots + e->first_padded_slot};
    og_for each = og_begin_for(task->unit, LLVMGetParam(task->function, 1),
                               LLVMGetParam(task->function, 2), 1);
    emit_task(&a, each.counter);
    og_end_for(task->unit, &each);
}
