"""A random program under construction: its values, and how inputs and steps are added to it."""

import itertools
import math
import random
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from .cases import literal
from .values import FLOATS, array, cast, dtype_name, samples

EXTENTS = [0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 15, 16, 17, 31, 32, 33, 63, 65]
SMALL_LIMIT = 3000
# Big programs reach the threaded, tiled and split paths, whose thresholds are powers of two.
BIG_LIMIT, BIG_SHARE = 200_000, 0.15

# An extent is an int, the name of a size, or this, for any other run-time value.
DERIVED = "?"


@dataclass(eq=False)
class Value:
    name: str
    array: np.ndarray
    extents: tuple
    text: str = None  # with {0}, {1}, ... for the operands; None for an input
    operands: tuple = ()
    function: object = None  # of the operands' arrays; None for an input or a random draw
    # If NumPy can only approximate this step: from its operands' arrays to a Close.
    close: object = None
    certain: bool = True  # whether `array` is exactly what opgraph must compute
    loose: bool = False  # whether the order of some additions shows in it

    @property
    def dtype(self):
        return dtype_name(self.array)

    @property
    def shape(self):
        return self.array.shape

    @property
    def rank(self):
        return self.array.ndim

    @property
    def traced(self):
        """Whether NumPy needs opgraph's own value of this in order to go on."""
        return self.text is not None and (self.function is None or self.close is not None)


@dataclass
class Program:
    seed: int
    values: list = field(default_factory=list)
    outputs: dict = field(default_factory=dict)  # by name; an input's name means in place

    def source(self, name, trace=False):
        """With `trace`, the steps that NumPy cannot match exactly are outputs too."""
        parameters, lines = [], []
        for value in self.values:
            if value.text is None:
                parameters.append(f"{value.name}: {value.dtype}[{join(_declared(value))}]")
            else:
                text = value.text.format(
                    *(operand.name for operand in value.operands), me=value.name
                )
                lines.append(f"  {value.name} = {text}\n")
        lines += [f"  {output} = {value.name}\n" for output, value in self.outputs.items()]
        outputs = [*self.outputs, *(v.name for v in self.values if trace and v.traced)]
        return f"graph {name}({join(parameters)}) -> ({join(outputs)}) {{\n{''.join(lines)}}}\n"

    def inputs(self):
        return {value.name: value.array for value in self.values if value.text is None}


def join(items):
    return ", ".join(map(str, items))


def _declared(value):
    return [f"N{n}" if e == DERIVED else e for e, n in zip(value.extents, value.shape)]


def extent_texts(value):
    return [str(e) if type(e) is int else f"{{0}}.shape[{i}]" for i, e in enumerate(value.extents)]


def common_extents(*values):
    """The extents of the result, or None if they do not broadcast. Only a fixed 1 stretches."""
    result = []
    axes = (reversed(list(zip(value.extents, value.shape))) for value in values)
    for column in itertools.zip_longest(*axes, fillvalue=(1, 1)):
        wide = {item for item in column if item[0] != 1} or {(1, 1)}
        if len({n for _, n in wide}) > 1:
            return None
        result.append(wide.pop()[0] if len(wide) == 1 else DERIVED)
    return tuple(reversed(result))


def replaced(extents, axis, *new):
    return (*extents[:axis], *new, *extents[axis + 1 :])


class Abandon(Exception):
    """The step being built does not suit its operand."""


def need(condition):
    if not condition:
        raise Abandon


