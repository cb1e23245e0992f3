"""Layers that pool, reduce and normalise."""

import math

import numpy as np
from formats.armnn.cases.registry import REAL, case, image, laid_out, padding, spatial
from formats.armnn.writer import INT32, NCDHW, NCHW, NDHWC, NHWC, Encoding

LAYOUTS = [NHWC, NCHW]
POOLS = ["Max", "Average", "L2"]
REDUCTIONS = [np.sum, np.max, np.mean, np.min, np.prod]


def pooled(x, function, sizes, pads, strides, ceiling, exclude):
    spans = []
    for length, size, (before, after), stride in zip(
        x.shape[1:-1], sizes, pads, strides, strict=True
    ):
        count = (math.ceil if ceiling else math.floor)(
            (length + before + after - size) / stride
        ) + 1
        starts = [i * stride - before for i in range(count) if i * stride - before < length]
        spans.append([(start, min(start + size, length + after)) for start in starts])
    result = np.empty((len(x), *map(len, spans), x.shape[-1]))
    for place in np.ndindex(result.shape[1:-1]):
        box = [each[i] for each, i in zip(spans, place, strict=True)]
        values = x[(slice(None), *(slice(max(start, 0), end) for start, end in box))]
        values = values.reshape(len(x), -1, x.shape[-1])
        area = values.shape[1] if exclude else math.prod(end - start for start, end in box)
        results = values.max(1), values.sum(1) / area, np.sqrt((values**2).sum(1) / area)
        result[(slice(None), *place)] = results[POOLS.index(function)]
    return result


def pool(graph, function, layout, shape, sizes, pads, strides, ceiling=False, exclude=False):
    x, values = image(graph, layout, *shape)
    result = pooled(
        values, function, sizes, pads, [step or 99 for step in strides], ceiling, exclude
    )
    fields = padding(pads) | spatial("stride", strides)
    fields |= spatial("pool", sizes, ["Depth", "Height", "Width"]) | {"dataLayout": layout}
    fields |= {"outputShapeRounding": ceiling, "paddingMethod": exclude}
    graph.layer(
        f"Pooling{len(sizes)}d",
        x,
        gives=laid_out(result, layout),
        poolType=POOLS.index(function),
        **fields,
    )
    if function == "L2":
        graph.quirks[20] = "unread: its reader lacks the function"


@case(function=POOLS, ceiling=[False, True], exclude=[False, True])
def pool_2d(graph, function, ceiling, exclude):
    layout = NCHW if ceiling == exclude else NHWC
    pool(graph, function, layout, (2, 7, 6, 3), (3, 2), [(1, 0), (0, 1)], (2, 3), ceiling, exclude)


@case(sizes=[(4, 5), (2, 3)], layout=LAYOUTS)
def pool_without_strides(graph, sizes, layout):
    pool(graph, "Average", layout, (2, 4, 5, 3), sizes, [(0, 0), (0, 0)], (0, 0))


@case(function=POOLS, layout=[NDHWC, NCDHW])
def pool_3d(graph, function, layout):
    pads = [(1, 0), (0, 2), (0, 0)]
    pool(
        graph,
        function,
        layout,
        (1, 4, 5, 6, 2),
        (2, 3, 1),
        pads,
        (1, 2, 3),
        exclude=layout == NDHWC,
    )


@case(axes=[(1, 2), (0,), ()], keep=[False, True])
def mean(graph, axes, keep):
    x = graph.input(2, 3, 4, 2)
    result = np.atleast_1d(x.real.mean(axes or None, keepdims=keep))
    graph.layer("Mean", x, gives=result, axis=axes, keepDims=keep)


@case(types=(*REAL, "int32"), function=range(5))
def reduce(graph, function):
    x = graph.input(2, 3, 2)
    result = REDUCTIONS[function](x.real, (0, 2), keepdims=function % 2 == 0)
    graph.layer(
        "Reduce", x, gives=result, axis=[0, 2], keepDims=function % 2 == 0, reduceOperation=function
    )


