"""The suite of text generation: SmolLM2-135M in 4 bits, against ONNX Runtime and llama.cpp."""

from __future__ import annotations

import importlib
import re
import shutil
import statistics
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Callable

import numpy as np

from .. import GRAPHS, ROOT
from ..harness.ours import build
from ..harness.race import Arena
from ..harness.records import OURS, Case, Options, Row, Table
from ..harness.worker import Worker
from ..models.fetch import model_path
from ..models.smollm import export_as_gguf, original
from ..peers import decoders
from ..peers.decoders import BATCH, Decoder

EXPORT = "opgraph, from the export"
PASTS = {"Prompt of 128": 0, "Step after 256": 256, "Step after 2,048": 2048}
GROWTH = (256, 1024, 2048, 4096, 8191)
# Each rounds the weights its own way, so this catches only nonsense. The perplexities say more.
TOLERANCE = 0.6


@dataclass(frozen=True)
class Contestant:
    decoder: Callable[[Path, int, Options], Decoder]
    file: Path
    package: str  # whose import is not timed

    def open(self, capacity: int, options: Options) -> Decoder:
        return self.decoder(self.file, capacity, options)


def story() -> np.ndarray:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(original() / "tokenizer.json"))
    return np.array(tokenizer.encode((GRAPHS / "generation.txt").read_text()).ids)


def read(decode: Decoder, tokens: np.ndarray) -> None:
    for used in range(0, len(tokens), BATCH):
        decode(tokens[used : used + BATCH], used, 1)


def make_inputs(case: Case) -> list[np.ndarray]:
    return [np.resize(case.details["story"], int(case.size) + BATCH)]


