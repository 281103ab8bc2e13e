"""Seeded random ONNX models. ONNX Runtime runs each node as it is added, and so gives the answers.

A value is `exact` while no rounding has happened. Only those reach an op that has steps in it, such
as Floor, so any two right implementations stay close.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
from harness.builder import Abandon, need
from onnx import ValueInfoProto, helper, numpy_helper
from small_models import expected

MOST_ELEMENTS, LARGEST = 40_000, 200
EXTENTS = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 33]
SMOOTH = "Sigmoid Tanh Erf Softplus Softsign Elu Selu Gelu HardSwish HardSigmoid Mish Sin Cos Atan"
STEPPED = "Floor Ceil Round Sign"


@dataclass
class Value:
    name: str
    array: np.ndarray
    exact: bool = True
    constant: bool = False


def port(name, x, shape=None):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(x.dtype), shape or x.shape
    )


def assemble(nodes, inputs, weights, outputs):
    tensors = [numpy_helper.from_array(v.array, v.name) for v in weights]
    graph = helper.make_graph(
        nodes, "g", inputs, [ValueInfoProto(name=n) for n in outputs], tensors
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


class Maker:
    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.choice, self.between = self.random.choice, self.random.randint
        self.nodes, self.values, self.count = [], [], 0

    def chance(self, probability):
        return self.random.random() < probability

    def value(self, array, **traits):
        self.count += 1
        self.values.append(Value(f"v{self.count}", np.asarray(array), **traits))
        return self.values[-1]

    def constant(self, array, dtype=np.int64):
        return self.value(np.asarray(array, dtype), constant=True)

    def weight(self, *shape, most=4):
        return self.constant(self.rng.integers(-most, most + 1, shape) / 4, np.float32)

    def node(self, op, *operands, rounds=False, outputs=1, reads=(), **attributes):
        """Returns the first output. `reads` are the values that its subgraphs use."""
        names = [f"v{self.count + 1 + i}" for i in range(outputs)]
        node = helper.make_node(op, [v.name if v else "" for v in operands], names, **attributes)
        given = {v.name: v for v in (*operands, *reads) if v}.values()
        fed = {v.name: v.array for v in given if not v.constant}
        model = assemble(
            [node], [port(*p) for p in fed.items()], [v for v in given if v.constant], names
        )
        try:
            results = list(expected(model, fed).values())
        except Exception as refusal:  # ONNX Runtime's have no common base
            raise Abandon from refusal
        y = results[0].astype(np.float64)
        need(0 < y.size <= MOST_ELEMENTS and y.ndim <= 5 and (np.abs(y) <= LARGEST).all())
        exact = not rounds and all(v.exact for v in given) and not (y * 16 % 1).any()
        self.nodes.append(node)
        return [self.value(result, exact=exact) for result in results][0]

    def axis(self, x):
        need(x.array.ndim)
        return self.between(-x.array.ndim, x.array.ndim - 1)

    def partner(self, x):
        old = [v for v in self.values if (v.array.shape, v.array.dtype) == (x.array.shape, "f4")]
        shape = [1 if self.chance(0.3) else n for n in x.array.shape][
            self.between(0, x.array.ndim) :
        ]
        return self.choice(old) if self.chance(0.6) else self.weight(*shape)

    def unary(self, x):
        op = self.choice(SMOOTH.split() + ["Relu", "Neg", "Abs"] * 4 + STEPPED.split() * x.exact)
        return self.node(op, x, rounds=op in SMOOTH.split())

    def binary(self, x):
        op = self.choice(["Add", "Add", "Sub", "Mul", "Max", "Min", "Sum", "PRelu"])
        return self.node(op, x, self.partner(x))

    def select(self, x):
        y = self.partner(x)
        need(x.exact and y.exact)
        test = self.node(self.choice(["Less", "Equal", "GreaterOrEqual"]), x, y)
        return self.node("Where", test, self.partner(x), y)

    def integers(self, x):
        need(x.exact)
        n = self.node("Cast", x, to=self.choice([6, 7]))
        n = self.node(
            self.choice(["Div", "Mod", "Mul"]),
            n,
            self.constant(self.choice([-3, 2]), n.array.dtype),
        )
        return self.node("Cast", n, to=1)

    def clip(self, x):
        return self.node(
            "Clip", x, self.constant(-2, "f4"), self.constant(self.between(0, 6), "f4")
        )

    def transpose(self, x):
        need(x.array.ndim)
        return self.node("Transpose", x, perm=self.rng.permutation(x.array.ndim).tolist())

    def reshape(self, x):
        """With a shape that the model works out, as exporters write it."""
        kept = self.node("Shape", x, end=self.between(1, 3))
        rest = x.array.size // math.prod(kept.array.tolist())
        last = self.choice([[], *([n] for n in (2, 3, 4) if rest % n == 0)])
        return self.node(
            "Reshape", x, self.node("Concat", kept, self.constant([-1, *last]), axis=0)
        )

    def slice(self, x):
        step, far = self.choice([1, 1, 1, 2, 3, -1, -2]), 2**63 - 1
        start, end = self.choice([0, 1, 2, -3]), self.choice([far, far, -1, 5])
        start, end = (
            (start, end) if step > 0 else (self.choice([-1, -2, far]), self.choice([-far, 0]))
        )
        return self.node(
            "Slice", x, *(self.constant([n]) for n in (start, end, self.axis(x), step))
        )

    def concat(self, x):
        others = [v for v in self.values if (v.array.shape, v.array.dtype) == (x.array.shape, "f4")]
        return self.node("Concat", x, self.choice(others), axis=self.axis(x))

    def split(self, x):
        self.node("Split", x, axis=self.axis(x), num_outputs=2, outputs=2)
        part = self.choice(self.values[-2:])
        need(part.array.size)
        return part

    def gather(self, x):
        axis = self.axis(x)
        n = x.array.shape[axis]
        return self.node(
            "Gather",
            x,
            self.constant(self.rng.integers(-n, n, self.choice([(), 3, (2, 2)]))),
            axis=axis,
        )

    def pad(self, x):
        axis, mode = self.axis(x), self.choice(["constant", "edge", "reflect", "wrap"])
        pads = [self.between(0, min(2, x.array.shape[axis] - 1)) for _ in range(2)]
        return self.node("Pad", x, self.constant(pads), None, self.constant([axis]), mode=mode)

    def grow(self, x):
        if self.chance(0.5):
            return self.node("Unsqueeze", x, self.constant([self.between(0, x.array.ndim)]))
        if self.chance(0.5):
            return self.node("Expand", x, self.constant([3] + [1] * x.array.ndim))
        return self.node("Tile", x, self.constant(self.rng.integers(1, 3, x.array.ndim)))

    def reduce(self, x):
        op = "Reduce" + self.choice(["Sum", "Max", "Min", "Mean", "L1", "L2", "LogSumExp"])
        rounds = op[6:] in ("Mean", "L2", "LogSumExp")
        return self.node(
            op, x, self.constant([self.axis(x)]), keepdims=self.between(0, 1), rounds=rounds
        )

    def along_an_axis(self, x):
        axis = self.axis(x)
        op = self.choice(["Softmax", "LogSoftmax", "CumSum", "TopK", "ArgMax"])
        if op == "CumSum":
            return self.node(
                op, x, self.constant(axis), exclusive=self.between(0, 1), reverse=self.between(0, 1)
            )
        if op == "TopK":
            return self.node(op, x, self.constant([self.between(1, 3)]), axis=axis, outputs=2)
        if op == "ArgMax":
            need(x.exact)
            return self.node(
                "Cast", self.node(op, x, axis=axis, select_last_index=self.between(0, 1)), to=1
            )
        return self.node(op, x, axis=axis, rounds=True)

    def product(self, x):
        need(x.array.ndim)
        k, n = x.array.shape[-1], self.choice(EXTENTS)
        if x.array.ndim == 2 and self.chance(0.5):
            return self.node(
                "Gemm", x, self.weight(n, k, most=1), self.weight(n), transB=1, alpha=0.5
            )
        return self.node("MatMul", x, self.weight(k, n, most=2))

    def attention(self, x):
        need(x.array.ndim > 1)
        order = [*range(x.array.ndim - 2), x.array.ndim - 1, x.array.ndim - 2]
        q = self.node("Tanh", x, rounds=True)
        scores = self.node("MatMul", q, self.node("Transpose", q, perm=order))
        scores = self.node("Div", scores, self.constant(8, "f4"))
        return self.node("MatMul", self.node("Softmax", scores, rounds=True), x)

    def quantised(self, x):
        need(x.exact and x.array.ndim)
        steps = [
            self.constant(self.choice([0.25, 0.5]), "f4"),
            self.constant(self.between(100, 130), "u1"),
        ]
        x = self.node("DequantizeLinear", self.node("QuantizeLinear", x, *steps), *steps)
        w = self.constant(self.rng.integers(-8, 8, (x.array.shape[-1], self.choice(EXTENTS))), "i1")
        return self.node("MatMul", x, self.node("DequantizeLinear", w, self.constant(0.125, "f4")))

    def window(self, x):
        need(x.array.ndim in (3, 4))
        axes, size = x.array.ndim - 2, self.choice([1, 2, 3, 3])
        pads = [self.between(0, size // 2) for _ in range(2 * axes)]
        need(all(n + pads[i] + pads[i + axes] >= size for i, n in enumerate(x.array.shape[2:])))
        return {
            "kernel_shape": [size] * axes,
            "pads": pads,
            "strides": [self.choice([1, 1, 2])] * axes,
        }

    def conv(self, x):
        window, channels = self.window(x), x.array.shape[1]
        groups = self.choice([1, 1, channels])
        filters = channels if groups > 1 else self.choice(EXTENTS)
        if self.chance(0.2):
            w = self.weight(channels, filters // groups, *window["kernel_shape"], most=1)
            by_winograd = w.array.shape[2:] == (3, 3) and channels * w.array.shape[1] >= 1024
            return self.node("ConvTranspose", x, w, group=groups, rounds=by_winograd, **window)
        w = self.weight(filters, channels // groups, *window["kernel_shape"], most=1)
        return self.node("Conv", x, w, self.weight(filters), group=groups, rounds=True, **window)

    def pool(self, x):
        window = self.window(x)
        if self.chance(0.5):
            return self.node("MaxPool", x, **window)
        return self.node(
            "AveragePool", x, count_include_pad=self.between(0, 1), rounds=True, **window
        )

    def normalise(self, x):
        need(x.array.ndim > 1)
        if self.chance(0.4):
            return self.node(
                "LayerNormalization", x, self.weight(x.array.shape[-1]), epsilon=0.5, rounds=True
            )
        n = x.array.shape[1]
        given = [
            self.weight(n),
            self.weight(n),
            self.weight(n),
            self.constant(self.rng.uniform(1, 2, n), "f4"),
        ]
        return self.node("BatchNormalization", x, *given, rounds=True)

    def resize(self, x):
        need(x.array.ndim == 4)
        mode = self.choice(["nearest", "linear"])
        how = self.choice(["asymmetric", "half_pixel"])
        scales = self.constant([1, 1, 2, self.choice([0.5, 2, 4])], "f4")
        return self.node(
            "Resize",
            x,
            None,
            scales,
            mode=mode,
            coordinate_transformation_mode=how,
            rounds=mode == "linear",
        )

    def arm(self, x, op, inputs=(), state=None):
        name = f"a{self.count}{op}"
        nodes = [helper.make_node(op, [state or x.name, x.name], [name])]
        outputs = [helper.make_tensor_value_info(name, 1, None)]
        if inputs:
            nodes.append(helper.make_node("Identity", [inputs[1].name], [f"{name}go"]))
            outputs.insert(0, port(f"{name}go", np.array(True)))
        return helper.make_graph(nodes, name, list(inputs), outputs)

    def branch(self, x):
        need(x.exact)
        test = self.node("Greater", self.node("ReduceMax", x, keepdims=0), self.constant(2, "f4"))
        return self.node(
            "If", test, reads=[x], then_branch=self.arm(x, "Max"), else_branch=self.arm(x, "Add")
        )

    def loop(self, x):
        trips, state = self.constant(self.choice([0, 3, 11])), f"s{self.count}"
        inputs = [port(f"{state}i", np.array(0)), port(f"{state}c", np.array(True))]
        inputs.append(helper.make_tensor_value_info(state, 1, None))
        body = self.arm(x, self.choice(["Add", "Sub"]), inputs, state)
        return self.node("Loop", trips, self.constant(True, bool), x, body=body)

    def make(self):
        shape = [self.choice(EXTENTS) for _ in range(self.choice([1, 2, 2, 3, 3, 4, 4]))]
        shape[0] = max(1, min(shape[0], MOST_ELEMENTS // 4 // math.prod(shape[1:])))
        first = self.value(self.rng.integers(-8, 9, shape).astype("f4") / 4)
        declared = [f"N{i}" if n > 1 and self.chance(0.4) else n for i, n in enumerate(shape)]
        results, steps = [first], self.between(10, 40)
        for _ in range(20 * steps):
            kept = len(self.nodes), len(self.values)
            try:
                x = results[-1] if self.chance(0.7) else self.choice(results)
                results.append(self.choice(STEPS)(self, x))
            except Abandon:
                del self.nodes[kept[0] :], self.values[kept[1] :]
            if len(results) > steps:
                break
        outputs = [v for v in results[1:] if self.chance(0.2) or v is results[-1]]
        inputs, weights = (
            [port(first.name, first.array, declared)],
            [v for v in self.values if v.constant],
        )
        model = assemble(self.nodes, inputs, weights, [v.name for v in outputs])
        return model, {first.name: first.array}, outputs


STEPS = [Maker.unary, Maker.binary, Maker.conv, Maker.product] * 3 + [
    getattr(Maker, name)
    for name in """select integers clip transpose reshape slice concat split gather pad grow reduce
    along_an_axis attention quantised pool normalise resize branch loop""".split()
]


def generate(seed):
    """A model, its input, and the Values of its outputs."""
    return Maker(seed).make()
