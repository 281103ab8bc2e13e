"""An encoder, a decoder and a residual network, small enough for every target, and written as
exporters write them."""

import re

import numpy as np
import pytest
from harness import f32, i64
from small_models import agree, normal, parse, save

ENCODER = """
encoder (int64[batch, sequence] ids, int64[batch, sequence] mask)
=> (float[batch, sequence, 16] y) {
    shape = Shape(ids)
    one = Constant<value = int64 {1}>()
    length = Gather(shape, one)
    end = Unsqueeze<axes = [0]>(length)
    start = Constant<value = int64[1] {0}>()
    positions = Slice(places, start, end)
    words = Gather(table, ids)
    sum = Add(positions, words)
    x = local.Norm(sum, gain)
    q = local.Heads<order = [0, 2, 1, 3]>(x, wq)
    k = local.Heads<order = [0, 2, 3, 1]>(x, wk)
    v = local.Heads<order = [0, 2, 1, 3]>(x, wv)
    wide = Unsqueeze<axes = [1, 2]>(mask)
    open = Cast<to = 1>(wide)
    shut = Sub(unit, open)
    bias = Mul(shut, lowest)
    products = MatMul(q, k)
    scores = Add(products, bias)
    weights = Softmax<axis = 3>(scores)
    heads = MatMul(weights, v)
    ordered = Transpose<perm = [0, 2, 1, 3]>(heads)
    merged = Constant<value = int64[3] {0, 0, -1}>()
    mixed = Reshape(ordered, merged)
    hidden = MatMul(mixed, wq)
    bent = Erf(hidden)
    residual = Add(bent, x)
    y = local.Norm(residual, gain)
}
<domain: "local", opset_import: ["" : 11]>
Norm (x, gain) => (y) {
    mean = ReduceMean<axes = [-1]>(x)
    centred = Sub(x, mean)
    two = Constant<value = float {2}>()
    squares = Pow(centred, two)
    variance = ReduceMean<axes = [-1]>(squares)
    deviation = Sqrt(variance)
    scaled = Div(centred, deviation)
    y = Mul(scaled, gain)
}
<domain: "local", opset_import: ["" : 11]>
Heads <order> (x, w) => (y) {
    p = MatMul(x, w)
    shape = Shape(p)
    outer = Constant<value = int64[2] {0, 1}>()
    kept = Gather(shape, outer)
    inner = Constant<value = int64[2] {2, -1}>()
    split = Concat<axis = 0>(kept, inner)
    heads = Reshape(p, split)
    y = Transpose<perm: ints = @order>(heads)
}
"""

DECODER = """
decoder (int64[batch, sequence] ids) => (float[batch, sequence, 37] y) {
    length = Shape<start = 1>(ids)
    x = Gather(table, ids)
    normed = LayerNormalization(x, gain, gain)
    rows = Constant<value_ints = [-1, 16]>()
    flat = Reshape<allowzero = 1>(normed, rows)
    packed = Gemm(flat, wqkv, bqkv)
    open = Constant<value_ints = [-1]>()
    inner = Constant<value_ints = [6, 8]>()
    shape = Concat<axis = 0>(open, length, inner)
    split = Reshape(packed, shape)
    heads = Transpose<perm = [0, 2, 1, 3]>(split)
    q, k, v = Split<axis = 1, num_outputs = 3>(heads)
    keys = Transpose<perm = [0, 1, 3, 2]>(k)
    products = MatMul(q, keys)
    square = Concat<axis = 0>(length, length)
    shut = ConstantOfShape<value = float[1] {-1e30}>(square)
    one = Constant<value_int = 1>()
    future = Trilu(shut, one)
    scores = Add(products, future)
    weights = Softmax(scores)
    mixed = MatMul(weights, v)
    ordered = Transpose<perm = [0, 2, 1, 3]>(mixed)
    whole = Shape(x)
    merged = Reshape(ordered, whole)
    bent = Gelu<approximate = "tanh">(merged)
    residual = Add(bent, x)
    vocabulary = Transpose(table)
    y = MatMul(residual, vocabulary)
}
"""

RESIDUAL = """
residual (float[batch, 3, 12, 12] image) => (float[batch, 5] y) {
    a = Conv<pads = [2, 2, 2, 2], strides = [2, 2]>(image, stem)
    b = BatchNormalization(a, gain, shift, shift, variance)
    c = Relu(b)
    d = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(c)
    e = Conv<pads = [1, 1, 1, 1]>(d, block, shift)
    f = BatchNormalization<epsilon = 0.1>(e, gain, shift, gain, variance)
    g = Add(f, d)
    h = Relu(g)
    i = GlobalAveragePool(h)
    j = Flatten(i)
    y = Gemm<transB = 1>(j, classes)
}
"""


def weights(rng, **shapes):
    return {name: normal(rng, *shape) / 2 for name, shape in shapes.items()}


def encoder(rng):
    matrices = dict.fromkeys(["wq", "wk", "wv"], (16, 16))
    tables = weights(rng, table=(37, 16), places=(20, 16), gain=(16,), **matrices)
    model = parse(ENCODER, 11, unit=f32(1), lowest=f32(-3e38), **tables)
    ids = [rng.integers(0, 37, size) for size in [(1, 1), (2, 7), (3, 20)]]
    return model, [{"ids": x, "mask": i64(x != 3) | i64(x == x[:, :1])} for x in ids]


def decoder(rng):
    model = parse(DECODER, **weights(rng, table=(37, 16), gain=(16,), wqkv=(16, 48), bqkv=(48,)))
    return model, [{"ids": rng.integers(0, 37, size)} for size in [(1, 1), (2, 7), (3, 20)]]


def residual(rng):
    tensors = weights(rng, stem=(8, 3, 5, 5), block=(8, 8, 3, 3), classes=(5, 8))
    vectors = weights(rng, gain=(8,), shift=(8,))
    model = parse(RESIDUAL, variance=np.abs(normal(rng, 8)), **tensors, **vectors)
    return model, [{"image": normal(rng, n, 3, 12, 12)} for n in (1, 3)]


@pytest.mark.portable
@pytest.mark.parametrize("make", [encoder, decoder, residual])
def test_against_onnx_runtime(opgraph, rng, make):
    model, feeds = make(rng)
    agree(opgraph, model, *feeds)


@pytest.mark.parametrize("make", [encoder, decoder])
def test_shape_chains_fold_into_plain_sizes(opgraph, rng, make):
    dump = opgraph.dump(save(opgraph, make(rng)[0]), "--after", "fold")
    assert "as_size" not in dump
    assert re.search(r"\[batch, 2, sequence, sequence\]", dump)


def test_batch_norm_is_folded_into_the_weights(opgraph, rng):
    dump = opgraph.dump(save(opgraph, residual(rng)[0]), "--after", "lower")
    assert dump.count("contract(") == 2
    assert not re.search(r"\[batch.*= mul\(", dump)


@pytest.mark.parametrize("make", [encoder, decoder, residual])
@pytest.mark.parametrize("after", ["infer", "fold"])
def test_a_dump_computes_the_same(opgraph, rng, make, after):
    model, feeds = make(rng)
    path = save(opgraph, model)
    (opgraph.folder / "dump.og").write_text(opgraph.dump(path, "--after", after))
    np.savez(opgraph.folder / "inputs.npz", **feeds[1])
    for source in (path.name, "dump.og"):
        opgraph("run", source, "inputs.npz", "--evaluate", "-o", f"{source}.npy")
    got, want = (np.load(opgraph.folder / f"{name}.npy") for name in ("dump.og", path.name))
    assert np.array_equal(got, want)
