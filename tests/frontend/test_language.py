"""Source files as people save them, the limits on a program, and the op reference."""

import re
import unicodedata

import pytest
from harness import ROOT

FN = """\
# Größe, 大きさ, 🙂
fn twice(v) {
  return v * 2.5   # a comment
}
"""
GRAPH = """\
# 能
graph g(x: f32[N, 4]) -> (y) {
  y = twice(x) + \\
      tensor([1.5, 2,
              3, 4e-1])
}
"""

FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "latin-1": lambda text: text.encode("latin-1", "ignore"),
    "shift-jis": lambda text: text.encode("shift-jis", "ignore"),
    "iso-2022-jp": lambda text: text.encode("iso-2022-jp", "ignore"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "other spaces": lambda text: text.replace(" ", "\u200b\u3000\u202f").encode(),
    "trailing spaces": lambda text: text.replace("\n", " \t\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "comment at the end": lambda text: (text + "# done").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_source_as_people_save_it(opgraph, form):
    path = opgraph.folder / "saved.og"
    path.write_bytes(FORMS[form](f'import "twice.og"\n{GRAPH}'))
    (opgraph.folder / "twice.og").write_bytes(FORMS[form](FN))
    assert opgraph.dump(path, "--after", "infer") == opgraph.dump(FN + GRAPH, "--after", "infer")


def columns(text):
    return sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("word", ["é🙂", "大きさ" * 30 + "x"], ids=["short", "cut"])
def test_places_count_lines_and_characters(opgraph, encoding, word):
    source = f'fn f() {{\r\n\treturn ones([], name="{word}") + z # \x1b[2J\r\n}}\r\n'
    (opgraph.folder / "f.og").write_bytes(source.encode(encoding))
    (opgraph.folder / "g.og").write_text('import "f.og"\ngraph g() -> (y) { y = f() }')
    lines = opgraph("check", "g.og", status=1).stderr.splitlines()
    assert lines[0].startswith(f"f.og:2:{29 + len(word)}: error: unknown name 'z'")
    assert lines[1].endswith("+ z # ?[2J") and lines[1].count("?") == 1
    assert lines[2].index("^") == columns(lines[1].partition("z")[0])


def test_messages_are_utf_8_whatever_the_source_is(opgraph):
    strays = b"\xb5 \xe0\x80\x80 \xed\xa0\x80 \xf4\x90\x80\x80"
    (opgraph.folder / "g.og").write_bytes(b'graph g() -> (y) { y = ["' + strays + b'", z] }')
    lines = opgraph("check", "g.og", status=1).stderr.splitlines()
    assert lines[0].startswith("g.og:1:43: ") and '"? ??? ??? ????"' in lines[1]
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
    "operands": (lambda: graph("a = [x]\n" + "a = a + a\n" * 20 + "y = concat(a)"), "operands"),
    "terms": (
        lambda: graph("a = [x]\n" + "a = a + a\n" * 19 + "y = add_n(a)\n" * 100),
        "more than 1000000 ops",
    ),
    "long names": (
        lambda: (
            doubling("x" + f"+ {'a' * 10**5}(x)", "{f}({f}(x))")
            + f"fn {'a' * 10**5}(x) {{ return x }}"
        ),
        "steps",
    ),
    "a mistake at every call": (lambda: doubling("sofmax(x)", "{f}(x) + {f}(x)"), "'softmax'"),
    "recursion": (
        lambda: graph("y = a(x)", "fn a(x) { return b() }\nfn b(x=a(1)) { return x }"),
        "calls itself",
    ),
    "bytes": (lambda: graph("y = zeros([1 << 40, 1 << 40])"), "overflows 64 bits"),
    "rank": (lambda: graph(f"y = x[{'None, ' * 16}]"), "at most 16 axes"),
    "blocks": (lambda: graph("y = x\n" + "while y[0] > 0 {\n" * 33 + "}\n" * 33), "more than 32"),
    "trips": (lambda: graph("y = x\nfor i in range(10**9) { y = sum(y, i) }"), "at most 100000"),
    "nested trips": (
        lambda: graph("y = x\n" + "for i in range(8) {\n" * 30 + "y += 1" + "}\n" * 30),
        "1000000 ops",
    ),
    "a loop's body": (
        lambda: doubling("x + 1", "{f}({f}(x))").replace(
            "y = f60(x)", "y = x\nfor i in range(N) { y = f60(y) }"
        ),
        "1000000 ops",
    ),
    "widening nests": (
        lambda: graph(
            "y = x\n"
            + "".join(f"v{i} = 0\nfor i in range(N) {{\nv{i} += x\n" for i in range(30))
            + "}\n" * 30
        ),
        "steps",
    ),
    "mistakes": (lambda: graph("y = x + $\n" * 10**5), "more errors are not shown"),
}


@pytest.mark.parametrize("kind", PAST_A_LIMIT)
def test_past_a_limit(opgraph, kind):
    make, message = PAST_A_LIMIT[kind]
    refusal = opgraph.capped("check", opgraph.file(make()), status=1).stderr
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
    "keywords": lambda: graph(
        f"y = f({', '.join(f'p{i}=x' for i in range(LONG))})",
        f"fn f({', '.join(f'p{i}' for i in range(LONG))}) {{ return p7 }}",
    ),
    "zero bytes": lambda: graph("y = x" + " " * 64 + "# " + "\0" * 10**6),
    "unused fn": lambda: graph("y = x", "fn f(x) { return x" + " + x" * LONG + " }"),
}


