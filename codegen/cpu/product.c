/* The tasks of a matrix product. */
#include "codegen/cpu/kernels.h"
#include "codegen/cpu/staging.h"
#include "codegen/cpu/tile.h"

typedef struct {
    og_multiplier multiplier;
    LLVMValueRef totals; /* the sums in f64, if they are formed in runs */
    LLVMValueRef batch;
    LLVMValueRef next_point[OG_FIRST_INNER]; /* variables, for the row loops */
    /* Variables that say what the locals hold, since the next task may want the same. */
    LLVMValueRef staged_rows, staged_block;
} product_task;

static LLVMValueRef divide(og_unit *unit, LLVMValueRef a, LLVMValueRef b)
{
    return LLVMBuildUDiv(unit->builder, a, b, "");
}

static LLVMValueRef divide_up(og_unit *unit, LLVMValueRef a, LLVMValueRef b)
{
    return divide(unit, og_add(unit, a, og_sub(unit, b, og_i64(unit, 1))), b);
}

/* Adds the run to the totals, which the first run starts, and leaves them in the sums too. */
static void add_run(const og_multiplier *m, LLVMValueRef totals, LLVMValueRef is_first)
{
    og_unit *unit = m->task->unit;
    const og_cpu_schedule *schedule = m->task->schedule;
    og_for cells = og_begin_for(
        unit, og_i64(unit, 0), og_i64(unit, (int64_t)m->product->microkernel->mr * schedule->block),
        schedule->lanes);
    LLVMValueRef sum = og_element(unit, unit->f32, m->sums, cells.counter);
    LLVMValueRef total = og_element(unit, unit->f64, totals, cells.counter);
    LLVMValueRef run = og_emit_cast(
        unit, og_load(unit, og_lanes_of(unit->f32, schedule->lanes), sum), OG_F32, OG_F64);
    LLVMValueRef added =
        LLVMBuildFAdd(unit->builder, og_load(unit, LLVMTypeOf(run), total), run, "");
    added = og_choose(unit, is_first, run, added);
    og_put(unit, total, added);
    og_put(unit, sum, og_emit_cast(unit, added, OG_F64, OG_F32));
    og_end_for(unit, &cells);
}

static const og_expr *runs_along(const og_multiplier *m, int loop)
{
    og_exprs *pool = m->task->emitter.exprs;
    const og_expr *extent = og_loop_extent(m->contraction->k.items[loop]);
    const og_expr *steps = m->product->run.items[loop];
    return steps == extent ? og_int(pool, 1) : og_expr_ceil_div(pool, extent, steps);
}

static void enter_run(og_multiplier *m, LLVMValueRef number, LLVMValueRef is_long)
{
    og_task *task = m->task;
    og_unit *unit = task->unit;
    for (int i = m->product->run.count - 1; i >= 0; i--) {
        if (og_expr_is(runs_along(m, i), 1))
            continue;
        LLVMValueRef extent = og_extent(task, m->contraction->k.items[i]);
        LLVMValueRef steps = og_emit_index(&task->emitter, m->product->run.items[i]);
        const og_expr *runs =
            og_expr_max(task->emitter.exprs, runs_along(m, i), og_int(task->emitter.exprs, 1));
        LLVMValueRef begin = og_mul(unit, i ? og_take_digit(task, &number, runs) : number, steps);
        LLVMValueRef end = og_least(unit, og_add(unit, begin, steps), extent);
        m->steps[i] = (og_steps){begin, og_choose(unit, is_long, end, extent)};
    }
}

