"""The suite of training steps, and of an option's Greeks, against torch.compile and jax.jit.

What is compared is the loss and then the first moments, which are a tenth of the gradients.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Callable

import numpy as np

from .. import GRAPHS
from ..harness.ours import bind, build
from ..harness.race import Arena
from ..harness.records import OURS, Case, Options, Table, race_table

Shape = tuple[int, ...]

# The size N, the shapes of the input and the target with 0 for N, and those of the weights.
NETWORKS: dict[str, tuple[int, Shape, Shape, list[Shape]]] = {
    "mlp": (128, (0, 784), (0, 10), [(784, 512), (512, 256), (256, 10)]),
    "convnet": (32, (0, 3, 32, 32), (0, 10), [(32, 3, 3, 3), (64, 32, 3, 3), (4096, 10)]),
    "block": (8, (0, 128, 256), (0, 128, 256), [(256, 768), (256, 256), (256, 1024), (1024, 256)]),
    "lstm": (50, (0, 32, 64), (32, 128), [(64, 512), (128, 512)]),
}
SIZES = {name: network[0] for name, network in NETWORKS.items()} | {"greeks": 1000000}
FACTORIES = {
    OURS: f"{__name__}:ours",
    "inductor": f"{__name__}:with_torch",
    "jax": f"{__name__}:with_jax",
}


def make_inputs(case: Case) -> list[np.ndarray]:
    rng, n = np.random.default_rng(0), int(case.size)
    if case.name == "greeks":
        ranges = [(80, 120), (80, 120), (0.5, 2), (0.01, 0.05), (0.1, 0.4)]
        return [rng.uniform(*bounds, n).astype(np.float32) for bounds in ranges]
    _, x, t, weights = NETWORKS[case.name]
    arrays = [rng.random([extent or n for extent in shape], np.float32) - 0.3 for shape in (x, t)]
    for shape in weights:
        arrays += [rng.standard_normal(shape, np.float32) / 20, *np.zeros((2, *shape), np.float32)]
    return arrays


def ours(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    is_greeks = case.name == "greeks"
    outputs = [np.empty_like(x) for x in inputs] if is_greeks else [np.empty((), np.float32)]
    library, sizes = case.details["library"], (int(case.size),)
    call = bind(library, case.name, sizes, inputs + outputs, options.threads)
    results = outputs if is_greeks else outputs + inputs[3::3]
    return lambda: call() or results


def loss_of(name: str, ops: Any, x: Any, t: Any, weights: Any) -> Any:
    if name == "block":
        a, b, c, d = weights
        heads = (ops.norm(x) @ a).reshape(-1, 128, 3, 4, 64)
        h = x + ops.attend(*(heads[:, :, i] for i in range(3))).reshape(x.shape) @ b
        return ((h + ops.gelu(ops.norm(h) @ c) @ d - t) ** 2).mean()
    if name == "lstm":
        return ((ops.lstm(x, *weights) - t) ** 2).mean()
    a, b, c = weights
    if name == "mlp":
        h = ops.relu(ops.relu(x @ a) @ b)
    else:
        h = ops.layer(ops.layer(x, a), b).reshape(len(x), -1)
    return -(t * ops.log_softmax(h @ c)).sum() / len(t)


def adam(ops: Any, w: Any, m: Any, v: Any, slope: Any) -> tuple[Any, Any, Any]:
    m, v = 0.9 * m + 0.1 * slope, 0.999 * v + 0.001 * slope * slope
    return w - 0.001 * m / (ops.sqrt(v) + 0.001), m, v


def price(ops: Any, spot: Any, strike: Any, years: Any, rate: Any, volatility: Any) -> Any:
    spread = volatility * ops.sqrt(years)
    d1 = (ops.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    near, far = (0.5 + 0.5 * ops.erf(d * 0.7071067811865476) for d in (d1, d1 - spread))
    return spot * near - strike * ops.exp(-rate * years) * far


def with_torch(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    """Its LSTM is the library's own op, which it does not compile."""
    import torch
    from torch.nn import functional

    def attend(*heads: Any) -> Any:
        q, k, v = (part.transpose(1, 2) for part in heads)
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)

    def lstm(x: Any, a: Any, b: Any) -> Any:
        zeros = torch.zeros(1, 32, 128)
        weights = [a.T.contiguous(), b.T.contiguous()]
        return torch.lstm(x, (zeros, zeros), weights, False, 1, 0.0, True, False, False)[1][0]

    ops = SimpleNamespace(
        **{name: getattr(torch, name) for name in ("sqrt", "log", "exp", "erf", "relu")},
        gelu=functional.gelu,
        log_softmax=lambda x: x.log_softmax(-1),
        norm=lambda x: functional.layer_norm(x, x.shape[-1:]),
        layer=lambda x, w: functional.max_pool2d(functional.conv2d(x, w, padding=1).relu(), 2),
        attend=attend,
        lstm=lstm,
    )
    torch.compiler.reset()
    x, t, *state = tensors = [torch.from_numpy(array) for array in inputs]
    if case.name == "greeks":
        priced, leaves = torch.compile(lambda: price(ops, *tensors)), [x, *state]
        ones = torch.ones_like(x)
        for leaf in leaves:
            leaf.requires_grad_()
        return lambda: [call := priced(), *torch.autograd.grad(call, leaves, ones)]

    def update(slopes: Any) -> None:
        for i, slope in enumerate(slopes):
            own = state[3 * i : 3 * i + 3]
            for old, new in zip(own, adam(ops, own[0], own[1], own[2], slope)):
                old.copy_(new)

    def forward() -> Any:
        return loss_of(case.name, ops, x, t, weights)

    weights = [w.detach().requires_grad_() for w in state[::3]]
    compiled = forward if case.name == "lstm" else torch.compile(forward)
    updater = torch.compile(update)

    def step() -> list[Any]:
        loss = compiled()
        updater(torch.autograd.grad(loss, weights))
        return [loss, *state[1::3]]

    return step


