"""Runs the snippets of README.md and docs/. docs/testing.md says what is done with each kind."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest
from harness import ROOT, Unavailable
from harness.isolation import HANG_SECONDS, in_child
from harness.library import require_gpu

PAGES = [path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if path.exists()]

FENCE = re.compile(r"(?ms)^((?:<!--[^\n]*-->\n)*)```([^\n]*)\n(.*?)^```$")


@dataclass
class Snippet:
    line: int
    language: str
    text: str
    directives: dict


def snippets(page):
    for match in FENCE.finditer(page):
        pairs = (text.partition(":") for text in re.findall(r"<!--(.*?)-->", match[1]))
        directives = {key.strip(): value.strip() for key, _, value in pairs}
        yield Snippet(
            page.count("\n", 0, match.start(2)) + 1, match[2].strip(), match[3], directives
        )


def matches(expected, actual):
    """Ignores space at the ends of lines. "..." stands for anything."""
    expected, actual = (re.sub(r"[ \t]+\n", "\n", text).strip() for text in (expected, actual))
    pattern = ".*".join(re.escape(part.strip("\n")) for part in expected.split("..."))
    return re.fullmatch(pattern, actual, re.DOTALL) is not None


def is_present(need):
    if need != "cuda":
        return bool(shutil.which(need) or importlib.util.find_spec(need))
    try:
        return in_child(require_gpu) is None
    except Unavailable:
        return False


class Reader:
    """Someone following a page, in a folder that looks like the top of a built checkout."""

    def __init__(self, opgraph):
        self.opgraph, self.folder = opgraph, opgraph.folder
        (self.folder / "build").mkdir()
        (self.folder / "build/opgraph").symlink_to(opgraph.binary)
        for name in ("examples", "bench"):  # copied, since snippets write beside their sources
            if (ROOT / name).exists():
                shutil.copytree(ROOT / name, self.folder / name)
        path = [self.folder / "build", os.path.dirname(sys.executable), os.environ["PATH"]]

        self.environment = {
            **os.environ,
            "PATH": os.pathsep.join(map(str, path)),
            "PYTHONPATH": str(opgraph.binary.parent / "python"),
            "OPGRAPH_CACHE": str(self.folder / "cache"),
        }

    def execute(self, *command, may_fail=False):
        process = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=HANG_SECONDS,
        )
        assert may_fail or process.returncode == 0, f"{command[-1]}\n{process.stdout}"
        return process.stdout

    def follow(self, snippet):
        path = self.folder / snippet.directives.get("file", f"snippet.{snippet.language}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(snippet.text)
        if action := getattr(self, f"follow_{snippet.language}", None):
            action(snippet, path)

    def follow_og(self, snippet, path):
        self.opgraph("check", path, status=1 if "fails" in snippet.directives else 0)
        if "fails" not in snippet.directives and re.search(r"(?m)^graph ", snippet.text):
            target = "cuda" if re.search(r"(?m)^placement .*= *cuda", snippet.text) else "native"
            self.opgraph.build(path, target=target)

    def follow_console(self, snippet, _):
        steps = re.findall(r"(?ms)^\$ ((?:[^\n]*\\\n)*[^\n]*)\n(.*?)(?=^\$ |\Z)", snippet.text)
        assert steps, "no line begins with '$ '"
        for command, expected in steps:
            actual = self.execute("bash", "-c", command, may_fail="error" in expected)
            assert matches(expected, actual), f"$ {command}\n{actual}"

    def follow_sh(self, snippet, _):
        self.execute("bash", "-e", "-c", snippet.text)

    follow_bash = follow_sh

    def follow_python(self, _, path):
        self.execute(sys.executable, path)

    def follow_c(self, snippet, path):
        if not re.search(r"(?m)^[a-z].*\)\s*\{", snippet.text):
            includes = "".join(re.findall(r"(?m)^#.*\n", snippet.text))
            statements = re.sub(r"(?m)^#.*\n", "", snippet.text)
            path = self.folder / "wrapped.c"
            path.write_text(f"{includes}int snippet(void) {{\n{statements}return 0;\n}}\n")
        headers = [ROOT / "runtime/opgraph_runtime.h", "stdio.h", "stdlib.h"]
        headers += [h for h in sorted(self.folder.glob("*.h")) if not h.name.startswith("graphs")]
        flags = [
            "-fsyntax-only",
            "-Werror=implicit-function-declaration",
            "-I.",
            f"-I{ROOT}/driver",
            f"-I{ROOT}/runtime",
        ]
        self.execute("cc", *flags, *(f"--include={header}" for header in headers), path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets(opgraph, page):
    reader, faults, missing = Reader(opgraph), [], set()
    for snippet in snippets(page.read_text()):
        absent = [n for n in snippet.directives.get("needs", "").split() if not is_present(n)]
        missing.update(absent)
        if absent or "not run" in snippet.directives:
            continue
        try:
            reader.follow(snippet)
        except AssertionError as error:
            faults.append(f"{page.name}:{snippet.line}: {error}")
    assert not faults, "\n".join(faults)
    if missing:
        pytest.skip(f"the other snippets pass, but some need {', '.join(sorted(missing))}")


def test_a_stale_snippet_is_noticed(opgraph):
    page = "```console\n$ echo 1 2 3\n1 ... 4\n```\n```og\ngraph g() -> (y) { y = z }\n```\n"
    reader, found = Reader(opgraph), list(snippets(page + "```c\nno_such_function();\n```\n"))
    assert len(found) == 3
    for snippet in found:
        with pytest.raises(AssertionError):
            reader.follow(snippet)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:\s]+)(?:#[^)]*)?\)", FENCE.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
