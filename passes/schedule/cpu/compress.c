/* Schedules a compression: a task for each row, with the lanes along it. */
#include "passes/schedule/cpu/cpu.h"

void og_schedule_compression(const og_cpu_scheduler *scheduler, og_cpu_schedule *schedule)
{
    og_graph *graph = scheduler->program->graph;
    const og_kernel *kernel = schedule->kernel;
    og_dtype dtype = kernel->stages.items[0].stores.items[0].value->dtype;
    schedule->cost = og_stage_cost(graph->arena, kernel->stages.items);
    schedule->vector = kernel->inner.items[0];
    schedule->along_rows = true;
    schedule->rows = kernel->outer;
    /* A row is short, and on a rank outside its placement empty. */
    schedule->block = (int)og_loop_extent(schedule->vector)->max;
    schedule->tasks = og_iteration_count(graph->exprs, kernel->outer);
    og_choose_lanes(graph, schedule, scheduler->cpu);
    schedule->interleave = 1;
    schedule->sweep = og_choose_sweep(graph->exprs, schedule, scheduler->cpu, 1, OG_TAIL_MASKED);
    schedule->compresses_vectors = scheduler->cpu->has_mask_registers &&
                                   og_dtype_bytes(dtype) >= 4 &&
                                   schedule->lanes * og_dtype_bytes(dtype) >= 16;
    OG_PUSH(graph->arena, schedule->locals,
            (og_local){dtype, schedule->block, .purpose = "what is kept of a row"});
    schedule->kernel = og_expand_math(&scheduler->program->values, kernel);
}
