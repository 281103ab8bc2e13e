"""Mistakes that tensor compilers are known to make, each with the right answer."""

import mmap
from dataclasses import replace

import numpy as np
import pytest
from harness import Call, Case, Context, Failure, array, check, difference, f32, i32, i64, samples
from harness.library import RUN
from numpy import inf, nan

PITFALLS = {
    "NaN through relu": Case("y = relu(x)", {"x": f32([-3, nan, 5])}, f32([0, nan, 5])),
    "ties to even": Case("y = round(x)", {"x": f32([6.5, 7.5, -0.5])}, f32([6, 8, -0.0])),
    "cast chain": Case(
        "y = cast(cast(x, i32), bool)", {"x": f32([0.75, -0.5, 1.5])}, array([0, 0, 1], "bool")
    ),
    "narrowing round trip": Case(
        "y = cast(cast(x, f16), f32)", {"x": f32([2049, 70000])}, f32([2048, inf])
    ),
    "narrow integers wrap": Case(
        "y = cast(a + b, i32)", {"a": array([250], "u8"), "b": array([10], "u8")}, i32([4])
    ),
    "a literal takes the dtype": Case(
        "y = x == 0.3", {"x": array([0.3, 0.5], "f16")}, array([1, 0], "bool")
    ),
    "extent 0 against 1": Case("y = zeros([0], i64) + x", {"x": i64([9])}, i64([])),
    "times zero": Case("y = x * 0", {"x": f32([inf, nan, -2])}, f32([nan, nan, -0.0])),
    "minus itself": Case("t = x * 2; y = t - t", {"x": f32([inf, 1])}, f32([nan, 0])),
    "plus zero": Case("y = 1 / (-x + zeros_like(x))", {"x": f32([0])}, f32([inf])),
    "wide integers": Case(
        "y = x // 2", {"x": i64([1152921504606846982])}, i64([576460752303423491])
    ),
    "division traps": Case(
        "y = a // b", {"a": i32([-(2**31), 7]), "b": i32([-1, 0])}, i32([-(2**31), 0])
    ),
    "oversized shift": Case("y = x >> n", {"x": i32([40, -40]), "n": i32([32, 35])}, i32([0, -1])),
    "lanes past the end": Case(
        "y = a % b",
        {"a": i64([11, 12, 13, 14, 15]), "b": i64([4, 5, 6, 4, 7])},
        i64([3, 2, 1, 2, 1]),
    ),
    "large arguments": Case("y = softplus(x)", {"x": f32([120, -120])}, f32([120, 0])),
    "wide range": Case(
        "y = arange(4) * k", {"k": i64(1500000000)}, i64([0, 1500000000, 3000000000, 4500000000])
    ),
    "one point": Case("y = linspace(2.5, 7, n)", {"n": i64(1)}, f32([2.5])),
    "NaN through max": Case("y = max(x)", {"x": f32([-3, nan, 5])}, f32(nan)),
    "sum of nothing": Case(
        "y = sum(zeros([2, n]), axis=1, keepdims=true)", {"n": i64(0)}, f32([[0], [0]])
    ),
    "backward slice": Case("y = x[4:1:-2]", {"x": i32([10, 20, 30, 40, 50, 60])}, i32([50, 30])),
    "negative index": Case(
        "y = gather(x, i, axis=0)", {"x": f32([7, 8, 9]), "i": i64([-3, -1])}, f32([7, 9])
    ),
    "one draw, broadcast": Case(
        "r = rand([3]) + zeros([n, 3]); y = r[0] == r[1]", {"n": i64(2)}, array([1, 1, 1], "bool")
    ),
    "two draws": Case("y = rand([n], f64) == rand([n], f64)", {"n": i64(2)}, array([0, 0], "bool")),
    "short rows": Case(
        "y = sum(reshape(arange(30.0) * k, [2, 3, 5]), axis=1)",
        {"k": f32(1)},
        f32([[15, 18, 21, 24, 27], [60, 63, 66, 69, 72]]),
    ),
    "narrow accumulator": Case("y = sum(ones([n], f16))", {"n": i64(3000)}, array(3000, "f16")),
}


@pytest.mark.portable
@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed sizes", "named sizes"])
def test_known_mistakes(opgraph, dynamic):
    check(opgraph, (replace(case, dynamic=dynamic) for case in PITFALLS.values()))


def small(rng, dtype, *shape):
    """Values whose sums are exact in any order."""
    return array(rng.integers(1, 4, shape), dtype)


