"""Arrays for the contestants to read and write."""

from __future__ import annotations

import math
from typing import Callable

import numpy as np
from numpy.typing import DTypeLike


def aligned(
    shape: tuple[int, ...], dtype: DTypeLike, allocate: Callable[..., np.ndarray] = np.empty
) -> np.ndarray:
    """An array that begins on a cache line, as the peers' own tensors do."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = allocate(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)
