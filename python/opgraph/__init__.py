"""Compiles tensor graphs and calls them on NumPy arrays or DLPack tensors.

f = opgraph.compile("model.og")      # or "model.onnx", or opgraph.load("libmodel.so")
y = f(x)
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from ._build import cached_build
from ._core import Graph, open_library
from ._support import CallError, CompileError, Error, Port

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["CallError", "CompileError", "Error", "Graph", "Port", "compile", "compile_text", "load"]

# The versions of each library that have been loaded, by its path.
_versions: dict[Path, list[tuple[int, int]]] = {}


class _Options(TypedDict, total=False):
    target: str
    set: Mapping[str, Any] | None
    optimise: bool
    quantize: str | None
    precision: str | None
    state: Mapping[str, str] | None
    cache: str | None
    threads: int
    comm: Any


def _fresh_spelling(path: Path) -> bytes:
    """The loader knows a library by its path, so a rebuilt one needs another spelling of it."""
    status = path.stat()
    version, versions = (status.st_ino, status.st_ctime_ns), _versions.setdefault(path, [])
    if version not in versions:
        versions.append(version)
    return b"/" * versions.index(version) + os.fsencode(path)


def _choose(graphs: tuple[Graph, ...], name: str | None) -> Graph:
    matches = [graph for graph in graphs if name in (None, graph.name)]
    if len(matches) != 1:
        raise ValueError(f"pass graph= with one of: {', '.join(graph.name for graph in graphs)}")
    return matches[0]


def _communicator(comm: Any) -> tuple[bytes, Any] | None:
    mpi = sys.modules.get("mpi4py.MPI")
    if comm is None:
        return None
    if not mpi or not isinstance(comm, mpi.Intracomm):
        raise TypeError(f"comm needs a communicator of mpi4py's, not {comm!r}")
    return ctypes.string_at(mpi._addressof(comm), mpi._sizeof(comm)), comm


def load(
    path: str | os.PathLike[str], graph: str | None = None, *, threads: int = 0, comm: Any = None
) -> Graph:
    """Loads a shared library that `opgraph build` wrote.

    `graph` chooses among several. With `threads` at 0 a call may use every permitted core, and any
    number of Python threads may be in calls at once; otherwise their calls take turns. `comm`,
    from mpi4py, replaces COMM_WORLD for a graph with placements.
    """
    spelling = _fresh_spelling(Path(path).absolute())
    return _choose(open_library(spelling, threads, _communicator(comm)), graph)


def _compile(
    source: Path | str,
    graph: str | None,
    *,
    target: str = "native",
    set: Mapping[str, Any] | None = None,
    optimise: bool = True,
    quantize: str | None = None,
    precision: str | None = None,
    state: Mapping[str, str] | None = None,
    cache: str | None = None,
    threads: int = 0,
    comm: Any = None,
) -> Graph:
    options = ["--target", target]
    options += ["--graph", graph] if graph else []
    options += [] if optimise else ["-O0"]
    options += ["--quantize", quantize] if quantize else []
    options += ["--precision", precision] if precision else []
    options += [f"--state={given}={made}" for given, made in (state or {}).items()]
    options += ["--cache", cache] if cache else []
    return load(cached_build(source, options, set or {}), graph, threads=threads, comm=comm)


def compile(
    path: str | os.PathLike[str], graph: str | None = None, **options: Unpack[_Options]
) -> Graph:
    """Compiles a .og or .onnx file, or finds it in the cache, and loads it.

    The options are target="native", set=None, optimise=True, quantize=None, precision=None,
    state=None, cache=None, threads=0 and comm=None. `set` fixes sizes or inputs at compile time, as
    numbers, lists, arrays or paths of tensor files. `state` maps inputs' names to outputs'.
    `quantize` is "int8" or "int4", `precision` "bf16" and `cache` "f16", as the flags are.
    Raises CompileError with the compiler's diagnostics.
    """
    return _compile(Path(path), graph, **options)


def compile_text(text: str, graph: str | None = None, **options: Unpack[_Options]) -> Graph:
    """As `compile`, for source text. Imports and weights are relative to the current folder."""
    return _compile(text, graph, **options)
