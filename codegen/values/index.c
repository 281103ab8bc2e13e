/* Index arithmetic: as one scalar for lane 0, or for every lane in the narrowest type that fits. */
#include "codegen/values/emitter.h"

#include <assert.h>
#include <stdlib.h>

typedef struct {
    og_emitter *emitter;
    bool every_lane;
    LLVMTypeRef type;
} form;

int64_t og_slope(const og_emitter *e, const og_expr *index)
{
    if (!og_varies(e, index->loops))
        return 0;
    const og_expr *stride = og_expr_stride(e->exprs, index, e->vector);
    bool is_regular =
        stride && og_expr_is_constant(stride) && stride->constant && og_fits_32_bits(stride);
    return is_regular ? stride->constant : OG_IRREGULAR;
}

static LLVMValueRef operand(const form *f, const og_expr *part)
{
    return f->every_lane ? og_emit_index_lanes(f->emitter, part, og_lane_type(f->type))
                         : og_emit_index(f->emitter, part);
}

static LLVMValueRef arithmetic(const form *f, LLVMOpcode opcode, LLVMValueRef a, LLVMValueRef b)
{
    og_emitter *e = f->emitter;
    LLVMBuilderRef builder = e->unit->builder;
    if (!e->overflowed)
        return LLVMBuildBinOp(builder, opcode, a, b, "");
    LLVMTypeRef type = f->type;
    const char *name = opcode == LLVMAdd ? "llvm.sadd.with.overflow" : "llvm.smul.with.overflow";
    LLVMValueRef pair = og_call_intrinsic(e->unit, name, &type, 1, (LLVMValueRef[]){a, b}, 2);
    LLVMValueRef overflowed = LLVMBuildExtractValue(builder, pair, 1, "");
    e->overflowed = LLVMIsNull(e->overflowed) ? overflowed
                                              : LLVMBuildOr(builder, e->overflowed, overflowed, "");
    return LLVMBuildExtractValue(builder, pair, 0, "");
}

/* Terms that change with later loops are added later, so that the rest can be hoisted. */
static LLVMValueRef emit_sum(const form *f, const og_expr *sum)
{
    og_loop_set innermost = f->emitter->vector ? f->emitter->vector->loops : 0;
    LLVMValueRef total = NULL;
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < sum->term_count; i++) {
            og_term term = sum->terms[i];
            og_loop_set loops = term.factor->loops;
            if ((loops & innermost ? 2 : loops & OG_INNER_LOOPS ? 1 : 0) != round)
                continue;
            LLVMValueRef value = operand(f, term.factor);
            if (term.coefficient != 1)
                value = arithmetic(f, LLVMMul, value, og_integer(f->type, term.coefficient));
            total = total ? arithmetic(f, LLVMAdd, total, value) : value;
        }
    }
    return sum->constant ? arithmetic(f, LLVMAdd, total, og_integer(f->type, sum->constant))
                         : total;
}

/* For a negative x that is ~(~x / y). The divisor's range may rest on a guard, so it is checked. */
static LLVMValueRef floor_by_positive(og_unit *unit, LLVMValueRef x, LLVMValueRef y)
{
    LLVMBuilderRef b = unit->builder;
    LLVMTypeRef type = LLVMTypeOf(x);
    LLVMValueRef sign = LLVMBuildAShr(b, x, og_integer(type, 8 * og_lane_bytes(type) - 1), "");
    y = og_choose(unit, LLVMBuildIsNull(b, y, ""), og_integer(type, 1), y);
    return LLVMBuildXor(b, LLVMBuildUDiv(b, LLVMBuildXor(b, x, sign, ""), y, ""), sign, "");
}

/* For an x of either sign. */
static LLVMValueRef divide_by_constant(og_unit *unit, og_expr_kind kind, LLVMValueRef x, int64_t y)
{
    LLVMTypeRef type = LLVMTypeOf(x);
    bool is_shift = (y & (y - 1)) == 0;
    if (is_shift && kind == OG_EXPR_MOD)
        return og_and(unit, x, og_integer(type, y - 1));
    if (is_shift)
        return LLVMBuildAShr(unit->builder, x, og_integer(type, __builtin_ctzll((uint64_t)y)), "");
    LLVMValueRef quotient = floor_by_positive(unit, x, og_integer(type, y));
    return kind == OG_EXPR_DIV ? quotient
                               : og_sub(unit, x, og_mul(unit, quotient, og_integer(type, y)));
}

