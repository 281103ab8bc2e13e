"""What ONNX allows and the language would not, from libraries with run-time sizes."""

import itertools

import numpy as np
import pytest
from harness import Call, Failure, f32, i64
from small_models import agree, every_result, normal, parse, save

pytestmark = pytest.mark.portable


def test_an_extent_that_is_1_at_run_time_broadcasts(opgraph, rng):
    body = """
        y = Add(a, b)
        y_again = Mul(y, a)
        less = Less(a, b)
        y_chosen = Where(less, b, a)
        y_fixed = Sub(a, three)
        y_most = Max(a, b, three)
        y_dots = Einsum<equation = "...i,...i->...">(a, b)
        rows = Unsqueeze(a, axis)
        columns = Unsqueeze(b, axis)
        standing = Transpose<perm = [0, 1, 3, 2]>(columns)
        y_products = MatMul(rows, standing)"""
    weights = {"three": normal(rng, 3, 1), "axis": i64([2])}
    model = every_result("float[?, ?, 2] a, float[?, ?, 2] b", body, **weights)
    sizes = itertools.product([1, 4], [1, 3], repeat=2)
    agree(
        opgraph, model, *({"a": normal(rng, *s[:2], 2), "b": normal(rng, *s[2:], 2)} for s in sizes)
    )


def test_extents_that_cannot_broadcast_fail_the_call(opgraph, rng):
    path = save(opgraph, every_result("float[N] a, float[M] b", "y = Add(a, b)"))
    calls = [Call("model", {"a": normal(rng, n), "b": normal(rng, m)}) for n, m in [(2, 3), (1, 0)]]
    refused, empty = opgraph.build(path).run(calls)
    assert isinstance(refused, Failure) and "an extent of 3 cannot stretch to 2" in str(refused)
    assert empty["y"].shape == (0,)


def test_nodes_may_come_in_any_order(opgraph):
    body = """
        y = If(c) <then_branch = a () => (float[N] t) { t = Neg(u) u = Exp(late) },
                   else_branch = b () => (float[N] late) {}>
        late = Relu(x)"""
    library = opgraph.build(save(opgraph, every_result("bool c, float[N] x", body)))
    calls = [Call("model", {"c": np.array(c), "x": f32([-1])}) for c in (True, False)]
    assert [got["y"].tolist() for got in library.run(calls)] == [[-1], [0]]


def test_an_input_that_is_never_read_need_not_agree(opgraph, rng):
    model = every_result("float[N] before, float[N] x, float[N] after", "y = Neg(x)")
    agree(opgraph, model, {"before": normal(rng, 1), "x": normal(rng, 2), "after": normal(rng, 3)})
    printed = opgraph("run", "model.onnx", "before=[1]", "x=[1, 2]", "after=[]").stdout
    assert "y: f32[2]" in printed


def test_ranks_settle_what_sizes_leave_open(opgraph, rng):
    text = """g (float[N, M] x, int64[1, D] at, float[1] new) => (float[?] y, float[N, M] z) {
        y = Squeeze(x)
        z = ScatterND(x, at, new)
    }"""
    rest = {"at": i64([[0, -1]]), "new": f32([9])}
    agree(opgraph, parse(text), *({"x": normal(rng, *shape), **rest} for shape in [(1, 3), (4, 1)]))


def test_old_opsets_and_empty_pools(opgraph):
    body = """
        y = Mul<broadcast = 1, axis = 1>(x, k)
        y_clipped = Clip<min = 1.5, max = 3.0>(x)
        y_pooled = MaxPool<kernel_shape = [3]>(x)"""
    model = every_result("float[1, 2, N] x", body, 6, k=f32([10, 100]))
    (got,) = opgraph.build(save(opgraph, model)).run(
        [Call("model", {"x": f32([[[1, 2], [3, 4]]])})]
    )
    assert got["y"].tolist() == [[[10, 20], [300, 400]]]
    assert got["y_clipped"].tolist() == [[[1.5, 2], [3, 3]]]
    assert got["y_pooled"].shape == (1, 2, 0)


def test_a_refusal_gives_each_op_once_with_a_count(opgraph):
    body = "\n".join(f"t{i + 1} = {'Odd' if i % 3 else 'Strange'}(t{i})" for i in range(300))
    path = save(opgraph, every_result("float t0", f"{body}\ny = Rare(t300)"))
    lines = opgraph("check", path, status=1).stderr.splitlines()
    assert [line.partition(" (")[2] for line in lines] == [
        "Strange, opset 21): this op is not supported (100 nodes)",
        "Odd, opset 21): this op is not supported (200 nodes)",
        "Rare, opset 21): this op is not supported",
    ]


@pytest.mark.parametrize(
    ("node", "shape"),
    [("Reshape(x, a)", "[1, 2]"), ("Expand(x, a)", "[1, 2]"), ("Slice(x, zero, b)", "[1]")],
)
def test_run_takes_the_length_of_a_shape_from_its_value(opgraph, node, shape):
    save(opgraph, every_result("float[2] x, int64[A] a, int64[B] b", f"y = {node}", zero=i64([0])))
    assert "fix it with --set" in opgraph("check", "model.onnx", status=1).stderr
    assert f"y: f32{shape}" in opgraph("run", "model.onnx", "x=[1, 2]", "a=[1, 2]", "b=[1]").stdout
