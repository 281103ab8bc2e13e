"""The ops that ONNX Runtime's optimiser writes, against ONNX Runtime."""

import numpy as np
import pytest
from harness import f32, i32, i64
from small_models import agree, every_result, normal

pytestmark = pytest.mark.portable


def theirs(body):
    return body.replace("= .", "= com.microsoft.")


def test_fused_activations_and_norms(opgraph, rng):
    body = """
        y_gelu = .Gelu(x)
        y_bias = .BiasGelu(x, v)
        y_fast = .FastGelu(x, v)
        y_quick = .QuickGelu(x)
        y_skip, "", "", y_sum = .SkipLayerNormalization<epsilon = 0.01>(x, y_gelu, v, u, v)
        y_simple, "", "", y_total = .SkipSimplifiedLayerNormalization(x, y_gelu, v)
        y_rms = SimplifiedLayerNormalization(x, v)
        y_product = .FusedMatMul<alpha = 0.5, transB = 1>(x, x)
        y_batches = .FusedMatMul<transA = 1, transBatchA = 1, transBatchB = 1>(x, x)
        y_gemm = .FusedGemm<activation = "LeakyRelu", activation_alpha = 0.3, transB = 1>(w, w)
        y_clip = .FusedConv<activation = "Clip", activation_params = [0.0, 2.0]>(image, filters)
        y_relu = .FusedConv<activation = "Relu">(image, filters, v, y_clip)
    """
    weights = {"v": normal(rng, 8), "u": normal(rng, 8), "w": normal(rng, 5, 8)}
    weights["filters"] = normal(rng, 8, 3, 2, 2)
    model = every_result("float[B, T, 8] x, float[B, 3, 5, 5] image", theirs(body), **weights)
    agree(opgraph, model, {"x": normal(rng, 2, 3, 8), "image": normal(rng, 2, 3, 5, 5)})


def test_an_encoder(opgraph, rng):
    body = """
        x, y_lengths, y_sum = .EmbedLayerNormalization(ids, mask, words, places, kinds, g, g, mask)
        y_by_lengths = .Attention<num_heads = 2>(x, w, b, y_lengths)
        y_causal, present = .Attention<num_heads = 2, unidirectional = 1>(x, w, b, mask)
        y_next, y_present = .Attention<num_heads = 2, unidirectional = 1>(x, w, b, "", present)
        y_biased = .Attention<num_heads = 2, scale = 0.2>(x, w, b, "", "", bias)
        y_heads, k, v = .MultiHeadAttention<num_heads = 2>(x, y_sum, y_biased, b, mask, bias)
        y_more, y_k, y_v = .MultiHeadAttention<num_heads = 2, unidirectional = 1>(
            x, x, y_sum, "", "", "", k, v)
        y_quantised = .QAttention<num_heads = 2>(bytes, small, b, step, step, mask, zero)
        y_embedded, y_counts = .QEmbedLayerNormalization(
            ids, "", table, table, "", row, row, mask, step, step, "", step, step,
            zero, zero, "", zero, zero)
    """
    shapes = {
        "words": (9, 8),
        "places": (6, 8),
        "kinds": (2, 8),
        "g": (8,),
        "w": (8, 24),
        "b": (24,),
    }
    weights = {name: normal(rng, *shape) / 2 for name, shape in shapes.items()}
    weights |= {
        "step": f32(0.01),
        "zero": np.array(100, "u1"),
        "row": rng.integers(0, 256, 8, "u1"),
    }
    weights |= {
        "small": rng.integers(-60, 60, (8, 24), "i1"),
        "table": rng.integers(0, 256, (9, 8), "u1"),
    }
    inputs = "int32[B, T] ids, int32[B, T] mask, float[1, 2, T, T] bias, uint8[B, T, 8] bytes"
    feed = {
        "ids": i32(rng.integers(0, 9, (2, 4))),
        "mask": i32([[1, 1, 1, 1], [1, 1, 0, 0]]),
        "bias": normal(rng, 1, 2, 4, 4),
        "bytes": rng.integers(0, 256, (2, 4, 8), "u1"),
    }
    agree(opgraph, every_result(inputs, theirs(body), **weights), feed)