/* A sum that turns out to be short is one run, even if it is empty. */
static void multiply_in_runs(og_multiplier *m, LLVMValueRef totals, LLVMValueRef height)
{
    og_emitter *e = &m->task->emitter;
    og_unit *unit = e->unit;
    int scope = og_open_scope(e);
    LLVMValueRef is_long =
        LLVMBuildIsNotNull(unit->builder, og_emit_index(e, m->product->is_long), "");
    LLVMValueRef count = og_emit_index(e, runs_along(m, 0));
    for (int i = 1; i < m->product->run.count; i++)
        count = og_mul(unit, count, og_emit_index(e, runs_along(m, i)));
    og_for runs =
        og_begin_for(unit, og_i64(unit, 0), og_choose(unit, is_long, count, og_i64(unit, 1)), 1);
    enter_run(m, runs.counter, is_long);
    og_multiply_rows(m, height);
    og_branch adds = og_if(unit, is_long);
    add_run(m, totals, og_is_zero(unit, runs.counter));
    og_end_if(unit, &adds);
    og_end_for(unit, &runs);
    og_close_scope(e, scope);
}

static void multiply_with(product_task *t, const og_tiling *tiling, LLVMValueRef height)
{
    t->multiplier.tiling = tiling;
    if (t->totals)
        multiply_in_runs(&t->multiplier, t->totals, height);
    else
        og_multiply_rows(&t->multiplier, height);
}

static LLVMValueRef is_staged(const og_multiplier *m)
{
    return LLVMBuildIsNotNull(m->task->unit->builder,
                              og_emit_index(&m->task->emitter, m->product->is_staged), "");
}

static void multiply(product_task *t, LLVMValueRef height)
{
    og_unit *unit = t->multiplier.task->unit;
    const og_cpu_product *p = t->multiplier.product;
    if (!p->staged.tiles.count || !p->direct.tiles.count) {
        multiply_with(t, p->direct.tiles.count ? &p->direct : &p->staged, height);
        return;
    }
    og_branch staged = og_if(unit, is_staged(&t->multiplier));
    multiply_with(t, &p->staged, height);
    og_else(unit, &staged);
    multiply_with(t, &p->direct, height);
    og_end_if(unit, &staged);
}

/* Opens a branch that is taken unless `variable` names this place in this batch, as it then will.
 */
static og_branch unless_staged(const product_task *t, LLVMValueRef variable, LLVMValueRef place,
                               LLVMValueRef places)
{
    og_unit *unit = t->multiplier.task->unit;
    LLVMValueRef wanted = og_add(unit, og_mul(unit, t->batch, places), place);
    og_branch branch = og_if(unit, og_compare(unit, og_get(unit, variable), LLVMIntNE, wanted));
    og_set(unit, variable, wanted);
    return branch;
}

static void stage_left(const product_task *t, LLVMValueRef first_row, LLVMValueRef height)
{
    og_task *task = t->multiplier.task;
    og_unit *unit = task->unit;
    const og_cpu_product *p = t->multiplier.product;
    if (!p->left_staging.vector && !p->left_sums.vector)
        return;
    og_branch is_new = unless_staged(t, t->staged_rows, first_row, t->multiplier.row_count);
    og_kernel_loop rows = og_begin_loop(task, p->row, og_i64(unit, 0), height);
    og_enter_row(&t->multiplier, rows.loop.counter);
    og_emit_staging(task, &p->left_staging);
    og_emit_staging(task, &p->left_sums);
    og_end_loop(task, &rows);
    og_end_if(unit, &is_new);
}

static void stage_right(const product_task *t)
{
    og_task *task = t->multiplier.task;
    og_unit *unit = task->unit;
    const og_cpu_product *p = t->multiplier.product;
    LLVMValueRef width = og_i64(unit, p->panels.width), first = divide(unit, task->begin, width);
    og_provide(&task->emitter, p->first_panel, first);
    og_branch wanted = og_if(unit, is_staged(&t->multiplier));
    int scope = og_open_scope(&task->emitter);
    og_branch is_new =
        unless_staged(t, t->staged_block, task->begin, og_extent(task, p->panels.columns));
    og_kernel_loop panels =
        og_begin_loop(task, p->panels.panel, first, divide_up(unit, task->end, width));
    og_emit_staging(task, &p->right_staging);
    og_end_loop(task, &panels);
    og_end_if(unit, &is_new);
    og_close_scope(&task->emitter, scope);
    og_end_if(unit, &wanted);
}

