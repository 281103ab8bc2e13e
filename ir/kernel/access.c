#include "ir/kernel/access.h"

og_access_list og_accesses(og_arena *arena, const og_kernel *kernel)
{
    og_access_list accesses = {0};
    og_value_list values = og_kernel_values(arena, kernel);
    og_each (item, values) {
        const og_value *load = *item;
        if (load->kind == OG_VALUE_LOAD)
            OG_PUSH(arena, accesses, (og_access){load->slot, load->dtype, load->index, load});
    }
    for (int i = 0; i <= kernel->stages.count; i++)
        og_each (store, og_stage_of(kernel, i)->stores)
            OG_PUSH(arena, accesses,
                    (og_access){store->slot, store->value->dtype, store->index, NULL});
    return accesses;
}

og_value_list og_plain_loads(og_arena *arena, const og_stage *stage, og_loop_set loops)
{
    og_value_list values = og_unguarded_values(arena, stage), loads = {0};
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD && ((*value)->loops & loops) &&
            !(*value)->index->has_opaque)
            OG_PUSH(arena, loads, *value);
    return loads;
}

og_expr_list og_magnitudes(og_graph *graph, const og_kernel *kernel)
{
    og_expr_list magnitudes = og_kernel_indices(graph->arena, kernel);
    og_expr_list nests[] = {kernel->outer, kernel->inner};
    for (int i = 0; i < OG_COUNT(nests); i++) {
        OG_PUSH(graph->arena, magnitudes, og_iteration_count(graph->exprs, nests[i]));
        og_each (loop, nests[i])
            OG_PUSH(graph->arena, magnitudes, og_loop_extent(*loop));
    }
    return magnitudes;
}

bool og_fits_32_bits(const og_expr *index)
{
    return index->min >= INT32_MIN && index->max <= INT32_MAX;
}

bool og_is_narrow_index(const og_value *value)
{
    if (value->kind == OG_VALUE_CONSTANT && value->dtype == OG_I64)
        return (int64_t)value->bits == (int32_t)value->bits;
    return value->kind == OG_VALUE_INDEX && value->dtype == OG_I64 && og_fits_32_bits(value->index);
}
