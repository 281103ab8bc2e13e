"""Chains of kernels that run tile by tile, against the same without optimisation.

OPGRAPH_TILE_SEEDS says how many batches of random ones to try.
"""

import json
import os
import random

import numpy as np
import pytest
from harness import Call, Failure

SEEDS = range(int(os.environ.get("OPGRAPH_TILE_SEEDS", "1")))


def stencil_stage(pick):
    """It reads x at several places, so x is worth storing. Integers wrap, and so are exact."""
    reach, mode = pick([1, 1, 2, 3]), pick(["constant", "edge", "reflect", "wrap"])
    padded = f'p = pad(x, [[0, 0], [{reach}, {reach}], [{reach}, {reach}]], mode="{mode}")'
    n = 2 * reach
    return pick(
        [
            f"{padded}\nx = p[:, {n}:, {n}:] * 3 + p[:, :-{n}, {n}:] * x - p[:, {n}:, :-{n}]",
            f"{padded}\nx = p[:, {n}:, {reach}:-{reach}] * p[:, :-{n}, {reach}:-{reach}] + x * 5",
            "x = pad(x[:, 1:, 1:] * 7 + x[:, :-1, 1:] * x[:, 1:, :-1], [[0, 0], [0, 1], [1, 0]])",
            "x = x[:, ::2, ::2] * 3 + x[:, ::2, ::2] * x[:, ::2, ::2] - x[:, ::2, ::2] // 9",
            "i = arange(2 * x.shape[1])\nx = x[:, i // 2] * 5 + cast(i, i32)[:, None]",
            "x = x * 3 + x[:, ::-1] * x[:, :, ::-1]",
            "kept = x\nx = x * x + x * 3 + 1",
            "x = max_pool(x[:, None], 3, 1, 1)[:, 0] + x",
        ]
    )


def stencils(folder, name, seed):
    pick, rng = random.Random(seed).choice, np.random.default_rng(seed)
    shape = [pick(["N", 1, 2]), pick(["H", "H", 301]), pick(["W", "W", 700])]
    body = "\n".join(stencil_stage(pick) for _ in range(pick([2, 3, 4])))
    outputs = pick(["y", "y", "y, kept"])
    head = f"graph {name}(given: i32[{', '.join(map(str, shape))}]) -> ({outputs})"
    sizes = [(1, 1, 1), (2, 3, 2), (1, 333, 1111), (3, 40, 2500), (1, 1500, 9)]
    shapes = [[dict(zip("NHW", s)).get(n, n) for n in shape] for s in sizes]
    inputs = [rng.integers(-9, 9, s, np.int32) for s in shapes]
    return f"{head} {{\nx, kept = given, given\n{body}\ny = x\n}}\n", inputs


