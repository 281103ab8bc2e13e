/* Threads working together: by shuffles within a warp, and by shared memory between warps. */
#include "codegen/cuda/kernel.h"

#include "codegen/llvm/compat.h"

#include <string.h>

LLVMValueRef og_gpu_shared(og_gpu *gpu, LLVMTypeRef type, int64_t offset, int64_t count,
                           LLVMValueRef index)
{
    og_unit *unit = gpu->unit;
    if (!gpu->shared) /* og_gpu_finish gives it its size */
        gpu->shared = LLVMAddGlobalInAddressSpace(unit->module, unit->i8, "", OG_GPU_SHARED_SPACE);
    int64_t end = offset + count * og_lane_bytes(type) * og_lane_count(type);
    gpu->shared_bytes = end > gpu->shared_bytes ? end : gpu->shared_bytes;
    return og_element(unit, type, og_element(unit, unit->i8, gpu->shared, og_i64(unit, offset)),
                      index);
}

LLVMValueRef og_gpu_shared_offset(og_gpu *gpu, LLVMValueRef address)
{
    return LLVMBuildPtrToInt(gpu->unit->builder, address, gpu->unit->i32, "");
}

LLVMValueRef og_gpu_instruction(og_gpu *gpu, LLVMTypeRef result, const char *text,
                                const char *constraints, LLVMValueRef *operands, int count)
{
    og_unit *unit = gpu->unit;
    LLVMTypeRef *types = OG_ARRAY(unit->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        types[i] = LLVMTypeOf(operands[i]);
    LLVMTypeRef type = LLVMFunctionType(result, types, (unsigned)count, false);
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints),
                                         true, false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef call = LLVMBuildCall2(unit->builder, type, code, operands, (unsigned)count, "");
    og_add_attribute(unit, call, (unsigned)LLVMAttributeFunctionIndex, "convergent");
    return call;
}

void og_gpu_statement(og_gpu *gpu, const char *text)
{
    og_gpu_instruction(gpu, gpu->unit->void_type, text, "~{memory}", NULL, 0);
}

static LLVMValueRef shuffle_word(og_gpu *gpu, const char *how, LLVMValueRef value,
                                 LLVMValueRef lane)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef word = og_resize(unit, value, unit->i32), farthest = og_i32(unit, OG_WARP - 1);
    LLVMValueRef arguments[] = {og_i32(unit, -1), word, og_resize(unit, lane, unit->i32), farthest};
    const char *name = og_format(unit->arena, "llvm.nvvm.shfl.sync.%s.i32", how);
    return og_resize(unit, og_call_intrinsic(unit, name, NULL, 0, arguments, 4), LLVMTypeOf(value));
}

static LLVMValueRef shuffle_scalar(og_gpu *gpu, const char *how, LLVMValueRef value,
                                   LLVMValueRef lane)
{
    og_unit *unit = gpu->unit;
    LLVMBuilderRef builder = unit->builder;
    LLVMTypeRef type = LLVMTypeOf(value);
    LLVMTypeRef integer = type == unit->f64 ? unit->i64 : type == unit->f32 ? unit->i32 : type;
    LLVMValueRef bits = LLVMBuildBitCast(builder, value, integer, "");
    LLVMValueRef moved = shuffle_word(gpu, how, bits, lane);
    if (integer == unit->i64) {
        LLVMValueRef high =
            shuffle_word(gpu, how, og_shift_right(unit, bits, og_i64(unit, 32)), lane);
        moved = LLVMBuildOr(builder, moved, LLVMBuildShl(builder, high, og_i64(unit, 32), ""), "");
    }
    return LLVMBuildBitCast(builder, moved, type, "");
}

LLVMValueRef og_gpu_shuffle(og_gpu *gpu, const char *how, LLVMValueRef value, LLVMValueRef lane)
{
    og_unit *unit = gpu->unit;
    int lanes = og_lane_count(LLVMTypeOf(value));
    if (lanes == 1)
        return shuffle_scalar(gpu, how, value, lane);
    for (int i = 0; i < lanes; i++) {
        LLVMValueRef own = LLVMBuildExtractElement(unit->builder, value, og_i64(unit, i), "");
        value = LLVMBuildInsertElement(unit->builder, value, shuffle_scalar(gpu, how, own, lane),
                                       og_i64(unit, i), "");
    }
    return value;
}

LLVMValueRef og_gpu_identity(og_gpu *gpu, const og_value *reduced, int lanes)
{
    return og_splat(gpu->unit, og_emit_scalar(gpu->unit, og_identity(reduced->op, reduced->dtype)),
                    lanes);
}

static og_branch if_members_span(og_gpu *gpu, LLVMValueRef members, int64_t bits)
{
    og_unit *unit = gpu->unit;
    return og_if(
        unit, LLVMBuildIsNotNull(unit->builder, og_and(unit, members, og_gpu_int(gpu, bits)), ""));
}

/* Every thread adds in the same order, so that all get the same bits. */
static LLVMValueRef combine_warps(og_gpu *gpu, const og_value *reduced, LLVMValueRef value,
                                  LLVMValueRef members)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef stored = og_to_storage(unit, reduced->dtype, value);
    LLVMTypeRef type = LLVMTypeOf(stored);
    og_put(unit, og_gpu_shared(gpu, type, 0, OG_BLOCK, gpu->thread), stored);
    og_block_barrier(unit);
    LLVMValueRef lane = og_and(unit, gpu->thread, og_gpu_int(gpu, OG_WARP - 1));
    LLVMValueRef group_bits = LLVMBuildNot(unit->builder, members, "");
    LLVMValueRef total = og_gpu_identity(gpu, reduced, og_lane_count(type));
    for (int first = 0; first < OG_BLOCK; first += OG_WARP) {
        LLVMValueRef other = og_add(unit, lane, og_gpu_int(gpu, first));
        LLVMValueRef apart =
            og_and(unit, LLVMBuildXor(unit->builder, other, gpu->thread, ""), group_bits);
        LLVMValueRef theirs = og_load(unit, type, og_gpu_shared(gpu, type, 0, OG_BLOCK, other));
        LLVMValueRef joined =
            og_combine(unit, reduced, total, og_from_storage(unit, reduced->dtype, theirs));
        total = og_choose(unit, og_is_zero(unit, apart), joined, total);
    }
    og_block_barrier(unit);
    return total;
}

LLVMValueRef og_gpu_combine(og_gpu *gpu, const og_value *reduced, LLVMValueRef value,
                            LLVMValueRef members)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef total = og_variable_of(unit, value);
    for (int bit = 1; bit < OG_WARP; bit *= 2) {
        og_branch spanned = if_members_span(gpu, members, bit);
        LLVMValueRef own = og_get(unit, total);
        og_set(
            unit, total,
            og_combine(unit, reduced, own, og_gpu_shuffle(gpu, "bfly", own, og_gpu_int(gpu, bit))));
        og_end_if(unit, &spanned);
    }
    og_branch spanned = if_members_span(gpu, members, OG_BLOCK - OG_WARP);
    og_set(unit, total, combine_warps(gpu, reduced, og_get(unit, total), members));
    og_end_if(unit, &spanned);
    return og_get(unit, total);
}
