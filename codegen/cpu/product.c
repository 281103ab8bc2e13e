/* A task multiplies some strips of rows by one block of panels. A strip stays in L1 while the
 * block, which stays in L2 from task to task, streams past it. Each element is summed from first to
 * last in one register, so its bits do not depend on where it falls in a tile or a task. */
#include "codegen/cpu/product.h"

enum {
    STRIP = 6, /* rows of a tile: with its 2 or 4 vectors, that leaves registers for the factors */
    BAND = 8 * STRIP, /* rows of a task */
    /* This many bands go through all the blocks before the next ones start, and so stay cached. */
    BANDS_PER_PASS = 4,
    BLOCK_BYTES = 160 * 1024, /* this block and the next fit in a 512 KB L2 */
    WIDEST_BLOCK = 64,
    /* A strip this short does two tiles abreast. That gives it enough sums to keep the multipliers
     * busy, and two streams of weights, which come from memory a quarter faster than one. */
    SHORT_STRIP = 2,
    MOST_ABREAST = 2,
};

typedef struct {
    og_task task;
    og_product product;
    const og_kernel *kernel;
    const og_value *right;  /* by panel and lane */
    const og_value *panels; /* the load in it, if it runs through memory without a gap */
    LLVMTypeRef element;
    int tile_width;
    LLVMValueRef sums; /* [STRIP][WIDEST_BLOCK] */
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
    int height, abreast;
    LLVMValueRef points[STRIP][OG_FIRST_INNER]; /* each row's values of the row loops */
    LLVMValueRef columns[MOST_ABREAST];         /* where each tile begins */
    LLVMValueRef sums[MOST_ABREAST][STRIP];
} tiles;

/* Weights come from memory, and only the first strip waits for them. So that it need not, all the
 * strips of one block share the work of fetching the next. */
static void prefetch(multiplier *m)
{
    og_unit *unit = m->task.unit;
    LLVMValueRef address = og_get(unit, m->ahead);
    og_emit_prefetch(unit, address, OG_INTO_L2);
    og_set(unit, m->ahead, og_element(unit, unit->i8, address, m->pace));
}

static LLVMValueRef load_right(multiplier *m, LLVMValueRef column)
{
    og_unit *unit = m->task.unit;
    og_emitter *e = &m->task.emitter;
    const og_product *p = &m->product;
    LLVMValueRef width = og_i64(unit, p->panel_width);
    int scope = og_open_scope(e);
    og_provide(e, p->panel, divide(unit, column, width));
    og_provide(e, p->lane,
               m->tile_width == p->panel_width ? og_i64(unit, 0)
                                               : LLVMBuildURem(unit->builder, column, width, ""));
    LLVMValueRef right = og_emit_lanes(e, m->right);
    og_close_scope(e, scope);
    return right;
}

static void multiply_step(multiplier *m, const tiles *t)
{
    og_unit *unit = m->task.unit;
    og_emitter *e = &m->task.emitter;
    LLVMValueRef right[MOST_ABREAST] = {0};
    for (int tile = 0; tile < t->abreast; tile++)
        right[tile] = load_right(m, t->columns[tile]);
    for (int row = 0; row < t->height; row++) {
        int scope = og_open_scope(e);
        for (int i = 0; i < m->product.rows.count; i++)
            og_provide(e, m->product.rows.items[i], t->points[row][i]);
        for (int tile = 0; tile < t->abreast; tile++) {
            LLVMValueRef sum = t->sums[tile][row];
            LLVMValueRef operands[] = {og_emit_lanes(e, m->product.left), right[tile],
                                       og_get(unit, sum)};
            og_set(unit, sum, og_emit_op(unit, OG_FMA, m->product.sum->dtype, operands));
        }
        og_close_scope(e, scope);
    }
}

