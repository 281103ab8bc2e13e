"""Fourier transforms, against NumPy in f64."""

import numpy as np
import pytest
from harness import Case, Close, Fails, check


def noise(*shape, dtype="f"):
    return np.random.default_rng(shape[-1]).normal(0, 1, shape).astype(dtype)


def case(op, x, dynamic=False, **options):
    given = x.astype("d") if op == "rfft" else x[..., 0].astype("d") + 1j * x[..., 1].astype("d")
    y = getattr(np.fft, op)(given, **options)
    y = y if op == "irfft" else np.stack([y.real, y.imag], -1)
    arguments = "".join(f", {name}={value!r}".replace("'", '"') for name, value in options.items())
    # The error of a term is relative to the largest, and grows with the logarithm of the length.
    bound = 8 * np.finfo(x.dtype).eps * np.abs(y).max(initial=0)
    source = f"y = {op}(x{'[..., :2]' if dynamic and op != 'rfft' else ''}{arguments})"
    return Case(
        source,
        {"x": x},
        y.astype(x.dtype),
        Close(absolute=bound),
        same_bits=not dynamic,
        dynamic=dynamic,
    )


def test_lengths_known_at_compile_time(opgraph):
    check(opgraph, [case("fft", noise(3, n, 2)) for n in (1, 2, 5, 16, 17, 77, 360, 1024)])


def test_lengths_known_at_run_time(opgraph):
    check(opgraph, [case("fft", noise(3, n, 2), dynamic=True) for n in (1, 64, 100)])


def test_real_signals(opgraph):
    cases = [case("rfft", noise(2, n)) for n in (1, 2, 15, 400)]
    cases += [case("irfft", noise(2, 9, 2), n=n) for n in (1, 7, 17, 24)]
    cases += [case("irfft", noise(2, 9, 2)), case("irfft", noise(2, 9, 2), dynamic=True)]
    check(opgraph, [*cases, case("rfft", noise(2, 30), dynamic=True)])


@pytest.mark.portable
def test_options(opgraph):
    x = noise(6, 4, 5, 2, dtype="d")
    check(
        opgraph,
        [
            case("ifft", x),
            case("fft", x, n=8, axis=0, norm="ortho"),
            case("ifft", x, n=3, axis=-2, norm="forward"),
            case("rfft", x, axis=1, norm="forward"),
            case("fft", x[:0]),
            Case("y = rfft(x)", {"x": noise(2, 0)}, Fails("a length of at least 1")),
        ],
    )
