"""Options and fixtures shared by every test. The harness package says how graphs are run."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, Compiler, Unavailable

# An mpirun that ends removes its session folder, even if another worker's is just starting in it.
os.environ["OMPI_MCA_orte_tmpdir_base"] = tempfile.mkdtemp(prefix="opgraph-mpi-")
atexit.register(shutil.rmtree, os.environ["OMPI_MCA_orte_tmpdir_base"], ignore_errors=True)


def pytest_addoption(parser):
    parser.addoption(
        "--opgraph",
        default=os.environ.get("OPGRAPH", ROOT / "build/opgraph"),
        help="the compiler to test (or set OPGRAPH)",
    )
    parser.addoption(
        "--target",
        default=os.environ.get("OPGRAPH_TARGET", "native"),
        help="any of the compiler's, for the tests marked portable (or set OPGRAPH_TARGET)",
    )
    parser.addoption(
        "--must-run",
        action="store_true",
        help="fail a test that would be skipped because the target's code cannot run here",
    )


@pytest.fixture
def opgraph(request, tmp_path):
    """The compiler, working in a folder of its own."""
    binary = Path(request.config.getoption("--opgraph")).resolve()
    if not binary.is_file():
        pytest.fail(f"{binary} does not exist: build it, or pass --opgraph", pytrace=False)
    portable = request.node.get_closest_marker("portable")
    return Compiler(
        binary, tmp_path, request.config.getoption("--target") if portable else "native"
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A target that this machine cannot run is a skip, but only after the code has compiled."""
    try:
        with np.errstate(all="ignore"):
            return (yield)
    except Unavailable as reason:
        if item.config.getoption("--must-run"):
            pytest.fail(f"not run: {reason}", pytrace=False)
        pytest.skip(f"compiled but not run: {reason}")
