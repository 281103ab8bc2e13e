"""Shapes that get code of their own: short axes, records, edges, windows and scatters.

Each family makes a case from random sizes. Values are small integers, so sums are exact.
"""

import subprocess

import numpy as np
import pytest
from harness import Case, Fails, array, check, f32, i32
from numpy.lib.stride_tricks import sliding_window_view

pytestmark = pytest.mark.portable

# Around a vector, an unrolled iteration and a task's block.
LENGTHS = [1, 2, 3, 7, 8, 9, 15, 17, 31, 33, 63, 66, 130, 1025, 1031]
WIDE = ["f32", "f32", "f64", "i32", "i64"]


def values(rng, dtype, *shape):
    return array(rng.integers(0 if dtype[0] == "u" else -8, 9, shape), dtype)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def rows(rng, dtype, *width):
    """A tensor of short rows, and its extents: the count is a run-time size half of the time."""
    x = values(rng, dtype, pick(rng, LENGTHS), *width)
    return x, ", ".join(map(str, (pick(rng, ["N", len(x)]), *width)))


def short_reductions(rng):
    x, extents = rows(rng, pick(rng, WIDE), rng.integers(2, 18))
    body = "total = sum(x, 1); best = argmax(x); y = x - max(x, 1, true); run = cumsum(x, 1)"
    wanted = {
        "total": x.sum(1, x.dtype),
        "best": x.argmax(1),
        "y": x - x.max(1, keepdims=True),
        "run": x.cumsum(1, x.dtype),
    }
    return Case(body, {"x": x}, wanted, extents={"x": extents})


def narrow_table(rng):
    x = values(rng, pick(rng, WIDE), pick(rng, [*LENGTHS, 40001]), rng.integers(2, 18))
    if x.dtype.kind == "f":
        x[rng.integers(len(x)), 0] = np.nan
    body = "total = sum(x, 0); y = x - max(x, 0)"
    wanted = {"total": x.sum(0, x.dtype), "y": x - x.max(0)}
    return Case(body, {"x": x}, wanted, extents={"x": f"{pick(rng, ['N', len(x)])}, {x.shape[1]}"})


def streams(rng):
    """Sums that read several distant parts of a matrix at once."""
    shape = pick(rng, [(1, 70001), (2, 16384), (3, 20011), (17, 259), (18, 300), (67, 1031)])
    x, v = values(rng, pick(rng, WIDE), *shape), values(rng, "i32", shape[1])
    body = "rows = x @ cast(v, x.dtype); columns = sum(abs(x) + 1, 0); most = max(x + 9, 1)"
    wanted = {
        "rows": x @ v.astype(x.dtype) + 0,
        "columns": (abs(x) + 1).sum(0, x.dtype),
        "most": x.max(1) + 9,
    }
    name = pick(rng, list(wanted))
    return Case(body, {"x": x, "v": v}, {name: wanted[name]}, dynamic=bool(rng.integers(2)))


def ragged_rows(rng):
    """The square root is costly enough to be kept from one stage to the next."""
    x, extents = rows(rng, pick(rng, ["f32", "f64"]), pick(rng, [2, 3]), pick(rng, [9, 21, 50, 67]))
    axis, name = pick(rng, [2, (1, 2)]), pick(rng, "xy")
    body = f"""v = sqrt(x * x) / 2 + 1; w = v - max(v, {np.array(axis).tolist()}, true)
        {name} = w * sum(w, {np.array(axis).tolist()}, true)"""
    w = abs(x) / 2 - abs(x).max(axis, keepdims=True) / 2
    return Case(body, {"x": x}, {name: w * w.sum(axis, keepdims=True)}, extents={"x": extents})


def small_matrices(rng):
    x, extents = rows(rng, pick(rng, WIDE), rng.integers(2, 8), rng.integers(2, 8))
    order = rng.permutation(3).tolist()
    return Case(f"y = transpose(x, {order})", {"x": x}, x.transpose(order), extents={"x": extents})


