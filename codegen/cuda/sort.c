/* One round of a merge sort. A key's new place is its place in its own run, plus the number of keys
 * in the other run that come before it. */
#include "codegen/cuda/kernel.h"

/* Rounds write the output and the scratch in turn, and the last writes the output. */
static LLVMValueRef written_in(og_gpu *gpu, LLVMValueRef round)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef left = og_sub(unit, og_gpu_size(gpu, gpu->variant->phases), round);
    return og_choose(unit, og_is_zero(unit, og_and(unit, left, og_i64(unit, 1))),
                     og_gpu_scratch(gpu), gpu->emitter.slots[1]);
}

/* How many of a sorted run's `length` keys, at most 2^round, are below `key`, or if `ties` equal.
 */
static LLVMValueRef count_before(og_unit *unit, LLVMValueRef run, LLVMValueRef length,
                                 LLVMValueRef round, LLVMValueRef key, LLVMValueRef ties)
{
    LLVMTypeRef type = LLVMTypeOf(key);
    LLVMValueRef zero = LLVMConstNull(LLVMTypeOf(round)), one = og_integer(LLVMTypeOf(round), 1);
    LLVMValueRef count = og_variable_of(unit, zero);
    og_for halvings = og_begin_for(unit, zero, og_add(unit, round, one), 1);
    LLVMValueRef step = LLVMBuildShl(unit->builder, one, og_sub(unit, round, halvings.counter), "");
    LLVMValueRef more = og_add(unit, og_get(unit, count), step), last = og_sub(unit, more, one);
    og_branch exists = og_if(unit, og_below(unit, last, length));
    LLVMValueRef other = og_load(unit, type, og_element(unit, type, run, last));
    LLVMValueRef is_before = og_choose(unit, ties, og_compare(unit, other, LLVMIntULE, key),
                                       og_compare(unit, other, LLVMIntULT, key));
    og_set(unit, count, og_choose(unit, is_before, more, og_get(unit, count)));
    og_end_if(unit, &exists);
    og_end_for(unit, &halvings);
    return og_get(unit, count);
}

void og_gpu_merge(og_gpu *gpu, LLVMTypeRef type, LLVMValueRef from, LLVMValueRef to,
                  LLVMValueRef round, LLVMValueRef item, const og_expr *length)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef at;
    og_gpu_divide(gpu, item, length, &at);
    LLVMValueRef row = og_sub(unit, item, at);
    LLVMValueRef key = og_load(unit, type, og_element(unit, type, from, item));

    LLVMValueRef width = LLVMBuildShl(unit->builder, og_gpu_int(gpu, 1), round, "");
    LLVMValueRef own = og_and(unit, at, LLVMBuildNeg(unit->builder, width, ""));
    LLVMValueRef other = LLVMBuildXor(unit->builder, own, width, "");
    LLVMValueRef rest = og_sub(unit, og_gpu_size(gpu, length), other);
    LLVMValueRef before =
        count_before(unit, og_element(unit, type, from, og_add(unit, row, other)),
                     og_least(unit, width, rest), round, key, og_below(unit, other, own));
    LLVMValueRef place = og_add(unit, og_sub(unit, item, og_and(unit, at, width)), before);
    og_put(unit, og_element(unit, type, to, place), key);
}

void og_gpu_emit_sort(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    const og_gpu_variant *variant = gpu->variant;
    LLVMValueRef item = og_gpu_own_item(gpu), round = og_gpu_size(gpu, variant->phase);
    og_branch live = og_if(unit, og_below(unit, item, og_gpu_size(gpu, variant->top.count)));
    LLVMValueRef from = og_choose(unit, og_is_zero(unit, round), gpu->emitter.slots[0],
                                  written_in(gpu, og_sub(unit, round, og_i64(unit, 1))));
    og_gpu_merge(gpu, og_storage_type(unit, variant->kernel->slots.items[0].dtype), from,
                 written_in(gpu, round), round, item, variant->top.length);
    og_end_if(unit, &live);
}
