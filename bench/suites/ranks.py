"""Global tensors under Open MPI: scaling, traffic, memory, TCP, and a piece of more than 2 GiB."""

from __future__ import annotations

import contextlib
import math
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from .. import GRAPHS, TIMERS
from ..harness.records import Options, Table

ROWS, TRAFFIC_ROWS = 4096, 2048
ENVIRONMENT = {**os.environ, "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
ADDRESSES = ("10.77.0.1", "10.77.0.2")  # these exist only inside the two namespaces
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def output(*words: object) -> str:
    command = list(map(str, words))
    return subprocess.run(
        command, env=ENVIRONMENT, check=True, text=True, stdout=subprocess.PIPE, timeout=600
    ).stdout


def local(ranks: int) -> list[str]:
    return ["mpirun", "--oversubscribe", "-n", str(ranks)]


def build_timer(options: Options, ranks: int) -> Path:
    folder = options.scratch / f"ranks{ranks}"
    folder.mkdir(exist_ok=True)
    library, timer = folder / "libranks.so", folder / "timer"
    output(options.opgraph, "build", GRAPHS / "ranks.og", "--set", f"RANKS={ranks}", "-o", library)
    output("mpicc", "-O2", f"-I{folder}", TIMERS / "ranks.c", library, "-o", timer)
    return timer


@contextlib.contextmanager
def two_namespaces(scratch: Path) -> Iterator[list[str]]:
    """Joins two new network namespaces by a veth pair, and gives an mpirun with a rank in each."""
    names = [f"opgraph-{os.getpid()}-{side}" for side in "ab"]
    with contextlib.ExitStack() as cleanup:
        for name in names:
            output("ip", "netns", "add", name)
            cleanup.callback(output, "ip", "netns", "delete", name)
        peer = ["peer", "name", "wire", "netns", names[1]]
        output("ip", "-n", names[0], "link", "add", "wire", "type", "veth", *peer)
        for name, address in zip(names, ADDRESSES, strict=True):
            output("ip", "-n", name, "address", "add", f"{address}/24", "dev", "wire")
            for link in ("wire", "lo"):
                output("ip", "-n", name, "link", "set", link, "up")
        agent = scratch / "enter"  # in place of ssh: drops the host, and runs the rest over there
        agent.write_text(f'#!/bin/sh\nshift\nexec ip netns exec {names[1]} sh -c "$*"\n')
        agent.chmod(0o755)
        settings = {"plm_rsh_agent": str(agent), "pml": "ob1", "btl": "self,tcp"}
        yield [
            *("ip", "netns", "exec", names[0], "mpirun", "--bind-to", "none"),
            *(word for item in settings.items() for word in ("--mca", *item)),
            *("--host", ",".join(ADDRESSES), "-n", "2"),
        ]


def timed(job: Sequence[object], graph: str, *more: str) -> list[float]:
    return [float(word) for word in output(*job, graph, ROWS, 21, *more).split()]


def time_graphs(options: Options) -> Table:
    one, two = build_timer(options, 1), build_timer(options, 2)
    table = Table(
        f"Ranks of one thread, on f32[{ROWS}, 1024]",
        [
            "Ranks",
            "compute (ms)",
            "Speed-up",
            "all_reduce (ms)",
            "Over a bare `MPI_Allreduce`",
            "all_to_all (ms)",
        ],
        [],
    )
    with contextlib.ExitStack() as stack:
        jobs: dict[str, Sequence[object]] = {
            "1": [*local(1), one],
            "2, shared memory": [*local(2), two],
        }
        try:
            jobs["2, TCP between namespaces"] = [
                *stack.enter_context(two_namespaces(options.scratch)),
                two,
            ]
        except (OSError, subprocess.CalledProcessError) as error:
            table.notes.append(f"TCP was not run, since namespaces need root and `ip`: {error}")
        turns: dict[str, list[float]] = {name: [] for name in jobs}
        for _ in range(options.rounds):
            for name, job in jobs.items():
                turns[name].append(timed(job, "compute")[0])
        for name, job in jobs.items():
            seconds = statistics.median(turns[name])
            ratios = [a / b for a, b in zip(turns["1"], turns[name], strict=True)]
            ours, bare = timed(job, "all_reduce", "bare")
            figures = [seconds * 1e3, statistics.median(ratios), ours * 1e3, ours / bare]
            figures.append(timed(job, "all_to_all")[0] * 1e3)
            table.cells.append([name, *(f"{figure:.2f}" for figure in figures)])
    return table


def count_sent(scratch: Path, ranks: int, *command: object) -> np.ndarray:
    """Each rank's messages and bytes, by Open MPI's count, which sees into collectives."""
    settings = {"pml_monitoring_enable": 1, "pml_monitoring_enable_output": 3}
    settings |= {"mpi_yield_when_idle": 1}
    flags = [word for item in settings.items() for word in ("--mca", *item)]
    output(*local(ranks), *flags, "--mca", "pml_monitoring_filename", scratch / "sent", *command)
    reports = [(scratch / f"sent.{rank}.prof").read_text() for rank in range(ranks)]
    found = [re.findall(r"(?m)^E\t.*\t(\d+) bytes\t(\d+) msgs", report) for report in reports]
    return np.array([np.array(pairs, int).reshape(-1, 2).sum(0)[::-1] for pairs in found])


def model_sent(n: int) -> dict[str, tuple[float, float]]:
    """MPI's own collectives are taken to double their distance at each step, as a vote does."""
    whole, row, steps = TRAFFIC_ROWS * 4096, 4096, math.log2(n)
    rest = whole * (n - 1) / n
    sent = {
        "all_reduce": (n - 1 + steps, 2 * rest),
        "all_gather": (steps, rest),
        "all_to_all": (n - 1, rest / n),
        "stencil": (2, 3 * row),  # its borders, and a row that padding moves to the next rank
        "maximum": (steps, 4 * steps),
    }
    return {name: (count + steps, size + 40 * steps) for name, (count, size) in sent.items()}


def count_traffic(options: Options) -> Table:
    graphs, calls = list(model_sent(2)), 4
    table = Table(
        f"Messages and KB that the busiest rank sends in a warm call, on f32[{TRAFFIC_ROWS}, 1024]",
        ["Ranks", *graphs],
        [],
    )

    def add_row(name: str, sent: Sequence[Sequence[float]]) -> None:
        table.cells.append([name, *(f"{count:,.0f}; {size / 1e3:,.1f}" for count, size in sent)])

    for ranks in (2, 4, 8, 16):
        timer, sent = build_timer(options, ranks), []
        for graph in graphs:
            few, more = (
                count_sent(options.scratch, ranks, timer, graph, TRAFFIC_ROWS, count)
                for count in (1, 1 + calls)
            )
            sent.append((more - few).max(0) / calls)
        add_row(str(ranks), sent)
    for ranks in (16, 1024):
        add_row(f"{ranks:,}, modelled", list(model_sent(ranks).values()))
    return table


def measure_memory(options: Options) -> Table:
    table = Table(
        "Peak resident memory of any rank in `opgraph run`, for y = x * 2 split by rows",
        ["Ranks", "Tiny x (MB)", "x of 512 MB (MB)", "Difference (MB)"],
        [],
    )
    for name, rows in (("tiny", 4), ("large", 131072)):
        np.save(options.scratch / f"{name}.npy", np.ones((rows, 1024), np.float32))
    for ranks in (1, 2, 4):
        peaks = []
        for name in ("tiny", "large"):
            run = [options.opgraph, "run", GRAPHS / "ranks.og", "--graph", "scale", "--threads", 1]
            files = [f"x={options.scratch}/{name}.npy", "-o", options.scratch / "scaled"]
            command = [*run, *files, "--set", f"RANKS={ranks}"]
            kilobytes = output(*local(ranks), sys.executable, "-c", PEAK, *command).split()
            peaks.append(max(map(int, kilobytes)) // 1024)
        table.cells.append(list(map(str, [ranks, *peaks, peaks[1] - peaks[0]])))
    return table


def move_large_piece(options: Options) -> Table:
    size = 2**31 + 12345
    printed = output(*local(2), options.opgraph, "run", GRAPHS / "ranks_large.og", f"n={size}")
    wrong = printed.split()[-1]
    table = Table("A piece of more than 2 GiB", ["Bytes moved", "Wrong"], [[f"{size:,}", wrong]])
    if wrong != "0":
        table.errors.append("the piece did not arrive intact")
    return table


def run(options: Options) -> list[Table]:
    parts = {
        "scaling": time_graphs,
        "traffic": count_traffic,
        "memory": measure_memory,
        "large": move_large_piece,
    }
    return [part(options) for name, part in parts.items() if options.wants(name)]
