"""The suite of single ONNX ops, with the shapes and attributes that real models give them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..harness.ours import bind, build
from ..harness.race import Arena
from ..harness.records import OURS, Case, Options, Table, race_table
from .models import PEER, open_session

IMAGE, SMALL_IMAGE, TOKENS = (1, 64, 80, 80), (1, 256, 20, 20), (4, 128, 384)
SOUND = (1, 128, 4096)
AS_PYTORCH = 'nearest_mode = "floor", coordinate_transformation_mode = "asymmetric"'


def pool(size: int, stride: int) -> str:
    return (
        f"kernel_shape = [{size}, {size}], strides = [{stride}, {stride}], pads = {[size // 2] * 4}"
    )


# The shape of x, and a node that reads it. A name that begins with w is a random weight, and has
# its shape after the w; the other constants are in CONSTANTS.
OPERATORS: dict[str, tuple[tuple[int, ...], str]] = {
    "max_pool_3": (IMAGE, f"MaxPool<{pool(3, 2)}>(x)"),
    **{f"max_pool_{n}": (SMALL_IMAGE, f"MaxPool<{pool(n, 1)}>(x)") for n in (5, 9, 13)},
    "average_pool_3": (IMAGE, f"AveragePool<{pool(3, 1)}>(x)"),
    "global_pool": (IMAGE, "GlobalAveragePool(x)"),
    "resize_nearest": (
        IMAGE,
        f'Resize<{AS_PYTORCH}>(x, "", twice)',
    ),
    "resize_centred": (IMAGE, 'Resize<mode = "nearest">(x, "", twice)'),
    "resize_linear": (IMAGE, 'Resize<mode = "linear">(x, "", twice)'),
    **{
        f"pad_{m}": (IMAGE, f'Pad<mode = "{m}">(x, border)')
        for m in ("constant", "edge", "reflect")
    },
    "depth_to_space": (IMAGE, "DepthToSpace<blocksize = 2>(x)"),
    "space_to_depth": (IMAGE, "SpaceToDepth<blocksize = 2>(x)"),
    "channels_last": (IMAGE, "Transpose<perm = [0, 2, 3, 1]>(x)"),
    "concat": (IMAGE, "Concat<axis = 1>(x, x)"),
    "instance_norm": (IMAGE, "InstanceNormalization(x, w64, w64)"),
    "prelu": (IMAGE, "PRelu(x, w64_1_1)"),
    "softmax_channels": (IMAGE, "Softmax<axis = 1>(x)"),
    "argmax_channels": (IMAGE, "ArgMax<axis = 1>(x)"),
    "conv_first": ((1, 3, 320, 320), f"Conv<{pool(3, 2)}>(x, w16_3_3_3)"),
    "conv_narrow": ((1, 16, 160, 160), f"Conv<{pool(3, 1)}>(x, w16_16_3_3)"),
    "conv_3x3": (IMAGE, f"Conv<{pool(3, 1)}>(x, w64_64_3_3)"),
    "conv_1x1": (IMAGE, "Conv(x, w128_64_1_1)"),
    "conv_dilated": (IMAGE, "Conv<dilations = [2, 2]>(x, w64_64_3_3)"),
    "conv_grouped": (IMAGE, "Conv<group = 8>(x, w64_8_3_3)"),
    "conv_depthwise": (IMAGE, f"Conv<group = 64, {pool(5, 1)}>(x, w64_1_5_5)"),
    "conv_to_one": (IMAGE, f"Conv<{pool(3, 1)}>(x, w1_64_3_3)"),
    "conv_transposed": (IMAGE, "ConvTranspose<strides = [2, 2]>(x, w64_32_2_2)"),
    "conv_1d": (SOUND, "Conv<dilations = [3]>(x, w128_128_7)"),
    "conv_1d_transposed": (SOUND, "ConvTranspose<strides = [4], pads = [2, 2]>(x, w128_64_8)"),
    "layer_norm": (TOKENS, "LayerNormalization(x, w384, w384)"),
    "softmax": (TOKENS, "Softmax(x)"),
    "gelu": (TOKENS, "Gelu(x)"),
    "cumsum": (TOKENS, "CumSum(x, one)"),
    "mean_of_tokens": (TOKENS, "ReduceMean<keepdims = 0>(x, second)"),
    "top_k": (TOKENS, "TopK(x, ten)"),
}
CONSTANTS = {
    "twice": np.array([1, 1, 2, 2], np.float32),
    "border": np.array([0, 0, 3, 3, 0, 0, 3, 3]),
    "one": np.array(1),
    "second": np.array([1]),
    "ten": np.array([10]),
}


def save_model(name: str, options: Options) -> Any:
    """Every extent of x but the channels, or the last of three, is a run-time size."""
    import onnx

    shape, node = OPERATORS[name]
    fixed = 2 if shape == TOKENS else 1
    extents = ", ".join(str(n) if axis == fixed else f"n{axis}" for axis, n in enumerate(shape))
    outputs = "y, rest" if node.startswith("TopK") else "y"
    head = '<ir_version: 10, opset_import: ["" : 21]>'
    model = onnx.parser.parse_model(f"{head} g (float[{extents}] x) => () {{ {outputs} = {node} }}")
    model.graph.output.append(onnx.ValueInfoProto(name="y"))
    rng = np.random.default_rng(0)
    for given in set(model.graph.node[0].input[1:]) - {"", "x"}:
        is_weight = given.startswith("w")
        sizes = [int(n) for n in given[1:].split("_")] if is_weight else []
        value = rng.standard_normal(sizes, np.float32) if is_weight else CONSTANTS[given]
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, given))
    path = options.scratch / f"{name}.onnx"
    onnx.save(model, path)
    return path, tuple(n for axis, n in enumerate(shape) if axis != fixed)


def make_inputs(case: Case) -> list[np.ndarray]:
    return [np.random.default_rng(0).standard_normal(OPERATORS[case.name][0], np.float32)]


def ours(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    y = np.empty(*case.details["output"])
    call = bind(
        case.details["library"], case.name, case.details["sizes"], [*inputs, y], options.threads
    )
    return lambda: call() or y


def theirs(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    session, y = (
        open_session(case.details["model"], options.threads),
        np.empty(*case.details["output"]),
    )
    binding = session.io_binding()
    binding.bind_cpu_input("x", inputs[0])
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    return lambda: session.run_with_iobinding(binding) or y


def run(options: Options) -> list[Table]:
    factories = {OURS: f"{__name__}:ours", PEER: f"{__name__}:theirs"}
    rows = []
    with Arena(options) as arena:
        for name in filter(options.wants, OPERATORS):
            model, sizes = save_model(name, options)
            shape = OPERATORS[name][0]
            (y,) = open_session(model, 1).run(None, {"x": np.zeros(shape, np.float32)})
            details = {"model": model, "library": build(options, model), "sizes": sizes}
            details["output"] = y.shape, y.dtype
            case = Case(name, "x".join(map(str, shape)), f"{__name__}:make_inputs", details=details)
            rows.append(arena.race(case, factories))
    return [race_table("Single ONNX ops", rows)] if rows else []
