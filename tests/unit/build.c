/* The builders' contract: a broken rule gives one message, and a NULL operand gives none. */
#include "ir/build/build.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
    og_arena arena;
    og_diags diags;
    og_module module;
    og_builder builder;
    const og_expr *sizes[4], *minus_one; /* 0 to 3 */
    /* Each letter is a dtype, and each digit an extent. */
    og_node *f, *f2, *f3, *f23, *f33, *i, *i2, *i3, *i23, *u3, *u, *b23;
} bench;

static og_node *input(bench *t, og_dtype dtype, const char *digits)
{
    const og_expr *extents[OG_MAX_RANK];
    og_shape shape = {(int)strlen(digits), extents};
    for (int axis = 0; axis < shape.rank; axis++)
        extents[axis] = t->sizes[digits[axis] - '0'];
    const char *name = og_format(&t->arena, "x%d", t->builder.graph->inputs.count);
    return og_build_input(&t->builder, name, dtype, shape);
}

static int set_up(void **state)
{
    bench *t = *state = test_calloc(1, sizeof *t);
    t->diags.arena = &t->arena;
    t->module = (og_module){.arena = &t->arena, .diags = &t->diags};
    t->builder.graph = og_graph_new(&t->module, "g", OG_NOWHERE);
    for (int n = 0; n < OG_COUNT(t->sizes); n++)
        t->sizes[n] = og_int(t->builder.graph->exprs, n);
    t->minus_one = og_int(t->builder.graph->exprs, -1);
    t->f = input(t, OG_F32, "");
    t->f2 = input(t, OG_F32, "2");
    t->f3 = input(t, OG_F32, "3");
    t->f23 = input(t, OG_F32, "23");
    t->f33 = input(t, OG_F32, "33");
    t->i = input(t, OG_I64, "");
    t->i2 = input(t, OG_I64, "2");
    t->i3 = input(t, OG_I64, "3");
    t->i23 = input(t, OG_I64, "23");
    t->u = input(t, OG_U64, "");
    t->u3 = input(t, OG_U64, "3");
    t->b23 = input(t, OG_BOOL, "23");
    return 0;
}

static int tear_down(void **state)
{
    og_arena_release(&((bench *)*state)->arena);
    test_free(*state);
    return 0;
}

/* With no `words`, there is to be no message. */
static void expect(bench *t, const og_node *result, const char *words, const char *call)
{
    const char *message = t->diags.error_count ? t->diags.list.items[0].message : "";
    if (result || t->diags.error_count != (words != NULL) || (words && !strstr(message, words))) {
        print_error("%s: %d errors: %s\n", call, t->diags.error_count, message);
        fail();
    }
    t->diags.error_count = t->diags.list.count = 0;
}

