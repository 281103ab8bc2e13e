"""Creation and slicing ops, with each attribute a literal, a constant tensor and an input."""

import itertools

import numpy as np
import pytest
from harness import ALL, DTYPES, Call, Case, Fails, array, cast, check, f32, f64, i32, i64, literal
from numpy import inf, nan

pytestmark = pytest.mark.portable

LOW, HIGH = -(2**63), 2**63 - 1


def given_every_way(call, attributes, expected, **tensors):
    """Cases of a call in which {name} stands for each attribute: a number, or a list of them."""

    def tensor(value, wide=True):
        if isinstance(value, float):
            return f32(value)
        return i64(value) if wide or np.abs(f64(value)).max(initial=0) >= 2**31 else i32(value)

    def case(texts, inputs):
        return Case(f"y = {call.format(**texts)}", {**tensors, **inputs}, expected)

    def spelt(value):
        return str(value).replace(str(LOW), f"{LOW + 1} - 1")

    yield case({name: spelt(value) for name, value in attributes.items()}, {})
    # The "folded" mode runs each of these with constant tensors too.
    yield case({name: name for name in attributes}, {k: tensor(v) for k, v in attributes.items()})

    # Lists of 0-D tensors of both widths and literals; scalars that the graph computes.
    texts, inputs = {}, {}
    for name, value in attributes.items():
        if isinstance(value, list):
            entries = {f"{name}{i}": tensor(v, wide=i > 0) for i, v in enumerate(value) if i != 1}
            names = [f"{name}{i}" if i != 1 else spelt(v) for i, v in enumerate(value)]
            texts[name] = f"[{', '.join(names)}]"
            inputs.update(entries)
        else:
            texts[name], inputs[name] = f"max({name})", np.stack([tensor(value, wide=False)] * 2)
    yield case(texts, inputs)


def fixed(cases):
    """A 1-D tensor that stands for a list must have a length that is known."""
    return [Case(**{**vars(case), "dynamic": False}) for case in cases]


def like(shape, dtype, holds=lambda y: True):
    """Expects just a type, and something of the values."""

    def expectation(y):
        assert (y.dtype, y.shape) == (DTYPES[dtype], tuple(shape)), "its type"
        assert np.all(holds(y)), "its values"

    return expectation


SHAPES = ([2, 3, 4], [], [3, 0])


def test_fills(opgraph):
    cases = []
    for shape in SHAPES:
        attributes, x = {"shape": shape}, np.full(shape, nan, np.float32)
        cases += given_every_way("ones({shape})", attributes, np.ones(shape, "f4"))
        cases += given_every_way("zeros({shape}, i16)", attributes, np.zeros(shape, "i2"))
        cases += given_every_way(
            "full({shape}, {value})", {**attributes, "value": 2.5}, np.full(shape, 2.5, "f4")
        )
        cases += given_every_way("full_like(x, {value})", {"value": 7}, np.full_like(x, 7), x=x)
        # These have no attributes of their own, so the shape that they copy is what varies.
        for name, value in (("ones_like", 1), ("zeros_like", 0)):
            cases += given_every_way(
                f"{name}(full({{shape}}, nan), u8)", attributes, np.full(shape, value, "u1")
            )
    check(opgraph, fixed(cases))


def test_empty_is_safe_to_read(opgraph):
    cases = []
    for shape in SHAPES:
        attributes, want = {"shape": shape}, np.zeros(shape, "i4")
        cases += given_every_way("empty({shape})", attributes, like(shape, "f32"))
        cases += given_every_way("empty_like(ones({shape}), i32) & 0", attributes, want)
    check(opgraph, [Case(**{**vars(case), "same_bits": False}) for case in fixed(cases)])


