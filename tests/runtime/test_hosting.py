"""The runtime inside someone else's program."""

import shutil
import subprocess

import numpy as np
import pytest
from harness import ROOT, Library, StatusError

# Kernels with temporaries between them, and enough work for several threads.
CENTRE = "graph centre(x: f32[N, 256]) -> (y) { y = x - mean(x, axis=0) + max(x) }\n"
# The same answer by way of the rest of the runtime: a weight file, top_k and the generator.
ROUNDABOUT = """
graph centre(x: f32[N, 256]) -> (y) {
  best, _ = top_k(x[:, :32] @ load("identity.npy"), 2)
  y = best[:, 1:] + floor(rand([N, 256])) + 1
}
"""

PROLOGUE = r"""
#define _GNU_SOURCE
#include "k.h"
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#define CHECK(x) do { if (!(x)) { printf("line %d: %s\n", __LINE__, #x); exit(1); } } while (0)

enum { ROWS = 512, COUNT = ROWS * 256 };
typedef og_status graph_fn(og_context *, int64_t, const float *, float *);
static float x[COUNT];

__attribute__((constructor)) static void fill(void) {
    for (int i = 0; i < COUNT; i++) x[i] = (float)(i / 256 % 2 * 2);
}

/* Stands in for the C library's, so that a pool has several threads on a machine of any size. */
int sched_getaffinity(pid_t thread, size_t bytes, cpu_set_t *set) {
    CPU_ZERO_S(bytes, set);
    for (int core = 0; core < 4; core++) CPU_SET_S(core, bytes, set);
    return 0;
}

static og_status try_rows(graph_fn *graph, og_context *ctx, int rows, float *y) {
    memset(y, 0, sizeof(float) * 256 * rows);
    og_status status = graph(ctx, rows, x, y);
    for (int i = 0; status == OG_OK && i < 256 * rows; i++) CHECK(y[i] == x[i] + 1);
    return status;
}
"""


def run_c(opgraph, program, *flags, compiler="cc", launcher=()):
    (opgraph.folder / "main.c").write_text(PROLOGUE + program)
    for command in ([compiler, "-O1", "main.c", *flags, "-o", "main"], [*launcher, "./main"]):
        process = subprocess.run(
            command, cwd=opgraph.folder, capture_output=True, text=True, timeout=120
        )
        assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def build(opgraph, output, source=CENTRE, *flags):
    opgraph("build", opgraph.file(source), "-o", output, *flags)
    return opgraph.folder / output


@pytest.fixture(params=["plain", "roundabout"])
def build_either(request, opgraph):
    if request.param == "plain":
        return lambda output: build(opgraph, output)
    np.save(opgraph.folder / "identity.npy", np.eye(32, dtype=np.float32))
    return lambda output: build(opgraph, output, ROUNDABOUT, "--separate-weights")


def test_eight_threads_are_clean_under_tsan(opgraph, build_either):
    """The runtime is compiled from source, with a .o, so that TSan sees inside it."""
    build_either("k.o")
    sources = [p for p in ROOT.glob("runtime/*/*.c") if p.parent.name in ("core", "ops", "os")]
    program = """
    static void *work(void *number) {
        float *y = malloc(sizeof x);
        og_context *ctx = (intptr_t)number < 6 ? NULL : og_context_create();
        if (ctx) og_context_set_threads(ctx, 3);
        for (int i = 0; i < 20; i++) {
            CHECK(try_rows(centre, ctx, i % 2 ? ROWS : 2 + 2 * i, y) == OG_OK);
            char wanted[32];
            sprintf(wanted, "N is %d,", -1 - (int)(intptr_t)number);
            CHECK(centre(ctx, -1 - (intptr_t)number, x, y) == OG_ERROR_SIZE);
            CHECK(strstr(og_last_error(ctx), wanted));
        }
        og_context_destroy(ctx);
        free(y);
        return NULL;
    }

    int main(void) {
        pthread_t threads[8];
        for (intptr_t i = 0; i < 8; i++) pthread_create(&threads[i], NULL, work, (void *)i);
        for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    }
    """
    flags = ["-fsanitize=thread", "-g", "-D_GNU_SOURCE=", f"-I{ROOT}", *map(str, sources), "k.o"]
    # TSan needs an address space that recent kernels randomise too much.
    run_c(opgraph, program, *flags, launcher=("setarch", "-R"))


