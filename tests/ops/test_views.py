"""Views and data movement, against NumPy."""

import itertools

import numpy as np
import pytest
from harness import ALL, Call, Case, Fails, array, check, f32, i32, i64, samples

pytestmark = pytest.mark.portable
both_kinds_of_size = pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "named"])


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@both_kinds_of_size
def test_basic_indexing(opgraph, dynamic):
    x = counting(4, 5, 19)
    keys = """1 | -1, 2 | 3, -5, 18 | ... | ..., 0 | 0, ..., None | None, :, None, 1:3
        | 1:, :-1, 2:-2 | ::-1 | ..., ::-1 | :, ::2, 1::3 | 3:0:-2, 4, ::-4 | 2:2 | :, 9:
        | -100:100, ..., -3: | 1:n:2, ..., None | n, -n:, :n * 5"""
    check(
        opgraph,
        [
            Case(
                f"y = x[{key}]",
                {"x": x, "n": i64(3)},
                eval(f"x[{key}]", {"x": x, "n": 3}),
                dynamic=dynamic,
            )
            for key in map(str.strip, keys.split("|"))
        ],
    )


@both_kinds_of_size
def test_movement(opgraph, dynamic):
    x, m = counting(2, 3, 12), counting(5, 7)
    programs = {
        "reshape(x, [6, 12])": x.reshape(6, 12),
        "reshape(x, [4, -1, 2])": x.reshape(4, -1, 2),
        "reshape(transpose(x, [2, 0, 1]), [8, 9])": x.transpose(2, 0, 1).reshape(8, 9),
        "reshape(x[:, 1:, ::5], [3, 4])[::-1, 1:]": x[:, 1:, ::5].reshape(3, 4)[::-1, 1:],
        "reshape(x[0, 0, :1], [])": x[0, 0, 0],
        "reshape(x[:0], [5, 0])": np.zeros((5, 0), "f4"),
        "transpose(x, [-1, 1, 0])": x.transpose(2, 1, 0),
        "broadcast_to(m[:, None], [2, 5, 3, 7])": np.broadcast_to(m[:, None], (2, 5, 3, 7)),
        "squeeze(unsqueeze(x, 1), 1)": x,
        "unsqueeze(m, -1)": m[..., None],
        "flip(x, 1)": x[:, ::-1],
        "flip(x, [0, -1])": x[::-1, :, ::-1],
        "pad(m, [[1, 2], [3, 0]])": np.pad(m, [(1, 2), (3, 0)]),
        "pad(m + 1, [[0, 0], [9, 9]], -1) * 2": np.pad(m + 1, [(0, 0), (9, 9)], constant_values=-1)
        * 2,
        "pad(m[:0], [[1, 1], [0, 1]], 4)": np.full((2, 8), 4, "f4"),
        "tile(m, [2, 3])": np.tile(m, (2, 3)),
        "tile(m, [0, 1])": m[:0],
        "concat([m, -m, m[:0], m[1:2]])": np.concatenate([m, -m, m[1:2]]),
        "concat([x[..., 5:], x[..., :5] * 2], axis=-1)": np.concatenate(
            [x[..., 5:], x[..., :5] * 2], -1
        ),
        "concat([m, m + 1], axis=1)[:, 3:11:2]": np.concatenate([m, m + 1], 1)[:, 3:11:2],
        "concat([m])": m,
        "stack([m, m + 1, m + 2], axis=-1)": np.stack([m, m + 1, m + 2], -1),
        "stack([m[0, 0], m[1, 1]])": f32([0, 8]),
        "tril(m)": np.tril(m),
        "triu(m, 2)": np.triu(m, 2),
        "tril(x, -1)": np.tril(x, -1),
        "triu(m * inf, -1)": np.triu(m * np.inf, -1),
        "eye(3)": np.eye(3, dtype="f4"),
        "eye(m.shape[0], m.shape[1], dtype=i32)": np.eye(5, 7, dtype="i4"),
        "update_slice(m, -m[:2, :3], [3, 1])": np.where(
            np.pad(m[:2, :3] >= 0, [(3, 0), (1, 3)]), np.pad(-m[:2, :3], [(3, 0), (1, 3)]), m
        ),
    }
    inputs = {"x": x, "m": m}
    cases = [Case(f"y = {text}", inputs, want, dynamic=dynamic) for text, want in programs.items()]
    parts = dict(zip("abc", np.split(x, 3, -1)))
    cases.append(Case("a, b, c = split(x, 3, axis=-1)", {"x": x}, parts, dynamic=dynamic))
    cases.append(
        Case("y = one_hot(i, 4, f32)", {"i": i32([[2, 0, 3]])}, np.eye(4, dtype="f4")[[[2, 0, 3]]])
    )
    check(opgraph, cases)


