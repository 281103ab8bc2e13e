"""A compiled library, called through ctypes and the descriptors of runtime/opgraph_runtime.h."""

import ctypes as c
import math
import mmap
from pathlib import Path

import numpy as np

from .isolation import Failure, Unavailable
from .values import ALL, DTYPES

ABI_VERSION = 1
RUN, SHAPES, WORKSPACE = range(3)
TO_DEVICE, TO_HOST = range(2)
UNWRITTEN = 0xA5
CUDA_NOT_INITIALIZED = 3


def _require_success(status, *_):
    """A guard page that was silently not made would let every stray access pass."""
    if status != 0:
        raise OSError(c.get_errno(), "mprotect failed")


libc = c.CDLL(None, use_errno=True)
libc.mprotect.argtypes = [c.c_void_p, c.c_size_t, c.c_int]
libc.mprotect.errcheck = _require_success


def _struct(**fields):
    return type("Struct", (c.Structure,), {"_fields_": list(fields.items())})


def _function(*parameters):
    return c.CFUNCTYPE(c.c_int, c.c_void_p, *parameters)


ExtentDescriptor = _struct(text=c.c_char_p, value=c.c_int64, size=c.c_int64)
TensorDescriptor = _struct(
    name=c.c_char_p,
    layout=c.c_char_p,
    extents=c.POINTER(ExtentDescriptor),
    rank=c.c_int32,
    type=c.c_int32,
    partner=c.c_int32,
    by_value=c.c_bool,
    sets_a_size=c.c_bool,
)
DeviceFunctions = _struct(
    allocate=_function(c.c_size_t, c.c_void_p),
    release=_function(c.c_void_p),
    copy=_function(c.c_void_p, c.c_void_p, c.c_size_t, c.c_int),
    synchronize=_function(),
)
GraphDescriptor = _struct(
    version=c.c_int32,
    size_count=c.c_int32,
    input_count=c.c_int32,
    output_count=c.c_int32,
    name=c.c_char_p,
    size_names=c.POINTER(c.c_char_p),
    inputs=c.POINTER(TensorDescriptor),
    outputs=c.POINTER(TensorDescriptor),
    call=_function(c.c_int, c.c_void_p, c.c_void_p, c.c_void_p),
    device=c.POINTER(DeviceFunctions),
)
LibraryDescriptor = _struct(
    version=c.c_int32, graph_count=c.c_int32, graphs=c.POINTER(c.POINTER(GraphDescriptor))
)


class StatusError(Exception):
    def __init__(self, status, message):
        super().__init__(f"status {status}: {message}")
        self.status = status


class Context:
    def __init__(self, library, threads=0, seed=0):
        self.dll = library.dll
        self.pointer = c.c_void_p(self.dll.og_context_create())
        self.require(self.dll.og_context_set_threads(self.pointer, threads))
        self.reseed(seed)

    def reseed(self, seed):
        self.require(self.dll.og_context_set_seed(self.pointer, c.c_uint64(seed)))

    def require(self, status):
        if status != 0:
            raise StatusError(status, self.dll.og_last_error(self.pointer).decode())

    def __del__(self):
        self.dll.og_context_destroy(self.pointer)


