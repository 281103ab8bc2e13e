"""The cuda target's schedules, its PTX and its runtime. The op tests run on it with --target cuda.

Tests that run code use whichever libcuda.so.1 there is. Those that count the driver's calls or
make them fail need an emulator that can, which sets GPU_EMULATOR.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import DTYPES, ROOT, Case, Close, check, run_cases
from harness.gpu import TOOLKIT, assemble, needs_emulator, needs_toolkit
from harness.isolation import in_child
from harness.library import require_gpu

pytestmark = pytest.mark.portable

WORKLOADS = ROOT / "bench/graphs/workloads.og"
ELEMENTWISE = (
    "add4 bias_gelu swiglu mish_of adam black_scholes black_scholes64 normalize_u8".split()
)
REDUCING = ["row_softmax", "add_layer_norm", "column_sum"]


def ptx_kernels(cuda, source):
    ptx = cuda.dump(source, "--target", "cuda", "--emit", "ptx")
    return {found[1]: found[0] for found in re.finditer(r"(?ms)\.entry (\w+)\(.*?^}", ptx)}


# Whole numbers, so that sums are exact in any order and a lost or repeated term shows.
def whole(rng, *shape, dtype="f32"):
    return rng.integers(-4, 5, shape).astype(DTYPES[dtype])


def both_ways(cases):
    """With sizes known only at run time and known to the compiler. Every third is misaligned."""
    return [Case(*case, dynamic=dynamic) for case in cases for dynamic in (True, False, True)]


def run(cuda, cases):
    check(cuda, both_ways(cases), modes=("optimised",))


def test_maps_and_transposes(cuda, rng):
    x, bias, cube = whole(rng, 7, 1030), whole(rng, 1030), whole(rng, 3, 45, 70, dtype="i16")
    square, flat = whole(rng, 33, 33, dtype="f64"), whole(rng, 9003, dtype="i8")
    rows, positions = whole(rng, 50, 12), rng.integers(-50, 50, 99)
    cases = [
        ("y = x * 2", {"x": x}, x * 2),
        ("y = x + b", {"x": x, "b": bias}, x + bias),
        ("y = x + 1", {"x": flat}, flat + np.int8(1)),
        ("y = x[1:] - x[:-1]", {"x": bias}, np.diff(bias)),
        ("y = transpose(x)", {"x": x[:, :100].reshape(35, 20)}, x[:, :100].reshape(35, 20).T),
        ("y = transpose(x, [2, 0, 1])", {"x": cube}, cube.transpose(2, 0, 1)),
        ("y = x - transpose(x)", {"x": square}, square - square.T),
        ("y = reshape(transpose(x), [-1])[1:]", {"x": x}, x.T.reshape(-1)[1:]),
        ("y = gather(x, i, axis=0)", {"x": rows, "i": positions}, rows[positions]),
    ]
    run(cuda, cases)


@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_of_every_proportion(cuda, rng, axis):
    cases = []
    for length, others in [(3, 700), (40, 9), (300, 12), (1028, 5), (4500, 4), (17000, 2)]:
        x = np.ascontiguousarray(np.moveaxis(whole(rng, length, others), 0, axis))
        centred = x - x.max(axis, keepdims=True)
        body = f"c = x - max(x, axis={axis}, keepdims=true); s = sum(c, axis={axis}); y = c"
        cases += [
            (f"y = sum(x, axis={axis})", {"x": x}, x.sum(axis)),
            (body, {"x": x}, {"y": centred, "s": centred.sum(axis)}),
        ]
    narrow = whole(rng, 600, 32, dtype="i8")
    cases += [
        (f"y = min(x, axis={axis})", {"x": narrow}, narrow.min(axis)),
        (f"y = any(x > 3, axis={axis})", {"x": narrow[:9]}, (narrow[:9] > 3).any(axis)),
        (f"y = argmax(x, axis={axis})", {"x": narrow}, narrow.argmax(axis)),
    ]
    run(cuda, cases)


def test_scans_scatters_and_top_k(cuda, rng):
    cases = []
    for shape, axis in [((5, 7), 1), ((3, 100), 1), ((2, 17000), 1), ((70, 6), 0), ((3, 4100), 0)]:
        x = whole(rng, *shape, dtype="i64" if axis else "f32")
        cases.append((f"y = cumsum(x, axis={axis})", {"x": x}, x.cumsum(axis)))
    x, i, updates = whole(rng, 5, 300), np.array([1, 4, 1, -4]), whole(rng, 4, 300)
    added, order = x.copy(), np.argsort(-x, kind="stable")[:, :20]
    np.add.at(added, i, updates)
    cases += [
        ('y = scatter(x, i, u, "add")', {"x": x, "i": i, "u": updates}, added),
        ("v, y = top_k(x, 20)", {"x": x}, order),
    ]
    run(cuda, cases)


def test_scatters_of_many_updates(cuda, rng):
    """Floats that round, so that only the right order gives the right bits."""
    cases, i = [], rng.integers(-37, 37, 3001)
    for shape in [(), (3,)]:
        x, updates = (rng.normal(size=(n, *shape)).astype("f") for n in (37, len(i)))
        added, replaced = x.copy(), x.copy()
        np.add.at(added, i, updates)
        replaced[i] = updates
        inputs = {"x": x, "i": i, "u": updates}
        cases += [('y = scatter(x, i, u, "add")', inputs, added)]
        cases += [("y = scatter(x, i, u)", inputs, replaced)]
    for bins, how, combine in [
        (37, "add", np.add),
        (40, "maximum", np.maximum),
        (5000, "add", np.add),
    ]:
        x, updates = whole(rng, bins, dtype="i64"), whole(rng, 21007, dtype="i64") * 9
        inputs = {"x": x.copy(), "i": np.tile(i, 7), "u": updates}
        combine.at(x, inputs["i"], updates)
        cases.append((f'y = scatter(x, i, u, "{how}")', inputs, x))
    run(cuda, cases)


def product_cases(rng):
    a, b, bias = whole(rng, 2, 3, 9, 18), whole(rng, 18, 70), whole(rng, 70)
    heads = whole(rng, 2, 9, 3, 10, dtype="f64")
    q, half = heads.transpose(0, 2, 1, 3), a[0, 0].astype(np.float16)
    brain = b[:, :8].astype(DTYPES["bf16"])
    scores = "q = transpose(h, [0, 2, 1, 3]); y = q @ transpose(q, [0, 1, 3, 2])"
    return [
        ("y = a @ b", {"a": a, "b": b}, a @ b + 0),
        ("y = relu(a @ b + c)", {"a": a, "b": b, "c": bias}, np.maximum(a @ b + bias, 0)),
        ("y = transpose(b) @ b", {"b": b}, b.T @ b + 0),
        ("y = b[:, ::2].T @ b", {"b": b}, b[:, ::2].T @ b + 0),
        ("y = b[::2, 1::2] @ b[:, ::2].T", {"b": b}, b[::2, 1::2] @ b[:, ::2].T + 0),
        ("y = b[::-1] @ b.T", {"b": b}, b[::-1] @ b.T + 0),
        ("y = b @ b[::-1].T", {"b": b}, b @ b[::-1].T + 0),
        ("y = b[:1] @ b.T", {"b": b}, b[:1] @ b.T + 0),
        ("y = b @ b.T", {"b": brain}, (b[:, :8] @ b[:, :8].T + 0).astype(brain.dtype)),
        ("y = b @ c", {"b": b, "c": bias}, b @ bias + 0),
        (scores, {"h": heads}, q @ q.swapaxes(2, 3) + 0),
        ("y = a @ transpose(a)", {"a": half}, half @ half.T + np.float16(0)),
    ]


def test_products(cuda, rng):
    a, b = whole(rng, 70, 19, dtype="i32"), whole(rng, 19, 9, dtype="i32")
    image, kernel = whole(rng, 2, 3, 6, 7), whole(rng, 8, 3, 3, 3)
    padded = np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    empty = np.zeros((9, 0), np.float32)
    cases = both_ways(
        [
            *product_cases(rng),
            ("y = a @ b", {"a": a, "b": b}, a @ b),
            ("y = a @ transpose(a)", {"a": empty}, empty @ empty.T),
        ]
    )
    convolved = np.einsum("nchwij,mcij->nmhw", windows, kernel)
    extents = {"x": "N, 3, H, W", "k": "8, 3, 3, 3"}
    inputs = {"x": image, "k": kernel}
    cases.append(Case("y = conv(x, k, padding=1)", inputs, convolved, extents=extents))
    for case in cases:  # the sign of a zero sum is not promised
        case.close, case.same_bits = Close(), False
    check(cuda, cases, modes=("optimised",))


def test_benchmark_kernels_suit_the_hardware(cuda):
    kernels = ptx_kernels(cuda, WORKLOADS)

    def fastest(graph):
        return next(text for name, text in kernels.items() if re.match(rf"{graph}_\d+_", name))

    for graph in ELEMENTWISE + REDUCING:
        wide = r"\.v4\.[fbu]32|\.v2\.[fbu]64"
        assert len(re.findall(rf"ld\.global[.\w]*?({wide})", fastest(graph))) >= 2, graph
        assert re.search(rf"st\.global({wide})", fastest(graph)), graph
    for graph in ("row_softmax", "add_layer_norm"):
        assert "shfl.sync" in fastest(graph) and "bar" in fastest(graph)
    assert fastest("row_softmax").count("ld.global") == 2  # each element once
    assert "ld.shared" in fastest("transposed")
    for name, text in kernels.items():
        assert not re.search(r"\b(div|rem)\.[su]\d|\.approx|\.ftz|\.full", text), name
        assert not re.search(r"\b(mul|add|sub)\.f(32|64)", text), name


@needs_toolkit
@pytest.mark.parametrize("sm", [75, 80, 90, 100])
def test_benchmark_kernels_assemble_without_spills(cuda, sm):
    spills = re.findall(r"(\d+) bytes (?:spill|stack)", assemble(cuda, WORKLOADS, sm)[1])
    assert spills and set(spills) == {"0"}


@needs_toolkit
def test_our_declarations_are_nvidias(cuda):
    source = ROOT / "tests/codegen/cuda/declarations.cu"
    command = ["c++", "-std=c++17", "-fsyntax-only", f"-I{ROOT}", f"-I{TOOLKIT}/include"]
    subprocess.run([*command, "-x", "c++", source], check=True)


@needs_toolkit
def test_machine_code_is_embedded_beside_the_ptx(cuda, rng):
    source, x = cuda.file("graph g(x: f32[N]) -> (y) { y = x + 1 }"), whole(rng, 5)
    first, second = (cuda.build(source, target="cuda:sm_90").path for _ in range(2))
    assert first.read_bytes().count(b"\x7fELF") == 2 and b".target sm_75" in first.read_bytes()
    assert first.read_bytes() == second.read_bytes()
    needed = re.findall(r"NEEDED.*\[(.*)]", subprocess.getoutput(f"readelf -d '{first}'"))
    assert needed == ["libc.so.6"]
    cuda.target = "cuda:sm_90"
    check(cuda, [Case("y = x + 1", {"x": x}, x + 1)], modes=("optimised",))


@needs_toolkit
def test_example(cuda):
    shutil.copytree(ROOT / "examples/cuda_layer_norm", cuda.folder, dirs_exist_ok=True)
    build, link = re.findall(r"^ \*   (.*)", (cuda.folder / "main.cu").read_text(), re.MULTILINE)
    link, start = link.split(" && ")
    cuda(*build.split()[1:])
    subprocess.run([*link.split(), f"-L{TOOLKIT}/lib64/stubs"], cwd=cuda.folder, check=True)
    in_child(require_gpu)
    assert subprocess.check_output([start], cwd=cuda.folder, text=True).splitlines() == [
        f"step {step}: mean 5.00, deviation 2.00, a new mask" for step in range(2)
    ]


HOSTED = """
graph layer(x: f32[N, 16], i: i64[N]) -> (y) {
  h = relu(gather(x, i, axis=0)) + rand([N, 16])
  y = softmax(h @ load("w.npy")) + mean(h, axis=0)
}
graph sized(counts: i32[N]) -> (y) { y = arange(sum(counts)) }
graph twice(x: f32[N]) -> (y) { y = x * 2 }
"""


@pytest.fixture
def host(cuda):
    """Runs one scene of tests/codegen/cuda/host.c, and returns what it printed."""
    np.save(cuda.folder / "w.npy", np.eye(16, dtype=np.float32))
    (cuda.folder / "hosted.og").write_text(HOSTED)
    cuda("build", "hosted.og", "--target", "cuda", "-o", "libhosted.so")
    shutil.copy(cuda.folder / "libhosted.so", cuda.folder / "libcopy.so")
    command = ["cc", "-I.", ROOT / "tests/codegen/cuda/host.c", "./libhosted.so", "-o", "host"]
    subprocess.run(command, cwd=cuda.folder, check=True)

    def play(scene, **environment):
        if scene != "refusal":
            in_child(require_gpu)
        process = subprocess.run(
            ["./host", scene],
            cwd=cuda.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout + process.stderr

    return play


def test_capture_and_bad_indices(host):
    host("capture")
    assert re.search(r"hosted.og:3: index 77 is out of range .* extent 4", host("fault"))
    host("contexts")
    host("bystander")
    host("threads")


@needs_emulator
def test_warm_calls_only_launch(host):
    host("counts")


@needs_emulator
def test_running_out_of_memory_leaks_nothing(host):
    refusals = 0
    for doomed in range(1, 20):
        printed = host("memory", GPU_EMULATOR_FAIL_ALLOC=str(doomed), GPU_EMULATOR_STATS="1")
        assert "leaks: allocations=0 bytes=0 modules=0" in printed
        refusals += "out of memory" in printed
        if doomed > int(re.search(r"allocations=(\d+)", printed)[1]) + 2:
            break
    assert refusals > 8 and doomed < 19


def fake_driver(cuda, name, source):
    folder = cuda.folder / name
    folder.mkdir()
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    return str(folder)


def test_a_missing_or_old_driver_is_an_error(cuda, host):
    old = fake_driver(cuda, "old", "int cuDriverGetVersion(int *v) { *v = 10020; return 0; }")
    assert "too old: it supports CUDA 10.2" in host("refusal", LD_LIBRARY_PATH=old)
    (Path(old) / "libcuda.so.1").write_text("not a library")
    assert "no CUDA driver" in host("refusal", LD_LIBRARY_PATH=old)
    in_child(require_gpu)
    assert "no CUDA device" in host("refusal", CUDA_VISIBLE_DEVICES="")


@needs_emulator
def test_an_old_gpu_is_an_error(host):
    assert "it is sm_70, and sm_75 is needed" in host("refusal", GPU_EMULATOR_CC="70")


@needs_emulator
def test_tf32_is_used_only_on_request(cuda):
    x = np.full((8, 8), 1 + 2**-15, np.float32)
    case = Case("y = a @ b", {"a": x, "b": np.eye(8, dtype=np.float32)})
    for target, expected in (("cuda", x), ("cuda:tf32", np.ones_like(x))):
        assert np.array_equal(run_cases(cuda, [case], "optimised", target)[0]["y"], expected)


@needs_emulator
def test_products_do_without_cublas(cuda, rng, monkeypatch):
    """`run` starts a process, which finds a library of cuBLAS's name with nothing in it."""
    folder = Path(fake_driver(cuda, "bare", ""))
    (folder / "libcuda.so.1").rename(folder / "libcublas.so.13")
    source = cuda.file("graph g(a: f32[M, K], b: f32[K, N]) -> (y) { y = relu(a @ b) }")
    a, b = whole(rng, 9, 20), whole(rng, 20, 70)
    np.savez(cuda.folder / "in.npz", a=a, b=b)
    monkeypatch.setenv("GPU_EMULATOR_STATS", "1")
    for gemms, path in ((1, ""), (0, f"{folder}:")):
        monkeypatch.setenv("LD_LIBRARY_PATH", path + os.environ["LD_LIBRARY_PATH"])
        printed = cuda("run", source, "in.npz", "--target", "cuda", "-o", "out").stderr
        assert f"gemms={gemms} " in printed
        assert np.array_equal(np.load(cuda.folder / "out/y.npy"), np.maximum(a @ b, 0))


