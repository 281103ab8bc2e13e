"""Random nests of loops and branches, against the same statements in Python.

OPGRAPH_CONTROL_SEEDS says how many batches of them to try.
"""

import os
import random

import numpy as np
import pytest
from harness import Call, Failure

pytestmark = pytest.mark.portable

ROWS, GRIDS, LISTS = ["a", "b", "c"], ["p", "q"], ["u", "v"]
NAMES = [*ROWS, *GRIDS, *LISTS, "k"]
START = "a, b, c, p, q, u, v, k = x[0], x[1], x[0] * 0, x, x * 0, x[0, :2], x[:, 0], 1"


class Program:
    """Rows are [C], grids [T, C], lists change their length, and k is a number."""

    def __init__(self, seed):
        self.pick, self.loops = random.Random(seed).choice, 0
        self.lines = [(0, START), *self.block(0, [])]

    def index(self, trips):
        return self.pick([*trips, *trips, *(f"{t} - 1" for t in trips), "0", "-1", "k % T"])

    def row(self, trips, depth=2):
        if depth == 0:
            return self.pick([*ROWS, *ROWS, f"{self.pick([*GRIDS, 'x'])}[{self.index(trips)}]"])
        a, b = self.row(trips, self.pick(range(depth))), self.row(trips, 0)
        elementwise = [a, f"({a} + {b})", f"({a} * 3 - {b})", f"maximum({a}, {b})", f"({a} + 1)"]
        others = [f"{a}[::-1]", f"({a} + sum({b}))", f"({a} + k)", f"sum({self.pick(GRIDS)}, 0)"]
        return self.pick(elementwise * 3 + others)

    def condition(self, trips):
        data = f"sum({self.pick(ROWS + LISTS)}) % 2 == 0"
        return self.pick([data, f"{self.index(trips)} > 1", "C > 3", f"k > 2 and {data}"])

    def statement(self, trips):
        row, other, grid, items = (self.pick(names) for names in (ROWS, ROWS, GRIDS, LISTS))
        return self.pick(
            [f"{row} = {self.row(trips)}", f"{grid}[{self.index(trips)}] = {self.row(trips)}"] * 4
            + [
                f"{row}, {other} = {other}, {self.row(trips)}",
                "p, q = q, p",
                f"{grid} = {self.pick(GRIDS)}{self.pick(['', '[::-1]'])} + {row}",
                f"{row}[{self.pick(['0', '1:', ':1'])}] = {self.pick(['k', f'{other}[-1]'])}",
                f"{items} = concat([{self.pick(LISTS)}[-9:], {row}[:2]])",
                f"{items} = {self.pick(LISTS)}[1:] + 1",
                f"{items} = {row}[{row} % 2 == 0]",
                f"k = (k + {self.pick(['1', f'len({items})', *trips])}) % 7",
            ]
        )

    def block(self, depth, trips):
        for _ in range(self.pick([1, 2, 2, 3, 4])):
            kind = self.pick(
                ["plain"] * (1 + 3 * depth) + ["for", "for", "while", "if"] * (depth < 3)
            )
            self.loops += 1
            name = f"t{self.loops}"
            if kind == "plain":
                yield depth, self.statement(trips)
            elif kind == "for":
                span = self.pick(["T", "T", "1, T", "T - 1, -1, -1", "minimum(k, T)", "T - 2"])
                yield depth, f"for {name} in range({span}):"
                yield from self.block(depth + 1, [*trips, name])
            elif kind == "while":
                yield depth, f"{name} = 0"
                yield depth, f"while {name} < T and ({name} < 1 or {self.condition(trips)}):"
                yield from self.block(depth + 1, [*trips, name])
                yield depth + 1, f"{name} += 1"
            else:
                yield depth, f"if {self.condition(trips)}:"
                yield from self.block(depth + 1, trips)
                if self.pick([True, False]):
                    yield depth, "else:"
                    yield from self.block(depth + 1, trips)

    def source(self, name, outputs):
        text, level = f"graph {name}(x: i32[T, C]) -> ({', '.join(outputs)}) {{\n", 0
        for depth, line in [*self.lines, (0, "")]:
            text += (
                "}\n" * (level - depth) + (f"{line[:-1]} {{" if line[-1:] == ":" else line) + "\n"
            )
            level = depth
        return text + "}\n"

    def run(self, x):
        def assignment(line):
            """Python would change the array that another name has too."""
            name, bracket, _ = line.partition(" = ")[0].partition("[")
            return f"{name} = {name}.copy(); {line}" if bracket and " = " in line else line

        scope = {"x": x, "T": len(x), "C": x.shape[1], "concat": np.concatenate}
        scope |= {"maximum": np.maximum, "minimum": min}
        scope["sum"] = lambda values, axis=None: values.sum(axis, np.int32)
        exec("\n".join("  " * depth + assignment(line) for depth, line in self.lines), scope)
        return scope


@pytest.mark.parametrize("seed", range(int(os.environ.get("OPGRAPH_CONTROL_SEEDS", "2"))))
def test_random_control(opgraph, rng, seed):
    programs = [Program(100 * seed + i) for i in range(12)]
    outputs = [random.Random(i).sample(NAMES, 1 + i % len(NAMES)) for i in range(len(programs))]
    sources = [p.source(f"g{i}", outputs[i]) for i, p in enumerate(programs)]
    feeds = [rng.integers(-9, 9, shape, np.int32) for shape in [(2, 2), (5, 37)]]
    calls = [Call(f"g{i}", {"x": x}) for i in range(len(programs)) for x in feeds]
    source = "".join(sources)
    (opgraph.folder / "all.og").write_text(source)
    dumped = opgraph("dump", "all.og", "--after", "fold").stdout
    runs = {"optimised": opgraph.build(source).run(calls)}
    if opgraph.target == "native":
        runs["-O0"] = opgraph.build(source, "-O0").run(calls)
        runs["evaluated dump"] = opgraph.evaluate(dumped, calls)
    for mode, results in runs.items():
        for call, got in zip(calls, results, strict=True):
            number = int(call.graph[1:])
            context = f"{mode}\n{sources[number]}"
            assert not isinstance(got, Failure), f"{got}\n{context}"
            wanted = programs[number].run(call.inputs["x"])
            for name in outputs[number]:
                np.testing.assert_array_equal(got[name], wanted[name], err_msg=f"{name} {context}")
