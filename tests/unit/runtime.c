/* The runtime, driven by a body written in C. tests/runtime/test_hosting.py uses real libraries. */
#include "runtime/core/context.h"
#include "runtime/cuda/abi.h"
#include "runtime/os/machine.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <dirent.h>
#include <fenv.h>
#include <float.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COSTLY = 1000 * 1000, MOST_TASKS = 1000 };

static int pretended_cores = 64;

/* Stands in for the C library's, so that large teams are tried on a small machine. */
int sched_getaffinity(pid_t thread, size_t bytes, cpu_set_t *set)
{
    (void)thread;
    CPU_ZERO_S(bytes, set);
    for (int core = 0; core < pretended_cores; core++)
        CPU_SET_S(core, bytes, set);
    return 0;
}

typedef int32_t action(og_call *call, void *state);

typedef struct script {
    action *act;
    void *state;
} script;

static int32_t body(og_call *call, int32_t mode, const int64_t *sizes, void *const *arguments,
                    void *result)
{
    (void)mode, (void)sizes, (void)result;
    const script *what = arguments[0];
    return what->act(call, what->state);
}

static og_status perform(og_context *ctx, action *act, void *state)
{
    static const og_tensor_descriptor input = {.name = "script", .partner = -1};
    static const og_graph_code code = {
        .descriptor = {.version = OG_ABI_VERSION,
                       .input_count = 1,
                       .name = "test",
                       .inputs = &input},
        .bodies = {body},
    };
    return og_call_graph(ctx, OG_MODE_RUN, NULL, (void *[]){&(script){act, state}}, NULL, &code);
}

static og_context *context_with(int threads)
{
    og_context *ctx = og_context_create();
    assert_int_equal(og_context_set_threads(ctx, threads), OG_OK);
    return ctx;
}

/* The threads of this process other than the first, or those of them in a given state. */
static int count_workers(char state)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; tasks && (task = readdir(tasks));) {
        char path[300], line[512] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", task->d_name);
        FILE *file = strtol(task->d_name, NULL, 10) == getpid() ? NULL : fopen(path, "r");
        if (file && task->d_name[0] != '.' && fgets(line, sizeof line, file))
            count += !state || strrchr(line, ')')[2] == state;
        if (file)
            fclose(file);
    }
    if (tasks)
        closedir(tasks);
    return count;
}

/* A thread is listed for a moment after it has been joined, and takes one to fall asleep. */
static bool comes_to(int count, char state)
{
    for (int tries = 0; tries < 10000 && count_workers(state) != count; tries++)
        usleep(1000);
    return count_workers(state) == count;
}

typedef struct tally {
    int64_t count, cost;
    int done[MOST_TASKS];
} tally;

static void add_to_tally(void *closure, int64_t begin, int64_t end)
{
    while (begin < end)
        ((tally *)closure)->done[begin++]++;
}

static int32_t do_tally(og_call *call, void *state)
{
    tally *work = state;
    memset(work->done, 0, sizeof work->done);
    og_call_parallel(call, add_to_tally, work, work->count, work->cost);
    for (int i = 0; i < MOST_TASKS; i++)
        if (work->done[i] != (i < work->count))
            return OG_ERROR_INDEX;
    return OG_OK;
}

static void backwards(void *calls, void (*task)(void *, int64_t), void *closure, int64_t count)
{
    ++*(int *)calls;
    while (count-- > 0)
        task(closure, count);
}

static void every_task_is_done_once(void **state)
{
    (void)state;
    static const int teams[] = {1, 2, 3, 7, 40};
    for (size_t i = 0; i < sizeof teams / sizeof *teams; i++) {
        og_context *ctx = context_with(teams[i]);
        int foreign_calls = 0;
        for (int foreign = 0; foreign < 2; foreign++) {
            for (int64_t count = 0; count <= MOST_TASKS; count += 1 + count / 8)
                for (int64_t cost = 1000; cost < INT64_MAX >> 20;
                     cost *= cost < COSTLY ? 3 : 1 << 20)
                    assert_int_equal(perform(ctx, do_tally, &(tally){count, cost, {0}}), OG_OK);
            og_context_set_parallel_for(ctx, backwards, &foreign_calls);
        }
        assert_int_equal(foreign_calls > 0, teams[i] > 1);
        og_context_destroy(ctx);
    }
}

