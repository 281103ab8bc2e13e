"""3x3 convolutions by Winograd's algorithm, and layers that write into the next one's padding."""

import itertools
import re

import numpy as np
import pytest
from harness import Call

LAYERS = """
graph g(x: f32[N, 32, H, W]) -> (y) {
  h = relu(conv(x, load("a.npy"), load("bias.npy"), padding=[[0, 1], [2, 1]]))
  h = conv(h, load("b.npy"), padding=1)
  h = max_pool(conv(h, load("c.npy"), padding=1) * 2, 2, 1, 1)
  y = conv(h, load("c.npy")[:, :8], padding=1)
}"""


@pytest.fixture
def layers(opgraph, rng):
    shapes = {"a": (40, 32, 3, 3), "bias": (40,), "b": (32, 40, 3, 3), "c": (8, 32, 3, 3)}
    for name, shape in shapes.items():
        np.save(opgraph.folder / f"{name}.npy", rng.standard_normal(shape, "f"))
    return LAYERS


@pytest.mark.portable
def test_every_size_agrees_with_the_plain_sums(opgraph, layers, rng):
    sizes = [(1, h, w) for h, w in itertools.product([2, 5, 6], [1, 3, 4, 13])] + [
        (0, 4, 4),
        (3, 9, 8),
    ]
    calls = [Call("g", {"x": rng.standard_normal((n, 32, h, w), "f")}) for n, h, w in sizes]
    fast, plain = (opgraph.build(layers, *flags).run(calls) for flags in ([], ["-O0"]))
    for got, wanted in zip(fast, plain):
        scale = np.abs(wanted["y"]).max(initial=0)
        np.testing.assert_allclose(got["y"], wanted["y"], atol=2e-5 * scale)


def test_which_layers_get_it(opgraph, layers):
    def tiles(*flags):
        explained = opgraph("explain", opgraph.file(layers), *flags).stdout
        return re.findall(r"Winograd's F\((\w+)", explained)

    assert tiles() == ["4x4", "4x4"] and tiles("--set", "H=9") == ["2x2", "2x2"]
    assert tiles("-O0") == tiles("--set", "H=7") == tiles("--quantize", "int8") == []


@pytest.mark.portable
def test_many_channels_take_the_smaller_tiles(opgraph, rng):
    np.save(opgraph.folder / "w.npy", w := rng.standard_normal((136, 130, 3, 3), "f"))
    source = 'graph g(x: f32[1, 130, H, 9]) -> (y) { y = conv(x, load("w.npy")) }'
    x = rng.standard_normal((1, 130, 6, 9), "f")
    windows = np.lib.stride_tricks.sliding_window_view(x.astype("d"), (3, 3), (2, 3))
    wanted = np.einsum("nchwij,mcij->nmhw", windows, w)
    (got,) = opgraph.build(source).run([Call("g", {"x": x})])
    np.testing.assert_allclose(got["y"], wanted, atol=3e-6 * np.abs(wanted).max())


def test_an_infinity_spoils_only_the_tiles_that_read_it(opgraph, layers, rng):
    source = 'graph g(x: f32[1, 32, 18, 18]) -> (y) { y = conv(x, load("a.npy")) }'
    x = rng.standard_normal((1, 32, 18, 18), "f")
    x[0, 0, 6, 7] = np.inf
    (result,) = opgraph.build(source).run([Call("g", {"x": x})])
    spoilt = ~np.isfinite(result["y"][0])
    assert spoilt[:, 4:7, 5:8].all()
    spoilt[:, 4:8, 4:8] = False
    assert not spoilt.any()


def test_the_most_channels_for_large_tiles_and_their_shared_transforms(opgraph, rng):
    np.save(opgraph.folder / "w.npy", rng.standard_normal((128, 128, 3, 3), "f"))
    source = 'graph g(x: f32[1, 128, 20, 20]) -> (y) { y = conv(x, load("w.npy"), padding=1) }'
    assert "Winograd's F(4x4" in opgraph("explain", opgraph.file(source)).stdout
    assert opgraph.kernel_count(source, "--target", "x86-64-v3") <= 6
