"""Every elementwise op in every dtype, against NumPy, and the rules about rounding."""

import itertools

import numpy as np
import pytest
from harness import ALL, FLOATS, INTEGERS, Case, array, cast, check, f32, f64, i32, i64, samples
from harness.reference import OPS
from harness.values import SIGNED, specials
from numpy import inf, nan

pytestmark = pytest.mark.portable


def operands(rng, dtype, arity):
    """Every special value, or pair of them, and then ordinary ones."""
    grid = [axis.ravel() for axis in np.meshgrid(*[specials(dtype)] * min(arity, 2))]
    grid += [rng.permutation(grid[0])] * (arity - len(grid))
    return {
        name: np.concatenate([edge, samples(rng, dtype, 77, special=0)])
        for name, edge in zip("abc", grid)
    }


@pytest.mark.parametrize("dtype", ALL)
def test_every_op(opgraph, rng, dtype):
    cases = []
    for op in OPS.values():
        if dtype in op.dtypes:
            inputs = operands(rng, dtype, op.arity)
            if op.activation:  # their formulas give 0 * inf there; the next test has the limits
                inputs["a"] = inputs["a"][inputs["a"] != -inf]
            body = f"y = {op.template.format(*inputs)}"
            cases.append(Case(body, inputs, op(*inputs.values()), op.close(inputs["a"])))
    check(opgraph, cases)


def test_activations_agree_with_themselves_at_infinity(opgraph):
    x = f32([-inf, inf])

    def keeps_infinity(y):
        assert y[1] == inf

    names = ("silu", "mish", "gelu", "gelu_tanh", "hardswish")
    check(opgraph, [Case(f"y = {name}(x)", {"x": x}, keeps_infinity) for name in names])


