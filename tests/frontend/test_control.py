"""Loops, branches, consts, fn values and indexed assignment."""

import numpy as np
import pytest
from harness import Call, Case, Fails, check, f32, i32, i64

pytestmark = pytest.mark.portable

X = (np.arange(5 * 37, dtype="f").reshape(5, 37) % 11) - 4
LONG = np.arange(20 * 3, dtype="f").reshape(20, 3) % 7


def smoothed(x):
    y, level = np.zeros_like(x), np.zeros(x.shape[1], "f")
    for t in range(len(x)):
        level += np.float32(0.5) * (x[t] - level)
        y[t] = level
    return y


def test_loops(opgraph):
    smooth = """y = zeros_like(x); level = zeros([x.shape[1]])
    for t in range(len(x)) { level += 0.5 * (x[t] - level); y[t] = level }"""
    check(
        opgraph,
        [
            Case(smooth, {"x": X}, smoothed(X)),
            Case(smooth, {"x": LONG}, smoothed(LONG), dynamic=False),
            Case(smooth, {"x": X[:0]}, X[:0]),
            Case("y = 0\nfor row in x { y += row }", {"x": X}, X.sum(0)),
            Case("y = x\nfor t in range(1, len(x)) { y[t] += y[t - 1] }", {"x": X}, X.cumsum(0)),
            Case(
                "y = x\nfor t in range(len(x) - 2, -1, -1) { y[t] += y[t + 1] }",
                {"x": X},
                X[::-1].cumsum(0)[::-1],
            ),
            Case(
                "a, y = 0, 1\nfor i in range(n) { a, y = y, a + y }",
                {"n": i64(50)},
                i64(20365011074),
            ),
            Case("y = x\nwhile max(abs(y)) > 1 { y = y / 2 }", {"x": X}, X / 8),
            Case(
                """y = 0
                while n != 1 { n = n // 2 if n % 2 == 0 else 3 * n + 1; y += 1 }""",
                {"n": i64(27)},
                i64(111),
            ),
            Case(
                "y = x[:0]\nfor row in x { if row[0] >= 0 { y = concat([y, row[None]]) } }",
                {"x": X},
                X[X[:, 0] >= 0],
            ),
            Case(
                "y = x\nwhile len(y) > 1 { y = y[1:] + y[:-1] }",
                {"x": X[:, 0]},
                f32([[1, 4, 6, 4, 1] @ X[:, 0]]),
            ),
            Case("for i in range(12) { y = x * i }", {"x": X}, X * 11),
            Case(
                "parts = []\nfor i in range(12) { parts += [x + i] }\ny = stack(parts)",
                {"x": X},
                np.stack([X + i for i in range(12)]),
            ),
            Case("y = 0\nfor a, b in [[1, 2], [3, 4]] { y += a * b }", {}, i64(14)),
            Case("y = [i * i for i in range(1, 8, 3)]", {}, i64([1, 16, 49])),
            Case(
                """y = x
                for i in range(x.shape[0]) { for j in range(x.shape[1]) { y[i, j] *= i + j } }""",
                {"x": X},
                X * np.add.outer(range(5), range(37)).astype("f"),
            ),
            Case(
                "y = x\nfor i in range(n) { y = concat([y[1:], y[:1]]) + 1 }",
                {"x": X, "n": i64(7)},
                np.roll(X, -7, 0) + 7,
            ),
            Case(
                "y = x\nfor i in range(n) { y = stack([y[1], y[2], y[0] + y[1]]) }",
                {"x": f32([1, 1, 1]), "n": i64(9)},
                f32([9, 12, 16]),
                dynamic=False,
            ),
        ],
    )


@pytest.mark.parametrize("trips", [0, 5, 8, 103])
def test_a_loop_that_settles_gives_the_same(opgraph, trips):
    """Every element falls into a cycle, whose length may or may not divide that of a run."""
    x = np.arange(70, dtype=np.int32)
    cases = []
    for period in (1, 2, 3, 8):
        y = x
        for _ in range(trips):
            y = np.where(y >= period, y - 1, (y + 1) % period)
        body = f"y = x\nfor i in range(n) {{ y = where(y >= {period}, y - 1, (y + 1) % {period}) }}"
        cases.append(Case(body, {"x": x, "n": i64(trips)}, y))
    check(opgraph, cases, modes=["optimised"])


