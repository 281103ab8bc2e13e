"""The tiled matrix product: every edge of a tile, a block and a pass, and every way of packing."""

import itertools

import numpy as np
import pytest
from harness import Call, Case, array, check

pytestmark = pytest.mark.portable


def halves(rng, shape, dtype="f32"):
    """Values whose sums of products do not depend on their order."""
    return array(rng.integers(-4, 5, shape) / 2, dtype)


def test_every_edge(opgraph, rng):
    library = opgraph.build("graph g(a: f32[M, K], b: f32[K, N]) -> (y) { y = a @ b + 0 }")
    shapes = list(itertools.product([1, 2, 3, 4, 5, 6, 7, 49], [0, 1, 7], [1, 15, 16, 17, 65, 130]))
    shapes += [(193, 3, 70), (400, 2, 16), (7, 2700, 33)]
    pairs = [(halves(rng, (m, k)), halves(rng, (k, n))) for m, k, n in shapes]
    results = library.run([Call("g", {"a": a, "b": b}) for a, b in pairs])
    for shape, (a, b), result in zip(shapes, pairs, results):
        np.testing.assert_array_equal(result["y"], a @ b, err_msg=str(shape))


def test_threads_change_no_bits(opgraph, rng):
    library = opgraph.build("graph g(a: f32[M, K], b: f32[K, N]) -> (y) { y = a @ b }")
    for m, k, n in [(101, 300, 150), (1, 3000, 40)]:
        inputs = {"a": rng.standard_normal((m, k), "f"), "b": rng.standard_normal((k, n), "f")}
        one, three = library.run([Call("g", inputs, threads=count) for count in (1, 3)])
        assert one["y"].tobytes() == three["y"].tobytes()


def test_right_factors(opgraph, rng):
    a, b = halves(rng, (2, 9, 24)), halves(rng, (2, 37, 24))
    narrow, wide = halves(rng, (24, 64)), halves(rng, (24, 40), "f16")
    np.save(opgraph.folder / "batched.npy", b)
    np.save(opgraph.folder / "half.npy", wide)
    turned = a @ b.transpose(0, 2, 1)
    ramp = np.arange(24 * 20, dtype="f").reshape(24, 20)
    cases = [
        ("a @ transpose(b, [0, 2, 1])", {"b": b}, turned),
        ('a @ transpose(load("batched.npy"), [0, 2, 1])', {}, turned),
        ('a @ cast(load("half.npy"), f32)', {}, a @ wide.astype("f")),
        ("a @ cast(b, f32)", {"b": wide}, a @ wide.astype("f")),
        ("a @ b", {"b": narrow}, a @ narrow),
        ("a @ b[::-1, ::-3]", {"b": narrow}, a @ narrow[::-1, ::-3]),
        ("a @ reshape(cast(arange(480), f32), [24, 20])", {}, a @ ramp),
        ("a[0] @ transpose(a[0])", {}, a[0] @ a[0].T),
    ]
    check(
        opgraph,
        [
            Case(f"y = {text} + 0", {"a": a, **more}, wanted + 0, dynamic=dynamic)
            for text, more, wanted in cases
            for dynamic in (False, True)
        ],
        modes=["optimised"],
    )


def test_product_into_its_own_factor(opgraph, rng):
    x, w = halves(rng, (20, 20)), halves(rng, (20, 20))
    check(opgraph, [Case("x = x @ w + x + 0", {"x": x, "w": w}, {"x": x @ w + x + 0})])


@pytest.mark.parametrize("turn", [".T", ""])
def test_a_weight_that_is_gathered_too_is_stored_once(opgraph, rng, turn):
    np.save(opgraph.folder / "w.npy", w := halves(rng, (700, 700)))
    source = f"""graph g(i: i64[N]) -> (y) {{
      w = load("w.npy")
      y = abs(gather(w, i, 0) - 0.5) @ w{turn}
    }}"""
    built, picks = opgraph.build(source), np.array([699, 0, 64, -3])
    (result,) = built.run([Call("g", {"i": picks})])
    np.testing.assert_array_equal(result["y"], abs(w[picks] - 0.5) @ (w.T if turn else w))
    assert built.path.stat().st_size < 1.2 * w.nbytes


def test_an_infinity_is_not_multiplied_by_padding(opgraph):
    def case(depth, dynamic):
        x = np.ones((20, depth))
        x[:, -2] = np.inf
        inputs = {"x": array(x, "bf16"), "w": array(np.ones((depth, 8)), "bf16")}
        return Case("y = x @ w", inputs, array(np.full((20, 8), np.inf), "bf16"), dynamic=dynamic)

    check(opgraph, [case(depth, dynamic) for depth in (3, 4, 33) for dynamic in (False, True)])


@pytest.mark.parametrize("depth", [0, 1])
def test_a_sum_of_at_most_one_term_is_packed(opgraph, rng, depth):
    source = "graph g(x: f32[K, M], w: f32[N, K]) -> (y) { require(K < 2); y = x.T @ w.T }"
    x, w = rng.standard_normal((depth, 9), "f"), rng.standard_normal((37, depth), "f")
    [result] = opgraph.build(source).run([Call("g", {"x": x, "w": w})])
    np.testing.assert_array_equal(result["y"], x.T @ w.T)