static void multiply_nest(multiplier *m, const tiles *t, int depth)
{
    og_task *task = &m->task;
    og_unit *unit = task->unit;
    const og_expr *loop = m->kernel->inner.items[depth], *extent = og_loop_extent(loop);
    if (depth + 1 < m->kernel->inner.count) {
        og_kernel_loop outer = og_begin_loop(task, loop, og_i64(unit, 0), og_extent(task, loop));
        multiply_nest(m, t, depth + 1);
        og_end_loop(task, &outer);
        return;
    }
    /* Only the prefetch keeps LLVM from loading for both steps at once, and spilling a sum. */
    int unroll = m->panels && og_expr_is_constant(extent) && extent->constant % 2 == 0 ? 2 : 1;
    og_for steps = og_begin_for(unit, og_i64(unit, 0), og_extent(task, loop), unroll);
    for (int i = 0; i < unroll; i++) {
        int scope = og_open_scope(&task->emitter);
        og_provide(&task->emitter, loop, og_add(unit, steps.counter, og_i64(unit, i)));
        multiply_step(m, t);
        for (int tile = 0; m->panels && tile < t->abreast; tile++)
            prefetch(m);
        og_close_scope(&task->emitter, scope);
    }
    og_end_for(unit, &steps);
}

static LLVMValueRef sum_address(multiplier *m, LLVMValueRef row, LLVMValueRef column)
{
    og_unit *unit = m->task.unit;
    LLVMValueRef within = og_sub(unit, column, m->task.begin);
    return og_element(unit, m->element, m->sums,
                      og_add(unit, og_mul(unit, row, og_i64(unit, WIDEST_BLOCK)), within));
}

static int tiles_abreast(const multiplier *m, int height)
{
    bool fits = MOST_ABREAST * m->tile_width <= WIDEST_BLOCK &&
                og_loop_extent(m->product.columns)->max > m->tile_width;
    return height <= SHORT_STRIP && fits ? MOST_ABREAST : 1;
}

/* Sums `height` rows across the block. Rows and tiles past the last repeat it. */
static void multiply_strip(multiplier *m, LLVMValueRef first_row, int height)
{
    og_task *task = &m->task;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    const og_product *p = &m->product;
    LLVMTypeRef type = og_lanes_of(m->element, m->tile_width);
    LLVMValueRef last_row = og_sub(unit, m->row_count, og_i64(unit, 1));
    int scope = og_open_scope(e);
    tiles t = {.height = height, .abreast = tiles_abreast(m, height)};
    for (int row = 0; row < height; row++) {
        enter_point(task, p->rows,
                    og_least(unit, og_add(unit, first_row, og_i64(unit, row)), last_row));
        for (int i = 0; i < p->rows.count; i++)
            t.points[row][i] = og_lookup(e, p->rows.items[i]);
    }

    og_for across = og_begin_for(unit, task->begin, task->end, (int64_t)t.abreast * m->tile_width);
    e->vector = p->lane;
    e->lanes = m->tile_width;
    for (int tile = 0; tile < t.abreast; tile++) {
        LLVMValueRef column =
            og_add(unit, across.counter, og_i64(unit, (int64_t)tile * m->tile_width));
        t.columns[tile] =
            tile ? og_choose(unit, og_below(unit, column, task->end), column, across.counter)
                 : column;
        for (int row = 0; row < height; row++) {
            t.sums[tile][row] = og_variable(unit, type);
            og_set(unit, t.sums[tile][row], LLVMConstNull(type));
        }
    }
    multiply_nest(m, &t, 0);
    for (int tile = 0; tile < t.abreast; tile++)
        for (int row = 0; row < height; row++)
            og_put(unit, sum_address(m, og_i64(unit, row), t.columns[tile]),
                   og_get(unit, t.sums[tile][row]));
    e->vector = NULL;
    e->lanes = 1;
    og_close_scope(e, scope);
    og_end_for(unit, &across);
}

/* Takes the shortest tile that covers the `left` rows, among those that can be needed. */
static void multiply_rows(multiplier *m, LLVMValueRef first_row, LLVMValueRef left, int height)
{
    og_unit *unit = m->task.unit;
    const og_expr *rows = og_iteration_count(m->task.graph->exprs, m->product.rows);
    int64_t rest = og_expr_is_constant(rows) ? rows->constant % STRIP : -1;
    if (height >= STRIP || height >= rows->max) {
        multiply_strip(m, first_row, rows->max < height ? (int)rows->max : height);
    } else if (rest >= 0 && rest != height && rest != height - 1) {
        multiply_rows(m, first_row, left, height + 2);
    } else {
        og_branch fits = og_if(unit, og_compare(unit, left, LLVMIntSLE, og_i64(unit, height)));
        multiply_strip(m, first_row, height);
        og_else(unit, &fits);
        multiply_rows(m, first_row, left, height + 2);
        og_end_if(unit, &fits);
    }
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
    og_provide(e, m->product.sum, og_load(task->unit, og_lanes_of(m->element, e->lanes), address));
    og_emit_stores(e, &m->kernel->last);
}

