/* Division and remainder. Nearly every rule needs a divisor that is provably positive. None
 * may drop an op that keeps a value from wrapping round. */
#include "ir/expr/private.h"

#include <math.h>

static og_term leading_term(const og_expr *expr)
{
    og_term leader = og_term_at(expr, 0);
    for (int i = 1; i < og_term_count(expr); i++)
        if (og_record(og_term_at(expr, i).factor)->degree > og_record(leader.factor)->degree)
            leader = og_term_at(expr, i);
    return leader;
}

/* The terms of `expr` that are multiples of coefficient * atoms, each divided by that. */
static const og_expr *divide_terms(og_exprs *pool, const og_expr *expr, int64_t coefficient,
                                   const og_monomial *atoms)
{
    og_tally quotient;
    og_tally_start(&quotient, 0);
    for (int i = 0; i < og_term_count(expr); i++) {
        og_term term = og_term_at(expr, i);
        og_monomial rest = og_monomial_of(term.factor);
        int64_t scale;
        bool divides = og_floor_mod(term.coefficient, coefficient) == 0 &&
                       og_floor_div(term.coefficient, coefficient, &scale);
        for (int j = 0; divides && j < atoms->degree; j++)
            divides = og_monomial_remove(&rest, atoms->atoms[j]);
        if (divides)
            og_tally_add(pool, &quotient, scale, og_monomial_expr(pool, &rest));
    }
    return og_tally_sum(pool, &quotient);
}

og_division og_long_division(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    enum { MAX_ROUNDS = 4 };
    og_division division = {og_int(pool, 0), a};
    if (og_expr_is(b, 0))
        return division;
    if (og_expr_is_constant(b)) {
        int64_t whole;
        pool->overflowed |= !og_floor_div(a->constant, b->constant, &whole);
        division.quotient =
            og_expr_offset(pool, divide_terms(pool, a, b->constant, &(og_monomial){0}), whole);
        division.remainder =
            og_expr_combine(pool, a, -1, og_expr_scale(pool, division.quotient, b->constant));
        return division;
    }
    og_term leader = leading_term(b);
    og_monomial atoms = og_monomial_of(leader.factor);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        const og_expr *part = divide_terms(pool, division.remainder, leader.coefficient, &atoms);
        if (og_expr_is(part, 0))
            break;
        division.quotient = og_expr_combine(pool, division.quotient, 1, part);
        division.remainder =
            og_expr_combine(pool, division.remainder, -1, og_expr_mul(pool, part, b));
    }
    return division;
}

const og_expr *og_expr_quotient(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    bool overflowed = og_exprs_take_overflow(pool);
    og_division division = og_long_division(pool, a, b);
    bool exact = !pool->overflowed && !og_expr_is(b, 0) && og_expr_is(division.remainder, 0);
    pool->overflowed = overflowed;
    return exact ? division.quotient : NULL;
}

/* Whether k * b <= a < (k + 1) * b. */
static bool lies_in_period(og_facts *facts, const og_expr *a, const og_expr *b, int64_t k)
{
    const og_expr *excess = og_expr_combine(facts->pool, a, -k, b);
    return og_prove_at_least(facts, excess, 0) &&
           og_prove_at_least(facts, og_expr_combine(facts->pool, b, -1, excess), 1);
}

const og_expr *og_settled_quotient(og_facts *facts, const og_expr *a, const og_expr *b)
{
    og_exprs *pool = facts->pool;
    og_division division = og_long_division(pool, a, b);
    const og_expr *rest = division.remainder;
    if (og_expr_is_constant(b) && rest->min != INT64_MIN && rest->max != INT64_MAX) {
        int64_t least, most;
        og_floor_div(rest->min, b->constant, &least);
        og_floor_div(rest->max, b->constant, &most);
        if (least == most)
            return og_expr_offset(pool, division.quotient, least);
    }
    for (int k = 0; k >= -1; k--)
        if (lies_in_period(facts, rest, b, k))
            return og_expr_offset(pool, division.quotient, k);
    return rest != a && lies_in_period(facts, a, b, 0) ? og_int(pool, 0) : NULL;
}

