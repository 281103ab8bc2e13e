#include "ir/eval/eval.h"
#include "ir/build/build.h"
#include "ir/graph/print.h"
#include "ir/graph/verify.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* The known answers that come with Random123, for Philox 4x32-10. */
static void philox_gives_the_published_blocks(void **state)
{
    (void)state;
    uint32_t zeros[4] = {0}, digits[] = {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
    og_philox(zeros, 0);
    og_philox(digits, 0x299f31d0a4093822);
    assert_memory_equal(zeros, ((uint32_t[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}), 16);
    assert_memory_equal(digits, ((uint32_t[]){0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}), 16);
}

static void halves_round_once_to_even(void **state)
{
    (void)state;
    for (og_dtype dtype = OG_F16; dtype <= OG_BF16; dtype++) {
        uint64_t infinity = og_scalar_from_float(dtype, INFINITY).bits;
        for (uint64_t bits = 0; bits + 1 < infinity; bits++) {
            double low = og_scalar_to_float((og_scalar){dtype, bits});
            double middle = (low + og_scalar_to_float((og_scalar){dtype, bits + 1})) / 2;
            assert_int_equal(og_scalar_from_float(dtype, low).bits, bits);
            assert_int_equal(og_scalar_from_float(dtype, middle).bits, bits + bits % 2);
            assert_int_equal(og_scalar_from_float(dtype, nextafter(middle, 0)).bits, bits);
            assert_int_equal(og_scalar_from_float(dtype, nextafter(middle, INFINITY)).bits,
                             bits + 1);
        }
    }
    assert_int_equal(og_scalar_from_float(OG_F16, 65519.999).bits, 0x7bff);
    assert_int_equal(og_scalar_from_float(OG_F16, 65520).bits, 0x7c00);
    int64_t tie = ((int64_t)1 << 62) + ((int64_t)1 << 54);
    assert_int_equal(og_scalar_from_int(OG_BF16, tie + 1).bits,
                     og_scalar_from_int(OG_BF16, tie).bits + 1);
}

static void literals_read_back(void **state)
{
    for (uint64_t i = 0; i < 20000; i++) {
        og_dtype dtype = (og_dtype)(OG_F16 + i % 4);
        og_scalar value = og_scalar_wrap(dtype, i * 0x9e3779b97f4a7c15U >> (dtype != OG_F64) * 16);
        og_text text = {.arena = *state};
        og_print_scalar(&text, value);
        if (!isnan(og_scalar_to_float(value)))
            assert_int_equal(og_scalar_from_float(dtype, strtod(text.chars, NULL)).bits,
                             value.bits);
        assert_non_null(strpbrk(text.chars, ".en"));
    }
}

static og_builder new_builder(og_arena *arena)
{
    og_module *module = OG_NEW(arena, og_module);
    *module = (og_module){.arena = arena, .diags = OG_NEW(arena, og_diags)};
    module->diags->arena = arena;
    return (og_builder){.graph = og_graph_new(module, "g", OG_NOWHERE)};
}

/* Python's rule, written for clarity. */
static int64_t clamp_bound(int64_t bound, int64_t n, int64_t step)
{
    bound += bound < 0 ? n : 0;
    int64_t least = step < 0 ? -1 : 0, most = n + least;
    return bound < least ? least : bound > most ? most : bound;
}

static void check_slice(const og_graph *graph, int64_t n, const int64_t *bounds)
{
    og_tensor inputs[3];
    for (int i = 0; i < 3; i++)
        inputs[i] = (og_tensor){.dtype = OG_I64, .data = &bounds[i]};
    const og_tensor *result, *given[] = {&inputs[0], &inputs[1], &inputs[2]};
    assert_true(og_eval_graph(graph, &n, given, 0, &result));
    int64_t step = bounds[2] < -9 ? -9 : bounds[2] > 9 ? 9 : bounds[2], count = 0;
    int64_t end = clamp_bound(bounds[1], n, step);
    for (int64_t i = clamp_bound(bounds[0], n, step); step > 0 ? i < end : i > end; i += step) {
        assert_true(count < result->shape[0]);
        assert_int_equal(og_scalar_to_int(og_tensor_at(result, count++)), i);
    }
    assert_int_equal(result->shape[0], count);
}

/* Each bound is a constant or an input, as its bit of `run_time` says. */
static const og_graph *slicing_graph(og_arena *arena, const int64_t *bounds, int run_time)
{
    og_builder builder = new_builder(arena);
    og_graph *graph = builder.graph;
    OG_PUSH(arena, graph->sizes, og_expr_symbol(graph->exprs, "N", 0, INT64_MAX));
    const og_expr *sizes[3];
    for (int i = 0; i < 3; i++) {
        og_node *input =
            og_build_input(&builder, (const char *[]){"a", "b", "c"}[i], OG_I64, (og_shape){0});
        sizes[i] =
            run_time >> i & 1 ? og_size_of(&builder, input, 0) : og_int(graph->exprs, bounds[i]);
    }
    og_node *x = og_build_iota(&builder, graph->sizes.items[0]);
    assert_true(og_build_output(&builder, "y",
                                og_build_range(&builder, x, 0, sizes[0], sizes[1], sizes[2])));
    assert_true(og_verify_graph(graph, graph->module->diags));
    return graph;
}

static void slices_clamp_without_overflow(void **state)
{
    (void)state;
    static const int64_t values[] = {INT64_MIN, -7, -2, -1, 0, 1, 3, 7, INT64_MAX};
    int count = OG_COUNT(values);
    for (int i = 0; i < count * count * count; i++) {
        int64_t bounds[] = {values[i % count], values[i / count % count],
                            values[i / count / count]};
        og_arena arena = {0};
        for (int run_time = 0; run_time < 8 && bounds[2] != 0; run_time++) {
            const og_graph *graph = slicing_graph(&arena, bounds, run_time);
            for (int64_t n = 0; n < 6; n++)
                check_slice(graph, n, bounds);
        }
        og_arena_release(&arena);
    }
}

int main(void)
{
    og_arena arena = {0};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(philox_gives_the_published_blocks),
        cmocka_unit_test(halves_round_once_to_even),
        cmocka_unit_test_prestate(literals_read_back, &arena),
        cmocka_unit_test(slices_clamp_without_overflow),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    og_arena_release(&arena);
    return failures;
}