def test_gather(opgraph, rng):
    x = counting(6, 5, 21)
    cases = []
    for axis, shape in itertools.product((0, 1, -1), ((), (0,), (1,), (37,), (2, 3))):
        i = array(rng.integers(-x.shape[axis], x.shape[axis], shape), "i32" if axis else "i64")
        want = np.take(x, i, axis) + 1
        cases.append(Case(f"y = gather(x, i, axis={axis}) + 1", {"x": x, "i": i}, want))
    order = rng.permutation(21)
    body = "y = gather(x[0, 0], gather(i, i, axis=0), axis=0)"
    cases.append(Case(body, {"x": x, "i": order}, x[0, 0][order[order]]))
    # Positions that padding or another part covers have no index to be out of range.
    body = "y = concat([pad(gather(x[0, 0], i - 5, axis=0), [[3, 3]]), x[1, 1]])"
    want = np.concatenate([np.pad(x[0, 0][order], 3), x[1, 1]])
    cases.append(Case(body, {"x": x, "i": order + 5}, want))
    check(opgraph, cases)


def test_an_index_is_checked_even_if_only_a_filler_is_picked(opgraph):
    inputs = {"x": counting(5, 0), "v": counting(5), "c": np.array(False), "i": i64([7])}
    picked_from = [
        "pad(x, [[0, 0], [1, 1]])",
        "concat([exp(x), ones([5, 1])], axis=1)",
        "rarely(c, exp(v), 1.0)",
    ]
    check(opgraph, [Case(f"y = {x}[i]", inputs, Fails("out of range")) for x in picked_from])


def test_indices_at_the_edges(opgraph):
    x, nothing, top = counting(5), counting(0, 3), array(2**64 - 1, "u64")
    out_of_range = Fails("out of range|empty")
    cases = [
        Case("y = x[i]", {"x": x, "i": array(3, "u64")}, f32(3)),
        Case("y = x[i]", {"x": x, "i": top}, Fails(r"below 2\^63")),
        Case("y = x[:i]", {"x": x, "i": top}, Fails(r"below 2\^63")),
        Case("y = x[[true, false]]", {"x": x}, Fails("a mask has extent 2 where the tensor has 5")),
        Case("y = x[0]", {"x": nothing}, out_of_range),
        Case("y = x[i]", {"x": nothing, "i": i64(-1)}, out_of_range),
        Case("y = x[i]", {"x": nothing, "i": i64([0])}, out_of_range),
        Case("y = x[i]", {"x": nothing, "i": i64([0])}, out_of_range, dynamic=False),
        Case("y = x[i]", {"x": nothing, "i": i64([])}, nothing),
        Case("y = x[:, 2]", {"x": nothing}, nothing[:, 2]),
        Case("y = x[::-1, 1:]", {"x": nothing}, nothing[:, 1:]),
    ]
    for step in (-(2**63), -2, 3, 2**63 - 1):
        cases.append(Case("y = x[::k][::k]", {"x": x, "k": i64(step)}, x[::step][::step]))
    check(opgraph, cases)


