"""The kernels that read the same in every peer. `m` has that peer's math functions."""

from __future__ import annotations

from typing import Any


def add4(a: Any, b: Any, c: Any, d: Any) -> Any:
    return a + b + c + d


def adam(m: Any, p: Any, g: Any, first: Any, second: Any) -> Any:
    first = 0.9 * first + 0.1 * g
    second = 0.999 * second + 0.001 * g * g
    return p - 0.001 * first / (m.sqrt(second) + 1e-8), first, second


def black_scholes(m: Any, s: Any, k: Any, t: Any) -> Any:
    root = 0.3 * m.sqrt(t)
    d1 = (m.log(s / k) + 0.095 * t) / root
    d2 = d1 - root
    c = 0.7071067811865476
    return s * 0.5 * (1 + m.erf(d1 * c)) - k * m.exp(-0.05 * t) * 0.5 * (1 + m.erf(d2 * c))


def fir(x: Any, taps: Any, length: int) -> Any:
    total = x[: length - 62] * taps[:1]
    for k in range(1, 63):
        total = total + x[k : length - 62 + k] * taps[k : k + 1]
    return total


def fm_demodulate(m: Any, x: Any) -> Any:
    a, b = x[1:], x[:-1]
    return m.atan2(a[:, 1] * b[:, 0] - a[:, 0] * b[:, 1], a[:, 0] * b[:, 0] + a[:, 1] * b[:, 1])


def heat(u: Any, p: Any) -> Any:
    """`p` is `u` with its edges repeated."""
    return u + 0.2 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u)


def gravity(m: Any, position: Any, mass: Any) -> Any:
    d = position[None] - position[:, None]
    r2 = (d * d).sum(-1) + 0.01
    return (d * (mass / (r2 * m.sqrt(r2)))[:, :, None]).sum(1)


def gravity_by_planes(m: Any, position: Any, mass: Any) -> Any:
    """With x, y and z apart, which suits a compiler that vectorises only the last axis."""
    x, y, z = (position[:, k][None] - position[:, k][:, None] for k in range(3))
    r2 = x * x + y * y + z * z + 0.01
    pull = mass / (r2 * m.sqrt(r2))
    return m.stack([(d * pull).sum(1) for d in (x, y, z)], 1)


def collide(f: Any, cx: Any, cy: Any, w: Any) -> Any:
    density = f.sum(-1)[:, None]
    ux, uy = ((f * c).sum(-1)[:, None] / density for c in (cx, cy))
    cu = 3 * (cx * ux + cy * uy)
    settled = w * density * (1 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
    return f + 1.2 * (settled - f)


def composite(a: Any, b: Any) -> Any:
    """On floats."""
    return b + (a - b) * (a[:, :, 3:] / 255) + 0.5


def sample_texture(m: Any, uv: Any, texels: Any) -> Any:
    corner = m.floor(uv)
    s, t = (uv - corner)[:, :1], (uv - corner)[:, 1:]
    i = corner[:, 1] * 256 + corner[:, 0]
    a, b, c, d = m.rows(texels, i, (0, 1, 256, 257))
    return (a * (1 - s) + b * s) * (1 - t) + (c * (1 - s) + d * s) * t


def nearest_centre(x: Any, centres: Any) -> Any:
    d = x[:, None] - centres
    return (d * d).sum(-1).argmin(-1)


def nearest_centre_by_product(x: Any, centres: Any) -> Any:
    """Less accurate, but what libraries for k-means do."""
    return ((centres * centres).sum(-1) - x @ (2 * centres).T).argmin(-1)


def moments(m: Any, x: Any) -> Any:
    centre = x.mean(0)
    d = x - centre
    square = d * d
    variance = square.mean(0)
    deviation = m.sqrt(variance)
    skewness = (square * d).mean(0) / (variance * deviation)
    return centre, deviation, skewness, (square * square).mean(0) / (variance * variance)
