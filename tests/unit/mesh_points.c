/* Where each rank sits in a placement, against the list of ranks itself. */
#include "passes/shard/pieces.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { WORLD = 7, MANY = 4096 };

static int64_t given_rank(void *rank, const og_expr *symbol)
{
    (void)symbol;
    return *(const int *)rank;
}

static int64_t value_on(int rank, const og_expr *expr)
{
    int64_t value;
    assert_true(og_expr_evaluate(expr, given_rank, &rank, &value));
    return value;
}

/* Returns the weight of the coordinate. */
static int check_points(const int *ranks, int count, int world)
{
    og_arena arena = {0};
    og_exprs *pool = og_exprs_new(&arena);
    og_placement placement = {.mesh_rank = 1, .mesh = {count}, .rank_count = count, .ranks = ranks};
    og_mesh_point mesh_point =
        og_mesh_point_of(pool, &placement, og_expr_symbol(pool, "rank", 0, world - 1));
    int members = 0, weight = mesh_point.coordinates[0]->weight;
    for (int rank = 0; rank < world; rank++) {
        int64_t position = value_on(rank, mesh_point.coordinates[0]);
        assert_in_range(position, 0, count - 1);
        if (value_on(rank, mesh_point.is_member)) {
            assert_int_equal(ranks[position], rank);
            members++;
        }
    }
    assert_int_equal(members, count);
    og_arena_release(&arena);
    return weight;
}

static void check_extensions(int *ranks, int count, unsigned taken)
{
    enum { LONGEST = 5 };
    for (int rank = 0; rank < WORLD && count < LONGEST; rank++) {
        if (taken >> rank & 1)
            continue;
        ranks[count] = rank;
        check_points(ranks, count + 1, WORLD);
        check_extensions(ranks, count + 1, taken | 1U << rank);
    }
}

static void every_short_list(void **state)
{
    (void)state;
    check_extensions((int[WORLD]){0}, 0, 0);
}

static void evenly_spaced_ranks_take_one_formula(void **state)
{
    (void)state;
    int ranks[MANY];
    for (int stride = -3; stride <= 3; stride += 2) {
        for (int i = 0; i < MANY; i++)
            ranks[i] = 3 * MANY + i * stride;
        assert_in_range(check_points(ranks, MANY, 6 * MANY), 1, 20);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_short_list),
                                       cmocka_unit_test(evenly_spaced_ranks_take_one_formula)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