def test_fill_dtypes(opgraph):
    x = i32([[5, 6]])
    cases = [
        Case("y = full([2], true)", {}, array([1, 1], "bool")),
        Case("y = full([2], 3)", {}, i64([3, 3])),
        Case("y = full([2], 3.0)", {}, f32([3, 3])),
        Case("y = full([2], v)", {"v": array(3, "u16")}, array([3, 3], "u16")),
        Case("y = full([1], v, i8)", {"v": f32(100.5)}, array([100], "i8")),
        Case("y = full([1], -2.7, i32)", {}, i32([-2])),
        Case("y = full([1], 0.1, f64)", {}, f64([0.1])),
        Case("y = full_like(x, 0.7)", {"x": x}, i32([[0, 0]])),
        Case("y = full_like(x, v, f64)", {"x": x, "v": f32(0.5)}, f64([[0.5, 0.5]])),
        Case("y = constant(2, u8)", {}, array(2, "u8")),
        Case('y = constant(1.5, f16, [2], name="half")', {}, array([1.5, 1.5], "f16")),
        Case('y = ones_like(x=x, dtype=f32, name="unit")', {"x": x}, f32([[1, 1]])),
        Case('y = ones_like(x, bool, "unit")', {"x": x}, array([[1, 1]], "bool")),
        Case("y = ones_like(x, device=0)", {"x": x}, Fails("device")),
        Case("y = full([2], v)", {"v": f32([1])}, Fails("must be a number or a 0-D")),
        Case("y = ones(n)", {"n": f32(2)}, Fails("must be .*integer")),
        Case("y = ones([n])", {"n": f32(2)}, Fails("must be .*integer")),
    ]
    for name, value in (("ones", 1), ("zeros", 0)):
        body = "\n".join(f"as_{t} = {name}([n], {t}); like_{t} = {name}_like(as_{t})" for t in ALL)
        wanted = {f"{form}_{t}": array([value] * 35, t) for t in ALL for form in ("as", "like")}
        cases.append(Case(body, {"n": i64(35)}, wanted))
    check(opgraph, cases)


def test_arange(opgraph):
    def ramp(start, step, count):
        return f32(start + np.arange(count) * step)

    cases = [*given_every_way("arange({end})", {"end": 37}, np.arange(37))]
    for bounds, want in [
        ((5, 0, -2), i64([5, 3, 1])),
        ((5, 0, 1), i64([])),
        ((2**53 + 1, 2**53 + 4, 2), i64([2**53 + 1, 2**53 + 3])),
        ((LOW, HIGH, HIGH), i64([LOW, -1, HIGH - 1])),
        ((1.0, 6.0, 1.0), f32([1, 2, 3, 4, 5])),
        ((3, 9, 2.0), f32([3, 5, 7])),
        ((0.5, -8.0, -0.25), ramp(0.5, -0.25, 34)),
    ]:
        attributes = dict(zip(("start", "end", "step"), bounds))
        cases += given_every_way("arange({start}, {end}, {step})", attributes, want)
    cases += [
        Case("y = arange(0, 1, 0.1)", {}, ramp(0, 0.1, 10)),
        Case("y = arange(1, 1.3, 0.1)", {}, ramp(1, 0.1, 4)),
        Case("y = arange(1, 1.3, step, f32)", {"step": f64(0.1)}, ramp(1, 0.1, 4)),
        Case("y = arange(0, 1000, step, f32)", {"step": f64(0.1)}, ramp(0, 0.1, 10000)),
        Case("y = arange(2, 5, dtype=u8)", {}, array([2, 3, 4], "u8")),
        Case("y = arange(n, dtype=bf16)", {"n": i32(300)}, cast(np.arange(300), "bf16")),
        Case("y = range(1, n, 3)", {"n": i64(8)}, i64([1, 4, 7])),
        Case("y = arange(sum(counts))", {"counts": i64([2, 0, 3])}, np.arange(5)),
        Case("y = arange(sum(arange(sum(counts))))", {"counts": i32([1, 3])}, np.arange(6)),
        Case("y = arange(a, 2**62, 2**61)", {"a": i64(-(2**62))}, np.arange(-2, 2) * 2**61),
        Case("y = arange(0, b)", {"b": i64(LOW)}, i64([])),
        Case("y = arange(n)[2]", {"n": i64(4)}, i64(2)),
    ]
    check(opgraph, cases)
    # With a literal step, bounds further apart than i64 can say are refused, and never wrap.
    far_apart = Case("y = arange(a, b, 2**62)", {"a": i64(LOW), "b": i64(HIGH)}, Fails("overflows"))
    check(opgraph, [far_apart], modes=["optimised", "evaluator"])


def test_linspace(opgraph):
    def exact(start, stop, num):
        y = start + np.arange(num) * (stop - start) / max(num - 1, 1)
        y[1:][-1:] = stop
        return y

    cases = []
    for bounds in [(1.0, 5.0, 5), (2.5, -7.0, 50), (2.5, 7.0, 1), (0.0, 1.0, 0), (-3, 4, 8)]:
        attributes = dict(zip(("start", "stop", "num"), bounds))
        cases += given_every_way(
            "linspace({start}, {stop}, {num})", attributes, f32(exact(*bounds))
        )
    cases += [
        Case("y = linspace(-5, 5, n, i32)", {"n": i64(4)}, i32([-5, -2, 1, 5])),
        Case("y = linspace(0.1, 0.7, n, f64)", {"n": i64(38)}, exact(0.1, 0.7, 38)),
        Case("y = linspace(a, 0.3, 4, f64)[-1]", {"a": f64(-1e10)}, f64(0.3)),
        Case("y = linspace(0, 1, n)", {"n": f32(3)}, Fails("'num' of linspace must be an integer")),
    ]
    check(opgraph, cases)