def test_temporaries_of_many_sizes(opgraph):
    """Enough unrelated sizes that the host has to name the workspace's offsets."""
    inputs = {f"x{n}": counting(n) for n in range(2, 72)}
    sums = "".join(f"s{name} = cumsum({name})\n" for name in inputs)
    total = " + ".join(f"s{name}[-1]" for name in inputs)
    body = f"{sums}t = {total}\ny = concat([{', '.join(f's{name}[:2] + t' for name in inputs)}])"
    want = np.tile(f32([0, 1]), len(inputs)) + sum(x.sum() for x in inputs.values())
    case = Case(body, inputs, want)
    assert "offset" in opgraph.dump(case.source("g"), "--emit", "kernels")
    check(opgraph, [case], modes=["optimised"])


def test_every_dtype_moves(opgraph, rng):
    body = """t = transpose(x, [1, 0])
        r = x[::-1, ::-2]
        c = concat([x, x[:, :3]], axis=1)
        g = gather(x, i, axis=1)"""
    cases, i = [], rng.integers(0, 35, 19)
    for dtype in ALL:
        x = samples(rng, dtype, (18, 35))
        wanted = {"t": x.T, "r": x[::-1, ::-2], "c": np.concatenate([x, x[:, :3]], 1), "g": x[:, i]}
        cases.append(Case(body, {"x": x, "i": i}, wanted))
    check(opgraph, cases)


@both_kinds_of_size
def test_large_transposes(opgraph, rng, dynamic):
    cases = []
    for dtype, shape, order in [
        ("f32", (515, 259), (1, 0)),
        ("u8", (300, 333), (1, 0)),
        ("f16", (256, 128), (1, 0)),
        ("f64", (130, 67), (1, 0)),
        ("f32", (3, 65, 129), (0, 2, 1)),
        ("i32", (33, 5, 70), (2, 1, 0)),
        ("f32", (2, 31, 4, 16), (0, 2, 1, 3)),
        ("u8", (97, 131, 3), (2, 0, 1)),
        ("f32", (3, 97, 131), (1, 2, 0)),
        ("i16", (9001, 2), (1, 0)),
    ]:
        x = samples(rng, dtype, shape)
        extents = {"x": ", ".join(f"N{n}" if dynamic and n > 3 else str(n) for n in shape)}
        body = f"y = transpose(x + x, {list(order)})"
        cases.append(Case(body, {"x": x}, (x + x).transpose(order), extents=extents))
    x = samples(rng, "f32", (203, 203))
    cases.append(Case("y = x - transpose(x, [1, 0])", {"x": x}, x - x.T, dynamic=dynamic))
    check(opgraph, cases, modes=["optimised", "-O0"])


@both_kinds_of_size
@pytest.mark.parametrize("side", [6, 301], ids=["small", "threaded"])
def test_in_place_names_read_the_old_values(opgraph, dynamic, side):
    x, z = counting(side, side) % 64, counting(side, side) % 7
    shifted = np.concatenate([x[:1], x[:-1]])
    programs = {
        "x = x * 2 + z": {"x": x * 2 + z},
        "x = x": {"x": x},
        "x = z": {"x": z},
        "x = ones_like(x)": {"x": np.ones_like(x)},
        "x = transpose(x, [1, 0])": {"x": x.T},
        "x = flip(x, 1) + x": {"x": x[:, ::-1] + x},
        "x = x - x[0]": {"x": x - x[0]},
        "x = x - x[:, :1][:, 0, None]": {"x": x - x[:, :1]},
        "x = x - sum(x, axis=1, keepdims=true)": {"x": x - x.sum(1, keepdims=True)},
        "x = x - max(x)": {"x": x - x.max()},
        "x = cumsum(x, axis=0)": {"x": x.cumsum(0)},
        "x = x @ z": {"x": x @ z},
        "x = update_slice(x, x[:-1], [1, 0])": {"x": shifted},
        "t = x; x = z; z = t": {"x": z, "z": x},
        "y = transpose(x, [1, 0]); x = x + 1": {"x": x + 1, "y": x.T},
        "t = x; x = x + 1; y = sum(t, axis=0); z = x": {"x": x + 1, "y": x.sum(0), "z": x + 1},
        "y = x; x = update_slice(x, x[:-1], [1, 0])": {"x": shifted, "y": x},
        "x = x + 1; x = update_slice(x, x[:-1], [1, 0]); y = x * 2": {
            "x": shifted + 1,
            "y": shifted * 2 + 2,
        },
    }
    cases = [Case(body, {"x": x, "z": z}, want, dynamic=dynamic) for body, want in programs.items()]
    cases.append(
        Case(
            "y = x * step; step = step + 1", {"x": x, "step": f32(3)}, {"y": x * 3, "step": f32(4)}
        )
    )
    check(opgraph, cases, modes=["optimised", "-O0", "evaluator"][: 3 if side < 100 else 2])


