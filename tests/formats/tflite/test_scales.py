"""Scales, zero points and options that LiteRT's kernels ignore."""

import itertools

import numpy as np
import pytest
from formats.tflite.litert import LiteRT, assert_agrees, check
from formats.tflite.writer import RELU_N1_TO_1, SIGN_BIT, TANH, Encoding, Graph, table

from harness import engine

IMAGE = (1, 2, 2, 4)
STRIDES = {"stride_w": 1, "stride_h": 1}
POOL = {"filter_width": 2, "filter_height": 2, **STRIDES}
PADS = [[0, 0], [1, 0], [0, 1], [0, 0]]
MASK = np.arange(16).reshape(IMAGE) % 3 == 0

# A tuple is the shape of a quantised input, and a list is a constant of int32.
OPERATORS = [
    *((name, [IMAGE], {}) for name in ("NEG", "MATRIX_DIAG")),
    *(
        (name, [IMAGE, IMAGE], {})
        for name in ("MAXIMUM", "MINIMUM", "FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR")
    ),
    ("AVERAGE_POOL_2D", [IMAGE], POOL),
    ("MAX_POOL_2D", [IMAGE], {**POOL, "fused_activation_function": RELU_N1_TO_1}),
    ("RESIZE_BILINEAR", [IMAGE, [4, 4]], {}),
    ("RESIZE_NEAREST_NEIGHBOR", [IMAGE, [4, 4]], {}),
    ("SELECT", [MASK, IMAGE, IMAGE], {}),
    ("SELECT_V2", [MASK, IMAGE, IMAGE], {}),
    ("PAD", [IMAGE, PADS], {}),
    ("DYNAMIC_UPDATE_SLICE", [IMAGE, (1, 1, 1, 2), [0] * 4], {}),
    ("MATRIX_SET_DIAG", [(2, 2), (2,)], {}),
    ("ONE_HOT", [[1, 0], 3, (), ()], {"axis": -1}),
    ("SCATTER_ND", [[[1], [1], [0]], (3,), [4]], {}),
    ("SPARSE_TO_DENSE", [[0, 2], [4], (2,), ()], {}),
    ("REDUCE_PROD", [IMAGE, [0]], {}),
    ("TRANSPOSE", [IMAGE, [0, 3, 1, 2]], {}),
]


def values(shape, dtype="int8", seed=0):
    """Small, and never 0."""
    return (np.random.default_rng(seed).integers(-10, 10, shape) * 2 + 1).astype(dtype)


def operand(g, given, like):
    if isinstance(given, tuple):
        return g.input(values(given, like.type, len(g.feeds)), like)
    return g.input(given) if isinstance(given, np.ndarray) else g.ints(given)


def one_operator(name, operands, encodings, out, **options):
    g = Graph()
    inputs = [operand(g, *pair) for pair in zip(operands, itertools.cycle(encodings))]
    g.output(g.op(name, *inputs, out=out, **options))
    return g


def refusal(g):
    with pytest.raises(engine.UlnaError) as caught:
        engine.Model(g.bytes())
    assert caught.value.status == "UNSUPPORTED"
    return caught.value.message


@pytest.mark.parametrize(("name", "operands", "options"), OPERATORS, ids=[o[0] for o in OPERATORS])
def test_each_tensor_has_another_encoding(name, operands, options):
    encodings = [Encoding("int8", 0.5, 3), Encoding("int8", 0.25, -7)]
    g = one_operator(name, operands, encodings, Encoding("int8", 0.125, 1), **options)
    check(g, steps=name in ("AVERAGE_POOL_2D", "RESIZE_BILINEAR"))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("CONCATENATION", "int16"), *((name, "int32") for name in ("ADD", "MUL", "DIV", "MAXIMUM"))],
)
def test_wider_integers_are_taken_as_stored(name, dtype):
    encodings = [Encoding(dtype, 0.5), Encoding(dtype, 0.25)]
    check(one_operator(name, [IMAGE, IMAGE], encodings, Encoding(dtype, 2)), steps=0)


@pytest.mark.parametrize("out", ["int32", Encoding("int32", 0.5, 3)])
def test_a_product_into_int32_sums_the_stored_integers(out):
    encodings = [Encoding("int8", 0.1, 2), Encoding("int8", 0.3, -3)]
    check(one_operator("BATCH_MATMUL", [(2, 4), (4, 3)], encodings, out), steps=0)


def test_a_product_into_int8_needs_a_scale_there():
    g = one_operator("BATCH_MATMUL", [(2, 4), (4, 3)], [Encoding("int8", 0.1)], "int8")
    assert "needs a scale" in refusal(g)


def test_where_looks_for_stored_zeros():
    g = Graph()
    g.output(g.op("WHERE", g.input(np.int8([0, 3, 1]), Encoding("int8", 1, 3)), out="int64"))
    check(g)


def test_a_uint8_softmax_has_no_zero_point():
    out = Encoding("uint8", 1 / 256, 7)
    check(one_operator("SOFTMAX", [(2, 4)], [Encoding("uint8", 0.01)], out, beta=1.0))


def test_a_16_bit_prelu_has_8_bit_slopes():
    like = Encoding("int16", 0.125)
    check(one_operator("PRELU", [IMAGE, (4,)], [like, Encoding("int8", 0.05)], like))