def test_a_context_outlives_the_library_that_made_it(opgraph, build_either):
    shutil.copy(build_either("libk.so"), opgraph.folder / "libother.so")
    program = """
    static int count_threads(void) {
        int count = -2;
        DIR *tasks = opendir("/proc/self/task");
        while (readdir(tasks)) count++;
        closedir(tasks);
        return count;
    }

    int main(void) {
        static float y[COUNT];
        void *other = dlopen("./libother.so", RTLD_NOW);
        size_t warm = 0;
        for (int round = 0; round < 40; round++) {
            void *first = dlopen("./libk.so", RTLD_NOW);
            og_context *ctx = ((og_context *(*)(void))dlsym(first, "og_context_create"))();
            ((og_status (*)(og_context *, int))dlsym(first, "og_context_set_threads"))(ctx, 3);
            graph_fn *graph = dlsym(first, "centre");
            CHECK(try_rows(graph, ctx, ROWS, y) == OG_OK);
            CHECK(try_rows(graph, NULL, ROWS, y) == OG_OK && graph(NULL, -1, x, y) != OG_OK);
            CHECK(count_threads() >= 3);
            CHECK(dlclose(first) == 0 && !dlopen("./libk.so", RTLD_NOW | RTLD_NOLOAD));
            while (count_threads() > 1) usleep(100);

            CHECK(try_rows(dlsym(other, "centre"), ctx, ROWS, y) == OG_OK && count_threads() == 3);
            ((void (*)(og_context *))dlsym(other, "og_context_destroy"))(ctx);
            if (round == 19) warm = mallinfo2().uordblks;
        }
        CHECK(mallinfo2().uordblks <= warm);
        CHECK(dlclose(other) == 0 && system("! grep -q libk /proc/$PPID/maps") == 0);
    }
    """
    caches_off = "glibc.malloc.tcache_count=0:glibc.pthread.stack_cache_size=0"
    launcher = ("env", f"GLIBC_TUNABLES={caches_off}")
    run_c(opgraph, program, "-rdynamic", launcher=launcher)


def test_shared_libraries_share_the_default_context(opgraph):
    build(opgraph, "libk.so")
    build(opgraph, "libdice.so", "graph dice(n: i64[]) -> (y) { y = rand([n]) }")
    program = """
    #include "dice.h"
    int main(void) {
        float first, second, again;
        CHECK(dice(NULL, -3, &first) == OG_ERROR_SIZE && strstr(og_last_error(NULL), "-3"));
        og_context_set_seed(NULL, 5);
        CHECK(dice(NULL, 1, &first) == OG_OK && dice(NULL, 1, &second) == OG_OK);
        og_context_set_seed(NULL, 5);
        CHECK(centre(NULL, 0, NULL, NULL) != OG_ERROR_ARGUMENT && dice(NULL, 1, &again) == OG_OK);
        CHECK(first != second && again == second);
    }
    """
    run_c(opgraph, program, "./libk.so", "./libdice.so")


