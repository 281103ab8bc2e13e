"""The suite of whole ONNX models, against ONNX Runtime and OpenVINO."""

from __future__ import annotations

import math
import statistics
import time
from pathlib import Path
from typing import Any, Callable

import numpy as np

from ..harness.ours import bind, build
from ..harness.race import Arena
from ..harness.records import OURS, Case, Options, Row, Table, race_table
from ..models.fetch import model_path

PEER = "onnxruntime"
FACTORIES = {
    OURS: f"{__name__}:ours",
    PEER: f"{__name__}:theirs",
    "openvino": "bench.peers.openvino:model",
}

# The values of each model's named sizes: the batch, and then a length or an image's.
SIZES: dict[str, list[tuple[int, ...]]] = {
    "minilm": [(1, 16), (1, 128), (8, 128)],
    "distilgpt2": [(1, 1), (1, 16), (1, 128), (4, 128)],
    "resnet18": [(1,), (8,)],
    "resnet50": [(1,), (8,)],
    "mobilenetv2": [(1,), (8,)],
    "yolov8n": [(1, 320, 320), (1, 640, 640)],
    "ppocr_detection": [(1, 320, 320), (1, 640, 640)],
}
# On noise its probabilities are all near 0, where the peers' sigmoids are rough.
TOLERANCES = {"ppocr_detection": 0.05}
# The last extent of the output, by how the name begins, unless it is ImageNet's classes.
OUTPUT_WIDTHS = {"minilm": 384, "distilbert": 768, "distilgpt2": 50257}


def make_inputs(case: Case) -> list[np.ndarray]:
    rng, sizes = np.random.default_rng(0), case.details["sizes"]
    if len(sizes) != 2:
        return [rng.standard_normal((sizes[0], 3, *(sizes[1:] or (224, 224))), np.float32)]
    ids = rng.integers(1000, 30000, sizes)
    return [ids, np.ones_like(ids), np.zeros_like(ids)] if "minilm" in case.name else [ids]


def make_output(case: Case) -> np.ndarray:
    batch, *sides = case.details["sizes"]
    if case.name == "yolov8n":
        return np.empty((batch, 22, sum(math.prod(sides) // n**2 for n in (8, 16, 32))), np.float32)
    if case.name == "ppocr_detection":
        return np.empty((batch, 1, *sides), np.float32)
    width = OUTPUT_WIDTHS.get(case.name.split("_")[0], 1000)
    return np.empty((*case.details["sizes"], width), np.float32)


def ours(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    output = make_output(case)
    library, sizes = case.details["library"], case.details["sizes"]
    call = bind(library, case.name, sizes, [*inputs, output], options.threads)
    return lambda: call() or output


def open_session(path: Path, threads: int) -> Any:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])


def theirs(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    session, y = open_session(case.details["model"], options.threads), make_output(case)
    binding = session.io_binding()
    for port, x in zip(session.get_inputs(), inputs):
        binding.bind_cpu_input(port.name, x)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    return lambda: session.run_with_iobinding(binding) or y


def start_up(contestant: str, case: Case, options: Options) -> tuple[float, float]:
    """In a new process: the seconds to load the model, and to load it and have one answer."""
    if contestant == PEER:
        import onnxruntime  # noqa: F401 (importing is not counted)
    inputs = make_inputs(case)
    start = time.perf_counter()
    call = (ours if contestant == OURS else theirs)(case, inputs, options)
    loaded = time.perf_counter()
    call()
    return loaded - start, time.perf_counter() - start


def start_up_row(case: Case, compiling: list[float], options: Options, table: Table) -> None:
    times: dict[str, list[tuple[float, float]]] = {OURS: [], PEER: []}
    for _ in range(options.rounds):
        for name, samples in times.items():
            with Arena(options) as arena:
                samples.append(arena.apply(name, f"{__name__}:start_up", name, case, options))
    first = {name: statistics.median(t[1] for t in samples) for name, samples in times.items()}
    opening, built = statistics.median(t[0] for t in times[PEER]), statistics.median(compiling)
    table.data[case.name] = {**times, "build": compiling}
    pairs = [
        (first[OURS], first[PEER], first[PEER] / first[OURS]),
        (built, opening, built / opening),
    ]
    cells = [
        cell for a, b, r in pairs for cell in (f"{a * 1e3:,.0f}", f"{b * 1e3:,.0f}", f"{r:.1f}")
    ]
    table.cells.append([case.name, str(case.size), *cells])


def timed_builds(options: Options, model: Path) -> tuple[Path, list[float]]:
    seconds = []
    for _ in range(min(options.rounds, 3)):
        start = time.perf_counter()
        library = build(options, model)
        seconds.append(time.perf_counter() - start)
    return library, seconds


def contestants(options: Options) -> dict[str, str]:
    return {name: f for name, f in FACTORIES.items() if name in (OURS, *options.peers)}


def cases_of(
    name: str, library: Path, sizes: list[tuple[int, ...]], tolerance: float = Case.tolerance
) -> list[Case]:
    files = {"model": model_path(name), "library": library}
    inputs = f"{__name__}:make_inputs"
    return [
        Case(name, "x".join(map(str, s)), inputs, tolerance, details={**files, "sizes": s})
        for s in sizes
    ]


def run(options: Options) -> list[Table]:
    factories = contestants(options)
    starting = Table(
        "Starting and compiling a model (ms)",
        ["Model", "Size", "First answer", "ONNX Runtime's", "Times sooner"]
        + ["Build", "ONNX Runtime's opening", "Times as long"],
        [],
        ["Files are in the page cache, and the time to import ONNX Runtime is not counted."],
        data={},
    )
    rows: list[Row] = []
    for name in filter(options.wants, SIZES):
        library, compiling = timed_builds(options, model_path(name))
        cases = cases_of(name, library, SIZES[name], TOLERANCES.get(name, Case.tolerance))
        with Arena(options) as arena:
            rows += [arena.race(case, factories) for case in cases]
        if PEER in factories and not options.libraries:
            start_up_row(cases[0], compiling, options, starting)
    return [table for table in (race_table("ONNX models", rows), starting) if table.cells]
