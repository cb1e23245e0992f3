"""Operators that move, pick or resample elements, and control flow."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .case import (
    BOOL,
    EACH_WIDTH,
    FLOAT32,
    FLOAT32_16,
    IMAGE,
    SCORES,
    TOKENS,
    Case,
    Made,
    Random,
    Shape,
    Typed,
    indices,
    weights,
)

FLOAT_AND_INDEX = ("float32", "int64")


def shapes() -> Iterator[Case]:
    for op in ("Identity", "Flatten", "Squeeze", "Shape", "Size"):
        yield Case(op, "", FLOAT32, [IMAGE])
    yield Case("Reshape", "", FLOAT32, [IMAGE, [64, -1]])
    yield Case("Unsqueeze", "", FLOAT32, [IMAGE, [1]])


def copies() -> Iterator[Case]:
    transposes = {
        "to channels last": (IMAGE, [0, 2, 3, 1]),
        "picture": ((1, 360, 360, 3), [0, 3, 1, 2]),
        "heads": ((4, 128, 12, 64), [0, 2, 1, 3]),
        "keys": ((4, 128, 12, 64), [0, 2, 3, 1]),
    }
    for variant, (shape, order) in transposes.items():
        yield Case("Transpose", variant, EACH_WIDTH, [shape], {"perm": order})
    yield Case("Concat", "channels", EACH_WIDTH, [IMAGE, IMAGE], {"axis": 1})
    yield Case("Concat", "last", FLOAT32, [TOKENS, TOKENS], {"axis": 2})
    yield Case("Concat", "columns", FLOAT_AND_INDEX, [(100_000, 1)] * 4, {"axis": 1})
    yield Case("Split", "channels", EACH_WIDTH, [IMAGE], {"axis": 1, "num_outputs": 2}, 2)
    yield Case("Split", "last", FLOAT32, [TOKENS], {"axis": 2, "num_outputs": 3}, 3)
    yield Case("Split", "columns", FLOAT32, [(100_000, 4)], {"axis": 1, "num_outputs": 4}, 4)
    yield Case("Slice", "crop", EACH_WIDTH, [IMAGE, [4, 4], [76, 76], [2, 3]])
    yield Case("Slice", "step 2", EACH_WIDTH, [IMAGE, [0, 0], [80, 80], [2, 3], [2, 2]])
    yield Case("Slice", "backwards", FLOAT32, [IMAGE, [-1], [-81], [3], [-1]])
    bounds = [Made(lambda _: [4]), Made(lambda _: [76]), [3]]
    yield Case("Slice", "computed", FLOAT32, [IMAGE, *bounds])
    yield Case("DynamicSlice", "", FLOAT32, [IMAGE, *bounds], opset=9)
    yield Case("Crop", "", FLOAT32, [IMAGE], {"border": [4] * 4}, opset=9)
    yield Case("CenterCropPad", "", FLOAT32, [IMAGE, [64, 96]], {"axes": [2, 3]})
    for mode in ("constant", "reflect", "edge", "wrap"):
        types = EACH_WIDTH if mode == "constant" else FLOAT32
        yield Case("Pad", mode, types, [IMAGE, [0, 0, 2, 2] * 2], {"mode": mode})
    yield Case("Tile", "rows", EACH_WIDTH, [(1, 128, 768), [4, 1, 1]])
    yield Case("Tile", "last", FLOAT_AND_INDEX, [(25_000, 4), [1, 4]])
    yield Case("Tile", "computed", FLOAT32, [(1, 128, 768), Made(lambda _: [4, 1, 1])])
    yield Case("Expand", "rows", EACH_WIDTH + BOOL, [(4, 1, 1, 128), list(SCORES)])
    yield Case("Expand", "last", FLOAT_AND_INDEX, [(4, 128, 1), list(TOKENS)])
    yield Case("Trilu", "", FLOAT_AND_INDEX + BOOL, [(640, 640)])
    for mode in ("DCR", "CRD"):
        attributes = {"blocksize": 2, "mode": mode}
        yield Case("DepthToSpace", mode, (*FLOAT32_16, "uint8"), [IMAGE], attributes)
    nodes = 'c = Conv(x0, x1) y0 = DepthToSpace<blocksize=2, mode="CRD">(c)'
    shuffled = [(1, 16, 80, 80), weights(64, 16, 1, 1)]
    yield Case("DepthToSpace", "after a convolution", FLOAT32, shuffled, nodes=nodes)
    yield Case("SpaceToDepth", "", FLOAT32_16, [IMAGE], {"blocksize": 2})
    lengths = Random((4,), 64, 129, "int64")
    axes = {"batch_axis": 0, "time_axis": 1}
    yield Case("ReverseSequence", "", FLOAT_AND_INDEX, [TOKENS, lengths], axes)
    yield Case("Col2Im", "", FLOAT32, [(1, 288, 1600), [40, 40], [3, 3]], {"pads": [1] * 4})


def indexing() -> Iterator[Case]:
    def shuffled(shape: Shape, axis: int) -> Made:
        return Made(lambda generator: generator.random(shape).argsort(axis))

    yield Case("Gather", "rows", EACH_WIDTH, [(4000, 768), indices((4, 128), 4000)])
    yield Case("Gather", "last", EACH_WIDTH, [TOKENS, indices((384,), 768)], {"axis": 2})
    yield Case("Gather", "elements", FLOAT_AND_INDEX, [(32000,), indices((200_000,), 32000)])
    yield Case("Gather", "a column", FLOAT32, [(100_000, 4), 2], {"axis": 1})
    for variant, axis in [("last", 2), ("middle", 1)]:
        along = {"axis": axis}
        types = EACH_WIDTH if variant == "last" else FLOAT32
        yield Case("GatherElements", variant, types, [TOKENS, indices(TOKENS, TOKENS[axis])], along)
        scattered = [TOKENS, shuffled(TOKENS, axis), TOKENS]
        yield Case("ScatterElements", variant, types, scattered, along)
    yield Case("Scatter", "", FLOAT32, [TOKENS, shuffled(TOKENS, 2), TOKENS], {"axis": 2}, opset=9)
    messages = [(1000, 64), indices((5000, 64), 1000), (5000, 64)]
    for reduction in ("add", "max"):
        yield Case("ScatterElements", reduction, FLOAT32, messages, {"reduction": reduction})
    expanded = "at = Expand(x1, x2) y0 = "  # as PyTorch picks whole rows
    queries = [(1, 8400, 256), indices((1, 300, 1), 8400), [1, 300, 256]]
    nodes = expanded + "GatherElements<axis=1>(x0, at)"
    yield Case("GatherElements", "expanded", FLOAT32, queries, nodes=nodes)
    edges = [(1000, 64), indices((5000, 1), 1000), [5000, 64], (5000, 64)]
    nodes = expanded + 'ScatterElements<reduction="add">(x0, at, x3)'
    yield Case("ScatterElements", "expanded", FLOAT32, edges, nodes=nodes)
    # No row comes twice, or ONNX Runtime's threads would race to add to it.
    summed = [(5000, 64), Made(lambda generator: generator.permutation(5000)[:, None]), (5000, 64)]
    yield Case("ScatterND", "add", ("int64", "int32"), summed, {"reduction": "add"})
    yield Case("GatherND", "rows", FLOAT_AND_INDEX, [(64, 64, 128), indices((3000, 2), 64)])
    yield Case("GatherND", "elements", FLOAT32, [(640, 640), indices((100_000, 2), 640)])
    rows = Made(lambda generator: generator.permutation(512)[:256, None])
    yield Case("ScatterND", "rows", EACH_WIDTH, [(512, 768), rows, (256, 768)])
    places = Made(lambda g: np.stack(np.divmod(g.permutation(640 * 640)[:50_000], 640), axis=1))
    yield Case("ScatterND", "elements", FLOAT32, [(640, 640), places, (50_000,)])
    cache = [(1, 8, 1024, 64), (1, 8, 1, 64), indices((1,), 1024)]
    yield Case("TensorScatter", "", FLOAT32_16, cache, opset=24)
    yield Case("OneHot", "", FLOAT_AND_INDEX, [indices((4000,), 100), 100, Typed([0, 1])])
    yield Case("NonZero", "", ("float32", "int64", "uint8", "bool"), [Random((320, 320), 0, 2)])
    yield Case("Compress", "rows", FLOAT32, [(512, 768), Random((512,), type="bool")], {"axis": 0})
    yield Case("Compress", "elements", FLOAT32, [(200_000,), Random((200_000,), type="bool")])


def boxes(generator: np.random.Generator, count: int, side: float) -> Any:
    corners = generator.uniform(0, 0.7 * side, (count, 2))
    return np.hstack([corners, corners + generator.uniform(0.05 * side, 0.29 * side, (count, 2))])


def sampling() -> Iterator[Case]:
    small, twice = (1, 64, 40, 40), np.array([1, 1, 2, 2], np.float32)
    for mode in ("nearest", "linear", "cubic"):
        types = FLOAT32_16 + (() if mode == "cubic" else ("uint8",))
        yield Case("Resize", f"{mode} up", types, [small, None, twice], {"mode": mode})
        picture = [(1, 3, 480, 640), None, None, [1, 3, 224, 224]]
        yield Case("Resize", f"{mode} down", types, picture, {"mode": mode})
        if mode != "nearest":
            smooth = {"mode": mode, "antialias": 1}
            yield Case("Resize", f"{mode} antialiased", FLOAT32, picture, smooth)
        if mode != "cubic":
            photograph = [(1, 480, 640, 3), None, None, [1, 224, 224, 3]]
            yield Case(
                "Resize", f"{mode} channels last", ("float32", "uint8"), photograph, {"mode": mode}
            )
        grid = Random((1, 80, 80, 2), -1, 1)
        yield Case("GridSample", mode, FLOAT32, [(1, 32, 80, 80), grid], {"mode": mode})
    linear = {"mode": "linear"}
    positions = [(1, 384, 37, 37), None, None, [1, 384, 16, 16]]  # a vision transformer's
    yield Case("Resize", "cubic small", FLOAT32, positions, {"mode": "cubic"})
    yield Case("Resize", "nearest uneven", FLOAT32, [small, None, None, [1, 64, 75, 75]])
    yield Case("Resize", "linear antialiased", ("uint8",), picture, linear | {"antialias": 1})
    yield Case(
        "Resize", "one signal", FLOAT32, [(1, 1, 48_000), None, None, [1, 1, 132_300]], linear
    )
    flow = Random((1, 256, 256, 2), -1.1, 1.1)
    for channels, padding in [(1, "zeros"), (3, "border"), (3, "reflection")]:
        warped = [(1, channels, 256, 256), flow]
        yield Case("GridSample", f"{padding} picture", FLOAT32, warped, {"padding_mode": padding})
    heads = [(8, 32, 80, 80), Random((8, 300, 4, 2), -1, 1)]  # deformable attention's
    yield Case("GridSample", "few points", FLOAT32, heads)
    volume = [(1, 16, 12, 16, 16), None, np.array([1, 1, 2, 2, 2], np.float32)]
    yield Case("Resize", "3-D", FLOAT32, volume, linear)
    yield Case(
        "Resize", "1-D", FLOAT32, [(1, 128, 750), None, np.array([1, 1, 4], np.float32)], linear
    )
    yield Case("Upsample", "", FLOAT32, [small, twice], opset=9)
    grid = Random((1, 24, 32, 32, 3), -1, 1)
    yield Case("GridSample", "3-D", FLOAT32, [(1, 4, 24, 32, 32), grid])
    yield Case("AffineGrid", "", FLOAT32, [(4, 2, 3), [4, 3, 224, 224]])
    regions = [IMAGE, Made(lambda g: boxes(g, 100, 80)), indices((100,), 1)]
    for mode in ("avg", "max"):
        bins = {"output_height": 7, "output_width": 7, "sampling_ratio": 2, "mode": mode}
        yield Case("RoiAlign", mode, FLOAT32, regions, bins, opset=21)
    numbered = Made(lambda g: np.pad(boxes(g, 100, 80), [(0, 0), (1, 0)]))
    yield Case("MaxRoiPool", "", FLOAT32, [IMAGE, numbered], {"pooled_shape": [7, 7]}, opset=21)
    for variant, classes, least in [("one class", 1, 0.0), ("80 classes", 80, 0.98)]:
        found = [Made(lambda g: boxes(g, 3000, 640)[None]), Random((1, classes, 3000), 0, 1)]
        limits = [[200], np.array([0.5], np.float32), np.array([least], np.float32)]
        yield Case("NonMaxSuppression", variant, FLOAT32, found + limits)


def control() -> Iterator[Case]:
    """Each has the least work that shows what it costs itself."""

    def case(op: str, inputs: list[Any], nodes: str) -> Case:
        return Case(op, "", FLOAT32, inputs, nodes=nodes)

    yield case(
        "If",
        [Random((), type="bool"), TOKENS],
        """y0 = If<then_branch = yes () => (float[4,128,768] a) { a = Neg(x1) },
                   else_branch = no () => (float[4,128,768] b) { b = Abs(x1) }>(x0)""",
    )
    yield case(
        "Loop",
        [Made(lambda _: 100), np.True_, (768,)],
        """y0 = Loop<body = step (int64 i, bool go, float[768] a) => (bool on, float[768] b) {
                         on = Identity(go) b = Add(a, x2) }>(x0, x1, x2)""",
    )
    yield case(
        "Scan",
        [(768,), (128, 768)],
        """last, y0 = Scan<num_scan_inputs = 1,
                body = step (float[768] a, float[768] row) => (float[768] b, float[768] c) {
                    b = Add(a, row) c = Neg(b) }>(x0, x1)""",
    )
    yield case(
        "SplitToSequence",
        [TOKENS],
        "rows = SplitToSequence<axis=1>(x0) y0 = ConcatFromSequence<axis=0>(rows)",
    )
    yield case(
        "SequenceInsert",
        [TOKENS, TOKENS, indices((), 2)],
        """none = SequenceEmpty() one = SequenceInsert(none, x0) two = SequenceInsert(one, x1)
           y0 = SequenceAt(two, x2)""",
    )
    yield case(
        "SequenceErase",
        [TOKENS, TOKENS],
        "two = SequenceConstruct(x0, x1) one = SequenceErase(two) y0 = SequenceLength(one)",
    )
    yield case(
        "SequenceMap",
        [TOKENS, TOKENS],
        """two = SequenceConstruct(x0, x1)
           all = SequenceMap<body = each (float[4,128,768] a) => (float[4,128,768] b) {
               b = Neg(a) }>(two)
           y0 = ConcatFromSequence<axis=0>(all)""",
    )
    yield case("OptionalGetElement", [TOKENS], "some = Optional(x0) y0 = OptionalGetElement(some)")
    yield case("OptionalHasElement", [TOKENS], "some = Optional(x0) y0 = OptionalHasElement(some)")


def cases() -> Iterator[Case]:
    for part in (shapes, copies, indexing, sampling, control):
        yield from part()
