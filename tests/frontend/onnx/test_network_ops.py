"""The language's own spellings of the network ops, which models reach under ONNX's."""

import numpy as np
import pytest
from harness import Case, Fails, check, f32, i32, i64

pytestmark = pytest.mark.portable


def test_convolutions_and_pools(opgraph):
    line = {"x": f32([[[1, 2, 3, 4, 5]]])}
    taps = {**line, "w": f32([[[1, 10]]])}
    cases = [
        ("conv(x, w)", taps, [21, 32, 43, 54]),
        ("conv(x, w, [0.5], stride=2, padding=1)", taps, [10.5, 32.5, 54.5]),
        ("conv(x, w, padding=[[0, 2]], dilation=2)", taps, [31, 42, 53, 4, 5]),
        ('conv(x, w, padding="same_lower")', taps, [10, 21, 32, 43, 54]),
        ("conv_transpose(x, w, stride=2, padding=[[1, 4]])", taps, [10, 2, 20, 3, 30]),
        ("max_pool(-x, 2)", line, [-1, -3]),
        ("max_pool(-x, 2, ceil_mode=true)", line, [-1, -3, -5]),
        ("avg_pool(x, 2, padding=1)", line, [0.5, 2.5, 4.5]),
        ("avg_pool(x, 2, padding=1, count_padding=false)", line, [1, 2.5, 4.5]),
    ]
    check(opgraph, [Case(f"y = {call}", inputs, f32([[want]])) for call, inputs, want in cases])


def test_top_k_orders_every_value(opgraph):
    x = f32([0.0, np.nan, -0.0, -np.inf, 2, -1, 2])
    extremes = i64([-(2**63), 2**63 - 1, 0])
    check(
        opgraph,
        [
            Case("_, y = top_k(x, 7)", {"x": x}, i64([1, 4, 6, 0, 2, 5, 3])),
            Case("y, _ = top_k(x, k, largest=false)", {"x": x, "k": i64(2)}, f32([-np.inf, -1])),
            Case("_, y = top_k(x, 3)", {"x": extremes}, i64([1, 2, 0])),
            Case("_, y = top_k(x, 0)", {"x": x}, i64([])),
        ],
    )


def test_einsum_follows_numpy(opgraph, rng):
    extents = dict(zip("ijkb.", (2, 3, 4, 5, 2)))
    cases = []
    for equation in [
        "ij,jk",
        "bij,bjk->kib",
        "iji->j",
        "i,j,k",
        "...j,kj->...",
        "ii,ij,jk->",
        "Bj",
    ]:
        terms = equation.split("->")[0].replace("...", ".").split(",")
        xs = {
            f"x{n}": i32(rng.integers(-9, 9, [extents[c.lower()] for c in term]))
            for n, term in enumerate(terms)
        }
        want = i32(np.einsum(equation, *xs.values()))
        cases.append(Case(f'y = einsum("{equation}", {", ".join(xs)})', xs, want))
    check(opgraph, cases)


def test_attention_is_causal(opgraph):
    inputs = {"q": np.zeros((3, 2), np.float32), "v": f32([[2], [4], [0]])}
    masked = "y = attention(q, q, v, mask=tensor([true, true, false]))"
    check(
        opgraph,
        [
            Case("y = attention(q, q, v, causal=true)[:2]", inputs, f32([[2], [3]])),
            Case(masked, inputs, f32([[3], [3], [3]])),
        ],
    )


def test_mistakes(opgraph):
    inputs = {"x": np.zeros((1, 4, 3), np.float32), "w": np.zeros((2, 3, 2), np.float32)}
    mistakes = {
        "conv(x, w)": "4 channels",
        "conv(x, x, stride=0)": "stride",
        "conv(x, x, stride=[1, 1])": "1 spatial",
        "conv(x, x, padding=-1)": "negative",
        'conv(x, x, padding="full")': "same_lower",
        "max_pool(x, 4)": "4",
        'einsum("ij", x)': "rank 3",
        'einsum("ijk->l", x)': "output",
        "take_along_axis(reshape(arange(12), [4, 3]), tensor([[3]]))": "3",
        "top_k(x, 4)[0]": "4",
    }
    check(opgraph, [Case(f"y = {call}", inputs, Fails(text)) for call, text in mistakes.items()])
