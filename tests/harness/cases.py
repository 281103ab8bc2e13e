"""Small programs with known answers, compiled many to a file and run in every mode."""

import re
from dataclasses import dataclass, field

import numpy as np

from .compiler import CommandFailed
from .isolation import Call, Failure, Unavailable, bisect
from .values import Close, difference, dtype_name

# "folded" gives the inputs as constants, so that the compiler does the computing.
MODES = ("optimised", "-O0", "folded", "evaluator")


@dataclass(frozen=True)
class Fails:
    """As an expectation: the program is refused, with a message that matches and has the line."""

    pattern: str
    line: int = -1  # of the body, counted as Python indexes a list


@dataclass
class Case:
    """Statements, their inputs, and what they must give.

    `expected` is the array `y`, arrays by output name, or Fails. A function in place of an array
    asserts what it likes about the output, and None leaves the modes to agree with each other.
    Unless the ops may reorder their additions (`same_bits=False`), the modes must agree exactly.
    """

    body: str
    inputs: dict
    expected: object = None
    close: Close = None
    same_bits: bool = True
    # Whether the inputs' extents are run-time sizes. An extent of 1 is not, so that it stretches.
    dynamic: bool = True
    # Extents as they are to be declared, such as {"x": "N, 3"}, where the above does not do.
    extents: dict = field(default_factory=dict)
    seed: int = 0

    @property
    def outputs(self):
        return self.expected if isinstance(self.expected, dict) else {"y": self.expected}

    def parameter(self, name):
        x = self.inputs[name]
        extents = (f"N{n}" if self.dynamic and n != 1 else str(n) for n in x.shape)
        return f"{name}: {dtype_name(x)}[{self.extents.get(name, ', '.join(extents))}]"

    def source(self, name, folded=False):
        parameters = "" if folded else ", ".join(map(self.parameter, self.inputs))
        constants = [f"{key} = {literal(x)}; " for key, x in self.inputs.items() if folded]
        body = "".join(f"  {line.strip()}\n" for line in self.body.strip().splitlines())
        head = f"graph {name}({parameters}) -> ({', '.join(self.outputs)}) {{"
        return f"{head} {''.join(constants)}".rstrip() + f"\n{body}}}\n"


def literal(x):
    """An array as source text."""
    name = dtype_name(x)
    if x.size == 0:
        return f"zeros({list(x.shape)}, {name})"
    if name == "u64" and x.max() >= 2**63:  # integer literals are i64
        return f"cast({literal(x.view(np.int64))}, u64)"
    values = x.astype(np.float32) if name == "bf16" else x
    return f"tensor({str(values.tolist()).lower()}, {name})"


def run_cases(opgraph, cases, mode, target=None):
    """For each case, its outputs by name, a Failure, or Unavailable if it only compiled."""
    folded = mode == "folded"

    def attempt(numbered):
        source = "".join(case.source(f"g{number}", folded) for number, case in numbered)
        calls = [
            Call(f"g{number}", {} if folded else case.inputs, case.seed, 0, number % 3 != 2)
            for number, case in numbered
        ]
        try:
            if mode == "evaluator":
                results = opgraph.evaluate(source, calls)
            else:
                flags = ["-O0"] if mode == "-O0" else []
                results = opgraph.build(source, *flags, target=target).run(calls)
        except CommandFailed as error:
            return error.failure()
        except Unavailable as reason:
            return [reason] * len(numbered)
        return [_relative_lines(result, source, call) for result, call in zip(results, calls)]

    # Apart, so that the cases which should not compile do not send the others into bisection.
    results = {}
    for refused in (False, True):
        group = [(i, c) for i, c in enumerate(cases) if isinstance(c.expected, Fails) == refused]
        results.update(zip(dict(group), bisect(attempt, group)))
    return [results[number] for number in range(len(cases))]


def _relative_lines(result, source, call):
    """Rewrites the line numbers in a message as if the graph had been alone in its file."""
    if not isinstance(result, Failure):
        return result
    before = source[: source.index(f"graph {call.graph}(")].count("\n")
    message = re.sub(r"\.og:(\d+)", lambda m: f".og:{int(m[1]) - before}", result.message)
    return Failure(message, result.reported)


def _refusal_faults(case, result):
    if not isinstance(result, Failure):
        yield f"succeeded, giving {result}"
        return
    line = range(2, 2 + len(case.body.strip().splitlines()))[case.expected.line]
    if not result.reported:
        yield result.message
    elif not re.search(rf"\.og:{line}\b", result.message):
        yield f"does not name line {line}: {result.message}"
    elif not re.search(case.expected.pattern, result.message):
        yield f"does not say /{case.expected.pattern}/: {result.message}"


def _faults(case, result, baseline):
    if isinstance(result, Unavailable):
        return
    if isinstance(case.expected, Fails):
        yield from _refusal_faults(case, result)
        return
    if isinstance(result, Failure):
        yield result.message
        return
    for name, want in case.outputs.items():
        got, fault = result[name], None
        if callable(want):
            try:
                want(got)
            except AssertionError as error:
                fault = f"fails {error}: {got!r}"
        elif want is not None:
            fault = difference(got, want, case.close, case.inputs.values())
        if not fault and case.same_bits and isinstance(baseline, dict):
            fault = difference(got, baseline[name], None, case.inputs.values())
            fault = fault and f"differs from the optimised native code: {fault}"
        if fault:
            yield f"{name} {fault}"


def check(opgraph, cases, modes=MODES):
    """Runs every case in every mode, and fails with all that was wrong."""
    cases = list(cases)
    assert cases
    if opgraph.target == "native":
        results = {mode: run_cases(opgraph, cases, mode) for mode in modes}
    else:  # folding and the evaluator are the same for every target
        results = {
            f"{opgraph.target} {mode}": run_cases(opgraph, cases, mode)
            for mode in ("optimised", "-O0")
            if mode in modes
        } or {mode: run_cases(opgraph, cases, mode) for mode in modes}
    unavailable = [r for outputs in results.values() for r in outputs if isinstance(r, Unavailable)]
    if opgraph.target != "native" and not unavailable:
        results = {"optimised": run_cases(opgraph, cases, "optimised", "native"), **results}

    baselines, reports = next(iter(results.values())), []
    for number, case in enumerate(cases):
        faults = [
            f"  [{mode}] {fault}\n"
            for mode, outputs in results.items()
            for fault in _faults(case, outputs[number], baselines[number])
        ]
        if faults:
            reports.append(case.source("g") + "".join(faults))
    assert not reports, f"{len(reports)} of {len(cases)} cases fail\n" + "".join(reports[:12])
    if unavailable:
        raise unavailable[0]
