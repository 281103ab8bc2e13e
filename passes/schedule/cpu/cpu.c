#include "passes/schedule/cpu/cpu.h"

#include "target/microkernels.h"

/* Roughly, for one core. */
enum { INSTRUCTIONS_PER_NANOSECOND = 5 };

/* Of a task's arrays. A call is to need no more than 32 KB of stack in all. */
enum { MOST_STACK_BYTES = 8192 };

static int64_t array_bytes(og_dtype dtype, int64_t count)
{
    return (count * og_dtype_bytes(dtype) + OG_BUFFER_ALIGNMENT - 1) & -OG_BUFFER_ALIGNMENT;
}

static void place_arrays(og_arena *arena, og_cpu_schedule *schedule)
{
    int64_t bytes = 0;
    og_each (local, schedule->locals)
        bytes += array_bytes(local->dtype, local->count + schedule->lanes);
    for (int i = 0; schedule->stages && !schedule->along_rows && i < schedule->kernel->stages.count;
         i++) {
        og_value_list totals = og_totals_of(arena, &schedule->kernel->stages.items[i]);
        og_each (total, totals)
            bytes += array_bytes(og_total_dtype(schedule, *total), og_totals_length(schedule));
    }
    schedule->task_scratch_bytes = bytes > MOST_STACK_BYTES ? bytes : 0;
}

static void schedule_loops(const og_cpu_scheduler *scheduler, og_cpu_schedule *schedule)
{
    og_graph *graph = scheduler->program->graph;
    og_values *values = &scheduler->program->values;
    const og_cpu *cpu = scheduler->cpu;
    if (!scheduler->is_rare) {
        og_unroll_short_loops(values, schedule, cpu);
        og_unroll_and_jam_rows(values, schedule);
    }
    og_narrow_choices(values, schedule);
    og_kernel_kind kind = schedule->kernel->kind;
    for (int i = 0; i < schedule->kernel->stages.count + !schedule->kernel->stages.count; i++)
        schedule->cost += og_stage_cost(graph->arena, og_stage_of(schedule->kernel, i));

    og_choose_vector_loop(values, schedule);
    if (kind == OG_KERNEL_REDUCE)
        og_keep_between_stages(values, schedule);
    if ((kind == OG_KERNEL_REDUCE || kind == OG_KERNEL_SCAN) && !scheduler->is_rare)
        og_choose_chunks(values, schedule);
    og_expr_list grid = og_grid_of(graph, schedule);
    schedule->tasks = og_expr_product(graph->exprs, grid.items, grid.count);

    og_choose_lanes(graph, schedule, cpu);
    if (!scheduler->optimise || scheduler->is_rare)
        schedule->interleave = 1;
    og_tail tail = og_choose_tail(graph, schedule);
    schedule->sweep = og_choose_sweep(graph->exprs, schedule, cpu, schedule->interleave, tail);

    schedule->kernel = og_expand_math(values, schedule->kernel);
    if (schedule->vector && cpu->architecture == OG_X86_64 && !cpu->has_mask_registers)
        og_convert_small_integers(values, schedule);
    og_order_sums(graph->arena, schedule);
    if (scheduler->optimise && !scheduler->is_rare)
        og_find_edges(graph, schedule, cpu);
    og_choose_prefetches(graph, schedule);
    if (scheduler->optimise)
        og_choose_nontemporal_stores(graph, schedule, cpu);
    og_schedule_stages(graph, schedule, cpu, tail);
}

static const og_expr *estimate_time(og_exprs *pool, const og_cpu_schedule *schedule)
{
    const og_cpu_attention *attention = schedule->attention;
    const og_expr *points =
        attention
            ? og_expr_scale(
                  pool, og_expr_mul(pool, schedule->tasks, og_loop_extent(attention->parts.keys)),
                  attention->width)
            : og_expr_mul(pool, og_iteration_count(pool, schedule->kernel->outer),
                          og_iteration_count(pool, schedule->kernel->inner));
    const og_expr *rate = og_int(pool, (int64_t)schedule->lanes * INSTRUCTIONS_PER_NANOSECOND);
    return og_expr_scale(pool, og_expr_div(pool, points, rate), schedule->cost);
}

/* `microkernel` is NULL but for a product. */
static og_cpu_schedule *schedule_with(const og_cpu_scheduler *scheduler, const og_step *step,
                                      const og_microkernel *microkernel)
{
    og_graph *graph = scheduler->program->graph;
    og_rewriter copier = {.values = &scheduler->program->values};
    og_cpu_schedule *schedule = OG_NEW(graph->arena, og_cpu_schedule);
    *schedule = (og_cpu_schedule){
        .cpu = scheduler->cpu->name,
        .kernel = og_rewrite_kernel(&copier, step->kernel),
        .copies = 1,
        .chunks = og_int(graph->exprs, 1),
    };
    if (microkernel)
        og_schedule_product(scheduler, schedule, step->panels, microkernel);
    else if (step->kernel->kind == OG_KERNEL_ATTENTION)
        og_schedule_attention(scheduler, schedule);
    else if (step->kernel->kind == OG_KERNEL_RECURRENCE)
        og_schedule_recurrence(scheduler, schedule);
    else if (step->kernel->kind == OG_KERNEL_COMPRESS)
        og_schedule_compression(scheduler, schedule);
    else
        schedule_loops(scheduler, schedule);
    if (scheduler->cpu->has_prefetch)
        og_prefetch_next_rows(graph, schedule, step);
    place_arrays(graph->arena, schedule);
    schedule->nanoseconds = estimate_time(graph->exprs, schedule);
    if (schedule->condition) {
        og_cpu_scheduler rarely = *scheduler;
        rarely.is_rare = true;
        schedule->fallback = schedule_with(&rarely, step, NULL);
    }
    return schedule;
}

const og_cpu_schedule *og_schedule_for_cpu(const og_cpu_scheduler *scheduler, const og_step *step)
{
    og_arena *arena = scheduler->program->graph->arena;
    og_contraction contraction;
    if (!og_find_contraction(arena, step->kernel, &contraction))
        return schedule_with(scheduler, step, NULL);
    og_microkernel_list choices =
        og_find_microkernels(arena, scheduler->cpu, &contraction, step->panels->kr);
    const og_cpu_schedule *best = NULL;
    for (int i = choices.count - 1; i >= 0; i--) {
        og_cpu_schedule *better = schedule_with(scheduler, step, choices.items[i]);
        better->fallback = best;
        best = better;
    }
    return best;
}
