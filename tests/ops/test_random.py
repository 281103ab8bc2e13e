"""The generator, its streams, and the distributions built on it."""

import math
from statistics import NormalDist

import numpy as np
import pytest
from harness import FLOATS, Call, Case, Close, array, check, difference, f32, i64
from harness.reference import philox

# The known-answer vectors of Random123: counter, key, block.
PUBLISHED = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


def words(positions, seed, stream=0, call=0, draw=0):
    """The documented mapping from a position to a Philox word."""
    block = positions // 4
    blocks = philox(
        [block % 2**32, block >> 32, stream * 16 + draw, call], [seed % 2**32, seed >> 32]
    )
    return np.take_along_axis(blocks, positions[..., None] % 4, -1)[..., 0]


def test_the_reference_gives_the_published_vectors():
    for counter, key, block in PUBLISHED:
        assert philox(counter, key).tolist() == block


@pytest.mark.portable
def test_the_bits_are_philox(opgraph, rng):
    seed, anywhere = 0x299F31D0A4093822, rng.integers(0, 2**63, 50)
    near = {"n": i64(131), "first": i64(2**34 - 61)}  # crosses into the counter's second word
    check(
        opgraph,
        [
            Case(
                "y = random_bits(arange(n), stream=0)", {"n": i64(4)}, array(PUBLISHED[0][2], "u32")
            ),
            Case(f"y = random_bits(p, seed={seed})", {"p": anywhere}, words(anywhere, seed)),
            Case("y = random_bits(arange(n), seed=1)", {"n": i64(131)}, words(np.arange(131), 1)),
            Case(
                "y = random_bits(arange(n) + first, seed=1)",
                near,
                words(np.arange(131) + 2**34 - 61, 1),
            ),
            Case(
                "unused = rand([2]); y = random_bits(arange(70)); z = random_bits(arange(70))",
                {},
                {"y": words(np.arange(70), seed, 2), "z": words(np.arange(70), seed, 3)},
                seed=seed,
            ),
        ],
    )


@pytest.mark.portable
def test_values_are_stable_across_releases(opgraph):
    """Users' results depend on these formulas. If this fails, it is the compiler that is wrong."""
    a, b, c = (words(np.arange(67), 42, draw=draw).astype(object) for draw in range(3))
    quantiles = [NormalDist().inv_cdf((word % 2**31 + 0.5) / 2**32) for word in a]
    unit = f32((a >> 8) / 2**24)
    draws = {
        "rand([n], seed=42)": (unit, None),
        "rand([n], f64, seed=42)": (array(((a >> 5 << 26) + (b >> 6)) / 2**53, "f64"), None),
        "uniform([n], seed=42)": (unit * 2 - 1, None),
        "randint(-7, 1000, [n], seed=42)": (
            i64((((a << 64) + (b << 32) + c) * 1007 >> 96) - 7),
            None,
        ),
        "randn([n], seed=42)": (f32(quantiles) * f32(1 - 2 * (a >> 31)), Close(4, 1e-7)),
    }
    check(opgraph, [Case(f"y = {call}", {"n": i64(67)}, *answer) for call, answer in draws.items()])


def test_a_context_advances_once_a_call_and_can_be_reseeded(opgraph):
    library = opgraph.build("""
        graph fresh(n: i64[]) -> (y) { y = random_bits(arange(n)) }
        graph fixed(n: i64[]) -> (y) { y = random_bits(arange(n), seed=9) }""").open()
    context, positions = library.context(), np.arange(40)
    for call in range(3):
        assert not difference(library["fresh"](context, n=40)["y"], words(positions, 0, 1, call))
    context.reseed(77)
    for call in range(2):
        assert not difference(library["fresh"](context, n=40)["y"], words(positions, 77, 1, call))
    for _ in range(2):
        assert not difference(library["fixed"](context, n=40)["y"], words(positions, 9))


@pytest.mark.portable
def test_an_element_depends_only_on_its_position(opgraph):
    def all_true(y):
        assert y.all()

    cases = []
    for draw in ("rand({}, seed=3)", "randn({}, f64, seed=3)", "randint(0, 1000, {}, seed=3)"):
        whole, flat = draw.format("[n, 11]"), draw.format("[n * 11 + 5]")
        body = f"""a = {whole}; b = {flat}[:-5]
            y = concat([
              reshape(a, [-1]) == b,
              a[::-1, 7] == b[7::11][::-1],
              transpose(a, [1, 0])[3, 1:] == b[14::11],
            ])"""
        cases.append(Case(body, {"n": i64(37)}, all_true))
    check(opgraph, cases)


