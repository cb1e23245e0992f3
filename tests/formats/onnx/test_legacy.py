"""Opsets 1 to 6, and Scan at 8. ONNX Runtime lacks most old kernels, so NumPy gives the results."""

import numpy as np
import pytest
from formats.onnx.graphs import (
    SETTINGS,
    assert_same,
    check,
    graph,
    load,
    model,
    node,
    random,
    value,
)

X = random(2, 3, 4, 3)
C = np.float32([0.5, 1, 2])
PER_CHANNEL = C[:, None, None]
CONSTANTS = {"c": C, "m": random(3, 4), "two": np.int64(2), "lengths": np.float32([1, 2])}


@pytest.mark.parametrize("shape", [X.shape, None], ids=str)
@pytest.mark.parametrize(
    ("opset", "only", "expected"),
    [
        (1, node("Relu", "x", consumed_inputs=[0]), np.maximum(X, 0)),
        (6, node("Add", "x c", broadcast=1), X + C),
        (6, node("Sub", "x c", broadcast=1, axis=1), X - PER_CHANNEL),
        (1, node("Less", "x m", broadcast=1, axis=1), np.less(X, CONSTANTS["m"][..., None])),
        (6, node("PRelu", "x c"), np.where(X < 0, X * PER_CHANNEL, X)),
        (6, node("Dropout", "x", is_test=1, ratio=0.5), X),
        (
            6,
            node("BatchNormalization", "x c c c c", is_test=1, epsilon=0.0),
            (X - PER_CHANNEL) * np.sqrt(PER_CHANNEL) + PER_CHANNEL,
        ),
        (1, node("Reshape", "x", shape=[0, -1]), X.reshape(2, -1)),
        (1, node("Concat", "x x"), np.concatenate([X, X], 1)),
        (1, node("Cast", "x", to="DOUBLE"), X.astype(float)),
        (1, node("Split", "x lengths", "y z", axis=1), X[:, :1]),
        (1, node("Tile", "x two two"), np.tile(X, (1, 1, 2, 1))),
        (
            1,
            node("Pad", "x", paddings=[0, 0, 0, 1, 0, 0, 2, 0], value=3.0),
            np.pad(X, [(0, 0), (0, 0), (0, 2), (1, 0)], constant_values=3),
        ),
        (1, node("Upsample", "x", height_scale=2.0, width_scale=1.0), X.repeat(2, 2)),
        (1, node("GlobalLpPool", "x", p=1.0), abs(X).sum((2, 3), keepdims=True)),
    ],
    ids=lambda each: getattr(each, "op_type", ""),
)
def test_an_old_form(shape, opset, only, expected):
    proto = model([only], [value("x", shape=shape)], "y", CONSTANTS, opset)
    for settings in SETTINGS:
        assert_same(load(proto, **settings).run([X]), [expected])


@pytest.mark.parametrize("direction", [0, 1])
@pytest.mark.parametrize("lengths", ["-", "lengths"])
def test_a_scan_over_batches(direction, lengths):
    nodes = [node("Add", "sum row", "next"), node("Mul", "next row", "item")]
    ports = [
        [value(name, shape=[2]) for name in names] for names in (["sum", "row"], ["next", "item"])
    ]
    body = graph(nodes, *ports)
    scan = node(
        "Scan", f"{lengths} s x", "y z", body=body, num_scan_inputs=1, directions=[direction]
    )
    feed = {"s": random(3, 2), "x": random(3, 4, 2)}
    check(model([scan], feed, "y z", {"lengths": [4, 1, 3]}, 8), feed)
