"""What people who know NumPy, PyTorch or Paddle type."""

import numpy as np
import pytest
from harness import Case, Close, Fails, array, check, f32, f64, i32, i64

pytestmark = pytest.mark.portable


def test_a_value_must_fit(opgraph):
    x = {"x": array([1, 2], "u8")}
    unfit = Fails("does not fit in")
    refused = [
        "full_like(x, 300)",
        "full_like(x, -1)",
        "full([2], 256.0, u8)",
        "full([2], nan, i32)",
        "full([2], 0x1p63, i64)",
        "full([2], 1e6, f16)",
        "constant(128, i8)",
        "tensor([1e39], f32)",
        "arange(257, dtype=u8)",
        "arange(2.0, -2.0, -1.0, dtype=u8)",
        "linspace(0, 300, 4, u8)",
        "randint_like(x, 0, 257)",
        "uniform([2], f16, 0, 1e5)",
    ]
    check(
        opgraph,
        [Case(f"y = {call}", x, unfit) for call in refused]
        + [
            Case("y = full_like(x, 255)", x, array([255, 255], "u8")),
            Case("y = full([1], 255.9, u8)", x, array([255], "u8")),
            Case("y = full([1], -inf, f16)", x, array([-np.inf], "f16")),
            Case("y = arange(254, 256, dtype=u8)", x, array([254, 255], "u8")),
            Case("y = arange(300, 300, dtype=u8)", x, array([], "u8")),
            Case("y = full([1], v, u8)", {"v": i64(255)}, array([255], "u8")),
            Case("y = full([1], v, u8)", {"v": i64(300)}, unfit),
            Case("y = full([1], v, i8)", {"v": f32(np.nan)}, unfit),
            Case("y = full([1], v, f32)", {"v": f64(1e300)}, unfit),
            Case("y = arange(v, dtype=i8)", {"v": i64(129)}, unfit),
        ],
    )


def test_a_run_time_deviation_is_checked(opgraph):
    check(
        opgraph,
        [
            Case("y = normal(0, s, [3])", {"s": f32(-1)}, Fails("negative std")),
            Case("y = normal(0, s)", {"s": f32([1, -1])}, Fails("negative std")),
            Case("y = normal(2, s, [3])", {"s": f32(0)}, f32([2, 2, 2])),
        ],
    )


def test_an_extent_of_at_most_one_stretches(opgraph):
    cases = []
    for x in (f32([[1, 2, 4], [3, 5, 9]]), np.zeros((2, 0), np.float32)):
        for body, y in [
            ("x - x[:, :1]", x - x[:, :1]),
            ("x[:, -1:] * x[:1]", x[:, -1:] * x[:1]),
            ("where(x[:, :1] > 2, x, x[:1, :1])", np.where(x[:, :1] > 2, x, x[:1, :1])),
            ("x[:, 2:3] + x[:, :1]", x[:, 2:3] + x[:, :1]),
            ("broadcast_to(x[:1], [5, x.shape[1]])", np.broadcast_to(x[:1], (5, x.shape[1]))),
        ]:
            cases.append(Case(f"y = {body}", {"x": x}, y, extents={"x": "N, M"}))
    short = {"x": f32([[1, 2]])}
    cases.append(
        Case("y = x - x[:, 2:3]", short, Fails("stretch|broadcast"), extents={"x": "N, M"})
    )
    check(opgraph, cases)


def test_familiar_spellings(opgraph):
    whole = i32([-3, 2**31 - 1])
    x = f32([-7.25, -0.5, 0, 6.5])
    check(
        opgraph,
        [Case(f"y = {op}(x)", {"x": whole}, whole) for op in ("floor", "ceil", "round", "trunc")]
        + [
            Case("y = zeros(3)", {}, f32([0, 0, 0])),
            Case("y = ones(n, i32)", {"n": i64(2)}, i32([1, 1])),
            Case("y = reshape(x[None], -1)", {"x": x}, x),
            Case("y = neg(x)", {"x": x}, -x),
            Case("y = frac(x)", {"x": x}, f32([-0.25, -0.5, 0, 0.5])),
            Case("y = relu6(x)", {"x": x}, f32([0, 0, 0, 6])),
            Case("y = swish(x) == silu(x)", {"x": x}, np.ones(4, bool)),
            Case("y = logit(x, 0.25)", {"x": x}, np.log(f32([1 / 3] * 3 + [3])), Close(ulps=4)),
        ],
    )


@pytest.mark.parametrize(("dtype", "binary", "decimal"), [(f32, 127, 10), (f64, 1023, 22)])
def test_powers_of_the_base_are_exact(opgraph, dtype, binary, decimal):
    twos, tens = np.arange(-binary - 20, binary + 1), np.arange(decimal + 1)
    check(
        opgraph,
        [
            Case("y = exp2(x)", {"x": dtype(twos)}, dtype(np.ldexp(1.0, twos))),
            Case("y = log2(x)", {"x": dtype(np.ldexp(1.0, twos))}, dtype(twos)),
            Case("y = log10(x)", {"x": dtype([float(10 ** int(n)) for n in tens])}, dtype(tens)),
        ],
    )


def test_a_query_that_sees_no_key_gives_zeros(opgraph):
    inputs = {"q": f32([[0], [0]]), "v": f32([[2], [6]]), "m": np.array([[1, 1], [0, 0]], bool)}
    check(opgraph, [Case("y = attention(q, q, v, m)", inputs, f32([[4], [0]]))])
