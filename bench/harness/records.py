"""What a suite is given and what it returns."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

OURS = "opgraph"


@dataclass(frozen=True)
class Options:
    opgraph: Path  # the compiler
    target: str
    threads: int
    peers: tuple[str, ...]
    kernels: tuple[str, ...]  # empty for all
    sizes: tuple[int, ...]  # empty for each kernel's own
    rounds: int
    turn_seconds: float
    scratch: Path  # removed after the run
    cache: Path  # kept between runs
    libraries: Path | None  # built elsewhere, to use in place of compiling

    def wants(self, name: str) -> bool:
        return not self.kernels or name in self.kernels


@dataclass(frozen=True)
class Case:
    """One race. Everything in it is sent to the contestants' processes."""

    name: str
    size: int | str
    inputs: str  # "module:function", from this Case to a list of arrays, the same in every process
    # The largest error allowed, as a share of the output's largest magnitude.
    tolerance: float = 1e-4
    random: bool = False  # if so, only the outputs' moments are compared
    details: dict[str, Any] = field(default_factory=dict)  # for the factories, such as paths


class Unsupported(Exception):
    """Raised by a contestant's factory if its library cannot express the case."""


@dataclass
class Row:
    name: str
    size: int | str
    turns: dict[str, list[float]] = field(default_factory=dict)  # seconds a call, in each round
    page_faults: dict[str, float] = field(default_factory=dict)  # a call, in the last round
    unsupported: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    error: float = 0  # the greatest disagreement, as a share of an output's scale

    def seconds(self, contestant: str) -> float:
        return statistics.median(self.turns[contestant])

    def fastest_peer(self) -> str | None:
        return min((name for name in self.turns if name != OURS), key=self.seconds, default=None)

    def ratio(self, peer: str | None = None) -> float | None:
        """How many times as fast we are as a peer, by default the fastest."""
        peer = peer or self.fastest_peer()
        if OURS not in self.turns or peer is None or peer not in self.turns:
            return None
        return self.seconds(peer) / self.seconds(OURS)


@dataclass
class Table:
    title: str
    columns: list[str]
    cells: list[list[str]]
    notes: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # any of these fails the run
    data: Any = None  # the measurements behind the cells, for the JSON report

    def markdown(self) -> str:
        rule = ["---"] + ["---:"] * (len(self.columns) - 1)
        grid = [f"| {' | '.join(line)} |" for line in (self.columns, rule, *self.cells)]
        remarks = [f"- {note}" for note in self.notes] + [f"- **Error:** {e}" for e in self.errors]
        return "\n".join([f"### {self.title}", "", *grid, "", *remarks]).rstrip() + "\n"


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def _summary(label: str, rows: list[Row]) -> list[str]:
    ratios = {f"`{row.name}` at {row.size}": ratio for row in rows if (ratio := row.ratio())}
    if len(ratios) < 2:
        return []
    worst = min(ratios, key=lambda name: ratios[name])
    mean = statistics.geometric_mean(ratios.values())
    return [f"{label}: geometric mean **{mean:.2f}**, lowest {ratios[worst]:.2f} ({worst})."]


def race_table(title: str, rows: list[Row], headline: tuple[int, ...] = ()) -> Table:
    """The summary covers the sizes in `headline`, together and apart, or else every row."""
    names = list(dict.fromkeys([OURS, *(name for row in rows for name in row.turns)]))
    table = Table(title, ["Kernel", "Size", *(f"{n} (µs)" for n in names), "Ratio"], [], data=rows)
    for row in rows:
        times = [microseconds(row.seconds(n)) if n in row.turns else "-" for n in names]
        ratio = row.ratio()
        table.cells.append([row.name, str(row.size), *times, f"{ratio:.2f}" if ratio else "-"])
        table.errors += [f"{row.name} at {row.size}: {error}" for error in row.errors]
    if headline:
        label = f"N = {' and '.join(map(str, headline))}"
        if set(headline) <= {row.size for row in rows}:
            table.notes += _summary(label, [row for row in rows if row.size in headline])
        for size in dict.fromkeys(row.size for row in rows):
            table.notes += _summary(f"N = {size}", [row for row in rows if row.size == size])
    else:
        table.notes += _summary("All", rows)
    for row in rows:
        peer = row.fastest_peer()
        if peer and row.page_faults[peer] >= 4:
            table.notes.append(
                f"{peer} took {row.page_faults[peer]:.0f} page faults a call on `{row.name}` at "
                f"{row.size}, so its time includes getting memory."
            )
        for name, turns in row.turns.items():
            if name in (OURS, peer) and row.seconds(name) > 1.5 * min(turns):
                table.notes.append(f"{name} was unsteady on `{row.name}` at {row.size}.")
    return table
