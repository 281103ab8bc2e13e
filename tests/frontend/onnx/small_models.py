"""Writes models in ONNX's text syntax, and compares what they compute with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from harness import Call, Failure
from onnx import numpy_helper

onnxruntime.set_default_logger_severity(4)


def parse(text, opset=21, **weights):
    """`text` is a graph and any functions after it, which are in the domain "local"."""
    others = '"local" : 1, "com.microsoft" : 1, "ai.onnx.ml" : 3'
    head = f'<ir_version: 10, opset_import: ["" : {opset}, {others}]>'
    model = onnx.parser.parse_model(f"{head}\n{text}")
    model.graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in weights.items())
    return model


def save(opgraph, model, name="model.onnx", **options):
    onnx.save(model, opgraph.folder / name, **options)
    return opgraph.folder / name


def every_result(inputs, body, opset=21, **weights):
    """A model whose outputs are all the values whose names begin with y."""
    model = parse(f"g ({inputs}) => () {{ {body} }}", opset, **weights)
    names = [name for node in model.graph.node for name in node.output if name.startswith("y")]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return model


def expected(model, feed):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    values = onnxruntime.InferenceSession(model.SerializeToString(), settings).run(None, feed)
    return {port.name: value for port, value in zip(model.graph.output, values)}


def faults(got, want):
    if isinstance(got, Failure):
        return [str(got)]
    found = []
    for name, b in want.items():
        a = got[name]
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            found.append(f"{name}: {a.dtype}{a.shape} for {b.dtype}{b.shape}")
        elif b.dtype.kind != "f":
            found += [] if (a == b).all() else [f"{name}: {a} for {b}"]
        elif not np.allclose(a, b, 0, 1e-5 * np.abs(b[np.isfinite(b)]).max(initial=0), True):
            found.append(f"{name}: off by {np.abs(a - b).max()}")
    return found


def agree(opgraph, model, *feeds):
    """Compiles the model once, and runs it on each feed."""
    results = opgraph.build(save(opgraph, model)).run(Call("model", feed) for feed in feeds)
    found = [f for r, feed in zip(results, feeds) for f in faults(r, expected(model, feed))]
    assert not found, found


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)