class Guarded:
    """A tensor in the host's memory, touching one unmapped page and close to another."""

    def __init__(self, shape, dtype, guard_after):
        size, page = math.prod(shape) * dtype.itemsize, mmap.PAGESIZE
        self.room = -(-size // page) * page
        pages = np.frombuffer(mmap.mmap(-1, self.room + 2 * page, mmap.MAP_PRIVATE), np.uint8)
        self.first = pages.ctypes.data + page
        libc.mprotect(self.first - page, page, 0)
        libc.mprotect(self.first + self.room, page, 0)
        usable, start = pages[page:-page], self.room - size if guard_after else 0
        usable[:] = UNWRITTEN
        self.slack = usable[:start] if guard_after else usable[size:]
        self.array = usable[start : start + size].view(dtype).reshape(shape)
        self.address = self.first + start

    def write(self, x, read_only):
        self.array[...] = x
        if read_only:
            libc.mprotect(self.first, self.room, mmap.PROT_READ)

    def read(self):
        if (self.slack != UNWRITTEN).any():
            raise MemoryError("wrote beside an output")
        return self.array.copy()


class OnDevice:
    """A tensor in a GPU's memory. Without `guard_after` it is aligned only as its element is."""

    def __init__(self, shape, dtype, guard_after, device, context):
        self.device, self.context, self.base = device, context, c.c_void_p()
        self.array = np.empty(shape, dtype)
        self.array.reshape(-1).view(np.uint8)[:] = UNWRITTEN
        offset = 0 if guard_after else dtype.itemsize
        size = self.array.nbytes + offset
        context.require(device.allocate(context.pointer, size, c.byref(self.base)))
        self.address = (self.base.value or 0) + offset
        self._copy(self.address, self.array.ctypes.data, TO_DEVICE)

    def _copy(self, to, source, direction):
        if size := self.array.nbytes:
            self.context.require(
                self.device.copy(self.context.pointer, to, source, size, direction)
            )

    def write(self, x, read_only):
        self.array[...] = x
        self._copy(self.address, self.array.ctypes.data, TO_DEVICE)

    def read(self):
        self._copy(self.array.ctypes.data, self.address, TO_HOST)
        return self.array

    def __del__(self):
        self.device.release(self.context.pointer, self.base)


def require_gpu():
    try:
        driver = c.CDLL("libcuda.so.1")
    except OSError:
        raise Unavailable("there is no libcuda.so.1") from None
    count, status = c.c_int(), driver.cuInit(0)
    assert status != CUDA_NOT_INITIALIZED, "CUDA was started before this process was forked"
    if status or driver.cuDeviceGetCount(c.byref(count)) or count.value == 0:
        raise Unavailable("there is no CUDA device")


def _pointers(addresses):
    return (c.c_void_p * len(addresses))(*addresses)


class Graph:
    def __init__(self, library, descriptor):
        self.library, self.descriptor = library, descriptor
        self.inputs = descriptor.inputs[: descriptor.input_count]
        self.outputs = descriptor.outputs[: descriptor.output_count]
        self.size_names = [name.decode() for name in descriptor.size_names[: descriptor.size_count]]
        self.device = descriptor.device.contents if descriptor.device else None

    def __call__(self, context=None, guard_after=True, **inputs):
        """The outputs by name. In-place inputs are copied first. A number is a 0-D input."""
        context = context or Context(self.library)
        sizes, buffers = self._place(context, inputs, guard_after)
        results = {}
        for port, shape in zip(self.outputs, self._shapes(context, sizes, buffers)):
            if port.partner < 0:
                buffers.append(self._allocate(context, port, shape, guard_after))
            results[port.name.decode()] = buffers[port.partner]  # -1 is the one just made
        self.enter(context, RUN, sizes, [buffer.address for buffer in buffers])
        if self.device:
            context.require(self.device.synchronize(context.pointer))
        return {name: buffer.read() for name, buffer in results.items()}

    def shapes(self, **inputs):
        context = Context(self.library)
        return self._shapes(context, *self._place(context, inputs))

    def workspace(self, **inputs):
        context, size = Context(self.library), c.c_size_t()
        sizes, buffers = self._place(context, inputs)
        self.enter(context, WORKSPACE, sizes, [b.address for b in buffers], c.byref(size))
        return size.value

    def enter(self, context, mode, sizes, addresses, result=None):
        """The bare entry point, on memory of the caller's."""
        sizes = (c.c_int64 * len(sizes))(*sizes)
        context.require(
            self.descriptor.call(context.pointer, mode, sizes, _pointers(addresses), result)
        )

    def _allocate(self, context, port, shape, guard_after):
        dtype = DTYPES[ALL[port.type]]
        if self.device and not port.by_value:
            return OnDevice(shape, dtype, guard_after, self.device, context)
        return Guarded(shape, dtype, guard_after)

    def _place(self, context, inputs, guard_after=True):
        sizes, buffers = [None] * len(self.size_names), []
        for port in self.inputs:
            x, dtype = inputs[port.name.decode()], DTYPES[ALL[port.type]]
            x = x if isinstance(x, (np.ndarray, np.generic)) else np.array(x, dtype)
            assert (x.dtype, x.ndim) == (dtype, port.rank), port.name
            for extent, n in zip(port.extents[: port.rank], x.shape):
                if extent.size >= 0 and sizes[extent.size] is None:
                    sizes[extent.size] = n
                assert (sizes[extent.size] if extent.size >= 0 else extent.value) in (n, -1)
            buffers.append(self._allocate(context, port, x.shape, guard_after))
            buffers[-1].write(x, read_only=port.partner < 0)
        return sizes, buffers

    def _shapes(self, context, sizes, buffers):
        shapes = [(c.c_int64 * port.rank)() for port in self.outputs]
        arrays = _pointers([c.addressof(shape) if len(shape) else None for shape in shapes])
        self.enter(context, SHAPES, sizes, [buffer.address for buffer in buffers], arrays)
        return [tuple(shape) for shape in shapes]


class Library:
    """`library["name"](x=...)` calls a graph, and `library.dll.t_name` is its C function."""

    def __init__(self, path):
        self.dll = c.CDLL(str(Path(path).resolve()))
        self.dll.og_context_create.restype = c.c_void_p
        self.dll.og_last_error.restype = c.c_char_p
        top = LibraryDescriptor.in_dll(self.dll, "og_library")
        assert top.version == ABI_VERSION
        graphs = [pointer.contents for pointer in top.graphs[: top.graph_count]]
        self.descriptors = {graph.name.decode(): graph for graph in graphs}
        if any(graph.device for graph in graphs):
            require_gpu()

    def __getitem__(self, name):
        return Graph(self, self.descriptors[name])

    def context(self, threads=0, seed=0):
        return Context(self, threads, seed)

    def run(self, calls):
        contexts, results = {}, []
        for call in calls:
            if call.threads not in contexts:
                contexts[call.threads] = Context(self, call.threads)
            context = contexts[call.threads]
            context.reseed(call.seed)
            try:
                results.append(self[call.graph](context, call.guard_after, **call.inputs))
            except StatusError as error:
                results.append(Failure(str(error)))
            except (MemoryError, OSError, OverflowError) as error:
                results.append(Failure(repr(error), reported=False))
        return results
