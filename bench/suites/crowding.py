"""How much slower a call is on a machine with more threads than cores, beside its fair share."""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .. import GRAPHS, TIMERS
from ..harness import ours
from ..harness.records import Options, Table, microseconds

# The graphs of crowding.og, each with its N.
WORKLOADS = {"brief": 448, "lengthy": 128, "many": 256}
# A turn has to span many of the scheduler's time slices.
TURN_SCALE = 5


@dataclass(frozen=True)
class Crowd:
    name: str
    cores: int
    threads: int  # in each process's pool
    processes: int = 1
    busy_loops: int = 0

    def cores_by_process(self) -> float:
        """One process's share, if all get the same but a busy loop can use only one core."""
        equal = self.cores / (self.processes + self.busy_loops)
        return max(equal, (self.cores - self.busy_loops) / self.processes)

    def cores_by_thread(self) -> float:
        """Its share if all threads get the same, which it can use only if they never meet."""
        return self.cores * self.threads / (self.processes * self.threads + self.busy_loops)


def list_crowds(cores: int) -> list[Crowd]:
    """The first is the machine to itself."""
    return [
        Crowd("Alone", cores, cores),
        *(Crowd(f"{n * cores} threads", cores, n * cores) for n in (4, 32)),
        *(Crowd(f"{n} threads held to one core", 1, n) for n in (cores, 4 * cores)),
        *(Crowd(f"{n} processes", cores, cores, processes=n) for n in (2, 8)),
        Crowd("A busy loop", cores, cores, busy_loops=1),
        *(Crowd(f"{n} busy loops", cores, cores, busy_loops=n) for n in (cores, 4 * cores)),
    ]


def build_timer(options: Options) -> Path:
    library, timer = ours.build(options, GRAPHS / "crowding.og"), options.scratch / "crowding"
    command = ["cc", "-O2", f"-I{library.parent}", TIMERS / "crowding.c", library, "-o", timer]
    subprocess.run(list(map(str, command)), check=True)
    return timer


def take_turn(timer: Path, workload: str, crowd: Crowd, seconds: float) -> float:
    """Seconds a call, from the calls that all of the processes made."""
    cores = sorted(os.sched_getaffinity(0))[: crowd.cores]
    with contextlib.ExitStack() as stack:

        def start(*words: object) -> subprocess.Popen[bytes]:
            process = subprocess.Popen(
                list(map(str, words)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                preexec_fn=lambda: os.sched_setaffinity(0, cores),
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        words = (timer, workload, WORKLOADS[workload], crowd.threads, seconds)
        timers = [start(*words) for _ in range(crowd.processes)]
        pipes = [(each.stdin, each.stdout) for each in timers if each.stdin and each.stdout]
        for _, printed in pipes:
            printed.readline()
        for _ in range(crowd.busy_loops):
            start("sh", "-c", "while :; do :; done")
        for gate, _ in pipes:
            gate.close()
        return statistics.harmonic_mean([float(printed.read()) for _, printed in pipes])


def run(options: Options) -> list[Table]:
    workloads = [name for name in WORKLOADS if options.wants(name)]
    if not workloads:
        return []
    timer, crowds = build_timer(options), list_crowds(options.threads)
    turns: dict[str, dict[str, list[float]]] = {
        workload: {crowd.name: [] for crowd in crowds} for workload in workloads
    }
    for _ in range(options.rounds):
        for workload in workloads:
            for crowd in crowds:
                seconds = take_turn(timer, workload, crowd, TURN_SCALE * options.turn_seconds)
                turns[workload][crowd.name].append(seconds)

    columns = ["Crowd", "Even shares by process", "By thread", *workloads]
    table = Table("Slowdown on a crowded machine", columns, [], data=turns)
    alone = {name: statistics.median(turns[name]["Alone"]) for name in workloads}
    for crowd in crowds[1:]:
        slowdowns = [statistics.median(turns[name][crowd.name]) / alone[name] for name in workloads]
        shares = (crowd.cores_by_process(), crowd.cores_by_thread())
        figures = [*(options.threads / share for share in shares), *slowdowns]
        table.cells.append([crowd.name, *(f"{figure:.2f}" for figure in figures)])
    times = ", ".join(f"{name} {microseconds(seconds)} µs" for name, seconds in alone.items())
    table.notes.append(f"Alone, on {options.threads} threads: {times}.")
    table.notes.append("Times are means, from C. `many` is 16 kernels, and the others one.")
    return [table]
