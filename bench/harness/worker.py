"""One contestant's process: prepares a case, then times it whenever asked. See race.py."""

from __future__ import annotations

import gc
import importlib
import resource
import statistics
import sys
import time
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Callable

import numpy as np

from .records import Case, Options, Unsupported

SAMPLE_SIZE = 1 << 16
BATCH_SECONDS = 2e-4  # long enough that reading the clock costs nothing


@dataclass
class Digest:
    """Enough of an output to check it, without sending all of it between processes."""

    shape: tuple[int, ...]
    sample: np.ndarray
    mean: float
    mean_square: float


def resolve(name: str) -> Any:
    module, function = name.split(":")
    return getattr(importlib.import_module(module), function)


def page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def digest(output: Any) -> Digest:
    if hasattr(output, "detach"):  # NumPy cannot read PyTorch's bf16, or a GPU's memory
        output = (output.float() if output.element_size() == 2 else output).detach().cpu()
    x = np.asarray(output)
    flat = x.reshape(-1).astype(np.float64 if x.itemsize == 8 else np.float32, copy=False)
    picks = np.random.default_rng(0).integers(0, flat.size, SAMPLE_SIZE)
    sample = flat if flat.size <= SAMPLE_SIZE else np.concatenate([flat[picks], flat[-256:]])
    return Digest(x.shape, sample.copy(), float(flat.mean()), float(np.square(flat).mean()))


def fastest(calls: Iterable[Callable[[], Any]]) -> Callable[[], Any]:
    """For a peer that has several ways of writing a kernel."""
    worker, calls = Worker(), list(calls)

    def seconds(call: Callable[[], Any]) -> float:
        worker.call = call
        call()  # which may compile
        return worker.time(0.02)[0]

    return min(calls, key=seconds) if len(calls) > 1 else calls[0]


class Worker:
    def __init__(self) -> None:
        self.call: Callable[[], Any] = list

    def prepare(self, factory: str, case: Case, options: Options) -> list[Digest]:
        self.call = list  # frees the last case's tensors first
        gc.collect()
        self.call = resolve(factory)(case, resolve(case.inputs)(case), options)
        outputs = self.call()
        return [digest(x) for x in (outputs if isinstance(outputs, (list, tuple)) else [outputs])]

    def time(self, seconds: float) -> tuple[float, float]:
        """The median seconds a call, and the page faults a call."""
        call, clock = self.call, time.perf_counter
        # The heap takes a few calls to stop growing.
        for _ in range(10):
            start, faults = clock(), page_faults()
            call()
            if page_faults() - faults < 4:
                break
        # Other contestants have had the caches and the cores since this one's last turn.
        calls = 1
        while clock() - start < seconds / 3:
            call()
            calls += 1
        batch = range(max(1, int(BATCH_SECONDS * calls / (clock() - start))))

        faults = page_faults()
        samples: list[float] = []
        start = clock()
        while clock() - start < (seconds if len(samples) >= 3 else 5 * seconds):
            before = clock()
            for _ in batch:
                call()
            samples.append((clock() - before) / len(batch))
        faults = page_faults() - faults
        return statistics.median(samples), faults / (len(samples) * len(batch))

    def apply(self, function: str, *arguments: Any) -> Any:
        return resolve(function)(*arguments)


def serve(connection: Connection) -> None:
    worker = Worker()
    gc.disable()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            reply = getattr(worker, method)(*arguments)
        except Unsupported as reason:
            reply = reason
        except Exception:
            reply = RuntimeError(traceback.format_exc())
        connection.send(reply)


def main() -> None:
    serve(Connection(int(sys.argv[1])))
