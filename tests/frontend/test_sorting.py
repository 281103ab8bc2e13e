"""Sorting, searching and what is built on them, against NumPy."""

import numpy as np
import pytest
from harness import Case, Close, Fails, check, f32, i32, i64

pytestmark = pytest.mark.portable

ODD = f32([3, np.nan, -0.0, 0.0, -np.inf, 1e-45, -np.nan, np.inf, 0.0, -0.0, -2, 3])


def noise(*shape, dtype="f", spread=1000):
    values = np.random.default_rng(shape[-1]).normal(0, spread, shape)
    return (
        values.astype("i8").astype(dtype) if np.dtype(dtype).kind in "iub" else values.astype(dtype)
    )


def both(x, axis=-1, **options):
    def is_sorted(y):  # NumPy leaves the two zeros in any order
        np.testing.assert_array_equal(y, np.sort(x, axis), strict=True)

    wanted = {"y": is_sorted, "order": np.argsort(x, axis, kind="stable")}
    return Case(f"y, order = sort(x, {axis}), argsort(x, {axis})", {"x": x}, wanted, **options)


def test_every_dtype(opgraph):
    check(opgraph, [both(noise(19, 45, dtype=dtype)) for dtype in "efdbBhiIlL?"])


def test_every_algorithm(opgraph):
    shapes = [(0,), (3, 0), (0, 5), (1,), (17, 2), (33, 3), (16, 41), (35, 100), (2, 2500)]
    cases = [both(noise(*shape, spread=50).round()) for shape in shapes]
    cases += [both(noise(5, n), dynamic=False) for n in (1, 2, 3, 9, 17, 32)]
    cases += [both(noise(4, 50, 3), axis) for axis in (0, 1, None)]
    check(opgraph, [*cases, both(ODD), both(ODD, dynamic=False), both(np.ones(300, "f"))])


def test_a_row_that_threads_share(opgraph):
    check(
        opgraph,
        [
            both(noise(70001)),
            Case("y = sort(x)", {"x": (x := noise(65536, dtype="l"))}, np.sort(x)),
        ],
        ["optimised"],
    )


@pytest.mark.parametrize("dtype", ["u4", "u8"])
def test_long_rows_however_their_keys_are_spread(opgraph, rng, dtype):
    if opgraph.target.startswith("cuda") and dtype == "u8":
        pytest.skip("the buckets are the CPU's, and an emulator is slow")
    wide = rng.integers(0, 1 << 32, 1 << 17, dtype)
    crowded, in_few_buckets = np.where(wide % 3, wide >> 14, wide), wide & 0xF00FFFFF
    rows = [wide, crowded, in_few_buckets, wide >> 23, wide >> 12 << 3, wide & 0xFFE00000]
    inputs = [np.stack([*rows, wide * 0 + 7])]
    inputs += [] if opgraph.target.startswith("cuda") else [np.concatenate(rows)]
    check(opgraph, [Case("y = sort(x)", {"x": x}, np.sort(x)) for x in inputs], ["optimised"])


@pytest.mark.parametrize("dtype", ["u4", "u8"])
def test_long_rows_whose_first_keys_differ_in_few_bits(opgraph, rng, dtype):
    top = 1 << (8 * np.dtype(dtype).itemsize - 1)
    x = rng.integers(0, 2 * top, 1 << 16, dtype)
    x[:2] = top + 1, 0
    check(opgraph, [Case("y = sort(x)", {"x": x}, np.sort(x))], ["optimised"])


def test_a_mask_keeps_elements_across_rows_of_any_density(opgraph):
    cases = []
    for dtype, n, limit in zip("fdBe?lff", [5000, 2048, 1025, 70, 3000, 1, 1024, 0], range(-3, 5)):
        x, key = noise(n, dtype=dtype), noise(n, spread=3)
        given, kept = {"x": x, "key": key}, key > limit
        wanted = {"y": x[kept], "at": np.flatnonzero(kept)}
        cases.append(Case(f"y, at = x[key > {limit}], nonzero(key > {limit})[0]", given, wanted))
    check(opgraph, cases)


def test_starts_that_are_wrong_write_nothing_outside(opgraph):
    given = {"x": i32([[1, 2], [3, 4], [5, 6]]), "starts": i64([-5, 2, 1 << 40])}
    body = "y = compress_rows(x, x > 0, starts, 3)"
    check(opgraph, [Case(body, given, i32([1, 2, 3]), dynamic=False)])


