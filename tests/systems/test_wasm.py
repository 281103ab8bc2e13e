"""The module and its loader, as JavaScript sees them. The portable tests check the answers."""

import json
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from harness import ROOT, Call, difference
from harness.values import specials

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="nodejs is not installed")

SOURCE = """
graph scale(x: f32[N, 2], gain: f32[]) -> (y) { y = x * gain }
graph pick(x: f32[N], at: i64[]) -> (y) { y = x[at] }
graph pairs(a: i32[N], b: i32[N + 1]) -> (y) { y = a + b[1:] }
graph bump(total: i64[N], by: i64[]) -> (total) { total = total + by }
graph noise(n: i64[]) -> (y) { y = randn([n]) }
graph outer(x: f32[N]) -> (y) { y = x[:, None] * x }
graph select(m: f32[N], v: f32[N]) -> (m, v) { m, v = m + 1, v + 2 }
graph fixed() -> (y) { y = ones([2]) }
graph halves(x: f32[2, N]) -> (y) { y = x[0] + x[1] }
"""
PRELUDE = """
import { load } from "./k.mjs";
const f32 = (shape, ...items) => ({ data: Float32Array.from(items), shape });
const refusal = (call) => { try { call(); } catch (e) { return `${e.status} ${e.message}`; } };
const plain = (_, x) => ArrayBuffer.isView(x) ? Array.from(x, Number) : x;
const show = (x) => console.log(JSON.stringify(x, plain));
"""


