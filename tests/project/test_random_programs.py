"""A quick run of random_programs.py, and checks that it can fail."""

import platform

import numpy as np
import pytest
import random_programs
from harness import difference
from harness.generator import generate
from harness.long_programs import generate_long
from random_programs import BATCH, faults


@pytest.mark.portable
@pytest.mark.parametrize("first", range(0, 4 * BATCH, BATCH))
def test_random_programs(opgraph, first):
    reports = faults(opgraph, range(first, first + BATCH))
    assert not reports, "\n".join(reports.values())


@pytest.mark.portable
@pytest.mark.parametrize("first", [0, 12])
def test_long_programs(opgraph, first):
    reports = faults(opgraph, range(first, first + 12), make=generate_long)
    assert not reports, "\n".join(reports.values())


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 linker")
@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])
def test_each_vector_width(opgraph, target):
    """Whichever this machine has, the other is at least compiled."""
    opgraph.target = target
    reports = faults(opgraph, range(500, 520))
    assert not reports, "\n".join(reports.values())


def test_a_seed_names_one_program():
    for seed in range(20):
        first, second = generate(seed), generate(seed)
        assert first.source("g") == second.source("g")
        assert not any(map(difference, first.inputs().values(), second.inputs().values()))


def test_a_wrong_answer_is_found_and_shrunk(opgraph, monkeypatch):
    """Pretends that the optimiser gets every flip wrong."""
    honest = random_programs.run

    def run(opgraph, programs, mode):
        results = honest(opgraph, programs, mode)
        for program, result in zip(programs, results):
            if mode == "optimised" and "flip(" in program.source("g"):
                result.update({name: np.append(x, x) for name, x in result.items()})
        return results

    monkeypatch.setattr(random_programs, "run", run)
    seed = next(
        seed
        for seed in range(1000)
        if "flip(" in (source := generate(seed).source("g")) and 6 < source.count("\n") < 10
    )
    statements = [line for line in faults(opgraph, [seed])[seed].splitlines() if line[0] == " "]
    assert len(statements) == 2 and "flip(x" in statements[0].replace("(v", "(x")
