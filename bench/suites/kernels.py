"""The suite of single kernels: those of workloads.og, each against every peer."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

import ml_dtypes
import numpy as np

from ..harness.arrays import aligned
from ..harness.ours import WORKLOADS, bind, build
from ..harness.race import Arena
from ..harness.records import OURS, Case, Options, Row, Table, race_table

PEERS = {
    "inductor": "bench.peers.torch:compiled",
    "jax": "bench.peers.jax:compiled",
    "onnxruntime": "bench.peers.onnxruntime:session",
    "eager": "bench.peers.torch:eager",
}

# The cost of a call, data in the cache, and data in memory.
SIZES = (4, 128, 16384)
HEADLINE = (128, 16384)


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    dtype: type = np.float32
    low: float = -3
    high: float = 3

    def make(self, seed: int) -> np.ndarray:
        """Uniform values. They repeat with a long prime period, to be quick to make."""
        count = math.prod(self.shape)
        period = np.random.default_rng(seed).uniform(self.low, self.high, min(count, 262147))
        x = aligned(self.shape, self.dtype)
        flat = x.reshape(-1)
        flat[: period.size] = period
        for start in range(period.size, count, period.size):
            flat[start : start + period.size] = flat[: min(period.size, count - start)]
        return x


def rows(n: int, count: int = 1, dtype: type = np.float32, positive: bool = False) -> list[Input]:
    return [Input((n, 1024), dtype, *((0.5, 2.5) if positive else (-3, 3)))] * count


def same(inputs: list[np.ndarray]) -> list[tuple[int, ...]]:
    return [inputs[0].shape]


@dataclass(frozen=True)
class Kernel:
    inputs: Callable[[int], list[Input]]
    sizes: tuple[int, ...] = SIZES
    outputs: Callable[[list[np.ndarray]], list[tuple[int, ...]]] = field(default=same)  # shapes
    # The C function's integer arguments.
    integers: Callable[[int], tuple[int, ...]] = field(default=lambda n: (n,))
    tolerance: float = 1e-5
    random: bool = False
    dtype: type | None = None  # of the outputs; by default the first input's, or f32 for u8


VECTOR = Input((1024,))

ELEMENTWISE = {
    "add4": Kernel(lambda n: rows(n, 4)),
    "bias_gelu": Kernel(lambda n: [*rows(n), VECTOR]),
    "swiglu": Kernel(lambda n: rows(n, 2)),
    "mish_of": Kernel(rows),
    "adam": Kernel(lambda n: rows(n, 3) + rows(n, positive=True), outputs=lambda x: same(x) * 3),
    "black_scholes": Kernel(lambda n: rows(n, 3, positive=True)),
    "black_scholes64": Kernel(lambda n: rows(n, 3, np.float64, positive=True), tolerance=1e-12),
    "normalize_u8": Kernel(lambda n: [Input((n, 1024), np.uint8, 0, 256), VECTOR, VECTOR]),
}

REDUCING = {
    "row_softmax": Kernel(rows),
    "add_layer_norm": Kernel(lambda n: [*rows(n, 2), VECTOR, VECTOR]),
    "column_sum": Kernel(rows, outputs=lambda x: [(1024,)], tolerance=1e-4),
}

OTHERS = {
    "gaussian": Kernel(lambda n: [], HEADLINE, random=True),
    "drop": Kernel(rows, HEADLINE, random=True),
    "rotary": Kernel(lambda n: [Input((n, 8, 128)), *[Input((n, 1, 64))] * 2], HEADLINE),
    "transposed": Kernel(lambda n: [Input((n, n))], (4096,), integers=lambda n: (n, n)),
    "image_to_planes": Kernel(
        lambda n: [Input((n, n, 3), np.uint8, 0, 256), Input((3,)), Input((3,))],
        (224, 2048),
        outputs=lambda x: [x[0].shape[::-1]],
        integers=lambda n: (n, n),
    ),
    "swiglu_bf16": Kernel(lambda n: rows(n, 2, ml_dtypes.bfloat16), HEADLINE, tolerance=2e-2),
    # Positive terms, so that the sum has a scale to be compared by.
    "full_sum": Kernel(lambda n: rows(n, positive=True), HEADLINE, lambda x: [()], tolerance=1e-3),
}

MATMUL = {
    "product": Kernel(
        lambda n: [Input((n, n))] * 2, (256, 512, 1024, 2048), integers=lambda n: (n, n, n)
    )
}

# Each has a size that fits in the cache and one that does not.
FIELDS = {
    "fir": Kernel(
        lambda n: [Input((n,)), Input((63,))], (1 << 16, 1 << 23), lambda x: [(x[0].size - 62,)]
    ),
    "fm_demodulate": Kernel(
        lambda n: [Input((n, 2))], (1 << 16, 1 << 23), lambda x: [(len(x[0]) - 1,)]
    ),
    "heat": Kernel(lambda n: [Input((n, n))], (300, 4000), integers=lambda n: (n, n)),
    "gravity": Kernel(lambda n: [Input((n, 3)), Input((n,), low=0.5)], (256, 4096), tolerance=1e-4),
    "collide": Kernel(
        lambda n: [Input((n, 9), low=0.5), *[Input((9,), low=-1, high=1)] * 3], (10_000, 2_000_000)
    ),
    # A peer that contracts a product and a sum rounds a few pixels the other way.
    "composite": Kernel(
        lambda n: [Input((n, n, 4), np.uint8, 0, 256)] * 2,
        (256, 3000),
        integers=lambda n: (n, n),
        tolerance=1 / 250,
        dtype=np.uint8,
    ),
    "sample_texture": Kernel(
        lambda n: [Input((n, 2), low=0, high=254.9), Input((256, 256, 3))],
        (1 << 14, 1 << 22),
        lambda x: [(len(x[0]), 3)],
        tolerance=1e-4,
    ),
    "histogram": Kernel(
        lambda n: [Input((n,))],
        (1 << 16, 1 << 24),
        lambda x: [(256,)],
        tolerance=1e-3,
        dtype=np.int32,
    ),
    "nearest_centre": Kernel(
        lambda n: [Input((n, 8)), Input((32, 8))],
        (1 << 12, 1 << 20),
        lambda x: [(len(x[0]),)],
        dtype=np.int64,
    ),
    "moments": Kernel(
        lambda n: [Input((n, 20))], (5000, 1_000_000), lambda x: [(20,)] * 4, tolerance=1e-2
    ),
}

KERNELS = {**ELEMENTWISE, **REDUCING, **OTHERS, **MATMUL, **FIELDS}


def inputs(case: Case) -> list[np.ndarray]:
    return [x.make(seed) for seed, x in enumerate(KERNELS[case.name].inputs(int(case.size)))]


def output_buffers(case: Case, given: list[np.ndarray]) -> list[np.ndarray]:
    """For the contestants that can write into memory of the caller's."""
    if not given:
        return [aligned((int(case.size), 1024), np.float32)]
    kernel = KERNELS[case.name]
    dtype = kernel.dtype or (np.float32 if given[0].dtype == np.uint8 else given[0].dtype.type)
    return [aligned(shape, dtype) for shape in kernel.outputs(given)]


