"""Programs in the language, each from about how many ops it should have."""

from __future__ import annotations

from collections.abc import Callable, Iterable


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


def loop(body: Iterable[str]) -> str:
    return "for t in range(k) {\n" + "\n".join(body) + "\n}"


def nest(depth: int, steps: int) -> str:
    """Loops and branches in turn, each with as many steps of its own."""
    opening = ["for t{i} in range(k) {{", "if y[0] > {i} {{"]
    levels = [
        opening[i % 2].format(i=i) + "\n" + each(f"y = y * 1.{i}{{j}} + x", steps, "\n")
        for i in range(depth)
    ]
    return graph("x: f32[N], k: i64[]", ["y = x", *levels, "}\n" * depth])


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
    "loop-body": lambda n: graph(
        "x: f32[N], k: i64[]", ["y = x", loop([each("y = y * 1.{j} + x", n // 2, "\n")])]
    ),
    "loop-state": lambda n: graph(
        "x: f32[N], k: i64[]",
        [
            each("v{i} = x * 1.{j}", n // 10 + 1, "\n"),
            loop([each("v{i} = v{i} + flip(v{j}, 0)", n // 10, "\n")]),
            f"y = add_n({each('v{i}', n // 10)})",
        ],
    ),
    "loops": lambda n: chain(
        "x: f32[N], k: i64[]", "for t in range(k) {{ y = flip(y, 0) * 1.{j} + x }}", n // 10
    ),
    "branches": lambda n: chain(
        "x: f32[N]", "if y[0] > {i} {{ y = y * 1.{j} }} else {{ y = y + x }}", n // 10
    ),
    "loop-updates": lambda n: graph(
        "x: f32[64], k: i64[]",
        ["y = x", loop([each("y[{i} % 64] = y[{j} % 64] * 2", n // 4, "\n")])],
    ),
    "nests": lambda n: nest(30, n // 60),
    "gradient": lambda n: graph(
        "x: f32[N]", ["v = x", each("v = v * x + 1.{j}", n // 6, "\n"), "y = grad(sum(v), x)"]
    ),
    "errors": lambda n: chain("x: f32[N]", "v{i} = x + 1\nw{i} = sofmax(vv{i})", n // 2),
}
