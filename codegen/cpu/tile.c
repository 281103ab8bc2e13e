/* Each element is summed from first to last in one register, so its bits do not depend on where it
 * falls in a tile or a task. */
#include "codegen/cpu/tile.h"

#include "codegen/cpu/dot.h"

LLVMValueRef og_sum_address(const og_multiplier *m, LLVMValueRef row, LLVMValueRef column)
{
    og_unit *unit = m->task->unit;
    LLVMValueRef within = og_sub(unit, column, m->task->begin);
    return og_element(
        unit, og_register_type(unit, m->contraction->sum->dtype), m->sums,
        og_add(unit, og_mul(unit, row, og_i64(unit, m->task->schedule->block)), within));
}

LLVMValueRef og_point_address(const og_multiplier *m, LLVMValueRef row, int loop)
{
    og_unit *unit = m->task->unit;
    LLVMValueRef first = og_mul(unit, row, og_i64(unit, m->contraction->m.count));
    return og_element(unit, unit->i64, m->points, og_add(unit, first, og_i64(unit, loop)));
}

void og_enter_row(const og_multiplier *m, LLVMValueRef row)
{
    for (int i = 0; i < m->contraction->m.count; i++)
        og_provide(&m->task->emitter, m->contraction->m.items[i],
                   og_load(m->task->unit, m->task->unit->i64, og_point_address(m, row, i)));
}

typedef struct {
    const og_multiplier *multiplier;
    og_unit *unit;
    og_emitter *emitter;
    const og_cpu_product *product;
    og_register_tile shape;
    int rows_per_dot;
    LLVMValueRef points[OG_LARGEST_MR][OG_FIRST_INNER];     /* each row's values of the row loops */
    LLVMValueRef columns[OG_MOST_TILES_ACROSS];             /* where each tile begins */
    LLVMValueRef sums[OG_MOST_TILES_ACROSS][OG_LARGEST_MR]; /* under the first row of a dot */
} tiles;

/* Weights come from memory, and only the first rows wait for them. So that they need not, all the
 * rows of one block share the work of fetching the next. */
static void prefetch(const tiles *t)
{
    LLVMValueRef address = og_get(t->unit, t->multiplier->ahead);
    og_emit_prefetch(t->unit, address, OG_INTO_L2);
    og_set(t->unit, t->multiplier->ahead,
           og_element(t->unit, t->unit->i8, address, t->multiplier->pace));
}

static void enter_row(const tiles *t, int row)
{
    og_expr_list loops = t->product->contraction.m;
    row = row < t->shape.rows ? row : t->shape.rows - 1;
    for (int i = 0; i < loops.count; i++)
        og_provide(t->emitter, loops.items[i], t->points[row][i]);
    og_provide(t->emitter, t->product->row, og_i64(t->unit, row));
}

/* Puts the lanes along `lane`, which has `terms` of them for each of a tile's columns. */
static void enter_tile(const tiles *t, int tile, const og_expr *lane, int terms)
{
    og_unit *unit = t->unit;
    const og_panels *p = &t->product->panels;
    LLVMValueRef width = og_i64(unit, p->width), first = og_i64(unit, 0);
    og_provide(t->emitter, p->panel, LLVMBuildUDiv(unit->builder, t->columns[tile], width, ""));
    if (t->product->nr < p->width)
        first = LLVMBuildURem(unit->builder, t->columns[tile], width, "");
    og_provide(t->emitter, lane, terms > 1 ? og_mul(unit, first, og_i64(unit, terms)) : first);
    t->emitter->vector = lane;
    t->emitter->lanes = t->product->nr * terms;
}

/* The k loops that are written out, but for a word's. */
static og_expr_list written_out(const tiles *t)
{
    og_expr_list k = t->product->contraction.k;
    int rolled = t->multiplier->tiling->rolled,
        count = k.count - rolled - (t->product->word != NULL);
    return (og_expr_list){k.items + rolled, count, count};
}

/* One of the steps that an iteration of the last rolled loop takes, from `counter` on. */
static void enter_step(const tiles *t, LLVMValueRef counter, int64_t step)
{
    og_expr_list loops = written_out(t);
    for (int i = loops.count - 1; i >= 0; i--) {
        int64_t extent = og_loop_extent(loops.items[i])->constant;
        og_provide(t->emitter, loops.items[i], og_i64(t->unit, step % extent));
        step /= extent;
    }
    if (counter)
        og_provide(t->emitter, t->product->contraction.k.items[t->multiplier->tiling->rolled - 1],
                   og_add(t->unit, counter, og_i64(t->unit, step)));
}

