"""The contestants of the generation suite.

Each opens a file, and returns a function of some tokens, how many came before them, and for how
many of the last ones it is to give logits.
"""

from __future__ import annotations

import ctypes
from pathlib import Path
from typing import Callable

import numpy as np

from ..harness.arrays import aligned
from ..harness.ours import load
from ..harness.records import Options
from ..models.smollm import GROUPS, HEAD, LAYERS, VOCABULARY
from ..suites.models import open_session

Decoder = Callable[[np.ndarray, int, int], np.ndarray]
BATCH = 128  # the most tokens in one call
PARTS = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]


def from_source(library: Path, capacity: int, options: Options) -> Decoder:
    graph = load(options, library)
    dtype = np.dtype(np.float16 if graph.name == "f16_cache" else np.float32)
    cache = aligned((LAYERS, GROUPS, 2, capacity, HEAD), dtype, np.zeros)
    return lambda tokens, used, wanted: graph(tokens, used, wanted, cache)[0]


def from_export(library: Path, capacity: int, options: Options) -> Decoder:
    graph, mask = load(options, library), np.ones((1, capacity), np.int64)
    caches = [aligned((1, GROUPS, capacity, HEAD), np.float16, np.zeros) for _ in PARTS]

    def decode(tokens: np.ndarray, used: int, wanted: int) -> np.ndarray:
        return graph(tokens[None], mask[:, : used + len(tokens)], *caches)[0][0, -wanted:]

    return decode


def onnxruntime(model: Path, capacity: int, options: Options) -> Decoder:
    """The past and the present share their buffers, as onnxruntime-genai has them."""
    session, mask = open_session(model, options.threads), np.ones((1, capacity), np.int64)
    binding, logits = session.io_binding(), np.empty((BATCH, VOCABULARY), np.float32)
    caches = [aligned((1, GROUPS, capacity, HEAD), logits.dtype, np.zeros) for _ in PARTS]
    for part, x in zip(PARTS, caches):
        binding.bind_input(f"past_key_values.{part}", "cpu", 0, x.dtype, x.shape, x.ctypes.data)
        binding.bind_output(f"present.{part}", "cpu", 0, x.dtype, x.shape, x.ctypes.data)

    def decode(tokens: np.ndarray, used: int, wanted: int, _: object = caches) -> np.ndarray:
        shape = (1, len(tokens), VOCABULARY)
        binding.bind_cpu_input("input_ids", tokens[None])
        binding.bind_cpu_input("attention_mask", mask[:, : used + len(tokens)])
        binding.bind_output("logits", "cpu", 0, logits.dtype, shape, logits.ctypes.data)
        session.run_with_iobinding(binding)
        return logits[len(tokens) - wanted : len(tokens)]

    return decode


def llama_cpp(model: Path, capacity: int, options: Options, flash: bool = False) -> Decoder:
    import llama_cpp as llama
    from llama_cpp._logger import set_verbose

    set_verbose(False)
    llama.llama_backend_init()
    weights = llama.llama_model_load_from_file(bytes(model), llama.llama_model_default_params())
    settings = llama.llama_context_default_params()
    settings.n_ctx, settings.n_batch, settings.n_ubatch = capacity, BATCH, BATCH
    settings.n_threads = settings.n_threads_batch = options.threads
    settings.flash_attn_type = int(flash)
    context, batch = (
        llama.llama_init_from_model(weights, settings),
        llama.llama_batch_init(BATCH, 0, 1),
    )

    def decode(tokens: np.ndarray, used: int, wanted: int) -> np.ndarray:
        llama.llama_memory_seq_rm(llama.llama_get_memory(context), 0, used, -1)
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens.tolist()):
            batch.token[i], batch.pos[i], batch.n_seq_id[i] = token, used + i, 1
            batch.seq_id[i][0], batch.logits[i] = 0, i >= len(tokens) - wanted
        if llama.llama_decode(context, batch) != 0:
            raise RuntimeError("llama_decode failed")
        logits = ctypes.cast(llama.llama_get_logits(context), ctypes.POINTER(ctypes.c_float))
        return np.ctypeslib.as_array(logits, (wanted, VOCABULARY))

    return decode


def llama_cpp_flash(model: Path, capacity: int, options: Options) -> Decoder:
    return llama_cpp(model, capacity, options, flash=True)
