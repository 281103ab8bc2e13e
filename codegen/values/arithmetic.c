/* The arithmetic primitives, lane by lane. None may trap or give poison, whatever its operands. */
#include "codegen/values/emitter.h"
#include "codegen/values/wasm.h"

#include <assert.h>
#include <math.h>

LLVMTypeRef og_storage_type(og_unit *unit, og_dtype dtype)
{
    if (dtype == OG_F32 || dtype == OG_F64)
        return dtype == OG_F32 ? unit->f32 : unit->f64;
    return LLVMIntTypeInContext(unit->context, 8 * og_dtype_bytes(dtype));
}

LLVMTypeRef og_register_type(og_unit *unit, og_dtype dtype)
{
    return dtype == OG_BOOL ? unit->i1 : og_storage_type(unit, dtype);
}

LLVMValueRef og_from_storage(og_unit *unit, og_dtype dtype, LLVMValueRef stored)
{
    return dtype == OG_BOOL ? og_compare(unit, stored, LLVMIntNE, og_like(stored, 0)) : stored;
}

LLVMValueRef og_to_storage(og_unit *unit, og_dtype dtype, LLVMValueRef value)
{
    if (dtype != OG_BOOL)
        return value;
    return LLVMBuildZExt(unit->builder, value, og_shaped_like(unit->i8, value), "");
}

LLVMValueRef og_emit_scalar(og_unit *unit, og_scalar scalar)
{
    int width = scalar.dtype == OG_BOOL ? 1 : 8 * og_dtype_bytes(scalar.dtype);
    LLVMValueRef bits =
        og_integer(LLVMIntTypeInContext(unit->context, width), (int64_t)scalar.bits);
    return LLVMConstBitCast(bits, og_register_type(unit, scalar.dtype));
}

static LLVMValueRef intrinsic(og_unit *unit, const char *name, const LLVMValueRef *x, int count)
{
    LLVMTypeRef type = LLVMTypeOf(x[0]);
    return og_call_intrinsic(unit, name, &type, 1, (LLVMValueRef *)x, count);
}

static LLVMValueRef compare_floats(og_unit *unit, LLVMValueRef a, LLVMRealPredicate predicate,
                                   LLVMValueRef b)
{
    return LLVMBuildFCmp(unit->builder, predicate, a, b, "");
}

static LLVMValueRef is_nan(og_unit *unit, LLVMValueRef x)
{
    return compare_floats(unit, x, LLVMRealUNO, x);
}

/* LLVM's saturating conversions would go lane by lane. */
static LLVMValueRef float_to_integer(og_unit *unit, LLVMValueRef x, og_dtype to)
{
    LLVMBuilderRef b = unit->builder;
    bool is_signed = og_dtype_is(to, OG_SIGNED);
    int bits = 8 * og_dtype_bytes(to);
    double beyond = ldexp(1, bits - is_signed), lowest = is_signed ? -beyond : 0;
    LLVMTypeRef type = LLVMTypeOf(x), wide = og_shaped_like(bits <= 32 ? unit->i32 : unit->i64, x);

    LLVMValueRef floor = og_real(type, lowest);
    LLVMValueRef raised = og_choose(unit, compare_floats(unit, x, LLVMRealOGT, floor), x, floor);
    LLVMValueRef whole;
    if (bits < 32) { /* the highest is a float too */
        LLVMValueRef highest = og_real(type, beyond - 1);
        LLVMValueRef is_below = compare_floats(unit, raised, LLVMRealOLT, highest);
        whole = LLVMBuildFPToSI(b, og_choose(unit, is_below, raised, highest), wide, "");
    } else {
        LLVMValueRef highest = og_integer(wide, (int64_t)(UINT64_MAX >> (64 - bits + is_signed)));
        whole =
            og_choose(unit, compare_floats(unit, x, LLVMRealOGE, og_real(type, beyond)), highest,
                      LLVMBuildCast(b, is_signed ? LLVMFPToSI : LLVMFPToUI, raised, wide, ""));
    }
    if (is_signed)
        whole = og_choose(unit, is_nan(unit, x), og_like(whole, 0), whole);
    return og_resize_lanes(unit, whole, og_register_type(unit, to), is_signed);
}

