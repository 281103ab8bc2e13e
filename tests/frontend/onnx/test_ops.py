"""What the node tests leave out: run-time extents, older opsets and rarer attributes."""

import numpy as np
import pytest
from harness import Call, Failure, f32, i32, i64
from small_models import agree, every_result, faults, normal, save


def run(opgraph, model, *feeds):
    return opgraph.build(save(opgraph, model)).run(Call("model", feed) for feed in feeds)


def test_where_onnx_differs_from_numpy(opgraph):
    body = """
        y_div = Div(a, b)
        y_copied = Reshape(x, zero_one)
        y_expanded = Expand(x, three)
        y_zeros = ConstantOfShape(three)
        y_power = Pow(a, half)
        none = Slice(x, zero, zero)
        y_lowest = ReduceMax<keepdims = 0>(none)
        no_ints = Slice(a, zero, zero)
        y_lowest_int = ReduceMax<keepdims = 0>(no_ints)
        shape = Shape(x)
        y_scalar = Gather(shape, first)
        y_vector = Gather(shape, zero)
        y_backwards = Slice(a, far, farther, zero, back)
    """
    constants = {"zero_one": [0, 1, 1], "three": [3], "zero": [0], "first": 0, "back": [-1]}
    weights = {n: i64(v) for n, v in {**constants, "far": [-9], "farther": [-99]}.items()}
    given = {"a": i32([-9, 9, -1]), "b": i32([2, -4, 5]), "x": f32([[1], [2]])}
    want = {
        "y_div": i32([-4, -2, 0]),
        "y_copied": f32([[[1]], [[2]]]),
        "y_expanded": f32([[1, 1, 1], [2, 2, 2]]),
        "y_zeros": f32([0, 0, 0]),
        "y_power": i32([-9, 3, -1]),
        "y_lowest": f32(-np.inf),
        "y_lowest_int": i32(-(2**31)),
        "y_scalar": i64(2),
        "y_vector": i64([2]),
        "y_backwards": i32([-9]),
    }
    weights["half"] = f32([1, 0.5, 3])
    at_run_time = every_result("int32[N] a, int32[N] b, float[M, 1] x", body, **weights)
    assert faults(run(opgraph, at_run_time, given)[0], want) == []
    assert faults(run(opgraph, every_result("", body, **weights, **given), {})[0], want) == []


def test_a_capped_attention_ignores_masked_keys(opgraph, rng):
    body = """
        y_causal = Attention<is_causal = 1, softcap = 1.0>(q, q, v)
        y_masked = Attention<softcap = 1.0>(q, q, v, mask)
    """
    mask = np.where(np.tri(3), 0, -1e9).astype(np.float32)
    model = every_result("float[1, 1, 3, 2] q, float[1, 1, 3, 2] v", body, 23, mask=mask)
    agree(opgraph, model, {"q": normal(rng, 1, 1, 3, 2), "v": normal(rng, 1, 1, 3, 2)})


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("far", [1e9, np.inf])
def test_sampling_far_outside_gives_the_border(opgraph, mode, far):
    body = f'y = GridSample<mode = "{mode}", padding_mode = "border">(x, grid)'
    model = every_result("float[1, 1, 1, 2] x, float[1, 1, 2, 2] grid", body)
    (got,) = run(opgraph, model, {"x": f32([[[[3, 5]]]]), "grid": f32([[[[-far, 0], [far, 0]]]])})
    assert got["y"].tolist() == [[[[3, 5]]]]


def test_a_sum_of_halves_rounds_once(opgraph):
    body = "y_sum = Sum(big, one, one) y_mean = Mean(most, most)"
    model = every_result("float16 big, float16 one, float16 most", body)
    given = {"big": np.float16(2048), "one": np.float16(1), "most": np.float16(65504)}
    (got,) = run(opgraph, model, given)
    assert (got["y_sum"], got["y_mean"]) == (2050, 65504)


@pytest.mark.portable
def test_convolutions_at_run_time_sizes(opgraph, rng):
    body = """
        y_plain = Conv<pads = [1, 0, 2, 1], strides = [2, 1]>(x, w, b)
        y_grouped = Conv<group = 2, dilations = [2, 1], pads = [2, 1, 2, 1]>(x, grouped, b)
        y_depthwise = Conv<group = 4, auto_pad = "SAME_UPPER", strides = [2, 3]>(x, depthwise)
        y_lower = Conv<auto_pad = "SAME_LOWER", strides = [1, 2]>(x, w)
        y_line = Conv<strides = [2], pads = [1, 1]>(line, w1)
        y_volume = Conv<pads = [0, 1, 0, 1, 0, 1]>(volume, w3)
        y_phases = ConvTranspose<strides = [2, 2], pads = [1, 0, 1, 1], group = 2>(x, even, b)
        y_zeros = ConvTranspose<strides = [3, 2], output_padding = [2, 1],
                                dilations = [1, 2]>(x, even)
        y_same = ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER">(x, depthwise)
    """
    shapes = {"w": (6, 4, 3, 2), "b": (6,), "grouped": (6, 2, 3, 3), "depthwise": (4, 1, 3, 3)}
    shapes |= {"w1": (5, 3, 3), "w3": (3, 2, 2, 2, 2), "even": (4, 3, 4, 2)}
    model = every_result(
        "float[N, 4, H, W] x, float[N, 3, W] line, float[N, 2, 3, H, 4] volume",
        body,
        **{name: normal(rng, *shape) for name, shape in shapes.items()},
    )
    feeds = [
        {"x": normal(rng, n, 4, h, w), "line": normal(rng, n, 3, w)}
        | {"volume": normal(rng, n, 2, 3, h, 4)}
        for n, h, w in [(1, 3, 2), (2, 8, 7), (3, 5, 19)]
    ]
    agree(opgraph, model, *feeds)


