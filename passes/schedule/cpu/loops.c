/* Chooses which loop runs across the lanes, and how the loops are cut into tasks. */
#include "passes/schedule/cpu/cpu.h"

#include <math.h>

enum {
    BLOCK = 1024, /* a page of f32: little overhead for each task, and its totals stay in L1 */
    RESIDENT_BLOCK = 64, /* with no memory to stream, small blocks make more tasks to share */
    RESIDENT_STEPS = 64, /* limited only so that errors grow slowly */
    /* In vector instructions. For less, taking a scatter's lanes apart costs more than it saves. */
    WORTH_SCATTERING_VECTORS = 9,
    MOST_CHUNKS = 64,
    SMALLEST_CHUNK = 16384, /* elements, or a few microseconds */
};

static double estimate(const og_expr *expr)
{
    return (double)og_likely_extent(expr, OG_TYPICAL_EXTENT);
}

static double access_cost(og_exprs *pool, const og_cpu_schedule *schedule, const og_expr *index,
                          const og_expr *loop)
{
    const og_expr *stride = og_expr_stride(pool, index, loop);
    if (stride && stride->min > 1 && stride->max <= schedule->copies) /* a field of a record */
        return 3;
    if (!stride || !og_expr_is_constant(stride) || stride->constant < -1 ||
        stride->constant > OG_LONGEST_SHORT_STRIDE)
        return 3 * OG_NOMINAL_LANES;
    return stride->constant == 1 || stride->constant == 0 ? 1 : 2 + (double)stride->constant;
}

/* About the instructions for each vector's worth of elements, with the lanes along `loop`. */
static double vector_cost(og_graph *graph, const og_cpu_schedule *schedule, og_expr_list indices,
                          const og_expr *loop)
{
    const og_kernel *kernel = schedule->kernel;
    double cost = schedule->cost, extent = estimate(og_loop_extent(loop));
    double row = estimate(og_iteration_count(graph->exprs, kernel->inner));
    og_each (index, indices)
        cost += access_cost(graph->exprs, schedule, *index, loop) /
                ((*index)->loops & OG_INNER_LOOPS ? 1 : row);
    cost *= ceil(extent / OG_NOMINAL_LANES) * OG_NOMINAL_LANES / extent;
    if (loop->loops & OG_OUTER_LOOPS)
        return cost + 1; /* its totals are in memory */
    /* Gathering the lanes' results costs the same for a short row as for a long one. */
    return cost + 12.0 * kernel->stages.count * OG_NOMINAL_LANES / row;
}

/* Whether each step of the inner loops finds the lanes' elements where the last step's were. */
static bool is_resident(og_graph *graph, const og_cpu_schedule *schedule, og_expr_list indices)
{
    og_each (index, indices) {
        og_each (loop, schedule->kernel->inner) {
            const og_expr *stride = og_expr_stride(graph->exprs, *index, *loop);
            bool is_near = stride && stride->min >= -1 && stride->max <= 1;
            if (!is_near && ((*index)->loops & schedule->vector->loops))
                return false;
        }
    }
    return true;
}

static void choose_cheapest_loop(og_graph *graph, og_cpu_schedule *schedule)
{
    og_kernel *kernel = schedule->kernel;
    og_expr_list indices = og_kernel_indices(graph->arena, kernel);
    og_expr_list choices[] = {kernel->outer, kernel->inner};
    double least = 0;
    for (int inner = 0; inner < (kernel->kind == OG_KERNEL_SCATTER ? 1 : 2); inner++) {
        og_each (loop, choices[inner]) {
            double cost = vector_cost(graph, schedule, indices, *loop);
            if (!schedule->vector || cost <= least) {
                least = cost;
                schedule->vector = *loop;
                schedule->along_rows = inner;
            }
        }
    }
    if (schedule->along_rows) {
        kernel->inner = og_loops_without(graph->arena, kernel->inner, schedule->vector);
        OG_PUSH(graph->arena, kernel->inner, schedule->vector);
    } else if (schedule->vector && is_resident(graph, schedule, indices)) {
        schedule->steps_per_visit = RESIDENT_STEPS;
        schedule->block = RESIDENT_BLOCK;
    }
}