def test_each_allocation_and_thread_may_fail_and_a_warm_call_needs_none(opgraph, build_either):
    build_either("libk.a")
    program = """
    static int requests, doomed;
    static int fails(void) { return ++requests == doomed; }
    void *__real_malloc(size_t), *__real_aligned_alloc(size_t, size_t);
    __typeof__(mmap) __real_mmap;
    __typeof__(pthread_create) __real_pthread_create;
    void *__wrap_malloc(size_t n) { return fails() ? NULL : __real_malloc(n); }
    void *__wrap_aligned_alloc(size_t a, size_t n) {
        return fails() ? NULL : __real_aligned_alloc(a, n);
    }
    void *__wrap_mmap(void *at, size_t n, int access, int flags, int file, off_t offset) {
        errno = ENOMEM;
        return fails() ? MAP_FAILED : __real_mmap(at, n, access, flags, file, offset);
    }
    int __wrap_pthread_create(pthread_t *t, pthread_attr_t *a, void *(*f)(void *), void *p) {
        return fails() ? EAGAIN : __real_pthread_create(t, a, f, p);
    }

    static float y[COUNT];

    static void use(og_context *ctx) {
        og_status status = try_rows(centre, ctx, ROWS, y);
        CHECK(status == OG_OK || status == OG_ERROR_MEMORY);
        CHECK(status == OG_OK || strstr(og_last_error(ctx), " memory"));
        CHECK(centre(ctx, -1, x, y) == OG_ERROR_SIZE && *og_last_error(ctx));
        CHECK(try_rows(centre, ctx, ROWS, y) == OG_OK);
    }

    int main(void) {
        int status;
        do {
            doomed++;
            if (fork() == 0) {
                og_context *ctx = og_context_create();
                if (ctx && og_context_set_threads(ctx, 3) == OG_OK) use(ctx);
                use(NULL);
                og_context_destroy(ctx);
                exit(requests < doomed ? 2 : 0);
            }
            CHECK(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) != 1);
        } while (WEXITSTATUS(status) == 0);
        CHECK(doomed > 7);

        doomed = -1;
        use(NULL);
        int warm = requests;
        size_t in_use = mallinfo2().uordblks;
        for (int i = 0; i < 1000000; i++) {
            int rows = i % 100000 == 0 ? ROWS : i % 10 ? 1 : -1;
            CHECK(centre(NULL, rows, x, y) == (rows < 0 ? OG_ERROR_SIZE : OG_OK));
        }
        CHECK(requests == warm && mallinfo2().uordblks == in_use);
    }
    """
    wrapped = ("malloc", "aligned_alloc", "mmap", "pthread_create")
    run_c(opgraph, program, "libk.a", *(f"-Wl,--wrap={name}" for name in wrapped))


def test_fork_signals_and_exit_while_other_threads_are_calling(opgraph, build_either):
    build_either("libk.so")
    program = """
    static void *keep_calling(void *y) {
        for (;;) CHECK(try_rows(centre, NULL, ROWS, y) == OG_OK);
    }

    int main(void) {
        static float y[3][COUNT];
        og_context *ctx = og_context_create();
        og_context_set_threads(ctx, 3);
        CHECK(try_rows(centre, ctx, ROWS, y[0]) == OG_OK);

        /* If a worker could take this signal, it would end the program. */
        sigset_t set;
        int taken, status;
        pthread_sigmask(SIG_SETMASK, NULL, &set);
        CHECK(sigisemptyset(&set));
        sigaddset(&set, SIGUSR1);
        pthread_sigmask(SIG_BLOCK, &set, NULL);
        kill(getpid(), SIGUSR1);
        CHECK(sigwait(&set, &taken) == 0 && taken == SIGUSR1);

        pthread_t thread;
        for (int i = 1; i < 3; i++) pthread_create(&thread, NULL, keep_calling, y[i]);
        for (int i = 0; i < 20; i++) {
            if (fork() == 0) {
                CHECK(try_rows(centre, ctx, ROWS, y[0]) == OG_OK);
                CHECK(try_rows(centre, NULL, ROWS, y[0]) == OG_OK);
                og_context_destroy(ctx);
                exit(0);
            }
            CHECK(wait(&status) > 0 && status == 0);
        }
    }
    """
    run_c(opgraph, program, "./libk.so")