def test_slices(opgraph):
    line, cube = i32(range(5)), f32(range(125)).reshape(5, 5, 5)
    cases = []
    for start, end, step in [
        (-3, -1, 1),
        (4, -6, -1),
        (100, -100, -2),
        (4, -1, -1),
        (LOW, HIGH, 2),
    ]:
        attributes = {"starts": [start], "ends": [end], "strides": [step]}
        call = "strided_slice(x, [0], {starts}, {ends}, {strides})"
        cases += given_every_way(call, attributes, line[start:end:step], x=line)
    for starts, ends in [([1, 1], [3, 3]), ([3, 0], [1, 1000])]:
        attributes = {"starts": starts, "ends": ends}
        want = cube[:, starts[0] : ends[0], starts[1] : ends[1]]
        cases += given_every_way("slice(x, [1, -1], {starts}, {ends})", attributes, want, x=cube)
    attributes = {"starts": [0, 0], "ends": [4, 4], "strides": [2, 2]}
    call = "strided_slice(x, [1, 2], {starts}, {ends}, {strides})"
    cases += given_every_way(call, attributes, cube[:, 0:4:2, 0:4:2], x=cube)
    cases.append(Case("y = slice(x, [], [], [])", {"x": f32(3)}, f32(3)))
    cases.append(Case("y = strided_slice(x, [], [], [], [])", {"x": f32(3)}, f32(3)))
    cases.append(Case("y = slice(x, [1], [0], [1])", {"x": line}, Fails("axis")))
    check(opgraph, fixed(cases))


def test_one_library_serves_every_slice(opgraph):
    bounds = [LOW, -7, -5, -2, -1, 0, 1, 4, 5, 9, HIGH]
    steps = [LOW, -6, -2, -1, 1, 2, 3, HIGH]
    grid = list(itertools.product([0, 1, 5, 40], bounds, bounds, steps))
    built = opgraph.build("""
        graph g(x: i32[N], a: i64[], b: i64[], s: i64[]) -> (y, z) {
          y = strided_slice(x, [0], [a], [b], [s])
          z = x[a:b:s]
        }""")
    calls = [
        Call("g", {"x": i32(range(n)), "a": i64(a), "b": i64(b), "s": i64(s)})
        for n, a, b, s in grid
    ]
    for (n, a, b, s), got in zip(grid, built.run(calls)):
        assert isinstance(got, dict), (n, a, b, s, got)
        assert got["y"].tolist() == got["z"].tolist() == list(range(n))[a:b:s], (n, a, b, s)


RANDOM = {
    "rand({shape})": ({}, "f32", lambda y: (0 <= y) & (y < 1)),
    "randn({shape}, f64)": ({}, "f64", lambda y: abs(y) < 7),
    "standard_normal({shape})": ({}, "f32", lambda y: abs(y) < 7),
    "uniform({shape}, f32, {low}, {high})": (
        {"low": 5.0, "high": 6.0},
        "f32",
        lambda y: y // 1 == 5,
    ),
    "normal({mu}, {sigma}, {shape})": (
        {"mu": 50.0, "sigma": 0.5},
        "f32",
        lambda y: abs(y - 50) < 4,
    ),
    "randint({low}, {high}, {shape})": ({"low": -6, "high": -3}, "i64", lambda y: abs(y + 5) <= 1),
    "randint_like(zeros({shape}), {low}, {high})": (
        {"low": 4, "high": 7},
        "f32",
        lambda y: np.isin(y, [4, 5, 6]),
    ),
}


@pytest.mark.parametrize("call", RANDOM, ids=lambda call: call.split("(")[0])
def test_random_ops(opgraph, call):
    attributes, dtype, holds = RANDOM[call]
    cases = []
    for shape in SHAPES:
        typed, first = like(shape, dtype, holds), []

        def expectation(y, typed=typed, first=first):
            typed(y)
            first.append(y)
            assert (y == first[0]).all(), "the same draw however the attributes are given"

        cases += given_every_way(call, {**attributes, "shape": shape}, expectation)
    check(opgraph, fixed(cases))


