/* Lays a weight out in panels, at compile time. */
#include "passes/schedule/cpu/pack.h"

#include <string.h>

typedef struct {
    int64_t extent, stride;
} axis;

/* The packed factor's axes in a weight, with the columns last; false unless all are constants. */
static bool axes_in_weight(const og_packing *p, axis *axes, int *count, int64_t *start)
{
    og_exprs *pool = p->program->graph->exprs;
    const og_expr *rest = p->packed->index, *columns = p->panels.columns;
    og_expr_list lists[] = {p->panels.batch, p->kernel->inner, {&columns, 1, 1}};
    *count = 0;
    for (int i = 0; i < OG_COUNT(lists); i++) {
        og_each (loop, lists[i]) {
            const og_expr *stride = og_expr_stride(pool, rest, *loop),
                          *extent = og_loop_extent(*loop);
            if (!stride || !og_expr_is_constant(stride) || !og_expr_is_constant(extent))
                return false;
            rest = og_expr_sub(pool, rest, og_expr_mul(pool, stride, *loop));
            axes[(*count)++] = (axis){extent->constant, stride->constant};
        }
    }
    *start = rest->constant;
    return og_expr_is_constant(rest);
}

static int64_t offset_of(const axis *axes, int count, int64_t position)
{
    int64_t offset = 0;
    for (int i = count - 1; i >= 0; position /= axes[i--].extent)
        offset += position % axes[i].extent * axes[i].stride;
    return offset;
}

static void copy_strided(char *to, const char *from, int64_t count, int64_t stride, size_t bytes)
{
    if (stride == 1) {
        memcpy(to, from, count * bytes);
        return;
    }
    for (int64_t i = 0; i < count; i++, to += bytes, from += stride * (int64_t)bytes) {
        if (bytes == sizeof(float)) /* which spares a call */
            memcpy(to, from, sizeof(float));
        else
            memcpy(to, from, bytes);
    }
}

const og_tensor *og_pack_weight(const og_packing *p, const og_tensor *weight)
{
    og_graph *graph = p->program->graph;
    axis axes[OG_MAX_LOOPS];
    int count, batch_axes = p->panels.batch.count;
    int64_t start;
    if (!axes_in_weight(p, axes, &count, &start))
        return NULL;
    int64_t bytes = og_dtype_bytes(weight->dtype), width = p->panels.width;
    int64_t batches = og_iteration_count(graph->exprs, p->panels.batch)->constant;
    int64_t depth = og_iteration_count(graph->exprs, p->kernel->inner)->constant;
    axis columns = axes[count - 1];
    char *to = og_alloc(graph->arena, p->size->constant, bytes);
    og_tensor *packed = OG_NEW(graph->arena, og_tensor);
    *packed = (og_tensor){weight->dtype, 1, {p->size->constant}, .data = to};
    for (int64_t batch = 0; batch < batches; batch++) {
        for (int64_t column = 0; column < columns.extent; column += width) {
            int64_t corner = start + offset_of(axes, batch_axes, batch) + column * columns.stride;
            int64_t filled = columns.extent - column < width ? columns.extent - column : width;
            for (int64_t k = 0; k < depth; k++, to += width * bytes) {
                int64_t offset = corner + offset_of(axes + batch_axes, count - 1 - batch_axes, k);
                copy_strided(to, (const char *)weight->data + offset * bytes, filled,
                             columns.stride, bytes);
            }
        }
    }
    return packed;
}
