"""Layers that reshape, move, join and resize."""

import numpy as np
from formats.armnn.cases.registry import REAL, case, image, laid_out
from formats.armnn.writer import INT32, NCHW, NHWC

LAYOUTS = [NHWC, NCHW]


def move(graph, kind, x, *others, gives, **fields):
    """The result is exact, and encoded like `x`."""
    y = graph.layer(kind, x, *others, gives=gives, encoding=x.encoding, **fields)
    for tensor in y if isinstance(y, tuple) else [y]:
        tensor.steps = 0
    return y


def views(origins, axis=1):
    listed = [{"data": origin} for origin in origins]
    return {
        "concatAxis": axis,
        "numViews": len(origins),
        "numDimensions": len(origins[0]),
        "viewOrigins": listed,
    }


@case(target=[(4, 6), (2, -1, 3)])
def reshape(graph, target):
    x = graph.input(2, 3, 4)
    move(graph, "Reshape", x, gives=x.real.reshape(target), targetShape=target)


@case(kind=["Permute", "Transpose"])
def reorder(graph, kind):
    x, order = graph.input(2, 3, 4, 5), [0, 2, 3, 1]
    result = np.moveaxis(x.real, range(4), order) if kind == "Permute" else x.real.transpose(order)
    move(graph, kind, x, gives=result, dimMappings=order)


@case()
def tile(graph):
    x = graph.input(2, 3)
    move(graph, "Tile", x, gives=np.tile(x.real, (3, 2)), m_Multiples=(3, 2))


@case()
def reverse(graph):
    x = graph.input(2, 3, 4)
    move(graph, "ReverseV2", x, graph.integers([0, -1]), gives=x.real[::-1, :, ::-1])


@case()
def rank(graph):
    graph.layer("Rank", graph.input(2, 3, 4), gives=3, encoding=INT32)


@case()
def shape(graph):
    graph.layer("Shape", graph.input(2, 3, 4), gives=[2, 3, 4], encoding=INT32)


@case(types=("float32", "float16", "int32"), value=[1, 2.75])
def fill(graph, value):
    graph.layer(
        "Fill", graph.feed(graph.tensor([2, 3], INT32)), gives=np.full((2, 3), value), value=value
    )
    if value != 1:
        graph.quirks[20] = "unread: its reader takes any value for 1"


@case(value=[0, 7])
def pad(graph, value):
    x, pads = graph.input(2, 3, 4), [(0, 1), (2, 0), (1, 3)]
    real = (value - x.encoding.zero_point) * (x.encoding.scale or 1)
    move(
        graph,
        "Pad",
        x,
        gives=np.pad(x.real, pads, constant_values=real),
        padList=np.ravel(pads),
        padValue=value,
    )


@case(mode=["reflect", "symmetric"])
def mirror_pad(graph, mode):
    x, pads = graph.input(3, 4), [(2, 1), (0, 3)]
    code = 1 if mode == "reflect" else 2
    move(
        graph, "Pad", x, gives=np.pad(x.real, pads, mode), padList=np.ravel(pads), paddingMode=code
    )
    graph.since = 23


@case()
def channel_shuffle(graph):
    x = graph.input(2, 6, 2)
    result = x.real.reshape(2, 2, 3, 2).swapaxes(1, 2).reshape(x.shape)
    move(graph, "ChannelShuffle", x, gives=result, axis=1, numGroups=2)


@case(layout=LAYOUTS)
def space_to_batch(graph, layout):
    x, values = image(graph, layout, 2, 3, 4, 2)
    padded = np.pad(values, [(0, 0), (1, 0), (0, 2), (0, 0)])
    result = padded.reshape(2, 2, 2, 2, 3, 2).transpose(2, 4, 0, 1, 3, 5).reshape(12, 2, 2, 2)
    fields = {"blockShape": (2, 3), "padList": (1, 0, 0, 2), "dataLayout": layout}
    move(graph, "SpaceToBatchNd", x, gives=laid_out(result, layout), **fields)


