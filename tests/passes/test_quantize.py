"""The language's quantised tensors, the flags that make them, and how small their weights stay."""

import json

import numpy as np
import pytest
from harness import Call, Case, Fails, array, check, f32


@pytest.mark.portable
def test_quantize_and_dequantize(opgraph):
    x = f32([[-300, -1.25, 0.25, 0.75], [1.25, 2, 300, np.nan]])
    q = array([[0, 3, 200, 255], [1, 2, 3, 4]], "u8")
    scales, zeros = f32([0.5, 2]), array([3, 1], "u8")
    given = {"q": q, "s": scales, "z": zeros}
    cases = [
        Case("y = quantize(x, 0.5)", {"x": x}, array([[-128, -2, 0, 2], [2, 4, 127, 0]], "i8")),
        Case("y = quantize(x, 0.5, 3, u8)", {"x": x}, array([[0, 1, 3, 5], [5, 7, 255, 0]], "u8")),
        Case(
            "y = quantize(x, s, z, axis=0)",
            {"x": x, "s": scales, "z": zeros},
            array([[0, 1, 3, 5], [2, 2, 151, 0]], "u8"),
        ),
        Case("y = dequantize(q, 0.5, 3)", {"q": q}, (f32(q) - 3) / 2),
        Case("y = dequantize(q, s, z, axis=0)", given, (f32(q) - zeros[:, None]) * scales[:, None]),
        Case(
            "y = dequantize(q, stack([s, s]), axis=1, block_size=3)",
            {"q": q, "s": scales},
            f32(q) * f32([0.5, 0.5, 0.5, 2]),
        ),
        Case("y = unpack_bits(q[0, 2:], 4)", {"q": q}, array([8, 12, 15, 15], "u8")),
        Case("y = unpack_bits(q[0, 2:3], 2)", {"q": q}, array([0, 2, 0, 3], "u8")),
        Case("y = dequantize(x, 0.5)", {"x": x}, Fails("needs integers")),
        Case("y = quantize(x, 0.5, dtype=f16)", {"x": x}, Fails("integer dtype")),
        Case("y = dequantize(q, s[None], None, 1, 1)", {"q": q, "s": scales}, Fails("need 4")),
    ]
    check(opgraph, cases)


LAYERS = """
graph g(x: f32[N, 8, 10, 10]) -> (y) {
  a = dequantize(quantize(x, 0.031, 120, u8), 0.031, 120)
  b = conv(a, dequantize(load("w.npy"), load("s.npy"), axis=0), load("s.npy") * 40, padding=1)
  c = dequantize(quantize(b, 0.093, -9), 0.093, -9)
  d = dequantize(quantize(max_pool(c, 3, 2, 1), 0.093, -9), 0.093, -9)
  y = quantize(conv(d, dequantize(load("w.npy"), 0.002), padding=1), 0.17, 131, u8)
}"""


@pytest.fixture
def layers(opgraph, rng):
    np.save(opgraph.folder / "w.npy", rng.integers(-128, 128, (8, 8, 3, 3), "i1"))
    np.save(opgraph.folder / "s.npy", rng.uniform(0.002, 0.004, 8).astype("f"))
    return LAYERS


@pytest.mark.portable
def test_optimising_changes_no_quantised_result(opgraph, layers, rng):
    calls = [Call("g", {"x": rng.standard_normal((3, 8, 10, 10), "f")})]
    (wanted,) = opgraph.evaluate(layers, calls)
    assert wanted["y"].std() > 10
    for flags in ([], ["-O0"]):
        np.testing.assert_array_equal(opgraph.build(layers, *flags).run(calls)[0]["y"], wanted["y"])


def test_tensors_between_layers_are_bytes(opgraph, layers):
    lines = opgraph.dump(layers, "--emit", "kernels").splitlines()
    images = [line for line in lines if line.startswith("temporary") and "[N, " in line]
    assert images
    assert [line for line in images if ": u8[" not in line and ": i8[" not in line] == []


def test_a_sum_that_may_overflow_stays_in_floats(opgraph):
    source = """graph g(a: u8[4, K], b: u8[K, 8]) -> (y) {
      y = dequantize(a, 1.0) @ dequantize(b, 0.5)
    }"""
    inputs = {"a": np.full((4, 70000), 255, "u1"), "b": np.full((70000, 8), 255, "u1")}
    (result,) = opgraph.build(source).run([Call("g", inputs)])
    np.testing.assert_allclose(result["y"], 70000 * 255 * 255 / 2, rtol=1e-5)


