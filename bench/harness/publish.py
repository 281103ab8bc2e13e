"""Puts a run's tables in docs/results.md, and draws the summary and the chart from that file.

Suites that were not run keep their rows, so each can be measured by itself.
"""

from __future__ import annotations

import re
import statistics
from dataclasses import dataclass
from pathlib import Path

from .. import ROOT

DOCS = ROOT / "docs"
HEAD = """# Results

Written by `scripts/bench --publish`. [performance.md](performance.md) has the method.
"""

# By the table's title: what the summary calls it, and the peers.
KERNEL_PEERS = "`torch.compile`, XLA, ONNX Runtime, PyTorch"
RACES = {
    "ONNX models": ("Models in f32", "ONNX Runtime, OpenVINO"),
    "Quantised models": ("Quantised models", "ONNX Runtime, OpenVINO"),
    "Models as shipped": ("Speech, trees and detection", "ONNX Runtime"),
    "Generating text (ms)": ("Text generation", "llama.cpp, ONNX Runtime"),
    "Training steps": ("Training steps", "`torch.compile`, XLA"),
    "Loops, sorting, transforms and stencils": ("Loops, sorts and stencils", "Numba, NumPy, XLA"),
    "Elementwise kernels": ("Elementwise kernels", KERNEL_PEERS),
    "Reducing kernels": ("Reducing kernels", KERNEL_PEERS),
    "Random numbers, layouts and bf16": ("Random numbers and layouts", KERNEL_PEERS),
    "Kernels from other fields": ("Kernels from other fields", KERNEL_PEERS),
    "f32 matmul": ("Matrix products", "PyTorch"),
    "Single ONNX ops": ("Single ONNX ops", "ONNX Runtime"),
}
# A kernel of so few rows measures little but the cost of calling a peer.
CALL_COST_SIZE = "4"


@dataclass
class Race:
    name: str
    peers: str
    ratios: dict[str, float]  # by the case

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.ratios.values())


def sections(text: str, level: str) -> dict[str, str]:
    parts = re.split(rf"^{level} (.*)\n", text, flags=re.MULTILINE)
    return {title: body.strip() for title, body in zip(parts[1::2], parts[2::2])}


def ratios_in(table: str) -> dict[str, float]:
    lines = [line for line in table.splitlines() if line.startswith("|")]
    columns, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    if "Ratio" not in columns:
        rows = [row for row in rows if row[0].startswith("Ratio for")]
        return {
            f"{case.lower()}{row[0].removeprefix('Ratio for opgraph')}": float(cell)
            for row in rows
            for case, cell in zip(columns[1:], row[1:])
        }
    size, ratio = columns.index("Size"), columns.index("Ratio")
    return {
        f"`{row[0]}` at {row[size]}": float(row[ratio])
        for row in rows
        if row[size] != CALL_COST_SIZE and row[ratio] != "-"
    }


def summary(races: list[Race]) -> str:
    lines = ["| | Against the fastest of | Cases | Lost | Geometric mean | Lowest |"]
    lines.append("| --- | --- | ---: | ---: | ---: | --- |")
    for race in races:
        worst, lowest = min(race.ratios.items(), key=lambda item: item[1])
        lost = sum(ratio < 1 for ratio in race.ratios.values())
        cells = [race.name, race.peers, len(race.ratios), lost, f"**{race.mean:.2f}**"]
        lines.append(f"| {' | '.join(map(str, cells))} | {lowest:.2f}, {worst} |")
    return "\n".join(lines)


def draw(races: list[Race], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "opgraph"})
    figure = Figure((8, 0.8 + 0.32 * len(races)), layout="constrained")
    axes = figure.subplots()
    for row, race in enumerate(races):
        ratios = list(race.ratios.values())
        colours = ["#1f77b4" if ratio >= 1 else "#d95f02" for ratio in ratios]
        axes.scatter(ratios, [row] * len(ratios), 22, colours, alpha=0.6, linewidths=0)
        axes.scatter(race.mean, row, 220, "black", marker="|")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xscale("log")
    ticks = [0.5, 1, 2, 4, 8, 16, 32]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.set_yticks(range(len(races)), [race.name for race in races])
    axes.invert_yaxis()
    axes.set_xlabel("Times as fast as the fastest peer: each case, and their geometric mean")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def publish(reports: dict[str, str]) -> None:
    """`reports` has Markdown for each suite."""
    results, page = DOCS / "results.md", DOCS / "performance.md"
    suites = (sections(results.read_text(), "##") if results.exists() else {}) | reports
    results.write_text(HEAD + "".join(f"\n## {k}\n\n{v.strip()}\n" for k, v in suites.items()))

    tables = {k: v for suite in suites.values() for k, v in sections(suite, "###").items()}
    races = [Race(*RACES[title], ratios_in(tables[title])) for title in RACES if title in tables]
    draw(races, DOCS / "speed.svg")
    before, _, after = re.split(r"<!-- /?summary -->", page.read_text())
    page.write_text(f"{before}<!-- summary -->\n{summary(races)}\n<!-- /summary -->{after}")