def test_branches(opgraph):
    chain = "if sum(x) > 100 { y = x } else if len(x) > 4 and x.dtype == f32 { y = -x }\n"
    chain += "else { y = 2 * x }"
    check(
        opgraph,
        [
            Case(chain, {"x": X + 9}, X + 9),
            Case(chain, {"x": X - 9}, 9 - X),
            Case(chain, {"x": X[:2]}, 2 * X[:2]),
            Case("y = x[1:] if x[0, 0] < 0 else concat([x, x])", {"x": X}, X[1:]),
            Case("y = x[1:] if x[0, 0] > 0 else x[x[:, 0] > 0]", {"x": X}, X[X[:, 0] > 0]),
            Case("y = x\nif x.ndim == 3 { y = no_such(x) }", {"x": X}, X),
            # An arm that is not taken reports no fault, and what it needs is not assumed outside.
            Case("y = x[7] if len(x) > 7 else x[0]", {"x": X}, X[0]),
            Case("y = x[i] if all(i < 5) else x[:2]", {"x": X, "i": i64([1, 9])}, X[:2]),
            Case("y = len(x) > 7 and x[7, 0] > 0 or not len(x) > 2", {"x": X}, np.array(False)),
            Case(
                """y = x[0]
                if n > 0 { require(len(x) > 9, "short"); y = x[9] }
                y += minimum(len(x), 9)""",
                {"x": X, "n": i64(0)},
                X[0] + 5,
            ),
        ],
    )


def test_indexing(opgraph):
    def assigned(index, value, text=None):
        y = X.copy()
        y[eval(f"np.s_[{index}]", {"np": np, "x": X, "i": rows, "j": columns})] = value
        body = f"y = x; y[{index}] = {text or value}"
        return Case(body, {"x": X, "i": rows, "j": columns}, y)

    rows, columns = i64([4, -5, 2]), i64([0, 36, -2])
    cube = X[:, :36].reshape(5, 4, 9)
    reads = ["x[x > 2]", "x[x[:, 0, 0] > 0]", "x[:, x[0] > 0]", "x[i, :, j]", "x[:, j, j]"]
    reads += ["x[i[:, None], j]", "x[1, :, j]", "x[..., x[0, 0] > 0]", "x[None, i, 1:, 2]"]
    feed = {"x": cube, "i": rows, "j": i64([0, 3, -2])}
    check(
        opgraph,
        [Case(f"y = {text}", feed, eval(text, dict(feed))) for text in reads]
        + [
            assigned("1", 7),
            assigned("-1, 3:9", X[0, :6], "x[0, :6]"),
            assigned(":, -2", X[:, 0], "x[:, 0]"),
            assigned("9:, 2:1", 1),
            assigned("::2, ::-3", 5),
            assigned("..., None, 4", 5),
            assigned("x > 2", 0),
            assigned("x > 2", -X[X > 2], "-x[x > 2]"),
            assigned("x[:, 0] > 0", X[0], "x[0]"),
            assigned("i", X[:3], "x[:3]"),
            assigned("i, j", [1, 2, 3]),
            assigned(":, j", 9),
            Case(
                "y = x; y[1:3, :] += 2; y[0][1] = 9",
                {"x": i32([[1, 2]] * 3)},
                i32([[1, 9], [3, 4], [3, 4]]),
            ),
        ],
    )


def test_mistakes(opgraph):
    x = {"x": X}
    check(
        opgraph,
        [
            Case("y = x\nfor r in x { y = cast(y, f64) }", x, Fails("'y' is carried.*f32.*f64")),
            Case("y = x\nfor r in x { y = r }", x, Fails("keep its dtype and rank")),
            Case("if sum(x) > 0 { z = x }\ny = z", x, Fails("'z' is set in only one arm")),
            Case("for r in x { z = r }\ny = z", x, Fails("may make no trips")),
            Case("y = x\nif x > 0 { y = -x }", x, Fails("must be one condition")),
            Case("y = x if len(x) > 2 else x[0]", x, Fails("agree in dtype and rank")),
            Case("y = x\nwhile true { y += 1 }", x, Fails("never end")),
            Case("y = x\nfor i in 3 { y += 1 }", x, Fails("a range, a list or a tensor")),
            Case("y = [i for i in range(10 ** 9)]", x, Fails("the limit is 100000")),
            Case("y = x\nfor i in range(10 ** 9) { y = sum(y, i) }", x, Fails("at most 100000")),
            Case(
                "y = x\nfor i in range(n) { y[i] = 0 }",
                x | {"n": i64(6)},
                Fails("index 5 is out of range"),
            ),
            Case("y = x\ny[0] = cast(x[1], f64)", x, Fails("write cast")),
            Case("y = x[x[0] > 0]", x, Fails("a mask has extent")),
        ],
        modes=["optimised", "evaluator"],
    )


