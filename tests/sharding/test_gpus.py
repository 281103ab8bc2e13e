"""Placements on GPUs: by NCCL if each rank has its own, and else through the host."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import ranks
from harness import ROOT, array, difference
from harness.gpu import needs_emulator
from harness.isolation import in_child
from harness.library import require_gpu
from programs import HEADER
from ranks import assert_same, check_programs, needs_mpi, outputs, random_programs, run, save, spell

pytestmark = [pytest.mark.portable, needs_mpi]

PAIR = spell("""placement p = cuda([2])
    graph g(x: f32[N, 5] on p(S0)) -> (y: f32[N, 5] on p(S1), total: f32[] on p(B)) {
      y = x * 2
      total = sum(x)
    }""")


@pytest.fixture(autouse=True)
def four_gpus(opgraph, monkeypatch):
    if not opgraph.target.startswith("cuda"):
        pytest.skip("runs with --target cuda")
    monkeypatch.setitem(ranks.MPI_ENVIRONMENT, "GPU_EMULATOR_DEVICES", "4")


def test_the_target_has_to_be_cuda(opgraph):
    refusal = opgraph("build", opgraph.file(PAIR), "-o", "libg.so", status=1).stderr
    assert "add --target cuda" in refusal


@pytest.mark.parametrize("visible", [None, "0"])
def test_random_programs(opgraph, monkeypatch, visible):
    in_child(require_gpu)
    if visible:
        monkeypatch.setitem(ranks.MPI_ENVIRONMENT, "CUDA_VISIBLE_DEVICES", visible)
    programs = random_programs(2 * 10**6, 4 if visible else 14)
    check_programs(opgraph, programs, "--target", "cuda", header=HEADER.replace("cpu", "cuda"))


@needs_emulator
def test_mpi_serves_where_a_rank_lacks_nccl(opgraph, rng):
    (opgraph.folder / "libnccl.so.2").write_text("not a library")
    x = rng.integers(-9, 9, (7, 5)).astype(np.float32)
    words = [opgraph.binary, "run", opgraph.file(PAIR), *save(opgraph, {"x": x}), "--target=cuda"]
    hidden = ["env", f"LD_LIBRARY_PATH=.:{os.environ['LD_LIBRARY_PATH']}"]
    words += ["-o", "out"]
    ranks.mpirun(opgraph.folder, "-n", 1, *words, ":", "-n", 1, *hidden, *words)
    assert_same(outputs(opgraph.folder / "out"), {"y": x * 2, "total": x.sum()})


HOSTED = spell("""placement p = cuda([3])
    graph spread(x: f32[N, 6] on p(S0)) -> (y: f32[N, 6] on p(B)) {
      turned = to_global(x + 1, p(S1))
      y = turned + to_global(sum(turned * 2, axis=1, keepdims=true), p(B))
    }""")


@needs_emulator
@pytest.mark.parametrize("scene", ["warm", "capture", "failure"])
def test_a_program_of_its_own(opgraph, scene):
    opgraph("build", opgraph.file(HOSTED), "--target", "cuda", "-o", "libspread.so")
    source = Path(__file__).with_name("gpu_caller.c")
    command = ["mpicc", "-I.", f"-I{ROOT}", source, "./libspread.so", "-o", "caller"]
    subprocess.run(command, cwd=opgraph.folder, check=True)
    printed = ranks.mpirun(opgraph.folder, "-n", 3, "./caller", scene).stdout
    if scene == "failure":
        assert len(re.findall(r"rank 1 failed: .*CUDA error", printed)) == 2


def test_bits_are_those_of_cpus(opgraph, rng):
    in_child(require_gpu)
    text = spell("""placement q = cuda([4])
        graph g(x: f32[4, N] on q(S0), h: f16[4, N] on q(S0))
            -> (y: f32[N] on q(B), z: f16[N] on q(B)) {
          y, z = sum(x, axis=0), sum(h, axis=0)
        }""")
    x = rng.normal(size=(4, 3001)).astype(np.float32)
    words = save(opgraph, {"x": x, "h": x.astype(np.float16)})
    run(opgraph, 4, opgraph.file(text), *words, "--target", "cuda", "-o", "gpu")
    run(opgraph, 4, opgraph.file(text.replace("cuda", "cpu")), *words, "-o", "cpu")
    assert_same(outputs(opgraph.folder / "gpu"), outputs(opgraph.folder / "cpu"))


def assert_outputs(opgraph, rank_count, text, x, wanted):
    in_child(require_gpu)
    words = save(opgraph, {"x": x})
    run(opgraph, rank_count, opgraph.file(text), *words, "--target", "cuda", "-o", "out")
    got = outputs(opgraph.folder / "out")
    assert {name: difference(y, wanted[name]) for name, y in got.items()} == dict.fromkeys(wanted)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "i32", "i64", "f64", "i8", "i16"])
def test_deep_pieces_and_sums_of_each_type(opgraph, rng, dtype):
    text = spell(f"""placement q = cuda([3])
        graph g(x: {dtype}[N, 6, 5, 70] on q(S0))
            -> (turned: {dtype}[N, 6, 5, 70] on q(S2), total: {dtype}[6, 5, 70] on q(B)) {{
          turned = to_global(x, q(S1))
          total = cast(sum(x, axis=0), {dtype})
        }}""")
    x = array(rng.integers(-4, 4, (10, 6, 5, 70)), dtype)
    if dtype.endswith("f16"):
        x[0, 0, 0, :2] = np.nan, np.inf
    assert_outputs(opgraph, 3, text, x, {"turned": x, "total": x.sum(0).astype(x.dtype)})


@pytest.mark.parametrize(
    ("mesh", "layout", "rows"), [([3], "S0", 40), ([4], "S1", 5), ([2, 2], "S0, S1", 11)]
)
def test_halos(opgraph, rng, mesh, layout, rows):
    """With five rows on four ranks, a border comes from beyond the next rank."""
    text = spell(f"""placement q = cuda({mesh})
        graph g(x: i32[N, N, 3] on q({layout})) -> (y on q({layout})) {{
          y = x[3:, 3:] - 2 * x[:-3, :-3]
        }}""")
    assert "= halo(" in opgraph.dump(text, "--after", "shard", "--target", "cuda")
    x = array(rng.integers(-999, 999, (rows, rows, 3)), "i32")
    assert_outputs(opgraph, np.prod(mesh), text, x, {"y": x[3:, 3:] - 2 * x[:-3, :-3]})
