/* Scatters, whose results must be those of making the updates in order. */
#include "codegen/cuda/kernel.h"
#include "codegen/llvm/compat.h"

enum { HALF_KEY_BITS = 32 };

static const og_store *store_of(const og_gpu *gpu)
{
    return gpu->variant->kernel->stages.items[0].stores.items;
}

/* The updates of one outer iteration may collide, so one thread makes them, in order. */
void og_gpu_emit_ordered_scatter(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    const og_kernel *kernel = gpu->variant->kernel;
    og_gpu_range outer = gpu->variant->outer, inner = gpu->variant->inner;
    og_gpu_point column = og_gpu_locate(gpu, &outer, og_gpu_own_item(gpu));

    og_branch live = og_if(unit, column.live);
    og_gpu_enter(gpu, &column);
    og_each (stage, kernel->stages) {
        og_for updates = og_begin_for(unit, og_gpu_int(gpu, 0), og_gpu_size(gpu, inner.items), 1);
        og_gpu_point update = og_gpu_locate(gpu, &inner, updates.counter);
        og_gpu_store_if_live(gpu, &update, stage);
        og_end_for(unit, &updates);
    }
    og_emit_stores(&gpu->emitter, &kernel->last);
    og_end_if(unit, &live);
}

/* The scratch has room for the keys twice, and phases write each half in turn. */
static LLVMValueRef keys_after(og_gpu *gpu, LLVMValueRef phase)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef half = og_and(unit, phase, og_gpu_int(gpu, 1));
    return og_element(unit, unit->i64, og_gpu_scratch(gpu),
                      og_mul(unit, half, og_gpu_size(gpu, gpu->variant->inner.items)));
}

static LLVMValueRef key_at(og_unit *unit, LLVMValueRef keys, LLVMValueRef position)
{
    return og_load(unit, unit->i64, og_element(unit, unit->i64, keys, position));
}

static LLVMValueRef place_in(og_unit *unit, LLVMValueRef key)
{
    return og_shift_right(unit, key, og_i64(unit, HALF_KEY_BITS));
}

/* A key is where the update goes in the first column, and then its number. */
static void write_key(og_gpu *gpu, LLVMValueRef number)
{
    og_unit *unit = gpu->unit;
    og_gpu_point column = og_gpu_place(gpu, &gpu->variant->outer, og_gpu_int(gpu, 0));
    og_gpu_point update = og_gpu_place(gpu, &gpu->variant->inner, number);
    int scope = og_gpu_enter(gpu, &column);
    og_gpu_enter(gpu, &update);
    LLVMValueRef place =
        og_resize(unit, og_emit_index(&gpu->emitter, store_of(gpu)->index), unit->i64);
    og_close_scope(&gpu->emitter, scope);
    og_put(unit, og_element(unit, unit->i64, og_gpu_scratch(gpu), number),
           og_add(unit, LLVMBuildShl(unit->builder, place, og_i64(unit, HALF_KEY_BITS), ""),
                  og_resize(unit, number, unit->i64)));
}

/* The thread that has the first update of a place makes them all. */
static void make_sorted_updates(og_gpu *gpu, LLVMValueRef keys, LLVMValueRef item)
{
    og_unit *unit = gpu->unit;
    const og_gpu_variant *variant = gpu->variant;
    LLVMValueRef count = og_gpu_size(gpu, variant->inner.items), in_row;
    LLVMValueRef first = og_gpu_divide(gpu, item, variant->outer.items, &in_row);
    og_branch live = og_if(unit, og_below(unit, first, count));
    LLVMValueRef is_start = og_is_zero(unit, first),
                 place = place_in(unit, key_at(unit, keys, first));
    LLVMValueRef before = og_choose(unit, is_start, first, og_sub(unit, first, og_gpu_int(gpu, 1)));
    LLVMValueRef differs =
        og_compare(unit, place_in(unit, key_at(unit, keys, before)), LLVMIntNE, place);
    og_branch leads = og_if(unit, LLVMBuildOr(unit->builder, is_start, differs, ""));

    og_gpu_point column = og_gpu_place(gpu, &variant->outer, in_row);
    int scope = og_gpu_enter(gpu, &column);
    og_for run = og_begin_for(unit, first, count, 1);
    LLVMValueRef key = key_at(unit, keys, run.counter);
    og_branch ended = og_if(unit, og_compare(unit, place_in(unit, key), LLVMIntNE, place));
    LLVMBuildBr(unit->builder, run.after);
    og_end_if(unit, &ended);
    og_gpu_point update = og_gpu_place(gpu, &variant->inner, og_resize(unit, key, unit->i32));
    og_gpu_store_if_live(gpu, &update, variant->kernel->stages.items);
    og_end_for(unit, &run);
    og_close_scope(&gpu->emitter, scope);
    og_end_if(unit, &leads);
    og_end_if(unit, &live);
}

