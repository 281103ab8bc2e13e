#include "ir/schedule/cpu.h"

og_expr_list og_grid_of(og_graph *graph, const og_cpu_schedule *schedule)
{
    og_exprs *pool = graph->exprs;
    og_expr_list grid = {0};
    og_each (row, schedule->rows)
        OG_PUSH(graph->arena, grid, og_loop_extent(*row));
    if (schedule->across)
        OG_PUSH(graph->arena, grid,
                og_expr_ceil_div(pool, og_loop_extent(schedule->across),
                                 og_int(pool, schedule->tile_height)));
    if (schedule->vector && !schedule->along_rows)
        OG_PUSH(graph->arena, grid,
                og_expr_ceil_div(pool, og_loop_extent(schedule->vector),
                                 og_int(pool, schedule->block)));
    return grid;
}

int og_totals_length(const og_cpu_schedule *schedule)
{
    if (!schedule->vector)
        return 1;
    int64_t rows = og_loop_extent(schedule->vector)->max;
    int widest = schedule->lanes * schedule->interleave;
    return rows < schedule->block - widest ? (int)rows + widest : schedule->block;
}

int og_loops_outside_sums(const og_cpu_product *p)
{
    return p->block_sum ? p->contraction.k.count - p->contraction.block.count : 0;
}

bool og_is_float_sum(const og_value *value)
{
    return value->kind == OG_VALUE_REDUCED && value->op == OG_ADD &&
           og_dtype_is(value->dtype, OG_FLOATING);
}

og_dtype og_total_dtype(const og_cpu_schedule *schedule, const og_value *total)
{
    bool adds = total->kind == OG_VALUE_RUNNING || og_is_float_sum(total);
    return schedule->sums_in_f64 && adds && total->dtype == OG_F32 ? OG_F64 : total->dtype;
}

og_value_list og_totals_of(og_arena *arena, const og_stage *stage)
{
    const og_value *running = og_running_of(arena, stage);
    og_value_list totals = {0};
    if (running)
        OG_PUSH(arena, totals, running);
    return running ? totals : stage->reductions;
}