static void threads_start_only_for_work_and_then_sleep(void **state)
{
    (void)state;
    og_context *alone = context_with(1), *team = context_with(4);
    perform(alone, do_tally, &(tally){MOST_TASKS, COSTLY, {0}});
    perform(team, do_tally, &(tally){MOST_TASKS, 2000, {0}});
    assert_true(comes_to(0, 0));
    perform(team, do_tally, &(tally){MOST_TASKS, COSTLY, {0}});
    assert_int_equal(count_workers(0), 3);
    assert_true(comes_to(3, 'S'));
    og_context_destroy(team);
    og_context_destroy(alone);
    assert_true(comes_to(0, 0));
}

/* Its two tasks wait for each other, so it ends only if two threads take part. */
typedef struct meeting {
    atomic_int arrived, ieee;
} meeting;

static bool is_ieee_mode(void)
{
    volatile float least = FLT_MIN, one = 1;
    volatile float half = least / 2, sum = one + FLT_EPSILON / 4;
    return half * 2 == FLT_MIN && sum == 1;
}

static void meet(void *closure, int64_t begin, int64_t end)
{
    meeting *both = closure;
    both->ieee += is_ieee_mode();
    both->arrived += (int)(end - begin);
    while (both->arrived < 2)
        sched_yield();
    if (begin == 1) /* long enough for the caller to fall asleep */
        usleep(3000);
}

static int32_t do_meeting(og_call *call, void *state)
{
    meeting both = {0};
    og_call_parallel(call, meet, &both, 2, COSTLY);
    *(int *)state = both.ieee;
    return OG_OK;
}

static void sleeping_workers_are_woken(void **state)
{
    (void)state;
    og_context *ctx = context_with(2);
    for (int round = 0, took_part; round < 3; round++) {
        perform(ctx, do_meeting, &took_part);
        assert_int_equal(took_part, 2);
        assert_true(comes_to(1, 'S'));
    }
    og_context_destroy(ctx);
}

static void the_child_of_a_fork_gets_threads_of_its_own(void **state)
{
    (void)state;
    og_context *ctx = context_with(2);
    int took_part, status;
    perform(ctx, do_meeting, &took_part);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        perform(ctx, do_meeting, &took_part);
        og_context_destroy(ctx);
        _exit(took_part);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 2);
    og_context_destroy(ctx);
}

static void set_odd_mode(void)
{
    fesetround(FE_UPWARD);
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); /* flush to zero, both ways */
#endif
}

static void in_odd_mode(void *kept, void (*task)(void *, int64_t), void *closure, int64_t count)
{
    fenv_t found;
    fegetenv(&found);
    set_odd_mode();
    while (count-- > 0)
        task(closure, count);
    *(bool *)kept = !is_ieee_mode();
    fesetenv(&found);
}

static void check_mode(void *wrong, int64_t begin, int64_t end)
{
    (void)begin, (void)end;
    *(bool *)wrong |= !is_ieee_mode();
}

static int32_t do_check_mode(og_call *call, void *wrong)
{
    og_call_parallel(call, check_mode, wrong, MOST_TASKS, COSTLY);
    return OG_OK;
}

static void every_thread_computes_in_ieee_mode_and_is_left_as_found(void **state)
{
    (void)state;
    og_context *ctx = context_with(2);
    fenv_t found;
    int in_ieee_mode;
    fegetenv(&found);
    set_odd_mode();
    feclearexcept(FE_ALL_EXCEPT);
    perform(ctx, do_meeting, &in_ieee_mode);
    int raised = fetestexcept(FE_ALL_EXCEPT);
    bool kept = !is_ieee_mode(), wrong = false;
    fesetenv(&found);
    assert_true(in_ieee_mode == 2 && kept && raised == 0);

    kept = false;
    og_context_set_parallel_for(ctx, in_odd_mode, &kept);
    perform(ctx, do_check_mode, &wrong);
    assert_true(kept && !wrong);
    og_context_destroy(ctx);
}