def random_rows(rng):
    """The running sums take the same numbers in whole vectors."""
    width, x = rng.integers(2, 17), values(rng, "i32", pick(rng, LENGTHS))
    body = f"""n = x.shape[0]
        totals = cumsum(cast(rand([n * {width}], seed=7) * 64, i32))[{width - 1}::{width}]
        y = cumsum(sum(cast(rand([n, {width}], seed=7) * 64, i32), 1)) - totals"""
    return Case(body, {"x": x}, np.zeros_like(x), dynamic=bool(rng.integers(2)))


def padded_draws(rng):
    """In the first vector, the lanes that are padding have negative positions. -O0 draws
    before it pads, so it has the right answer."""
    width, before = pick(rng, [1, 2, 3, 4]), pick(rng, [4, 8])
    body = f"""widths = [[{before}, 3], [0, 0]]; shape = [x.shape[0], {width}]
        y = pad(randint(0, 99, shape, seed=7), widths)
        z = sum(pad(cast(rand(shape, seed=8) * 64, i32), widths), 1)
        flat = concat([zeros([{before}]), rand(x.shape)])"""
    return Case(body, {"x": values(rng, "i32", 37)}, dict.fromkeys(["y", "z", "flat"]))


def scattered_rows(rng):
    x, extents = rows(rng, pick(rng, WIDE), rng.integers(2, 6))
    i, wanted = rng.integers(0, 5, len(x)), np.zeros((5, x.shape[1]), x.dtype)
    np.add.at(wanted, i, x)
    body = f'y = scatter(zeros([5, {x.shape[1]}], x.dtype), i, x, "add")'
    return Case(body, {"x": x, "i": i}, wanted, extents={"x": extents, "i": extents.split(",")[0]})


def masks(rng):
    x = values(rng, "f32", pick(rng, LENGTHS[:12]), pick(rng, LENGTHS))
    a, b, c = rng.integers(-3, 4), rng.integers(-3, 4), rng.integers(-70, 70)
    test = f"{a} * i + {c} {pick(rng, ['<', '<=', '>', '>='])} {b} * j"
    inside = eval(test, {"i": np.arange(len(x))[:, None], "j": np.arange(x.shape[1])})
    body = f"i = arange(x.shape[0])[:, None]; j = arange(x.shape[1]); y = where({test}, x, 9)"
    return Case(body, {"x": x}, np.where(inside, x, f32(9)), dynamic=bool(rng.integers(2)))


def records_in_place(rng):
    x, extents = rows(rng, pick(rng, WIDE), rng.integers(2, 17))
    body, wanted = "x = flip(x, 1) + min(x, 1, true)", x[:, ::-1] + x.min(1, keepdims=True)
    if rng.integers(2):
        body, wanted = "x = x + x * sum(x, 1, true)", x + x * x.sum(1, x.dtype, keepdims=True)
    return Case(body, {"x": x}, {"x": wanted}, extents={"x": extents})


def some_fields(rng):
    """Loading a whole record would run off the end of the last one."""
    width = rng.integers(3, 13)
    x, extents = rows(rng, pick(rng, WIDE), width)
    first = rng.integers(width - 1)
    count = min(width - first, rng.integers(2, 8))
    step = pick(rng, [1, 1, -1])
    fields = " + ".join(f"{k + 1} * x[::{step}, {first + k}]" for k in range(count))
    wanted = sum((k + 1) * x[::step, first + k] for k in range(count))
    return Case(f"y = {fields}", {"x": x}, wanted, extents={"x": extents})


def pixels(rng):
    dtype, channels = pick(rng, [("u8", 4), ("u8", 4), ("u8", 3), ("i8", 2), ("i16", 2)])
    x, extents = rows(rng, dtype, channels)
    limits = np.iinfo(x.dtype)
    wide = x.astype(np.float32) * (x[:, -1:].astype(np.float32) * 700 - 2000) / 8
    body = f"v = cast(x, f32); y = cast(v * (v[:, -1:] * 700 - 2000) / 8, {dtype})"
    wanted = np.clip(wide, limits.min, limits.max).astype(x.dtype)
    return Case(body, {"x": x}, wanted, extents={"x": extents})


def gathered_records(rng):
    table = values(rng, pick(rng, WIDE), 11, rng.integers(2, 11))
    i = array(rng.integers(-11, 11, pick(rng, LENGTHS)), pick(rng, ["i8", "i32", "i64"]))
    extents = {"t": f"{pick(rng, ['M', 11])}, {table.shape[1]}", "i": "N"}
    return Case("y = gather(t, i) * 2", {"t": table, "i": i}, table[i] * 2, extents=extents)


