/* The tasks of a matrix product. Each element is summed from first to last in one register, so its
 * bits do not depend on where it falls in a tile or a task. */
#include "codegen/cpu/dot.h"
#include "codegen/cpu/kernels.h"

typedef struct {
    og_task *task;
    const og_cpu_product *product;
    const og_contraction *contraction;
    int mr, nr;
    LLVMTypeRef element;
    LLVMValueRef sums;   /* [mr][the widest block] */
    LLVMValueRef totals; /* the same in f64, for a sum that is formed in runs */
    LLVMValueRef run_begin, run_end;
    LLVMValueRef row_count;
    LLVMValueRef ahead, pace; /* the prefetch's address, in a variable, and its step */
} multiplier;

static LLVMValueRef divide(og_unit *unit, LLVMValueRef a, LLVMValueRef b)
{
    return LLVMBuildUDiv(unit->builder, a, b, "");
}

static LLVMValueRef divide_up(og_unit *unit, LLVMValueRef a, LLVMValueRef b)
{
    return divide(unit, og_add(unit, a, og_sub(unit, b, og_i64(unit, 1))), b);
}

/* Takes the last digit off a number in a mixed base. */
static LLVMValueRef take_digit(og_task *task, LLVMValueRef *number, const og_expr *base)
{
    LLVMValueRef size = og_emit_index(&task->emitter, base);
    LLVMValueRef digit = LLVMBuildURem(task->unit->builder, *number, size, "");
    *number = divide(task->unit, *number, size);
    return digit;
}

/* Gives `loops` the values of one point of theirs. */
static void enter_point(og_task *task, og_expr_list loops, LLVMValueRef position)
{
    for (int i = loops.count - 1; i >= 0; i--) {
        const og_expr *loop = loops.items[i];
        og_provide(&task->emitter, loop,
                   i ? take_digit(task, &position, og_loop_extent(loop)) : position);
    }
}

typedef struct {
    int height, across;
    LLVMValueRef points[OG_LARGEST_MR][OG_FIRST_INNER]; /* each row's values of the row loops */
    LLVMValueRef columns[OG_MOST_TILES_ACROSS];         /* where each tile begins */
    LLVMValueRef sums[OG_MOST_TILES_ACROSS][OG_LARGEST_MR];
} tiles;

/* Weights come from memory, and only the first rows wait for them. So that they need not, all the
 * rows of one block share the work of fetching the next. */
static void prefetch(multiplier *m)
{
    og_unit *unit = m->task->unit;
    LLVMValueRef address = og_get(unit, m->ahead);
    og_emit_prefetch(unit, address, OG_INTO_L2);
    og_set(unit, m->ahead, og_element(unit, unit->i8, address, m->pace));
}

static LLVMValueRef load_right(multiplier *m, LLVMValueRef column)
{
    og_unit *unit = m->task->unit;
    og_emitter *e = &m->task->emitter;
    const og_panels *p = &m->product->panels;
    LLVMValueRef width = og_i64(unit, p->width);
    int scope = og_open_scope(e);
    og_provide(e, p->panel, divide(unit, column, width));
    og_provide(e, p->lane,
               m->nr == p->width ? og_i64(unit, 0)
                                 : LLVMBuildURem(unit->builder, column, width, ""));
    LLVMValueRef right = og_emit_lanes(e, m->product->right);
    og_close_scope(e, scope);
    return right;
}

static void multiply_step(multiplier *m, const tiles *t)
{
    og_unit *unit = m->task->unit;
    og_emitter *e = &m->task->emitter;
    LLVMValueRef right[OG_MOST_TILES_ACROSS] = {0};
    for (int tile = 0; tile < t->across; tile++)
        right[tile] = load_right(m, t->columns[tile]);
    for (int row = 0; row < t->height; row++) {
        int scope = og_open_scope(e);
        for (int i = 0; i < m->contraction->m.count; i++)
            og_provide(e, m->contraction->m.items[i], t->points[row][i]);
        for (int tile = 0; tile < t->across; tile++) {
            LLVMValueRef sum = t->sums[tile][row];
            LLVMValueRef left = og_emit_lanes(e, m->contraction->left.value);
            og_set(
                unit, sum,
                og_emit_dot(unit, m->product->microkernel, og_get(unit, sum), left, right[tile]));
        }
        og_close_scope(e, scope);
    }
}

