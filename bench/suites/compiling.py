"""The suite that measures the compiler itself: its time, how that grows, and its output's size."""

from __future__ import annotations

import re
import statistics
import subprocess
import time
from pathlib import Path

from ..harness.ours import WORKLOADS
from ..harness.race import Arena
from ..harness.records import OURS, Case, Options, Table
from .kernels import ELEMENTWISE, REDUCING

CHAIN_LENGTHS = (200, 2000, 20000)
# Each constant differs, since kernels that repeat would be compiled only once.
CHAIN_STEPS = ("x * 1.{:06}", "x + y", "maximum(x, y)", "x - 0.5{:05}", "abs(x)")


def build_seconds(options: Options, source: Path) -> tuple[float, int]:
    """The time of the whole process, linking included, and the size of the library."""
    library = source.with_name(f"lib{source.stem}.so")
    command = [str(options.opgraph), "build", str(source), "--target", options.target]
    start = time.perf_counter()
    subprocess.run([*command, "-o", str(library)], check=True)
    return time.perf_counter() - start, library.stat().st_size


def alone(options: Options, name: str) -> Path:
    """A file with just that graph."""
    source = options.scratch / f"{name}.og"
    source.write_text(re.findall(rf"(?ms)^graph {name}\(.*?^}}\n", WORKLOADS.read_text())[0])
    return source


def against_xla(options: Options) -> Table:
    columns = ["Kernel", "opgraph build (ms)", "XLA, warm (ms)", "Library (KB)"]
    table = Table("Compile time and library size", columns, [], data={})
    with Arena(options) as arena:
        for name in filter(options.wants, [*ELEMENTWISE, *REDUCING]):
            source, ours, theirs = alone(options, name), [], []
            for _ in range(1 + options.rounds):  # the first round only warms up
                seconds, size = build_seconds(options, source)
                ours.append(seconds)
                if "jax" in options.peers:
                    case = Case(name, 128, "")
                    theirs.append(arena.apply("jax", "bench.peers.jax:compile_seconds", case))
            medians = [statistics.median(x[1:]) if x else float("nan") for x in (ours, theirs)]
            table.data[name] = {OURS: ours[1:], "xla": theirs[1:], "bytes": size}
            table.cells.append([name, *(f"{s * 1e3:.0f}" for s in medians), f"{size / 1024:.1f}"])
    elementwise = [x for name, x in table.data.items() if name in ELEMENTWISE and x["xla"]]
    if elementwise:
        build, xla = (
            statistics.median(statistics.median(x[who]) for x in elementwise) * 1e3
            for who in (OURS, "xla")
        )
        table.notes.append(
            f"Median over the elementwise kernels: {build:.0f} ms against {xla:.0f}."
        )
    return table


def growth(options: Options) -> Table:
    table = Table("Compile time of one chain", ["Ops", "Time (ms)", "Growth"], [], data={})
    previous = None
    for length in CHAIN_LENGTHS:
        steps = (f"  x = {CHAIN_STEPS[i % len(CHAIN_STEPS)].format(i)}\n" for i in range(length))
        source = options.scratch / "chain.og"
        source.write_text(f"graph chain(y: f32[N]) -> (x) {{\n  x = y\n{''.join(steps)}}}\n")
        seconds = statistics.median(build_seconds(options, source)[0] for _ in range(3))
        factor = f"{seconds / previous:.1f}" if previous else "-"
        table.cells.append([f"{length:,}", f"{seconds * 1e3:,.0f}", factor])
        table.data[length] = previous = seconds
    return table


def run(options: Options) -> list[Table]:
    tables = [against_xla(options), *([growth(options)] if options.wants("chain") else [])]
    return [table for table in tables if table.cells]
