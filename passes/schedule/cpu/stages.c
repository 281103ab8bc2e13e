/* Chooses how the stages of a reduction, a scan or a scatter walk their inner loops. */
#include "passes/schedule/cpu/cpu.h"

/* No lane of a run takes more than 16 f32 steps, so a sum's error does not grow with its length. */
enum { RUN = 512, LONGEST_PLAIN_SUM = 2048 };

/* Additions, one after another, before an f32 total drifts by a part in a million. */
enum { MOST_PLAIN_STEPS = 64 };

/* In vector instructions. Below this, scanning several registers costs more than it hides. */
enum { LIGHTEST_INTERLEAVED_SCAN = 24 };

/* In elements. The hardware takes some pages to learn a stream. */
enum { SHORTEST_STREAM = 4096 };

/* Each step of a visit to the totals is a stream of its own, and too many evict each other when
 * they are a power of two apart. */
enum { FEW_STEPS = OG_STREAMS, MANY_STEPS = 16 };

/* Whether the first stage only waits for one stream of memory. */
static bool is_memory_bound(og_graph *graph, const og_cpu_schedule *schedule)
{
    const og_stage *stage = &schedule->kernel->stages.items[0];
    if (stage->stores.count || schedule->kernel->kind == OG_KERNEL_SCAN || schedule->prefetching ||
        !schedule->stages[0].sweep.wide ||
        og_loop_extent(schedule->vector)->max < (int64_t)OG_STREAMS * SHORTEST_STREAM ||
        og_stage_cost(graph->arena, stage) > OG_COSTLIEST_MEMORY_BOUND)
        return false;
    int streams = 0;
    og_value_list values = og_stage_values(graph->arena, stage);
    og_each (value, values)
        streams += (*value)->kind == OG_VALUE_LOAD &&
                   og_is_stream(graph->exprs, schedule, (*value)->index);
    return streams == 1;
}

static void schedule_along_rows(og_graph *graph, og_cpu_schedule *schedule, const og_cpu *cpu,
                                og_tail tail)
{
    const og_kernel *kernel = schedule->kernel;
    for (int i = 0; i < kernel->stages.count; i++) {
        const og_stage *stage = &kernel->stages.items[i];
        bool is_light_scan =
            og_running_of(graph->arena, stage) && schedule->cost <= LIGHTEST_INTERLEAVED_SCAN;
        bool would_count_twice = tail == OG_TAIL_OVERLAPPED && stage->reductions.count;
        schedule->stages[i] = (og_cpu_stage){
            og_choose_sweep(graph->exprs, schedule, cpu, is_light_scan ? 1 : schedule->interleave,
                            would_count_twice ? OG_TAIL_MASKED : tail),
            .streams = 1};
    }
    int64_t length = og_iteration_count(graph->exprs, kernel->inner)->max;
    if (kernel->kind == OG_KERNEL_SCAN) {
        schedule->sums_in_f64 = length > (int64_t)MOST_PLAIN_STEPS * OG_NOMINAL_LANES;
    } else if (length > LONGEST_PLAIN_SUM) {
        schedule->sums_in_f64 = true;
        schedule->run_length = RUN;
    }
    if (is_memory_bound(graph, schedule)) {
        schedule->stages[0].streams = OG_STREAMS;
        schedule->shortest_stream = SHORTEST_STREAM;
    }
}

static void schedule_across_rows(og_graph *graph, og_cpu_schedule *schedule, const og_cpu *cpu,
                                 og_tail tail)
{
    const og_kernel *kernel = schedule->kernel;
    bool is_compact =
        og_loop_extent(og_last_loop(kernel->inner))->max <= MANY_STEPS || !schedule->vector ||
        og_loop_extent(schedule->vector)->max <= (int64_t)schedule->lanes * schedule->interleave;
    if (!schedule->steps_per_visit)
        schedule->steps_per_visit = is_compact ? MANY_STEPS : FEW_STEPS;
    /* A short last loop makes short visits, and so as many additions to the total as there are. */
    const og_expr *visits =
        og_expr_ceil_div(graph->exprs, og_loop_extent(og_last_loop(kernel->inner)),
                         og_int(graph->exprs, schedule->steps_per_visit));
    og_expr_list others = {kernel->inner.items, kernel->inner.count - 1, 0};
    const og_expr *additions =
        kernel->kind == OG_KERNEL_SCAN
            ? og_iteration_count(graph->exprs, kernel->inner)
            : og_expr_mul(graph->exprs, visits, og_iteration_count(graph->exprs, others));
    schedule->sums_in_f64 = additions->max > MOST_PLAIN_STEPS;
    schedule->sums_visits_apart =
        schedule->steps_per_visit >= MANY_STEPS ||
        og_iteration_count(graph->exprs, kernel->inner)->max > MOST_PLAIN_STEPS;
    schedule->totals_sweep = og_choose_sweep(graph->exprs, schedule, cpu, 1, tail);
    for (int i = 0; i < kernel->stages.count; i++) {
        bool in_any_order = !kernel->stages.items[i].stores.count && kernel->kind != OG_KERNEL_SCAN;
        schedule->stages[i] = (og_cpu_stage){
            schedule->sweep,
            schedule->steps_per_visit == OG_STREAMS && in_any_order ? OG_STREAMS : 1};
    }
}

void og_schedule_stages(og_graph *graph, og_cpu_schedule *schedule, const og_cpu *cpu, og_tail tail)
{
    if (schedule->kernel->kind == OG_KERNEL_MAP)
        return;
    schedule->stages = OG_ARRAY(graph->arena, og_cpu_stage, schedule->kernel->stages.count);
    (schedule->along_rows ? schedule_along_rows : schedule_across_rows)(graph, schedule, cpu, tail);
}
