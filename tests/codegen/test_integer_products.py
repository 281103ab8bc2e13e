"""Products of bytes and of compact weights, on every microkernel that this machine can run."""

import itertools
import re

import numpy as np
import pytest
from harness import Call, Failure
from harness.values import DTYPES

# A target, and the processor that qemu is to be for it.
MACHINES = {
    "this": (None, None),
    "avx2": ("x86-64-v3", None),
    "both": ("x86-64-v3,x86-64-v4", None),
    "neon": ("aarch64", "cortex-a53"),
    "dotprod": ("aarch64", "neoverse-n1"),
    "i8mm": ("aarch64", "max"),
}
ROWS = [1, 2, 3, 5, 7, 9, 50]


@pytest.fixture(
    params=[
        pytest.param(name, marks=[pytest.mark.portable] if name == "this" else [])
        for name in MACHINES
    ]
)
def run(request, opgraph, monkeypatch):
    """Builds graphs whose weights are given by name, and makes calls of them."""
    target, processor = MACHINES[request.param]
    if processor:
        monkeypatch.setenv("QEMU_CPU", processor)

    def build_and_call(source, weights, calls, *flags):
        for name, weight in weights.items():
            np.save(opgraph.folder / f"{name}.npy", weight)
        results = opgraph.build(source, *flags, target=target).run(Call(*call) for call in calls)
        assert [r for r in results if isinstance(r, Failure)] == []
        return [result["y"] for result in results]

    return build_and_call


def extremes(rng, shape, dtype):
    """Mostly the ends of the range, where an instruction that saturates would go wrong."""
    limits = np.iinfo(DTYPES[dtype])
    anything = rng.integers(limits.min, limits.max + 1, shape)
    return np.choose(rng.integers(0, 3, shape), [anything, limits.min, limits.max]).astype(
        limits.dtype
    )


def wide(x):
    return x.astype(np.int64)


def test_bytes_by_weights_are_exact(run, rng):
    source, weights, calls, wanted = "", {}, [], []
    layers = [("u8", "i8", 64, 130), ("i8", "i8", 21, 17), ("u8", "u8", 4, 8), ("i8", "u8", 3, 40)]
    for number, (left, right, depth, columns) in enumerate(layers):
        w = weights[f"w{number}"] = extremes(rng, (depth, columns), right)
        zeros = weights[f"z{number}"] = extremes(rng, columns, right)
        source += f"""graph g{number}(x: {left}[M, {depth}], zero: {left}[]) -> (y) {{
          w = cast(load("w{number}.npy"), i32) - cast(load("z{number}.npy"), i32)
          y = (cast(x, i32) - cast(zero, i32)) @ w
        }}\n"""
        for rows in ROWS:
            x, zero = extremes(rng, (rows, depth), left), extremes(rng, (), left)
            calls.append((f"g{number}", {"x": x, "zero": zero}))
            wanted.append((wide(x) - zero) @ (wide(w) - zeros))
    for got, want in zip(run(source, weights, calls), wanted, strict=True):
        np.testing.assert_array_equal(got, want)


def test_bytes_of_any_shape_are_exact(run, rng):
    source = """graph g(a: u8[M, K], b: i8[K, N]) -> (y) { y = cast(a, i32) @ cast(b, i32) }
    graph t(a: i8[K, M], b: u8[N, K]) -> (y) { y = cast(a.T, i32) @ cast(b.T, i32) }"""
    calls, wanted = [], []
    for m, k, n in itertools.product([1, 3, 13], [0, 3, 4, 5, 8, 9, 14, 70], [1, 9, 67]):
        a, b = extremes(rng, (m, k), "u8"), extremes(rng, (k, n), "i8")
        turned = {"a": a.T.copy().view("i1"), "b": b.T.copy().view("u1")}
        calls += [("g", {"a": a, "b": b}), ("t", turned)]
        wanted += [wide(a) @ wide(b), wide(a.view("i1")) @ wide(b.view("u1"))]
    for got, want in zip(run(source, {}, calls), wanted, strict=True):
        np.testing.assert_array_equal(got, want)


def convolved(x, w, stride, padding, groups):
    x = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    pairs = zip(np.split(windows[:, :, ::stride, ::stride], groups, 1), np.split(w, groups))
    return np.concatenate([np.einsum("nchwij,mcij->nmhw", a, b) for a, b in pairs], 1)


