"""Reductions, the ops built on them, and matmul."""

import itertools
from functools import partial

import numpy as np
import pytest
from harness import (
    FLOATS,
    NUMBERS,
    Call,
    Case,
    Close,
    Fails,
    array,
    cast,
    check,
    difference,
    f32,
    i32,
    i64,
    reference,
    samples,
)
from harness.library import RUN
from harness.reference import accumulate, roughly
from numpy import inf, nan

portable = pytest.mark.portable


def exact(rng, dtype, shape):
    """Values whose sums do not depend on their order, and are never -0."""
    if dtype in FLOATS:
        return array(rng.integers(-8, 9, shape) / 2, dtype)
    return samples(rng, dtype, shape)


def every_reduction(x, axis, keep=False):
    """A case whose outputs are all the exact reductions of x."""
    wide = x.astype(np.float64) if x.dtype.kind in "fV" else x
    options = {"axis": axis, "keepdims": keep}
    wanted = {
        "total": ("sum(x", accumulate(np.sum, x, **options)),
        "most": ("max(x", np.max(x, **options)),
        "least": ("min(x", np.min(x, **options)),
        "some": ("any(x == 4", np.any(wide == 4, **options)),
        "each": ("all(x != 4", np.all(wide != 4, **options)),
    }
    if isinstance(axis, int):
        wanted["best"] = ("argmax(x", np.argmax(wide, **options))
        wanted["worst"] = ("argmin(x", np.argmin(wide, **options))
    tail = (
        f", axis={list(axis) if isinstance(axis, tuple) else axis}, keepdims={str(keep).lower()})"
    )
    body = "\n".join(f"{name} = {call}{tail}" for name, (call, _) in wanted.items())
    return Case(body, {"x": x}, {name: want for name, (_, want) in wanted.items()})


@portable
def test_every_dtype(opgraph, rng):
    cases = []
    for dtype in NUMBERS:
        x = exact(rng, dtype, (5, 67))
        factors = (
            cast(rng.choice([1, 1, 1, 1, -1, 2], (2, 35)), dtype) if dtype in FLOATS else x | 1
        )
        body = "product = prod(f, axis=1)\nrunning = cumsum(x, axis=1)"
        wanted = {
            "product": accumulate(np.prod, factors, axis=1),
            "running": accumulate(np.cumsum, x, axis=1),
        }
        cases += [every_reduction(x, 1), Case(body, {"x": x, "f": factors}, wanted)]
    check(opgraph, cases)


@portable
def test_any_axes(opgraph, rng):
    x = exact(rng, "f32", (3, 4, 5, 9))
    cases = []
    for count in range(5):
        for number, axes in enumerate(itertools.combinations(range(4), count)):
            keep = number % 2 == 1
            body = f"y = sum(x, axis={list(axes)}, keepdims={str(keep).lower()})"
            cases.append(Case(body, {"x": x}, x.sum(axes, keepdims=keep), dynamic=count % 2 == 1))
    cases += [
        Case("y = sum(x)", {"x": x}, x.sum()),
        Case("y = reduce_sum(x, [-1, 0], true)", {"x": x}, x.sum((0, 3), keepdims=True)),
        Case("y = reduce_max(x, [1])", {"x": x}, x.max(1)),
        Case("y = argmax(x)", {"x": x}, x.argmax(-1)),
        Case("y = sum(x)", {"x": f32(3)}, f32(3)),
        Case("y = sum(x, axis=[1, -3])", {"x": x}, Fails("axis")),
        Case("y = sum(x, axis=4)", {"x": x}, Fails("axis")),
    ]
    check(opgraph, cases)


# Rows that are many and short or few and long, along each axis, with ragged ends.
REGIMES = [
    ((200003,), 0),
    ((3, 70001), 1),
    ((70001, 3), 1),
    ((70001, 3), 0),
    ((3, 70001), 0),
    ((517, 515), 1),
    ((517, 515), 0),
    ((9, 1031, 17), 1),
    ((33, 7, 901), (0, 2)),
]


