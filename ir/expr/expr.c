/* Interning, ranges, and the polynomial normal form. Terms and atoms are ordered by id, so nothing
 * depends on an address. */
#include "ir/expr/private.h"

#include <assert.h>
#include <string.h>

__extension__ typedef __int128 wide;

typedef struct range {
    int64_t min, max;
} range;

static const range everything = {INT64_MIN, INT64_MAX};

static int64_t lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t greater(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t clamp(wide value)
{
    if (value < INT64_MIN)
        return INT64_MIN;
    return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static range range_of(const og_expr *expr)
{
    assert(expr);
    return (range){expr->min, expr->max};
}

static range add_ranges(range a, range b)
{
    return (range){
        a.min == INT64_MIN || b.min == INT64_MIN ? INT64_MIN : clamp((wide)a.min + b.min),
        a.max == INT64_MAX || b.max == INT64_MAX ? INT64_MAX : clamp((wide)a.max + b.max)};
}

static range multiply_ranges(range a, range b)
{
    range result = {INT64_MAX, INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int64_t x = corner & 1 ? a.max : a.min, y = corner & 2 ? b.max : b.min;
        bool unbounded =
            x == (corner & 1 ? INT64_MAX : INT64_MIN) || y == (corner & 2 ? INT64_MAX : INT64_MIN);
        int64_t product = clamp((wide)x * y);
        if (unbounded && product != 0)
            product = product < 0 ? INT64_MIN : INT64_MAX;
        result = (range){lesser(result.min, product), greater(result.max, product)};
    }
    return result;
}

bool og_floor_div(int64_t a, int64_t b, int64_t *quotient)
{
    if (b == -1)
        return !__builtin_sub_overflow((int64_t)0, a, quotient);
    *quotient = b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
    return true;
}

int64_t og_floor_mod(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return 0;
    int64_t remainder = a % b;
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static range divide_ranges(range a, range b)
{
    if (b.min < 0)
        return everything;
    int64_t least = greater(b.min, 1), most = greater(b.max, 1);
    range result = everything;
    if (a.min != INT64_MIN)
        og_floor_div(a.min, a.min < 0 ? least : most, &result.min);
    if (a.max != INT64_MAX)
        og_floor_div(a.max, a.max < 0 ? most : least, &result.max);
    return b.min > 0 ? result : (range){lesser(result.min, 0), greater(result.max, 0)};
}

static range remainder_range(range a, range b)
{
    range result = {b.min >= 0 ? 0 : b.min, b.max <= 0 ? 0 : b.max - (b.max != INT64_MAX)};
    if (a.min >= 0 && b.min >= 0)
        result.max = lesser(result.max, a.max);
    return result;
}

static range compute_range(const og_expr *expr)
{
    const og_expr *a = expr->lhs, *b = expr->rhs;
    range sum = {expr->constant, expr->constant};
    switch (expr->kind) {
    case OG_EXPR_CONSTANT: return sum;
    case OG_EXPR_SYMBOL: return range_of(expr);
    case OG_EXPR_LOOP:
    case OG_EXPR_OPAQUE: return (range){0, greater(a->max, 1) - (a->max != INT64_MAX)};
    case OG_EXPR_SUM:
        for (int i = 0; i < expr->term_count; i++) {
            range scale = {expr->terms[i].coefficient, expr->terms[i].coefficient};
            sum = add_ranges(sum, multiply_ranges(scale, range_of(expr->terms[i].factor)));
        }
        return sum;
    case OG_EXPR_PRODUCT: return multiply_ranges(range_of(a), range_of(b));
    case OG_EXPR_DIV: return divide_ranges(range_of(a), range_of(b));
    case OG_EXPR_MOD: return remainder_range(range_of(a), range_of(b));
    case OG_EXPR_MIN: return (range){lesser(a->min, b->min), lesser(a->max, b->max)};
    case OG_EXPR_MAX: return (range){greater(a->min, b->min), greater(a->max, b->max)};
    case OG_EXPR_LESS: return (range){a->max < b->min, a->min < b->max};
    }
    return everything;
}

static void absorb(og_expr *whole, const og_expr *part)
{
    whole->loops |= part->loops;
    whole->has_opaque |= part->has_opaque;
    whole->depth = (int)greater(whole->depth, part->depth);
    whole->weight = (int)lesser(whole->weight + part->weight, OG_MAX_EXPR_WEIGHT);
}

static og_expr_record *create(og_exprs *pool, const og_expr *model, int degree)
{
    og_expr_record *record = OG_NEW(pool->arena, og_expr_record);
    og_expr *expr = &record->expr;
    *record = (og_expr_record){.expr = *model, .pool = pool, .degree = degree};
    expr->id = pool->count++;
    expr->weight = 1;
    record->divides = expr->kind == OG_EXPR_DIV || expr->kind == OG_EXPR_MOD;
    if (expr->rhs) {
        absorb(expr, expr->lhs);
        absorb(expr, expr->rhs);
        if (degree > 1)
            record->divides = og_record(expr->lhs)->divides || og_record(expr->rhs)->divides;
    }
    if (expr->term_count)
        expr->terms = og_copy(pool->arena, model->terms, (size_t)expr->term_count, sizeof(og_term));
    for (int i = 0; i < expr->term_count; i++) {
        absorb(expr, expr->terms[i].factor);
        record->divides |= og_record(expr->terms[i].factor)->divides;
    }
    return record;
}

/* The one expression equal to `model`. Its range is worked out afresh, since its parts' may have
 * narrowed. */
static const og_expr *intern(og_exprs *pool, og_expr model, int degree)
{
    int64_t key[6 + 4 * OG_MAX_TERMS];
    size_t length = 0;
    key[length++] = model.kind | degree << 8 | model.number << 16;
    key[length++] = model.constant;
    if (model.lhs) {
        key[length++] = model.lhs->id;
        key[length++] = model.rhs ? model.rhs->id : (int64_t)model.loops;
        key[length++] = (int64_t)(intptr_t)model.payload;
    }
    for (int i = 0; i < model.term_count; i++) {
        key[length++] = model.terms[i].coefficient;
        key[length++] = model.terms[i].factor->id;
    }
    range bounds = compute_range(&model);
    bool is_leaf = !model.rhs && !model.term_count;
    if (!is_leaf && bounds.min == bounds.max && bounds.min != INT64_MIN && bounds.max != INT64_MAX)
        return og_int(pool, bounds.min);

    void **slot = og_map_slot(&pool->interned, key, length * sizeof key[0]);
    if (!*slot) {
        model.min = bounds.min;
        model.max = bounds.max;
        *slot = create(pool, &model, degree);
    }
    og_expr *expr = *slot;
    bounds = (range){greater(bounds.min, expr->min), lesser(bounds.max, expr->max)};
    if (bounds.min <= bounds.max) {
        expr->min = bounds.min;
        expr->max = bounds.max;
    }
    return expr;
}

og_exprs *og_exprs_new(og_arena *arena)
{
    og_exprs *pool = OG_NEW(arena, og_exprs);
    pool->arena = pool->interned.arena = pool->simplified.arena = arena;
    return pool;
}

int og_exprs_count(const og_exprs *pool)
{
    return pool->count;
}

int og_exprs_symbol_count(const og_exprs *pool)
{
    return pool->symbol_count;
}

bool og_exprs_take_overflow(og_exprs *pool)
{
    bool overflowed = pool->overflowed;
    pool->overflowed = false;
    return overflowed;
}

const og_expr *og_int(og_exprs *pool, int64_t value)
{
    return intern(pool, (og_expr){.kind = OG_EXPR_CONSTANT, .constant = value}, 1);
}

const og_expr *og_expr_symbol(og_exprs *pool, const char *name, int64_t min, int64_t max)
{
    og_expr model = {.kind = OG_EXPR_SYMBOL, .name = name, .min = min, .max = max};
    model.number = pool->symbol_count++;
    model.depth = pool->depth;
    return &create(pool, &model, 1)->expr;
}

const og_expr *og_expr_offset_symbol(og_exprs *pool, const char *name, int64_t max)
{
    og_expr *symbol = (og_expr *)og_expr_symbol(pool, name, 0, max);
    symbol->is_offset = true;
    return symbol;
}

const og_expr *og_expr_data_symbol(og_exprs *pool, const char *name, int64_t min, int64_t max)
{
    og_expr *symbol = (og_expr *)og_expr_symbol(pool, name, min, max);
    symbol->is_data = true;
    return symbol;
}

const og_expr *og_expr_loop(og_exprs *pool, int number, const og_expr *extent)
{
    assert(number >= 0 && number < OG_MAX_LOOPS);
    if (og_expr_is(extent, 1))
        return og_int(pool, 0);
    og_expr model = {.kind = OG_EXPR_LOOP, .number = number, .lhs = extent};
    model.loops = (og_loop_set)1 << number;
    return intern(pool, model, 1);
}

const og_expr *og_expr_opaque(og_exprs *pool, const void *payload, const og_expr *extent,
                              og_loop_set loops)
{
    og_expr model = {.kind = OG_EXPR_OPAQUE, .payload = payload, .lhs = extent, .loops = loops};
    model.has_opaque = true;
    return intern(pool, model, 1);
}

const og_expr *og_expr_binary(og_exprs *pool, og_expr_kind kind, const og_expr *a, const og_expr *b)
{
    return intern(pool, (og_expr){.kind = kind, .lhs = a, .rhs = b}, 1);
}

const og_expr *og_expr_try(og_exprs *pool, og_expr_kind kind, og_rule_fn *rule, const og_expr *a,
                           const og_expr *b)
{
    enum { MAX_NESTING = 12 };
    if (pool->nesting >= MAX_NESTING || a->weight + b->weight >= OG_MAX_EXPR_WEIGHT)
        return NULL;
    int key[] = {(int)kind, a->id, b->id, pool->assumptions};
    void **slot = og_map_slot(&pool->simplified, key, sizeof key);
    if (!*slot) {
        *slot = pool; /* no result: also what a rule that comes back to these operands finds */
        bool overflowed = og_exprs_take_overflow(pool);
        pool->nesting++;
        const og_expr *result = rule(pool, a, b);
        pool->nesting--;
        if (result && !pool->overflowed)
            *slot = og_record(result);
        pool->overflowed = overflowed;
    }
    return *slot == pool ? NULL : *slot;
}

int og_term_count(const og_expr *expr)
{
    return expr->kind == OG_EXPR_SUM ? expr->term_count : !og_expr_is_constant(expr);
}

og_term og_term_at(const og_expr *expr, int position)
{
    return expr->kind == OG_EXPR_SUM ? expr->terms[position] : (og_term){1, expr};
}

static int64_t multiply_add(og_exprs *pool, int64_t a, int64_t scale, int64_t b)
{
    wide exact = a + (wide)scale * b;
    pool->overflowed |= exact != clamp(exact);
    return clamp(exact);
}

/* The terms are in order, and none has a coefficient of 0. */
static const og_expr *sum_of(og_exprs *pool, const og_term *terms, int count, int64_t constant)
{
    if (count == 0)
        return og_int(pool, constant);
    if (count == 1 && constant == 0 && terms[0].coefficient == 1)
        return terms[0].factor;
    og_expr model = {.kind = OG_EXPR_SUM, .constant = constant, .terms = terms};
    model.term_count = count;
    const og_expr *sum = intern(pool, model, 1);
    /* A very long sum becomes an atom, or adding to it term by term would be quadratic. */
    return count <= OG_MAX_TERMS ? sum
                                 : og_expr_binary(pool, OG_EXPR_PRODUCT, sum, og_int(pool, 1));
}

const og_expr *og_expr_combine(og_exprs *pool, const og_expr *a, int64_t scale, const og_expr *b)
{
    og_term terms[2 * OG_MAX_TERMS];
    int count = 0, a_count = og_term_count(a), b_count = og_term_count(b);
    for (int i = 0, j = 0; i < a_count || j < b_count;) {
        int a_id = i < a_count ? og_term_at(a, i).factor->id : pool->count;
        int b_id = j < b_count ? og_term_at(b, j).factor->id : pool->count;
        og_term term = a_id <= b_id ? og_term_at(a, i++) : (og_term){0, og_term_at(b, j).factor};
        if (b_id <= a_id)
            term.coefficient =
                multiply_add(pool, term.coefficient, scale, og_term_at(b, j++).coefficient);
        if (term.coefficient != 0)
            terms[count++] = term;
    }
    return sum_of(pool, terms, count, multiply_add(pool, a->constant, scale, b->constant));
}

void og_tally_add(og_exprs *pool, og_tally *tally, int64_t scale, const og_expr *monomial)
{
    if (og_expr_is_constant(monomial) || scale == 0) {
        tally->constant = multiply_add(pool, tally->constant, scale, monomial->constant);
        return;
    }
    og_term *terms = tally->terms;
    int place = tally->count;
    while (place > 0 && terms[place - 1].factor->id >= monomial->id)
        place--;
    if (place == tally->count || terms[place].factor != monomial) {
        assert(tally->count < OG_COUNT(tally->terms));
        memmove(terms + place + 1, terms + place, (size_t)(tally->count++ - place) * sizeof *terms);
        terms[place] = (og_term){0, monomial};
    }
    terms[place].coefficient = multiply_add(pool, terms[place].coefficient, scale, 1);
}

const og_expr *og_tally_sum(og_exprs *pool, og_tally *tally)
{
    int kept = 0;
    for (int i = 0; i < tally->count; i++)
        if (tally->terms[i].coefficient != 0)
            tally->terms[kept++] = tally->terms[i];
    return sum_of(pool, tally->terms, kept, tally->constant);
}

og_monomial og_monomial_of(const og_expr *factor)
{
    og_monomial monomial = {.degree = og_record(factor)->degree};
    for (int i = monomial.degree - 1; i > 0; i--, factor = factor->lhs)
        monomial.atoms[i] = factor->rhs;
    monomial.atoms[0] = factor;
    return monomial;
}

const og_expr *og_monomial_expr(og_exprs *pool, const og_monomial *monomial)
{
    if (monomial->degree == 0)
        return og_int(pool, 1);
    const og_expr *product = monomial->atoms[0];
    for (int i = 1; i < monomial->degree; i++) {
        og_expr model = {.kind = OG_EXPR_PRODUCT, .lhs = product, .rhs = monomial->atoms[i]};
        product = intern(pool, model, og_record(product)->degree + 1);
    }
    return product;
}

bool og_monomial_remove(og_monomial *monomial, const og_expr *atom)
{
    for (int i = 0; i < monomial->degree; i++) {
        if (monomial->atoms[i] != atom)
            continue;
        for (monomial->degree--; i < monomial->degree; i++)
            monomial->atoms[i] = monomial->atoms[i + 1];
        return true;
    }
    return false;
}

/* What the host knows comes first, so that its product can be hoisted out of loops. */
static bool precedes(const og_expr *a, const og_expr *b)
{
    return !a->loops != !b->loops ? !a->loops : a->id < b->id;
}

static const og_expr *multiply_factors(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    if (og_record(a)->degree + og_record(b)->degree > OG_MAX_DEGREE)
        return og_expr_binary(pool, OG_EXPR_PRODUCT, a, b);
    og_monomial product = og_monomial_of(a), other = og_monomial_of(b);
    for (int i = 0; i < other.degree; i++) {
        const og_expr *atom = other.atoms[i];
        if (atom->kind == OG_EXPR_LESS)
            og_monomial_remove(&product, atom); /* a condition is its own square */
        int place = product.degree++;
        for (; place > 0 && precedes(atom, product.atoms[place - 1]); place--)
            product.atoms[place] = product.atoms[place - 1];
        product.atoms[place] = atom;
    }
    return og_monomial_expr(pool, &product);
}

const og_expr *og_expr_add(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    return og_expr_recombine(pool, og_expr_combine(pool, a, 1, b));
}

const og_expr *og_expr_sub(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    return og_expr_recombine(pool, og_expr_combine(pool, a, -1, b));
}

const og_expr *og_expr_offset(og_exprs *pool, const og_expr *a, int64_t addend)
{
    return addend == 0 ? a : og_expr_combine(pool, a, addend, og_int(pool, 1));
}

const og_expr *og_expr_scale(og_exprs *pool, const og_expr *a, int64_t factor)
{
    return factor == 1 ? a : og_expr_combine(pool, og_int(pool, 0), factor, a);
}

const og_expr *og_expr_mul(og_exprs *pool, const og_expr *a, const og_expr *b)
{
    if (og_expr_is_constant(a))
        return og_expr_scale(pool, b, a->constant);
    if (og_expr_is_constant(b))
        return og_expr_scale(pool, a, b->constant);
    int a_count = og_term_count(a), b_count = og_term_count(b);
    if (a_count * b_count > OG_MAX_TERMS / 2)
        return a->id < b->id ? og_expr_binary(pool, OG_EXPR_PRODUCT, a, b)
                             : og_expr_binary(pool, OG_EXPR_PRODUCT, b, a);
    og_tally tally;
    og_tally_start(&tally, multiply_add(pool, 0, a->constant, b->constant));
    for (int j = 0; j < b_count; j++) {
        og_term y = og_term_at(b, j);
        og_tally_add(pool, &tally, multiply_add(pool, 0, y.coefficient, a->constant), y.factor);
    }
    for (int i = 0; i < a_count; i++) {
        og_term x = og_term_at(a, i);
        og_tally_add(pool, &tally, multiply_add(pool, 0, x.coefficient, b->constant), x.factor);
        for (int j = 0; j < b_count; j++) {
            og_term y = og_term_at(b, j);
            og_tally_add(pool, &tally, multiply_add(pool, 0, x.coefficient, y.coefficient),
                         multiply_factors(pool, x.factor, y.factor));
        }
    }
    return og_tally_sum(pool, &tally);
}

const og_expr *og_expr_product(og_exprs *pool, const og_expr *const *factors, int count)
{
    const og_expr *product = og_int(pool, 1);
    for (int i = 0; i < count; i++)
        if (og_expr_is(factors[i], 0))
            return factors[i]; /* before the others can overflow */
    for (int i = 0; i < count; i++)
        product = og_expr_mul(pool, product, factors[i]);
    return product;
}

const og_expr *og_expr_select(og_exprs *pool, const og_expr *condition, const og_expr *a,
                              const og_expr *b)
{
    if (og_expr_is_constant(condition) || a == b)
        return og_expr_is(condition, 0) ? b : a;
    const og_expr *otherwise = og_expr_sub(pool, og_int(pool, 1), condition);
    return og_expr_add(pool, og_expr_mul(pool, condition, a), og_expr_mul(pool, otherwise, b));
}

void og_exprs_set_depth(og_exprs *pool, int depth)
{
    pool->depth = depth;
}

void og_expr_assume(og_exprs *pool, const og_expr *expr, int64_t min, int64_t max)
{
    if (expr->depth < pool->depth)
        return;
    range narrowed = {greater(min, expr->min), lesser(max, expr->max)};
    /* A range of one value would make constants of expressions that are already in use as extents,
     * and would let a check seem to hold already. */
    if (narrowed.min >= narrowed.max || (narrowed.min == expr->min && narrowed.max == expr->max))
        return;
    og_record(expr)->expr.min = narrowed.min;
    og_record(expr)->expr.max = narrowed.max;
    pool->assumptions++;
    if (expr->kind != OG_EXPR_SUM || expr->term_count != 1 || expr->terms[0].coefficient < 0)
        return;
    range scaled = add_ranges(
        narrowed, multiply_ranges((range){-1, -1}, (range){expr->constant, expr->constant}));
    int64_t coefficient = expr->terms[0].coefficient;
    range factor = divide_ranges(scaled, (range){coefficient, coefficient});
    factor.min += scaled.min != INT64_MIN && scaled.min % coefficient != 0;
    og_expr_assume(pool, expr->terms[0].factor, factor.min, factor.max);
}

const og_expr *og_expr_stride(og_exprs *pool, const og_expr *expr, const og_expr *loop)
{
    const og_expr *stride = og_int(pool, 0);
    for (int i = 0; i < og_term_count(expr); i++) {
        og_term term = og_term_at(expr, i);
        if (!(term.factor->loops & loop->loops))
            continue;
        og_monomial rest = og_monomial_of(term.factor);
        if (!og_monomial_remove(&rest, loop))
            return NULL;
        const og_expr *cofactor = og_monomial_expr(pool, &rest);
        if (cofactor->loops & loop->loops)
            return NULL;
        stride = og_expr_combine(pool, stride, term.coefficient, cofactor);
    }
    return stride;
}
