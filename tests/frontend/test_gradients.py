"""`grad`, against finite differences in f64. Every case checks second derivatives too."""

import ctypes
import os
import random
import re

import numpy as np
import onnx
import pytest
from harness import Call, Case, Failure, array, check, f32

UNARY = """abs acos asin asinh atan atanh ceil cos cosh digamma elu erf erfc erfinv exp exp2 expm1
    floor frac gelu gelu_tanh hardsigmoid hardswish hardtanh leaky_relu lgamma log log10 log1p log2
    log_sigmoid logit mish negative probit reciprocal reciprocal_no_nan relu relu6 rint rsqrt selu
    sigmoid sign silu sin sinh softplus softsign sqrt square tan tanh trunc
    cumprod cumsum diff flatten flip layer_norm log_softmax logsumexp max mean median min prod
    rms_norm softmax sort std sum transpose tril triu var"""
BINARY = """add add_n atan2 copysign div floor_divide fmod maximum minimum mod mul pow prelu sub"""

# In terms of x: f64[N, 4] with N = 3, whose elements lie between 0.1 and 0.9 and are far apart.
RAMP = "cast(reshape(arange(24 * N), [2 * N, 12]) % 7 + 1, f64)"
IMAGE = f"reshape(tile(x, [2, 3]) * {RAMP}, [1, 2, N, 12])"
FILTERS = "reshape(x[:2] - 0.5, [2, 1, 2, 2])"
CASES = [
    *(f"{op}(x)" for op in UNARY.split()),
    *(f"{op}(x, flip(x) * 0.7)" for op in BINARY.split()),
    *(f"{op}(8 * x - 4.1)" for op in "elu selu gelu hardswish hardsigmoid relu6 abs".split()),
    "acosh(x + 1) + digamma(x - 2)",
    "exp_nonpositive(-x)",
    "add_scalar(x, x[0, 0]) * mul_scalar(x, x[1, 1]) * pow_scalar(x, x[0, 1])",
    "clip(x, x[0], 0.77) * x",
    "fma(x, x[0], x[:, :1])",
    "where(x > 0.45, x * x, x[0]) + rarely(x > 0.7, sin(x), x)",
    "pick(cast(x * 3, i64), [x, x * x, 1 / x])",
    "polynomial(x, [1, 2, 3])",
    "full([2], x[0, 0], f64) * full_like(x[0, :2], x[1, 0]) * constant(2, f64)",
    "linspace(x[0, 0], x[1, 1], 5, f64) * arange(x[0, 1], x[0, 1] + 4.5, 1, f64)",
    "dropout(x, 0.4, seed=1) * normal(x, x, seed=2) * uniform([4], f64, x[0, 0], 2, seed=3)",
    "broadcast_to(x[:, None], [2, N, 3, 4]) * x[0]",
    "concat([x, x * x], 1)[:, 1::3] * stack([x, x])[1, :, :0:-1]",
    "gather(x, [[0, 2], [0, -1]], 1) * x[[0, 0, 1]][:, :2, None]",
    "x[x > 0.45] ** 2",
    "pad(x, [[1, 0], [2, 1]], x[0, 0]) * pad(x, [[0, 1], [1, 2]], mode='reflect')",
    "reshape(x, [2, -1]) * roll(reshape(x, [2, -1]), 1)",
    "slice(x, [0], [1], [3]) * strided_slice(x, [0], [0], [3], [N - 1])",
    "split(x, 2, 1)[1] ** 2",
    "squeeze(unsqueeze(swapaxes(x, 0, 1), 0), 0) * tile(x.T[:, :1], [1, 3])",
    "update_slice(x, x[:1, :2] ** 2, [1, 1]) * x",
    "slice_view(x, [0, 1], [0, 1], [5, 2]) ** 2",
    "window(x, 1, 2, 1, 2) ** 2",
    "window(flatten(x), 0, N, 2) ** 2",
    "prod(x * stop_gradient(cast(x > 0.2, f64)), 1)",
    "reduce(x, 0, 'maximum') * x",
    "matmul(x, x.T) @ x @ x[0]",
    "stack([x, x * x]) @ x.T + x @ stack([x.T, x.T])",
    "einsum('ij,kj,k->i', x, x, x[:, 0]) * contract(x[:, None], x, [1, 2])",
    *(
        f"scatter(x, [0, 2, 0], flip(x) * 0.9, '{c}') * x"
        for c in "replace add mul minimum maximum".split()
    ),
    "scatter_nd(x, [[0, 1], [2, 2]], x[0, :2] ** 2) * gather_nd(x, [[1, 1]])",
    "scatter_along_axis(x, argsort(x), x * x) * take_along_axis(x, argsort(-x))",
    "compress_rows(x, x > 0, arange(N) * 4, 4 * N) ** 2",
    "top_k(x, 2)[0] * quantile(x, 0.3) * sort(flatten(x))[5]",
    "unique(x, return_index=true)[0] ** 2",
    "dequantize(cast(x * 0 + 3, i8), x[0, 0]) * x",
    f"conv({IMAGE}, {FILTERS}, x[0, :2], stride=[1, 3], padding=1, groups=2) ** 2",
    f"conv({IMAGE}, reshape({FILTERS}, [1, 2, 2, 2]), dilation=2, padding='same')",
    f"conv_transpose({IMAGE}, {FILTERS}, stride=2) ** 2",
    f"max_pool({IMAGE}, 2) * avg_pool({IMAGE}, 2)",
    f"max_pool({IMAGE}, [2, 3], [1, 2], 1) ** 2",
    f"batch_norm({IMAGE}, x[0, :2], x[0, 2:], x[1, :2], x[1, 2:])",
    f"group_norm({IMAGE}, 2, x[0, :2])",
    "attention(x, x * x, flip(x), causal=true)",
    "attention(x[:2], x, x, x[:2, :N] > 0.4)",
    "attention(x, x, x, x[:, :N], scale=x[0, 0])",
    "rotary_embedding(x, x[:, :2], x[:, 2:], true)",
    "fft(reshape(x, [N, 2, 2])) * ifft(reshape(x, [N, 2, 2]))",
    "irfft(rfft(x) ** 2)",
    "rfft(x, axis=0) ** 2",
]

