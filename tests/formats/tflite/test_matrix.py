"""Convolutions and matrix products against LiteRT.

A layer with float input and integer weights is compared with LiteRT's float kernel on the weights'
real values, and on an input that is rounded here if Ulna rounds it.
"""

import numpy as np
import pytest
from formats.tflite.drawing import FLOAT, QUANTIZED, Drawing, cases, in_spans, real
from formats.tflite.litert import LiteRT, check
from formats.tflite.writer import (
    NONE,
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    VALID,
    Encoding,
    parse,
    serialize,
)

HYBRID = ["int8 weights", "int4 weights"]
NARROW = "qint8 with int4 weights"


def prepare(g):
    """Returns the type of the weights, and makes the activations of a hybrid layer float."""
    weight_type = {"quint8": "uint8", "float32": "float32"}.get(g.kind, "int8")
    if g.kind == NARROW:
        weight_type, g.type = "int4", "int8"
    elif g.kind in HYBRID:
        weight_type, g.type = g.kind.split()[0], "float32"
    return weight_type


def weights(g, shape, axis=0, per_channel=None):
    weight_type = prepare(g)
    if weight_type == "float32":
        return g.data(shape, -1, 1, constant=g.integer(0, 3) > 0)
    if weight_type == "uint8":
        return g.data(shape, -1, 1, constant=True)
    top = 7 if weight_type == "int4" else 127
    per_channel = g.flag() if per_channel is None else per_channel
    scale = 10 ** g.rng.uniform(-1.5, 0, shape[axis] if per_channel else None) / top
    values = g.rng.integers(-top, top + 1, shape).astype(np.int8)
    made = g.constant(values, Encoding(weight_type, scale, 0, axis))
    g.real_weights = made, real(values, made.encoding).astype(np.float32)
    return made


def bias(g, x, w, count, optional=True):
    if optional and g.integer(0, 3) == 0:
        return None
    if not g.quantized:
        return g.data([count], constant=True)
    scale = np.float32(x.encoding.scale) * np.float32(w.encoding.scale)
    dtype = "int64" if g.kind == "qint16" else "int32"
    return g.constant((g.rng.uniform(-1, 1, count) / scale).astype(dtype), Encoding(dtype, scale))


def in_8_bits(x, length):
    """Each run of that many values, rounded over its own range."""
    rows = x.reshape(-1, length)
    low, high = rows.min(1, keepdims=True, initial=0), rows.max(1, keepdims=True, initial=0)
    step = (high - low) / np.float32(255)
    zero = np.rint(-low / step)
    return ((np.clip(np.rint(rows / step) + zero, 0, 255) - zero) * step).reshape(x.shape)


def finish(g, y, rounded_together=0, is_product=False):
    if g.kind in HYBRID:
        rounds = rounded_together and g.kind == "int8 weights"
        feeds = [in_8_bits(x, rounded_together) if rounds else x for x in g.feeds]
        if is_product and g.kind == "int4 weights":
            feeds = [in_spans(x, rounded_together) for x in feeds]
        w, values = g.real_weights
        twin = parse(g.bytes())
        graph = twin.subgraphs[0]
        graph.outputs = [y.index]
        graph.tensors[w.index].type, graph.tensors[w.index].quantization = 0, None
        twin.buffers[w.table.buffer].data = np.frombuffer(values.tobytes(), np.uint8)
        g.checks["expected"] = LiteRT(serialize(twin)).run(feeds)
    return y


def window(g, axes, dilated=True):
    """The options of a random window, the number of its taps, and an input size that holds it."""
    options = {
        "padding": g.pick(SAME, VALID),
        "fused_activation_function": g.pick(NONE, NONE, RELU, RELU6, RELU_N1_TO_1),
    }
    taps, sizes = [], []
    for axis in axes:
        dilation = g.pick(1, 1, 2, 3) if dilated else 1
        options[f"stride_{axis}"] = g.pick(1, 1, 2, 3)
        if dilated:
            options[f"dilation_{axis}_factor"] = dilation
        taps.append(g.pick(1, 2, 3, 3, 5) if len(axes) == 2 else g.integer(1, 3))
        sizes.append((taps[-1] - 1) * dilation + g.integer(1, 7))
    return options, taps, sizes


@cases(["CONV_2D"], [*FLOAT, *QUANTIZED, *HYBRID, NARROW])
def test_conv(g, name):
    options, taps, sizes = window(g, "hw")
    groups, inputs = g.pick(1, 1, 1, 2, 3), g.integer(1, 18)
    outputs = groups * g.integer(1, 18)
    w = weights(g, [outputs, *taps, inputs])
    x = g.data([g.integer(1, 2), *sizes, inputs * groups])
    b = bias(g, x, w, outputs, optional=False)
    g.checks["kernels"] = "reference"
    y = g.op(name, x, w, b, out=g.encoding(-9, 9), **options)
    is_pointwise = max(groups, *taps, options["stride_h"], options["stride_w"]) == 1
    return finish(g, y, inputs if is_pointwise else np.prod(sizes) * inputs * groups)