static int32_t do_growth(og_call *call, void *state)
{
    int64_t kept = 0;
    for (int64_t bytes = 100; bytes < *(int64_t *)state; kept = bytes, bytes *= 7) {
        void *workspace;
        int32_t status = og_call_reserve(call, bytes, kept, &workspace);
        if (status != OG_OK)
            return status;
        const char *chars = workspace;
        if ((uintptr_t)workspace % 64 || (kept && (chars[0] != 'x' || chars[kept - 1] != 'x')))
            return OG_ERROR_INDEX;
        memset(workspace, 'x', (size_t)bytes);
    }
    return OG_OK;
}

static int32_t do_reserve(og_call *call, void *bytes)
{
    return og_call_reserve(call, *(int64_t *)bytes, 0, &(void *){NULL});
}

static void a_workspace_grows_and_keeps_its_contents(void **state)
{
    (void)state;
    og_context *ctx = context_with(1);
    assert_int_equal(perform(ctx, do_growth, &(int64_t){20 << 20}), OG_OK);
    assert_int_equal(perform(ctx, do_reserve, &(int64_t){INT64_MAX}), OG_ERROR_MEMORY);
    assert_non_null(strstr(og_last_error(ctx), "9223372036854775807 bytes"));
    assert_int_equal(perform(NULL, do_growth, &(int64_t){20 << 20}), OG_OK);

    char *own = malloc(1 + 700 + OG_WORKSPACE_SLACK);
    og_context_set_workspace(ctx, own + 1, 700 + OG_WORKSPACE_SLACK);
    assert_int_equal(perform(ctx, do_growth, &(int64_t){701}), OG_OK);
    assert_int_equal(own[400], 'x');
    assert_int_equal(perform(ctx, do_reserve, &(int64_t){701}), OG_ERROR_WORKSPACE);
    og_context_destroy(ctx);
    free(own);
}

static int32_t do_failure(og_call *call, void *value)
{
    return og_call_fail(call, OG_FAILED_SIZE, "100%s of {} is {}",
                        (int64_t[]){*(int64_t *)value, INT64_MIN});
}

static void *fail_elsewhere(void *was_clear)
{
    *(bool *)was_clear = og_last_error(NULL)[0] == '\0';
    perform(NULL, do_failure, &(int64_t){2});
    return NULL;
}

static void the_default_context_keeps_an_error_for_each_thread(void **state)
{
    (void)state;
    pthread_t other;
    bool was_clear = false;
    assert_int_equal(perform(NULL, do_failure, &(int64_t){1}), OG_ERROR_SIZE);
    pthread_create(&other, NULL, fail_elsewhere, &was_clear);
    pthread_join(other, NULL);
    assert_true(was_clear);
    assert_string_equal(og_last_error(NULL), "100%s of 1 is -9223372036854775808");
    assert_int_equal(og_context_set_threads(NULL, 2), OG_ERROR_ARGUMENT);
}

enum { ROWS = 3, LONGEST_ROW = 41 };

static int32_t do_selection(og_call *call, void *state)
{
    const int64_t length = ((int64_t *)state)[0], k = ((int64_t *)state)[1];
    uint64_t keys[ROWS * LONGEST_ROW];
    int64_t chosen[ROWS * LONGEST_ROW];
    for (uint64_t i = 0; i < ROWS * LONGEST_ROW; i++)
        keys[i] = (i * i * 7 % 11) << 60;
    int32_t status = og_call_top_indices(call, keys, ROWS, length, k, chosen);
    for (int64_t i = 0; status == OG_OK && i < ROWS * k; i++) {
        const uint64_t *row = keys + i / k * length;
        int64_t before = 0;
        for (int64_t j = 0; j < length; j++)
            before += row[j] > row[chosen[i]] || (row[j] == row[chosen[i]] && j < chosen[i]);
        if (before != i % k)
            return OG_ERROR_INDEX;
    }
    return status;
}

static void top_indices_are_in_order_with_ties_first_come(void **state)
{
    (void)state;
    for (int64_t length = 0; length <= LONGEST_ROW; length++)
        for (int64_t k = 0; k <= length + 1; k++)
            assert_int_equal(perform(NULL, do_selection, ((int64_t[]){length, k})),
                             k <= length ? OG_OK : OG_ERROR_SIZE);
}

