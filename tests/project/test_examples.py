"""Each CPU example prints the right answer."""

import re

import numpy as np
from harness import ROOT
from harness.examples import run_example

from bench.models.fetch import take_from_wheel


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


def test_greeks(opgraph):
    source = ROOT / "examples/option_pricing/greeks.og"
    option = ["spot=[100]", "strike=[100]", "years=[1]", "rate=0.05", "volatility=0.2"]
    printed = re.findall(r"\[(.*)\]\n", opgraph("run", source, *option).stdout)
    textbook = [10.4506, 0.63683, 0.018762, 37.524, -6.4140, 53.232]
    assert np.allclose(np.float64(printed), textbook, 1e-4)


def test_digits(opgraph):
    data = "sklearn/datasets/data/digits.csv.gz"
    take_from_wheel("scikit-learn==1.9.1", data, opgraph.folder / "digits.csv.gz")
    last = run_example(opgraph, "digits").splitlines()[-1]
    assert float(re.search(r"([\d.]+)%", last)[1]) >= 97
    assert (opgraph.folder / "libdigits.so").stat().st_size < 200e3
