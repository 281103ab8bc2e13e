/* Integer expressions: every size, bound and index in the compiler.
 *
 * Expressions are interned, so equal pointers mean equal values, and kept as polynomials over
 * atoms, so that most equal values have equal pointers. Each carries a range, and loop variables
 * also know their symbolic extent, which is what lets `(i * M + j) // M` become `i`.
 * Division and remainder floor, and give 0 for a zero divisor. */
#ifndef OG_IR_EXPR_EXPR_H
#define OG_IR_EXPR_EXPR_H

#include "support/arena.h"
#include "support/map.h"

typedef enum og_expr_kind {
    OG_EXPR_CONSTANT, /* constant */
    OG_EXPR_SYMBOL,   /* known to the host before a kernel starts: name, number */
    OG_EXPR_LOOP,     /* in [0, lhs): number */
    OG_EXPR_OPAQUE,   /* in [0, lhs), computed from data inside a kernel: payload */
    OG_EXPR_SUM,      /* constant + the terms, none of which is a sum or a constant */
    OG_EXPR_PRODUCT,  /* lhs * rhs, with no coefficient */
    OG_EXPR_DIV,
    OG_EXPR_MOD,
    OG_EXPR_MIN,
    OG_EXPR_MAX,
    OG_EXPR_LESS, /* lhs < rhs, as 0 or 1 */
} og_expr_kind;

typedef struct og_expr og_expr;

/* One graph's expressions. */
typedef struct og_exprs og_exprs;

typedef struct og_term {
    int64_t coefficient;
    const og_expr *factor;
} og_term;

/* A set of loop variables, one bit for each number. */
typedef uint64_t og_loop_set;
enum { OG_MAX_LOOPS = 64 };

struct og_expr {
    og_expr_kind kind;
    int id;            /* dense, in order of creation */
    int64_t min, max;  /* inclusive; the limits of int64_t mean unbounded */
    og_loop_set loops; /* the variables that the value changes with */
    bool has_opaque;
    bool is_offset; /* a symbol that says where something begins, and not how large it is */
    bool is_data;   /* a symbol for a tensor's element, on which arithmetic may wrap round */
    int depth;      /* the greatest at which one of its symbols was made */
    int64_t constant;
    const og_expr *lhs, *rhs;
    const og_term *terms;
    int term_count;
    int number; /* symbols are numbered densely, in order of creation */
    const char *name;
    const void *payload;
    int weight; /* its parts, counted as a tree, up to OG_MAX_EXPR_WEIGHT */
};

/* Sizes as heavy as this are refused, which bounds the recursion and the text of any of them. */
enum { OG_MAX_EXPR_WEIGHT = 10000 };

og_exprs *og_exprs_new(og_arena *arena);
int og_exprs_count(const og_exprs *pool);
int og_exprs_symbol_count(const og_exprs *pool);
/* Whether constant arithmetic has overflowed since the last time this was asked. */
bool og_exprs_take_overflow(og_exprs *pool);

const og_expr *og_int(og_exprs *pool, int64_t value);
/* A new symbol, distinct from every other whatever its name. */
const og_expr *og_expr_symbol(og_exprs *pool, const char *name, int64_t min, int64_t max);
/* One that is an offset. Estimates take it to be 0. */
const og_expr *og_expr_offset_symbol(og_exprs *pool, const char *name, int64_t max);
/* One that is data. */
const og_expr *og_expr_data_symbol(og_exprs *pool, const char *name, int64_t min, int64_t max);
/* Interned by number and extent. An extent of 1 gives the constant 0. */
const og_expr *og_expr_loop(og_exprs *pool, int number, const og_expr *extent);
const og_expr *og_expr_opaque(og_exprs *pool, const void *payload, const og_expr *extent,
                              og_loop_set loops);

const og_expr *og_expr_add(og_exprs *pool, const og_expr *a, const og_expr *b);
const og_expr *og_expr_sub(og_exprs *pool, const og_expr *a, const og_expr *b);
const og_expr *og_expr_mul(og_exprs *pool, const og_expr *a, const og_expr *b);
const og_expr *og_expr_div(og_exprs *pool, const og_expr *a, const og_expr *b);
const og_expr *og_expr_mod(og_exprs *pool, const og_expr *a, const og_expr *b);
const og_expr *og_expr_min(og_exprs *pool, const og_expr *a, const og_expr *b);
const og_expr *og_expr_max(og_exprs *pool, const og_expr *a, const og_expr *b);
const og_expr *og_expr_less(og_exprs *pool, const og_expr *a, const og_expr *b);

