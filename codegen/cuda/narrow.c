/* The host's test of whether a kernel may compute its indices in 32 bits. Bounds are in f64, so
 * that they cannot overflow themselves. */
#include "codegen/cuda/launch.h"

typedef struct bounder {
    og_host *host;
    og_unit *unit;
    og_map bounds; /* by an expression's id */
    LLVMValueRef greatest;
} bounder;

static LLVMValueRef greater(og_unit *unit, LLVMValueRef a, LLVMValueRef b)
{
    return og_choose(unit, LLVMBuildFCmp(unit->builder, LLVMRealOGT, a, b, ""), a, b);
}

static LLVMValueRef bound(bounder *b, const og_expr *expr);

static LLVMValueRef bound_size(bounder *b, const og_expr *size)
{
    og_unit *unit = b->unit;
    LLVMValueRef value = LLVMBuildSIToFP(unit->builder, og_host_size(b->host, size), unit->f64, "");
    return size->min >= 0 ? value : greater(unit, value, LLVMBuildFNeg(unit->builder, value, ""));
}

static LLVMValueRef bound_sum(bounder *b, const og_expr *sum)
{
    LLVMBuilderRef builder = b->unit->builder;
    LLVMTypeRef f64 = b->unit->f64;
    LLVMValueRef total = og_real(f64, __builtin_fabs((double)sum->constant));
    for (int i = 0; i < sum->term_count; i++) {
        LLVMValueRef coefficient = og_real(f64, __builtin_fabs((double)sum->terms[i].coefficient));
        total = LLVMBuildFAdd(
            builder, total, LLVMBuildFMul(builder, bound(b, sum->terms[i].factor), coefficient, ""),
            "");
    }
    return total;
}

static LLVMValueRef bound_binary(bounder *b, const og_expr *expr)
{
    og_unit *unit = b->unit;
    LLVMValueRef lhs = bound(b, expr->lhs), rhs = bound(b, expr->rhs), one = og_real(unit->f64, 1);
    if (expr->kind == OG_EXPR_PRODUCT)
        return LLVMBuildFMul(unit->builder, lhs, rhs, "");
    if (expr->kind == OG_EXPR_DIV &&
        (expr->rhs->kind == OG_EXPR_SYMBOL || og_expr_is_constant(expr->rhs)))
        return LLVMBuildFAdd(
            unit->builder, LLVMBuildFDiv(unit->builder, lhs, greater(unit, rhs, one), ""), one, "");
    return expr->kind == OG_EXPR_DIV    ? lhs
           : expr->kind == OG_EXPR_MOD  ? rhs
           : expr->kind == OG_EXPR_LESS ? one
                                        : greater(unit, lhs, rhs);
}

/* At least the magnitude of `expr` in any iteration. `greatest` comes to cover its parts too. */
static LLVMValueRef bound(bounder *b, const og_expr *expr)
{
    void **known = og_map_slot(&b->bounds, &expr->id, sizeof expr->id);
    if (*known)
        return *known;
    if (expr->kind == OG_EXPR_CONSTANT || expr->kind == OG_EXPR_SYMBOL)
        *known = bound_size(b, expr);
    else if (expr->kind == OG_EXPR_LOOP || expr->kind == OG_EXPR_OPAQUE)
        *known = bound(b, expr->lhs);
    else
        *known = expr->kind == OG_EXPR_SUM ? bound_sum(b, expr) : bound_binary(b, expr);
    if (expr->min <= -OG_NARROW_LIMIT || expr->max >= OG_NARROW_LIMIT)
        b->greatest = greater(b->unit, b->greatest, *known);
    return *known;
}

LLVMValueRef og_emit_fits_32_bits(og_host *host, const og_kernel *kernel)
{
    og_unit *unit = host->unit;
    bounder b = {host, unit, {.arena = unit->arena}, og_real(unit->f64, 0)};
    og_expr_list magnitudes = og_magnitudes(host->program->graph, kernel);
    og_each (magnitude, magnitudes)
        bound(&b, *magnitude);
    return LLVMBuildFCmp(unit->builder, LLVMRealOLT, b.greatest,
                         og_real(unit->f64, OG_NARROW_LIMIT), "");
}
