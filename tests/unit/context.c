/* What the runtime's functions make of bad arguments, and of a context that is not theirs. */
#include "runtime/core/context.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <string.h>

/* An output of 1 + the call's number elements, as a graph with a random size might have. */
static int32_t body(og_call *call, int32_t mode, const int64_t *sizes, void *const *arguments,
                    void *result)
{
    (void)sizes;
    int64_t count = 1 + (int64_t)og_call_generator(call)[1];
    int32_t status = og_call_check_outputs(call, &count);
    if (status == OG_OK && mode == OG_MODE_SHAPES)
        *((int64_t **)result)[0] = count;
    if (status == OG_OK && mode == OG_MODE_RUN)
        *(int64_t *)arguments[0] = count;
    return status;
}

static og_status call(og_context *ctx, og_mode mode, int64_t size, int64_t *y, int64_t *shape)
{
    static const og_extent_descriptor extent = {"n", -1, -1};
    static const og_tensor_descriptor output = {
        .name = "y", .extents = &extent, .rank = 1, .partner = -1};
    static const char *const size_names[] = {"N"};
    static const og_graph_code code = {
        .descriptor = {OG_ABI_VERSION, .size_count = 1, .output_count = 1, .name = "g",
                       .size_names = size_names, .outputs = &output, .sizes_are_drawn = true},
        .bodies = {body},
    };
    return og_call_graph(ctx, mode, &size, (void *[]){y}, shape ? (void *)&shape : NULL, &code);
}

static void each_status_has_its_own_text(void **state)
{
    (void)state;
    for (int a = OG_OK; a <= OG_ERROR_VERSION + 1; a++)
        for (int b = OG_OK; b < a; b++)
            assert_string_not_equal(og_status_text((og_status)a), og_status_text((og_status)b));
}

static void settings_need_a_context_of_this_version(void **state)
{
    (void)state;
    og_context *foreign = og_context_create();
    foreign->version++;
    og_context *contexts[] = {NULL, foreign};
    for (int i = 0; i < 2; i++) {
        og_status wanted = i ? OG_ERROR_VERSION : OG_ERROR_ARGUMENT;
        assert_int_equal(og_context_set_threads(contexts[i], 1), wanted);
        assert_int_equal(og_context_set_parallel_for(contexts[i], NULL, NULL), wanted);
        assert_int_equal(og_context_set_workspace(contexts[i], NULL, 0), wanted);
        assert_int_equal(og_context_set_stream(contexts[i], NULL), wanted);
        assert_int_equal(og_context_set_communicator(contexts[i], NULL, 0), wanted);
        assert_int_equal(og_context_set_profiler(contexts[i], NULL, NULL), wanted);
        og_context_destroy(contexts[i]); /* which leaves it alone */
    }
    assert_non_null(strstr(og_last_error(NULL), "og_context_set_profiler needs a context"));
    assert_string_equal(og_last_error(foreign), og_status_text(OG_ERROR_VERSION));
    assert_int_equal(og_context_set_seed(foreign, 1), OG_ERROR_VERSION);
    assert_true(og_context_threads(foreign) <= 1);
    assert_int_equal(call(foreign, OG_MODE_RUN, 0, &(int64_t){0}, NULL), OG_ERROR_VERSION);
    foreign->version--;
    og_context_destroy(foreign);
}

static void values_out_of_range_are_refused(void **state)
{
    (void)state;
    og_context *ctx = og_context_create();
    int64_t shape = 0;
    assert_int_equal(og_context_set_threads(ctx, -1), OG_ERROR_ARGUMENT);
    assert_int_equal(og_context_set_threads(ctx, OG_MAX_THREADS + 1), OG_ERROR_ARGUMENT);
    assert_int_equal(og_context_set_communicator(ctx, &shape, 0), OG_ERROR_ARGUMENT);
    assert_int_equal(og_context_set_communicator(ctx, &shape, 1000), OG_ERROR_ARGUMENT);
    assert_int_equal(og_context_set_communicator(ctx, NULL, 1000), OG_OK);
    assert_int_equal(og_context_set_parallel_for(ctx, NULL, NULL), OG_OK);
    assert_int_equal(call(ctx, OG_MODE_RUN_SIZED + 1, 0, NULL, &shape), OG_ERROR_ARGUMENT);
    assert_string_equal(og_last_error(ctx), "g: there is no such mode");
    assert_int_equal(call(ctx, OG_MODE_SHAPES, 0, NULL, NULL), OG_ERROR_ARGUMENT);
    assert_string_equal(og_last_error(ctx), "g: the place for the answer is NULL");
    assert_int_equal(call(ctx, OG_MODE_INPUT_SHAPES, -1, NULL, &shape), OG_ERROR_SIZE);
    assert_int_equal(call(ctx, OG_MODE_RUN, 0, NULL, NULL), OG_ERROR_ARGUMENT);
    og_context_destroy(ctx);
}

static void a_run_gets_the_draws_that_its_question_got(void **state)
{
    (void)state;
    og_context *ctx = og_context_create();
    int64_t shapes[2], again, y;
    for (int size = 0; size < 2; size++)
        assert_int_equal(call(ctx, OG_MODE_SHAPES, size, NULL, &shapes[size]), OG_OK);
    assert_int_not_equal(shapes[0], shapes[1]);
    for (int size = 0; size < 2; size++) {
        assert_int_equal(call(ctx, OG_MODE_SHAPES, size, NULL, &again), OG_OK);
        assert_int_equal(call(ctx, OG_MODE_RUN, size, &y, NULL), OG_OK);
        assert_true(again == shapes[size] && y == again);
    }

    /* Seeding again, even alike, starts the draws over. */
    for (uint64_t seed = 0; seed < 2; seed++) {
        assert_int_equal(call(ctx, OG_MODE_SHAPES, 5, NULL, &again), OG_OK);
        og_context_set_seed(ctx, seed);
        assert_int_equal(call(ctx, OG_MODE_SHAPES, 5, NULL, &again), OG_OK);
        assert_int_equal(again, 1);
    }

    /* Only so many are remembered. */
    for (int size = 6; size < 1000; size++)
        assert_int_equal(call(ctx, OG_MODE_SHAPES, size, NULL, &again), OG_OK);
    assert_int_equal(call(ctx, OG_MODE_SHAPES, 5, NULL, &again), OG_OK);
    assert_int_not_equal(again, 1);
    og_context_destroy(ctx);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_status_has_its_own_text),
        cmocka_unit_test(settings_need_a_context_of_this_version),
        cmocka_unit_test(values_out_of_range_are_refused),
        cmocka_unit_test(a_run_gets_the_draws_that_its_question_got),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
