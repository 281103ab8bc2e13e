/* Recognises the contractions that cuBLAS can do. */
#include "passes/schedule/gpu/gpu.h"

/* Loops that both operands take as one. */
typedef struct run {
    const og_expr *extent, *position, *strides[2];
} run;

typedef OG_LIST(run) run_list;

static bool is_matrix(const og_value *element)
{
    return element->kind == OG_VALUE_LOAD && og_dtype_is(element->dtype, OG_FLOATING) &&
           !element->index->has_opaque;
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

/* Gives each axis its run. False if they do not fit. */
static bool assign_axes(og_exprs *pool, run_list outer, run_list inner, run axes[OG_BLAS_AXES])
{
    const og_expr *zero = og_int(pool, 0);
    for (int axis = 0; axis < OG_BLAS_AXES; axis++)
        axes[axis] = (run){og_int(pool, 1), zero, {zero, zero}};
    int row = last_own_run(outer, 0), column = last_own_run(outer, 1);
    if (inner.count != 1 || column < 0)
        return false;
    axes[OG_BLAS_DEPTH] = inner.items[0];
    for (int i = outer.count - 1, spare = OG_BLAS_BATCH; i >= 0; i--) {
        int axis = i == column ? OG_BLAS_COLUMN : i == row ? OG_BLAS_ROW : spare--;
        if (axis < 0)
            return false;
        axes[axis] = outer.items[i];
    }
    return true;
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
    for (int axis = 0; axis <= OG_BLAS_COLUMN; axis++)
        position =
            og_expr_add(pool, og_expr_mul(pool, position, axes[axis].extent), axes[axis].position);
    const og_store *store = kernel->last.stores.items;
    if (kernel->last.stores.count == 1 && store->index == position &&
        (store->value == sum ||
         store->value == og_value_cast(&program->values, sum, product->dtype))) {
        product->narrows = store->value != sum;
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

const og_blas_product *og_find_blas_product(og_program *program, const og_target *target,
                                            const og_kernel *kernel)
{
    og_graph *graph = program->graph;
    og_contraction contraction;
    if (!og_find_contraction(graph->arena, kernel, &contraction))
        return NULL;
    const og_value *loads[] = {contraction.left.element, contraction.right.element};
    if (contraction.left.scale || contraction.right.scale || !is_matrix(loads[0]) ||
        !is_matrix(loads[1]) || loads[0]->dtype != loads[1]->dtype)
        return NULL;
    const og_expr *offsets[] = {loads[0]->index, loads[1]->index};
    run_list outer = {0}, inner = {0};
    run axes[OG_BLAS_AXES];
    if (!find_runs(graph, kernel->outer, offsets, &outer) ||
        !find_runs(graph, kernel->inner, offsets, &inner))
        return NULL;
    if (!assign_axes(graph->exprs, outer, inner, axes) || offsets[0]->loops || offsets[1]->loops)
        return NULL;

    og_blas_product *product = OG_NEW(graph->arena, og_blas_product);
    product->dtype = loads[0]->dtype;
    product->a = (og_blas_operand){loads[0]->slot, offsets[0], {0}};
    product->b = (og_blas_operand){loads[1]->slot, offsets[1], {0}};
    for (int axis = 0; axis < OG_BLAS_AXES; axis++) {
        product->extents[axis] = axes[axis].extent;
        product->a.strides[axis] = axes[axis].strides[0];
        product->b.strides[axis] = axes[axis].strides[1];
    }
    place_result(program, kernel, axes, product);
    /* Our tensor-core kernels do an epilogue with no second trip through memory. */
    return product->epilogue && og_gpu_has_tensor_cores(program, target, &contraction) ? NULL
                                                                                       : product;
}