static LLVMValueRef to_bf16(og_unit *unit, LLVMValueRef x)
{
    LLVMBuilderRef b = unit->builder;
    LLVMValueRef bits = og_reinterpret(unit, x, unit->i32), sixteen = og_like(bits, 16);
    LLVMValueRef odd = LLVMBuildAnd(b, LLVMBuildLShr(b, bits, sixteen, ""), og_like(bits, 1), "");
    LLVMValueRef rounded = og_add(unit, og_add(unit, bits, og_like(bits, 0x7fff)), odd);
    rounded = og_choose(unit, is_nan(unit, x), og_like(bits, 0x7fc00000), rounded);
    return og_resize_lanes(unit, LLVMBuildLShr(b, rounded, sixteen, ""), unit->i16, false);
}

static LLVMValueRef cast_each_lane(og_unit *unit, LLVMValueRef x, og_dtype from, og_dtype to)
{
    LLVMValueRef result = LLVMGetPoison(og_shaped_like(og_register_type(unit, to), x));
    for (int lane = 0; lane < og_lane_count(LLVMTypeOf(x)); lane++) {
        LLVMValueRef one = og_emit_cast(unit, og_take_lanes(unit, x, lane, 1, 1), from, to);
        result = LLVMBuildInsertElement(unit->builder, result, one, og_i32(unit, lane), "");
    }
    return result;
}

LLVMValueRef og_emit_cast(og_unit *unit, LLVMValueRef x, og_dtype from, og_dtype to)
{
    LLVMBuilderRef b = unit->builder;
    LLVMTypeRef half = LLVMHalfTypeInContext(unit->context);
    LLVMTypeRef type = og_shaped_like(og_register_type(unit, to), x);
    bool from_float = og_dtype_is(from, OG_FLOATING), is_signed = og_dtype_is(from, OG_SIGNED);
    if (from == to)
        return x;
    if (og_is_wasm(unit) && (from == OG_F16 || to == OG_F16))
        return from == OG_F16 ? og_widen_half(unit, x) : og_round_to_half(unit, x);
    if (from == OG_F16)
        return LLVMBuildFPExt(b, og_reinterpret(unit, x, half), type, "");
    if (to == OG_F16)
        return og_reinterpret(unit, LLVMBuildFPTrunc(b, x, og_shaped_like(half, x), ""), unit->i16);
    if (from == OG_BF16) {
        LLVMValueRef bits = og_resize_lanes(unit, x, unit->i32, false);
        return og_reinterpret(unit, LLVMBuildShl(b, bits, og_like(bits, 16), ""), unit->f32);
    }
    if (to == OG_BF16)
        return to_bf16(unit, x);
    if (to == OG_BOOL)
        return from_float ? compare_floats(unit, x, LLVMRealUNE, og_real(LLVMTypeOf(x), 0))
                          : og_compare(unit, x, LLVMIntNE, og_like(x, 0));
    if (!og_dtype_is(to, OG_FLOATING))
        return from_float ? float_to_integer(unit, x, to)
                          : LLVMBuildIntCast2(b, x, type, is_signed, "");
    if (from_float)
        return LLVMBuildFPCast(b, x, type, "");
    if (from == OG_BOOL)
        return og_choose(unit, x, og_real(type, 1), og_real(type, 0));
    /* For NEON, LLVM takes a vector of these through f64, and so rounds twice. */
    if (og_dtype_bytes(from) == 8 && to == OG_F32 && og_lane_count(type) > 1 &&
        unit->options->target.architecture == OG_AARCH64)
        return cast_each_lane(unit, x, from, to);
    if (og_dtype_bytes(from) < 4)
        return LLVMBuildSIToFP(b, og_resize_lanes(unit, x, unit->i32, is_signed), type, "");
    return is_signed ? LLVMBuildSIToFP(b, x, type, "") : LLVMBuildUIToFP(b, x, type, "");
}

