"""What the passes promise: kernel counts, workspace, folding, and dumps that compile again."""

import re

import numpy as np
import pytest
from harness import ROOT, Call, Failure, array, difference
from harness.generator import generate
from harness.reference import roughly
from random_programs import LOOSE_SCALE

ROWS = "x: f32[N, 1024]"

ONE_KERNEL = {
    "softmax": (ROWS, "y = softmax(x, axis=-1)"),
    "softmax of any width": ("x: f32[N, M]", "y = softmax(x * 0.125, axis=-1)"),
    "residual and layer norm": (
        f"{ROWS}, r: f32[N, 1024], w: f32[1024], b: f32[1024]",
        "y = layer_norm(x + r, w, b, eps=1e-5)",
    ),
    "rms norm": (f"{ROWS}, w: f32[1024]", "y = rms_norm(x, w)"),
    "rotary, by halves": (
        "x: f32[N, 8, 128], c: f32[N, 1, 64], s: f32[N, 1, 64]",
        "a = x[..., :64]; b = x[..., 64:]; y = concat([a * c - b * s, b * c + a * s], axis=-1)",
    ),
    "rotary, by rotating": (
        "x: f32[B, N, 64], c: f32[N, 64], s: f32[N, 64]",
        "y = x * c + concat([-x[..., 32:], x[..., :32]], axis=-1) * s",
    ),
    "rotary, by pairs": (
        "x: f32[N, 64], c: f32[N, 32], s: f32[N, 32]",
        "a = x[:, ::2]; b = x[:, 1::2]\n"
        "y = reshape(stack([a * c - b * s, b * c + a * s], axis=-1), [N, 64])",
    ),
    "dropout": (ROWS, "y = where(rand([N, 1024]) >= 0.1, x / 0.9, 0)"),
    "dropout by name": (ROWS, "y = dropout(x, 0.1)"),
    "noise": (ROWS, "y = x + 0.1 * randn([N, 1024])"),
    "creation": (ROWS, "y = x * ones_like(x) + linspace(0, 1, 1024) + full([N, 1], 2.0)"),
    "views": (ROWS, "y = exp(flip(transpose(reshape(x * 2, [N, 32, 32]), [0, 2, 1]), 0)[:, 1::2])"),
    "movement": (ROWS, "y = tril(pad(tile(x + 1, [1, 2]), [[1, 0], [0, 3]])) * 2"),
    "image": ("x: u8[H, W, 3], m: f32[3]", "y = transpose(cast(x, f32) / 255 - m, [2, 0, 1])"),
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_is_one_kernel(opgraph, name):
    parameters, body = ONE_KERNEL[name]
    assert opgraph.kernel_count(f"graph g({parameters}) -> (y) {{\n{body}\n}}") == 1


def test_several_outputs_fuse_unless_asked_not_to(opgraph):
    source = f"graph g({ROWS}, m: f32[N, 1024]) -> (m, y) {{ m = 0.9 * m + x; y = x / sqrt(m) }}"
    assert opgraph.kernel_count(source) == 1
    assert opgraph.kernel_count(source, "-O0") >= 4


def test_dropout_stores_no_mask(opgraph):
    source = "graph g({}) -> (y) {{ {} }}".format(*ONE_KERNEL["dropout"])
    assert opgraph.build(source).open()["g"].workspace(x=np.ones((512, 1024), "f4")) < 4096


@pytest.mark.parametrize("extent", ["128", "N"])
@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["optimised", "-O0"])
def test_temporaries_share_workspace(opgraph, extent, flags):
    """A chain needs two temporaries at once, however long it is."""

    def chain(length):
        steps = "".join(f"y = cumsum(y, axis={i % 2})\n" for i in range(length))
        return f"graph g{length}(x: i32[{extent}, 256]) -> (y) {{ y = x\n{steps}}}\n"

    library = opgraph.build(chain(4) + chain(16), *flags).open()
    x = want = np.ones((128, 256), np.int32)
    assert library["g16"].workspace(x=x) == library["g4"].workspace(x=x) < 3 * x.nbytes
    for i in range(16):
        want = want.cumsum(i % 2, np.int32)
    assert not difference(library["g16"](x=x)["y"], want)


def test_a_dump_names_a_long_formula_once(opgraph):
    source = "graph g(n1: f32[Samples]) -> (y) { y = tanh(exp(n1[::3]) + 1) * cumsum(n1[::3], 0) }"
    dumped = opgraph.dump(source)
    assert dumped.count("(Samples + 2) // 3") == 1 and "n2 = (Samples + 2) // 3" in dumped
    assert "f32[n2] = exp(" in opgraph.dump(dumped)


def test_fills_fold_to_one_constant(opgraph):
    dump = opgraph.dump("graph g() -> (y) { y = ones([2, 3]) * 2 + 1 }", "--after", "fold")
    body = dump[dump.index("{") :]
    assert re.findall(r"(\w+)\(", body) == ["constant"] and re.search(r"constant\(3\b", body)


