"""Seeded random programs.

A program grows one statement at a time, and NumPy computes each as it is added, so the generator
knows every shape and value. It uses that to keep most programs exact: a float sum is taken only of
values that add exactly in any order, or else of values that it first rounds until they do.
"""

import math
import re
from functools import partial

import numpy as np

from . import reference
from .builder import (
    DERIVED,
    EXTENTS,
    SMALL_LIMIT,
    Abandon,
    Builder,
    common_extents,
    extent_texts,
    join,
    need,
    replaced,
)
from .reference import OPS
from .values import ALL, FLOATS, INTEGERS, NUMBERS, Close, array, cast, dtype_name

# Many short rows of a fixed width, such as points or pixels, are written out by a schedule.
RECORD_SHARE, RECORD_WIDTHS = 0.25, [2, 2, 3, 3, 4, 4, 5, 6, 7, 9, 13, 16]

# Each is an index into an axis of extent n, at position i. K stands for a small number.
POSITIONS = [
    "i",
    "i - n",
    "i // K",
    "(i + K) % n",
    "(i - K) % n",
    "(i * K) % n",
    "K % (n - i)",
    "minimum(i + K, n - 1)",
    "maximum(n - K - i, 0)",
    "clip(2 * i - K, 0, n - 1)",
]


def _adds_exactly(value, limit):
    """Whether the finite elements are sixteenths, none larger than `limit`."""
    x = value.array.astype(np.float64)
    x = x[np.isfinite(x)]
    return value.certain and bool(((x * 16 % 1 == 0) & (np.abs(x) <= limit)).all())


