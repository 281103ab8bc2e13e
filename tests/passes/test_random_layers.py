"""Random stacks of layers, quantised or not, against the same without optimisation.

OPGRAPH_LAYER_SEEDS says how many batches of them to try.
"""

import os
import random

import numpy as np
import pytest
from harness import Call, Failure

pytestmark = pytest.mark.portable


class Stack:
    """Its values are small integers throughout, so every order of summing gives the same."""

    def __init__(self, folder, name, seed):
        self.folder, self.name, self.lines = folder, name, []
        self.pick, self.rng = random.Random(seed).choice, np.random.default_rng(seed)

    def weight(self, *shape, dtype="f4", bound=3):
        path = self.folder / f"{self.name}_{self.rng.integers(1 << 40)}.npy"
        np.save(
            path, self.rng.integers(0 if dtype == "u1" else -bound, bound + 1, shape).astype(dtype)
        )
        return f'load("{path.name}")'

    def factor(self, shape, summed):
        """A weight in one of its forms; blocks run along the axis that is `summed`."""
        form, dtype = self.pick(["f32", "f16", "tensor", "axis", "blocks"]), self.pick(["i1", "u1"])
        if form in ("f32", "f16"):
            return f"cast({self.weight(*shape, dtype='f4' if form == 'f32' else 'f2')}, f32)"
        integers = self.weight(*shape, dtype=dtype, bound=self.pick([1, 3, 7, 20]))
        if form == "tensor":
            return f"dequantize({integers}, 2.0, {self.pick([0, 1])})"
        block = self.pick([4, 12, 16, 32]) if form == "blocks" else 0
        axis = summed if block else 1 - summed
        each = (
            [-(-n // block) if i == axis else n for i, n in enumerate(shape)]
            if block
            else [shape[axis]]
        )
        zeros = self.pick(["None", self.weight(*each, dtype=dtype)])
        return f"dequantize({integers}, {self.weight(*each, bound=2)}, {zeros}, {axis}, {block})"

    def settle(self):
        """Brings x back to a few steps, as a quantised tensor or not."""
        zero, dtype = self.pick([(0, "i8"), (-3, "i8"), (5, "u8"), (128, "u8")])
        self.lines.append(f"x = clip(x, -{self.pick([4, 5, 6])}, {self.pick([4, 7, 9])})")
        if self.pick([True, True, False]):
            self.lines.append(f"x = dequantize(quantize(x, 1.0, {zero}, {dtype}), 1.0, {zero})")

    def images(self):
        first = channels = self.pick([1, 3, 4, 8, 12, 17])
        for _ in range(3):
            self.settle()
            size, stride = self.pick([1, 2, 3, 3, 5]), self.pick([1, 1, 2])
            padding = [[size // 2, self.pick([size // 2, size - 1])]] * 2
            kind = self.pick(["plain", "plain", "depthwise", "residual", "pool"])
            if kind == "pool":
                self.lines.append(f"x = max_pool(x, {size}, {stride}, {size // 2})")
                continue
            filters = self.pick([2, 5, 16, 24, 70, 96]) if kind == "plain" else channels
            groups = channels if kind == "depthwise" else 1
            if kind == "residual":
                size, stride, padding = 3, 1, 1
            w = self.factor((filters, channels // groups, size, size), 1)
            layer = f"conv(x, {w}, {self.weight(filters)}, {stride}, {padding}, 1, {groups})"
            self.lines.append(f"x = {layer}{' + x' if kind == 'residual' else ''}")
            channels = filters
        return ["N", first, self.pick(["H", 7]), self.pick(["W", 9, 12])]

    def rows(self):
        first = depth = self.pick([5, 32, 96, 200, 256])
        for _ in range(2):
            self.settle()
            columns = self.pick([1, 7, 64, 96, 130, 256])
            if depth % 32 == 0 and self.pick([True, False]):
                scales = "1 + cast(x[..., ::32] > 0, f32)"
                self.lines.append(f"x = dequantize(cast(x, i8), {scales}, None, 2, 32)")
            forms = [
                f"x @ {self.factor((depth, columns), 0)}",
                f"x @ {self.factor((columns, depth), 1)}.T",
                f"swapaxes({self.factor((columns, depth), 1)} @ swapaxes(x, 1, 2), 1, 2)",
            ]
            self.lines.append(f"x = {self.pick(forms)}")
            depth = columns
        return [self.pick(["N", 1]), self.pick(["H", 1, 40]), first]

    def source_and_calls(self):
        shape = self.pick([self.images, self.rows])()
        head = f"graph {self.name}(given: f32[{', '.join(map(str, shape))}]) -> (y)"
        body = "\n".join(["x = given", *self.lines, "y = x + 0"])
        sizes = [{"N": 1, "H": 1, "W": 2}, {"N": 2, "H": 19, "W": 13}]
        inputs = [self.rng.integers(-9, 9, [s.get(n, n) for n in shape]).astype("f") for s in sizes]
        return f"{head} {{\n{body}\n}}\n", [Call(self.name, {"given": x}) for x in inputs]


@pytest.mark.parametrize("seed", range(int(os.environ.get("OPGRAPH_LAYER_SEEDS", "2"))))
def test_random_layers(opgraph, seed):
    stacks = [Stack(opgraph.folder, f"g{i}", 100 * seed + i).source_and_calls() for i in range(10)]
    source, calls = "".join(s for s, _ in stacks), [call for _, c in stacks for call in c]
    fast, plain = (opgraph.build(source, *flags).run(calls) for flags in ([], ["-O0"]))
    for call, got, wanted in zip(calls, fast, plain):
        text = stacks[int(call.graph[1:])][0]
        assert not isinstance(got, Failure), f"{got}\n{text}"
        # Winograd's convolutions round, but by far less than one step.
        np.testing.assert_allclose(got["y"], wanted["y"], rtol=1e-5, atol=0.05, err_msg=text)
