"""Runs graphs every way that opgraph can, and compares the answers.

Most tests need only `Case` and `check`:

    check(opgraph, [Case("y = relu(x)", {"x": f32([-1, 2])}, f32([0, 2]))])

`opgraph.build(source).open()` gives a library to call directly.
"""

from .cases import Case, Fails, check, literal, run_cases
from .compiler import ROOT, CommandFailed, Compiler
from .isolation import Call, Failure, Unavailable
from .library import Context, Library, StatusError
from .values import (
    ALL,
    DTYPES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Close,
    array,
    cast,
    difference,
    dtype_name,
    f32,
    f64,
    i32,
    i64,
    samples,
)

__all__ = [
    "ALL",
    "DTYPES",
    "FLOATS",
    "INTEGERS",
    "NUMBERS",
    "ROOT",
    "Call",
    "Case",
    "Close",
    "CommandFailed",
    "Compiler",
    "Context",
    "Fails",
    "Failure",
    "Library",
    "StatusError",
    "Unavailable",
    "array",
    "cast",
    "check",
    "difference",
    "dtype_name",
    "f32",
    "f64",
    "i32",
    "i64",
    "literal",
    "run_cases",
    "samples",
]
