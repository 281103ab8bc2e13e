/* Proves that a polynomial is not negative, by replacing its atoms, newest first, with their
 * symbolic bounds. An atom's bounds are older than it is, so this runs out of atoms. */
#include "ir/expr/private.h"

enum { PROOF_STEPS = 64 };

static bool divides_every_term(const og_expr *atom, const og_expr *sum)
{
    for (int i = 0; i < sum->term_count; i++) {
        og_monomial monomial = og_monomial_of(sum->terms[i].factor);
        if (!og_monomial_remove(&monomial, atom))
            return false;
    }
    return sum->constant == 0;
}

static void learn(og_facts *facts, const og_expr *expr, int64_t min)
{
    if (expr->min >= min || og_expr_is_constant(expr) || facts->count == OG_MAX_FACTS)
        return;
    facts->at_least[facts->count].expr = expr;
    facts->at_least[facts->count++].min = min;
    const og_expr *a = expr->lhs, *b = expr->rhs;
    int64_t bound;
    if (expr->kind == OG_EXPR_SUM && expr->term_count == 1) {
        int64_t coefficient = expr->terms[0].coefficient;
        if (coefficient > 0 && !__builtin_sub_overflow(min, expr->constant, &bound))
            learn(facts, expr->terms[0].factor, bound / coefficient + (bound % coefficient > 0));
    } else if (expr->kind == OG_EXPR_SUM && min > 0) {
        og_monomial first = og_monomial_of(expr->terms[0].factor);
        for (int i = 0; i < first.degree; i++)
            if (first.atoms[i]->min >= 0 && divides_every_term(first.atoms[i], expr))
                learn(facts, first.atoms[i], 1);
    } else if (expr->kind == OG_EXPR_PRODUCT && min > 0 && a->min >= 0 && b->min >= 0) {
        learn(facts, a, 1);
        learn(facts, b, 1);
    } else if (expr->kind == OG_EXPR_DIV && min > 0 && b->min >= 0) {
        learn(facts, b, 1);
        if (!__builtin_mul_overflow(min, b->min > 1 ? b->min : 1, &bound))
            learn(facts, a, bound);
    } else if (expr->kind == OG_EXPR_MIN) {
        learn(facts, a, min);
        learn(facts, b, min);
    } else if (expr->kind == OG_EXPR_MAX && b->max < min) {
        learn(facts, a, min);
    }
}

static void learn_from_leaf(void *state, const og_expr *part)
{
    og_facts *facts = state;
    if (part->kind != OG_EXPR_LOOP && part->kind != OG_EXPR_OPAQUE)
        return;
    for (int i = 0; i < facts->extent_count; i++)
        if (facts->extents[i] == part->lhs)
            return;
    if (facts->extent_count < OG_MAX_FACTS)
        facts->extents[facts->extent_count++] = part->lhs;
    learn(facts, part->lhs, 1);
}

static bool varies(const og_expr *expr)
{
    return expr->loops || expr->has_opaque;
}

og_facts og_facts_about(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    og_facts facts = {.pool = pool};
    if (varies(a))
        og_expr_walk(a, learn_from_leaf, &facts);
    if (b != a && varies(b))
        og_expr_walk(b, learn_from_leaf, &facts);
    return facts;
}

static int64_t known_min(const og_facts *facts, const og_expr *expr)
{
    int64_t min = expr->min;
    for (int i = 0; i < facts->count; i++)
        if (facts->at_least[i].expr == expr && facts->at_least[i].min > min)
            min = facts->at_least[i].min;
    return min;
}

static bool prove(og_facts *facts, const og_expr *expr);

static bool is_positive(og_facts *facts, const og_expr *expr)
{
    return known_min(facts, expr) > 0 || prove(facts, og_expr_offset(facts->pool, expr, -1));
}

static const og_expr *constant_bound(og_facts *facts, const og_expr *expr, bool upper)
{
    int64_t bound = upper ? expr->max : known_min(facts, expr);
    return bound == INT64_MIN || bound == INT64_MAX ? NULL : og_int(facts->pool, bound);
}

static const og_expr *bound_over_loops(og_facts *facts, const og_expr *expr, bool upper);

/* Division is monotonic, so it carries a bound on the dividend over to the quotient. */
static const og_expr *bound_quotient(og_facts *facts, const og_expr *atom, bool upper)
{
    og_exprs *pool = facts->pool;
    const og_expr *bound = bound_over_loops(facts, atom->lhs, upper);
    if (!bound)
        return NULL;
    og_division division = og_long_division(pool, bound, atom->rhs);
    if (og_expr_is(division.remainder, 0))
        return division.quotient;
    if (og_expr_is(division.remainder, -1))
        return og_expr_offset(pool, division.quotient, -1);
    return og_expr_div(pool, bound, atom->rhs);
}

/* A bound that holds in every iteration, or NULL. */
static const og_expr *bound_atom(og_facts *facts, const og_expr *atom, bool upper)
{
    if (!varies(atom))
        return atom;
    if (upper && (atom->kind == OG_EXPR_LOOP || atom->kind == OG_EXPR_OPAQUE))
        return og_expr_offset(facts->pool, atom->lhs, -1);
    bool divides = atom->kind == OG_EXPR_DIV || (upper && atom->kind == OG_EXPR_MOD);
    if (!divides || varies(atom->rhs) || facts->budget-- <= 0 || !is_positive(facts, atom->rhs))
        return constant_bound(facts, atom, upper);
    return atom->kind == OG_EXPR_MOD ? og_expr_offset(facts->pool, atom->rhs, -1)
                                     : bound_quotient(facts, atom, upper);
}