int64_t og_gcd(int64_t a, int64_t b)
{
    uint64_t x = a < 0 ? -(uint64_t)a : (uint64_t)a, y = b < 0 ? -(uint64_t)b : (uint64_t)b;
    while (y != 0) {
        uint64_t remainder = x % y;
        x = y;
        y = remainder;
    }
    return x > INT64_MAX ? 1 : (int64_t)x;
}

/* The greatest product that divides both a term and b, if b is a constant or a single term. */
static const og_expr *common_factor(og_exprs *pool, og_term term, const og_expr *b)
{
    if (og_expr_is_constant(b))
        return og_int(pool, og_gcd(term.coefficient, b->constant));
    if (og_term_count(b) != 1 || b->constant != 0)
        return og_int(pool, 1);
    og_monomial mine = og_monomial_of(term.factor), shared = {0};
    og_monomial theirs = og_monomial_of(og_term_at(b, 0).factor);
    for (int i = 0; i < theirs.degree; i++)
        if (og_monomial_remove(&mine, theirs.atoms[i]))
            shared.atoms[shared.degree++] = theirs.atoms[i];
    return og_expr_scale(pool, og_monomial_expr(pool, &shared),
                         og_gcd(term.coefficient, og_term_at(b, 0).coefficient));
}

/* a == unit * dividend + (something in [0, unit)) and b == unit * divisor. */
typedef struct coarser {
    const og_expr *unit, *dividend, *divisor;
} coarser;

static bool find_coarser(og_facts *facts, const og_expr *a, const og_expr *b, coarser *found)
{
    int term_count = og_term_count(a);
    for (int i = 0; i < term_count + facts->extent_count; i++) {
        const og_expr *unit = i < term_count ? common_factor(facts->pool, og_term_at(a, i), b)
                                             : facts->extents[i - term_count];
        if (og_expr_is(unit, 1) || unit == b)
            continue;
        *found = (coarser){unit, NULL, og_expr_quotient(facts->pool, b, unit)};
        if (found->divisor && og_prove_at_least(facts, unit, 1))
            found->dividend = og_settled_quotient(facts, a, unit);
        if (found->dividend)
            return true;
    }
    return false;
}

/* Long division, unless it would only spread a divisor of several terms over the remainder. */
static og_division take_out_multiples(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    og_division division = og_long_division(pool, a, b);
    if (og_expr_is_constant(b) || og_term_count(division.remainder) < og_term_count(a))
        return division;
    return (og_division){og_int(pool, 0), a};
}

static const og_expr *divide_rest(og_facts *facts, const og_expr *a, const og_expr *b)
{
    og_exprs *pool = facts->pool;
    coarser coarse;
    if (find_coarser(facts, a, b, &coarse))
        return og_expr_div(pool, coarse.dividend, coarse.divisor);
    if (og_term_count(a) == 1 && og_term_at(a, 0).coefficient == 1) {
        const og_expr *inner = og_term_at(a, 0).factor;
        /* (x // c + k) // b -> (x + k * c) // (c * b) */
        if (inner->kind == OG_EXPR_DIV && og_prove_at_least(facts, inner->rhs, 1)) {
            const og_expr *dividend = og_expr_combine(pool, inner->lhs, a->constant, inner->rhs);
            const og_expr *divisor = og_expr_mul(pool, inner->rhs, b);
            if (!(a->constant && og_expr_may_wrap(dividend)) && !og_expr_may_wrap(divisor))
                return og_expr_div(pool, dividend, divisor);
        }
    }
    /* x % (b * c) // b -> x // b % c */
    const og_expr *period = a->kind == OG_EXPR_MOD ? og_expr_quotient(pool, a->rhs, b) : NULL;
    if (period && period->min >= 0)
        return og_expr_mod(pool, og_expr_div(pool, a->lhs, b), period);
    return og_expr_binary(pool, OG_EXPR_DIV, a, b);
}