# These give no floats, take none, or are not ops on values.
WITHOUT_SLOPE = """all any argmax argmin argsort as_size bitcast bitwise_and bitwise_not bitwise_or
    bitwise_xor empty empty_like equal eye format greater greater_equal iota isfinite isinf isnan
    left_shift len less less_equal load logical_and logical_not logical_or logical_xor mul_high
    nonzero not_equal one_hot ones ones_like quantize rand randint randint_like randn random_bits
    range require right_shift searchsorted size sort_keys tensor top_indices unpack_bits zeros
    zeros_like"""
ELSEWHERE = "grad custom_gradient to_global"

PROGRAMS = {
    "branch": "if x[0, 0] > 0.01 and N > 2 { y = sin(x) * x[0] } else { y = x[:1] }",
    "other arm": "y = x\nif sum(x) < 0 { y = x * 2 } else if N == 3 { y = y * y }",
    "recurrence": """y, h = zeros_like(x), x[0]
        for t in range(N) {
          h = tanh(h * x[t] + x.T @ (x @ h) / 9)
          y[t] = h
        }""",
    "no trips": "y = x * x\nfor t in range(N - 5) { y = y * x }",
    "slices past the end": "y = x[0]\nfor t in range(N + 2) { y += sum(x[t : t + 1] ** 3, 0) }",
    "nested": """y, count = x, 0
        for i in range(N) {
          count += i
          for j in range(count) {
            if j % 2 == 0 { y = y * x[i] + x[j % N, 0] } else { y = sin(y) }
          }
        }""",
    "gathered": "y = x[0]\nfor t in range(N) { y = y * sum(x[cast(x[t] * 3, i64)], 0) / 2 }",
    "inner gradient": """y = x
        for t in range(N) { y -= 0.1 * grad(sum(y ** 3), y) }""",
    "long attention": """q = tile(x, [45, 1]) * cast(arange(45 * N), f64)[:, None] / 100
        y = sum(attention(q, q, q * q, q[:, :1] > 0.1, causal=true), 0) / 45""",
}

STEP = 1e-6


