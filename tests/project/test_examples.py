"""Each CPU example prints the right answer."""

import numpy as np
from harness.examples import run_example


def test_option_pricing(opgraph):
    # The textbook case: at the money, for a year, at 5% and a volatility of 20%.
    assert "   100   10.45    5.57   0.637\n" in run_example(opgraph, "option_pricing")


def test_adam(opgraph):
    assert run_example(opgraph, "adam") == "after 2000 steps: 1.00 -2.00 x +3.00 x^2\n"


def test_normalise_image(opgraph, rng):
    image = rng.integers(0, 256, (37, 53, 3), np.uint8)
    (opgraph.folder / "photo.ppm").write_bytes(b"P6\n53 37\n255\n" + image.tobytes())
    printed = [line.split()[-1] for line in run_example(opgraph, "normalise_image").splitlines()]
    means = (image.mean((0, 1)) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert np.allclose(np.float64(printed), means, atol=1e-3)
    assert opgraph.kernel_count(opgraph.folder / "normalise.og") == 1


def test_biquad(opgraph):
    gains = [float(line.split()[-1]) for line in run_example(opgraph, "biquad").splitlines()]
    warped = np.tan(np.pi * np.array([100, 1000, 10000]) / 48000)
    assert np.allclose(gains, (1 + (warped / warped[1]) ** 4) ** -0.5, atol=1e-3)


def test_mandelbrot(opgraph):
    rows = run_example(opgraph, "mandelbrot").splitlines()
    # On the real axis, the set runs from -2 to 1/4.
    assert rows[16].count("#") == np.sum(np.linspace(-2, 0.6, 79) <= 0.25)
    assert "#" not in rows[0] + rows[-1]
    assert opgraph.kernel_count(opgraph.folder / "mandelbrot.og") <= 3
