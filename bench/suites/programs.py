"""The suite of graphs/programs.og, against tight loops in Numba, NumPy, and XLA's loops."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

import numpy as np

from .. import GRAPHS
from ..harness.arrays import noise
from ..harness.ours import build, load
from ..harness.race import Arena
from ..harness.records import OURS, Case, Options, Table, race_table

FACTORIES = {
    OURS: f"{__name__}:ours",
    "numba": "bench.peers.numba:program",
    "numpy": "bench.peers.arrays:with_numpy",
    "jax": "bench.peers.arrays:with_jax",
}


def system(n: int) -> list[np.ndarray]:
    root = noise(n, n)
    return [root @ root.T / n + np.eye(n, dtype=np.float32) / 4, noise(n)]


def plane(n: int) -> list[np.ndarray]:
    return [np.linspace(a, b, n, dtype=np.float32) for a, b in ((-2, 0.6), (-1.3, 1.3))]


def image(n: int) -> list[np.ndarray]:
    return [noise(n, n)]


LOW_PASS = np.array([0.02, 0.04, 0.02, -1.56, 0.64], np.float32)

# The inputs, from a size; and the sizes.
PROGRAMS: dict[str, tuple[Callable[[int], list[np.ndarray]], tuple[int, ...]]] = {
    "biquad": (lambda channels: [noise(48000, channels), LOW_PASS], (2, 64)),
    "mandelbrot": (plane, (1024,)),
    "conjugate_gradients": (system, (512,)),
    "heat_steps": (image, (512,)),
    "sort_all": (lambda n: [noise(n)], (1 << 20,)),
    "sort_rows": (lambda n: [noise(n, 16)], (65536,)),
    "median_filter": (image, (1024,)),
    "above": (lambda n: [noise(n)], (1 << 22,)),
    "spectra": (lambda n: [noise(n, 1024)], (1024,)),
    "harris": (image, (2048,)),
    "demosaic": (image, (2048,)),
}
# XLA fuses multiplications with additions, which changes when a point near the edge escapes.
CHAOTIC = {"mandelbrot"}


def make_inputs(case: Case) -> list[np.ndarray]:
    return PROGRAMS[case.name][0](int(case.size))


def ours(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    return partial(load(options, case.details["library"], case.name), *inputs)


def run(options: Options) -> list[Table]:
    details = {"library": build(options, GRAPHS / "programs.og")}
    factories = {name: f for name, f in FACTORIES.items() if name in (OURS, *options.peers)}
    with Arena(options) as arena:
        rows = [
            arena.race(
                Case(name, size, f"{__name__}:make_inputs", 1e-3, name in CHAOTIC, details),
                factories,
            )
            for name in filter(options.wants, PROGRAMS)
            for size in PROGRAMS[name][1]
        ]
    table = race_table("Loops, sorting, transforms and stencils", rows)
    table.notes.append("opgraph is called through its Python module. All allocate their outputs.")
    return [table] if rows else []