def check_slopes(opgraph, bodies, imports=""):
    source = imports + "".join(
        f"""graph g{i}(x: f64[N, 4], v: f64[N, 4]) -> (loss, slope, along, curve) {{
          {body.replace("'", '"')}
          loss = sum(y * reshape(cos(cast(arange(y.size), f64)), y.shape))
          slope = grad(loss, x)
          along = sum(slope * v)
          curve = grad(along, x)
        }}\n"""
        for i, body in enumerate(bodies)
    )
    rng = np.random.default_rng(1)
    x = rng.permutation(np.linspace(0.11, 0.89, 12) ** 1.01).reshape(3, 4)
    v, directions = rng.standard_normal((3, 4)), rng.standard_normal((2, 3, 4))
    points = [x, *(x + sign * STEP * d for d in directions for sign in (1, -1))]
    results = opgraph.build(source).run(
        Call(f"g{i}", {"x": point, "v": v}) for i in range(len(bodies)) for point in points
    )
    wrong = []
    for i, body in enumerate(bodies):
        here, *near = own = results[i * len(points) : (i + 1) * len(points)]
        assert not any(isinstance(result, Failure) for result in own), (body, own)
        for value, slope in (("loss", "slope"), ("along", "curve")):
            found = [(a[value] - b[value]) / (2 * STEP) for a, b in zip(near[::2], near[1::2])]
            claimed = (directions * here[slope]).sum((1, 2))
            if not np.allclose(claimed, found, 1e-6, 1e-7 * (1 + abs(here[value]))):
                wrong.append(f"{body}: the {slope} is {claimed}, and not {found}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("part", range(4))
def test_every_op(opgraph, part):
    check_slopes(opgraph, [f"y = {case}" for case in CASES[part::4]])


STEPS = [
    "{a} * {b}",
    "sin({a} + {b}[{row}])",
    "softmax({a}, {axis}) * {b}",
    "layer_norm({a} + x) * sum({b}, {axis}, true) / 4",
    "tanh({a} @ {b}.T @ x)",
    "cumsum({a}, {axis}) / 3 - flip({b}, {axis})",
    "update_slice({a}, {b}[:1, 1:3], [{row}, 2])",
    "concat([{a}[1:], {b}[:1]]) * stop_gradient(ones_like({b}))",
    "gather({a}, argsort(x[:, 0])) / (2 + cos({b}))",
    "attention({a}, {b}, x, causal=true)",
    "roll({a}, {row}, {axis}) + logsumexp({b})",
]


def random_block(pick, rows, depth):
    lines = []
    for _ in range(pick.randint(1, 4)):
        kind, name = pick.choice(["plain"] * 3 + ["for", "if"] * (depth < 2)), f"t{depth}"
        if kind == "for":
            lines += [
                f"for {name} in range(N) {{",
                random_block(pick, [*rows, name], depth + 1),
                "}",
            ]
        elif kind == "if":
            arms = [random_block(pick, rows, depth + 1) for _ in range(2)]
            lines += [f"if x[{pick.choice(rows)}, 1] > 0.5 {{", arms[0], "} else {", arms[1], "}"]
        else:
            a, b = pick.choices("xyzw", k=2)
            step = pick.choice(STEPS).format(
                a=a, b=b, row=pick.choice(rows), axis=pick.randrange(2)
            )
            lines.append(f"{pick.choice('yzw')} = reshape({step}, x.shape)")
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(int(os.environ.get("OPGRAPH_GRADIENT_SEEDS", "2"))))
def test_random_programs(opgraph, seed):
    pick = random.Random(seed)
    blocks = [random_block(pick, ["0", "2"], 0) for _ in range(4)]
    check_slopes(opgraph, [f"y, z, w = x, x * x, x - 1\n{block}\ny += z * w" for block in blocks])


def test_an_imported_model(opgraph):
    text = """<ir_version: 10, opset_import: ["" : 21]>
    g (double[B, 4] a) => (double[B, 4] b) {
      turned = Transpose(a)
      mixed = Gemm(a, turned)
      weights = Softmax(mixed)
      product = MatMul(weights, a)
      norm = ReduceL2(a)
      b = Div(product, norm)
    }"""
    onnx.save(onnx.parser.parse_model(text), opgraph.folder / "m.onnx")
    check_slopes(opgraph, ["y = m(x)"], 'import "m.onnx" as m\n')


