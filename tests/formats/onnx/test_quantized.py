"""Quantised operators, written by hand and by ONNX Runtime's quantiser."""

import numpy as np
import onnx
import pytest
from formats.onnx.graphs import (
    SETTINGS,
    assert_same,
    check,
    check_node,
    kinds,
    load,
    model,
    node,
    random,
    value,
)
from onnxruntime import quantization

ONE = np.float32(1)
ONE_STEP = {"rtol": 0, "atol": 1}


def check_fixed_and_given(op, feed, **attributes):
    """With all but the first input as constants, and with all of them given in the run."""
    nodes = [node(op, " ".join(feed), **attributes)]
    first, *others = feed
    constants = {name: feed[name] for name in others}
    check(model(nodes, {first: feed[first]}, constants=constants), {first: feed[first]})
    check(model(nodes, feed), feed)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_each_channel_has_its_own_scale(axis):
    encoding = {"scale": np.float32([1e-3, 0.1, 50]), "zero": np.int8([-5, 0, 100])}
    check_fixed_and_given("QuantizeLinear", {"x": random(3, 3, 3), **encoding}, axis=axis)
    check_fixed_and_given(
        "DequantizeLinear", {"x": random(3, 3, 3, dtype=np.int8), **encoding}, axis=axis
    )


def test_blocks_may_be_ragged():
    encoding = {"scale": np.abs(random(2, 3)) / 9, "zero": random(2, 3, dtype=np.uint8)}
    check_fixed_and_given("QuantizeLinear", {"x": random(2, 8), **encoding}, block_size=3)
    check_fixed_and_given(
        "DequantizeLinear", {"x": random(2, 8, dtype=np.uint8), **encoding}, block_size=3
    )


@pytest.mark.parametrize("scale", [0, -0.5])
def test_a_scale_need_not_be_positive(scale):
    check_node("DequantizeLinear", random(5, dtype=np.int8), np.float32(scale))


@pytest.mark.parametrize("settings", SETTINGS)
def test_ties_go_to_even(settings):
    x = np.float32([0.5, 1.5, 2.5, -1, 300])
    proto = model([node("QuantizeLinear", "x s")], {"x": x}, constants={"s": ONE})
    assert load(proto, **settings).run([x])[0].tolist() == [0, 2, 2, 0, 255]


@pytest.mark.parametrize("settings", SETTINGS)
def test_sums_do_not_saturate(settings):
    x = np.full((2, 64), 255, np.uint8)
    weights = {"w": np.full((64, 3), 127, np.int8)}
    proto = model([node("MatMulInteger", "x w")], {"x": x}, constants=weights)
    assert_same(load(proto, **settings).run([x]), [np.full((2, 3), 2_072_640, np.int32)])


def backends(loaded):
    return {placement.backend for placement in loaded.placements}


@pytest.mark.parametrize("op", ["ConvInteger", "MatMulInteger"])
@pytest.mark.parametrize("zero_points", ["", "xz", "xz wz"])
@pytest.mark.parametrize("computed", ["", "xz", "w", "w xz wz", "wz"])
def test_integer_sums_run_on_cpu(op, zero_points, computed):
    x = {"x": random(2, 6, 5, 9, dtype=np.uint8)}
    constants = {"w": random(4, 6, 3, 3, dtype=np.uint8), "xz": np.uint8(201), "wz": np.uint8(7)}
    attributes = {"pads": [1, 2, 0, 1]}
    if op == "MatMulInteger":
        constants |= {"w": random(9, 4, dtype=np.uint8), "wz": random(4, dtype=np.uint8)}
        attributes = {}
    x |= {name: np.asarray(constants.pop(name)) for name in computed.split()}
    nodes = [node(op, f"x w {zero_points}", **attributes)]
    assert "ref" not in backends(check(model(nodes, x, constants=constants), x))


@pytest.mark.parametrize("depth", [0, 1, 70])
def test_a_product_of_two_computed_sides_of_any_depth_runs_on_cpu(depth):
    declared = [value("a", np.uint8, [3, 5, None]), value("b", np.uint8, [3, None, 4])]
    feed = {"a": random(3, 5, depth, dtype=np.uint8), "b": random(3, depth, 4, dtype=np.uint8)}
    constants = {"s": np.float32(0.1), "t": np.float32(40), "z": np.uint8(100)}
    sums = model([node("MatMulInteger", "a b z z")], declared, constants=constants)
    steps = (feed["a"].astype(np.int32) - 100) @ (feed["b"].astype(np.int32) - 100)
    rounded = model([node("QLinearMatMul", "a s z b s z t z")], declared, constants=constants)
    for proto, expected in (sums, steps), (rounded, np.uint8(np.rint(steps / 4000) + 100)):
        loaded = load(proto)
        assert_same(loaded.run(feed), [expected])
        assert "ref" not in backends(loaded)


