"""graphs/programs.og with whole arrays: in NumPy, and in JAX with XLA's `scan` and `while_loop`."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

import numpy as np

from ..harness.records import Case, Options, Unsupported


def neighbours(x: Any) -> list[Any]:
    h, w = x.shape
    return [x[i : h - 2 + i, j : w - 2 + j] for i in range(3) for j in range(3)]


def median_filter(xp: Any, x: Any) -> Any:
    """By a network of 19 exchanges, which is many times as fast as either library's `median`."""
    a = neighbours(x)
    for i, j in MEDIAN_NETWORK:
        a[i], a[j] = xp.minimum(a[i], a[j]), xp.maximum(a[i], a[j])
    return a[4]


# Sorts each row of three, and then takes the middle of the greatest least, the middle middle and
# the least greatest.
MEDIAN_NETWORK = (
    *((row + i, row + j) for row in (0, 3, 6) for i, j in ((1, 2), (0, 1), (1, 2))),
    *((0, 3), (5, 8), (4, 7), (3, 6), (1, 4), (2, 5), (4, 7), (4, 2), (6, 4), (4, 2)),
)


def harris(_: Any, x: Any) -> Any:
    a = neighbours(x)
    dx = a[2] - a[0] + 2 * (a[5] - a[3]) + a[8] - a[6]
    dy = a[6] - a[0] + 2 * (a[7] - a[1]) + a[8] - a[2]
    xx, yy, xy = (sum(neighbours(product)) for product in (dx * dx, dy * dy, dx * dy))
    return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2


def demosaic(xp: Any, raw: Any) -> Any:
    parity = xp.arange(len(raw))[:, None] % 2 + xp.arange(raw.shape[1]) % 2
    a = neighbours(xp.pad(raw, 1, "reflect"))
    green = xp.where(parity == 1, raw, 0.25 * (a[1] + a[3] + a[5] + a[7]))

    def colour(site: int) -> Any:
        d = neighbours(xp.pad(xp.where(parity == site, raw - green, 0), 1, "reflect"))
        return green + d[4] + 0.5 * (d[1] + d[3] + d[5] + d[7]) + 0.25 * (d[0] + d[2] + d[6] + d[8])

    return xp.stack([colour(0), green, colour(2)])


def gradient_step(a: Any, state: Any) -> Any:
    x, r, p, rr = state
    ap = a @ p
    step = rr / (p @ ap)
    r = r - step * ap
    return x + step * p, r, r + (r @ r) / rr * p, r @ r


def heat_step(u: Any) -> Any:
    return 0.2 * (u[1:-1, 1:-1] + (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]))


SHARED: dict[str, Callable[..., Any]] = {
    "sort_all": lambda xp, x: xp.sort(x),
    "sort_rows": lambda xp, x: xp.sort(x),
    "spectra": lambda xp, x: xp.fft.rfft(x).view(xp.float32).reshape(len(x), -1, 2),
    **{program.__name__: program for program in (median_filter, harris, demosaic)},
}


def with_numpy(case: Case, inputs: list[np.ndarray], _: Options) -> Callable[[], Any]:
    def conjugate_gradients(a: Any, b: Any) -> Any:
        state = np.zeros_like(b), b, b, b @ b
        while state[3] > 1e-8:
            state = gradient_step(a, state)
        return state[0]

    def heat_steps(start: Any) -> Any:
        u = start.copy()
        for _ in range(50):
            u[1:-1, 1:-1] = heat_step(u)
        return u

    def above(x: Any) -> Any:
        return np.compress(x > 0.5, x)

    programs: dict[str, Any] = {name: partial(program, np) for name, program in SHARED.items()}
    programs |= {program.__name__: program for program in (conjugate_gradients, heat_steps, above)}
    if case.name not in programs:
        raise Unsupported("it would be a loop in Python")
    return partial(programs[case.name], *inputs)


def with_jax(case: Case, inputs: list[np.ndarray], _: Options) -> Callable[[], Any]:
    import jax
    import jax.numpy as jnp

    def biquad(x: Any, k: Any) -> Any:
        def step(z: Any, sample: Any) -> Any:
            out = k[0] * sample + z[0]
            return (k[1] * sample - k[3] * out + z[1], k[2] * sample - k[4] * out), out

        return jax.lax.scan(step, (jnp.zeros_like(x[0]),) * 2, x)[1]

    def mandelbrot(re: Any, im: Any) -> Any:
        def step(_: Any, state: Any) -> Any:
            x, y, count = state
            inside = x * x + y * y <= 4
            moved = x * x - y * y + re, 2 * x * y + im[:, None]
            return jnp.where(inside, moved[0], x), jnp.where(inside, moved[1], y), count + inside

        zero = jnp.zeros((len(im), len(re)))
        return jax.lax.fori_loop(0, 200, step, (zero, zero, zero.astype(jnp.int32)))[2]

    def conjugate_gradients(a: Any, b: Any) -> Any:
        start = jnp.zeros_like(b), b, b, b @ b
        return jax.lax.while_loop(lambda s: s[3] > 1e-8, partial(gradient_step, a), start)[0]

    def heat_steps(start: Any) -> Any:
        return jax.lax.fori_loop(0, 50, lambda _, u: u.at[1:-1, 1:-1].set(heat_step(u)), start)

    programs: dict[str, Any] = {name: partial(program, jnp) for name, program in SHARED.items()}
    programs |= {p.__name__: p for p in (biquad, mandelbrot, conjugate_gradients, heat_steps)}
    if case.name not in programs:
        raise Unsupported("its shape depends on the data")
    compiled, arrays = jax.jit(programs[case.name]), [jnp.asarray(x) for x in inputs]
    return lambda: compiled(*arrays).block_until_ready()
