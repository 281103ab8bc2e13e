"""Models with control flow, trees or post-processing, as shipped, against ONNX Runtime."""

from __future__ import annotations

import itertools
import time
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np

from ..harness.arrays import noise
from ..harness.ours import build, load
from ..harness.race import Arena
from ..harness.records import OURS, Case, Options, Table, microseconds
from ..models.fetch import model_path
from ..models.fit import samples
from .models import PEER, open_session

Feed = dict[str, np.ndarray]


def audio_chunk(batch: int) -> Feed:
    return {"input": noise(batch, 576) / 10, "state": noise(2, batch, 128), "sr": np.array(16000)}


def audio_chunks(count: int) -> Feed:
    return {"input": noise(count, 576) / 10, "h": noise(1, 1, 128), "c": noise(1, 1, 128)}


def rows(count: int) -> Feed:
    return {"X": samples(count, seed=1)[0]}


def phonemes(count: int) -> Feed:
    ids, no_noise = np.arange(count)[None] * 7 % 50 + 10, np.array([0, 1, 0], np.float32)
    return {"input": ids, "input_lengths": np.array([count]), "scales": no_noise}


def tokens(count: int) -> Feed:
    ids = np.arange(count)[None] * 7 % 50 + 43
    return {"input_ids": ids, "style": noise(1, 256) / 10, "speed": np.ones(1, np.float32)}


def spectrogram(frames: int) -> Feed:
    return {"input_features": noise(1, 80, frames)}


def next_token(past: int) -> Feed:
    feed = {"input_ids": np.array([[400]]), "encoder_hidden_states": noise(1, 1500, 384)}
    for layer, part in itertools.product(range(4), ("key", "value")):
        feed[f"past_key_values.{layer}.decoder.{part}"] = noise(1, 6, past, 64)
        feed[f"past_key_values.{layer}.encoder.{part}"] = noise(1, 6, 1500, 64)
    return feed | {"use_cache_branch": np.array([True])}


@dataclass
class Shipped:
    source: str
    feed: Callable[[int], Feed]
    sizes: tuple[int, ...]
    tolerance: float = 1e-4
    # Rounding changes its waveform, even between ONNX Runtime's own levels of optimisation.
    is_chaotic: bool = False


MODELS = {
    "silero_vad": Shipped("`silero-vad` 6.3", audio_chunk, (1,)),
    "silero_vad_16k_op15": Shipped("`silero-vad` 6.3", audio_chunk, (1,)),
    "silero_vad_16k_sequence": Shipped("`silero-vad` 6.3", audio_chunks, (100,)),
    "lstm": Shipped("PyTorch, 2 layers of 256", lambda n: {"x": noise(n, 1, 80)}, (100,)),
    "forest": Shipped("scikit-learn, 100 full trees", rows, (1, 10000)),
    "boosting": Shipped("scikit-learn, 300 trees", rows, (1, 10000)),
    "xgboost": Shipped("XGBoost, 100 trees", rows, (1, 10000)),
    "lightgbm": Shipped("LightGBM, 100 trees", rows, (1, 10000)),
    "svm": Shipped("scikit-learn", rows, (1, 1000)),
    "logistic": Shipped("scikit-learn", rows, (1, 10000)),
    "ssdlite": Shipped("torchvision", lambda n: {"images": noise(1, 3, n, n)}, (320,), 1e-3),
    "whisper_encoder": Shipped("`Xenova/whisper-tiny`", spectrogram, (3000,), 1e-3),
    "whisper_decoder": Shipped("The same, merged by Optimum", next_token, (32,), 1e-3),
    "piper": Shipped("`rhasspy/piper-voices`", phonemes, (40,), 1e-3),
    "kokoro": Shipped("`onnx-community/Kokoro-82M-v1.0-ONNX`", tokens, (20,), is_chaotic=True),
}


def make_inputs(case: Case) -> list[Feed]:
    return [MODELS[case.name].feed(int(case.size))]


def ours(case: Case, inputs: list[Feed], options: Options) -> Callable[[], Any]:
    graph = load(options, case.details["library"])
    values = [inputs[0][port.name] for port in graph.inputs]
    if MODELS[case.name].feed is rows:  # rounding decides the label of a tie
        return lambda: graph(*values)[1]
    if MODELS[case.name].is_chaotic:
        return lambda: np.array(graph(*values).shape)
    if MODELS[case.name].feed is next_token:  # the other outputs are its cache, and some are empty
        return lambda: graph(*values)[0]
    return lambda: graph(*values)


def theirs(case: Case, inputs: list[Feed], options: Options) -> Callable[[], Any]:
    session = open_session(model_path(case.name), options.threads)
    names = [port.name for port in session.get_outputs()]
    if MODELS[case.name].feed is rows:
        return lambda: session.run(names, inputs[0])[1]
    if MODELS[case.name].is_chaotic:
        return lambda: np.array(session.run(names, inputs[0])[0].shape)
    if MODELS[case.name].feed is next_token:
        return lambda: session.run(names, inputs[0])[0]
    return lambda: session.run(names, inputs[0])


def run(options: Options) -> list[Table]:
    table = Table(
        "Models as shipped",
        ["Model", "Source", "Build (s)", "Library (MB)", "Size", "Error"]
        + ["opgraph (µs)", "ONNX Runtime (µs)", "Ratio"],
        [],
        ["Both are called through their Python modules, and allocate their outputs."],
        data=[],
    )
    for name in filter(options.wants, MODELS):
        model, path, start = MODELS[name], model_path(name), time.perf_counter()
        library = build(options, path)
        facts = [f"{time.perf_counter() - start:.1f}", f"{library.stat().st_size / 1e6:.2f}"]
        for size in model.sizes:
            details = {"library": library}
            case = Case(name, size, f"{__name__}:make_inputs", model.tolerance, details=details)
            with Arena(options) as arena:
                row = arena.race(case, {OURS: f"{__name__}:ours", PEER: f"{__name__}:theirs"})
            table.data.append(row)
            table.errors += [f"{name} at {size}: {error}" for error in row.errors]
            if ratio := row.ratio():
                times = [microseconds(row.seconds(contestant)) for contestant in (OURS, PEER)]
                error = "length only" if model.is_chaotic else f"{row.error:.0e}"
                figures = [str(size), error, *times, f"{ratio:.2f}"]
                table.cells.append([name, model.source, *facts, *figures])
    return [table] if table.data else []