static const og_expr *simplify_div(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    if (b->max < 0)
        return og_expr_div(pool, og_expr_scale(pool, a, -1), og_expr_scale(pool, b, -1));
    og_facts facts = og_facts_about(pool, a, b);
    if (!og_prove_at_least(&facts, b, 1)) {
        /* (q * b) // b is q, except that it is 0 where b is. */
        const og_expr *exact = og_expr_quotient(pool, a, b);
        if (!exact || og_expr_quotient(pool, exact, b))
            return exact;
        return b->min < 0 ? NULL : og_expr_mul(pool, exact, og_expr_less(pool, og_int(pool, 0), b));
    }
    const og_expr *settled = og_settled_quotient(&facts, a, b);
    if (settled)
        return settled;
    og_division division = take_out_multiples(pool, a, b);
    return og_expr_add(pool, division.quotient, divide_rest(&facts, division.remainder, b));
}

/* As in a hash of sizes. What has loops is an index, and so within some tensor. */
static bool keeps_product_small(og_term remainder)
{
    const og_expr *x = remainder.factor->lhs;
    double most = fmax(fabs((double)x->min), fabs((double)x->max));
    return !x->loops && remainder.coefficient / 2 != 0 &&
           most * fabs((double)remainder.coefficient) >= 0x1p63;
}

/* Under % b, k * (x % m) is as good as k * x when b divides k * m. */
static const og_expr *drop_inner_remainders(og_facts *facts, const og_expr *a, const og_expr *b)
{
    og_exprs *pool = facts->pool;
    const og_expr *result = a;
    for (int i = 0; i < og_term_count(a); i++) {
        og_term term = og_term_at(a, i);
        const og_expr *inner = term.factor;
        if (inner->kind == OG_EXPR_MOD && !keeps_product_small(term) &&
            og_prove_at_least(facts, inner->rhs, 1) &&
            og_expr_quotient(pool, og_expr_scale(pool, inner->rhs, term.coefficient), b))
            result = og_expr_combine(pool, result, term.coefficient,
                                     og_expr_combine(pool, inner->lhs, -1, inner));
    }
    return og_expr_may_wrap(result) ? a : result;
}

static const og_expr *simplify_mod(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    if (og_expr_quotient(pool, a, b))
        return og_int(pool, 0);
    og_facts facts = og_facts_about(pool, a, b);
    if (!og_prove_at_least(&facts, b, 1))
        return NULL;
    const og_expr *settled = og_settled_quotient(&facts, a, b);
    if (settled)
        return og_expr_sub(pool, a, og_expr_mul(pool, settled, b));
    const og_expr *rest = take_out_multiples(pool, a, b).remainder;
    coarser coarse;
    if (find_coarser(&facts, rest, b, &coarse)) {
        const og_expr *wrapped = og_expr_mod(pool, coarse.dividend, coarse.divisor);
        const og_expr *shift = og_expr_combine(pool, wrapped, -1, coarse.dividend);
        return og_expr_add(pool, rest, og_expr_mul(pool, coarse.unit, shift));
    }
    const og_expr *plain = drop_inner_remainders(&facts, rest, b);
    return plain != rest ? og_expr_mod(pool, plain, b) : og_expr_binary(pool, OG_EXPR_MOD, rest, b);
}

const og_expr *og_expr_div(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    if (og_expr_is(b, 1) || og_expr_is(a, 0))
        return a;
    if (og_expr_is(b, 0))
        return b;
    if (og_expr_is_constant(a) && og_expr_is_constant(b)) {
        int64_t quotient;
        pool->overflowed |= !og_floor_div(a->constant, b->constant, &quotient);
        return og_int(pool, quotient);
    }
    const og_expr *simpler = og_expr_try(pool, OG_EXPR_DIV, simplify_div, a, b);
    return simpler ? simpler : og_expr_binary(pool, OG_EXPR_DIV, a, b);
}

