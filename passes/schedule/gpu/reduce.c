/* Chooses how many threads and blocks share each row of a reduction. */
#include "passes/schedule/gpu/gpu.h"

enum {
    ITEMS_IN_A_LOOP = 4, /* enough loads in flight to hide the wait for memory */
    HELD_ITEMS = 2,      /* before a held row is given more threads */
    ROWS_PER_MEMBER = 8, /* of a column, before it is given more threads */
    MOST_COST_IN_HAND = 2400,
    /* Parts are no shorter than this, and only so many as to make about 1,024 blocks. */
    SHORTEST_PART = 8192,
    SHORTEST_COLUMN_PART = 128,
    MOST_PARTS = 1024,
    MOST_PLAIN_STEPS = 64, /* of one thread, before an f32 sum drifts by a part in a million */
    MOST_COLUMN_PARTS_IN_ALL = 1 << 17,
};

static const og_expr *count_parts(og_graph *graph, const og_kernel *kernel)
{
    og_exprs *pool = graph->exprs;
    const og_expr *rows = og_iteration_count(pool, kernel->outer);
    const og_expr *length = og_iteration_count(pool, kernel->inner);
    bool columns = og_gpu_reads_columns(graph, kernel);
    const og_expr *by_length =
        og_expr_div(pool, length, og_int(pool, columns ? SHORTEST_COLUMN_PART : SHORTEST_PART));
    const og_expr *by_rows =
        og_expr_div(pool, og_int(pool, columns ? MOST_COLUMN_PARTS_IN_ALL : MOST_PARTS), rows);
    const og_expr *parts =
        og_expr_min(pool, og_expr_min(pool, by_length, by_rows), og_int(pool, MOST_PARTS));
    if (columns)
        parts = og_expr_min(
            pool, parts,
            og_expr_div(pool, og_expr_mul(pool, rows, length), og_int(pool, SHORTEST_PART)));
    return og_expr_max(pool, parts, og_int(pool, 1));
}

static const og_expr *scratch_bytes(og_graph *graph, const og_kernel *kernel)
{
    og_exprs *pool = graph->exprs;
    const og_expr *parts = count_parts(graph, kernel);
    const og_expr *partials = og_expr_mul(pool, parts, og_iteration_count(pool, kernel->outer));
    partials = og_expr_mul(pool, partials, og_expr_less(pool, og_int(pool, 1), parts));
    return og_expr_scale(pool, partials,
                         (int64_t)og_reduction_count(kernel) * OG_GPU_PARTIAL_BYTES);
}

/* Enough members for the length, but a warp of groups side by side, if there are that many. */
static og_gpu_power column_group(og_graph *graph, og_gpu_variant *variant)
{
    og_exprs *pool = graph->exprs;
    og_gpu_power wanted = og_gpu_threads_for(graph, variant, variant->inner.items, ROWS_PER_MEMBER);
    og_gpu_power width = og_gpu_threads_for(
        graph, variant, og_expr_min(pool, variant->outer.items, og_int(pool, OG_WARP)), 1);
    const og_expr *value =
        og_expr_min(pool, wanted.value, og_expr_div(pool, og_int(pool, OG_BLOCK), width.value));
    const og_expr *log =
        og_expr_min(pool, wanted.log, og_expr_sub(pool, og_int(pool, OG_LOG_BLOCK), width.log));
    value = og_gpu_name(graph, variant, value);
    return (og_gpu_power){value, og_gpu_name(graph, variant, log)};
}

/* Split rows take a launch for each stage, and one more if the last has stores. */
static void choose_phases(og_graph *graph, og_gpu_variant *variant)
{
    og_exprs *pool = graph->exprs;
    const og_kernel *kernel = variant->kernel;
    const og_expr *one = og_int(pool, 1);
    int stages = kernel->stages.count;
    variant->phase = og_expr_symbol(pool, "phase", 0, stages);
    variant->phases = og_expr_select(pool, og_expr_less(pool, one, count_parts(graph, kernel)),
                                     og_int(pool, stages + (kernel->last.stores.count > 0)), one);
    variant->rows.spread =
        og_gpu_name(graph, variant,
                    og_expr_select(pool, og_expr_less(pool, variant->phase, og_int(pool, stages)),
                                   variant->rows.parts, one));
}

