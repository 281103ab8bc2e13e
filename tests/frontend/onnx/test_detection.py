"""The ops that detectors use, with run-time sizes and random attributes, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from harness import f32, i64
from small_models import agree, every_result, normal

pytestmark = pytest.mark.portable


def test_non_max_suppression(opgraph, rng):
    body = """y = NonMaxSuppression(boxes, scores, most, overlap, least)
              y_centred = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, overlap)"""
    inputs = "float[B, N, 4] boxes, float[B, C, N] scores, int64[1] most"
    feeds = [
        {"boxes": rng.random((b, n, 4), "f"), "scores": normal(rng, b, c, n), "most": i64([most])}
        for b, c, n, most in [(2, 3, 40, 2**63 - 1), (1, 2, 30, 3), (1, 1, 5, 0), (2, 2, 0, 4)]
    ]
    agree(opgraph, every_result(inputs, body, overlap=f32([0.3]), least=f32([-0.5])), *feeds)


def test_roi_align(opgraph, rng):
    choices = itertools.product(["avg", "max"], ["half_pixel", "output_half_pixel"], [0, 2])
    body = "\n".join(
        f'y{i} = RoiAlign<mode = "{mode}", coordinate_transformation_mode = "{grid}", '
        f"sampling_ratio = {ratio}, output_height = 2, output_width = 3, spatial_scale = 0.5>"
        "(x, rois, images)"
        for i, (mode, grid, ratio) in enumerate(choices)
    )
    corners = f32(rng.uniform(-4, 14, (6, 2)))
    rois = np.hstack([corners, corners + f32(rng.uniform(0.2, 15, (6, 2)))])
    feed = {"x": normal(rng, 2, 3, 9, 8), "rois": rois, "images": rng.integers(0, 2, 6)}
    inputs = "float[B, C, H, W] x, float[R, 4] rois, int64[R] images"
    agree(opgraph, every_result(inputs, body), feed)


def test_deformable_convolution(opgraph, rng):
    body = """y = DeformConv<group = 2, offset_group = 2, pads = [1, 0, 1, 2], strides = [2, 1],
                             dilations = [1, 2]>(x, w, offset, b, mask)"""
    inputs = "float[B, 4, H, W] x, float[B, 24, P, Q] offset, float[B, 12, P, Q] mask"
    model = every_result(inputs, body, 22, w=normal(rng, 6, 2, 3, 2), b=normal(rng, 6))
    shapes = {"x": (2, 4, 7, 5), "offset": (2, 24, 4, 5), "mask": (2, 12, 4, 5)}
    agree(opgraph, model, {name: normal(rng, *shape) for name, shape in shapes.items()})


def test_unique_and_determinants(opgraph, rng):
    body = """y, y_first, y_inverse, y_counts = Unique<sorted = 0, axis = 1>(k)
              y_all = Unique(k)
              y_det = Det(x)"""
    singular = f32([[[0, 1], [0, 2]], [[0, 2], [3, 0]]])
    feeds = [{"k": rng.integers(0, 2, (2, 9)), "x": x} for x in (normal(rng, 3, 6, 6), singular)]
    agree(opgraph, every_result("int64[N, M] k, float[B, D, D] x", body), *feeds)