@portable
@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "named"])
def test_every_regime(opgraph, rng, dynamic):
    cases = []
    for shape, axis in REGIMES:
        x = exact(rng, "f32", shape)
        x.ravel()[rng.integers(0, x.size, 4)] = [9, -9, 9, nan if len(shape) > 1 else 1]
        cases.append(every_reduction(x, axis, keep=dynamic))
        if isinstance(axis, int):
            cases.append(Case(f"y = cumsum(x, axis={axis})", {"x": x}, x.cumsum(axis)))
    for case in cases:
        case.dynamic = dynamic
    check(opgraph, cases, modes=["optimised"])


def test_same_bits_for_any_thread_count(opgraph, rng):
    calls, source = [], ""
    for number, (shape, axis) in enumerate(REGIMES):
        extents = ", ".join(str(n) if n == 3 else f"N{n}" for n in shape)
        axes = list(axis) if isinstance(axis, tuple) else axis
        last = axis[-1] if isinstance(axis, tuple) else axis
        source += f"""graph g{number}(x: f32[{extents}]) -> (a, b, c) {{
            a = sum(x * x, axis={axes}); b = softmax(x, axis={last}); c = cumsum(x, axis={last})
        }}\n"""
        calls.append((f"g{number}", {"x": samples(rng, "f32", shape, 0)}))
    source += "graph product(a: f32[M, K], b: f32[K, N]) -> (y) { y = a @ b }"
    for m, k, n in [(257, 515, 130), (1, 4099, 300), (3, 70001, 2)]:
        inputs = {"a": samples(rng, "f32", (m, k), 0), "b": samples(rng, "f32", (k, n), 0)}
        calls.append(("product", inputs))
    built = opgraph.build(source)
    first, *others = (
        built.run(Call(name, inputs, 0, threads, threads != 3) for name, inputs in calls)
        for threads in (1, 2, 3, 7)
    )
    for results in others:
        for (name, _), got, want in zip(calls, results, first):
            assert [difference(got[key], want[key]) for key in want] == [None] * len(want), name


