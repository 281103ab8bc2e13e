"""Graphs communicate no more than they must, and give the same answers for it."""

import re

import numpy as np
import pytest
from harness import DTYPES, NUMBERS, samples
from ranks import assert_same, needs_mpi, outputs, run, save, spell

HEADER = "placement q = cpu([4])\nplacement m = cpu([2, 2])\n"
STENCIL = "a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]"
ROW = 256 * 4

# Inputs, y's declared layout, y, and the collectives with their bytes.
CASES = [
    (["[4096] on q(S0)"], "[] on q(B)", "max(a)", [("all_maximum", 24)]),
    (["[4096, 2] on q(S0)"], "[2] on q(B)", "min(a, axis=0)", [("all_maximum", 48)]),
    (
        ["[2, 65536] on q(S1)"],
        "[2, 65536] on q(S1)",
        "softmax(a)",
        [("all_maximum", 48), ("all_reduce", 48)],
    ),
    (["[64, 64] on q(P)"], "[64, 64] on q(P)", "-a", []),
    (["[64, 64] on q(P)", "[64, 64] on q(B)"], "[64, 64] on q(P)", "a + b - 1", []),
    (["[64, 64] on q(P)", "[64, 64] on q(B)"], "[] on q(B)", "sum(b - a)", [("all_reduce", 24)]),
    (["[256, 256] on q(S0)"], "[254, 254] on q(S0)", STENCIL, [("halo", 6 * ROW)]),
    (
        ["[256, 256] on m(S0, S1)"],
        "[254, 254] on m(S0, S1)",
        STENCIL,
        [("halo", 2 * ROW), *[("halo", 254 * 4)] * 2],
    ),
    (
        ["[1, 1, 256, 256] on q(S2)", "[1, 1, 3, 3] on q(B)"],
        "[1, 1, 254, 254] on q(S2)",
        "conv(a, b)",
        [("halo", 6 * ROW)],
    ),
    (
        ["[8] on q(P)", "[3] on q(P)"],
        "[11] on q(B)",
        "concat([exp(a), sin(b)])",
        [("all_reduce", 11 * 24)],
    ),
    # An infinite factor would make NaN of an addend of zero, so this stays as it was inferred.
    (["[64, 64] on q(P)"], "[] on q(P)", "sum(-a * 2)", [("reduce_scatter", 64 * 64 * 12)]),
]


def source():
    graphs = [
        f"graph g{i}({', '.join(f'{n}: f32{t}' for n, t in zip('ab', inputs))})"
        f" -> (y: f32{declared}) {{\n  y = {expression}\n}}\n"
        for i, (inputs, declared, expression, _) in enumerate(CASES)
    ]
    return spell(HEADER + "".join(graphs))


def collectives(opgraph, text, *flags):
    bodies = opgraph.dump(text, "--after", "shard", *flags).split("\ngraph ")[1:]
    found = (re.findall(r"= (\w+)\(.*bytes=(\d+)\)", body) for body in bodies)
    return [[(op, int(n)) for op, n in each] for each in found]


def test_hidden_layouts_are_chosen_again(opgraph):
    got = collectives(opgraph, source())
    assert [(case[2], g) for case, g in zip(CASES, got, strict=True) if g != case[3]] == []


def test_halos_among_many_signatures(opgraph):
    text = spell(
        HEADER
        + """placement c = cpu([2, 2, 2])
graph a(x: f32[256, 256, 256, 3] on c(S0, S1, S2)) -> (y on c(S0, S1, S2)) { y = x[2:] + x[:-2] }
graph b(x: f32[2, 8, 128, 128, 128] on m(S2, S3), w: f32[8, 8, 3, 3, 3]) -> (y on m(S2, S3)) {
  y = conv(x, w, padding=1)
}"""
    )
    assert [{op for op, _ in sent} for sent in collectives(opgraph, text)] == [{"halo"}] * 2


def test_an_output_keeps_its_inferred_layout(opgraph):
    text = spell(HEADER + "graph g(a: f32[64, 64] on q(P)) -> (y) { y = -a }")
    assert collectives(opgraph, text) == collectives(opgraph, text, "-O0") != [[]]


