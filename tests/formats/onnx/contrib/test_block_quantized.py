"""ONNX Runtime's weights and tables with a scale for each block."""

import ml_dtypes
import numpy as np
import pytest
from formats.onnx.contrib.single import Fed, assert_refused, build, compare, heavy_layers, noise
from formats.onnx.graphs import random

import ulna
from formats.onnx import graphs

ROWS, BLOCKS, BLOCK_SIZE = 5, 3, 16


def packed(bits, *shape):
    return random(*shape[:-1], -(-shape[-1] * bits // 8), dtype=np.uint8)


def product(bits=4, depth=48, zero_points=None):
    """The inputs and attributes of a MatMulNBits."""
    kinds = {"packed": packed(bits, ROWS, BLOCKS), "float": 2**bits * abs(noise(3, ROWS, BLOCKS))}
    inputs = [Fed(noise(0, 2, 3, depth)), packed(bits, ROWS, BLOCKS, BLOCK_SIZE)]
    inputs += [noise(1, ROWS, BLOCKS) / 2**bits, kinds.get(zero_points), None, noise(2, ROWS)]
    return inputs, {"K": depth, "N": ROWS, "bits": bits, "block_size": BLOCK_SIZE}


def keeps_weights_narrow(loaded):
    return any("_f32_int" in place.kernel for place in loaded.placements)


@pytest.mark.parametrize(
    ("bits", "zero_points"),
    [
        *((bits, form) for bits in (2, 4, 8) for form in (None, "packed")),
        (2, "float"),
        (4, "float"),
    ],
)
@pytest.mark.parametrize("depth", [48, 38])
def test_weights_stay_narrow(bits, zero_points, depth):
    inputs, attributes = product(bits, depth, zero_points)
    loaded = compare("MatMulNBits", inputs, **attributes)
    assert heavy_layers(loaded) and keeps_weights_narrow(loaded)


def dense_layer(bits, block_size, depth, has_zero_points, dtype=np.float32):
    columns, blocks = 128, -(-depth // block_size)
    inputs = [Fed(noise(0, 9, depth), dtype), packed(bits, columns, blocks, block_size)]
    inputs.append((noise(1, columns, blocks) / 2**bits).astype(dtype))
    inputs.append(packed(bits, columns, blocks) if has_zero_points else None)
    return inputs, {"K": depth, "N": columns, "bits": bits, "block_size": block_size}


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(("block_size", "depth"), [(16, 80), (32, 96), (32, 75)])
def test_accuracy_level_4_rounds_as_onnx_runtime_does(bits, has_zero_points, block_size, depth):
    inputs, attributes = dense_layer(bits, block_size, depth, has_zero_points)
    loaded = compare("MatMulNBits", inputs, accuracy_level=4, **attributes)
    assert any(f"spans_int{bits}" in place.kernel for place in loaded.placements)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("block_size", [64, 128, 256])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_larger_blocks_are_rounded_more_finely_than_in_onnx_runtime(bits, block_size, dtype):
    inputs, attributes = dense_layer(bits, block_size, 600, True, dtype)
    proto, feed = build("MatMulNBits", inputs, accuracy_level=4, **attributes)
    loaded = graphs.load(proto)
    assert any("spans" in place.kernel for place in loaded.placements)
    inputs[0], inputs[2] = Fed(inputs[0].array, np.float32), inputs[2].astype(np.float32)
    exact, rounded = (
        graphs.oracle(wide.SerializeToString()).run(None, wide_feed)[0]
        for wide, wide_feed in (
            build("MatMulNBits", inputs, accuracy_level=level, **attributes) for level in (0, 4)
        )
    )
    assert graphs.distance(loaded.run(feed)[0], exact) < graphs.distance(rounded, exact)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_packed_weights_are_little_larger_than_in_the_file(level, bits, has_zero_points, dtype):
    inputs, attributes = dense_layer(bits, 16, 512, has_zero_points, dtype)
    proto, _ = build("MatMulNBits", inputs, accuracy_level=level, **attributes)
    size = ulna.load(proto.SerializeToString()).explain().weight_bytes
    assert size < 1.15 * sum(x.nbytes for x in inputs[1:] if x is not None)


def test_products_of_one_input_are_one_step_also_in_a_saved_file(tmp_path):
    nodes, constants = [], {}
    for seed, (name, columns) in enumerate({"gate": 40, "up": 40, "other": 21}.items()):
        constants[f"{name}_w"] = packed(4, columns + seed, 2, 32)[:columns]
        constants[f"{name}_s"] = noise(seed, columns, 2) / 16
        sizes = {"K": 64, "N": columns, "block_size": 32, "accuracy_level": 4}
        nodes.append(
            graphs.node("com.microsoft:MatMulNBits", f"x {name}_w {name}_s", name, **sizes)
        )
    nodes += [graphs.node("Sigmoid", "gate", "open"), graphs.node("Mul", "gate open", "silu")]
    nodes.append(graphs.node("Mul", "silu up"))
    inputs = [graphs.value("x", shape=["rows", 64])]
    source = graphs.model(nodes, inputs, "y other", constants).SerializeToString()
    ulna.load(source).save(tmp_path / "saved.ulna")
    for model in (ulna.load(source), ulna.load(tmp_path / "saved.ulna")):
        (layer,) = model.explain().layers
        assert layer.kernel.startswith("gemm_shared_spans_int4")
        for x in (noise(5, 1, 64), noise(6, 7, 64)):
            graphs.assert_same(model.run(x), graphs.oracle(source).run(None, {"x": x}))


def test_scales_and_zero_points_as_flat_lists():
    inputs, attributes = product(zero_points="packed")
    inputs[2:4] = [x.ravel() for x in inputs[2:4]]
    compare("MatMulNBits", inputs, **attributes)


@pytest.mark.parametrize("zero_points", [None, "float"])
@pytest.mark.parametrize("depth", [48, 38])
@pytest.mark.parametrize("is_even", [False, True])
def test_columns_in_any_order_of_blocks(zero_points, depth, is_even):
    inputs, attributes = product(4, depth, zero_points)
    blocks = np.arange(depth) // (BLOCK_SIZE if is_even else BLOCK_SIZE + 4)
    inputs[4] = np.random.default_rng(0).permutation(blocks).astype(np.int32)
    inputs[4] = np.pad(inputs[4], (0, BLOCKS * BLOCK_SIZE - depth))
    assert keeps_weights_narrow(compare("MatMulNBits", inputs, **attributes)) == is_even


def test_packed_zero_points_count_in_any_order_of_blocks():
    """ONNX Runtime leaves them out beside g_idx, so it is given the same values as floats."""
    inputs, attributes = product(zero_points="packed")
    inputs[4] = np.arange(48, dtype=np.int32) % BLOCKS
    proto, feed = build("MatMulNBits", inputs, **attributes)
    halves = np.stack([inputs[3] & 15, inputs[3] >> 4], -1)
    inputs[3] = halves.reshape(ROWS, -1)[:, :BLOCKS].astype(np.float32)
    peer = graphs.oracle(build("MatMulNBits", inputs, **attributes)[0].SerializeToString())
    graphs.assert_same(graphs.load(proto).run(feed), peer.run(None, feed))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("fed", [[1], [2], [3], [1, 2, 3]])
def test_weights_that_are_inputs(bits, fed):
    inputs, attributes = product(bits, 38, "packed")
    inputs = [Fed(x) if i in fed else x for i, x in enumerate(inputs)]
    compare("MatMulNBits", inputs, **attributes)


def test_one_block_with_a_negative_scale():
    inputs = [Fed(noise(0, 3, 16)), packed(4, 1, 1, 16), np.float32([-0.1])]
    compare("MatMulNBits", inputs, K=16, N=1, block_size=16)


@pytest.mark.parametrize("has_bias", [False, True])
def test_empty_weights_leave_the_bias(has_bias):
    inputs, attributes = product()
    inputs[1:3] = [x[:0] for x in inputs[1:3]]
    compare("MatMulNBits", inputs[: 5 + has_bias], **attributes)


def test_float16():
    inputs, attributes = product(zero_points="packed")
    inputs[0] = Fed(inputs[0].array, np.float16)
    inputs[2], inputs[5] = inputs[2].astype(np.float16), inputs[5].astype(np.float16)
    compare("MatMulNBits", inputs, rtol=2e-3, atol=4e-3, **attributes)


def test_refusals_name_their_cause():
    inputs, attributes = product()
    for cause, change in [
        ("3 bits", {"bits": 3}),
        ("weight_prepacked", {"weight_prepacked": 1}),
        ("do not fit the scales", {"N": 4}),
        ("above 0", {"block_size": 0}),
    ]:
        assert_refused(cause, "MatMulNBits", inputs, **attributes | change)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_bitsandbytes_weights(quant_type):
    inputs = [Fed(noise(0, 2, 21)), packed(4, 105), abs(noise(1, 7))]
    attributes = {"K": 21, "N": 5, "block_size": 16, "quant_type": quant_type}
    compare("MatMulBnb4", inputs, **attributes)
    assert_refused("transB=0", "MatMulBnb4", inputs, transB=0, **attributes)


INDICES = [[4, 0, -1], [-5, 2, 2]]


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_table_packed_in_bytes(bits, has_zero_points, dtype):
    inputs = [packed(bits, 5, 48), Fed(INDICES), noise(0, 5, 3).astype(dtype)]
    inputs.append(packed(bits, 5, 3) if has_zero_points else None)
    tolerance = 1e-3 if dtype == np.float16 else 1e-6
    compare("GatherBlockQuantized", inputs, rtol=tolerance, bits=bits, block_size=16)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (1, 1), (-1, 0), (1, -1)])
def test_a_table_of_four_bit_numbers(dtype, has_zero_points, gather_axis, quantize_axis):
    shape = [5, 21, 19]
    table = random(*shape, dtype=np.uint8).astype(dtype)
    shape[quantize_axis] = -(-shape[quantize_axis] // 16)
    inputs = [table, Fed(INDICES, np.int32), noise(0, *shape)]
    inputs.append(random(*shape, dtype=np.uint8).astype(dtype) if has_zero_points else None)
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    compare("GatherBlockQuantized", inputs, block_size=16, **axes)


@pytest.mark.parametrize("kind", [np.asarray, Fed])
def test_an_index_outside_the_table_gives_zeros(kind):
    inputs = [packed(4, 5, 32), Fed([5, 1, -6]), kind(noise(0, 5, 2))]
    compare("GatherBlockQuantized", inputs, block_size=16)
