"""MediaPipe's custom operators, against LiteRT's TRANSPOSE_CONV and against NumPy."""

import itertools

import numpy as np
from formats.tflite.drawing import FLOAT, cases
from formats.tflite.litert import LiteRT
from formats.tflite.writer import SAME, VALID, Graph


def options(padding, *fields):
    return np.array([padding + 1, *fields], np.int32).tobytes()


@cases(["Convolution2DTransposeBias"], FLOAT)
def test_transposed_convolution(g, name):
    padding, strides, extra = g.pick(SAME, VALID), g.dims(2, 2, 3), g.integer(0, 2)
    shape, outputs = g.dims(4, 4, 6), g.integer(1, 9)
    x = g.data(shape)
    w = g.values([outputs, *np.add(strides, extra), shape[3]], x.encoding)
    b = g.values([outputs], x.encoding)
    sizes = np.multiply(shape[1:3], strides)
    sizes += extra if padding == VALID else -g.integer(0, min(strides) - 1)
    result = [shape[0], *sizes, outputs]

    twin = Graph()
    operands = twin.ints(result), twin.constant(w), twin.input(g.feeds[0]), twin.constant(b)
    window = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]}
    twin.output(twin.op("TRANSPOSE_CONV", *operands, out=x, **window))
    g.checks["expected"] = LiteRT(twin.bytes(), "reference").run(twin.feeds)
    y = g.op(name, x, g.constant(w), g.constant(b), custom=options(padding, *strides[::-1]))
    y.table.shape = result
    return y


@cases(["MaxPoolingWithArgmax2D"], FLOAT)
def test_max_pool_with_indices(g, name):
    padding, (height, width) = g.pick(SAME, VALID), g.dims(2, 2, 4)
    x = g.data([g.integer(1, 2), g.integer(4, 9), g.integer(4, 9), g.integer(1, 5)])
    batch, rows, columns, channels = g.feeds[0].shape
    missing = [-rows % height, -columns % width] if padding == SAME else [0, 0]
    pads = [(0, 0), *((n // 2, n - n // 2) for n in missing), (0, 0)]
    padded = np.pad(g.feeds[0], pads, constant_values=-np.inf)
    rows, columns = padded.shape[1] // height, padded.shape[2] // width
    tiles = padded[:, : rows * height, : columns * width]
    tiles = tiles.reshape(batch, rows, height, columns, width, channels).transpose(0, 1, 3, 5, 2, 4)
    tiles = tiles.reshape(batch, rows, columns, channels, -1)
    g.checks["expected"] = [tiles.max(-1), tiles.argmax(-1).astype(np.float32)]
    return g.op(name, x, out=[x, x], custom=options(padding, width, height, width, height, 0))


@cases(["MaxUnpooling2D"], FLOAT)
def test_unpool(g, name):
    shape, (height, width) = g.dims(4, 4), g.dims(2, 2, 3)
    x, taps = g.data(shape), g.rng.integers(0, height * width, shape)
    expected = np.zeros(np.multiply(shape, [1, height, width, 1]), np.float32)
    for n, row, column, c in itertools.product(*map(range, shape)):
        down, across = divmod(taps[n, row, column, c], width)
        expected[n, row * height + down, column * width + across, c] = g.feeds[0][n, row, column, c]
    g.checks["expected"] = [expected]
    indices = g.input((taps + 0.1).astype(np.float32))  # as MediaPipe's own pooling writes them
    return g.op(name, x, indices, custom=options(SAME, width, height, width, height, 0))
