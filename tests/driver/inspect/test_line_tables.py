"""-g, as the tools that perf and gdb build on see it."""

import re
import shutil
import subprocess

import pytest

HELPER = "fn root(v) {\n  return sqrt(v)\n}\n"
# The two kernels begin with the same division of their first two buffers, which is one value.
SOURCE = """\
import "helper.og"
graph f(a: f32[N], b: f32[N], c: f32[M], d: f32[M]) -> (y, z) {
  q = a / b
  y = root(q)
  r = c / d
  z = floor(r)
}
"""


@pytest.fixture
def source(opgraph):
    (opgraph.folder / "helper.og").write_text(HELPER)
    (opgraph.folder / "k.og").write_text(SOURCE)
    return opgraph.folder / "k.og"


def tool(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def places_by_instruction(library, kernel):
    """For each mnemonic in the function, the lines that it is credited to."""
    found, place = {}, None
    for line in tool("objdump", "-l", f"--disassemble={kernel}", library).splitlines():
        if match := re.search(r"/(\w+\.og:\d+)", line):
            place = match[1]
        elif match := re.match(r" +[0-9a-f]+:\t[^\t]+\t(\w+)", line):
            found.setdefault(match[1], set()).add(place)
    return found


def credited(places, pattern):
    return set().union(*(lines for name, lines in places.items() if re.search(pattern, name)))


def test_instructions_have_the_lines_of_their_ops(opgraph, source):
    library = opgraph.build(source, "-g").path
    first, second = (places_by_instruction(library, name) for name in ("f_0_sqrt", "f_1_div"))
    assert credited(first, "^v?div[ps]|^fdiv") == {"k.og:3"}
    assert credited(first, "sqrt") == {"helper.og:2"}
    assert credited(second, "^v?div[ps]|^fdiv") == {"k.og:5"}
    assert credited(second, "round|rndscale|frintm") == {"k.og:6"}


def test_kernels_have_symbols_and_the_same_code_without_it(opgraph, source):
    plain, mapped = opgraph.build(source).path, opgraph.build(source, "-g").path
    assert {"f_0_sqrt", "f_1_div"} <= set(tool("nm", plain).split())
    assert ".debug_line" not in tool("readelf", "-S", plain)

    def mnemonics(library):
        code = tool("objdump", "--no-show-raw-insn", "--disassemble=f_0_sqrt", library)
        return re.findall(r":\t(\w+)", code)

    assert mnemonics(plain) == mnemonics(mapped) != []


def test_ptx_has_lines_and_is_no_debug_build(opgraph, source):
    ptx = opgraph.dump(source, "--emit", "ptx", "-g")
    helper = re.search(r'\.file\s+(\d+) "[^"]*helper\.og"', ptx)[1]
    assert re.search(rf"\.loc\s+{helper} 2 \d+[^;]*\n\s+sqrt\.", ptx)
    assert "debug" not in re.search(r"\.target.*", ptx)[0]
    if shutil.which("ptxas"):
        (opgraph.folder / "k.ptx").write_text(ptx)
        tool("ptxas", "-arch=sm_90", opgraph.folder / "k.ptx", "-o", opgraph.folder / "k.cubin")
