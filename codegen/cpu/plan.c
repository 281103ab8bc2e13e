/* Chooses how a kernel's loops map to tasks and lanes. */
#include "codegen/cpu/cpu.h"

#include <math.h>

enum {
    BLOCK = 1024, /* a page of f32: little overhead for each task, and its totals stay in L1 */
    RESIDENT_BLOCK = 64, /* with no memory to stream, small blocks make more tasks to share */
    MOST_CHUNKS = 64,
    SMALLEST_CHUNK = 16384, /* elements, or a few microseconds */
};

static double estimate(const og_expr *expr)
{
    int64_t value = og_expr_estimate(expr, OG_TYPICAL_EXTENT);
    return value > 1 ? (double)value : 1;
}

static double access_cost(og_exprs *pool, const og_cpu_plan *plan, const og_expr *index,
                          const og_expr *loop)
{
    const og_expr *stride = og_expr_stride(pool, index, loop);
    if (stride && stride->min > 1 && stride->max <= plan->copies) /* a field of a record */
        return 3;
    if (!stride || !og_expr_is_constant(stride) || stride->constant < -1 ||
        stride->constant > OG_LONGEST_SHORT_STRIDE)
        return 3 * OG_NOMINAL_LANES;
    return stride->constant == 1 || stride->constant == 0 ? 1 : 2 + (double)stride->constant;
}

/* About the instructions for each vector's worth of elements, with the lanes along `loop`. */
static double vector_cost(og_graph *graph, const og_cpu_plan *plan, og_expr_list indices,
                          const og_expr *loop)
{
    const og_kernel *kernel = plan->kernel;
    double cost = plan->cost, extent = estimate(og_loop_extent(loop));
    double row = estimate(og_iteration_count(graph->exprs, kernel->inner));
    og_each (index, indices)
        cost += access_cost(graph->exprs, plan, *index, loop) /
                ((*index)->loops & OG_INNER_LOOPS ? 1 : row);
    cost *= ceil(extent / OG_NOMINAL_LANES) * OG_NOMINAL_LANES / extent;
    if (loop->loops & OG_OUTER_LOOPS)
        return cost + 1; /* its totals are in memory */
    /* Gathering the lanes' results costs the same for a short row as for a long one. */
    return cost + 12.0 * kernel->stages.count * OG_NOMINAL_LANES / row;
}

/* Whether each step of the inner loops finds the lanes' elements where the last step's were. */
static bool is_resident(og_graph *graph, const og_cpu_plan *plan, og_expr_list indices)
{
    og_each (index, indices) {
        og_each (loop, plan->kernel->inner) {
            const og_expr *stride = og_expr_stride(graph->exprs, *index, *loop);
            bool is_near = stride && stride->min >= -1 && stride->max <= 1;
            if (!is_near && ((*index)->loops & plan->vector->loops))
                return false;
        }
    }
    return true;
}

static void choose_vector_loop(og_graph *graph, og_cpu_plan *plan)
{
    og_kernel *kernel = plan->kernel;
    og_expr_list indices = og_kernel_indices(graph->arena, kernel);
    og_expr_list choices[] = {kernel->outer, kernel->inner};
    double least = 0;
    for (int inner = 0; inner < (kernel->kind == OG_KERNEL_SCATTER ? 1 : 2); inner++) {
        og_each (loop, choices[inner]) {
            double cost = vector_cost(graph, plan, indices, *loop);
            if (!plan->vector || cost <= least) {
                least = cost;
                plan->vector = *loop;
                plan->along_rows = inner;
            }
        }
    }
    if (plan->along_rows) {
        kernel->inner = og_loops_without(graph->arena, kernel->inner, plan->vector);
        OG_PUSH(graph->arena, kernel->inner, plan->vector);
    } else if (plan->vector && is_resident(graph, plan, indices)) {
        plan->is_resident = true;
        plan->block = RESIDENT_BLOCK;
    }
}

og_expr_list og_grid_of(og_graph *graph, const og_cpu_plan *plan)
{
    og_exprs *pool = graph->exprs;
    og_expr_list grid = {0};
    og_each (row, plan->rows)
        OG_PUSH(graph->arena, grid, og_loop_extent(*row));
    if (plan->across)
        OG_PUSH(graph->arena, grid,
                og_expr_ceil_div(pool, og_loop_extent(plan->across), og_int(pool, plan->band)));
    if (plan->vector && !plan->along_rows)
        OG_PUSH(graph->arena, grid,
                og_expr_ceil_div(pool, og_loop_extent(plan->vector), og_int(pool, plan->block)));
    return grid;
}

