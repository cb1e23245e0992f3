"""Models of one com.microsoft node, compared with ONNX Runtime."""

import numpy as np
import pytest

from formats.onnx import graphs
from harness import engine

HEAVY = {"conv", "matmul", "attention", "layer_norm", "rms_norm", "softmax", "max_pool", "lstm"}


class Fed:
    """An array that is an input of the model. Any other is a constant."""

    def __init__(self, array, dtype=None):
        self.array = np.asarray(array, dtype)


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def build(op, inputs, outputs="y", is_open=False, **attributes):
    """The model and its feed. An input of None is left out."""
    names = ["-" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if x is not None}
    feed = {name: x.array for name, x in given.items() if isinstance(x, Fed)}
    constants = {name: x for name, x in given.items() if name not in feed}
    ports = [
        graphs.value(name, x.dtype, [None] * x.ndim if is_open else x.shape)
        for name, x in feed.items()
    ]
    # ONNX Runtime infers no type for scores, so they are declared.
    results = [
        graphs.value(name) if name == "scores" else graphs.helper.make_empty_tensor_value_info(name)
        for name in outputs.replace("-", "").split()
    ]
    nodes = [graphs.node(f"com.microsoft:{op}", " ".join(names), outputs, **attributes)]
    return graphs.model(nodes, ports, results, constants), feed


def compare(op, inputs, outputs="y", *, defined=list, rtol=1e-4, atol=1e-5, **attributes):
    """With sizes open and fixed. `defined` picks what is specified from a list of outputs.

    Returns the optimised model of fixed sizes.
    """
    for is_open in (True, False):
        proto, feed = build(op, inputs, outputs, is_open, **attributes)
        expected = graphs.oracle(proto.SerializeToString()).run(None, feed)
        for settings in graphs.SETTINGS:
            loaded = graphs.load(proto, **settings)
            got = loaded.run(feed)
            assert [x.shape for x in got] == [x.shape for x in expected]
            graphs.assert_same(defined(got), defined(expected), rtol, atol)
    return loaded


def heavy_layers(loaded):
    """Their kinds, having checked that none is left to `ref`."""
    heavy = [place for place in loaded.placements if place.kind in HEAVY]
    assert not [place for place in heavy if place.backend == "ref"]
    return [place.kind for place in heavy]


def assert_refused(cause, op, inputs, outputs="y", **attributes):
    proto, feed = build(op, inputs, outputs, **attributes)
    with pytest.raises(engine.UlnaError, match=cause):
        graphs.load(proto).run(feed)