/* The updates of a scatter of single elements, such as a histogram, must be made one at a time. But
 * where each goes and what it brings can be worked out a vector at a time. */
static bool scatters_by_vectors(og_arena *arena, const og_kernel *kernel)
{
    if (kernel->kind != OG_KERNEL_SCATTER || kernel->outer.count)
        return false;
    const og_stage *stage = &kernel->stages.items[0];
    const og_expr *place = stage->stores.items[0].index;
    return place->kind == OG_EXPR_OPAQUE && place->loops &&
           og_stage_cost(arena, stage) >= WORTH_SCATTERING_VECTORS;
}

void og_choose_vector_loop(og_values *values, og_cpu_schedule *schedule)
{
    og_arena *arena = values->graph->arena;
    og_expr_list outer = schedule->kernel->outer;
    schedule->block = BLOCK;
    if (scatters_by_vectors(arena, schedule->kernel)) {
        schedule->vector = schedule->kernel->inner.items[0];
        schedule->along_rows = true;
    } else if (schedule->kernel->kind != OG_KERNEL_MAP) {
        choose_cheapest_loop(values->graph, schedule);
    } else if (outer.count) {
        schedule->vector = og_last_loop(outer);
        og_tile_transposes(values, schedule);
    }
    schedule->rows =
        og_loops_without(arena, og_loops_without(arena, outer, schedule->vector), schedule->across);
}

void og_choose_chunks(og_values *values, og_cpu_schedule *schedule)
{
    og_graph *graph = values->graph;
    og_exprs *pool = graph->exprs;
    og_kernel *kernel = schedule->kernel;
    og_expr_list grid = og_grid_of(graph, schedule);
    const og_expr *work = og_iteration_count(pool, kernel->inner);
    if (schedule->vector && !schedule->along_rows)
        work = og_expr_mul(
            pool, work,
            og_expr_min(pool, og_loop_extent(schedule->vector), og_int(pool, schedule->block)));
    const og_expr *by_work = og_expr_div(pool, work, og_int(pool, SMALLEST_CHUNK));
    const og_expr *by_tasks =
        og_expr_div(pool, og_int(pool, MOST_CHUNKS), og_expr_product(pool, grid.items, grid.count));
    if (by_work->max < 2 || by_tasks->max < 2)
        return;
    const og_expr *chunks = og_expr_min(pool, og_expr_min(pool, by_work, by_tasks),
                                        og_loop_extent(kernel->inner.items[0]));
    schedule->chunks = og_expr_max(pool, chunks, og_int(pool, 1));

    /* A chunk of a scan starts from the sums of the chunks before it. Each is formed as its
     * scan will form it, or the running sum could fall where two chunks meet. */
    if (kernel->kind == OG_KERNEL_SCAN) {
        og_stage sums = {0}, scan = kernel->stages.items[0];
        OG_PUSH(graph->arena, sums.reductions, og_running_of(graph->arena, &scan));
        kernel->stages.items[0] = sums;
        OG_PUSH(graph->arena, kernel->stages, scan);
    }

    /* Unchunked, a kernel needs none. */
    const og_expr *is_chunked = og_expr_less(pool, og_int(pool, 1), schedule->chunks);
    const og_expr *rows = og_expr_min(pool, og_iteration_count(pool, kernel->outer),
                                      og_int(pool, (int64_t)MOST_CHUNKS * BLOCK));
    schedule->scratch_cells = og_expr_scale(
        pool, og_expr_mul(pool, is_chunked, og_expr_mul(pool, schedule->chunks, rows)),
        og_reduction_count(kernel));
}
