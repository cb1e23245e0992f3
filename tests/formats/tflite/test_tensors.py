"""The forms in which converters store weights and scales."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from formats.tflite.drawing import Drawing, cases, in_spans, real, stored
from formats.tflite.litert import LiteRT, check
from formats.tflite.writer import SAME, Encoding, Graph, table

from harness.engine import Model


def index_list(g, values):
    kind, dtype = g.pick(("Int32", np.int32), ("Uint16", np.uint16), ("Uint8", np.uint8))
    made = table(f"{kind}Vector", values=np.array(values, dtype))
    return getattr(schema.SparseIndexVector, f"{kind}Vector"), made


def compress(g, tree):
    """Stores an array level by level, each dense or sparse. Returns the levels and the leaves."""
    levels, nodes = [], [tree]
    for size in tree.shape:
        if g.flag():
            levels.append(table("DimensionMetadata", dense_size=size))
            nodes = [child for node in nodes for child in node]
            continue
        kept = [[i for i in range(size) if node[i].any()] for node in nodes]
        level = table("DimensionMetadata", format=1, dense_size=size)
        segments = np.cumsum([0, *map(len, kept)])
        level.arraySegmentsType, level.arraySegments = index_list(g, segments)
        level.arrayIndicesType, level.arrayIndices = index_list(g, np.concatenate(kept))
        levels.append(level)
        nodes = [node[i] for node, indices in zip(nodes, kept, strict=True) for i in indices]
    return levels, np.array(nodes, tree.dtype)


@cases(["DENSIFY"], ["float32", "float16", "int8"])
def test_sparse_weights(g, name):
    outer, blocks = g.dims(2, 3, 3), g.dims(0, 2, 2)
    blocked = list(range(len(outer) - len(blocks), len(outer)))
    parts = g.values(outer + blocks, g.encoding(), 1, 9) * (g.rng.random(outer + blocks) < 0.4)
    parts.flat[0] = 1
    interleaved = []
    for axis in range(len(outer)):
        interleaved += [axis, len(outer) + blocked.index(axis)] if axis in blocked else [axis]
    shape = np.multiply(outer, [1] * (len(outer) - len(blocks)) + blocks)
    dense = parts.transpose(interleaved).reshape(shape)
    order = [*g.rng.permutation(len(outer)), *range(len(outer), parts.ndim)]
    levels, leaves = compress(g, parts.transpose(order))
    w = g.constant(leaves)
    w.table.shape = shape.tolist()
    w.table.sparsity = table(
        "SparsityParameters", traversal_order=order, block_map=blocked, dim_metadata=levels
    )
    g.checks["expected"] = [dense]
    if any(level.format for level in levels[len(outer) :]):  # LiteRT drops such a block's size
        g.checks["delegated"] = None
    return g.op(name, w)


@pytest.mark.parametrize("name", ["CONV_2D", "FULLY_CONNECTED"])
def test_large_float16_weights_stay_narrow(name):
    g = Drawing()
    shape, options = [256, 256], {}
    if name == "CONV_2D":
        shape, options = [256, 1, 1, 256], {"padding": SAME, "stride_h": 1, "stride_w": 1}
    w = g.op("DEQUANTIZE", g.data(shape, like=Encoding("float16"), constant=True), out="float32")
    g.output(g.op(name, g.data([1, 3, 3, 256]), w, g.data([256], constant=True), **options))
    check(g)
    assert any("f32_float16" in placement.kernel for placement in Model(g.bytes()).placements)


def test_float16_weights_are_folded():
    g = Drawing()
    w, b = (
        g.op("DEQUANTIZE", g.data(shape, like=Encoding("float16"), constant=True), out="float32")
        for shape in ([24, 3, 3, 16], [24])
    )
    g.output(g.op("CONV_2D", g.data([1, 5, 5, 16]), w, b, padding=SAME, stride_h=1, stride_w=1))
    check(g)
    assert len(Model(g.bytes()).placements) == 1


@pytest.mark.parametrize("padding", [0, 1, 2])
def test_weights_after_the_flatbuffer_at_any_alignment(padding):
    g, weights = Graph(), np.arange(300, dtype=np.float32)
    w = g.constant(weights)
    g.output(g.op("MUL", g.input(weights), w))
    g.model.buffers[w.table.buffer] = table("Buffer", offset=4096 + padding, size=weights.nbytes)
    model = Model(g.bytes().ljust(4096 + padding, b"\0") + weights.tobytes())
    np.testing.assert_array_equal(model.run([weights])[0], weights**2)


@pytest.mark.parametrize(("kind", "top"), [("int4", 7), ("int2", 1)])
def test_narrow_weights_with_rows_of_odd_length(kind, top):
    g = Drawing()
    values, scales = g.rng.integers(-top - 1, top + 1, [3, 5]), np.array([0.5, 2, 0.125])
    w = g.constant(values.astype(np.int8), Encoding(kind, scales))
    top_step = 127 if kind == "int4" else 128  # so that rounding to 8 bits changes nothing
    x = g.input(np.float32([[-127, top_step, 3, 77, 100], [-55, top_step, 1, -127, 9]]))
    g.output(g.op("FULLY_CONNECTED", x, w, None))
    check(g, expected=[(g.feeds[0] @ (values.T * scales)).astype(np.float32)])


def test_block_wise_weights():
    g = Drawing()
    values, scales = g.rng.integers(-8, 8, [5, 96]), g.rng.uniform(0.1, 1, [5, 3]).astype("float16")
    w = g.constant(values.astype(np.int8), "int4")
    blocks = {"scales": g.constant(scales).index, "zero_points": -1, "block_size": 32}
    details = table("BlockwiseQuantization", **blocks)
    w.table.quantization = table("QuantizationParameters", details_type=2, details=details)
    g.output(g.op("FULLY_CONNECTED", g.data([2, 96]), w, None))
    weights = values * scales.astype(np.float64).repeat(32, 1)
    check(g, expected=[(in_spans(g.feeds[0], 96) @ weights.T).astype(np.float32)])


@pytest.mark.parametrize("block_size", [0, 32, 128])
def test_4_bit_weights_meet_an_input_that_is_rounded_no_worse_than_xnnpack_rounds_it(block_size):
    g = Drawing()
    values = g.rng.integers(-8, 8, [40, 256])
    scales = g.rng.uniform(0.1, 1, [40, 256 // (block_size or 256)]).astype("float16")
    w = g.constant(values.astype(np.int8), Encoding("int4", scales[:, 0].astype(np.float32)))
    if block_size:
        blocks = {"scales": g.constant(scales).index, "zero_points": -1, "block_size": block_size}
        details = table("BlockwiseQuantization", **blocks)
        w.table.quantization = table("QuantizationParameters", details_type=2, details=details)
    x = g.input(g.rng.normal(size=(30, 256)).astype(np.float32))
    g.output(g.op("FULLY_CONNECTED", x, w, None))
    exact = g.feeds[0] @ (values * scales.astype(np.float64).repeat(block_size or 256, 1)).T
    model = Model(g.bytes())
    own, peers = (each.run(g.feeds)[0] - exact for each in (model, LiteRT(g.bytes(), "xnnpack")))
    assert np.linalg.norm(own) <= np.linalg.norm(peers)
    assert any("spans_int4" in place.kernel for place in model.placements)


@pytest.mark.parametrize("first", ["scales", "other integers", "input", "zero points"])
def test_block_wise_zero_points_at_index_0(first):
    """ai-edge-quantizer 0.3 leaves the index at 0 for none, whatever the first tensor is."""
    g = Drawing()
    values, scales = g.rng.integers(-8, 8, [3, 64]), g.rng.uniform(0.1, 1, [3, 2]).astype("float16")
    zero_points = np.zeros([3, 2], np.int32)
    if first == "input":
        g.input(zero_points + 1)
    elif first == "other integers":
        g.ints(range(6))
    elif first == "zero points":
        g.constant(zero_points := zero_points + 2)
    details = table("BlockwiseQuantization", scales=g.constant(scales).index, block_size=32)
    w = g.constant(values.astype(np.int8), "int4")
    w.table.quantization = table("QuantizationParameters", details_type=2, details=details)
    g.output(g.op("FULLY_CONNECTED", g.data([2, 64]), w, None))
    weights = (values - zero_points.repeat(32, 1)) * scales.astype(np.float64).repeat(32, 1)
    check(g, expected=[(in_spans(g.feeds[-1], 64) @ weights.T).astype(np.float32)])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("kind", ["qint8", "qint16"])
def test_a_batched_product_with_a_scale_for_each_column(kind, transposed):
    """As ai-edge-quantizer writes it. LiteRT gives zeros."""
    g = Drawing(kind)
    like = Encoding("int8", g.rng.uniform(1e-3, 1e-2, 5), axis=0 if transposed else 1)
    values = g.rng.integers(-127, 128, [5, 24] if transposed else [24, 5], np.int8)
    x, out = g.data([2, 3, 24]), g.encoding(-20, 20)
    g.output(g.op("BATCH_MATMUL", x, g.constant(values, like), out=out, adj_y=transposed))
    weights = real(values, like).T if transposed else real(values, like)
    check(g, expected=[stored(real(g.feeds[0], x.encoding) @ weights, out)])


@pytest.mark.parametrize("name", ["ADD", "SUB", "DIV"])
def test_arithmetic_gives_the_type_of_its_operands(name):
    g = Drawing("quint8")
    y = g.op(name, g.data([2, 3]), g.data([2, 3], 1, 4), out=g.encoding())
    y.table.type = schema.TensorType.FLOAT32
    g.output(y)
    check(g)


def test_early_hybrid_weights_are_signed_although_stored_as_uint8():
    g = Graph()
    w = g.constant(np.array([[-100, 3]], np.int8), Encoding("uint8", 0.5))
    g.output(g.op("FULLY_CONNECTED", g.input(np.array([[1, 255]], np.float32)), w, None))
    check(g, expected=[np.array([[332.5]], np.float32)])


def test_a_reshape_keeps_the_bytes_whatever_the_scales():
    g = Drawing("quint8")
    x = g.data([2, 3])
    g.output(*(g.op("RESHAPE", x, out=out, new_shape=[6]) for out in ("uint8", g.encoding(0, 1))))
    check(g, steps=0)


def quantized_dense(x, w, bias, out):
    """Each operand is its values and its encoding."""
    g = Graph()
    operands = [
        add(np.array(values, like.type), like)
        for add, (values, like) in zip((g.input, g.constant, g.constant), (x, w, bias), strict=True)
    ]
    g.output(g.op("FULLY_CONNECTED", *operands, out=out))
    return g


def test_each_channel_has_its_own_scale():
    scales = np.array([1e-3, 0.1, 10])
    w, bias = ([[100], [10], [1]], Encoding("int8", scales)), ([0] * 3, Encoding("int32", scales))
    g = quantized_dense(([[10]], Encoding("int8", 1)), w, bias, Encoding("int8", 1))
    check(g, steps=0, expected=[np.array([[1, 10, 100]], np.int8)])


def test_sums_of_the_largest_products_do_not_saturate():
    x, w = ([[127] * 64], Encoding("int8", 1, -128)), ([[127] * 64] * 17, Encoding("int8", 1))
    g = quantized_dense(x, w, ([-2_072_600] * 17, Encoding("int32", 1)), Encoding("int8", 1))
    check(g, steps=0, expected=[np.full((1, 17), 40, np.int8)])


def test_a_factor_above_one_a_tiny_one_and_a_bias_whose_own_scale_is_ignored():
    w = [[1], [0], [0]], Encoding("int8", np.array([4.6, 4e-8, 2e-4]))
    bias = [0, -500_000_000, 10_000], Encoding("int32", np.array([4.6, 4e-8, 1.1e-3]))
    g = quantized_dense(([[10]], Encoding("int8", 1)), w, bias, Encoding("int8", 1))
    check(g, steps=0, expected=[np.array([[46, -20, 2]], np.int8)])


def test_padding_is_the_zero_point():
    g, like = Graph(), Encoding("int8", 0.5, -128)
    x = g.op(
        "PAD",
        g.input(np.full((1, 3, 3, 2), -128, np.int8), like),
        g.ints([[0, 0], *[[1, 1]] * 2, [0, 0]]),
    )
    w = g.constant(np.full((1, 3, 3, 2), 9, np.int8), Encoding("int8", 1))
    bias = g.constant(np.array([5], np.int32), Encoding("int32", 0.5))
    g.output(g.op("CONV_2D", x, w, bias, padding=SAME, stride_h=1, stride_w=1))
    check(g, steps=0, expected=[np.full((1, 5, 5, 1), -123, np.int8)])


def test_a_bias_may_name_the_axis_of_its_weights():
    g, scales = Drawing("qint8"), np.array([0.01, 0.02])
    x = g.data([1, 2, 2, 2], like=Encoding("int8", 0.05))
    w = g.constant(np.array([[[[50, -70]]]], np.int8), Encoding("int8", scales, axis=3))
    bias = g.constant(np.array([100, 900], np.int32), Encoding("int32", scales * 0.05, axis=3))
    g.output(g.op("DEPTHWISE_CONV_2D", x, w, bias, stride_h=1, stride_w=1))
    steps = (g.feeds[0] * np.array([50, -70]) + [100, 900]) * scales
    check(g, expected=[np.rint(steps).clip(-128, 127).astype(np.int8)], delegated=None)
