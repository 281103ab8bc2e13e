"""The C interface and the libraries, as a C programmer meets them."""

import ctypes
import mmap
import os
import re
import subprocess

import numpy as np
import pytest
from harness import ROOT, StatusError, difference, f32, i64, samples
from harness.library import RUN, UNWRITTEN, Guarded, libc

WORKLOADS = (ROOT / "bench/graphs/workloads.og").read_text()
BIAS_GELU = re.search(r"(?ms)^graph bias_gelu\(.*?^}", WORKLOADS)[0]

PROLOGUE = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define CHECK(condition) if (!(condition)) { printf("failed: %s\\n", #condition); return 1; }
"""


def run_c(opgraph, program, *libraries, language=("cc", "-std=c99")):
    (opgraph.folder / "main.c").write_text(PROLOGUE + program)
    flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", "main.c", "-x", "none", *libraries]
    for command in ([*language, *flags, "-Wl,-rpath,.", "-o", "main"], ["./main"]):
        process = subprocess.run(command, cwd=opgraph.folder, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr


def build(opgraph, source, output, *flags):
    opgraph("build", opgraph.file(source), "-o", output, *flags)
    return opgraph.folder / output


RAMP = """
fn cube(v) {
  return v * v * v
}

graph ramp(x: f32[N, 1024], n: i64[], gain: f32[]) -> (y, steps: f32[n]) {
  h = gain * cube(x) + ones_like(x)
  h = where(h > 0, h, zeros([1024]))
  y = h[:, ::2] / N
  steps = linspace(0, gain, n)
}

graph count(counts: i32[K], unread: f32[4], h: f16[], flag: bool[], tick: u8[]) -> (tick, y, z) {
  y = arange(sum(counts))
  z = where(flag, h + h, h)
  tick = tick + 1
}
"""


@pytest.mark.parametrize(
    "output, language, flags",
    [
        ("libk.so", ("cc", "-std=c99"), []),
        ("libk.a", ("c++", "-x", "c++"), []),
        ("libk.a", ("cc", "-std=c99"), ["-O0"]),
    ],
    ids=["shared", "archive from C++", "archive at -O0"],
)
def test_signatures(opgraph, output, language, flags):
    build(opgraph, RAMP, output, *flags)
    program = r"""
    #include "k.h"

    /* These initialisers compile only if the types are exactly right. */
    og_status (*run)(og_context *, int64_t, const float *, int64_t, float, float *, float *) = ramp;
    og_status (*shapes)(og_context *, int64_t, const float *, int64_t, float, int64_t *, int64_t *)
        = ramp_shapes;
    og_status (*workspace)(og_context *, int64_t, const float *, int64_t, float, size_t *)
        = ramp_workspace;

    int main(void) {
        static float x[2][1024] = {{2, 0, -2}}, y[2][512], steps[3];
        int64_t y_shape[2], steps_shape[1];
        size_t bytes = 1;
        CHECK(OG_OK == 0)
        CHECK(shapes(NULL, 2, NULL, 3, 4, y_shape, steps_shape) == OG_OK)
        CHECK(y_shape[0] == 2 && y_shape[1] == 512 && steps_shape[0] == 3)
        CHECK(workspace(NULL, 2, NULL, 3, 4, &bytes) == OG_OK && bytes != 1)
        CHECK(run(NULL, 2, x[0], 3, 4, y[0], steps) == OG_OK)
        CHECK(y[0][0] == 16.5f && y[0][1] == 0 && y[1][511] == 0.5f && steps[1] == 2)

        CHECK(run(NULL, 2, x[0], -1, 4, y[0], steps) != OG_OK)
        CHECK(strstr(og_last_error(NULL), ".og:") != NULL)
        CHECK(run(NULL, -2, x[0], 3, 4, y[0], steps) != OG_OK)
        CHECK(run(NULL, INT64_MAX / 2, x[0], 3, 4, y[0], steps) != OG_OK)
        CHECK(run(NULL, 0, NULL, 0, 4, NULL, NULL) == OG_OK)

        int32_t counts[] = {1, 0, 3};
        int64_t length[1], positions[4];
        uint8_t tick = 255;
        uint16_t z = 0;
        CHECK(count_shapes(NULL, 3, counts, NULL, 0, true, NULL, length) == OG_OK && *length == 4)
        CHECK(count_shapes(NULL, 3, NULL, NULL, 0, true, NULL, length) != OG_OK)
        CHECK(count(NULL, 3, counts, x[0], 0x3c00, true, &tick, positions, &z) == OG_OK)
        CHECK(tick == 0 && positions[3] == 3 && z == 0x4000)
        return 0;
    }
    """
    run_c(opgraph, program, output, language=language)


def test_two_archives_link_into_one_program_and_share_a_context(opgraph):
    build(opgraph, "graph twice(x: f32[N]) -> (y) { y = exp(x) * 2 }", "liba.a")
    build(opgraph, "graph thrice(x: f32[N]) -> (y) { y = exp(x) * 3 }", "libb.a")
    build(
        opgraph, "graph thrice(x: f32[N]) -> (y) { y = exp(x) * 4 }", "libc2.so", "--prefix", "so_"
    )
    program = """
    #include "a.h"
    #include "b.h"
    #include "c2.h"

    enum { N = 1 << 20 };
    static float x[N], y[N];

    int main(void) {
        og_context *ctx = og_context_create();
        CHECK(twice(ctx, N, x, y) == OG_OK && y[N - 1] == 2)
        CHECK(thrice(ctx, N, x, y) == OG_OK && y[N - 1] == 3)
        CHECK(so_thrice(ctx, N, x, y) == OG_OK && y[N - 1] == 4)
        og_context_destroy(ctx);
        return 0;
    }
    """
    run_c(opgraph, program, "liba.a", "libb.a", "libc2.so")


def test_a_library_is_small_and_needs_only_libc(opgraph):
    library = build(opgraph, BIAS_GELU, "libk.so")
    assert library.stat().st_size <= 40 * 1000
    dynamic = subprocess.run(["readelf", "-d", library], capture_output=True, text=True, check=True)
    assert re.findall(r"NEEDED.*\[(.*)\]", dynamic.stdout) == ["libc.so.6"]


@pytest.mark.parametrize("output", ["libk.so", "libk.a", "k.o"])
def test_two_builds_give_the_same_bytes(opgraph, output):
    results = []
    for name in ("here", "somewhere else"):
        folder = opgraph.folder / name
        folder.mkdir()
        (folder / "k.og").write_text(BIAS_GELU + RAMP)
        subprocess.run([opgraph.binary, "build", "k.og", "-o", output], cwd=folder, check=True)
        results.append([(folder / file).read_bytes() for file in (output, "k.h")])
    assert results[0] == results[1]


def test_subnormals_survive_a_caller_that_flushes_them(opgraph):
    build(
        opgraph,
        "graph scale(x: f32[N]) -> (y) { y = x * 0.5 + exp(x - 100) * 0 + x / 3 }",
        "libk.a",
    )
    program = """
    #include "k.h"

    #if defined(__x86_64__)
    #include <xmmintrin.h>
    #define GET_MODE() (_mm_getcsr() & ~0x3fU)
    #define SET_MODE(mode) _mm_setcsr(mode)
    #define FLUSH_AND_ROUND_UP 0xc040U
    #else
    #define GET_MODE() __builtin_aarch64_get_fpcr()
    #define SET_MODE(mode) __builtin_aarch64_set_fpcr(mode)
    #define FLUSH_AND_ROUND_UP 0x1400000U
    #endif

    enum { N = 1 << 18 };
    static float x[N], y[N], right[N];

    int main(void) {
        for (int i = 0; i < N; i++) {
            x[i] = (float)(i + 2) * 0x1p-149f;
            right[i] = x[i] * 0.5f + x[i] / 3;
        }
        unsigned mode = GET_MODE() | FLUSH_AND_ROUND_UP;
        SET_MODE(mode); /* before any worker starts, so that they inherit it */
        for (int threads = 1; threads <= 3; threads++) {
            og_context *ctx = og_context_create();
            memset(y, 0, sizeof y);
            CHECK(og_context_set_threads(ctx, threads) == OG_OK && scale(ctx, N, x, y) == OG_OK)
            CHECK(memcmp(y, right, sizeof y) == 0)
            CHECK(GET_MODE() == mode)
            og_context_destroy(ctx);
        }
        return 0;
    }
    """
    run_c(opgraph, program, "libk.a")


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["optimised", "-O0"])
def test_the_workspace_that_is_asked_for_is_enough(opgraph, rng, flags):
    library = opgraph.build(
        """graph g(x: f32[N, M], keep: bool[N]) -> (y) {
          t = cumsum(x, axis=0)[:sum(cast(keep, i64))]
          y = sum(t @ transpose(t - max(x), [1, 0]), axis=0)
        }""",
        *flags,
    ).open()
    graph, context = library["g"], library.context()
    for rows, columns in [(1, 1), (70, 33), (300, 200), (5, 3)]:
        inputs = {"x": samples(rng, "f32", (rows, columns), 0), "keep": rng.random(rows) < 0.7}
        assert graph.shapes(**inputs) == [(inputs["keep"].sum(),)]
        size = graph.workspace(**inputs)
        memory = Guarded([size], np.dtype("u1"), guard_after=True)

        def supply(size, memory=memory):
            pointer, length = ctypes.c_void_p(memory.address), ctypes.c_size_t(size)
            context.require(library.dll.og_context_set_workspace(context.pointer, pointer, length))

        supply(size)
        assert not difference(graph(context, **inputs)["y"], graph(**inputs)["y"])
        memory.read()
        supply(size // (4 * os.cpu_count()))  # less than one thread needs
        with pytest.raises(StatusError, match="workspace"):
            graph(context, **inputs)
        supply(size)


def test_a_sort_has_its_room_when_its_keys_lie_in_an_output(opgraph, rng):
    library = opgraph.build("""graph g(k: u32[N], n: i64[]) -> (y, s) {
      c, s = k, zeros_like(k)
      for t in range(n) { s += sort_keys(c); c = c * 3 + 1 }
      y = c[:, None]
    }""").open()
    graph, context, k = library["g"], library.context(), rng.integers(0, 2**32, 131072, "u4")
    size = graph.workspace(k=k, n=1)
    memory = Guarded([size + 2**20], np.dtype("u1"), guard_after=True)
    pointer, length = ctypes.c_void_p(memory.address), ctypes.c_size_t(size)
    context.require(library.dll.og_context_set_workspace(context.pointer, pointer, length))
    np.testing.assert_array_equal(graph(context, k=k, n=1)["s"], np.sort(k))
    assert (memory.read()[size:] == UNWRITTEN).all()


def test_update_slice_in_place_touches_only_its_region(opgraph):
    library = opgraph.build("""
        graph append(cache: f32[H, T, 1024], row: f32[H, 1, 1024], at: i64[]) -> (cache) {
          cache = update_slice(cache, row * 2, [0, at, 0])
        }""").open()
    heads, steps, page = 2, 6, mmap.PAGESIZE
    cache = Guarded((heads, steps, 1024), np.dtype("f4"), guard_after=False)
    cache.array[...] = 0
    row, context = np.ones((heads, 1, 1024), "f4"), library.context()

    def append(at):
        at = i64(at)
        addresses = [cache.address, row.ctypes.data, at.ctypes.data]
        library["append"].enter(context, RUN, [heads, steps], addresses)

    # Any access to another step's rows, even a read, is fatal.
    libc.mprotect(cache.address, cache.room, 0)
    for head in range(heads):
        start = cache.array[head, 4].ctypes.data
        libc.mprotect(start - start % page, page, mmap.PROT_READ | mmap.PROT_WRITE)
    append(4)
    for at in (steps, -steps - 1):
        with pytest.raises(StatusError, match=r"\.og:3"):
            append(at)
    libc.mprotect(cache.address, cache.room, mmap.PROT_READ)
    assert (cache.array == f32([0, 0, 0, 0, 2, 0])[:, None]).all()


def test_sizes_may_be_combined_in_a_signature(opgraph):
    graph = opgraph.build("""
        graph g(luma: u8[H, W], chroma: u8[H // 2, W]) -> (y: u8[H + H // 2, W]) {
          y = concat([luma, chroma])
        }""").open()["g"]
    luma, chroma = np.full((5, 3), 1, "u1"), np.full((2, 3), 2, "u1")
    assert graph.size_names == ["H", "W"]
    assert not difference(graph(luma=luma, chroma=chroma)["y"], np.concatenate([luma, chroma]))


@pytest.mark.parametrize("language", [("cc", "-std=c99"), ("c++", "-x", "c++")])
def test_a_state_is_one_pointer(opgraph, language):
    source = """graph note(x: f32[B, S], rows: f32[B, P], state: i32[3]) -> (y, more, next) {
      more = concat([rows, x], axis=1)
      next = state + 1
      y = sum(more, axis=1)
    }
    graph note_initial_state() -> (y) { y = 1 }"""
    build(opgraph, source, "libk.so", "--state", "rows=more", "--state", "state=next")
    program = """#include "k.h"
    int main(void) {
        const float x[] = {1, 2, 10, 20};
        float y[2];
        int64_t shape[1];
        note_state *state = note_state_create(2, 5);
        CHECK(state && (uintptr_t)state->rows % 64 == 0 && state->capacity == 5);
        CHECK(note_with_state(NULL, state, 2, x, 0, y) == OG_OK && y[0] == 3 && y[1] == 30);
        CHECK(note_with_state(NULL, state, 2, x, 2, y) == OG_OK && y[0] == 6 && y[1] == 60);
        CHECK(note_with_state(NULL, state, 2, x, 4, y) != OG_OK);
        CHECK(note_with_state(NULL, state, 2, x, -1, y) != OG_OK);
        CHECK(state->state[2] == 2 && state->rows[3] == 2 && state->rows[4] == 0);
        CHECK(note_shapes_with_state(NULL, state, 2, x, 0, shape) == OG_OK && shape[0] == 2);
        note_state_destroy(state);
        CHECK(!note_state_create(-2, -3) && !note_state_create(0, -3));
        CHECK(!note_state_create(2, -1) && !note_state_create(INT64_MAX, INT64_MAX));
        return 0;
    }"""
    run_c(opgraph, program, "libk.so", language=language)


@pytest.mark.parametrize("name", ["step", "llvm", "state"])
def test_a_graph_may_share_its_name_with_a_parameter_or_a_namespace(opgraph, name):
    source = f"graph {name}(w: f32[], {name}: f32[]) -> (next) {{ next = w + {name} }}"
    build(opgraph, source, "libk.so", "--state", "w=next")
    program = """#include "k.h"
    int main(void) {
        NAME_state *state = NAME_state_create();
        CHECK(NAME_with_state(NULL, state, 2) == OG_OK && *state->w == 2);
        NAME_state_destroy(state);
        return 0;
    }"""
    run_c(opgraph, program.replace("NAME", name), "libk.so")


def test_shapes_are_answered_without_a_loop_that_sizes_only_temporaries(opgraph):
    graph = opgraph.build("""graph g(x: f32[N], n: i64[]) -> (y) {
      y = zeros([n])
      for i in range(N) {
        require(i < 2, "a third trip")
        y = y + sum(sort(x[:i]))
      }
    }""").open()["g"]
    assert [list(shape) for shape in graph.shapes(x=f32([1, 2, 3]), n=i64(4))] == [[4]]
    with pytest.raises(StatusError, match="a third trip"):
        graph(x=f32([1, 2, 3]), n=i64(4))
    assert graph(x=f32([1, 2]), n=i64(2))["y"].tolist() == [1, 1]


def test_a_later_draw_writes_no_more_than_was_answered(opgraph):
    build(opgraph, "graph g(x: f32[N]) -> (y) { y = x[rand([N]) < 0.5] }", "libk.so")
    program = """#include "k.h"
    int main(void) {
        float x[64], y[64];
        int64_t room[1];
        int refused = 0;
        for (int i = 0; i < 64; i++)
            x[i] = 1;
        CHECK(g_shapes(NULL, 64, x, room) == OG_OK && room[0] < 64);
        for (int call = 0; call < 200; call++) {
            y[room[0]] = 0;
            refused += g(NULL, 64, x, y) == OG_ERROR_SIZE;
            CHECK(y[room[0]] == 0);
        }
        CHECK(refused > 0);
        return 0;
    }"""
    run_c(opgraph, program, "libk.so")