/* The first phase writes keys, the last makes the updates, and those between sort. */
void og_gpu_emit_sorted_scatter(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    const og_gpu_variant *variant = gpu->variant;
    LLVMValueRef item = og_gpu_own_item(gpu), phase = og_gpu_size(gpu, variant->phase);
    LLVMValueRef one = og_gpu_int(gpu, 1), earlier = og_sub(unit, phase, one);
    og_branch is_last = og_if(unit, og_compare(unit, og_add(unit, phase, one), LLVMIntEQ,
                                               og_gpu_size(gpu, variant->phases)));
    make_sorted_updates(gpu, keys_after(gpu, earlier), item);
    og_else(unit, &is_last);
    og_branch live = og_if(unit, og_below(unit, item, og_gpu_size(gpu, variant->inner.items)));
    og_branch is_first = og_if(unit, og_is_zero(unit, phase));
    write_key(gpu, item);
    og_else(unit, &is_first);
    og_gpu_merge(gpu, unit->i64, keys_after(gpu, earlier), keys_after(gpu, phase), earlier, item,
                 variant->inner.items);
    og_end_if(unit, &is_first);
    og_end_if(unit, &live);
    og_end_if(unit, &is_last);
}

static LLVMAtomicRMWBinOp atomic_op(const og_value *update)
{
    bool is_signed = og_dtype_is(update->dtype, OG_SIGNED);
    if (update->op == OG_MINIMUM)
        return is_signed ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin;
    if (update->op == OG_MAXIMUM)
        return is_signed ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax;
    return LLVMAtomicRMWBinOpAdd;
}

static void update_atomically(og_gpu *gpu, LLVMValueRef bins, LLVMValueRef bin, LLVMValueRef update)
{
    og_unit *unit = gpu->unit;
    LLVMBuildAtomicRMW(unit->builder, atomic_op(store_of(gpu)->value),
                       og_element(unit, LLVMTypeOf(update), bins, bin), update,
                       LLVMAtomicOrderingMonotonic, false);
}

static void make_update(og_gpu *gpu, LLVMValueRef bins, LLVMValueRef item)
{
    og_emitter *e = &gpu->emitter;
    og_gpu_point point = og_gpu_place(gpu, &gpu->variant->outer, item);
    int scope = og_gpu_enter(gpu, &point);
    LLVMValueRef update = og_emit_value(e, store_of(gpu)->value->operands[1]);
    update_atomically(gpu, bins, og_emit_index(e, store_of(gpu)->index), update);
    og_close_scope(e, scope);
}

void og_gpu_emit_atomic_scatter(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef item = og_gpu_own_item(gpu);
    og_branch live = og_if(unit, og_below(unit, item, og_gpu_size(gpu, gpu->variant->outer.items)));
    make_update(gpu, gpu->emitter.slots[store_of(gpu)->slot], item);
    og_end_if(unit, &live);
}

void og_gpu_emit_histogram(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    const og_gpu_variant *variant = gpu->variant;
    LLVMValueRef identity = og_gpu_identity(gpu, store_of(gpu)->value, 1);
    LLVMTypeRef type = LLVMTypeOf(identity);
    LLVMValueRef own = og_gpu_shared(gpu, type, 0, variant->histogram.room, og_i32(unit, 0));
    LLVMValueRef count = og_gpu_size(gpu, variant->histogram.bins);
    og_for bins = og_begin_for(unit, gpu->thread, count, OG_BLOCK);
    og_put(unit, og_element(unit, type, own, bins.counter), identity);
    og_end_for(unit, &bins);
    og_block_barrier(unit);

    LLVMValueRef share = og_gpu_int(gpu, variant->histogram.updates);
    LLVMValueRef first = og_mul(unit, gpu->block, share);
    og_for updates = og_begin_for(
        unit, og_add(unit, first, gpu->thread),
        og_least(unit, og_add(unit, first, share), og_gpu_size(gpu, variant->outer.items)),
        OG_BLOCK);
    make_update(gpu, own, updates.counter);
    og_end_for(unit, &updates);
    og_block_barrier(unit);

    bins = og_begin_for(unit, gpu->thread, count, OG_BLOCK);
    LLVMValueRef total = og_load(unit, type, og_element(unit, type, own, bins.counter));
    og_branch matters = og_if(unit, og_compare(unit, total, LLVMIntNE, identity));
    update_atomically(gpu, gpu->emitter.slots[store_of(gpu)->slot], bins.counter, total);
    og_end_if(unit, &matters);
    og_end_for(unit, &bins);
}