def node(opgraph, script, *flags):
    (opgraph.folder / "main.mjs").write_text(PRELUDE + script)
    command = ["node", *flags, opgraph.folder / "main.mjs"]
    process = subprocess.run(command, cwd="/", capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    return [json.loads(line) for line in process.stdout.splitlines()]


def build(opgraph, source=SOURCE, *flags, name="k.wasm"):
    opgraph("build", opgraph.file(source), "--target", "wasm32", "-o", name, *flags)


def test_calls(opgraph):
    build(opgraph)
    script = """
    const { scale, bump, noise, halves } = await load();
    show(scale({ x: f32([2, 2], 1, 2, 3, 4), gain: 10 }));
    show(scale({ x: f32([0, 2]), gain: f32([], 1) }));
    const total = { data: BigInt64Array.of(1n, 2n), shape: [2] };
    show([bump({ total, by: 5n }).total === total, total]);
    show(halves({ x: f32([2, 2], 1, 2, 3, 4) }, { sizes: { N: 2 } }));
    const [a, b, c] = [{ seed: 7 }, {}, { seed: 7 }].map((o) => noise({ n: 3 }, o).y.data.join());
    show([a === b, a === c, scale.inputs[0]]);
    """
    assert node(opgraph, script) == [
        {"y": {"data": [10, 20, 30, 40], "shape": [2, 2]}},
        {"y": {"data": [], "shape": [0, 2]}},
        [True, {"data": [6, 7], "shape": [2]}],
        {"y": {"data": [4, 6], "shape": [2]}},
        [False, True, {"name": "x", "type": "f32", "extents": ["N", "2"]}],
    ]


def test_neighbouring_views_and_an_inlined_module(opgraph):
    build(opgraph)
    script = """
    const bytes = (await import("node:fs")).readFileSync(new URL("k.wasm", import.meta.url));
    const wasm = `data:application/wasm;base64,${bytes.toString("base64")}`;
    const { select, fixed } = await load({ wasm });
    const both = new Float32Array(2);
    const [m, v] = [0, 1].map((i) => ({ data: both.subarray(i, i + 1), shape: [1] }));
    select({ m, v });
    show([both, fixed({}, { out: { y: undefined } }).y.data]);
    """
    assert node(opgraph, script) == [[[1, 2], [1, 1]]]


def test_resident_tensors_outlast_the_growth_of_memory(opgraph):
    build(opgraph)
    script = """
    const { scale, outer } = await load();
    const [x, y] = [scale.tensor("f32", [1, 2]), scale.tensor("f32", [1, 2])];
    x.data.set([1, 2]);
    const large = () => outer({ x: { data: new Float32Array(4000), shape: [4000] } });
    large();
    show([scale({ x, gain: 3 }, { out: { y } }).y === y, y.data]);
    show(scale({ x: { data: y.data, shape: [1, 2] }, gain: 2 }).y.data);
    show(refusal(() => scale({ x, gain: 3 }, { out: { y: x } })));
    const bytes = x.data.buffer.byteLength;
    for (let i = 0; i < 3; i++) large();
    show(x.data.buffer.byteLength === bytes);
    x.free();
    show(refusal(() => scale({ x, gain: 3 })));
    """
    assert node(opgraph, script) == [
        [True, [3, 6]],
        [6, 12],
        "5 scale: 'y' is written, so it may not be given twice",
        True,
        "5 this tensor has been freed",
    ]


REFUSALS = {
    "scale({ gain: 1 })": "5 scale: the input 'x' is missing",
    "scale({ x: one, gain: 1, z: 1 })": "5 scale: there is no input 'z'",
    "scale({ x: [1, 2], gain: 1 })": "5 scale: 'x' is f32, so it must be {data: Float32Array",
    "scale({ x: f32([1, 3], 1, 2, 3), gain: 1 })": "1 scale: 'x' must be [N, 2] = [1, 2], but is",
    "scale({ x: f32([2, 2], 1), gain: 1 })": "1 scale: 'x' has 1 elements, but is [2, 2]",
    "scale({ x: one, gain: 1 })": "1 scale: 'x' must have 2 axes, not 1",
    "scale({ x: f32([2 ** 32, 0]), gain: 1 })": "1 scale: the extents of 'x' must be whole numbers",
    "pairs({ a: ints(2), b: ints(2) })": "1 pairs: 'b' must be [N + 1] = [3], but is [2]",
    "pick({ x: one, at: 0.5 })": "5 pick: 'at' is i64, and cannot be given as 0.5",
    "pick({ x: one, at: 2n ** 64n })": "5 pick: 'at' is i64, and cannot be given as 1844",
    "halves({ x: f32([2, 0]) }, { sizes: { N: 2 ** 32 } })": "1 halves: the size N is 4294967296",
    "halves({ x: f32([2, 0]) }, { sizes: { N: 0n } })": "1 halves: the size N must be a number",
    "select({ m: one, v: { ...one } })": "5 select: 'v' is written, so it may not be given twice",
    "select({ m: one, v: one }, { out: { m: one } })": "5 select: there is no separate output 'm'",
    "noise({ n: 1 }, { seed: 0.5 })": "5 noise: the seed is 0.5, but must be a whole number",
    "noise({ n: 2 ** 32 })": "3 out of memory: 'y' of noise needs 17179869184 bytes, which does",
    "noise({ n: 2 ** 30 - 1 })": "3 out of memory: 'y' of noise needs 4294967292 bytes",
}


def test_refusals(opgraph):
    build(opgraph)
    script = """
    const { scale, pick, pairs, noise, halves, select } = await load();
    const one = f32([1], 1), ints = (n) => ({ data: new Int32Array(n), shape: [n] });
    """
    script += "".join(f"show(refusal(() => {call}));\n" for call in REFUSALS)
    script += "show(refusal(() => pick({ x: one, at: 9 }))); show(pick({ x: one, at: 0 }).y.data);"
    *messages, out_of_range, afterwards = node(opgraph, script)
    assert [got[: len(want)] for got, want in zip(messages, REFUSALS.values())] == [
        *REFUSALS.values()
    ]
    assert afterwards == [1]
    inputs = {"x": np.ones(1, np.float32), "at": np.int64(9)}
    [native] = opgraph.build(SOURCE).run([Call("pick", inputs)])
    status, text = out_of_range.split(" ", 1)
    assert status != "0" and text.split(": ", 1)[1] in str(native)


def test_a_workspace_past_32_bits_is_refused(opgraph):
    build(opgraph, "graph k(x: f32[N]) -> (y) { y = sort(flatten(x[:, None] * x))[::N] }")
    script = "const { k } = await load(); const x = k.tensor('f32', [32769]);"
    [message] = node(opgraph, script + "show(refusal(() => k({ x })));")
    assert message == "1 the workspace of k is too large"


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_an_engine_that_does_not_fuse_keeps_the_bits(opgraph, rng, monkeypatch, dtype):
    source = f"""graph g(a: {dtype}[N], b: {dtype}[N], c: {dtype}[N]) -> (x, y, z, r) {{
        x, y, z, r = fma(a, b, c), exp(a) + sin(b), tanh(c) * log(a), randn([N], dtype={dtype}) }}
    graph product(a: {dtype}[M, K], b: {dtype}[K, N]) -> (y) {{ y = a @ b }}"""
    edges = specials(dtype)
    a, b, c = (x.ravel() for x in np.meshgrid(edges, edges, edges))
    p, q = rng.standard_normal((2, 20000)).astype(a.dtype)
    tiny = np.finfo(a.dtype).tiny
    inputs = {
        "a": np.r_[a, p, p, p * tiny],
        "b": np.r_[b, q, q, q],
        "c": np.r_[c, -p * q, p, q * tiny],
    }
    factors = {"a": p[:1200].reshape(30, 40), "b": q[:2000].reshape(40, 50)}
    calls = [Call("g", inputs), Call("product", factors)]
    native, module = opgraph.build(source).run(calls), opgraph.build(source, target="wasm32")
    fused = module.run(calls)
    monkeypatch.setenv("OPGRAPH_UNFUSED", "1")
    unfused = module.run(calls)
    for name, want in native[0].items():
        assert not difference(unfused[0][name], want) and not difference(fused[0][name], want)
    assert not difference(fused[1]["y"], native[1]["y"])
    assert difference(unfused[1]["y"], native[1]["y"])
    assert np.allclose(unfused[1]["y"], native[1]["y"], atol=200 * np.finfo(a.dtype).eps)


def test_a_long_graph_stays_within_the_limit_on_locals(opgraph):
    source = "graph k(x: f32[N]) -> (y) {\n y = x\n" + " y = y[1:] + 1\n" * 1500 + "}"
    call = Call("k", {"x": np.zeros(1501, np.float32)})
    [result] = opgraph.build(source, "-O0", target="wasm32").run([call])
    assert result["y"].tolist() == [1500]


def test_a_kernel_is_small_and_imports_nothing(opgraph):
    build(opgraph, "graph k(x: f32[N, 1024], b: f32[1024]) -> (y) { y = gelu(x + b) }")
    assert sum((opgraph.folder / name).stat().st_size for name in ("k.wasm", "k.mjs")) < 32e3
    script = """const { readFileSync } = await import("node:fs");
    const bytes = readFileSync(new URL("k.wasm", import.meta.url));
    show(WebAssembly.Module.imports(new WebAssembly.Module(bytes)));
    await load({ wasm: bytes.subarray(0, 999) }).catch((e) => show(e.message));"""
    imports, message = node(opgraph, script)
    assert imports == [] and "not a whole WebAssembly module" in message


@pytest.mark.parametrize("flags", [[], ["--separate-weights"]])
def test_weights_and_awkward_names(opgraph, flags):
    np.save(opgraph.folder / "w.npy", np.arange(100_000, dtype=np.float32))
    name = 'a "b" #%`é'
    build(
        opgraph, 'graph k(i: i32[N]) -> (y) { y = load("w.npy")[i] }', *flags, name=f"{name}.wasm"
    )
    (opgraph.folder / f"{name}.mjs").rename(opgraph.folder / "k.mjs")
    assert (opgraph.folder / f"{name}.wasm").stat().st_size < (20e3 if flags else 420e3)
    call = "k({ i: { data: Int32Array.of(3, -1), shape: [2] } })"
    assert node(opgraph, f"const {{ k }} = await load(); show({call}.y.data);") == [[3, 99_999]]
    if flags:
        script = "const { k } = await load({ weights: new Uint8Array(999) });"
        assert node(opgraph, f"{script} show(refusal(() => {call}));")[0].startswith("7 ")


@pytest.mark.skipif(not shutil.which("tsc"), reason="node-typescript is not installed")
def test_types(opgraph):
    build(opgraph)
    (opgraph.folder / "use.mts").write_text("""import { load } from "./k.mjs";
    const { scale, halves, select } = await load();
    const x = scale.tensor("f32", [4, 2]);
    export const y: Float32Array = scale({ x, gain: 2 }).y.data;
    halves({ x }, { sizes: { N: 2 } });
    // @ts-expect-error
    scale({ x: { data: new Int32Array(2), shape: [1, 2] }, gain: 2 });
    // @ts-expect-error
    scale({ x });
    // @ts-expect-error
    select({ m: x, v: x }, { out: { m: x } });
    // @ts-expect-error
    halves({ x }, { sizes: { M: 2 } });
    """)
    command = [
        "tsc",
        "--noEmit",
        "--strict",
        "--target",
        "es2022",
        "--module",
        "nodenext",
        "use.mts",
    ]
    assert subprocess.run(command, cwd=opgraph.folder, capture_output=True).stdout == b""


@pytest.mark.parametrize(
    ("target", "name", "words"),
    [
        ("wasm32", "k.so", "must end in .wasm"),
        ("native", "k.wasm", "must end in .so, .a or .o"),
        ("x86-64-v3-windows", "k.so", "must end in .dll, .a or .o"),
        ("wasm32-windows", "k.wasm", "unknown target"),
        ("wasm32", "k.wasm", "named 'then'"),
    ],
)
def test_what_cannot_be_built(opgraph, target, name, words):
    source = opgraph.file("graph then(x: f32[N]) -> (y) { y = x }")
    assert words in opgraph("build", source, "--target", target, "-o", name, status=None).stderr
    assert not list(opgraph.folder.glob("k.*"))


@pytest.mark.parametrize(("target", "name"), [("wasm32", "k.wasm"), ("aarch64-windows", "k.dll")])
def test_the_linker(opgraph, target, name):
    temporary = opgraph.folder / "temporary"
    temporary.mkdir()
    words = ["build", ROOT / "examples/adam/adam.og", "--target", target, "-o", name]
    assert "install lld-19" in opgraph(*words, status=1, env={"PATH": "/nowhere"}).stderr
    builds = set()
    for _ in range(2):
        opgraph(*words, env=os.environ | {"TMPDIR": str(temporary)})
        builds.add((opgraph.folder / name).read_bytes())
    assert len(builds) == 1 and not list(temporary.iterdir())


@pytest.mark.parametrize(("target", "name"), [("wasm32", "k.wasm"), ("aarch64-windows", "k.dll")])
def test_an_interrupted_linker_leaves_nothing(opgraph, target, name):
    tools, temporary = opgraph.folder / "tools", opgraph.folder / "temporary"
    tools.mkdir(), temporary.mkdir()
    for linker in ("wasm-ld", "lld-link"):
        (tools / linker).write_text("#!/bin/sh\nkill -INT 0\n")
        (tools / linker).chmod(0o755)
    opgraph(
        *["build", ROOT / "examples/adam/adam.og", "--target", target, "-o", name],
        status=-signal.SIGINT,
        env=os.environ | {"PATH": str(tools), "TMPDIR": str(temporary)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert not list(temporary.iterdir()) and not list(opgraph.folder.glob("k.*"))
