/* Schedules a loop that is one kernel. Its trips go in order, so all the parallelism is across its
 * state: in the lanes, in a few registers side by side, and in a task for each such group. */
#include "passes/schedule/cpu/cpu.h"

enum {
    TRIPS_PER_LOOK = 8,
    LOOKUPS_PER_TEST = 2,
    SPARE_REGISTERS = 4, /* for each copy of the state, to work in */
};

static void note_trip(void *state, const og_expr *part)
{
    *(bool *)state |= part->kind == OG_EXPR_LOOP && (part->loops & OG_INNER_LOOPS);
}

/* Directly: what it takes from data is listed apart. */
static bool mentions_trip(const og_expr *index)
{
    bool mentions = false;
    og_expr_walk(index, note_trip, &mentions);
    return mentions;
}

static bool depends_on_state_alone(og_arena *arena, const og_kernel *kernel)
{
    og_expr_list indices = og_kernel_indices(arena, kernel);
    og_each (index, indices)
        if (mentions_trip(*index))
            return false;
    return !kernel->stages.items[0].stores.count;
}

static bool looks_up(og_arena *arena, const og_kernel *kernel)
{
    og_expr_list indices = og_kernel_indices(arena, kernel);
    og_each (index, indices)
        if ((*index)->has_opaque)
            return true;
    return false;
}

void og_schedule_recurrence(const og_cpu_scheduler *scheduler, og_cpu_schedule *schedule)
{
    og_graph *graph = scheduler->program->graph;
    og_values *values = &scheduler->program->values;
    const og_cpu *cpu = scheduler->cpu;
    const og_stage *trips = schedule->kernel->stages.items;
    schedule->cost = og_stage_cost(graph->arena, trips);
    schedule->vector = og_last_loop(schedule->kernel->outer);
    schedule->rows = og_loops_without(graph->arena, schedule->kernel->outer, schedule->vector);
    bool can_settle = depends_on_state_alone(graph->arena, schedule->kernel);
    int64_t most_trips = og_loop_extent(schedule->kernel->inner.items[0])->max;
    if (can_settle && most_trips > (int64_t)2 * TRIPS_PER_LOOK)
        schedule->trips_per_test = TRIPS_PER_LOOK;

    og_choose_lanes(graph, schedule, cpu);
    /* A trip that looks up a table waits for memory, and only more of them at once can hide that.
     */
    if (schedule->vector && schedule->lanes <= 16 && looks_up(graph->arena, schedule->kernel)) {
        schedule->interleave = 4;
        schedule->avoids_gathers = true;
        schedule->trips_per_test =
            can_settle && most_trips > (int64_t)2 * LOOKUPS_PER_TEST ? LOOKUPS_PER_TEST : 0;
    }
    while (schedule->interleave > 2 &&
           schedule->interleave * (trips->reductions.count + SPARE_REGISTERS) >
               cpu->vector_registers)
        schedule->interleave /= 2;
    schedule->block = schedule->lanes * schedule->interleave;
    schedule->sweep =
        og_choose_sweep(graph->exprs, schedule, cpu, schedule->interleave, OG_TAIL_MASKED);
    og_expr_list grid = og_grid_of(graph, schedule);
    schedule->tasks = og_expr_product(graph->exprs, grid.items, grid.count);

    schedule->kernel = og_expand_math(values, schedule->kernel);
    if (schedule->vector && cpu->architecture == OG_X86_64 && !cpu->has_mask_registers)
        og_convert_small_integers(values, schedule);
}
