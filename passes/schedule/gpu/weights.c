/* Lays a product's weights out along its depth, where they could not otherwise be copied 16 bytes
 * at a time. A convolution's come with their taps last, and bytes cannot be transposed on the way.
 */
#include "ir/eval/array.h"
#include "passes/schedule/gpu/gpu.h"

typedef struct {
    og_program *program;
    og_map kernels; /* by the old kernel and load */
    og_map weights; /* by the old buffer and the two indices */
} arranger;

/* Views a weight along those of `loops` that `index` changes with, and gives the position in that.
 * NULL unless the extents and the strides are constants, and the view is all of the weight. */
static const og_expr *view_along(og_exprs *pool, const og_tensor *weight, const og_expr *index,
                                 const og_expr_list *loops, int list_count, og_array *view)
{
    const og_expr *position = og_int(pool, 0);
    *view = (og_array){weight->dtype, .data = weight->data};
    for (const og_expr_list *list = loops; list < loops + list_count; list++)
        og_each (loop, *list) {
            const og_expr *stride = og_expr_stride(pool, index, *loop);
            const og_expr *extent = og_loop_extent(*loop);
            if (stride && og_expr_is(stride, 0))
                continue;
            if (!stride || !og_expr_is_constant(stride) || !og_expr_is_constant(extent) ||
                view->rank == OG_MAX_RANK)
                return NULL;
            index = og_expr_sub(pool, index, og_expr_mul(pool, stride, *loop));
            position = og_expr_add(pool, og_expr_mul(pool, position, extent), *loop);
            view->shape[view->rank] = extent->constant;
            view->strides[view->rank++] = stride->constant;
        }
    return og_expr_is(index, 0) && og_array_count(view) == og_tensor_count(weight) ? position
                                                                                   : NULL;
}

static bool has_slot_to_itself(og_arena *arena, const og_kernel *kernel, const og_value *load)
{
    og_access_list accesses = og_accesses(arena, kernel);
    og_each (access, accesses)
        if (access->slot == load->slot && access->load != load)
            return false;
    return true;
}

static const og_kernel *loading_from(arranger *a, const og_kernel *kernel, const og_value *load,
                                     const og_expr *position)
{
    const void *key[] = {kernel, load};
    void **known = og_map_slot(&a->kernels, (const void *)key, sizeof key);
    if (!*known) {
        og_values *values = &a->program->values;
        og_rewriter rewriter = {.values = values};
        og_rewrite_as(&rewriter, load, og_value_load(values, load->dtype, load->slot, position));
        *known = og_rewrite_kernel(&rewriter, kernel);
    }
    return *known;
}

static void arrange(arranger *a, og_step *step, const og_contraction *c, const og_value *load,
                    og_expr_list side)
{
    og_graph *graph = a->program->graph;
    og_buffer **buffer = &step->buffers.items[load->slot];
    bool can_transpose = og_dtype_bytes(load->dtype) == 2 &&
                         og_is_consecutive(graph->exprs, load->index, og_last_loop(side));
    if ((*buffer)->kind != OG_BUFFER_WEIGHT || can_transpose ||
        og_is_consecutive(graph->exprs, load->index, og_last_loop(c->k)) ||
        !(load->loops & og_last_loop(c->k)->loops) ||
        !has_slot_to_itself(graph->arena, step->kernel, load))
        return;
    og_array view;
    const og_expr *position = view_along(graph->exprs, (*buffer)->tensor, load->index,
                                         (og_expr_list[]){c->batch, side, c->k}, 3, &view);
    if (!position)
        return;
    const void *key[] = {*buffer, load->index, position};
    void **known = og_map_slot(&a->weights, (const void *)key, sizeof key);
    if (!*known) {
        og_buffer *arranged = *known =
            og_add_buffer(a->program, OG_BUFFER_WEIGHT, (*buffer)->name, load->dtype,
                          og_int(graph->exprs, og_array_count(&view)));
        arranged->tensor = og_array_tensor(graph->arena, &view);
    }
    *buffer = *known;
    step->kernel = loading_from(a, step->kernel, load, position);
}

void og_gpu_arrange_weights(og_program *program, const og_target *target)
{
    og_arena *arena = program->graph->arena;
    arranger a = {program, {.arena = arena}, {.arena = arena}};
    og_each (step, program->steps) {
        og_contraction c;
        if (step->kind != OG_STEP_KERNEL || !og_find_contraction(arena, step->kernel, &c) ||
            !c.k.count || !og_gpu_is_tiled(&c) ||
            og_find_blas_product(program, target, step->kernel))
            continue;
        for (int i = 0; i < 2; i++) {
            og_value_list values = og_values_under(arena, (i ? c.right : c.left).element);
            og_each (value, values)
                if ((*value)->kind == OG_VALUE_LOAD)
                    arrange(&a, step, &c, *value, i ? c.n : c.m);
        }
    }
}
