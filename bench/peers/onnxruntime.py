"""ONNX Runtime, with every graph optimisation, and inputs and outputs bound beforehand."""

from __future__ import annotations

from functools import partial, partialmethod
from types import SimpleNamespace
from typing import Any, Callable

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from ..harness.records import Case, Options, Unsupported
from ..harness.worker import fastest
from ..suites.kernels import output_buffers
from . import formulas

FLAT = np.array([-1])


class Value:
    """A tensor of the graph being written. Numbers beside it take the graph's float dtype."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    def _binary(self, op: str, reflected: bool, other: Any) -> Value:
        return self.graph.op(op, *((other, self) if reflected else (self, other)))

    __add__ = partialmethod(_binary, "Add", False)
    __radd__ = partialmethod(_binary, "Add", True)
    __sub__ = partialmethod(_binary, "Sub", False)
    __mul__ = partialmethod(_binary, "Mul", False)
    __rmul__ = partialmethod(_binary, "Mul", True)
    __truediv__ = partialmethod(_binary, "Div", False)
    __rsub__ = partialmethod(_binary, "Sub", True)
    __matmul__ = partialmethod(_binary, "MatMul", False)

    def __getitem__(self, key: Any) -> Value:
        """Slices without steps, integers and None."""
        x, op, axis = self, self.graph.op, 0
        for item in key if isinstance(key, tuple) else (key,):
            if item is None:
                x = op("Unsqueeze", x, np.array([axis]))
            elif isinstance(item, int):
                x = op("Gather", x, np.array(item), axis=axis)
            elif item != slice(None):
                bounds = (item.start or 0, item.stop or 1 << 62, axis)
                x = op("Slice", x, *(np.array([bound]) for bound in bounds))
            axis += not isinstance(item, int)
        return x

    def _reduce(self, op: str, axis: int) -> Value:
        return self.graph.op(op, self, np.array([axis]), keepdims=0)

    sum = partialmethod(_reduce, "ReduceSum")
    mean = partialmethod(_reduce, "ReduceMean")

    def argmin(self, axis: int) -> Value:
        return self.graph.op("ArgMin", self, axis=axis, keepdims=0)

    @property
    def T(self) -> Value:
        return self.graph.op("Transpose", self)


class Graph:
    def __init__(self, dtype: type) -> None:
        self.dtype = dtype
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def op(self, op: str, *operands: Any, **attributes: Any) -> Value:
        name = f"v{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(op, list(map(self._name, operands)), [name], **attributes)
        )
        return Value(self, name)

    def _name(self, operand: Any) -> str:
        if isinstance(operand, Value):
            return operand.name
        x = operand if isinstance(operand, np.ndarray) else np.array(operand, self.dtype)
        self.constants.append(numpy_helper.from_array(x, f"c{len(self.constants)}"))
        return self.constants[-1].name


def functions(op: Callable[..., Any]) -> SimpleNamespace:
    """What formulas.py needs."""

    def atan2(y: Any, x: Any) -> Any:
        half_turn = op("Where", op("Less", y, 0), -np.pi, np.pi)
        return op("Atan", y / x) + op("Where", op("Less", x, 0), half_turn, 0)

    def stack(parts: list[Any], axis: int) -> Any:
        return op("Concat", *(op("Unsqueeze", x, np.array([axis])) for x in parts), axis=axis)

    def rows(x: Any, i: Any, offsets: tuple[int, ...]) -> list[Any]:
        i = op("Cast", i, to=onnx.TensorProto.INT64)
        return [op("Gather", x, i + np.array(offset)) for offset in offsets]

    named = {n.lower(): partial(op, n) for n in ("Sqrt", "Log", "Exp", "Erf", "Floor")}
    return SimpleNamespace(**named, atan2=atan2, stack=stack, rows=rows)


def definitions(case: Case, op: Callable[..., Any]) -> list[Callable[..., Any]]:
    """The ways of writing a kernel, of which the fastest is raced."""
    m, size, types = functions(op), int(case.size), onnx.TensorProto

    def normalize(x: Any, mean: Any, scale: Any) -> Any:
        return (op("Cast", x, to=types.FLOAT) / 255 - mean) * scale

    def image_to_planes(x: Any, mean: Any, scale: Any) -> Any:
        # Transposing first moves bytes, and leaves long rows for the arithmetic.
        mean, scale = (op("Reshape", v, np.array([3, 1, 1])) for v in (mean, scale))
        return normalize(op("Transpose", x, perm=[2, 0, 1]), mean, scale)

    def rotary(x: Any, c: Any, s: Any) -> Any:
        c, s = (op("Reshape", v, np.array([1, -1, 64])) for v in (c, s))
        y = op("RotaryEmbedding", op("Reshape", x, np.array([1, -1, 1024])), c, s, num_heads=8)
        return op("Reshape", y, np.array([-1, 8, 128]))

    def composite(a: Any, b: Any) -> Any:
        blend = formulas.composite(*(op("Cast", x, to=types.FLOAT) for x in (a, b)))
        return op("Cast", blend, to=types.UINT8)

    def grid_sample(uv: Any, texture: Any) -> Any:
        planes = op("Transpose", texture, perm=[2, 0, 1])[None]
        samples = op("GridSample", planes, (uv * (2 / 255) - 1)[None, None], align_corners=1)
        return op("Reshape", samples, np.array([3, -1])).T

    def histogram(x: Any) -> Any:
        bins = op("Cast", op("Clip", (x + 4) * 32, 0, 255), to=types.INT64)
        counts, ones = np.zeros(256, np.int32), np.ones(size, np.int32)
        return op("ScatterElements", counts, bins, ones, reduction="add")

    named: dict[str, Any] = {
        "add4": formulas.add4,
        "bias_gelu": lambda x, bias: op("Gelu", x + bias),
        "swiglu": lambda a, b: a * op("Sigmoid", a) * b,
        "mish_of": partial(op, "Mish"),
        "adam": partial(formulas.adam, m),
        "black_scholes": partial(formulas.black_scholes, m),
        "black_scholes64": partial(formulas.black_scholes, m),
        "normalize_u8": normalize,
        "row_softmax": partial(op, "Softmax"),
        "add_layer_norm": lambda x, r, w, b: op("LayerNormalization", x + r, w, b, epsilon=1e-5),
        "column_sum": lambda x: op("ReduceSumSquare", x, np.array([0]), keepdims=0),
        "gaussian": lambda: op("RandomNormal", shape=[int(case.size), 1024]),
        "drop": lambda x: op("Dropout", x, 0.1, np.array(True)),
        "rotary": rotary,
        "transposed": partial(op, "Transpose"),
        "image_to_planes": image_to_planes,
        "full_sum": partial(op, "ReduceSum", keepdims=0),
        "product": partial(op, "MatMul"),
        "fir": lambda x, taps: op("Reshape", op("Conv", x[None, None], taps[None, None]), FLAT),
        "fm_demodulate": partial(formulas.fm_demodulate, m),
        "heat": lambda u: formulas.heat(u, op("Pad", u, np.ones(4, np.int64), mode="edge")),
        "gravity": [partial(f, m) for f in (formulas.gravity, formulas.gravity_by_planes)],
        "collide": formulas.collide,
        "composite": composite,
        "sample_texture": [
            lambda uv, x: formulas.sample_texture(m, uv, op("Reshape", x, np.array([-1, 3]))),
            grid_sample,
        ],
        "histogram": histogram,
        "nearest_centre": [formulas.nearest_centre, formulas.nearest_centre_by_product],
        "moments": partial(formulas.moments, m),
    }
    if case.name not in named:
        raise Unsupported("its CPU kernels do not take this dtype")
    ways = named[case.name]
    return ways if isinstance(ways, list) else [ways]


def describe(name: str, x: np.ndarray) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)


def session(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    ways = range(len(definitions(case, Graph(np.float32).op)))
    return fastest(bound_session(case, way, inputs, options) for way in ways)


def bound_session(
    case: Case, way: int, inputs: list[np.ndarray], options: Options
) -> Callable[[], Any]:
    buffers = output_buffers(case, inputs)
    graph = Graph(np.float64 if buffers[0].dtype == np.float64 else np.float32)
    given = {f"x{i}": x for i, x in enumerate(inputs)}
    results = definitions(case, graph.op)[way](*(Value(graph, name) for name in given))
    results = results if isinstance(results, tuple) else [results]
    outputs = {value.name: x for value, x in zip(results, buffers)}
    ports = ([describe(*item) for item in side.items()] for side in (given, outputs))
    model = helper.make_model(
        helper.make_graph(graph.nodes, case.name, next(ports), next(ports), graph.constants),
        opset_imports=[helper.make_opsetid("", 23 if case.name == "rotary" else 21)],
        ir_version=11,
    )

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    # Dropout is otherwise removed as if this were inference.
    keep = ["EliminateDropout"]
    try:
        runner = onnxruntime.InferenceSession(
            model.SerializeToString(), settings, ["CPUExecutionProvider"], disabled_optimizers=keep
        )
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented as reason:
        raise Unsupported(str(reason)) from None
    binding = runner.io_binding()
    for name, x in given.items():
        binding.bind_cpu_input(name, x)
    for name, x in outputs.items():
        binding.bind_output(name, "cpu", 0, x.dtype, x.shape, x.ctypes.data)
    return lambda: runner.run_with_iobinding(binding) or buffers
