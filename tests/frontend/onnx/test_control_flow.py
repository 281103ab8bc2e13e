"""If, Loop, Scan, sequences and recurrent layers, with run-time sizes, against ONNX Runtime."""

import random

import numpy as np
import pytest
from harness import Call, f32, i32, i64
from small_models import agree, every_result, normal, parse, save

pytestmark = pytest.mark.portable


def test_arms_may_differ_in_extents(opgraph, rng):
    body = """y = If(c) <then_branch = a () => (float[?] t) { t = Concat<axis = 0>(x, x) },
                         else_branch = b () => (float[?] e) { e = Neg(x) }>"""
    feeds = [{"c": np.array(c), "x": normal(rng, n)} for c in (True, False) for n in (0, 5)]
    agree(opgraph, every_result("bool c, float[N] x", body), *feeds)


def test_an_input_of_the_arm_not_taken_may_be_a_dummy(opgraph, rng):
    body = """y = If(c) <then_branch = a () => (float[?, ?] t) { t = Add(x, past) },
                         else_branch = b () => (float[?, ?] e) { e = Neg(x) }>"""
    feeds = [
        {"c": np.array(c), "x": normal(rng, 2, 5), "past": normal(rng, 2, n)}
        for c, n in [(True, 5), (False, 0), (False, 3)]
    ]
    agree(opgraph, every_result("bool c, float[B, N] x, float[B, N] past", body), *feeds)


def test_arms_may_differ_in_rank_around_squeeze(opgraph, rng):
    body = """
        last = Shape<start = 1>(x)
        c = Equal(last, one)
        s = If(c) <then_branch = a () => (float[?] t) { t = Squeeze(x, one) },
                   else_branch = b () => (float[?, ?] e) { e = Identity(x) }>
        y = Concat<axis = 0>(s, w)"""
    model = every_result("float[N, M] x", body, one=i64([1]), w=f32([7]))
    agree(opgraph, model, {"x": normal(rng, 3, 1)})


def test_loops_collect_and_stop(opgraph, rng):
    body = """
        y, y_seen = Loop(n, go, x) <body = b (int64 i, bool c, float[N] v) =>
                                             (bool on, float[N] w, float[N] old) {
            w = Add(v, v)
            old = Identity(v)
            total = ReduceL1<keepdims = 0>(w)
            on = Less(total, limit)
        }>"""
    model = every_result("int64 n, float limit, float[N] x", body, go=np.array(True))
    runs = [(1, 1e30), (40, 1e30), (2**62, 1e3), (5, 0)]
    agree(opgraph, model, *({"n": i64(n), "limit": f32(t), "x": normal(rng, 3)} for n, t in runs))


def test_a_loop_may_make_no_trips(opgraph):
    body = """y, y_seen = Loop(n, "", x) <body = b (int64 i, bool c, float[2] v) =>
        (bool on, float[2] w, float[2] old) { on = Identity(c) w = Neg(v) old = Identity(v) }>"""
    library = opgraph.build(save(opgraph, every_result("int64 n, float[2] x", body)))
    (got,) = library.run([Call("model", {"n": i64(0), "x": f32([1, 2])})])
    assert (got["y"].tolist(), got["y_seen"].shape) == ([1, 2], (0, 2))


@pytest.mark.parametrize("limits", ['zero, ""', "five, no", "zero, yes"])
def test_a_loop_that_is_known_to_make_no_trips_collects_nothing(opgraph, rng, limits):
    body = f"""y = Loop({limits}) <body = b (int64 i, bool c) => (bool on, float[2] row) {{
        on = Identity(c)
        row = Neg(x)
    }}>"""
    known = {"zero": i64(0), "five": i64(5), "no": np.array(False), "yes": np.array(True)}
    agree(opgraph, every_result("float[2] x", body, **known), {"x": normal(rng, 2)})


def test_a_body_may_declare_its_trip_a_vector(opgraph):
    body = """y = Loop(n, go) <body = b (int64[1] i, bool[1] c) => (bool[1] on, float[1] row) {
        on = Identity(c)
        row = Cast<to = 1>(i)
    }>"""
    agree(opgraph, every_result("int64[1] n", body, go=np.array([True])), {"n": i64([3])})


