/* Scatters, whose result must be that of making the updates in order. */
#include "codegen/cuda/kernel.h"

static LLVMValueRef own_item(og_gpu *gpu)
{
    return og_add(gpu->unit, og_mul(gpu->unit, gpu->block, og_gpu_int(gpu, OG_BLOCK)), gpu->thread);
}

/* The updates of one outer iteration may collide, so one thread makes them, in order. */
static void scatter_in_order(og_gpu_module *module, const og_kernel *kernel, og_gpu_variants *out)
{
    og_gpu gpu;
    og_gpu_begin(&gpu, module, og_gpu_general_variant(module->program->graph, kernel));
    og_unit *unit = gpu.unit;
    og_gpu_range outer = og_gpu_range_of(&gpu, kernel->outer),
                 inner = og_gpu_range_of(&gpu, kernel->inner);
    gpu.variant->blocks = og_expr_ceil_div(gpu.exprs, outer.items, og_int(gpu.exprs, OG_BLOCK));
    og_gpu_point column = og_gpu_locate(&gpu, &outer, own_item(&gpu));

    og_branch live = og_if(unit, column.live);
    og_gpu_enter(&gpu, &column);
    og_each (stage, kernel->stages) {
        og_for updates = og_begin_for(unit, og_gpu_int(&gpu, 0), og_gpu_size(&gpu, inner.items), 1);
        og_gpu_point update = og_gpu_locate(&gpu, &inner, updates.counter);
        og_gpu_store_if_live(&gpu, &update, stage);
        og_end_for(unit, &updates);
    }
    og_emit_stores(&gpu.emitter, &kernel->last);
    og_end_if(unit, &live);
    og_gpu_finish(&gpu, "", out);
}

/* Sums and extremes of integers come out the same in any order, and the GPU makes them atomically.
 * False for any other update. */
static bool find_atomic(const og_store *store, LLVMAtomicRMWBinOp *atomic)
{
    const og_value *value = store->value, *old = value->operands[0];
    if (value->kind != OG_VALUE_APPLY || old->kind != OG_VALUE_LOAD || old->slot != store->slot ||
        old->index != store->index || !og_dtype_is(value->dtype, OG_INTEGER) ||
        og_dtype_bytes(value->dtype) < 4)
        return false;
    bool is_signed = og_dtype_is(value->dtype, OG_SIGNED);
    if (value->op == OG_MINIMUM)
        *atomic = is_signed ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin;
    else if (value->op == OG_MAXIMUM)
        *atomic = is_signed ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax;
    else
        *atomic = LLVMAtomicRMWBinOpAdd;
    return value->op == OG_ADD || value->op == OG_MINIMUM || value->op == OG_MAXIMUM;
}

static void scatter_at_once(og_gpu_module *module, const og_kernel *kernel,
                            LLVMAtomicRMWBinOp atomic, og_gpu_variants *out)
{
    og_gpu gpu;
    og_gpu_variant variant = og_gpu_general_variant(module->program->graph, kernel);
    variant.narrow = false; /* the two nests' counts fit, but their product may not */
    og_gpu_begin(&gpu, module, variant);
    og_unit *unit = gpu.unit;
    og_expr_list loops = {0};
    OG_PUSH(unit->arena, loops, kernel->inner.items[0]);
    og_each (loop, kernel->outer)
        OG_PUSH(unit->arena, loops, *loop);
    og_gpu_range range = og_gpu_range_of(&gpu, loops);
    gpu.variant->blocks = og_expr_ceil_div(gpu.exprs, range.items, og_int(gpu.exprs, OG_BLOCK));
    og_gpu_point point = og_gpu_locate(&gpu, &range, own_item(&gpu));

    og_branch live = og_if(unit, point.live);
    og_gpu_enter(&gpu, &point);
    const og_store *store = kernel->stages.items[0].stores.items;
    LLVMValueRef update = og_emit_value(&gpu.emitter, store->value->operands[1]);
    LLVMValueRef address = og_element(unit, LLVMTypeOf(update), gpu.emitter.slots[store->slot],
                                      og_emit_index(&gpu.emitter, store->index));
    LLVMBuildAtomicRMW(unit->builder, atomic, address, update, LLVMAtomicOrderingMonotonic, false);
    og_end_if(unit, &live);
    og_gpu_finish(&gpu, "_atomic", out);
}

void og_gpu_emit_scatter(og_gpu_module *module, const og_kernel *kernel, og_gpu_variants *out)
{
    LLVMAtomicRMWBinOp atomic;
    if (find_atomic(kernel->stages.items[0].stores.items, &atomic))
        scatter_at_once(module, kernel, atomic, out);
    else
        scatter_in_order(module, kernel, out);
}
