"""--state: a model that keeps its cache in place gives what ONNX Runtime does by copying it."""

import json

import numpy as np
import pytest
from harness import Call, Failure, i32, i64
from small_models import expected, normal, parse, save

STATE = ("--state", "past.*=present.*")
CAPACITY = 11

ATTEND = """keys = Transpose<perm = [0, 1, 3, 2]>({k})
    half = Constant<value_float = 0.5>()
    scaled = Mul(keys, half)
    scores = MatMul(x, scaled)
    weights = Softmax<axis = -1>(scores)
    {y} = MatMul(weights, {v})"""
APPEND = """doubled = Add(x, x)
    {k} = Concat<axis = 2>("past.k", x)
    {v} = Concat<axis = 2>("past.v", doubled)"""
PASTS = 'float[B, 2, P, 16] "past.k", float[B, 2, P, 16] "past.v"'
PRESENTS = 'float[B, 2, Q, 16] "present.k", float[B, 2, Q, 16] "present.v"'
NAMES = {"k": '"present.k"', "v": '"present.v"', "y": "y"}


def appending(more_inputs=""):
    return parse(f"""g (float[B, 2, S, 16] x, {more_inputs} {PASTS})
        => (float[B, 2, S, 16] y, {PRESENTS}) {{
        {APPEND.format(**NAMES)}
        {ATTEND.format(**NAMES)} }}""")


def merged():
    """As Optimum joins the first step and the later ones. `memory` is made once, and then kept."""
    outputs = "float[] y1, float[] k1, float[] v1, float[] m1"
    names = {"k": "k1", "v": "v1", "y": "seen"}
    return parse(f"""g (float[B, 2, S, 16] x, {PASTS}, float[B, 16] "past.memory", bool[1] again)
        => (float[B, 2, S, 16] y, {PRESENTS}, float[B, 16] "present.memory") {{
        y, "present.k", "present.v", "present.memory" = If(again) <
          then_branch = later () => ({outputs}) {{
            {APPEND.format(**names)}
            {ATTEND.format(**names)}
            total = ReduceSum<keepdims = 0>("past.memory")
            y1 = Add(seen, total)
            m1 = Constant<value = float[0, 16] {{}}>()
          }},
          else_branch = first () => ({outputs}) {{
            k1 = Neg(x)
            v1 = Abs(x)
            {ATTEND.format(**names | {"y": "y1"})}
            axes = Constant<value_ints = [1, 2]>()
            m1 = ReduceSum<keepdims = 0>(x, axes)
          }}> }}""")


def grouped():
    return parse(f"""g (float[B, S, 64] q, float[B, S, 32] k, float[B, S, 32] v,
        {PASTS.replace("16", "D")}, int32[B] last, int32 total)
        => (float[B, S, 64] y, {PRESENTS}) {{
        y, "present.k", "present.v" = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2>(q, k, v, "past.k", "past.v", last, total) }}""")


def converse(opgraph, model, steps, cache="f32", batch=2, **others):
    """Each step is the model's inputs, and those that only we take."""
    built = opgraph.build(save(opgraph, model), *STATE, "--cache", cache)
    dtype, tolerance = (np.float32, 1e-5) if cache == "f32" else (np.float16, 2e-2)
    ours = {f"past.{n}": np.full((batch, 2, CAPACITY, 16), 7, dtype) for n in "kv"} | others
    theirs = {f"past.{n}": np.zeros((batch, 2, 0, 16), np.float32) for n in "kv"} | others
    for feed, extra in steps:
        given = {port.name: (feed | ours)[port.name] for port in model.graph.input} | extra
        (got,), want = built.run([Call("model", given)]), expected(model, feed | theirs)
        assert not isinstance(got, Failure), got
        np.testing.assert_allclose(got["y"], want["y"], atol=tolerance)
        for name in ours:
            ours[name], new = got[name], want[name.replace("past", "present")]
            theirs[name] = new if len(new) else theirs[name]
        used = theirs["past.k"].shape[2]
        if "last" not in feed or len(set(feed["last"])) == 1:
            np.testing.assert_allclose(
                ours["past.v"][:, :, :used], theirs["past.v"], atol=tolerance
            )
        assert (ours["past.k"][:, :, used:] == 7).all()


