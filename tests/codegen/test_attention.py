"""Attention as one kernel: every edge of a tile and a block, and every way of spelling it."""

import itertools
import json

import numpy as np
import pytest
from harness import Call, Failure

SIGNATURE = "q: f32[B, 2, S, {0}], k: f32[B, 2, T, {0}], v: f32[B, 2, T, {1}], m: f32[B, 1, S, T]"
SCORES = "q @ swapaxes(k, 2, 3)"
IS_PAST = "arange(T) <= arange(S)[:, None]"

# Each gives y, and has its scores in NumPy.
FORMS = {
    "plain": ("attention(q, k, v, scale=0.5)", lambda s, m, past: s / 2),
    "causal": (
        "attention(q, k, v, causal=true, scale=1.0)",
        lambda s, m, past: np.where(past, s, -np.inf),
    ),
    "masked": (
        "attention(q, k, v, m < 1, scale=1.0)",
        lambda s, m, past: np.where(m < 1, s, -np.inf),
    ),
    "biased": (f"softmax({SCORES} / 3 + m) @ v", lambda s, m, past: s / 3 + m),
    "lowest": (
        f"softmax({SCORES} + where({IS_PAST}, 0.0, -3e38)) @ v",
        lambda s, m, past: np.where(past, s, -np.inf),
    ),
    "capped": (
        f"softmax(reshape(tanh(reshape({SCORES}, [2 * B, S, T])) * 4, [B, 2, S, T])) @ v",
        lambda s, m, past: np.tanh(s) * 4,
    ),
}


def inputs(rng, queries, keys, depth, width):
    shapes = {"q": (2, queries, depth), "k": (2, keys, depth), "v": (2, keys, width)}
    shapes["m"] = (1, queries, keys)
    return {name: rng.standard_normal((2, *shape), "f") for name, shape in shapes.items()}


def reference(score, q, k, v, m):
    s = score(q.astype(float) @ k.swapaxes(2, 3), m, np.tri(*m.shape[2:], dtype=bool))
    weights = np.nan_to_num(np.exp(s - s.max(-1, keepdims=True, initial=-np.inf)))
    return np.nan_to_num(weights / weights.sum(-1, keepdims=True)) @ v


@pytest.mark.portable
@pytest.mark.parametrize(("depth", "width"), [(16, 24), (11, 13)])
def test_every_edge(opgraph, rng, depth, width):
    signature = SIGNATURE.format(depth, width)
    source = "".join(f"graph {n}({signature}) -> (y) {{ y = {f[0]} }}\n" for n, f in FORMS.items())
    sizes = [*itertools.product([1, 9, 33], [0, 1, 7, 49]), (0, 3), (70, 100), (8, 257), (2, 600)]
    feeds = [inputs(rng, *size, depth, width) for size in sizes]
    calls = [Call(name, feed) for name in FORMS for feed in feeds]
    for call, result in zip(calls, opgraph.build(source).run(calls)):
        assert not isinstance(result, Failure), result
        wanted = reference(FORMS[call.graph][1], **call.inputs)
        np.testing.assert_allclose(result["y"], wanted, atol=2e-5, err_msg=call.graph)


@pytest.mark.parametrize("form", FORMS)
def test_no_scores_are_stored(opgraph, form):
    source = f"graph g({SIGNATURE.format(16, 16)}) -> (y) {{ y = relu({FORMS[form][0]}) }}"
    report = opgraph("explain", opgraph.file(source), "B=1", "S=15000", "T=15000", "--json")
    (graph,) = json.loads(report.stdout)["graphs"]
    assert [kernel["kind"] for kernel in graph["kernels"]] == ["attention"]


