"""Installs outside the checkout, and uses the installation as another project would."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT
from harness.foreign import MINGW
from harness.isolation import run_to_end
from harness.wine import wine

PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(user C)
find_package(opgraph 0.1 REQUIRED)
opgraph_add_library(model "my model.og")
opgraph_add_library(fixed "my model.og" SHARED PREFIX fixed_ SET x=100)
add_executable(app main.c)
target_link_libraries(app PRIVATE model fixed)
add_executable(twice twice.c)
target_link_libraries(twice PRIVATE opgraph::compiler)
"""
MODEL = 'import "bump.og"\ngraph model(x: f32[]) -> (y) { y = bump(x * sum(load("w.npy"))) }'
MAIN = """
#include "fixed.h"
#include "model.h"
#include <stdio.h>
int main(void)
{
    float y, z;
    return model(NULL, 10, &y) || fixed_model(NULL, &z) || !printf("%g %g", y, z);
}
"""


def run(*command, **options):
    """With nothing in the environment that leads back to the checkout."""
    names = ("PYTHONPATH", "OPGRAPH")
    environment = {k: v for k, v in os.environ.items() if k not in names} | options.pop("env", {})
    process = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
    return process.stdout


def out_of_reach(build, *command):
    """The command, with the checkout and the build tree hidden where the kernel allows that."""
    unshare = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        return command
    script = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'
    return (*unshare, "sh", "-c", script, "sh", build, ROOT, *command)


def documented_program():
    text = (ROOT / "docs/installing.md").read_text()
    return re.search(r"file: twice.c -->\n```c\n(.*?)```", text, re.DOTALL)[1]


@pytest.fixture
def build(opgraph):
    if re.search(
        r"^OG_SANITIZE:\w+=.", (opgraph.binary.parent / "CMakeCache.txt").read_text(), re.M
    ):
        pytest.skip("other projects cannot link a sanitized build")
    return opgraph.binary.parent