def test_outputs_that_are_inputs_or_each_other(opgraph):
    x = counting(3, 9)
    wanted = {
        "a": x,
        "b": x,
        "c": x + 1,
        "d": x + 1,
        "e": (x + 1).ravel(),
        "n": i64(3),
        "s": f32(2),
    }
    body = "a = x; b = x; c = x + 1; d = c; e = reshape(c, [-1]); n = x.shape[0]; s = k"
    check(opgraph, [Case(body, {"x": x, "k": f32(2)}, wanted)])


def test_sizes_that_must_agree_are_checked_at_the_call(opgraph):
    def case(body, a, b, extents):
        return Case(
            body, {"a": counting(*a), "b": counting(*b)}, Fails("^status 1"), extents=extents
        )

    vectors, matrices = {"a": "N", "b": "M"}, {"a": "2, N", "b": "M, 2"}
    check(
        opgraph,
        [
            case("y = a + b", [3], [4], vectors),
            case("y = a + b", [3], [1], vectors),
            case("y = a @ b", [2, 3], [4, 2], matrices),
            case("y = concat([a, b])", [2, 3], [4, 2], matrices),
            case("y = reshape(a, [-1, 2])", [3], [1], vectors),
            case("y: f32[N] = b", [3], [4], vectors),
            case("y, z = split(a, 2)", [3], [4], vectors),
        ],
        modes=["optimised", "-O0"],
    )


@pytest.mark.parametrize("dtype", ["f32", "u8"])
def test_parts_that_meet_anywhere_in_a_long_row(opgraph, dtype):
    """Some vectors lie within one part, some cross a join, and some hold a whole part."""
    source = f"""graph g(a: {dtype}[2, A], b: {dtype}[2, B], c: {dtype}[2, C]) -> (y, z) {{
      y = pad(concat([a, b[:, ::-1], c], axis=1), [[1, 0], [2, 1]])[:, ::-1]
      z = concat([c, a], axis=1)
      z[:, C // 2:C] = c[:, :C - C // 2] + 1
    }}"""
    lengths = [0, 1, 31, 32, 33, 128, 300]
    calls = [
        Call("g", {n: array(counting(2, k) % 251, dtype) for n, k in zip("abc", ks)})
        for ks in itertools.product(lengths, lengths[1::2], lengths[::3])
    ]
    for call, got in zip(calls, opgraph.build(source).run(calls)):
        a, b, c = call.inputs.values()
        y, z, n = np.hstack([a, b[:, ::-1], c]), np.hstack([c, a]), c.shape[1]
        z[:, n // 2 : n] = c[:, : n - n // 2] + 1
        np.testing.assert_array_equal(got["y"], np.pad(y, [[1, 0], [2, 1]])[:, ::-1])
        np.testing.assert_array_equal(got["z"], z)
    for target, count in ("x86-64-v3", 2), ("x86-64-v4", 0):
        assert (
            opgraph.dump(source, "--after", "schedule", "--target", target).count("edges:") == count
        )


@pytest.mark.parametrize(
    "y, has_edges",
    [
        ("p[:, :N] + p[:, 8:]", True),
        ("dropout(p, 0.5)", False),
        (" + ".join(f"p[:, {i}:N + {i}]" for i in range(9)), False),
    ],
)
def test_edges_are_found_only_where_masks_are_much_of_the_work(opgraph, y, has_edges):
    source = f"graph g(x: f32[2, N]) -> (y) {{ p = pad(x, [[0, 0], [4, 4]]); y = {y} }}"
    dump = opgraph.dump(source, "--after", "schedule", "--target", "x86-64-v3")
    assert ("edges:" in dump) == has_edges