/* CPUs divide integers one lane at a time, but f64 holds a 32-bit quotient exactly. */
static LLVMValueRef truncated_quotient(og_unit *unit, LLVMValueRef x, LLVMValueRef y,
                                       bool is_signed)
{
    LLVMBuilderRef b = unit->builder;
    LLVMTypeRef type = LLVMTypeOf(x);
    if (unit->sm || LLVMIsConstant(y) || og_lane_count(type) == 1 || og_lane_bytes(type) > 4)
        return is_signed ? LLVMBuildSDiv(b, x, y, "") : LLVMBuildUDiv(b, x, y, "");
    LLVMOpcode widen = is_signed ? LLVMSIToFP : LLVMUIToFP;
    LLVMTypeRef real = og_shaped_like(unit->f64, x);
    LLVMValueRef exact = LLVMBuildFDiv(b, LLVMBuildCast(b, widen, x, real, ""),
                                       LLVMBuildCast(b, widen, y, real, ""), "");
    return LLVMBuildCast(b, is_signed ? LLVMFPToSI : LLVMFPToUI, exact, type, "");
}

static LLVMValueRef divide_integers(og_unit *unit, og_op op, LLVMValueRef x, LLVMValueRef y,
                                    bool is_signed)
{
    LLVMBuilderRef b = unit->builder;
    LLVMValueRef zero = og_like(x, 0), by_zero = og_compare(unit, y, LLVMIntEQ, zero),
                 traps = by_zero;
    LLVMValueRef negates = og_compare(unit, y, LLVMIntEQ, og_like(y, -1));
    if (is_signed)
        traps = LLVMBuildOr(b, by_zero, negates, "");
    LLVMValueRef divisor = og_choose(unit, traps, og_like(y, 1), y);
    LLVMValueRef quotient = truncated_quotient(unit, x, divisor, is_signed);
    LLVMValueRef remainder = LLVMBuildSub(b, x, LLVMBuildMul(b, quotient, divisor, ""), "");
    if (is_signed) {
        LLVMValueRef opposed =
            og_compare(unit, LLVMBuildXor(b, remainder, divisor, ""), LLVMIntSLT, zero);
        LLVMValueRef too_high =
            LLVMBuildAnd(b, opposed, og_compare(unit, remainder, LLVMIntNE, zero), "");
        quotient = og_choose(unit, too_high, og_add(unit, quotient, og_like(x, -1)), quotient);
        quotient = og_choose(unit, negates, LLVMBuildNeg(b, x, ""), quotient);
        remainder = og_choose(unit, too_high, og_add(unit, remainder, divisor), remainder);
    }
    return op == OG_MOD ? remainder : og_choose(unit, by_zero, zero, quotient);
}

static LLVMValueRef shift(og_unit *unit, og_op op, LLVMValueRef x, LLVMValueRef amount,
                          bool is_signed)
{
    LLVMValueRef most = og_like(x, 8 * og_lane_bytes(LLVMTypeOf(x)) - 1);
    LLVMValueRef fits = og_compare(unit, amount, LLVMIntULE, most);
    if (op == OG_SHIFT_RIGHT && is_signed)
        return LLVMBuildAShr(unit->builder, x, og_choose(unit, fits, amount, most), "");
    LLVMOpcode opcode = op == OG_SHIFT_LEFT ? LLVMShl : LLVMLShr;
    LLVMValueRef shifted = LLVMBuildBinOp(unit->builder, opcode, x, amount, "");
    return fits == LLVMConstAllOnes(LLVMTypeOf(fits))
               ? shifted
               : og_choose(unit, fits, shifted, og_like(x, 0));
}

