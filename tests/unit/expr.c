/* The simplifier against brute force, and the forms that fusion relies on it to reach. */
#include "ir/graph/graph.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define INT(value) og_int(pool, value)
#define ADD(a, b) og_expr_add(pool, a, b)
#define SUB(a, b) og_expr_sub(pool, a, b)
#define MUL(a, b) og_expr_mul(pool, a, b)
#define DIV(a, b) og_expr_div(pool, a, b)
#define MOD(a, b) og_expr_mod(pool, a, b)
#define LEAST(a, b) og_expr_min(pool, a, b)
#define MOST(a, b) og_expr_max(pool, a, b)
#define LESS(a, b) og_expr_less(pool, a, b)
#define SIZE(name) og_expr_symbol(pool, name, 0, INT64_MAX)
#define LOOP(number, extent) og_expr_loop(pool, number, extent)
#define assert_same(a, b) assert_string_equal(og_expr_text(*state, a), og_expr_text(*state, b))

static void divisions_undo_flattening(void **state)
{
    og_exprs *pool = og_exprs_new(*state);
    const og_expr *k = SIZE("K"), *h = SIZE("H"), *w = SIZE("W");
    const og_expr *rows[] = {INT(7),
                             w,
                             MUL(h, w),
                             ADD(w, INT(2)),
                             MOST(SUB(w, INT(1)), INT(0)),
                             MUL(INT(3), w),
                             MUL(ADD(h, INT(2)), ADD(w, INT(2)))};
    for (int n = 0; n < OG_COUNT(rows); n++) {
        const og_expr *m = rows[n], *i = LOOP(0, k), *j = LOOP(1, m), *t = LOOP(2, MUL(k, m));
        assert_same(DIV(ADD(MUL(i, m), j), m), i);
        assert_same(MOD(ADD(MUL(i, m), j), m), j);
        assert_same(DIV(ADD(MUL(i, m), SUB(SUB(m, INT(1)), j)), m), i);
        assert_same(ADD(MUL(DIV(t, m), m), MOD(t, m)), t);
        assert_same(LESS(DIV(t, m), k), INT(1));
        assert_same(MOD(DIV(t, m), k), DIV(t, m));
        assert_same(DIV(DIV(t, m), INT(4)), DIV(t, MUL(m, INT(4))));
    }
}

static void unflattening_and_flattening_cancel(void **state)
{
    og_exprs *pool = og_exprs_new(*state);
    const og_expr *shapes[][4] = {{SIZE("N"), SIZE("C"), SIZE("H"), SIZE("W")},
                                  {SIZE("B"), INT(12), SIZE("S"), INT(32)},
                                  {INT(2), INT(3), INT(4), INT(6)}};
    for (int n = 0; n < OG_COUNT(shapes); n++) {
        og_shape shape = {4, shapes[n]};
        const og_expr *t = LOOP(9, og_element_count(pool, shape)), *index[4], *loops[4];
        og_unflatten(pool, shape, t, index);
        assert_same(og_flatten(pool, shape, index), t);
        assert_same(og_flatten(pool, (og_shape){2, shapes[n] + 2}, index + 2),
                    MOD(t, MUL(shapes[n][2], shapes[n][3])));
        for (int axis = 0; axis < 4; axis++)
            loops[axis] = LOOP(axis, shapes[n][axis]);
        og_unflatten(pool, shape, og_flatten(pool, shape, loops), index);
        for (int axis = 0; axis < 4; axis++)
            assert_same(index[axis], loops[axis]);
    }
}

static void bounds_decide_comparisons(void **state)
{
    og_exprs *pool = og_exprs_new(*state);
    const og_expr *n = SIZE("N"), *a = LOOP(0, n), *b = LOOP(1, INT(64));
    assert_same(LESS(ADD(MUL(INT(64), a), b), INT(64)), LESS(a, INT(1)));
    assert_same(LEAST(a, n), a);
    assert_same(LESS(MUL(INT(2), LOOP(2, og_expr_ceil_div(pool, n, INT(2)))), n), INT(1));
    assert_same(LESS(ADD(LOOP(2, MOST(SUB(n, INT(1)), INT(0))), INT(1)), n), INT(1));
    assert_same(MOST(SUB(MOST(SUB(n, INT(1)), INT(0)), INT(1)), INT(0)),
                MOST(SUB(n, INT(2)), INT(0)));
    assert_same(og_expr_equal(pool, n, ADD(n, INT(1))), INT(0));
    assert_same(LEAST(n, INT(INT64_MAX)), n);
    assert_false(og_exprs_take_overflow(pool));
}