def test_convolutions_of_bytes_are_exact(run, rng):
    source, weights, calls, wanted = "", {}, [], []
    layers = [
        (3, 16, 3, 2, 1),
        (1, 8, 3, 1, 1),
        (8, 24, 1, 1, 1),
        (12, 20, 3, 1, 2),
        (20, 20, 3, 2, 20),
    ]
    for number, (channels, filters, size, stride, groups) in enumerate(layers):
        w = weights[f"w{number}"] = extremes(rng, (filters, channels // groups, size, size), "i8")
        source += f"""graph g{number}(x: u8[N, {channels}, H, 9]) -> (y) {{
          w = cast(load("w{number}.npy"), i32)
          y = conv(cast(x, i32) - 7, w, None, {stride}, 1, 1, {groups})
        }}\n"""
        x = extremes(rng, (2, channels, 6, 9), "u8")
        calls.append((f"g{number}", {"x": x}))
        wanted.append(convolved(wide(x) - 7, wide(w), stride, 1, groups))
    for got, want in zip(run(source, weights, calls), wanted, strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("block", [32, 4])
def test_compact_weights(run, rng, block):
    """Every value is a small multiple of a power of two, so the sums are exact in any order."""
    depth, columns = 192, 100
    scales = np.exp2(rng.integers(-2, 2, (depth // block, columns))).astype("f")
    weights = {
        "u4": rng.integers(0, 16, (depth, columns), "u1"),
        "i4": rng.integers(-8, 8, (depth, columns), "i1"),
        "u2": rng.integers(0, 4, (depth, columns), "u1"),
        "u8": rng.integers(0, 256, (depth, columns), "u1"),
        "scales": scales,
        "zeros": rng.integers(0, 16, scales.shape, "u1"),
    }
    weights["f16"], weights["bf16"] = (weights["i4"].astype(DTYPES[d]) for d in ("f16", "bf16"))

    def decoded(name, zero_text, zeros):
        text = f'dequantize(load("{name}.npy"), load("scales.npy"), {zero_text}, 0, {block})'
        return text, (wide(weights[name]) - zeros) * scales.repeat(block, 0)

    rights = [
        decoded("u4", 'load("zeros.npy")', weights["zeros"].repeat(block, 0)),
        decoded("u4", "8", 8),
        decoded("i4", "None", 0),
        decoded("u2", "2", 2),
        decoded("u8", "128", 128),
        ('cast(load("f16.npy"), f32)', wide(weights["i4"])),
        ('cast(load("bf16.npy"), f32)', wide(weights["i4"])),
    ]
    source, calls, wanted = "", [], []
    for number, (text, w) in enumerate(rights):
        source += f"graph f{number}(x: f32[M, {depth}]) -> (y) {{ y = x @ {text} }}\n"
        source += f"""graph q{number}(x: i8[M, {depth}], s: f32[M, {depth // block}]) -> (y) {{
          y = dequantize(x, s, None, 1, {block}) @ {text}
        }}\n"""
        for rows in ROWS:
            x = (
                rng.integers(-4, 5, (rows, depth))
                if number == 4
                else extremes(rng, (rows, depth), "i8")
            )
            s = np.exp2(rng.integers(0, 2, (rows, depth // block))).astype("f")
            calls += [
                (f"f{number}", {"x": x.astype("f")}),
                (f"q{number}", {"x": x.astype("i1"), "s": s}),
            ]
            wanted += [wide(x) @ w, (wide(x) * s.repeat(block, 1)) @ w]
    for call, got, want in zip(calls, run(source, weights, calls), wanted, strict=True):
        np.testing.assert_array_equal(got, want, err_msg=call[0])


def test_a_short_last_block_is_decoded_into_panels(opgraph, run, rng):
    w, scales = rng.integers(-8, 8, (128, 64), "i1"), np.exp2(rng.integers(-2, 2, (3, 64)))
    source = """graph g(x: f32[M, 128]) -> (y) {
      y = x @ dequantize(load("w.npy"), load("scales.npy"), None, 0, 48)
    }"""
    rows = [rng.integers(-4, 5, (m, 128)).astype("f") for m in ROWS]
    results = run(source, {"w": w, "scales": scales.astype("f")}, [("g", {"x": x}) for x in rows])
    for x, got in zip(rows, results, strict=True):
        np.testing.assert_array_equal(got, x @ (w * scales.repeat(48, 0)[:128]))
    assert "contraction: f32 by f32" in opgraph.dump(source, "--after", "schedule")


def test_a_factor_that_is_the_same_for_every_term(run, rng):
    """Nothing then tells the words of a sum apart, or the panels of one length from another's."""
    w, depths = rng.integers(-9, 9, (1, 5), "i1"), (5, 6, 8)
    signature = ", ".join(f"a{k}: u8[3, {k}]" for k in depths)
    y = " + ".join(f"cast(a{k}, i32) @ broadcast_to(w, [{k}, 5])" for k in depths)
    source = "".join(
        f"graph {name}({signature}, v: i8[1, 5]) -> (y) {{ w = cast({text}, i32); y = {y} }}\n"
        for name, text in (("given", "v"), ("stored", 'load("w.npy")'))
    )
    feed = {f"a{k}": rng.integers(0, 256, (3, k), "u1") for k in depths}
    wanted = sum(wide(a).sum(1, keepdims=True) for a in feed.values()) * w
    for got in run(source, {"w": w}, [(name, feed | {"v": w}) for name in ("given", "stored")]):
        np.testing.assert_array_equal(got, wanted)


def test_a_packed_weight_that_is_also_read_transposed(run, rng):
    q, scales = rng.integers(0, 16, (128, 128), "u1"), np.exp2(rng.integers(0, 2, (16, 128)))
    source = """graph g(x: i8[1, 128], u: f32[1, 128]) -> (y) {
      w = dequantize(load("q.npy"), load("scales.npy"), 8, 0, 8)
      y = dequantize(x, 0.5) @ w + u @ w.T
    }"""
    x, u = rng.integers(-9, 9, (2, 1, 128), "i1")
    feed = {"x": x, "u": u.astype("f")}
    [got] = run(source, {"q": q, "scales": scales.astype("f")}, [("g", feed)])
    w = (wide(q) - 8) * scales.repeat(8, 0)
    np.testing.assert_array_equal(got, x / 2 @ w + u @ w.T)


def test_products_in_bf16(run, rng):
    w = rng.standard_normal((77, 90), "f")
    source = """graph w(x: f32[M, 77]) -> (y) { y = x @ load("w.npy") }
    graph g(x: f32[M, K], w: f32[K, N]) -> (y) { y = x @ w }"""
    rows = [rng.standard_normal((m, 77), "f") for m in ROWS]
    calls = [("w", {"x": x}) for x in rows] + [("g", {"x": x, "w": w}) for x in rows]

    def rounded(x):
        return x.astype(DTYPES["bf16"]).astype(float)

    for got, x in zip(run(source, {"w": w}, calls, "--precision", "bf16"), rows * 2, strict=True):
        np.testing.assert_allclose(got, rounded(x) @ rounded(w), atol=2e-5)


@pytest.mark.parametrize(
    ("target", "flags", "instructions"),
    [
        ("x86-64-v4", ["--quantize", "int8"], [r"vpdpbusd.*zmm", r"vpmaddwd.*zmm"]),
        ("x86-64-v4", ["--quantize", "int4"], [r"vpdpbusd.*zmm", r"vpmaddubsw.*zmm"]),
        ("x86-64-v4", ["--precision", "bf16"], [r"vdpbf16ps.*zmm", r"vfmadd.*zmm"]),
        ("x86-64-v3", ["--quantize", "int8"], [r"\{vex\}\s+vpdpbusd.*ymm", r"vpmaddwd.*ymm"]),
        ("aarch64", ["--quantize", "int8"], ["smmla", "sdot", "sadalp"]),
    ],
)
def test_a_named_target_has_the_best_instructions_and_the_rest(
    opgraph, rng, target, flags, instructions
):
    np.save(opgraph.folder / "w.npy", rng.standard_normal((256, 128), "f"))
    source = 'graph g(x: f32[M, 256]) -> (y) { y = x @ load("w.npy") }'
    assembly = opgraph.dump(source, "--emit", "asm", "--target", target, *flags)
    assert [pattern for pattern in instructions if not re.search(pattern, assembly)] == []