class Builder:
    def __init__(self, seed, most_steps):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.choice = self.random.choice
        self.program = Program(seed)
        self.values = self.program.values
        self.most_steps = most_steps
        self.big = self.chance(BIG_SHARE / 4 if most_steps else BIG_SHARE)
        self.limit = BIG_LIMIT if self.big else SMALL_LIMIT
        self.dynamic_share = self.choice([0, 0.5, 1])

    def chance(self, probability):
        return self.random.random() < probability

    def shape(self):
        while True:
            shape = [self.choice(EXTENTS) for _ in range(self.choice([0, 1, 1, 2, 2, 2, 3, 3, 4]))]
            if math.prod(shape) <= self.limit and (all(shape) or self.chance(0.5)):
                return tuple(shape)

    def big_shape(self):
        def extent():
            power = 2 ** self.random.randint(5, 17)
            near = [power - 1, power, power, power + 1, self.random.randint(power, 2 * power)]
            return self.choice(near if self.chance(0.6) else EXTENTS)

        while True:
            shape = tuple(extent() for _ in range(self.choice([1, 2, 2, 2, 3, 3])))
            if SMALL_LIMIT < math.prod(shape) <= self.limit * 0.7:
                return shape

    def extent(self, n):
        return f"{self.choice('NNNM')}{n}" if self.chance(self.dynamic_share) else n

    def data(self, dtype, shape):
        if dtype in FLOATS and self.chance(0.6):
            return array(self.rng.integers(-12, 13, shape) / 4, dtype)
        return samples(self.rng, dtype, shape, self.choice([0, 0, 0.1]))

    def input(self, dtype, shape, extents, data=None):
        need(math.prod(shape) <= self.limit)
        x = self.data(dtype, tuple(shape)) if data is None else array(data, dtype)
        if (
            x.size <= 24
            and self.chance(0.15)
            and self.values
            and all(type(e) is int for e in extents)
        ):
            return self.step(literal(x), [], lambda: x, extents)
        value = Value(f"x{len(self.values)}", x, tuple(extents))
        value.extents = tuple(_declared(value))
        self.values.append(value)
        return value

    def step(self, text, operands, function, extents, close=None, loose=False, stand_in=None):
        """`stand_in` is a plausible array, for a step that has no `function`."""
        x = np.asarray(function(*(v.array for v in operands)) if function else stand_in)
        need(x.size <= self.limit and x.ndim <= 6 and max(x.shape, default=0) <= self.limit)
        assert len(extents) == x.ndim, text
        # Where the caller says "fixed", NumPy knows the number.
        extents = tuple(n if type(e) is int else e for e, n in zip(extents, x.shape))
        value = Value(f"v{len(self.values)}", x, extents, text, tuple(operands), function, close)
        value.loose = loose or any(v.loose for v in operands)
        value.certain = not (value.traced or value.loose) and all(v.certain for v in operands)
        self.values.append(value)
        return value

    def convert(self, x, dtypes):
        if x.dtype in dtypes:
            return x
        dtype = "f32" if "f32" in dtypes and self.chance(0.5) else self.choice(dtypes)
        return self.step(f"cast({{0}}, {dtype})", [x], partial(cast, dtype=dtype), x.extents)

    def partner(self, x, dtype):
        """An old or new value that broadcasts with x."""
        old = [v for v in self.values if not v.loose and common_extents(x, v) is not None]
        if self.chance(0.55):
            y = self.choice(old)
            need(math.prod(np.broadcast_shapes(x.shape, y.shape)) <= self.limit)
            return self.convert(y, [dtype])
        axes = list(zip(x.shape, x.extents))[self.choice([0, 0, *range(x.rank + 1)]) :]
        axes = [(1, 1) if self.chance(0.2) else axis for axis in axes]
        return self.input(dtype, [n for n, _ in axes], [e for _, e in axes])

    def like(self, x, axis, n):
        """A new input that differs from x along one axis."""
        shape, extents = replaced(x.shape, axis, n), replaced(x.extents, axis, self.extent(n))
        return self.input(x.dtype, shape, extents)

    def integer(self, n, operands):
        """Text for an attribute: a literal, or a 0-D input that is appended to `operands`."""
        if self.chance(0.75):
            return str(n)
        operands.append(self.input(self.choice(["i32", "i64"]), (), (), n))
        return f"{{{len(operands) - 1}}}"

    def axis(self, x):
        need(x.rank > 0)
        return self.random.randrange(x.rank)

    def spelt(self, axis, rank):
        return axis - rank if self.chance(0.3) else axis