def test_the_programs_signals_and_float_mode_are_its_own(opgraph):
    """It traps what the graph raises, and a timer interrupts whatever a call waits in."""
    source = "graph odd(x: f32[N, 256]) -> (y) { y = (x + 1) / 3 + cast(isnan(0 / x), f32) }"
    build(opgraph, "libk.so", source)
    program = """
    #include <fenv.h>
    #include <sys/time.h>
    static _Thread_local int is_main;
    static volatile sig_atomic_t ticks;
    static void tick(int number) { CHECK(is_main); ticks++; }

    static void read_signals(struct sigaction *actions, sigset_t *mask) {
        for (int i = 1; i < SIGRTMIN; i++) sigaction(i, NULL, &actions[i]);
        pthread_sigmask(SIG_SETMASK, NULL, mask);
    }

    int main(void) {
        static float y[COUNT];
        static struct sigaction before[NSIG], after[NSIG];
        static sigset_t mask_before, mask_after;
        is_main = 1;
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
        sigaddset(&mask_before, SIGUSR2);
        pthread_sigmask(SIG_BLOCK, &mask_before, NULL);
        read_signals(before, &mask_before);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
        fesetround(FE_TOWARDZERO);
        feenableexcept(FE_INVALID | FE_DIVBYZERO);
        int traps = fegetexcept();

        void *library = dlopen("./libk.so", RTLD_NOW);
        graph_fn *graph = dlsym(library, "odd");
        while (ticks < 300) {
            CHECK(graph(NULL, ROWS, x, y) == OG_OK && fetestexcept(FE_ALL_EXCEPT) == 0);
            for (int i = 0; i < COUNT; i += 256) CHECK(y[i] == (x[i] ? 1 : 0x1.555556p0f));
        }
        dlclose(library);

        CHECK(fegetround() == FE_TOWARDZERO && fegetexcept() == traps);
        read_signals(after, &mask_after);
        CHECK(memcmp(&mask_before, &mask_after, sizeof mask_after) == 0);
        for (int i = 1; i < SIGRTMIN; i++) CHECK(before[i].sa_handler == after[i].sa_handler);
    }
    """
    run_c(opgraph, program, "-rdynamic", "-lm")


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="qemu-x86_64 is not installed")
@pytest.mark.parametrize(
    "target, cpu, printed",
    [
        ("x86-64-v3", "Nehalem", "6 centre was compiled for x86-64-v3"),
        ("x86-64-v4", "Haswell", "6 centre was compiled for x86-64-v4"),
        ("x86-64-v3,x86-64-v4", "Haswell", "0 "),
    ],
)
def test_a_processor_gets_code_that_it_has_or_a_status(opgraph, target, cpu, printed):
    build(opgraph, "libk.a", CENTRE, "--target", target)
    program = """
    int main(void) {
        float y[512];
        og_status status = try_rows(centre, NULL, 2, y);
        printf("%d %s", status, og_last_error(NULL));
    }
    """
    launcher = ("qemu-x86_64", "-cpu", cpu)
    assert run_c(opgraph, program, "libk.a", launcher=launcher).startswith(printed)


WEIGHTED = """
graph first(x: f32[300]) -> (y) { y = x * load("a.npy") }
graph second(x: f32[300]) -> (y) { y = x * load("a.npy") + load("b.npy") }
"""


def save_weights(opgraph, scale=1):
    a, b = np.arange(300, dtype=np.float32) * scale, np.arange(300, dtype=np.float32) ** 2
    np.save(opgraph.folder / "a.npy", a)
    np.save(opgraph.folder / "b.npy", b)
    return a, b