typedef struct {
    const og_multiplier *multiplier;
    LLVMValueRef row;
} finishing;

static void finish_lanes(og_task *task, void *state)
{
    const finishing *f = state;
    const og_contraction *c = f->multiplier->contraction;
    og_emitter *e = &task->emitter;
    LLVMValueRef address = og_sum_address(f->multiplier, f->row, og_emit_index(e, e->vector));
    LLVMTypeRef type = og_lanes_of(og_register_type(task->unit, c->sum->dtype), e->lanes);
    og_provide(e, c->sum, og_load(task->unit, type, address));
    og_emit_stores(e, c->epilogue);
}

/* Counts on from row to row, since dividing by a run-time size takes as long as a short sum. Rows
 * past the last repeat the first. */
static void list_rows(const product_task *t, LLVMValueRef height)
{
    const og_multiplier *m = &t->multiplier;
    og_unit *unit = m->task->unit;
    og_expr_list loops = m->contraction->m;
    LLVMValueRef point[OG_FIRST_INNER];
    int scope = og_open_scope(&m->task->emitter);
    og_for rows = og_begin_for(unit, og_i64(unit, 0), og_i64(unit, m->product->microkernel->mr), 1);
    LLVMValueRef is_there = og_below(unit, rows.counter, height), carries = is_there;
    for (int i = loops.count - 1; i >= 0; i--) {
        point[i] = og_get(unit, t->next_point[i]);
        LLVMValueRef first = og_load(unit, unit->i64, og_point_address(m, og_i64(unit, 0), i));
        og_put(unit, og_point_address(m, rows.counter, i),
               og_choose(unit, is_there, point[i], first));
        LLVMValueRef next = og_add(unit, point[i], og_resize(unit, carries, unit->i64));
        carries = og_compare(unit, next, LLVMIntEQ, og_extent(m->task, loops.items[i]));
        og_set(unit, t->next_point[i], i ? og_choose(unit, carries, og_i64(unit, 0), next) : next);
    }
    og_end_for(unit, &rows);
    og_close_scope(&m->task->emitter, scope);
}

static void begin_rows(product_task *t, LLVMValueRef first_row)
{
    og_task *task = t->multiplier.task;
    og_expr_list loops = t->multiplier.contraction->m;
    int scope = og_open_scope(&task->emitter);
    og_enter_point(task, loops, first_row);
    for (int i = 0; i < loops.count; i++) {
        t->next_point[i] = og_variable_of(task->unit, og_lookup(&task->emitter, loops.items[i]));
    }
    og_close_scope(&task->emitter, scope);
}

static void finish_rows(const og_multiplier *m, LLVMValueRef height)
{
    og_task *task = m->task;
    og_unit *unit = task->unit;
    og_for rows = og_begin_for(unit, og_i64(unit, 0), height, 1);
    int scope = og_open_scope(&task->emitter);
    og_enter_row(m, rows.counter);
    og_hoist(&task->emitter, m->contraction->epilogue, m->product->panels.columns->loops);
    og_emit_sweep(task, task->schedule->sweep, task->begin, task->end, finish_lanes,
                  &(finishing){m, rows.counter});
    og_close_scope(&task->emitter, scope);
    og_end_for(unit, &rows);
}

/* `finishes` is whether these are the last terms of the sums. */
static void emit_rows(product_task *t, LLVMValueRef first_row, LLVMValueRef finishes)
{
    const og_multiplier *m = &t->multiplier;
    og_unit *unit = m->task->unit;
    LLVMValueRef height = og_least(unit, og_sub(unit, m->row_count, first_row),
                                   og_i64(unit, m->product->microkernel->mr));
    list_rows(t, height);
    stage_left(t, first_row, height);
    multiply(t, height);
    finish_rows(m, og_choose(unit, finishes, height, og_i64(unit, 0)));
}