static int steps_per_dot(const tiles *t)
{
    return t->product->microkernel->kr / og_terms_per_word(t->product->microkernel);
}

static og_terms right_terms(const tiles *t, int tile, LLVMValueRef counter, int first_step)
{
    og_terms terms = {0};
    for (int i = 0; i < steps_per_dot(t); i++) {
        int scope = og_open_scope(t->emitter);
        enter_step(t, counter, first_step + i);
        enter_tile(t, tile, t->product->right_lane, og_terms_per_word(t->product->microkernel));
        terms.steps[i] = og_emit_lanes(t->emitter, t->multiplier->tiling->right);
        og_close_scope(t->emitter, scope);
    }
    return terms;
}

static og_terms left_terms(const tiles *t, int row, LLVMValueRef counter, int first_step)
{
    og_terms terms = {0};
    t->emitter->vector = t->product->word;
    t->emitter->lanes = og_terms_per_word(t->product->microkernel);
    for (int i = 0; i < steps_per_dot(t); i++) {
        int scope = og_open_scope(t->emitter);
        enter_step(t, counter, first_step + i);
        enter_row(t, row);
        if (t->product->word)
            og_provide(t->emitter, t->product->word, og_i64(t->unit, 0));
        terms.steps[i] = og_emit_lanes(t->emitter, t->product->left);
        og_close_scope(t->emitter, scope);
    }
    return terms;
}

static void multiply_step(const tiles *t, LLVMValueRef counter, int step)
{
    og_terms right[OG_MOST_TILES_ACROSS] = {0};
    for (int tile = 0; tile < t->shape.across; tile++)
        right[tile] = right_terms(t, tile, counter, step);
    for (int row = 0; row < t->shape.rows; row += t->rows_per_dot) {
        og_terms left[OG_MOST_ROWS_PER_DOT] = {0};
        for (int i = 0; i < t->rows_per_dot; i++)
            left[i] = left_terms(t, row + i, counter, step);
        for (int tile = 0; tile < t->shape.across; tile++) {
            LLVMValueRef sums = t->sums[tile][row];
            og_set(t->unit, sums,
                   og_emit_dot(t->unit, t->product->microkernel,
                               t->multiplier->task->schedule->lanes, og_get(t->unit, sums), left,
                               right[tile]));
        }
    }
}

/* One iteration of the last rolled loop, if there is one. */
static void multiply_steps(const tiles *t, LLVMValueRef counter)
{
    int copies = (int)og_iteration_count(t->emitter->exprs, written_out(t))->constant;
    for (int step = 0; step < t->multiplier->tiling->unroll * copies;) {
        multiply_step(t, counter, step);
        for (int i = 0; i < steps_per_dot(t); i++)
            if (++step % copies == 0)
                for (int tile = 0; t->product->prefetched && tile < t->shape.across; tile++)
                    prefetch(t);
    }
}

static LLVMValueRef address_of(const tiles *t, int tile, int row)
{
    return og_sum_address(t->multiplier, og_i64(t->unit, row), t->columns[tile]);
}

static LLVMTypeRef row_type(const tiles *t)
{
    return og_lanes_of(og_register_type(t->unit, t->product->contraction.sum->dtype),
                       t->product->nr);
}

/* From zero, or from where the last slice left them. */
static void start_sums(const tiles *t)
{
    og_unit *unit = t->unit;
    LLVMTypeRef type = og_sums_type(unit, t->product->microkernel, t->product->nr);
    for (int tile = 0; tile < t->shape.across; tile++)
        for (int row = 0; row < t->shape.rows; row += t->rows_per_dot)
            og_set(unit, t->sums[tile][row], LLVMConstNull(type));
    if (!t->product->slice)
        return;
    og_branch goes_on =
        og_if(unit, LLVMBuildIsNotNull(unit->builder, t->multiplier->steps[0].begin, ""));
    for (int tile = 0; tile < t->shape.across; tile++)
        for (int row = 0; row < t->shape.rows; row++)
            og_set(unit, t->sums[tile][row], og_load(unit, type, address_of(t, tile, row)));
    og_end_if(unit, &goes_on);
}

static LLVMValueRef rescaled(const tiles *t, int tile, int row, LLVMValueRef block_sum)
{
    og_emitter *e = t->emitter;
    int scope = og_open_scope(e);
    enter_row(t, row);
    enter_tile(t, tile, t->product->panels.lane, 1);
    og_provide(e, t->product->block_sum, block_sum);
    og_provide(e, t->product->contraction.sum,
               og_load(t->unit, row_type(t), address_of(t, tile, row)));
    LLVMValueRef total = og_emit_lanes(e, t->product->rescaled);
    og_close_scope(e, scope);
    return total;
}

