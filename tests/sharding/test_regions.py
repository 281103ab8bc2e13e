"""Loops and branches over global tensors, and gradients through them, against the evaluator."""

import re
from dataclasses import dataclass

import numpy as np
import pytest
from ranks import check_programs, needs_mpi, spell

HEADER = """placement q = cpu([4])
placement m = cpu([2, 2])
placement low = cpu([2])
placement high = cpu([2], ranks=[2, 3])
fn splits(g, y, x) { return to_global(g * 2, q(split(0))) }
"""
RECURRENCE = """h = x[0]
    for t in range(n) { h = relu(h @ w + x[t]) }
    y, z = grad(sum(h * h), [w, x])"""

# The inputs besides n, which is 3, and the body. N is 5 and M is 2, and so are K and L.
PROGRAMS = [
    ("w: f32[4, 4] on q(B), x: f32[3, N, 4] on q(S1)", RECURRENCE),
    ("w: f32[4, 4], x: f32[3, N, 4] on q(S1)", RECURRENCE),
    ("w: f32[4, 4] on m(B, S1), x: f32[3, N, 4] on m(S1, B)", RECURRENCE),
    (
        "w: f32[4], x: f32[4] on q(S0)",
        """h = w
        for t in range(n) { h = h * 2 }
        if n > 5 { k = 1.0 } else { k = w[0] * 3 }
        y, z = grad(sum(h * x), w), grad(sum(k * x), w)""",
    ),
    (
        "w: f32[12], x: f32[N, 12] on m(S0, S1)",
        "y, z = grad(sum(cumprod(w) * x), w), grad(sum(cumprod(x[:, :9], 1)), x)",
    ),
    (
        "w: f32[4] on q(P), x: f32[N, 4] on q(S0)",
        """s = w
        for t in range(n) {
          for u in range(t) { s = s + sum(x * w, 0) }
          if t == 1 { s = -s }
        }
        y, z = grad(sum(s * s), [w, x])""",
    ),
    (
        "w: f32[4], x: f32[4] on low(S0)",
        """h = x
        for t in range(n) { h = to_global(to_global(h * w, high(S0)) * w, low(S0)) }
        y, z = grad(sum(h), w), grad(sum(to_global(x * w, high(S0)) * w), w)""",
    ),
    (
        "w: f32[3, 4], x: f32[4] on low(S0)",
        """h = x
        for t in range(n) { h = to_global(to_global(h * w[t], high(S0)) * w[2 - t], low(S0)) }
        y, z = grad(sum(h), [w, x])""",
    ),
    (
        "w: f32[4], x: f32[4] on q(S0)",
        """h, k = w, w
        for t in range(n) { h = custom_gradient(h * 2, h, splits) }
        if n > 1 { k = custom_gradient(k * 2, k, splits) }
        y, z = grad(sum(h), w), grad(sum(k), w)""",
    ),
    (
        "w: f32[8, 4] on q(S0), x: f32[N] on q(S0)",
        """s = 0.0
        for t in range(n) { s += sum(square(w[cast(x, i64) + t])) }
        y, z = grad(s, w), s""",
    ),
    (
        "x: f32[N, M] on m(S1, S0), w: f32[K, L] on m(S1, S0)",
        """y, z = pad(x, [[0, 2], [0, 0]]), w
        if n > 0 {
          require(L == M)
          y = update_slice(y, w, [1, 0])
        }""",
    ),
    (
        "x: f32[N, 4] on q(S0)",
        """if n > 3 { y = x * 2 } else { y = sum(x, 0, keepdims=true) }
        z = zeros([0, 4])
        for t in range(n) { z = concat([x, z]) if t == 1 else x }""",
    ),
]


@dataclass
class Program:
    name: str
    parameters: str
    body: str
    inputs: dict

    def source(self):
        return spell(
            f"graph {self.name}({self.parameters}, n: i64[]) -> (y, z) {{ {self.body} }}\n"
        )


def small_inputs(rng, parameters):
    """Whole numbers, whose sums are the same in any order."""
    sizes = {"N": 5, "K": 5, "M": 2, "L": 2}
    return {"n": np.array(3)} | {
        name: rng.integers(-1, 3, [int(sizes.get(e, e)) for e in extents.split(", ")]).astype("f4")
        for name, extents in re.findall(r"(\w): f32\[(.*?)\]", parameters)
    }


@needs_mpi
@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_programs(opgraph, rng, flags):
    programs = [
        Program(f"g{i}", parameters, body, small_inputs(rng, parameters))
        for i, (parameters, body) in enumerate(PROGRAMS)
    ]
    check_programs(opgraph, programs, *flags, header=HEADER)


def sent_by_gradient(opgraph, parameters, body):
    """The bytes of each collective in the backward loop, and of each after it."""
    source = HEADER + Program("g", parameters, body, {}).source()
    backward = opgraph.dump(source, "--after", "shard").split("for back in", 1)[1]
    parts = backward.split("\n  }\n", 1)
    return [[int(n) for n in re.findall(r"bytes=(\d+)\)", part)] for part in parts]


@pytest.mark.parametrize("trip", ["STEP", "if t % 2 == 0 { STEP }", "for u in range(t) { STEP }"])
def test_the_ranks_add_up_a_weight_s_gradient_once(opgraph, trip):
    step = "h = relu(h @ w + x[t])"
    body = RECURRENCE.replace(step, trip.replace("STEP", step))
    for variant in (body, body.replace("sum(h * h)", "sum(h * h) + sum(w * w)")):
        assert sent_by_gradient(opgraph, PROGRAMS[0][0], variant) == [[], [2 * 3 * 64]]


@pytest.mark.parametrize(("share", "most"), [("B", 0), ("S0", 10_000)])
def test_a_trip_that_reads_rows_sends_no_table(opgraph, share, most):
    parameters = f"w: f32[50000, 64] on q({share}), i: i64[T, 8]"
    body = "z = 0.0; for t in range(T) { z += sum(square(w[i[t]])) }; y = grad(z, w)"
    each_trip, afterwards = sent_by_gradient(opgraph, parameters, body)
    assert max(each_trip, default=0) <= 2 * most and (most or not afterwards)


def test_a_plain_gradient_stays_plain(opgraph):
    source = """graph g(w: f32[4], x: f32[4] on q(S0), n: i64[]) -> (x, w) {
      h = w
      for t in range(n) { h, x = h * w, x * x }
      w -= grad(sum(h), w)
    }"""
    assert "w_1: f32[4] = sub(" in opgraph.dump(spell(HEADER + source), "--after", "infer")