def test_long_sums_are_as_accurate_as_numpy(opgraph, rng):
    """NumPy's error is luck at any one input, so each side is judged by its worst of several."""
    library = opgraph.build("""
        graph total(x: f32[N], k: f32[]) -> (y) { y = sum(broadcast_to(x * k, [100, N])) }
        graph stored(x: f32[N]) -> (y) { y = sum(x) }
        graph columns(x: f32[N, 2]) -> (y) { y = sum(x, axis=0) }""").open()
    part = rng.random(10**6, np.float32)
    ours, numpy = [], []
    for k in f32([1, 0.1]):
        x = np.tile(part * k if k == 1 else np.full_like(part, k), 100)
        truth = x[: part.size].sum(dtype=np.float64) * 100
        y = np.empty(2, np.float32)
        context = library.context()
        library["stored"].enter(context, RUN, [x.size], [x.ctypes.data, y.ctypes.data])
        ours.append(abs(y[0] - truth) / truth)
        library["columns"].enter(context, RUN, [x.size // 2], [x.ctypes.data, y.ctypes.data])
        ours.append(abs(y.sum(dtype=np.float64) - truth) / truth)
        ours.append(abs(library["total"](x=x[: part.size], k=1)["y"] - truth) / truth)
        numpy.append(abs(x.sum() - truth) / truth)
    assert max(ours) <= max(*numpy, np.finfo(np.float32).eps), (ours, numpy)


@portable
def test_edges(opgraph):
    none = np.zeros((2, 0), np.float32)
    with_nan = f32([[1, nan, 7, nan], [5, 2, 5, 2], [-inf] * 4, [0, -0.0, inf, inf]])
    late = f32([0] * 99 + [nan])
    check(
        opgraph,
        [
            Case("y = sum(x, axis=1)", {"x": none}, f32([0, 0])),
            Case("y = prod(x, axis=1)", {"x": none}, f32([1, 1])),
            Case("y = mean(x, axis=1)", {"x": none}, f32([nan, nan])),
            Case("y = any(x > 0, axis=1)", {"x": none}, array([0, 0], "bool")),
            Case("y = all(x > 0, axis=1)", {"x": none}, array([1, 1], "bool")),
            Case("y = max(x, axis=0)", {"x": none}, f32([])),
            Case("y = cumsum(x, axis=1)", {"x": none}, none),
            Case("y = softmax(x, axis=0)", {"x": none}, none),
            Case("y = x @ transpose(x, [1, 0])", {"x": none}, f32([[0, 0], [0, 0]])),
            Case("y = argmax(x, axis=1)", {"x": with_nan}, i64([1, 0, 0, 2])),
            Case("y = argmin(x, axis=1)", {"x": with_nan}, i64([1, 1, 0, 0])),
            Case("y = max(x, axis=1)", {"x": with_nan}, f32([nan, 5, -inf, inf])),
            Case("y = min(x); z = argmax(x)", {"x": late}, {"y": f32(nan), "z": i64(99)}),
            Case("y = sum(x)", {"x": f32([inf] + [1] * 40)}, f32(inf)),
            Case("y = sum(x)", {"x": f32([inf, 1, -inf])}, f32(nan)),
            Case("y = max(x)", {"x": i32([-(2**31)] * 3)}, i32(-(2**31))),
            Case("y = max(x)", {"x": f32([-5] * 9)}, f32(-5)),
            Case("y = sum(x + 1)", {"x": f32([0] * 9)}, f32(9)),
            Case("y = sum(x)", {"x": array([200, 100], "u8")}, array(44, "u8")),
            Case("y = mean(x)", {"x": array([60000] * 5, "f16")}, array(60000, "f16")),
            Case("y = cumsum(ones([n], bf16), axis=0)[-1]", {"n": i64(1024)}, array(1024, "bf16")),
            Case("y = softmax(x)", {"x": f32([1000, 1000, -inf, -1000])}, f32([0.5, 0.5, 0, 0])),
            Case("y = log_softmax(x)", {"x": f32([1000, 0])}, f32([0, -1000])),
            Case("y = logsumexp(x, axis=1)", {"x": with_nan[2:]}, f32([-inf, inf])),
            Case("y = var(x)", {"x": f32([1e6 - 1, 1e6 + 1] * 4)}, f32(1)),
        ],
    )
    refused = [
        Case(f"y = {op}(x, axis=1)", {"x": none}, Fails("has extent 0"))
        for op in ("max", "min", "argmax")
    ]
    check(opgraph, refused)


NORMALISATIONS = {
    "softmax(x, axis=-1)": lambda x, w, b: reference.softmax(x, -1),
    "softmax(x, axis=0)": lambda x, w, b: reference.softmax(x, 0),
    "log_softmax(x, axis=-1)": lambda x, w, b: x - reference.logsumexp(x, -1),
    "logsumexp(x, axis=-1)": lambda x, w, b: reference.logsumexp(x, -1)[..., 0],
    "mean(x, axis=0)": lambda x, w, b: x.mean(0),
    "var(x, axis=-1)": lambda x, w, b: x.var(-1),
    "layer_norm(x, w, b, eps=0.01)": partial(reference.layer_norm, eps=0.01),
    "rms_norm(x, w, eps=0.01)": lambda x, w, b: reference.rms_norm(x, w, 0.01),
}


def normalisations(rng, dtype, shape):
    inputs = {name: array(rng.standard_normal(shape[-1]), dtype) for name in "wb"}
    inputs = {"x": array(rng.standard_normal(shape) + 1, dtype), **inputs}
    for call, function in NORMALISATIONS.items():
        want = function(*(x.astype(np.float64) for x in inputs.values()))
        close = roughly(want, dtype, scale=0 if call.startswith("softmax") else 1)
        yield Case(f"y = {call}", inputs, cast(want, dtype), close, same_bits=False)


@portable
@pytest.mark.parametrize("dtype", FLOATS)
def test_normalisations(opgraph, rng, dtype):
    check(opgraph, normalisations(rng, dtype, (7, 43)))


@portable
def test_normalisations_in_every_regime(opgraph, rng):
    cases = [
        c for s in [(2, 100003), (20001, 5), (130, 1024)] for c in normalisations(rng, "f32", s)
    ]
    for case in cases[8:]:
        case.dynamic = False
    check(opgraph, cases, modes=["optimised"])


@portable
def test_reductions_of_views_and_of_reductions(opgraph, rng):
    x = exact(rng, "f32", (6, 10, 21))
    rows = x.sum(2, keepdims=True)
    programs = {
        "sum(transpose(x, [2, 0, 1]), axis=2)": x.sum(1).T,
        "sum(reshape(x, [36, 35]), axis=1)": x.reshape(36, 35).sum(1),
        "sum(x[1:, ::-3, 2::2], axis=[0, 2])": x[1:, ::-3, 2::2].sum((0, 2)),
        "max(pad(x, [[0, 0], [1, 1], [0, 3]], 2.5), axis=-1)": np.pad(
            x, [(0, 0), (1, 1), (0, 3)], constant_values=2.5
        ).max(-1),
        "sum(concat([x, x[..., :4] + 1], axis=2), axis=2)": x.sum(2) + (x[..., :4] + 1).sum(2),
        "sum(broadcast_to(x[0, 0, :, None], [21, 50]), axis=1)": x[0, 0] * 50,
        "max(sum(x, axis=2), axis=0)": x.sum(2).max(0),
        "x - sum(x, axis=2, keepdims=true) - max(x, axis=1, keepdims=true)": x
        - rows
        - x.max(1, keepdims=True),
        "sum(x - sum(x, axis=2, keepdims=true), axis=0)": (x - rows).sum(0),
        "x[0, :, :10] - sum(x[0, :, :10], axis=1)": x[0, :, :10] - x[0, :, :10].sum(1),
        "(x - sum(x, axis=2, keepdims=true))[::-1, :, 3:9]": (x - rows)[::-1, :, 3:9],
    }
    check(opgraph, [Case(f"y = {text}", {"x": x}, want) for text, want in programs.items()])


@portable
def test_matmul(opgraph, rng):
    def case(dtype, left, right, dynamic=True):
        a, b = exact(rng, dtype, left), exact(rng, dtype, right)
        zero = array(0, dtype)
        return Case(
            "y = a @ b + 0", {"a": a, "b": b}, reference.matmul(a, b) + zero, dynamic=dynamic
        )

    shapes = [
        ((9,), (9,)),
        ((9,), (9, 17)),
        ((17, 9), (9,)),
        ((1, 33), (33, 65)),
        ((7, 1), (1, 5)),
        ((0, 3), (3, 4)),
        ((3, 5, 6), (6, 7)),
        ((5, 6), (3, 6, 7)),
        ((2, 1, 5, 6), (3, 6, 7)),
        ((6,), (2, 6, 3)),
    ]
    cases = [case("f32", *pair, dynamic=i % 2 == 0) for i, pair in enumerate(shapes)]
    cases += [case(dtype, (7, 19), (19, 18)) for dtype in NUMBERS]
    a, b = exact(rng, "f32", (13, 20)), exact(rng, "f32", (17, 20))
    body = "y = relu(matmul(a + 1, transpose(b, [1, 0])) + b[:, 0] + 0)"
    cases.append(Case(body, {"a": a, "b": b}, np.maximum((a + 1) @ b.T + b[:, 0] + 0, 0)))
    cases.append(Case("y = a @ b", {"a": f32([[0, 1]]), "b": f32([[inf], [1]])}, f32([[nan]])))
    check(opgraph, cases)


@portable
def test_matmul_by_weights(opgraph, rng):
    """Constant operands are rearranged at compile time."""
    cases = []
    for rows, depth, columns in [(1, 70, 131), (13, 300, 33), (50, 17, 3)]:
        x, w = exact(rng, "f32", (rows, depth)), exact(rng, "f32", (depth, columns))
        np.save(opgraph.folder / f"w{rows}.npy", w)
        body = f"""w = load("w{rows}.npy")
            y = relu(x @ w + w[0]) + 0
            z = transpose(w) @ transpose(x) + 0"""
        wanted = {"y": np.maximum(x @ w + w[0], 0) + 0, "z": w.T @ x.T + 0}
        cases.append(Case(body, {"x": x}, wanted))
    check(opgraph, cases)


@portable
def test_large_matmul(opgraph, rng):
    cases = []
    for dtype, left, right in [
        ("f32", (131, 530), (530, 259)),
        ("f32", (1, 770), (770, 1030)),
        ("f32", (4, 67, 64), (4, 64, 67)),
        ("f64", (70, 300), (300, 90)),
    ]:
        a, b = (array(rng.standard_normal(shape), dtype) for shape in (left, right))
        noise = np.finfo(a.dtype).eps * 8 * (np.abs(a) @ np.abs(b))
        cases.append(
            Case("y = a @ b", {"a": a, "b": b}, reference.matmul(a, b), Close(1, noise), False)
        )
    check(opgraph, cases, modes=["optimised", "-O0"])
