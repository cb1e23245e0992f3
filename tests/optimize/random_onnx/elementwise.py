"""Motifs of element-wise layers: spelled-out activations and norms, clamps and casts."""

import math

import numpy as np
from onnx import TensorProto
from optimize.random_onnx.graph import UnfitError


def scalar(g, value, x):
    """Mostly that scalar; else one that is a little off, or that raises the rank of `x`."""
    shape = g.mostly((), (1,), (1,) * x.rank, (1,) * (x.rank + 1))
    return np.full(shape, value * (g.one_of(1.05, -1, 0, 2) if g.chance(0.05) else 1), g.real)


def clamp(g, x):
    bounds = (-math.inf, -2.0, -1.0, 0.0, 0.0, 0.5, 1.0, 6.0, math.inf)
    low, high = sorted([g.one_of(*bounds[:-1]), g.one_of(*bounds[1:])], reverse=g.chance(0.05))
    form = g.between(0, 4)
    if form == 0:
        return g.op("Clip", x, g.mostly(low, None), g.mostly(high, None))
    if form == 1:
        return g.op("Clip", x, 0.0, 6.0)
    if form == 2:
        return g.either_way("Min", g.either_way("Max", x, low), g.mostly(high, [high]))
    return g.op("Relu", x)


def silu(g, x):
    return g.either_way("Mul", x, g.op("Sigmoid", g.like(x) if g.chance(0.1) else x))


def hard_swish(g, x):
    if g.chance(0.4):
        gate = g.op("HardSigmoid", x, alpha=g.mostly(1 / 6, 0.2), beta=g.mostly(0.5, 0.4))
        return g.either_way("Mul", x, gate)
    gate = g.op("Clip", g.either_way("Add", x, scalar(g, 3, x)), 0.0, g.mostly(6.0, 5.0))
    if g.chance(0.5):
        return g.op("Div", g.either_way("Mul", x, gate), scalar(g, 6, x))
    gate = g.either_way("Mul", gate, scalar(g, 1 / 6, x))
    return g.either_way("Mul", x, gate) if g.chance(0.7) else gate


def gelu(g, x):
    if g.chance(0.6):
        curve = g.op("Erf", g.op("Div", x, scalar(g, math.sqrt(2), x)))
    else:
        power = g.one_of(2.0, 3.0)
        term = g.either_way("Mul", g.op("Pow", x, g.mostly(power, 4.0)), scalar(g, 0.044715, x))
        if power == 3:
            argument = g.either_way("Add", x, term)
        else:
            argument = g.either_way("Mul", x, g.either_way("Add", term, scalar(g, 1, x)))
        curve = g.op("Tanh", g.either_way("Mul", argument, scalar(g, math.sqrt(2 / math.pi), x)))
    gate = g.either_way("Add", curve, scalar(g, 1, x))
    first, second, third = g.shuffled([x, gate, scalar(g, 0.5, x)])
    return g.either_way("Mul", g.op("Mul", first, second), third)