#define REFUSES(words, op, ...) \
    expect(t, og_build_##op(&t->builder, __VA_ARGS__), words, #op "(" #__VA_ARGS__ ")")
#define IS_SILENT(...) REFUSES(NULL, __VA_ARGS__)
#define NODES(...) ((og_node *[]){__VA_ARGS__})

static void a_missing_operand_gives_no_second_message(void **state)
{
    bench *t = *state;
    const og_expr *const *zero = t->sizes, *one = t->sizes[1];
    og_shape shape = t->f23->shape;
    IS_SILENT(data, NULL);
    IS_SILENT(size, NULL);
    IS_SILENT(iota, NULL);
    IS_SILENT(binary, OG_ADD, t->f, NULL);
    IS_SILENT(cast, NULL, OG_F32);
    IS_SILENT(bitcast, NULL, OG_F32);
    IS_SILENT(random, NULL, (og_random){0});
    IS_SILENT(reshape, NULL, shape);
    IS_SILENT(transpose, NULL, (int[]){0});
    IS_SILENT(broadcast, NULL, shape);
    IS_SILENT(as_shape, NULL, shape);
    IS_SILENT(slice, NULL, zero, zero, shape);
    IS_SILENT(range, NULL, 0, one, one, one);
    IS_SILENT(window, NULL, 0, one, 1, 1);
    IS_SILENT(window, t->f3, 0, NULL, 1, 1);
    IS_SILENT(pad, NULL, zero, zero, t->f);
    IS_SILENT(pad, t->f3, zero, zero, NULL);
    IS_SILENT(pad, t->f3, zero, (const og_expr *[]){NULL}, t->f);
    IS_SILENT(concat, NODES(t->f3, NULL), 2, 0);
    IS_SILENT(update, NULL, t->f2, zero);
    IS_SILENT(update, t->f3, NULL, zero);
    IS_SILENT(update, t->f3, t->f2, (const og_expr *[]){NULL});
    IS_SILENT(gather, NULL, t->i2, 0);
    IS_SILENT(gather, t->f3, NULL, 0);
    IS_SILENT(reduce, OG_ADD, NULL, 1);
    IS_SILENT(cumsum, NULL, 0);
    IS_SILENT(matmul, NULL, t->f3);
    IS_SILENT(matmul, t->f3, NULL);
    IS_SILENT(contract, NULL, t->f3, 1);
    IS_SILENT(contract, t->f3, NULL, 1);
    IS_SILENT(scatter, OG_ADD, NULL, t->i2, t->f2);
    IS_SILENT(scatter, OG_ADD, t->f3, NULL, t->f2);
    IS_SILENT(scatter, OG_ADD, t->f3, t->i2, NULL);
    IS_SILENT(compress, NULL, t->b23, t->i2, one);
    IS_SILENT(compress, t->f23, NULL, t->i2, one);
    IS_SILENT(compress, t->f23, t->b23, NULL, one);
    IS_SILENT(compress, t->f23, t->b23, t->i2, NULL);
    IS_SILENT(sort, NULL);
    IS_SILENT(top_indices, NULL, one);
    IS_SILENT(top_indices, t->u3, NULL);
}

static void elementwise_rules(void **state)
{
    bench *t = *state;
    REFUSES("bool", apply, OG_WHERE, NODES(t->f, t->f, t->f));
    REFUSES("with //", binary, OG_DIV, t->i, t->i);
    REFUSES("floats", apply, OG_SQRT, &t->i);
    REFUSES("numbers", binary, OG_SUB, t->b23, t->b23);
    REFUSES("integers or bools", binary, OG_AND, t->f, t->f);
    REFUSES("bitcast", bitcast, t->f, OG_I64);
    REFUSES("bitcast", bitcast, t->b23, OG_U8);
    REFUSES("bitcast", bitcast, t->i, OG_BOOL);
    REFUSES("integers", random, t->f, (og_random){0});
    REFUSES("random", random, t->i, (og_random){.draw = 16});
    REFUSES("random", random, t->i, (og_random){.stream = 1 << 28});
}

static void movement_rules(void **state)
{
    bench *t = *state;
    const og_expr *const *zero = t->sizes, *const *negative = &t->minus_one, *one = t->sizes[1];
    og_shape impossible = {1, negative};
    REFUSES("negative", fill, (og_scalar){OG_F32, 0}, impossible);
    REFUSES("negative", input, "z", OG_F32, impossible);
    REFUSES("negative", iota, t->minus_one);
    REFUSES("negative", broadcast, t->f, impossible);
    REFUSES("negative", slice, t->f3, zero, zero, impossible);
    REFUSES("f32[2, 3]", broadcast, t->f23, t->f3->shape);
    REFUSES("f32[2]", broadcast, t->f2, t->f3->shape);
    REFUSES("axis", transpose, t->f23, (int[]){0, 2});
    REFUSES("twice", transpose, t->f23, (int[]){1, 1});
    REFUSES("axis", range, t->f3, 1, one, one, one);
    REFUSES("axis", window, t->f3, -1, one, 1, 1);
    REFUSES("window", window, t->f3, 0, one, 0, 1);
    REFUSES("window", window, t->f3, 0, one, 1, 0);
    REFUSES("window", window, t->f3, 0, one, INT64_MAX, 1);
    REFUSES("window", window, t->f3, 0, one, 1, INT64_MAX);
    REFUSES("window", window, t->f3, 0, *zero, 1, 1);
    REFUSES("window", window, t->f2, 0, t->sizes[3], 1, 9);
    REFUSES("i64", pad, t->f3, zero, zero, t->i);
    REFUSES("pad", pad, t->f3, zero, zero, t->f2);
    REFUSES("-1", pad, t->f3, negative, zero, t->f);
    REFUSES("-1", pad, t->f3, zero, negative, t->f);
    REFUSES("concat", concat, NULL, 0, 0);
    REFUSES("axis", concat, NODES(t->f3, t->f3), 2, 1);
    REFUSES("i64", concat, NODES(t->f3, t->i3), 2, 0);
    REFUSES("rank", concat, NODES(t->f3, t->f23), 2, 0);
    REFUSES("equal extents", concat, NODES(t->f23, t->f33), 2, 1);
    REFUSES("i64", update, t->f3, t->i2, zero);
    REFUSES("rank", update, t->f23, t->f2, zero);
    REFUSES("-1", update, t->f3, t->f2, negative);
    REFUSES("axis", gather, t->f3, t->i2, 1);
    REFUSES("integer", gather, t->f3, t->f2, 0);
    og_node *deepest = input(t, OG_F32, "1111111111111111");
    REFUSES("at most 16 axes", gather, deepest, t->i23, 0);
    REFUSES("at most 16 axes", window, deepest, 0, one, 1, 1);
}

static void reduction_rules(void **state)
{
    bench *t = *state;
    const og_expr *one = t->sizes[1];
    REFUSES("sub", reduce, OG_SUB, t->f3, 1);
    REFUSES("axis", reduce, OG_ADD, t->f3, 4);
    REFUSES("numbers", cumsum, t->b23, 0);
    REFUSES("axis", cumsum, t->f3, 1);
    REFUSES("i64", matmul, t->f23, t->i3);
    REFUSES("numbers", matmul, t->b23, t->b23);
    REFUSES("0-D", matmul, t->f, t->f3);
    REFUSES("0-D", matmul, t->f3, t->f);
    REFUSES("f32[3, 3, 3]", matmul, input(t, OG_F32, "233"), input(t, OG_F32, "333"));
    REFUSES("i64", contract, t->f3, t->i3, 1);
    REFUSES("numbers", contract, t->b23, t->b23, 1);
    REFUSES("axis", contract, t->f3, t->f3, 2);
    REFUSES("f32[2]", contract, t->f3, t->f2, 1);
    REFUSES("i64", scatter, OG_ADD, t->f3, t->i2, t->i2);
    REFUSES("sub", scatter, OG_SUB, t->f3, t->i2, t->f2);
    REFUSES("axis", scatter, OG_ADD, t->f, t->i2, t->f2);
    REFUSES("scatter", scatter, OG_ADD, t->f3, t->i23, t->f2);
    REFUSES("scatter", scatter, OG_ADD, t->f3, t->i2, t->f23);
    REFUSES("one update for each index", scatter, OG_ADD, t->f3, t->i3, t->f2);
    REFUSES("rows of one shape", scatter, OG_ADD, input(t, OG_F32, "32"), t->i2, t->f23);
    REFUSES("integer", scatter, OG_ADD, t->f3, t->f2, t->f2);
    REFUSES("compress", compress, t->f3, t->b23, t->i2, one);
    REFUSES("compress", compress, input(t, OG_F32, "21"), t->b23, t->i2, one);
    REFUSES("compress", compress, t->f23, t->f23, t->i2, one);
    REFUSES("compress", compress, t->f23, t->b23, t->f2, one);
    REFUSES("negative", compress, t->f23, t->b23, t->i2, t->minus_one);
    REFUSES("unsigned", sort, t->f3);
    REFUSES("axis", sort, t->u);
    REFUSES("unsigned", top_indices, t->i3, one);
    REFUSES("axis", top_indices, t->u, one);
    REFUSES("negative", top_indices, t->u3, t->minus_one);
    REFUSES("2", top_indices, input(t, OG_U64, "2"), t->sizes[3]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_operand_gives_no_second_message),
        cmocka_unit_test(elementwise_rules),
        cmocka_unit_test(movement_rules),
        cmocka_unit_test(reduction_rules),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
