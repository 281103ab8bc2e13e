"""Races opgraph against torch.compile, JAX, ONNX Runtime, OpenVINO, eager PyTorch, Numba and NumPy.

The report goes to standard output as Markdown, and progress to standard error.
"""

from __future__ import annotations

import argparse
import dataclasses
import importlib
import json
import os
import platform
import re
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

from . import ROOT
from .harness.publish import publish
from .harness.records import Options, Table
from .suites.kernels import KERNELS, PEERS

SUITES = (
    "kernels",
    "compiling",
    "models",
    "quantised",
    "shipped",
    "generation",
    "training",
    "operators",
    "programs",
    "cuda",
    "ranks",
    "systems",
    "crowding",
    "growth",
)

PEER_NAMES = (
    *PEERS,
    "openvino",
    "llama_cpp",
    "numba",
    "numpy",
)  # these race models, or programs, only

METHOD = """\
Every contestant is called from Python, in a process of its own that is stopped while the others
run, on the same cores and inputs. Answers are compared first. Contestants then take {rounds} turns
of {turn:.0f} ms each, and a time is the median over turns of the median call. Ratio is the fastest
peer's time over ours. opgraph is called through its C function with ctypes, compiled once for all
sizes; each peer is specialised to each size. opgraph and ONNX Runtime write into outputs allocated
beforehand; PyTorch and JAX allocate theirs from a malloc that keeps freed memory. That malloc asks
for huge pages for every contestant."""


def words(text: str) -> tuple[str, ...]:
    return tuple(filter(None, text.split(",")))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    add = parser.add_argument
    add("--suite", type=words, help=f"some of {','.join(SUITES)} (default: kernels,compiling)")
    add("--kernels", type=words, default=(), help=f"some of {', '.join(KERNELS)}, chain, or models")
    add("--sizes", type=words, default=(), help="such as 128,16384 (default: each kernel's own)")
    add(
        "--peers",
        type=words,
        default=PEER_NAMES,
        help=f"some of {','.join(PEER_NAMES)}; '' for none",
    )
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: every core")
    add("--rounds", type=int, default=9, help="turns for each contestant (default: 9)")
    add("--turn", type=float, default=40, metavar="MS", help="a turn's length (default: 40)")
    add("--target", default="native", help="as for opgraph build; cuda selects the cuda suite")
    add("--opgraph", type=Path, default=ROOT / "build/opgraph", help="the compiler to measure")
    add("--libraries", type=Path, metavar="DIR", help="libraries built on another machine")
    add("--json", type=Path, metavar="FILE", help="also write every measurement there")
    add("--publish", action="store_true", help="also rewrite the results and the chart in docs/")
    add("--venv", metavar="DIR", help="use this environment as it is, and install nothing")
    arguments = parser.parse_args()
    if arguments.suite is None:
        arguments.suite = ("cuda",) if arguments.target.startswith("cuda") else SUITES[:2]
    for given, known in ((arguments.suite, SUITES), (arguments.peers, PEER_NAMES)):
        for name in set(given) - set(known):
            parser.error(f"'{name}' is not one of {', '.join(known)}")
    if arguments.publish and (
        arguments.kernels or arguments.sizes or arguments.peers != PEER_NAMES
    ):
        parser.error("--publish takes whole suites, against every peer")
    if not all(size.isdecimal() and int(size) > 0 for size in arguments.sizes):
        parser.error("sizes are positive integers")
    if min(arguments.threads, arguments.rounds, arguments.turn) <= 0:
        parser.error("--threads, --rounds and --turn are positive")
    if not (arguments.libraries or arguments.opgraph.is_file()):
        parser.error(f"{arguments.opgraph} does not exist: build it, or pass --opgraph")
    return arguments


def busy_cores() -> float:
    """How much of the machine other programs are using, over half a second."""

    def busy_seconds() -> float:
        ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
        return (sum(ticks) - ticks[3] - ticks[4]) / os.sysconf("SC_CLK_TCK")

    before = busy_seconds()
    time.sleep(0.5)
    return (busy_seconds() - before) / 0.5


def describe_machine(options: Options) -> str:
    cpu = Path("/proc/cpuinfo").read_text()
    name = (re.findall(r"model name\s*: (.*)", cpu) or [platform.machine()])[0]
    vectors = " with AVX-512" if "avx512f" in cpu else " with AVX2" if "avx2" in cpu else ""
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = [f"{p} {installed[p]}" for p in ("torch", *PEER_NAMES) if p in installed]
    text = f"{name}{vectors}, {options.threads} threads. {', '.join(versions)}."
    if (busy := busy_cores()) > 0.25:
        text += f" **Other programs were using {busy:.1f} cores, which spoils these figures.**"
    return text


def main() -> int:
    arguments = parse_arguments()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opgraph/bench"
    tables: list[Table] = []
    reports: dict[str, str] = {}
    with tempfile.TemporaryDirectory(prefix="opgraph-bench-") as scratch:
        options = Options(
            opgraph=arguments.opgraph.resolve(),
            target=arguments.target,
            threads=arguments.threads,
            peers=arguments.peers,
            kernels=arguments.kernels,
            sizes=tuple(map(int, arguments.sizes)),
            rounds=arguments.rounds,
            turn_seconds=arguments.turn / 1e3,
            scratch=Path(scratch),
            cache=cache,
            libraries=arguments.libraries and arguments.libraries.resolve(),
        )
        machine = describe_machine(options)
        print(machine, METHOD.format(rounds=options.rounds, turn=arguments.turn), sep="\n\n")
        for suite in arguments.suite:
            reports[suite] = f"{machine}\n"
            for table in importlib.import_module(f"bench.suites.{suite}").run(options):
                print(f"\n{table.markdown()}", end="", flush=True)
                tables.append(table)
                reports[suite] += f"\n{table.markdown()}"
    if arguments.publish and not any(table.errors for table in tables):
        publish(reports)
    if arguments.json:
        report = {"version": 1, "machine": machine, "tables": list(map(dataclasses.asdict, tables))}
        arguments.json.write_text(json.dumps(report, indent=1) + "\n")
    if not tables:
        print("scripts/bench: no kernel has those names and sizes", file=sys.stderr)
    return 1 if not tables or any(table.errors for table in tables) else 0


if __name__ == "__main__":
    sys.exit(main())