@pytest.fixture
def prefix(build, tmp_path):
    """Moved after installing, so that no path in it can be absolute."""
    run("cmake", "--install", build, "--prefix", tmp_path / "first")
    yield (tmp_path / "first").rename(tmp_path / "prefix")
    shutil.rmtree(tmp_path / "prefix")


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_cmake_package(build, prefix, tmp_path, generator):
    source, binary = tmp_path / "source", tmp_path / "binary"
    source.mkdir()
    (source / "CMakeLists.txt").write_text(PROJECT)
    (source / "my model.og").write_text(MODEL)
    (source / "bump.og").write_text("fn bump(x) { return x + 1 }")
    (source / "main.c").write_text(MAIN)
    (source / "twice.c").write_text(documented_program())
    np.save(source / "w.npy", np.float32([1, 2]))

    def hidden(*command):
        return run(*out_of_reach(build, *command), cwd=tmp_path)

    def rebuild_and_run():
        assert "Compiling graphs" in hidden("cmake", "--build", binary)
        return hidden(binary / "app")

    hidden("cmake", "-G", generator, "-S", source, "-B", binary, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert rebuild_and_run() == "31 301"
    assert hidden(binary / "twice") == "2 4 6\n"
    assert "Compiling graphs" not in hidden("cmake", "--build", binary)
    np.save(source / "w.npy", np.float32([1, 3]))
    assert rebuild_and_run() == "41 401"
    (source / "bump.og").write_text("fn bump(x) { return x + 2 }")
    assert rebuild_and_run() == "42 402"
    (source / "my model.og").write_text(MODEL.replace("x * ", "x + "))
    assert rebuild_and_run() == "16 106"


OTHER_SYSTEMS = """
cmake_minimum_required(VERSION 3.20)
project(user C)
find_package(opgraph REQUIRED)
opgraph_add_library(page model.og TARGET wasm32)
opgraph_add_library(model model.og TARGET x86-64-v3-windows)
opgraph_add_library(fixed model.og SHARED TARGET x86-64-v3-windows PREFIX fixed_ SET x=100)
add_executable(app main.c)
target_link_libraries(app PRIVATE model fixed)
add_custom_command(TARGET app POST_BUILD COMMAND cmake -E copy ${fixed_FOLDER}/fixed.dll .)
"""


@pytest.mark.skipif(not shutil.which(MINGW), reason="MinGW is not installed")
def test_cmake_for_other_systems(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(OTHER_SYSTEMS)
    (tmp_path / "model.og").write_text("graph model(x: f32[]) -> (y) { y = x + 1 }")
    (tmp_path / "main.c").write_text(MAIN)
    cross = ["-DCMAKE_SYSTEM_NAME=Windows", f"-DCMAKE_C_COMPILER={MINGW}"]
    run("cmake", "-B", "out", *cross, f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("cmake", "--build", tmp_path / "out")
    assert run_to_end([*wine(), tmp_path / "out/app.exe"]).stdout == b"11 101"
    script = "import('./page.mjs').then((m) => m.load()).then((g) => console.log(g.model({x: 2})))"
    assert "[ 3 ]" in run("node", "-e", script, cwd=tmp_path / "out/page.opgraph")


def test_pkg_config_and_the_runtime(prefix, tmp_path):
    (package,) = prefix.glob("**/pkgconfig")

    def ask(*question):
        return run("pkg-config", *question, env={"PKG_CONFIG_PATH": str(package)}).split()

    def compile_and_run(*words):
        run("cc", *words, f"-Wl,-rpath,{package.parent}", cwd=tmp_path)
        return run(tmp_path / "a.out")

    (tmp_path / "twice.c").write_text(documented_program())
    assert compile_and_run("twice.c", *ask("--cflags", "--libs", "opgraph")) == "2 4 6\n"

    run(*ask("--variable=opgraph", "opgraph"), "build", ROOT / "examples/adam/adam.og", "-o",
        tmp_path / "adam.o")  # fmt: skip
    program = ["-I.", ROOT / "examples/adam/main.c", "adam.o"]
    assert "+3.00 x^2" in compile_and_run(*program, *ask("--libs", "opgraph-runtime"))
    shared = prefix / "share/opgraph"
    sources = [path for path in shared.glob("runtime/*.c") if not path.name.startswith("mpi")]
    assert "+3.00 x^2" in compile_and_run(*program, *sources, "-D_GNU_SOURCE", f"-I{shared}")


def test_debian_package(build, tmp_path):
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("dpkg-dev is not installed")
    options = ["-B", tmp_path, "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=zstd"]
    run("cpack", "--config", build / "CPackConfig.cmake", *options)
    (package,) = tmp_path.glob("opgraph_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert "binutils" in depends and "libc6" in depends
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    usr = tmp_path / "root/usr"
    assert "\\-\\-target" in (usr / "share/man/man1/opgraph.1").read_text()
    assert (usr / "share/bash-completion/completions/opgraph").is_file()
    assert (usr / "include/opgraph.h").is_file()
    graph = "graph f(x: f32[]) -> (y) { y = x + 1 }"
    assert run(usr / "bin/opgraph", "run", "-", "x=1", input=graph) == "y: f32[] = 2.0\n"
    shutil.rmtree(tmp_path)


def test_wheel(build, tmp_path):
    """Builds everything once more: unoptimised, in a tree that is kept for the next time."""
    pytest.importorskip("scikit_build_core")
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    llvm = re.search(r"^OG_LLVM_CONFIG:\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.M)[1]
    settings = [
        f"build-dir={build}/wheel",
        "cmake.build-type=None",
        f"cmake.define.OG_LLVM_CONFIG={llvm}",
    ]
    settings = [f"--config-settings={setting}" for setting in settings]
    run(*pip, "wheel", "--no-build-isolation", "--no-deps", *settings, "-w", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")
    run(*pip, "install", "--no-deps", "--prefix", tmp_path / "venv", *tmp_path.glob("*.whl"))
    assert (site / "opgraph/py.typed").is_file()
    # NumPy is copied rather than downloaded, since the tests' own may be inside the checkout.
    for path in Path(sysconfig.get_path("platlib")).glob("numpy*"):
        shutil.copytree(path, site / path.name)

    (tmp_path / "k.og").write_text("graph k(x: f32[N]) -> (y) { y = x * x }")
    run(*out_of_reach(build, tmp_path / "venv/bin/opgraph", "build", "k.og", "-o", "libk.so"),
        cwd=tmp_path)  # fmt: skip
    script = "import opgraph; print(opgraph.compile('k.og')([2]), opgraph.load('libk.so')(x=[3]))"
    options = {"cwd": tmp_path, "env": {"OPGRAPH_CACHE": "cache", "PATH": "/usr/bin:/bin"}}
    assert run(*out_of_reach(build, python, "-c", script), **options) == "[4.] [9.]\n"
    shutil.rmtree(tmp_path)