def test_each_trip_draws_its_own_numbers(opgraph):
    body = """y = Loop(n, "") <body = b (int64 i, bool c) => (bool on, float[4] row) {
        on = Identity(c)
        row = RandomUniform<shape = [4]>()
    }>"""
    built = opgraph.build(save(opgraph, every_result("int64 n", body)))
    [result] = built.run([Call("model", {"n": i64(5)})])
    assert len(np.unique(result["y"])) == 5 * 4


def test_a_subgraph_may_have_names_that_are_defined_later_outside(opgraph, rng):
    body = """
        u = Loop(n, "", x) <body = b (int64 i, bool c, float[2] s) => (bool on, float[2] w) {
            on = Identity(c)
            t = Neg(s)
            w = Add(t, x)
        }>
        s = Relu(u)
        t = Neg(s)
        y = Abs(t)"""
    agree(opgraph, every_result("int64 n, float[2] x", body), {"n": i64(2), "x": normal(rng, 2)})


@pytest.mark.parametrize("arms", [("then", "else"), ("else", "then")])
def test_an_empty_sequence_grows_in_either_arm(opgraph, rng, arms):
    body = f"""
        empty = SequenceEmpty()
        all = Loop(n, "", empty) <body = b (int64 i, bool c, seq(float[2]) s) =>
                                           (bool on, seq(float[2]) more) {{
            on = Identity(c)
            is_early = Less(i, two)
            more = If(is_early) <
                {arms[0]}_branch = keep () => (seq(float[2]) same) {{ same = Identity(s) }},
                {arms[1]}_branch = add () => (seq(float[2]) new) {{ new = SequenceInsert(s, x) }}>
        }}>
        y = ConcatFromSequence<axis = 0>(all)"""
    model = every_result("int64 n, float[2] x", body, two=i64(2))
    agree(opgraph, model, {"n": i64(6), "x": normal(rng, 2)})


def test_a_function_gives_sequences_of_two_ranks(opgraph, rng):
    model = parse("""
        g (bool c, float[2] a, float[2, 3] b) => (float[?] y, float[?, ?] z) {
            y = local.Perhaps(c, a)
            z = local.Perhaps(c, b)
        }
        <domain: "local", opset_import: ["" : 21]>
        Perhaps (c, x) => (y) {
            s = If(c) <then_branch = none () => (seq(float) e) { e = SequenceEmpty() },
                       else_branch = one () => (seq(float) o) { o = SequenceConstruct(x) }>
            more = SequenceInsert(s, x)
            y = ConcatFromSequence<axis = 0>(more)
        }""")
    a, b = normal(rng, 2), normal(rng, 2, 3)
    calls = [Call("model", {"c": np.array(c), "a": a, "b": b}) for c in (True, False)]
    for copies, result in enumerate(opgraph.build(save(opgraph, model)).run(calls), 1):
        np.testing.assert_array_equal(result["y"], np.concatenate([a] * copies))
        np.testing.assert_array_equal(result["z"], np.concatenate([b] * copies))


def test_a_sequence_grows_in_a_loop(opgraph, rng):
    body = """
        none = SequenceEmpty()
        parts = Loop(n, "", none) <body = b (int64 i, bool c, seq(float[?]) s) =>
                                            (bool on, seq(float[?]) t) {
            on = Identity(c)
            end = Unsqueeze(i, zero)
            part = Slice(x, zero, end)
            t = SequenceInsert(s, part)
        }>
        y = ConcatFromSequence<axis = 0>(parts)
        y_last = SequenceAt(parts, last)
        y_count = SequenceLength(parts)"""
    model = every_result("int64 n, float[N] x", body, zero=i64([0]), last=i64(-1))
    agree(opgraph, model, *({"n": i64(n), "x": normal(rng, 9)} for n in (2, 12)))


def test_scan_along_any_axis_in_either_direction(opgraph, rng):
    body = """
        y, y_all = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                        scan_output_axes = [1], scan_output_directions = [1],
                        body = b (float[N] s, float[N] e) => (float[N] t, float[N] o) {
            t = Add(s, e)
            o = Mul(t, e)
        }>(start, x)"""
    feeds = [{"start": normal(rng, 3), "x": normal(rng, 3, t)} for t in (1, 20)]
    agree(opgraph, every_result("float[N] start, float[N, T] x", body), *feeds)