def test_layers_that_differ_in_their_scales_share_a_kernel(opgraph, rng):
    np.save(opgraph.folder / "w.npy", w := rng.integers(-3, 4, (32, 32), "i1"))
    steps = [(0.25 * (i + 3), i + 1) for i in range(2, 10, 2)]
    body = "".join(
        f'y = quantize(dequantize(y, 1.5, 5) @ dequantize(load("w.npy"), 0.125), {s}, {z}, u8)\n'
        for s, z in steps
    )
    source = f"graph g(x: u8[N, 32]) -> (y) {{\ny = x\n{body}}}"
    lines = opgraph.dump(source, "--emit", "kernels").splitlines()
    assert len({line.split()[1] for line in lines if line.split()[0] == "kernel"}) == 1
    y = x = rng.integers(0, 256, (5, 32), "u1")
    for scale, zero in steps:
        y = np.clip(np.rint(f32((y - 5.0) @ w) * (f32(1.5 * 0.125) / f32(scale))) + zero, 0, 255)
    np.testing.assert_array_equal(opgraph.build(source).run([Call("g", {"x": x})])[0]["y"], y)


@pytest.mark.parametrize(
    ("weight", "flags", "bits"),
    [
        ('cast(load("f16.npy"), f32)', [], 16),
        ('dequantize(load("i8.npy"), 0.1)', [], 8),
        ('dequantize(load("i8.npy") >> 4, 0.1)', [], 4),
        ('dequantize(unpack_bits(bitcast(load("i8.npy"), u8)[:, :256], 2), 0.1, 2)', [], 2),
        ('load("f32.npy")', ["--quantize", "int8"], 8),
        ('load("f32.npy")', ["--quantize", "int4"], 5),
        ('load("f32.npy")', ["--precision", "bf16"], 16),
    ],
)
def test_weights_stay_small_and_are_held_once(opgraph, rng, weight, flags, bits):
    w = rng.standard_normal((512, 1024), "f")
    for name, x in {"f32": w, "f16": w.astype("e"), "i8": (w * 30).astype("i1")}.items():
        np.save(opgraph.folder / f"{name}.npy", x)
    uses = ["x @ w"] + ([] if flags else ["gather(w, i, 0)"])
    for use in uses:
        source = f"graph g(x: f32[N, 512], i: i64[N]) -> (y) {{ w = {weight}; y = {use} }}"
        built = opgraph.build(source, *flags, "--separate-weights", target="x86-64-v3,x86-64-v4")
        (weights,) = opgraph.folder.glob(f"*{built.path.stem[3:]}*weights*")
        assert weights.stat().st_size <= 1.1 * w.size * bits / 8, use
        assert "temporary" not in opgraph.dump(source, "--emit", "kernels")


@pytest.mark.portable
def test_rows_of_a_compact_table(opgraph, rng):
    table = rng.integers(-8, 8, (300, 64), "i1")
    scales = rng.standard_normal((300, 4), "f")
    np.save(opgraph.folder / "table.npy", table)
    np.save(opgraph.folder / "scales.npy", scales)
    body = 'y = gather(dequantize(load("table.npy"), load("scales.npy"), None, 1, 16), i, 0)'
    picks = array([299, 0, -2, 17], "i64")
    check(opgraph, [Case(body, {"i": picks}, (table * scales.repeat(16, 1))[picks])])


NETWORK = """
graph g(x: f32[N, 16, 8, 8], i: i64[N]) -> (y) {
  h = relu(conv(x, load("c.npy"), padding=1))
  y = reshape(h, [N, 1024]) @ load("w.npy") + gather(load("w.npy"), i, 0)
}"""


@pytest.fixture
def network(opgraph, rng):
    np.save(opgraph.folder / "c.npy", rng.standard_normal((16, 16, 3, 3), "f"))
    np.save(opgraph.folder / "w.npy", rng.standard_normal((1024, 70), "f"))
    return NETWORK


@pytest.mark.portable
@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--quantize", "int8"], 0.025),
        (["--quantize", "int4"], 0.12),
        (["--precision", "bf16"], 0.006),
    ],
)
def test_flags_round_each_row_on_its_own(opgraph, network, rng, flags, error):
    x = rng.standard_normal((4, 16, 8, 8), "f") * f32([1, 1000, 0, 1])[:, None, None, None]
    x[3, 0, 0, 0] = np.nan
    calls = [Call("g", {"x": x, "i": array([1, 2, 3, 4], "i64")})]
    exact, rounded = (opgraph.build(network, *f).run(calls)[0]["y"] for f in ([], flags))
    errors = np.linalg.norm((rounded - exact)[:3], axis=1) / np.linalg.norm(exact[:3], axis=1)
    assert errors[:2].min() > error / 10
    assert errors.max() < error
    assert np.isnan(rounded[3]).all()


