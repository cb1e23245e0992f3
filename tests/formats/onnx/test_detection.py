"""NonMaxSuppression against ONNX Runtime."""

import numpy as np
import pytest
from formats.onnx.nodes import compare_node, node_model

from formats.onnx import graphs
from harness import engine


@pytest.mark.parametrize("seed", range(24))
def test_non_max_suppression(seed):
    rng = np.random.default_rng(seed)
    batch, classes, count = rng.integers(1, [3, 4, 50])
    boxes = rng.random((batch, count, 4), np.float32)
    scores = rng.integers(-4, 12, (batch, classes, count)).astype(np.float32) / 8
    limit = np.array([[2, 9, 2**62][seed % 3]])
    inputs = [boxes, scores, limit, np.float32([rng.random()]), np.float32([0.5])]
    inputs = inputs[: min(2 + seed // 2, 5 - seed // 20)]
    fed = len(inputs) if seed % 4 < 2 else 2
    compare_node("NonMaxSuppression", inputs, fed=fed, center_point_box=seed % 2)


@pytest.mark.parametrize("count", [0, 3])
def test_no_objects_give_an_empty_list(count):
    boxes, scores = np.ones((1, count, 4), np.float32), np.zeros((1, 2, count), np.float32)
    inputs = [boxes, scores, np.array([5]), np.float32([0.5]), np.float32([0.1])]
    assert compare_node("NonMaxSuppression", inputs, fed=2)[0].shape == (0, 3)


def test_the_limit_is_on_the_boxes_that_are_compared():
    count = 2000
    boxes = np.arange(count, dtype=np.float32)[None, :, None] + np.float32([0, 0, 1, 1])
    few = np.zeros((1, 4, count), np.float32)
    few[0, :3, 7] = 0.9
    inputs = [boxes, few, np.array([2**63 - 1]), np.float32([0.5]), np.float32([0.3])]
    proto, feed = node_model("NonMaxSuppression", inputs, fed=2)
    loaded = graphs.load(proto, limits={"max_layer_work": 100_000})
    assert loaded.run(feed)[0].tolist() == [[0, c, 7] for c in range(3)]
    with pytest.raises(engine.UlnaError, match=r"LIMIT_EXCEEDED.*max_layer_work"):
        loaded.run([boxes, np.ones_like(few)])
