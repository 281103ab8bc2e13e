#include "ir/kernel/contraction.h"

static og_factor factor_of(const og_value *value)
{
    const og_value *load = value->operands[0];
    bool widens = value->kind == OG_VALUE_APPLY && value->op == OG_CAST &&
                  load->kind == OG_VALUE_LOAD && og_compute_dtype(load->dtype) == value->dtype;
    return (og_factor){value, widens ? load : value};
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