static void multiply_nest(multiplier *m, const tiles *t, int depth)
{
    og_task *task = m->task;
    og_unit *unit = task->unit;
    const og_expr *loop = m->contraction->k.items[depth];
    bool is_cut = loop == m->product->long_loop;
    LLVMValueRef begin = is_cut ? m->run_begin : og_i64(unit, 0);
    LLVMValueRef end = is_cut ? m->run_end : og_extent(task, loop);
    if (depth + 1 < m->contraction->k.count) {
        og_kernel_loop outer = og_begin_loop(task, loop, begin, end);
        multiply_nest(m, t, depth + 1);
        og_end_loop(task, &outer);
        return;
    }
    int unroll = m->product->unroll;
    og_for steps = og_begin_for(unit, begin, end, unroll);
    for (int i = 0; i < unroll; i++) {
        int scope = og_open_scope(&task->emitter);
        og_provide(&task->emitter, loop, og_add(unit, steps.counter, og_i64(unit, i)));
        multiply_step(m, t);
        for (int tile = 0; m->product->prefetched && tile < t->across; tile++)
            prefetch(m);
        og_close_scope(&task->emitter, scope);
    }
    og_end_for(unit, &steps);
}

static LLVMValueRef sum_address(multiplier *m, LLVMValueRef row, LLVMValueRef column)
{
    og_unit *unit = m->task->unit;
    LLVMValueRef within = og_sub(unit, column, m->task->begin);
    return og_element(
        unit, m->element, m->sums,
        og_add(unit, og_mul(unit, row, og_i64(unit, m->task->schedule->block)), within));
}

/* Sums a tile's rows across the block. Rows and tiles past the last repeat it. */
static void multiply_block(multiplier *m, LLVMValueRef first_row, og_register_tile shape)
{
    int height = shape.rows;
    og_task *task = m->task;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    const og_panels *p = &m->product->panels;
    LLVMTypeRef type = og_lanes_of(m->element, m->nr);
    LLVMValueRef last_row = og_sub(unit, m->row_count, og_i64(unit, 1));
    int scope = og_open_scope(e);
    tiles t = {.height = height, .across = shape.across};
    for (int row = 0; row < height; row++) {
        enter_point(task, m->contraction->m,
                    og_least(unit, og_add(unit, first_row, og_i64(unit, row)), last_row));
        for (int i = 0; i < m->contraction->m.count; i++)
            t.points[row][i] = og_lookup(e, m->contraction->m.items[i]);
    }

    og_for across = og_begin_for(unit, task->begin, task->end, (int64_t)t.across * m->nr);
    e->vector = p->lane;
    e->lanes = m->nr;
    for (int tile = 0; tile < t.across; tile++) {
        LLVMValueRef column = og_add(unit, across.counter, og_i64(unit, (int64_t)tile * m->nr));
        t.columns[tile] =
            tile ? og_choose(unit, og_below(unit, column, task->end), column, across.counter)
                 : column;
        for (int row = 0; row < height; row++) {
            t.sums[tile][row] = og_variable(unit, type);
            og_set(unit, t.sums[tile][row], LLVMConstNull(type));
        }
    }
    multiply_nest(m, &t, 0);
    for (int tile = 0; tile < t.across; tile++)
        for (int row = 0; row < height; row++)
            og_put(unit, sum_address(m, og_i64(unit, row), t.columns[tile]),
                   og_get(unit, t.sums[tile][row]));
    e->vector = NULL;
    e->lanes = 1;
    og_close_scope(e, scope);
    og_end_for(unit, &across);
}

/* Takes the first tile, from `tile` on, that covers the `left` rows. */
static void multiply_rows(multiplier *m, LLVMValueRef first_row, LLVMValueRef left,
                          const og_register_tile *tile)
{
    og_unit *unit = m->task->unit;
    if (tile == &m->product->tiles.items[m->product->tiles.count - 1]) {
        multiply_block(m, first_row, *tile);
        return;
    }
    og_branch fits = og_if(unit, og_compare(unit, left, LLVMIntSLE, og_i64(unit, tile->rows)));
    multiply_block(m, first_row, *tile);
    og_else(unit, &fits);
    multiply_rows(m, first_row, left, tile + 1);
    og_end_if(unit, &fits);
}