const og_expr *og_expr_mod(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    if (og_expr_is(b, 0) || og_expr_is(b, 1))
        return og_int(pool, 0);
    if (og_expr_is_constant(a) && og_expr_is_constant(b))
        return og_int(pool, og_floor_mod(a->constant, b->constant));
    const og_expr *simpler = og_expr_try(pool, OG_EXPR_MOD, simplify_mod, a, b);
    return simpler ? simpler : og_expr_binary(pool, OG_EXPR_MOD, a, b);
}

const og_expr *og_expr_ceil_div(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    if (b->min > 0 && a->min > INT64_MIN)
        return og_expr_offset(pool, og_expr_div(pool, og_expr_offset(pool, a, -1), b), 1);
    return og_expr_scale(pool, og_expr_div(pool, og_expr_scale(pool, a, -1), b), -1);
}

static int count_dividing_terms(const og_expr *sum)
{
    int count = 0;
    for (int i = 0; i < og_term_count(sum); i++)
        count += og_record(og_term_at(sum, i).factor)->divides;
    return count;
}

/* Replaces scale * (x % n) with scale * (whole - n * high), where `whole` is x or x % (n * m) and
 * `high` is whole // n. Returns NULL unless that cancels another term. */
static const og_expr *merge_digits(og_exprs *pool, const og_expr *sum, const og_expr *scale,
                                   const og_expr *low, const og_expr *high, const og_expr *whole)
{
    const og_expr *digits = og_expr_combine(pool, low, 1, og_expr_mul(pool, high, low->rhs));
    const og_expr *without = og_expr_combine(pool, sum, -1, og_expr_mul(pool, scale, digits));
    if (count_dividing_terms(without) > count_dividing_terms(sum) - 2)
        return NULL;
    return og_expr_add(pool, without, og_expr_mul(pool, scale, whole));
}

static const og_expr *merge_remainder(og_facts *facts, const og_expr *sum, const og_expr *scale,
                                      const og_expr *low)
{
    og_exprs *pool = facts->pool;
    const og_expr *x = low->lhs, *n = low->rhs;
    if (!og_prove_at_least(facts, n, 1))
        return NULL;
    const og_expr *high = og_expr_div(pool, x, n);
    const og_expr *merged = merge_digits(pool, sum, scale, low, high, x);
    for (int i = 0; !merged && i < sum->term_count; i++) {
        og_monomial other = og_monomial_of(sum->terms[i].factor);
        for (int j = 0; !merged && j < other.degree; j++) {
            const og_expr *middle = other.atoms[j];
            if (middle->kind == OG_EXPR_MOD && middle->lhs == high &&
                og_prove_at_least(facts, middle->rhs, 1) &&
                !og_expr_may_wrap(og_expr_mul(pool, n, middle->rhs)))
                merged = merge_digits(pool, sum, scale, low, middle,
                                      og_expr_mod(pool, x, og_expr_mul(pool, n, middle->rhs)));
        }
    }
    return merged;
}

static const og_expr *recombine(og_exprs *pool, const og_expr *sum, const og_expr *same)
{
    og_facts facts = og_facts_about(pool, sum, same);
    for (int i = 0; i < sum->term_count; i++) {
        og_monomial atoms = og_monomial_of(sum->terms[i].factor);
        for (int j = 0; j < atoms.degree; j++) {
            if (atoms.atoms[j]->kind != OG_EXPR_MOD)
                continue;
            og_monomial rest = atoms;
            og_monomial_remove(&rest, atoms.atoms[j]);
            const og_expr *scale =
                og_expr_scale(pool, og_monomial_expr(pool, &rest), sum->terms[i].coefficient);
            const og_expr *merged = merge_remainder(&facts, sum, scale, atoms.atoms[j]);
            if (merged)
                return merged;
        }
    }
    return NULL;
}

const og_expr *og_expr_recombine(og_exprs *pool, const og_expr *sum)
{
    enum { MAX_DIVIDING_TERMS = 32 };
    int dividing = og_record(sum)->divides ? count_dividing_terms(sum) : 0;
    if (dividing < 2 || dividing > MAX_DIVIDING_TERMS)
        return sum;
    const og_expr *merged = og_expr_try(pool, OG_EXPR_SUM, recombine, sum, sum);
    return merged ? merged : sum;
}
