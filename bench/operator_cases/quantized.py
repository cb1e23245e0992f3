"""Conversions to and from quantised tensors, and operators on them."""

from collections.abc import Iterator

import numpy as np
from onnx import TensorProto

from .case import (
    BYTES,
    FLOAT32,
    FLOAT32_16,
    IMAGE,
    SCORES,
    TOKENS,
    Case,
    Random,
    Shape,
    Typed,
    indices,
    weights,
)

STEP = np.float32(0.05)
SCALED = [STEP, Typed(10)]  # a tensor's scale and zero point
ROUNDED_INPUT = 0.03  # how far apart engines may be if one of them rounds activations to 8 bits


def narrow_weights(*shape: int) -> Random:
    """Of seven bits, which ONNX Runtime multiplies without saturating on any processor."""
    return Random(shape, -64, 64, "int8", constant=True)


def scales(*shape: int) -> Random:
    return Random(shape, 0.04, 0.06, "float32", constant=True)


def conversions() -> Iterator[Case]:
    real = Random(IMAGE, type="float32")
    forms: dict[str, tuple[Shape, Shape, dict[str, int]]] = {
        "": (IMAGE, (), {}),
        "by channel": (IMAGE, (64,), {"axis": 1}),
        "by column": (TOKENS, (768,), {"axis": 2}),
        "blocks of a row": ((512, 768), (512, 24), {"axis": 1, "block_size": 32}),
        "blocks of a column": ((512, 768), (16, 768), {"axis": 0, "block_size": 32}),
    }
    for variant, (shape, grid, attributes) in forms.items():
        types = ("int8",) if variant else (*BYTES, "int16")
        parameters = [scales(*grid), Random(grid, 0, 20, constant=True)]
        floats = Random(shape, type="float32")
        yield Case("QuantizeLinear", variant, types, [floats, *parameters], attributes)
        yield Case("DequantizeLinear", variant, types, [shape, *parameters], attributes)
    computed = [Random((), 0.04, 0.06, "float32"), Random((), 0, 20)]
    yield Case("QuantizeLinear", "computed scale", ("uint8",), [real, *computed])
    yield Case("DequantizeLinear", "computed scale", ("uint8",), [IMAGE, *computed])
    half = [np.float16(0.0625), Typed(10)]
    yield Case("QuantizeLinear", "float16 to", ("int8",), [Random(IMAGE, type="float16"), *half])
    yield Case("DequantizeLinear", "to float16 from", ("int8",), [IMAGE, *half])
    yield Case("DequantizeLinear", "", ("int32",), [IMAGE, STEP])
    yield Case("com.microsoft:QuantizeLinear", "contrib", ("uint8",), [real, *SCALED])
    yield Case("com.microsoft:DequantizeLinear", "contrib", ("uint8",), [IMAGE, *SCALED])
    yield Case("DynamicQuantizeLinear", "", FLOAT32, [IMAGE], outputs=3)


def products() -> Iterator[Case]:
    rows, dense, features = (128, 384), narrow_weights(384, 384), (1, 64, 40, 40)
    by_weight, result = [np.float32(0.001), np.int8(0)], [np.float32(0.1), Typed(10)]
    same: dict[str, object] = {"pads": [1] * 4}
    for variant, x, w, attributes in [
        ("3x3", features, narrow_weights(64, 64, 3, 3), same),
        ("1x1", IMAGE, narrow_weights(64, 64, 1, 1), {}),
        ("depthwise", IMAGE, narrow_weights(64, 1, 3, 3), same | {"group": 64}),
    ]:
        yield Case("QLinearConv", variant, BYTES, [x, *SCALED, w, *by_weight, *result], attributes)
        yield Case("ConvInteger", variant, ("uint8",), [x, w, Typed(10)], attributes)
    last = [(1, 40, 40, 64), *SCALED, narrow_weights(64, 64, 3, 3), *by_weight, *result]
    yield Case("com.microsoft:QLinearConv", "channels last", BYTES, last, {"channels_last": 1})
    yield Case("QLinearMatMul", "", BYTES, [rows, *SCALED, dense, *by_weight, *result])
    heads = [(6, 128, 64), *SCALED, Random((6, 64, 128), 0, 64), *SCALED, np.float32(4), Typed(0)]
    yield Case("QLinearMatMul", "computed", BYTES, heads)
    yield Case("MatMulInteger", "", BYTES, [rows, dense, Typed(10)])
    yield Case("MatMulInteger", "computed", ("uint8",), [(6, 128, 64), (6, 64, 128)])

    operands = [rows, *SCALED, dense, *by_weight, None, *result]
    yield Case("com.microsoft:QGemm", "", BYTES, operands)
    operands = [rows, dense, STEP, scales(384), Typed(10)]
    yield Case("com.microsoft:MatMulIntegerToFloat", "", BYTES, operands)
    yield Case("com.microsoft:DynamicQuantizeMatMul", "", FLOAT32, [rows, dense, scales(384)])
    operands = [(1, 128, 384), narrow_weights(384, 1152), weights(1152, type="float32")]
    operands += [np.float32(0.01), np.float32(0.001), None, Typed(100)]
    yield Case("com.microsoft:QAttention", "", ("uint8",), operands, {"num_heads": 6})
    gates = [narrow_weights(1, 128, 512)] * 2
    operands = [
        (100, 1, 128),
        *gates,
        *[None] * 5,
        *[np.array([0.001], np.float32), np.array([0], np.int8)] * 2,
    ]
    size = {"hidden_size": 128}
    op = "com.microsoft:DynamicQuantizeLSTM"
    yield Case(op, "", FLOAT32, operands, size, tolerance=ROUNDED_INPUT)


