"""Running graphs under mpirun."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from harness.compiler import load_npy
from programs import HEADER, Program

MPI_ENVIRONMENT = {
    **os.environ,
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",  # probing for networks takes longer than the tests do
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "ASAN_OPTIONS": "detect_leaks=0",  # MPI keeps what it allocates
}
OG_ERROR_SIZE, OG_ERROR_INDEX, OG_ERROR_RANKS = 1, 2, 9

needs_mpi = pytest.mark.skipif(not shutil.which("mpicc"), reason="MPI is not installed")


def mpirun(folder, *words, fails=False):
    process = subprocess.run(
        ["mpirun", *map(str, words)],
        cwd=folder,
        env=MPI_ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (process.returncode != 0) == fails, process.stderr
    return process


def run(opgraph, ranks, *words, fails=False):
    return mpirun(opgraph.folder, "-n", ranks, opgraph.binary, "run", *words, fails=fails)


def save(opgraph, inputs, stem=""):
    for name, value in inputs.items():
        np.save(opgraph.folder / f"{stem}{name}.npy", value)
    return [f"{name}={stem}{name}.npy" for name in inputs]


def outputs(folder):
    return {path.stem: load_npy(path) for path in folder.iterdir()}


def assert_same(got, want, context=""):
    assert got.keys() == want.keys()
    for name, value in want.items():
        np.testing.assert_array_equal(got[name], value, f"{name} of\n{context}", strict=True)


def spell(text):
    """Writes out "p(S0, B)"."""
    text = re.sub(r"\bS(\d)", r"split(\1)", text)
    return re.sub(r"\bB\b", "broadcast", re.sub(r"\bP\b", "partial_sum", text))


def check_programs(opgraph, programs, *flags, header=HEADER):
    """On four ranks, against the evaluator."""
    source = opgraph.file(header + "".join(program.source() for program in programs))
    for folder in ("whole", "split"):
        lines = [
            ["--graph", p.name, "-o", f"{folder}/{p.name}", *save(opgraph, p.inputs, p.name)]
            for p in programs
        ]
        (opgraph.folder / f"{folder}.txt").write_text("".join("\t".join(w) + "\n" for w in lines))
    opgraph("run", source, "--evaluate", "--batch", "whole.txt")
    run(opgraph, 4, source, "--batch", "split.txt", *flags)
    for program in programs:
        got, want = (outputs(opgraph.folder / side / program.name) for side in ("split", "whole"))
        assert_same(got, want, program.source())


def random_programs(offset, count):
    """OPGRAPH_GLOBAL_SEEDS=FIRST:END runs others."""
    first, end = map(int, os.environ.get("OPGRAPH_GLOBAL_SEEDS", f"0:{count}").split(":"))
    return [Program(seed + offset) for seed in range(first, end)]