def test_random_defaults(opgraph):
    def spans(low, high):
        return lambda y: y.min() == low and y.max() == high

    def fills(low, high):
        return lambda y: low <= y.min() < low + 0.1 and high - 0.1 < y.max() < high

    mean = f64([[0], [100]])
    check(
        opgraph,
        [
            Case("y = uniform([500])", {}, like([500], "f32", fills(-1, 1))),
            Case("y = uniform([3], min=2, max=2)", {}, f32([2, 2, 2])),
            Case("y = randint(n, shape=[200])", {"n": i64(3)}, like([200], "i64", spans(0, 2))),
            Case("y = randint(5, 6)", {}, i64([5])),
            Case("y = randint(-2, 2, [200], i32)", {}, like([200], "i32", spans(-2, 1))),
            Case("y = randint_like(zeros([99], bool), 2)", {}, like([99], "bool", spans(0, 1))),
            Case("y = normal(m, s)", {"m": f32(3), "s": f32(0)}, f32(3)),
            Case("y = normal(1, s)", {"s": f64([0, 0])}, f64([1, 1])),
            Case("y = normal(m, s)", {"m": mean, "s": f64([0, 0, 0])}, mean + np.zeros(3)),
            Case(
                "y = normal(m, 1, [2, 9])", {"m": mean}, like([2, 9], "f64", lambda y: y - mean < 7)
            ),
            Case("y = normal(0, -1, [2])", {}, Fails("negative|at least 0")),
            Case("y = normal(0, 1)", {}, Fails("shape")),
        ],
    )


def test_constant_attributes_give_fixed_shapes(opgraph):
    n, bounds = literal(i32(3)), literal(i64([2, 3]))
    source = f"""graph g(x: f32[9]) -> (a, b, c, d, e, f) {{
        n = {n}
        a = ones([n, 4]); b = randn({bounds}); c = arange(n * 2); d = linspace(0, 1, n + 2)
        e = slice(x, [0], [n], [sum({bounds})]); f = randint(0, 5, [n, n])
    }}"""
    signature = opgraph("check", opgraph.file(source)).stdout
    for output in "a: f32[3, 4]|b: f32[2, 3]|c: i64[6]|d: f32[5]|e: f32[2]|f: i64[3, 3]".split("|"):
        assert output in signature


BAD_VALUES = [
    *(
        (call, i64(-1))
        for call in [
            *(
                f"{op}([2, v])"
                for op in "ones zeros empty rand randn standard_normal uniform".split()
            ),
            "full([v], 1)",
            "normal(0, 1, [v])",
            "randint(0, 2, [v])",
            "linspace(0, 1, v)",
            "zeros([v, v])",
            "sum(ones([v]))",
            "eye(v)",
            "broadcast_to(x[:1], [v])",
            "randint(v, shape=[2])",
            "randint(3, v, [2])",
            "randint_like(x, -1, v)",
        ]
    ),
    *(
        (call, i64(0))
        for call in [
            "arange(0, 5, v)",
            "x[::v]",
            "strided_slice(x, [0], [0], [2], [v])",
            "max(x[:v])",
        ]
    ),
    *(("arange(0, 5, v)", f32(step)) for step in (0, nan, inf)),
    ("arange(0, v, 1.0)", f32(inf)),
    ("arange(0, 5, v, i64)", f32(0.5)),
    ("uniform([2], f32, v, 1)", f32(2)),
    ("ones([v, v])", i64(2**32)),
    ("ones([v, 4], f64)", i64(2**59)),
    ("sum(ones([v, v, v]))", i64(2**22)),
    ("arange(-v, v)", i64(HIGH)),
    ("reshape(x, [v, 2])", i64(3)),
    ("x + ones([v])", i64(1)),
    ("x + ones([v])", i64(5)),
    ("x[v]", i64(4)),
    ("x[v]", i64(-5)),
    ("gather(x, v, axis=0)", i64([0, 4])),
    ("gather(x, v, axis=0)", i32([-5, 0])),
    ("sum(gather(x, v, axis=0))", i64([0, 2**40])),
    ("gather(x[4:], v, axis=0)", i64([0])),
    ("update_slice(x, x[:2], [v])", i64(3)),
    ("update_slice(x, x[:2], [v])", i64(HIGH)),
]


def test_bad_values_give_a_status_that_names_the_line(opgraph):
    def case(call, v):
        body = f"x2 = x * 2\nbad = {call}\ny = bad"
        return Case(body, {"x": f32([1, 2, 3, 4]), "v": v}, Fails(r"^status \d", line=1))

    check(opgraph, itertools.starmap(case, BAD_VALUES), modes=["optimised", "-O0"])


def test_bad_constants_are_refused(opgraph):
    cases = [
        Case(
            f"y = {call}",
            {"x": f32([1, 2, 3, 4]), "v": v},
            Fails("status [12]:|error: (?!unknown|expected|internal)"),
        )
        for call, v in BAD_VALUES
        if (call, v.tolist()) != ("x + ones([v])", 1)  # a fixed extent of 1 does stretch
    ]
    check(opgraph, cases, modes=["folded"])