@pytest.mark.portable
def test_pools_and_resampling_at_run_time_sizes(opgraph, rng):
    sliding = "kernel_shape = [3, 2], strides = [2, 3], pads = [1, 0, 1, 1], ceil_mode = 1"
    body = f"""
        y_max, y_where = MaxPool<{sliding}, storage_order = 1>(x)
        y_mean = AveragePool<{sliding}>(x)
        y_padded = AveragePool<{sliding}, count_include_pad = 1>(x)
        y_same = MaxPool<kernel_shape = [2, 3], strides = [2, 2], auto_pad = "SAME_LOWER">(x)
        y_global = GlobalLpPool<p = 3>(x)
        y_nearest = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, "", twice)
        y_linear = Resize<mode = "linear">(x, "", uneven)
        y_cubic = Resize<mode = "cubic", antialias = 1, axes = [2, 3]>(x, "", "", sizes)
    """  # noqa: E501
    model = every_result(
        "float[N, 3, H, W] x, int64[2] sizes",
        body,
        twice=f32([1, 1, 2, 2]),
        uneven=f32([1, 1, 0.7, 1.5]),
    )
    shapes = [(1, 3, 3, 2), (2, 3, 10, 7), (1, 3, 9, 18)]
    agree(opgraph, model, *({"x": normal(rng, *s), "sizes": i64([4, s[2]])} for s in shapes))


@pytest.mark.portable
def test_selection_at_run_time_sizes(opgraph, rng):
    body = """
        y_elements = GatherElements<axis = 1>(x, at)
        y_added = ScatterElements<axis = 1, reduction = "add">(x, at, y_elements)
        rounded = Round(x)
        y_top, y_places = TopK<axis = 0, largest = 0>(rounded, two)
        y_slices = GatherND<batch_dims = 1>(x, at)
        positive = Greater(x, zero)
        y_found = NonZero(positive)
        y_gram = Einsum<equation = "...i,ji,jk">(x, x, x)
        y_trace = Einsum<equation = "ij,kj->ik">(x, x)
        y_diagonal = Einsum<equation = "ii->i">(y_trace)
        y_reflected = Pad<mode = "reflect">(x, pads)
        y_left, y_right = Split<axis = 1, num_outputs = 2>(x)
    """
    constants = {"two": i64([2]), "zero": f32(0), "pads": i64([1, -1, 0, 1])}
    model = every_result("float[N, M] x, int64[N, 1] at", body, **constants)
    feeds = [
        {"x": normal(rng, n, m), "at": rng.integers(-m, m, (n, 1))} for n, m in [(2, 3), (9, 17)]
    ]
    agree(opgraph, model, *feeds)


def test_opset_7(opgraph, rng):
    body = """
        y_softmax = Softmax(x)
        y_hardmax = Hardmax<axis = 2>(x)
        y_clip = Clip<min = -0.5>(x)
        y_slice = Slice<starts = [1, -2], ends = [1000, -1], axes = [3, 1]>(x)
        y_pad = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 1.5>(x)
        y_a, y_b = Split<axis = 1, split = [1, 2]>(x)
        y_squeezed = Squeeze<axes = [1]>(y_a)
        y_sum = ReduceSum<axes = [0, 2], keepdims = 0>(x)
        y_top, y_places = TopK<k = 2>(x)
        y_up = Upsample<scales = [1.0, 1.0, 2.0, 3.0], mode = "linear">(x)
        y_kept = Dropout<ratio = 0.9>(x)
        y_norm = BatchNormalization<spatial = 0>(x, p, p, p, p)
    """
    model = every_result("float[N, 3, 2, 5] x", body, 7, p=np.abs(normal(rng, 3, 2, 5)))
    agree(opgraph, model, {"x": normal(rng, 2, 3, 2, 5)})


