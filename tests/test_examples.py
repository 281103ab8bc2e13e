"""Builds each CPU example with the commands at the top of its main.c, and runs it."""

import os
import re
import shutil
import subprocess

import numpy as np
from harness import ROOT


def run_example(opgraph, name):
    shutil.copytree(ROOT / "examples" / name, opgraph.folder, dirs_exist_ok=True)
    commands = re.findall(r"^ \*   (.*)", (opgraph.folder / "main.c").read_text(), re.MULTILINE)
    assert len(commands) == 2
    path = f"{opgraph.binary.parent}:{os.environ['PATH']}"
    return subprocess.check_output(
        ["bash", "-ec", "\n".join(commands)],
        cwd=opgraph.folder,
        env=os.environ | {"PATH": path},
        text=True,
    )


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