def single(g, x):
    op = g.one_of("Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "LeakyRelu", "Abs", "Neg", "Elu")
    return g.op(op, x)


def prelu(g, x, axis=1):
    return g.op("PRelu", x, for_each_channel(g, x, axis, may_grow=False))


def activate(g, x):
    return g.one_of(clamp, clamp, clamp, single, single, silu, hard_swish, gelu)(g, x)


def for_each_channel(g, x, axis, may_grow=True):
    """Mostly a constant along that axis; else a scalar, one along another, or one that grows."""
    axis = g.mostly(axis, *range(x.rank)) % x.rank
    shape = [x.size(axis)] + [1] * (x.rank - 1 - axis)
    shape = g.mostly(shape, [], [1] * axis + shape)
    if may_grow and g.chance(0.06):
        shape = g.one_of([1] * (x.rank + 1), [2 if n == 1 else 1 for n in x.shape])
    values = g.normal(*shape)
    values.flat[0] *= g.mostly(1, 0, 1e-30, 100)
    return values


def affine(g, x, axis):
    op = g.one_of("Add", "Add", "Mul", "Mul", "Sub", "Div")
    if op == "Div":
        return g.op(op, x, g.positive(*for_each_channel(g, x, axis).shape))
    return g.either_way(op, x, for_each_channel(g, x, axis))


def activations(g):
    y = activate(g, g.anything())
    return clamp(g, y) if g.chance(0.3) else y


def norm(g):
    x = g.anything()
    axes = g.one_of(
        [-1], [-1], [x.rank - 1], [min(1, x.rank - 1)], list(range(x.rank // 2, x.rank))
    )
    if g.chance(0.1):
        x = g.op("Add", x, 30.0)
    if g.chance(0.7):
        x = g.op("Sub", x, g.op("ReduceMean", x, g.mostly(axes, [0]), keepdims=g.mostly(1, 0)))
    square = g.op("Pow", x, g.mostly(2.0, 4.0)) if g.chance(0.6) else g.op("Mul", x, x)
    spread = g.op(g.mostly("ReduceMean", "ReduceSum"), square, axes, keepdims=g.mostly(1, 0))
    root = g.op("Sqrt", g.either_way("Add", spread, scalar(g, g.one_of(1e-5, 1e-3, 0.5), x)))
    if g.chance(0.6):
        y = g.op("Div", x, root)
    else:
        inverse = g.op("Reciprocal", root) if g.chance(0.5) else g.op("Div", scalar(g, 1, x), root)
        y = g.either_way("Mul", x, inverse)
    for _ in range(g.between(0, 2)):
        y = affine(g, y, -1)
    return y


def norm_of_moments(g):
    """As TensorFlow, Keras and Flax spell it, over any axes."""
    x = g.anything()
    axes = g.shuffled(range(x.rank))[: g.between(1, 2)]

    def mean(y):
        return g.op("ReduceMean", y, g.mostly(axes, [0]))

    def square(y):
        return g.op("Mul", y, y)

    centre = mean(x)
    centred = g.op("Sub", x, centre)
    variance = mean(square(centred))
    if g.chance(0.5):
        y = g.one_of(x, centred)
        variance = g.op("Sub", mean(square(y)), square(mean(g.mostly(y, centred))))
        variance = g.op("Max", variance, g.mostly(0.0, 0.5))
    factor = g.op("Reciprocal", g.op("Sqrt", g.op("Add", variance, 0.1)))
    if g.chance(0.7):
        factor = g.either_way("Mul", factor, g.mostly(g.normal(x.size(-1)), g.like(x)))
    if g.chance(0.4):
        return g.either_way("Mul", g.mostly(centred, x), factor)
    if g.chance(0.7):
        shift = g.op("Sub", g.normal(x.size(-1)), g.either_way("Mul", centre, factor))
    else:
        shift = g.either_way("Mul", g.op(g.mostly("Neg", "Abs"), centre), factor)
    return g.either_way("Add", g.either_way("Mul", g.mostly(x, centred), factor), shift)


def unit_length(g):
    x = g.anything()
    axes, least = [g.between(-x.rank, -1)], g.one_of(1e-3, 1.5)
    if g.chance(0.5):
        squares = g.op("Max", g.op("ReduceSumSquare", x, axes), least)
        return g.op("Mul", x, g.op("Reciprocal", g.op("Sqrt", squares)))
    length = g.op("Clip", g.op("ReduceL2", x, axes), least, g.mostly(None, 2.0))
    return g.op("Div", x, g.op("Expand", length, g.op("Shape", g.mostly(x, g.like(x)))))


def group_norm(g):
    """As PyTorch writes it."""
    x, groups = g.image(), g.between(1, 4)
    parts = g.op("Reshape", x, [g.mostly(0, 1), groups, -1])
    if not all(array.size for array in parts.values):
        raise UnfitError  # ONNX Runtime would crash
    scale = g.mostly(np.ones(groups, g.real), g.normal(groups))
    y = g.op("InstanceNormalization", parts, scale, np.zeros(groups, g.real), epsilon=0.01)
    return affine(g, g.op("Reshape", y, g.op("Shape", x)), 1)


def layer_norm(g):
    x = g.anything()
    x = g.op("Add", x, g.like(x)) if g.chance(0.5) else x
    y = g.op("LayerNormalization", x, g.normal(x.size(-1)), g.mostly(g.normal(x.size(-1)), None))
    return affine(g, y, -1)


def duplicates(g):
    """Two layers that are the same, or nearly."""
    x = g.anything()
    if g.chance(0.5):
        pair = [g.op("LeakyRelu", x, alpha=g.mostly(0.1, 0.2)) for _ in range(2)]
    else:
        pair = [g.op("Add", x, scalar(g, 2, x)) for _ in range(2)]
    return g.op(g.one_of("Add", "Mul", "Max"), *pair)


def binary(g):
    x = g.anything()
    return g.either_way(g.one_of("Add", "Sub", "Mul", "Min", "Max"), x, g.like(x))


def casts(g):
    """There and back, which loses something unless the other type is wider."""
    x = g.anything()
    if max(np.abs(array).max(initial=0) for array in x.values) > 1e4:
        raise UnfitError
    other = g.one_of(TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.INT32)
    return g.op("Cast", g.op("Cast", x, to=other), to=g.element_type)


MOTIFS = {
    activations: 4,
    norm: 4,
    norm_of_moments: 2,
    unit_length: 1,
    group_norm: 1,
    layer_norm: 1,
    duplicates: 1,
    binary: 2,
    casts: 1,
}
