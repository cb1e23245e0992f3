"""Convolutions and matrix products."""

import numpy as np
from formats.armnn.cases.registry import NO_AXIS, case, image, laid_out, padding, spatial
from formats.armnn.writer import NCDHW, NCHW, NDHWC, NHWC, Encoding

LAYOUTS = [NHWC, NCHW]
TYPES = ("float32", "uint8", "int8", "float16")


def parameters(graph, x, shape, axis, has_bias=True):
    """Weights with their outputs on `axis`, and a bias. Int8 has a scale for each output."""
    count = shape[axis]
    encoding = None
    if graph.type == "int8":
        encoding = Encoding("int8", np.float32(np.linspace(0.01, 0.03, count)), axis=axis)
    weights = graph.noise(*shape, low=-1, high=1, encoding=encoding)
    if graph.is_quantized:
        encoding = Encoding("int32", weights.encoding.scale * x.encoding.scale)
    return weights, graph.noise(count, encoding=encoding) if has_bias else None


def weighted(graph, kind, x, weights, bias, attributes=None, **fields):
    """`gives` lacks the bias, and has channels last."""
    result = fields.pop("gives") + (bias.real if bias else 0)
    given = {"weights": weights} | ({"biases": bias} if bias else {})
    attributes = graph.old if attributes is None else attributes
    inputs = [] if attributes else [graph.constant(tensor) for tensor in given.values()]
    fields |= {"biasEnabled": bias is not None} | (given if attributes else {})
    return graph.layer(kind, x, *inputs, gives=laid_out(result, fields.get("dataLayout")), **fields)


def windows(x, taps, pads, strides, dilations):
    """[batch, outputs..., channels, taps...]"""
    axes = tuple(range(1, x.ndim - 1))
    reach = [(size - 1) * step + 1 for size, step in zip(taps, dilations, strict=True)]
    every = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0), *pads, (0, 0)]), reach, axes
    )
    return every[tuple(slice(None, None, step) for step in [1, *strides, 1, *dilations])]


def window(pads, strides, dilations):
    return padding(pads) | spatial("stride", strides) | spatial("dilation", dilations)


WINDOW = [(1, 2), (0, 3)], [2, 1], [1, 2]


@case(types=TYPES, layout=LAYOUTS, has_bias=[True, False])
def conv(graph, layout, has_bias):
    x, pixels = image(graph, layout, 2, 6, 5, 3)
    shape = laid_out(np.empty((4, 3, 2, 3)), layout).shape
    weights, bias = parameters(graph, x, shape, 0, has_bias)
    taps = weights.real if layout == NCHW else np.moveaxis(weights.real, -1, 1)
    result = np.einsum("nyxchw,ochw->nyxo", windows(pixels, (3, 2), *WINDOW), taps)
    weighted(
        graph, "Convolution2d", x, weights, bias, gives=result, dataLayout=layout, **window(*WINDOW)
    )


@case(types=("float32",))
def conv_by_default(graph):
    """Channels are first, and dilations 1. Weights stayed attributes after the versions rose."""
    x, weights = graph.input(1, 2, 3, 3), graph.noise(4, 2, 3, 3)
    result = np.einsum("nchw,ochw->no", x.real, weights.real)[..., None, None]
    graph.layer("Convolution2d", x, gives=result, weights=weights, strideX=1, strideY=1)
    graph.quirks[23] = "unread: it goes by the versions alone"


@case(types=("uint8",), scale=[0, 0.01])
def conv_with_a_bias_of_its_own_scale(graph, scale):
    x, weights = graph.input(1, 2, 2, 3), graph.noise(4, 1, 1, 3)
    bias, result = (
        graph.noise(4, encoding=Encoding("int32", scale)),
        x.real @ weights.real[:, 0, 0].T,
    )
    weighted(
        graph,
        "Convolution2d",
        x,
        weights,
        bias,
        gives=result,
        dataLayout=NHWC,
        strideX=1,
        strideY=1,
    )
    graph.quirks[20] = "CpuRef refuses such a scale"


@case(types=TYPES, layout=LAYOUTS, multiplier=[1, 2])
def depthwise(graph, layout, multiplier):
    x, pixels = image(graph, layout, 2, 6, 5, 3)
    weights, bias = parameters(graph, x, (1, 3, 2, 3 * multiplier), 3)
    taps = weights.real.reshape(3, 2, 3, multiplier)
    result = np.einsum("nyxchw,hwcm->nyxcm", windows(pixels, (3, 2), *WINDOW), taps)
    if graph.old:
        weights.stored = weights.stored.reshape(taps.shape).transpose(3, 2, 0, 1)
        weights.info |= {"dimensions": weights.stored.shape, "quantizationDim": 0}
    result = result.reshape(*result.shape[:3], -1)
    kind = "DepthwiseConvolution2d"
    weighted(graph, kind, x, weights, bias, gives=result, dataLayout=layout, **window(*WINDOW))


