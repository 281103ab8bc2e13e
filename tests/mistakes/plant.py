#!/usr/bin/env python3
"""Copies the tree with small mistakes in its passes, each made only if OPGRAPH_MISTAKE names it."""

import argparse
import json
import random
import re
import subprocess
from pathlib import Path

import tree_sitter
import tree_sitter_c

ROOT = Path(__file__).resolve().parents[2]
PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_c.language()))
MIXED_UP = {"add": "sub", "sub": "add", "min": "max", "max": "min", "ceil_div": "div"}
MIXED_UP |= {"less": "at_most", "at_most": "less"}


def mistakes_at(node):
    """Each is (its kind, the node to replace, and its new text, where @ is the switch)."""
    text = node.text.decode()
    if node.type == "identifier" and text.removeprefix("og_expr_") in MIXED_UP.keys() - {text}:
        other = "og_expr_" + MIXED_UP[text.removeprefix("og_expr_")]
        yield "mixes up", node, f"(@ ? {other} : {text})"
    elif node.type == "expression_statement" and node.children[0].type == "assignment_expression":
        yield "leaves out", node, f"{{ if (!@) {text} }}"
    elif node.type == "binary_expression" and len(node.children) == 3:
        left, operator, right = node.children
        a, b = left.text.decode(), right.text.decode()
        if operator.type == "&&":
            yield "ignores", right, f"(({b}) || @)"
        elif operator.type == "||":
            yield "ignores", right, f"(({b}) && !@)"
        elif operator.type in "+-" and b == "1":
            yield "is off by one in", node, f"{a} {operator.type} !@"
        # Moving a tuned threshold by one is no mistake.
        elif operator.type in ("<", "<=", ">", ">=") and not re.search(r"[A-Z]{3}|\+\+|--", text):
            yield "has the wrong bound in", node, f"(({text}) != (({a}) == ({b}) && @))"


def mistakes_in(path):
    """Only in functions, and not where C wants a constant."""
    tree = PARSER.parse((ROOT / path).read_bytes())
    pending = [n.children[-1] for n in tree.root_node.children if n.type == "function_definition"]
    while pending:
        node = pending.pop()
        if node.type != "array_declarator" and not re.match(rb"static|enum|assert", node.text):
            yield from ((path, *mistake) for mistake in mistakes_at(node))
            pending += node.children


def choose(paths, count, seed):
    """No two overlap."""
    candidates = [mistake for path in paths for mistake in mistakes_in(path)]
    random.Random(seed).shuffle(candidates)
    chosen = []
    for path, kind, node, text in candidates:
        others = [other for same, _, other, _ in chosen if same == path]
        if all(o.end_byte <= node.start_byte or node.end_byte <= o.start_byte for o in others):
            chosen.append((path, kind, node, text))
        if len(chosen) == count:
            break
    return sorted(chosen, key=lambda mistake: (mistake[0], mistake[2].start_byte))


def with_mistakes(path, mistakes):
    source = original = (ROOT / path).read_bytes()
    for number, (where, _, node, text) in reversed(list(enumerate(mistakes))):
        if where == path:
            new = text.replace("@", f"planted({number})").encode()
            source = source[: node.start_byte] + new + source[node.end_byte :]
    return source if source is original else b'#include "tests/mistakes/planted.h"\n' + source


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=100, choices=range(1, 1025), metavar="N")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    paths = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    passes = [path for path in paths if path.startswith("passes/") and path.endswith(".c")]
    mistakes = choose(passes, arguments.count, arguments.seed)
    for path in paths:
        copy, contents = arguments.folder / "source" / path, with_mistakes(path, mistakes)
        if not copy.exists() or copy.read_bytes() != contents:  # so that it is not built again
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(contents)
            copy.chmod((ROOT / path).stat().st_mode)
    descriptions = [
        f"{path}:{node.start_point.row + 1} {kind} `{' '.join(node.text.decode().split())}`"
        for path, kind, node, _ in mistakes
    ]
    (arguments.folder / "mistakes.json").write_text(json.dumps(descriptions, indent=0))


if __name__ == "__main__":
    main()