@pytest.mark.parametrize("output", ["libk.so", "libk.a", "k.o"])
@pytest.mark.parametrize("flags", [[], ["--separate-weights"]], ids=["embedded", "separate"])
def test_weights_reach_every_kind_of_output(opgraph, output, flags):
    save_weights(opgraph)
    build(opgraph, output, WEIGHTED, *flags)
    assert len(list(opgraph.folder.glob("*.weights"))) == len(flags)
    build(opgraph, "libruntime.a")
    program = """
    int main(void) {
        float y[300];
        CHECK(chdir("/") == 0);
        CHECK(first(NULL, x + 256 - 44, y) == OG_OK && y[43] == 0 && y[299] == 2 * 299);
        CHECK(second(NULL, x + 256 - 44, y) == OG_OK && y[299] == 2 * 299 + 299 * 299);
    }
    """
    run_c(opgraph, program, f"./{output}", "libruntime.a")


@pytest.mark.parametrize("output", ["libk.so", "libk.a", "k.o"])
def test_large_weights_stay_whole(opgraph, output):
    """They reach our linker in slices, none of which the program's linker may take for garbage."""
    np.save(opgraph.folder / "big.npy", np.arange(5 << 20, dtype=np.int32))
    build(
        opgraph, output, 'graph pick(i: i64[3]) -> (y) { y = gather(load("big.npy"), i, axis=0) }'
    )
    build(opgraph, "libruntime.a")
    program = """
    int main(void) {
        int64_t i[] = {1, 4 << 20, (5 << 20) - 1};
        int32_t y[3];
        CHECK(pick(NULL, i, y) == OG_OK && y[0] == i[0] && y[1] == i[1] && y[2] == i[2]);
    }
    """
    run_c(opgraph, program, f"./{output}", "libruntime.a", "-Wl,--gc-sections")


def test_a_weight_file_is_checked_against_the_code(opgraph, monkeypatch):
    save_weights(opgraph, 2)
    weights = build(opgraph, "libk.so", WEIGHTED, "--separate-weights").with_suffix(".weights")
    stale = weights.read_bytes()
    a, _ = save_weights(opgraph)
    graph = Library(build(opgraph, "libk.so", WEIGHTED, "--separate-weights"))["first"]
    right = weights.read_bytes()
    for content, complaint in [
        (stale, "another build"),
        (right[:-1], "cut short"),
        (right[:8] + b"\2" + right[9:], "another version"),
        (b"version https://git-lfs", "not an opgraph weight file"),
        (b"?" + right[1:], "not an opgraph weight file"),
        (right[:16] + bytes(8) + right[24:], "another build"),
    ]:
        weights.write_bytes(content)
        with pytest.raises(StatusError, match=f"libk.weights' .*{complaint}"):
            graph(x=a)
    weights.unlink()
    monkeypatch.setenv("OPGRAPH_WEIGHTS_DIR", "")
    with pytest.raises(StatusError, match="cannot open the weight file"):
        graph(x=a)
    weights.mkdir()
    with pytest.raises(StatusError, match="not an opgraph weight file"):
        graph(x=a)
    (opgraph.folder / "elsewhere").mkdir()
    (opgraph.folder / "elsewhere/libk.weights").write_bytes(right)
    monkeypatch.setenv("OPGRAPH_WEIGHTS_DIR", str(opgraph.folder / "elsewhere"))
    assert np.array_equal(graph(x=a)["y"], a * a)


@pytest.mark.parametrize("name", ["exp", "main", "int", "class", "select", "size_t", "og_mine"])
def test_a_name_that_clashes_in_c_needs_a_prefix(opgraph, name):
    source = opgraph.file(f"graph {name}(x: f32[]) -> (y) {{ y = x }}")
    refusal = opgraph("build", source, "-o", "libk.so", status=1).stderr
    assert f"'{name}'" in refusal and "--prefix" in refusal
    opgraph("build", source, "-o", "libk.so", "--prefix", "my_")


def test_graphs_may_not_need_the_same_symbol(opgraph):
    source = "graph f(x: f32[]) -> (y) { y = x }\ngraph f_shapes(x: f32[]) -> (y) { y = x }"
    refusal = opgraph("build", opgraph.file(source), "-o", "libk.so", status=1).stderr
    assert "both need the C name 'f_shapes'" in refusal


