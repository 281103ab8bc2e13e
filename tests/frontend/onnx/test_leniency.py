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


def test_a_pooled_extent_may_turn_out_to_be_1(opgraph, rng):
    body = """
        strided = MaxPool<kernel_shape = [4], strides = [4]>(x)
        y = Add(strided, b)
        squeezed = AveragePool<kernel_shape = [7]>(z)
        y_excited = Mul(squeezed, z)
        y_fixed = Mul(squeezed, five)"""
    inputs = "float[1, 2, T] x, float[1, 2, A] b, float[1, 2, W] z"
    model = every_result(inputs, body, five=normal(rng, 5))
    feeds = [
        {"x": normal(rng, 1, 2, t), "b": normal(rng, 1, 2, a), "z": normal(rng, 1, 2, 7)}
        for t, a in [(16, 1), (4, 3), (16, 4)]
    ]
    agree(opgraph, model, *feeds)


def test_reshapes_to_run_time_shapes_may_follow_one_another(opgraph, rng):
    body = "a = Reshape(x, s) b = Reshape(a, s) c = Reshape(b, s) y = Reshape(c, s)"
    model = every_result("float[B, C, H, W] x, int64[4] s", body)
    shapes = [[4, 3, 2, 5], [0, -1, 2, 2], [1, 1, 1, -1]]
    agree(opgraph, model, *({"x": normal(rng, 2, 3, 4, 5), "s": i64(s)} for s in shapes))


def test_a_fixed_extent_stays_known_through_int32(opgraph, rng):
    body = """
        s = Shape(x) i = Cast<to = 6>(s) hw = Slice<starts = [2], ends = [4]>(i)
        f = Cast<to = 1>(hw) d = Div(eights, f) scales = Concat<axis = 0>(ones, d)
        y = Upsample(x, scales)"""
    model = every_result("float[N, 2, 4, 4] x", body, 9, eights=f32([8, 8]), ones=f32([1, 1]))
    agree(opgraph, model, {"x": normal(rng, 3, 2, 4, 4)})


def test_an_extent_stretches_to_a_quotient_of_other_sizes(opgraph, rng):
    body = "n = Shape(c) s = Concat<axis = 0>(n, open) e = Reshape(x, s) y = Add(e, a)"
    model = every_result("float[A] a, float[A, B] x, float[C] c", body, open=i64([-1]))
    agree(opgraph, model, {"a": normal(rng, 1), "x": normal(rng, 1, 3), "c": normal(rng, 1)})


@pytest.mark.portable
@pytest.mark.parametrize("queries", [1, "S"])
def test_attention_whose_mask_has_other_names_for_its_sizes(opgraph, rng, queries):
    model = parse(f"""
        g (float[B, 2, {queries}, 16] q, float[B, 2, K, 16] k, float[B, 2, K, 16] v,
           float[B, 1, {queries}, T] mask) => (y) {{
          keys = Transpose<perm = [0, 1, 3, 2]>(k)
          dots = MatMul(q, keys)
          scores = Add(dots, mask)
          weights = Softmax(scores)
          y = MatMul(weights, v)
        }}""")
    assert opgraph.kernel_count(save(opgraph, model), "--target", "x86-64-v3") == 1
    s = 1 if queries == 1 else 19

    def feed(k, t):
        shapes = {"q": (2, s, 16), "k": (2, k, 16), "v": (2, k, 16), "mask": (1, s, t)}
        return {name: normal(rng, 3, *shape) for name, shape in shapes.items()}

    agree(opgraph, model, feed(70, 70), feed(70, 1), feed(1, 1))
    [refused] = opgraph.build(save(opgraph, model)).run([Call("model", feed(1, 70))])
    assert "needs equal inner sizes" in refused.message


def test_attention_whose_dots_come_both_stretched_and_whole(opgraph, rng):
    model = parse(
        """g (float[20, 16] q, float[16, 30] k, float[30, 16] v, float[M] like) => (y) {
          dots = MatMul(q, k)
          end = Shape(like)
          first = Slice(dots, start, end, axis)
          scores = Add(first, dots)
          weights = Softmax(scores)
          y = MatMul(weights, v)
        }""",
        start=i64([0]),
        axis=i64([1]),
    )
    feed = {"q": normal(rng, 20, 16), "k": normal(rng, 16, 30), "v": normal(rng, 30, 16)}
    agree(opgraph, model, *(feed | {"like": normal(rng, m)} for m in (1, 30)))
