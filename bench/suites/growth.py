"""The suite that checks that the compiler's time and memory grow linearly, whatever the program.

Each shape of program is written at two scales. The smaller has about as many ops as the largest
real model that the tests compile, and the larger has ten times that.
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ..harness.records import Options, Table

OPS, FACTOR = 2000, 10
COMMANDS = ("check", "dump", "explain", "build")
# Linear growth is FACTOR. Caches and the machine's noise add to that, and a square would give 100.
WORST_GROWTH = 2.5 * FACTOR
# Growth leaves out what a one-op program costs. Less than these on top of that is mostly noise.
LEAST_SECONDS, LEAST_MEGABYTES = 0.02, 2

# A child's peak memory starts at its parent's, so a small process has to be the parent.
METER = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([status, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024])
"""


def each(template: str, count: int, separator: str = ", ") -> str:
    """`count` copies, in which {i} counts from 0 and {j} from 1."""
    return separator.join(template.format(i=i, j=i + 1) for i in range(count))


def graph(inputs: str, body: Iterable[str], outputs: str = "y") -> str:
    return f"graph g({inputs}) -> ({outputs}) {{\n" + "\n".join(body) + "\n}\n"


def chain(inputs: str, step: str, count: int) -> str:
    return graph(inputs, ["y = x", each(step, count, "\n")])


def fan(inputs: str, branch: str, count: int) -> str:
    """Every branch is used twice, the second time after all the others, so all are live at once."""
    total = f"total = sum({each('v{i}', count, ' + ')})"
    result = f"y = {each('v{i} * total', count, ' + ')}"
    return graph(inputs, [each("v{i} = " + branch, count, "\n"), total, result])


def many_fns(count: int) -> str:
    fns = each("fn f{i}(v) {{ return v * 1.{j} }}", count, "\n")
    return fns + "\n" + chain("x: f32[N]", "y = f{i}(y)", count)


def many_parameters(count: int) -> str:
    backwards = ", ".join(f"p{i}=x" for i in reversed(range(count)))
    fn = f"fn f({each('p{i}', count)}) {{ return {each('p{i}', count, ' + ')} }}\n"
    return fn + graph("x: f32[N]", [f"y = f({backwards})"])


