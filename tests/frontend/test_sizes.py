"""Random integer arithmetic that is used as a size, which the compiler rewrites, against NumPy."""

import operator
import random

import numpy as np
import pytest
from harness import Call, Case, Fails, array, check, f32, i64

DTYPES = {"i8": np.int8, "u8": np.uint8, "i16": np.int16, "u32": np.uint32, "i64": np.int64}
FORMS = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} // {})": operator.floordiv,
    "({} % {})": operator.mod,
    "minimum({}, {})": np.minimum,
    "maximum({}, -{})": lambda x, y: np.maximum(x, -y),
    "where({0} < {1}, abs({0}), {1})": lambda x, y: np.where(x < y, abs(x), y),
    "where({0} != {1}, {1}, 1)": lambda x, y: np.where(x != y, y, 1),
    "sum(stack([{0}, {1}, {1}])[-2::-1])": operator.add,
}
BOUNDS = "a N M N-M -M N//2 a%3 1 -1 2 -2 N-1 2*M-N".split()


def arithmetic(rng, names, dtype, depth):
    """An expression of 0-D tensors, and its value."""
    if depth == 0:
        text = rng.choice([*names, "0", "3", "-2", "64"])
        return f"cast({text}, {dtype})", np.array(eval(text, dict(names))).astype(DTYPES[dtype])
    if rng.random() < 0.15:
        text, value = arithmetic(rng, names, rng.choice(list(DTYPES)), depth - 1)
        return f"cast({text}, {dtype})", value.astype(DTYPES[dtype])
    (left, x), (right, y) = (arithmetic(rng, names, dtype, depth - 1) for _ in range(2))
    form, compute = rng.choice(list(FORMS.items()))
    with np.errstate(all="ignore"):
        return form.format(left, right), np.asarray(compute(x, y))


def random_slice(rng, names):
    steps = [text for text in BOUNDS if eval(text, dict(names))]
    return ":".join(rng.choice(["", "", "", *choices]) for choices in (BOUNDS, BOUNDS, steps))


def random_case(rng):
    names = {"a": rng.randint(-20, 20), "b": rng.randint(-128, 127)}
    names |= {"N": rng.randint(0, 12), "M": rng.randint(0, 5)}
    x = np.arange(names["N"] * names["M"], dtype=np.float32).reshape(names["N"], names["M"])
    # What is required narrows the ranges that the simplifier relies on.
    body = [f"require({name} > {names[name] - 2})" for name in rng.sample(list(names), 1)]
    text, value = arithmetic(rng, names, rng.choice([*DTYPES, "i64", "i64"]), 3)
    view = "x" + "".join(f"[{random_slice(rng, names)}].T" for _ in range(3))
    body += [f"n = size(as_size({text}))", f"y = flatten({view})"]
    inputs = {"x": x, "a": i64(names["a"]), "b": array(names["b"], "i8")}
    wanted = {"n": i64(int(value)), "y": eval(view, {"x": x, **names}).ravel()}
    return Case("\n".join(body), inputs, wanted, extents={"x": "N, M"})


def test_sizes_keep_their_values(opgraph):
    rng = random.Random(1)
    cases = [random_case(rng) for _ in range(200)]
    check(opgraph, cases, modes=["evaluator"])
    check(opgraph, cases[:30], modes=["optimised"])


def test_a_flag_may_come_from_a_sum_that_wraps(opgraph):
    inputs = {"a": i64(2**63 - 1), "b": i64(5)}
    check(opgraph, [Case("y = arange(cast(cast(a + b, bool), i64))", inputs, i64([0]))])


def test_arithmetic_on_data_wraps_in_conditions_and_indices(opgraph):
    factor = 6364136223846793005
    inputs = {"a": i64(2), "b": array(2**32 - 1, "u32"), "x": i64([0, 1, 2, 3, 4])}
    hashes = {f"a * {factor}": 2 * factor, f"cast(b, i64) * {factor}": (2**32 - 1) * factor}
    hashes |= {f"a + {2**63 - 1}": 2**63 + 1, "cast(b, i64) * cast(b, i64)": (2**32 - 1) ** 2}
    cases = []
    for text, exact in hashes.items():
        h = (exact + 2**63) % 2**64 - 2**63
        uses = {"x[1] if h > 0 else x[2]": 1 if h > 0 else 2, "x[h % 5]": h % 5}
        uses["len(x[: clip(h, 1, 3)])"] = min(max(h, 1), 3)
        cases += [Case(f"h = {text}; y = {use}", inputs, i64(y)) for use, y in uses.items()]
    check(opgraph, cases, modes=["optimised", "evaluator"])