@pytest.mark.portable
@pytest.mark.parametrize("cache", ["f32", "f16"])
def test_rows_in_use_are_passed(opgraph, rng, cache):
    sizes = [(0, 9), (9, 1), (10, 0), (10, 1)]
    steps = [({"x": normal(rng, 2, 2, new, 16)}, {"P": i64(old)}) for old, new in sizes]
    converse(opgraph, appending(), steps, cache)


@pytest.mark.portable
def test_rows_in_use_come_from_the_mask(opgraph, rng):
    steps = [
        ({"x": normal(rng, 2, 2, new, 16), "attention_mask": np.ones((2, total), np.int64)}, {})
        for new, total in [(3, 3), (1, 4), (2, 6)]
    ]
    converse(opgraph, appending("int64[B, M] attention_mask,"), steps)


@pytest.mark.portable
@pytest.mark.parametrize("cache", ["f32", "f16"])
def test_a_merged_decoder(opgraph, rng, cache):
    steps = [
        ({"x": normal(rng, 2, 2, new, 16), "again": np.array([old > 0])}, {"P": i64(old)})
        for old, new in [(0, 2), (2, 1), (3, 1)]
    ]
    converse(opgraph, merged(), steps, cache, **{"past.memory": normal(rng, 2, 16)})


def grouped_feed(rng, count, lengths):
    new = {name: normal(rng, len(lengths), count, n) for name, n in zip("qkv", [64, 32, 32])}
    return new | {"last": i32(lengths) - 1, "total": i32(max(lengths))}


@pytest.mark.portable
@pytest.mark.parametrize("cache", ["f32", "f16"])
def test_grouped_query_attention(opgraph, rng, cache):
    sizes = [(9, [9, 9]), (1, [10, 10]), (1, [11, 6])]
    converse(opgraph, grouped(), [(grouped_feed(rng, *size), {}) for size in sizes], cache)


@pytest.mark.parametrize("cache", ["f32", "f16"])
@pytest.mark.parametrize("model", [appending, merged, grouped])
def test_no_old_row_is_copied(opgraph, model, cache):
    path = save(opgraph, model())
    sizes = {grouped: ["P=1000000", "total=999999"]}.get(model, ["capacity=1000000", "P=999998"])
    report = opgraph("explain", path, *STATE, "--cache", cache, "B=1", "S=1", *sizes, "--json")
    (graph,) = json.loads(report.stdout)["graphs"]
    assert max(kernel["bytes_written"]["value"] for kernel in graph["kernels"]) <= 256


@pytest.mark.parametrize("model", [appending, merged, grouped])
def test_going_past_the_capacity_is_refused(opgraph, rng, model):
    graph = opgraph.build(save(opgraph, model()), *STATE).open()["model"]
    state = {f"past.{n}": normal(rng, 1, 2, 4, 16) for n in "kv"}
    feed = {"x": normal(rng, 1, 2, 2, 16), "P": i64(3)}
    if model is merged:
        feed |= {"again": np.array([True]), "past.memory": normal(rng, 1, 16)}
    with pytest.raises(Exception, match="the state has room for 4 rows, but the call needs 5"):
        graph(**state, **(grouped_feed(rng, 2, [5]) if model is grouped else feed))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--state", "past.k"], "--state needs IN=OUT"),
        (["--state", "past.*=present.k"], "one * on each side"),
        (["--state", "pas.k=present.k"], "there is no input 'pas.k'"),
        (["--state", "past.*=presents.*"], "has no output 'presents.k'"),
        ([*STATE, "--state", "past.k=y"], "'past.k' is updated in place already"),
        ([*STATE, "--set", "P=4"], "along an axis that is not a run-time size"),
        (["--state", "past.k=present.v"], "does not append to the first"),
        (["--cache", "f16"], "--cache needs --state"),
        ([*STATE, "--cache", "i8"], "--cache takes f32 or f16"),
    ],
)
def test_refusals(opgraph, flags, message):
    process = opgraph("check", save(opgraph, appending()), *flags, status=None)
    assert process.returncode in (1, 2) and message in process.stderr


def test_a_narrow_state_may_be_reshaped_after_its_patch(opgraph):
    source = """graph g(x: f32[1, 1], h: f32[A, B]) -> (new) {
      new = reshape(update_slice(h, x, [0, 0]), [B, A])
    }"""
    words = ["x=[[9]]", "h=[[1, 2], [3, 4]]", "--state", "h=new", "--cache", "f16"]
    assert "[[9. 2.]" in opgraph("run", opgraph.file(source), *words).stdout
