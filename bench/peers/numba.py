"""graphs/programs.og as tight loops in Numba, in f32. Each is raced with and without `parallel`."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

import numba
import numpy as np
from numba import prange
from numpy import float32 as f32

from ..harness.records import Case, Options, Unsupported
from ..harness.worker import fastest


def biquad(x: Any, k: Any) -> Any:
    y = np.empty_like(x)
    z1, z2 = np.zeros_like(x[0]), np.zeros_like(x[0])
    b0, b1, b2, a1, a2 = k
    for t in range(len(x)):
        for c in range(x.shape[1]):
            sample = x[t, c]
            out = y[t, c] = b0 * sample + z1[c]
            z1[c] = b1 * sample - a1 * out + z2[c]
            z2[c] = b2 * sample - a2 * out
    return y


def mandelbrot(re: Any, im: Any) -> Any:
    counts = np.empty((len(im), len(re)), np.int32)
    for i in prange(len(im)):
        for j in range(len(re)):
            x, y, count = f32(0), f32(0), 0
            while count < 200 and x * x + y * y <= f32(4):
                x, y = x * x - y * y + re[j], f32(2) * x * y + im[i]
                count += 1
            counts[i, j] = count
    return counts


def conjugate_gradients(a: Any, b: Any) -> Any:
    x, r, p, ap = np.zeros_like(b), b.copy(), b.copy(), b.copy()
    rr = b @ b
    while rr > 1e-8:
        for i in prange(len(b)):
            total = f32(0)
            for j in range(len(b)):
                total += a[i, j] * p[j]
            ap[i] = total
        step, before, rr = rr / (p @ ap), rr, f32(0)
        for i in range(len(b)):
            x[i] += step * p[i]
            r[i] -= step * ap[i]
            rr += r[i] * r[i]
        for i in range(len(b)):
            p[i] = r[i] + rr / before * p[i]
    return x


@numba.njit(inline="always")
def diffuse_row(u: Any, v: Any, i: int) -> None:
    above, row, below, out = u[i], u[i + 1], u[i + 2], v[i + 1]
    for j in range(len(row) - 2):
        out[j + 1] = f32(0.2) * (row[j + 1] + (above[j + 1] + below[j + 1] + row[j] + row[j + 2]))


def heat_steps(start: Any) -> Any:
    u, v = start.copy(), start.copy()
    for _ in range(25):
        for i in prange(len(u) - 2):
            diffuse_row(u, v, i)
        for i in prange(len(u) - 2):
            diffuse_row(v, u, i)
    return u


@numba.njit(inline="always")
def ordered(a: Any, b: Any, c: Any) -> Any:
    return min(a, b, c), max(min(a, b), min(max(a, b), c)), max(a, b, c)


def median_filter(x: Any) -> Any:
    y = np.empty((len(x) - 2, x.shape[1] - 2), f32)
    for i in prange(len(y)):
        top, middle, bottom, out = x[i], x[i + 1], x[i + 2], y[i]
        for j in range(len(out)):
            a = ordered(top[j], top[j + 1], top[j + 2])
            b = ordered(middle[j], middle[j + 1], middle[j + 2])
            c = ordered(bottom[j], bottom[j + 1], bottom[j + 2])
            centre = ordered(a[1], b[1], c[1])[1]
            out[j] = ordered(max(a[0], b[0], c[0]), centre, min(a[2], b[2], c[2]))[1]
    return y


def above(x: Any) -> Any:
    y, count = np.empty(len(x) + 1, f32), 0
    for value in x:
        y[count] = value
        count += value > f32(0.5)
    return y[:count]


@numba.njit(inline="always")
def box(x: Any, j: int) -> Any:
    left, middle = x[0, j] + x[1, j] + x[2, j], x[0, j + 1] + x[1, j + 1] + x[2, j + 1]
    return left + middle + (x[0, j + 2] + x[1, j + 2] + x[2, j + 2])


def harris(x: Any) -> Any:
    """Keeps three rows of each product."""
    h, w = x.shape
    y = np.empty((h - 4, w - 4), f32)
    for band in prange(16):
        first, end = (h - 4) * band // 16, (h - 4) * (band + 1) // 16
        xx, yy, xy = np.empty((3, w), f32), np.empty((3, w), f32), np.empty((3, w), f32)
        for i in range(first, end + 2):
            a, b, c, row = x[i], x[i + 1], x[i + 2], i % 3
            for j in range(w - 2):
                dx = a[j + 2] - a[j] + f32(2) * (b[j + 2] - b[j]) + c[j + 2] - c[j]
                dy = c[j] - a[j] + f32(2) * (c[j + 1] - a[j + 1]) + c[j + 2] - a[j + 2]
                xx[row, j], yy[row, j], xy[row, j] = dx * dx, dy * dy, dx * dy
            out = y[max(i - 2, first)]
            for j in range(w - 4 if i >= first + 2 else 0):
                p, q, r = box(xx, j), box(yy, j), box(xy, j)
                out[j] = p * q - r * r - f32(0.04) * (p + q) * (p + q)
    return y


@numba.njit(inline="always")
def reflected(i: int, n: int) -> int:
    return n - 1 - abs(n - 1 - abs(i))


@numba.njit(inline="always")
def green_at(above: Any, row: Any, below: Any, odd: int, left: int, j: int, right: int) -> Any:
    mean = f32(0.25) * (above[j] + row[left] + row[right] + below[j])
    return row[j] if odd + (j & 1) == 1 else mean


@numba.njit(fastmath=True, error_model="numpy")
def green_row(raw: Any, rgb: Any, y: int) -> None:
    h, w = raw.shape
    above, row, below = raw[reflected(y - 1, h)], raw[y], raw[reflected(y + 1, h)]
    out = rgb[1, y]
    for j in range(w - 2):
        out[j + 1] = green_at(above, row, below, y & 1, j, j + 1, j + 2)
    out[0] = green_at(above, row, below, y & 1, 1, 0, 1)
    out[w - 1] = green_at(above, row, below, y & 1, w - 2, w - 1, w - 2)


@numba.njit(fastmath=True, error_model="numpy")
def colour_rows(raw: Any, rgb: Any, y: int) -> None:
    h, w = raw.shape
    green, d = rgb[1], np.empty(w + 2, f32)
    for odd in range(2):
        a, b = (y, y) if y & 1 == odd else (reflected(y - 1, h), reflected(y + 1, h))
        for j in range(w):
            mean = f32(0.5) * (raw[a, j] - green[a, j] + (raw[b, j] - green[b, j]))
            d[j + 1] = mean if j & 1 == odd else f32(0)
        d[0], d[w + 1] = d[2], d[w - 1]
        colour, base = rgb[2 * odd, y], green[y]
        for j in range(w):
            colour[j] = base[j] + d[j + 1] + f32(0.5) * (d[j] + d[j + 2])


def demosaic(raw: Any) -> Any:
    rgb = np.empty((3, len(raw), raw.shape[1]), f32)
    for y in prange(len(raw)):
        green_row(raw, rgb, np.int64(y))
    for y in prange(len(raw)):
        colour_rows(raw, rgb, np.int64(y))
    return rgb


PROGRAMS: dict[str, Callable[..., Any]] = {
    f.__name__: f
    for f in (
        biquad,
        mandelbrot,
        conjugate_gradients,
        heat_steps,
        median_filter,
        above,
        harris,
        demosaic,
    )
}


def program(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    if case.name not in PROGRAMS:
        raise Unsupported("it has no sort or transform that is faster than NumPy's")
    numba.set_num_threads(options.threads)
    loops = PROGRAMS[case.name]
    # Numba would fuse two loops of which the second reads other rows than its own.
    ways = [False, {"fusion": False}] if "prange" in loops.__code__.co_names else [False]
    compilers = [numba.njit(parallel=way, fastmath=True, error_model="numpy") for way in ways]
    return fastest(partial(compiler(loops), *inputs) for compiler in compilers)
