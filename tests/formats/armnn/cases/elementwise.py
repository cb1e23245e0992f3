"""Layers that work on each element alone."""

import math

import numpy as np
from formats.armnn.cases.registry import NO_AXIS, REAL, case
from formats.armnn.writer import BOOL, FLOAT, INT32, Encoding

A, B = 1.5, -0.75
ACTIVATIONS = {
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "TanH": lambda x: A * np.tanh(B * x),
    "Linear": lambda x: A * x + B,
    "ReLu": lambda x: np.maximum(x, 0),
    "BoundedReLu": lambda x: np.clip(x, B, A),
    "SoftReLu": lambda x: np.log1p(np.exp(x)),
    "LeakyReLu": lambda x: np.where(x > 0, x, A * x),
    "Abs": np.abs,
    "Sqrt": np.sqrt,
    "Square": np.square,
    "Elu": lambda x: np.where(x > 0, x, A * np.expm1(x)),
    "HardSwish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "Gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
}
UNARY = {"Abs": np.abs, "Rsqrt": lambda x: x**-0.5, "Sqrt": np.sqrt, "Exp": np.exp}
UNARY |= {"Neg": np.negative, "LogicalNot": None, "Log": np.log, "Sin": np.sin, "Ceil": np.ceil}
BINARY = {"Addition": np.add, "Division": np.divide, "Maximum": np.maximum, "Minimum": np.minimum}
BINARY |= {"Multiplication": np.multiply, "Subtraction": np.subtract}
BINARY |= {"SqDiff": lambda a, b: (a - b) ** 2, "Power": np.power}
COMPARISONS = {"Equal": np.equal, "Greater": np.greater, "GreaterOrEqual": np.greater_equal}
COMPARISONS |= {"Less": np.less, "LessOrEqual": np.less_equal, "NotEqual": np.not_equal}


def operand(graph, function):
    return graph.input(2, 3, 4, low=0.25 if function in ("Sqrt", "Rsqrt", "Log", "Power") else -3)


@case(function=ACTIVATIONS)
def activation(graph, function):
    x, code = operand(graph, function), list(ACTIVATIONS).index(function)
    graph.layer(
        "Activation", x, gives=ACTIVATIONS[function](x.real), activationFunction=code, a=A, b=B
    )
    graph.since = 24 if function == "Gelu" else 20
    if function == "SoftReLu":
        graph.quirks = dict.fromkeys([20, 23], "unread: it becomes a sigmoid")


@case()
def plain_tanh(graph):
    x = graph.input(5, 2)
    graph.layer("Activation", x, gives=np.tanh(x.real), activationFunction=1, a=1, b=1)


@case(function=[name for name, function in UNARY.items() if function])
def unary(graph, function):
    x, code = operand(graph, function), list(UNARY).index(function)
    graph.layer("ElementwiseUnary", x, gives=UNARY[function](x.real), operation=code)
    graph.since = 23 if code > 4 else 20
    graph.quirks[20] = "unread: its reader lacks the layer"


@case(types=("int32",))
def unary_on_integers(graph):
    x = graph.input(9, low=0, high=99)
    graph.layer("ElementwiseUnary", x, gives=np.sqrt(x.real), operation=2)
    graph.since = 23


@case(kind=["Abs", "Rsqrt", "Floor"])
def unary_layer(graph, kind):
    x = operand(graph, kind)
    graph.layer(kind, x, gives=UNARY.get(kind, np.floor)(x.real))


@case(types=(*REAL, "int32"), kind=list(BINARY)[:6])
def binary_layer(graph, kind):
    a, b = graph.input(2, 1, 4), graph.constant(graph.noise(1, 3, 4, low=1))
    graph.layer(kind, a, b, gives=BINARY[kind](a.real, b.real))


@case(function=BINARY)
def binary(graph, function):
    a, b = operand(graph, function), graph.input(4, low=1, high=2)
    code = list(BINARY).index(function)
    graph.layer("ElementwiseBinary", a, b, gives=BINARY[function](a.real, b.real), operation=code)


@case()
def prelu(graph):
    x, slopes = graph.input(1, 2, 3, 4), graph.input(1, 1, 1, 4)
    graph.layer("Prelu", x, slopes, gives=np.where(x.real < 0, x.real * slopes.real, x.real))


def compared(graph):
    a = graph.input(1, 6)
    return a, graph.feed(graph.tensor(a.real.T, a.encoding))


@case(function=COMPARISONS)
def comparison(graph, function):
    a, b = compared(graph)
    result, code = COMPARISONS[function](a.real, b.real), list(COMPARISONS).index(function)
    graph.layer("Comparison", a, b, gives=result, encoding=BOOL, operation=code)


@case(kind=["Equal", "Greater"])
def comparison_layer(graph, kind):
    a, b = compared(graph)
    graph.layer(kind, a, b, gives=COMPARISONS[kind](a.real, b.real), encoding=BOOL)


@case(types=("bool",))
def logic(graph):
    a, b = graph.feed(graph.tensor([[0, 1]])), graph.feed(graph.tensor([[0], [1]]))
    graph.layer("LogicalBinary", a, b, gives=a.stored & b.stored, operation=0)
    graph.layer("LogicalBinary", a, b, gives=a.stored | b.stored, operation=1)
    graph.layer("ElementwiseUnary", a, gives=~a.stored, operation=5)


@case(types=("uint8", "int8", "int16"))
def dequantize(graph):
    x = graph.input(3, 7)
    graph.layer("Dequantize", x, gives=x.real, encoding=FLOAT)


@case(types=("uint8", "int8", "int16"), from_float=[True, False])
def quantize(graph, from_float):
    x = graph.input(3, 7, encoding=FLOAT if from_float else None)
    graph.layer("Quantize", x, gives=x.real)


@case(types=("float32",))
def dequantize_by_axis(graph):
    scales = Encoding("int8", np.float32([0.5, 0.25, 0.125]), axis=0)
    table, x = graph.constant(graph.noise(3, 4, encoding=scales)), graph.input(3, 4)
    real = graph.layer("Dequantize", table, gives=table.real)
    graph.layer("Addition", x, real, gives=x.real + real.real)
    graph.quirks = dict.fromkeys([20, 23], NO_AXIS)


@case(types=("float32",))
def cast(graph):
    """It ignores scales. To 8 bits it rounds and saturates, and to int32 it cuts."""
    x = graph.feed(graph.tensor([-300, -2.5, -0.7, 0.4, 2.5, 3.5, 300]))
    scaled = Encoding("int8", 0.5, 3)
    steps = graph.tensor((np.array([-128, -3, -1, 0, 3, 4, 127]) - 3) * 0.5, scaled)
    steps.steps = 0
    graph.layer("Cast", x, gives=steps)
    graph.layer("Cast", x, gives=np.trunc(x.real), encoding=INT32)
    graph.layer("Cast", x, gives=x.real, encoding=Encoding("float16"))
    given = graph.input(5, encoding=scaled)
    graph.layer("Cast", given, gives=given.stored)
