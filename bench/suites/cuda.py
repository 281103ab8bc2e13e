"""The kernels on a GPU, against torch.compile and JAX, beside the GPU's copy bandwidth.

Waiting for a GPU takes longer than many kernels do, so each contestant submits a batch of calls and
then waits once.
"""

from __future__ import annotations

import ctypes as c
import dataclasses
import math
import os
import statistics
import time
from functools import partial
from typing import Any, Callable

import numpy as np

from ..harness.ours import WORKLOADS, build
from ..harness.race import Arena
from ..harness.records import OURS, Case, Options, Row, Table, race_table
from ..harness.worker import fastest
from . import kernels

PEERS = {"inductor": f"{__name__}:torch_compiled", "jax": f"{__name__}:jax_compiled"}
BATCH = 20
HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE = range(3)

# 65,536 rows are 256 MB a tensor, which no GPU's cache holds.
SIZES = (128, 16384, 65536)


class Device(c.Structure):
    """og_device."""

    _fields_ = (
        ("allocate", c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_size_t, c.c_void_p)),
        ("release", c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_void_p)),
        ("copy", c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_void_p, c.c_void_p, c.c_size_t, c.c_int)),
        ("synchronize", c.CFUNCTYPE(c.c_int, c.c_void_p)),
    )


class Descriptor(c.Structure):
    """og_graph_descriptor, as far as its device."""

    _fields_ = (("counts", c.c_int32 * 4), ("lists", c.c_void_p * 5), ("device", c.POINTER(Device)))


class Gpu:
    """A library's graph, with the default context."""

    def __init__(self, case: Case) -> None:
        self.dll = c.CDLL(str(case.details["library"]))
        self.dll.og_last_error.restype = c.c_char_p
        device = Descriptor.in_dll(self.dll, f"{case.name}_descriptor").device
        if not device:
            raise RuntimeError(f"{case.details['library']} was not built with --target cuda")
        self.device = device.contents

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.dll.og_last_error(None).decode())

    def batch(self, submit: Callable[[], int]) -> None:
        for _ in range(BATCH):
            self.check(submit())
        self.check(self.device.synchronize(None))


class Tensor:
    """A copy of an array on the GPU, which NumPy can read back."""

    def __init__(self, gpu: Gpu, host: np.ndarray) -> None:
        self.gpu, self.host, self.address = gpu, host, c.c_void_p()
        gpu.check(gpu.device.allocate(None, host.nbytes, c.byref(self.address)))
        self.copy(self.address, host.ctypes.data, HOST_TO_DEVICE)

    def copy(self, to: Any, source: Any, direction: int) -> None:
        self.gpu.check(self.gpu.device.copy(None, to, source, self.host.nbytes, direction))

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        self.copy(self.host.ctypes.data, self.address, DEVICE_TO_HOST)
        return self.host

    def __del__(self) -> None:
        self.gpu.device.release(None, self.address)