SAMPLERS = {
    "linear": "b = GridSample<align_corners = 1>(image, a)",
    "cubic": 'b = GridSample<align_corners = 1, mode = "cubic">(image, a)',
    "deformed": "one = Constant<value = double[1, 1, 1, 1] {1}>()\nb = DeformConv(image, one, a)",
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sample_that_lies_on_a_pixel_has_a_slope(opgraph, rng, name):
    on_pixels = np.zeros((1, 2, 5, 5)) if name == "deformed" else rng.integers(-2, 2, (1, 3, 3, 2))
    a, image = on_pixels / 2, rng.standard_normal((1, 1, 5, 5))
    text = f"""<ir_version: 10, opset_import: ["" : 22]>
    g (double{list(a.shape)} a, double[1, 1, 5, 5] image) => (double[1, 1, ?, ?] b) {{
      {SAMPLERS[name]}
    }}"""
    onnx.save(onnx.parser.parse_model(text), opgraph.folder / "m.onnx")
    source = f"""import "m.onnx" as m
    graph g(a: f64{list(a.shape)}, image: f64[1, 1, 5, 5]) -> (y, slope) {{
      y = sum(m(a, image) ** 2)
      slope = grad(y, a)
    }}"""
    step = rng.random(a.shape) * 1e-7
    calls = [Call("g", {"a": point, "image": image}) for point in (a, a + step)]
    here, there = opgraph.build(source).run(calls)
    np.testing.assert_allclose((here["slope"] * step).sum(), there["y"] - here["y"], 1e-4)


def test_the_curve_of_an_imported_log_softmax_at_a_tie(opgraph):
    text = """<ir_version: 10, opset_import: ["" : 21]>
    g (double[B, 4] a) => (double[B, 4] b) { b = LogSoftmax(a) }"""
    onnx.save(onnx.parser.parse_model(text), opgraph.folder / "m.onnx")
    tied = "t = x - stop_gradient(x)\ny = m(t) - log_softmax(t)"
    source = f"""import "m.onnx" as m
    graph g(x: f64[1, 4]) -> (curve) {{ {tied}; curve = grad(grad(y[0, 0], x)[0, 1], x) }}"""
    [result] = opgraph.build(source).run([Call("g", {"x": np.ones((1, 4))})])
    np.testing.assert_allclose(result["curve"], 0, atol=1e-15)


def test_every_op_has_a_case(opgraph):
    ops = set(re.findall(r"(?m)^\| `(\w+)\(", opgraph("ops", "--markdown").stdout))
    tried = set(re.findall(r"(\w+)\(", " ".join(CASES)))
    assert not ops - tried - set(WITHOUT_SLOPE.split()) - set(ELSEWHERE.split())


@pytest.mark.portable
@pytest.mark.parametrize("name", PROGRAMS)
def test_loops_and_branches(opgraph, name):
    check_slopes(opgraph, [PROGRAMS[name]])


@pytest.mark.portable
def test_kinks_ties_and_extremes(opgraph):
    """The slopes that PyTorch gives."""
    cases = {
        "relu(x) + abs(x)": ([0, 1], [0, 2]),
        "clip(x, 0, 1)": ([0, 1, 2], [1, 1, 0]),
        "clip(x, [0, 3], [2, 4]) + hardtanh(x, [0, 0], 9)": ([1, 2], [2, 1]),
        "hardtanh(x) + relu6(x)": ([-1, 1, 6], [0, 1, 0]),
        "maximum(x, 1)": ([0, 1, 2], [0, 0.5, 1]),
        "max(x)": ([1, 2, 2], [0, 0.5, 0.5]),
        "max_pool(x[None, None], 2)": ([1, 1, 0, 2], [1, 0, 0, 1]),
        "max_pool(x[None, None], 3, 2, 1)": ([-np.inf, -np.inf, 1], [1, 0, 1]),
        "prod(x)": ([0, 2, 3], [6, 0, 0]),
        "x ** 2.5 + pow(x, 0)": ([0, 1], [0, 2.5]),
        "logit(x)": ([0.5], [4]),
        "softplus(x) + elu(x)": ([-1000, 1000], [0, 2]),
        "logsumexp(x)": ([-1000, 1000, 1000], [0, 0.5, 0.5]),
        "softmax(x)[1] + log_softmax(x)[0]": ([-1000, 1000], [1, -1]),
        "sqrt(sum(x * x)) + std(x)": ([0, 0], [0, 0]),
        "attention(x[:, None], x[:, None], x[:, None], x < 0)": ([1, 2], [0, 0]),
        "x * stop_gradient(x)": ([3], [3]),
        "cast(cast(x, f16) * 2, f32) + cast(cast(x, i32), f32)": ([3], [2]),
        "custom_gradient(rint(x), [x, 2], scaled) + x": ([0.3], [3]),
        "ones_like(x)": ([1], [0]),
    }
    source = "fn scaled(g, y, x, factor) { return g * factor, None }\n" + "".join(
        f"graph g{i}(x: f32[N]) -> (dx) {{ dx = grad({y}, x, 1) }}\n" for i, y in enumerate(cases)
    )
    calls = [Call(f"g{i}", {"x": f32(x)}) for i, (x, _) in enumerate(cases.values())]
    for (y, (_, want)), got in zip(cases.items(), opgraph.build(source).run(calls)):
        np.testing.assert_allclose(got["dx"], want, atol=1e-6, err_msg=y)


def test_dropout_has_one_mask(opgraph):
    source = """graph g(x: f32[N, 50]) -> (y, dx) {
      y = x
      for t in range(N) { y = dropout(y, 0.2) }
      dx = grad(sum(y), x)
    }"""
    (got,) = opgraph.build(source).run([Call("g", {"x": np.ones((3, 50), np.float32)})])
    assert 0 < np.count_nonzero(got["y"]) < 150
    np.testing.assert_allclose(got["dx"], got["y"], 1e-6)


@pytest.mark.parametrize("body", [PROGRAMS["recurrence"], "y = attention(x, x, x)"])
def test_memory_grows_with_the_length(opgraph, body):
    source = f"graph g(x: f32[N, 8]) -> (dx) {{ {body}\ndx = grad(sum(y * y), x) }}"
    function = ctypes.CDLL(str(opgraph.build(source).path)).t_g_workspace
    needed = ctypes.c_size_t()
    assert function(None, ctypes.c_int64(100000), None, ctypes.byref(needed)) == 0
    assert 0 < needed.value < 100000 * 128 * 4 * 6


def test_a_dump_compiles_again(opgraph):
    source = f"graph g(x: f64[N, 4]) -> (dx) {{ {PROGRAMS['nested']}\ndx = grad(sum(y), x) }}"
    call = Call("g", {"x": np.linspace(0, 1, 12).reshape(3, 4)})
    dumps = [opgraph.dump(source, "--after", name) for name in ("infer", "fold")]
    first, *others = (opgraph.build(text).run([call])[0]["dx"] for text in (source, *dumps))
    assert "grad(" not in dumps[0] and all(np.allclose(first, other) for other in others)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "y = x\nwhile sum(y) < 9 { y *= 2 }\ndx = grad(sum(y), x)",
            ":2:7: error: grad cannot go through a `while`",
        ),
        (
            "y = x\nfor t in range(N) { y = concat([y, x]) }\ndx = grad(sum(y), x)",
            "changes the extents",
        ),
        ("dx = grad(sum(bitcast(bitcast(x, i32) + 1, f32)), x)", "through a bitcast"),
        ("dx = x\nfor t in range(N) { dx = grad(sum(dx * x), x) }", "the earlier trips"),
        ("dx = x\nfor t in range(N) { dx, _ = grad(sum(dx), [dx, x]) }", "the earlier trips"),
        ("dx = grad(x, x)", "grad needs a 0-D value, but got f32[N]"),
        ("dx = grad(sum(x), N)", "'x' of grad must be a tensor of floats"),
        ("dx = grad(sum(custom_gradient(x, [x, x], minimum)), x)", "at most 2 arguments"),
    ],
)
def test_refusals(opgraph, body, message):
    process = opgraph("check", opgraph.file(f"graph g(x: f32[N]) -> (dx) {{ {body} }}"), status=1)
    assert message in process.stderr


