"""Random programs with random layouts.

Values are small whole numbers, so that sums are exact in any order and every layout must give the
single process's result.
"""

import random
from dataclasses import dataclass

import numpy as np

PLACEMENTS = {
    "line": ([4], [0, 1, 2, 3]),
    "square": ([2, 2], [0, 1, 2, 3]),
    "shuffled": ([2, 1, 2], [2, 0, 3, 1]),
    "low": ([2], [0, 1]),
    "high": ([2], [2, 3]),
    "odd": ([3], [3, 0, 2]),
    "one": ([1], [1]),
}
HEADER = "".join(
    f"placement {name} = cpu({mesh}, ranks={ranks})\n" for name, (mesh, ranks) in PLACEMENTS.items()
)
LIMIT = 1 << 20


@dataclass
class Value:
    name: str
    shape: list  # of numbers, and "N"
    placement: str
    bound: int  # on the magnitude of its addends


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.name, self.n = f"g{seed}", self.random.choice([1, 2, 3, 5, 7])
        self.dtype = self.random.choice(["f32", "f32", "i32", "f64", "i64"])
        self.parameters, self.inputs, self.lines, self.values = [], {}, [], []
        self.new_input(self.new_shape(), self.random.choice(list(PLACEMENTS)))
        while len(self.lines) < 6:
            getattr(self, self.random.choice(self.STEPS))(self.random.choice(self.values[-3:]))
        last = self.values[-1]
        self.emit(f"to_global({last.name}, {self.layout('line', last.shape)})", last.shape, last)
        self.outputs = [value.name for value in self.values if value.name not in self.inputs]
        if seed % 2:  # so that the other layouts may be chosen again
            self.lines.append(
                f"z = to_global({last.name}, {self.layout(last.placement, last.shape)})"
            )
            self.lines.append("all_ranks = ones([4], layout=line(split(0)))")
            self.outputs = ["z", "all_ranks"]

    def source(self):
        body = "".join(f"  {line}\n" for line in self.lines)
        inputs, outputs = ", ".join(self.parameters), ", ".join(self.outputs)
        return f"graph {self.name}({inputs}) -> ({outputs}) {{\n{body}}}\n"

    def size(self, extent):
        return self.n if extent == "N" else extent

    def new_shape(self):
        rank = self.random.choice([1, 2, 2, 3])
        return [self.random.choice([1, 2, 4, 5, 6, 8, 13, "N"]) for _ in range(rank)]

    def layout(self, placement, shape, partial=True):
        pieces, shares = [1] * len(shape), []
        for ways in PLACEMENTS[placement][0]:
            axes = [i for i, e in enumerate(shape) if e == "N" or e >= pieces[i] * ways]
            share = self.random.choice([*axes, *axes, "broadcast", *["partial_sum"] * partial])
            if share in axes:
                pieces[share] *= ways
            shares.append(f"split({share})" if share in axes else share)
        return f"{placement}({', '.join(shares)})"

    def text(self, shape):
        return f"[{', '.join(map(str, shape))}]"

    def new_input(self, shape, placement, low=-3, high=3, dtype=None):
        name, dtype = f"x{len(self.inputs)}", dtype or self.dtype
        self.parameters.append(
            f"{name}: {dtype}{self.text(shape)} on {self.layout(placement, shape)}"
        )
        rng = np.random.default_rng(self.random.getrandbits(32))
        data = rng.integers(low, high, [self.size(e) for e in shape], endpoint=True)
        self.inputs[name] = data.astype(f"{dtype[0]}{int(dtype[1:]) // 8}")
        value = Value(name, shape, placement, 3)
        if (low, high, dtype) == (-3, 3, self.dtype):
            self.values.append(value)
        return name

    def emit(self, expression, shape, like, growth=1, placement=None):
        if like.bound * growth < LIMIT:
            name = f"v{len(self.lines)}"
            self.lines.append(f"{name} = {expression}")
            self.values.append(Value(name, shape, placement or like.placement, like.bound * growth))

    def axis(self, x):
        return self.random.randrange(len(x.shape))

    def convert(self, x):
        placement = self.random.choice([x.placement, self.random.choice(list(PLACEMENTS))])
        self.emit(
            f"to_global({x.name}, {self.layout(placement, x.shape)})", x.shape, x, 1, placement
        )

    def unary(self, x):
        form = self.random.choice(
            ["-{}", "abs({})", "{} * 2", "{} + 1", "maximum({}, 0)", "ones_like({})", "sign({})"]
        )
        self.emit(form.format(x.name), x.shape, x, 2)

    def binary(self, x):
        shape = [self.random.choice([e, e, 1]) for e in x.shape][self.random.randint(0, 1) :]
        layout = f"layout={self.layout(x.placement, shape, partial=False)}"
        shape_text = self.text(shape)
        y = self.random.choice(
            [
                lambda: self.new_input(shape, x.placement),
                lambda: (
                    f"ones({shape_text}, {self.dtype}, layout={self.layout(x.placement, shape)})"
                ),
                lambda: f"cast(randint(-3, 4, {shape_text}, {layout}), {self.dtype})",
            ]
        )()
        form = self.random.choice(["{} + {}", "{} - {}", "{} * {}", "where({0} < {1}, {0}, -{0})"])
        self.emit(form.format(x.name, y), x.shape, x, 4)

    def reduce(self, x):
        if x.shape:
            axis, op = self.axis(x), self.random.choice(["sum", "sum", "max", "min", "argmax"])
            call = f"cast({op}({x.name}, axis={axis}), {self.dtype})"
            self.emit(call, x.shape[:axis] + x.shape[axis + 1 :], x, 8)

    def matmul(self, x):
        if x.shape:
            columns = self.random.choice([1, 4, 5])
            w = self.new_input([x.shape[-1], columns], x.placement)
            self.emit(f"{x.name} @ {w}", [*x.shape[:-1], columns], x, 24)

    def transpose(self, x):
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        self.emit(f"transpose({x.name}, {order})", [x.shape[i] for i in order], x)

    def reshape(self, x):
        shape = [e for e in x.shape if e != 1]
        if len(shape) > 1 and "N" not in shape[:2]:
            shape[:2] = [shape[0] * shape[1]]
        elif shape and shape[-1] in (4, 6, 8):
            shape[-1:] = [2, shape[-1] // 2]
        elif self.random.random() < 0.5:
            shape.insert(self.random.randint(0, len(shape)), 1)
        self.emit(f"reshape({x.name}, {self.text(shape)})", shape, x)

    def move(self, x):
        if not x.shape:
            return
        axis, name, rank = self.axis(x), x.name, len(x.shape)
        extent, skip = x.shape[axis], ":, " * axis
        choices = [(f"flip({name}, axis={axis})", extent), (f"cumsum({name}, axis={axis})", extent)]
        turned = f"(arange({extent}) + 1) % {extent}"
        choices.append((f"gather({name}, {turned}, axis={axis})", extent))
        if rank > 1:
            choices.append((f"tril({name}, 1)", extent))
        if extent != "N":
            mode = self.random.choice(["edge", "wrap", "reflect"])
            padding = [[1, 2] if i == axis else [0, 0] for i in range(rank)]
            start = [extent - 1 if i == axis else 0 for i in range(rank)]
            choices += [
                (f"{name}[{skip}::2]", (extent + 1) // 2),
                (f"{name}[{skip}-1]", None),
                (f"concat([{name}, -{name}], axis={axis})", 2 * extent),
                (f"pad({name}, {padding}, 3)", extent + 3),
                (f'pad({name}, {padding}, mode="{mode}")', extent + 3),
                (f"update_slice({name}, {name}[{skip}:1], {start})", extent),
            ]
        expression, extent = self.random.choice(choices)
        shape = x.shape[:axis] + [extent] * (extent is not None) + x.shape[axis + 1 :]
        self.emit(expression, shape, x, 8 if isinstance(extent, str) else max(8, extent or 0))

    def gather(self, x):
        if x.shape:
            axis, picks = self.axis(x), self.random.choice([[], [1], [5], [2, 4]])
            extent = self.size(x.shape[axis])
            indices = self.new_input(picks, x.placement, -extent, extent - 1, "i16")
            shape = x.shape[:axis] + picks + x.shape[axis + 1 :]
            self.emit(f"gather({x.name}, {indices}, axis={axis})", shape, x)

    def stencil(self, x):
        if not x.shape:
            return
        width = self.random.choice([1, 2, 5])
        padding = [[width] * 2 if self.random.random() < 0.7 else [0, 0] for _ in x.shape]
        taps = []
        for _ in range(3):
            starts = [self.random.randint(0, sum(sides)) for sides in padding]
            taps.append(", ".join(f"{at}:{at} + {e}" for at, e in zip(starts, x.shape)))
        if len(x.shape) == 2 and self.random.random() < 0.4:
            taps = f"reshape(cast(arange(6), {self.dtype}), [1, 1, 3, 2])"
            image = f"conv({x.name}[None, None], {taps}, padding=[[2, 2], [0, 1]], dilation=[2, 1])"
            self.emit(f"{image}[0, 0]", x.shape, x, 16)
        else:
            name = f"p{len(self.lines)}"
            self.lines.append(f"{name} = pad({x.name}, {padding}, 1)")
            self.emit(" - ".join(f"{name}[{tap}]" for tap in taps), x.shape, x, 4)

    STEPS = (
        "stencil",
        "convert",
        "unary",
        "binary",
        "reduce",
        "matmul",
        "transpose",
        "reshape",
        "move",
        "gather",
    )
