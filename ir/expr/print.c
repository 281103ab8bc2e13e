#include "ir/expr/private.h"

#include <inttypes.h>
#include <string.h>

enum { SHORTEST_NAMED = 16, FEWEST_USES = 4 };

typedef struct {
    const og_expr *expr;
    bool is_of_sizes; /* and of nothing that changes during a call */
    int uses, spared; /* of those, how many are inside a named one, beyond its definition */
    bool is_named;
    const char *name;
} formula;

typedef struct og_abbreviations {
    og_map formulas;             /* by id */
    OG_LIST(formula *) in_order; /* parts first */
    bool is_counting;
} og_abbreviations;

static formula *formula_for(og_abbreviations *a, const og_expr *expr)
{
    void **slot = og_map_slot(&a->formulas, &expr->id, sizeof expr->id);
    if (*slot)
        return *slot;
    formula *f = *slot = OG_NEW(a->formulas.arena, formula);
    *f = (formula){expr, .is_of_sizes =
                             expr->kind != OG_EXPR_SYMBOL && !expr->loops && !expr->has_opaque};
    for (int i = 0; i < expr->term_count; i++)
        f->is_of_sizes &= formula_for(a, expr->terms[i].factor)->is_of_sizes;
    if (expr->rhs) {
        f->is_of_sizes &= formula_for(a, expr->lhs)->is_of_sizes;
        f->is_of_sizes &= formula_for(a, expr->rhs)->is_of_sizes;
    }
    OG_PUSH(a->formulas.arena, a->in_order, f);
    return f;
}

/* How tightly the surroundings bind. */
typedef enum binding { ANYWHERE, LEFT_OF_PRODUCT, RIGHT_OF_PRODUCT } binding;

static void print(og_text *out, const og_expr *expr, const char *const *names, binding around);

static uint64_t magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

/* One addend, whose factor is NULL for the constant. */
static void print_term(og_text *out, og_term term, const char *const *names, bool first)
{
    bool negative = term.coefficient < 0;
    if (first || term.coefficient == INT64_MIN)
        og_append(out, "%s%s", first ? "" : " + ", negative ? "-" : "");
    else
        og_append(out, negative ? " - " : " + ");
    bool scaled = magnitude(term.coefficient) != 1;
    if (scaled || !term.factor)
        og_append(out, "%" PRIu64 "%s", magnitude(term.coefficient), term.factor ? " * " : "");
    if (!term.factor)
        return;
    /* Products associate, but 2 * N // 3 and -N // 3 would each mean something else. */
    bool exposed = (scaled || (first && negative)) && og_record(term.factor)->divides;
    print(out, term.factor, names, exposed ? RIGHT_OF_PRODUCT : LEFT_OF_PRODUCT);
}

/* Positive terms come first, so that few sums begin with a sign. */
static void print_sum(og_text *out, const og_expr *sum, const char *const *names)
{
    bool first = true;
    for (int negative = 0; negative < 2; negative++) {
        bool constant_due = negative ? sum->constant < 0 : sum->constant > 0;
        for (int i = 0; i < sum->term_count + constant_due; i++) {
            og_term term = i < sum->term_count ? sum->terms[i] : (og_term){sum->constant, NULL};
            if ((term.coefficient < 0) == negative) {
                print_term(out, term, names, first);
                first = false;
            }
        }
    }
}

static void print_between(og_text *out, const char *before, const og_expr *a, const char *between,
                          const og_expr *b, const char *after, const char *const *names)
{
    og_append(out, "%s", before);
    print(out, a, names, ANYWHERE);
    og_append(out, "%s", between);
    print(out, b, names, ANYWHERE);
    og_append(out, "%s", after);
}

static void print(og_text *out, const og_expr *expr, const char *const *names, binding around)
{
    static const char *const operators[] = {
        [OG_EXPR_PRODUCT] = " * ", [OG_EXPR_DIV] = " // ", [OG_EXPR_MOD] = " % "};
    const og_expr *a = expr->lhs, *b = expr->rhs;
    if (expr->weight >= OG_MAX_EXPR_WEIGHT) {
        og_append(out, "...");
        return;
    }
    og_abbreviations *abbreviations = og_record(expr)->pool->abbreviations;
    formula *f = abbreviations && expr->weight > 1 ? formula_for(abbreviations, expr) : NULL;
    if (f && f->name) {
        og_append(out, "%s", f->name);
        return;
    }
    if (f && abbreviations->is_counting)
        f->uses++;
    switch (expr->kind) {
    case OG_EXPR_CONSTANT: og_append(out, "%" PRId64, expr->constant); break;
    case OG_EXPR_SYMBOL: og_append(out, "%s", names ? names[expr->number] : expr->name); break;
    case OG_EXPR_LOOP: og_append(out, "i%d", expr->number); break;
    case OG_EXPR_OPAQUE: og_append(out, "t%d", expr->id); break;
    case OG_EXPR_SUM:
        og_append(out, "%s", around == ANYWHERE ? "" : "(");
        print_sum(out, expr, names);
        og_append(out, "%s", around == ANYWHERE ? "" : ")");
        break;
    case OG_EXPR_PRODUCT:
    case OG_EXPR_DIV:
    case OG_EXPR_MOD:
        og_append(out, "%s", around == RIGHT_OF_PRODUCT ? "(" : "");
        print(out, a, names, LEFT_OF_PRODUCT);
        og_append(out, "%s", operators[expr->kind]);
        print(out, b, names, RIGHT_OF_PRODUCT);
        og_append(out, "%s", around == RIGHT_OF_PRODUCT ? ")" : "");
        break;
    case OG_EXPR_MIN: print_between(out, "minimum(", a, ", ", b, ")", names); break;
    case OG_EXPR_MAX: print_between(out, "maximum(", a, ", ", b, ")", names); break;
    case OG_EXPR_LESS: print_between(out, "where(", a, " < ", b, ", 1, 0)", names); break;
    }
}