@needs_mpi
def test_they_give_the_same_answers(opgraph, rng):
    file = opgraph.file(source())
    for side in ("whole", "split"):
        lines = []
        for i, (inputs, *_) in enumerate(CASES):
            shapes = [tuple(map(int, re.findall(r"\d+", t.split(" on ")[0]))) for t in inputs]
            draw = np.random.default_rng(i).integers
            given = {name: np.float32(draw(-9, 9, shape)) for name, shape in zip("ab", shapes)}
            lines.append(["--graph", f"g{i}", "-o", f"{side}/{i}", *save(opgraph, given, f"{i}")])
        (opgraph.folder / f"{side}.txt").write_text("".join("\t".join(w) + "\n" for w in lines))
    opgraph("run", file, "--evaluate", "--batch", "whole.txt")
    run(opgraph, 4, file, "--batch", "split.txt")
    for i in range(len(CASES)):
        got, want = (outputs(opgraph.folder / f"{side}/{i}")["y"] for side in ("split", "whole"))
        np.testing.assert_allclose(got, want, rtol=2e-6, err_msg=CASES[i][2])


@needs_mpi
def test_extremes_of_every_dtype(opgraph, rng):
    inputs, lines, names = {}, [], []
    for dtype in [*NUMBERS, "bool"]:
        values = samples(rng, dtype, (3, 40))
        inputs[f"x{dtype}"] = np.repeat(values, 1000, 0).astype(DTYPES[dtype])
        for op in ("any", "all") if dtype == "bool" else ("max", "min"):
            lines.append(f"{op}_{dtype} = to_global({op}(x{dtype}, axis=0), p(B))")
            names.append(f"{op}_{dtype}")
    ports = ", ".join(f"{name}: {name[1:]}[N, 40] on p(S0)" for name in inputs)
    body = "\n".join(lines)
    text = spell(f"placement p = cpu([3])\ngraph g({ports}) -> ({', '.join(names)}) {{\n{body}\n}}")
    assert {op for op, _ in collectives(opgraph, text)[0]} == {"all_maximum"}
    for rows in (3000, 2):  # the second leaves a rank nothing
        words = [opgraph.file(text), *save(opgraph, {k: x[:rows] for k, x in inputs.items()})]
        opgraph("run", *words, "-o", "whole")
        run(opgraph, 3, *words, "-o", "split")
        got, want = (outputs(opgraph.folder / side) for side in ("split", "whole"))
        assert_same(
            *(
                {
                    k: x.astype(np.longdouble if x.dtype.kind in "iu" else float)
                    for k, x in y.items()
                }
                for y in (got, want)
            )
        )
        for name in ("max_f32", "min_f64"):
            zero = want[name] == 0
            assert np.array_equal(np.signbit(got[name][zero]), np.signbit(want[name][zero]))


@needs_mpi
def test_a_call_votes_once_unless_more_can_fail(opgraph, caller):
    text = spell("""
        placement m = cpu([2, 2])
        graph steps(x: f32[32, 32] on m(S0, B)) -> (y) {
          y = x
          for i in range(20) { y = to_global(exp(to_global(y, m(S1, B))), m(S0, B)) }
        }
        graph looks_up(x: f32[32] on m(S0, B), i: i64[4]) -> (y: f32[] on m(B, B)) {
          y = sum(gather(to_global(x, m(B, B)), to_global(i, m(B, S0)), axis=0))
        }""")
    reports = caller(opgraph, text, 4)
    assert {(r.status, r.collectives, r.votes) for r in reports["steps"]} == {(0, 40, 1)}
    assert {(r.status, r.collectives, r.votes) for r in reports["looks_up"]} == {(0, 2, 2)}


@needs_mpi
@pytest.mark.parametrize("length", [5, 3001])
def test_floats_are_summed_in_the_order_of_the_mesh(opgraph, rng, length):
    x = rng.normal(size=(4, length)).astype(np.float32)
    text = spell("""
        placement q = cpu([4], ranks=[2, 0, 3, 1])
        graph g(x: f32[4, N] on q(S0)) -> (y, z) {
          addends = to_global(sum(x, axis=0), q(P))
          y, z = to_global(addends, q(B)), to_global(addends, q(S0))
        }""")
    run(opgraph, 4, opgraph.file(text), *save(opgraph, {"x": x}), "-o", "out")
    assert_same(outputs(opgraph.folder / "out"), dict.fromkeys("yz", x[0] + x[1] + x[2] + x[3]))