static void emit_strip(multiplier *m, LLVMValueRef first_row)
{
    og_task *task = &m->task;
    og_unit *unit = task->unit;
    LLVMValueRef height =
        og_least(unit, og_sub(unit, m->row_count, first_row), og_i64(unit, STRIP));
    multiply_rows(m, first_row, height, SHORT_STRIP);

    og_for rows = og_begin_for(unit, og_i64(unit, 0), height, 1);
    int scope = og_open_scope(&task->emitter);
    enter_point(task, m->product.rows, og_add(unit, first_row, rows.counter));
    og_hoist(&task->emitter, &m->kernel->last, m->product.columns->loops);
    og_sweep(task, task->begin, task->end, task->plan->interleave, finish_lanes,
             &(finishing){m, rows.counter});
    og_close_scope(&task->emitter, scope);
    og_end_for(unit, &rows);
}

/* The rows from `first_row` on are among those of a pass that begins at `pass_row`. */
static void aim_prefetch(multiplier *m, LLVMValueRef pass_row, LLVMValueRef first_row)
{
    og_task *task = &m->task;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    LLVMValueRef bytes = og_i64(unit, og_dtype_bytes(m->panels->dtype)),
                 strip = og_i64(unit, STRIP);
    LLVMValueRef rows = og_least(unit, og_sub(unit, m->row_count, pass_row),
                                 og_i64(unit, (int64_t)BAND * BANDS_PER_PASS));
    LLVMValueRef strips = divide_up(unit, rows, strip);
    /* A lone strip is a plain stream, which the hardware follows better without help. */
    LLVMValueRef is_alone = og_compare(unit, strips, LLVMIntSLE, og_i64(unit, 1));
    LLVMValueRef pace = divide_up(unit, og_mul(unit, bytes, og_i64(unit, m->tile_width)), strips);
    m->pace = og_choose(unit, is_alone, og_i64(unit, 0), pace);

    int scope = og_open_scope(e);
    og_provide(e, m->product.panel, divide(unit, task->end, og_i64(unit, m->product.panel_width)));
    og_provide(e, m->product.lane, og_i64(unit, 0));
    og_each (loop, m->kernel->inner)
        og_provide(e, *loop, og_i64(unit, 0));
    LLVMValueRef next = og_mul(unit, og_emit_index(e, m->panels->index), bytes);
    LLVMValueRef depth = og_emit_index(e, og_iteration_count(e->exprs, m->kernel->inner));
    og_close_scope(e, scope);
    LLVMValueRef block_bytes =
        og_mul(unit, og_mul(unit, depth, og_sub(unit, task->end, task->begin)), bytes);
    LLVMValueRef done = og_mul(unit, divide(unit, block_bytes, strips),
                               divide(unit, og_sub(unit, first_row, pass_row), strip));
    m->ahead = og_variable(unit, unit->pointer);
    og_set(unit, m->ahead,
           og_element(unit, unit->i8, e->slots[m->panels->slot], og_add(unit, next, done)));
}

static const og_value *contiguous_load(og_exprs *pool, const multiplier *m)
{
    const og_value *load = m->right->kind == OG_VALUE_APPLY ? m->right->operands[0] : m->right;
    const og_expr *innermost = og_last_loop(m->kernel->inner);
    const og_expr *stride = og_expr_stride(pool, load->index, innermost);
    return stride && og_expr_is(stride, m->product.panel_width) ? load : NULL;
}

static const og_expr *choose_block_width(og_exprs *pool, const multiplier *m)
{
    int width = m->product.panel_width;
    const og_expr *steps =
        og_int(pool, BLOCK_BYTES / ((int64_t)width * og_dtype_bytes(m->product.sum->dtype)));
    const og_expr *panels = og_expr_div(pool, steps, og_iteration_count(pool, m->kernel->inner));
    panels = og_expr_max(pool, og_expr_min(pool, panels, og_int(pool, WIDEST_BLOCK / width)),
                         og_int(pool, 1));
    /* With one short strip nothing is read twice, so the cache sets no limit. */
    const og_expr *rows = og_iteration_count(pool, m->product.rows);
    if (MOST_ABREAST * width <= WIDEST_BLOCK)
        panels = og_expr_select(pool, og_expr_less(pool, og_int(pool, SHORT_STRIP), rows), panels,
                                og_int(pool, MOST_ABREAST));
    return og_expr_scale(pool, panels, width);
}