def edges(rng):
    mode = pick(rng, ["edge", "wrap", "reflect", "symmetric", "constant"])
    x = values(rng, pick(rng, [*WIDE, "u8"]), rng.integers(1, 5), pick(rng, LENGTHS))
    reach = pick(rng, [1, 1, 2, 9, 40])
    p, far = np.pad(x, [[1, 1], [reach, reach]], mode), 2 * reach
    body = f"""p = pad(x, [[1, 1], [{reach}, {reach}]], mode="{mode}")
        y = p[:-2, {far}:] + 2 * p[2:, :-{far}] + 3 * p[1:-1, {reach}:-{reach}]"""
    wanted = p[:-2, far:] + 2 * p[2:, :-far] + 3 * x
    return Case(body, {"x": x}, wanted, dynamic=bool(rng.integers(2)))


def turns(rng):
    x = values(rng, pick(rng, [*WIDE, "u8"]), pick(rng, [7, 9, 33, 135]), pick(rng, [8, 17, 131]))
    body = "y = x.T[::-1]; both = x.T[::-1] + x.T"
    wanted = {"y": x.T[::-1], "both": x.T[::-1] + x.T}
    return Case(body, {"x": x}, wanted, dynamic=bool(rng.integers(2)))


def truths(rng):
    rare = rng.random((pick(rng, [0, *LENGTHS]), pick(rng, [17, 66, 130]))) < 0.02
    body = "rows = any(x, 1); columns = all(~x, 0); whole = any(x)"
    wanted = {"rows": rare.any(1), "columns": (~rare).all(0), "whole": np.array(rare.any())}
    return Case(body, {"x": rare}, wanted, dynamic=bool(rng.integers(2)))


def computed_indices(rng):
    n, shift = pick(rng, LENGTHS), rng.integers(-40, 40)
    formula = pick(
        rng,
        [
            f"(i + {shift}) % n",
            f"clip(i + {shift}, 0, n - 1)",
            f"minimum(2 * i + {abs(shift)}, n - 1)",
            f"maximum(n - 1 - i - {abs(shift)}, 0)",
            "i // 3",
            "i - n",  # which counts from the end
        ],
    )
    x = np.arange(n, dtype=np.float32)
    wanted = x[eval(formula, vars(np), {"i": np.arange(n), "n": n})]
    body = f"n = x.shape[0]; i = arange(n); y = gather(x, {formula})"
    return Case(body, {"x": x}, wanted, dynamic=bool(rng.integers(2)))


def windows(rng):
    size, stride, padding = pick(rng, [2, 3, 3, 5]), rng.integers(1, 4), rng.integers(2)
    x = values(rng, pick(rng, ["f32", "f64"]), 1, 2, 6, pick(rng, LENGTHS[3:]))
    p = np.pad(x, [[0, 0], [0, 0], [padding] * 2, [padding] * 2], constant_values=-np.inf)
    wanted = sliding_window_view(p, (size, size), (2, 3))[:, :, ::stride, ::stride].max((4, 5))
    body = f"y = max_pool(x, {size}, {stride}, {padding})"
    return Case(body, {"x": x}, wanted, dynamic=bool(rng.integers(2)))


def depthwise(rng):
    channels = pick(rng, [5, 8, 20, 33])
    x, w = values(rng, "f32", 1, channels, 4, 6), values(rng, "f32", channels, 1, 3, 3)
    taps = sliding_window_view(np.pad(x, [[0, 0], [0, 0], [1, 1], [1, 1]]), (3, 3), (2, 3))
    wanted = np.einsum("nchwij,cij->nchw", taps, w[:, 0]) + f32(0)
    body = f"y = conv(x, w, padding=1, groups={channels})"
    extents = {"x": f"1, {channels}, {pick(rng, ['H', 4])}, 6"}
    return Case(body, {"x": x, "w": w}, wanted, dynamic=False, extents=extents)