@case(layout=LAYOUTS)
def batch_to_space(graph, layout):
    x, values = image(graph, layout, 12, 2, 2, 2)
    whole = values.reshape(2, 3, 2, 2, 2, 2).transpose(2, 3, 0, 4, 1, 5).reshape(2, 4, 6, 2)
    fields = {"blockShape": (2, 3), "crops": (1, 0, 0, 2), "dataLayout": layout}
    move(graph, "BatchToSpaceNd", x, gives=laid_out(whole[:, 1:, :-2], layout), **fields)


@case(layout=LAYOUTS)
def space_to_depth(graph, layout):
    x, values = image(graph, layout, 2, 4, 6, 3)
    result = values.reshape(2, 2, 2, 3, 2, 3).swapaxes(2, 3).reshape(2, 2, 3, 12)
    move(graph, "SpaceToDepth", x, gives=laid_out(result, layout), blockSize=2, dataLayout=layout)


@case(layout=LAYOUTS)
def depth_to_space(graph, layout):
    x, values = image(graph, layout, 2, 2, 3, 12)
    result = values.reshape(2, 2, 3, 2, 2, 3).swapaxes(2, 3).reshape(2, 4, 6, 3)
    move(graph, "DepthToSpace", x, gives=laid_out(result, layout), blockSize=2, dataLayout=layout)


def resized(values, axis, size, is_linear, mode):
    length, places = values.shape[axis], np.arange(size)
    if mode == "alignCorners":
        places = places * (length - 1) / (size - 1) + (0 if is_linear else 0.5)
    elif mode == "halfPixelCenters":
        places = (places + 0.5) * length / size - (0.5 if is_linear else 0)
    else:
        places = places * length / size
    if not is_linear:
        return values.take(places.astype(int), axis)
    return np.apply_along_axis(lambda row: np.interp(places, np.arange(length), row), axis, values)


@case(
    method=["nearest", "bilinear", "ResizeBilinear"],
    mode=["plain", "alignCorners", "halfPixelCenters"],
)
def resize(graph, method, mode):
    layout = NCHW if mode == "plain" else NHWC
    x, values = image(graph, layout, 1, 3, 7, 2)
    for axis, size in (1, 5), (2, 4):
        values = resized(values, axis, size, method != "nearest", mode)
    fields = {"targetHeight": 5, "targetWidth": 4, "dataLayout": layout}
    fields |= {} if mode == "plain" else {mode: True}
    fields |= {} if method == "ResizeBilinear" else {"method": method == "bilinear"}
    kind = method if method == "ResizeBilinear" else "Resize"
    graph.layer(kind, x, gives=laid_out(values, layout), encoding=x.encoding, **fields)


@case(types=(*REAL, "int32"), axis=[0, 2])
def stack(graph, axis):
    parts = [graph.input(2, 3) for _ in range(3)]
    result = np.stack([part.real for part in parts], axis)
    graph.layer("Stack", *parts, gives=result, axis=axis, numInputs=3, inputShape=(2, 3))
    if axis == 0 and graph.type != "float32":
        graph.quirks[20] = "CpuRef copies as if they were floats, and crashes"


@case(kind=["Concat", "Merger"], stated_axis=[2, 1])
def concat(graph, kind, stated_axis):
    """Each part has its own scale, and the origins overrule the stated axis."""
    parts = [graph.feed(graph.tensor(graph.noise(2, 3, size).real / size)) for size in (1, 4, 2)]
    result = np.concatenate([part.real for part in parts], 2)
    graph.layer(kind, *parts, gives=result, **views([(0, 0, 0), (0, 0, 1), (0, 0, 5)], stated_axis))


@case()
def concat_of_tiles(graph):
    a, b, c = graph.input(2, 3), graph.input(2, 1), graph.input(1, 4)
    result = np.block([[c.real], [b.real, a.real]])
    move(graph, "Concat", a, b, c, gives=result, **views([(1, 1), (1, 0), (0, 0)]))
