"""The suite of other systems: WebAssembly under Node, and Windows under Wine, against Linux.

Python cannot load those libraries, so each contestant is a small program that times itself.
"""

from __future__ import annotations

import json
import math
import os
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .. import ROOT, TIMERS
from ..harness.ours import WORKLOADS
from ..harness.records import Case, Options, Table, microseconds
from ..models.fetch import model_path
from . import kernels, models, quantised

BASELINE = "x86-64-v3"
MODELS = {"minilm": (1, 128), "minilm_dynamic": (1, 128), "mobilenetv2": (1,)}


@dataclass(frozen=True)
class Contestant:
    target: str
    extension: str
    command: tuple[str | Path, ...]


@dataclass(frozen=True)
class Work:
    case: Case
    source: Path
    sizes: tuple[int, ...]
    inputs: list[np.ndarray]
    output_dtype: np.dtype


def work(options: Options) -> Iterator[Work]:
    for name, kernel in kernels.KERNELS.items():
        if options.wants(name):
            size = 128 if 128 in kernel.sizes else kernel.sizes[0]
            case = Case(name, size, "", kernel.tolerance)
            inputs = kernels.inputs(case)
            dtype = kernels.output_buffers(case, inputs)[0].dtype
            sizes = kernel.integers(size) if inputs else ()
            yield Work(case, WORKLOADS, sizes, inputs or [np.array(size, np.int64)], dtype)
    for name in filter(options.wants, MODELS):
        tolerance = quantised.TOLERANCE if "dynamic" in name else Case.tolerance
        [case] = models.cases_of(name, Path(), [MODELS[name]], tolerance)
        inputs = models.make_inputs(case)
        yield Work(case, model_path(name), MODELS[name], inputs, np.dtype(np.float32))


def library(options: Options, source: Path, contestant: Contestant) -> Path:
    path = options.scratch / f"{source.stem}{contestant.extension}"
    if not path.exists():
        command = [options.opgraph, "build", source, "--target", contestant.target, "-o", path]
        subprocess.run(list(map(str, command)), check=True)
    return path


def race(options: Options, job: Work, contestants: list[Contestant], table: Table) -> None:
    folder = options.scratch
    for i, x in enumerate(job.inputs):
        x.tofile(folder / f"input{i}")
    (folder / "shapes.json").write_text(json.dumps([x.shape for x in job.inputs]))
    turns: list[list[float]] = [[] for _ in contestants]
    with ExitStack() as stack:
        programs, answers = [], []
        for contestant in contestants:
            words = [*contestant.command, library(options, job.source, contestant), job.case.name]
            program = subprocess.Popen(
                list(map(str, [*words, options.threads, *job.sizes])),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=folder,
                text=True,
                bufsize=1,
            )
            programs.append(stack.enter_context(program))
            take_turn(program, 0.5)  # in which Node optimises
            answers.append(np.fromfile(folder / "output", job.output_dtype).astype(np.float64))
        for _ in range(options.rounds):
            for program, seconds in zip(programs, turns):
                seconds.append(take_turn(program, options.turn_seconds))
    error = np.abs(answers[1] - answers[0]).max() / np.abs(answers[0]).max()
    if not error <= job.case.tolerance:
        table.errors.append(f"{job.case.name}: an error of {error:.2g} of the output's scale")
    linux, other = map(statistics.median, turns)
    table.data[job.case.name] = turns
    times = [microseconds(linux), microseconds(other), f"{other / linux:.2f}"]
    table.cells.append([job.case.name, str(job.case.size), *times])


def take_turn(program: subprocess.Popen[str], seconds: float) -> float:
    assert program.stdin and program.stdout
    program.stdin.write(f"{seconds}\n")
    return float(program.stdout.readline())


def compare(title: str, options: Options, contestants: list[Contestant]) -> Table:
    columns = ["Kernel", "Size", *(f"{c.target} (µs)" for c in contestants), "Times as long"]
    table = Table(title, columns, [], data={})
    for job in work(options):
        race(options, job, contestants, table)
    logs = [math.log(float(row[-1])) for row in table.cells if row[0] not in MODELS]
    if logs:
        table.notes.append(f"Kernels: geometric mean **{math.exp(statistics.mean(logs)):.2f}**.")
    return table


def timer(options: Options, compiler: str, name: str, *libraries: str) -> Path:
    path = options.scratch / name
    command = [compiler, "-O2", f"-I{ROOT}", str(TIMERS / "systems.c"), *libraries]
    subprocess.run([*command, "-o", str(path)], check=True)
    return path


@contextmanager
def wine_server(prefix: Path) -> Iterator[None]:
    """Left to itself it stops after each program, and one that starts meanwhile may fail."""
    os.environ.update(WINEPREFIX=str(prefix), WINEDEBUG="-all")
    os.environ["WINEDLLOVERRIDES"] = "mscoree,mshtml,winemenubuilder.exe="
    prefix.mkdir(parents=True, exist_ok=True)
    subprocess.run(["wineserver", "--persistent"], check=False)  # it may be there already
    try:
        yield
    finally:
        subprocess.run(["wineserver", "--kill"], check=False)


def run(options: Options) -> list[Table]:
    linux = Contestant(BASELINE, ".so", (timer(options, "cc", "timer", "-ldl"),))
    wasm = Contestant("wasm32", ".wasm", ("node", TIMERS / "systems.mjs"))
    exe = timer(options, "x86_64-w64-mingw32-gcc", "timer.exe")
    windows = Contestant(f"{BASELINE}-windows", ".dll", ("wine", exe))
    tables = [compare("WebAssembly, on one thread", replace(options, threads=1), [linux, wasm])]
    with wine_server(options.cache / "wine"):
        return [*tables, compare("Windows, under Wine", options, [linux, windows])]