static const og_expr *bound_over_loops(og_facts *facts, const og_expr *expr, bool upper)
{
    og_exprs *pool = facts->pool;
    const og_expr *sum = og_int(pool, expr->constant);
    for (int i = 0; i < og_term_count(expr); i++) {
        og_term term = og_term_at(expr, i);
        og_monomial monomial = og_monomial_of(term.factor);
        bool upward = upper == (term.coefficient > 0);
        const og_expr *product = og_int(pool, 1);
        for (int j = 0; j < monomial.degree; j++) {
            const og_expr *bound = bound_atom(facts, monomial.atoms[j], upward);
            if (!bound)
                return NULL;
            /* A product is monotonic only in factors that are not negative. */
            if (monomial.degree > 1 && varies(term.factor) &&
                (upward ? monomial.atoms[j] : bound)->min < 0)
                return NULL;
            product = og_expr_mul(pool, product, bound);
        }
        sum = og_expr_combine(pool, sum, term.coefficient, product);
    }
    return sum;
}

static const og_expr *newest_atom(const og_expr *expr)
{
    const og_expr *newest = NULL;
    for (int i = 0; i < og_term_count(expr); i++) {
        og_monomial monomial = og_monomial_of(og_term_at(expr, i).factor);
        for (int j = 0; j < monomial.degree; j++)
            if (!newest || monomial.atoms[j]->id > newest->id)
                newest = monomial.atoms[j];
    }
    return newest;
}

/* Whether quotient * value + remainder is not negative. */
static bool prove_at(og_facts *facts, og_division line, const og_expr *value)
{
    og_exprs *pool = facts->pool;
    return value && prove(facts, og_expr_combine(pool, line.remainder, 1,
                                                 og_expr_mul(pool, line.quotient, value)));
}

/* n * (x // n) lies in [x - n + 1, x], and an integer e is not negative if n * e + n - 1 is not. */
static bool prove_scaled(og_facts *facts, og_division line, const og_expr *atom, bool upper)
{
    og_exprs *pool = facts->pool;
    const og_expr *slack = og_expr_offset(pool, atom->rhs, -1);
    line.remainder = og_expr_combine(pool, slack, 1, og_expr_mul(pool, line.remainder, atom->rhs));
    return prove_at(facts, line, upper ? atom->lhs : og_expr_combine(pool, atom->lhs, -1, slack));
}

/* The polynomial is least where the atom is greatest (`upper`) or least. */
static bool prove_at_bound(og_facts *facts, og_division line, const og_expr *atom, bool upper)
{
    const og_expr *a = atom->lhs, *b = atom->rhs;
    switch (atom->kind) {
    case OG_EXPR_LOOP:
    case OG_EXPR_OPAQUE: return prove_at(facts, line, bound_atom(facts, atom, upper));
    case OG_EXPR_DIV:
        return is_positive(facts, b) && ((varies(a) && !varies(b) &&
                                          prove_at(facts, line, bound_atom(facts, atom, upper))) ||
                                         prove_scaled(facts, line, atom, upper));
    case OG_EXPR_MOD:
        if (!upper || b->min < 0)
            return false;
        return prove_at(facts, line,
                        is_positive(facts, b) ? og_expr_offset(facts->pool, b, -1) : b) ||
               (a->min >= 0 && prove_at(facts, line, a));
    case OG_EXPR_MIN:
    case OG_EXPR_MAX:
        if (upper == (atom->kind == OG_EXPR_MIN))
            return prove_at(facts, line, a) || prove_at(facts, line, b);
        if (atom->kind == OG_EXPR_MAX && b->max < known_min(facts, atom))
            return prove_at(facts, line, a);
        return prove_at(facts, line, a) && prove_at(facts, line, b);
    case OG_EXPR_CONSTANT:
    case OG_EXPR_SYMBOL:
    case OG_EXPR_SUM:
    case OG_EXPR_PRODUCT:
    case OG_EXPR_LESS: break;
    }
    return false;
}

static bool follows_from_a_fact(og_facts *facts, const og_expr *expr)
{
    for (int i = 0; i < facts->count; i++) {
        const og_expr *known = facts->at_least[i].expr;
        if (known->term_count < 2)
            continue; /* already passed on to its atoms */
        const og_expr *excess = og_expr_offset(facts->pool, known, -facts->at_least[i].min);
        if (og_expr_combine(facts->pool, expr, -1, excess)->min >= 0)
            return true;
    }
    return false;
}

static bool prove(og_facts *facts, const og_expr *expr)
{
    if (known_min(facts, expr) >= 0)
        return true;
    if (expr->max < 0 || facts->budget-- <= 0)
        return false;
    if (follows_from_a_fact(facts, expr))
        return true;
    const og_expr *atom = newest_atom(expr);
    og_division line = og_long_division(facts->pool, expr, atom);
    bool upper = !prove(facts, line.quotient);
    if (upper && !prove(facts, og_expr_scale(facts->pool, line.quotient, -1)))
        return false;
    return prove_at_bound(facts, line, atom, upper) ||
           prove_at(facts, line, constant_bound(facts, atom, upper));
}

bool og_prove_at_least(og_facts *facts, const og_expr *expr, int64_t min)
{
    if (known_min(facts, expr) >= min)
        return true;
    bool overflowed = og_exprs_take_overflow(facts->pool);
    facts->budget = PROOF_STEPS;
    bool proved = prove(facts, og_expr_offset(facts->pool, expr, -min)) && !facts->pool->overflowed;
    facts->pool->overflowed = overflowed;
    return proved;
}