static void choose_chunks(og_values *values, og_cpu_plan *plan)
{
    og_graph *graph = values->graph;
    og_exprs *pool = graph->exprs;
    og_kernel *kernel = plan->kernel;
    og_expr_list grid = og_grid_of(graph, plan);
    const og_expr *work = og_iteration_count(pool, kernel->inner);
    if (plan->vector && !plan->along_rows)
        work = og_expr_mul(
            pool, work, og_expr_min(pool, og_loop_extent(plan->vector), og_int(pool, plan->block)));
    const og_expr *by_work = og_expr_div(pool, work, og_int(pool, SMALLEST_CHUNK));
    const og_expr *by_tasks =
        og_expr_div(pool, og_int(pool, MOST_CHUNKS), og_expr_product(pool, grid.items, grid.count));
    if (by_work->max < 2 || by_tasks->max < 2)
        return;
    const og_expr *chunks = og_expr_min(pool, og_expr_min(pool, by_work, by_tasks),
                                        og_loop_extent(kernel->inner.items[0]));
    plan->chunks = og_expr_max(pool, chunks, og_int(pool, 1));

    /* A chunk of a scan starts from the sums of the chunks before it. */
    if (kernel->kind == OG_KERNEL_SCAN) {
        og_stage sums = {0}, scan = kernel->stages.items[0];
        og_value sum = *og_running_of(graph->arena, &scan);
        sum.kind = OG_VALUE_REDUCED;
        OG_PUSH(graph->arena, sums.reductions, og_intern_value(values, sum));
        kernel->stages.items[0] = sums;
        OG_PUSH(graph->arena, kernel->stages, scan);
    }

    /* Unchunked, a kernel needs none. */
    const og_expr *is_chunked = og_expr_less(pool, og_int(pool, 1), plan->chunks);
    const og_expr *rows = og_expr_min(pool, og_iteration_count(pool, kernel->outer),
                                      og_int(pool, (int64_t)MOST_CHUNKS * BLOCK));
    plan->scratch_cells =
        og_expr_scale(pool, og_expr_mul(pool, is_chunked, og_expr_mul(pool, plan->chunks, rows)),
                      og_reduction_count(kernel));
}

static int widest_element(og_arena *arena, const og_kernel *kernel, const og_expr *vector)
{
    int widest = 1;
    og_value_list values = og_kernel_values(arena, kernel);
    og_each (item, values) {
        const og_value *value = *item;
        bool is_data = value->kind == OG_VALUE_LOAD || og_dtype_is(value->dtype, OG_FLOATING) ||
                       (value->kind == OG_VALUE_APPLY && value->dtype != OG_BOOL);
        int bytes = is_data ? og_dtype_bytes(value->dtype) : value->kind == OG_VALUE_INDEX ? 4 : 1;
        if ((value->loops & vector->loops) && bytes > widest)
            widest = bytes;
    }
    for (int i = 0; i <= kernel->stages.count; i++)
        og_each (store, og_stage_of(kernel, i)->stores)
            if (og_dtype_bytes(store->value->dtype) > widest)
                widest = og_dtype_bytes(store->value->dtype);
    return widest;
}

static bool scatters_lanes(const og_cpu_plan *plan)
{
    return plan->kernel->kind == OG_KERNEL_SCATTER && plan->along_rows;
}

static bool has_irregular_index(og_graph *graph, const og_cpu_plan *plan)
{
    og_value_list values = og_kernel_values(graph->arena, plan->kernel);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD &&
            !og_expr_stride(graph->exprs, (*value)->index, plan->vector))
            return true;
    return false;
}

/* Independent registers hide the latency of a long chain, until they no longer fit. */
static void choose_width(og_graph *graph, og_cpu_plan *plan, const og_cpu *cpu)
{
    plan->lanes = plan->interleave = 1;
    if (!plan->vector)
        return;
    int cost = 0;
    for (int i = 0; i <= plan->kernel->stages.count; i++) {
        int stage = og_stage_cost(graph->arena, og_stage_of(plan->kernel, i));
        cost = stage > cost ? stage : cost;
    }
    plan->lanes = cpu->vector_bytes / widest_element(graph->arena, plan->kernel, plan->vector);
    plan->interleave = cost <= 400 ? 4 : 2;
    /* Copies are independent already. Code that goes lane by lane is long, and slow at edges. */
    bool is_wide = plan->copies > (plan->kernel->kind == OG_KERNEL_MAP && cost <= 40 ? 4 : 2);
    if (is_wide || scatters_lanes(plan) || has_irregular_index(graph, plan))
        plan->interleave = is_wide && cost > 100 ? 1 : 2;
    while (plan->interleave > 1 &&
           plan->lanes * plan->interleave > OG_MAX_LANES / OG_LONGEST_SHORT_STRIDE)
        plan->interleave /= 2;
    while (plan->lanes > 2 && plan->lanes / 2 >= og_loop_extent(plan->vector)->max)
        plan->lanes /= 2;
}

