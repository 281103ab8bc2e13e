/* Compressions and recurrences, which a thread does from first to last. */
#include "codegen/cuda/kernel.h"
#include "codegen/values/recurrence.h"

void og_gpu_emit_compression(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    og_emitter *e = &gpu->emitter;
    const og_gpu_variant *variant = gpu->variant;
    const og_store *store = variant->kernel->stages.items[0].stores.items;
    const og_value *const *parts = store->value->operands;
    og_gpu_point row = og_gpu_locate(gpu, &variant->outer, og_gpu_own_item(gpu));

    og_branch live = og_if(unit, row.live);
    og_gpu_enter(gpu, &row);
    LLVMTypeRef type = og_storage_type(unit, store->value->dtype);
    LLVMValueRef first =
        og_element(unit, type, e->slots[store->slot], og_emit_index(e, store->index));
    LLVMValueRef room = og_emit_value(e, parts[OG_KEPT_ROOM]),
                 count = og_variable_of(unit, og_i64(unit, 0));
    og_for elements =
        og_begin_for(unit, og_gpu_int(gpu, 0), og_gpu_size(gpu, variant->inner.items), 1);
    int scope = og_open_scope(e);
    og_provide(e, variant->kernel->inner.items[0], elements.counter);
    /* Its faults count whether it is kept or not. */
    LLVMValueRef x =
        og_to_storage(unit, store->value->dtype, og_emit_value(e, parts[OG_KEPT_ELEMENT]));
    LLVMValueRef place = og_get(unit, count), is_kept = og_emit_value(e, parts[OG_KEPT_IF]);
    og_branch keeps = og_if(unit, og_and(unit, is_kept, og_below(unit, place, room)));
    og_put(unit, og_element(unit, type, first, place), x);
    og_set(unit, count, og_add(unit, place, og_i64(unit, 1)));
    og_end_if(unit, &keeps);
    og_close_scope(e, scope);
    og_end_for(unit, &elements);
    og_end_if(unit, &live);
}

void og_gpu_emit_recurrence(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    og_emitter *e = &gpu->emitter;
    const og_gpu_variant *variant = gpu->variant;
    og_gpu_point column = og_gpu_locate(gpu, &variant->outer, og_gpu_own_item(gpu));

    og_branch live = og_if(unit, column.live);
    og_gpu_enter(gpu, &column);
    og_state state = og_begin_state(e, variant->kernel);
    og_for trips =
        og_begin_for(unit, og_gpu_int(gpu, 0), og_gpu_size(gpu, variant->inner.items), 1);
    int scope = og_open_scope(e);
    og_provide(e, variant->kernel->inner.items[0], trips.counter);
    og_emit_trip(e, &state);
    og_close_scope(e, scope);
    og_end_for(unit, &trips);
    og_end_state(e, &state);
    og_end_if(unit, &live);
}
