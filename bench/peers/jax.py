"""JAX, and so XLA."""

from __future__ import annotations

import time
from functools import partial
from types import SimpleNamespace
from typing import Any, Callable

import jax
import jax.numpy as jnp
import numpy as np

from ..harness.records import Case, Options
from ..harness.worker import fastest
from ..suites import kernels
from . import formulas

jax.config.update("jax_enable_x64", True)
# Handing each call to another thread only adds to the time of one that is waited for.
jax.config.update("jax_cpu_enable_async_dispatch", False)

MATH = SimpleNamespace(
    **{name: getattr(jnp, name) for name in ("sqrt", "log", "exp", "floor", "atan2", "stack")},
    erf=jax.lax.erf,
    rows=lambda x, i, offsets: [x[i.astype(jnp.int32) + offset] for offset in offsets],
)


def add_layer_norm(x: Any, r: Any, w: Any, b: Any) -> Any:
    return jax.nn.standardize(x + r, axis=-1, epsilon=1e-5) * w + b


def rotary(x: Any, c: Any, s: Any) -> Any:
    a, b = x[..., :64], x[..., 64:]
    return jnp.concatenate([a * c - b * s, b * c + a * s], -1)


def normalize(x: Any, mean: Any, scale: Any) -> Any:
    return (x.astype(jnp.float32) / 255 - mean) * scale


def drop(x: Any, key: Any) -> Any:
    return jnp.where(jax.random.uniform(key, x.shape, jnp.float32) >= 0.1, x * (1 / 0.9), 0)


def composite(a: Any, b: Any) -> Any:
    return formulas.composite(a.astype(jnp.float32), b.astype(jnp.float32)).astype(jnp.uint8)


def histogram(x: Any) -> Any:
    bins = jnp.clip((x + 4) * 32, 0, 255).astype(jnp.int32)
    return jnp.zeros(256, jnp.int32).at[bins].add(1, mode="promise_in_bounds")


def definitions(case: Case) -> list[Callable[..., Any]]:
    """The ways of writing a kernel. A random one takes a key after its inputs."""
    named: dict[str, Any] = {
        "add4": formulas.add4,
        "bias_gelu": lambda x, bias: jax.nn.gelu(x + bias, approximate=False),
        "swiglu": lambda a, b: jax.nn.silu(a) * b,
        "mish_of": jax.nn.mish,
        "adam": partial(formulas.adam, MATH),
        "black_scholes": partial(formulas.black_scholes, MATH),
        "black_scholes64": partial(formulas.black_scholes, MATH),
        "normalize_u8": normalize,
        "row_softmax": jax.nn.softmax,
        "add_layer_norm": add_layer_norm,
        "column_sum": lambda x: (x * x).sum(0),
        "gaussian": lambda key: jax.random.normal(key, (int(case.size), 1024), jnp.float32),
        "drop": drop,
        "rotary": rotary,
        "transposed": jnp.transpose,
        "image_to_planes": lambda x, mean, scale: normalize(x, mean, scale).transpose(2, 0, 1),
        "swiglu_bf16": lambda a, b: jax.nn.silu(a) * b,
        "full_sum": jnp.sum,
        "product": jnp.matmul,
        "fir": [jnp.correlate, lambda x, taps: formulas.fir(x, taps, x.size)],
        "fm_demodulate": partial(formulas.fm_demodulate, MATH),
        "heat": lambda u: formulas.heat(u, jnp.pad(u, 1, "edge")),
        "gravity": [partial(f, MATH) for f in (formulas.gravity, formulas.gravity_by_planes)],
        "collide": formulas.collide,
        "composite": composite,
        "sample_texture": lambda uv, x: formulas.sample_texture(MATH, uv, x.reshape(-1, 3)),
        "histogram": histogram,
        "nearest_centre": [formulas.nearest_centre, formulas.nearest_centre_by_product],
        "moments": partial(formulas.moments, MATH),
    }
    ways = named[case.name]
    return ways if isinstance(ways, list) else [ways]


def waiting(function: Callable[..., Any], arguments: list[Any]) -> Callable[[], Any]:
    if not isinstance(function(*arguments), tuple):
        return lambda: function(*arguments).block_until_ready()

    def call() -> Any:
        outputs = function(*arguments)
        outputs[-1].block_until_ready()  # one execution makes them all
        return outputs

    return call


def compiled(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    device = jax.devices("gpu" if options.target.startswith("cuda") else "cpu")[0]
    arguments = jax.device_put([*inputs, *[jax.random.PRNGKey(0)] * case.random], device)
    return fastest(waiting(jax.jit(way), arguments) for way in definitions(case))


def compile_seconds(case: Case) -> float:
    """XLA's share alone: tracing and lowering are not counted."""
    jax.clear_caches()
    inputs = jax.device_put(kernels.inputs(case), jax.devices("cpu")[0])
    lowered = jax.jit(definitions(case)[0]).lower(*inputs)
    start = time.perf_counter()
    lowered.compile()
    return time.perf_counter() - start
