"""Random integer arithmetic that is used as a size, which the compiler rewrites, against NumPy."""

import operator
import random

import numpy as np
from harness import Case, array, check, i64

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