/* How often a tile prefetches on its way down the panels. */
static const og_expr *prefetches_per_tile(og_exprs *pool, const og_cpu_product *p)
{
    og_expr_list direct = p->contraction.k;
    direct.count = p->direct.rolled;
    return og_expr_select(pool, p->is_staged, og_iteration_count(pool, p->contraction.k),
                          og_iteration_count(pool, direct));
}

/* What is wanted next is the next slice, or else the next block. */
static LLVMValueRef next_panels(const og_multiplier *m)
{
    og_task *task = m->task;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    const og_cpu_product *p = m->product;
    int scope = og_open_scope(e);
    og_provide(e, p->panels.panel,
               divide(unit, p->slice ? task->begin : task->end, og_i64(unit, p->panels.width)));
    og_provide(e, p->panels.lane, og_i64(unit, 0));
    og_each (loop, m->contraction->k)
        og_provide(e, *loop,
                   p->slice && loop == m->contraction->k.items ? m->steps[0].end : og_i64(unit, 0));
    LLVMValueRef next =
        og_element(unit, og_storage_type(unit, p->prefetched->dtype), e->slots[p->prefetched->slot],
                   og_emit_index(e, p->prefetched->index));
    og_close_scope(e, scope);
    return next;
}

/* The `rows` from `earliest` on share the fetching, and this task's begin at `first_row`. */
static void aim_prefetch(og_multiplier *m, LLVMValueRef earliest, LLVMValueRef rows,
                         LLVMValueRef first_row)
{
    og_task *task = m->task;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    const og_cpu_product *p = m->product;
    if (!p->prefetched)
        return;
    LLVMValueRef mr = og_i64(unit, p->microkernel->mr);
    rows = og_least(unit, og_sub(unit, m->row_count, earliest), rows);
    LLVMValueRef row_tiles = divide_up(unit, rows, mr);
    /* One tile of rows makes a plain stream, which the hardware follows better without help. */
    LLVMValueRef is_alone = og_compare(unit, row_tiles, LLVMIntSLE, og_i64(unit, 1));
    const og_expr *tile_bytes = og_expr_scale(e->exprs, p->column_bytes, p->nr);
    const og_expr *stride = og_expr_div(e->exprs, tile_bytes, prefetches_per_tile(e->exprs, p));
    m->pace = og_choose(unit, is_alone, og_i64(unit, 0),
                        divide_up(unit, og_emit_index(e, stride), row_tiles));

    LLVMValueRef block_bytes =
        og_mul(unit, og_emit_index(e, p->column_bytes), og_sub(unit, task->end, task->begin));
    LLVMValueRef done = og_mul(unit, divide(unit, block_bytes, row_tiles),
                               divide(unit, og_sub(unit, first_row, earliest), mr));
    m->ahead = og_variable_of(unit, og_element(unit, unit->i8, next_panels(m), done));
}

static void emit_tiles(product_task *t, LLVMValueRef first_row, LLVMValueRef end,
                       LLVMValueRef finishes)
{
    og_multiplier *m = &t->multiplier;
    og_task *task = m->task;
    og_unit *unit = task->unit;
    begin_rows(t, first_row);
    og_for rows = og_begin_for(unit, first_row, end, m->product->microkernel->mr);
    if (m->product->slice)
        m->sums = og_element(unit, og_register_type(unit, m->contraction->sum->dtype),
                             task->emitter.slots[m->product->parked_sums],
                             og_mul(unit, og_sub(unit, rows.counter, first_row),
                                    og_i64(unit, task->schedule->block)));
    emit_rows(t, rows.counter, finishes);
    og_end_for(unit, &rows);
}