# The parameters, the statement, and its meaning. Every input is made with N as the length.
SWEEPS = [
    *((f"x: {t}[N]", "y = x + x", lambda x: x + x) for t in ("u8", "i16", "f16", "f32", "f64")),
    ("x: bf16[N]", "y = x * x", lambda x: x * x),
    ("x: u8[N]", "y = cast(x, f64)", lambda x: x.astype(np.float64)),
    ("x: f64[N]", "y = x > 1", lambda x: x > 1),
    ("x: i32[N]", "y = 12 // x", lambda x: 12 // x),
    ("x: f32[3, N], b: f32[N]", "y = x + b", lambda x, b: x + b),
    ("x: f32[N, 3], b: f32[3]", "y = x * b", lambda x, b: x * b),
    ("x: u8[N, 3]", "y = cast(transpose(x, [1, 0]), f32)", lambda x: f32(x.T)),
    ("x: f32[3, N]", "y = transpose(x, [1, 0])", lambda x: x.T),
    ("x: f32[N, N]", "y = transpose(x, [1, 0])", lambda x: x.T),
    ("x: f32[N]", "y = x[::-1]", lambda x: x[::-1]),
    ("x: u8[N]", "y = x[::2]", lambda x: x[::2]),
    ("x: f32[N]", "y = x[1::3]", lambda x: x[1::3]),
    ("x: f32[N, 2]", "y = x[:, 0] - x[:, 1]", lambda x: x[:, 0] - x[:, 1]),
    ("x: f32[N]", "y = stack([x, -x], axis=1)", lambda x: np.stack([x, -x], 1)),
    ("x: i16[N]", "y = concat([x, x[1:], x])", lambda x: np.concatenate([x, x[1:], x])),
    ("x: f32[N]", "y = pad(x, [[2, 3]])", lambda x: np.pad(x, (2, 3))),
    ("x: f32[4], i: i32[N]", "y = gather(x, i, axis=0)", lambda x, i: x[i]),
    ("x: f32[N]", "y = sum(x)", lambda x: x.sum()),
    ("x: u8[2, N]", "y = sum(x, axis=1)", lambda x: x.sum(1, np.uint8)),
    ("x: f32[3, N]", "y = sum(x, axis=0)", lambda x: x.sum(0)),
    ("x: f32[N, 3]", "y = max(x, axis=1)", lambda x: x.max(1)),
    ("x: f32[2, N]", "y = x - sum(x, axis=1, keepdims=true)", lambda x: x - x.sum(1)[:, None]),
    ("x: i32[N]", "y = cumsum(x, axis=0)", lambda x: x.cumsum(dtype=np.int32)),
    ("a: f32[7, N], b: f32[N, N]", "y = a @ b", lambda a, b: a @ b),
    ("a: f32[N, 5], b: f32[5]", "y = a @ b", lambda a, b: a @ b),
]


@pytest.mark.portable
def test_no_access_outside_a_buffer_at_any_length(opgraph, rng):
    source, calls, answers = "", [], []
    for number, (parameters, body, meaning) in enumerate(SWEEPS):
        source += f"graph g{number}({parameters}) -> (y) {{ {body} }}\n"
        for length in range(131):
            inputs = {}
            for declaration in parameters.removesuffix("]").split("], "):
                name, dtype, extents = declaration.replace("[", ": ").split(": ")
                shape = [length if n == "N" else int(n) for n in extents.split(", ")]
                inputs[name] = small(rng, dtype, *shape)
            calls += [Call(f"g{number}", inputs, guard_after=side) for side in (True, False)]
            answers += [(f"{parameters}: {body} at N={length}", meaning(**inputs))] * 2
    faults = {}
    for call, (label, want), got in zip(calls, answers, opgraph.build(source).run(calls)):
        if fault := got.message if isinstance(got, Failure) else difference(got["y"], want):
            faults.setdefault(call.graph, f"{label}: {fault}")
    assert not faults, "\n".join(faults.values())


def untouched(shape):
    """Zero bytes that take address space and no memory."""
    pages = mmap.mmap(-1, int(np.prod(shape)), mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    pages.madvise(mmap.MADV_HUGEPAGE)  # so that reading all of it takes few faults
    return np.frombuffer(pages, np.uint8).reshape(shape)


@pytest.mark.parametrize("columns", ["1073741824", "N"])
def test_offsets_past_two_to_the_31(opgraph, rng, columns):
    declaration = f"x: u8[5, {columns}]"
    library = opgraph.build(f"""
        graph views({declaration}, i: i64[2]) -> (corner, column, strided, rows, flat) {{
          corner = x[2:, -70:] + 1
          column = transpose(x, [1, 0])[-3]
          strided = x[:, 4194303::4194304]
          rows = gather(x, i, axis=0)[:, -40:]
          flat = gather(reshape(x, [-1]), i * 1073741824 + 1073741823, axis=0)
        }}
        graph reduce({declaration}) -> (y) {{ y = sum(x[2:], axis=1) }}
        graph write({declaration}, v: u8[1, 70], row: i64[]) -> (x) {{
          x = update_slice(x, v, [row, x.shape[1] - 70])
        }}
    """).open()
    x = untouched((5, 2**30))
    x[:, -70:] = samples(rng, "u8", (5, 70))
    context, sizes = Context(library), [2**30] if columns == "N" else []

    def call(name, *tensors):
        library[name].enter(context, RUN, sizes, [tensor.ctypes.data for tensor in tensors])

    i = i64([4, 2])
    wanted = [x[2:, -70:] + 1, x[:, -3], x[:, 4194303::4194304], x[:, -40:][i], x[i, -1]]
    outputs = [np.empty(want.shape, np.uint8) for want in wanted]
    call("views", x, i, *outputs)
    assert [difference(got, want) for got, want in zip(outputs, wanted)] == [None] * 5

    sums = np.empty(3, np.uint8)
    call("reduce", x, sums)
    assert not difference(sums, x[2:, -70:].sum(1, np.uint8))

    v = samples(rng, "u8", (1, 70))
    call("write", x, v, i64(4))
    assert not difference(x[4:, -70:], v)


def test_outputs_far_larger_than_the_cache(opgraph, rng):
    """These take streaming stores, which need an alignment that the caller does not promise."""
    rows = 12301
    x, b = np.resize(small(rng, "f32", 100003), (rows, 1027)), small(rng, "f32", 1027)
    programs = {
        "y = x + x": lambda: x + x,
        "y = x * b": lambda: x * b,
        "y = x[:, :1024] - b[3:]": lambda: x[:, :1024] - b[3:],
        "y = x - max(x, axis=1, keepdims=true)": lambda: x - x.max(1, keepdims=True),
        "y = transpose(x)": lambda: x.T,
    }
    head = "graph g{}(x: f32[N, 1027], b: f32[1027]) -> (y) {{ {} }}\n"
    library = opgraph.build("".join(head.format(*item) for item in enumerate(programs))).open()
    context, memory = library.context(), np.empty(x.size + 64, np.float32)
    for number, (body, meaning) in enumerate(programs.items()):
        want = meaning()
        aligned = -memory.ctypes.data % 64 // 4 + 16
        for start in (aligned, aligned + 3):
            memory[:] = nan
            y = memory[start : start + want.size].reshape(want.shape)
            library[f"g{number}"].enter(context, RUN, [rows], [v.ctypes.data for v in (x, b, y)])
            assert np.array_equal(y, want), body
            assert np.isnan(memory[:start]).all() and np.isnan(memory[start + y.size :]).all(), body


def test_an_integer_that_the_host_keeps_is_also_an_output(opgraph):
    source = """graph g(flag: bool[], a: i64[], b: i64[]) -> (n, y) {
      n = a
      if flag { n = maximum(n, b) } else { n = n >> b }
      y = b
      if cast(n, bool) { y = y * 10 } else { y = y + 1 }
    }"""
    feeds = [{"flag": np.bool_(flag), "a": np.int64(3), "b": np.int64(2)} for flag in (1, 0)]
    results = opgraph.build(source).run(Call("g", feed) for feed in feeds)
    assert [(result["n"], result["y"]) for result in results] == [(3, 20), (0, 3)]


def test_a_gather_from_an_axis_of_at_most_one(opgraph):
    source = """graph g(x: u16[N, 2, 3], k: i64[]) -> (y) {
      y = pad(x[0, k::-2], [[1, 9], [0, 0]], mode="edge")
    }"""
    x = np.arange(6, dtype=np.uint16).reshape(1, 2, 3)
    [result] = opgraph.build(source, "-O0").run([Call("g", {"x": x, "k": np.int64(1)})])
    assert result["y"].tolist() == [[3, 4, 5]] * 11


def test_a_scatter_is_skipped_with_its_indices(opgraph):
    source = """graph g(x: i64[N], end: i64[]) -> (y) {
      at = 9 % (N - arange(N))
      y = concat([scatter(x, at, x, "add"), at])[1:end:-2]
    }
    graph soil(x: i64[N]) -> (y) { y = cumsum(cumsum(x) * 99) }"""
    x = np.int64([5, 7])
    calls = [Call("soil", {"x": x}), *(Call("g", {"x": x, "end": np.int64(n)}) for n in (-1, 0))]
    assert [result["y"].tolist() for result in opgraph.build(source).run(calls)[1:]] == [[], [12]]
