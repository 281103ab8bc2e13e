"""`opgraph bench`. Times vary, so only what is counted, and how the figures relate, is checked."""

import json

import numpy as np
import pytest

SOURCE = """\
graph spread(x: f32[N, 64], z: f32[10, 64]) -> (y) {
  total = sum(x, axis=0)
  y = z / total
}
graph lookup(table: f32[3, 8], i: i64[N], j: u8[N], count: i32[N], n: i64[]) -> (y, count, z) {
  y = gather(table, i, axis=0) + gather(table, cast(j, i32) + 2, axis=0)
  count = count + 1
  z = ones([n])
}
"""


def test_figures(opgraph):
    words = ("N=500", "n=9", "--threads", "1", "--json")
    document = json.loads(opgraph("bench", opgraph.file(SOURCE), *words).stdout)
    limits = document["limits"]
    assert (document["version"], limits["threads"]) == (1, 1)
    spread, lookup = document["graphs"]
    assert lookup["sizes"] == {"N": 500, "n": 9}
    counted = [(k["name"], k["bytes"], k["flops"]) for k in spread["kernels"]]
    assert counted == [("spread_0_reduce", 128256, 32000), ("spread_1_div", 5376, 640)]
    assert (spread["bytes"], spread["flops"]) == (133632, 32640)
    assert 0 < spread["best_seconds"] <= spread["seconds"]

    for kernel in spread["kernels"] + lookup["kernels"]:
        nanoseconds = 1e9 * kernel["seconds"]
        assert kernel["gb_per_s"] == pytest.approx(kernel["bytes"] / nanoseconds, rel=1e-4)
        assert kernel["gflop_per_s"] == pytest.approx(kernel["flops"] / nanoseconds, rel=1e-4)
        shares = {
            "copy": kernel["gb_per_s"] / kernel["copy_gb_per_s"],
            "arithmetic": kernel["gflop_per_s"] / limits["f32_gflop_per_s"],
        }
        assert kernel["share_of_limit"] == pytest.approx(max(shares.values()), rel=1e-4)
        assert kernel["share_of_limit"] == pytest.approx(shares[kernel["limit"]], rel=1e-4)


def test_a_step_counts_as_often_as_it_runs(opgraph):
    source = """graph f(x: f32[N], w: f32[64, 64]) -> (y, z) {
      y = x
      for i in range(200) { y = y[::-1] * 0.5 }
      if N > 1000 { z = x + sum(w @ w) } else { z = x }
    }
    graph g(x: f32[N]) -> (y) {
      y = x
      for i in range(N) { y[i] = sum(x[:i]) }
    }"""
    words = ("N=100", "--threads", "1", "--json")
    f, g = json.loads(opgraph("bench", opgraph.file(source), *words).stdout)["graphs"]
    assert f["flops"] == 200 * 100 and {kernel["runs"] for kernel in f["kernels"]} == {0, 1, 200}
    assert 100 in [kernel["runs"] for kernel in g["kernels"]]


def test_a_kernel_with_no_points_has_no_work(opgraph):
    source = "graph f(x: f32[N, 500], w: f32[500, 500], b: f32[500]) -> (y, z) "
    source += "{ y = x @ w; z = x + b }"
    words = ("N=0", "--threads", "1", "--json")
    [graph] = json.loads(opgraph("bench", opgraph.file(source), *words).stdout)["graphs"]
    assert (graph["bytes"], graph["flops"], graph["share_of_limit"]) == (0, 0, 0)


def test_text_with_sizes_from_a_given_input(opgraph):
    (opgraph.folder / "k.og").write_text(SOURCE)
    np.save(opgraph.folder / "x.npy", np.ones((7, 64), np.float32))
    head, _, title, columns, first, second, whole = opgraph(
        "bench", "k.og", "--graph", "spread", "x.npy"
    ).stdout.splitlines()
    assert "memory copies at" in head
    assert title.startswith("graph spread N=7: median")
    assert columns.split()[:5] == ["kernel", "time", "GB/s", "GFLOP/s", "share"]
    assert [row.split()[1] for row in (first, second)] == ["spread_0_reduce", "spread_1_div"]
    assert [row.split()[-1] for row in (first, second)] == ["k.og:2", "k.og:3"]
    assert whole.split()[:2] == ["whole", "call"]


def test_on_a_gpu(opgraph):
    words = ("--graph", "spread", "N=2", "--target", "cuda", "--json")
    process = opgraph("bench", opgraph.file(SOURCE), *words, status=None)
    if "no CUDA d" in process.stderr:
        pytest.skip(process.stderr.splitlines()[0])
    document = json.loads(process.stdout)
    limits, [graph] = document["limits"], document["graphs"]
    assert limits.pop("threads") is None
    assert min(limits.values()) > 0
    assert [kernel["share_of_limit"] > 0 for kernel in graph["kernels"]] == [True, True]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "add N=VALUE"),
        (["N=4", "M=4"], 1, "there is no input or size named 'M'"),
        (["N=4", "--graph", "lookup"], 1, "input 'n' sets a size"),
        (["N=2", "n=1", "i=[0,3]", "--graph", "lookup"], 1, "index 3 is out of range"),
        (["N=3", "n=1", "i=[0,1]", "--graph", "lookup"], 1, "'i' is i64[N], but is given i64[2]"),
        (["N=4611686018427387904", "--graph", "spread"], 1, "there can be no input 'x'"),
        (["N=4", "--threads", "0"], 2, "--threads needs a whole number"),
    ],
)
def test_mistakes(opgraph, words, status, message):
    process = opgraph("bench", opgraph.file(SOURCE), *words, status=status)
    assert message in process.stderr
    assert process.stdout == ""
