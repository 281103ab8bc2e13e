/* Comparisons, minima and maxima. */
#include "ir/expr/private.h"

static bool prove_at_most(og_facts *facts, const og_expr *a, const og_expr *b)
{
    return a->max <= b->min || og_prove_at_least(facts, og_expr_combine(facts->pool, b, -1, a), 0);
}

/* Whether `winner` is the minimum (or maximum) of the two. */
static bool prevails(og_facts *facts, og_expr_kind kind, const og_expr *winner,
                     const og_expr *loser)
{
    return kind == OG_EXPR_MIN ? prove_at_most(facts, winner, loser)
                               : prove_at_most(facts, loser, winner);
}

static const og_expr *extreme(og_exprs *pool, og_expr_kind kind, const og_expr *a,
                              const og_expr *b);

static bool wraps_when_offset(og_exprs *pool, const og_expr *x, int64_t k)
{
    bool passes_limit = k > 0 ? x->max > INT64_MAX - k : x->min < INT64_MIN - k;
    return passes_limit && og_expr_may_wrap(og_expr_offset(pool, x, k));
}

/* max(max(p, q) + k, b) -> max(p + k, b) when b is at least q + k, so that a chain of slices keeps
 * a size of one clamp. */
static const og_expr *drop_inner_clamp(og_facts *facts, og_expr_kind kind, const og_expr *a,
                                       const og_expr *b)
{
    if (og_term_count(a) != 1 || og_term_at(a, 0).coefficient != 1)
        return NULL;
    const og_expr *inner = og_term_at(a, 0).factor;
    if (inner->kind != kind || wraps_when_offset(facts->pool, inner->lhs, a->constant) ||
        wraps_when_offset(facts->pool, inner->rhs, a->constant))
        return NULL;
    const og_expr *p = og_expr_offset(facts->pool, inner->lhs, a->constant);
    const og_expr *q = og_expr_offset(facts->pool, inner->rhs, a->constant);
    if (prevails(facts, kind, b, q))
        return extreme(facts->pool, kind, p, b);
    return prevails(facts, kind, b, p) ? extreme(facts->pool, kind, q, b) : NULL;
}

static const og_expr *simplify_extreme(og_exprs *pool, og_expr_kind kind, const og_expr *a,
                                       const og_expr *b)
{
    og_facts facts = og_facts_about(pool, a, b);
    if (prevails(&facts, kind, b, a))
        return b;
    if (prevails(&facts, kind, a, b))
        return a;
    const og_expr *simpler = drop_inner_clamp(&facts, kind, a, b);
    return simpler ? simpler : drop_inner_clamp(&facts, kind, b, a);
}

static const og_expr *simplify_min(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    return simplify_extreme(pool, OG_EXPR_MIN, a, b);
}

static const og_expr *simplify_max(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    return simplify_extreme(pool, OG_EXPR_MAX, a, b);
}

static const og_expr *extreme(og_exprs *pool, og_expr_kind kind, const og_expr *a, const og_expr *b)
{
    if (a == b || a->max <= b->min)
        return kind == OG_EXPR_MIN ? a : b;
    if (b->max <= a->min)
        return kind == OG_EXPR_MIN ? b : a;
    bool ordered = og_expr_is_constant(b) || (!og_expr_is_constant(a) && a->id < b->id);
    const og_expr *first = ordered ? a : b, *second = ordered ? b : a;
    const og_expr *simpler =
        og_expr_try(pool, kind, kind == OG_EXPR_MIN ? simplify_min : simplify_max, first, second);
    return simpler ? simpler : og_expr_binary(pool, kind, first, second);
}

const og_expr *og_expr_min(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    return extreme(pool, OG_EXPR_MIN, a, b);
}

const og_expr *og_expr_max(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    return extreme(pool, OG_EXPR_MAX, a, b);
}

/* margin >= 0 exactly when margin // unit >= 0, which may have fewer terms: with b in [0, 64),
 * 64 * a + b < 64 is a < 1. */
