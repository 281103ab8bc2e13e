"""Products, convolutions and attention on tensor cores, and what older GPUs do in their place."""

import os
import re
from ast import literal_eval

import numpy as np
import pytest
from harness import DTYPES, Call, Failure, dtype_name
from harness.gpu import assemble, needs_emulator, needs_toolkit

pytestmark = pytest.mark.portable


def whole(rng, dtype, *shape):
    """Sums of these are exact in any order, so a lost or repeated term shows."""
    low, high = {"u8": (0, 256), "i8": (-128, 128)}.get(dtype, (-4, 5))
    return rng.integers(low, high, shape).astype(DTYPES[dtype])


def graph(name, body, inputs, dynamic):
    """The extents in `dynamic` are known only at run time."""
    ports = (
        f"{key}: {dtype_name(x)}[{', '.join(f'N{n}' if n in dynamic else str(n) for n in x.shape)}]"
        for key, x in inputs.items()
    )
    return f"graph {name}({', '.join(ports)}) -> (y) {{\n  {body}\n}}\n"


def source_of(cases):
    return "".join(
        graph(f"g{i}", body, x, dynamic) for i, (body, x, dynamic, _) in enumerate(cases)
    )


def run_everywhere(cuda, monkeypatch, cases, *flags, target="cuda", **tolerance):
    """Aligned and not; and on an emulator also as the oldest GPU, with threads in reverse order."""
    built = cuda.build(source_of(cases), *flags, target=target)
    settings = [(True, {}), (False, {})]
    if "GPU_EMULATOR" in os.environ:
        settings += [(True, {"REVERSE": "1"}), (True, {"CC": "75"})]
    for aligned, variables in settings:
        for name, value in variables.items():
            monkeypatch.setenv(f"GPU_EMULATOR_{name}", value)
        calls = [Call(f"g{i}", case[1], guard_after=aligned) for i, case in enumerate(cases)]
        for (body, *_, wanted), result in zip(cases, built.run(calls)):
            assert not isinstance(result, Failure), (body, aligned, variables, result)
            got, context = result["y"], f"{body}, aligned: {aligned}, {variables}"
            wanted = wanted.astype(got.dtype) if not tolerance else wanted
            np.testing.assert_allclose(
                got.astype(float), wanted.astype(float), err_msg=context, **tolerance
            )


def microkernels(cuda, cases, *flags, target="cuda"):
    """For each graph, the first that its first product may use."""
    dump = cuda.dump(source_of(cases), "--after", "schedule", "--target", target, *flags)
    return [
        re.search(r"microkernel: (\w+)", part)[1] for part in re.split(r"(?m)^graph ", dump)[1:]
    ]


def convolve(x, w):
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("nchwij,mcij->nmhw", windows, w.astype(float))


def float_cases(cuda, rng, dtype):
    def product(body, m, k, n, dynamic, turn_a=False, turn_b=False):
        a, b = whole(rng, dtype, m, k), whole(rng, dtype, k, n)
        inputs = {"a": a.T.copy() if turn_a else a, "b": b.T.copy() if turn_b else b}
        return body, inputs, dynamic, np.maximum(a.astype(float) @ b.astype(float), 0)

    cases = [
        product("y = relu(a @ b)", 131, 104, 136, {131}),
        product("y = relu(a @ b.T)", 19, 40, 24, {19, 40}, turn_b=True),
        product("y = relu(a.T @ b)", 24, 19, 72, set(), turn_a=True),
        product("y = relu(a @ b)", 20, 19, 9, {20, 19, 9}),
        product("y = relu(a @ b)", 9, 0, 16, {0}),
        product("y = relu(a @ b)", 3, 64, 16, {3}),
    ]
    for channels in (3, 16):
        x, w = whole(rng, dtype, 2, channels, 5, 7), whole(rng, dtype, 24, channels, 3, 3)
        np.save(cuda.folder / f"w{channels}.npy", w.astype(np.float32))
        body = f'y = conv(x, cast(load("w{channels}.npy"), {dtype}), padding=1)'
        cases.append((body, {"x": x}, {2, 5, 7}, convolve(x, w)))
    return cases


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_floats(cuda, rng, monkeypatch, dtype):
    cases, target = float_cases(cuda, rng, dtype), "cuda:tf32" if dtype == "f32" else "cuda"
    wanted = "mma_tf32" if dtype == "f32" else f"mma_{dtype}"
    assert microkernels(cuda, cases, target=target) == [wanted] * len(cases)
    run_everywhere(cuda, monkeypatch, cases, target=target)


