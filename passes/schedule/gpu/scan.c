/* Chooses how many threads and blocks share each row of a running sum. */
#include "passes/schedule/gpu/gpu.h"

enum {
    /* With this many columns, a thread for each fills the GPU and reads them side by side. */
    MANY_COLUMNS = 4096,
    SHORTEST_PART = 8192,
    MOST_PARTS = 256,
    MOST_PLAIN_STEPS = 64,
};

/* A long row is split into parts. Phase 0 sums each, and phase 1 starts each from those before. */
static const og_expr *count_parts(og_exprs *pool, const og_kernel *kernel)
{
    const og_expr *by_length =
        og_expr_div(pool, og_iteration_count(pool, kernel->inner), og_int(pool, SHORTEST_PART));
    const og_expr *by_rows =
        og_expr_div(pool, og_int(pool, MOST_PARTS), og_iteration_count(pool, kernel->outer));
    return og_expr_max(pool, og_expr_min(pool, by_length, by_rows), og_int(pool, 1));
}

void og_gpu_schedule_scan(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out)
{
    og_exprs *pool = graph->exprs;
    og_gpu_variant *variant =
        og_gpu_add_variant(graph, out, og_gpu_general_variant(graph, kernel), OG_GPU_SCAN);
    variant->outer = og_gpu_range_of(graph, variant, kernel->outer);
    variant->inner = og_gpu_range_of(graph, variant, kernel->inner);
    og_gpu_rows *rows = &variant->rows;
    *rows = (og_gpu_rows){.columns = og_gpu_reads_columns(graph, kernel)};

    const og_expr *shared = variant->inner.items, *parts = count_parts(pool, kernel);
    if (rows->columns)
        shared = og_expr_mul(pool, shared,
                             og_expr_less(pool, variant->outer.items, og_int(pool, MANY_COLUMNS)));
    rows->group = og_gpu_threads_for(graph, variant, og_gpu_name(graph, variant, shared), 1);
    rows->groups =
        og_gpu_name(graph, variant, og_expr_div(pool, og_int(pool, OG_BLOCK), rows->group.value));
    rows->parts = rows->spread = og_gpu_name(graph, variant, parts);
    variant->blocks =
        og_expr_mul(pool, og_expr_ceil_div(pool, variant->outer.items, rows->groups), rows->parts);
    rows->sums_in_f64 = variant->inner.items->max > MOST_PLAIN_STEPS;
    if (parts->max > 1) {
        variant->phase = og_expr_symbol(pool, "phase", 0, 1);
        variant->phases = og_expr_min(pool, parts, og_int(pool, 2));
    }
    out->scratch_bytes = og_expr_scale(pool, og_expr_less(pool, og_int(pool, 1), parts),
                                       (int64_t)MOST_PARTS * OG_GPU_PARTIAL_BYTES);
}