@pytest.mark.parametrize("biases", [19, 20, 21, 22, 40])
def test_scores_that_take_many_steps(opgraph, rng, biases):
    """Around the most that the pattern may hold."""
    scores = SCORES + " + m" * biases
    body = f"w = softmax({scores}); y = where(w != w, 0, w) @ v"
    source = f"graph g({SIGNATURE.format(16, 16)}) -> (y) {{ {body} }}"
    feed = inputs(rng, 9, 20, 16, 16)
    feed["m"] /= biases
    [result] = opgraph.build(source).run([Call("g", feed)])
    wanted = reference(lambda s, m, past: s + biases * m, **feed)
    np.testing.assert_allclose(result["y"], wanted, atol=1e-4)


def test_weights_that_are_wanted_are_stored(opgraph, rng):
    source = f"graph g({SIGNATURE.format(8, 8)}) -> (y, p) {{ p = softmax({SCORES}); y = p @ v }}"
    feed = inputs(rng, 5, 6, 8, 8)
    (result,) = opgraph.build(source).run([Call("g", feed)])
    np.testing.assert_allclose(result["y"], result["p"] @ feed["v"], atol=1e-5)


@pytest.mark.parametrize(("queries", "keys"), [(6, 100), (6, 300), (9, 100)])
def test_rows_with_no_ordinary_score(opgraph, rng, queries, keys):
    body = f"""p = softmax({SCORES} + m)
      y = softmax({SCORES} * 2 + m) @ v
      z = where(isnan(p), 0, p) @ v
      w = attention(q, k, v, m)"""
    source = f"graph g({SIGNATURE.format(8, 8)}) -> (y, z, w) {{ {body} }}"
    feed = inputs(rng, queries, keys, 8, 8)
    m = feed["m"][0, 0]
    m[0], m[1], m[2, 70], m[3, 70], m[4, :60], m[5, 40:] = (
        -np.inf,
        -3e38,
        np.nan,
        np.inf,
        -np.inf,
        -3e38,
    )
    fused, plain = (opgraph.build(source, *f).run([Call("g", feed)])[0] for f in ([], ["-O0"]))
    assert np.isnan(plain["y"][0, 0, :6, 0]).tolist() == [True, False, True, True, False, False]
    for name in "yzw":
        np.testing.assert_allclose(fused[name], plain[name], atol=1e-5, err_msg=name)


@pytest.mark.portable
@pytest.mark.parametrize(("queries", "keys"), [(80, 90), (2, 3000)])
def test_grouped_heads_and_threads(opgraph, rng, queries, keys):
    source = """graph g(q: f32[2, 3, S, 8], k: f32[2, 1, T, 8]) -> (y, one) {
      y = attention(q, k, k, causal=true)
      one = attention(q[:, :1, :1], k, k)
    }"""
    q, k = rng.standard_normal((2, 3, queries, 8), "f"), rng.standard_normal((2, 1, keys, 8), "f")
    alone, shared = opgraph.build(source).run(
        Call("g", {"q": q, "k": k}, threads=n) for n in (1, 3)
    )
    assert alone["y"].tobytes() == shared["y"].tobytes()
    m = np.zeros((1, 1, queries, keys))
    wanted = reference(lambda s, m, past: np.where(past, s, -np.inf) / 8**0.5, q, k, k, m)
    np.testing.assert_allclose(alone["y"], wanted, atol=1e-5)
    wanted = reference(lambda s, m, past: s / 8**0.5, q[:, :1, :1], k, k, m)
    np.testing.assert_allclose(alone["one"], wanted, atol=1e-5)


@pytest.mark.parametrize(("queries", "is_fused"), [(1, False), (4, False), (5, True)])
def test_few_queries_are_not_fused_with_keys_that_lie_across_their_heads(
    opgraph, queries, is_fused
):
    ports = f"q: f32[8, {queries}, 64], k: f32[8, 64, K], v: f32[8, K, 64]"
    source = f"graph g({ports}) -> (y) {{ y = softmax(q @ k) @ v }}"
    assert ("_attention" in opgraph.dump(source, "--emit", "kernels")) == is_fused