static void emit_slices(product_task *t, LLVMValueRef first_row, LLVMValueRef end)
{
    og_multiplier *m = &t->multiplier;
    og_unit *unit = m->task->unit;
    LLVMValueRef extent = og_extent(m->task, m->contraction->k.items[0]);
    og_for slices = og_begin_for(unit, og_i64(unit, 0), extent, m->product->slice);
    int scope = og_open_scope(&m->task->emitter);
    m->steps[0] = (og_steps){slices.counter,
                             og_least(unit, og_add(unit, slices.counter, slices.step), extent)};
    aim_prefetch(m, first_row, og_sub(unit, end, first_row), first_row);
    emit_tiles(t, first_row, end, og_compare(unit, m->steps[0].end, LLVMIntEQ, extent));
    og_close_scope(&m->task->emitter, scope);
    og_end_for(unit, &slices);
}

static void emit_task(product_task *t, LLVMValueRef number)
{
    og_task *task = t->multiplier.task;
    og_unit *unit = task->unit;
    const og_cpu_product *p = t->multiplier.product;
    LLVMValueRef height = og_emit_index(&task->emitter, p->task_rows);
    LLVMValueRef pass_rows = og_mul(unit, height, og_emit_index(&task->emitter, p->row_tasks));
    LLVMValueRef row_task = og_take_digit(task, &number, p->row_tasks);
    LLVMValueRef width = og_emit_index(&task->emitter, p->block_width);
    task->begin = og_mul(unit, og_take_digit(task, &number, p->blocks), width);
    task->end =
        og_least(unit, og_add(unit, task->begin, width), og_extent(task, p->panels.columns));
    LLVMValueRef pass_row = og_mul(unit, og_take_digit(task, &number, p->passes), pass_rows);
    t->batch = number;
    LLVMValueRef first_row = og_add(unit, pass_row, og_mul(unit, row_task, height));
    LLVMValueRef end = og_least(unit, og_add(unit, first_row, height), t->multiplier.row_count);
    og_branch has_rows = og_if(unit, og_below(unit, first_row, end));
    og_enter_point(task, p->panels.batch, t->batch);
    if (p->slice) {
        emit_slices(t, first_row, end);
    } else {
        aim_prefetch(&t->multiplier, pass_row, pass_rows, first_row);
        if (p->right_staging.vector)
            stage_right(t);
        emit_tiles(t, first_row, end, og_integer(unit->i1, true));
    }
    og_end_if(unit, &has_rows);
}

void og_emit_product(og_task *task)
{
    og_unit *unit = task->unit;
    const og_cpu_product *p = task->schedule->product;
    int64_t cells = (int64_t)p->microkernel->mr * task->schedule->block;
    product_task t = {
        .multiplier = {task, p, &p->contraction,
                       .sums = og_stack_array(
                           unit, og_register_type(unit, p->contraction.sum->dtype), cells),
                       .row_count =
                           og_emit_index(&task->emitter,
                                         og_iteration_count(task->graph->exprs, p->contraction.m))},
        .totals = p->run.count ? og_stack_array(unit, unit->f64, cells) : NULL,
        .staged_rows = og_variable_of(unit, og_i64(unit, -1)),
        .staged_block = og_variable_of(unit, og_i64(unit, -1)),
    };
    t.multiplier.points =
        og_stack_array(unit, unit->i64, (int64_t)p->microkernel->mr * (p->contraction.m.count + 1));
    t.multiplier.steps = OG_ARRAY(unit->arena, og_steps, p->contraction.k.count);
    og_allocate_locals(task);
    task->emitter.register_lanes = task->schedule->lanes;
    og_emit_index(&task->emitter, p->task_rows); /* once, since it divides */
    og_for each =
        og_begin_for(unit, LLVMGetParam(task->function, 1), LLVMGetParam(task->function, 2), 1);
    emit_task(&t, each.counter);
    og_end_for(unit, &each);
}
