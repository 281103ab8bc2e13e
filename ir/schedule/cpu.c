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

bool og_is_float_sum(const og_value *value)
{
    return value->kind == OG_VALUE_REDUCED && value->op == OG_ADD &&
           og_dtype_is(value->dtype, OG_FLOATING);
}

og_dtype og_total_dtype(const og_cpu_schedule *schedule, const og_value *total)
{
    bool scans_in_chunks = total->kind == OG_VALUE_RUNNING && total->dtype == OG_F32 &&
                           schedule->along_rows && schedule->scratch_cells;
    return scans_in_chunks || (schedule->run_length && og_is_float_sum(total)) ? OG_F64
                                                                               : total->dtype;
}
