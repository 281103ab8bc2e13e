"""Sums do not drift, running sums do not fall, and nothing takes no time."""

import numpy as np
import pytest
from harness import Call, Case, check, f32

pytestmark = pytest.mark.portable


def run(opgraph, declarations, bodies, feeds):
    """For each feed, the result of each body."""
    source = "".join(
        f"graph g{i}({declarations}) -> (y) {{ y = {body} }}\n" for i, body in enumerate(bodies)
    )
    calls = [Call(f"g{i}", feed) for feed in feeds for i in range(len(bodies))]
    results = iter(opgraph.build(source).run(calls))
    return [[next(results)["y"] for _ in bodies] for _ in feeds]


def shapes_for(opgraph):
    long = 20_000_000 if opgraph.target == "native" else 100_000  # emulators are slow
    return [(long, 2), (long // 100, 70), (3000, 40), (2, long // 10)]


def test_every_axis_is_as_accurate_as_a_row(opgraph):
    feeds = [{"x": np.full(shape, 0.1, np.float32)} for shape in shapes_for(opgraph)]
    bodies = ["mean(x, axis=0)", "mean(x, axis=1)", "mean(x.T * 1, axis=1)", "mean(x[:, :-1])"]
    bodies += ["cumsum(x, 0)[-1] / N", "cumsum(x, 1)[:, -1] / M"]
    for results in run(opgraph, "x: f32[N, M]", bodies, feeds):
        for body, y in zip(bodies, results, strict=True):
            np.testing.assert_allclose(y, np.float32(0.1), rtol=1e-6, err_msg=body)


def test_a_long_product_does_not_drift(opgraph):
    if opgraph.target == "cuda":
        pytest.skip("cuBLAS chooses the order of a product's additions")
    x = np.full((300_001, 8), 0.1, np.float32)
    ((y,),) = run(opgraph, "x: f32[N, M]", ["(x.T * 0 + 1) @ x / N"], [{"x": x}])
    np.testing.assert_allclose(y, np.full((8, 8), np.float32(0.1)), rtol=1e-6)


@pytest.mark.parametrize("extents", ["A, 9, B, 17, C", "90, 9, 33, 17, 7", "3, 9, B, 17, 300"])
def test_a_product_over_separate_axes_does_not_drift(opgraph, rng, extents):
    if opgraph.target == "cuda":
        pytest.skip("cuBLAS chooses the order of a product's additions")
    sizes = [(90, 33, 7), (3, 21, 300), (3, 5, 300), (2, 2, 2), (3, 0, 300), (9000, 1, 2)]
    fixed = extents.split(", ")[::2]
    sizes = [s for s in sizes if all(f.isalpha() or int(f) == n for f, n in zip(fixed, s))]
    shapes = [(a, 9, b, 17, c) for a, b, c in sizes]
    feeds = [{"x": rng.integers(-3, 4, shape).astype(np.float32)} for shape in shapes]
    tenths = {"x": np.full(max(shapes, key=np.prod), 0.1, np.float32)}
    formula = "aibc,abjc->ij"
    body = f'einsum("{formula}", x[:, :, :, 0], x[:, 1])'
    *exact, (y,) = run(opgraph, f"x: f32[{extents}]", [body], [*feeds, tenths])
    for feed, (product,) in zip(feeds, exact, strict=True):
        x = feed["x"]
        np.testing.assert_array_equal(product, np.einsum(formula, x[:, :, :, 0], x[:, 1]))
    np.testing.assert_allclose(
        y, np.float32(0.1) ** 2 * np.float64(tenths["x"].size / (9 * 17)), rtol=4e-6
    )


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_a_running_sum_never_falls(opgraph, rng, dtype):
    def terms(*shape):
        """Each is near the rounding error of those before it, or is zero."""
        x = rng.random(shape) * rng.integers(0, 2, shape)
        x[0], x[:, 0] = (2.0 ** (24 if dtype == "f32" else 53),) * 2
        return x.astype(np.float32 if dtype == "f32" else np.float64)

    feeds = [{"x": terms(*shape)} for shape in [(5, 4), (37, 300), (2, 70_001), (70_001, 2)]]
    results = run(opgraph, f"x: {dtype}[N, M]", ["cumsum(x, 0)", "cumsum(x, 1)"], feeds)
    for feed, sums in zip(feeds, results, strict=True):
        for axis, y in enumerate(sums):
            rises = np.diff(y, axis=axis)
            assert rises.min() >= 0 and not rises[np.delete(feed["x"], 0, axis) == 0].any()


def test_a_running_sum_past_the_last_whole_f32(opgraph):
    def rises(y):
        assert (np.diff(y) >= 0).all() and y[-1] == y[-2]

    check(opgraph, [Case("y = cumsum(x, 0)", {"x": f32([2**24, 1, 1, 0])}, rises, same_bits=False)])


@pytest.mark.parametrize("flags", [(), ("-O0",)])
def test_an_empty_tensor_takes_no_time(opgraph, flags):
    """Any of these would outlast the harness's patience if it visited every row."""
    bodies = ["softmax(x, axis=1)", "layer_norm(x)", "cumsum(x, 1)", "sum(x.T * x.T[::-1])"]
    source = "".join(
        f"graph g{i}(x: f32[N, M]) -> (y) {{ y = {body} }}\n" for i, body in enumerate(bodies)
    )
    rows = 10**7 if flags else 10**14  # at -O0 there is room for a value for each
    rows = min(rows, 2**32 - 1) if opgraph.target == "wasm32" else rows
    x = np.empty((rows, 0), np.float32)
    results = opgraph.build(source, *flags).run(Call(f"g{i}", {"x": x}) for i in range(4))
    assert [result["y"].shape for result in results] == [x.shape] * 3 + [()]
    schedules = opgraph.dump(source, "--after", "schedule", *flags)
    assert "needed if" in schedules


def test_a_running_sum_of_constants_does_not_drift(opgraph):
    def is_near(y):
        assert abs(y - 6000) < 0.01

    check(opgraph, [Case("y = cumsum(full([60000], 0.1))[-1]", {}, is_near, same_bits=False)])


def test_the_evaluator_s_sums_of_f64_drift_little(opgraph):
    source, x = "graph g(x: f64[N]) -> (y) { y = sum(x) }", np.full(131_072, 0.1)
    [result] = opgraph.evaluate(source, [Call("g", {"x": x})])
    assert abs(result["y"] / 13107.2 - 1) < 2e-14
