/* One task of an elementwise kernel: a block of a row, or a tile if it transposes. */
#include "codegen/cpu/kernels.h"

enum {
    SQUARE = 8, /* the side of the squares that are transposed in registers */
    /* Each column of a tile is on another page, where no hardware prefetcher would look. */
    COLUMNS_AHEAD = 16,
};

static void emit_stores(og_task *task, void *stage)
{
    og_emit_prefetches(task, stage);
    og_each (sum, task->schedule->interleaved_sums)
        og_emit_value(&task->emitter, *sum);
    og_emit_stores(&task->emitter, stage);
}

static LLVMValueRef crosses_an_edge(og_task *task)
{
    og_unit *unit = task->unit;
    LLVMValueRef crosses = og_integer(unit->i1, false);
    og_each (edge, task->schedule->edges) {
        LLVMValueRef first = og_emit_index(&task->emitter, edge->condition->index);
        LLVMValueRef last = og_emit_index(&task->emitter, edge->in_last_lane);
        crosses = LLVMBuildOr(unit->builder, crosses, og_compare(unit, first, LLVMIntNE, last), "");
    }
    return crosses;
}

/* Between the edges their conditions are scalars, so the guards become branches. */
static void emit_vector(og_task *task, void *stage)
{
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    const og_cpu_schedule *schedule = task->schedule;
    if (!schedule->edges.count || e->lanes != schedule->sweep.wide || e->mask) {
        emit_stores(task, stage);
        return;
    }
    og_branch branch = og_if_rarely(unit, crosses_an_edge(task));
    int scope = og_open_scope(e);
    emit_stores(task, stage);
    og_close_scope(e, scope);
    og_else(unit, &branch);
    og_each (edge, schedule->edges) {
        LLVMValueRef holds = og_emit_index(e, edge->condition->index);
        og_provide(e, edge->condition, LLVMBuildIsNotNull(unit->builder, holds, ""));
    }
    emit_stores(task, stage);
    og_close_scope(e, scope);
    og_end_if(unit, &branch);
}

typedef struct {
    og_task *task;
    LLVMTypeRef element;
    LLVMValueRef source, tile; /* as if both began at row 0 and column 0 */
    LLVMValueRef stride;       /* of the source, from one column to the next */
    int direction;             /* and from one row to the next: 1 or -1 */
} tile_copy;

static LLVMValueRef in_source(const tile_copy *copy, LLVMValueRef row, LLVMValueRef column)
{
    og_unit *unit = copy->task->unit;
    LLVMValueRef start = og_mul(unit, column, copy->stride);
    return og_element(unit, copy->element, copy->source,
                      (copy->direction > 0 ? og_add : og_sub)(unit, start, row));
}

static LLVMValueRef in_tile(const tile_copy *copy, LLVMValueRef row, LLVMValueRef column)
{
    og_unit *unit = copy->task->unit;
    LLVMValueRef width = og_i64(unit, copy->task->schedule->block);
    return og_element(unit, copy->element, copy->tile,
                      og_add(unit, og_mul(unit, row, width), column));
}

static void copy_square(const tile_copy *copy, LLVMValueRef row, LLVMValueRef column)
{
    og_unit *unit = copy->task->unit;
    LLVMValueRef lines[SQUARE];
    bool is_reversed = copy->direction < 0;
    LLVMValueRef lowest = is_reversed ? og_add(unit, row, og_i64(unit, SQUARE - 1)) : row;
    for (int i = 0; i < SQUARE; i++)
        lines[i] = og_load(unit, og_lanes_of(copy->element, SQUARE),
                           in_source(copy, lowest, og_add(unit, column, og_i64(unit, i))));
    for (int i = 0; i < SQUARE; i++)
        og_emit_prefetch(
            unit, in_source(copy, lowest, og_add(unit, column, og_i64(unit, COLUMNS_AHEAD + i))),
            OG_INTO_L2);
    og_transpose_lanes(unit, lines, SQUARE);
    for (int i = 0; i < SQUARE; i++)
        og_put(unit, in_tile(copy, og_add(unit, row, og_i64(unit, i)), column),
               lines[is_reversed ? SQUARE - 1 - i : i]);
}