void og_print_expr_named(og_text *out, const og_expr *expr, const char *const *names)
{
    print(out, expr, names, ANYWHERE);
}

void og_print_expr(og_text *out, const og_expr *expr)
{
    print(out, expr, NULL, ANYWHERE);
}

const char *og_expr_text(og_arena *arena, const og_expr *expr)
{
    og_text text = {.arena = arena};
    og_print_expr(&text, expr);
    return text.chars;
}

void og_print_condition(og_text *out, const og_expr *holds, const char *const *names)
{
    og_exprs *pool = og_record(holds)->pool;
    const og_expr *fails = og_expr_combine(pool, og_int(pool, 1), -1, holds);
    if (holds->kind == OG_EXPR_LESS && og_expr_is(holds->lhs, -1)) {
        print_between(out, "", og_int(pool, 0), " <= ", holds->rhs, "", names);
    } else if (holds->kind == OG_EXPR_LESS) {
        print_between(out, "", holds->lhs, " < ", holds->rhs, "", names);
    } else if (fails->kind == OG_EXPR_LESS) {
        print_between(out, "", fails->rhs, " <= ", fails->lhs, "", names);
    } else if (fails->kind == OG_EXPR_MAX && fails->lhs->kind == OG_EXPR_LESS &&
               og_expr_equal(pool, fails->lhs->lhs, fails->lhs->rhs) == holds) {
        print_between(out, "", fails->lhs->lhs, " == ", fails->lhs->rhs, "", names);
    } else {
        print(out, holds, names, ANYWHERE);
        og_append(out, " > 0");
    }
}

void og_count_formulas(og_exprs *pool, const og_expr *const *sizes, int count)
{
    og_abbreviations *a = pool->abbreviations = OG_NEW(pool->arena, og_abbreviations);
    *a = (og_abbreviations){.formulas.arena = pool->arena, .is_counting = true};
    for (int i = 0; i < count; i++)
        formula_for(a, sizes[i])->is_of_sizes = true;
}

/* From the outermost in, since a formula that is named repeats its parts no longer. */
static void choose_formulas(og_exprs *pool, og_abbreviations *a)
{
    for (int i = a->in_order.count - 1; i >= 0; i--) {
        formula *f = a->in_order.items[i];
        const og_expr *expr = f->expr;
        f->is_named = f->is_of_sizes && f->uses - f->spared >= FEWEST_USES &&
                      expr->kind != OG_EXPR_LESS &&
                      strlen(og_expr_text(pool->arena, expr)) >= SHORTEST_NAMED;
        int spared = f->is_named ? f->uses - 1 : f->spared;
        for (int k = 0; k < expr->term_count; k++)
            formula_for(a, expr->terms[k].factor)->spared += spared;
        if (expr->rhs) {
            formula_for(a, expr->lhs)->spared += spared;
            formula_for(a, expr->rhs)->spared += spared;
        }
    }
}

void og_name_formulas(og_exprs *pool, og_text *out, const char *indent, const char *const *names,
                      og_map *taken)
{
    og_abbreviations *a = pool->abbreviations;
    a->is_counting = false;
    choose_formulas(pool, a);
    for (int i = 0, number = 0; i < a->in_order.count; i++) {
        formula *f = a->in_order.items[i];
        if (!f->is_named)
            continue;
        og_text text = {.arena = pool->arena};
        print(&text, f->expr, names, ANYWHERE);
        if (text.length < SHORTEST_NAMED) /* by now, with its parts named */
            continue;
        do
            f->name = og_format(pool->arena, "n%d", ++number);
        while (og_map_find(taken, f->name, strlen(f->name)));
        og_append(out, "%s%s = %s\n", indent, f->name, text.chars);
    }
}

void og_forget_formulas(og_exprs *pool)
{
    pool->abbreviations = NULL;
}
