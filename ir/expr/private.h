/* What the files that implement ir/expr/expr.h share. */
#ifndef OG_IR_EXPR_PRIVATE_H
#define OG_IR_EXPR_PRIVATE_H

#include "ir/expr/expr.h"
#include "support/map.h"

struct og_exprs {
    og_arena *arena;
    og_map interned;
    og_map simplified; /* (kind, operands, assumptions) -> result */
    int count, symbol_count;
    int assumptions; /* how many ranges have been narrowed */
    int nesting;     /* of simplifications in progress */
    int depth;
    uint64_t traversals;
    bool overflowed;
    struct og_abbreviations *abbreviations; /* unless NULL, what printing goes by */
};

/* Every expression is the head of one of these. */
typedef struct og_expr_record {
    og_expr expr;
    og_exprs *pool;
    /* A monomial is a chain of products whose right operands are its atoms, in order. Anything
     * else has degree 1, a product too large to multiply out included. */
    int degree;
    bool divides; /* it, one of its atoms, or one of its terms' is a DIV or a MOD */
    /* What the traversal numbered `traversal` made of it: */
    uint64_t traversal;
    int64_t value;
} og_expr_record;

static inline og_expr_record *og_record(const og_expr *expr)
{
    return (og_expr_record *)expr;
}

/* The largest polynomials that are multiplied out. */
enum { OG_MAX_DEGREE = 24, OG_MAX_TERMS = 192 };

/* Any expression, seen as its `constant` plus terms. */
int og_term_count(const og_expr *expr);
og_term og_term_at(const og_expr *expr, int position);

/* A term's factor, taken apart. */
typedef struct og_monomial {
    int degree;
    const og_expr *atoms[OG_MAX_DEGREE];
} og_monomial;

og_monomial og_monomial_of(const og_expr *factor);
const og_expr *og_monomial_expr(og_exprs *pool, const og_monomial *monomial);
/* Takes one `atom` out; false if there is none. */
bool og_monomial_remove(og_monomial *monomial, const og_expr *atom);

/* a + scale * b, with no attempt to put quotients and remainders back together. */
const og_expr *og_expr_combine(og_exprs *pool, const og_expr *a, int64_t scale, const og_expr *b);

/* Gathers a sum term by term, without interning each sum on the way. */
typedef struct og_tally {
    int64_t constant;
    int count;
    og_term terms[OG_MAX_TERMS + 1];
} og_tally;

static inline void og_tally_start(og_tally *tally, int64_t constant)
{
    tally->constant = constant;
    tally->count = 0;
}

/* `monomial` is a constant or a term's factor. */
void og_tally_add(og_exprs *pool, og_tally *tally, int64_t scale, const og_expr *monomial);
const og_expr *og_tally_sum(og_exprs *pool, og_tally *tally);

/* The node for a binary kind, as it stands, or a constant if its range is one value. */
const og_expr *og_expr_binary(og_exprs *pool, og_expr_kind kind, const og_expr *a,
                              const og_expr *b);

/* Runs `rule` once for these operands. If it returns NULL, overflows or nests too deeply, so does
 * nothing: the result is NULL. */
typedef const og_expr *og_rule_fn(og_exprs *pool, const og_expr *a, const og_expr *b);
const og_expr *og_expr_try(og_exprs *pool, og_expr_kind kind, og_rule_fn *rule, const og_expr *a,
                           const og_expr *b);

/* Division and remainder of constants. False on overflow. */
bool og_floor_div(int64_t a, int64_t b, int64_t *quotient);
int64_t og_floor_mod(int64_t a, int64_t b);

/* a == quotient * b + remainder, as polynomials. */
typedef struct og_division {
    const og_expr *quotient, *remainder;
} og_division;

og_division og_long_division(og_exprs *pool, const og_expr *a, const og_expr *b);

/* (x // n) * n + x % n -> x, and its relatives, anywhere in a sum. */
const og_expr *og_expr_recombine(og_exprs *pool, const og_expr *sum);

enum { OG_MAX_FACTS = 32 };

/* What follows from being inside the loops that some expressions mention. */
typedef struct og_facts {
    og_exprs *pool;
    int count, extent_count;
    struct {
        const og_expr *expr;
        int64_t min;
    } at_least[OG_MAX_FACTS];
    const og_expr *extents[OG_MAX_FACTS];
    int budget; /* steps left in the current proof */
} og_facts;

og_facts og_facts_about(og_exprs *pool, const og_expr *a, const og_expr *b);
/* False means only that no proof was found. */
bool og_prove_at_least(og_facts *facts, const og_expr *expr, int64_t min);

/* a // b, for a positive b, if the bounds of long division's remainder decide it; else NULL. */
const og_expr *og_settled_quotient(og_facts *facts, const og_expr *a, const og_expr *b);

#endif