static const og_expr *coarsen(og_facts *facts, const og_expr *margin)
{
    int term_count = og_term_count(margin);
    for (int i = 0; i < term_count + facts->extent_count; i++) {
        const og_expr *unit;
        if (i < term_count) {
            int64_t coefficient = og_term_at(margin, i).coefficient;
            unit = og_int(facts->pool, coefficient < -INT64_MAX ? 1
                                       : coefficient < 0        ? -coefficient
                                                                : coefficient);
        } else {
            unit = facts->extents[i - term_count];
        }
        if (unit->max <= 1)
            continue;
        const og_expr *coarse = og_settled_quotient(facts, margin, unit);
        if (coarse)
            return coarse;
    }
    return NULL;
}

/* margin >= 0, with only positive coefficients on either side. */
static const og_expr *normal_comparison(og_exprs *pool, const og_expr *margin)
{
    const og_expr *lhs = og_int(pool, 0);
    for (int i = 0; i < og_term_count(margin); i++) {
        og_term term = og_term_at(margin, i);
        if (term.coefficient < 0)
            lhs =
                og_expr_combine(pool, lhs, -1, og_expr_scale(pool, term.factor, term.coefficient));
    }
    const og_expr *rhs = og_expr_offset(pool, og_expr_combine(pool, margin, 1, lhs), 1);
    if (og_expr_is_constant(lhs)) {
        lhs = og_expr_scale(pool, og_int(pool, rhs->constant), -1);
        rhs = og_expr_combine(pool, rhs, 1, lhs);
    }
    if (og_expr_is(lhs, 0) && rhs->min == 0 && rhs->max == 1)
        return rhs;
    if (og_expr_is(rhs, 1) && lhs->min == 0 && lhs->max == 1)
        return og_expr_combine(pool, rhs, -1, lhs);
    return og_expr_binary(pool, OG_EXPR_LESS, lhs, rhs);
}

static const og_expr *simplify_less(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    og_facts facts = og_facts_about(pool, a, b);
    const og_expr *margin = og_expr_offset(pool, og_expr_sub(pool, b, a), -1);
    if (og_prove_at_least(&facts, margin, 0))
        return og_int(pool, 1);
    if (og_prove_at_least(&facts, og_expr_scale(pool, margin, -1), 1))
        return og_int(pool, 0);
    const og_expr *coarse = coarsen(&facts, margin);
    if (coarse)
        return og_expr_less(pool, og_int(pool, -1), coarse);
    return normal_comparison(pool, margin);
}

const og_expr *og_expr_less(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    if (a == b || a->max < b->min || a->min >= b->max)
        return og_int(pool, a->max < b->min);
    if (og_expr_is(a, 0) && b->min == 0 && b->max == 1)
        return b;
    const og_expr *simpler = og_expr_try(pool, OG_EXPR_LESS, simplify_less, a, b);
    return simpler ? simpler : og_expr_binary(pool, OG_EXPR_LESS, a, b);
}

const og_expr *og_expr_at_most(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    if (a->max <= b->min)
        return og_int(pool, 1);
    if (og_expr_is_constant(a))
        return og_expr_less(pool, og_expr_offset(pool, a, -1), b);
    /* Adding 1 to a value from the caller might overflow; an index has room to spare. */
    if (b->max < INT64_MAX || a->loops || b->loops)
        return og_expr_less(pool, a, og_expr_offset(pool, b, 1));
    return og_expr_sub(pool, og_int(pool, 1), og_expr_less(pool, b, a));
}

const og_expr *og_expr_equal(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    const og_expr *first = a->id < b->id ? a : b, *second = a->id < b->id ? b : a;
    const og_expr *below = og_expr_less(pool, first, second);
    const og_expr *above = og_expr_less(pool, second, first);
    return og_expr_sub(pool, og_int(pool, 1), og_expr_max(pool, below, above));
}
