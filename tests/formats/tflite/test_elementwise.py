"""Element-wise operators against LiteRT."""

import numpy as np
from formats.tflite.drawing import EIGHT_BIT, FLOAT, INTEGER, QUANTIZED, cases, real, stored
from formats.tflite.writer import NONE, RELU, RELU6, RELU_N1_TO_1, Encoding


def operands(g, low=-4, high=4, like=None):
    shape = g.dims(0, 4, 7)
    shapes = [shape, g.broadcasting(shape)][:: g.pick(1, -1)]
    return g.data(shapes[0], like=like), g.data(shapes[1], low, high, like, constant=g.flag())


def activation(g):
    return {"fused_activation_function": g.pick(NONE, NONE, RELU, RELU6, RELU_N1_TO_1)}


@cases(["ADD", "SUB", "MUL"], FLOAT + QUANTIZED + INTEGER)
def test_arithmetic(g, name):
    options = {"pot_scale_int16": False} if name != "MUL" else {}
    return g.op(name, *operands(g), out=g.encoding(-7, 7), **activation(g), **options)


@cases(["DIV"], [*FLOAT, "int32", "quint8"])
def test_division(g, name):
    return g.op(name, *operands(g, 1, 4), out=g.encoding(), **activation(g))


@cases(["FLOOR_DIV", "FLOOR_MOD"], [*FLOAT, "int32", "int16", "int8"])
def test_floored_division(g, name):
    return g.op(name, *operands(g, *g.pick((1, 4), (-4, -1))))


@cases(["MAXIMUM", "MINIMUM"], FLOAT + QUANTIZED + INTEGER)
def test_extremes(g, name):
    return g.op(name, *operands(g, like=g.encoding()))


@cases(["SQUARED_DIFFERENCE"], [*FLOAT, "int32", "qint8"])
def test_squared_difference(g, name):
    return g.op(name, *operands(g), out=g.encoding(0, 40))


@cases(["POW"], [*FLOAT, "int32"])
def test_power(g, name):
    shape = g.dims()
    return g.op(name, g.data(shape, 0.5, 4), g.data(g.broadcasting(shape), 0, 4))


@cases(["ATAN2"], [*FLOAT, "float64"])
def test_atan2(g, name):
    shape = g.dims()
    return g.op(name, g.data(shape), g.data(shape))


@cases(["PRELU"], FLOAT + EIGHT_BIT)
def test_prelu(g, name):
    shape = g.dims(2, 4, 9)
    alpha = g.data(g.broadcasting(shape), -1, 1, constant=True)
    return g.op(name, g.data(shape), alpha, out=g.encoding())


@cases(
    ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"],
    FLOAT + EIGHT_BIT + INTEGER,
)
def test_comparison(g, name):
    return g.op(name, *operands(g, like=g.encoding(-40, 40)), out="bool")


@cases(["LOGICAL_AND", "LOGICAL_OR"], ["bool"])
def test_logic(g, name):
    return g.op(name, *operands(g))


@cases(["LOGICAL_NOT"], ["bool"])
def test_negation(g, name):
    return g.op(name, g.data(g.dims()))


@cases(["BITWISE_XOR", "RIGHT_SHIFT"], ["int8", "uint8", "int16", "uint16", "int32", "uint32"])
def test_bits(g, name):
    shape = g.dims()
    return g.op(name, g.data(shape, -120, 120), g.data(g.broadcasting(shape), 0, 8))


@cases(["ADD_N"], [*FLOAT, "int32"])
def test_add_n(g, name):
    shape = g.dims()
    return g.op(name, *(g.data(shape) for _ in range(g.integer(2, 5))))


