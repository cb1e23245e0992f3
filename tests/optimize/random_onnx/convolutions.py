"""Motifs of convolutional networks: what folds into a convolution, and what `cpu` fuses."""

import math

import numpy as np
from optimize.random_onnx import elementwise
from optimize.random_onnx.graph import RUNS, UnfitError


def geometry(g, channels, op="Conv", outputs=None):
    """The shape of the weights, the number of output channels, and the attributes."""
    is_depthwise = not outputs and g.chance(0.25)
    groups = channels if is_depthwise else g.mostly(1, math.gcd(channels, outputs or 2))
    outputs = outputs or (channels * g.mostly(1, 2) if is_depthwise else groups * g.channels())
    taps = g.one_of([1, 1], [1, 1], [3, 3], [3, 3], [2, 2], [1, 3], [5, 5])
    attributes = {"group": groups, "strides": g.one_of([1, 1], [1, 1], [2, 2], [1, 2])}
    if op == "Conv" and g.chance(0.15):
        attributes["auto_pad"] = g.one_of("SAME_UPPER", "SAME_LOWER", "VALID")
    else:
        attributes["pads"] = g.mostly([n // 2 for n in taps] * 2, [0] * 4, [0, 1, 1, 0])
        attributes["dilations"] = g.mostly([1, 1], [2, 2])
    if op == "Conv":
        return [outputs, channels // groups, *taps], outputs, attributes
    return [channels, outputs // groups, *taps], outputs, attributes


def need_pixels(x):
    """Of the operators with a window, only Conv has a meaning for an empty image."""
    if any(min(array.shape[2:], default=0) == 0 for array in x.values):
        raise UnfitError


def weighted(g, op, x, shape, outputs, **attributes):
    if op != "Conv":
        need_pixels(x)
    weights = g.normal(*shape, spread=math.sqrt(outputs / math.prod(shape)))
    return g.op(op, x, weights, g.normal(outputs) if g.chance(0.7) else None, **attributes)


def any_conv(g, x, op="Conv"):
    shape, outputs, attributes = geometry(g, x.size(1), op)
    return weighted(g, op, x, shape, outputs, **attributes)


def same_conv(g, x, outputs, taps=1, **attributes):
    if x.size(1) % attributes.get("group", 1):
        raise UnfitError
    shape = [outputs, x.size(1) // attributes.get("group", 1), taps, taps]
    return weighted(g, "Conv", x, shape, outputs, pads=[taps // 2] * 4, **attributes)


def batch_norm(g, x):
    channels = x.size(1)
    scale, shift, mean = (g.normal(channels) for _ in range(3))
    scale[0] *= g.mostly(1, 0, 1e-30)
    return g.op("BatchNormalization", x, scale, shift, mean, g.positive(channels))


def epilogue(g, y):
    steps = [
        batch_norm,
        elementwise.activate,
        elementwise.activate,
        elementwise.prelu,
        lambda g, y: elementwise.affine(g, y, 1),
        lambda g, y: g.either_way(g.mostly("Add", "Mul", "Sub"), y, g.like(y)),
    ]
    for _ in range(g.between(0, 3)):
        y = g.one_of(*steps)(g, y)
    return y


def pool(g, x):
    op, taps = g.one_of("MaxPool", "AveragePool"), g.between(1, 3)
    need_pixels(x)
    stride, pad = g.between(1, 2), g.between(0, taps // 2)
    attributes = {"strides": [stride] * 2, "pads": [pad] * 4}
    if taps - pad >= stride:  # else ONNX Runtime infers one shape, and computes another
        attributes["ceil_mode"] = g.mostly(0, 1)
    if op == "AveragePool":
        attributes["count_include_pad"] = g.between(0, 1)
    return g.op(op, x, kernel_shape=[taps] * 2, **attributes)


def resize(g, x):
    coordinates = g.one_of("asymmetric", "half_pixel", "align_corners")
    mode = "linear" if coordinates == "align_corners" else g.one_of("nearest", "linear")
    scales = np.float32([1, 1, 2, g.between(1, 2)])
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    return g.op("Resize", x, None, scales, **attributes)


def convolution(g):
    y = epilogue(g, any_conv(g, g.image(), g.one_of("Conv", "Conv", "Conv", "ConvTranspose")))
    return g.one_of(pool, resize)(g, y) if g.chance(0.2) else y


def pad_then_window(g, x):
    before, after = (
        [g.mostly(0, 1), g.mostly(0, 1), *(g.mostly(g.between(0, 2), -1, 3) for _ in range(2))]
        for _ in range(2)
    )
    value = g.mostly(g.one_of(None, 0.0), 1.0, -0.5)
    x = g.op("Pad", x, before + after, value, mode=g.mostly("constant", "edge", "reflect"))
    return g.one_of(pool, any_conv)(g, x)


def padded_window(g):
    if g.chance(0.8):
        x = g.image()
    else:  # its height is 0 in the last run
        x = g.input(g.batch(), g.channels(), (*[g.between(1, 4)] * (RUNS - 1), 0), g.size(1, 10))
    return pad_then_window(g, elementwise.clamp(g, x) if g.chance(0.5) else x)


def residual(g):
    x = g.image()
    y = elementwise.activate(g, same_conv(g, x, g.channels(), g.one_of(1, 3)))
    y = g.either_way("Add", same_conv(g, y, x.size(1), g.one_of(1, 3)), g.mostly(x, g.like(x)))
    return elementwise.activate(g, y) if g.chance(0.7) else y


def strided_readers(g):
    y = residual(g)
    ends = [same_conv(g, y, 4, g.mostly(1, 3), strides=[2, 2]) for _ in range(g.between(1, 2))]
    return g.op("Add", *ends) if len(ends) == 2 else ends[0]


def inverted_bottleneck(g):
    x, width = g.image(), g.one_of(8, 16, 24, 48)
    y = elementwise.activate(g, same_conv(g, x, width))
    stride = g.mostly(1, 2)
    y = elementwise.clamp(
        g, same_conv(g, y, width, g.one_of(3, 5), group=width, strides=[stride] * 2)
    )
    y = same_conv(g, y, x.size(1))
    return g.either_way("Add", y, x) if stride == 1 and g.chance(0.6) else y


def squeeze_excite(g):
    x = g.image()
    x = elementwise.activate(g, any_conv(g, x)) if g.chance(0.5) else x
    source = g.like(x) if g.chance(0.15) else x
    if g.chance(0.5):
        gate = g.op("GlobalAveragePool", source)
    else:
        gate = g.op("ReduceMean", source, g.mostly([2, 3], [2], [0, 2, 3]))
    gate = same_conv(g, g.op("Relu", same_conv(g, gate, 4)), g.mostly(x.size(1), 1))
    y = g.either_way(g.mostly("Mul", "Add"), x, g.op(g.one_of("Sigmoid", "HardSigmoid"), gate))
    return epilogue(g, any_conv(g, y)) if g.chance(0.7) else y


def branches(g):
    x, axis = g.image(), g.mostly(1, 0, 2, -1)
    parts = [x] if g.chance(0.4) else []
    for _ in range(g.between(1, 3)):
        part = same_conv(g, x, g.channels() if axis == 1 else x.size(1), g.one_of(1, 3))
        parts += [elementwise.clamp(g, part) if g.chance(0.5) else part] * g.mostly(1, 2)
    y = g.op("Concat", *g.shuffled(parts), axis=axis)
    y = g.op("Relu", batch_norm(g, y)) if g.chance(0.3) else y
    return any_conv(g, y) if g.chance(0.6) else y


MOTIFS = {
    convolution: 6,
    padded_window: 3,
    residual: 2,
    strided_readers: 2,
    inverted_bottleneck: 2,
    squeeze_excite: 2,
    branches: 2,
}