static LLVMValueRef emit_division(const form *f, const og_expr *expr, const LLVMValueRef *x)
{
    og_emitter *e = f->emitter;
    og_unit *unit = e->unit;
    /* Ranges say nothing of lanes past the end, so only a divisor without lanes can be trusted;
     * and while the host is checking, they may rest on the very thing that it checks. */
    bool is_trusted = !e->overflowed && !og_varies(e, expr->rhs->loops);
    if (!is_trusted || expr->lhs->min < 0 || expr->rhs->min < 0) {
        if (og_expr_is_constant(expr->rhs) && expr->rhs->constant > 0)
            return divide_by_constant(unit, expr->kind, x[0], expr->rhs->constant);
        if (is_trusted && expr->rhs->min > 0 && !f->every_lane && expr->kind == OG_EXPR_DIV)
            return floor_by_positive(unit, x[0], x[1]);
        og_dtype dtype = og_lane_bytes(f->type) == 4 ? OG_I32 : OG_I64;
        return og_emit_op(unit, expr->kind == OG_EXPR_DIV ? OG_FLOOR_DIV : OG_MOD, dtype, x);
    }
    LLVMValueRef zero = og_integer(f->type, 0), divisor = x[1], by_zero = NULL;
    if (!og_expr_is_constant(expr->rhs)) {
        by_zero = og_compare(unit, divisor, LLVMIntEQ, zero);
        divisor = og_choose(unit, by_zero, og_integer(f->type, 1), divisor);
    }
    LLVMValueRef result = e->divide && by_zero ? e->divide(e, x[0], expr->rhs) : NULL;
    if (!result)
        result = LLVMBuildUDiv(unit->builder, x[0], divisor, "");
    if (expr->kind == OG_EXPR_MOD)
        result = og_sub(unit, x[0], og_mul(unit, result, divisor));
    return by_zero ? og_choose(unit, by_zero, zero, result) : result;
}

/* A CPU divides one lane at a time, but an index that wraps or reflects seldom goes round twice. */
static LLVMValueRef emit_wrapping(const form *f, const og_expr *expr, const LLVMValueRef *x)
{
    og_unit *unit = f->emitter->unit;
    LLVMValueRef zero = og_integer(f->type, 0), result = og_variable(unit, f->type);
    LLVMValueRef is_before = og_compare(unit, x[0], LLVMIntSLT, zero);
    LLVMValueRef back = og_choose(unit, og_compare(unit, x[0], LLVMIntSLT, x[1]), zero, x[1]);
    LLVMValueRef once =
        LLVMBuildSub(unit->builder, x[0],
                     og_choose(unit, is_before, LLVMBuildNeg(unit->builder, x[1], ""), back), "");
    og_set(unit, result, once);
    LLVMValueRef is_outside = LLVMBuildOr(unit->builder, og_compare(unit, once, LLVMIntUGE, x[1]),
                                          og_compare(unit, x[1], LLVMIntSLT, zero), "");
    og_branch branch = og_if_rarely(unit, og_any_lane(unit, is_outside));
    int scope = og_open_scope(f->emitter);
    og_set(unit, result, emit_division(f, expr, x));
    og_close_scope(f->emitter, scope);
    og_end_if(unit, &branch);
    return og_get(unit, result);
}

static LLVMValueRef emit_binary(const form *f, const og_expr *expr)
{
    og_unit *unit = f->emitter->unit;
    LLVMValueRef x[3] = {operand(f, expr->lhs)};
    x[1] = operand(f, expr->rhs);
    if (expr->kind == OG_EXPR_PRODUCT)
        return arithmetic(f, LLVMMul, x[0], x[1]);
    if (expr->kind == OG_EXPR_LESS)
        return LLVMBuildZExt(unit->builder, og_compare(unit, x[0], LLVMIntSLT, x[1]), f->type, "");
    if (expr->kind == OG_EXPR_MIN || expr->kind == OG_EXPR_MAX)
        return og_emit_op(unit, expr->kind == OG_EXPR_MIN ? OG_MINIMUM : OG_MAXIMUM, OG_I64, x);
    bool may_wrap = expr->kind == OG_EXPR_MOD && f->every_lane && f->emitter->register_lanes &&
                    !og_expr_is_constant(expr->rhs);
    return (may_wrap ? emit_wrapping : emit_division)(f, expr, x);
}

/* A comparison of linear indices holds up to some lane, or from it on. Scalar code finds which, and
 * the lanes need only compare their numbers. NULL for any other. */
