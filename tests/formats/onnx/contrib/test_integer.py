"""ONNX Runtime's operators on 8-bit integers."""

import numpy as np
import pytest
from formats.onnx.contrib.single import Fed, assert_refused, build, compare, heavy_layers, noise
from formats.onnx.graphs import random

from formats.onnx import graphs


def weights(*shape, dtype=np.int8):
    """Of 7 bits, which ONNX Runtime's sums hold on every processor."""
    return random(*shape, dtype=dtype) // 2


def scales(*shape):
    return np.asarray(0.002 + np.abs(noise(5, *shape)) / 300, np.float32)


@pytest.mark.parametrize(
    ("a_type", "b_type"), [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)]
)
@pytest.mark.parametrize("columns", [(), (5,)])
@pytest.mark.parametrize("kind", [np.asarray, Fed])
def test_product_of_integers_in_floats(a_type, b_type, columns, kind):
    a, b = Fed(random(2, 3, 8, dtype=a_type)), kind(weights(8, 5, dtype=b_type))
    zero_points = [kind(a_type(9)), kind(weights(*columns, dtype=b_type) // 4)]
    inputs = [a, b, kind(np.float32(0.02)), kind(scales(*columns)), *zero_points, noise(0, 5)]
    assert heavy_layers(compare("MatMulIntegerToFloat", inputs)) == ["matmul"]
    compare("MatMulIntegerToFloat", inputs[:4])


@pytest.mark.parametrize("kind", [np.asarray, Fed])
def test_the_scales_of_a_product_may_come_either_way_round(kind):
    """The product is square, so that scaling its rows would pass for scaling its columns."""
    operands = [Fed(random(5, 8, dtype=np.uint8)), weights(8, 5)]
    compare("MatMulIntegerToFloat", [*operands, kind(scales(5)), Fed(np.float32(0.02))])
    compare("MatMulIntegerToFloat", [*operands, kind(scales(5)), scales(5)[::-1]])


def test_products_that_share_a_quantised_input_each_become_one_layer():
    nodes = [graphs.node("DynamicQuantizeLinear", "x", "q s z")]
    nodes += [
        graphs.node("com.microsoft:MatMulIntegerToFloat", f"q w{y} s t z - b", y) for y in "uv"
    ]
    constants = {"wu": weights(8, 5), "wv": -weights(8, 5), "t": scales(5), "b": noise(0, 5)}
    proto = graphs.model(nodes, [graphs.value("x", shape=["batch", 8])], "u v", constants)
    loaded = graphs.check(proto, {"x": noise(1, 3, 8)}, {"x": noise(1, 1, 8)})
    assert graphs.kinds(loaded) == heavy_layers(loaded) == ["matmul", "matmul"]


@pytest.mark.parametrize("shape", [(8, 5), (2, 8, 5)])
@pytest.mark.parametrize("kind", [np.asarray, Fed])
def test_dynamic_product(shape, kind):
    scale = scales(5) if len(shape) == 2 else scales(2, 1, 5)
    inputs = [Fed(noise(0, 2, 3, 8)), kind(weights(*shape)), kind(scale), None, noise(1, 5)]
    assert heavy_layers(compare("DynamicQuantizeMatMul", inputs)) == ["matmul"]


def test_scales_for_each_matrix_whose_rank_only_the_run_knows():
    inputs = [Fed(noise(0, 2, 3, 8)), weights(2, 8, 5), Fed(scales(2, 1, 5))]
    proto, feed = build("DynamicQuantizeMatMul", inputs)
    proto.graph.input[1].type.tensor_type.ClearField("shape")
    graphs.check(proto, feed)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_quantised_lstm(direction, per_channel, dtype):
    """It is within 8-bit rounding of ONNX Runtime."""
    directions, units = 1 + (direction == "bidirectional"), 3
    x, w, r = (
        noise(0, 4, 2, 5),
        *(weights(directions, n, 4 * units, dtype=dtype) for n in (5, units)),
    )
    scale = scales(directions, 4 * units) if per_channel else scales(directions)
    zero = np.full(scale.shape, 60 * (dtype == np.uint8), dtype)
    states = [noise(seed, directions, 2, units) for seed in (1, 2)]
    rest = [
        noise(3, directions, 8 * units),
        np.int32([4, 2]),
        *states,
        noise(4, directions, 3 * units),
    ]
    options = {"direction": direction, "hidden_size": units, "clip": 3.0}
    inputs = [Fed(x), w, r, *rest, scale, zero, 2 * scale, zero]
    compare("DynamicQuantizeLSTM", inputs, "y h c", atol=0.02, **options)


def test_quantised_lstm_is_nearer_to_floats_than_onnx_runtime():
    """That rounds all its rows by one range."""
    x, w, r, scale = noise(0, 20, 8, 16), weights(1, 16, 32), weights(1, 8, 32), scales(1)
    inputs = [Fed(x), w, r, *[None] * 5, *[scale, np.int8([0])] * 2]
    proto, feed = build("DynamicQuantizeLSTM", inputs, hidden_size=8)
    real = {"w": w.swapaxes(1, 2) * scale, "r": r.swapaxes(1, 2) * scale}
    plain = graphs.model([graphs.node("LSTM", "x w r", "y", hidden_size=8)], {"x": x}, "y", real)
    (exact,) = graphs.oracle(plain.SerializeToString()).run(None, {"x": x})
    (theirs,) = graphs.oracle(proto.SerializeToString()).run(None, feed)
    (ours,) = graphs.load(proto).run(feed)
    assert np.linalg.norm(ours - exact) < np.linalg.norm(theirs - exact)


@pytest.mark.parametrize("kind", [np.asarray, Fed])
def test_one_row_of_a_quantised_lstm_is_rounded_as_in_onnx_runtime(kind):
    """Only scales that are not constant leave it unrounded."""
    w, r = (weights(2, n, 12) for n in (5, 3))
    encoding = [kind(scales(2, 12)), np.zeros((2, 12), np.int8)]
    inputs = [Fed(noise(0, 1, 1, 5)), w, r, None, None, noise(1, 2, 1, 3), None, None]
    options = {
        "direction": "bidirectional",
        "hidden_size": 3,
        "atol": 0.02 if kind is Fed else 1e-5,
    }
    compare("DynamicQuantizeLSTM", inputs + 2 * encoding, "y h c", **options)


def test_quantised_lstm_needs_its_scales():
    inputs = [Fed(noise(0, 1, 1, 2)), weights(1, 2, 4), weights(1, 1, 4)]
    assert_refused("input 8 is missing", "DynamicQuantizeLSTM", inputs, hidden_size=1)


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("taps", [(3,), (3, 2)])
def test_convolution_in_either_layout(channels_last, taps):
    x = random(2, 4, *(6, 5)[: len(taps)], dtype=np.uint8)
    x = np.ascontiguousarray(np.moveaxis(x, 1, -1)) if channels_last else x
    inputs = [Fed(x), np.float32(0.02), np.uint8(100), weights(3, 4, *taps), scales(3)]
    inputs += [np.zeros(3, np.int8), np.float32(0.05), np.uint8(120), np.int32([900, -500, 0])]
    loaded = compare("QLinearConv", inputs, atol=1, channels_last=channels_last)
    assert ("transpose" in graphs.kinds(loaded)) != channels_last


def test_pooling_with_channels_last():
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0], "ceil_mode": 1}
    loaded = compare("NhwcMaxPool", [Fed(random(2, 6, 5, 3, dtype=np.uint8))], **window)
    assert graphs.kinds(loaded) == ["max_pool"]
