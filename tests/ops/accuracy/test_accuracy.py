"""The bounds of docs/numbers.md, on special values and a seeded sample."""

import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT, Case, check, f32, f64


def accuracy(opgraph, *arguments):
    command = [sys.executable, ROOT / "scripts/accuracy", "--opgraph", opgraph.binary, *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_every_function_keeps_its_bound(opgraph):
    process = accuracy(opgraph, "--samples", "4000", "--stride", "4099")
    assert process.returncode == 0, process.stderr
    table = (ROOT / "docs/numbers.md").read_text(encoding="utf-8")
    for row in process.stdout.splitlines():
        name_and_bound = "|".join(row.split("|")[:3])
        assert name_and_bound + "|" in table


def test_faults_are_caught(opgraph):
    faults = {
        # 20 ULP off at one float, which only the pass over every f32 can find
        "rsqrt": "(x) { return where(x == 0x1.00021p0, 0.999983, 1 / sqrt(x)) }",
        # subnormal results are lost
        "sigmoid": "(x) { return 1 / (1 + exp(-x)) }",
        # -0 becomes +0
        "elu": "(x, alpha) { return where(x > 0, x, expm1(x + 0)) }",
        # NaN becomes 1
        "hardsigmoid": "(x) { return where(x < 3, where(x > -3, (x + 3) / 6, 0), 1) }",
    }
    source = opgraph.file("".join(f"fn {name}{rest}\n" for name, rest in faults.items()))
    process = accuracy(opgraph, "--candidates", source, "--samples=2000", "--stride=4096", *faults)
    assert process.returncode == 1
    for case in ["rsqrt(0x1.00021p+0)", "sigmoid(-0x1.", "elu(-0x0p+0)", "hardsigmoid(nan)"]:
        assert f"f32 {case}" in process.stderr


@pytest.mark.portable
@pytest.mark.parametrize("floats", [f32, f64])
def test_what_a_bound_in_ulp_does_not_cover(opgraph, floats):
    powers = [(x, y) for x in range(-40, 41) for y in range(1, 24) if abs(x**y) < 2**24]
    powers += [(x * x, 0.5) for x in range(100)] + [(2, y) for y in range(-149, 128)]
    bases, exponents = map(floats, zip(*powers))
    offsets = np.linspace(-3e-4, 3e-4, 2001) ** (1 if floats is f32 else 2)
    peaks = floats(np.add.outer(np.arange(-4, 5) * np.pi / 2, offsets).ravel())
    far = floats([-800, -1e9, -3e38, -np.inf])
    bounded = (
        "y = (abs(sin(x)) <= 1) & (abs(cos(x)) <= 1) & (abs(tanh(x)) <= 1) & (abs(erf(x)) <= 1)"
    )
    cases = [
        Case("y = pow(a, b)", {"a": bases, "b": exponents}, floats([x**y for x, y in powers])),
        Case(bounded, {"x": peaks}, np.full(peaks.shape, True)),
    ]
    for name in ["exp", "sigmoid", "softplus", "silu", "mish", "gelu", "gelu_tanh"]:
        cases.append(Case(f"y = {name}(x) == 0", {"x": far}, np.full(far.shape, True)))
    for name in ["softplus", "silu", "mish", "gelu", "gelu_tanh"]:
        cases.append(Case(f"y = {name}(x)", {"x": -far}, -far))
    check(opgraph, cases)
