"""The chat example, on a narrow network of random weights, against the same network in NumPy."""

import shutil
import subprocess

import numpy as np
from harness import ROOT
from safetensors.numpy import save_file

LAYERS, HEADS, HEAD, INNER, WORDS = 30, 3, 64, 32, 100
WIDTH = HEADS * HEAD


def random_weights(rng):
    shapes = {"embed_tokens": (WORDS, WIDTH), "norm": (WIDTH,)}
    layer = {f"self_attn.{part}_proj": (WIDTH, WIDTH) for part in "qkvo"}
    layer |= {f"mlp.{part}_proj": (INNER, WIDTH) for part in ("gate", "up")}
    layer |= {"mlp.down_proj": (WIDTH, INNER)}
    layer |= {f"{part}_layernorm": (WIDTH,) for part in ("input", "post_attention")}
    shapes |= {f"layers.{i}.{name}": shape for i in range(LAYERS) for name, shape in layer.items()}
    # With larger matrices, so many layers would make every token alike.
    scales = {name: 0.04 if "proj" in name else 1 for name in shapes}
    return {
        f"model.{name}.weight": np.float32(rng.normal(0, scales[name], shape))
        for name, shape in shapes.items()
    }


def logits(weights, tokens):
    def weight(name):
        return weights[f"model.{name}.weight"]

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weight(name)

    def rotated(x):
        angles = np.arange(len(tokens))[:, None] / 1e5 ** (np.arange(0, HEAD, 2) / HEAD)
        turned = (x[..., : HEAD // 2] + 1j * x[..., HEAD // 2 :]) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], -1)

    x = np.float64(weight("embed_tokens")[tokens])
    for layer in (f"layers.{i}." for i in range(LAYERS)):
        h = norm(x, layer + "input_layernorm")
        q, k, v = (
            (h @ weight(f"{layer}self_attn.{part}_proj").T).reshape(-1, HEADS, HEAD).swapaxes(0, 1)
            for part in "qkv"
        )
        odds = np.tril(np.exp(rotated(q) @ rotated(k).mT / HEAD**0.5))
        seen = (odds / odds.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
        x = x + seen @ weight(layer + "self_attn.o_proj").T
        h = norm(x, layer + "post_attention_layernorm")
        gate, up = (h @ weight(f"{layer}mlp.{part}_proj").T for part in ("gate", "up"))
        x = x + gate / (1 + np.exp(-gate)) * up @ weight(layer + "mlp.down_proj").T
    return norm(x, "norm") @ weight("embed_tokens").T


def test_each_token_is_the_likeliest(opgraph, rng):
    folder, weights, prompt = opgraph.folder, random_weights(rng), [5, 71, 33, 9, 48]
    shutil.copytree(ROOT / "examples/chat", folder, dirs_exist_ok=True)
    save_file(weights, folder / "model.safetensors")
    opgraph("build", "smollm.og", "-o", "libsmollm.so")
    link = ["cc", "main.c", "-L.", "-lsmollm", "-Wl,-rpath,$ORIGIN", "-o", "chat"]
    subprocess.run(link, cwd=folder, check=True)
    typed = " ".join(map(str, prompt))
    printed = subprocess.check_output([folder / "chat", "0", "12"], input=typed, text=True)
    answer = list(map(int, printed.split()))
    assert len(answer) == 12 and len(set(answer)) > 3
    wanted = logits(weights, prompt + answer[:-1])[len(prompt) - 1 :]
    # The cache is in f16, so a near tie may go either way.
    assert np.all(wanted[np.arange(12), answer] > wanted.max(-1) - 0.01)