def test_recurrent_layers(opgraph, rng):
    body = """
        y_lstm, y_h, y_c = LSTM<direction = "bidirectional", hidden_size = 3>(x, w, r, b, lengths, "", "", p)
        y_gru, y_last = GRU<direction = "reverse", hidden_size = 4, linear_before_reset = 1, clip = 1.0>(x, gw, gr, gb, lengths)
    """  # noqa: E501
    shapes = {"w": (2, 12, 2), "r": (2, 12, 3), "b": (2, 24), "p": (2, 9)}
    shapes |= {"gw": (1, 12, 2), "gr": (1, 12, 4), "gb": (1, 24)}
    weights = {name: normal(rng, *shape) for name, shape in shapes.items()}
    model = every_result("float[3, N, 2] x, int32[N] lengths", body, **weights)
    agree(opgraph, model, {"x": normal(rng, 3, 3, 2), "lengths": i32([3, 1, 2])})


def test_sequences_inside_a_model(opgraph, rng):
    body = """
        columns = SplitToSequence<axis = 1, keepdims = 0>(x)
        fewer = SequenceErase(columns, one)
        y_last = SequenceAt(fewer, last)
        same = Identity(fewer)
        longer = Loop(two, "", same) <body = trip (int64 i, bool go, seq(float[N]) s)
                                                => (bool on, seq(float[N]) t) {
            on = Identity(go)
            item = SequenceAt(s, i)
            negated = Neg(item)
            t = SequenceInsert(s, negated, last)
        }>
        y_length = SequenceLength(longer)
        y_stacked = ConcatFromSequence<axis = -1, new_axis = 1>(longer)
        pairs = SplitToSequence<axis = 1>(x, two)
        y_odd = SequenceAt(pairs, last)
    """
    model = every_result("float[N, 3] x", body, one=i64(1), two=i64(2), last=i64(-1))
    agree(opgraph, model, {"x": normal(rng, 4, 3)})


def test_shapes_given_at_run_time(opgraph, rng):
    body = "y_reshaped = Reshape(x, shape)\n y_expanded = Expand(x, wider)"
    model = every_result("float[N, M] x, int64[3] shape, int64[2] wider", body)

    def feed(x, shape, wider):
        return {"x": normal(rng, *x), "shape": i64(shape), "wider": i64(wider)}

    good = [feed((1, 6), [0, -1, 2], [4, 1]), feed((4, 1), [-1, 0, 2], [4, 5])]
    agree(opgraph, model, *good, feed((0, 6), [0, 3, 2], [1, 6]))
    bad = [feed((2, 6), s, [1, 1]) for s in ([-1, -1, 2], [5, -1, 1], [-2, 6, 1], [2, 6, 0])]
    for result in run(opgraph, model, *bad, feed((2, 6), [2, 3, 2], [3, 6])):
        assert isinstance(result, Failure) and result.reported and "opset 21" in str(result)


def test_indices_are_checked_one_coordinate_at_a_time(opgraph):
    model = every_result("float[2, 3] x, int64[1, 2] at", "y = GatherND(x, at)")
    x = f32([[0, 1, 2], [3, 4, 5]])
    inside, outside = run(opgraph, model, *({"x": x, "at": i64([at])} for at in ([-1, -3], [0, 3])))
    assert inside["y"].tolist() == [3]
    assert isinstance(outside, Failure) and outside.reported


def test_attention_with_lengths_and_shut_rows(opgraph):
    inputs = "float[1, 1, Q, 1] q, float[1, 1, 4, 1] v, int64[1] length, bool[Q, 4] mask"
    body = """
        y_last = Attention<is_causal = 1>(q, v, v, "", "", "", length)
        y_masked = Attention(q, v, v, mask)
    """
    feed = {"q": np.zeros((1, 1, 2, 1), np.float32), "v": f32([1, 2, 6, 100]).reshape(1, 1, 4, 1)}
    feed["mask"] = np.array([[1, 1, 0, 0], [0, 0, 0, 0]], bool)
    lengths = ({**feed, "length": i64([n])} for n in (3, 1))
    three, one = run(opgraph, every_result(inputs, body, opset=24), *lengths)
    assert three["y_last"].ravel().tolist() == [1.5, 3]
    assert one["y_last"].ravel().tolist() == [0, 1]
    assert three["y_masked"].ravel().tolist() == [1.5, 0]


@pytest.mark.parametrize("scale", [1 / 3, 0.2, 0.6, 1.2, 5 / 3])
def test_resize_by_a_rounded_scale(opgraph, scale):
    body = "".join(
        f"""y_{transform}_{rounding} = Resize<mode = "nearest", nearest_mode = "{rounding}",
            coordinate_transformation_mode = "{transform}">(x, "", scales)\n"""
        for transform in ("asymmetric", "half_pixel")
        for rounding in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    )
    model = every_result("float[60] x", body, scales=f32([scale]))
    agree(opgraph, model, {"x": np.arange(60, dtype=np.float32)})


def test_dynamic_quantization_of_zeros(opgraph):
    model = every_result("float[N] x", "y, y_scale, y_zero = DynamicQuantizeLinear(x)")
    agree(opgraph, model, {"x": f32([0, 0, 0])})
