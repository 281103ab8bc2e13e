/* The compiler as a library. */
#include "driver/opgraph.h"

#include <fenv.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { THREADS = 4, ROUNDS = 3 };

static void reports_where_errors_are(void **state)
{
    (void)state;
    og_result *result = og_compile_string("graph f(x: f32[]) -> (y) {\n  y = z\n}", "f.og", NULL);
    assert_false(og_result_ok(result));
    assert_null(og_result_graph(result, NULL));
    assert_non_null(strstr(og_result_messages(result), "f.og:2:7: error: "));

    const og_diagnostic *first = og_result_diagnostic(result, 0);
    assert_true(first->is_error);
    assert_string_equal(first->path, "f.og");
    assert_int_equal(first->line, 2);
    assert_int_equal(first->column, 7);
    assert_null(og_result_diagnostic(result, 100));
    og_result_destroy(result);
}

static void refuses_bad_requests(void **state)
{
    (void)state;
    const char *graph = "graph f(x: f32[]) -> (y) { y = x }", *const settings[] = {"x", NULL};
    og_result *results[] = {
        og_compile_file("no such file.og", NULL),
        og_compile_file(NULL, NULL),
        og_compile_string("", NULL, NULL),
        og_compile_string(graph, NULL, &(og_options){.target = "z80"}),
        og_compile_string(graph, NULL, &(og_options){.settings = settings}),
        og_compile_string(graph, NULL, &(og_options){.output = "no such folder/f.a"}),
        NULL,
    };
    for (size_t i = 0; i < sizeof results / sizeof results[0]; i++) {
        assert_false(og_result_ok(results[i]));
        assert_non_null(strstr(og_result_messages(results[i]), "error: "));
        og_result_destroy(results[i]);
    }
}

static void ignores_the_callers_rounding(void **state)
{
    (void)state;
    fesetround(FE_DOWNWARD);
    og_result *result =
        og_compile_string("graph f() -> (y) { y = tensor(1, f64) / tensor(10, f64) }", NULL, NULL);
    assert_int_equal(fegetround(), FE_DOWNWARD);
    fesetround(FE_TONEAREST);

    double y = 0;
    assert_true(og_result_ok(result));
    og_result_graph(result, NULL)->call(NULL, OG_MODE_RUN, NULL, (void *[]){&y}, NULL);
    assert_true(y == 0.1);
    og_result_destroy(result);
}

/* Each compile has its own constant, so one that got another's library would show. */
static bool adds(int addend)
{
    char setting[32];
    snprintf(setting, sizeof setting, "k=%d", addend);
    og_options options = {.settings = (const char *const[]){setting, NULL}};
    og_result *result = og_compile_string(
        "graph main(x: f32[N], k: f32[]) -> (y) { y = x + k * exp(x) }", NULL, &options);
    const og_graph_descriptor *graph = og_result_graph(result, "main");
    float x = 0, y = -1;
    void *arguments[] = {&x, &y};
    bool ok = graph && graph->call(NULL, OG_MODE_RUN, (int64_t[]){1}, arguments, NULL) == OG_OK;
    og_result_destroy(result);
    return ok && y == (float)addend;
}

static void *compile_several(void *state)
{
    int first = *(int *)state * ROUNDS;
    bool ok = true;
    for (int round = 0; round < ROUNDS; round++)
        ok &= adds(first + round);
    return ok ? state : NULL;
}

static void threads_compile_at_once(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, compile_several, &numbers[i]), 0);
    }
    void *outcomes[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], &outcomes[i]);
    for (int i = 0; i < THREADS; i++)
        assert_non_null(outcomes[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reports_where_errors_are),
        cmocka_unit_test(refuses_bad_requests),
        cmocka_unit_test(ignores_the_callers_rounding),
        cmocka_unit_test(threads_compile_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