def all_pairs(rng):
    depth = pick(rng, [2, 3, 8, 13])
    x, extents = rows(rng, "f32", depth)
    c = values(rng, "f32", pick(rng, [3, 20, 64, 65, 300]), depth)
    d = x[:, None] - c
    distance = (d * d).sum(-1)
    body = """d = x[:, None] - c; best = argmin(sum(d * d, -1))
        e = c - x[:, None]; pull = sum(e * max(abs(e), -1, true), 1)"""
    wanted = {"best": distance.argmin(1), "pull": (-d * abs(d).max(-1, keepdims=True)).sum(1)}
    extents = {"x": extents, "c": f"{pick(rng, ['K', len(c)])}, {depth}"}
    return Case(body, {"x": x, "c": c}, wanted, extents=extents)


def histogram(rng):
    dtype = pick(rng, ["f32", "i32", "i32", "u32", "i64"])
    x = values(rng, "f32", pick(rng, LENGTHS))
    combine = pick(rng, ["add", "add", "maximum", "minimum", "replace"])
    apply = (lambda old, new: new) if combine == "replace" else getattr(np, combine)
    wanted, updates = array([3] * 7, dtype), (np.arange(len(x)) * 5 % 17 - 4).astype(np.int32)
    for place, update in zip(np.clip(x + 3, 0, 6).astype(int), updates.astype(wanted.dtype)):
        wanted[place] = apply(wanted[place], update)
    body = f"""bins = cast(clip(x + 3, 0, 6), i32)
        y = scatter(full([7], 3, {dtype}), bins, cast(updates, {dtype}), "{combine}")"""
    return Case(body, {"x": x, "updates": updates}, wanted, dynamic=bool(rng.integers(2)))


FAMILIES = {
    short_reductions: 6,
    narrow_table: 6,
    streams: 12,
    ragged_rows: 6,
    small_matrices: 6,
    random_rows: 4,
    padded_draws: 3,
    scattered_rows: 4,
    masks: 8,
    records_in_place: 5,
    some_fields: 8,
    pixels: 6,
    gathered_records: 5,
    edges: 12,
    turns: 5,
    truths: 4,
    computed_indices: 14,
    windows: 5,
    depthwise: 2,
    all_pairs: 4,
    histogram: 10,
}


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_family(opgraph, rng, family):
    check(opgraph, [family(rng) for _ in range(FAMILIES[family])], ("optimised", "-O0"))


def test_indices_that_only_look_regular_are_still_checked(opgraph):
    x = np.arange(40, dtype=np.float32)
    beyond = Fails("index 40 is out of range")
    counts = "y = scatter(zeros([8], i32), cast(abs(x) / 4 + 0.5, i32), ones([40], i32))"
    cases = [
        Case("y = gather(x, arange(40) + 1)", {"x": x}, beyond, dynamic=dynamic)
        for dynamic in (False, True)
    ] + [
        Case("y = gather(x, minimum(arange(x.shape[0]) + 1, x.shape[0]))", {"x": x}, beyond),
        Case(
            "y = gather(x, i)",
            {"x": x, "i": i32([-(2**31)] * 9)},
            Fails("-2147483648"),
            dynamic=False,
        ),
        Case(counts, {"x": x}, Fails("index 8 is out of range")),
        # These wrap in their own dtype on the way to an index that is in range.
        Case("y = gather(x, (arange(3, dtype=i32) + 2147483647) % 7)", {"x": x}, f32([1, 5, 6])),
        Case("y = gather(x, arange(x.shape[0] - 37) * 2**62 * 4)", {"x": x}, f32([0, 0, 0])),
    ]
    check(opgraph, cases, ("optimised", "-O0"))


def test_a_gather_is_checked_though_its_result_cannot_matter(opgraph):
    inputs = {"x": np.zeros(40, np.float32), "i": i32([0, 1, 40, 2])}
    uses = [
        "gather(arange(x.shape[0]), i) >= 0",
        "gather(x, gather(arange(x.shape[0]), i) // 1000)",
        "gather(broadcast_to(x[0], [4]), gather(tensor([3, 2, 1, 0]), i))",
    ]
    cases = [Case(f"y = {use}", inputs, Fails("index 40 is out of range")) for use in uses]
    check(opgraph, cases, ("optimised",))


