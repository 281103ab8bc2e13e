"""The suite that checks that the compiler's time and memory grow linearly, whatever the program.

Each shape of program is written at two scales. The smaller has about as many ops as the largest
real model that the tests compile, and the larger has ten times that.
"""

from __future__ import annotations

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from ..harness.records import Options, Table
from ..shapes.models import MODELS
from ..shapes.programs import PROGRAMS

OPS, FACTOR = 2000, 10
COMMANDS = ("check", "dump", "explain", "build")
# Linear growth is FACTOR. Caches and the machine's noise add to that, and a square would give 100.
WORST_GROWTH = 2.5 * FACTOR
# Growth leaves out what a one-op program costs. Less than these on top of that is mostly noise.
LEAST_SECONDS, LEAST_MEGABYTES = 0.02, 2

# A child's peak memory starts at its parent's, so a small process has to be the parent.
METER = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([status, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024])
"""


def write(folder: Path, shape: str, ops: int) -> Path:
    path = folder / f"{shape}-{ops}.{'onnx' if shape in MODELS else 'og'}"
    if shape in MODELS:
        path.write_bytes(MODELS[shape](ops).SerializeToString())
    else:
        path.write_text(PROGRAMS[shape](ops))
    return path


@dataclass
class Cost:
    status: int
    seconds: float  # of CPU time, the linker's included
    megabytes: float  # at the peak
    message: str


def measure(options: Options, command: str, source: Path) -> Cost:
    arguments = [str(options.opgraph), command, str(source)]
    if command == "build":
        arguments += ["--target", options.target, "-o", str(source.with_name("libgrowth.so"))]
    done = subprocess.run(
        [sys.executable, "-S", "-c", METER, *arguments], capture_output=True, text=True, check=True
    )
    status, seconds, megabytes = json.loads(done.stdout)
    return Cost(status, seconds, megabytes, done.stderr.partition("\n")[0])


def growth(base: float, small: float, large: float, least: float) -> float:
    return max(large - base, least) / max(small - base, least)


def run(options: Options) -> list[Table]:
    table = Table(f"Compiling {FACTOR * OPS:,} ops", ["Program", *COMMANDS], [], data={})
    table.notes.append(
        f"CPU time and peak memory, each with its growth from {OPS:,} ops, start-up aside. "
        f"Linear is {FACTOR}x."
    )
    smallest = write(options.scratch, "long-chain", 2)
    start_up = {command: measure(options, command, smallest) for command in COMMANDS}
    for shape in filter(options.wants, [*PROGRAMS, *MODELS]):
        print(f"growth: {shape}", file=sys.stderr)
        sources = [write(options.scratch, shape, ops) for ops in (OPS, FACTOR * OPS)]
        table.cells.append([shape])
        for command in COMMANDS:
            small, large = (measure(options, command, source) for source in sources)
            table.data[f"{shape} {command}"] = [small, large]
            base = start_up[command]
            time = growth(base.seconds, small.seconds, large.seconds, LEAST_SECONDS)
            memory = growth(base.megabytes, small.megabytes, large.megabytes, LEAST_MEGABYTES)
            table.cells[-1].append(
                f"{large.seconds:.2f} s ({time:.0f}x), {large.megabytes:.0f} MB ({memory:.0f}x)"
            )
            for cost in (small, large):
                if cost.status != (shape == "errors"):
                    table.errors.append(f"{shape}: {command} exits {cost.status}: {cost.message}")
            if max(time, memory) > WORST_GROWTH:
                table.errors.append(f"{shape}: the cost of {command} grows faster than its input")
    return [table] if table.cells else []