def ours(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    gpu = Gpu(case)
    tensors = [Tensor(gpu, x) for x in inputs + kernels.output_buffers(case, inputs)]
    integers = map(c.c_int64, kernels.KERNELS[case.name].integers(int(case.size)))
    function, arguments = gpu.dll[case.name], (None, *integers, *(x.address for x in tensors))

    def call() -> list[Tensor]:
        gpu.batch(lambda: function(*arguments))
        return tensors[len(inputs) :]

    return call


def repeated(function: Callable[[], Any], wait: Callable[[Any], object]) -> Callable[[], Any]:
    def call() -> Any:
        for _ in range(BATCH):
            outputs = function()
        wait(outputs)
        return outputs

    return call


def torch_compiled(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    import torch

    from ..peers import torch as peer_torch

    peer_torch.configure(options)
    torch.compiler.reset()
    ways = peer_torch.definitions(case, "cuda")
    functions = (torch.compile(way, dynamic=False, fullgraph=True) for way in ways)
    tensors = [peer_torch.tensor(x).cuda() for x in inputs]
    return fastest(
        repeated(partial(function, *tensors), lambda _: torch.cuda.synchronize())
        for function in functions
    )


def jax_compiled(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the others need memory too
    import jax

    from ..peers import jax as peer_jax

    jax.config.update("jax_default_matmul_precision", "highest")  # no TF32, as for the others
    given = [*inputs, *[jax.random.PRNGKey(0)] * case.random]
    arguments = jax.device_put(given, jax.devices("gpu")[0])
    return fastest(
        repeated(partial(jax.jit(way), *arguments), jax.block_until_ready)
        for way in peer_jax.definitions(case)
    )


def copy_bandwidth(case: Case, moved: int) -> float:
    """Bytes a second, read and written, of a copy on the GPU that moves `moved` in all."""
    gpu = Gpu(case)
    source, to = (Tensor(gpu, np.zeros(moved // 2, np.uint8)) for _ in range(2))
    arguments = (None, to.address, source.address, moved // 2, DEVICE_TO_DEVICE)
    samples = []
    for _ in range(7):
        start = time.perf_counter()
        gpu.batch(lambda: gpu.device.copy(*arguments))
        samples.append(time.perf_counter() - start)
    return moved * BATCH / statistics.median(samples)


def bytes_moved(case: Case) -> int:
    """Each input read once, and each output written once."""
    shapes = kernels.KERNELS[case.name].inputs(int(case.size))
    inputs: list[np.ndarray] = [np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in shapes]
    return sum(
        math.prod(x.shape) * x.itemsize for x in inputs + kernels.output_buffers(case, inputs)
    )


def add_bandwidth(table: Table, arena: Arena, cases: list[Case], rows: list[Row]) -> None:
    table.columns += ["GB/s", "Copy GB/s", "Share of copy"]
    for cells, case, row in zip(table.cells, cases, rows):
        if OURS not in row.turns:
            cells += ["-"] * 3
            continue
        moved = bytes_moved(case)
        reached = moved / row.seconds(OURS)
        copy = arena.apply(OURS, f"{__name__}:copy_bandwidth", case, moved)
        cells += [f"{reached / 1e9:,.1f}", f"{copy / 1e9:,.1f}", f"{reached / copy:.0%}"]
    table.notes.append(
        "The copy is the driver's, on the GPU, of as many bytes as the kernel moves."
    )


def race(arena: Arena, case: Case, factories: dict[str, str]) -> Row:
    row = arena.race(case, factories)
    row.turns = {name: [turn / BATCH for turn in turns] for name, turns in row.turns.items()}
    row.page_faults = dict.fromkeys(row.page_faults, 0.0)  # the host's say nothing of a GPU
    return row


def run(options: Options) -> list[Table]:
    if not options.target.startswith("cuda"):
        options = dataclasses.replace(options, target="cuda")
    library = build(options, WORKLOADS)
    factories = {OURS: f"{__name__}:ours"} | {k: v for k, v in PEERS.items() if k in options.peers}
    long_rows = dataclasses.replace(options, sizes=options.sizes or SIZES)
    groups = [
        ("Elementwise kernels on the GPU", kernels.ELEMENTWISE, long_rows),
        ("Reducing kernels on the GPU", kernels.REDUCING, long_rows),
        ("Random numbers, layouts and bf16 on the GPU", kernels.OTHERS, options),
        ("f32 matmul on the GPU", kernels.MATMUL, options),
        ("Kernels from other fields on the GPU", kernels.FIELDS, options),
    ]
    tables = []
    with Arena(options) as arena:
        for title, group, chosen in groups:
            if cases := list(kernels.cases(group, chosen, library)):
                rows = [race(arena, case, factories) for case in cases]
                tables.append(race_table(title, rows))
                tables[-1].notes.append(
                    f"A time is that of {BATCH} calls and one wait, over {BATCH}."
                )
                if group is not kernels.MATMUL:
                    add_bandwidth(tables[-1], arena, cases, rows)
    return tables
