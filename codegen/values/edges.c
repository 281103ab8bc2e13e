/* An index such as `min(i + 1, W - 1)` or `(i - 1) % W` is linear except at an edge. Each part of
 * it is taken to go the way that it does in the middle of the loops, and that guess is tested for
 * each vector. Since every test is linear too, it holds in all the lanes if it holds in the worst.
 */
#include "codegen/values/access.h"

enum { HEAVIEST = 256, NEAR_AN_EDGE = 1024, LONG_ROW = 1 << 16 };

typedef struct {
    og_emitter *emitter;
    og_expr_list margins; /* none may be negative */
    bool failed;
} lineariser;

/* Whether it is so far from overflowing that a few such can be added. */
static bool has_room(const og_expr *index)
{
    return index->min > INT64_MIN / 4 && index->max < INT64_MAX / 4;
}

static int64_t in_the_middle(void *state, const og_expr *leaf)
{
    (void)state;
    if (leaf->kind == OG_EXPR_SYMBOL)
        return og_expr_estimate(leaf, OG_TYPICAL_EXTENT);
    return og_expr_estimate(leaf->lhs, OG_TYPICAL_EXTENT) / 2;
}

static int64_t likely_value(lineariser *s, const og_expr *expr)
{
    int64_t value;
    s->failed |= !og_expr_evaluate(expr, in_the_middle, NULL, &value);
    return value;
}

static void assume_at_most(lineariser *s, const og_expr *a, const og_expr *b)
{
    OG_PUSH(s->emitter->unit->arena, s->margins, og_expr_sub(s->emitter->exprs, b, a));
}

static const og_expr *linearise(lineariser *s, const og_expr *expr);

/* A division that usually gives one quotient, because its dividend seldom passes the divisor. */
static const og_expr *linearise_division(lineariser *s, const og_expr *expr, const og_expr *a,
                                         const og_expr *b)
{
    og_exprs *pool = s->emitter->exprs;
    int64_t quotient = likely_value(s, og_expr_div(pool, a, b));
    int64_t length = og_expr_estimate(og_loop_extent(s->emitter->vector), OG_TYPICAL_EXTENT);
    s->failed |= likely_value(s, b) < length / 2 || quotient < -1 || quotient > 1;
    if (s->failed)
        return expr;
    const og_expr *remainder = og_expr_sub(pool, a, og_expr_scale(pool, b, quotient));
    assume_at_most(s, og_int(pool, 0), remainder);
    assume_at_most(s, remainder, og_expr_offset(pool, b, -1));
    return expr->kind == OG_EXPR_MOD ? remainder : og_int(pool, quotient);
}

static const og_expr *linearise_choice(lineariser *s, const og_expr *expr, const og_expr *a,
                                       const og_expr *b)
{
    og_exprs *pool = s->emitter->exprs;
    bool is_less = likely_value(s, a) < likely_value(s, b);
    if (is_less)
        assume_at_most(s, og_expr_offset(pool, a, expr->kind == OG_EXPR_LESS), b);
    else
        assume_at_most(s, b, a);
    if (expr->kind == OG_EXPR_LESS)
        return og_int(pool, is_less);
    return is_less == (expr->kind == OG_EXPR_MIN) ? a : b;
}

static const og_expr *linearise(lineariser *s, const og_expr *expr)
{
    og_exprs *pool = s->emitter->exprs;
    if (s->failed || !og_varies(s->emitter, expr->loops) || expr->kind == OG_EXPR_LOOP)
        return expr;
    s->failed = expr->kind == OG_EXPR_OPAQUE;
    if (s->failed)
        return expr;
    if (expr->kind == OG_EXPR_SUM) {
        const og_expr *sum = og_int(pool, expr->constant);
        for (int i = 0; i < expr->term_count; i++)
            sum = og_expr_add(pool, sum,
                              og_expr_scale(pool, linearise(s, expr->terms[i].factor),
                                            expr->terms[i].coefficient));
        return sum;
    }
    const og_expr *a = linearise(s, expr->lhs), *b = linearise(s, expr->rhs);
    if (expr->kind == OG_EXPR_PRODUCT)
        return og_expr_mul(pool, a, b);
    s->failed |= !has_room(a) || !has_room(b);
    if (expr->kind == OG_EXPR_DIV || expr->kind == OG_EXPR_MOD)
        return linearise_division(s, expr, a, b);
    return linearise_choice(s, expr, a, b);
}

const og_expr *og_linearise(og_emitter *e, const og_expr *index, LLVMValueRef *holds)
{
    og_unit *unit = e->unit;
    lineariser s = {e, .failed = index->weight > HEAVIEST};
    og_exprs_take_overflow(e->exprs);
    const og_expr *linear = linearise(&s, index);
    og_each (margin, s.margins) {
        int64_t slope = og_slope(e, *margin);
        s.failed |= slope == OG_IRREGULAR;
        if (slope < 0)
            *margin = og_expr_offset(e->exprs, *margin, slope * (e->lanes - 1));
    }
    if (og_exprs_take_overflow(e->exprs) || s.failed || !s.margins.count ||
        og_slope(e, linear) != 1)
        return NULL;
    LLVMValueRef signs = og_integer(e->index_type, 0);
    og_each (margin, s.margins)
        if ((*margin)->min < 0)
            signs = LLVMBuildOr(unit->builder, signs, og_emit_index(e, *margin), "");
    *holds = og_compare(unit, signs, LLVMIntSGE, og_integer(e->index_type, 0));
    return linear;
}

typedef struct {
    const og_expr *vector;
    int64_t position; /* along it; from its end if negative */
} probe;

static int64_t in_a_long_row(void *state, const og_expr *leaf)
{
    const probe *p = state;
    if (leaf->kind == OG_EXPR_SYMBOL) /* data is more often the width of a border than of a row */
        return og_expr_estimate(leaf, leaf->is_data ? 1 : LONG_ROW);
    int64_t extent;
    og_expr_evaluate(leaf->lhs, in_a_long_row, state, &extent);
    return leaf != p->vector ? extent / 2 : p->position < 0 ? extent + p->position : p->position;
}

bool og_differs_only_near_edges(const og_emitter *e, const og_expr *condition, bool usual)
{
    if (og_loop_extent(e->vector)->max <= 2 * (int64_t)NEAR_AN_EDGE)
        return true;
    for (int side = -1; side <= 1; side += 2) {
        int64_t holds;
        og_expr_evaluate(condition, in_a_long_row,
                         &(probe){e->vector, (int64_t)side * NEAR_AN_EDGE}, &holds);
        if ((holds != 0) != usual)
            return false;
    }
    return true;
}