def test_simplifying_makes_no_overflow_of_its_own(opgraph):
    a, b, most = 6 * 10**18 + 1, 6 * 10**18 + 2, 2**63 - 1
    numbers = {"a": a, "b": b, "most": most, "n": 4 * 10**10, "d": 2**32 + 1}
    inputs = {name: i64(value) for name, value in numbers.items()} | {"x": i64([0] * 7)}
    bounds = {
        "(a % 7 + b % 7) % 7": (a + b) % 7,
        "(a % 7 * 3) % 7": a * 3 % 7,
        "minimum(minimum(maximum(most, 0), 5) + 1, 3)": 3,
        "n // maximum(d, 1) // maximum(d, 1)": 0,
    }
    cases = [Case(f"y = len(x[: {bound}])", inputs, i64(k)) for bound, k in bounds.items()]
    size = {"e": np.zeros((5_000_000, 0), "f4")}
    body = "y = (len(e) * len(e) % 1000003 * 1000000) % 1000003"
    cases.append(Case(body, size, i64(5_000_000**2 * 10**6 % 1000003), extents={"e": "N, 0"}))
    i = np.arange(100_000) * 2654435761
    hashed = (i % 1000000007 * 999999937) % 1000000007
    body = """h = (arange(100000) * 2654435761 % 1000000007 * 999999937) % 1000000007
      y = sum(where(h < 500000000, z, 0))"""
    cases.append(Case(body, {"z": np.ones_like(i)}, i64((hashed < 500_000_000).sum())))
    check(opgraph, cases)


def test_a_factor_is_not_packed_ahead_of_its_checks(opgraph):
    body = """y = s
      for t in range(len(ns)) {
        v = reshape(reshape(reshape(w, u.shape), [ns[t], 64]), [64, 65536])
        y = (y @ v)[:, :64] + sum(y @ v)
      }"""
    inputs = {"w": f32([1, 2]), "u": f32([1, 2]), "ns": i64([1, 1]), "s": np.ones((64, 64), "f4")}
    extents = {"w": "K", "u": "J", "ns": "T", "s": "M, 64"}
    case = Case(body, inputs, Fails("cannot turn 2 elements", 2), extents=extents)
    check(opgraph, [case], ["optimised", "-O0"])


def test_an_arm_that_a_later_check_rules_out(opgraph):
    body = """if x.shape[2] >= 9 { y = sum(conv(x, w)) } else { y = sum(x) }
      y += sum(update_slice(zeros([4]), x[0, 0], [0]))"""
    inputs = {"x": f32([[[1, 2, 3]]]), "w": np.ones((1, 1, 9), "f4")}
    check(opgraph, [Case(body, inputs, f32(12), extents={"x": "1, 1, N", "w": "1, 1, 9"})])


def test_such_an_arm_may_be_rebuilt(opgraph):
    source = """graph g(x: f32[2, N]) -> (y) {
      if N >= 9 { s = sum(x[:, 8:] @ ones([N - 8, 64])) } else { s = sum(x * x) }
      require(N < 5, "too many")
      y = s + grad(s, x)
    }"""
    for flags in [(), ("--precision", "bf16"), ("--quantize", "int8")]:
        [result] = opgraph.build(source, *flags).run([Call("g", {"x": f32([[1], [2]])})])
        assert result["y"].tolist() == [[7], [9]]


def test_a_slice_of_a_long_chain_of_concatenations(opgraph):
    steps = "x = concat([x, r])\n" * 6000
    source = f"graph g(a: f32[2], r: f32[1]) -> (y) {{ x = a\n{steps} y = x[:1] }}"
    assert "y: f32[1]" in opgraph.capped("dump", opgraph.file(source), "--after", "fold").stdout


def test_a_view_that_is_folded_away_is_still_checked_first(opgraph):
    huge, refused = i64(10**9), Fails("cannot turn 4 elements", 0)
    inputs = {"x": i64([1, 1, 1, 1]), "b": huge, "c": huge, "bs": i64([10**9, 10**9])}
    bodies = [
        "y = arange(sum(reshape(reshape(x, [b]), [c])) % 5)",
        "y, m = 0, as_size(c); for n in bs { y += sum(reshape(reshape(x, [n]), [m])) }",
    ]
    check(opgraph, [Case(body, inputs, refused) for body in bodies], modes=["optimised"])


def test_a_count_may_be_zero_though_no_extent_always_is(opgraph):
    body = """a = 1 if len(x) < 3 else 0
              y = sum(broadcast_to(x[:, None, None], [len(x), a, 1 - a]), axis=[1, 2]) + x"""
    check(opgraph, [Case(body, {"x": f32([1, 2, 3, 4, 5])}, f32([1, 2, 3, 4, 5]))])