static LLVMValueRef compare_by_lane_number(const form *f, const og_expr *less)
{
    enum { STEEPEST = 1 << 16, FARTHEST = 1 << 30 };
    og_emitter *e = f->emitter;
    og_unit *unit = e->unit;
    if (!f->every_lane || !e->register_lanes)
        return NULL;
    int64_t rising = og_slope(e, less->rhs), falling = og_slope(e, less->lhs);
    if (llabs(rising) > STEEPEST || llabs(falling) > STEEPEST)
        return NULL;
    LLVMValueRef sides[2] = {og_emit_index(e, less->rhs)}, margin;
    sides[1] = og_emit_index(e, less->lhs);
    if (og_fits_32_bits(less->lhs) && og_fits_32_bits(less->rhs) && less->lhs->min >= 0 &&
        less->rhs->min >= 0) {
        margin = og_sub(unit, sides[0], sides[1]);
    } else {
        margin = og_call_intrinsic(unit, "llvm.ssub.sat", &unit->i64, 1, sides, 2);
        LLVMValueRef bounded[] = {og_least(unit, margin, og_i64(unit, FARTHEST)),
                                  og_i64(unit, -FARTHEST)};
        margin = og_emit_op(unit, OG_MAXIMUM, OG_I64, bounded);
    }
    margin = og_splat(unit, og_resize(unit, margin, unit->i32), e->lanes);
    LLVMValueRef spent[OG_MAX_LANES] = {0};
    for (int lane = 0; lane < e->lanes; lane++)
        spent[lane] = og_i32(unit, (falling - rising) * lane);
    LLVMValueRef holds = og_compare(unit, LLVMConstVector(spent, e->lanes), LLVMIntSLT, margin);
    return LLVMBuildZExt(unit->builder, holds, f->type, "");
}

static LLVMValueRef compute(const form *f, const og_expr *expr)
{
    og_emitter *e = f->emitter;
    LLVMTypeRef lane = og_lane_type(f->type);
    assert(expr->kind == OG_EXPR_SYMBOL ? e->fetch != NULL
                                        : expr->kind != OG_EXPR_LOOP || f->every_lane);
    if (expr->kind == OG_EXPR_SYMBOL)
        return e->fetch(e, expr);
    if (expr->kind == OG_EXPR_LOOP) {
        LLVMValueRef first = og_resize_lanes(e->unit, og_emit_index(e, expr), lane, true);
        return og_add(e->unit, og_splat(e->unit, first, e->lanes), og_lane_numbers(lane, e->lanes));
    }
    if (expr->kind == OG_EXPR_OPAQUE)
        return og_resize_lanes(e->unit, og_emit_value(e, expr->payload), lane, true);
    LLVMValueRef compared = expr->kind == OG_EXPR_LESS ? compare_by_lane_number(f, expr) : NULL;
    if (compared)
        return compared;
    return expr->kind == OG_EXPR_SUM ? emit_sum(f, expr) : emit_binary(f, expr);
}

LLVMValueRef og_emit_index(og_emitter *e, const og_expr *index)
{
    if (og_expr_is_constant(index))
        return og_integer(e->index_type, index->constant);
    LLVMValueRef value = og_lookup(e, index);
    if (!value) {
        value = compute(&(form){e, false, e->index_type}, index);
        og_provide(e, index, value);
    }
    return value;
}

/* Sums and products may wrap on the way to a result that fits; the other ops may not. */
static bool computes_in_32_bits(const og_expr *expr)
{
    bool wraps = expr->kind <= OG_EXPR_PRODUCT;
    return og_fits_32_bits(expr) &&
           (wraps || (og_fits_32_bits(expr->lhs) && og_fits_32_bits(expr->rhs)));
}

LLVMValueRef og_emit_index_lanes(og_emitter *e, const og_expr *index, LLVMTypeRef type)
{
    og_unit *unit = e->unit;
    if (!og_varies(e, index->loops))
        return og_splat(unit, og_resize_lanes(unit, og_emit_index(e, index), type, true), e->lanes);
    const void *lanes_key = &index->loops; /* `index` itself stands for lane 0 */
    LLVMValueRef value = og_lookup(e, lanes_key);
    if (!value) {
        LLVMTypeRef lane = computes_in_32_bits(index) ? unit->i32 : e->index_type;
        value = compute(&(form){e, true, og_lanes_of(lane, e->lanes)}, index);
        og_provide(e, lanes_key, value);
    }
    return og_resize_lanes(unit, value, type, true);
}
