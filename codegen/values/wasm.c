#include "codegen/values/wasm.h"

#include "codegen/values/emitter.h"

/* Where an f16's exponent and fraction lie in an f32, and what is then missing from the exponent.
 */
enum { DROPPED_BITS = 13, BIAS = (127 - 15) << 23, INFINITE = 0x7f800000 };

static LLVMValueRef is_below(og_unit *unit, LLVMValueRef x, int64_t limit)
{
    return og_compare(unit, x, LLVMIntSLT, og_like(x, limit));
}

LLVMValueRef og_widen_half(og_unit *unit, LLVMValueRef half)
{
    LLVMBuilderRef b = unit->builder;
    LLVMValueRef x = LLVMBuildZExt(b, half, og_shaped_like(unit->i32, half), "");
    LLVMValueRef size = og_and(unit, x, og_like(x, 0x7fff));
    LLVMValueRef moved = LLVMBuildShl(b, size, og_like(x, DROPPED_BITS), "");
    LLVMTypeRef real = og_shaped_like(unit->f32, x);
    LLVMValueRef tiny =
        LLVMBuildFMul(b, LLVMBuildSIToFP(b, size, real, ""), og_real(real, 0x1p-24), "");
    LLVMValueRef bias =
        og_choose(unit, is_below(unit, size, 0x7c00), og_like(x, BIAS), og_like(x, 2L * BIAS));
    LLVMValueRef bits = og_choose(unit, is_below(unit, size, 0x400),
                                  og_reinterpret(unit, tiny, unit->i32), og_add(unit, moved, bias));
    LLVMValueRef sign = LLVMBuildShl(b, LLVMBuildXor(b, x, size, ""), og_like(x, 16), "");
    return og_reinterpret(unit, LLVMBuildOr(b, bits, sign, ""), unit->f32);
}

LLVMValueRef og_round_to_half(og_unit *unit, LLVMValueRef x)
{
    enum { LEAST_NORMAL = 0x38800000, TOO_LARGE = 0x47800000, A_HALF = 0x3f000000 };
    LLVMBuilderRef b = unit->builder;
    LLVMValueRef bits = og_reinterpret(unit, x, unit->i32),
                 size = og_and(unit, bits, og_like(bits, INT32_MAX));
    /* The last place of a half is that of the subnormal results, so adding one rounds them. */
    LLVMValueRef sum =
        LLVMBuildFAdd(b, og_reinterpret(unit, size, unit->f32), og_real(LLVMTypeOf(x), 0.5), "");
    LLVMValueRef tiny = og_sub(unit, og_reinterpret(unit, sum, unit->i32), og_like(bits, A_HALF));
    LLVMValueRef dropped = og_like(bits, DROPPED_BITS);
    LLVMValueRef odd = og_and(unit, og_shift_right(unit, size, dropped), og_like(bits, 1));
    LLVMValueRef normal = og_shift_right(
        unit, og_add(unit, og_add(unit, size, og_like(bits, 0xfff - BIAS)), odd), dropped);
    LLVMValueRef beyond = og_choose(unit, is_below(unit, size, INFINITE + 1), og_like(bits, 0x7c00),
                                    og_like(bits, 0x7e00));
    LLVMValueRef half = og_choose(unit, is_below(unit, size, LEAST_NORMAL), tiny,
                                  og_choose(unit, is_below(unit, size, TOO_LARGE), normal, beyond));
    LLVMValueRef sign = og_shift_right(unit, LLVMBuildXor(b, bits, size, ""), og_like(bits, 16));
    return LLVMBuildTrunc(b, LLVMBuildOr(b, half, sign, ""), og_shaped_like(unit->i16, x), "");
}

LLVMValueRef og_choose_bits(og_unit *unit, LLVMValueRef condition, LLVMValueRef a, LLVMValueRef b)
{
    LLVMTypeRef type = LLVMTypeOf(a),
                lane = LLVMIntTypeInContext(unit->context, 8 * (unsigned)og_lane_bytes(type));
    return og_reinterpret(
        unit,
        og_choose(unit, condition, og_reinterpret(unit, a, lane), og_reinterpret(unit, b, lane)),
        og_lane_type(type));
}

/* Says that it touches no memory, so that LLVM moves it as it would an instruction. */
static LLVMValueRef call_pure(og_unit *unit, const char *name, LLVMValueRef *arguments, int count)
{
    LLVMValueRef call = og_call_runtime(unit, name, LLVMTypeOf(*arguments), arguments, count);
    static const char *const attributes[] = {"memory", "nounwind", "willreturn", "speculatable"};
    for (int i = 0; i < OG_COUNT(attributes); i++)
        og_add_attribute(unit, LLVMGetCalledValue(call), (unsigned)LLVMAttributeFunctionIndex,
                         attributes[i]);
    return call;
}

LLVMValueRef og_wasm_multiply_add(og_unit *unit, const char *function, const LLVMValueRef *x)
{
    int lanes = og_lane_count(LLVMTypeOf(x[0])), bytes = og_lane_bytes(LLVMTypeOf(x[0]));
    int width = 16 / bytes, registers = (lanes + width - 1) / width;
    const char *name = og_format(unit->arena, "%s_f%d", function, 8 * bytes);
    LLVMValueRef results[OG_MAX_LANES];
    for (int i = 0; i < registers; i++) {
        int picks[4];
        for (int lane = 0; lane < width; lane++)
            picks[lane] = (i * width + lane) % lanes;
        LLVMValueRef parts[3];
        for (int j = 0; j < OG_COUNT(parts); j++)
            parts[j] = lanes == 1 ? og_splat(unit, x[j], width)
                                  : og_shuffle(unit, x[j], NULL, picks, width);
        results[i] = call_pure(unit, name, parts, OG_COUNT(parts));
    }
    return og_take_lanes(unit, og_join_lanes(unit, results, registers), 0, 1, lanes);
}