static void exact_division_minds_zero(void **state)
{
    og_exprs *pool = og_exprs_new(*state);
    const og_expr *n = SIZE("N"), *a = MUL(n, INT(384)), *b = MUL(n, INT(32));
    assert_false(og_expr_is_constant(DIV(a, b)));
    assert_same(og_expr_quotient(pool, a, b), INT(12));
    assert_same(DIV(MUL(n, n), n), n);
    og_expr_assume(pool, n, 1, INT64_MAX);
    assert_same(DIV(a, b), INT(12));
}

static void count_part(void *count, const og_expr *part)
{
    *(int *)count += part != NULL;
}

static const og_expr *keep_leaf(void *state, const og_expr *leaf)
{
    (void)state;
    return leaf;
}

static void shared_parts_are_visited_once(void **state)
{
    og_exprs *pool = og_exprs_new(*state);
    const og_expr *m = SIZE("M"), *x = SIZE("N");
    for (int i = 0; i < 200; i++)
        x = ADD(DIV(x, m), MOD(MUL(x, x), INT(1000 + i)));
    int parts = 0;
    og_expr_walk(x, count_part, &parts);
    assert_in_range(parts, 200, 5000);
    assert_ptr_equal(og_expr_rewrite(pool, x, keep_leaf, NULL), x);
    assert_true(og_expr_estimate(x, 9) >= 0);
}

static void what_is_taken_off_leaves_a_likely_extent(void **state)
{
    og_exprs *pool = og_exprs_new(*state);
    const og_expr *n = SIZE("N"), *k = SIZE("K");
    assert_int_equal(og_likely_extent(ADD(n, INT(-2)), 256), 254);
    assert_int_equal(og_likely_extent(ADD(n, INT(-250)), 256), 256);
    assert_int_equal(og_likely_extent(ADD(n, INT(-5000)), 256), 256);
    assert_int_equal(og_likely_extent(ADD(n, MUL(k, INT(-2))), 256), 256);
    assert_int_equal(og_likely_extent(DIV(n, INT(32)), 256), 8);
    assert_int_equal(og_likely_extent(DIV(n, INT(1000)), 256), 1);
    assert_int_equal(og_likely_extent(og_expr_min(pool, n, INT(5)), 256), 5);
    const og_expr *all_but_3 = og_expr_max(pool, ADD(n, INT(-3)), INT(0));
    assert_int_equal(og_likely_extent(og_expr_sub(pool, n, all_but_3), 256), 3);
    assert_int_equal(og_likely_extent(ADD(og_expr_min(pool, n, INT(400)), INT(-300)), 256), 100);
    assert_in_range(og_likely_extent(MOD(n, INT(128)), 256), 32, 127);
    assert_int_equal(og_likely_extent(INT(0), 256), 1);
}

static void overflow_is_reported(void **state)
{
    og_exprs *pool = og_exprs_new(*state);
    MUL(INT((int64_t)1 << 40), INT((int64_t)1 << 40));
    assert_true(og_exprs_take_overflow(pool));
    DIV(INT(INT64_MIN), INT(-1));
    assert_true(og_exprs_take_overflow(pool));
    assert_false(og_exprs_take_overflow(pool));
}

/* A random expression is built twice: in the pool, and as its values at many points. */
enum { SYMBOLS = 3, LOOPS = 3, POINTS = 96, STEPS = 24, LIMIT = 1 << 20, TRIALS = 4000 };

typedef struct sample {
    const og_expr *expr;
    int64_t values[POINTS];
} sample;

typedef struct trial {
    og_arena *arena;
    og_exprs *pool;
    uint64_t random;
    sample samples[SYMBOLS + 2 * STEPS + LOOPS];
    int count, point;
    const sample *loops[LOOPS];
    og_loop_set empty[POINTS]; /* the loops that have no iteration at that point */
} trial;

static int64_t below(trial *self, int64_t limit)
{
    self->random = self->random * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(self->random >> 33) % limit;
}

static int64_t leaf_value(void *state, const og_expr *leaf)
{
    const trial *self = state;
    const sample *source =
        leaf->kind == OG_EXPR_LOOP ? self->loops[leaf->number] : &self->samples[leaf->number];
    return source->values[self->point];
}