/* A square that would cross the tile's edge is drawn back over its neighbour. */
static void copy_by_squares(const tile_copy *copy)
{
    og_task *task = copy->task;
    og_unit *unit = task->unit;
    LLVMValueRef side = og_i64(unit, SQUARE);
    og_for columns = og_begin_for(unit, task->begin, task->end, SQUARE);
    LLVMValueRef column = og_least(unit, columns.counter, og_sub(unit, task->end, side));
    og_for rows = og_begin_for(unit, task->across_begin, task->across_end, SQUARE);
    copy_square(copy, og_least(unit, rows.counter, og_sub(unit, task->across_end, side)), column);
    og_end_for(unit, &rows);
    og_end_for(unit, &columns);
}

static void copy_by_elements(const tile_copy *copy)
{
    og_task *task = copy->task;
    og_unit *unit = task->unit;
    og_for columns = og_begin_for(unit, task->begin, task->end, 1);
    og_for rows = og_begin_for(unit, task->across_begin, task->across_end, 1);
    LLVMValueRef element =
        og_load(unit, copy->element, in_source(copy, rows.counter, columns.counter));
    og_put(unit, in_tile(copy, rows.counter, columns.counter), element);
    og_end_for(unit, &rows);
    og_end_for(unit, &columns);
}

/* Fills a tile, and returns where it would begin if it were the whole. */
static LLVMValueRef fill_tile(og_task *task, const og_value *load, LLVMValueRef array)
{
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    const og_cpu_schedule *schedule = task->schedule;
    const og_expr *stride = og_expr_stride(e->exprs, load->index, schedule->vector);
    const og_expr *step = og_expr_stride(e->exprs, load->index, schedule->across);
    const og_expr *within = og_expr_add(e->exprs, og_expr_mul(e->exprs, stride, schedule->vector),
                                        og_expr_mul(e->exprs, step, schedule->across));
    tile_copy copy = {task, og_storage_type(unit, load->dtype), .stride = og_emit_index(e, stride),
                      .direction = (int)step->constant};
    copy.source = og_element(unit, copy.element, e->slots[load->slot],
                             og_emit_index(e, og_expr_sub(e->exprs, load->index, within)));
    LLVMValueRef corner =
        og_add(unit, og_mul(unit, task->across_begin, og_i64(unit, schedule->block)), task->begin);
    copy.tile = og_element(unit, copy.element, array, LLVMBuildNeg(unit->builder, corner, ""));

    LLVMValueRef height = og_sub(unit, task->across_end, task->across_begin);
    LLVMValueRef side = og_least(unit, height, og_sub(unit, task->end, task->begin));
    og_branch branch = og_if(unit, og_compare(unit, side, LLVMIntSGE, og_i64(unit, SQUARE)));
    copy_by_squares(&copy);
    og_else(unit, &branch);
    copy_by_elements(&copy);
    og_end_if(unit, &branch);
    return copy.tile;
}

static void emit_block(og_task *task)
{
    const og_cpu_schedule *schedule = task->schedule;
    if (schedule->vector)
        og_hoist(&task->emitter, &schedule->kernel->last, schedule->vector->loops);
    og_emit_sweep(task, schedule->sweep, task->begin, task->end, emit_vector,
                  &schedule->kernel->last);
}

void og_emit_map(og_task *task)
{
    const og_cpu_schedule *schedule = task->schedule;
    if (!schedule->across) {
        emit_block(task);
        return;
    }
    LLVMValueRef *tiles = task->emitter.slots + schedule->kernel->slots.count;
    for (int i = 0; i < schedule->locals.count; i++)
        tiles[i] = fill_tile(task, schedule->locals.items[i].source, tiles[i]);
    og_kernel_loop rows =
        og_begin_loop(task, schedule->across, task->across_begin, task->across_end);
    emit_block(task);
    og_end_loop(task, &rows);
}
