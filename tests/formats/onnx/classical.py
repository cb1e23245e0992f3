"""Models of one operator of ai.onnx.ml."""

import numpy as np
import pytest

from formats.onnx import graphs
from harness import engine

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def ml_model(op, x, shape="open", ml_opset=3, **attributes):
    outputs = "label scores" if op.endswith("Classifier") else "y"
    shape = [None, *x.shape[1:]] if shape == "open" else shape
    nodes = [graphs.node(f"ai.onnx.ml:{op}", "x", outputs, **attributes)]
    return graphs.model(nodes, [graphs.value("x", x.dtype, shape)], outputs, ml_opset=ml_opset)


def check_ml(op, x, atol=1e-5, **attributes):
    """Against ONNX Runtime, on all rows, one and a few, and with the rank unknown."""
    feeds = [{"x": rows} for rows in (x, x[:1], x[-3:])]
    graphs.check(ml_model(op, x, None, **attributes), feeds[0], atol=atol)
    return graphs.check(ml_model(op, x, **attributes), *feeds, atol=atol)


def expect_failure(op, status, words, x=None, **attributes):
    x = np.zeros((2, 3), np.float32) if x is None else x
    for settings in graphs.SETTINGS:
        with pytest.raises(engine.UlnaError, match=words) as failure:
            graphs.load(ml_model(op, x, **attributes), **settings).run([x])
        assert failure.value.status == status
