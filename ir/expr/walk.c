/* Traversals. Each marks the parts it has seen with a number of its own, so that shared parts cost
 * nothing more; a traversal begun inside another only makes the outer one look again. */
#include "ir/expr/private.h"

static uint64_t begin_traversal(const og_expr *expr)
{
    return ++og_record(expr)->pool->traversals;
}

static void walk(const og_expr *expr, uint64_t traversal,
                 void (*visit)(void *state, const og_expr *part), void *state)
{
    if (og_record(expr)->traversal == traversal)
        return;
    if (expr->rhs) {
        walk(expr->lhs, traversal, visit, state);
        walk(expr->rhs, traversal, visit, state);
    }
    for (int i = 0; i < expr->term_count; i++)
        walk(expr->terms[i].factor, traversal, visit, state);
    visit(state, expr);
    og_record(expr)->traversal = traversal;
}

void og_expr_walk(const og_expr *expr, void (*visit)(void *state, const og_expr *part), void *state)
{
    walk(expr, begin_traversal(expr), visit, state);
}

typedef struct {
    bool *flags, value;
} flagging;

static void flag_symbol(void *state, const og_expr *part)
{
    const flagging *f = state;
    if (part->kind == OG_EXPR_SYMBOL)
        f->flags[part->number] = f->value;
}

void og_flag_symbols(const og_expr *expr, bool *flags, bool value)
{
    og_expr_walk(expr, flag_symbol, &(flagging){flags, value});
}

typedef struct rewriter {
    og_exprs *pool;
    og_leaf_fn *replace;
    void *state;
    og_map done;
} rewriter;

static const og_expr *rewrite(rewriter *self, const og_expr *expr);

static const og_expr *rewrite_sum(rewriter *self, const og_expr *expr)
{
    const og_expr *sum = NULL; /* built only once a term has changed */
    for (int i = 0; i < expr->term_count; i++) {
        const og_expr *factor = rewrite(self, expr->terms[i].factor);
        if (!sum && factor != expr->terms[i].factor) {
            sum = og_int(self->pool, expr->constant);
            for (int j = 0; j < i; j++)
                sum = og_expr_combine(self->pool, sum, expr->terms[j].coefficient,
                                      expr->terms[j].factor);
        }
        if (sum)
            sum = og_expr_combine(self->pool, sum, expr->terms[i].coefficient, factor);
    }
    return sum ? og_expr_recombine(self->pool, sum) : expr;
}

static const og_expr *rebuild(rewriter *self, const og_expr *expr)
{
    static og_rule_fn *const builders[] = {
        [OG_EXPR_PRODUCT] = og_expr_mul, [OG_EXPR_DIV] = og_expr_div, [OG_EXPR_MOD] = og_expr_mod,
        [OG_EXPR_MIN] = og_expr_min,     [OG_EXPR_MAX] = og_expr_max, [OG_EXPR_LESS] = og_expr_less,
    };
    if (expr->kind == OG_EXPR_SUM)
        return rewrite_sum(self, expr);
    if (!expr->rhs)
        return og_expr_is_constant(expr) ? expr : self->replace(self->state, expr);
    const og_expr *a = rewrite(self, expr->lhs), *b = rewrite(self, expr->rhs);
    return a == expr->lhs && b == expr->rhs ? expr : builders[expr->kind](self->pool, a, b);
}

/* Simplifying starts traversals of its own, which would wipe out marks: hence the map. */
static const og_expr *rewrite(rewriter *self, const og_expr *expr)
{
    enum { WORTH_REMEMBERING = 32 };
    if (expr->weight < WORTH_REMEMBERING)
        return rebuild(self, expr);
    void **slot = og_map_slot(&self->done, &expr->id, sizeof expr->id);
    if (!*slot)
        *slot = og_record(rebuild(self, expr));
    return *slot;
}

const og_expr *og_expr_rewrite(og_exprs *pool, const og_expr *expr, og_leaf_fn *replace,
                               void *state)
{
    rewriter self = {pool, replace, state, {.arena = pool->arena}};
    return rewrite(&self, expr);
}

static const og_expr *replace_leaf(void *state, const og_expr *leaf)
{
    const og_expr *const *pair = (const og_expr *const *)state;
    return leaf == pair[0] ? pair[1] : leaf;
}

const og_expr *og_expr_replace(og_exprs *pool, const og_expr *expr, const og_expr *leaf,
                               const og_expr *by)
{
    return og_expr_rewrite(pool, expr, replace_leaf, (void *)(const og_expr *[]){leaf, by});
}

typedef struct evaluator {
    int64_t (*leaf_value)(void *state, const og_expr *leaf);
    void *state;
    uint64_t traversal;
    bool overflowed, wraps;
} evaluator;

