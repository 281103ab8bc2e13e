"""The forms that ONNX Runtime's quantisers write, against ONNX Runtime."""

import itertools
import logging

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import Call, array, f32
from onnxruntime import quantization
from small_models import agree, every_result, expected, normal, parse, save

pytestmark = pytest.mark.portable

NETWORK = """
g (float[N, 3, 12, 12] x) => (float[N, 10] y) {
  a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
  b = Relu(a)
  c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
  d = Conv<pads = [1, 1, 1, 1], group = 16>(c, w2)
  e = LeakyRelu(d)
  f = Add(e, c)
  gate = Sigmoid(f)
  h = Mul(f, gate)
  i = Concat<axis = 1>(h, c)
  j = AveragePool<kernel_shape = [2, 2]>(i)
  k = GlobalAveragePool(j)
  l = Flatten(k)
  m = MatMul(l, w3)
  y = Gemm<transB = 1>(m, w4, b4)
}"""


class Examples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [
        ("QDQ", "QUInt8", "QInt8", True),
        ("QDQ", "QInt8", "QInt8", False),
        ("QDQ", "QUInt8", "QInt4", True),
        ("QOperator", "QUInt8", "QUInt8", False),
        ("QOperator", "QInt8", "QInt8", True),
        ("dynamic", None, "QUInt8", False),
    ],
)
def test_a_quantised_network(opgraph, rng, form, activations, weights, per_channel):
    logging.disable(logging.WARNING)
    shapes = {"w1": (16, 3, 3, 3), "b1": (16,), "w2": (16, 1, 3, 3), "w3": (32, 24), "w4": (10, 24)}
    given = {name: normal(rng, *shape) / 4 for name, shape in {**shapes, "b4": (10,)}.items()}
    source, path = save(opgraph, parse(NETWORK, **given), "f32.onnx"), opgraph.folder / "model.onnx"
    feed = {"x": normal(rng, 8, 3, 12, 12)}
    options = {"weight_type": quantization.QuantType[weights], "per_channel": per_channel}
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, **options)
    else:
        # With 7 bits, ONNX Runtime's own products are exact on every CPU.
        quantization.quantize_static(
            source,
            path,
            Examples([feed]),
            quantization.QuantFormat[form],
            activation_type=quantization.QuantType[activations],
            reduce_range=weights == "QInt8",
            **options,
        )
    (result,) = opgraph.build(path).run([Call("model", feed)])
    wanted = expected(onnx.load(path), feed)["y"]
    # A value that falls halfway between two steps may go either way, here or in an earlier layer.
    steps = np.abs(result["y"] - wanted) / (np.ptp(wanted) / 255)
    assert steps.max() < 2.1
    assert (steps > 0.1).mean() < 0.15
    kinds = [
        line
        for line in opgraph.dump(path, "--emit", "kernels").splitlines()
        if "reduce_add" in line
    ]
    assert sum(": i32 =" in line for line in kinds) >= 3  # the depthwise one is as exact in f32