def test_a_huge_fill_is_a_small_program(opgraph):
    source = opgraph.file("graph g() -> (y) { y = ones([100000, 100000]) * 3 }")
    opgraph("build", source, "-o", "huge.o")
    assert (opgraph.folder / "huge.o").stat().st_size < 8 * 1024
    assert opgraph.build(source).open()["g"].shapes() == [(100000, 100000)]


def test_common_and_dead_code_go(opgraph):
    source = "graph g(x: f32[N]) -> (y) { unused = sin(x); y = exp(x + 1) * exp(x + 1) }"
    before, after = (opgraph.dump(source, "--after", name) for name in ("infer", "fold"))
    assert (before.count("exp("), after.count("exp("), after.count("sin(")) == (2, 1, 0)


def test_set_fixes_a_size_or_an_input(opgraph):
    source = "graph g(x: f32[N, M], n: i64[]) -> (y) { y = tile(x, [1, n]) }"
    graph = opgraph.build(source, "--set", "N=2", "--set", "n=3").open()["g"]
    assert (graph.size_names, [port.name for port in graph.inputs]) == (["M"], [b"x"])
    x = array([[1], [2]], "f32")
    assert not difference(graph(x=x)["y"], np.tile(x, (1, 3)))


@pytest.mark.parametrize("stage", ["infer", "fold"])
def test_dumps_compile_to_the_same_results(opgraph, stage):
    programs = [generate(seed) for seed in range(1000, 1060)]
    source = "".join(program.source(f"g{program.seed}") for program in programs)
    calls = [Call(f"g{program.seed}", program.inputs(), program.seed) for program in programs]
    dump = opgraph.dump(source, "--after", stage, "--emit", "og")
    for program, want, got in zip(
        programs, opgraph.evaluate(source, calls), opgraph.build(dump).run(calls)
    ):
        assert not isinstance(got, Failure), f"{got.message}\n{program.source('g')}"
        for name, value in program.outputs.items():
            close = roughly(want[name], value.dtype, LOOSE_SCALE) if value.loose else None
            assert not difference(got[name], want[name], close), program.source("g")


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])
def test_the_benchmark_kernels_use_whole_vectors_and_call_no_libm(opgraph, target):
    workloads = (ROOT / "bench/graphs/workloads.og").read_text()
    for name in ("bias_gelu", "black_scholes64", "row_softmax", "image_to_planes", "gaussian"):
        source = re.search(rf"(?ms)^graph {name}\(.*?^}}", workloads)[0]
        assembly = opgraph.dump(source, "--emit", "asm", "--target", target)
        assert re.search(rf"vmulp[sd]\s.*{'zmm' if target.endswith('4') else 'ymm'}", assembly), (
            name
        )
        assert not re.search(r"call\w*\s+\*?(exp|log|erf|sqrt|fma)f?\b", assembly), name


def test_folding_has_a_budget_for_the_whole_graph(opgraph):
    def is_folded(count):
        terms = f"[sum(arange(60000.0) * i) for i in range(2, {count + 2})]"
        source = f"graph g() -> (y) {{ y = add_n({terms}) }}"
        return "reduce(" not in opgraph.dump(source, "--after", "fold")

    assert is_folded(3) and not is_folded(600)


def test_attention_whose_scores_come_by_two_paths(opgraph, rng):
    body = """s = q @ k
      y = softmax(reshape(reshape(s, m.shape) + m, s.shape) + s) @ v"""
    shapes = {"q": (2, 6, 8), "k": (2, 8, 5), "v": (2, 5, 8), "m": (3, 4, 5)}
    inputs = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    parameters = "q: f32[H, Q, 8], k: f32[H, 8, K], v: f32[H, K, 8], m: f32[A, C, K]"
    source = f"graph g({parameters}) -> (y) {{ {body} }}"
    assert "_attention" in opgraph.dump(source, "--emit", "kernels")
    [result] = opgraph.build(source).run([Call("g", inputs)])
    weights = np.exp(2 * (inputs["q"] @ inputs["k"]) + inputs["m"].reshape(2, 6, 5))
    wanted = weights / weights.sum(-1, keepdims=True) @ inputs["v"]
    np.testing.assert_allclose(result["y"], wanted, atol=1e-5)


def test_kernels_that_share_their_code_keep_the_sign_of_a_zero(opgraph):
    source = """graph g(x: f32[N, 2]) -> (a, b) {
      a = prod(round(x) + tensor([-0.0, 1.0], f32), axis=1)
      b = prod(round(cumsum(x, 0)) + tensor([-0.0, 2.0], f32), axis=1)
    }"""
    [result] = opgraph.build(source).run([Call("g", {"x": np.array([[-0.1, 0]], "f4")})])
    assert np.signbit([result["a"], result["b"]]).all()