static void the_gpus_multipliers_divide_exactly(void **state)
{
    (void)state;
    __extension__ typedef unsigned __int128 wide;
    for (int bits = 32; bits <= 64; bits += 32) {
        uint64_t most = ((uint64_t)1 << (bits - 1)) - 1;
        for (uint64_t step = 1; step <= most / 2; step += 1 + step / 3) {
            const uint64_t divisors[] = {step, most - step + 1, (uint64_t)1 << step % (bits - 1)};
            for (int i = 0; i < 3; i++) {
                uint64_t d = divisors[i], multiplier = og_cuda_multiplier((int64_t)d, bits);
                const uint64_t cases[] = {0, d - 1, d, most, most - most % d, most - most % d - 1};
                assert_true((wide)multiplier >> bits == 0);
                for (int j = 0; j < 6; j++) {
                    uint64_t high = (uint64_t)((wide)cases[j] * multiplier >> bits);
                    assert_int_equal((high + cases[j]) >> og_cuda_shift((int64_t)d), cases[j] / d);
                }
            }
        }
    }
}

static void quotas_are_read_from_either_kind_of_cgroup(void **state)
{
    (void)state;
    static const char *const tree[][2] = {
        {"pod", NULL},
        {"pod/cpu.max", "250000 100000\n"},
        {"pod/app", NULL},
        {"pod/app/cpu.max", "max 100000\n"},
        {"cpu,cpuacct", NULL},
        {"cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
        {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
        {"cpu", NULL},
        {"cpu/cpu.cfs_quota_us", "-1\n"},
        {"unified", "0::/pod/app\n"},
        {"container", "5:cpuset:/\n4:cpu,cpuacct:/docker/not/mounted\n0::/\n"},
        {"reordered", "3:cpuacct,cpu:/\n"},
        {"unlimited", "1:cpuset:/\n0::/\n"},
    };
    int count = sizeof tree / sizeof *tree;
    char root[] = "/tmp/opgraph-test-XXXXXX";
    assert_true(mkdtemp(root) && chdir(root) == 0);
    for (int i = 0; i < count; i++) {
        FILE *file = tree[i][1] ? fopen(tree[i][0], "w") : NULL;
        assert_true(file ? fputs(tree[i][1], file) >= 0 && fclose(file) == 0
                         : mkdir(tree[i][0], 0700) == 0);
    }
    assert_int_equal(og_machine_quota("unified", root), 3);
    assert_int_equal(og_machine_quota("container", root), 1);
    assert_int_equal(og_machine_quota("reordered", root), 1);
    assert_int_equal(og_machine_quota("unlimited", root), INT_MAX);
    assert_int_equal(og_machine_quota("missing", root), INT_MAX);
    while (count-- > 0)
        remove(tree[count][0]);
    assert_true(chdir("/") == 0 && rmdir(root) == 0);
}

static void the_thread_count_follows_affinity(void **state)
{
    (void)state;
    pretended_cores = 1;
    og_context *ctx = context_with(0);
    assert_int_equal(og_context_threads(ctx), 1);

    pretended_cores = 3;
    og_stop_pool(og_context_or_default(NULL)->pool_slot); /* earlier tests have used it */
    og_context_set_threads(ctx, 40);
    assert_int_equal(perform(ctx, do_tally, &(tally){MOST_TASKS, COSTLY, {0}}), OG_OK);
    assert_true(comes_to(2, 0));
    og_context_destroy(ctx);
    pretended_cores = 64;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_is_done_once),
        cmocka_unit_test(threads_start_only_for_work_and_then_sleep),
        cmocka_unit_test(sleeping_workers_are_woken),
        cmocka_unit_test(the_child_of_a_fork_gets_threads_of_its_own),
        cmocka_unit_test(every_thread_computes_in_ieee_mode_and_is_left_as_found),
        cmocka_unit_test(a_workspace_grows_and_keeps_its_contents),
        cmocka_unit_test(the_default_context_keeps_an_error_for_each_thread),
        cmocka_unit_test(top_indices_are_in_order_with_ties_first_come),
        cmocka_unit_test(the_gpus_multipliers_divide_exactly),
        cmocka_unit_test(quotas_are_read_from_either_kind_of_cgroup),
        cmocka_unit_test(the_thread_count_follows_affinity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