def test_a_wide_concatenation_is_written_in_pieces(opgraph, rng):
    x, order = values(rng, "f32", 3, 300), rng.permutation(300)
    parts = ", ".join(f"x[:, {k}:{k + 1}] * {k % 5}" for k in order)
    wanted = x[:, order] * f32(order % 5)
    cases = [
        Case(f"{name} = concat([x[:, :0], {parts}], 1)", {"x": x}, {name: wanted}, dynamic=False)
        for name in "xy"
    ]
    check(opgraph, cases, ("optimised",))
    assert opgraph.kernel_count(cases[1].source("g")) > 5


def test_sizes_are_still_known_after_many_steps(opgraph, rng):
    x = wanted = values(rng, "i32", 5, 9)
    for step in range(140):
        wanted = wanted.cumsum(step % 2, np.int32)
    steps = "".join(f"y = cumsum(y, {step % 2})\n" for step in range(140))
    body = f"k = as_size(max(x) - min(x)); y = x\n{steps}y = tile(y, [k, 1])"
    check(opgraph, [Case(body, {"x": x}, np.tile(wanted, (np.ptp(x), 1)))], ("optimised",))


@pytest.mark.parametrize(
    "text, advance",
    [("y[1:]", lambda y: y[1:]), ("arange(y[-1] % 7 + 90)", lambda y: np.arange(y[-1] % 7 + 90))],
)
def test_kernels_that_differ_only_in_their_sizes_are_compiled_once(opgraph, rng, text, advance):
    x = wanted = rng.integers(0, 9, 200)
    for _ in range(60):
        wanted = np.cumsum(advance(wanted))
    case = Case("y = x\n" + f"y = cumsum({text})\n" * 60, {"x": x}, wanted)
    check(opgraph, [case], ("optimised",))

    library = opgraph.build(case.source("g"), target="native").path
    symbols = subprocess.run(["nm", library], capture_output=True, text=True, check=True).stdout
    addresses = {line.split()[0] for line in symbols.splitlines() if line.endswith("_cumsum")}
    assert opgraph.kernel_count(case.source("g")) >= 60
    assert 1 <= len(addresses) <= 10


def test_rows_that_turn_out_to_be_one_for_each_stream(opgraph, rng):
    x = values(rng, "i32", 27, 17)
    body = "y = sum(x[-4:], 1); require(len(x) > 20)"
    check(opgraph, [Case(body, {"x": x}, x[-4:].sum(1, np.int32))], ("optimised", "-O0"))


def test_chasing_indices_compiles_to_linear_code(opgraph):
    def lines(depth):
        body = "y = gather(x, y + 1); " * depth
        source = f"graph g(x: i64[N]) -> (y) {{ y = x; {body} }}"
        return opgraph.dump(source, "--emit", "llvm").count("\n")

    assert lines(12) < 2.2 * lines(6)


def test_a_sum_starts_from_plus_zero_however_short(opgraph):
    cases = []
    for width in (1, 3, 9, 40):
        x = np.full((9, width), -0.0, np.float32)
        cases += [
            Case("y = sum(x, axis=1)", {"x": x}, np.zeros(9, np.float32), dynamic=False),
            Case("y = cumsum(x, axis=1)", {"x": x}, x, dynamic=False),
        ]
    check(opgraph, cases)


def test_chunks_of_a_few_rows_whose_number_is_bounded(opgraph, rng):
    x, b = values(rng, "f32", 8, 2, 32768), f32([[1], [2]])
    body = "y = cumsum(x[: clip(n, 1, 8)] + b, axis=2)"
    inputs = {"x": x, "b": b, "n": array(3, "i64")}
    check(opgraph, [Case(body, inputs, (x[:3] + b).cumsum(2), dynamic=False)], ["optimised"])


def test_only_what_is_seldom_left_out_is_loaded_without_a_branch(opgraph):
    def branches(body):
        source = f"graph g(x: f32[N]) -> (y) {{ y = {body} }}"
        return opgraph.dump(source, "--emit", "llvm", "--target", "x86-64-v3").count("br i1")

    assert branches("pad(x, [[0, 5000]])") > branches("pad(x, [[0, 5]])")
    assert branches("concat([x, x[::-1]])") > branches("concat([x[:5], x[::-1]])")
    assert branches("pad(x, [[5000, 0]])") > branches("pad(x, [[5, 0]])")