/* Built from the above. Conditions are 0 or 1, so their product is their conjunction. */
const og_expr *og_expr_offset(og_exprs *pool, const og_expr *a, int64_t addend);
const og_expr *og_expr_scale(og_exprs *pool, const og_expr *a, int64_t factor);
const og_expr *og_expr_ceil_div(og_exprs *pool, const og_expr *a, const og_expr *b);
const og_expr *og_expr_at_most(og_exprs *pool, const og_expr *a, const og_expr *b);
const og_expr *og_expr_equal(og_exprs *pool, const og_expr *a, const og_expr *b);
const og_expr *og_expr_select(og_exprs *pool, const og_expr *condition, const og_expr *a,
                              const og_expr *b);
const og_expr *og_expr_product(og_exprs *pool, const og_expr *const *factors, int count);

/* The polynomial q for which a is q * b, or NULL. Unlike a // b, it owes nothing to b's value. */
const og_expr *og_expr_quotient(og_exprs *pool, const og_expr *a, const og_expr *b);

static inline bool og_expr_is(const og_expr *expr, int64_t value)
{
    return expr->kind == OG_EXPR_CONSTANT && expr->constant == value;
}

static inline bool og_expr_is_constant(const og_expr *expr)
{
    return expr->kind == OG_EXPR_CONSTANT;
}

/* How many loops and branches are around what is being built. */
void og_exprs_set_depth(og_exprs *pool, int depth);

/* Narrows a range, for a fact that the call checks before any kernel relies on it. The code that
 * makes those checks must therefore not trust ranges. A fact that is learnt in a loop or a branch
 * holds only there, and so is dropped unless the expression has no meaning outside. */
void og_expr_assume(og_exprs *pool, const og_expr *expr, int64_t min, int64_t max);

/* The `s` for which `expr` is `s * loop + rest`, where neither part changes with `loop`;
 * NULL if there is none. */
const og_expr *og_expr_stride(og_exprs *pool, const og_expr *expr, const og_expr *loop);

/* Rebuilds and simplifies `expr` with each symbol, loop and opaque leaf as `replace` gives it. */
typedef const og_expr *og_leaf_fn(void *state, const og_expr *leaf);
const og_expr *og_expr_rewrite(og_exprs *pool, const og_expr *expr, og_leaf_fn *replace,
                               void *state);

const og_expr *og_expr_replace(og_exprs *pool, const og_expr *expr, const og_expr *leaf,
                               const og_expr *by);

/* Calls `visit` once on everything in `expr`, parts first, but not on the extents of leaves. */
void og_expr_walk(const og_expr *expr, void (*visit)(void *state, const og_expr *part),
                  void *state);

/* Sets `flags[number]` for each symbol in `expr`. */
void og_flag_symbols(const og_expr *expr, bool *flags, bool value);

/* Expressions are exact, which sizes may be taken to be. A sum or a product of data, as in a hash,
 * is right only modulo 2^64. */
bool og_expr_may_wrap(const og_expr *x);
bool og_expr_has_data(const og_expr *x);
/* Whether its own constant and coefficients are such as sizes have. */
bool og_expr_is_modest(const og_expr *x);

/* The value, given that of each leaf. False on overflow. */
bool og_expr_evaluate(const og_expr *expr, int64_t (*leaf_value)(void *state, const og_expr *leaf),
                      void *state, int64_t *value);
/* The same modulo 2^64, as compiled code has it where nothing checks. */
int64_t og_expr_evaluate_wrapping(const og_expr *expr,
                                  int64_t (*leaf_value)(void *state, const og_expr *leaf),
                                  void *state);
/* The value with every symbol at `nominal` (kept within its range), saturating: for cost models. */
int64_t og_expr_estimate(const og_expr *expr, int64_t nominal);
/* As that, but at least 1, and not small merely because something is taken off: whoever writes
 * N - 256 or H - K has a larger N or H in mind. */
int64_t og_likely_extent(const og_expr *extent, int64_t nominal);

/* In the language's syntax. Loops print as `i0`, `i1`, and opaque leaves as `t` and their id. */
void og_print_expr(og_text *out, const og_expr *expr);
/* The same, with each symbol as `names` has it under its number. */
void og_print_expr_named(og_text *out, const og_expr *expr, const char *const *names);
/* A condition, as a comparison. `names` may be NULL. */
void og_print_condition(og_text *out, const og_expr *holds, const char *const *names);
const char *og_expr_text(og_arena *arena, const og_expr *expr);

/* A long formula of sizes that a dump would repeat is given a name. Between these first two, the
 * dump is printed once to count them; until the third, they then print as their names. The second
 * appends the definitions. `taken` has the names that are in use. */
void og_count_formulas(og_exprs *pool, const og_expr *const *sizes, int count);
void og_name_formulas(og_exprs *pool, og_text *out, const char *indent, const char *const *names,
                      og_map *taken);
void og_forget_formulas(og_exprs *pool);

/* Of their magnitudes. */
int64_t og_gcd(int64_t a, int64_t b);

#endif
