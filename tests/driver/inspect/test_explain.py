"""`opgraph explain` as text and JSON. Expected counts come from what the graphs mean."""

import json

import numpy as np
import pytest

TWO_KERNELS = """\
graph spread(x: f32[N, 64], w: f32[64], z: f32[10, 64]) -> (y) {
  scaled = x * w * 1.0
  total = sum(scaled, axis=0)
  y = z / total
}
"""


def explain(opgraph, source, *words):
    document = json.loads(opgraph("explain", opgraph.file(source), "--json", *words).stdout)
    assert document["version"] == 1
    return {graph["name"]: graph for graph in document["graphs"]}


def lines(kernel):
    return [source["line"] for source in kernel["sources"]]


def test_text(opgraph):
    (opgraph.folder / "k.og").write_text(TWO_KERNELS)
    text = opgraph("explain", "k.og", "N=1000").stdout
    for wanted in [
        "graph spread(x: f32[N, 64], w: f32[64], z: f32[10, 64]) -> (y: f32[10, 64])\n",
        "  with N=1000\n",
        "Kernels: 2\n  1. spread_0_reduce: reduce for [64] over [N]\n",
        "k.og:2  scaled = x * w * 1.0\n",
        "reads   256 kB: x, w\n",
        "writes  2.56 kB: y\n",
        "128 k operations, 128 k of them flops\n",
        "k.og:2  mul changes nothing",
        "Not fused: 1\n  k.og:4  'total.",
        "Workspace: ",
    ]:
        assert wanted in text
    assert "reads   256 * N + 256 bytes: x, w\n" in opgraph("explain", "k.og").stdout


def test_kernels_folds_and_edges(opgraph):
    graph = explain(opgraph, TWO_KERNELS)["spread"]
    assert [lines(kernel) for kernel in graph["kernels"]] == [[2, 3], [4]]
    assert graph["kernels"][1]["sources"][0]["text"] == "y = z / total"
    assert graph["kernels"][0]["bytes_read"] == {"formula": "256 * N + 256", "value": None}
    assert [fold["line"] for fold in graph["folded"]] == [2]
    assert graph["values_left"] < graph["values_written"]
    [edge] = graph["unfused"]
    assert (edge["from"], edge["to"], edge["line"]) == (1, 2, 4)
    assert edge["value"] in graph["kernels"][0]["writes"]

    plain = explain(opgraph, TWO_KERNELS, "-O0")["spread"]
    assert plain["folded"] == []
    assert [edge["reason"] for edge in plain["unfused"]] == ["fusion is off"] * 3


# name: (parameters, body, bytes read, bytes written, flops), with N = 96
WORK = {
    "axpy": ("x: f32[N], z: f32[N], a: f32[]", "y = a * x + z", 8 * 96, 4 * 96, 2 * 96),
    "twice": ("x: f64[N]", "y = x[1:] - x[:-1]", 8 * 96, 8 * 95, 95),
    "part": ("x: f32[N, 100]", "y = x[:, :10] + 1", 4 * 960, 4 * 960, 960),
    "outer": ("x: f32[N], z: f32[8]", "y = x[:, None] * z", 4 * 104, 4 * 768, 768),
    "rows": ("x: f32[1000, 8], i: i32[N]", "y = gather(x, i, axis=0)", 36 * 96, 32 * 96, 0),
    "total": ("x: f32[N, 8]", "y = sum(x, axis=1)", 4 * 768, 4 * 96, 768),
    "whole": ("x: i16[N]", "y = x * x + x", 2 * 96, 2 * 96, 0),
    "filled": ("n: i64[]", "y = ones([n, 3])", 0, 12 * 7, 0),
}


def test_bytes_and_operations(opgraph):
    source = "".join(f"graph {name}({w[0]}) -> (y) {{ {w[1]} }}\n" for name, w in WORK.items())
    graphs = explain(opgraph, source, "N=96", "n=7")
    for name, (_, _, *wanted) in WORK.items():
        [kernel] = graphs[name]["kernels"]
        got = [kernel[key]["value"] for key in ("bytes_read", "bytes_written", "flops")]
        assert got == wanted, name
    assert graphs["whole"]["kernels"][0]["operations"]["value"] == 2 * 96


def test_packing_is_a_step_of_its_own_that_computes_nothing(opgraph):
    source = "graph f(a: f32[M, 300], b: f32[300, 512]) -> (y) {\n p = a @ b\n y = abs(p)\n}"
    graph = explain(opgraph, source, "M=200")["f"]
    *packings, product = graph["kernels"]
    assert (product["kind"], lines(product)) == ("contract", [2, 3])
    assert product["flops"]["value"] == 2 * 200 * 300 * 512
    assert packings
    for packing in packings:
        assert (packing["kind"], packing["ops"], lines(packing)) == ("pack", {}, [2])
    assert ["packed" in edge["reason"] for edge in graph["unfused"]] == [True]

    one_row = explain(opgraph, source, "M=1")["f"]
    [direct] = one_row["kernels"]
    assert (lines(direct), direct["flops"]["value"]) == ([2, 3], 2 * 300 * 512)
    assert "M" in direct["condition"]
    assert one_row["unfused"] == []
    assert "panels" not in [buffer["name"] for buffer in one_row["workspace"]["buffers"]]


