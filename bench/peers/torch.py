"""PyTorch, eager and compiled. Each kernel uses PyTorch's own fused op where there is one."""

from __future__ import annotations

from functools import partial
from types import SimpleNamespace
from typing import Any, Callable

import numpy as np
import torch
import torch.nn.functional as F

from ..harness.records import Case, Options
from ..harness.worker import fastest
from . import formulas


def rotary(x: Any, c: Any, s: Any) -> Any:
    a, b = x[..., :64], x[..., 64:]
    return torch.cat([a * c - b * s, b * c + a * s], -1)


def image_to_planes(x: Any, mean: Any, scale: Any) -> Any:
    return ((x.float() / 255 - mean) * scale).permute(2, 0, 1).contiguous()


def heat(u: Any) -> Any:
    return formulas.heat(u, F.pad(u[None], (1, 1, 1, 1), "replicate")[0])


def sample_texture(uv: Any, texture: Any) -> Any:
    def rows(x: Any, i: Any, offsets: tuple[int, ...]) -> list[Any]:
        i = i.int()
        return [x.index_select(0, i + offset) for offset in offsets]

    return formulas.sample_texture(
        SimpleNamespace(floor=torch.floor, rows=rows), uv, texture.view(-1, 3)
    )


def grid_sample(uv: Any, texture: Any) -> Any:
    grid = (uv * (2 / 255) - 1)[None, None]
    planes = F.grid_sample(texture.permute(2, 0, 1)[None], grid, align_corners=True)
    return planes[0, :, 0].t().contiguous()


def histogram(x: Any) -> Any:
    bins = ((x + 4) * 32).clamp(0, 255).long()
    ones = torch.ones((), dtype=torch.int32, device=x.device).expand(bins.shape)
    return ones.new_zeros(256).scatter_add_(0, bins, ones)


def definitions(case: Case, device: str = "cpu") -> list[Callable[..., Any]]:
    """The ways of writing a kernel, of which the fastest is raced."""
    size = int(case.size)
    kernels: dict[str, Any] = {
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
        "fir": [
            lambda x, taps: F.conv1d(x[None], taps[None, None])[0],
            lambda x, taps: formulas.fir(x, taps, size),
        ],
        "fm_demodulate": partial(formulas.fm_demodulate, torch),
        "heat": heat,
        "gravity": [partial(f, torch) for f in (formulas.gravity, formulas.gravity_by_planes)],
        "collide": formulas.collide,
        "composite": lambda a, b: formulas.composite(a.float(), b.float()).to(torch.uint8),
        "sample_texture": [sample_texture, grid_sample],
        "histogram": [histogram, lambda x: torch.histc(x, 256, -4, 4).int()],
        "nearest_centre": [formulas.nearest_centre, formulas.nearest_centre_by_product],
        "moments": partial(formulas.moments, torch),
    }
    ways = kernels[case.name]
    return ways if isinstance(ways, list) else [ways]


def tensor(x: np.ndarray) -> Any:
    if x.dtype.name == "bfloat16":
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def configure(options: Options) -> None:
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)


def eager(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    configure(options)
    return fastest(partial(way, *map(tensor, inputs)) for way in definitions(case))


def compiled(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    configure(options)
    if not pick_vec_isa():
        raise RuntimeError("Inductor found no vector instructions, and would emit scalar code")
    torch.compiler.reset()  # or this size would be checked for after the earlier ones
    functions = (torch.compile(way, dynamic=False, fullgraph=True) for way in definitions(case))
    return fastest(partial(function, *map(tensor, inputs)) for function in functions)
