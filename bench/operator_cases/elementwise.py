"""Functions of one element, arithmetic, logic, casts, and tensors made from nothing."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from .case import (
    BOOL,
    EACH_WIDTH,
    FLOAT32,
    FLOAT32_16,
    FLOATS,
    IMAGE,
    INTEGERS,
    LOGITS,
    NUMBERS,
    SCORES,
    TOKENS,
    WIDE_INTEGERS,
    WIDE_NUMBERS,
    Case,
    Made,
    Random,
    Typed,
    onnx_type,
    weights,
)

SIGNED = (*WIDE_NUMBERS, "int8")

# With their types, and the range of their inputs.
FUNCTIONS = [
    ("Abs Sign", NUMBERS, None, None),
    ("Neg", SIGNED, None, None),
    ("Relu", (*FLOATS, "int32", "int8"), None, None),
    ("Ceil Floor Round Exp Sigmoid Tanh Sin Cos IsNaN IsInf", FLOATS, None, None),
    ("Log Sqrt Reciprocal", FLOATS, 0.01, 100),
    ("Acos Asin Atanh", FLOAT32_16, -0.99, 0.99),
    ("Acosh", FLOAT32_16, 1, 100),
    ("Tan", FLOAT32_16, -1.5, 1.5),
    ("Asinh Atan Sinh Cosh Erf Elu Selu Gelu HardSigmoid HardSwish", FLOAT32_16, None, None),
    ("LeakyRelu Mish Shrink Softplus Softsign ThresholdedRelu", FLOAT32_16, None, None),
    ("BitwiseNot", INTEGERS, None, None),
    ("Not", BOOL, None, None),
]

# The shapes of two operands.
BROADCASTS = {
    "scalar": (IMAGE, ()),
    "by channel": (IMAGE, (64, 1, 1)),
    "by column": (TOKENS, (768,)),
    "outer": ((640, 1), (1, 640)),
    "short rows": ((100_000, 4), (4,)),
    "by short row": ((100_000, 4), (100_000, 1)),
}


def unary() -> Iterator[Case]:
    for names, types, low, high in FUNCTIONS:
        for op in names.split():
            yield Case(op, "", types, [Random(IMAGE, low, high)])
    yield Case("Gelu", "tanh", FLOAT32_16, [TOKENS], {"approximate": "tanh"})
    yield Case("Celu", "", FLOATS, [IMAGE], opset=28)
    yield Case("Swish", "", FLOAT32_16, [IMAGE], opset=24)
    yield Case("Clip", "", NUMBERS, [IMAGE, Typed(0), Typed(3)])
    yield Case("Clip", "computed bounds", FLOAT32, [IMAGE, Random((), -2, 0), Random((), 1, 2)])
    yield Case("Dropout", "", FLOAT32, [TOKENS])
    for op in ("Affine", "ParametricSoftplus", "ScaledTanh"):
        yield Case(op, "", FLOAT32, [IMAGE], {"alpha": 0.5, "beta": 1.5}, opset=9)
    yield Case("Scale", "", FLOAT32, [IMAGE], {"scale": 0.5}, opset=9)
    scaler = {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}
    yield Case("ImageScaler", "", FLOAT32, [(1, 3, 416, 416)], scaler, opset=9)
    for op in ("Gelu", "FastGelu", "QuickGelu"):
        yield Case(f"com.microsoft:{op}", "contrib", FLOAT32_16, [TOKENS])
    yield Case("com.microsoft:BiasGelu", "", FLOAT32_16, [TOKENS, weights(768)])


def binary() -> Iterator[Case]:
    divisor = Random(IMAGE, 1, 50)
    for op in ("Add", "Sub", "Mul", "Min", "Max", "Less", "LessOrEqual", "Greater"):
        yield Case(op, "", NUMBERS, [IMAGE, IMAGE])
    yield Case("GreaterOrEqual", "", NUMBERS, [IMAGE, IMAGE])
    yield Case("Equal", "", NUMBERS + BOOL, [IMAGE, IMAGE])
    yield Case("Div", "", NUMBERS, [IMAGE, divisor])
    yield Case("Div", "by a constant", WIDE_NUMBERS, [IMAGE, Typed(7)])
    yield Case("Mod", "", INTEGERS, [IMAGE, divisor])
    yield Case("Mod", "by a constant", WIDE_INTEGERS, [IMAGE, Typed(7)])
    yield Case("Mod", "fmod", WIDE_NUMBERS, [IMAGE, divisor], {"fmod": 1})
    yield Case("Pow", "", WIDE_NUMBERS, [Random(IMAGE, 1, 5), Random(IMAGE, 0, 4)])
    for power in (2, 3):
        yield Case("Pow", f"of {power}", WIDE_NUMBERS, [IMAGE, Typed(power)])
    for fraction in (0.5, 0.3):
        yield Case("Pow", f"of {fraction}", FLOATS, [Random(IMAGE, 0, 9), Typed(fraction)])
    yield Case("PRelu", "", FLOAT32_16, [IMAGE, weights(64, 1, 1)])
    yield Case("Sum", "of 3", FLOATS, [IMAGE] * 3)
    yield Case("Mean", "of 3", FLOAT32_16, [IMAGE] * 3)
    for op in ("And", "Or", "Xor"):
        yield Case(op, "", BOOL, [IMAGE, IMAGE])
    yield Case("And", "masks", BOOL, [(4, 1, 1, 320), (1, 1, 320, 320)])
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
        yield Case(op, "", INTEGERS, [IMAGE, IMAGE])
    for direction in ("LEFT", "RIGHT"):
        operands = [IMAGE, Random(IMAGE, 0, 8)]
        types = ("uint8", "int32", "int64")
        yield Case("BitShift", direction.lower(), types, operands, {"direction": direction}, 1, 28)
    for variant, shapes in BROADCASTS.items():
        yield Case("Add", variant, (*EACH_WIDTH, "float64"), shapes)
        yield Case("Less", variant, ("float32", "int64"), shapes)
    yield Case("com.microsoft:GatedAdd", "", FLOAT32_16, [TOKENS, TOKENS, (4, 128, 1)])

    yield Case("Where", "", NUMBERS, [Random(IMAGE, type="bool"), IMAGE, IMAGE])
    mask = Random((4, 1, 128, 128), type="bool")
    yield Case("Where", "masking", WIDE_NUMBERS, [mask, Typed(-1000), SCORES])
    yield Case("Where", "of scalars", EACH_WIDTH, [Random(IMAGE, type="bool"), Typed(0), Typed(9)])


def casts() -> Iterator[Case]:
    for target in NUMBERS + BOOL:
        sources = [source for source in NUMBERS + BOOL if source != target]
        yield Case(
            "Cast", f"to {target} from", sources, [Random(IMAGE, 0, 100)], {"to": onnx_type(target)}
        )
    # NumPy has no bfloat16.
    there = f"narrow = Cast<to={TensorProto.BFLOAT16}>(x0)"
    nodes = f"{there} y0 = Cast<to={TensorProto.FLOAT}>(narrow)"
    yield Case("Cast", "through bfloat16", FLOAT32, [IMAGE], nodes=nodes)
    yield Case("CastLike", "", ("int64",), [IMAGE, np.float32(0)])
    yield Case("BitCast", "", FLOAT32, [IMAGE], {"to": TensorProto.INT32}, opset=26)


def generators() -> Iterator[Case]:
    def fed(value: object) -> Made:
        return Made(lambda _: value)

    for name in ("float32", "float64", *WIDE_INTEGERS):
        yield Case("Range", "", [name], [Typed(0), fed(np.array(100_000, name)), Typed(1)])
    for name in EACH_WIDTH:
        one = {"value": numpy_helper.from_array(np.ones(1, name))}
        yield Case("ConstantOfShape", "", [name], [fed(IMAGE)], one)
    yield Case("EyeLike", "", ("float32", "int64"), [(640, 640)])
    table = numpy_helper.from_array(np.ones(IMAGE, np.float32))
    yield Case("Constant", "", FLOAT32, [], {"value": table})
    for op in ("HannWindow", "HammingWindow", "BlackmanWindow"):
        yield Case(op, "", FLOAT32, [fed(4096)])
    mel = [fed(80), 1024, 16000, np.float32(0), np.float32(8000)]
    yield Case("MelWeightMatrix", "", FLOAT32, mel)


def random_numbers() -> Iterator[Case]:
    def case(op: str, variant: str, types: Any, inputs: list[Any], **attributes: Any) -> Case:
        return Case(op, variant, types, inputs, attributes, opset=21, tolerance=math.inf)

    for op in ("RandomNormal", "RandomUniform"):
        yield case(op, "", FLOAT32, [], shape=IMAGE)
        yield case(f"{op}Like", "", ("float32", "float64"), [IMAGE])
    yield case("Bernoulli", "", FLOAT32, [Random(IMAGE, 0, 1)])
    yield case("Multinomial", "", FLOAT32, [LOGITS])
    yield case("Multinomial", "1000 samples", FLOAT32, [(64, 1000)], sample_size=1000)


def cases() -> Iterator[Case]:
    for part in (unary, binary, casts, generators, random_numbers):
        yield from part()