@cases(["DEPTHWISE_CONV_2D"], [*FLOAT, *QUANTIZED, *HYBRID, NARROW])
def test_depthwise(g, name):
    options, taps, sizes = window(g, "hw")
    channels, multiplier = g.integer(1, 35), g.pick(1, 1, 2, 3)
    w = weights(g, [1, *taps, channels * multiplier], axis=3)
    x = g.data([g.integer(1, 2), *sizes, channels])
    b = bias(g, x, w, channels * multiplier, optional=False)
    options["depth_multiplier"] = g.pick(multiplier, 0)
    g.checks["kernels"] = "reference"
    return finish(g, g.op(name, x, w, b, out=g.encoding(-6, 6), **options))


def transposed_sizes(g, options, axes, taps, sizes):
    """Any output size that a convolution would take back to `sizes`."""
    for axis, count, size in zip(axes, taps, sizes, strict=True):
        stride, dilation = options[f"stride_{axis}"], options.get(f"dilation_{axis}_factor", 1)
        reach = 1 if options["padding"] == SAME else (count - 1) * dilation + 1
        yield (size - 1) * stride + reach + g.integer(0, stride - 1)


@cases(["TRANSPOSE_CONV"], FLOAT + QUANTIZED + HYBRID[:1])
def test_transposed_conv(g, name):
    options, taps, sizes = window(g, "hw", dilated=False)
    batch, inputs, outputs = g.integer(1, 2), g.integer(1, 9), g.integer(1, 9)
    w = weights(g, [outputs, *taps, inputs])
    x = g.data([batch, *sizes, inputs])
    shape = g.parameter([batch, *transposed_sizes(g, options, "hw", taps, sizes), outputs])
    operands = [shape, w, x, *filter(None, [bias(g, x, w, outputs)])]
    g.checks["kernels"] = "reference"
    return finish(g, g.op(name, *operands, out=g.encoding(-9, 9), **options))


@cases(["CONV_3D", "CONV_3D_TRANSPOSE"], FLOAT)
def test_conv_3d(g, name):
    options, taps, sizes = window(g, "dhw")
    batch, inputs, outputs = g.integer(1, 2), g.integer(1, 5), g.integer(1, 5)
    x = g.data([batch, *sizes, inputs])
    if name == "CONV_3D":
        operands = [x, weights(g, [*taps, inputs, outputs])]
    else:
        shape = g.ints([batch, *transposed_sizes(g, options, "dhw", taps, sizes), outputs])
        operands = [shape, weights(g, [*taps, outputs, inputs]), x]
    g.checks["kernels"] = "reference"
    return g.op(name, *operands, *filter(None, [bias(g, x, None, outputs)]), out=x, **options)


@cases(["FULLY_CONNECTED"], [*FLOAT, *QUANTIZED, *HYBRID, NARROW])
def test_fully_connected(g, name):
    inputs, outputs, keep = 2 * g.integer(1, 20), g.integer(1, 35), g.flag()
    w = weights(g, [outputs, inputs])
    x = g.data(g.dims(0, 3) + ([inputs] if keep or g.flag() else [2, inputs // 2]))
    options = {"keep_num_dims": keep, "fused_activation_function": g.pick(NONE, RELU, RELU6)}
    y = g.op(name, x, w, bias(g, x, w, outputs), out=g.encoding(-9, 9), **options)
    return finish(g, y, inputs, is_product=True)


@cases(["BATCH_MATMUL"], [*FLOAT, "qint8", "qint16", "int8 weights"])
def test_batch_matmul(g, name):
    (m, k, n), batch, adj_x, adj_y = g.dims(3, 3, 18), g.dims(0, 3, 3), g.flag(), g.flag()
    shape = g.broadcasting(batch) + ([n, k] if adj_y else [k, n])
    b = weights(g, shape, per_channel=False) if g.kind in HYBRID else g.data(shape, -1, 1)
    a = g.data(g.broadcasting(batch) + ([k, m] if adj_x else [m, k]))
    g.checks["kernels"] = "reference"
    y = g.op(name, a, b, out=g.encoding(-9, 9), adj_x=adj_x, adj_y=adj_y)
    return finish(g, y, 0 if adj_x or np.prod(shape[:-2]) > 1 else k)


@pytest.mark.parametrize("name", ["CONV_2D", "FULLY_CONNECTED"])
def test_dynamic_range_is_rounded_as_xnnpack_rounds_it(name):
    g = Drawing("int8 weights")
    w = weights(g, [12, 3, 3, 20] if name == "CONV_2D" else [12, 20], per_channel=True)
    x = g.input((g.rng.normal(size=(3, 5, 6, 20)) * [[[[1]]], [[[9]]], [[[0.1]]]]).astype("f"))
    options = {"stride_h": 1, "stride_w": 1, "padding": SAME} if name == "CONV_2D" else {}
    g.output(g.op(name, x, w, g.data([12], constant=True), **options))
    check(g, kernels="xnnpack")