@pytest.mark.portable
@pytest.mark.parametrize("form", ["int8", "int4"])
def test_activations_with_a_subnormal_step_count_as_zero(opgraph, rng, form):
    w = rng.standard_normal((64, 8), "f")
    np.save(opgraph.folder / "w.npy", w)
    source = 'graph g(x: f32[2, 64]) -> (y) { y = x @ load("w.npy") }'
    x = rng.standard_normal((2, 64), "f") * f32([[1e-38], [1e-30]])
    [result] = opgraph.build(source, "--quantize", form).run([Call("g", {"x": x})])
    assert not result["y"][0].any()
    np.testing.assert_allclose(result["y"][1] * 1e30, x[1] * 1e30 @ w, atol=2)


def test_bench_counts_integers_and_gives_the_distance(opgraph, network):
    process = opgraph("bench", opgraph.file(network), "N=4", "--quantize", "int8", "--json")
    (graph,) = json.loads(process.stdout)["graphs"]
    assert graph["integer_operations"] >= 2 * 4 * (1024 * 70 + 1024 * 144)
    assert graph["gflop_per_s"] > 0
    (distance,) = graph["distances"]
    assert distance["output"] == "y"
    assert 0.999 < distance["cosine"] < 1
    assert 0.002 < distance["relative_error"] < 0.025


@pytest.mark.parametrize("flag", ["--quantize", "--precision"])
def test_an_unknown_format_is_refused(opgraph, network, flag):
    process = opgraph("dump", opgraph.file(network), flag, "int3", status=2)
    assert f"{flag} takes" in process.stderr


def test_plain_arithmetic_on_bytes_is_not_requantised(opgraph):
    a = array(np.arange(16), "u8")
    inputs, total = {"a": a, "b": 15 - a}, "(cast(a, f32) + cast(b, f32))"
    cases = [
        Case(f"y = rint({total} / 6)", inputs, f32([2] * 16)),
        Case(f"y = cast(rint({total} / 6), u8)", inputs, array([2] * 16, "u8")),
        Case("y = rint((cast(a, f32) * 2 + cast(b, f32) * 2) / 12)", inputs, f32([2] * 16)),
    ]
    check(opgraph, cases)


def test_a_product_is_rescaled_only_by_its_own_scale_and_a_usable_step(opgraph):
    tie = {"a": array([[27]], "u8"), "b": array([[1]], "u8")}
    signs = {"a": array([[0], [255], [1]], "u8"), "b": array([[-100]], "i8")}
    total = "dequantize(a, 0.1) @ dequantize(b, 0.1)"
    cases = [
        Case(
            f"y = rint({total} * tensor([1, nan], f32) / 0.3)",
            tie | {"b": array([[1, 1]], "u8")},
            f32([[1, np.nan]]),
        ),
        Case("y = rint(cast(a, f32) @ cast(b, f32) * 7 / 6)", tie, f32([[32]])),
        Case("y = rint(dequantize(a, 1.0) @ dequantize(b, 1.0) * 7 / 6)", tie, f32([[32]])),
        *(
            Case(
                f"y = quantize({total} + 5, {step}, 0, u8)", signs, array([[255], [0], [255]], "u8")
            )
            for step in (0.0, 1e-38)
        ),
    ]
    check(opgraph, cases)


@pytest.mark.parametrize(
    "y",
    [
        "quantize(x @ w * 5, 1.0, 0, i32)",
        "quantize(x @ w * 1, 0.3, 0, i32)",
        "quantize(x @ w * ones([256]), 0.3, 0, i32)",
        "quantize(1 * (x @ w), 0.3, 0, i32)",
        "quantize(maximum(-(-(x @ w)) - 0, -inf), 0.3, 0, i32)",
        "quantize((x + w) * 1, 0.4, 0, u8)",
        "(x * 1) @ w",
    ],
)
def test_an_op_that_changes_nothing_does_not_change_the_rounding(opgraph, y):
    source = f"""graph g(a: u8[256, 1], b: u8[1, 256]) -> (y) {{
      x, w = dequantize(a, 0.1), dequantize(b, 0.1)
      y = {y}
    }}"""
    a = array(np.arange(256), "u8")
    calls = [Call("g", {"a": a[:, None], "b": a[None]})]
    [optimised], [plain] = (opgraph.build(source, *flags).run(calls) for flags in ([], ["-O0"]))
    np.testing.assert_array_equal(optimised["y"], plain["y"])