@case(types=TYPES, layout=[NDHWC, NCDHW])
def conv_3d(graph, layout):
    x, voxels = image(graph, layout, 1, 5, 4, 6, 2)
    weights, bias = parameters(graph, x, (2, 3, 1, 2, 3), 4)
    settings = [(1, 0), (0, 2), (3, 1)], [1, 2, 3], [2, 1, 1]
    result = np.einsum("nzyxcdhw,dhwco->nzyxo", windows(voxels, (2, 3, 1), *settings), weights.real)
    weighted(
        graph,
        "Convolution3d",
        x,
        weights,
        bias,
        False,
        gives=result,
        dataLayout=layout,
        **window(*settings),
    )


@case(types=TYPES, layout=LAYOUTS, extra=[0, 1])
def conv_transpose(graph, layout, extra):
    """With `extra`, the declared output is that much larger than the descriptor makes it."""
    x, pixels = image(graph, layout, 1, 3, 4, 2)
    weights, bias = parameters(graph, x, laid_out(np.empty((3, 3, 2, 2)), layout).shape, 0)
    taps = np.moveaxis(weights.real, 1, -1) if layout == NCHW else weights.real
    whole = np.zeros((1, 7 + extra, 11 + extra, 3))
    for row, column in np.ndindex(3, 2):
        whole[:, row : row + 5 : 2, column : column + 10 : 3] += pixels @ taps[:, row, column].T
    fields = padding([(1, 0), (2, 1)]) | spatial("stride", [2, 3]) | {"dataLayout": layout}
    weighted(
        graph, "TransposeConvolution2d", x, weights, bias, True, gives=whole[:, 1:, 2:-1], **fields
    )
    if extra:
        graph.quirks = dict.fromkeys([20, 23], "Arm NN cannot run such a file of its own")


@case(types=("float32", "uint8", "float16"), transposed=[False, True], shape=[(3, 6), (3, 1, 2, 3)])
def fully_connected(graph, transposed, shape):
    x = graph.input(*shape)
    weights, bias = parameters(graph, x, (4, 6) if transposed else (6, 4), 0 if transposed else 1)
    result = x.real.reshape(3, 6) @ (weights.real.T if transposed else weights.real)
    weighted(
        graph, "FullyConnected", x, weights, bias, gives=result, transposeWeightsMatrix=transposed
    )


@case(types=("int8",))
def fully_connected_by_channel(graph):
    x = graph.input(2, 6)
    weights, bias = parameters(graph, x, (4, 6), 0)
    weighted(
        graph,
        "FullyConnected",
        x,
        weights,
        bias,
        gives=x.real @ weights.real.T,
        transposeWeightsMatrix=True,
    )
    graph.quirks = dict.fromkeys([20, 23], NO_AXIS)


@case(types=TYPES)
def fully_connected_with_given_weights(graph):
    x, weights = graph.input(2, 6), graph.input(6, 4)
    graph.layer("FullyConnected", x, weights, gives=x.real @ weights.real, constantWeights=False)
    graph.since = 23


@case(types=TYPES, transposes=[(False, True), (True, False)], layout=LAYOUTS)
def batch_matmul(graph, transposes, layout):
    inputs, matrices = [], []
    for shape, is_transposed in zip([(2, 3, 4, 5), (1, 3, 5, 2)], transposes, strict=True):
        matrices.append(graph.noise(*shape))
        stored = matrices[-1].real.mT if is_transposed else matrices[-1].real
        stored = np.moveaxis(stored, 1, -1) if layout == NHWC else stored
        inputs.append(graph.feed(graph.tensor(stored, matrices[-1].encoding)))
    result = matrices[0].real @ matrices[1].real
    fields = {"transposeX": transposes[0], "transposeY": transposes[1]}
    fields |= {"dataLayoutX": layout, "dataLayoutY": layout}
    graph.layer(
        "BatchMatMul",
        *inputs,
        gives=np.moveaxis(result, 1, -1) if layout == NHWC else result,
        **fields,
    )


@case(types=("float32", "int8"), side=[2, 3, 4])
def batch_matmul_with_adjoints(graph, side):
    a, b = (graph.input(2, side, side, low=-1, high=1) for _ in range(2))
    adjoints = [np.linalg.inv(x.real) * np.linalg.det(x.real)[..., None, None] for x in (a, b)]
    graph.layer("BatchMatMul", a, b, gives=adjoints[0] @ b.real, adjointX=True)
    graph.layer("BatchMatMul", a, b, gives=a.real @ adjoints[1], adjointY=True)
