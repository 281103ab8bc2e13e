#!/usr/bin/env python3
"""Compares random programs: optimised, at -O0, in the evaluator, and in NumPy.

test_random_programs.py runs a few hundred. For a long run, which may be stopped and resumed:

    python tests/random_programs.py --count 100000 --progress progress.json
"""

import argparse
import dataclasses
import json
import os
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import ROOT, Call, CommandFailed, Compiler, Failure, Unavailable, difference, literal
from harness.builder import Program
from harness.generator import generate
from harness.isolation import bisect
from harness.long_programs import generate_long
from harness.reference import roughly

BATCH = 50
# What the generator's normalisations sum is at most this large.
LOOSE_SCALE = 8


def run(opgraph, programs, mode):
    unavailable = []

    def attempt(numbered):
        source = "".join(p.source(f"g{i}", trace=mode == "evaluator") for i, p in numbered)
        calls = [
            Call(f"g{i}", p.inputs(), p.seed, p.seed % 4, p.seed % 3 != 0) for i, p in numbered
        ]
        try:
            if mode == "evaluator":
                return opgraph.evaluate(source, calls)
            return opgraph.build(source, *["-O0"] * (mode == "-O0")).run(calls)
        except CommandFailed as error:
            return error.failure()
        except Unavailable as reason:
            unavailable.append(reason)
            return [{}] * len(numbered)

    results = bisect(attempt, list(enumerate(programs)))
    if unavailable:
        refused = [(p.seed, r.message) for p, r in zip(programs, results) if isinstance(r, Failure)]
        assert not refused, f"these seeds do not compile: {refused}"
        raise unavailable[0]
    return results


def replay(program, trace):
    """NumPy's value for each step, and the first step on which the evaluator was too far off.

    Where NumPy can only come close, it checks the evaluator's value and goes on from that, so that
    no error builds up, and everything else must match to the bit.
    """
    arrays = {}
    for value in program.values:
        operands = [arrays[operand.name] for operand in value.operands]
        want = np.asarray(value.function(*operands)) if value.function else value.array
        if value.traced:
            got = trace[value.name]
            if value.function is None and (got.dtype, got.shape) == (want.dtype, want.shape):
                want = got
            elif getattr(value.function, "activation", False) and got.shape == want.shape:
                want = np.where(operands[0] == -np.inf, got, want)  # its formula has 0 * inf
            if fault := difference(got, want, value.close and value.close(*operands), operands):
                return arrays, f"{value.name} {fault}"
            want = got
        arrays[value.name] = want
    return arrays, None


def judge(program, results):
    """(mode, what went wrong) or None."""
    for mode, result in results.items():
        if isinstance(result, Failure):
            return mode, result.message
    arrays, fault = replay(program, results["evaluator"])
    if fault:
        return "evaluator", fault
    for mode, result in results.items():
        for name, value in program.outputs.items():
            want = arrays[value.name]
            close = roughly(want, value.dtype, LOOSE_SCALE) if value.loose else None
            if fault := difference(result[name], want, close):
                return mode, f"{name} {fault}"
    return None


def verdicts(opgraph, programs, modes=("evaluator", "optimised", "-O0")):
    results = {mode: run(opgraph, programs, mode) for mode in modes}
    with np.errstate(all="ignore"):
        return [
            judge(program, {mode: results[mode][i] for mode in modes})
            for i, program in enumerate(programs)
        ]


def pruned(program, outputs, cut=None):
    """Just what those outputs need, with the step `cut` made an input."""
    live = {*outputs, *(value.name for value in outputs.values())}
    values = []
    for value in reversed(program.values):
        if value.name in live:
            if value.name == cut:
                value = dataclasses.replace(value, text=None, operands=(), function=None)
            live.update(operand.name for operand in value.operands)
            values.append(value)
    return Program(program.seed, values[::-1], outputs)