@cases(["SELECT", "SELECT_V2"], [*FLOAT, "qint8", "int32", "bool"])
def test_select(g, name):
    shape, like = g.dims(), g.encoding()
    if name == "SELECT":
        shapes = [g.pick(shape, shape[:1], []), shape, shape]
    else:
        shapes = [g.broadcasting(shape) for _ in range(3)]
    condition = g.data(shapes[0], like=Encoding("bool"))
    y = g.op(name, condition, *(g.data(dims, like=like) for dims in shapes[1:]), out=like)
    # Where each operand has one element, LiteRT keeps the stored shape.
    y.table.shape = shape if name == "SELECT" else list(np.broadcast_shapes(*shapes))
    return y


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# The range of each function's input and output, and its definition where 16 bits need one.
FUNCTIONS = {
    "ABS": ((-4, 4), (0, 4), np.abs),
    "CEIL": ((-4, 4), (-4, 4), None),
    "COS": ((-4, 4), (-1, 1), None),
    "ELU": ((-4, 4), (-1, 4), None),
    "EXP": ((-4, 2), (0, 7), np.exp),
    "FLOOR": ((-4, 4), (-4, 4), None),
    "GELU": ((-4, 4), (-0.2, 4), None),
    "HARD_SWISH": ((-4, 4), (-0.4, 4), None),
    "LEAKY_RELU": ((-4, 4), (-2, 4), None),
    "LOG": ((0.1, 4), (-2, 2), np.log),
    "LOGISTIC": ((-8, 8), (0, 1), sigmoid),
    "NEG": ((-4, 4), (-4, 4), None),
    "RELU": ((-4, 4), (0, 4), None),
    "RELU6": ((-4, 8), (0, 6), None),
    "RELU_0_TO_1": ((-2, 2), (0, 1), None),
    "RELU_N1_TO_1": ((-2, 2), (-1, 1), None),
    "ROUND": ((-4, 4), (-4, 4), None),
    "RSQRT": ((0.2, 4), (0, 2), lambda x: x**-0.5),
    "SIGN": ((-4, 4), (-1, 1), None),
    "SIN": ((-4, 4), (-1, 1), None),
    "SQRT": ((0, 4), (0, 2), None),
    "SQUARE": ((-4, 4), (0, 16), None),
    "TANH": ((-4, 4), (-1, 1), np.tanh),
}
# The encodings that TFLite prescribes for a result.
PRESCRIBED = {
    ("LOGISTIC", "quint8"): Encoding("uint8", 1 / 256),
    ("LOGISTIC", "qint8"): Encoding("int8", 1 / 256, -128),
    ("LOGISTIC", "qint16"): Encoding("int16", 1 / 32768),
    ("TANH", "quint8"): Encoding("uint8", 1 / 128, 128),
    ("TANH", "qint8"): Encoding("int8", 1 / 128),
    ("TANH", "qint16"): Encoding("int16", 1 / 32768),
}


def function(g, name):
    domain, image, definition = FUNCTIONS[name]
    options = {"GELU": {"approximate": g.flag()}, "LEAKY_RELU": {"alpha": g.rng.uniform(0, 0.5)}}
    x, out = g.data(g.dims(1, 4, 9), *domain), PRESCRIBED.get((name, g.kind), g.encoding(*image))
    if g.kind == "qint16" and definition:
        g.checks["expected"] = [stored(definition(real(g.feeds[0], x.encoding)), out)]
    return g.op(name, x, out=out, **options.get(name, {}))


ANY_EIGHT_BITS = ["HARD_SWISH", "GELU", "LEAKY_RELU", "LOGISTIC", "TANH", "RELU", "RELU6"]
test_float_function = cases(list(FUNCTIONS), FLOAT)(function)
test_integer_function = cases(["ABS", "NEG", "SIGN"], ["int32"])(function)
test_8_bit_function = cases([*ANY_EIGHT_BITS, "RELU_0_TO_1", "RELU_N1_TO_1"], EIGHT_BIT)(function)
test_int8_function = cases(["ABS", "ELU", "EXP", "LOG", "RSQRT"], ["qint8"])(function)
test_16_bit_function = cases(
    ["ABS", "EXP", "LEAKY_RELU", "LOG", "LOGISTIC", "RELU", "RELU6", "RSQRT", "TANH"], ["qint16"]
)(function)

CASTS = ["float32", "float16", "int64", "int32", "int16", "uint8", "bool"]


@cases(["CAST"], [*CASTS, "quint8", "complex64"])
def test_cast(g, name):
    x = g.data(g.dims(0, 4), 0, 100)
    return [g.op(name, x, out=kind) for kind in [*CASTS, "complex64"]]


@cases(["QUANTIZE"], QUANTIZED)
def test_quantize(g, name):
    source = g.pick(Encoding("float32"), g.encoding(), Encoding("int8", 0.03, 0))
    return g.op(name, g.data(g.dims(1, 4, 9), like=source), out=g.encoding(-3, 3))


@cases(["DEQUANTIZE"], [*QUANTIZED, "float16"])
def test_dequantize(g, name):
    return g.op(name, g.data(g.dims(), constant=g.flag()), out="float32")


@cases(["QUANTIZE", "DEQUANTIZE"], ["int8"])
def test_per_channel_conversion(g, name):
    shape = [dim + 1 for dim in g.dims()]
    axis = g.integer(0, len(shape) - 1)
    scales, zero_points = (
        10 ** g.rng.uniform(-3, 0, shape[axis]),
        g.rng.integers(-9, 9, shape[axis]),
    )
    encoding = Encoding("int8", scales, zero_points, axis)
    if name == "DEQUANTIZE":
        x = g.input(g.values(shape, Encoding("int8"), -100, 100), encoding)
        return g.op(name, x, out="float32")
    y = g.op(name, g.data(shape, like=Encoding("float32")), out=encoding)
    y.table.shape = shape
    return y


@cases(["FAKE_QUANT"], FLOAT)
def test_fake_quant(g, name):
    low = g.rng.uniform(-3, 0.5)
    options = {"min": low, "max": low + g.rng.uniform(1, 5), "num_bits": g.integer(2, 8)}
    return g.op(name, g.data(g.dims()), **options)