def test_zeros_are_ordered_by_sign(opgraph):
    signs = f32([-1, -1, -1, -1, 1, 1, 1, 1, 1, 1])
    check(opgraph, [Case("y = copysign(1.0, sort(x)[:10])", {"x": ODD}, signs)])


def test_top_k_of_most_of_a_row(opgraph):
    x = noise(3, 200, spread=20).round()
    order = np.argsort(-x, kind="stable")
    check(opgraph, [Case(f"_, y = top_k(x, {k})", {"x": x}, order[:, :k]) for k in (5, 20, 200)])


def test_statistics(opgraph):
    x, holed = noise(6, 9, 4), f32([[1, np.nan, 2], [3, 1, 2]])
    cases = [
        Case(
            f"y = median(x, {axis}, {str(keep).lower()})",
            {"x": x},
            f32(np.median(x, axis, keepdims=keep)),
            dynamic=dynamic,
        )
        for axis, keep, dynamic in [
            (None, False, True),
            (1, True, False),
            ([0, 2], False, False),
            (-1, False, True),
        ]
    ]
    check(
        opgraph,
        [
            *cases,
            Case("y = median(x, 1)", {"x": holed}, f32([np.nan, 2])),
            Case("y = median(x)", {"x": i32([4, 1, 2, 7])}, np.float64(3)),
            Case("y = median(x)", {"x": f32([3e38, 3.2e38])}, f32(3.1e38)),
            Case(
                "y = quantile(x, [0, 0.3, 1], 1)",
                {"x": x},
                f32(np.quantile(x.astype("d"), [0, 0.3, 1], 1)),
                Close(2),
            ),
            Case("y = quantile(x, 0.9)", {"x": x}, f32(np.quantile(x.astype("d"), 0.9)), Close(2)),
            Case("y = quantile(x, 0.25, 1, true)", {"x": holed}, f32([[np.nan], [1.5]])),
            Case("y = quantile(x, q)", {"x": x, "q": f32(1.5)}, Fails("between 0 and 1")),
            Case("y = median(x)", {"x": x[:0]}, Fails("at least one element")),
        ],
    )


def test_searching(opgraph):
    a, wanted = np.sort(noise(37, spread=9).round()), noise(4, 11, spread=12).round()
    calls = [(a, wanted), (a[:0], wanted), (a[:1], wanted), (np.sort(ODD), ODD)]
    check(
        opgraph,
        [
            Case(f'y = searchsorted(a, v, "{side}")', {"a": a, "v": v}, np.searchsorted(a, v, side))
            for a, v in calls
            for side in ("left", "right")
        ]
        + [Case("y = searchsorted(a, 2.5)", {"a": f32([1, 2, 3])}, i64(2))],
    )


def test_unique(opgraph):
    x = noise(40, 3, dtype="i", spread=1.2)
    everything = "y, first, inverse, counts = unique(x, true, true, true, {})"
    cases = [Case("y = unique(x)", {"x": x}, np.unique(x)) for x in (x, x[:0], ODD + 0)]
    for axis in None, 0, 1:
        found = np.unique(x, True, True, True, axis)
        wanted = dict(zip(["y", "first", "inverse", "counts"], found, strict=True))
        cases.append(Case(everything.format(axis), {"x": x}, wanted))
    check(opgraph, cases)


def test_neighbours(opgraph):
    x = noise(5, 7, dtype="i", spread=4)
    check(
        opgraph,
        [
            Case("y = roll(x, 9)", {"x": x}, np.roll(x, 9)),
            Case("y = roll(x, [-1, 10], [0, 1])", {"x": x}, np.roll(x, [-1, 10], [0, 1])),
            Case("y = roll(x, n, 1)", {"x": x, "n": i64(-3)}, np.roll(x, -3, 1)),
            Case("y = roll(x, 2, 0)", {"x": x[:0]}, x[:0]),
            Case("y = diff(x, 2, 0)", {"x": x}, np.diff(x, 2, 0)),
            Case("y = diff(x, prepend=0)", {"x": x}, i32(np.diff(x, prepend=0))),
            Case("y = diff(x > 0)", {"x": x}, np.diff(x > 0)),
            Case("y = cumprod(x, 1)", {"x": x}, i32(np.cumprod(x, 1))),
        ],
    )


def test_a_program_may_use_these_names_for_its_own(opgraph):
    check(opgraph, [Case("diff = x - 1\nsort = diff * 2\ny = sort", {"x": f32([3])}, f32([4]))])


def test_no_rows_of_any_length(opgraph):
    x = np.zeros((0, 5000), np.uint16)
    check(opgraph, [Case("y = sort(x, 1)", {"x": x}, x, extents={"x": "0, N"})])