/* Vector units multiply only 32 bits by 32, so this is long multiplication with two digits. */
static LLVMValueRef multiply_high_by_halves(og_unit *unit, LLVMValueRef x, LLVMValueRef y)
{
    LLVMValueRef half = og_like(x, 32), digit = og_like(x, UINT32_MAX);
    LLVMValueRef a[] = {og_and(unit, x, digit), og_shift_right(unit, x, half)};
    LLVMValueRef b[] = {og_and(unit, y, digit), og_shift_right(unit, y, half)};
    LLVMValueRef carry = og_shift_right(unit, og_mul(unit, b[0], a[0]), half);
    LLVMValueRef first = og_add(unit, og_mul(unit, b[0], a[1]), carry);
    LLVMValueRef second = og_add(unit, og_mul(unit, b[1], a[0]), og_and(unit, first, digit));
    carry = og_shift_right(unit, first, half);
    carry = og_add(unit, carry, og_shift_right(unit, second, half));
    return og_add(unit, og_mul(unit, b[1], a[1]), carry);
}

static LLVMValueRef multiply_high(og_unit *unit, LLVMValueRef x, LLVMValueRef y)
{
    LLVMTypeRef type = LLVMTypeOf(x);
    int bits = 8 * og_lane_bytes(type);
    if (bits == 64 && og_lane_count(type) > 1 && !unit->sm)
        return multiply_high_by_halves(unit, x, y);
    LLVMTypeRef twice = LLVMIntTypeInContext(unit->context, 2 * bits);
    LLVMValueRef product = og_mul(unit, og_resize_lanes(unit, x, twice, false),
                                  og_resize_lanes(unit, y, twice, false));
    LLVMValueRef high = LLVMBuildLShr(unit->builder, product, og_like(product, bits), "");
    return LLVMBuildTrunc(unit->builder, high, type, "");
}

static LLVMValueRef compare(og_unit *unit, og_op op, og_dtype dtype, LLVMValueRef x, LLVMValueRef y)
{
    static const struct {
        LLVMRealPredicate floating;
        LLVMIntPredicate is_signed, is_unsigned;
    } predicates[] = {
        [OG_EQUAL] = {LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ},
        [OG_NOT_EQUAL] = {LLVMRealUNE, LLVMIntNE, LLVMIntNE},
        [OG_LESS] = {LLVMRealOLT, LLVMIntSLT, LLVMIntULT},
        [OG_LESS_EQUAL] = {LLVMRealOLE, LLVMIntSLE, LLVMIntULE},
    };
    if (og_dtype_is(dtype, OG_FLOATING))
        return compare_floats(unit, x, predicates[op].floating, y);
    return og_compare(
        unit, x,
        og_dtype_is(dtype, OG_SIGNED) ? predicates[op].is_signed : predicates[op].is_unsigned, y);
}

/* The first select is one instruction on x86, and the second folds away if y is a constant. */
static LLVMValueRef extreme(og_unit *unit, og_op op, og_dtype dtype, LLVMValueRef x, LLVMValueRef y)
{
    if (dtype == OG_BOOL)
        return LLVMBuildBinOp(unit->builder, op == OG_MINIMUM ? LLVMAnd : LLVMOr, x, y, "");
    LLVMValueRef y_wins = op == OG_MINIMUM ? compare(unit, OG_LESS, dtype, y, x)
                                           : compare(unit, OG_LESS, dtype, x, y);
    LLVMValueRef ordered = og_choose(unit, y_wins, y, x);
    if (!og_dtype_is(dtype, OG_FLOATING))
        return ordered;
    LLVMValueRef y_is_nan = is_nan(unit, y);
    return LLVMIsNull(y_is_nan) ? ordered : og_choose(unit, y_is_nan, y, ordered);
}

static LLVMValueRef magnitude(og_unit *unit, og_dtype dtype, LLVMValueRef x)
{
    if (og_dtype_is(dtype, OG_FLOATING))
        return intrinsic(unit, "llvm.fabs", &x, 1);
    if (og_dtype_is(dtype, OG_UNSIGNED))
        return x;
    return intrinsic(unit, "llvm.abs", (LLVMValueRef[]){x, og_integer(unit->i1, false)}, 2);
}

