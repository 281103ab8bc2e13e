"""DLPack tensors that are on a GPU, made here with nothing but the driver."""

import ctypes as c
import sys

import numpy as np
import pytest
from harness.gpu import needs_emulator
from harness.isolation import in_child

DL_CUDA, DL_FLOAT = 2, 2


class Managed(c.Structure):
    _fields_ = (
        ("data", c.c_uint64),
        ("device", c.c_int32 * 2),
        ("rank", c.c_int32),
        ("dtype", c.c_uint8 * 4),
        ("shape", c.POINTER(c.c_int64)),
        ("rest", c.c_uint64 * 4),
    )


class OnGpu:
    def __init__(self, gpu, array):
        self.driver, self.gpu, self.context = c.CDLL("libcuda.so.1"), gpu, c.c_void_p()
        self.array, self.address, self.streams = array, c.c_uint64(), []
        assert not self.driver.cuInit(0)
        assert not self.driver.cuDevicePrimaryCtxRetain(c.byref(self.context), gpu)
        self.call("cuMemAlloc_v2", c.byref(self.address))
        self.call("cuMemcpyHtoD_v2", self.address, array.ctypes)
        dtype, shape = (DL_FLOAT, 32, 1, 0), array.ctypes.shape_as(c.c_int64)
        self.managed = Managed(self.address, (DL_CUDA, gpu), array.ndim, dtype, shape)

    def call(self, name, *arguments):
        assert not self.driver.cuCtxPushCurrent_v2(self.context)
        assert not getattr(self.driver, name)(*arguments, c.c_size_t(self.array.nbytes))
        assert not self.driver.cuCtxPopCurrent_v2(None)

    def __dlpack_device__(self):
        return DL_CUDA, self.gpu

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        new = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
        return new(("PyCapsule_New", c.pythonapi))(c.addressof(self.managed), b"dltensor", None)


@needs_emulator
@pytest.mark.portable
def test_a_call_follows_its_tensors(opgraph, monkeypatch):
    monkeypatch.syspath_prepend(opgraph.binary.parent / "python")
    pytest.importorskip("opgraph._core", reason="the build found no Python with NumPy")
    monkeypatch.setenv("GPU_EMULATOR_DEVICES", "2")
    built = opgraph.build("graph g(a: f32[N], b: f32[N]) -> (y) { y = a + b }", target="cuda")

    def scene():
        f, x = sys.modules["opgraph"].load(built.path), np.arange(5, dtype="f")
        first, second = OnGpu(0, x), OnGpu(1, x)
        sums = [f(tensor, x).tolist() for tensor in (first, second, first)]
        with pytest.raises(ValueError, match="'a' is on GPU 0, but 'b' is on GPU 1"):
            f(first, second)
        return sums, second.streams

    assert in_child(scene) == ([[0, 2, 4, 6, 8]] * 3, [1, 1])