def test_constants_are_no_barrier(opgraph):
    cases = [
        Case("y = grad(sum(linspace(0, x, 3)), x)", {"x": f32(2)}, f32(1.5)),
        Case("y = grad(sum(arange(x, 5.0)), x)", {"x": f32(2)}, f32(3)),
        Case("y = grad(sqrt(2 * sum(x * x)), x)", {"x": f32([0, 0])}, f32([0, 0])),
    ]
    check(opgraph, cases)


def test_slopes_at_awkward_points(opgraph):
    def case(body, wanted, **inputs):
        return Case(body, inputs, wanted, same_bits=False, dynamic=False)

    many, zero = np.zeros(1000, np.int64), array([0, 0], "f32")
    cases = [
        case("y = grad(sum(w[i]), w)", array([1000, 0], "bf16"), w=array([1, 2], "bf16"), i=many),
        case("y = grad(sum(x % 2.0), x)", array([1] * 4, "f32"), x=array([0, 1, -2, 3], "f32")),
        case(
            "y = grad(sum(x % b), b)", array(-2, "f32"), x=array([4, 1], "f32"), b=array(2, "f32")
        ),
        case(
            "y = grad(grad(pow(a, b), a), b)",
            array(0.25, "f64"),
            a=array(4, "f64"),
            b=array(0, "f64"),
        ),
        case(
            "s = 0.0; for t in range(n) { s += sum(cast(w[i], f32)) }; y = grad(s, w)",
            array([1000, 0], "bf16"),
            w=array([1, 2], "bf16"),
            i=many,
            n=array(1, "i64"),
        ),
        case(
            "y = grad(sum(x % b[:n][:1]), b)",
            f32([-5, 0]),
            x=f32([5, 7, 1]),
            b=f32([2, 3]),
            n=array(2, "i64"),
        ),
        case("y = grad(sqrt(x @ x), x)", zero, x=zero),
        case("y = abs(grad(sum(reciprocal_no_nan(x)), x))", zero, x=zero),
        case(
            "y = grad(sum(attention(q, zeros([3, 2]), ones([3, 2]), mask=zeros([2, 3]))), q) + 0",
            zero[None],
            q=zero[None],
        ),
    ]
    check(opgraph, cases, ["optimised", "evaluator"])


