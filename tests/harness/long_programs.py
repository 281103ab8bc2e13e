"""Random programs of 10 to 60 steps, which also have control flow, gradients and layers."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .builder import DERIVED, need
from .generator import STEPS, Generator
from .reference import OPS
from .values import NUMBERS

EXACT = 2**24  # f32 holds every whole number below this


class LongGenerator(Generator):
    def step_count(self):
        return self.random.randint(10, self.most_steps)

    def steps_taken(self, results):
        """Every statement counts, even a cast that only prepares an operand."""
        return sum(value.text is not None for value in self.values)

    def kinds(self):
        own = LongGenerator
        return STEPS + [own.loop, own.branch, own.gradient, own.quantised, own.conv, own.sort] * 4

    # Control flow. In a step's text, {me} is its own name.

    def body(self, x):
        """Text and meaning of a new state, from the old one and {1}, which has its type."""
        ops = [op for op in OPS.values() if op.arity == 2 and x.dtype in op.dtypes and not op.ulps]
        ops = [op for op in ops if np.asarray(op(x.array, x.array)).dtype == x.array.dtype]
        op = self.choice([op for op in ops if "prelu" not in op.template])
        text, move = "{me}", lambda s: s
        if x.rank and self.chance(0.4):
            axis = self.axis(x)
            text, move = self.choice(
                [
                    (f"flip({{me}}, {axis})", lambda s: np.flip(s, axis)),
                    (f"roll({{me}}, 1, {axis})", lambda s: np.roll(s, 1, axis)),
                ]
            )
        return op.template.format(text, "{1}"), lambda s, y: op(move(s), y)

    def loop(self, x):
        x = self.convert(x, NUMBERS)
        (text, advance), trips = self.body(x), self.choice([0, 1, 2, 3, 9, 12])
        operands = [x, self.input(x.dtype, x.shape, x.extents)]
        bound = self.integer(trips, operands)
        statement = self.choice(
            [
                f"for {{me}}_t in range({bound}) {{{{ {{me}} = {text} }}}}",
                f"{{me}}_t = zeros([], i64)\n  while {{me}}_t < cast({bound}, i64) {{{{\n"
                f"    {{me}} = {text}\n    {{me}}_t += 1\n  }}}}",
            ]
        )

        def meaning(state, y, *_):
            for _ in range(trips):
                state = advance(state, y)
            return state

        return self.step(f"{{0}}\n  {statement}", operands, meaning, x.extents)

    def branch(self, x):
        x = self.convert(x, NUMBERS)
        (first, then), (second, otherwise) = self.body(x), self.body(x)
        flags = self.convert(self.choice([v for v in self.values if not v.loose]), ["bool"])
        need(flags.certain)
        test = self.choice(["any", "all"])
        text = (
            f"{{0}}\n  if {test}({{2}}) {{{{ {{me}} = {first} }}}} else {{{{ {{me}} = {second} }}}}"
        )

        def meaning(x, y, flags):
            return (then if getattr(np, test)(flags) else otherwise)(x, y)

        return self.step(
            text, [x, self.input(x.dtype, x.shape, x.extents), flags], meaning, x.extents
        )

    # Sums of products, on numbers small enough for every order of adding to agree.

    def whole(self, x):
        x = self.convert(x, ["f32", "f64"])
        text = "where(abs({0}) <= 4, rint({0}), 1)"
        return self.step(text, [x], lambda x: np.where(abs(x) <= 4, np.rint(x), 1), x.extents)

    def weights(self, dtype, shape, extents, most=3):
        return self.input(dtype, shape, extents, self.rng.integers(-most, most + 1, shape))

    def gradient(self, x):
        x = self.whole(x)
        if x.rank == 2 and self.chance(0.6):
            need(96 * x.array.size < EXACT)
            n = self.choice([1, 3, 16, 33])
            need(x.shape[0] * n <= self.limit)
            w = self.weights(x.dtype, [x.shape[1], n], [x.extents[1], self.extent(n)])
            text = "grad(sum(square(relu({0} @ {1}))), {1})"
            return self.reduced(
                text, [x, w], lambda x, w: 2 * x.T @ np.maximum(x @ w, 0), w.extents
            )
        w = self.weights(x.dtype, x.shape[-1:], x.extents[-1:])
        need(100 * x.array.size < EXACT)
        leading = tuple(range(max(x.rank - 1, 0)))
        by, meaning = self.choice(
            [(0, lambda x, w: 2 * (x + w)), (1, lambda x, w: (2 * (x + w)).sum(leading))]
        )
        text = f"grad(sum(square({{0}} + {{1}})), {{{by}}})"
        return self.reduced(text, [x, w], meaning, (x, w)[by].extents)

    def quantised(self, x):
        need(x.rank > 1 and x.shape[-1] <= 256)
        x, n = self.convert(x, ["u8", "i8"]), self.choice([1, 5, 16, 40])
        need(x.array.size // max(x.shape[-1], 1) * n <= self.limit)
        w = self.weights("i8", [x.shape[-1], n], [x.extents[-1], n], 127)
        scale = self.input("f32", [n], [n], 2.0 ** self.rng.integers(-4, 2, n))
        zero = self.choice([0, 3, 100])

        def meaning(x, w, scale):
            return (x.astype("f4") - zero) / 2 @ (w * scale)

        text = f"(dequantize({{0}}, cast(0.5, f32), {zero}) @ dequantize({{1}}, {{2}}, axis=1))"
        return self.reduced(text, [x, w, scale], meaning, (*x.extents[:-1], n))

    def conv(self, x):
        need(x.rank in (3, 4) and all(x.shape) and type(x.extents[1]) is int)
        x, spatial = self.whole(x), tuple(range(2, x.rank))
        size, stride, padding = (self.choice(n) for n in ([1, 3, 3, 5], [1, 1, 2], [0, 1, 2]))
        need(min(x.shape[2:]) + 2 * padding >= size and x.array.size * size**2 <= 8 * self.limit)
        groups = self.choice([1, 1, x.shape[1]])
        filters = groups if groups > 1 else self.choice([1, 4, 16, 19])
        shape = [filters, x.shape[1] // groups, *[size] * len(spatial)]
        w = self.weights(x.dtype, shape, shape)

        def meaning(x, w):
            x = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * len(spatial))
            windows = sliding_window_view(x, w.shape[2:], spatial)
            windows = windows[(slice(None),) * 2 + (slice(None, None, stride),) * len(spatial)]
            at, taps = "hw"[: len(spatial)], "ij"[: len(spatial)]
            if groups > 1:
                return np.einsum(f"nc{at}{taps},c{taps}->nc{at}", windows, w[:, 0])
            return np.einsum(f"nc{at}{taps},mc{taps}->nm{at}", windows, w)

        text = f"conv({{0}}, {{1}}, stride={stride}, padding={padding}, groups={groups})"
        extents = [e if type(e) is int else DERIVED for e in x.extents[2:]]
        return self.reduced(text, [x, w], meaning, (x.extents[0], filters, *extents))

    def sort(self, x):
        axis, x = self.axis(x), self.convert(x, ["i8", "u16", "i32", "i64", "u64"])
        return self.step(f"sort({{0}}, {axis})", [x], lambda x: np.sort(x, axis), x.extents)


def generate_long(seed, most_steps=60):
    with np.errstate(all="ignore"):
        return LongGenerator(seed, most_steps).generate()