def racer(name: str, case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    past, tokens = int(case.size), inputs[0]
    decode = case.details["contestants"][name].open(len(tokens), options)
    read(decode, tokens[:past])
    new = tokens[past : past + 1] if past else tokens
    return lambda: decode(new, past, len(new))


def __getattr__(name: str) -> Any:
    """A race names each contestant's factory, as "bench.suites.generation:for NAME"."""
    if not name.startswith("for "):
        raise AttributeError(name)
    return partial(racer, name.removeprefix("for "))


def resident_megabytes() -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024e-6


def start_up(contestant: Contestant, tokens: np.ndarray, options: Options) -> tuple[float, float]:
    """In a new process: the seconds to the first token, and the memory once all have been read."""
    importlib.import_module(contestant.package)
    before, start = resident_megabytes(), time.perf_counter()
    decode = contestant.open(2048, options)
    decode(tokens[:16], 0, 1).argmax()
    seconds = time.perf_counter() - start
    read(decode, tokens)
    return seconds, resident_megabytes() - before


def perplexity(contestant: Contestant, tokens: np.ndarray, options: Options) -> float:
    decode, losses = contestant.open(len(tokens), options), []
    for used in range(0, len(tokens) - 1, BATCH):
        given = tokens[:-1][used : used + BATCH]
        logits = decode(given, used, len(given)).astype(np.float64)
        right = logits[np.arange(len(given)), tokens[used + 1 : used + 1 + len(given)]]
        losses += list(np.log(np.exp(logits).sum(1)) - right)
    return float(np.exp(np.mean(losses)))


def greedy_agreement(contestant: Contestant, prompt: np.ndarray, options: Options) -> int:
    """How many of 100 tokens are the same as those of transformers, before any differs."""
    import torch
    from transformers import AutoModelForCausalLM

    decode, ours = contestant.open(len(prompt) + 100, options), list(prompt)
    for step in range(100):
        used = len(ours) - 1 if step else 0
        ours.append(decode(np.array(ours[used:]), used, 1).argmax())
    model = AutoModelForCausalLM.from_pretrained(original(), dtype=torch.float32)
    theirs = model.generate(
        torch.tensor(prompt[None]), do_sample=False, max_new_tokens=100, eos_token_id=-1
    )
    return int(np.cumprod(theirs[0].numpy() == ours)[len(prompt) :].sum())


def step_times(contestant: Contestant, tokens: np.ndarray, options: Options) -> list[float]:
    decode, worker, times = contestant.open(GROWTH[-1] + 1, options), Worker(), []
    read(decode, np.resize(tokens, GROWTH[-1]))
    for past in GROWTH:
        worker.call = partial(decode, tokens[:1], past, 1)
        times.append(worker.time(options.rounds * options.turn_seconds)[0])
    return times


def compiled(options: Options, graph: str, weights: str) -> Contestant:
    folder = options.scratch / f"{graph}_{weights}"
    folder.mkdir()
    for source in (GRAPHS / "generation.og", ROOT / "examples/chat/smollm.og"):
        shutil.copy(source, folder)
    (folder / "model.safetensors").symlink_to(original() / "model.safetensors")
    flags = ["--graph", graph, *(["--quantize", weights] if weights != "f32" else [])]
    library = build(replace(options, scratch=folder), folder / "generation.og", *flags)
    return Contestant(decoders.from_source, library, "numpy")


def choose_contestants(options: Options) -> dict[str, Contestant]:
    export = model_path("smollm_int4")
    library = build(options, export, "--state", "past_key_values.*=present.*", "--cache", "f16")
    found = {
        OURS: compiled(options, "f16_cache", "int4"),
        EXPORT: Contestant(decoders.from_export, library, "numpy"),
    }
    if "onnxruntime" in options.peers:
        found["ONNX Runtime"] = Contestant(decoders.onnxruntime, export, "onnxruntime")
    if "llama_cpp" in options.peers:
        gguf = options.scratch / "smollm.gguf"
        export_as_gguf(gguf)
        found["llama.cpp"] = Contestant(decoders.llama_cpp, gguf, "llama_cpp")
        found["llama.cpp, flash attention"] = Contestant(
            decoders.llama_cpp_flash, gguf, "llama_cpp"
        )
    return found


def speed_table(contestants: dict[str, Contestant], tokens: np.ndarray, options: Options) -> Table:
    rows: list[Row] = []
    details = {"contestants": contestants, "story": tokens}
    for name, past in PASTS.items():
        case = Case(name, past, f"{__name__}:make_inputs", TOLERANCE, details=details)
        with Arena(options) as arena:
            rows.append(arena.race(case, {c: f"{__name__}:for {c}" for c in contestants}))
    table = Table("Generating text (ms)", ["", *PASTS], [], data=rows)
    table.errors = [f"{row.name}: {error}" for row in rows for error in row.errors]
    if table.errors:
        return table
    table.cells = [[c, *(f"{row.seconds(c) * 1e3:.1f}" for row in rows)] for c in contestants]
    peers = [name for name in contestants if name not in (OURS, EXPORT)]
    for ours in (OURS, EXPORT) if peers else ():
        ratios = [min(map(row.seconds, peers)) / row.seconds(ours) for row in rows]
        table.cells.append([f"Ratio for {ours}", *(f"{ratio:.2f}" for ratio in ratios)])
    return table


def measure(function: str, contestant: Contestant, tokens: np.ndarray, options: Options) -> Any:
    with Arena(options) as arena:
        return arena.apply(OURS, f"{__name__}:{function}", contestant, tokens, options)


def cost_table(contestants: dict[str, Contestant], tokens: np.ndarray, options: Options) -> Table:
    table = Table(
        "Starting, memory and quality",
        ["", "First token (ms)", "Resident after 2,048 tokens (MB)", "Perplexity"],
        [],
    )
    wider = {f"opgraph, {w}": compiled(options, "f32_cache", w) for w in ("int8", "f32")}
    for name, c in (contestants | wider).items():
        runs = [measure("start_up", c, np.resize(tokens, n), options) for n in (16, 16, 2048)]
        first = statistics.median(seconds for seconds, _ in runs)
        loss = measure("perplexity", c, tokens, options)
        table.cells.append([name, f"{first * 1e3:.0f}", f"{runs[-1][1]:.0f}", f"{loss:.2f}"])
    same = measure("greedy_agreement", wider["opgraph, f32"], tokens[:24], options)
    remarks = table.notes if same == 100 else table.errors
    remarks.append(f"In f32, greedy decoding gives {same} of the 100 tokens of transformers.")
    return table


def run(options: Options) -> list[Table]:
    contestants, tokens = choose_contestants(options), story()
    tables = [speed_table(contestants, tokens, options)]
    if options.wants("costs"):
        tables.append(cost_table(contestants, tokens, options))
    if options.wants("growth"):
        times = measure("step_times", contestants[OURS], tokens, options)
        cells = [[OURS, *(f"{seconds * 1e3:.1f}" for seconds in times)]]
        tables.append(
            Table("A step after more tokens (ms)", ["", *(f"{n:,}" for n in GROWTH)], cells)
        )
    return tables
