"""Runs the node tests of the installed onnx package through `opgraph run`.

    node_suite.py            runs them all, and rewrites docs/onnx-node-tests.md
    node_suite.py PATTERN... runs those whose names match, and says what happened

OPGRAPH names the compiler, and OPGRAPH_FLAGS adds options such as `--evaluate` or `-O0`.
"""

import collections
import fnmatch
import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

ROOT = Path(__file__).resolve().parents[3]
TABLE = ROOT / "docs/onnx-node-tests.md"
DATA = Path(onnx.__file__).parent / "backend/test/data/node"

PASSED, REFUSED, WRONG, CRASHED = "passed", "refused", "wrong", "crashed"

# These expect NumPy's draws. With a ratio of 0, dropout draws nothing.
RANDOM = re.compile(r"test_bernoulli|test_training_dropout(?!_zero_ratio)")
# These expect Attention to mask before it caps, which ONNX has since corrected.
OUTDATED = re.compile(r"test_attention.*_qk_matmul_(bias|softcap)(?!.*_expanded)")
# These expect an int8 result to wrap, where the specification saturates it.
WRAPPING = re.compile(r"test_qlinearmatmul_.D_int8")


@dataclass
class Outcome:
    name: str
    op: str
    verdict: str
    detail: str = ""
    fixed_input: bool = False


def read_tensor(path):
    return numpy_helper.to_array(onnx.load_tensor(path))


def is_plain(port):
    """Whether it is a tensor of one of the 13 dtypes."""
    return port.type.tensor_type.elem_type in {*range(1, 8), *range(9, 14), 16}


def difference(name, got, want, tolerance):
    if got.dtype.kind == "V":
        got = got.view(want.dtype)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype}{list(got.shape)} for {want.dtype}{list(want.shape)}"
    if RANDOM.match(name):
        return None
    if want.dtype.kind in "biu":
        close = got == want
    else:
        # As in ONNX's own runner.
        rtol = max(tolerance["rtol"], 2**-6 if want.dtype.name == "bfloat16" else 0)
        close = np.isclose(got.astype(float), want.astype(float), rtol, tolerance["atol"], True)
    return None if close.all() else f"{got[~close][:4]} for {want[~close][:4]}"


def judge_failure(process):
    """A refusal says what is not supported, and every error names its place in the model."""
    errors = [line for line in process.stderr.splitlines() if "error:" in line]
    clear = all(re.search(r"model\.onnx:.* (node|input|output) (for )?'", e) for e in errors)
    orderly = process.returncode == 1 and errors and clear and "not supported" in process.stderr
    return (REFUSED if orderly else CRASHED), process.stderr


def saturated_product(a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero):
    total = (a.astype(int) - a_zero) @ (b.astype(int) - b_zero)
    steps = np.rint(total * a_scale.astype(float) * b_scale / y_scale) + y_zero
    return np.clip(steps, -128, 127).astype(np.int8)


def expected_outputs(folder, graph, data_set):
    if WRAPPING.match(folder.name):
        return [saturated_product(*map(read_tensor, sorted(data_set.glob("input_*.pb"))))]
    if not OUTDATED.match(folder.name):
        return [read_tensor(data_set / f"output_{i}.pb") for i in range(len(graph.output))]
    feed = {p.name: read_tensor(data_set / f"input_{i}.pb") for i, p in enumerate(graph.input)}
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, feed)


def run_data_set(command, folder, graph, data_set, scratch):
    arguments = []
    if all(map(is_plain, graph.input)):
        for number, port in enumerate(graph.input):
            np.save(scratch / f"{number}.npy", read_tensor(data_set / f"input_{number}.pb"))
            arguments.append(f"{port.name}={scratch}/{number}.npy")
    process = command("run", *arguments, "-o", scratch / "out", "--threads", "1")
    if process.returncode != 0:
        return judge_failure(process)
    tolerance = {"rtol": 1e-3, "atol": 1e-7}
    if (folder / "data.json").exists():
        tolerance |= json.loads((folder / "data.json").read_text())
    for port, want in zip(graph.output, expected_outputs(folder, graph, data_set)):
        got = np.load(scratch / "out" / f"{re.sub('[^A-Za-z0-9]', '_', port.name)}.npy")
        if fault := difference(folder.name, got, want, tolerance):
            return WRONG, f"{port.name}: {fault}"
    return PASSED, ""


