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
