"""PyTorch, eager and compiled. Each kernel uses PyTorch's own fused op where there is one."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

import numpy as np
import torch
import torch.nn.functional as F

from . import formulas
from .model import Case, Options


def rotary(x: Any, c: Any, s: Any) -> Any:
    a, b = x[..., :64], x[..., 64:]
    return torch.cat([a * c - b * s, b * c + a * s], -1)


def image_to_planes(x: Any, mean: Any, scale: Any) -> Any:
    return ((x.float() / 255 - mean) * scale).permute(2, 0, 1).contiguous()


def definition(case: Case, device: str = "cpu") -> Callable[..., Any]:
    size = int(case.size)
    kernels: dict[str, Callable[..., Any]] = {
        "add4": formulas.add4,
        "bias_gelu": lambda x, bias: F.gelu(x + bias),
        "swiglu": lambda a, b: F.silu(a) * b,
        "mish_of": lambda x: F.mish(x),
        "adam": lambda p, g, m, v: formulas.adam(torch, p, g, m, v),
        "black_scholes": lambda s, k, t: formulas.black_scholes(torch, s, k, t),
        "black_scholes64": lambda s, k, t: formulas.black_scholes(torch, s, k, t),
        "normalize_u8": lambda x, mean, scale: (x.float() / 255 - mean) * scale,
        "row_softmax": lambda x: torch.softmax(x, -1),
        "add_layer_norm": lambda x, r, w, b: F.layer_norm(x + r, (1024,), w, b, 1e-5),
        "column_sum": lambda x: (x * x).sum(0),
        "gaussian": lambda: torch.randn(size, 1024, device=device),
        "drop": lambda x: F.dropout(x, 0.1),
        "rotary": rotary,
        "transposed": lambda x: x.t().contiguous(),
        "image_to_planes": image_to_planes,
        "swiglu_bf16": lambda a, b: F.silu(a) * b,
        "full_sum": lambda x: x.sum(),
        "product": torch.matmul,
    }
    return kernels[case.name]


def tensor(x: np.ndarray) -> Any:
    if x.dtype.name == "bfloat16":
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def configure(options: Options) -> None:
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)


def eager(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    configure(options)
    return partial(definition(case), *map(tensor, inputs))


def compiled(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    configure(options)
    if not pick_vec_isa():
        raise RuntimeError("Inductor found no vector instructions, and would emit scalar code")
    torch.compiler.reset()  # or this size would be checked for after the earlier ones
    function = torch.compile(definition(case), dynamic=False, fullgraph=True)
    return partial(function, *map(tensor, inputs))
