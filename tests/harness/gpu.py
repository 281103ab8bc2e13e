"""What the tests of the cuda target share."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

NVCC = shutil.which("nvcc")
TOOLKIT = NVCC and Path(NVCC).resolve().parents[1]

needs_toolkit = pytest.mark.skipif(not NVCC, reason="the CUDA Toolkit is not installed")
needs_emulator = pytest.mark.skipif("GPU_EMULATOR" not in os.environ, reason="needs a GPU emulator")


def assemble(compiler, source, sm, suffix=""):
    """The PTX for one GPU, and what ptxas says of it."""
    ptx = compiler.dump(source, "--target", f"cuda:sm_{sm}{suffix}", "--emit", "ptx")
    (compiler.folder / "k.ptx").write_text(ptx)
    command = ["ptxas", "-v", f"-arch=sm_{sm}", "k.ptx", "-o", "k.cubin"]
    process = subprocess.run(command, cwd=compiler.folder, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return ptx, process.stderr