def packed(*shape: int) -> Random:
    return Random(shape, 0, 256, "uint8", constant=True)


def blocks() -> Iterator[Case]:
    sizes = {"K": 768, "N": 768}
    for variant, count in [("one row", 1), ("64 rows", 64)]:
        for bits, level in [(4, 0), (4, 4), (8, 4)]:
            yield Case(
                "com.microsoft:MatMulNBits",
                f"{variant}, {bits} bits, level {level}",
                FLOAT32_16 if bits == 4 else FLOAT32,
                [(count, 768), packed(768, 24, 4 * bits), weights(768, 24)],
                sizes | {"bits": bits, "block_size": 32, "accuracy_level": level},
                tolerance=ROUNDED_INPUT if level == 4 else None,
            )
        operands = [(count, 768), packed(768 * 384), scales(768 * 12)]
        attributes = sizes | {"block_size": 64, "quant_type": 1}
        yield Case("com.microsoft:MatMulBnb4", variant, FLOAT32, operands, attributes)
    operands = [packed(4000, 384), indices((4, 128), 4000), weights(4000, 24)]
    yield Case("com.microsoft:GatherBlockQuantized", "", FLOAT32_16, operands, {"block_size": 32})
    nodes = (
        f"q = QuantizeLinear<output_dtype={TensorProto.INT4}>(x0, x1) y0 = DequantizeLinear(q, x1)"
    )
    yield Case("QuantizeLinear", "through int4", FLOAT32, [IMAGE, np.float32(0.5)], nodes=nodes)


def layers() -> Iterator[Case]:
    def case(op: str, variant: str, inputs: list[object], **attributes: object) -> Case:
        return Case(f"com.microsoft:{op}", variant, BYTES, inputs, attributes)

    x, wider = [IMAGE, *SCALED], [np.float32(0.11), Typed(20)]
    for op in ("QLinearAdd", "QLinearMul"):
        yield case(op, "", x + x + wider)
        yield case(op, "by channel", [*x, (64, 1, 1), *SCALED, *wider])
    yield case("QLinearSigmoid", "", [*x, np.float32(1 / 128), Typed(0)])
    yield case("QLinearLeakyRelu", "", x + wider)
    yield case("QLinearSoftmax", "", [SCORES, *SCALED, np.float32(1 / 256), Typed(0)], opset=13)
    yield case("QLinearConcat", "", wider + x + x, axis=1)
    yield case("QLinearWhere", "", [Random(IMAGE, type="bool"), *x, *x, *wider])
    pool = {"kernel_shape": [3, 3], "strides": [2, 2]}
    for variant, shape, last in [("", IMAGE, 0), ("channels last", (1, 80, 80, 64), 1)]:
        operands: list[object] = [shape, *SCALED, *wider]
        yield case("QLinearAveragePool", variant, operands, channels_last=last, **pool)
        yield case("QLinearGlobalAveragePool", variant, operands, channels_last=last)
    yield case("NhwcMaxPool", "", [(1, 80, 80, 64)], **pool)


def cases() -> Iterator[Case]:
    for part in (conversions, products, blocks, layers):
        yield from part()