def integer_cases(cuda, rng):
    cases = []
    for left, right in [("i8", "i8"), ("u8", "i8"), ("i8", "u8"), ("u8", "u8")]:
        a, b = whole(rng, left, 37, 208), whole(rng, right, 208, 40)
        np.save(cuda.folder / f"{left}{right}.npy", b)
        factor, inputs = (f'load("{left}{right}.npy")', {}) if left == "u8" else ("b", {"b": b})
        body = f"y = cast(a, i32) @ cast({factor}, i32)"
        cases.append((body, {"a": a, **inputs}, {37}, a.astype(int) @ b))
    x, w = whole(rng, "u8", 1, 16, 6, 5), whole(rng, "i8", 24, 16, 3, 3)
    np.save(cuda.folder / "w.npy", w)
    body = 'y = conv(dequantize(x, 1.0), dequantize(load("w.npy"), 0.5), padding=1)'
    return [*cases, (body, {"x": x}, {6, 5}, convolve(x, w) / 2)]


def test_bytes(cuda, rng, monkeypatch):
    cases = integer_cases(cuda, rng)
    assert microkernels(cuda, cases) == ["mma_i8"] * len(cases)
    run_everywhere(cuda, monkeypatch, cases)


def test_other_dtypes_do_without(cuda, rng, monkeypatch):
    cases = float_cases(cuda, rng, "f32")[-2:]
    for dtype in ("f64", "i64", "u32", "i16", "u8"):
        a, b = whole(rng, dtype, 2, 35, 1, 24), whole(rng, dtype, 2, 1, 12, 24)
        body = "y = contract(a, b[..., ::-1], [3])"
        cases.append((body, {"a": a, "b": b}, {35}, (a * b[..., ::-1]).sum(3)))
    assert {name[:4] for name in microkernels(cuda, cases)} == {"warp"}
    run_everywhere(cuda, monkeypatch, cases)


def nibble_cases(cuda, rng):
    q, zeros = (rng.integers(0, 16, shape, np.uint8) for shape in [(128, 160), (128, 5)])
    scales, steps = (2.0 ** rng.integers(-2, 2, shape) for shape in [(128, 5), (21, 5)])
    for name, x in {"q": q, "z": zeros, "s": scales.astype(np.float32)}.items():
        np.save(cuda.folder / f"{name}.npy", x)
    right = 'dequantize(load("q.npy"), load("s.npy"), load("z.npy"), axis=1, block_size=32).T'
    w = ((q.astype(float) - zeros.repeat(32, 1)) * scales.repeat(32, 1)).T
    a, h = whole(rng, "i8", 21, 160), whole(rng, "f16", 21, 160)
    left = "dequantize(a, t, axis=1, block_size=32)"
    return [
        (
            f"y = {left} @ {right}",
            {"a": a, "t": np.float32(steps)},
            {21},
            a * steps.repeat(32, 1) @ w,
        ),
        (f"y = cast(h, f32) @ {right}", {"h": h}, {21}, h @ w),
        (f"y = x @ {right}", {"x": np.float32(h)}, {21}, h @ w),
    ]


def test_four_bit_weights_are_read_as_they_are(cuda, rng, monkeypatch):
    cases = nibble_cases(cuda, rng)
    assert microkernels(cuda, cases) == ["mma_i8", "mma_f16", "warp_f32"]
    for case in cases:
        dump = cuda.dump(source_of([case]), "--target", "cuda", "--after", "plan")
        weights = re.findall(r"(?m)^weight \S+: [a-z]+(\d+)\[(.*?)]", dump)
        bits = sum(int(width) * np.prod(literal_eval(shape)) for width, shape in weights)
        assert bits < 128 * 160 * 6
    thin = [(b, {k: x[:2] for k, x in given.items()}, {2}, y[:2]) for b, given, _, y in cases]
    run_everywhere(cuda, monkeypatch, cases + thin)