/* All are worked out before any is stored, since a tile past the last repeats the first. */
static void store_sums(const tiles *t)
{
    for (int row = 0; row < t->shape.rows; row++) {
        LLVMValueRef totals[OG_MOST_TILES_ACROSS] = {0};
        for (int tile = 0; tile < t->shape.across; tile++) {
            int within = row % t->rows_per_dot;
            totals[tile] = og_row_of_sums(t->unit, t->product->microkernel,
                                          og_get(t->unit, t->sums[tile][row - within]), within);
            if (t->product->block_sum)
                totals[tile] = rescaled(t, tile, row, totals[tile]);
        }
        for (int tile = 0; tile < t->shape.across; tile++)
            og_put(t->unit, address_of(t, tile, row), totals[tile]);
    }
}

static void multiply_nest(const tiles *t, int depth);

static void multiply_loop(const tiles *t, int depth)
{
    const og_multiplier *m = t->multiplier;
    const og_expr *loop = m->contraction->k.items[depth];
    og_steps cut = m->steps[depth];
    bool is_last = depth + 1 == m->tiling->rolled;
    og_for steps =
        og_begin_for(t->unit, cut.begin ? cut.begin : og_i64(t->unit, 0),
                     cut.end ? cut.end : og_extent(m->task, loop), is_last ? m->tiling->unroll : 1);
    int scope = og_open_scope(t->emitter);
    og_provide(t->emitter, loop, steps.counter);
    multiply_nest(t, depth + 1);
    og_close_scope(t->emitter, scope);
    og_end_for(t->unit, &steps);
}

/* The sums are in registers for a block, or else from first to last. */
static void multiply_nest(const tiles *t, int depth)
{
    og_expr_list k = t->product->contraction.k;
    bool sums = depth == og_loops_outside_sums(t->product);
    if (sums)
        start_sums(t);
    if (depth < t->multiplier->tiling->rolled)
        multiply_loop(t, depth);
    else
        multiply_steps(t, depth ? og_lookup(t->emitter, k.items[depth - 1]) : NULL);
    if (sums)
        store_sums(t);
}

/* Sums a tile's rows across the block. Rows and tiles past the last repeat the first. */
static void multiply_block(const og_multiplier *m, og_register_tile shape)
{
    og_task *task = m->task;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    const og_cpu_product *p = m->product;
    int scope = og_open_scope(e);
    tiles t = {m, unit, e, p, shape, .rows_per_dot = og_rows_per_dot(p->microkernel)};
    for (int row = 0; row < shape.rows; row++) {
        og_enter_row(m, og_i64(unit, row));
        for (int i = 0; i < m->contraction->m.count; i++)
            t.points[row][i] = og_lookup(e, m->contraction->m.items[i]);
    }

    og_for across = og_begin_for(unit, task->begin, task->end, (int64_t)shape.across * p->nr);
    for (int tile = 0; tile < shape.across; tile++) {
        LLVMValueRef column = og_add(unit, across.counter, og_i64(unit, (int64_t)tile * p->nr));
        t.columns[tile] =
            tile ? og_choose(unit, og_below(unit, column, task->end), column, across.counter)
                 : column;
        for (int row = 0; row < shape.rows; row += t.rows_per_dot)
            t.sums[tile][row] = og_variable(unit, og_sums_type(unit, p->microkernel, p->nr));
        for (int row = 0; p->block_sum && row < shape.rows; row++)
            og_put(unit, address_of(&t, tile, row), LLVMConstNull(row_type(&t)));
    }
    multiply_nest(&t, 0);
    e->vector = NULL;
    e->lanes = 1;
    og_close_scope(e, scope);
    og_end_for(unit, &across);
}

/* Takes the first tile, from `tile` on, that has enough rows. */
static void choose_tile(const og_multiplier *m, LLVMValueRef height, const og_register_tile *tile)
{
    og_unit *unit = m->task->unit;
    if (tile == &m->tiling->tiles.items[m->tiling->tiles.count - 1]) {
        multiply_block(m, *tile);
        return;
    }
    og_branch fits = og_if(unit, og_compare(unit, height, LLVMIntSLE, og_i64(unit, tile->rows)));
    multiply_block(m, *tile);
    og_else(unit, &fits);
    choose_tile(m, height, tile + 1);
    og_end_if(unit, &fits);
}

void og_multiply_rows(const og_multiplier *m, LLVMValueRef height)
{
    choose_tile(m, height, m->tiling->tiles.items);
}
