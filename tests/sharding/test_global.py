"""Global tensors: inference, and runs under mpirun against the single process's result."""

import itertools
import math
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from harness import DTYPES, ROOT
from ranks import (
    MPI_ENVIRONMENT,
    OG_ERROR_RANKS,
    OG_ERROR_SIZE,
    assert_same,
    check_programs,
    mpirun,
    needs_mpi,
    outputs,
    random_programs,
    run,
    save,
    spell,
)

PLACEMENTS = "placement p = cpu([2])\nplacement q = cpu([4])\nplacement m = cpu([2, 2])\n"

# Inputs, y, the collective and its bytes, y's layout, and each rank's extents.
EXAMPLES = [
    ([], "ones([10, 3], layout=q(S0))", None, "q(S0)", [[3, 3], [3, 3], [2, 3], [2, 3]]),
    ([], "ones([10], layout=m(S0, S0))", None, "m(S0, S0)", [[3], [2], [3], [2]]),
    ([], "ones([2, 2], layout=p(P))", None, "p(P)", [[2, 2]] * 2),
    (["[2, 2] on p(P)"], "ones_like(a)", None, "p(B)", [[2, 2]] * 2),
    (["[4, 6] on p(P)"], "exp(a)", ("reduce_scatter", 96), "p(S0)", [[2, 6]] * 2),
    (["[4, 6] on p(S0)", "[4, 6] on p(B)"], "a + b", None, "p(S0)", [[2, 6]] * 2),
    (["[4, 6] on p(S0)", "[4, 6] on p(S1)"], "a + b", ("all_to_all", 48), "p(S0)", [[2, 6]] * 2),
    (["[64, 6] on p(P)", "[6] on p(B)"], "a + b", None, "p(P)", [[64, 6]] * 2),
    (["[4, 6] on p(S0)", "[6, 8] on p(S0)"], "a @ b", ("all_to_all", 48), "p(P)", [[4, 8]] * 2),
    (["[5, 6] on p(S0)"], "reduce_sum(a, axis=[0])", None, "p(P)", [[6]] * 2),
    (["[4, 6] on p(S0)"], "reduce_max(a, axis=[0])", ("all_to_all", 48), "p(S0)", [[3]] * 2),
    (["[5, 4] on p(S0)"], "reshape(a, [20])", ("all_gather", 80), "p(B)", [[20]] * 2),
    (["[] on p(P)"], "exp(a)", ("all_reduce", 8), "p(B)", [[]] * 2),
    (["[2000] on q(P)"], "to_global(a, q(B))", ("all_reduce", 48000), "q(B)", [[2000]] * 4),
    (["[4, 6] on m(S0, B)", "[6, 8] on m(B, S1)"], "a @ b", None, "m(S0, S1)", [[2, 4]] * 4),
    (["[4, 6] on m(S0, P)"], "exp(a)", ("reduce_scatter", 96), "m(S0, S0)", [[1, 6]] * 4),
]


def graph(name, inputs, expression):
    parameters = ", ".join(f"{letter}: f32{type_}" for letter, type_ in zip("abc", inputs))
    return spell(f"graph {name}({parameters}) -> (y) {{\n  y = {expression}\n}}\n")


def inferred(opgraph, source, *flags):
    """For each graph, y's layout and its collectives with their bytes."""
    signatures = opgraph("check", opgraph.file(source), *flags).stdout
    bodies = opgraph.dump(source, "--after", "shard", *flags).split("\ngraph ")[1:]
    exchange = re.compile(r"= (\w+)\(.*bytes=(\d+)\)")
    collectives = [[(op, int(n)) for op, n in exchange.findall(body)] for body in bodies]
    return list(zip(re.findall(r"-> \(y: .* on (.*)\)\n", signatures), collectives, strict=True))


@pytest.mark.parametrize("flags", [(), ("-O0",)])
def test_worked_examples_are_inferred(opgraph, flags):
    source = PLACEMENTS + "".join(graph(f"g{i}", *e[:2]) for i, e in enumerate(EXAMPLES))
    expected = [(spell(layout), [moved] if moved else []) for _, _, moved, layout, _ in EXAMPLES]
    assert inferred(opgraph, source, *flags) == expected