def attention_cases(rng, dtype):
    cases = []
    for queries, keys, depth, width, form in [
        (130, 150, 64, 32, "causal"),
        (17, 70, 24, 40, "masked"),
        (9, 33, 128, 128, "plain"),
        (3, 300, 11, 13, "masked"),
        (20, 5, 11, 13, "plain"),
        (12, 0, 16, 16, "plain"),
    ]:
        shapes = {"q": (2, queries, depth), "k": (1, keys, depth), "v": (1, keys, width)}
        inputs = {
            name: rng.normal(size=shape).astype(DTYPES[dtype]) for name, shape in shapes.items()
        }
        q, k, v = (x.astype(float) for x in inputs.values())
        seen = np.tri(queries, keys, dtype=bool) | (form != "causal")
        if form == "masked":
            inputs["m"] = seen = rng.random((queries, keys)) < np.linspace(0, 1, queries)[:, None]
        weights = np.exp(q @ k.swapaxes(1, 2) / np.sqrt(depth)) * seen
        option = {"causal": ", causal=true", "masked": ", m"}.get(form, "")
        wanted = np.nan_to_num(weights / weights.sum(-1, keepdims=True)) @ v
        cases.append((f"y = attention(q, k, v{option})", inputs, {queries, keys}, wanted))
    return cases


@pytest.mark.parametrize(("dtype", "bits"), [("f16", 11), ("bf16", 8), ("f32", 10)])
def test_attention_is_one_kernel(cuda, rng, monkeypatch, dtype, bits):
    """A half is as accurate as rounding the result makes it."""
    cases, target = attention_cases(rng, dtype), "cuda:tf32" if dtype == "f32" else "cuda"
    assert cuda.kernel_count(source_of(cases), "--target", target) == len(cases)
    assert {name[:3] for name in microkernels(cuda, cases, target=target)} == {"mma"}
    spare = 4e-3 if dtype == "f32" else 2e-5
    run_everywhere(cuda, monkeypatch, cases, target=target, rtol=2.0**-bits, atol=spare)


def one_of_each(cuda, rng):
    floats = [
        case for dtype in ("f16", "bf16", "f32") for case in float_cases(cuda, rng, dtype)[::7]
    ]
    attending = [case for dtype in ("f16", "f32") for case in attention_cases(rng, dtype)[:3:2]]
    return floats + attending + integer_cases(cuda, rng)[-1:] + nibble_cases(cuda, rng)


@needs_toolkit
@pytest.mark.parametrize("sm", [75, 80, 90])
def test_nothing_spills(cuda, rng, sm):
    ptx, report = assemble(cuda, source_of(one_of_each(cuda, rng)), sm, ":tf32")
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", report)) == {"0"}
    assert "mma.sync" in ptx and "ldmatrix" in ptx and ("cp.async" in ptx) == (sm >= 80)


@needs_emulator
def test_the_host_picks_the_kernel_that_suits_the_gpu(cuda, rng, monkeypatch):
    """Told by how many instructions they take: bf16 has tensor cores only from sm_80 on."""
    source = cuda.file("graph g(a: bf16[N, 256], b: bf16[256, 64]) -> (y) { y = relu(a @ b) }")
    np.savez(cuda.folder / "in.npz", a=np.ones((64, 256), "f"), b=np.ones((256, 64), "f"))
    monkeypatch.setenv("GPU_EMULATOR_STATS", "1")
    counts = {}
    for sm in ("75", "80"):
        monkeypatch.setenv("GPU_EMULATOR_CC", sm)
        printed = cuda("run", source, "in.npz", "--target", "cuda").stderr
        counts[sm] = int(re.search(r"instructions=(\d+)", printed)[1])
    assert counts["75"] > 4 * counts["80"]
