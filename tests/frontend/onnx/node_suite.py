"""Runs the node tests of the installed onnx package through `opgraph run`.

    node_suite.py            runs them all, and rewrites docs/onnx-node-tests.md
    node_suite.py PATTERN... runs those whose names match, and says what happened

OPGRAPH names the compiler, and OPGRAPH_FLAGS adds options such as `--evaluate` or `-O0`.
OPGRAPH_ONNX_TESTS names a folder of stored tests to run in their place, such as
`backend/test/data/pytorch-converted` of onnx 1.21.
"""

import collections
import fnmatch
import os
import re
import subprocess
import sys
import tempfile
import textwrap
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.backend.test.case import node, test_case
from onnx.reference import ReferenceEvaluator

ROOT = Path(__file__).resolve().parents[3]
TABLE = ROOT / "docs/onnx-node-tests.md"

PASSED, REFUSED, WRONG, CRASHED = "passed", "refused", "wrong", "crashed"

# These expect NumPy's draws. With a ratio of 0, dropout draws nothing.
RANDOM = re.compile(r"test_bernoulli|test_training_dropout(?!_zero_ratio)")
# The first expect of log(sum(exp(x))) what only log1p gives, and ONNX's own evaluator fails them.
# The last counts what `ceil_mode` adds beyond the padding, which ONNX Runtime and PyTorch do not.
DISPUTED = re.compile(
    r"test_logsoftmax_small_log.*_expanded(_ver18)?$|test_averagepool_3d.*pad_is_1_ceil_mode_is_True"
)
# These expect the rounding errors of NumPy in f16 or f32, which exceed their own tolerance.
NOISY = re.compile(r"test_dft_inverse(_opset19)?$|test_attention_4d_causal_fp16_expanded")


@dataclass
class Outcome:
    name: str
    op: str
    verdict: str
    detail: str = ""
    fixed_input: bool = False
    is_plain: bool = True


def generated_tests():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return node.collect_testcases(None)


def stored_test(folder):
    def tensors(data_set, kind):
        return [onnx.load_tensor(path) for path in sorted(data_set.glob(f"{kind}_*.pb"))]

    data_sets = [(tensors(d, "input"), tensors(d, "output")) for d in folder.glob("test_data_*")]
    model = onnx.load(folder / "model.onnx")
    return test_case.TestCase(folder.name, "", None, None, model, data_sets, "", 1e-3, 1e-7)


def as_array(value):
    is_message = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value) if is_message else np.asarray(value)


def is_plain(port):
    """Whether it is a tensor of one of the 13 dtypes."""
    return port.type.tensor_type.elem_type in {*range(1, 8), *range(9, 14), 16}


def difference(test, got, want):
    if got.dtype.kind == "V":
        got = got.view(want.dtype)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype}{list(got.shape)} for {want.dtype}{list(want.shape)}"
    if RANDOM.match(test.name):
        return None
    if want.dtype.kind in "biu":
        close = got == want
    else:
        # As in ONNX's own runner.
        rtol = max(test.rtol, 2**-6 if want.dtype.name == "bfloat16" else 0)
        close = np.isclose(got.astype(float), want.astype(float), rtol, test.atol, True)
    return None if close.all() else f"{got[~close][:4]} for {want[~close][:4]}"


def judge_failure(process):
    """A refusal says what is not supported, and every error names its place in the model."""
    errors = [line for line in process.stderr.splitlines() if "error:" in line]
    clear = all(re.search(r"model\.onnx:.* (node|input|output) (for )?'", e) for e in errors)
    orderly = process.returncode == 1 and errors and clear and "not supported" in process.stderr
    return (REFUSED if orderly else CRASHED), process.stderr


def expected_outputs(test, inputs, outputs):
    if DISPUTED.match(test.name):
        feed = {port.name: value for port, value in zip(test.model.graph.input, inputs)}
        if "_expanded" in test.name:
            return ReferenceEvaluator(test.model).run(None, feed)
        return onnxruntime.InferenceSession(test.model.SerializeToString()).run(None, feed)
    if not NOISY.match(test.name):
        return outputs
    if "dft" in test.name:
        y = np.fft.ifft(inputs[0].astype("d").view("D")[..., 0], axis=1)
        return [np.stack([y.real, y.imag], -1).astype("f")]
    q, k, v = (x.astype("d") for x in inputs)
    weights = np.tril(np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3])))
    return [(weights / weights.sum(3, keepdims=True) @ v).astype("e")]


