"""ONNX Runtime's Attention, QAttention and MultiHeadAttention."""

import numpy as np
import pytest
from formats.onnx.contrib.single import Fed, assert_refused, build, compare, heavy_layers, noise

from formats.onnx import graphs

BATCH, HEADS, LENGTH, DEPTH = 2, 2, 3, 4
WIDTH = HEADS * DEPTH
X = Fed(noise(0, BATCH, LENGTH, 6))
WEIGHTS, BIAS = noise(1, 6, 3 * WIDTH) / 2, noise(2, 3 * WIDTH)
FORMS = [None, "ends", "packed", "keys", "pairs"]


def padding(form, keys):
    """No query loses all its keys, where adding -10000 to each would leave only rounding."""
    visible = np.random.default_rng(keys).integers(0, 2, (BATCH, LENGTH, keys))
    visible[..., 0] = 1
    forms = {
        "ends": [keys, 2],
        "packed": [keys, 2, 0, 3, 6, 0, 3, 6],
        "keys": visible[:, 0],
        "pairs": visible,
    }
    return form and Fed(forms[form], np.int32)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("past", [None, 0, 2])
def test_self_attention(form, causal, past):
    keys = LENGTH + (past or 0)
    cache = None if past is None else Fed(noise(3, 2, BATCH, HEADS, past, DEPTH))
    inputs = [X, WEIGHTS, BIAS, padding(form, keys), cache]
    outputs = "y" if past is None else "y present"
    loaded = compare("Attention", inputs, outputs, num_heads=HEADS, unidirectional=causal)
    assert heavy_layers(loaded) == ["matmul", "attention"]


@pytest.mark.parametrize("causal", [0, 1])
def test_padding_on_the_left_is_only_filtered_but_the_future_is_hidden(causal):
    inputs = [X, WEIGHTS, BIAS, Fed([3, 2, 2, 1], np.int32)]
    compare("Attention", inputs, num_heads=HEADS, unidirectional=causal, mask_filter_value=-2.0)


@pytest.mark.parametrize("shape", [(BATCH, HEADS), (1, HEADS), (BATCH, 1)])
def test_a_bias_on_the_scores_and_values_of_another_width(shape):
    bias = Fed(noise(3, *shape, LENGTH, LENGTH))
    inputs = [X, WEIGHTS, None, padding("keys", LENGTH), None, bias]
    compare("Attention", inputs, num_heads=HEADS, qkv_hidden_sizes=[6, 6, 12], scale=0.3)


def test_a_first_step_has_a_present_but_no_past():
    compare("Attention", [X, WEIGHTS, BIAS], "y present", num_heads=HEADS, unidirectional=1)


@pytest.mark.parametrize("columns", [(), (3 * WIDTH,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantised_attention(columns, dtype):
    weights = graphs.random(6, 3 * WIDTH, dtype=dtype) // 2
    inputs = [Fed(graphs.random(BATCH, LENGTH, 6, dtype=np.uint8)), weights, BIAS]
    inputs += [Fed(np.float32(0.01)), np.asarray(0.01 + noise(3, *columns) / 999, np.float32)]
    inputs += [padding("keys", LENGTH + 2), Fed(np.uint8(130)), np.full(columns, 7, dtype)]
    inputs.append(Fed(noise(4, 2, BATCH, HEADS, 2, DEPTH)))
    loaded = compare("QAttention", inputs, "y present", num_heads=HEADS, unidirectional=1)
    assert heavy_layers(loaded) == ["matmul", "attention"]


def operands(queries=LENGTH, keys=LENGTH, value_width=WIDTH):
    shapes = [(queries, WIDTH), (keys, WIDTH), (keys, value_width)]
    return [Fed(noise(seed, BATCH, *shape)) for seed, shape in enumerate(shapes)]


def caches(length):
    return [Fed(noise(seed, BATCH, HEADS, length, DEPTH)) for seed in (5, 6)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("past", [0, 2])
def test_multi_head_attention_with_a_past(form, causal, past):
    bias = Fed(noise(4, 1, HEADS, LENGTH, LENGTH + past))
    inputs = [*operands(), BIAS, padding(form, LENGTH + past), bias, *caches(past)]
    options = {"num_heads": HEADS, "unidirectional": causal, "scale": 0.4}
    loaded = compare("MultiHeadAttention", inputs, "y keys values", **options)
    assert heavy_layers(loaded) == ["attention"]
    compare("MultiHeadAttention", inputs, "y keys values scores", **options)


@pytest.mark.parametrize("queries", [1, 2, 6])
@pytest.mark.parametrize("causal", [0, 1])
def test_cross_attention(queries, causal):
    inputs = [*operands(queries, 5, 12), noise(3, 2 * WIDTH + 12)]
    compare("MultiHeadAttention", inputs, num_heads=HEADS, unidirectional=causal)


@pytest.mark.parametrize("bias", [None, BIAS])
def test_keys_and_values_that_were_unpacked_in_an_earlier_step(bias):
    inputs = [operands()[0], *caches(5), bias, padding("ends", 5)]
    compare("MultiHeadAttention", inputs, num_heads=HEADS)


def test_a_past_that_is_a_buffer_with_room():
    """ONNX Runtime fills the rest of the output only if it is the input's own memory."""
    inputs = [*operands(1, 1), BIAS, None, None, *caches(6), Fed([2], np.int32)]
    proto, feed = build("MultiHeadAttention", inputs, "y keys values", num_heads=HEADS)
    y, *present = graphs.load(proto).run(feed)
    inputs[6:] = [Fed(cache.array[:, :, :2]) for cache in caches(6)]
    proto, feed = build("MultiHeadAttention", inputs, "y keys values", num_heads=HEADS)
    expected = graphs.oracle(proto.SerializeToString()).run(None, feed)
    graphs.assert_same([y, *(cache[:, :, :3] for cache in present)], expected)


def test_what_is_for_gpus_or_beam_search_is_refused_by_name():
    inputs = [X, WEIGHTS, BIAS]
    for attribute in ("do_rotary", "past_present_share_buffer"):
        assert_refused(attribute, "Attention", inputs, num_heads=HEADS, **{attribute: 1})
    square = Fed(np.ones((BATCH, 1, 4, 4), np.int32))
    assert_refused("mask of rank 4", "Attention", [*inputs, square], num_heads=HEADS)
    assert_refused("num_heads", "Attention", inputs)
    packed = Fed(noise(0, BATCH, LENGTH, HEADS, 3, DEPTH))
    assert_refused("packed QKV", "MultiHeadAttention", [packed], num_heads=HEADS)
    inputs = [*operands(1, 1), None, None, None, *caches(6), np.int32([2]), np.int32([[[0] * 6]])]
    assert_refused("cache_indirection", "MultiHeadAttention", inputs, num_heads=HEADS)