@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_parameters_that_clash_are_renamed(opgraph, compiler):
    names = "int, int_, class, ctx, bytes, errno, int64_t, og_status, _Bool, unix, NULL, w_shape"
    inputs = ", ".join(f"{name}: f32[I, M_PI]" for name in names.split(", "))
    source = f"graph g({inputs}, w: f32[2]) -> (w, new) {{ w = w * 2; new = int }}"
    build(opgraph, "libk.so", source)
    headers = [word for h in ("errno.h", "math.h", "complex.h") for word in ("-include", h)]
    command = [compiler, "-Wall", "-Werror", "-fsyntax-only", *headers, "k.h"]
    subprocess.run(command, cwd=opgraph.folder, check=True)


DRAWN = """
graph drawn(n: i64[]) -> (y) { y = ones([sum(cast(rand([n]) < 0.5, i64))], i64) }
graph other() -> (y) { y = rand([2]) }
graph counted(x: i64[N]) -> (y) { y = ones([sum(x)], i64) }
"""


def test_a_run_stays_within_the_shapes_that_it_was_given(opgraph):
    build(opgraph, "libk.so", DRAWN)
    program = """
    enum { MOST = 1000 };
    static int64_t written(const int64_t *y) {
        int64_t count = 0;
        while (count < MOST && y[count]) count++;
        return count;
    }
    static void *work(void *ctx) {
        int refused = 0;
        for (int i = 0; i < 300; i++) {
            int64_t shape[1], again[1], y[MOST] = {0};
            float unrelated[2];
            CHECK(drawn_shapes(ctx, MOST, shape) == OG_OK);
            CHECK(other(ctx, unrelated) == OG_OK);
            if (ctx) CHECK(drawn_shapes(ctx, MOST, again) == OG_OK && again[0] == shape[0]);
            if (i % 50 == 0) og_context_set_seed(ctx, i);
            CHECK(drawn(ctx, MOST, y) == OG_OK && written(y) == shape[0]);
            memset(y, 0, sizeof y);
            refused += drawn(ctx, MOST, y) == OG_ERROR_SIZE; /* without asking again */
            CHECK(written(y) <= shape[0]);
        }
        CHECK(refused > 50 && refused < 250);
        return NULL;
    }
    int main(void) {
        pthread_t threads[4];
        og_context *own = og_context_create();
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, i ? NULL : own);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);

        int64_t data[] = {2, 1}, size = 2, shape[1], *shapes[] = {shape}, y[MOST] = {0};
        void *arguments[] = {data, y};
        const og_graph_descriptor *graph = &counted_descriptor;
        CHECK(graph->sizes_follow_data && !graph->sizes_are_drawn);
        CHECK(graph->call(own, OG_MODE_SHAPES, &size, arguments, shapes) == OG_OK);
        data[1] = 5;
        CHECK(graph->call(own, OG_MODE_RUN_SIZED, &size, arguments, shapes) == OG_ERROR_SIZE);
        CHECK(strstr(og_last_error(own), "'y' has 7 elements, but was sized for 3") && !written(y));
        CHECK(counted(own, 2, data, y) == OG_OK && written(y) == 7);
        og_context_destroy(own);
    }
    """
    run_c(opgraph, program, "libk.so", "-Wl,-rpath,.", "-pthread")


HUNGRY = [
    "x @ x.T",
    "(x / sum(exp(x), axis=0)).T",
    "x.T + x.T * 2 + cast(cast(x, f64).T, f32)",
    "softmax(softmax(x, axis=0), axis=1)",
    "cumsum(x, 0) + var(x, axis=0) + max(x, axis=0) + cast(argmin(x, axis=0), f32)",
    "top_k(x, 200)[0]",
    "conv(reshape(x, [1, N, M, 1]), reshape(x[:, :3], [1, N, 3, 1]))",
    "cast(pow(cast(x, f64), lgamma(cast(x.T, f64))) + sin(cast(x, f64)), f32)",
]


