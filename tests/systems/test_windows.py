"""Libraries for Windows, linked as people would and run under Wine."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from harness import ROOT
from harness.foreign import MINGW
from harness.isolation import run_to_end
from harness.wine import wine

pytestmark = pytest.mark.skipif(not shutil.which(MINGW), reason="MinGW is not installed")

TARGET = "x86-64-v3,x86-64-v4-windows"
SOURCE = 'graph k(x: f32[N, 256]) -> (y) { y = x @ load("w.npy") }'
MAIN = r"""
#include "k.h"
#include <stdio.h>
#include <windows.h>
#include <tlhelp32.h>
enum { N = 512 };
static float x[N][256], y[N][256];
static int threads(void)
{
    HANDLE all = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 one = {sizeof one};
    int count = 0;
    for (BOOL more = Thread32First(all, &one); more; more = Thread32Next(all, &one))
        count += one.th32OwnerProcessID == GetCurrentProcessId();
    return count;
}
int main(void)
{
    for (int i = 0; i < N * 256; i++)
        x[i / 256][i % 256] = (float)(i / 256);
    int before = threads();
    og_context *ctx = og_context_create();
    og_context_set_threads(ctx, 2);
    for (int i = 0; i < 20; i++, Sleep(2))
        if (k(ctx, N, *x, *y))
            return printf("%s", og_last_error(ctx)) < 0;
    int started = threads() - before;
    og_context_destroy(ctx);
    printf("%s %g %d %d", k_descriptor.name, y[N - 1][255], started, (int)k(NULL, N, *x, *y));
    return k(NULL, -1, *x, *y) != OG_ERROR_SIZE || !*og_last_error(NULL);
}
"""
ANSWER = f"k {511 * 256} {min(len(os.sched_getaffinity(0)), 2) - 1} 0"


def tool(opgraph, *command):
    process = subprocess.run(command, cwd=opgraph.folder, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def build(opgraph, name, *flags):
    np.save(opgraph.folder / "w.npy", np.ones((256, 256), np.float32))
    (opgraph.folder / "main.c").write_text(MAIN)
    opgraph("build", opgraph.file(SOURCE), "--target", TARGET, "-o", name, *flags)


def run(program, **variables):
    process = run_to_end([*wine(), program], cwd="/", env=os.environ | variables)
    assert process.returncode == 0, process.stderr
    return process.stdout.decode()


@pytest.mark.parametrize(
    ("name", "linked"), [("k.dll", ["k.lib"]), ("libk.a", ["libk.a"]), ("k.o", ["k.o"])]
)
def test_with_mingw(opgraph, name, linked):
    build(opgraph, name)
    if name == "k.o":
        linked = [*linked, f"-I{ROOT}"]
        linked += [f for part in ("core", "ops", "os") for f in ROOT.glob(f"runtime/{part}/*.c")]
    tool(opgraph, MINGW, "-Wall", "-Werror", "main.c", *linked, "-o", "main.exe")
    assert run(opgraph.folder / "main.exe") == ANSWER


def test_a_dll_with_line_tables_and_lib_in_its_name(opgraph):
    build(opgraph, "libk.dll", "-g")
    (opgraph.folder / "main.c").write_text(MAIN.replace("k.h", "libk.h"))
    tool(opgraph, MINGW, "main.c", "libk.lib", "-o", "main.exe")
    assert run(opgraph.folder / "main.exe") == ANSWER
    objdump = MINGW.removesuffix("gcc") + "objdump"
    assert ".og " in tool(opgraph, objdump, "--dwarf=decodedline", "libk.dll")


@pytest.mark.parametrize("name", ["k.dll", "libk.a", "k.o"])
def test_a_placement_is_refused(opgraph, name):
    source = "placement p = cpu([2])\ngraph k(x: f32[N] on p(split(0))) -> (y) { y = sum(x) }"
    process = opgraph("build", opgraph.file(source), "--target", TARGET, "-o", name, status=1)
    assert "runs only on Linux" in process.stderr
    assert not (opgraph.folder / name).exists()


def test_two_archives_in_one_program(opgraph):
    build(opgraph, "libk.a")
    build(opgraph, "libother.a", "--prefix", "other_")
    tool(opgraph, MINGW, "main.c", "-Wl,-u,other_k", "libother.a", "libk.a", "-o", "main.exe")
    assert run(opgraph.folder / "main.exe") == ANSWER


def test_separate_weights(opgraph):
    folder = opgraph.folder / "a földer"
    folder.mkdir()
    build(opgraph, folder / "k.dll", "--separate-weights")
    tool(opgraph, MINGW, "main.c", f"-I{folder}", folder / "k.lib", "-o", "main.exe")
    program = (opgraph.folder / "main.exe").rename(folder / "main.exe")
    assert (folder / "k.dll").stat().st_size < 100e3
    assert run(program) == ANSWER
    (folder / "k.weights").rename(opgraph.folder / "k.weights")
    assert re.search(r"a földer\\k.weights.*No such file", run(program))
    assert run(program, OPGRAPH_WEIGHTS_DIR=f"Z:{opgraph.folder}") == ANSWER


@pytest.mark.parametrize("target", [TARGET, "aarch64-windows"])
def test_a_dll_needs_only_the_systems_own(opgraph, target):
    opgraph("build", ROOT / "examples/digits/digits.og", "--target", target, "-o", "k.dll")
    listing = tool(opgraph, "llvm-readobj-19", "--coff-imports", "k.dll")
    assert set(re.findall(r"Name: (.*)", listing)) == {"kernel32.dll", "msvcrt.dll"}


FREESTANDING = """
#include "k.h"
static float x[256] = {7}, y[256];
int _fltused;
int start(void)
{
    og_context *ctx = og_context_create();
    return k(ctx, 1, x, y) || k_descriptor.name[0] != 'k' ? 1 : (int)y[9];
}
"""


@pytest.mark.parametrize("language", ["-TC", "-TP"])
def test_with_clang_cl(opgraph, language):
    build(opgraph, "k.dll")
    source = f'#ifdef __cplusplus\nextern "C" int start(void), _fltused;\n#endif\n{FREESTANDING}'
    (opgraph.folder / "main.c").write_text(source)
    flags = ["--target=x86_64-pc-windows-msvc", "-W4", "-WX", "-Zl", "-clang:-ffreestanding"]
    tool(opgraph, "clang-cl-19", *flags, language, "-c", "main.c")
    tool(opgraph, "lld-link-19", "-entry:start", "-subsystem:console", "main.obj", "k.lib")
    assert run_to_end([*wine(), opgraph.folder / "main.exe"]).returncode == 7


def test_the_header_compiles_as_cpp(opgraph):
    build(opgraph, "k.dll")
    tool(opgraph, MINGW.replace("gcc", "g++"), "-Wall", "-Werror", "-xc++", "-c", "main.c")