def test_a_number_is_stretched_only_where_that_changes_nothing(opgraph):
    def case(statements, expected):
        return Case(f"a, b, y = 1.0, 0.0, 0.0\nfor r in x {{ {statements} }}", {"x": X}, expected)

    refused = Fails("begins as a number and becomes a tensor")
    cases = [
        case("y += sum(a); a = r", refused),
        case("y += sum(exp(a) * 2 + b); a, b = r, r", refused),
        case("y += sum(ones_like(a)); a = r", refused),
        case("c = a; for _ in x { y += sum(c); c = c * 2 }; a = r", refused),
        case("b += full(r.shape, r[0]); y += sum(b)", X[:, 0].cumsum().sum() * f32(X.shape[1])),
        Case(
            "y, s = zeros_like(x), 0\nfor t in range(len(x)) { y[t] = s; s += x[t] }",
            {"x": X},
            X.cumsum(0) - X,
        ),
        case("y += max(b); b = r", X[:-1].max(1).sum()),
        Case(
            "y = 0\nfor t in range(n) { y += x[t, : minimum(n + 1, 9)] }",
            {"x": X, "n": i64(2)},
            X[:2, :3].sum(0),
        ),
        case("y += sum(r - a); a = r", f32(X[-1].sum() - X.shape[1])),
        case("b = maximum(b, r); y += sum(b)", np.maximum.accumulate(X.clip(0)).sum()),
    ]
    check(opgraph, cases, modes=["optimised", "evaluator"])


def test_names_and_fns(opgraph):
    for layer in range(12):
        np.save(opgraph.folder / f"layer.{layer}.npy", np.full(3, layer, "f"))
    source = """
    const WIDTH = 7 // 2
    const LAYERS = 4 * WIDTH
    const ACTIVATION = relu
    fn twice(f, x) { return f(f(x)) }
    fn sign_of(x) {
      if x < 0 { return -1 }
      if x == 0 { return 0 }
      return 1
    }
    graph g(x: f32[N, WIDTH]) -> (y, s) {
      y = twice(square, x)
      for i in range(LAYERS) { y += load(format("layer.{}.npy", i)) }
      y = ACTIVATION(y - 70)
      s = sign_of(x[0, 0])
    }"""
    feeds = [f32([[v, 2, 3]]) for v in (-1, 0, 1)]
    results = opgraph.build(source).run([Call("g", {"x": x}) for x in feeds])
    for x, result in zip(feeds, results, strict=True):
        np.testing.assert_array_equal(result["y"], np.maximum(x**4 + 66 - 70, 0))
        assert result["s"] == x[0, 0]


def test_each_trip_draws_its_own_numbers(opgraph):
    body = "{{ y = zeros([{0}, 64]); for i in range({0}) {{ y[i] = rand([64]) }} }}"
    source = (
        f"graph run(n: i64[]) -> (y) {body.format('n')}\ngraph written() -> (y) {body.format(4)}"
    )
    run, written = opgraph.build(source).run(
        [Call("run", {"n": i64(4)}, 1), Call("written", {}, 1)]
    )
    np.testing.assert_array_equal(run["y"], written["y"])
    assert len(np.unique(run["y"])) == 4 * 64


def test_a_value_that_grows_spares_what_does_not_vary(opgraph):
    x = np.arange(40, dtype="i")
    body = "y = x[:2]\nfor t in range(n) { y = x[x % 2 == 0] }"
    check(opgraph, [Case(body, {"x": x, "n": np.int64(3)}, x[::2])])


def test_while_is_written_out_if_it_has_to_be(opgraph):
    body = "parts, n = [], 8\nwhile n > 1 { parts, n = parts + [x * n], n // 2 }\ny = concat(parts)"
    check(opgraph, [Case(body, {"x": np.ones(1, "f")}, np.float32([8, 4, 2]))])


def test_explain_says_where_a_kernel_runs(opgraph):
    path = opgraph.file("""graph g(x: f32[N]) -> (y) {
      y = x
      while sum(y) > 1 {
        if y[0] > 2 { y = tanh(y) } else { y = y / 2 }
      }
    }""")
    said = [line.split() for line in opgraph("explain", path, "N=8").stdout.splitlines()]
    blocks = {(words[3], words[-1].partition(":")[2]) for words in said if words[:1] == ["runs"]}
    assert blocks == {("trip", "3"), ("first", "4"), ("second", "4")}


def test_an_arm_in_a_loop_changes_an_extent(opgraph):
    x = np.arange(20, dtype="i").reshape(5, 4)
    body = "y = x[:, 0]\nfor t in range(len(x) - 2) { if x.shape[1] > 3 { y = y[1:] + 1 } }"
    check(opgraph, [Case(body, {"x": x}, x[3:, 0] + 3)])