class Generator(Builder):
    def step_count(self):
        steps = self.choice([1, 2, 3, 3, 4, 4, 5, 6, 8, 12])
        steps = 40 if self.chance(0.01) else steps
        return self.random.randint(1, self.most_steps) if self.most_steps else steps

    def steps_taken(self, results):
        return len(results)

    def kinds(self):
        return STEPS

    def generate(self):
        dtype = self.choice(ALL + ("f32",) * 8 + ("f64", "i32"))
        widths = self.random.choices(RECORD_WIDTHS, k=self.choice([1, 1, 2]))
        if self.chance(RECORD_SHARE):
            shape = [self.random.randint(1, min(self.limit // math.prod(widths) // 2, 40_000))]
        else:
            shape, widths = self.big_shape() if self.big else self.shape(), []
        latest = self.input(dtype, [*shape, *widths], [*map(self.extent, shape), *widths])
        results, steps, every = [], self.step_count(), self.kinds()
        # A program that keeps to a few kinds of step is likelier to combine them deeply.
        favourites = self.random.choices(every, k=self.choice([2, 3, 5, 100]))
        while self.steps_taken(results) < steps:
            x = latest if self.chance(0.7) else self.choice(self.values)
            kept, kinds = len(self.values), favourites if self.chance(0.8) else every
            try:
                result = self.choice(VIEWS if x.loose else kinds)(self, x)
                need(self.steps_taken([*results, result]) <= steps)
                results.append(latest := result)
            except Abandon:
                del self.values[kept:]
        self.finish(results)
        return self.program

    def finish(self, results):
        used = {operand for value in self.values for operand in value.operands}
        wanted = [v for v in results if self.chance(0.12 if v in used else 0.9) or v is results[-1]]
        wanted += [self.choice(self.values)] * self.chance(0.05)
        self.program.outputs = {f"y{i}": value for i, value in enumerate(wanted)}
        for x in [value for value in self.values if value.text is None]:
            same = [v for v in self.values if (v.dtype, v.extents) == (x.dtype, x.extents)]
            same = [v for v in same if v.text is not None and not v.loose]
            if same and self.chance(0.3):
                self.program.outputs[x.name] = self.choice(same)

    # Elementwise steps.

    def elementwise(self, x, math_share=0.25):
        wants_math = self.chance(math_share)
        ops = [op for op in OPS.values() if bool(op.ulps) == wants_math]
        op = self.choice([op for op in ops if x.dtype in op.dtypes or self.chance(0.1)] or ops)
        x = self.convert(x, op.dtypes)
        operands = [x, *(self.partner(x, x.dtype) for _ in range(op.arity - 1))]
        self.random.shuffle(operands)
        return self.apply(op, operands)

    def apply(self, op, operands):
        extents = common_extents(*operands)
        need(extents is not None)
        need(math.prod(np.broadcast_shapes(*(v.shape for v in operands))) <= self.limit)
        close = (lambda x, *_: op.close(x)) if op.ulps else None
        return self.step(op.template, operands, op, extents, close)

    def arithmetic(self, x):
        x = self.convert(x, NUMBERS)
        return self.apply(OPS[f"{{0}} {self.choice('+-*')} {{1}}"], [x, self.partner(x, x.dtype)])

    def with_literal(self, x):
        """These are the forms that a simplifier has rules for."""
        x = self.convert(x, NUMBERS)
        binary = [op for op in OPS.values() if op.arity == 2 and x.dtype in op.dtypes]
        op = self.choice([op for op in binary if not op.ulps and "prelu" not in op.template])
        numbers = [0, 1, 2, 3, 8] + [-1, -4] * (x.dtype[0] != "u")
        number = self.choice(numbers + [-0.0, 0.5, math.inf] * (x.dtype in FLOATS))
        k, side = array(number, x.dtype), self.choice([1, 1, -1])
        text = op.template.format(*["{0}", f"({number})"][::side])
        return self.step(text, [x], lambda x: op(*[x, k][::side]), x.extents)

    def recast(self, x):
        return self.convert(x, [dtype for dtype in ALL if dtype != x.dtype])

    def select(self, x):
        operands = [self.partner(x, "bool"), x, self.partner(x, x.dtype)]
        need(common_extents(*operands) is not None)
        need(math.prod(np.broadcast_shapes(*(v.shape for v in operands))) <= self.limit)
        return self.step("where({0}, {1}, {2})", operands, np.where, common_extents(*operands))

    # Creation.

    def fill(self, x):
        dtype = self.choice(ALL)
        source = self.input(self.choice(ALL), (), ())
        text, value = self.choice([("ones_like({0}", 1), ("zeros_like({0}", 0), ("", None)])

        def meaning(x, given):
            return np.broadcast_to(cast(given if value is None else value, dtype), x.shape)

        text = f"{text or 'full_like({0}, cast({1}, ' + dtype + ')'}, {dtype})"
        return self.step(text, [x, source], meaning, x.extents)

    def ramp(self, x):
        axis = self.axis(x)
        n, length, extents = x.shape[axis], f"{{0}}.shape[{axis}]", [x.extents[axis]]
        text, y, extents = self.choice(
            [
                (f"arange({length})", np.arange(n), extents),
                (f"arange({length}, 0, -2, i32)", np.arange(n, 0, -2, np.int32), [DERIVED]),
                (f"arange(0, {length}, 1, f32)", np.arange(n, dtype=np.float32), [DERIVED]),
                (f"linspace(0, {length} - 1, {length}, f64)", np.arange(n, dtype=float), extents),
                (f"eye({length}, 3)", np.eye(n, 3, dtype=np.float32), [*extents, 3]),
            ]
        )
        return self.step(text, [x], lambda _: y, extents)

    def counted(self, x):
        """A size that depends on data."""
        need(x.certain and x.array.size)
        text = "arange(sum(cast(cast({0}, bool), i64)))"
        return self.step(text, [x], lambda x: np.arange(cast(x, "bool").sum()), [DERIVED])

    def draw(self, x):
        shape, seed = f"[{join(extent_texts(x))}]", self.choice(["", "", ", seed=5"])
        dtype = self.choice(FLOATS)
        text = self.choice([f"rand({shape}, {dtype}", f"randn({shape}, {dtype}", ""])
        text, dtype = (text, dtype) if text else (f"randint(-3, 10, {shape}", "i64")
        return self.step(f"{text}{seed})", [x], None, x.extents, stand_in=self.data(dtype, x.shape))

    # Views and movement.

    def index(self, x):
        operands, texts, key, extents = [x], [], [], []
        for n, extent in zip(x.shape, x.extents):
            kind = self.choice(["all", "all", "slice", "slice", "slice", "pick"])
            if kind == "pick" and n > 0:
                key.append(self.random.randrange(-n, n))
                texts.append(self.integer(key[-1], operands))
            elif kind == "slice":
                ends = [None, None, None, self.random.randint(-n - 2, n + 2)]
                step = self.choice([None, None, None, -1, -1, 2, 2, 3, -2])
                parts = [self.choice([*ends, 1]), self.choice([*ends, -1]), step]
                before = len(operands)
                key.append(slice(*parts))
                texts.append(
                    ":".join("" if p is None else self.integer(p, operands) for p in parts)
                )
                extents.append(0 if type(extent) is int and len(operands) == before else DERIVED)
            else:
                key.append(slice(None))
                texts.append(":")
                extents.append(extent)
            if self.chance(0.08):
                key.append(None)
                texts.append("None")
                extents.append(1)
        text = f"{{0}}[{join(texts) or '...'}]"
        return self.step(text, operands, lambda x, *_: x[tuple(key)], extents)

    def transpose(self, x):
        need(x.rank > 1)
        order = self.random.sample(range(x.rank), x.rank)
        extents = [x.extents[axis] for axis in order]
        return self.step(f"transpose({{0}}, {order})", [x], lambda x: x.transpose(order), extents)

    def reshape(self, x):
        """Merges a run of axes, and splits it again some other way."""
        start = self.axis(x)
        end = self.random.randint(start + 1, x.rank)
        texts, count = extent_texts(x), math.prod(x.shape[start:end])
        extent = 0 if all(type(e) is int for e in x.extents[start:end]) else DERIVED
        merged = " * ".join(texts[start:end])
        factor = self.choice([k for k in (1, 2, 3, 4, 5, 8, 16, 17) if count % k == 0])
        rest = "-1" if x.array.size and self.chance(0.3) else f"{merged} // {factor}"
        extent = DERIVED if rest == "-1" and str in map(type, x.extents) else extent
        middle = [(rest, count // factor, extent), *[(factor, factor, factor)] * (factor > 1)]
        axes = list(zip(texts, x.shape, x.extents))
        axes[start:end] = middle[:: self.choice([1, -1])]
        texts, shape, extents = zip(*axes)
        return self.step(
            f"reshape({{0}}, [{join(texts)}])", [x], lambda x: x.reshape(shape), extents
        )

    def broadcast(self, x):
        axes = [(str(k), k, k) for k in self.random.choices([1, 2, 3, 9], k=self.choice([0, 1]))]
        for axis in zip(extent_texts(x), x.shape, x.extents):
            axes.append(("5", 5, 5) if axis[2] == 1 else axis)
        need(axes)
        texts, shape, extents = zip(*axes)
        text = f"broadcast_to({{0}}, [{join(texts)}])"
        return self.step(text, [x], lambda x: np.broadcast_to(x, shape), extents)

    def squeeze(self, x):
        if 1 in x.extents:
            axis = x.extents.index(1)
            extents = replaced(x.extents, axis)
            return self.step(f"squeeze({{0}}, {axis})", [x], lambda x: x.squeeze(axis), extents)
        axis = self.random.randint(0, x.rank)
        extents = (*x.extents[:axis], 1, *x.extents[axis:])
        return self.step(
            f"unsqueeze({{0}}, {axis})", [x], lambda x: np.expand_dims(x, axis), extents
        )

    def flip(self, x):
        axis = self.spelt(self.axis(x), x.rank)
        return self.step(f"flip({{0}}, {axis})", [x], lambda x: np.flip(x, axis), x.extents)

    def grown(self, x, changed):
        return [DERIVED if type(e) is str and grows else e for e, grows in zip(x.extents, changed)]

    def tile(self, x):
        need(x.rank > 0)
        counts = [self.choice([1, 1, 2, 3]) for _ in x.shape]
        extents = self.grown(x, [count > 1 for count in counts])
        return self.step(f"tile({{0}}, {counts})", [x], lambda x: np.tile(x, counts), extents)

    def pad(self, x):
        need(x.rank > 0)
        amounts = [self.random.choices([0, 0, 0, 1, 2, 9], k=2) for _ in x.shape]
        value = self.input(x.dtype, (), ())

        def meaning(x, value):
            y = np.full([n + sum(pair) for n, pair in zip(x.shape, amounts)], value)
            y[tuple(slice(pair[0], pair[0] + n) for n, pair in zip(x.shape, amounts))] = x
            return y

        extents = self.grown(x, map(any, amounts))
        return self.step(f"pad({{0}}, {amounts}, {{1}})", [x, value], meaning, extents)

    def extend(self, x):
        need(x.rank > 0 and x.array.size)
        amounts = [self.random.choices([0, 0, 1, 1, 2, 9], k=2) for _ in x.shape]
        need(math.prod(n + sum(pair) for n, pair in zip(x.shape, amounts)) <= self.limit)
        mode = self.choice(["edge", "wrap", "reflect", "symmetric"])
        text, extents = f'pad({{0}}, {amounts}, mode="{mode}")', self.grown(x, map(any, amounts))

        def meaning(x):
            sources = (np.pad(np.arange(n), pair, mode) for n, pair in zip(x.shape, amounts))
            return x[np.ix_(*sources)]

        return self.step(text, [x], meaning, extents)

    def window(self, x):
        axis, length = self.axis(x), self.choice([2, 3, 3, 5, 7])
        step, dilation = self.choice([1, 1, 2, 3]), self.choice([1, 1, 2])
        starts = np.arange(0, x.shape[axis] - (length - 1) * dilation, step)
        need(starts.size)
        taps = starts[:, None] + dilation * np.arange(length)
        return self.step(
            f"window({{0}}, {axis}, {length}, {step}, {dilation})",
            [x],
            lambda x: np.moveaxis(x.take(taps, axis), axis + 1, -1),
            [*self.grown(x, [i == axis for i in range(x.rank)]), length],
        )

    def concat(self, x):
        axis, parts = self.axis(x), [x]
        rest = replaced(x.shape, axis, 0)
        old = [v for v in self.values if v.rank == x.rank and replaced(v.shape, axis, 0) == rest]
        for _ in range(self.choice([1, 1, 2, 4])):
            if self.chance(0.6):
                parts.append(self.convert(self.choice([v for v in old if not v.loose]), [x.dtype]))
            else:
                parts.append(self.like(x, axis, self.choice(EXTENTS)))
        self.random.shuffle(parts)
        columns = [set(column) for column in zip(*(part.extents for part in parts))]
        extents = [column.pop() if len(column) == 1 else DERIVED for column in columns]
        extents[axis] = 0 if all(type(p.extents[axis]) is int for p in parts) else DERIVED
        text = f"concat([{join(f'{{{i}}}' for i in range(len(parts)))}], axis={axis})"
        return self.step(text, parts, lambda *parts: np.concatenate(parts, axis), extents)

    def stack(self, x):
        same = [v for v in self.values if (v.extents, v.shape) == (x.extents, x.shape)]
        same = [v for v in same if not v.loose]
        parts = [x] + [
            self.convert(self.choice(same), [x.dtype]) for _ in range(self.choice([1, 2]))
        ]
        axis = self.choice([x.rank, self.random.randint(0, x.rank)])
        text = f"stack([{join(f'{{{i}}}' for i in range(len(parts)))}], axis={axis})"
        extents = (*x.extents[:axis], len(parts), *x.extents[axis:])
        return self.step(text, parts, lambda *parts: np.stack(parts, axis), extents)

    def gather(self, x):
        axis = self.axis(x)
        n, shape = x.shape[axis], self.random.choices([1, 2, 3, 9, 17], k=self.choice([0, 1, 1, 2]))
        need(n > 0 and x.array.size // n * math.prod(shape) <= self.limit)
        data = self.rng.integers(-n, n, shape)
        indices = self.input(self.choice(["i32", "i64"]), shape, [*map(self.extent, shape)], data)
        text, extents = f"gather({{0}}, {{1}}, axis={axis})", indices.extents
        return self.step(
            text, [x, indices], partial(np.take, axis=axis), replaced(x.extents, axis, *extents)
        )

    def positions(self, x, axis):
        """Indices into one axis of x, made from positions along it."""
        n, k = x.shape[axis], self.choice([1, 1, 2, 3, 9, 40])
        formula = self.choice(POSITIONS).replace("K", str(k))
        y = eval(formula, vars(np), {"i": np.arange(n), "n": n})
        text = re.sub(r"\bn\b", f"{{0}}.shape[{axis}]", re.sub(r"\bi\b", "arange(n)", formula))
        return self.step(text, [x], lambda _: y, [x.extents[axis]])

    def rearrange(self, x):
        axis = self.axis(x)
        need(x.shape[axis] > 0)
        operands, text = [x, self.positions(x, axis)], f"gather({{0}}, {{1}}, axis={axis})"
        return self.step(text, operands, partial(np.take, axis=axis), x.extents)

    def mask(self, x):
        axis = self.axis(x)
        operands = [x, self.positions(x, axis), self.positions(x, x.rank - 1)]
        later = x.rank - 1 - axis
        symbol, test = self.choice([("<", np.less), (">=", np.greater_equal)])

        def meaning(x, i, j):
            return np.where(test(i.reshape(i.shape + (1,) * later), j), x, np.zeros_like(x))

        text = f"where({{1}}[:{', None' * later}] {symbol} {{2}}, {{0}}, zeros_like({{0}}))"
        return self.step(text, operands, meaning, x.extents)

    def scatter(self, x):
        need(x.rank > 0 and 0 < x.shape[0] <= SMALL_LIMIT)
        combine = self.choice(["replace", "add", "add", "minimum", "maximum"])
        x = x if combine == "replace" else self.convert(x, NUMBERS)
        if self.chance(0.3):
            target, indices = x, self.positions(x, 0)
        else:
            target = self.like(x, 0, self.choice([1, 2, 7, 33]))
            data = self.rng.integers(-target.shape[0], target.shape[0], x.shape[0])
            indices = self.input(
                self.choice(["i8", "i32", "i64"]), x.shape[:1], x.extents[:1], data
            )
        op = OPS.get("{0} + {1}" if combine == "add" else f"{combine}({{0}}, {{1}})")

        def meaning(target, indices, updates):
            y = target.copy()
            for place, update in zip(indices, updates):
                y[place] = update if combine == "replace" else op(y[place], update)
            return y

        text = f'scatter({{0}}, {{1}}, {{2}}, "{combine}")'
        return self.step(text, [target, indices, x], meaning, target.extents)

    def lookup(self, x):
        """Indices that the graph computes."""
        x = self.convert(x, ["i32", "i64"])
        if self.chance(0.3):
            text = "one_hot({0} % 5, 5, f32)"
            return self.step(text, [x], lambda x: np.eye(5, dtype="f4")[x % 5], (*x.extents, 5))
        table = self.input(self.choice(ALL), [7], [self.extent(7)])
        text = "gather({1}, {0} % 7, axis=0)"
        return self.step(text, [x, table], lambda x, table: table[x % 7], x.extents)

    def triangle(self, x):
        need(x.rank > 1)
        name, k = self.choice(["tril", "triu"]), self.random.randint(-2, 2)
        return self.step(f"{name}({{0}}, {k})", [x], partial(getattr(np, name), k=k), x.extents)

    def update(self, x):
        axis = self.axis(x)
        n = self.random.randint(0, x.shape[axis])
        start = self.random.randint(0, x.shape[axis] - n)
        if self.chance(0.4):  # from x itself, so that in place the two may overlap
            text = f"{{0}}[{':, ' * axis}:{n}]"
            extents = replaced(x.extents, axis, DERIVED)
            region = self.step(text, [x], lambda x: np.take(x, range(n), axis), extents)
        else:
            region = self.like(x, axis, n)
        operands = [x, region]
        starts = replaced([0] * x.rank, axis, self.integer(start, operands))

        def meaning(x, region, *_):
            y = x.copy()
            np.moveaxis(y, axis, 0)[start : start + n] = np.moveaxis(region, axis, 0)
            return y

        return self.step(
            f"update_slice({{0}}, {{1}}, [{join(starts)}])", operands, meaning, x.extents
        )

    # Reductions.

    def tamed(self, x, terms):
        """x, or small whole numbers made from it: sums of `terms` of them are exact in f32."""
        if x.dtype not in FLOATS or _adds_exactly(x, terms):
            return x
        return self.step(
            "rint(clip({0}, -4, 4))",
            [x],
            lambda x: OPS["rint({0})"](np.clip(x, -4, 4).astype(x.dtype)),
            x.extents,
        )

    def reduced(self, text, operands, function, extents, close=None):
        """A zero that a reduction gives may have either sign, and adding 0 settles it."""
        y = np.asarray(function(*(v.array for v in operands)))
        if dtype_name(y) not in FLOATS or (all(v.certain for v in operands) and y.all()):
            return self.step(text, operands, function, extents, close)
        zero = y.dtype.type(0)
        return self.step(f"{text} + 0", operands, lambda *x: function(*x) + zero, extents, close)

    def reduce(self, x):
        name = self.choice(["sum"] * 5 + ["max", "max", "min", "mean", "prod", "any", "all"])
        axes = tuple(axis for axis in range(x.rank) if self.chance(0.4))
        axes = axes or (self.choice([self.axis(x), x.rank - 1]),)
        count, keep = math.prod(x.shape[axis] for axis in axes), self.chance(0.5)
        need(count > 0 or name not in ("max", "min", "mean"))
        kinds = {"mean": FLOATS, "any": ["bool"], "all": ["bool"]}
        source = x = self.convert(x, kinds.get(name, NUMBERS))
        function, close = partial(getattr(np, name), axis=axes, keepdims=keep), None
        if name in ("sum", "mean", "prod"):
            function = partial(reference.accumulate, function)
            if name == "prod" and x.dtype in FLOATS:
                x = self.apply(OPS["sign({0})"], [x])
            x = self.tamed(x, 2**20 / max(count, 1))
            close = (lambda _: Close(2)) if name == "mean" else None
        extents = [1 if i in axes else e for i, e in enumerate(x.extents) if keep or i not in axes]
        spelt = [self.spelt(axis, x.rank) for axis in axes]
        text = f"{name}({{0}}, axis={spelt}{', keepdims=true' * keep})"
        y = self.reduced(text, [x], function, extents, close)
        if keep and y.dtype != "bool" and self.chance(0.6):  # the shape of every normalisation
            return self.apply(OPS["{0} - {1}"], [source, y])
        return y

    def argmax(self, x):
        axis, name = self.axis(x), self.choice(["argmax", "argmin"])
        need(x.shape[axis] > 0)
        x = self.convert(x, NUMBERS)

        def meaning(x):
            return getattr(np, name)(x if dtype_name(x) in INTEGERS else x.astype(float), axis)

        return self.step(f"{name}({{0}}, axis={axis})", [x], meaning, replaced(x.extents, axis))

    def cumsum(self, x):
        axis = self.axis(x)
        x = self.tamed(self.convert(x, NUMBERS), 2**20 / max(x.shape[axis], 1))
        function = partial(reference.accumulate, np.cumsum, axis=axis)
        return self.reduced(f"cumsum({{0}}, axis={axis})", [x], function, x.extents)

    def matmul(self, x):
        need(x.rank > 0)
        x, k = self.convert(x, NUMBERS), (x.shape[-1], x.extents[-1])
        n = self.choice([130, 257] if self.big and self.chance(0.5) else EXTENTS)
        need(x.array.size // max(k[0], 1) * n <= self.limit and x.array.size * n <= 20 * self.limit)
        batch = list(zip(x.shape, x.extents))[:-2] if self.chance(0.5) else []
        axes = [k] if self.chance(0.15) else [*batch, k, (n, self.extent(n))]
        y = self.input(x.dtype, *zip(*axes))
        x, y = (self.tamed(v, math.sqrt(2**16 / max(k[0], 1))) for v in (x, y))
        extents = (*x.extents[:-1], *y.extents[-1:] * (y.rank > 1))
        if batch:
            extents = (*(DERIVED if type(e) is str else e for e in extents[:-2]), *extents[-2:])
        if y.rank == 2 and x.rank == 2 and self.chance(0.3):
            text = "(transpose({1}, [1, 0]) @ transpose({0}, [1, 0]))"
            return self.reduced(text, [x, y], lambda x, y: reference.matmul(x, y).T, extents[::-1])
        return self.reduced("({0} @ {1})", [x, y], reference.matmul, extents)

    def normalise(self, x):
        axis = self.choice([self.axis(x), x.rank - 1])
        need(x.shape[axis] > 0 and x.shape[-1] > 0)
        x = self.convert(x, FLOATS)
        if not (x.certain and (np.abs(x.array) <= 4).all()):
            x = self.step(
                "where(abs({0}) <= 4, {0}, 1)",
                [x],
                lambda x: np.where(np.abs(x) <= 4, x, np.ones_like(x)),
                x.extents,
            )
        w, b = (
            self.input(x.dtype, x.shape[-1:], x.extents[-1:], self.rng.random(x.shape[-1]))
            for _ in range(2)
        )
        dropped, softmax, logsumexp = (
            replaced(x.extents, axis),
            reference.softmax,
            reference.logsumexp,
        )
        text, function, extents = self.choice(
            [
                ("softmax({0}, axis=A)", lambda x, *_: softmax(x, axis), x.extents),
                ("log_softmax({0}, axis=A)", lambda x, *_: x - logsumexp(x, axis), x.extents),
                ("logsumexp({0}, axis=A)", lambda x, *_: logsumexp(x, axis).squeeze(axis), dropped),
                ("var({0}, axis=A)", lambda x, *_: x.var(axis), dropped),
                (
                    "layer_norm({0}, {1}, {2}, eps=0.5)",
                    partial(reference.layer_norm, eps=0.5),
                    x.extents,
                ),
                (
                    "rms_norm({0}, {1}, eps=0.5)",
                    lambda x, w, _: reference.rms_norm(x, w, 0.5),
                    x.extents,
                ),
            ]
        )

        def meaning(*operands):
            return cast(function(*(v.astype(np.float64) for v in operands)), x.dtype)

        return self.step(text.replace("A", str(axis)), [x, w, b], meaning, extents, loose=True)


def _weighted(**weights):
    return [getattr(Generator, name) for name, weight in weights.items() for _ in range(weight)]


VIEWS = _weighted(index=7, transpose=6, reshape=5, broadcast=1, squeeze=1, flip=1, tile=1)
STEPS = (
    VIEWS
    + _weighted(elementwise=16, arithmetic=8, with_literal=5, recast=4, select=2)
    + _weighted(fill=1, ramp=1, counted=1, draw=1)
    + _weighted(pad=3, concat=4, stack=2, gather=3, lookup=1, triangle=1, update=3)
    + _weighted(extend=2, window=2, rearrange=2, mask=2, scatter=2)
    + _weighted(reduce=13, argmax=2, cumsum=2, matmul=4, normalise=2)
)


def generate(seed, most_steps=None):
    """With `most_steps`, programs are cheap: that short, casts aside, and less often big."""
    with np.errstate(all="ignore"):
        return Generator(seed, most_steps).generate()
