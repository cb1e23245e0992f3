"""The experimental operators of early opsets, against ONNX Runtime."""

import numpy as np
import pytest
from formats.onnx.graphs import check_node, random


@pytest.mark.parametrize(
    "op, attributes",
    [
        ("Affine", {"alpha": 2.0, "beta": -0.5}),
        ("Crop", {"border": [1, 2, 0, 1]}),
        ("Crop", {"border": [0, 0, 2, 0]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [3, 2]}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, -2.0, 3.0]}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": -0.5}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
    ],
)
def test_pictures(op, attributes):
    check_node(op, random(2, 3, 6, 5), opset=8, **attributes)


@pytest.mark.parametrize("axes", [None, np.array([2, 0])])
def test_dynamic_slice(axes):
    check_node("DynamicSlice", random(4, 5, 6), np.array([1, -3]), np.array([9, -1]), axes, opset=9)