/* As many as the kernel's size allows, up to `most`. */
static int affordable_items(og_arena *arena, const og_gpu_variant *variant, int most)
{
    int cost = og_kernel_values(arena, variant->kernel).count * variant->lanes;
    while (most > 1 && most * cost > MOST_COST_IN_HAND)
        most /= 2;
    return most;
}

/* With `held_items`, the variant's condition must promise that they cover a row. */
static void add_variant(og_graph *graph, og_gpu_variant base, int held_items, og_gpu_schedule *out)
{
    og_exprs *pool = graph->exprs;
    const og_kernel *kernel = base.kernel;
    og_gpu_variant *variant = og_gpu_add_variant(graph, out, base, OG_GPU_REDUCE);
    og_gpu_rows *rows = &variant->rows;
    *rows = (og_gpu_rows){og_gpu_reads_columns(graph, kernel), .held = held_items > 0};
    variant->outer = og_gpu_range_of(graph, variant, kernel->outer);
    variant->inner = og_gpu_range_of(graph, variant, kernel->inner);
    rows->parts = rows->spread =
        rows->held ? og_int(pool, 1) : og_gpu_name(graph, variant, count_parts(graph, kernel));

    const og_expr *length = variant->inner.items;
    int items = rows->held ? held_items : affordable_items(graph->arena, variant, ITEMS_IN_A_LOOP);
    variant->items_per_thread = length->max > 0 && length->max < items ? (int)length->max : items;
    rows->group = rows->columns
                      ? column_group(graph, variant)
                      : og_gpu_threads_for(graph, variant, length, variant->items_per_thread);
    rows->sums_in_f64 = !rows->held && length->max / MOST_PLAIN_STEPS > rows->group.value->min;
    if (rows->parts->max > 1)
        choose_phases(graph, variant);
    rows->groups =
        og_gpu_name(graph, variant, og_expr_div(pool, og_int(pool, OG_BLOCK), rows->group.value));
    variant->blocks =
        og_expr_mul(pool, og_expr_ceil_div(pool, variant->outer.items, rows->groups), rows->spread);
}

/* Adds a variant that holds its row, if that could pay. Says whether it replaces `base`. */
static bool add_held_variant(og_graph *graph, og_gpu_variant base, og_gpu_schedule *out)
{
    og_exprs *pool = graph->exprs;
    const og_kernel *kernel = base.kernel;
    /* Threads past the end compute too, and must not report what they find. */
    if (kernel->stages.count < 2 || kernel->faults || og_gpu_reads_columns(graph, kernel))
        return false;
    const og_expr *length =
        og_expr_div(pool, og_iteration_count(pool, kernel->inner), og_int(pool, base.lanes));
    int items = og_expr_is_constant(length) ? HELD_ITEMS : ITEMS_IN_A_LOOP;
    while (items < OG_GPU_MOST_ITEMS && length->min > (int64_t)items * OG_BLOCK)
        items *= 2;
    items = affordable_items(graph->arena, &base, items);
    const og_expr *fits =
        og_expr_min(pool, og_expr_less(pool, og_int(pool, 0), length),
                    og_expr_at_most(pool, length, og_int(pool, (int64_t)items * OG_BLOCK)));
    if (fits->max == 0)
        return false;
    base.condition = og_expr_min(pool, base.condition, fits);
    add_variant(graph, base, items, out);
    return fits->min > 0;
}

void og_gpu_schedule_reduce(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out)
{
    const og_expr *loop =
        og_last_loop(og_gpu_reads_columns(graph, kernel) ? kernel->outer : kernel->inner);
    og_gpu_variant fast = og_gpu_fast_variant(graph, kernel, loop, false);
    if (!add_held_variant(graph, fast, out))
        add_variant(graph, fast, 0, out);
    if (!og_gpu_always_applies(graph, &fast))
        add_variant(graph, og_gpu_general_variant(graph, kernel), 0, out);
    out->scratch_bytes = scratch_bytes(graph, kernel);
}