LLVMValueRef og_emit_op(og_unit *unit, og_op op, og_dtype dtype, const LLVMValueRef *x)
{
    static const struct {
        const char *intrinsic;
        LLVMOpcode integer, floating;
    } direct[OG_OP_COUNT] = {
        [OG_SQRT] = {.intrinsic = "llvm.sqrt"},
        [OG_FLOOR] = {.intrinsic = "llvm.floor"},
        [OG_CEIL] = {.intrinsic = "llvm.ceil"},
        [OG_TRUNC] = {.intrinsic = "llvm.trunc"},
        [OG_RINT] = {.intrinsic = "llvm.roundeven"},
        [OG_COPYSIGN] = {.intrinsic = "llvm.copysign"},
        [OG_FMA] = {.intrinsic = "llvm.fma"},
        [OG_ADD] = {.integer = LLVMAdd, .floating = LLVMFAdd},
        [OG_SUB] = {.integer = LLVMSub, .floating = LLVMFSub},
        [OG_MUL] = {.integer = LLVMMul, .floating = LLVMFMul},
        [OG_DIV] = {.floating = LLVMFDiv},
        [OG_AND] = {.integer = LLVMAnd},
        [OG_OR] = {.integer = LLVMOr},
        [OG_XOR] = {.integer = LLVMXor},
    };
    LLVMBuilderRef b = unit->builder;
    bool floating = og_dtype_is(dtype, OG_FLOATING), is_signed = og_dtype_is(dtype, OG_SIGNED);
    LLVMOpcode opcode = floating ? direct[op].floating : direct[op].integer;
    if (opcode)
        return LLVMBuildBinOp(b, opcode, x[0], x[1], "");
    if (op == OG_FMA && og_is_wasm(unit))
        return og_wasm_multiply_add(unit, "og_fma", x);
    if (direct[op].intrinsic)
        return intrinsic(unit, direct[op].intrinsic, x, og_ops[op].operand_count);
    if (og_ops[op].op_class == OG_PREDICATE)
        return compare(unit, op, dtype, x[0], x[1]);
    switch (op) {
    case OG_NEGATIVE: return floating ? LLVMBuildFNeg(b, x[0], "") : LLVMBuildNeg(b, x[0], "");
    case OG_ABS: return magnitude(unit, dtype, x[0]);
    case OG_NOT: return LLVMBuildNot(b, x[0], "");
    case OG_MUL_HIGH: return multiply_high(unit, x[0], x[1]);
    case OG_FLOOR_DIV:
    case OG_MOD: return divide_integers(unit, op, x[0], x[1], is_signed);
    case OG_MINIMUM:
    case OG_MAXIMUM: return extreme(unit, op, dtype, x[0], x[1]);
    case OG_SHIFT_LEFT:
    case OG_SHIFT_RIGHT: return shift(unit, op, x[0], x[1], is_signed);
    default:
        assert(op == OG_WHERE);
        return (og_is_wasm(unit) && floating ? og_choose_bits : og_choose)(unit, x[0], x[1], x[2]);
    }
}

LLVMValueRef og_add_product(og_unit *unit, LLVMValueRef a, LLVMValueRef b, LLVMValueRef sum)
{
    LLVMValueRef x[] = {a, b, sum};
    return og_is_wasm(unit) ? og_wasm_multiply_add(unit, "og_madd", x)
                            : intrinsic(unit, "llvm.fma", x, OG_COUNT(x));
}

LLVMValueRef og_combine(og_unit *unit, const og_value *reduced, LLVMValueRef a, LLVMValueRef b)
{
    return og_emit_op(unit, reduced->op, reduced->dtype, (LLVMValueRef[]){a, b, NULL});
}

LLVMValueRef og_combine_lanes(og_unit *unit, const og_value *reduced, LLVMValueRef vector,
                              int lanes)
{
    for (int half = og_lane_count(LLVMTypeOf(vector)) / 2; half >= lanes; half /= 2) {
        LLVMValueRef low = og_take_lanes(unit, vector, 0, 1, half);
        vector = og_combine(unit, reduced, low, og_take_lanes(unit, vector, half, 1, half));
    }
    return vector;
}