# The shape of the weights, an axis that is not the output channels', and the options.
WEIGHTED = {
    "CONV_2D": ((4, 1, 1, 4), 3, STRIDES),
    "DEPTHWISE_CONV_2D": ((1, 4, 1, 4), 1, {"depth_multiplier": 1, **STRIDES}),
    "FULLY_CONNECTED": ((4, 4), 1, {}),
    "TRANSPOSE_CONV": ((4, 1, 1, 4), 3, STRIDES),
}


@pytest.mark.parametrize("name", WEIGHTED)
def test_weights_are_scaled_by_channel_and_a_bias_follows_them(name):
    shape, other_axis, options = WEIGHTED[name]
    is_dense, scales = name == "FULLY_CONNECTED", np.float32([0.01, 0.02, 0.03, 0.05])
    g, like = Graph(), Encoding("int8", 0.25, 2)
    x = g.input(values(IMAGE), like)
    zero_point, axis = 0 if name == "CONV_2D" else 3, 0 if is_dense else other_axis
    weights = g.constant(values(shape, seed=1), Encoding("int8", scales, zero_point, axis))
    bias = g.constant(values(4, "int32") * 50, Encoding("int32", scales))
    inputs = [g.ints(IMAGE), weights, x] if name == "TRANSPOSE_CONV" else [x, weights]
    g.output(g.op(name, *inputs, bias, out=like, **options))
    check(g)


def test_a_quantised_convolution_of_a_list_is_refused():
    g, like = Graph(), Encoding("int8", 0.25)
    weights = g.constant(values((4, 1, 1, 4)), Encoding("int8", 0.5, 3))
    bias = g.constant(values(4, "int32"), Encoding("int32", 0.125))
    g.output(g.op("CONV_2D", g.input(values(4), like), weights, bias, out=like, **STRIDES))
    with pytest.raises(engine.UlnaError, match="must have 4 dimensions"):
        engine.Model(g.bytes())


@pytest.mark.parametrize("name", ["RELU", "MUL", "DIV", "SUM", "MEAN", "DEQUANTIZE"])
def test_a_missing_scale_that_would_count_as_0_is_refused(name):
    others = {"MUL": [IMAGE], "DIV": [IMAGE], "SUM": [[1]], "MEAN": [[1]]}.get(name, [])
    out = "float32" if name == "DEQUANTIZE" else "int8"
    assert "needs a scale" in refusal(one_operator(name, [IMAGE, *others], [Encoding("int8")], out))


@pytest.mark.parametrize("activation", [TANH, SIGN_BIT])
@pytest.mark.parametrize(
    ("name", "operands", "options"),
    [
        ("ADD", [IMAGE, IMAGE], {}),
        ("MAX_POOL_2D", [IMAGE], POOL),
        ("CONV_2D", [IMAGE, (2, 1, 1, 4), (2,)], STRIDES),
    ],
)
def test_only_clamps_are_fused(name, operands, options, activation):
    options = {**options, "fused_activation_function": activation}
    check(one_operator(name, operands, [Encoding("float32")], "float32", **options))


def test_a_hybrid_dense_layer_applies_its_tanh():
    g = Graph()
    x, weights = g.input(np.float32([[1, 0]])), g.constant(values((3, 2)), Encoding("int8", 0.1))
    g.output(g.op("FULLY_CONNECTED", x, weights, None, fused_activation_function=TANH))
    check(g)


def test_the_options_of_another_operator_are_ignored():
    g = one_operator("MUL", [IMAGE, IMAGE], [Encoding("float32")], "float32")
    donor = one_operator("ADD", [IMAGE, IMAGE], [Encoding("float32")], "float32")
    operator = g.table.operators[0]
    operator.builtinOptionsType = donor.table.operators[0].builtinOptionsType
    operator.builtinOptions = table("AddOptions", fused_activation_function=RELU_N1_TO_1)
    check(g)


def in_blocks(block, scale_shape):
    g = Graph()
    x, weights = g.input(np.ones((1, 64), np.float32)), g.constant(values((64, 64)) // 3, "int4")
    details = table(
        "BlockwiseQuantization",
        scales=g.constant(abs(values(scale_shape, "float16"))).index,
        zero_points=g.constant(values(scale_shape, "int32", 1) // 8).index,
        block_size=16,
        block_shape=block,
    )
    weights.table.quantization = table("QuantizationParameters", details_type=2, details=details)
    g.output(g.op("FULLY_CONNECTED", x, weights, None))
    return g


@pytest.mark.parametrize("block", [[1, 32], [32, 1], [32, 32], [64, 64]])
def test_a_block_shape_overrides_the_block_size(block):
    g = in_blocks(block, [64 // side for side in block])
    assert_agrees(engine.Model(g.bytes()).run(g.feeds)[0], LiteRT(g.bytes()).run(g.feeds)[0])


@pytest.mark.parametrize("block", [[1, 16], [32], [0, 32], [1, 1, 32]])
def test_a_block_shape_that_does_not_fit_is_refused(block):
    assert "block_shape" in refusal(in_blocks(block, (64, 2)))