@pytest.mark.parametrize("seed", range(6))
def test_recurrent_layers_with_random_attributes(opgraph, rng, seed):
    pick = random.Random(seed).choice
    op, gates, fns = [("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)][seed % 3]
    direction = pick(["forward", "reverse", "bidirectional"])
    count = 1 + (direction == "bidirectional")
    names = [pick(["Tanh", "Sigmoid", "Softsign", "HardSigmoid"]) for _ in range(fns * count)]
    own = {"GRU": "linear_before_reset", "LSTM": "input_forget"}.get(op)
    attributes = f'hidden_size = 5, direction = "{direction}", activations = {names}'
    attributes += pick(["", ", clip = 0.7"]) + (f", {own} = {seed // 3}" if own else "")
    shapes = {"w": (5 * gates, 3), "r": (5 * gates, 5), "b": (10 * gates,), "p": (15,)}
    weights = {name: normal(rng, count, *shape) / 2 for name, shape in shapes.items()}
    more = (", y_c", ", h, p") if op == "LSTM" else ("", "")
    body = f"y, y_h{more[0]} = {op}<{attributes}>(x, w, r, b, lengths, h{more[1]})"
    inputs = f"float[T, B, 3] x, int32[B] lengths, float[{count}, B, 5] h"
    feeds = [
        {"x": normal(rng, max(n), len(n), 3), "lengths": i32(n), "h": normal(rng, count, len(n), 5)}
        for n in ([1], [11, 4, 9])
    ]
    agree(opgraph, every_result(inputs, body.replace("'", '"'), **weights), *feeds)


def test_the_code_of_a_recurrent_layer_does_not_grow_with_its_length(opgraph):
    def lines(length):
        text = f"g (float[{length}, 1, 1] x) => (float y) {{ y = RNN(x, w, w) }}"
        return opgraph.dump(save(opgraph, parse(text, w=f32([[[1]]])))).count("\n")

    assert lines(100) == lines(10**6)


def test_a_graph_calls_a_model(opgraph):
    save(opgraph, parse("g (float[N] x, float k) => (float[N] y) { y = Mul(x, k) }"))
    source = """import "model.onnx" as scale
        graph g(x: f32[M], n: i64[]) -> (y) {
          y = x
          for _ in range(n) { y = scale(y, k=2) + 1 }
        }"""
    (got,) = opgraph.build(source).run([Call("g", {"x": f32([0, 1]), "n": i64(3)})])
    assert got["y"].tolist() == [7, 15]


def test_calls_of_a_model_share_its_weights(opgraph, rng):
    model = parse("g (float[N, 256] x) => (float y) { y = MatMul(x, w) }", w=normal(rng, 256, 256))
    save(opgraph, model)
    source = """import "model.onnx" as layer
        graph g(x: f32[M, 256]) -> (y) { y = layer(tanh(layer(tanh(layer(x))))) }"""
    assert opgraph.build(source, target="native").path.stat().st_size < 2 * 256 * 256 * 4


def test_repeat_interleave_and_unbind_as_pytorch_writes_them(opgraph, rng):
    body = """
        n = Shape<end = 1>(x)
        ones = ConstantOfShape<value = int64[1] {1}>(n)
        counts = SplitToSequence(repeats, ones)
        rows = SplitToSequence(x, ones)
        none = SequenceEmpty()
        all = Loop(n, yes, none) <
            body = b (int64 i, bool c, seq(float[?, ?]) old) => (bool again, seq(float[?, ?]) new) {
                count = SequenceAt(counts, i)
                row = SequenceAt(rows, i)
                shape = Concat<axis = 0>(count, three)
                repeated = Expand(row, shape)
                new = SequenceInsert(old, repeated)
                again = Identity(c)
            }>
        y = ConcatFromSequence<axis = 0>(all)
        unbound = SplitToSequence<keepdims = 0>(x, one)
        y_row = SequenceAt(unbound, one)"""
    weights = {"three": i64([3]), "yes": np.array(True), "one": i64(1)}
    model = every_result("float[N, 3] x, int64[N] repeats", body, **weights)
    agree(opgraph, model, {"x": normal(rng, 4, 3), "repeats": i64([2, 0, 1, 3])})


def test_a_condition_may_be_a_vector(opgraph):
    body = """y, y_seen = Loop(n, go, go) <body = b (int64 i, bool[1] c, bool[1] v) =>
                                                  (bool[1] on, bool[1] w, bool[1] seen) {
        on = Identity(c)
        w = Xor(c, v)
        seen = Identity(c)
    }>"""
    feeds = [{"n": i64(n), "go": np.array([True])} for n in (2, 3)]
    agree(opgraph, every_result("int64 n, bool[1] go", body), *feeds)
