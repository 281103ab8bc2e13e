#include "passes/schedule/gpu/gpu.h"

static void schedule_kernel(og_program *program, const og_target *target, const og_kernel *kernel,
                            og_gpu_schedule *out)
{
    og_graph *graph = program->graph;
    out->scratch_bytes = og_int(graph->exprs, 0);
    kernel = og_expand_math(&program->values, kernel);
    switch (kernel->kind) {
    case OG_KERNEL_MAP:
        if (!og_gpu_schedule_transpose(graph, kernel, out))
            og_gpu_schedule_map(graph, kernel, out);
        break;
    case OG_KERNEL_CONTRACT:
    case OG_KERNEL_REDUCE:
        if (!og_gpu_schedule_product(program, target, kernel, out))
            og_gpu_schedule_reduce(graph, kernel, out);
        break;
    case OG_KERNEL_SCAN: og_gpu_schedule_scan(graph, kernel, out); break;
    case OG_KERNEL_SCATTER: og_gpu_schedule_scatter(graph, kernel, out); break;
    case OG_KERNEL_COMPRESS:
        og_gpu_schedule_in_order(graph, kernel, out, OG_GPU_COMPRESSION);
        break;
    case OG_KERNEL_RECURRENCE:
        og_gpu_schedule_in_order(graph, kernel, out, OG_GPU_RECURRENCE);
        break;
    case OG_KERNEL_ATTENTION: og_gpu_schedule_attention(program, target, kernel, out); break;
    }
}

void og_gpu_schedule_in_order(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out,
                              og_gpu_strategy strategy)
{
    og_gpu_variant *variant =
        og_gpu_add_variant(graph, out, og_gpu_general_variant(graph, kernel), strategy);
    variant->outer = og_gpu_range_of(graph, variant, kernel->outer);
    variant->inner = og_gpu_range_of(graph, variant, kernel->inner);
    variant->blocks =
        og_expr_ceil_div(graph->exprs, variant->outer.items, og_int(graph->exprs, OG_BLOCK));
}

static og_gpu_variant *add_call(og_graph *graph, const og_step *step, og_gpu_schedule *out,
                                og_gpu_strategy strategy)
{
    const og_buffer *from = step->buffers.items[0], *to = step->buffers.items[1];
    og_kernel *kernel = OG_NEW(graph->arena, og_kernel);
    kernel->name = og_format(graph->arena, "%s_%s", graph->name, og_ops[step->node->op].name);
    OG_PUSH(graph->arena, kernel->slots, (og_slot){.dtype = from->dtype});
    OG_PUSH(graph->arena, kernel->slots, (og_slot){.dtype = to->dtype, .written = true});
    og_gpu_variant *variant = og_gpu_add_variant(
        graph, out,
        (og_gpu_variant){.kernel = kernel, .condition = og_int(graph->exprs, 1), .lanes = 1},
        strategy);
    og_shape keys = step->node->operands[0]->shape;
    variant->top.length = keys.extents[keys.rank - 1];
    return variant;
}

static void schedule_top_indices(og_graph *graph, const og_step *step, og_gpu_schedule *out)
{
    og_exprs *pool = graph->exprs;
    og_shape to = step->node->shape;
    og_gpu_variant *variant = add_call(graph, step, out, OG_GPU_TOP_INDICES);
    variant->top.count = to.extents[to.rank - 1];
    variant->blocks = og_expr_mul(pool, og_element_count(pool, (og_shape){to.rank - 1, to.extents}),
                                  og_expr_less(pool, og_int(pool, 0), variant->top.count));
    out->scratch_bytes = og_int(pool, 0);
}

static void schedule_sort(og_graph *graph, const og_step *step, og_gpu_schedule *out)
{
    og_exprs *pool = graph->exprs;
    og_gpu_variant *variant = add_call(graph, step, out, OG_GPU_SORT);
    const og_expr *count = variant->top.count = og_element_count(pool, step->node->shape);
    variant->phases = og_gpu_count_merges(pool, variant->top.length);
    variant->phase = og_expr_symbol(pool, "merge", 0, variant->phases->max);
    variant->blocks =
        og_expr_div(pool, og_expr_offset(pool, count, OG_BLOCK - 1), og_int(pool, OG_BLOCK));
    out->scratch_bytes = og_expr_mul(pool, count, og_int(pool, og_dtype_bytes(step->node->dtype)));
}

const og_gpu_schedule *og_schedule_for_gpu(og_program *program, const og_target *target,
                                           const og_step *step)
{
    og_graph *graph = program->graph;
    og_gpu_schedule *schedule = OG_NEW(graph->arena, og_gpu_schedule);
    if (step->kind == OG_STEP_CALL) {
        (step->node->op == OG_SORT ? schedule_sort : schedule_top_indices)(graph, step, schedule);
        return schedule;
    }
    const og_blas_product *blas = schedule->blas =
        og_find_blas_product(program, target, step->kernel);
    schedule_kernel(program, target, step->kernel, schedule);
    if (blas && blas->epilogue) {
        og_gpu_schedule epilogue = {0};
        schedule_kernel(program, target, blas->epilogue, &epilogue);
        schedule->epilogue = epilogue.variants;
        schedule->scratch_bytes =
            og_expr_max(graph->exprs, schedule->scratch_bytes, blas->scratch_bytes);
    }
    return schedule;
}