def test_a_branch_that_is_decided_only_on_the_way_back(opgraph):
    source = """graph g(x: f32[N]) -> (y) {
      s = x
      for t in range(N) {
        h = cumsum(s, 0)
        g = h
        g[0:1] = 5.0
        if t < N { s = sin(h * g) } else { s = g }
      }
      y = grad(sum(s), x)
    }"""
    calls = [Call("g", {"x": f32([0.1, 0.2])})]
    [got], [wanted] = opgraph.build(source).run(calls), opgraph.evaluate(source, calls)
    np.testing.assert_allclose(got["y"], wanted["y"], rtol=1e-5)


def test_a_mistake_in_a_rule_is_reported_from_inside_a_branch(opgraph):
    source = """fn bad(g, y, x) { return g + tensor([1.0, 2.0])[70000000] }
    graph g(x: f32[4], n: i64[]) -> (y) {
      s = x
      if n > 0 { s = custom_gradient(x * 2, x, bad) }
      y = grad(sum(s * s), x)
    }"""
    assert "out of range" in opgraph("check", opgraph.file(source), status=1).stderr


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_a_trip_that_looks_up_one_row_adds_to_that_alone(opgraph, dtype):
    source = f"""graph g(w: {dtype}[2000, 128], ids: i64[T]) -> (y) {{
      s = 0.0
      for t in range(T) {{ s = s * 0.5 + sum(cast(w[ids[t]], f32)) }}
      y = grad(s, w)
    }}"""
    lines = opgraph.dump(source, "--after", "fuse").splitlines()
    in_loops = [line for line in lines if line.startswith(" ") and "kernel " in line]
    assert in_loops and not any("2000" in line or "256000" in line for line in in_loops)