SIGNATURES = [
    (["[4, 6] on p(P)"], "-a", "p(S0)", ["reduce_scatter"]),
    (["[4, 6] on p(P)"], "square(a)", "p(S0)", ["reduce_scatter"]),
    (["[4, 6] on p(P)"], "relu(a)", "p(S0)", ["reduce_scatter"]),
    (["[4, 6] on p(P)"], "leaky_relu(a, 0.5)", "p(S0)", ["reduce_scatter"]),
    (["[4, 6] on p(P)"], "add_scalar(a, 1)", "p(S0)", ["reduce_scatter"]),
    (["[4, 6] on p(P)"], "pow_scalar(a, 2)", "p(S0)", ["reduce_scatter"]),
    (["[4, 6] on p(P)"], "cast(a, i32)", "p(S0)", ["reduce_scatter"]),
    (["[4, 6] on p(P)"], "a > 0", "p(S0)", ["reduce_scatter"]),
    (["[4, 6] on p(P)"], "mul_scalar(a, 2)", "p(P)", []),
    (["[4, 6] on p(P)"], "a / 3", "p(P)", []),
    (["[4, 6] on p(P)"], "transpose(a, [1, 0])[1:]", "p(P)", []),
    (["[4, 6] on p(P)"], "softmax(a)", "p(S0)", ["reduce_scatter"]),
    (["[4, 6] on p(S1)"], "softmax(a)", "p(S0)", ["all_to_all"]),
    (["[4, 6] on p(S1)"], "argmax(a)", "p(S0)", ["all_to_all"]),
    (["[6] on p(S0)"], "softmax(a)", "p(B)", ["all_gather"]),
    (["[4, 6] on p(S1)"], "zeros_like(a)", "p(S1)", []),
    (["[4, 6] on p(S1)"], "randint_like(a, 0, 5)", "p(S1)", []),
    (["[4, 6] on p(S1)"], "full_like(a, 2)", "p(S1)", []),
    (["[4, 6] on p(S1)"], "a[1:3]", "p(S1)", []),
    (["[4, 6] on p(S1)"], "a[:, 1:]", "p(S0)", ["all_to_all"]),
    (["[4, 6] on p(S1)"], "reshape(a, [4, 1, 2, 3])", "p(S2)", []),
    (["[4, 6] on p(S0)"], "gather(a, tensor([3, 0], i64), axis=0)", "p(P)", []),
    (["[4, 6] on p(P)"] * 3, "add_n(a, b, c)", "p(P)", []),
    (["[4, 6] on p(S0)", *["[4, 6] on p(S1)"] * 2], "add_n(a, b, c)", "p(S1)", ["all_to_all"]),
    (["[2, 4, 6] on p(S0)", "[6, 8] on p(B)"], "a @ b", "p(S0)", []),
    (["[4, 6] on p(P)", "[6, 8] on p(B)"], "a @ b", "p(P)", []),
]


def test_signatures(opgraph):
    source = PLACEMENTS + "".join(graph(f"g{i}", *e[:2]) for i, e in enumerate(SIGNATURES))
    got = [(layout, [op for op, _ in ops]) for layout, ops in inferred(opgraph, source)]
    expected = [(spell(layout), ops) for _, _, layout, ops in SIGNATURES]
    assert [(e[:2], g) for e, g, want in zip(SIGNATURES, got, expected) if g != want] == []


def test_inference_is_cached(opgraph):
    source = PLACEMENTS + graph("g", ["[4, 6] on p(S0)"], "exp(exp(exp(sin(a))))")
    timings = opgraph("check", opgraph.file(source), "--time-passes").stderr
    assert re.search(r"\b2 hits.* 2 misses", timings), timings