static int64_t floor_div(int64_t a, int64_t b)
{
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t compute(int op, int64_t a, int64_t b)
{
    int64_t results[] = {a + b,
                         a - b,
                         a * b,
                         floor_div(a, b),
                         b ? a - b * floor_div(a, b) : 0,
                         a < b ? a : b,
                         a > b ? a : b,
                         a < b,
                         a <= b,
                         a == b,
                         -floor_div(-a, b)};
    return results[op];
}

static void add_step(trial *self)
{
    static const og_expr *(*const builders[])(og_exprs *, const og_expr *, const og_expr *) = {
        og_expr_add, og_expr_sub,  og_expr_mul,     og_expr_div,   og_expr_mod,     og_expr_min,
        og_expr_max, og_expr_less, og_expr_at_most, og_expr_equal, og_expr_ceil_div};
    static const int likely[] = {0, 0, 0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 6, 7, 8, 9, 10};
    static const int64_t constants[] = {-3, -1, 0, 1, 2, 2, 3, 4, 4, 6, 8, 12};
    int op = likely[below(self, OG_COUNT(likely))];
    sample constant = {og_int(self->pool, constants[below(self, OG_COUNT(constants))]), {0}};
    for (int point = 0; point < POINTS; point++)
        constant.values[point] = constant.expr->constant;
    int reach = below(self, 2) && self->count > 4 ? 4 : self->count;
    const sample *a = &self->samples[self->count - 1 - below(self, reach)];
    const sample *b = below(self, 3) ? &self->samples[below(self, self->count)] : &constant;
    sample *result = &self->samples[self->count];
    for (int point = 0; point < POINTS; point++) {
        result->values[point] = compute(op, a->values[point], b->values[point]);
        if (result->values[point] > LIMIT || result->values[point] < -LIMIT)
            return;
    }
    result->expr = builders[op](self->pool, a->expr, b->expr);
    if (og_exprs_take_overflow(self->pool))
        return;
    self->count++;
    for (self->point = 0; self->point < POINTS; self->point++) {
        int64_t value, expected = result->values[self->point];
        if (self->empty[self->point] || !og_expr_evaluate(result->expr, leaf_value, self, &value))
            continue;
        if (value != expected || value < result->expr->min || value > result->expr->max)
            fail_msg("op %d of %s and %s gave %s: %lld, not %lld", op,
                     og_expr_text(self->arena, a->expr), og_expr_text(self->arena, b->expr),
                     og_expr_text(self->arena, result->expr), (long long)value,
                     (long long)expected);
    }
}

static void add_loop(trial *self, int number, int sizes)
{
    const sample *extent = &self->samples[below(self, sizes)];
    sample *loop = &self->samples[self->count++];
    loop->expr = og_expr_loop(self->pool, number, extent->expr);
    self->loops[number] = loop;
    for (int point = 0; point < POINTS; point++) {
        int64_t count = extent->values[point];
        loop->values[point] = count <= 0 ? 0 : below(self, 3) ? below(self, count) : count - 1;
        self->empty[point] |= (og_loop_set)(count <= 0) << number;
    }
}

static void run_trial(uint64_t seed)
{
    og_arena arena = {0};
    trial *self = OG_NEW(&arena, trial);
    *self = (trial){&arena, og_exprs_new(&arena), seed, .count = SYMBOLS};
    for (int i = 0; i < SYMBOLS; i++) {
        bool is_signed = i == 0 && seed % 2;
        self->samples[i].expr = og_expr_symbol(self->pool, (const char *[]){"A", "B", "C"}[i],
                                               is_signed ? INT64_MIN : 0, INT64_MAX);
        for (int point = 0; point < POINTS; point++)
            self->samples[i].values[point] = is_signed ? below(self, 13) - 4 : below(self, 9);
    }
    for (int64_t steps = below(self, STEPS / 2); steps > 0; steps--)
        add_step(self);
    for (int number = 0, sizes = self->count; number < LOOPS; number++)
        add_loop(self, number, sizes);
    for (int step = 0; step < STEPS; step++)
        add_step(self);
    og_arena_release(&arena);
}

static void random_expressions_keep_their_values(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < TRIALS; seed++)
        run_trial(seed);
}

int main(void)
{
    og_arena arena = {0};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(divisions_undo_flattening, &arena),
        cmocka_unit_test_prestate(unflattening_and_flattening_cancel, &arena),
        cmocka_unit_test_prestate(bounds_decide_comparisons, &arena),
        cmocka_unit_test_prestate(exact_division_minds_zero, &arena),
        cmocka_unit_test_prestate(shared_parts_are_visited_once, &arena),
        cmocka_unit_test_prestate(what_is_taken_off_leaves_a_likely_extent, &arena),
        cmocka_unit_test_prestate(overflow_is_reported, &arena),
        cmocka_unit_test(random_expressions_keep_their_values),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    og_arena_release(&arena);
    return failures;
}
