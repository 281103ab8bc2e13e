"""Names, settings, the ways a model is stored, and files that are damaged or hostile."""

import os
import re

import numpy as np
import onnx
import pytest
from harness import Call, f32, i64
from onnx import TensorProto, helper, numpy_helper
from small_models import agree, every_result, parse, save

SCALE = "g (float[N, 2] x) => (float[N, 2] y) { y = Mul(x, w) }"
REDUCE = "g (float[N, 2] x, int64[1] axes) => (float y) { y = ReduceSum(x, axes) }"


def refusal(opgraph, model, *arguments):
    path = opgraph.folder / "model.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return opgraph.capped("check", path.name, *arguments, status=1).stderr


def result(opgraph, path, *arguments):
    opgraph("run", path, *arguments, "--evaluate", "-o", "y.npy")
    return np.load(opgraph.folder / "y.npy").tolist()


def port(name, shape, element=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def assemble(nodes, inputs, outputs, **options):
    graph = helper.make_graph(nodes, "g", inputs, outputs)
    opsets = [
        helper.make_opsetid("", 21),
        *(helper.make_opsetid(domain, 1) for domain in ("local", "ai.onnx.ml", "com.microsoft")),
    ]
    return helper.make_model(graph, opset_imports=opsets, **options)


def test_names_and_order(opgraph):
    inputs = [port("z/in:0", ["n + 1", None]), port("a.1", ["n + 1", "?"]), port("int", [])]
    nodes = [helper.make_node("Sum", [p.name for p in inputs], ["out/*/put:0"], 'odd\n"{}%s')]
    path = save(opgraph, assemble(nodes, inputs, [port("out/*/put:0", None)]), "2 fast-é.v1.onnx")
    opgraph("build", path, "-o", "libm.so")
    header = " ".join((opgraph.folder / "m.h").read_text().split())
    parameters = re.search(r"og_status model_2_fast___v1\((.*?)\)", header)[1].split(", ")
    kinds = [re.sub(r"\w+$", "", parameter).strip() for parameter in parameters[1:]]
    assert kinds == ["int64_t"] * 3 + ["const float *"] * 2 + ["float", "float *"]

    opgraph("run", path, "z/in:0=[[1, 2]]", "a.1=[[3, 4]]", "int=10", "-o", "out")
    assert np.load(opgraph.folder / "out/out___put_0.npy").tolist() == [[14, 16]]
    unequal = opgraph("run", path, "z/in:0=[[1, 2]]", "a.1=[[3, 4, 5]]", "int=0", status=1).stderr
    assert re.search(r"node 'odd.*\(Sum, opset 21\).*3 cannot stretch to 2", unequal)
    (opgraph.folder / "dump.og").write_text(opgraph.dump(path, "--after", "infer"))
    opgraph("check", "dump.og")


def test_an_input_needed_at_compile_time(opgraph):
    path = save(opgraph, parse(REDUCE))
    assert "--set axes=" in opgraph("build", path, "-o", "libm.so", status=1).stderr
    assert result(opgraph, path, "x=[[1, 2], [3, 4]]", "axes=[1]") == [[3], [7]]
    (got,) = opgraph.build(path, "--set", "axes=[0]").run([Call("model", {"x": f32([[1, 2]] * 3)})])
    assert got["y"].tolist() == [[3, 6]]
    assert "f32[5, 1]" in opgraph("check", path, "--set", "axes=-1", "--set", "N=5").stdout
    assert "extent" in refusal(opgraph, parse(REDUCE), "--set", "axes=[0, 1]")


def test_a_loop_with_a_branch(opgraph):
    model = parse("""
        g (float[N] x) => (float[N] y) {
            n = Size(x)
            y = Loop(n, "", x) <body = trip (int64 i, bool go, float[N] v) => (bool on, float[N] w) {
                on = Identity(go)
                first = Cast<to = 9>(i)
                w = If(first) <then_branch = a () => (float[N] t) { t = Add(v, x) },
                               else_branch = b () => (float[N] e) { e = Mul(v, v) }>
            }>
        }""")  # noqa: E501
    agree(opgraph, model, {"x": f32([1, 2, 3])}, {"x": f32([5])}, {"x": f32([])})


def test_an_initializer_is_an_input_s_default(opgraph):
    path = save(opgraph, parse(SCALE.replace(" x)", " x, float[2] w)", 1), w=f32([2, 3])))
    assert result(opgraph, path, "x=[[1, 1]]") == [[2, 3]]
    assert result(opgraph, path, "x=[[1, 1]]", "w=[5, 7]") == [[5, 7]]


def test_functions_with_defaults_and_omitted_inputs(opgraph):
    model = parse("""
        g (float[N] x) => (float[N] a, float[N] b) {
            a = local.Outer<slope = 0.25>(x)
            low = Constant<value = float {-0.5}>()
            b = local.Outer(x, low)
        }
        <domain: "local", opset_import: ["" : 21, "local" : 1]>
        Outer <slope: float = 2.0> (x, low) => (y) {
            t = local.Inner<alpha: float = @slope>(x)
            y = Clip(t, low)
        }
        <domain: "local", opset_import: ["" : 21]>
        Inner <alpha> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }""")
    (got,) = opgraph.build(save(opgraph, model)).run([Call("model", {"x": f32([-4, -0.125, 1])})])
    assert (got["a"].tolist(), got["b"].tolist()) == ([-1, -0.03125, 1], [-0.5, -0.25, 1])


def test_every_encoding_of_a_tensor(opgraph):
    model = every_result("", "")
    for element in (*range(1, 8), *range(9, 14)):
        values = np.array([0, 1, -100, 127]).astype(helper.tensor_dtype_to_np_dtype(element))
        for raw in (False, True):
            name, data = f"w{element}{raw}", values.tobytes() if raw else values
            model.graph.initializer.append(helper.make_tensor(name, element, [2, 2], data, raw))
            model.graph.node.append(helper.make_node("Transpose", [name], [f"y{name}"]))
    for name, at in (("flat", [1, 5]), ("paired", [[0, 1], [1, 2]])):
        values, indices = (
            numpy_helper.from_array(f32([7, 8]), name),
            numpy_helper.from_array(i64(at)),
        )
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
        model.graph.node.append(helper.make_node("Neg", [name], [f"y{name}"]))
    model.graph.output.extend(onnx.ValueInfoProto(name=n.output[0]) for n in model.graph.node)
    agree(opgraph, model, {})


def with_external_data(location, **entries):
    model = parse(SCALE)
    w = model.graph.initializer.add(name="w", dims=[2], data_type=1, data_location=1)
    for key, value in {"location": location, **entries}.items():
        w.external_data.add(key=key, value=str(value))
    return model


def test_external_data(opgraph):
    (opgraph.folder / "weights").mkdir()
    (opgraph.folder / "weights/w.bin").write_bytes(b"..." + f32([2, 3]).tobytes())
    path = opgraph.folder / "model.onnx"
    path.write_bytes(with_external_data("weights/w.bin", offset=3, length=8).SerializeToString())
    assert result(opgraph, path, "x=[[1, 1]]") == [[2, 3]]
    source = opgraph.file('graph g() -> (y) { y = load("model.onnx", "w") }')
    assert result(opgraph, source) == [2, 3]


def test_external_data_that_cannot_be_used(opgraph):
    outside = opgraph.folder / "outside.bin"
    outside.write_bytes(bytes(8))
    opgraph.folder /= "inner"
    opgraph.folder.mkdir()
    (opgraph.folder / "link.bin").symlink_to(outside)
    (opgraph.folder / "short.bin").write_bytes(bytes(7))
    (opgraph.folder / "lfs.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    os.mkfifo(opgraph.folder / "pipe")
    for model, message in [
        (with_external_data("absent.bin"), "'absent.bin' is missing"),
        (with_external_data("../outside.bin"), "outside the model's folder"),
        (with_external_data(outside), "outside the model's folder"),
        (with_external_data("link.bin"), "outside the model's folder"),
        (with_external_data("short.bin"), "cut short"),
        (with_external_data("short.bin", offset=2**64 - 4), "cut short"),
        (with_external_data("short.bin", offset=-1), "not a count"),
        (with_external_data("short.bin", length=4), "needs 8 bytes"),
        (with_external_data("lfs.bin"), "Git LFS pointer"),
        (with_external_data("pipe"), "not a regular file"),
    ]:
        assert message in refusal(opgraph, model)


def test_files_that_are_not_whole_models(opgraph):
    whole = parse(SCALE, w=f32([2, 3])).SerializeToString()
    for length in (1, 2, 3, len(whole) // 2, len(whole) - 1, whole.rindex(b"\x42\x04\x0a\x00")):
        assert "cut short" in refusal(opgraph, whole[:length])
    assert "empty" in refusal(opgraph, b"")
    assert "Git LFS" in refusal(opgraph, b"version https://git-lfs.github.com/spec/v1\nsize 9\n")
    assert "not an ONNX model" in refusal(opgraph, b"<!DOCTYPE html><html>Not found</html>")


def test_one_run_lists_every_unsupported_node(opgraph):
    nodes = [helper.make_node(f"Odd{i}", [f"v{i}"], [f"v{i + 1}"], f"n{i}") for i in range(150)]
    nodes += [
        helper.make_node("Relu", ["v150"], ["fine"], "innocent"),
        helper.make_node("Fused", ["fine"], ["a"], "vendor", domain="com.example"),
        helper.make_node("Cast", ["a"], ["b"], "narrow", to=TensorProto.FLOAT8E5M2),
        helper.make_node("Relu", ["b"], ["c"], "novel", slope=1.0),
        helper.make_node("exp", ["v0"], ["d"], "ours"),
        helper.make_node("Resize", ["v0", "", "v0"], ["y"], "shaped"),
    ]
    errors = refusal(opgraph, assemble(nodes, [port("v0", [2])], [port("y", None)]))
    for line in [
        *(f"node 'n{i}' (Odd{i}, opset 21): this op is not supported" for i in range(150)),
        "node 'vendor' (com.example.Fused, opset 0): this op is not supported",
        "node 'narrow' (Cast, opset 21): element type float8e5m2 is not supported",
        "node 'novel' (Relu, opset 21): attribute 'slope' is not supported",
        "node 'ours' (exp, opset 21): this op is not supported",
        "node 'shaped' (Resize, opset 21): 'scales' must be known at compile time",
    ]:
        assert line in errors
    assert "innocent" not in errors


def field(number, payload):
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def nested_ifs(depth):
    """Written as bytes, since the protobuf package refuses such depth."""
    leaf = helper.make_graph([], "", [], [port("x", [])]).SerializeToString()
    node = helper.make_node("If", ["c"], ["x"]).SerializeToString()
    graph = leaf
    for _ in range(depth):
        branches = zip((b"then_branch", b"else_branch"), (graph, leaf))
        attributes = b"".join(field(5, field(1, name) + field(6, body)) for name, body in branches)
        graph = field(1, node + attributes) + leaf
    model = parse("g (float x) => () {}", c=np.array(True))
    return model.SerializeToString() + field(7, graph)


def chained_functions(count, calls, last):
    def function(i):
        op = {"op_type": f"F{i + 1}", "domain": "local"} if i + 1 < count else last
        nodes = [
            helper.make_node(inputs=[f"v{j}"], outputs=[f"v{j + 1}"], **op) for j in range(calls)
        ]
        return helper.make_function("local", f"F{i}", ["v0"], [f"v{calls}"], nodes, [])

    call = helper.make_node("F0", ["x"], ["y"], domain="local")
    functions = list(map(function, range(count)))
    return assemble([call], [port("x", [1])], [port("y", [1])], functions=functions)


def with_weight(**fields):
    model = parse(SCALE)
    model.graph.initializer.add(name="w", data_type=1, **fields)
    return model


def with_many_attributes():
    node = helper.make_node("Neg", ["x"], ["y"], **{f"a{i}": i for i in range(257)})
    return assemble([node], [port("x", [])], [port("y", [])])


def with_vast_sparse_weight():
    model = parse(SCALE)
    values, indices = numpy_helper.from_array(f32([1]), "w"), numpy_helper.from_array(i64([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**38, 2]))
    return model


ENDLESS = """g (float x) => (float y) {
    y = Loop("", go, x) <body = b (int64 i, bool c, float v) => (bool c, float v) {}>
}"""

SWELLING = """g (float[N] x) => (float y) {
    y = Loop("", go, x) <body = b (int64 i, bool c, float v) => (bool c, float w) { w = Softmax(v) }>
}"""  # noqa: E501

SHREDDING = f"g (float[{2**40}] x) => (int64 y) {{ s = SplitToSequence(x) y = SequenceLength(s) }}"


def with_ladder(depth, targets=1, feature=0):
    """Every test has one leaf on its true side, which votes for the first and last targets."""
    tests, leaf = list(range(depth)), depth
    lists = {"treeids": [0] * (depth + 1), "nodeids": [*tests, leaf], "values": [0.0] * (depth + 1)}
    lists |= {"modes": ["BRANCH_LT"] * depth + ["LEAF"], "featureids": [feature] * (depth + 1)}
    lists |= {"truenodeids": [leaf] * (depth + 1), "falsenodeids": [*tests[1:], leaf, 0]}
    votes = {
        "treeids": [0, 0],
        "nodeids": [leaf] * 2,
        "ids": [0, targets - 1],
        "weights": [1.0] * 2,
    }
    attributes = {f"nodes_{k}": v for k, v in lists.items()}
    attributes |= {f"target_{k}": v for k, v in votes.items()}
    node = helper.make_node(
        "TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=targets, **attributes
    )
    return assemble([node], [port("x", ["N", "F"])], [port("y", None)])


def with_blocks(**claims):
    """One block of 32 four-bit weights, whatever the node claims."""
    sizes = {"K": 32, "N": 1, "block_size": 32, "bits": 4} | claims
    node = helper.make_node("MatMulNBits", ["x", "b", "s"], ["y"], domain="com.microsoft", **sizes)
    model = assemble([node], [port("x", ["M", sizes["K"]])], [port("y", None)])
    for name, weight in ("b", np.zeros((1, 1, 16), "u1")), ("s", f32([1])):
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    return model


HOSTILE = {
    "more than 4096 tests deep": lambda: with_ladder(4097),
    "more than 268435456 scores": lambda: with_ladder(4000, targets=2**16),
    "'nodes_featureids' has an entry that is out": lambda: with_ladder(1, feature=2**24),
    "[1099511627776, 1, 32]": lambda: with_blocks(N=2**40),
    "[1, 34359738368, 32]": lambda: with_blocks(K=2**40),
    "[1, 1, 1099511627776]": lambda: with_blocks(block_size=2**40),
    "'bits' must be 1, 2, 4 or 8": lambda: with_blocks(bits=2**40),
    "nested more than 64": lambda: nested_ifs(3000),
    "nested more than 64 deep": lambda: chained_functions(1000, 1, {"op_type": "Neg"}),
    "too large once its functions": lambda: chained_functions(60, 2, {"op_type": "Neg"}),
    "calls itself": lambda: chained_functions(3, 2, {"op_type": "F0", "domain": "local"}),
    "functions and loops are inlined": lambda: parse(ENDLESS, go=np.array(True)),
    "more than 1000000 ops": lambda: parse(SWELLING, go=np.array(True)),
    "written out 1099511627776 times": lambda: parse(SHREDDING),
    "at most 65536 elements": lambda: parse(
        "g (float x) => (float y) { y = Squeeze(x, axes) }", axes=i64([0] * 65537)
    ),
    "more than 256 attributes": with_many_attributes,
    "too large to make dense": with_vast_sparse_weight,
    "far more entries": lambda: b"\x08\x08" + field(7, b"\x2a\x00" * 3_000_000),
    "its size overflows": lambda: with_weight(dims=[2**40, 2**40]),
    "needs 4398046511104 bytes": lambda: with_weight(dims=[2**40], raw_data=b"1234"),
    "needs 2 elements": lambda: with_weight(dims=[2], float_data=[1]),
    "negative extent": lambda: with_weight(dims=[-1]),
    "rank is 17": lambda: with_weight(dims=[1] * 17),
    "depends on itself": lambda: parse("g () => (float y) { y = Neg(y) }"),
    "declared as i64": lambda: parse("g (float x) => (int64 y) { y = Neg(x) }"),
    "opsets outside 1 to": lambda: parse("g (float x) => (float y) { y = Neg(x) }", 99),
}


@pytest.mark.parametrize("message", HOSTILE)
def test_hostile_models_are_refused(opgraph, message):
    assert message in refusal(opgraph, HOSTILE[message]())


def test_a_file_past_2_gib_is_refused_unread(opgraph):
    with (opgraph.folder / "model.onnx").open("wb") as file:
        file.truncate(2**31)
    assert "cannot exceed 2 GiB" in opgraph("check", "model.onnx", status=1).stderr


def test_nesting_up_to_the_limit(opgraph):
    model = chained_functions(63, 1, {"op_type": "Neg"})
    assert result(opgraph, save(opgraph, model), "x=[2]") == [-2]
    assert "nested more than 64" in refusal(opgraph, chained_functions(64, 1, {"op_type": "Neg"}))


def test_a_tree_as_deep_as_the_limit(opgraph):
    opgraph.capped("run", save(opgraph, with_ladder(4096)), "x=[[1]]", "-o", "y.npy")
    assert np.load(opgraph.folder / "y.npy").tolist() == [[2]]


def test_long_unrollings_take_linear_work(opgraph):
    """Each would pass the limit on steps if it copied its list for every item."""
    count = 10_000
    parts = helper.make_node("Split", ["x"], [f"y{i}" for i in range(count)], num_outputs=count)
    model = assemble([parts], [port("x", [count])], [port("y7", None)])
    assert "y7: f32[1]" in opgraph.dump(save(opgraph, model), "--after", "infer")
    text = f"g (float[{count}, 1, 1] x) => (float y) {{ y = RNN(x, w, w) }}"
    model = parse(text, w=f32([[[1]]]))
    assert f"y: f32[{count}, 1, 1, 1]" in opgraph.dump(save(opgraph, model), "--after", "infer")


def test_a_batch_shares_what_was_given_for_compile_time(opgraph):
    (opgraph.folder / "list").write_text("x=[[1/2, 2], [3, 4]]\t-o\ty.npy\n")
    opgraph("run", save(opgraph, parse(REDUCE)), "axes=[1]", "--batch", "list")
    assert np.load(opgraph.folder / "y.npy").tolist() == [[2.5], [7]]
