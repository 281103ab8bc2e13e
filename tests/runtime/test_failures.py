"""Whichever call of the driver, cuBLAS, NCCL, MPI or malloc fails, no answer is wrong."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness.gpu import needs_emulator
from ranks import MPI_ENVIRONMENT, mpirun, needs_mpi

MPI_FUNCTIONS = """Allgather Allgatherv Allreduce Alltoallw Bcast Comm_create_keyval Comm_rank
    Comm_set_attr Comm_size Comm_split Reduce_scatter Type_commit Type_contiguous
    Type_create_hindexed Type_create_hvector""".split()

# Weights, a product for cuBLAS, checked indices, a size from data and random numbers.
ON_A_GPU = """graph g(x: f32[8, 8]) -> (y) {
  product = cumsum(tile(x, [8, 8]), 0) @ load("w.npy")
  rows = product[cast(x[0], i64)][: cast(x[1, 1], i64) + 1]
  y = sum(rows[:, cast(x[2], i64)]) + sum(floor(rand([4])))
}"""

# Each kind of collective, with the same calls on every rank.
ON_RANKS = """placement p = DEVICE([2, 2])
graph g(x: f32[8, 8] on p(split(0), broadcast)) -> (y: f32[] on p(broadcast, broadcast)) {
  wide = to_global(tile(x, [1, 1024]), p(split(0), split(1)))
  turned = to_global(to_global(wide + 1, p(broadcast, split(1))), p(split(0), split(1)))
  halves = to_global(sum(cast(turned, f16), axis=0), p(broadcast, split(0)))
  parts = to_global(sum(turned, axis=0), p(split(0), broadcast))
  across = to_global(to_global(x, p(split(1), broadcast)) * 2, p(split(0), broadcast))
  y = sum(cast(halves, f32)) + sum(parts) + sum(across)
}"""
TOTAL_ON_RANKS = 2 * 16 * 8192 + 128


def build(opgraph, source, target, on_ranks):
    opgraph("build", opgraph.file(source), "--target", target, "-o", "libg.a")
    functions = [f"MPI_{name}" for name in MPI_FUNCTIONS if on_ranks]
    (opgraph.folder / "mpi_functions.inc").write_text(
        "".join(f"MPI_FUNCTION({name})\n" for name in functions)
    )
    wrapped = ["malloc", "calloc", "realloc", "aligned_alloc", "dlsym", *functions]
    command = ["mpicc", "-DON_RANKS"] if on_ranks else ["cc"]
    command += ["-I.", Path(__file__).with_name("failing.c"), "libg.a", "-o", "failing"]
    subprocess.run(
        [*command, *(f"-Wl,--wrap={n}" for n in wrapped)], cwd=opgraph.folder, check=True
    )


@needs_emulator
@pytest.mark.parametrize(
    "prefix, code, words",
    [
        ("cu", 2, ["3: ", "cannot start the CUDA driver", "cublasCreate"]),
        ("cu", 222, ["cuLaunchKernel: 8", "cuModuleLoadDataEx: 8"]),
        ("cublas", 3, ["cublasGemmStridedBatchedEx: 3"]),
        ("cublas", 15, ["cublasSetStream"]),
        ("memory", 0, ["memory: 3"]),
        ("dlsym", 0, ["it lacks cuInit"]),
    ],
)
def test_on_a_gpu(opgraph, prefix, code, words):
    np.save(opgraph.folder / "w.npy", np.ones((64, 64), np.float32))
    build(opgraph, ON_A_GPU, "cuda", on_ranks=False)
    command = ["./failing", prefix, str(code), str(128 * 16)]
    done = subprocess.run(command, cwd=opgraph.folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [word for word in words if word not in done.stdout] == [], done.stdout


@needs_mpi
@pytest.mark.parametrize(
    "prefix, rank, words",
    [
        ("MPI_", [], ["MPI_Alltoallw: 9", "MPI_Comm_split: 9", "MPI_Type_commit: 9"]),
        ("memory", [1], ["memory: 3", "another rank: 9: rank 1 failed"]),
    ],
)
def test_on_ranks(opgraph, prefix, rank, words):
    build(opgraph, ON_RANKS.replace("DEVICE", "cpu"), "native", on_ranks=True)
    printed = mpirun(opgraph.folder, "-n", 4, "./failing", prefix, 1, TOTAL_ON_RANKS, *rank).stdout
    assert [word for word in words if word not in printed] == [], printed


@needs_mpi
@needs_emulator
@pytest.mark.parametrize(
    "gpus, prefix, code, rank, words",
    [
        (4, "nccl", 1, [1], ["ncclAllGather: 9", "another rank: 9"]),
        (4, "memory", 0, [1], ["another rank: 9"]),
        (4, "MPI_", 1, [], ["MPI_Allreduce: 9", "MPI_Comm_split: 9"]),
        (4, "cuStreamQuery", 600, [], []),  # which only means that a stream is still busy
        (1, "cuMem", 1, [1], ["another rank: 9"]),
        (1, "MPI_", 1, [], ["MPI_Alltoallw: 9"]),
    ],
)
def test_on_the_gpus_of_ranks(opgraph, monkeypatch, gpus, prefix, code, rank, words):
    monkeypatch.setitem(MPI_ENVIRONMENT, "GPU_EMULATOR_DEVICES", str(gpus))
    if prefix == "nccl":  # the other ranks wait for the one that failed
        monkeypatch.setitem(MPI_ENVIRONMENT, "GPU_EMULATOR_TIMEOUT_MS", "500")
    build(opgraph, ON_RANKS.replace("DEVICE", "cuda"), "cuda", on_ranks=True)
    printed = mpirun(
        opgraph.folder, "-n", 4, "./failing", prefix, code, TOTAL_ON_RANKS, *rank
    ).stdout
    assert [word for word in words if word not in printed] == [], printed