@needs_mpi
@pytest.mark.parametrize("ranks", [2, 4])
def test_worked_examples_have_their_pieces_and_bytes(opgraph, caller, ranks):
    chosen = {f"g{i}": e for i, e in enumerate(EXAMPLES) if len(e[4]) == ranks}
    source = PLACEMENTS + "".join(graph(name, *e[:2]) for name, e in chosen.items())
    reports = caller(opgraph, source, 4, group=ranks)  # pairs run on communicators of their own
    for name, (_, _, moved, _, extents) in chosen.items():
        assert [report.status for report in reports[name]] == [0] * 4
        assert [report.extents for report in reports[name]] == extents * (4 // ranks)
        assert sum(report.sent for report in reports[name][:ranks]) == (moved[1] if moved else 0)
    if ranks == 4:
        assert [report.offsets for report in reports["g1"]] == [[0], [3], [5], [8]]


GRID = [spell(f"grid({a}, {b})") for a, b in itertools.product(["S0", "S1", "B", "P"], repeat=2)]


@needs_mpi
def test_all_conversions_on_an_uneven_mesh(opgraph, rng):
    """Each input is first spread by the graph, so that every addend of a partial sum counts."""
    lines = ["  part = to_global(x, grid(split(0), split(1)))"]
    for i, source in enumerate(GRID):
        lines.append(f"  x{i} = to_global(part, {source})")
        lines += [f"  y{i}_{j} = to_global(x{i}, {target})" for j, target in enumerate(GRID)]
    names = [f"y{i}_{j}" for i in range(16) for j in range(16)]
    body = "\n".join(lines)
    source = "placement grid = cpu([2, 3])\n"
    source += f"graph all(x: f32[7, 11]) -> ({', '.join(names)}) {{\n{body}\n}}\n"
    x = rng.normal(size=(7, 11)).astype(np.float32)
    run(opgraph, 6, opgraph.file(source), *save(opgraph, {"x": x}), "-o", "out")
    assert_same(outputs(opgraph.folder / "out"), dict.fromkeys(names, x))


def table_bytes(source, target, size):
    """The cost table, for a 2x3 mesh."""
    mesh, shares = (2, 3), list(source)
    steps = [(axis, target[axis]) for axis in (1, 0)]
    if source[0] != target[0] and target[1][0] == "S" and target[1] in (source[0], target[0]):
        steps = [(1, "B"), (0, "B"), (0, target[0]), (1, target[1])]
    total = 0
    for axis, new in steps:
        old, n = shares[axis], mesh[axis]
        shared = size * (1 if shares[1 - axis][0] == "S" else mesh[1 - axis])
        factor = {"SS": 1 / n, "SB": 1, "PS": 1, "PB": 2}.get(old[0] + new[0], 0)
        total += round(shared * (n - 1) * factor) * (old != new)
        shares[axis] = new
    return total


@needs_mpi
def test_bytes_sent_match_the_cost_table(opgraph, caller):
    layouts = list(itertools.product(["S0", "S1", "B", "P"], repeat=2))
    pairs = list(itertools.product(layouts, repeat=2))[::5]
    source = "placement g = cpu([2, 3])\n" + "".join(
        graph(f"g{i}", [f"[48, 72] on g({', '.join(a)})"], f"to_global(a, g({', '.join(b)}))")
        for i, (a, b) in enumerate(pairs)
    )
    reports = caller(opgraph, source, 6)
    expected = [table_bytes(a, b, 48 * 72 * 4) for a, b in pairs]
    assert [sum(r.sent for r in reports[f"g{i}"]) for i in range(len(pairs))] == expected
    assert [sum(n for _, n in moved) for _, moved in inferred(opgraph, source)] == expected


@needs_mpi
@pytest.mark.parametrize("flags", [(), ("-O0",)])
def test_random_programs(opgraph, flags):
    check_programs(opgraph, random_programs(10**6 * len(flags), 10 if flags else 20), *flags)


@needs_mpi
def test_loops_branches_and_sorting(opgraph, rng):
    source = spell("""
        placement all = cpu([3])
        graph g(x: i32[N, 5] on all(S0), n: i64[]) -> (y, rows, columns, kept) {
          y = x
          for t in range(n) {
            y = y + sum(y, 0)
            y[t] = x[t]
          }
          while max(abs(y)) > 100 { y = y // 3 }
          if sum(y) % 2 == 0 { y = -y } else { y = y[::-1] }
          rows, columns, kept = sort(y), argsort(y, 0), y[y % 3 == 0]
        }""")
    inputs = {"x": rng.integers(-50, 50, (7, 5), np.int32), "n": np.array(3)}
    words = [opgraph.file(source), *save(opgraph, inputs)]
    opgraph("run", *words, "-o", "whole")
    run(opgraph, 3, *words, "-o", "split")
    assert_same(outputs(opgraph.folder / "split"), outputs(opgraph.folder / "whole"))


@needs_mpi
def test_dtypes_sizes_from_data_and_large_outputs(opgraph, rng):
    source = spell("""
        placement all = cpu([3])
        placement last = cpu([2], ranks=[1, 2])
        graph g(h: f16[3, 300] on all(S0), b: bf16[3, 300] on all(S0), u: u8[3, 5] on all(S0),
                counts: i32[4] on last(S0), x: i32[N, 700] on all(S1))
            -> (hs: f16[300] on all(B), bs, us: u8[5] on last(S0), steps, x, one, noise, same) {
          hs = sum(h, axis=0)
          bs = sum(b, axis=0)
          us = sum(u, axis=0)
          steps = arange(sum(counts), layout=all(S0))
          x = x + 1
          one = ones([2], layout=all(P))
          noise = randn([5, 7], layout=all(S1))
          same = rand([8], seed=3, layout=last(S0)) == rand([8], seed=3)
        }""")
    scale = np.logspace(-8, 4.3, 300)
    inputs = {
        "h": (rng.uniform(0.5, 2, (3, 300)) * scale).astype(np.float16),
        "b": (rng.uniform(0.5, 2, (3, 300)) * scale).astype(DTYPES["bf16"]),
        "u": rng.integers(256, size=(3, 5), dtype=np.uint8),
        "counts": np.array([1, 2, 3, 4], np.int32),
        "x": rng.integers(1000, size=(2000, 700), dtype=np.int32),
    }
    words = [opgraph.file(source), *save(opgraph, inputs), "--seed", 5]
    assert "one process" in opgraph("run", *words, "-o", "whole").stderr
    run(opgraph, 3, *words, "-o", "split")
    got = outputs(opgraph.folder / "split")
    assert_same(got, outputs(opgraph.folder / "whole"))
    assert got["one"].tolist() == [1, 1]
    assert got["steps"].tolist() == list(range(10))
    assert got["same"].all()


@needs_mpi
def test_a_mask_on_a_placement_that_leaves_a_rank_out(opgraph):
    source = spell("""
        placement second = cpu([1], ranks=[1])
        graph g(n: i64[]) -> (y) {
          x = arange(n, layout=second(B))
          y = x[x % 2 == 0]
        }""")
    run(opgraph, 2, opgraph.file(source), "n=3000", "-o", "split")
    assert outputs(opgraph.folder / "split")["y"].tolist() == list(range(0, 3000, 2))


LOOKUP = spell("""placement p = cpu([2])
    graph g(x: f32[N] on p(B), i: i64[4] on p(S0)) -> (y: f32[4] on p(B)) {
      y = gather(x, i, axis=0)
    }""")


@needs_mpi
def test_a_failure_on_one_rank_reaches_all(opgraph, caller):
    reports = caller(opgraph, LOOKUP, 6, group=2, sizes=[3, -1, 3, 4, 3, 3])["g"]
    statuses = [OG_ERROR_RANKS, OG_ERROR_SIZE, OG_ERROR_RANKS, OG_ERROR_RANKS, 0, 0]
    assert [report.status for report in reports] == statuses
    assert reports[0].message == f"rank 1 failed: {reports[1].message}"
    assert "the same sizes" in reports[2].message
    for report in caller(opgraph, LOOKUP, 3, sizes=[3, 3, 3])["g"]:
        assert report.message == "g is placed on 2 ranks, but is run on 3"


@needs_mpi
def test_failed_jobs_end_and_write_nothing(opgraph):
    source = opgraph.file(LOOKUP)
    good = save(opgraph, {"x": np.ones(3, np.float32), "i": np.array([0, 1, 2, 0])})
    bad = [good[0], *save(opgraph, {"i": np.array([0, 1, 2, 3])}, "bad_")]
    errors = run(opgraph, 3, source, *good, "-o", "out", fails=True).stderr
    assert "placed on 2 ranks, but mpirun started 3" in errors
    assert "out of range" in run(opgraph, 2, source, *bad, "-o", "out", fails=True).stderr
    split = opgraph.file(LOOKUP.replace("f32[N] on p(broadcast)", "f32[N] on p(split(0))"))
    assert re.search("index 3 .* 3", run(opgraph, 2, split, *bad, fails=True).stderr)
    command = ["-n", 1, opgraph.binary, "run", source, "-o", "out", good[0]]
    words = [*command, good[1], ":", *command, "i=missing.npy"]
    assert "missing.npy" in mpirun(opgraph.folder, *words, fails=True).stderr
    assert not (opgraph.folder / "out").exists()


@needs_mpi
def test_a_killed_rank_ends_the_job(opgraph):
    source = ROOT / "examples/global/monte_carlo.og"
    words = ["run", source, "--set", "RANKS=2", f"n={10**13}", "-o", "out"]
    with subprocess.Popen(
        ["mpirun", "-n", "2", opgraph.binary, *words],
        cwd=opgraph.folder,
        env=MPI_ENVIRONMENT,
        stderr=subprocess.STDOUT,
        stdout=subprocess.PIPE,
        text=True,
    ) as job:
        try:
            ranks = []
            while job.poll() is None and not ranks:
                time.sleep(0.1)
                children = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
                ranks = [p for p in children if "libmpi" in Path(f"/proc/{p}/maps").read_text()]
            os.kill(int(ranks[0]), signal.SIGKILL)
            assert "signal 9" in job.communicate(timeout=60)[0]
        finally:
            job.terminate()
    assert job.returncode != 0
    assert not (opgraph.folder / "out").exists()


@needs_mpi
def test_a_compressed_npz_of_other_dtypes(opgraph):
    x, i = np.arange(15.0).reshape(5, 3), np.arange(5)
    source = opgraph.file(
        "placement p = cpu([2])\n"
        "graph f(x: f32[N, 3] on p(split(0)), i: u8[N] on p(split(0))) -> (y, j) "
        "{ y = x * 2; j = i + 1 }"
    )
    np.savez_compressed(opgraph.folder / "-dé jà.npz", x=np.asfortranarray(x), i=i)
    notes = run(opgraph, 2, source, "-dé jà.npz", "-o", "-o ut").stderr
    assert notes.count("was converted") == 2  # by one rank
    assert_same(outputs(opgraph.folder / "-o ut"), {"y": np.float32(x * 2), "j": np.uint8(i + 1)})
    np.savez(opgraph.folder / "large.npz", x=x, i=i * 64)
    assert "256 does not fit" in run(opgraph, 2, source, "large.npz", fails=True).stderr


@needs_mpi
def test_monte_carlo_example_ignores_the_number_of_ranks(opgraph):
    words = [ROOT / "examples/global/monte_carlo.og", "n=1000003"]
    answers = {run(opgraph, n, *words, "--set", f"RANKS={n}").stdout for n in (1, 2, 4)}
    assert len(answers) == 1
    assert abs(float(answers.pop().split()[-1]) - np.pi) < 0.01


@needs_mpi
@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_data_parallel_example(opgraph, rng, ranks):
    shapes = {"x": (10, 64), "target": (10, 8), "w1": (64, 128), "w2": (128, 8)}
    inputs = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    words = [*save(opgraph, inputs), "rate=0.5", "--set", f"RANKS={ranks}", "-o", "out"]
    run(opgraph, ranks, ROOT / "examples/global/data_parallel.og", *words)
    x, target, w1, w2 = inputs.values()
    hidden = np.maximum(x @ w1, 0)
    error = hidden @ w2 - target
    expected = {
        "loss": (error**2).sum() / 20,
        "w1": w1 - 0.05 * x.T @ ((hidden > 0) * (error @ w2.T)),
        "w2": w2 - 0.05 * hidden.T @ error,
    }
    got = outputs(opgraph.folder / "out")
    for name, value in expected.items():
        np.testing.assert_allclose(got[name], value, rtol=1e-4, atol=1e-5)


@needs_mpi
def test_tensor_parallel_example_from_c(opgraph):
    shutil.copytree(ROOT / "examples/global", opgraph.folder, dirs_exist_ok=True)
    commands = re.findall(r"^ \*   (.*)", (opgraph.folder / "main.c").read_text(), re.MULTILINE)
    environment = {**MPI_ENVIRONMENT, "PATH": f"{opgraph.binary.parent}:{os.environ['PATH']}"}
    script = ["bash", "-ec", "\n".join(commands)]
    printed = subprocess.check_output(script, cwd=opgraph.folder, env=environment, text=True)

    def made(rows, columns):
        return np.fromfunction(lambda i, j: ((3 * i + 5 * j) % 7 - 3) / 16, (rows, columns))

    hidden = made(1, 64) @ made(64, 256) + made(1, 256)
    hidden *= (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2
    expected = (hidden @ made(256, 64) + made(1, 64))[0, :3]
    np.testing.assert_allclose(list(map(float, printed.split()[-3:])), expected, atol=1e-3)


@needs_mpi
def test_a_program_with_another_mpi_gets_a_status(opgraph):
    """The program's own definitions stand in for MPICH's, which abort on Open MPI's handles."""
    source = "placement p = cpu([1])\ngraph g() -> (y) { y = ones([2], layout=p(split(0))) }"
    opgraph("build", opgraph.file(source), "-o", "libk.so")
    (opgraph.folder / "main.c").write_text("""
        #include "k.h"
        #include <stdio.h>
        #include <stdlib.h>
        int MPI_Get_library_version(char *text, int *length) {
            *length = sprintf(text, "MPICH Version: 4.0.2");
            return 0;
        }
        int MPI_Initialized(int *flag) { *flag = 1; return 0; }
        int MPI_Comm_rank(int communicator, int *rank) { abort(); }
        int main(void) {
            float y[2];
            og_status status = g(NULL, y);
            puts(og_last_error(NULL));
            return status != OG_ERROR_RANKS;
        }""")
    subprocess.run(["cc", "main.c", "libk.so", "-Wl,-rpath,."], cwd=opgraph.folder, check=True)
    printed = subprocess.check_output(["./a.out"], cwd=opgraph.folder, text=True)
    assert "built for Open MPI, but the program is linked with another MPI" in printed