def test_every_cast(opgraph, rng):
    # Each dtype's limits and their neighbours, and values that two roundings would get wrong.
    powers = [2**k + step for k in (7, 8, 11, 15, 16, 24, 31, 32, 53, 62) for step in (-1, 0, 1)]
    ties = [2**62 + 2**54 + 1, 2**62 + 2**38 + 1, 2**30 + 2**22 + 1, 65519, 65520, 2**63 - 1]
    whole = i64([*powers, *ties, *(-n for n in powers + ties)])
    fractions = [0.999, -0.999, 127.5, -128.5, 255.9, 2.0**63, 2.0**64, -(2.0**63), 3e-8, 6e-8]
    fractions += [1 + 2.0**-11 + 2.0**-40, 1 + 2.0**-8 + 2.0**-40, 2.0**-25 + 2.0**-60, 1e-40]
    cases = []
    for source in ALL:
        parts = [specials(source), samples(rng, source, 40), cast(whole, source)]
        x = np.concatenate([*parts, cast(f64(fractions), source)])
        body = "\n".join(f"to_{target} = cast(x, {target})" for target in ALL)
        cases.append(Case(body, {"x": x}, {f"to_{target}": cast(x, target) for target in ALL}))
    check(opgraph, cases)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_narrow_floats_compute_in_f32_and_round_once(opgraph, rng, dtype):
    def all_true(y):
        assert y.all(), f"at {np.flatnonzero(~y)[:5]}"

    x = samples(rng, dtype, 1500, special=0.02)
    calls = [op.template for op in OPS.values() if op.ulps and op.arity == 1 and op.ulps != 4]
    calls += ["rsqrt({0})", "leaky_relu({0}, 0.375)", "add({0}, {0}, {0}, {0}, {0}, {0}, {0})"]
    body = "p = {}\nq = cast({}, {})\ny = (p == q) | (isnan(p) & isnan(q))"
    check(
        opgraph,
        [
            Case(
                body.format(call.format("x"), call.format("cast(x, f32)"), dtype),
                {"x": x},
                all_true,
            )
            for call in calls
        ],
        modes=["evaluator", "optimised"],
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_each_op_rounds_as_written(opgraph, rng, dtype):
    a, b, c = operands(rng, dtype, 3).values()

    def k(value):
        return cast(f64(value), dtype)

    programs = {
        "a * b + c": a * b + c,
        "c - a * b": c - a * b,
        "(a + b) - b": (a + b) - b,
        "a + 0.1 + 0.2": a + k(0.1) + k(0.2),
        "a * 0.1 * 10": a * k(0.1) * k(10),
        "a + (0.1 + 0.2)": a + k(0.1 + 0.2),
        "a / 3": a / k(3),
        "a / 4": a / k(4),
        "a / b / c": a / b / c,
        "a / a": a / a,
        "a - a": a - a,
        "a * 0": a * k(0),
        "a * 1": a,
        "a * -1": -a,
        "a + 0": a + k(0),
        "a + -0.0": a,
        "a - 0": a,
        "0 - a": k(0) - a,
        "-(a - b)": -(a - b),
        "0 / a": k(0) / a,
        "1 / (1 / a)": k(1) / (k(1) / a),
        "sqrt(a) * sqrt(a)": np.sqrt(a) * np.sqrt(a),
        "sqrt(a * a)": np.sqrt(a * a),
        "a ** 2": a * a,
        "a ** 3": a * a * a,
        "a ** 4": a * a * a * a,
        "a == a": a == a,
        "~(a < b)": ~(a < b),
        "where(a > b, a, b)": np.where(a > b, a, b),
        "where(a == 0, 0, a)": np.where(a == 0, k(0), a),
        "maximum(a, -inf)": a,
        "minimum(a, nan)": np.full_like(a, nan),
        "cast(cast(a, i8), {})": cast(cast(a, "i8"), dtype),
        "cast(cast(a, bf16), {})": cast(cast(a, "bf16"), dtype),
        "cast(cast(a, f32), f16)": cast(cast(a, "f32"), "f16"),
    }
    inputs = {"a": a, "b": b, "c": c}
    cases = [
        Case(
            "\n".join(f"y{i} = {text.format(dtype)}" for i, (text, _) in enumerate(group)),
            inputs,
            {f"y{i}": want for i, (_, want) in enumerate(group)},
        )
        for group in (list(programs.items())[start::5] for start in range(5))
    ]
    cases.append(Case("y = log(exp(x))", {"x": k([1000, -1000])}, k([inf, -inf])))
    cases.append(Case("y = exp(log(x))", {"x": k([-1])}, k([nan])))
    check(opgraph, cases)


def test_integers_divide_and_shift_by_constants(opgraph, rng):
    cases = []
    for dtype in INTEGERS:
        x = np.concatenate([specials(dtype), samples(rng, dtype, 60)])
        constants = [0, 1, 7, 8, 127] + [-1, -3, -128] * (dtype in SIGNED)
        for symbols in (("//", "%"), ("<<", ">>")):
            lines, wanted = [], {}
            for i, (symbol, k) in enumerate(itertools.product(symbols, constants)):
                lines.append(f"y{i} = x {symbol} {k}")
                wanted[f"y{i}"] = OPS[f"{{0}} {symbol} {{1}}"](x, array(k, dtype))
            cases.append(Case("\n".join(lines), {"x": x}, wanted))
    check(opgraph, cases)


def test_literals_convert_once(opgraph):
    x, h, n = f32([1, 2, 3]), array([1, 2], "f16"), i32([5, -5])
    check(
        opgraph,
        [
            Case("y = x * 0.1", {"x": f64([1])}, f64([0.1])),
            Case("y = x + (16777217 - 16777216)", {"x": x}, x + 1),
            Case("y = x * (1e300 / 1e299)", {"x": x}, x * 10),
            Case("y = x * (7 / 2)", {"x": x}, x * 3.5),
            Case("y = x * sqrt(2)", {"x": f64([1])}, f64([np.sqrt(2)])),
            Case("y = h * 1.00048828125001", {"h": h}, h * array(1 + 2**-10, "f16")),
            Case("y = n + 7 // -2", {"n": n}, n - 4),
            Case("y = x / x.shape[0]", {"x": x}, x / 3),
            Case("y = where(n > 0, 1, 2)", {"n": n}, i64([1, 2])),
            Case("y = where(n > 0, 1.5, 2)", {"n": n}, f32([1.5, 2])),
            Case("y = where(n > 0, h, 2.5)", {"n": n, "h": h}, array([1, 2.5], "f16")),
            Case("y = 1 + 2", {}, i64(3)),
            Case("y = 1 / 4", {}, f32(0.25)),
            Case("y = -2 ** 2 + 1 << 2 & 255 | 1", {}, i64((-(2**2) + 1 << 2) & 255 | 1)),
        ],
    )


def test_broadcasting(opgraph, rng):
    pairs = [
        ((), ()),
        ((), (9,)),
        ((1,), (9,)),
        ((5, 1), (1, 9)),
        ((5, 17), (17,)),
        ((5, 17), (5, 1)),
        ((4, 1, 3), (6, 1)),
        ((2, 3, 4, 5), (3, 1, 5)),
        ((0, 3), (1, 3)),
        ((3, 1), (0,)),
        ((2, 1, 2, 1, 2, 1, 2, 1), (3, 1, 3, 1, 3, 1, 3)),
        ((700, 3), (3,)),
    ]
    cases = []
    for (left, right), dynamic in itertools.product(pairs, (False, True)):
        a, b = samples(rng, "f32", left), samples(rng, "f32", right)
        cases.append(Case("y = a - b", {"a": a, "b": b}, a - b, dynamic=dynamic))
    check(opgraph, cases)


def test_other_spellings(opgraph, rng):
    a, b = samples(rng, "f32", 19), samples(rng, "f32", 19)
    spellings = {
        "add(a, b)": a + b,
        "sub(a, b)": a - b,
        "mul(a, b)": a * b,
        "div(a, b)": a / b,
        "negative(a)": -a,
        "equal(a, b)": a == b,
        "greater(a, b)": a > b,
        "less(a, b)": a < b,
        "add_n(a, b, a)": a + b + a,
        "add(a, b[:1], 2)": a + b[:1] + 2,
        "clip(a, -abs(b), abs(b) + 1)": np.minimum(np.maximum(a, -abs(b)), abs(b) + 1) + 0,
    }
    cases = [
        Case(f"y = {text}{' + 0' * ('clip' in text)}", {"a": a, "b": b}, want, dynamic=False)
        for text, want in spellings.items()
    ]
    many = {f"x{i}": samples(rng, "f32", 11, special=0) for i in range(130)}
    total = sum(many.values())  # left to right
    check(opgraph, [*cases, Case(f"y = add_n({', '.join(many)})", many, total)])


def test_widened_integers_are_added_wide(opgraph):
    a = np.full(37, 2**31 - 1, np.int32)
    check(opgraph, [Case("y = cast(a, i64) + cast(b, i64)", {"a": a, "b": a}, 2 * a.astype("i8"))])