@case(function=[0, 1], axis=[0, -1])
def arg_min_max(graph, function, axis):
    x = graph.input(4, 3, 5)
    result = [np.argmin, np.argmax][function](x.real, axis)
    graph.layer("ArgMinMax", x, gives=result, encoding=INT32, argMinMaxFunction=function, axis=axis)


@case()
def arg_max_of_a_list_as_int64(graph):
    x = graph.input(6)
    graph.layer(
        "ArgMinMax", x, gives=[x.real.argmax()], encoding=Encoding("int64"), argMinMaxFunction=1
    )
    graph.since = 23


def log_softmax_of(x, axis):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


@case(axis=[None, 1])
def softmax(graph, axis):
    x = graph.input(2, 3, 5)
    result = np.exp(log_softmax_of(0.7 * x.real, axis or -1))
    encoding = Encoding("uint8", 1 / 256) if graph.type == "uint8" else None
    y = graph.layer(
        "Softmax", x, gives=result, encoding=encoding, beta=0.7, **({"axis": axis} if axis else {})
    )
    if encoding:
        y.info["quantizationScale"] = 0.5  # which Arm NN overrules
    graph.since = 23 if axis else 20


@case(fields=[{}, {"beta": 2, "axis": 0}])
def log_softmax(graph, fields):
    x = graph.input(3, 5)
    result = log_softmax_of(fields.get("beta", 1) * x.real, fields.get("axis", -1))
    graph.layer("LogSoftmax", x, gives=result, **fields)


@case(layout=LAYOUTS)
def batch_norm(graph, layout):
    x, values = image(graph, layout, 2, 3, 2, 4)
    parts = {name: graph.noise(4, low=0.5) for name in ("mean", "variance", "beta", "gamma")}
    mean, variance, beta, gamma = (part.real for part in parts.values())
    result = (values - mean) / np.sqrt(variance + 0.1) * gamma + beta
    graph.layer(
        "BatchNormalization", x, gives=laid_out(result, layout), eps=0.1, dataLayout=layout, **parts
    )


@case(types=("float32", "float16"), layout=LAYOUTS)
def instance_norm(graph, layout):
    x, values = image(graph, layout, 2, 3, 2, 4)
    centred = values - values.mean((1, 2), keepdims=True)
    result = laid_out(centred / np.sqrt(values.var((1, 2), keepdims=True) + 0.1) * 2 - 1, layout)
    graph.layer(
        "InstanceNormalization", x, gives=result, gamma=2, beta=-1, eps=0.1, dataLayout=layout
    )


@case(layout=LAYOUTS, rank=[2, 3, 4])
def l2_norm(graph, layout, rank):
    x = graph.input(*(2, 3, 2, 4)[-rank:])
    whole = x.real.reshape((1,) * (4 - rank) + x.shape)
    squares = (whole**2).sum(1 if layout == NCHW else 3, keepdims=True)
    result = (whole / np.sqrt(np.maximum(squares, 4))).reshape(x.shape)
    graph.layer("L2Normalization", x, gives=result, eps=4, dataLayout=layout)


@case(types=("float32",))
def l2_norm_by_default(graph):
    x = graph.feed(graph.tensor(np.reshape([3e-8, 3, 4e-8, 4], (1, 2, 1, 2))))
    graph.layer("L2Normalization", x, gives=np.reshape([0.03, 0.6, 0.04, 0.8], x.shape))


@case(within=[False, True], layout=LAYOUTS, size=[3, 4])
def local_response_norm(graph, within, layout, size):
    x, values = image(graph, layout, 1, 4, 6, 7)
    sums = values**2
    for axis in (1, 2) if within else (3,):
        places = np.arange(values.shape[axis])
        near = abs(places[:, None] - places) <= size // 2
        sums = np.moveaxis(np.moveaxis(sums, axis, -1) @ near, -1, axis)
    result = laid_out(values / (2 + 0.1 * sums) ** 0.75, layout)
    fields = {"normChannelType": within, "normSize": size, "alpha": 0.1, "beta": 0.75, "k": 2}
    graph.layer("Normalization", x, gives=result, encoding=x.encoding, dataLayout=layout, **fields)
    if within and layout == NHWC:
        graph.quirks = dict.fromkeys([20, 23], "CpuRef ignores the layout")