def dynamic_chain(op, weights="w wz ws", **attributes):
    w, zero_point, scale = weights.split()
    return [
        node("DynamicQuantizeLinear", "x", "q s z"),
        node(op, f"q {w} z {zero_point}", "sums", **attributes),
        node("Cast", "sums", "floats", to=1),
        node("Mul", f"s {scale}", "factor"),
        node("Mul", "floats factor", "scaled"),
        node("Add", "scaled b"),
    ]


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((5, 6, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((6, 1, 3, 3), {"group": 6, "auto_pad": "SAME_LOWER"}),
        ((4, 3, 5), {"group": 2, "dilations": [2]}),
        ((4, 6, 3, 1, 2), {"pads": [1, 0, 1] * 2}),
    ],
)
def test_a_dynamically_quantised_convolution_is_one_layer(shape, attributes):
    feed = {"x": random(2, 6, *[9] * (len(shape) - 2)) + ONE}
    constants = {"w": random(*shape, dtype=np.uint8), "wz": np.uint8(120), "ws": np.float32(0.01)}
    constants["b"] = random(shape[0], *[1] * (len(shape) - 2))
    proto = model(dynamic_chain("ConvInteger", **attributes), feed, constants=constants)
    loaded = check(proto, feed)
    assert [kind for kind in kinds(loaded) if kind not in ("transpose", "reshape")] == ["conv"]
    assert backends(loaded) == {"cpu"}


@pytest.mark.parametrize("terms", ["sums steps", "steps sums"])
@pytest.mark.parametrize(("op", "shape"), [("ConvInteger", (4, 6, 3)), ("MatMulInteger", (9, 1))])
def test_a_bias_that_each_run_rounds_down_is_added_after_the_fused_layer(op, shape, terms):
    """As older quantisers write it. The weights are small, so that the rounding shows."""
    nodes = [
        node("DynamicQuantizeLinear", "x", "q s z"),
        node(op, "q w z", "sums"),
        node("Mul", "s ws", "unit"),
        node("Div", "b unit", "units"),
        node("Floor", "units", "whole"),
        node("Cast", "whole", "steps", to=onnx.TensorProto.INT32),
        node("Add", terms, "biased"),
        node("Cast", "biased", "real", to=onnx.TensorProto.FLOAT),
        node("Mul", "real unit"),
    ]
    constants = {"w": random(*shape, dtype=np.uint8) % 2, "ws": np.float32(3)}
    constants["b"] = random(4 if op == "ConvInteger" else 6, 1)
    feed = {"x": random(2, 6, 9)}
    loaded = check(model(nodes, feed, constants=constants), feed)
    assert any("gemm_dynamic" in placement.kernel for placement in loaded.placements)


def test_a_strided_dynamic_convolution_takes_the_range_of_the_pixels_that_it_skips():
    feed = {"image": random(1, 4, 8, 8)}
    feed["image"][0, 0, 1, 1] = 50
    constants = {"w": random(3, 4, 1, 1, dtype=np.uint8), "wz": np.uint8(9), "ws": ONE, "b": ONE}
    nodes = [node("Conv", "image first", "x"), *dynamic_chain("ConvInteger", strides=[2, 2])]
    first = np.eye(4, dtype=np.float32).reshape(4, 4, 1, 1)
    check(model(nodes, feed, constants=constants | {"first": first}), feed)


def test_a_product_of_two_dynamically_quantised_sides_runs_on_cpu():
    feed = {"x": random(2, 5, 24), "k": random(2, 24, 7)}
    nodes = [node("DynamicQuantizeLinear", "k", "w ws wz"), *dynamic_chain("MatMulInteger")]
    loaded = check(model(nodes, feed, constants={"b": ONE}), feed)
    assert all(p.backend == "cpu" for p in loaded.placements if "matmul" in p.kind)


def quantised_conv(x, weight_scales, output_scale, bias):
    constants = {
        "xs": np.float32(0.02),
        "xz": np.uint8(200),
        "w": random(3, 2, 3, 3, dtype=np.int8),
        "ws": np.float32(weight_scales),
        "wz": np.zeros(3, np.int8),
        "ys": np.float32(output_scale),
        "yz": np.uint8(103),
        "b": np.int32(bias),
    }
    conv = node("QLinearConv", " ".join(["x", *constants]), auto_pad="SAME_UPPER")
    return model([conv], {"x": x}, constants=constants)