/* Adds the run to the totals, which the first run starts, and leaves them in the sums too. */
static void add_run(multiplier *m)
{
    og_unit *unit = m->task->unit;
    const og_cpu_schedule *schedule = m->task->schedule;
    LLVMValueRef is_first = og_is_zero(unit, m->run_begin);
    og_for cells = og_begin_for(unit, og_i64(unit, 0),
                                og_i64(unit, (int64_t)m->mr * schedule->block), schedule->lanes);
    LLVMValueRef sum = og_element(unit, unit->f32, m->sums, cells.counter);
    LLVMValueRef total = og_element(unit, unit->f64, m->totals, cells.counter);
    LLVMValueRef run = og_emit_cast(
        unit, og_load(unit, og_lanes_of(unit->f32, schedule->lanes), sum), OG_F32, OG_F64);
    LLVMValueRef added =
        LLVMBuildFAdd(unit->builder, og_load(unit, LLVMTypeOf(run), total), run, "");
    added = og_choose(unit, is_first, run, added);
    og_put(unit, total, added);
    og_put(unit, sum, og_emit_cast(unit, added, OG_F64, OG_F32));
    og_end_for(unit, &cells);
}

static void multiply_in_runs(multiplier *m, LLVMValueRef first_row, LLVMValueRef height)
{
    og_task *task = m->task;
    og_unit *unit = task->unit;
    const og_cpu_product *p = m->product;
    LLVMValueRef is_long =
        LLVMBuildIsNotNull(unit->builder, og_emit_index(&task->emitter, p->is_long), "");
    LLVMValueRef extent = og_extent(task, p->long_loop);
    /* An empty sum still needs one run, to give its zeros. */
    og_for runs = og_begin_for(unit, og_i64(unit, 0),
                               og_choose(unit, is_long, extent, og_i64(unit, 1)), p->run_length);
    int scope = og_open_scope(&task->emitter);
    m->run_begin = runs.counter;
    m->run_end = og_choose(unit, is_long,
                           og_least(unit, og_add(unit, runs.counter, runs.step), extent), extent);
    multiply_rows(m, first_row, height, p->tiles.items);
    og_branch adds = og_if(unit, is_long);
    add_run(m);
    og_end_if(unit, &adds);
    og_close_scope(&task->emitter, scope);
    og_end_for(unit, &runs);
}

typedef struct {
    multiplier *multiplier;
    LLVMValueRef row;
} finishing;

static void finish_lanes(og_task *task, void *state)
{
    const finishing *f = state;
    multiplier *m = f->multiplier;
    og_emitter *e = &task->emitter;
    LLVMValueRef address = sum_address(m, f->row, og_emit_index(e, e->vector));
    og_provide(e, m->contraction->sum,
               og_load(task->unit, og_lanes_of(m->element, e->lanes), address));
    og_emit_stores(e, m->contraction->epilogue);
}

static void emit_rows(multiplier *m, LLVMValueRef first_row)
{
    og_task *task = m->task;
    og_unit *unit = task->unit;
    LLVMValueRef height =
        og_least(unit, og_sub(unit, m->row_count, first_row), og_i64(unit, m->mr));
    if (m->product->long_loop)
        multiply_in_runs(m, first_row, height);
    else
        multiply_rows(m, first_row, height, m->product->tiles.items);

    og_for rows = og_begin_for(unit, og_i64(unit, 0), height, 1);
    int scope = og_open_scope(&task->emitter);
    enter_point(task, m->contraction->m, og_add(unit, first_row, rows.counter));
    og_hoist(&task->emitter, m->contraction->epilogue, m->product->panels.columns->loops);
    og_emit_sweep(task, task->schedule->sweep, task->begin, task->end, finish_lanes,
                  &(finishing){m, rows.counter});
    og_close_scope(&task->emitter, scope);
    og_end_for(unit, &rows);
}