@pytest.mark.parametrize("kind", WITHIN_THE_LIMITS)
def test_within_the_limits(opgraph, kind):
    signature = opgraph("check", opgraph.file(WITHIN_THE_LIMITS[kind]())).stdout
    assert signature == "graph g(x: f32[N]) -> (y: f32[N])\n"


def in_place(body):
    return f"graph g(x: f32[64], c: bool[64]) -> (x) {{\n{body}\n}}"


UPDATES = "".join(f"x[{i % 64}] = x[{(i + 7) % 64}] * 2\n" for i in range(12_000))
# Each would take minutes, or gigabytes, if some pass did work for every pair of its steps.
PLANNED_IN_PROPORTION = {
    "branches in place": in_place("if c[0] { if c[1] { x = x + 1 } }\n" * 100),
    "updates in a branch": in_place(f"if c[0] {{\n{UPDATES}}}"),
    "updates in a loop": in_place(f"while x[0] < 9 {{\n{UPDATES}}}"),
    "gradient of branches": graph(
        "v = x\n" + "if v[0] > 1 { v = v * v }\n" * 1500 + "y = grad(sum(v), x)"
    ),
    "products of one input": graph(
        "m = reshape(x, [-1, 2])\n"
        "y = concat([m @ tensor([[i, 1], [2, 3]], f32) for i in range(25000)], axis=1)"
    ),
}


@pytest.mark.parametrize("kind", PLANNED_IN_PROPORTION)
def test_passes_work_in_proportion(opgraph, kind):
    source = opgraph.file(PLANNED_IN_PROPORTION[kind])
    assert "kernel " in opgraph.capped("dump", source, "--after", "plan").stdout


def test_a_long_chain_of_updates_to_a_narrow_cache(opgraph):
    source = "graph g(s: f32[N], x: f32[]) -> (t) {\nt = s\n" + "t[1] = x\n" * LONG + "}"
    signature = opgraph.capped("check", opgraph.file(source), "--state", "s=t", "--cache", "f16")
    assert "s: f16[N]" in signature.stdout


def test_a_state_behind_many_nested_branches(opgraph):
    steps = "".join(f"if c[{i}] {{ if c[{i + 1}] {{ t = t * 2 }} }}\n" for i in range(60))
    source = opgraph.file(f"graph g(s: f32[2], c: bool[61]) -> (t) {{\nt = s\n{steps}}}")
    flags = str([True] * 4 + [False] * 57).lower()
    words = ["--state", "s=t", "--evaluate", "s=[1, 2]", f"c={flags}"]
    assert "[ 8. 16.]" in opgraph.capped("run", source, *words).stdout


def test_rows_in_use_come_from_the_decoders_mask(opgraph):
    source = opgraph.file("""
    graph g(rows: f32[P], x: f32[S], attention_mask: f32[1, E], decoder_attention_mask: f32[1, T])
        -> (more) { more = concat([rows, x]) }""")
    masks = ["attention_mask=[[1, 1, 1, 1]]", "decoder_attention_mask=[[1, 1]]"]
    words = ["--state", "rows=more", "rows=[1, 0, 0, 0]", "x=[9]", *masks]
    assert "[1. 9. 0. 0.]" in opgraph("run", source, *words).stdout


def test_a_mistake_in_a_const_is_reported_once(opgraph):
    source = opgraph.file(graph("a = A\ny = x + A", "const A = foo"))
    assert opgraph("check", source, status=1).stderr.count("unknown name") == 1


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
