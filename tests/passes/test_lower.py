"""The choices that `lower` makes change no answer."""

import numpy as np
import pytest
from harness import Call

PROJECTIONS = """
graph g(x: f32[B, T, 24]) -> (y, gated) {
  q, k = x @ load("q.npy") + load("bias.npy"), x @ load("k.npy").T
  y = concat([q, k, x @ load("v.npy")], -1)
  gated = relu(x @ load("gate.npy"))
}"""


@pytest.mark.portable
def test_products_of_one_input_become_one(opgraph, rng):
    shapes = {"q": (24, 40), "bias": (40,), "k": (7, 24), "v": (24, 16), "gate": (24, 16)}
    w = {name: rng.integers(-9, 9, shape).astype("f") for name, shape in shapes.items()}
    for name, value in w.items():
        np.save(opgraph.folder / f"{name}.npy", value)
    x = rng.integers(-9, 9, (2, 9, 24)).astype("f")
    (got,) = opgraph.build(PROJECTIONS).run([Call("g", {"x": x})])
    parts = [x @ w["q"] + w["bias"], x @ w["k"].T, x @ w["v"]]
    np.testing.assert_array_equal(got["y"], np.concatenate(parts, -1))
    np.testing.assert_array_equal(got["gated"], np.maximum(x @ w["gate"], 0))
    lowered = opgraph.dump(PROJECTIONS, "--after", "lower", "--target", "x86-64-v3")
    assert lowered.count("matmul(") == 2


@pytest.mark.portable
def test_planes_that_are_filtered_apart_stay_planes(opgraph, rng):
    source = """graph g(x: f32[N, 3, H, W], w: f32[3, 1, 3, 2], b: f32[3]) -> (y) {
      y = conv(x, w, b, [2, 1], [[1, 0], [2, 2]], [1, 3], 3)
    }"""
    x, w, b = (rng.integers(-9, 9, s).astype("f") for s in [(2, 3, 8, 37), (3, 1, 3, 2), (3,)])
    (got,) = opgraph.build(source).run([Call("g", {"x": x, "w": w, "b": b})])
    padded = np.pad(x, [(0, 0), (0, 0), (1, 0), (2, 2)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 4), (2, 3))[:, :, ::2, :, :, ::3]
    wanted = np.einsum("nchwij,cij->nchw", windows, w[:, 0]) + b[:, None, None]
    np.testing.assert_array_equal(got["y"], wanted)
    assert "transpose(" not in opgraph.dump(source, "--after", "lower", "--target", "x86-64-v3")


@pytest.mark.portable
@pytest.mark.parametrize("dtype", ["f32", "i8"])
def test_a_deep_product_is_summed_in_slices(opgraph, rng, dtype):
    np.save(opgraph.folder / "w.npy", w := rng.integers(-9, 9, (13002, 70), "i1"))
    right = 'cast(load("w.npy"), f32) + 0.5' if dtype == "f32" else 'cast(load("w.npy") * 9, i32)'
    left = "cast(x, f32)" if dtype == "f32" else "cast(x, i32)"
    source = f"graph g(x: u8[N, 13002]) -> (y) {{ y = {left} @ ({right}) }}"
    inputs = [rng.integers(0, 9, (n, 13002), "u1") for n in (1, 7, 230)]
    for x, got in zip(inputs, opgraph.build(source).run([Call("g", {"x": x}) for x in inputs])):
        np.testing.assert_array_equal(got["y"], x @ (w + 0.5 if dtype == "f32" else w * 9.0))


def test_weights_in_halves_are_joined_as_they_are(opgraph, rng):
    for name in "ab":
        np.save(opgraph.folder / f"{name}.npy", rng.random((64, 512)).astype("f2"))
    source = """graph g(x: f32[N, 64]) -> (y) {
      y = concat([x @ cast(load("a.npy"), f32), x @ cast(load("b.npy"), f32)])
    }"""
    assert "f16[64, 1024] = concat(" in opgraph.dump(source, "--after", "lower")


def test_a_folded_normalisation_keeps_its_name(opgraph):
    source = """graph g(x: f32[N, 1, 4]) -> (y) {
      two, plain = tensor([2.0]), conv(x, tensor([[[3.0, 1.0]]]))
      normed = batch_norm(plain, two, two, two, two)
      y = exp(normed)
    }"""
    assert "normed: f32[N, 1, 3] = conv(" in opgraph.dump(source, "--after", "batchnorm")


def test_a_weight_is_not_transposed_at_run_time(opgraph, rng):
    np.save(opgraph.folder / "w.npy", rng.random((256, 256), "f"))
    source = 'graph g(x: f32[256, 128]) -> (y) { y = load("w.npy").T @ x }'
    assert "_transpose for" not in opgraph.dump(source, "--after", "fuse")