def run_test(binary, flags, folder):
    def command(verb, *arguments):
        words = [binary, verb, folder / "model.onnx", *arguments, *(flags if verb == "run" else [])]
        return subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=600)

    graph = onnx.load(folder / "model.onnx").graph
    op = graph.node[0].op_type if len(graph.node) == 1 else "(several nodes)"
    outcome = Outcome(folder.name, "(expanded functions)" if "_expanded" in folder.name else op, "")
    for data_set in sorted(folder.glob("test_data_set_*")):
        with tempfile.TemporaryDirectory() as scratch:
            outcome.verdict, outcome.detail = run_data_set(
                command, folder, graph, data_set, Path(scratch)
            )
        if outcome.verdict != PASSED:
            return outcome
    # These tests need only scalars and vectors at compile time, which saves most of the processes.
    if any(len(port.type.tensor_type.shape.dim) < 2 for port in graph.input):
        outcome.fixed_input = "--set" in command("check").stderr
    return outcome


def run_all(binary, patterns=("*",), flags=()):
    folders = [
        folder
        for folder in sorted(DATA.iterdir())
        if any(fnmatch.fnmatch(folder.name, pattern) for pattern in patterns)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(lambda folder: run_test(binary, flags, folder), folders))


def reason_for(outcome):
    if found := re.findall(r"\(([\w.]+), opset \d+\): this op is not", outcome.detail):
        return "op" if found == [outcome.op] else ", ".join(sorted(set(found)))
    reasons = {
        "element type": "element type",
        "as inputs": "sequence or optional",
        "as an output": "sequence or optional",
        "i8 result": "i8 result",
        "output_shape": "output shape",
        "inverse transform": "inverse",
        "fractional extent": "fractional extent with aligned corners",
        "opset 8 is": "opset 8",
        "default domain": "domain",
        "opsets": "opset",
    }
    return next((why for text, why in reasons.items() if text in outcome.detail), "other")


def table(outcomes):
    def counts(group):
        verdicts = collections.Counter(outcome.verdict for outcome in group)
        fixed = sum(outcome.fixed_input for outcome in group)
        return len(group), verdicts[PASSED], fixed, verdicts[REFUSED]

    total, passed, fixed, refused = counts(outcomes)
    random = sum(bool(RANDOM.match(o.name)) and o.verdict == PASSED for o in outcomes)
    outdated = sum(bool(OUTDATED.match(o.name)) and o.verdict == PASSED for o in outcomes)
    summary = (
        f"Of the {total:,} node tests in the `onnx` {onnx.__version__} package, **{passed:,} "
        f"pass**, {refused} are refused with a message, and {total - passed - refused} give a "
        f"wrong answer or crash. Among those that pass, {fixed} need an input "
        f"[fixed](onnx.md#values-needed-at-compile-time) at compile time, and {random} expect "
        "particular random draws, so only their shapes and dtypes are compared. "
        f"{outdated} of `Attention` are compared with ONNX Runtime instead, since they expect an "
        "[order that ONNX has corrected](onnx.md#where-results-can-differ)."
    )
    lines = [
        "# ONNX node tests",
        "",
        "<!-- Generated by `python tests/frontend/onnx/node_suite.py`. -->",
        "",
        textwrap.fill(summary, 100, break_on_hyphens=False, break_long_words=False),
        "",
        "| Op | Tests | Pass | With a fixed input | Refused | Not supported |",
        "| --- | ---: | ---: | ---: | ---: | --- |",
    ]
    for op in sorted({outcome.op for outcome in outcomes}):
        group = [outcome for outcome in outcomes if outcome.op == op]
        reasons = sorted({reason_for(o) for o in group if o.verdict == REFUSED})
        cells = [op, *(str(count or "") for count in counts(group)), "; ".join(reasons)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def main(patterns):
    binary = os.environ.get("OPGRAPH", ROOT / "build/opgraph")
    outcomes = run_all(binary, patterns or ["*"], os.environ.get("OPGRAPH_FLAGS", "").split())
    faults = [outcome for outcome in outcomes if outcome.verdict in (WRONG, CRASHED)]
    for outcome in faults:
        print(f"{outcome.name} {outcome.verdict}: {outcome.detail[:600]}")
    print(dict(collections.Counter(outcome.verdict for outcome in outcomes)))
    if not patterns:
        TABLE.write_text(table(outcomes))
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