def in_bytes(rng, *shape):
    return rng.integers(0, 256, shape, "u1")


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_nbits(opgraph, rng, bits):
    lines, weights, columns = [], {"bias": normal(rng, 90)}, 90
    settings = [(256, 32, ""), (256, 128, "z"), (200, 16, "z"), (256, 64, "f")]
    for i, (depth, block, zeros) in enumerate(settings[: 4 if bits == 4 else 3]):
        blocks = -(-depth // block)
        weights[f"b{i}"] = in_bytes(rng, columns, blocks, block * bits // 8)
        weights[f"s{i}"] = normal(rng, columns, blocks)
        weights[f"z{i}"] = in_bytes(rng, columns, -(-blocks * bits // 8))
        weights[f"f{i}"] = normal(rng, columns, blocks) + 8
        attributes = f"K = {depth}, N = {columns}, bits = {bits}, block_size = {block}"
        inputs = f"x{depth}, b{i}, s{i}" + (f', {zeros}{i}, "", bias' if zeros else "")
        lines.append(f"y{i} = com.microsoft.MatMulNBits<{attributes}>({inputs})")
    model = every_result("float[2, M, 256] x256, float[M, 200] x200", "\n".join(lines), **weights)
    feeds = [{"x256": normal(rng, 2, m, 256), "x200": normal(rng, m, 200)} for m in (1, 11)]
    agree(opgraph, model, *feeds)

    exact = expected(model, feeds[1])
    for node in model.graph.node:
        node.attribute.append(onnx.helper.make_attribute("accuracy_level", 4))
    (result,) = opgraph.build(save(opgraph, model)).run([Call("model", feeds[1])])
    for name, wanted in exact.items():
        assert 1e-4 < np.linalg.norm(result[name] - wanted) / np.linalg.norm(wanted) < 0.01


def test_matmul_bnb4(opgraph, rng):
    lines, weights = [], {}
    for i, (kind, depth) in enumerate(itertools.product([0, 1], [256, 72])):
        weights[f"b{i}"] = in_bytes(rng, 80 * depth // 2)
        weights[f"s{i}"] = normal(rng, 80 * depth // 32)
        attributes = f"K = {depth}, N = 80, block_size = 32, quant_type = {kind}"
        lines.append(f"y{i} = com.microsoft.MatMulBnb4<{attributes}>(x{depth}, b{i}, s{i})")
    model = every_result("float[M, 256] x256, float[M, 72] x72", "\n".join(lines), **weights)
    agree(
        opgraph, model, *({"x256": normal(rng, m, 256), "x72": normal(rng, m, 72)} for m in (1, 9))
    )


def test_four_bit_tensors(opgraph, rng):
    body = """
        w = DequantizeLinear<axis = 0, block_size = 32>(signed, along_rows)
        y_product = MatMul(x, w)
        y_signed = com.microsoft.GatherBlockQuantized<block_size = 16>(signed, i, along_columns)
        y_unsigned = com.microsoft.GatherBlockQuantized<block_size = 16>(
            unsigned, i, along_columns, zeros)
        y_bytes = com.microsoft.GatherBlockQuantized<block_size = 16>(bytes, i, along_columns)
        y_zeros = com.microsoft.GatherBlockQuantized<block_size = 16>(
            bytes, i, along_columns, byte_zeros)
        q = QuantizeLinear(x, step, zero)
        y_saturated = DequantizeLinear(q, step, zero)
    """
    weights = {
        "signed": rng.integers(-8, 8, (256, 80)).astype(ml_dtypes.int4),
        "unsigned": rng.integers(0, 16, (256, 80)).astype(ml_dtypes.uint4),
        "zeros": rng.integers(0, 16, (256, 5)).astype(ml_dtypes.uint4),
        "bytes": in_bytes(rng, 256, 40),
        "byte_zeros": in_bytes(rng, 256, 3),
        "along_rows": normal(rng, 8, 80),
        "along_columns": normal(rng, 256, 5),
        "step": f32(0.2),
        "zero": np.array(-3, ml_dtypes.int4),
    }
    model = every_result("float[M, 256] x, int64[2, 2] i", body, **weights)
    agree(opgraph, model, {"x": normal(rng, 7, 256), "i": array([[0, 255], [-1, 31]], "i64")})


def test_other_ops_refuse_four_bits(opgraph):
    model = every_result("", "y = Add(w, w)", w=np.array([7, 7], ml_dtypes.int4))
    assert "only for quantised tensors" in opgraph("check", save(opgraph, model), status=1).stderr


def test_fused_dynamic_products(opgraph, rng):
    body = """
        y_fused = com.microsoft.DynamicQuantizeMatMul(x, w, scales, zeros, bias)
        q, scale, zero = DynamicQuantizeLinear(x)
        y_floats = com.microsoft.MatMulIntegerToFloat(q, w, scale, scales, zero, zeros)
        mask = Less(x, scale)
        y_chosen = com.microsoft.QLinearWhere(mask, q, scale, zero, q, step, zero, step, zero)
    """
    weights = {"w": in_bytes(rng, 40, 24), "zeros": in_bytes(rng, 24), "step": f32(0.043)}
    weights |= {"scales": normal(rng, 24), "bias": normal(rng, 24)}
    model = every_result("float[2, M, 40] x", body, **weights)
    agree(opgraph, model, {"x": normal(rng, 2, 5, 40)})


QLINEAR_OPS = [
    "QLinearAdd(x, s, z, row, t, v, t, z)",
    "QLinearMul(row, s, z, x, t, v, t, z)",
    "QLinearSigmoid(x, s, z, step, least)",
    "QLinearLeakyRelu<alpha = 0.2>(x, s, z, t, v)",
    "QLinearSoftmax<axis = 1, opset = 13>(x, s, z, step, least)",
    "QLinearSoftmax<axis = 2, opset = 11>(x, s, z, step, least)",
    "QLinearConcat<axis = -2>(t, v, x, s, z, x, t, v)",
    "QLinearGlobalAveragePool<channels_last = 1>(x, s, z, t, v)",
    "QLinearAveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], channels_last=1>(x, s, z, t, v)",
    "QLinearAveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(x, s, z, t, v)",
    "QLinearConv<channels_last = 1>(x, s, z, filters, step, zero, t, v)",
    "QGemm<transB = 1, alpha = 0.5>(m, s, z, w, scales, zeros, bias, t, v)",
    "QGemm<transB = 1>(m, s, z, w, scales, zeros, bias)",
]


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_each_qlinear_op(opgraph, rng, dtype):
    def codes(*shape):
        return in_bytes(rng, *shape).view(dtype)

    zero_points = {"z": 100, "v": 17, "zero": 0, "zeros": [0] * 5, "least": np.iinfo(dtype).min}
    weights = {name: np.array(value, dtype) for name, value in zero_points.items()}
    weights |= {"s": f32(0.031), "t": f32(0.047), "step": f32(1 / 256), "row": codes(8)}
    weights |= {"filters": codes(6, 8, 3, 3) // 32, "w": codes(5, 8) // 4}
    weights |= {"scales": f32([1, 2, 3, 1, 2]) / 200, "bias": rng.integers(-999, 999, 5, "i4")}
    body = "\n".join(f"y{i} = com.microsoft.{op}" for i, op in enumerate(QLINEAR_OPS))
    model = every_result(f"{dtype}[2, 4, 7, 8] x, {dtype}[3, 8] m", body, **weights)
    feed = {"x": codes(2, 4, 7, 8), "m": codes(3, 8)}
    [result] = opgraph.build(save(opgraph, model)).run([Call("model", feed)])
    for op, (name, wanted) in zip(QLINEAR_OPS, expected(model, feed).items(), strict=True):
        assert (result[name].dtype, result[name].shape) == (wanted.dtype, wanted.shape), op
        # A value that falls halfway between two steps may go either way.
        steps = np.abs(result[name].astype(float) - wanted)
        assert steps.max() <= 1 and (steps > 1e-4).mean() < 0.05, op


def test_a_parameter_of_one_element_adds_no_axis(opgraph, rng):
    body = "y = QLinearMatMul(x, s, z, x, s, z, s, z)  y_clipped = Clip(f, s, s)"
    body += " y_rows = QLinearMatMul(m, s, z, x, s, z, s, z)"
    model = every_result(
        "uint8[4] x, float f",
        body,
        s=f32([0.1]),
        z=array([99], "u8"),
        m=in_bytes(rng, 2, 4) // 32 + 96,
    )
    agree(opgraph, model, {"x": array([97, 101, 110, 99], "u8"), "f": f32(3)})


def test_an_lstm_with_quantised_weights(opgraph, rng):
    """ONNX Runtime rounds the activations to 8 bits too."""
    body = """y = com.microsoft.DynamicQuantizeLSTM<hidden_size = 3, direction = "reverse">(
                  x, w, r, "", "", "", "", "", scale, zero, scale, zero)"""
    weights = {"w": in_bytes(rng, 1, 2, 12), "r": in_bytes(rng, 1, 3, 12)}
    weights |= {"scale": f32([0.01]), "zero": np.array([128], "u1")}
    model, feed = every_result("float[T, 1, 2] x", body, **weights), {"x": normal(rng, 4, 1, 2)}
    [result] = opgraph.build(save(opgraph, model)).run([Call("model", feed)])
    np.testing.assert_allclose(result["y"], expected(model, feed)["y"], atol=0.01)


def test_a_signed_result_saturates(opgraph):
    constants = {"s": f32(0.5), "one": f32(1)}
    constants |= {name: array(z, "i8") for name, z in {"az": 2, "bz": 0, "z": -5}.items()}
    body = "y = QLinearMatMul(a, s, az, b, s, bz, one, z)"
    model = every_result("int8[2, 2] a, int8[2, 2] b", body, **constants)
    feed = {"a": array([[100, -19], [-128, 4]], "i8"), "b": array([[90, 1], [4, -2]], "i8")}
    (result,) = opgraph.build(save(opgraph, model)).run([Call("model", feed)])
    assert result["y"].tolist() == [[127, 30], [-128, -39]]
