"""Global tensors under Open MPI: scaling, memory, TCP, and a piece of more than 2 GiB."""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from .model import Options, Table

HERE = Path(__file__).resolve().parent
ROWS = 4096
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
    output(options.opgraph, "build", HERE / "ranks.og", "--set", f"RANKS={ranks}", "-o", library)
    output("mpicc", "-O2", f"-I{folder}", HERE / "ranks.c", library, "-o", timer)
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


def time_graphs(options: Options) -> Table:
    one, two = build_timer(options, 1), build_timer(options, 2)
    table = Table(
        f"Ranks of one thread, on f32[{ROWS}, 1024]",
        ["Ranks", "compute (ms)", "Speed-up", "all_reduce (ms)", "all_to_all (ms)"],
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
                turns[name].append(float(output(*job, "compute", ROWS, 9)))
        for name, job in jobs.items():
            seconds = statistics.median(turns[name])
            ratios = [a / b for a, b in zip(turns["1"], turns[name], strict=True)]
            moves = [float(output(*job, graph, ROWS, 9)) for graph in ("all_reduce", "all_to_all")]
            figures = [seconds * 1e3, statistics.median(ratios), *(move * 1e3 for move in moves)]
            table.cells.append([name, *(f"{figure:.2f}" for figure in figures)])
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
            run = [options.opgraph, "run", HERE / "ranks.og", "--graph", "scale", "--threads", 1]
            files = [f"x={options.scratch}/{name}.npy", "-o", options.scratch / "scaled"]
            command = [*run, *files, "--set", f"RANKS={ranks}"]
            kilobytes = output(*local(ranks), sys.executable, "-c", PEAK, *command).split()
            peaks.append(max(map(int, kilobytes)) // 1024)
        table.cells.append(list(map(str, [ranks, *peaks, peaks[1] - peaks[0]])))
    return table


def move_large_piece(options: Options) -> Table:
    size = 2**31 + 12345
    printed = output(*local(2), options.opgraph, "run", HERE / "ranks_large.og", f"n={size}")
    wrong = printed.split()[-1]
    table = Table("A piece of more than 2 GiB", ["Bytes moved", "Wrong"], [[f"{size:,}", wrong]])
    if wrong != "0":
        table.errors.append("the piece did not arrive intact")
    return table


def run(options: Options) -> list[Table]:
    parts = {"scaling": time_graphs, "memory": measure_memory, "large": move_large_piece}
    return [part(options) for name, part in parts.items() if options.wants(name)]