@pytest.mark.parametrize("flags", [(), ("-O0",)])
def test_a_call_needs_under_32_kb_of_stack(opgraph, flags):
    graphs = [
        f"graph g{i}(x: f32[N, M]) -> (y) {{ y = {body} }}\n" for i, body in enumerate(HUNGRY)
    ]
    build(opgraph, "libk.so", "".join(graphs), *flags)
    program = """
    enum { STACK = 1 << 20, SIDE = 300 };
    static _Alignas(4096) char stack[STACK];
    static float y[COUNT], expected[COUNT];
    static char *top;
    static void *work(void *graph) {
        top = __builtin_frame_address(0);
        int64_t sizes[] = {SIDE, SIDE};
        og_entry_point *call = ((const og_graph_descriptor *)graph)->call;
        CHECK(call(NULL, OG_MODE_RUN, sizes, (void *[]){x, expected}, NULL) == OG_OK);

        /* Threads that were not counted in the workspace take turns with it. */
        og_context *ctx = og_context_create();
        size_t bytes;
        og_context_set_threads(ctx, 2);
        CHECK(call(ctx, OG_MODE_WORKSPACE, sizes, (void *[]){x, y}, &bytes) == OG_OK);
        char *workspace = calloc(bytes + 4096, 1);
        og_context_set_workspace(ctx, workspace, bytes);
        og_context_set_threads(ctx, 4);
        CHECK(call(ctx, OG_MODE_RUN, sizes, (void *[]){x, y}, NULL) == OG_OK);
        CHECK(memcmp(y, expected, sizeof y) == 0);
        for (int i = 0; i < 4096; i++) CHECK(workspace[bytes + i] == 0);
        og_context_destroy(ctx);
        return NULL;
    }
    int main(void) {
        const og_library_descriptor *library = dlsym(dlopen("./libk.so", RTLD_LAZY), "og_library");
        for (int i = 0; i < library->graph_count; i++) {
            pthread_t thread;
            pthread_attr_t attributes;
            memset(stack, 0x5a, STACK);
            memset(y, 0, sizeof y), memset(expected, 0, sizeof y);
            pthread_attr_init(&attributes);
            pthread_attr_setstack(&attributes, stack, STACK);
            CHECK(pthread_create(&thread, &attributes, work, (void *)library->graphs[i]) == 0);
            pthread_join(thread, NULL);
            char *deepest = stack;
            while (*deepest == 0x5a) deepest++;
            printf("%td\\n", top - deepest);
        }
    }
    """
    used = run_c(opgraph, program, "libk.so", "-Wl,-rpath,.", "-pthread").split()
    assert len(used) == len(HUNGRY) and max(map(int, used)) < 32 * 1024


def test_a_reloaded_library_is_not_held_to_the_shapes_of_the_old(opgraph):
    build(opgraph, "libk.so")
    for name, least in ("old", 10), ("new", 30):
        source = f"graph g() -> (y) {{ y = arange(randint({least}, {least + 10}, [])) }}"
        build(opgraph, f"lib{name}.so", source)
    program = """
    typedef og_status fn(og_context *, int64_t *);
    int main(void) {
        og_context *ctx = og_context_create();
        int64_t y[40], shape[1];
        void *old = dlopen("./libold.so", RTLD_NOW);
        CHECK(((fn *)dlsym(old, "g_shapes"))(ctx, shape) == OG_OK);
        CHECK(((fn *)dlsym(old, "g"))(ctx, y) == OG_OK && dlclose(old) == 0);
        void *new = dlopen("./libnew.so", RTLD_NOW);
        CHECK(((fn *)dlsym(new, "g"))(ctx, y) == OG_OK && y[29] == 29);
    }"""
    run_c(opgraph, program, "./libk.so")