def layers(folder, name, seed):
    """Values stay small integers, so every order of summing gives the same."""
    pick, rng = random.Random(seed).choice, np.random.default_rng(seed)

    def weight(*shape):
        path = folder / f"{name}_{rng.integers(1 << 40)}.npy"
        np.save(path, rng.integers(-1, 2, shape).astype("f"))
        return f'load("{path.name}")'

    lines, first = [], pick([3, 8, 16])
    channels = first
    for _ in range(pick([1, 2])):
        wide, narrow, size = pick([32, 48, 96]), pick([8, 16, 24]), pick([3, 3, 5])
        padding = [pick([[size // 2] * 2, [0, size - 1], [size - 2, 1]]) for _ in range(2)]
        groups = pick([wide, wide, wide, 1]) if wide == 32 else wide
        lines += [
            f"h = clip(conv(x, {weight(wide, channels, 1, 1)}, {weight(wide)}), 0, 6)",
            f"h = conv(h, {weight(wide, wide // groups, size, size)}, None, {pick([1, 1, 2])},"
            f" {padding}, 1, {groups})",
            f"x = clip(conv(round(clip(h, -6, 6)), {weight(narrow, wide, 1, 1)}), -9, 9)",
        ]
        channels = narrow
    shape = [pick(["N", 1]), first, pick(["H", 57]), pick(["W", 64])]
    head = f"graph {name}(given: f32[{', '.join(map(str, shape))}]) -> (y)"
    sizes = [(1, 1, 1), (0, 5, 5), (2, 3, 70), (1, 83, 75)]
    shapes = [[dict(zip("NHW", s)).get(n, n) for n in shape] for s in sizes]
    inputs = [rng.integers(-3, 4, s).astype("f") for s in shapes]
    return "\n".join([f"{head} {{", "x = given", *lines, "y = x", "}\n"]), inputs


@pytest.mark.portable
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("make", "count"), [(stencils, 6), (layers, 3)])
def test_random_chains(opgraph, make, count, seed):
    if opgraph.target == "cuda":
        pytest.skip("a GPU runs whole kernels")
    made = [make(opgraph.folder, f"g{i}", 100 * seed + i) for i in range(count)]
    source = "".join(text for text, _ in made)
    calls = [Call(f"g{i}", {"given": x}) for i, (_, inputs) in enumerate(made) for x in inputs]
    assert seed or "for each tile" in opgraph.dump(source, "--after", "fuse")
    fast, plain = (opgraph.build(source, *flags).run(calls) for flags in ([], ["-O0"]))
    for call, got, wanted in zip(calls, fast, plain):
        text = f"{made[int(call.graph[1:])][0]}on {call.inputs['given'].shape}"
        assert not isinstance(got, Failure), f"{got}\n{text}"
        for output in wanted:
            np.testing.assert_array_equal(got[output], wanted[output], err_msg=text)


BLUR_TWICE = """
fn blur(x) {
  p = pad(x, 1, mode="reflect")
  return 0.2 * (x + p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2])
}
graph g(x: f32[H, W]) -> (y) { y = blur(blur(x)) }
graph in_place(x: f32[H, W]) -> (x) { x = blur(blur(x)) }
graph repeated(x: f32[H, W], n: i64[]) -> (y) {
  y = x
  for _ in range(n) { y = blur(blur(y)) }
}
"""


def blurred(x, times):
    for _ in range(times):
        p = np.pad(x, 1, mode="reflect")
        x = np.float32(0.2) * (x + p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2])
    return x


def test_the_workspace_does_not_grow_with_the_image(opgraph):
    graph = opgraph.build(BLUR_TWICE).open()["g"]
    small, large = (graph.workspace(x=np.zeros((n, n), "f")) for n in (1000, 4000))
    assert 0 < small == large <= os.cpu_count() << 20


@pytest.mark.parametrize("threads", [1, 2, 3, 7])
def test_no_tile_reads_what_another_has_overwritten(opgraph, rng, threads):
    x = rng.standard_normal((700, 1100), "f")
    calls = [Call(name, {"x": x}, threads=threads) for name in ("g", "in_place")]
    calls.append(Call("repeated", {"x": x, "n": np.array(3)}, threads=threads))
    apart, in_place, repeated = opgraph.build(BLUR_TWICE).run(calls)
    np.testing.assert_array_equal(apart["y"], blurred(x, 2))
    np.testing.assert_array_equal(in_place["x"], blurred(x, 2))
    np.testing.assert_array_equal(repeated["y"], blurred(x, 6))


@pytest.mark.parametrize("rows", ["H", 3])
def test_two_indices_may_have_one_position(opgraph, rng, rows):
    """t[i, j] under one guard and t[i + 1, j - 1024] under the other are one load."""
    body = "t = tanh(x); y = concat([t[:-1], t[1:]], axis=1)"
    source = f"graph g(x: f32[{rows}, 1024]) -> (y) {{ {body} }}"
    x = rng.standard_normal((3, 1024), "f")
    [result] = opgraph.build(source).run([Call("g", {"x": x})])
    np.testing.assert_allclose(result["y"], np.tanh(np.hstack([x[:-1], x[1:]])), atol=1e-6)


def test_explain_counts_a_kernel_over_all_its_tiles(opgraph):
    words = ["explain", opgraph.file(BLUR_TWICE), "--graph", "g", "H=3000", "W=2000", "--json"]
    first, second = json.loads(opgraph(*words).stdout)["graphs"][0]["kernels"]
    assert first["within"][0]["part"] == "each tile of the result"
    assert first["flops"]["value"] == second["flops"]["value"] == 5 * 3000 * 2000
    assert 0 < first["bytes_read"]["value"] <= 4 * 3000 * 2000
    assert first["bytes_written"]["value"] == second["bytes_read"]["value"] == 0


SHORT_AND_LONG = """
graph g(x: f32[40, 1], w: i8[1, 5], s: f32[5], a: f32[A, K], b: f32[B, K], v: f32[K, 5]) -> (y) {
  long = concat([a, b, a], axis=0) @ v
  short = dequantize(cast(x, u8), cast(0.5, f32), 0) @ dequantize(w, s, axis=1)
  y = concat([short, long], axis=0)
}
"""


def test_a_short_part_of_a_long_concat(opgraph, rng):
    """The short part's temporaries never fill the cache, however long the tile."""
    shapes = {"x": (40, 1), "w": (1, 5), "s": 5, "a": (3, 7), "b": (2, 7), "v": (7, 5)}
    x, w, s, a, b, v = (rng.integers(0, 9, shape).astype("f") for shape in shapes.values())
    feed = dict(zip(shapes, (x, w.astype(np.int8), s, a, b, v)))
    [result] = opgraph.build(SHORT_AND_LONG).run([Call("g", feed)])
    np.testing.assert_array_equal(result["y"], np.vstack([x / 2 @ w * s, np.vstack([a, b, a]) @ v]))


def test_an_extent_that_is_a_difference_of_sizes(opgraph, rng):
    """H + 2 - 2 * K is negative where all sizes are taken to be alike."""
    source = """graph g(x: f32[1, 8, H, W], k: f32[8, 8, K, K]) -> (y) {
      y = max_pool(max_pool(conv(x, k, dilation=2), 3, 1, 1), 3, 1, 1)
    }"""
    x, k = (rng.integers(-4, 5, shape).astype("f") for shape in [(1, 8, 30, 41), (8, 8, 3, 3)])
    calls = [Call("g", {"x": x, "k": k})]
    [got], [want] = opgraph.build(source).run(calls), opgraph.evaluate(source, calls)
    np.testing.assert_array_equal(got["y"], want["y"])
