"""DeformConv against ONNX Runtime."""

import numpy as np
import pytest
from formats.onnx.graphs import random
from formats.onnx.nodes import compare_node, run_node

from formats.onnx import graphs
from harness import engine

WINDOWS = [
    ((3, 3), (7, 6), {"pads": [1, 1, 1, 1]}),
    ((2, 3), (4, 2), {"pads": [2, 0, 0, 1], "strides": [2, 2], "dilations": [2, 2]}),
    ((1, 1), (7, 6), {"kernel_shape": [1, 1]}),
]


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("groups, offset_groups", [(1, 1), (1, 2), (2, 3), (18, 1)])
@pytest.mark.parametrize("taps, size, window", WINDOWS)
def test_windows_and_groups(taps, size, window, groups, offset_groups, has_mask):
    points = offset_groups * taps[0] * taps[1]
    x, weights = random(2, 18, 7, 6), random(18, 18 // groups, *taps) / 4
    offsets, mask = random(2, 2 * points, *size) * 2, random(2, points, *size)
    feed = {"x": x, "offsets": offsets} | ({"mask": mask} if has_mask else {})
    names = "x weights offsets bias mask" if has_mask else "x weights offsets"
    nodes = [graphs.node("DeformConv", names, group=groups, offset_group=offset_groups, **window)]
    proto = graphs.model(nodes, feed, constants={"weights": weights, "bias": random(18)})
    graphs.check(proto, feed)
    for port in proto.graph.input:
        port.type.tensor_type.ClearField("shape")
    heavy = {"deform_sample", "conv", "matmul"}
    layers = graphs.check(proto, feed).placements
    assert [layer.backend for layer in layers if layer.kind in heavy] == ["cpu", "cpu"]


def test_offsets_onto_and_past_the_edges():
    steps = np.float32([-1e30, -3, -1, -0.5, 0, 1, 1.5, 2, 1e30, np.inf])
    offsets = np.random.default_rng(0).choice(steps, (40, 2, 2, 2))
    compare_node("DeformConv", [random(40, 5, 2, 2), random(3, 5, 1, 1), offsets], fed=3)


def test_offsets_of_the_wrong_size_are_named():
    with pytest.raises(engine.UlnaError, match="the offsets"):
        run_node("DeformConv", [random(1, 2, 4, 4), random(3, 2, 2, 2), random(1, 8, 4, 4)])


def test_float16_is_widened():
    inputs = [random(1, 4, 5, 5), random(3, 4, 2, 2), random(1, 8, 4, 4)]
    halves = [x.astype(np.float16) for x in inputs]
    (expected,) = compare_node("DeformConv", [x.astype(np.float32) for x in halves])
    graphs.assert_same(run_node("DeformConv", halves), [expected.astype(np.float16)], rtol=2**-10)
