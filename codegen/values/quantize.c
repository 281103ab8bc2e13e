/* Rounding to a byte, with a zero point. x86 converts, adds and saturates four registers at a time,
 * in under half the instructions that the ops would take one by one. */
#include "codegen/values/emitter.h"

enum { TOGETHER = 4 }; /* registers of floats that make one of bytes */

static bool applies(const og_value *value, og_op op)
{
    return value->kind == OG_VALUE_APPLY && value->op == op;
}

static LLVMValueRef call(og_unit *unit, const char *name, LLVMValueRef a, LLVMValueRef b)
{
    return og_call_intrinsic(unit, name, NULL, 0, (LLVMValueRef[]){a, b}, 2);
}

/* To the nearest, halves to even. NaN and all that is too low give the lowest integer. */
static LLVMValueRef rounded(og_unit *unit, LLVMValueRef x)
{
    enum { CURRENT_ROUNDING = 4 };
    LLVMValueRef beyond = og_real(LLVMTypeOf(x), 1024);
    x = og_choose(unit, LLVMBuildFCmp(unit->builder, LLVMRealOLT, beyond, x, ""), beyond, x);
    if (og_lane_count(LLVMTypeOf(x)) == 8)
        return og_call_intrinsic(unit, "llvm.x86.avx.cvt.ps2dq.256", NULL, 0, &x, 1);
    LLVMValueRef arguments[] = {x, LLVMConstNull(og_shaped_like(unit->i32, x)),
                                og_integer(unit->i16, -1), og_i32(unit, CURRENT_ROUNDING)};
    return og_call_intrinsic(unit, "llvm.x86.avx512.mask.cvtps2dq.512", NULL, 0, arguments, 4);
}

/* `count` registers, of which there are 1, 2 or 4. */
static LLVMValueRef packed(og_unit *unit, const LLVMValueRef *words, int count, LLVMValueRef zero,
                           og_dtype dtype)
{
    int lanes = og_lane_count(LLVMTypeOf(words[0])), is_512 = lanes == 16;
    static const char *const to_i16[] = {"llvm.x86.avx2.packssdw", "llvm.x86.avx512.packssdw.512"};
    static const char *const to_i8[] = {"llvm.x86.avx2.packsswb", "llvm.x86.avx512.packsswb.512"};
    static const char *const to_u8[] = {"llvm.x86.avx2.packuswb", "llvm.x86.avx512.packuswb.512"};
    LLVMValueRef halves[2];
    for (int i = 0; i < 2; i++) {
        halves[i] = call(unit, to_i16[is_512], words[2 * i % count], words[(2 * i + 1) % count]);
        LLVMTypeRef type = LLVMTypeOf(halves[i]);
        LLVMValueRef terms[] = {halves[i], og_splat(unit, zero, 2 * lanes)};
        halves[i] = og_call_intrinsic(unit, "llvm.sadd.sat", &type, 1, terms, 2);
    }
    LLVMValueRef bytes = call(unit, (dtype == OG_I8 ? to_i8 : to_u8)[is_512], halves[0], halves[1]);

    /* Each 128 bits now have four bytes from each register. */
    int picks[OG_MAX_LANES] = {0}, quarters = lanes / 4;
    for (int i = 0; i < count * quarters; i++)
        picks[i] = i % quarters * TOGETHER + i / quarters;
    LLVMValueRef fours = LLVMBuildBitCast(unit->builder, bytes, LLVMTypeOf(words[0]), "");
    return LLVMBuildBitCast(unit->builder, og_shuffle(unit, fours, NULL, picks, count * quarters),
                            og_lanes_of(unit->i8, count * lanes), "");
}

LLVMValueRef og_emit_quantized(og_emitter *e, const og_value *cast)
{
    og_unit *unit = e->unit;
    const og_value *steps = cast->operands[0], *zero = NULL;
    if (!og_is_byte(cast->dtype) || steps->dtype != OG_F32 || !og_varies(e, cast->loops) ||
        (e->register_lanes != 8 && e->register_lanes != 16) || e->lanes < e->register_lanes ||
        unit->options->target.architecture != OG_X86_64)
        return NULL;
    if (applies(steps, OG_ADD)) {
        zero = steps->operands[1];
        steps = steps->operands[0];
    }
    if (!applies(steps, OG_RINT) ||
        (zero && (!og_is_zero_point(zero) || og_varies(e, zero->loops))))
        return NULL;

    LLVMValueRef x = og_emit_lanes(e, steps->operands[0]);
    LLVMValueRef offset = zero ? og_emit_value(e, zero) : og_real(unit->f32, 0);
    if (cast->dtype == OG_I8) /* NaN is to give 0, which for u8 is the lowest anyway */
        x = og_choose(unit, LLVMBuildFCmp(unit->builder, LLVMRealUNO, x, x, ""),
                      og_splat(unit, LLVMBuildFNeg(unit->builder, offset, ""), e->lanes), x);
    offset = LLVMBuildFPToSI(unit->builder, offset, unit->i16, "");

    int registers = e->lanes / e->register_lanes,
        count = registers < TOGETHER ? registers : TOGETHER;
    LLVMValueRef bytes[OG_MAX_LANES], words[TOGETHER] = {0};
    for (int first = 0; first < registers; first += count) {
        for (int i = 0; i < count; i++)
            words[i] = rounded(unit, og_take_lanes(unit, x, (first + i) * e->register_lanes, 1,
                                                   e->register_lanes));
        bytes[first / count] = packed(unit, words, count, offset, cast->dtype);
    }
    return og_join_lanes(unit, bytes, registers / count);
}