/* The rows from `first_row` on are among those of a pass that begins at `pass_row`. */
static void aim_prefetch(multiplier *m, LLVMValueRef pass_row, LLVMValueRef first_row)
{
    og_task *task = m->task;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    LLVMValueRef bytes = og_i64(unit, og_dtype_bytes(m->product->prefetched->dtype)),
                 mr = og_i64(unit, m->mr);
    LLVMValueRef rows =
        og_least(unit, og_sub(unit, m->row_count, pass_row), og_i64(unit, m->product->pass_rows));
    LLVMValueRef row_tiles = divide_up(unit, rows, mr);
    /* One tile of rows makes a plain stream, which the hardware follows better without help. */
    LLVMValueRef is_alone = og_compare(unit, row_tiles, LLVMIntSLE, og_i64(unit, 1));
    LLVMValueRef pace = divide_up(unit, og_mul(unit, bytes, og_i64(unit, m->nr)), row_tiles);
    m->pace = og_choose(unit, is_alone, og_i64(unit, 0), pace);

    int scope = og_open_scope(e);
    og_provide(e, m->product->panels.panel,
               divide(unit, task->end, og_i64(unit, m->product->panels.width)));
    og_provide(e, m->product->panels.lane, og_i64(unit, 0));
    og_each (loop, m->contraction->k)
        og_provide(e, *loop, og_i64(unit, 0));
    LLVMValueRef next = og_mul(unit, og_emit_index(e, m->product->prefetched->index), bytes);
    LLVMValueRef depth = og_emit_index(e, og_iteration_count(e->exprs, m->contraction->k));
    og_close_scope(e, scope);
    LLVMValueRef block_bytes =
        og_mul(unit, og_mul(unit, depth, og_sub(unit, task->end, task->begin)), bytes);
    LLVMValueRef done = og_mul(unit, divide(unit, block_bytes, row_tiles),
                               divide(unit, og_sub(unit, first_row, pass_row), mr));
    m->ahead = og_variable(unit, unit->pointer);
    og_set(unit, m->ahead,
           og_element(unit, unit->i8, e->slots[m->product->prefetched->slot],
                      og_add(unit, next, done)));
}

static void emit_task(multiplier *m, LLVMValueRef number)
{
    og_task *task = m->task;
    og_unit *unit = task->unit;
    const og_cpu_product *p = m->product;
    LLVMValueRef height = og_i64(unit, p->task_rows);
    LLVMValueRef row_task = take_digit(task, &number, p->row_tasks);
    LLVMValueRef width = og_emit_index(&task->emitter, p->block_width);
    task->begin = og_mul(unit, take_digit(task, &number, p->blocks), width);
    task->end =
        og_least(unit, og_add(unit, task->begin, width), og_extent(task, p->panels.columns));
    LLVMValueRef pass_row =
        og_mul(unit, take_digit(task, &number, p->passes), og_i64(unit, p->pass_rows));
    LLVMValueRef first_row = og_add(unit, pass_row, og_mul(unit, row_task, height));
    enter_point(task, p->panels.batch, number);
    if (p->prefetched)
        aim_prefetch(m, pass_row, first_row);
    og_for rows = og_begin_for(
        unit, first_row, og_least(unit, og_add(unit, first_row, height), m->row_count), m->mr);
    emit_rows(m, rows.counter);
    og_end_for(unit, &rows);
}

void og_emit_product(og_task *task)
{
    og_unit *unit = task->unit;
    const og_cpu_product *p = task->schedule->product;
    multiplier m = {task,
                    p,
                    &p->contraction,
                    p->microkernel->mr,
                    p->nr,
                    .element = og_register_type(unit, p->microkernel->sum)};
    m.sums = og_stack_array(unit, m.element, (int64_t)m.mr * task->schedule->block);
    if (p->long_loop)
        m.totals = og_stack_array(unit, unit->f64, (int64_t)m.mr * task->schedule->block);
    m.row_count =
        og_emit_index(&task->emitter, og_iteration_count(task->graph->exprs, p->contraction.m));
    og_for each =
        og_begin_for(unit, LLVMGetParam(task->function, 1), LLVMGetParam(task->function, 2), 1);
    emit_task(&m, each.counter);
    og_end_for(unit, &each);
}