def ours(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], object]:
    outputs = output_buffers(case, inputs)
    integers = KERNELS[case.name].integers(int(case.size))
    call = bind(case.details["library"], case.name, integers, inputs + outputs, options.threads)
    return lambda: call() or outputs


def cases(group: dict[str, Kernel], options: Options, library: Path) -> Iterator[Case]:
    for name, kernel in group.items():
        for size in (options.sizes or kernel.sizes) if options.wants(name) else ():
            # --sizes counts rows of 1024, which would be absurd as the side of a square.
            if size in kernel.sizes or kernel.sizes in (SIZES, HEADLINE):
                details = {"library": library}
                yield Case(
                    name, size, f"{__name__}:inputs", kernel.tolerance, kernel.random, details
                )


def against_pytorch(row: Row) -> list[str]:
    ratios = [ratio for peer in ("inductor", "eager") if (ratio := row.ratio(peer))]
    if not (ratios and KERNELS[row.name].random):
        return []
    return [f"`{row.name}` at {row.size} is {min(ratios):.1f} times as fast as PyTorch's best."]


def run(options: Options) -> list[Table]:
    library = build(options, WORKLOADS)
    everyone = {name: PEERS[name] for name in options.peers if name in PEERS}
    groups = [
        ("Elementwise kernels", ELEMENTWISE, HEADLINE, everyone),
        ("Reducing kernels", REDUCING, HEADLINE, everyone),
        ("Random numbers, layouts and bf16", OTHERS, (), everyone),
        ("f32 matmul", MATMUL, (), {k: v for k, v in everyone.items() if k == "eager"}),
        ("Kernels from other fields", FIELDS, (), everyone),
    ]
    tables = []
    with Arena(options) as arena:
        for title, group, headline, peers in groups:
            factories = {OURS: f"{__name__}:ours", **peers}
            if results := [arena.race(case, factories) for case in cases(group, options, library)]:
                tables.append(race_table(title, results, headline))
                tables[-1].notes += [note for row in results for note in against_pytorch(row)]
    return tables
