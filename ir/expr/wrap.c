/* Where exact arithmetic and that of i64 may part ways. */
#include "ir/expr/expr.h"

static void note_data(void *found, const og_expr *part)
{
    *(bool *)found |= part->is_data;
}

bool og_expr_has_data(const og_expr *x)
{
    bool found = false;
    og_expr_walk(x, note_data, &found);
    return found;
}

bool og_expr_is_modest(const og_expr *x)
{
    enum { MODEST = 1 << 30 };
    bool has = x->constant > -MODEST && x->constant < MODEST;
    for (int i = 0; i < x->term_count; i++)
        has &= x->terms[i].coefficient > -MODEST && x->terms[i].coefficient < MODEST;
    return has;
}

bool og_expr_may_wrap(const og_expr *x)
{
    return (x->kind == OG_EXPR_SUM || x->kind == OG_EXPR_PRODUCT) &&
           (x->min == INT64_MIN || x->max == INT64_MAX) &&
           (og_expr_has_data(x) || !og_expr_is_modest(x));
}
