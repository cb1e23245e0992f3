"""Motifs of quantised networks, with scales on any axis and of any size."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np
from onnx import numpy_helper
from optimize.random_onnx import convolutions, elementwise, movement
from optimize.random_onnx.graph import UnfitError

ROUNDING_SLACK = 0.01  # in steps


class Encoding(NamedTuple):
    scale: np.ndarray
    zero_point: np.ndarray
    axis: int = 0


def encoding_for(g, x, dtype=None):
    """Mostly one that suits the values; else with an extreme scale, or one for each index."""
    dtype = dtype or g.mostly(g.one_of(np.uint8, np.int8), np.int16, np.uint16)
    limits = np.iinfo(dtype)
    low = min(float(array.min(initial=0)) for array in x.values)
    high = max(float(array.max(initial=0)) for array in x.values)
    if not math.isfinite(high - low):
        raise UnfitError
    scale = min(max((high - low) / (limits.max - limits.min), 1e-30), 1e20) if high > low else 0.1
    zero_point = g.mostly(min(limits.min + round(-low / scale), limits.max), 0, limits.min)
    scale *= g.mostly(1, 0.3, 4, 1e-3, 1e-7, 1e12)
    if g.chance(0.06):
        axis = movement.any_axis(g, x)
        count = x.size(axis)
        return Encoding(
            g.positive(count) * np.float32(scale), np.full(count, zero_point, dtype), axis
        )
    return Encoding(np.float32(scale), dtype(zero_point))


def quantize(g, x, encoding, slack=0.0):
    y = g.op("QuantizeLinear", x, encoding.scale, encoding.zero_point, axis=encoding.axis)
    step = float(encoding.scale.min())
    g.slack[y.name] = ROUNDING_SLACK * step + min(slack, step / 4)
    return y


def dequantize(g, x, encoding):
    return g.op("DequantizeLinear", x, encoding.scale, encoding.zero_point, axis=encoding.axis)


def rounded(g, x, encoding=None, slack=0.0):
    encoding = encoding or encoding_for(g, x)
    return dequantize(g, quantize(g, x, encoding, slack), encoding)


def operand(g, x):
    """`x` from a DequantizeLinear, as it may be already, and its scale."""
    maker = next((node for node in g.nodes if x.name in node.output), None)
    if not maker or maker.op_type != "DequantizeLinear" or g.chance(0.1):
        x, maker = rounded(g, x), g.nodes[-1]
    return x, numpy_helper.to_array(g.constants[maker.input[1]]).max()


def weights(g, shape, channel_axis, outputs):
    """Dequantised weights, and their scales."""
    dtype, low, high = g.mostly(
        (np.int8, -127, 127), (np.uint8, 0, 255), (ml_dtypes.int4, -8, 7), (np.int16, -999, 999)
    )
    axis = g.one_of(None, channel_axis, channel_axis, g.between(0, len(shape) - 1))
    attributes = {} if axis is None else {"axis": axis}
    scales_shape = [] if axis is None else [shape[axis]]
    if axis is not None and g.chance(0.1):
        attributes["block_size"] = block = g.one_of(2, 4, 16)
        scales_shape = [-(-n // block) if i == axis else n for i, n in enumerate(shape)]
    scales = np.array(g.positive(*scales_shape) * math.sqrt(outputs / math.prod(shape)) / high)
    if g.chance(0.25):
        which = g.between(0, scales.size - 1)
        scales.flat[which] *= g.one_of(1e-4, 1e-7, 1e-12, 1e-30, 300, *[0, -1] * (scales.size > 1))
    middle, spread = (low + high + 1) // 2, g.mostly(0, 3)
    zero_points = g.integers(middle - spread, middle + spread, scales_shape, dtype)
    stored = g.integers(low, high, shape, dtype)
    return g.op("DequantizeLinear", stored, scales, zero_points, **attributes), scales


def bias(g, outputs, units):
    """None, floats, or integers: in the units of the sum, or in others."""
    form = g.one_of("none", "floats", "floats", "integers")
    if form != "integers":
        return None if form == "none" else g.normal(outputs, spread=g.mostly(1, 0, 1e3))
    if units.shape not in ((), (outputs,)) or not units.any() or g.chance(0.2):
        units = g.positive(*g.one_of([], [outputs])) * np.float32(1e-3)
    return g.op("DequantizeLinear", g.integers(-3000, 3000, outputs, np.int32), units, axis=0)


def finish(g, y, slack=0.0):
    y = elementwise.clamp(g, y) if g.chance(0.4) else y
    return rounded(g, y, slack=slack) if g.chance(0.9) else y


def qdq_convolution(g):
    x, scale = operand(g, g.image())
    op = g.one_of("Conv", "Conv", "Conv", "ConvTranspose")
    shape, outputs, attributes = convolutions.geometry(g, x.size(1), op)
    filters, scales = weights(g, shape, int(op != "Conv"), outputs)
    y = g.op(op, x, filters, bias(g, outputs, scale * scales), **attributes)
    return finish(g, y, slack=float(scale * abs(scales).max()) / 2)


def qdq_dense(g):
    x, outputs = g.tensor(g.batch(), g.channels()) if g.chance(0.6) else g.anything(), g.channels()
    x, scale = operand(g, x) if g.chance(0.8) else (x, np.float32(0))
    is_transposed = x.rank == 2 and g.chance(0.5)
    shape = [outputs, x.size(-1)] if is_transposed else [x.size(-1), outputs]
    matrix, scales = weights(g, shape, int(not is_transposed), outputs)
    if x.rank == 2:
        y = g.op("Gemm", x, matrix, bias(g, outputs, scale * scales), transB=int(is_transposed))
    else:
        y = g.op("MatMul", x, matrix)
        y = elementwise.affine(g, y, -1) if g.chance(0.6) else y
    return finish(g, y, slack=float(scale * abs(scales).max()) / 2)


def qdq_pair(g):
    x = g.anything()
    op = g.one_of("Add", "Add", "Sub", "Mul", "Max", "Concat", "MatMul")
    if op == "Concat":
        other, attributes = g.input(*x.shape), {"axis": movement.any_axis(g, x)}
    else:
        other, attributes = g.input(x.shape[-1], 5) if op == "MatMul" else g.like(x), {}
    return finish(g, g.op(op, operand(g, x)[0], operand(g, other)[0], **attributes))


def qdq_single(g):
    steps = [elementwise.single, elementwise.silu, movement.any_reduce, *movement.PICKS]
    steps.append(lambda g, x: g.op("Softmax", x, axis=movement.any_axis(g, x)))
    x, _ = operand(g, g.anything())
    if x.rank == 4:
        steps += [convolutions.pool, convolutions.resize, convolutions.pad_then_window] * 2
    return finish(g, movement.apply(g, steps, x))


def moved_integers(g):
    """They may come back with another scale, or other scales along the same axis."""
    x = g.anything()
    encoding = encoding_for(g, x)
    y = movement.apply(g, movement.PICKS, quantize(g, x, encoding))
    return dequantize(g, y, g.mostly(encoding, encoding._replace(scale=encoding.scale * 2)))


def qlinear_chain(g):
    """Operators on integers, which ONNX hands on without their scales."""
    x = g.image()
    encoding = encoding_for(g, x, np.uint8)
    y = quantize(g, x, encoding)
    for _ in range(g.between(1, 3)):
        if g.chance(0.4):
            convolutions.need_pixels(y)
            y = g.op("MaxPool", y, kernel_shape=[2, 2], pads=[g.between(0, 1)] * 4)
        shape, outputs, attributes = convolutions.geometry(g, y.size(1))
        scales = g.positive(*g.one_of([], [outputs])) / np.float32(
            128 * math.prod(shape[1:]) ** 0.5
        )
        filters = g.integers(0, 255, shape, np.uint8), scales, np.full(scales.shape, 128, np.uint8)
        before, encoding = encoding, Encoding(encoding.scale, np.uint8(g.one_of(0, 100)))
        sums = g.integers(-3000, 3000, outputs, np.int32)
        y = g.op("QLinearConv", y, *before[:2], *filters, *encoding[:2], sums, **attributes)
    return dequantize(g, y, encoding)


MOTIFS = {
    qdq_convolution: 5,
    qdq_dense: 4,
    qdq_pair: 3,
    qdq_single: 4,
    moved_integers: 1,
    qlinear_chain: 2,
}