def test_every_stored_value_has_an_edge_and_its_own_memory(opgraph):
    source = """graph f(x: f32[N, 32], w: f32[32, 32], i: i64[4]) -> (y, best) {
        a = softmax(x @ w, axis=0)
        b = cumsum(transpose(a, [1, 0]), axis=1) @ a
        y = gather(b, i, axis=0) + sum(a)
        values, best = top_k(b, 3)
    }"""
    path = opgraph.file(source)
    graph = explain(opgraph, path, "N=50")["f"]
    edges = {(edge["value"], edge["to"]) for edge in graph["unfused"] if edge["reason"]}
    written = set()
    for kernel in graph["kernels"]:
        assert {(name, kernel["step"]) for name in written & set(kernel["reads"])} <= edges
        written |= set(kernel["writes"])
    assert len(edges) >= 5

    def overlap(a, b):
        gap = b["offset"]["value"] - a["offset"]["value"]
        in_space = -b["bytes"]["value"] < gap < a["bytes"]["value"]
        return in_space and a["first_step"] <= b["last_step"] and b["first_step"] <= a["last_step"]

    buffers = [b for b in graph["workspace"]["buffers"] if b["bytes"]["value"]]
    assert not any(overlap(a, b) for i, a in enumerate(buffers) for b in buffers[:i])
    end = max(b["offset"]["value"] + b["bytes"]["value"] for b in buffers)
    assert end <= graph["workspace"]["bytes"]["value"]


def test_collectives(opgraph):
    source = """placement pair = cpu([2])
    graph f(x: f32[N, 8] on pair(split(0))) -> (y) {
        y = to_global(x + 1, pair(broadcast))
    }"""
    path = opgraph.file(source)
    graph = explain(opgraph, path, "N=10")["f"]
    [collective] = graph["collectives"]
    assert (graph["ranks"], collective["kind"], collective["line"]) == (2, "all_gather", 3)
    assert (collective["from"], collective["to"]) == ("pair(split(0))", "pair(broadcast)")
    assert collective["bytes"]["value"] == 10 * 8 * 4
    assert graph["kernels"][0]["bytes_read"]["value"] == 5 * 8 * 4
    assert "all_gather of f32[N, 8] from pair(split(0))" in opgraph("explain", path).stdout


def test_sizes_come_from_a_given_input(opgraph):
    np.save(opgraph.folder / "x.npy", np.zeros((7, 64), np.float32))
    assert explain(opgraph, TWO_KERNELS, "x.npy")["spread"]["sizes"] == {"N": 7}


def test_output_is_stable_and_leaves_weights_out(opgraph):
    np.save(opgraph.folder / "w.npy", np.full(5000, 1234.5678, np.float32))
    path = opgraph.file('graph f(x: f32[5000]) -> (y) { y = x * load("w.npy") }')
    for ending in ("txt", "json", "html"):
        first, second = (opgraph.folder / f"{name}.{ending}" for name in "ab")
        opgraph("explain", path, "-o", first)
        opgraph("explain", path, "-o", second)
        assert first.read_bytes() == second.read_bytes()
        assert "1234.5" not in first.read_text()
    document = json.loads((opgraph.folder / "a.json").read_text())
    assert document["graphs"][0]["weight_bytes"] >= 20000


def test_odd_bytes_reach_neither_the_terminal_nor_the_json(opgraph):
    path = opgraph.folder / "k.og"
    path.write_bytes(b"graph f(x: f32[4]) -> (y) {\n y = x + 1 # caf\xe9 \x1b[2J\n}\n")
    assert "\\x1b[2J" in opgraph("explain", path).stdout
    text = explain(opgraph, path)["f"]["kernels"][0]["sources"][0]["text"]
    assert text.startswith("y = x + 1 # caf") and text.endswith(" \x1b[2J")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["n=3"], 1, "there is no input or size named 'n'"),
        (["N=-1"], 1, "size 'N' must be one integer, 0 or more"),
        (["N=1", "N=2"], 1, "'N' is given twice"),
        (["--json", "-o", "r.html"], 2, "cannot take --json"),
        (["-o", "missing/r.html"], 1, "missing/r.html"),
    ],
)
def test_mistakes(opgraph, words, status, message):
    assert message in opgraph("explain", opgraph.file(TWO_KERNELS), *words, status=status).stderr


def test_a_report_says_so_when_graphviz_is_missing_or_fails(opgraph):
    path, tools = opgraph.file(TWO_KERNELS), opgraph.folder / "tools"
    tools.mkdir()
    words = ("explain", path, "-o", "r.html")
    assert "install graphviz" in opgraph(*words, status=1, env={"PATH": str(tools)}).stderr
    (tools / "dot").write_text("#!/bin/sh\necho no layout engine >&2\nexit 1\n")
    (tools / "dot").chmod(0o755)
    assert "no layout engine" in opgraph(*words, status=1, env={"PATH": str(tools)}).stderr
    assert not (opgraph.folder / "r.html").exists()


def test_a_tensor_that_is_smaller_than_a_tile(opgraph):
    source = """graph g(x: f32[H, W]) -> (y) {
      s = exp(x[:-2] + x[2:])
      y = s[:-2, :-2] + s[1:-1, 1:-1] + s[2:, 2:]
    }"""
    first, last = explain(opgraph, source, "H=8", "W=9")["g"]["kernels"]
    assert first["within"] and first["bytes_read"]["value"] == 8 * 9 * 4
    assert last["bytes_written"]["value"] == 4 * 7 * 4