@needs_emulator
def test_the_cublas_of_a_virtual_environment_is_found(cuda, monkeypatch):
    emulator = Path(os.environ["LD_LIBRARY_PATH"].split(":")[0])
    packages = cuda.folder / "a [venv]/lib/python3.11/site-packages/nvidia/cu13/lib"
    packages.mkdir(parents=True)
    shutil.copy(emulator / "libcublas.so.13", packages)
    for name in ("libcublas.so.13", "libcublas.so.12"):  # which hide any other that is installed
        (cuda.folder / name).write_text("not a library")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{cuda.folder}:{emulator}")
    monkeypatch.setenv("VIRTUAL_ENV", str(cuda.folder / "a [venv]"))
    monkeypatch.setenv("GPU_EMULATOR_STATS", "1")
    source = cuda.file("graph g() -> (y) { y = rand([8, 8]) @ rand([8, 8]) }")
    assert "gemms=1 " in cuda("run", source, "--target", "cuda").stderr


@needs_emulator
def test_heads_are_multiplied_in_one_launch(cuda, rng, monkeypatch):
    source = cuda.file("""graph g(x: f32[B, S, 8, 16]) -> (y) {
      q = transpose(x, [0, 2, 1, 3])
      y = q @ swapaxes(q, 2, 3)
    }""")
    monkeypatch.setenv("GPU_EMULATOR_STATS", "1")
    for batch, counts in [(1, "launches=0 gemms=1 "), (64, "launches=1 gemms=0 ")]:
        q = whole(rng, batch, 8, 3, 16)
        np.save(cuda.folder / "x.npy", q.swapaxes(1, 2))
        assert counts in cuda("run", source, "x=x.npy", "--target", "cuda", "-o", "out").stderr
        assert np.array_equal(np.load(cuda.folder / "out/y.npy"), q @ q.swapaxes(2, 3))
