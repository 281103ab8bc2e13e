"""opgraph as a contestant."""

from __future__ import annotations

import ctypes
import importlib
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable

import numpy as np

from .. import GRAPHS
from .records import Options

WORKLOADS = GRAPHS / "workloads.og"


def build(options: Options, source: Path, *flags: str) -> Path:
    name = f"lib{source.stem}.so"
    if options.libraries:
        return options.libraries / name
    library = options.scratch / name
    command = [str(options.opgraph), "build", str(source), "--target", options.target, *flags]
    subprocess.run([*command, "-o", str(library)], check=True)
    return library


def load(options: Options, library: Path, graph: str | None = None) -> Any:
    """Through the Python module that was built beside the compiler."""
    sys.path.insert(0, str(options.opgraph.parent / "python"))
    return importlib.import_module("opgraph").load(library, graph, threads=options.threads)


def bind(
    library: Path, name: str, integers: tuple[int, ...], tensors: list[np.ndarray], threads: int
) -> Callable[[], None]:
    """A call of a graph's C function, whose parameters are `integers` and then `tensors`."""
    dll = ctypes.CDLL(str(library))
    dll.og_context_create.restype = ctypes.c_void_p
    dll.og_last_error.restype = ctypes.c_char_p
    context = ctypes.c_void_p(dll.og_context_create())
    dll.og_context_set_threads(context, threads)
    function = dll[name]
    pointers = [x.ctypes.data_as(ctypes.c_void_p) for x in tensors]  # these keep the arrays alive
    arguments = (context, *map(ctypes.c_int64, integers), *pointers)

    def call() -> None:
        if function(*arguments) != 0:
            raise RuntimeError(dll.og_last_error(context).decode())

    return call
