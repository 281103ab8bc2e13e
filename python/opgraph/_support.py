"""The slow paths of a call, and its errors. The C extension calls these by name."""

from __future__ import annotations

import operator
import sys
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

if TYPE_CHECKING:
    from ._core import Graph

# In the order of og_element_type.
DTYPES = "bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64".split()
STATUS_MEMORY = 3
# In DLPack's numbering: CUDA and its managed memory, and the stream that our calls run on.
ON_GPU = (2, 13)
LEGACY_STREAM = 1


class Error(Exception):
    """Compiling or running failed."""


class CompileError(Error):
    """The text is the compiler's diagnostics."""


class CallError(Error):
    """A graph returned `status`, an og_status."""

    status: int = 0


class Port(NamedTuple):
    """An input or an output. An extent that is not a constant is text, such as "N" or "H // 2"."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]
    in_place: bool

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bf16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")


def describe(
    name: str, sizes: tuple[str, ...], *raw: tuple[tuple[str, int, Any, int], ...]
) -> tuple[Any, ...]:
    """The Python objects among the fields of og_python_graph, in order."""
    inputs, outputs = (
        tuple(Port(name, DTYPES[dtype], shape, bool(both)) for name, dtype, shape, both in ports)
        for ports in raw
    )
    positions = {sys.intern(size): len(inputs) + i for i, size in enumerate(sizes)}
    positions.update({sys.intern(port.name): i for i, port in enumerate(inputs)})
    dtypes = tuple(numpy_dtype(port.dtype) for port in inputs + outputs)
    return name, sizes, inputs, outputs, positions, dtypes


def represent(graph: Graph) -> str:
    inputs, outputs = (", ".join(map(str, ports)) for ports in (graph.inputs, graph.outputs))
    return f"<graph {graph.name}({inputs}) -> ({outputs})>"


def _kind(dtype: np.dtype[Any]) -> str:
    return "f" if dtype.name == "bfloat16" else "i" if dtype.kind == "u" else dtype.kind


def _is_immutable(value: Any) -> bool:
    """An unversioned DLPack capsule, such as JAX gives, cannot say so, but these interfaces can."""
    try:
        return memoryview(value).readonly
    except (TypeError, ValueError, BufferError):
        interface = getattr(value, "__cuda_array_interface__", None)
        return bool(interface["data"][1]) if interface else False


def export(value: Any, written: bool) -> Any:
    """A DLPack capsule, or None if `value` is not to be written."""
    if written and _is_immutable(value):
        return None
    # The tensor's owner makes that stream wait for whatever is still writing it.
    on_gpu = hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in ON_GPU
    order = {"stream": LEGACY_STREAM} if on_gpu else {}
    try:
        return value.__dlpack__(max_version=(1, 0), copy=False if written else None, **order)
    except TypeError:  # it is older than DLPack 1.0
        return value.__dlpack__(**order)


def convert(graph: Graph, position: int, value: Any) -> np.ndarray[Any, Any]:
    """A dense copy in the input's dtype. Floats round, and integers must fit."""
    port = graph.inputs[position]
    dtype = numpy_dtype(port.dtype)
    if hasattr(value, "resolve_neg"):
        value = value.resolve_neg()
    if isinstance(value, (list, tuple, int, float)):
        array = np.asarray(value)
        if array.size == 0 or (_kind(dtype) == "f" and _kind(array.dtype) == "i"):
            return array.astype(dtype)
        if array.dtype.kind in "fO" and _kind(dtype) != "b":
            # NumPy guesses these for integers that i64 cannot hold.
            items = np.array(value, object)
            if all(type(item) is int for item in items.flat):
                return items.astype(np.float64 if _kind(dtype) == "f" else dtype).astype(dtype)
    elif str(getattr(value, "dtype", "")) == "torch.bfloat16":
        # NumPy takes no bf16 through DLPack, but it can take the bits.
        bits = np.from_dlpack(value.view(sys.modules["torch"].int16))
        array = bits.view(numpy_dtype("bf16"))
    elif hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        array = np.from_dlpack(value)
    else:
        array = np.asarray(value)

    if _kind(array.dtype) != _kind(dtype):
        raise TypeError(f"{port} cannot take {array.dtype} data")
    if _kind(dtype) == "i" and array.size and not np.can_cast(array.dtype, dtype):
        for extreme in int(array.min()), int(array.max()):
            if not np.iinfo(dtype).min <= extreme <= np.iinfo(dtype).max:
                raise OverflowError(f"{port} cannot hold {extreme}")
    return np.array(array, dtype, order="C")


def refuse_unwritable(graph: Graph, position: int, value: Any) -> NoReturn:
    port = (graph.inputs + graph.outputs)[position]
    given = f"{type(value).__name__} of {getattr(value, 'dtype', 'no dtype')}"
    raise TypeError(
        f"{port} is written, so it needs a writable, C-contiguous array of exactly that dtype; "
        f"this {given} is not one"
    )


def refuse_shape(
    graph: Graph, position: int, shape: list[int], piece: list[int], sizes: list[int]
) -> NoReturn:
    port = (graph.inputs + graph.outputs)[position]
    known = ", ".join(f"{name} = {size}" for name, size in zip(graph.sizes, sizes) if size >= 0)
    own = f", but this rank's piece is {tuple(piece)}" if piece else ""
    raise ValueError(f"{port} is given shape {tuple(shape)}{own}" + (known and f", where {known}"))


def order_sizes(graph: Graph, given: dict[str, Any] | None) -> list[int]:
    given = given or {}
    if set(given) != set(graph.sizes):
        raise TypeError(f"pieces() needs just these sizes: {', '.join(graph.sizes) or 'none'}")
    return [operator.index(given[name]) for name in graph.sizes]


def as_slices(offsets: list[int], extents: list[int]) -> tuple[slice, ...]:
    return tuple(slice(first, first + count) for first, count in zip(offsets, extents))


def refuse_call(graph: Graph, problem: str, subject: Any) -> NoReturn:
    raise TypeError(f"{problem.format(subject)}, in a call of {graph!r}")


def fail(status: int, message: bytes) -> NoReturn:
    text = message.decode(errors="replace")
    if status == STATUS_MEMORY:
        raise MemoryError(text)
    error = CallError(text)
    error.status = status
    raise error