def with_jax(case: Case, inputs: list[np.ndarray], options: Options) -> Callable[[], Any]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def layer(x: Any, w: Any) -> Any:
        h = jax.nn.relu(jax.lax.conv(x, w, (1, 1), "SAME"))
        return jax.lax.reduce_window(h, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")

    def lstm(x: Any, a: Any, b: Any) -> Any:
        def trip(carried: Any, given: Any) -> Any:
            i, f, g, o = jnp.split(given + carried[0] @ b, 4, 1)
            cell = jax.nn.sigmoid(f) * carried[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (jax.nn.sigmoid(o) * jnp.tanh(cell), cell), None

        return jax.lax.scan(trip, (jnp.zeros((32, 128)),) * 2, x @ a)[0][0]

    ops = SimpleNamespace(
        **{name: getattr(jnp, name) for name in ("sqrt", "log", "exp")},
        erf=jax.lax.erf,
        relu=jax.nn.relu,
        gelu=lambda x: jax.nn.gelu(x, approximate=False),
        log_softmax=jax.nn.log_softmax,
        norm=lambda x: jax.nn.standardize(x, epsilon=1e-5),
        attend=lambda *heads: jax.nn.dot_product_attention(*heads, is_causal=True),
        layer=layer,
        lstm=lstm,
    )
    x, t, *state = map(jnp.array, inputs)

    def greeks(spot: Any, strike: Any, *others: Any) -> Any:
        call, pull = jax.vjp(lambda s, *rest: price(ops, s, strike, *rest), spot, *others)
        return [call, *pull(jnp.ones_like(call))]

    def step(x: Any, t: Any, old: Any) -> Any:
        loss, slopes = jax.value_and_grad(lambda w: loss_of(case.name, ops, x, t, w))(old[::3])
        groups = zip(old[::3], old[1::3], old[2::3], slopes)
        return loss, [new for group in groups for new in adam(ops, *group)]

    if case.name == "greeks":
        priced = jax.jit(greeks)
        return lambda: jax.block_until_ready(priced(x, t, *state))
    jitted = jax.jit(step, donate_argnums=2)

    def call() -> list[Any]:
        loss, state[:] = jax.block_until_ready(jitted(x, t, state))
        return [loss, *state[1::3]]

    return call


def run(options: Options) -> list[Table]:
    factories = {name: f for name, f in FACTORIES.items() if name in (OURS, *options.peers)}
    details = {"library": build(options, GRAPHS / "training.og")}
    with Arena(options) as arena:
        rows = [
            arena.race(
                Case(name, size, f"{__name__}:make_inputs", 2e-3, details=details), factories
            )
            for name, size in SIZES.items()
            if options.wants(name)
        ]
    return [race_table("Training steps", rows)] if rows else []