def test_a_target_draws_its_index_once(opgraph):
    def one_more(y):
        assert sorted(y - 100 * np.arange(8)) == [0] * 7 + [1]

    def one_changed(y):
        assert (y[:, 1] == np.arange(6)).all() and (y[:, 0] == -1).sum() == 1

    rows = {"x": i64(np.arange(6).repeat(2).reshape(6, 2))}
    cases = [
        ("y = 100 * arange(8)\ny[randint(0, 8, [])] += 1", {}, one_more),
        ("y = x\ny[randint(0, 6, [])][0] = -1", rows, one_changed),
    ]
    check(opgraph, [Case(*case, seed=seed) for case in cases for seed in (1, 2, 3)])


def test_a_const_keeps_its_stream_when_a_loop_is_built_again(opgraph):
    source = """const NOISE = rand([2])
    graph g(x: f32[N]) -> (s, a, b) {
      s = 0
      for i in range(N) { s = s + sum(NOISE) }
      a = NOISE
      b = rand([2])
    }"""
    (y,) = opgraph.evaluate(source, [Call("g", {"x": f32([1, 2])})])
    assert (y["a"] != y["b"]).all() and y["s"] == 2 * y["a"].sum()


def test_a_counter_is_read_in_the_next_trip_of_an_outer_loop(opgraph):
    body = "y = x\nj = 0\nfor i in range(2) {\ny = y + j\nfor j in range(len(x)) { y = y * 2 }\n}"
    check(opgraph, [Case(body, {"x": f32([1, 2, 3])}, f32([80, 144, 208]))])


def test_assignment_at_a_computed_index(opgraph):
    def with_nine(*index):
        y = X.copy()
        y[index] = 9
        return y

    inputs = {"x": X, "n": i64(3), "a": i64([2, 0, 1])}
    one_hot = "y = zeros([3, len(a)]); for i in range(len(a)) { y[a[i], i] = 1 }"
    cases = [
        Case("y = x; y[n - 1, 1] = 9", inputs, with_nine(2, 1)),
        Case("y = x; y[argmin(a), 1:3] = 9", inputs, with_nine(1, slice(1, 3))),
        Case("y = x; y[[]] = 9", inputs, X),
        Case(one_hot, inputs, np.eye(3, dtype="f")[[2, 0, 1]].T),
        Case("y = n; y[y > 0] += 1", inputs, i64(4)),
    ]
    check(opgraph, cases)


def test_lists_of_numbers(opgraph):
    inputs = {"k": i32([0, 1]), "d": np.array([0.1, 0.2])}
    cases = {
        "l = [1, 2, 3]; l[:1] = [9, 8]; l[9:] = [7]; y = l + [4]": i64([9, 8, 2, 3, 7, 4]),
        "y = cast([0.1, 1e300], f64)": np.array([0.1, 1e300]),
        "y = cast([16777217.0], i64)": i64([16777217]),
        "y = [1, 2] * 0.5": f32([0.5, 1]),
        'y = einsum("i,i,->i", d, [1, 2], 2)': np.array([0.2, 0.8]),
        'y = searchsorted([0.1, 0.2], d, "right")': i64([1, 2]),
        "y = searchsorted(d, [0.2])": i64([1]),
        "y = searchsorted([16777216, 16777217], 16777217)": i64(1),
        "y = diff(d, prepend=[0.1])": np.array([0, 0.1]),
        "y = pick(k, [5])": i64([5, 5]),
        "y = dequantize(cast(k, u64) << 63, 1.0)": f32([0, 2**63]),
        "y = searchsorted([0.5, 1.5], k)": Fails("i32"),
        "y = diff(k, prepend=0.5)": Fails("i32"),
        "y = pick(k, [d, 1], f32)": Fails("of the given dtype"),
        "y = [1, 2, 3]; y[::2] = [0, 0]": i64([0, 2, 0]),
        "y = searchsorted([1, 2, 3], [2.5])": i64([2]),
    }
    check(opgraph, [Case(body, inputs, y) for body, y in cases.items()], ["optimised", "evaluator"])


def test_a_loop_with_nothing_left_to_do(opgraph):
    body = "y, go = x, len(x) > 0; while go { y = y * 1; go = false }"
    check(opgraph, [Case(body, {"x": X}, X)], ["optimised"])


def test_a_value_that_grows_leaves_the_others_of_its_loop_alone(opgraph):
    body = """y, kept = 0.0, x
      for o in range(n) {
        a, b, d = x, sin(kept), z
        c = b
        for i in range(70) { a, b, c, d = concat([a, x]), c * 2, c + 1, d + 1 }
        kept = b + c + sum(a)
        y += sum(d) + 0 * sum(kept)
      }"""
    inputs = {"x": f32([5, 5]), "z": np.zeros(32, "f4"), "n": i64(1)}
    check(opgraph, [Case(body, inputs, f32(70 * 32))], ["optimised", "-O0"])