def test_conditions_near_the_limits_of_i64(opgraph):
    inputs = {
        "most": i64(2**63 - 1),
        "least": i64(-(2**63)),
        "k": array(1, "i32"),
        "x": i64([1, 2]),
    }
    inputs |= {"a": i64(2**62 + 1), "b": i64(2), "c": i64(2**32 + 3), "h": i64(range(99991, 99998))}
    steps = "".join(f"z = (z + 1) * h[{i}]; " for i in range(1, 7))
    conditions = [
        "most > 10 - cast(k, i64)",
        "most < 100 - len(x)",
        "max(stack([a * b, b])) == b",
        "abs(least) < 0",
        "least // (1 - b) < 0",
        "cast(maximum(c, 0), i32) == 3",
        "z * 3 % 3 == 0",
        "cast(len(x), i64) * 6364136223846793005 > 0",
    ]
    body = "z = h[0]; {}c = {}; y = len(x[: where(c, 2, 1)]) == 1 + cast(c, i64)"
    cases = [Case(body.format(steps, c), inputs, np.array(True)) for c in conditions]
    check(opgraph, cases, modes=["optimised", "evaluator"])


def test_a_bound_that_has_wrapped_reads_nothing_outside(opgraph):
    inputs = {"x": i64([1] * 10), "a": i64(3 * 10**18), "u": array(4 * 10**9, "u32")}
    inputs["most"] = i64(2**63 - 1)
    cases = {
        "s = maximum(a, 0) * 4; y = sum(x[s : s + 4])": Fails("overflows"),
        "s = cast(u, i64) * cast(u, i64); y = sum(x[s : s + 4])": Fails("overflows"),
        "s = cast(u, i64) * 4000000000; y = sum(x[s : s + 4])": i64(0),
        "s = maximum(as_size(a), 0) * 4; y = sum(x[s : s + 4])": Fails("overflows"),
        "y = 0; for i in range(abs(a), abs(a) + 1) { y += sum(x[4 * i :]) }": Fails("overflows"),
        "n = a % 7 + 7001; _ = zeros([n]); s = n**4 * n; y = sum(x[s : s + 4])": i64(0),
        "y = sum(x[: most - 1])": i64(10),
        "y = sum(x[: where(a > 0, 9223372036854775807, a)])": i64(10),
    }
    check(opgraph, [Case(body, inputs, y) for body, y in cases.items()], ["optimised", "-O0"])


def test_no_kernel_relies_on_a_check_that_waits_for_its_message(opgraph):
    inputs = {"x": i64([1] * 10), "k": i64(10**11), "w": i64([1, 2, 3, 4])}
    bodies = {
        "too far": [
            """m, s = as_size(sum(w)), as_size(k); require(s >= 0)
               require(s < 8, "{} is too far of {}", s, m); y = zeros([sum(x[s : s + 2])])""",
            """y = x[:2]; for t in range(len(w)) { s = as_size(k); require(s >= 0)
               require(s < 8, "{} is too far in {}", s, t); y = y * 2 + sum(x[s : s + 2]) }""",
        ],
        "out of range": [
            "s, one = as_size(-k), ones([1], i64); "
            "_ = update_slice(zeros([sum(w)], i64), one, [s]); "
            "y = zeros([sum(cumsum(update_slice(update_slice(x, one, [3]), one, [s])))])"
        ],
    }
    cases = [
        Case(b, inputs, Fails(text), dynamic=False, extents={"w": "W"})
        for text in bodies
        for b in bodies[text]
    ]
    check(opgraph, cases, modes=["optimised", "-O0"])


def test_arithmetic_on_an_input_keeps_extents_and_counters_known(opgraph):
    source = """graph g(x: f32[N], a: i64[]) -> (block, ring, y) {
      block = arange(a * N, a * N + 4)
      ring = arange((a + 1) % N, (a + 1) % N + 4)
      y, i = x, a
      while i + 1 < N { y = cumsum(y); i += 1 }
    }"""
    assert "(block: i64[4], ring: i64[4]," in opgraph("check", opgraph.file(source)).stdout
    assert "temporary i" not in opgraph.dump(source, "--after", "plan")


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_the_host_reads_no_more_than_a_float_that_it_selects(opgraph, dtype):
    source = f"""graph g(a: {dtype}[], b: {dtype}[1], c: {dtype}[1]) -> (y) {{
      y = arange(cast(where(a < c[0], b[0], a), i64))
    }}"""
    inputs = {"a": array(1, dtype), "b": array([3], dtype), "c": array([2], dtype)}
    [result] = opgraph.build(source).run([Call("g", inputs, guard_after=True)])
    assert result["y"].tolist() == [0, 1, 2]


def test_slices_whose_starts_cancel_are_checked_before_they_are_read(opgraph):
    inputs = {"x": f32([1] * 8), "m": i64(10**9), "s": i64(0), "n": i64(1)}
    there_and_back = "slice_view(slice_view(x, [{0}], [1], [m]), [-{0}], [1], [m])".format
    bodies = [
        f"y = arange(sum(cast({there_and_back('s')} > 0, i64)))",
        f"y = 0.0; for t in range(n) {{ y += sum({there_and_back('t * t')}) }}",
    ]
    cases = [Case(body, inputs, Fails("reaches element")) for body in bodies]
    check(opgraph, cases, modes=["optimised", "-O0"])