def simpler(program):
    outputs, steps = program.outputs, [v for v in program.values if v.text is not None]
    candidates = [pruned(program, {"y": value}) for value in steps]
    candidates += [pruned(program, {k: v for k, v in outputs.items() if k != n}) for n in outputs]
    candidates += [pruned(program, outputs, value.name) for value in steps if not value.loose]
    return sorted((p for p in candidates if p.outputs and cost(p) < cost(program)), key=cost)


def cost(program):
    return sum(1 if v.text is None else 4 for v in program.values) + len(program.outputs)


def kind(verdict):
    """What shrinking must keep, lest it wander to some other fault."""
    mode, message = verdict
    return mode, "" if re.match(r"[xyv]\d* ", message) else message.split("\n")[0][:13]


def reproducer(opgraph, program, verdict):
    """Shrinks a failing program for as long as it fails in the same way, and describes it."""
    modes = tuple(dict.fromkeys(["evaluator", verdict[0]]))
    while candidates := simpler(program):
        outcomes = zip(candidates, verdicts(opgraph, candidates, modes))
        failing = [(p, v) for p, v in outcomes if v and kind(v) == kind(verdict)]
        if not failing:
            break
        program, verdict = failing[0]
    inputs = "".join(
        f"# {name} = {literal(x) if x.size <= 12 else f'... of shape {list(x.shape)}'}\n"
        for name, x in program.inputs().items()
    )
    heading = f"# Seed {program.seed}, {verdict[0]}: {verdict[1].strip()}".replace("\n", "\n# ")
    return f"{heading}\n{inputs}{program.source('g')}"


def faults(opgraph, seeds, most_shrunk=3, make=generate):
    """A report for each seed that fails."""
    programs = [make(seed) for seed in seeds]
    failing = [(p, v) for p, v in zip(programs, verdicts(opgraph, programs)) if v]
    return {
        program.seed: reproducer(opgraph, program, verdict)
        if number < most_shrunk
        else f"# Seed {program.seed}, {verdict[0]}: {verdict[1][:200]!r}\n"
        for number, (program, verdict) in enumerate(failing)
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--opgraph", type=Path, default=os.environ.get("OPGRAPH", ROOT / "build/opgraph"))
    add("--target", default=os.environ.get("OPGRAPH_TARGET", "native"))
    add("--first", type=int, default=0, help="the first seed")
    add("--count", type=int, default=1000, help="how many seeds in all")
    add("--most-steps", type=int, help="make short programs, which compile several times faster")
    add("--long", action="store_true", help="10 to 60 steps, with loops, gradients and layers")
    add("--shrink", type=int, default=3, help=f"how many failures in {BATCH} seeds to shrink")
    add("--progress", type=Path, help="a JSON file that counts what has run, to resume from")
    arguments = parser.parse_args()
    if arguments.long and (arguments.most_steps or 10) < 10:
        parser.error("a long program has at least 10 steps")

    make = generate_long if arguments.long else generate
    if arguments.most_steps:
        make = partial(make, most_steps=arguments.most_steps)
    state = {"first": arguments.first, "ran": 0, "failed": []}
    if arguments.progress and arguments.progress.exists():
        state = json.loads(arguments.progress.read_text())
    while state["ran"] < arguments.count:
        start = state["first"] + state["ran"]
        seeds = range(start, start + min(BATCH, arguments.count - state["ran"]))
        with tempfile.TemporaryDirectory(prefix="opgraph-random-") as folder:
            opgraph = Compiler(arguments.opgraph.resolve(), folder, arguments.target)
            reports = faults(opgraph, seeds, arguments.shrink, make)
        print("".join(f"{report}\n" for report in reports.values()), end="", flush=True)
        state["ran"] += len(seeds)
        state["failed"] += reports
        if arguments.progress:
            draft = arguments.progress.with_suffix(".new")
            draft.write_text(json.dumps(state) + "\n")
            draft.replace(arguments.progress)
    print(f"{state['ran']} programs ran, and {len(state['failed'])} failed.")
    return 1 if state["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
