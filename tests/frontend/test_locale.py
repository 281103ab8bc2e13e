"""A locale changes nothing. Turkish has a decimal comma, and its `i` is not a small `I`."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT
from harness.compiler import is_sanitized

SOURCE = """\
# In Türkiye, 0,5 is a half.
graph fit(x: f32[N, 1000], gain: f32[]) -> (y, mid) {
  y = minimum(x * gain * 1.25e-3 + 1234567.5 * 0.5, inf) + load("w.npy")
  mid = sum(y) / 3.0
}
"""
WRONG = "graph f(x: f32[]) -> (y) { y = MINIMUM(cast(x, i8) + 1234.5, Inf) }"


@pytest.fixture(scope="session", params=["UTF-8", "ISO-8859-9"])
def turkish(request, tmp_path_factory):
    """An environment with the locale, which is compiled here since few machines have it."""
    if not os.path.exists("/usr/share/i18n/locales/tr_TR"):
        pytest.skip("the package 'locales' is not installed")
    folder, name = tmp_path_factory.mktemp("locales"), f"tr_TR.{request.param}"
    subprocess.run(["localedef", "-i", "tr_TR", "-f", request.param, folder / name], check=True)
    environment = os.environ | {"LOCPATH": str(folder), "LC_ALL": name, "LANGUAGE": "tr"}
    assert subprocess.check_output(["locale", "decimal_point"], env=environment) == b",\n"
    return environment


@pytest.fixture
def here(opgraph):
    (opgraph.folder / "k.og").write_text(SOURCE, encoding="utf-8")
    (opgraph.folder / "wrong.og").write_text(WRONG)
    np.save(opgraph.folder / "w.npy", np.arange(1000, dtype=np.float32) / 8)
    np.savez(opgraph.folder / "in.npz", x=np.ones((2, 1000)) / 3)
    (opgraph.folder / "out").mkdir()
    return opgraph.folder


def take_files(folder):
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    shutil.rmtree(folder)
    folder.mkdir()
    return files


def test_the_command(opgraph, here, turkish):
    def everything(environment):
        said = []
        for words in [
            "check wrong.og",
            "run k.og in.npz gain=0.5",
            "run k.og in.npz gain=0.5 -o out",
            "build k.og -g --set gain=2.5 -o out/libk.so",
            "dump k.og --after all",
            *(f"dump k.og --emit {form}" for form in ("dot", "llvm", "asm", "ptx")),
            *(f"explain k.og N=1500 -o out/k.{form}" for form in ("txt", "json", "HTML")),
        ]:
            process = opgraph(*words.split(), status=int("wrong" in words), env=environment)
            said.append((process.stdout, process.stderr))
        return said, take_files(here / "out")

    assert everything(turkish) == everything(os.environ | {"LC_ALL": "C"})


HOST = r"""
#include <locale.h>
#include <opgraph.h>
#include <stdio.h>

int main(void)
{
    if (!setlocale(LC_ALL, ""))
        return 1;
    og_options options = {.settings = (const char *[]){"gain=2.5", NULL}, .output = "out/libk.so"};
    og_result *results[] = {
        og_compile_file("k.og", &options),
        og_compile_file("wrong.og", NULL),
        og_compile_string("graph f() -> (y) { y = ones([]) * 1.5e-1 + 0.1 }", NULL, NULL),
    };
    float y = 0;
    og_result_graph(results[2], NULL)->call(NULL, OG_MODE_RUN, NULL, (void *[]){&y}, NULL);
    printf("%.2f\n", y);
    for (int i = 0; i < 3; i++) {
        fputs(og_result_messages(results[i]), stdout);
        og_result_destroy(results[i]);
    }
}
"""


def test_the_library_in_a_program_that_sets_it(opgraph, here, turkish):
    library = opgraph.binary.with_name("libopgraph.so")
    if not library.exists() or is_sanitized(library):
        pytest.skip("there is no libopgraph.so that a plain program can link")
    (here / "main.c").write_text(HOST)
    flags = [f"-I{ROOT}/driver", f"-I{ROOT}/runtime", library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["cc", "main.c", *flags], cwd=here, check=True)
    number, messages = subprocess.check_output("./a.out", cwd=here, env=turkish).split(b"\n", 1)
    written = take_files(here / "out")

    assert number == b"0,25"  # the right value, and the program still has its locale
    assert messages.decode() == opgraph("check", "wrong.og", status=1).stderr
    opgraph("build", "k.og", "--set", "gain=2.5", "-o", "out/libk.so")
    assert written == take_files(here / "out")


SCRIPT = r"""
import locale, pathlib, opgraph
locale.setlocale(locale.LC_ALL, "")
text = "graph f(x: f32[2], k: f32[]) -> (y) { y = x * k + 0.25 } # \u0131\u20ac"
source = pathlib.Path("\u0131\u015f\u0131k.og")
source.write_text(text, encoding="utf-8")
for _ in range(2):
    for f in opgraph.compile_text(text, set={"k": 1.5}), opgraph.compile(source, set={"k": 1.5}):
        print(*map(locale.str, f([0.5, 1.5])))
"""


def test_python(opgraph, here, turkish):
    package = opgraph.binary.parent / "python"
    if not list(package.glob("opgraph/_core*.so")):
        pytest.skip("the build found no Python with NumPy")
    environment = turkish | {"PYTHONPATH": str(package), "OPGRAPH_CACHE": "cache"}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=here, env=environment)
    assert printed == b"1 2,5\n" * 4
