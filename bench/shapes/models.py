"""ONNX models, each from about how many ops it should have, or a like measure of its data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

OPSETS = {"": 17, "ai.onnx.ml": 3, "com.microsoft": 1}


def model(
    nodes: Sequence[onnx.NodeProto], shape: Sequence[int | str], **weights: np.ndarray[Any, Any]
) -> onnx.ModelProto:
    """From x0, of that shape, to what the last node gives."""
    first = helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, shape)
    last = onnx.ValueInfoProto(name=nodes[-1].output[0])
    stored = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    body = helper.make_graph(nodes, "g", [first], [last], stored)
    return helper.make_model(body, opset_imports=[helper.make_opsetid(*o) for o in OPSETS.items()])


def residual_blocks(ops: int) -> onnx.ModelProto:
    """As an exporter writes them, with the batch size read from the shape."""
    random, width = np.random.default_rng(0), 16
    nodes, weights = [], {"gain": np.ones(width, np.float32)}
    for i in range(ops // 8):
        weights[f"w{i}"] = random.random((width, width), np.float32)
        for op, inputs, output in (
            ("LayerNormalization", [f"x{i}", "gain"], f"normal{i}"),
            ("MatMul", [f"normal{i}", f"w{i}"], f"product{i}"),
            ("Relu", [f"product{i}"], f"active{i}"),
            ("Flatten", [f"active{i}"], f"flat{i}"),
            ("Softmax", [f"flat{i}"], f"soft{i}"),
            ("Shape", [f"x{i}"], f"shape{i}"),
            ("Reshape", [f"soft{i}", f"shape{i}"], f"back{i}"),
            ("Add", [f"x{i}", f"back{i}"], f"x{i + 1}"),
        ):
            nodes.append(helper.make_node(op, inputs, [output]))
    return model(nodes, ["N", 4, width], **weights)


def subgraphs(ops: int) -> onnx.ModelProto:
    """Nests of an If in a Loop, four times over, whose innermost reads the model's input."""

    def nest(source: str, result: str, depth: int) -> str:
        if not depth:
            return f"{result} = Add({source}, x0)"
        v = f"{result}_"
        inner = nest(f"{v}x", f"{v}a", depth - 1)
        return f"""{result} = Loop(trips, "", {source}) <body = b (int64 {v}t, bool {v}c, {v}x)
            => (bool {v}d, {v}y) {{
                {v}d = Identity({v}c)
                {v}most = ReduceMax <keepdims = 0> ({v}x)
                {v}is = Cast <to = 9> ({v}most)
                {v}y = If({v}is) <then_branch = a () => ({v}a) {{ {inner} }},
                                  else_branch = b () => ({v}b) {{ {v}b = Neg({v}x) }}>
            }}>"""

    nodes = [parser.parse_node(nest(f"x{i}", f"x{i + 1}", 4)) for i in range(ops // 100)]
    return model(nodes, ["N"], trips=np.array(1000))


def forest(ops: int) -> onnx.ModelProto:
    """A tree of 127 nodes for every four ops."""
    random, trees, size = np.random.default_rng(0), ops // 4, 127
    tree, node = np.divmod(np.arange(trees * size), size)
    is_leaf = node >= size // 2
    lists = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": random.integers(0, 32, node.size),
        "nodes_values": random.random(node.size),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2),
        "target_treeids": tree[is_leaf],
        "target_nodeids": node[is_leaf],
        "target_ids": tree[is_leaf] % 3,
        "target_weights": random.random(is_leaf.sum()),
    }
    attributes: dict[str, Any] = {name: array.tolist() for name, array in lists.items()}
    trees_node = helper.make_node(
        "TreeEnsembleRegressor", ["x0"], ["y"], domain="ai.onnx.ml", n_targets=3, **attributes
    )
    return model([trees_node], ["N", 32])


def four_bit_layers(ops: int) -> onnx.ModelProto:
    """A layer of a million weights, in blocks of 32, for every 16 ops."""
    random, width, block = np.random.default_rng(0), 1024, 32
    sizes: dict[str, Any] = {"K": width, "N": width, "block_size": block, "accuracy_level": 4}
    nodes, weights = [], dict[str, np.ndarray[Any, Any]]()
    for i in range(ops // 16):
        weights[f"codes{i}"] = random.integers(0, 256, (width, width // block, block // 2), "u1")
        weights[f"scales{i}"] = random.random(width * width // block, np.float32)
        inputs = [f"x{i}", f"codes{i}", f"scales{i}"]
        nodes.append(
            helper.make_node("MatMulNBits", inputs, [f"x{i + 1}"], domain="com.microsoft", **sizes)
        )
    return model(nodes, ["N", width], **weights)


MODELS: dict[str, Callable[[int], onnx.ModelProto]] = {
    "onnx": residual_blocks,
    "onnx-subgraphs": subgraphs,
    "onnx-trees": forest,
    "onnx-blocks": four_bit_layers,
}