def test_padding_is_the_zero_point():
    zeros = np.full((1, 2, 4, 4), 200, np.uint8)
    proto = quantised_conv(zeros, [0.5] * 3, 0.1, [100, 0, -200])
    (y,) = check(proto, {"x": zeros}).run([zeros])
    assert [np.unique(channel).tolist() for channel in y[0]] == [[113], [103], [83]]


def test_factors_may_be_tiny_or_above_one():
    x = random(1, 2, 4, 4, dtype=np.uint8)
    check(quantised_conv(x, [4e-10, 1e-4, 0.23], 1e-3, [-5e8, 7, 0]), {"x": x}, **ONE_STEP)


BYTES = random(2, 3, 4, 4, dtype=np.uint8)
INPUT = [np.float32(0.05), np.uint8(120)]
OTHER = [BYTES[::-1].copy(), np.float32(0.03), np.uint8(7)]
OUTPUT = [np.float32(0.08), np.uint8(100)]
PROBABILITY = [np.float32(1 / 256), np.uint8(0)]
ROWS = [
    random(5, 48, dtype=np.int8) // 2,  # or ONNX Runtime's sums saturate on AVX2
    np.abs(random(5)) / 500,
    np.zeros(5, np.int8),
    np.arange(5, dtype=np.int32) * 99,
]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("QLinearAdd", [BYTES, *INPUT, *OTHER, *OUTPUT], {}),
        ("QLinearMul", [BYTES, *INPUT, *OTHER, *OUTPUT], {}),
        ("QLinearSigmoid", [BYTES, *INPUT, *PROBABILITY], {}),
        ("QLinearLeakyRelu", [BYTES, *INPUT, *OUTPUT], {"alpha": 0.2}),
        ("QLinearSoftmax", [BYTES, *INPUT, *PROBABILITY], {"axis": 1, "opset": 13}),
        ("QLinearSoftmax", [BYTES, *INPUT, *PROBABILITY], {"axis": 2, "opset": 11}),
        ("QLinearGlobalAveragePool", [BYTES, *INPUT, *OUTPUT], {"channels_last": 1}),
        ("QLinearAveragePool", [BYTES, *INPUT, *OUTPUT], {"kernel_shape": [2, 3], "pads": [1] * 4}),
        ("QLinearConcat", [*OUTPUT, BYTES, *INPUT, *OTHER], {"axis": 1}),
        ("QLinearWhere", [BYTES > 99, BYTES, *INPUT, *OTHER, *OUTPUT], {}),
        ("QGemm", [BYTES.reshape(2, 48), *INPUT, *ROWS, *OUTPUT], {"transB": 1}),
        ("QGemm", [BYTES.reshape(2, 48), *INPUT, *ROWS, *OUTPUT], {"transB": 1, "alpha": 0.5}),
    ],
)
def test_qlinear_operators_of_onnx_runtime(op, inputs, attributes):
    arrays = {f"v{i}": np.asarray(array) for i, array in enumerate(inputs)}
    nodes = [node(f"com.microsoft:{op}", " ".join(arrays), **attributes)]
    feed = {name: array for name, array in arrays.items() if array.size >= BYTES.size}
    constants = {name: array for name, array in arrays.items() if name not in feed}
    check(model(nodes, feed, constants=constants), feed, **ONE_STEP)
    check(model(nodes, arrays), arrays, **ONE_STEP)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    "weight_type", [quantization.QuantType.QInt8, quantization.QuantType.QUInt8]
)
def test_a_dynamically_quantised_product_is_one_layer(tmp_path, per_channel, weight_type):
    nodes = [node("MatMul", "x u", "a"), node("MatMul", "x v", "b")]
    outputs = [value(name, shape=[2, "n", None]) for name in "ab"]
    weights = {"u": random(32, 8), "v": random(32, 5)}
    plain = model(nodes, [value("x", shape=[2, "n", 32])], outputs, weights)
    path = tmp_path / "quantised.onnx"
    quantization.quantize_dynamic(plain, path, per_channel=per_channel, weight_type=weight_type)
    feeds = [{"x": random(2, 3, 32)}, {"x": random(2, 7, 32) + 5}, {"x": random(2, 1, 32) * 0}]
    assert kinds(check(onnx.load(path), *feeds)) == ["matmul", "matmul"]


@pytest.mark.parametrize("dtype", [np.int8, np.uint16])
def test_the_conversions_of_onnx_runtimes_own_domain(dtype):
    nodes = [
        node("com.microsoft:QuantizeLinear", "x s z", "q"),
        node("com.microsoft:DequantizeLinear", "q s z"),
    ]
    feed, encoding = (
        {"x": random(2, 3)},
        {"s": np.float32([0.1, 0.02, 0.5]), "z": dtype([1, 9, 90])},
    )
    check(model(nodes, feed, "q y", encoding), feed)