def test_the_first_peak_of_a_block_is_exact(opgraph):
    np.save(opgraph.folder / "w.npy", np.tile(f32([[1], [-1]]), (128, 256)))
    source = 'graph g(x: f32[N, 256]) -> (y) { y = x @ load("w.npy") }'
    (got,) = opgraph.build(source, "--quantize", "int4").run(
        [Call("g", {"x": f32(np.eye(2, 256))})]
    )
    np.testing.assert_allclose(got["y"][:, 0], [1, -7 / 8], rtol=1e-6)


def test_small_weights_are_laid_out_for_their_product(opgraph, rng):
    np.save(opgraph.folder / "w.npy", rng.integers(0, 16, (256, 256), "u1"))
    shared = """graph g(x: f32[N, 256], i: i64[M]) -> (rows, y) {
      w = load("w.npy")
      rows, y = cast(w[i], f32), x @ cast(w, f32)
    }"""
    assert "i32[32, 256] = tensor(" in opgraph.dump(shared, "--after", "quantize")

    def schedule(rows):
        body = 'y = x @ (cast(load("w.npy"), f32) * 0.3)'
        source = f"graph g(x: f32[{rows}, 256]) -> (y) {{ {body} }}"
        return opgraph.dump(source, "--after", "schedule", "--target", "x86-64-v3")

    assert "staged: if" in schedule("N") and "register tiles: 1x32, with" in schedule(1)


@pytest.mark.parametrize(
    "rows",
    [
        "reshape(w, [6, 32])",
        "reshape(w, [6, 32])[2:]",
        "w[1:]",
        "w[1]",
        "window(x.T, 0, 32, 32)[:, 1]",
        "reshape(window(x[:, :n], 1, 16, 8), [-1, 32])",
    ],
)
def test_one_image_s_range_is_not_another_s_after_a_view(opgraph, rows):
    source = f"""graph g(s: f32[3], n: i64[]) -> (y) {{
      x = sin(cast(iota(64), f32)) * s[:, None]
      w = window(x, 1, 32, 32)
      y = ({rows} @ randn([32, 512], seed=1))[0]
    }}"""
    calls = [
        Call("g", {"s": np.array([1, 1, loud], "f4"), "n": np.array(56)}) for loud in (1, 1000)
    ]
    alike, beside_a_loud_one = opgraph.build(source, "--quantize", "int8").run(calls)
    assert alike["y"].all() and (alike["y"] == beside_a_loud_one["y"]).all()
    assert ": i32 = reduce_add" in opgraph.dump(source, "--emit", "kernels", "--quantize", "int8")


def test_a_weight_with_a_scale_in_f16_is_not_rounded_again(opgraph):
    source = """graph g(x: f16[N, 256]) -> (y) {
      y = x @ dequantize(cast(randint(-127, 127, [256, 128], seed=1), i8), tensor(0.01, f16))
    }"""
    assert (
        "are rounded" not in opgraph("explain", opgraph.file(source), "--quantize", "int4").stdout
    )


@pytest.mark.parametrize("images", ["w[1:]", "w[:0:-1]"])
def test_an_image_that_is_never_read_sets_no_range(opgraph, images):
    source = f"""graph g(s: f32[4]) -> (y) {{
      w = window(sin(cast(iota(64), f32)) * s[:, None], 1, 32, 32)
      y = reshape({images}, [4, 48]) @ randn([48, 512], seed=1)
    }}"""
    calls = [Call("g", {"s": f32([first, 1, 1, 1])}) for first in (1, 1000, np.nan)]
    alike, *others = opgraph.build(source, "--quantize", "int8").run(calls)
    assert alike["y"].all() and all((alike["y"] == other["y"]).all() for other in others)


@pytest.mark.parametrize("groups", [1, 4])
def test_a_convolution_rounds_each_image_once(opgraph, groups):
    source = f"""graph g(x: f32[N, 64, 9, 9]) -> (y) {{
      y = conv(x, randn([64, {64 // groups}, 3, 3], seed=1), groups={groups}, padding=1)
    }}"""
    dump = opgraph.dump(source, "--after", "quantize", "--quantize", "int8")
    assert dump.count(": f32[N] = reduce(") == 2


def test_a_weight_that_only_folding_finds_is_rounded_without_optimising(opgraph, rng):
    source = """graph g(x: f32[16, 64]) -> (y) {
      y = x @ where(true, randn([64, 256], seed=1), x[0, 0])
    }"""
    calls = [Call("g", {"x": f32(rng.normal(size=(16, 64)))})]
    [optimised], [plain] = (
        opgraph.build(source, "--quantize", "int8", *flags).run(calls) for flags in ([], ["-O0"])
    )
    np.testing.assert_array_equal(optimised["y"], plain["y"])
