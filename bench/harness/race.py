"""Fair races.

Each contestant has a process of its own, which is stopped while the others run, because thread
pools spin. All get the same cores, inputs and allocator. Answers are compared before any timing,
and then the contestants take turns, so that a machine whose speed drifts treats them alike.

A contestant is named by its factory, "module:function". That takes (case, inputs, options) and
returns a function of no arguments, which computes the outputs, waits for them and returns them.
"""

from __future__ import annotations

import math
import os
import signal
import subprocess
import sys
from multiprocessing import Pipe
from typing import Any

import numpy as np

from .. import ROOT
from .records import OURS, Case, Options, Row, Unsupported
from .worker import Digest

# Peers allocate their outputs in every call, so malloc must keep what is freed. It also asks for
# huge pages, for everyone: otherwise only the arrays that NumPy made would have them.
MALLOC = {"mmap_max": 0, "trim_threshold": 1 << 40, "arena_max": 1, "hugetlb": 1}

# A peer this many times slower than the fastest peer, after two rounds, sits out the others.
HOPELESS = 3


class Process:
    def __init__(self, name: str, options: Options) -> None:
        self.connection, theirs = Pipe()
        cores = sorted(os.sched_getaffinity(0))[: options.threads]
        environment = {
            **os.environ,
            "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{k}={v}" for k, v in MALLOC.items()),
            "OMP_NUM_THREADS": str(options.threads),
            "OPENBLAS_NUM_THREADS": "1",  # NumPy's own pool, which no contestant uses
            "PYTHONPATH": str(ROOT),
            "TORCHINDUCTOR_CACHE_DIR": str(options.cache / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",  # leaves no helper processes running
        }
        if name in ("inductor", "eager"):
            # Two OpenMP threads that wake on one core spin on each other for whole time slices.
            environment["OMP_PROC_BIND"] = "true"
        serve = "from bench.harness.worker import main; main()"
        self.process = subprocess.Popen(
            [sys.executable, "-c", serve, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=environment,
            stdout=sys.stderr,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        theirs.close()

    def start(self, method: str, *arguments: Any) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.connection.send((method, arguments))

    def finish(self) -> Any:
        """The method's result, or the exception that it raised."""
        try:
            reply = self.connection.recv()
        except EOFError:
            return RuntimeError(f"its process ended with status {self.process.wait()}")
        self.process.send_signal(signal.SIGSTOP)
        return reply

    def ask(self, method: str, *arguments: Any) -> Any:
        self.start(method, *arguments)
        reply = self.finish()
        if isinstance(reply, Exception):
            raise reply
        return reply


def error_of(case: Case, a: Digest, b: Digest) -> float:
    size = math.sqrt(b.mean_square) or 1
    errors = [
        abs(a.mean - b.mean) / size,
        abs(math.sqrt(a.mean_square) - math.sqrt(b.mean_square)) / size,
    ]
    if not case.random:
        errors.append(float(np.abs(a.sample - b.sample).max() / (np.abs(b.sample).max() or 1)))
    return float(np.max(errors))


def disagreement(case: Case, got: list[Digest], want: list[Digest]) -> str | None:
    if [x.shape for x in got] != [x.shape for x in want]:
        return f"shapes {[x.shape for x in got]} against {[x.shape for x in want]}"
    for a, b in zip(got, want):
        allowed = 8 / math.sqrt(math.prod(b.shape)) if case.random else case.tolerance
        if not (error := error_of(case, a, b)) <= allowed:
            return f"an error of {error:.2g} of the output's scale"
    return None


class Arena:
    """Keeps the contestants' processes from one race to the next. Use it in a `with`."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.processes: dict[str, Process] = {}

    def __enter__(self) -> Arena:
        return self

    def __exit__(self, *_: object) -> None:
        for member in self.processes.values():
            member.process.kill()
            member.process.wait()

    def process(self, name: str) -> Process:
        if name not in self.processes or self.processes[name].process.poll() is not None:
            self.processes[name] = Process(name, self.options)
        return self.processes[name]

    def apply(self, name: str, function: str, *arguments: Any) -> Any:
        """Calls "module:function" in a contestant's process, to measure something else."""
        return self.process(name).ask("apply", function, *arguments)

    def race(self, case: Case, factories: dict[str, str]) -> Row:
        row = Row(case.name, case.size)
        names = self._qualify(case, factories, row)
        for number in range(self.options.rounds):
            for name in names if number % 2 == 0 else reversed(names):
                seconds, row.page_faults[name] = self.processes[name].ask(
                    "time", self.options.turn_seconds
                )
                row.turns.setdefault(name, []).append(seconds)
            if number == 1 and (best := row.fastest_peer()):
                limit = HOPELESS * row.seconds(best)
                names = [name for name in names if name == OURS or min(row.turns[name]) < limit]
        times = "  ".join(f"{name} {row.seconds(name) * 1e6:.1f}" for name in row.turns)
        print(f"{case.name} at {case.size} (µs): {times}", *row.errors, sep="\n", file=sys.stderr)
        return row

    def _qualify(self, case: Case, factories: dict[str, str], row: Row) -> list[str]:
        """Prepares every contestant, and returns their names if they all agree."""
        for name, factory in factories.items():
            self.process(name).start("prepare", factory, case, self.options)
        answers = {}
        for name in factories:
            reply = self.processes[name].finish()
            if isinstance(reply, Unsupported):
                row.unsupported[name] = str(reply)
            elif isinstance(reply, Exception):
                row.errors.append(f"{name} failed: {reply}")
            else:
                answers[name] = reply
        names = list(answers)
        for name in names[1:]:
            if fault := disagreement(case, answers[names[0]], answers[name]):
                row.errors.append(f"{names[0]} and {name} disagree: {fault}")
                return []
            pairs = zip(answers[names[0]], answers[name])
            row.error = max(row.error, *(error_of(case, a, b) for a, b in pairs))
        return names