def test_a_decoder(opgraph, rng):
    attend = ".GroupQueryAttention<num_heads = 4, kv_num_heads = 2"
    past = "past_k, past_v, last, total"
    body = f"""
        y, y_k, y_v = {attend}, do_rotary = 1>(q, k, v, {past}, cos, sin)
        y_window, k1, v1 = {attend}, local_window_size = 2, softcap = 1.5>(q, k, v, {past})
        whole = Concat<axis = 2>(q, k, v)
        y_sink, k2, v2 = {attend}, scale = 0.4>(whole, "", "", {past}, "", "", "", "", sinks)
        y_turned = .RotaryEmbedding<interleaved = 1>(q, start, cos, sin)
    """
    inputs = """float[B, T, 64] q, float[B, T, 32] k, float[B, T, 32] v, float[B, 2, P, 16] past_k,
        float[B, 2, P, 16] past_v, int32[B] last, int32 total"""
    weights = {"cos": normal(rng, 12, 8), "sin": normal(rng, 12, 8), "sinks": normal(rng, 4)}

    def feed(count, old, lengths):
        new = {name: normal(rng, len(lengths), count, n) for name, n in zip("qkv", [64, 32, 32])}
        kept = {name: normal(rng, len(lengths), 2, old, 16) for name in ("past_k", "past_v")}
        return {**new, **kept, "last": i32(lengths) - 1, "total": i32(max(lengths))}

    model = every_result(inputs, theirs(body), start=i64([3]), **weights)
    agree(opgraph, model, feed(5, 0, [5, 5]), feed(1, 5, [6, 4]), feed(3, 4, [7]))


def test_causal_attention_over_other_keys_than_the_queries(opgraph, rng):
    body = """y, y_keys, y_values = .MultiHeadAttention<num_heads = 1, unidirectional = 1>(
                  q, k, k, "", "", "", past, past)"""
    inputs = "float[1, S, 8] q, float[1, T, 8] k, float[1, 1, P, 8] past"
    feeds = [
        {"q": normal(rng, 1, s, 8), "k": normal(rng, 1, t, 8), "past": normal(rng, 1, 1, p, 8)}
        for s, t, p in [(3, 3, 2), (3, 5, 2), (4, 2, 1), (1, 3, 2)]
    ]
    agree(opgraph, every_result(inputs, theirs(body)), *feeds)


def test_a_bias_may_be_shared_by_extents_of_the_call(opgraph, rng):
    body = """
        y = .MultiHeadAttention<num_heads = 2>(q, q, q, "", "", bias)
        y_grouped, k, v = .GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
            q, q, q, "", "", lasts, total, "", "", "", bias)"""
    known = {"lasts": i32([2, 2]), "total": i32(3)}
    model = every_result("float[2, 3, 16] q, float[B, H, 3, 3] bias", theirs(body), **known)
    shapes = [(1, 2), (2, 1), (2, 2)]
    agree(
        opgraph,
        model,
        *({"q": normal(rng, 2, 3, 16), "bias": normal(rng, *s, 3, 3)} for s in shapes),
    )


def test_a_first_prompt_counts_on_from_its_first_position(opgraph, rng):
    body = """y, y_keys, v = .GroupQueryAttention<num_heads = 2, kv_num_heads = 2, do_rotary = 1>(
                  q, q, q, "", "", lasts, total, cos, sin, positions)"""
    known = {"lasts": i32([2, 2]), "total": i32(3), "positions": i64([[4, 5, 6], [1, 2, 3]])}
    known |= {"cos": normal(rng, 8, 8), "sin": normal(rng, 8, 8)}
    model = every_result("float[2, 3, 32] q", theirs(body), **known)
    agree(opgraph, model, {"q": normal(rng, 2, 3, 32)})


@pytest.mark.parametrize("name", ["ScaledTanh", "ParametricSoftplus"])
def test_a_product_with_a_scaled_activation(opgraph, rng, name):
    body = f"""y = .FusedGemm<activation = "{name}", activation_alpha = 0.3, activation_beta = 0.7>(
                   x, x)"""
    agree(opgraph, every_result("float[3, 3] x", theirs(body)), {"x": normal(rng, 3, 3)})
