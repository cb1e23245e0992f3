"""Layers that pick out elements, boxes or branches."""

import numpy as np
from formats.armnn.cases.moving import move, views
from formats.armnn.cases.registry import case
from formats.armnn.writer import BOOL, FLOAT, INT32


@case()
def box(graph):
    x = graph.input(3, 4, 5)
    move(graph, "Slice", x, gives=x.real[:, 1:3, :4], begin=(0, 1, 0), size=(3, 2, 4))


@case()
def splitter(graph):
    """The views need not differ on one axis alone."""
    x = graph.input(3, 4)
    parts = x.real[:1], x.real[1:, :3], x.real[1:, 3:]
    sizes = [{"data": part.shape} for part in parts]
    move(
        graph, "Splitter", x, gives=parts, origins=views([(0, 0), (1, 0), (1, 3)]), viewSizes=sizes
    )


SLICES = {
    "steps": (np.s_[1:3, 3:0:-2, -4:5:3], (1, 3, -4), (3, 0, 5), (1, -2, 3), {}),
    "masks": (
        np.s_[:2, 1:, ::-1],
        (1, 1, 2),
        (2, 2, 3),
        (1, 1, -1),
        {"beginMask": 5, "endMask": 6},
    ),
    "shrink": (np.s_[:, 2, 1:3], (0, 2, 1), (3, 3, 3), (1, 1, 1), {"shrinkAxisMask": 2}),
    "to_one": (np.s_[1:2, 2, 3], (1, 2, 3), (2, 3, 4), (1, 1, 1), {"shrinkAxisMask": 7}),
    "clamped": (np.s_[2:, :, :], (7, 0, -9), (9, 4, 5), (1, 1, 1), {}),
    "ellipsis": (
        np.s_[None, ..., 1:3],
        (0, 0, 1),
        (0, 0, 3),
        (1, 1, 1),
        {"newAxisMask": 1, "ellipsisMask": 2},
    ),
}


@case(form=SLICES)
def strided_slice(graph, form):
    x, (index, begin, end, stride, masks) = graph.input(3, 4, 5), SLICES[form]
    move(
        graph, "StridedSlice", x, gives=x.real[index], begin=begin, end=end, stride=stride, **masks
    )
    if form == "ellipsis":
        graph.quirks = dict.fromkeys([20, 23], "CpuRef ignores these two masks")


@case(axis=[0, -1])
def gather(graph, axis):
    x, indices = graph.input(4, 3, 5), graph.feed(graph.tensor([[3, 0], [1, 1]], INT32))
    move(graph, "Gather", x, indices, gives=x.real.take(indices.stored, axis), axis=axis)
    if axis:
        graph.quirks[20] = "CpuRef always gathers on axis 0"


@case()
def gather_nd(graph):
    x = graph.input(4, 3, 5)
    move(graph, "GatherNd", x, graph.integers([[3, 0], [1, 2]]), gives=x.real[[3, 1], [0, 2]])


@case(function=range(5), from_shape=[False, True])
def scatter_nd(graph, function, from_shape):
    x = graph.integers([4, 3]) if from_shape else graph.input(4, 3)
    indices, updates = graph.integers([[2], [0]]), graph.input(2, 3)
    result = np.zeros((4, 3)) if from_shape else x.real
    combine = [lambda old, new: new, np.add, np.subtract, np.maximum, np.minimum][function]
    result[[2, 0]] = combine(result[[2, 0]], updates.real)
    fields = {"m_Function": function} | ({"m_InputEnabled": False} if from_shape else {})
    graph.layer("ScatterNd", x, indices, updates, gives=result, **fields)


@case(types=("float32", "uint8"), regular=[False, True])
def detection(graph, regular):
    """Boxes 0 and 1 overlap, and so do 2 and 3. Each pair has a different best class."""
    centres = [[1, 1, 1, 2], [1, 1.125, 1, 2], [-2, -2, 2, 1], [-2.125, -2, 2, 1]]
    offsets = graph.input(1, 4, 4, low=-0.25, high=0.25)
    chances = np.array([[0, 28, 3], [0, 24, 20], [0, 2, 12], [31, 1, 16]]) / 32
    scores = graph.feed(graph.tensor(chances[None], offsets.encoding))
    anchors = graph.tensor(centres, offsets.encoding)
    steps, sizes = offsets.real[0] / [10, 8, 5, 4], anchors.real[:, 2:]
    middle, half = anchors.real[:, :2] + steps[:, :2] * sizes, np.exp(steps[:, 2:]) * sizes / 2
    corners = np.hstack([middle - half, middle + half])
    found = [(0, 0), (1, 1), (3, 1)] if regular else [(0, 0), (3, 1)]
    boxes, classes, best = np.zeros((1, 4, 4)), np.zeros((1, 4)), np.zeros((1, 4))
    for slot, (box, label) in enumerate(found):
        boxes[0, slot], classes[0, slot], best[0, slot] = (
            corners[box],
            label,
            chances[box, label + 1],
        )
    fields = {"maxDetections": 4, "maxClassesPerDetection": 1, "detectionsPerClass": 2}
    fields |= {"nmsScoreThreshold": 0.25, "nmsIouThreshold": 0.5, "numClasses": 2}
    fields |= {"useRegularNms": regular, "scaleY": 10, "scaleX": 8, "scaleH": 5, "scaleW": 4}
    results = boxes, classes, best, [len(found)]
    graph.layer(
        "DetectionPostProcess",
        offsets,
        scores,
        gives=results,
        encoding=FLOAT,
        anchors=anchors,
        **fields,
    )


@case(types=("float32",), condition=[False, True])
def switch_and_merge(graph, condition):
    x, choice = graph.input(2, 3), graph.feed(graph.tensor([condition], BOOL))
    no, yes = graph.layer("Switch", x, choice, gives=(x.real, x.real))
    sides = (
        graph.layer("Abs", no, gives=abs(x.real)),
        graph.layer("Floor", yes, gives=np.floor(x.real)),
    )
    graph.layer("Merge", *sides, gives=sides[condition].real)
    graph.quirks = dict.fromkeys([20, 23], "no backend of Arm NN runs them")
