"""Includes point the way that the table of folders in docs/architecture.md says."""

import graphlib
import re
from collections import defaultdict
from pathlib import PurePath

import pytest
from harness import ROOT

SOURCES = {".c", ".h", ".l", ".y"}
INCLUDE = re.compile(r'(?m)^\s*#\s*include\s*["<]([^">]+)[">]')


def read_table():
    """For each folder, the folders and files that it may include."""
    rows = re.findall(
        r"(?m)^\| `(\w+)/` \|.*\| (.*) \|$", (ROOT / "docs/architecture.md").read_text()
    )
    return {
        folder: [name for name, _ in rows] if "all" in needs else re.findall("`(.*?)`", needs)
        for folder, needs in rows
    }


def is_allowed(table, folder, header):
    top = header.split("/")[0]
    if top in ("llvm", "llvm-c"):
        return folder == "codegen"
    if top in (folder, "..") or top not in table:
        return top != ".."
    return any(
        re.fullmatch(re.escape(need).replace(r"\*", ".*") + "(/.*)?", header)
        for need in table[folder]
    )


def includes(table):
    """Each source file, and a header that it includes."""
    return [
        (path.relative_to(ROOT), header)
        for folder in table
        for path in sorted((ROOT / folder).rglob("*"))
        if path.suffix in SOURCES
        for header in INCLUDE.findall(path.read_text())
    ]


def require_no_cycle(pairs):
    needs = defaultdict(set)
    for path, header in pairs:
        needs[path].add(PurePath(header))
        needs[path.parent] |= {PurePath(header).parent} - {path.parent}
    graphlib.TopologicalSorter(needs).prepare()


def test_includes_point_one_way():
    table = read_table()
    assert {"ir", "frontend", "passes", "codegen", "runtime", "driver"} <= table.keys()
    wrong = [
        f"{path} includes {header}"
        for path, header in includes(table)
        if not is_allowed(table, path.parts[0], header)
    ]
    assert wrong == []


def test_no_folders_or_headers_include_each_other():
    pairs = includes(read_table())
    require_no_cycle(pairs)
    with pytest.raises(graphlib.CycleError):
        require_no_cycle([*pairs, (PurePath("ir/expr/expr.c"), "ir/schedule/cpu.h")])


def test_a_wrong_include_is_noticed():
    table = read_table()
    assert is_allowed(table, "passes", "ir/graph/graph.h") and is_allowed(table, "ir", "sys/mman.h")
    for header in ("frontend/frontend.h", "../codegen/unit.h", "llvm-c/Core.h", "runtime/abi.h"):
        assert not is_allowed(table, "passes", header)