/* Doing an element twice is harmless unless that reads what the first time wrote. A vector of
 * random numbers must begin where one of Philox's blocks does. */
static bool may_overlap(og_graph *graph, const og_cpu_plan *plan)
{
    const og_kernel *kernel = plan->kernel;
    const og_expr *extent = og_loop_extent(plan->vector);
    int64_t last_piece =
        plan->along_rows ? extent->constant : (extent->constant - 1) % plan->block + 1;
    if (plan->across || plan->scratch_cells || !og_expr_is_constant(extent) ||
        last_piece < plan->lanes)
        return false;
    og_value_list values = og_kernel_values(graph->arena, kernel);
    og_each (item, values) {
        const og_value *value = *item;
        bool is_loaded = value->kind == OG_VALUE_LOAD && value->slot < kernel->slots.count;
        if (is_loaded ? kernel->slots.items[value->slot].written : value->op == OG_RANDOM)
            return false;
    }
    return true;
}

static bool has_records(og_graph *graph, const og_cpu_plan *plan)
{
    og_expr_list indices = og_kernel_indices(graph->arena, plan->kernel);
    og_each (index, indices) {
        const og_expr *stride = og_expr_stride(graph->exprs, *index, plan->vector);
        if (plan->copies > 1 && (!stride || stride->max > 2))
            return true;
    }
    return false;
}

/* Masks are slow for stores on some CPUs, and for strides on all. */
static og_tail choose_tail(og_graph *graph, const og_cpu_plan *plan)
{
    og_kernel_kind kind = plan->kernel->kind;
    if (!plan->vector || kind == OG_KERNEL_SCAN || (kind != OG_KERNEL_MAP && !plan->along_rows))
        return OG_TAIL_MASKED;
    if (kind == OG_KERNEL_MAP && may_overlap(graph, plan))
        return OG_TAIL_OVERLAPPED;
    if (kind == OG_KERNEL_SCATTER || has_records(graph, plan))
        return OG_TAIL_SCALAR;
    return kind == OG_KERNEL_REDUCE && may_overlap(graph, plan) ? OG_TAIL_OVERLAPPED
                                                                : OG_TAIL_MASKED;
}

og_cpu_plan og_plan_kernel(og_program *program, const og_kernel *kernel, const og_cpu *cpu)
{
    og_graph *graph = program->graph;
    og_values *values = &program->values;
    og_cpu_plan plan = {
        .kernel = og_rewrite_kernel(&(og_rewriter){.values = values}, kernel),
        .block = BLOCK,
        .copies = 1,
        .chunks = og_int(graph->exprs, 1),
    };
    og_unroll_short_loops(values, &plan);
    og_take_rows_abreast(values, &plan);
    og_narrow_choices(values, &plan);
    og_kernel_kind kind = plan.kernel->kind;
    for (int i = 0; i < plan.kernel->stages.count + !plan.kernel->stages.count; i++)
        plan.cost += og_stage_cost(graph->arena, og_stage_of(plan.kernel, i));

    og_expr_list outer = plan.kernel->outer;
    if (kind == OG_KERNEL_SCATTER && og_scatters_by_vectors(graph->arena, plan.kernel)) {
        plan.vector = plan.kernel->inner.items[0];
        plan.along_rows = true;
    } else if (kind != OG_KERNEL_MAP) {
        choose_vector_loop(graph, &plan);
    } else if (outer.count) {
        plan.vector = og_last_loop(outer);
        og_tile_transposes(values, &plan);
    }
    plan.rows = og_loops_without(graph->arena, og_loops_without(graph->arena, outer, plan.vector),
                                 plan.across);

    if (kind == OG_KERNEL_REDUCE)
        og_keep_between_stages(values, &plan);
    if (kind == OG_KERNEL_REDUCE || kind == OG_KERNEL_SCAN)
        choose_chunks(values, &plan);
    choose_width(graph, &plan, cpu);
    plan.tail = choose_tail(graph, &plan);
    plan.kernel = og_expand_math(values, plan.kernel);
    if (plan.vector && cpu->architecture == OG_X86_64 && !cpu->has_mask_registers)
        og_convert_small_integers(values, &plan);
    og_plan_prefetches(graph, &plan);
    return plan;
}
