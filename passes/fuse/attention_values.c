/* The values of an attention kernel, from the pattern that attention.c has found. */
#include "ir/kernel/attention.h"
#include "passes/fuse/fuser.h"

/* Each factor of a matrix product, at one point of its result and one term of its sum. */
static void lower_factors(og_lowering *l, const og_node *product, const og_expr *const *index,
                          const og_expr *term, const og_node *const *nodes,
                          const og_value **factors)
{
    int rank = product->shape.rank;
    for (int i = 0; i < 2; i++) {
        const og_expr *at[OG_MAX_RANK] = {0};
        for (int axis = 0; axis < rank; axis++)
            at[axis] = axis == rank - 1 - i ? term : index[axis];
        factors[i] = og_lower(l, nodes[i], at);
    }
}

/* Every path from the scores leads to the same element, though a reshape may spell it otherwise. */
const og_value *og_lower_dot(og_lowering *l, const og_node *product, const og_expr *const *index)
{
    if (l->dot)
        return l->dot;
    const og_value *factors[2];
    lower_factors(l, product, index, l->depth, (const og_node *const *)product->operands, factors);
    const og_value *term = og_value_apply(l->fuser->values, OG_MUL, factors[0], factors[1], NULL);
    l->dot = og_intern_value(
        l->fuser->values,
        (og_value){.kind = OG_VALUE_REDUCED, .op = OG_ADD, .dtype = OG_F32, .operands = {term}});
    return l->dot;
}

static const og_value *number(og_values *values, double value)
{
    return og_value_constant(values, og_scalar_from_float(OG_F32, value));
}

void og_lower_attention(og_lowering *l, const og_node *root, const og_expr *const *index,
                        og_member *member)
{
    og_exprs *pool = l->fuser->exprs;
    og_values *values = l->fuser->values;
    const og_softmax_product *found = l->fuser->facts[root->id].attention;
    int rank = root->shape.rank;
    l->depth = index[rank + 1];
    l->dot = NULL;
    og_each (part, found->parts)
        OG_PUSH(l->fuser->arena, l->nodes, *part);
    const og_value *factors[2];
    lower_factors(l, root, index, index[rank],
                  (const og_node *[]){found->scores, root->operands[1]}, factors);
    values->span = root->span;
    og_attention a = {.score = factors[0], .value = factors[1]};
    og_weigh_values(values, &a);

    /* A sum of no terms is zero too. */
    const og_value *zero = number(values, 0);
    const og_value *counts =
        found->empty_row == OG_NAN_IS_ZERO ? og_value_apply(values, OG_LESS, zero, a.total, NULL)
        : found->empty_row == OG_EMPTY_IS_ZERO
            ? og_value_apply(values, OG_NOT_EQUAL, zero, a.total, NULL)
            : og_value_index(
                  values, OG_BOOL,
                  og_expr_less(pool, og_int(pool, 0), found->scores->shape.extents[rank - 1]));
    const og_value *share = og_value_apply(values, OG_DIV, number(values, 1), a.total, NULL);
    member->value = og_value_apply(values, OG_WHERE, counts,
                                   og_value_apply(values, OG_MUL, a.weighted, share, NULL), zero);
    member->position = og_flatten(pool, root->shape, index);
    member->per_row = true;
}
