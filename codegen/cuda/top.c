/* Selects the greatest keys of each row. */
#include "codegen/cuda/kernel.h"

/* A key and its position. Greater keys come first, and equal ones in order. */
typedef struct candidate {
    LLVMValueRef key, position;
} candidate;

static LLVMValueRef comes_before(og_unit *unit, candidate a, candidate b)
{
    LLVMValueRef tied = og_compare(unit, a.key, LLVMIntEQ, b.key);
    LLVMValueRef earlier = og_below(unit, a.position, b.position);
    return og_choose(unit, tied, earlier, og_compare(unit, a.key, LLVMIntUGT, b.key));
}

static candidate new_candidate(og_unit *unit, int64_t key, int64_t position)
{
    candidate variables = {og_variable(unit, unit->i64), NULL};
    variables.position = og_variable(unit, unit->i64);
    og_set(unit, variables.key, og_i64(unit, key));
    og_set(unit, variables.position, og_i64(unit, position));
    return variables;
}

static candidate get_candidate(og_unit *unit, candidate variables)
{
    LLVMValueRef key = og_get(unit, variables.key);
    return (candidate){key, og_get(unit, variables.position)};
}

/* The first in the row of those that come after `previous`. */
static candidate find_next(og_gpu *gpu, LLVMValueRef keys, LLVMValueRef length, candidate previous)
{
    og_unit *unit = gpu->unit;
    candidate best = new_candidate(unit, 0, INT64_MAX);
    og_for loop = og_begin_for(unit, gpu->thread, length, OG_BLOCK);
    candidate next = {og_load(unit, unit->i64, og_element(unit, unit->i64, keys, loop.counter)),
                      loop.counter};
    LLVMValueRef unchosen = comes_before(unit, previous, next);
    og_branch better =
        og_if(unit, og_and(unit, unchosen, comes_before(unit, next, get_candidate(unit, best))));
    og_set(unit, best.key, next.key);
    og_set(unit, best.position, next.position);
    og_end_if(unit, &better);
    og_end_for(unit, &loop);

    candidate own = get_candidate(unit, best);
    LLVMValueRef everyone = og_i64(unit, OG_BLOCK - 1);
    LLVMValueRef key =
        og_gpu_combine(gpu, &(og_value){.op = OG_MAXIMUM, .dtype = OG_U64}, own.key, everyone);
    LLVMValueRef position = og_choose(unit, og_compare(unit, own.key, LLVMIntEQ, key), own.position,
                                      og_i64(unit, INT64_MAX));
    return (candidate){key, og_gpu_combine(gpu, &(og_value){.op = OG_MINIMUM, .dtype = OG_I64},
                                           position, everyone)};
}

void og_gpu_emit_top_indices(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef length = og_gpu_size(gpu, gpu->variant->top.length);
    LLVMValueRef k = og_gpu_size(gpu, gpu->variant->top.count);
    LLVMValueRef keys =
        og_element(unit, unit->i64, gpu->emitter.slots[0], og_mul(unit, gpu->block, length));
    LLVMValueRef indices =
        og_element(unit, unit->i64, gpu->emitter.slots[1], og_mul(unit, gpu->block, k));
    candidate previous = new_candidate(unit, -1, -1);
    og_for ranks = og_begin_for(unit, og_i64(unit, 0), k, 1);
    candidate next = find_next(gpu, keys, length, get_candidate(unit, previous));
    og_set(unit, previous.key, next.key);
    og_set(unit, previous.position, next.position);
    og_branch leader = og_if(unit, og_is_zero(unit, gpu->thread));
    og_put(unit, og_element(unit, unit->i64, indices, ranks.counter), next.position);
    og_end_if(unit, &leader);
    og_end_for(unit, &ranks);
}
