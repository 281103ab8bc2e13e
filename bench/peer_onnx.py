"""ONNX Runtime, with every graph optimisation, and inputs and outputs bound beforehand."""

from __future__ import annotations

from functools import partial, partialmethod
from types import SimpleNamespace
from typing import Any, Callable

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from . import formulas
from .kernels import output_buffers
from .model import Case, Options, Unsupported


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


class Graph:
    def __init__(self, dtype: np.dtype) -> None:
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


def definition(case: Case, op: Callable[..., Any]) -> Callable[..., Any]:
    m = SimpleNamespace(**{n.lower(): partial(op, n) for n in ("Sqrt", "Log", "Exp", "Erf")})

    def normalize(x: Any, mean: Any, scale: Any) -> Any:
        return (op("Cast", x, to=onnx.TensorProto.FLOAT) / 255 - mean) * scale

    def image_to_planes(x: Any, mean: Any, scale: Any) -> Any:
        # Transposing first moves bytes, and leaves long rows for the arithmetic.
        mean, scale = (op("Reshape", v, np.array([3, 1, 1])) for v in (mean, scale))
        return normalize(op("Transpose", x, perm=[2, 0, 1]), mean, scale)

    def rotary(x: Any, c: Any, s: Any) -> Any:
        c, s = (op("Reshape", v, np.array([1, -1, 64])) for v in (c, s))
        y = op("RotaryEmbedding", op("Reshape", x, np.array([1, -1, 1024])), c, s, num_heads=8)
        return op("Reshape", y, np.array([-1, 8, 128]))

    definitions: dict[str, Callable[..., Any]] = {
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
    }
    if case.name not in definitions:
        raise Unsupported("its CPU kernels do not take this dtype")
    return definitions[case.name]


def describe(name: str, x: np.ndarray) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)


def session(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    buffers = output_buffers(case, inputs)
    graph = Graph(buffers[0].dtype)
    given = {f"x{i}": x for i, x in enumerate(inputs)}
    results = definition(case, graph.op)(*(Value(graph, name) for name in given))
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