def test_thread_count_changes_no_value(opgraph):
    built = opgraph.build(
        "graph g(n: i64[]) -> (a, b) { a = randn([n, 7]); b = randint(9, shape=[n]) }"
    )
    first, *others = built.run(Call("g", {"n": i64(100003)}, 5, threads) for threads in (1, 2, 5))
    assert not any(difference(other[name], first[name]) for other in others for name in "ab")


COUNT = 1 << 20


def draws(opgraph, **calls):
    body = "; ".join(f"{name} = {call}" for name, call in calls.items())
    source = f"graph g(n: i64[]) -> ({', '.join(calls)}) {{ {body} }}"
    return opgraph.build(source).open()["g"](n=COUNT)


def assert_even(counts):
    """Chi-squared, within five deviations either way: too even is wrong as well."""
    expected, freedom = counts.mean(), counts.size - 1
    statistic = np.sum((counts - expected) ** 2) / expected
    assert abs(statistic - freedom) < 5 * math.sqrt(2 * freedom)


def assert_uniform(u):
    """Kolmogorov and Smirnov's test at about one in a million, then neighbours in pairs."""
    distance = np.abs(np.sort(u) - (np.arange(u.size) + 0.5) / u.size).max()
    assert distance * math.sqrt(u.size) < 2.7
    cells = np.minimum(u * 32, 31).astype(int)
    for lag in (1, 2, 4, 1024):
        pairs = cells.reshape(-1, 2, lag)
        assert_even(np.bincount((pairs[:, 0] * 32 + pairs[:, 1]).ravel(), minlength=1024))


def test_uniform(opgraph):
    y = draws(opgraph, a="rand([n])", b="rand([n], f64)", c="uniform([n], f32, -2, 6)")
    for u in (y["a"], y["b"], (y["c"] + 2) / 8):
        assert_uniform(u.astype(np.float64))
    assert_uniform(np.stack([y["a"], y["b"]], 1).ravel())  # the streams are independent
    assert_uniform(y["b"] * 2**30 % 1)  # f64 has more than 32 random bits


def test_rounding_never_reaches_the_upper_bound(opgraph):
    calls = {f"unit_{t}": f"rand([n], {t})" for t in FLOATS}
    calls |= {f"narrow_{t}": f"uniform([n], {t}, 100, 101)" for t in FLOATS}
    for name, y in draws(opgraph, **calls).items():
        low, y = 100 * name.startswith("narrow"), y.astype(np.float64)
        assert low <= y.min() and y.max() < low + 1, name
        assert low or abs(y.mean() - 0.5) < 0.004, name


def test_normal(opgraph):
    y = draws(opgraph, a="randn([n])", b="randn([n], f64)", c="normal(3, 0.5, [n])")
    grid = np.linspace(-7, 7, 20001)
    cumulative = [math.erfc(-z / math.sqrt(2)) / 2 for z in grid]
    for z in (y["a"], y["b"], (y["c"] - 3) / 0.5):
        z = z.astype(np.float64)
        assert_uniform(np.interp(z, grid, cumulative))
        for power, moment, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
            assert abs(np.mean(z**power) - moment) < 5 * math.sqrt(variance / COUNT)
        expected = COUNT * math.erfc(3.5 / math.sqrt(2)) / 2
        for tail in (z > 3.5, z < -3.5):
            assert abs(tail.sum() - expected) < 5 * math.sqrt(expected)


def test_randint_has_no_bias(opgraph):
    """Over three quarters of a word's range, a remainder favours the low third of the values two
    to one, and a multiplication every third value."""
    y = draws(
        opgraph,
        small="randint(-50, 50, [n])",
        word=f"randint(0, {3 * 2**30}, [n])",
        double=f"randint({-3 * 2**61}, {3 * 2**61}, [n])",
        narrow=f"randint({-3 * 2**29}, {3 * 2**29}, [n], i32)",
    )
    assert_even(np.bincount(y["small"] + 50, minlength=100))
    assert (y["small"].min(), y["small"].max()) == (-50, 49)
    for name, low, span in [
        ("word", 0, 3 * 2**30),
        ("double", -3 * 2**61, 3 * 2**62),
        ("narrow", -3 * 2**29, 3 * 2**30),
    ]:
        assert_uniform((y[name].astype(np.float64) - low) / span)
        assert_even(np.bincount(y[name] % 96))


def test_dropout_keeps_its_share(opgraph):
    y = draws(opgraph, y="where(rand([n]) >= 0.1, 2.0, 0.0)")["y"]
    assert abs(np.mean(y == 2) - 0.9) < 5 * math.sqrt(0.09 / COUNT)