def run_data_set(command, test, inputs, outputs, scratch):
    graph, arguments = test.model.graph, []
    weights = {weight.name for weight in graph.initializer}
    ports = [port for port in graph.input if port.name not in weights]
    if all(map(is_plain, ports)):
        for number, (port, value) in enumerate(zip(ports, inputs)):
            np.save(scratch / f"{number}.npy", as_array(value))
            arguments.append(f"{port.name}={scratch}/{number}.npy")
    process = command("run", *arguments, "-o", scratch / "out", "--threads", "1")
    if process.returncode != 0:
        return judge_failure(process)
    for port, want in zip(graph.output, expected_outputs(test, inputs, outputs)):
        got = np.load(scratch / "out" / f"{re.sub('[^A-Za-z0-9]', '_', port.name)}.npy")
        if fault := difference(test, got, as_array(want)):
            return WRONG, f"{port.name}: {fault}"
    return PASSED, ""


def run_test(binary, flags, test, scratch):
    def command(verb, *arguments):
        words = [
            binary,
            verb,
            scratch / "model.onnx",
            *arguments,
            *(flags if verb == "run" else []),
        ]
        return subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=600)

    onnx.save(test.model, scratch / "model.onnx")
    graph = test.model.graph
    op = graph.node[0].op_type if len(graph.node) == 1 else "(several nodes)"
    outcome = Outcome(test.name, "(expanded functions)" if "_expanded" in test.name else op, "")
    outcome.is_plain = all(map(is_plain, [*graph.input, *graph.output]))
    for inputs, outputs in test.data_sets:
        outcome.verdict, outcome.detail = run_data_set(command, test, inputs, outputs, scratch)
        if outcome.verdict != PASSED:
            return outcome
    # These tests need only scalars and vectors at compile time, which saves most of the processes.
    if any(len(port.type.tensor_type.shape.dim) < 2 for port in graph.input):
        outcome.fixed_input = "--set" in command("check").stderr
    return outcome


def run_all(binary, patterns=("*",), flags=()):
    def run(test):
        with tempfile.TemporaryDirectory() as scratch:
            return run_test(binary, flags, test, Path(scratch))

    stored = os.environ.get("OPGRAPH_ONNX_TESTS")
    tests = map(stored_test, Path(stored).iterdir()) if stored else generated_tests()
    chosen = [t for t in tests if any(fnmatch.fnmatch(t.name, pattern) for pattern in patterns)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(run, sorted(chosen, key=lambda test: test.name)))


def reason_for(outcome):
    if found := re.findall(r"\(([\w.]+), opset \d+\): this op is not", outcome.detail):
        return "op" if found == [outcome.op] else ", ".join(sorted(set(found)))
    reasons = {
        "element type": "element type",
        "as inputs": "sequence or optional",
        "as an output": "sequence or optional",
        "strings": "strings",
        "opset 8 is": "opset 8",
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
    rejudged = sum(bool(DISPUTED.match(o.name) or NOISY.match(o.name)) for o in outcomes)
    plain = counts([outcome for outcome in outcomes if outcome.is_plain])
    summary = (
        f"Of the {plain[0]:,} node tests on plain tensors in the `onnx` {onnx.__version__} "
        f"package, **{plain[1]:,} pass** ({plain[1] / plain[0]:.1%}). The table also has the "
        f"{total - plain[0]} whose inputs or outputs are strings, sequences or small floats. In "
        f"all, {refused} are refused with a message, and {total - passed - refused} give a "
        f"wrong answer or crash. Among those that pass, {fixed} need an input "
        f"[fixed](onnx.md#values-needed-at-compile-time) at compile time, and {random} expect "
        "particular random draws, so only their shapes and dtypes are compared. "
        f"{rejudged} are compared with another implementation or with a result in `f64`, "
        "since what they expect is [in dispute](onnx.md#where-results-can-differ)."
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
    for outcome in outcomes:
        if outcome in faults or (patterns and outcome.is_plain and outcome.verdict == REFUSED):
            print(f"{outcome.name} {outcome.verdict}: {outcome.detail[:600]}")
    print(dict(collections.Counter(outcome.verdict for outcome in outcomes)))
    if not patterns:
        TABLE.write_text(table(outcomes))
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