# Constants differ from op to op, since kernels that repeat would be compiled only once. Where every
# few ops make a kernel there are fewer of them, for about as many kernels as a model has.
PROGRAMS: dict[str, Callable[[int], str]] = {
    "long-chain": lambda n: chain("x: f32[N]", "y = y * 1.{j} + x", n // 2),
    "fan-in": lambda n: graph("x: f32[N]", [f"y = add_n({each('x * 1.{j}', n // 2)})"]),
    "fan-out": lambda n: fan("x: f32[N]", "x * 1.{j}", n // 4),
    "inputs": lambda n: graph(each("x{i}: f32[N]", n // 2), [f"y = {each('x{i}', n // 2, ' + ')}"]),
    "outputs": lambda n: graph(
        "x: f32[N]", [each("y{i} = x * 1.{j}", n // 2, "\n")], each("y{i}", n // 2)
    ),
    "in-place": lambda n: graph(
        each("p{i}: f32[N]", n // 4) + ", x: f32[N]",
        [each("p{i} -= x * 1.{j}", n // 4, "\n")],
        each("p{i}", n // 4),
    ),
    "graphs": lambda n: each(
        "graph g{i}(x: f32[N]) -> (y) {{ y = " + "(" * 9 + "x" + " * 1.{j} + x)" * 9 + " }}",
        n // 20,
        "\n",
    ),
    "fns": many_fns,
    "parameters": many_parameters,
    "reductions": lambda n: fan(
        "x: f32[N, 64]", "sum(x[:, {i} % 32:] * 1.{j}, axis=0)[0]", n // 10
    ),
    "softmaxes": lambda n: chain("x: f32[N, 64]", "y = softmax(y * 1.{j}, axis={i} % 2)", n // 10),
    "products": lambda n: fan("x: f32[N, 16], w: f32[16, 16]", "x @ (w + {j})", n // 5),
    "views": lambda n: chain("x: f32[6, 10]", "y = reshape(flip(y, 0).T, [6, 10])", n // 3),
    "slices": lambda n: chain("x: f32[N]", "y = y[1:] - y[:-1]", n // 3),
    "run-time-steps": lambda n: chain("x: f32[N], k: i64[]", "y = y[::k]", n),
    "gathers": lambda n: graph("x: i64[N]", ["y = x", each("y = x[(y + {j}) % N]", n // 3, "\n")]),
    "updates": lambda n: graph(
        "x: f32[N, 4], row: f32[1, 4]",
        [each("x = update_slice(x, row * {j}, [{i}, 0])", n // 2, "\n")],
        "x",
    ),
    "wide-concat": lambda n: graph("x: f32[N]", [f"y = concat([{each('x * 1.{j}', n // 2)}])"]),
    "deep-concat": lambda n: chain("x: f32[8]", "y = concat([y, x * 1.{j}])", n // 2),
    "split": lambda n: graph("x: f32[N, 8]", [f"y = add_n(split(x, {n // 2}))"]),
    "sizes": lambda n: graph(
        each("x{i}: f32[N{i}]", n // 50),
        [f"y = {each('sum(cumsum(x{i}))', n // 50, ' + ')}"],
    ),
    "sizes-from-data": lambda n: graph(
        "x: i64[N]", ["y = sum(x)", each("y = sum(cumsum(arange(y % 7 + {j})))", n // 50, "\n")]
    ),
    "checks": lambda n: graph(
        each("x{i}: f32[N{i}]", n // 2), [f"y = {each('x{i}', n // 2, ' + ')}"]
    ),
    "random": lambda n: chain("x: f32[N]", "y += rand([N])", n // 8),
    "literal": lambda n: graph("x: f32[]", [f"y = x * tensor([{each('1.{j}', 20 * n)}])"]),
    "global": lambda n: (
        "placement p = cpu([2])\n"
        + chain(
            "x: f32[N, 8] on p(split(0))", "y = to_global(y * 1.{j}, p(split({j} % 2)))", n // 4
        )
    ),
    "errors": lambda n: chain("x: f32[N]", "v{i} = x + 1\nw{i} = sofmax(vv{i})", n // 2),
}
SHAPES = (*PROGRAMS, "onnx")


def write_model(path: Path, ops: int) -> None:
    """Residual blocks as an exporter writes them, with the batch size read from the shape."""
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper

    random, width, blocks = np.random.default_rng(0), 16, ops // 8
    weights = [numpy_helper.from_array(np.ones(width, np.float32), "gain")]
    nodes = []
    for i in range(blocks):
        weights.append(numpy_helper.from_array(random.random((width, width), np.float32), f"w{i}"))
        for op, inputs, output in (
            ("LayerNormalization", [f"x{i}", "gain"], f"normal{i}"),
            ("MatMul", [f"normal{i}", f"w{i}"], f"product{i}"),
            ("Relu", [f"product{i}"], f"active{i}"),
            ("Flatten", [f"active{i}"], f"flat{i}"),
            ("Softmax", [f"flat{i}"], f"soft{i}"),
            ("Shape", [f"x{i}"], f"shape{i}"),
            ("Reshape", [f"soft{i}", f"shape{i}"], f"back{i}"),
            ("Add", [f"x{i}", f"back{i}"], f"x{i + 1}"),
        ):
            nodes.append(helper.make_node(op, inputs, [output]))
    first, last = (
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, ["N", 4, width])
        for i in (0, blocks)
    )
    body = helper.make_graph(nodes, "g", [first], [last], weights)
    onnx.save(helper.make_model(body, opset_imports=[helper.make_opsetid("", 17)]), path)


def write(folder: Path, shape: str, ops: int) -> Path:
    path = folder / f"{shape}-{ops}.{'onnx' if shape == 'onnx' else 'og'}"
    if shape == "onnx":
        write_model(path, ops)
    else:
        path.write_text(PROGRAMS[shape](ops))
    return path


@dataclass
class Cost:
    status: int
    seconds: float  # of CPU time, the linker's included
    megabytes: float  # at the peak
    message: str


def measure(options: Options, command: str, source: Path) -> Cost:
    arguments = [str(options.opgraph), command, str(source)]
    if command == "build":
        arguments += ["--target", options.target, "-o", str(source.with_name("libgrowth.so"))]
    done = subprocess.run(
        [sys.executable, "-S", "-c", METER, *arguments], capture_output=True, text=True, check=True
    )
    status, seconds, megabytes = json.loads(done.stdout)
    return Cost(status, seconds, megabytes, done.stderr.partition("\n")[0])


def growth(base: float, small: float, large: float, least: float) -> float:
    return max(large - base, least) / max(small - base, least)


def run(options: Options) -> list[Table]:
    table = Table(f"Compiling {FACTOR * OPS:,} ops", ["Program", *COMMANDS], [], data={})
    table.notes.append(
        f"CPU time and peak memory, each with its growth from {OPS:,} ops, start-up aside. "
        f"Linear is {FACTOR}x."
    )
    smallest = write(options.scratch, "long-chain", 2)
    start_up = {command: measure(options, command, smallest) for command in COMMANDS}
    for shape in filter(options.wants, SHAPES):
        print(f"growth: {shape}", file=sys.stderr)
        sources = [write(options.scratch, shape, ops) for ops in (OPS, FACTOR * OPS)]
        table.cells.append([shape])
        for command in COMMANDS:
            small, large = (measure(options, command, source) for source in sources)
            table.data[f"{shape} {command}"] = [small, large]
            base = start_up[command]
            time = growth(base.seconds, small.seconds, large.seconds, LEAST_SECONDS)
            memory = growth(base.megabytes, small.megabytes, large.megabytes, LEAST_MEGABYTES)
            table.cells[-1].append(
                f"{large.seconds:.2f} s ({time:.0f}x), {large.megabytes:.0f} MB ({memory:.0f}x)"
            )
            for cost in (small, large):
                if cost.status != (shape == "errors"):
                    table.errors.append(f"{shape}: {command} exits {cost.status}: {cost.message}")
            if max(time, memory) > WORST_GROWTH:
                table.errors.append(f"{shape}: the cost of {command} grows faster than its input")
    return [table] if table.cells else []
