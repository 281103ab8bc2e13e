/* Elementwise kernels, whose threads need nothing of each other. */
#include "codegen/cuda/kernel.h"

enum {
    MOST_ITEMS_PER_THREAD = 4,
    /* In instructions for each element. Costlier work hides the wait for memory by itself. */
    LIGHT_COST = 60,
    HEAVY_COST = 400,
};

static int items_per_thread(const og_gpu *gpu)
{
    const og_kernel *kernel = gpu->variant->kernel;
    int cost = og_stage_cost(gpu->unit->arena, &kernel->last);
    if (cost > HEAVY_COST || kernel->outer.count == 0)
        return 1;
    return cost <= LIGHT_COST && gpu->variant->lanes == 1 ? MOST_ITEMS_PER_THREAD : 2;
}

/* Neighbouring threads take neighbouring items, so that a warp's accesses coalesce. */
static void emit_map(og_gpu_module *module, og_gpu_variant variant, og_gpu_variants *out)
{
    og_gpu gpu;
    og_gpu_begin(&gpu, module, variant);
    og_unit *unit = gpu.unit;
    const og_stage *stage = &variant.kernel->last;
    og_gpu_range range = og_gpu_range_of(&gpu, variant.kernel->outer);
    int count = items_per_thread(&gpu);
    gpu.variant->blocks =
        og_expr_ceil_div(gpu.exprs, range.items, og_int(gpu.exprs, count * OG_BLOCK));

    og_gpu_point points[MOST_ITEMS_PER_THREAD];
    LLVMValueRef first =
        og_add(unit, og_mul(unit, gpu.block, og_gpu_int(&gpu, count * OG_BLOCK)), gpu.thread);
    for (int i = 0; i < count; i++)
        points[i] =
            og_gpu_locate(&gpu, &range, og_add(unit, first, og_gpu_int(&gpu, i * OG_BLOCK)));
    og_gpu_fetch(&gpu, points, count, og_gpu_plain_loads(unit->arena, stage, OG_OUTER_LOOPS));
    for (int i = 0; i < count; i++)
        og_gpu_store_if_live(&gpu, &points[i], stage);
    og_gpu_finish(&gpu, "", out);
}

void og_gpu_emit_map(og_gpu_module *module, const og_kernel *kernel, og_gpu_variants *out)
{
    og_graph *graph = module->program->graph;
    og_gpu_variant fast = og_gpu_fast_variant(graph, kernel, og_last_loop(kernel->outer), true);
    emit_map(module, fast, out);
    if (og_gpu_always_applies(graph, &fast))
        return;
    og_gpu_variant general = og_gpu_general_variant(graph, kernel);
    if (fast.leaves_rest)
        general.first = og_expr_symbol(module->exprs, "first", 0, INT64_MAX);
    emit_map(module, general, out);
}
