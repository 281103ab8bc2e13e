#include "ir/kernel/contraction.h"

#include <assert.h>

/* An i32 holds the sum of this many products of two bytes. */
enum { LONGEST_BLOCK = 32768 };

static bool applies(const og_value *value, og_op op)
{
    return value->kind == OG_VALUE_APPLY && value->op == op;
}

/* The byte that a value is an exact conversion of, or NULL. */
static const og_value *byte_under(const og_value *value)
{
    while (applies(value, OG_CAST) && (value->dtype == OG_I32 || value->dtype == OG_F32))
        value = value->operands[0];
    return og_is_byte(value->dtype) ? value : NULL;
}

/* Reads `value` as a byte less a zero point, which may be taken off before converting. */
static bool find_centred(const og_value *value, og_factor *factor)
{
    assert(value);
    if (applies(value, OG_CAST) && value->operands[0]->dtype == OG_I32)
        value = value->operands[0];
    const og_value *zero = applies(value, OG_SUB) ? value->operands[1] : NULL;
    const og_value *element = byte_under(zero ? value->operands[0] : value);
    if (!element || (zero && zero->kind != OG_VALUE_CONSTANT && !byte_under(zero)))
        return false;
    factor->element = element;
    factor->zero = zero;
    return true;
}

static og_factor factor_of(const og_value *value)
{
    og_factor factor = {value, .element = value};
    const og_value *narrow = applies(value, OG_CAST) ? value->operands[0] : NULL;
    if (narrow && (og_is_byte(narrow->dtype) || (narrow->kind == OG_VALUE_LOAD &&
                                                 og_compute_dtype(narrow->dtype) == value->dtype)))
        factor.element = narrow;
    else if (value->dtype == OG_F32 && applies(value, OG_MUL))
        for (int i = 0; i < 2 && !factor.scale; i++)
            factor.scale =
                find_centred(value->operands[i], &factor) ? value->operands[1 - i] : NULL;
    return factor;
}

static og_loop_set loops_of(const og_value *value)
{
    return value ? value->loops : 0;
}

static og_expr_list find_block(const og_contraction *c)
{
    og_expr_list block = {0};
    if (!c->left.scale || c->left.zero || !c->right.scale)
        return block;
    og_loop_set changing = c->left.scale->loops | c->right.scale->loops | loops_of(c->right.zero);
    int64_t terms = 1;
    for (int i = c->k.count - 1; i >= 0 && !(changing & c->k.items[i]->loops); i--) {
        const og_expr *extent = og_loop_extent(c->k.items[i]);
        if (!og_expr_is_constant(extent) || extent->constant < 1 ||
            extent->constant > LONGEST_BLOCK / terms)
            break;
        terms *= extent->constant;
        block = (og_expr_list){c->k.items + i, c->k.count - i, c->k.count - i};
    }
    return block;
}

static og_contraction with_factors(og_arena *arena, const og_kernel *kernel, const og_value *left,
                                   const og_value *right)
{
    og_contraction c = {.sum = kernel->stages.items[0].reductions.items[0],
                        .left = factor_of(left),
                        .right = factor_of(right),
                        .k = kernel->inner,
                        .epilogue = &kernel->last};
    og_each (loop, kernel->outer) {
        og_expr_list *axis = !(right->loops & (*loop)->loops) ? &c.m
                             : left->loops & (*loop)->loops   ? &c.batch
                                                              : &c.n;
        OG_PUSH(arena, *axis, *loop);
    }
    c.block = find_block(&c);
    return c;
}

og_contraction og_hide_quantisation(og_contraction c)
{
    if (c.right.scale)
        c.right = (og_factor){c.right.value, .element = c.right.value};
    c.block.count = 0;
    return c;
}

static og_loop_set own_loops(const og_value *factor, const og_value *other)
{
    return factor->loops & ~other->loops & OG_OUTER_LOOPS;
}

bool og_find_contraction(og_arena *arena, const og_kernel *kernel, og_contraction *found)
{
    if (kernel->kind != OG_KERNEL_CONTRACT)
        return false;
    const og_value *sum = kernel->stages.items[0].reductions.items[0], *term = sum->operands[0];
    if (sum->dtype == OG_BOOL || term->kind != OG_VALUE_APPLY || term->op != OG_MUL)
        return false;
    const og_value *a = term->operands[0], *b = term->operands[1];
    *found = own_loops(a, b) > own_loops(b, a) ? with_factors(arena, kernel, b, a)
                                               : with_factors(arena, kernel, a, b);
    return true;
}

og_contraction og_swap_factors(og_arena *arena, const og_kernel *kernel, const og_contraction *c)
{
    return with_factors(arena, kernel, c->right.value, c->left.value);
}
