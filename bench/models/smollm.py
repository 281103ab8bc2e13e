"""SmolLM2 in the form that each contestant reads."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS, GROUPS, HEAD, VOCABULARY = 30, 3, 64, 49152

GGUF_NAMES = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "q_proj": "attn_q",
    "k_proj": "attn_k",
    "v_proj": "attn_v",
    "o_proj": "attn_output",
    "gate_proj": "ffn_gate",
    "up_proj": "ffn_up",
    "down_proj": "ffn_down",
}


def original() -> Path:
    from huggingface_hub import hf_hub_download

    for name in (
        "config.json",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
    ):
        hf_hub_download(REPOSITORY, name)
    return Path(hf_hub_download(REPOSITORY, "model.safetensors")).parent


def export_for_genai(path: Path) -> None:
    """As onnxruntime-genai's builder writes it for a CPU, with 4-bit weights."""
    import onnx

    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4"]
        command += ["-e", "cpu", "-i", str(original()), "-o", folder, "-c", folder]
        subprocess.run(command, check=True, capture_output=True)
        onnx.save(onnx.load(Path(folder) / "model.onnx"), path)


def export_as_gguf(path: Path) -> None:
    """Q4_0 with an 8-bit embedding, as llama-quantize leaves this model. It has no tokeniser."""
    import gguf
    from safetensors.torch import load_file

    config = json.loads((original() / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(LAYERS)
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(GROUPS)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")
    for name, tensor in load_file(original() / "model.safetensors").items():
        x, parts = tensor.float().numpy(), name.split(".")
        layer = f"blk.{parts[2]}." if parts[1] == "layers" else ""
        if parts[-2] in ("q_proj", "k_proj"):  # llama.cpp rotates neighbours, and not halves
            x = x.reshape(-1, 2, HEAD // 2, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
        kind = gguf.GGMLQuantizationType["F32" if x.ndim == 1 else "Q4_0" if layer else "Q8_0"]
        rounded = gguf.quants.quantize(np.ascontiguousarray(x), kind)
        writer.add_tensor(f"{layer}{GGUF_NAMES[parts[-2]]}.weight", rounded, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
