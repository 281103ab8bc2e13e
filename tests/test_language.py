"""Source files as people save them, the limits on a program, and the op reference."""

import re
import resource

import pytest
from harness import ROOT

CLEAN = """\
# Größe, 大きさ, 🙂
fn twice(v) {
  return v * 2.5   # a comment
}

graph g(x: f32[N, 4]) -> (y) {
  y = twice(x) + tensor([1.5, 2,
                         3, 4e-1])
}
"""

FORMS = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "latin-1": CLEAN.encode("latin-1", "ignore"),
    "shift-jis": CLEAN.encode("shift-jis", "ignore"),
    "tabs": CLEAN.replace(" ", "\t").encode(),
    "no-break spaces": CLEAN.replace(" ", "\u00a0").encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "comment at the end": (CLEAN + "# done").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_source_as_people_save_it(opgraph, form):
    path = opgraph.folder / "saved.og"
    path.write_bytes(FORMS[form])
    assert opgraph.dump(path, "--after", "infer") == opgraph.dump(CLEAN, "--after", "infer")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_places_count_lines_and_characters(opgraph, encoding):
    source = 'graph g() -> (y) {\r\n\ty = ones([], name="é🙂") + z # \x1b[2J\r\n}\r\n'
    (opgraph.folder / "g.og").write_bytes(source.encode(encoding))
    lines = opgraph("check", "g.og", status=1).stderr.splitlines()
    assert lines[0].startswith("g.og:2:28: error: unknown name 'z'")
    assert lines[1].endswith("+ z # ?[2J")
    assert lines[2].index("^") == lines[1].index("z")


def test_a_binary_file_gets_one_message(opgraph):
    (opgraph.folder / "g.og").write_bytes(b"\x93NUMPY\x01\x00" + bytes(range(256)))
    assert opgraph("check", "g.og", status=1).stderr.count("error") == 1


def graph(body, before=""):
    return f"{before}\ngraph g(x: f32[N]) -> (y) {{\n{body}\n}}\n"


def doubling(first, step):
    fns = [f"fn f{i}(x) {{ return {step.format(f=f'f{i - 1}')} }}" for i in range(1, 61)]
    return graph("y = f60(x)", "\n".join([f"fn f0(x) {{ return {first} }}", *fns]))


def call_chain(depth):
    fns = [f"fn f{i}(x) {{ return f{i - 1}(x) }}" for i in range(1, depth + 1)]
    return graph(f"y = f{depth}(x)", "\n".join(["fn f0(x) { return x + 1 }", *fns]))


PAST_A_LIMIT = {
    "parentheses": (lambda: graph("y = " + "(" * 10**6 + "x" + ")" * 10**6), "more than 200 deep"),
    "lists": (lambda: graph("y = " + "[" * 10**6), "more than 200 deep"),
    "signs": (lambda: graph("y = " + "-" * 10**6 + "x"), "nested too deeply"),
    "powers": (lambda: graph("y = x" + " ** x" * 10**5), "nested too deeply"),
    "calls": (lambda: call_chain(2000), "more than 1000 deep"),
    "ops": (lambda: doubling("x + 1", "{f}({f}(x))"), "more than 1000000 ops"),
    "inlining": (lambda: doubling("x", "{f}({f}(x))"), "steps"),
    "joined lists": (lambda: graph("a = [1]\n" + "a = a + a\n" * 60 + "y = x"), "steps"),
    "shared lists": (
        lambda: graph("a = 1\n" + f"a = [{'a, ' * 100}]\n" * 16 + "y = tensor(a)"),
        "steps",
    ),
    "sizes": (lambda: graph("n = N\n" + "n = n // 3 * (n % 5)\n" * 60 + "y = x * n"), "size"),
    "parts": (lambda: graph("y = split(zeros([0]), 1 << 40)[0]"), "steps"),
    "rank": (lambda: graph(f"y = x[{'None, ' * 16}]"), "at most 16 axes"),
    "mistakes": (lambda: graph("y = x + $\n" * 10**5), "more errors are not shown"),
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


@pytest.mark.parametrize("kind", PAST_A_LIMIT)
def test_past_a_limit(opgraph, kind):
    make, message = PAST_A_LIMIT[kind]
    # A sanitizer reserves more address space than any cap allows.
    capped = b"__asan_init" not in opgraph.binary.read_bytes()
    refusal = opgraph(
        "check", opgraph.file(make()), status=1, preexec_fn=cap_memory if capped else None
    ).stderr
    assert message in refusal
    assert len(refusal) < 20_000


LONG = 50_000
WITHIN_THE_LIMITS = {
    "statements": lambda: graph("y = x\n" + "y = y * 2 + x\n" * LONG),
    "names": lambda: graph(
        "v0 = x\n" + "".join(f"v{i + 1} = v{i} + 1\n" for i in range(LONG)) + f"y = v{LONG}"
    ),
    "terms": lambda: graph("y = x" + " + x" * LONG),
    "subscripts": lambda: graph("y = x" + "[:].T" * LONG),
    "operands": lambda: graph(f"y = add_n({'x, ' * LONG})"),
    "elements": lambda: graph(f"y = x + sum(tensor([{'-1.5, ' * LONG}]))"),
    "parentheses": lambda: graph("y = " + "exp(" * 200 + "x" + ")" * 200),
    "calls": lambda: call_chain(400),
    "zero bytes": lambda: graph("y = x" + " " * 64 + "# " + "\0" * 10**6),
    "unused fn": lambda: graph("y = x", "fn f(x) { return x" + " + x" * LONG + " }"),
}


@pytest.mark.parametrize("kind", WITHIN_THE_LIMITS)
def test_within_the_limits(opgraph, kind):
    signature = opgraph("check", opgraph.file(WITHIN_THE_LIMITS[kind]())).stdout
    assert signature == "graph g(x: f32[N]) -> (y: f32[N])\n"


def test_a_long_chain_of_imports(opgraph):
    for i in range(150):
        (opgraph.folder / f"{i}.og").write_text(f'import "{i + 1}.og"')
    assert "nested more than 100 deep" in opgraph("check", "0.og", status=1).stderr


def test_the_op_reference_is_current(opgraph):
    assert opgraph("ops", "--markdown").stdout == (ROOT / "docs/ops.md").read_text(), (
        "run: build/opgraph ops --markdown > docs/ops.md"
    )


def test_every_op_is_described(opgraph):
    rows = re.findall(r"^\| `(\w+)\(.*?\)` \|(.*)\|$", opgraph("ops", "--markdown").stdout, re.M)
    assert {"softmax", "exp", "reshape"} <= {name for name, _ in rows}
    assert [name for name, description in rows if not description.strip()] == []


def test_one_op(opgraph):
    assert opgraph("ops", "reduce_sum").stdout.startswith("sum(x, axis=None, keepdims=false)\n")
    assert "did you mean 'softmax'?" in opgraph("ops", "sofmax", status=None).stderr
