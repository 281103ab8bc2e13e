#include "codegen/cuda/blas.h"

/* Loops that both operands take as one. */
typedef struct run {
    const og_expr *extent, *position, *strides[2];
} run;

typedef OG_LIST(run) run_list;

/* The load that a factor is, or that it widens from f16 or bf16; else NULL. */
static const og_value *load_of(const og_value *factor)
{
    if (factor->kind == OG_VALUE_APPLY && factor->op == OG_CAST && factor->dtype == OG_F32 &&
        og_compute_dtype(factor->operands[0]->dtype) == OG_F32)
        factor = factor->operands[0];
    return factor->kind == OG_VALUE_LOAD && og_dtype_is(factor->dtype, OG_FLOATING) &&
                   !factor->index->has_opaque
               ? factor
               : NULL;
}

/* False if an index is not linear in the loops. Takes their terms out of `offsets`. */
static bool find_runs(og_graph *graph, og_expr_list loops, const og_expr *offsets[2],
                      run_list *runs)
{
    og_exprs *pool = graph->exprs;
    og_each (loop, loops) {
        run next = {og_loop_extent(*loop), *loop, {0}};
        run *last = runs->count ? &runs->items[runs->count - 1] : NULL;
        for (int i = 0; i < 2; i++) {
            next.strides[i] = og_expr_stride(pool, offsets[i], *loop);
            if (!next.strides[i] || next.strides[i]->loops)
                return false;
            offsets[i] = og_expr_sub(pool, offsets[i], og_expr_mul(pool, next.strides[i], *loop));
            if (last && last->strides[i] != og_expr_mul(pool, next.strides[i], next.extent))
                last = NULL;
        }
        if (last) {
            next.position =
                og_expr_add(pool, og_expr_mul(pool, last->position, next.extent), *loop);
            next.extent = og_expr_mul(pool, last->extent, next.extent);
            runs->count--;
        }
        OG_PUSH(graph->arena, *runs, next);
    }
    return true;
}

/* The last run that operand `which` has to itself, or -1. */
static int last_own_run(run_list runs, int which)
{
    int i = runs.count - 1;
    while (i >= 0 && (og_expr_is(runs.items[i].strides[which], 0) ||
                      !og_expr_is(runs.items[i].strides[!which], 0)))
        i--;
    return i;
}

/* Gives each axis its run, and says which operand is `b`: the one with the later loop, since the
 * result runs along its columns. -1 if the runs do not fit. */
static int assign_axes(og_exprs *pool, run_list outer, run_list inner, run axes[OG_CUDA_AXES])
{
    const og_expr *zero = og_int(pool, 0);
    for (int axis = 0; axis < OG_CUDA_AXES; axis++)
        axes[axis] = (run){og_int(pool, 1), zero, {zero, zero}};
    int own[] = {last_own_run(outer, 0), last_own_run(outer, 1)}, b = own[1] > own[0];
    if (inner.count != 1 || own[b] < 0)
        return -1;
    axes[OG_CUDA_DEPTH] = inner.items[0];
    for (int i = outer.count - 1, spare = OG_CUDA_BATCH; i >= 0; i--) {
        int axis = i == own[b] ? OG_CUDA_COLUMN : i == own[!b] ? OG_CUDA_ROW : spare--;
        if (axis < 0)
            return -1;
        axes[axis] = outer.items[i];
    }
    return b;
}

static const og_value *replace_sum(void *load, const og_value *value)
{
    return value->kind == OG_VALUE_REDUCED ? load : value;
}

static void place_result(og_program *program, const og_kernel *kernel, const run *axes,
                         og_blas_product *product)
{
    og_exprs *pool = program->graph->exprs;
    const og_value *sum = kernel->stages.items->reductions.items[0];
    const og_expr *position = og_int(pool, 0);
    for (int axis = 0; axis <= OG_CUDA_COLUMN; axis++)
        position =
            og_expr_add(pool, og_expr_mul(pool, position, axes[axis].extent), axes[axis].position);
    const og_store *store = kernel->last.stores.items;
    if (kernel->last.stores.count == 1 && store->value == sum && store->index == position) {
        product->c_slot = store->slot;
        product->scratch_bytes = og_int(pool, 0);
        return;
    }

    product->c_slot = kernel->slots.count;
    product->scratch_bytes =
        og_expr_scale(pool, og_iteration_count(pool, kernel->outer), og_dtype_bytes(sum->dtype));
    const og_value *load = og_value_load(&program->values, sum->dtype, product->c_slot, position);
    og_kernel *map = og_rewrite_kernel(
        &(og_rewriter){.values = &program->values, .value = replace_sum, .state = (void *)load},
        kernel);
    map->kind = OG_KERNEL_MAP;
    map->name = og_format(program->graph->arena, "%s_epilogue", kernel->name);
    map->stages.count = map->inner.count = 0;
    OG_PUSH(program->graph->arena, map->slots, (og_slot){.dtype = sum->dtype});
    product->epilogue = map;
}

const og_blas_product *og_find_blas_product(og_program *program, const og_kernel *kernel)
{
    og_graph *graph = program->graph;
    const og_value *multiplication = og_gpu_product_of(kernel);
    if (!multiplication)
        return NULL;
    const og_value *loads[] = {load_of(multiplication->operands[0]),
                               load_of(multiplication->operands[1])};
    if (!loads[0] || !loads[1] || loads[0]->dtype != loads[1]->dtype)
        return NULL;
    const og_expr *offsets[] = {loads[0]->index, loads[1]->index};
    run_list outer = {0}, inner = {0};
    run axes[OG_CUDA_AXES];
    if (!find_runs(graph, kernel->outer, offsets, &outer) ||
        !find_runs(graph, kernel->inner, offsets, &inner))
        return NULL;
    int b = assign_axes(graph->exprs, outer, inner, axes);
    if (b < 0 || offsets[0]->loops || offsets[1]->loops)
        return NULL;

    og_blas_product *product = OG_NEW(graph->arena, og_blas_product);
    product->dtype = loads[0]->dtype;
    product->a = (og_blas_operand){loads[!b]->slot, offsets[!b], {0}};
    product->b = (og_blas_operand){loads[b]->slot, offsets[b], {0}};
    for (int axis = 0; axis < OG_CUDA_AXES; axis++) {
        product->extents[axis] = axes[axis].extent;
        product->a.strides[axis] = axes[axis].strides[!b];
        product->b.strides[axis] = axes[axis].strides[b];
    }
    place_result(program, kernel, axes, product);
    return product;
}