/* Walks the tasks by batch, pass, block and band, and returns how many there are. */
static const og_expr *emit_tasks(multiplier *m)
{
    og_task *task = &m->task;
    og_unit *unit = task->unit;
    og_exprs *pool = task->graph->exprs;
    const og_product *p = &m->product;
    const og_expr *block = choose_block_width(pool, m), *rows = og_iteration_count(pool, p->rows);
    const og_expr *all_bands = og_expr_ceil_div(pool, rows, og_int(pool, BAND));
    const og_expr *passes = og_expr_ceil_div(pool, all_bands, og_int(pool, BANDS_PER_PASS));
    const og_expr *blocks = og_expr_ceil_div(pool, og_loop_extent(p->columns), block);
    const og_expr *bands = og_expr_min(pool, all_bands, og_int(pool, BANDS_PER_PASS));
    m->row_count = og_emit_index(&task->emitter, rows);

    og_for each =
        og_begin_for(unit, LLVMGetParam(task->function, 1), LLVMGetParam(task->function, 2), 1);
    LLVMValueRef number = each.counter, height = og_i64(unit, BAND);
    LLVMValueRef band = take_digit(task, &number, bands),
                 width = og_emit_index(&task->emitter, block);
    task->begin = og_mul(unit, take_digit(task, &number, blocks), width);
    task->end = og_least(unit, og_add(unit, task->begin, width), og_extent(task, p->columns));
    LLVMValueRef pass_row = og_mul(unit, take_digit(task, &number, passes),
                                   og_i64(unit, (int64_t)BAND * BANDS_PER_PASS));
    LLVMValueRef first_row = og_add(unit, pass_row, og_mul(unit, band, height));
    enter_point(task, p->batch, number);
    if (m->panels)
        aim_prefetch(m, pass_row, first_row);
    og_for strips = og_begin_for(
        unit, first_row, og_least(unit, og_add(unit, first_row, height), m->row_count), STRIP);
    emit_strip(m, strips.counter);
    og_end_for(unit, &strips);
    og_end_for(unit, &each);
    return og_expr_product(
        pool, (const og_expr *[]){og_iteration_count(pool, p->batch), passes, blocks, bands}, 4);
}

LLVMValueRef og_emit_product(og_unit *unit, og_program *program, const og_kernel *kernel,
                             const og_cpu *cpu, const og_expr **tasks)
{
    og_graph *graph = program->graph;
    og_exprs *pool = graph->exprs;
    multiplier m = {.kernel = og_expand_math(&program->values, kernel)};
    og_product *p = &m.product;
    og_match_product(graph, m.kernel, &unit->options->target, p);
    og_substitution s = {0};
    s.by[p->columns->number] =
        og_expr_add(pool, og_expr_scale(pool, p->panel, p->panel_width), p->lane);
    og_rewriter by_panel = og_substituting(&program->values, &s);
    m.right = og_rewrite_value(&by_panel, p->right);
    m.panels = contiguous_load(pool, &m);
    m.element = og_register_type(unit, p->sum->dtype);
    m.tile_width = og_tile_width(cpu, p->sum->dtype);
    m.tile_width = m.tile_width < p->panel_width ? m.tile_width : p->panel_width;

    og_cpu_plan plan = {.vector = p->columns,
                        .block = WIDEST_BLOCK,
                        .lanes = cpu->vector_bytes / og_dtype_bytes(p->sum->dtype)};
    plan.interleave = m.tile_width / plan.lanes;
    m.task = og_begin_task(unit, graph, kernel, kernel->name, cpu);
    og_task *task = &m.task;
    task->plan = &plan;
    m.sums = og_stack_array(unit, m.element, (int64_t)STRIP * WIDEST_BLOCK);

    *tasks = emit_tasks(&m);
    LLVMBuildRetVoid(unit->builder);
    return task->function;
}