static int64_t saturated(evaluator *self, bool negative)
{
    self->overflowed = true;
    return negative ? INT64_MIN : INT64_MAX;
}

static int64_t multiply(evaluator *self, int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) && !self->wraps
               ? saturated(self, (a < 0) != (b < 0))
               : product;
}

static int64_t evaluate(evaluator *self, const og_expr *expr);

static int64_t compute(evaluator *self, const og_expr *expr)
{
    int64_t a = expr->rhs ? evaluate(self, expr->lhs) : 0;
    int64_t b = expr->rhs ? evaluate(self, expr->rhs) : 0;
    int64_t result = expr->constant;
    switch (expr->kind) {
    case OG_EXPR_CONSTANT: break;
    case OG_EXPR_SYMBOL:
    case OG_EXPR_LOOP:
    case OG_EXPR_OPAQUE: return self->leaf_value(self->state, expr);
    case OG_EXPR_SUM:
        for (int i = 0; i < expr->term_count; i++) {
            int64_t term =
                multiply(self, expr->terms[i].coefficient, evaluate(self, expr->terms[i].factor));
            if (__builtin_add_overflow(result, term, &result) && !self->wraps)
                result = saturated(self, term < 0);
        }
        break;
    case OG_EXPR_PRODUCT: return multiply(self, a, b);
    case OG_EXPR_DIV: return og_floor_div(a, b, &result) ? result : saturated(self, false);
    case OG_EXPR_MOD: return og_floor_mod(a, b);
    case OG_EXPR_MIN: return a < b ? a : b;
    case OG_EXPR_MAX: return a > b ? a : b;
    case OG_EXPR_LESS: return a < b;
    }
    return result;
}

static int64_t evaluate(evaluator *self, const og_expr *expr)
{
    og_expr_record *record = og_record(expr);
    if (record->traversal != self->traversal) {
        record->value = compute(self, expr);
        record->traversal = self->traversal;
    }
    return record->value;
}

bool og_expr_evaluate(const og_expr *expr, int64_t (*leaf_value)(void *state, const og_expr *leaf),
                      void *state, int64_t *value)
{
    evaluator self = {leaf_value, state, .traversal = begin_traversal(expr)};
    *value = evaluate(&self, expr);
    return !self.overflowed;
}

int64_t og_expr_evaluate_wrapping(const og_expr *expr,
                                  int64_t (*leaf_value)(void *state, const og_expr *leaf),
                                  void *state)
{
    return evaluate(&(evaluator){leaf_value, state, begin_traversal(expr), .wraps = true}, expr);
}

static int64_t nominal_value(void *state, const og_expr *leaf)
{
    int64_t nominal = leaf->is_offset ? 0 : *(const int64_t *)state;
    if (nominal < leaf->min)
        return leaf->min;
    return nominal > leaf->max ? leaf->max : nominal;
}

int64_t og_expr_estimate(const og_expr *expr, int64_t nominal)
{
    int64_t value;
    og_expr_evaluate(expr, nominal_value, &nominal, &value);
    return value;
}

/* Beside sizes that are MAGNIFIED times as large, constants and the other sizes vanish. With ODD
 * added, their remainders by round numbers do not. */
enum { MAGNIFIED = 1 << 16, ODD = 0x5555, MOST_CHOSEN = 4 };

typedef struct {
    int64_t nominal, magnified;
    unsigned spared; /* a bit for each of `leaves` that stays nominal */
    const og_expr *leaves[MOST_CHOSEN];
    int count;
} magnifier;

static int64_t magnified_value(void *state, const og_expr *leaf)
{
    magnifier *m = state;
    int i = 0;
    while (i < m->count && m->leaves[i] != leaf)
        i++;
    if (i == m->count && i < MOST_CHOSEN)
        m->leaves[m->count++] = leaf;
    return nominal_value(m->spared >> i & 1 ? &m->nominal : &m->magnified, leaf);
}

static int64_t magnified_extent(magnifier *m, const og_expr *extent, int64_t times)
{
    int64_t value;
    m->magnified = m->nominal * times + ODD;
    og_expr_evaluate(extent, magnified_value, m, &value);
    return value > 0 ? value : 0;
}

int64_t og_likely_extent(const og_expr *extent, int64_t nominal)
{
    int64_t likely = og_expr_estimate(extent, nominal);
    if (likely > nominal / 4)
        return likely;
    for (magnifier m = {.nominal = nominal}; m.spared >> m.count == 0; m.spared++) {
        int64_t far = magnified_extent(&m, extent, MAGNIFIED);
        int64_t growth = magnified_extent(&m, extent, 2 * (int64_t)MAGNIFIED) - far;
        int64_t reached = growth > 0 && far > nominal ? growth / MAGNIFIED : far;
        likely = reached > likely ? reached : likely;
    }
    return likely < 1 ? 1 : likely < nominal ? likely : nominal;
}
