"""Initialisers that the program supplies through `add_initializer`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from formats.onnx.graphs import node, value

from formats.onnx import graphs
from provider import sessions
from provider.dense import B, W, X, dense


def supplying(**arrays):
    """The options, and the values that must outlive the session."""
    options = sessions.session_options()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in arrays.items()}
    for name, each in values.items():
        options.add_initializer(name, each)
    return options, values


@pytest.mark.parametrize("w", [W, 2 * W], ids=["same", "other"])
@pytest.mark.parametrize("is_external", [False, True])
def test_the_programs_value_is_used(w, is_external, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(dense(), path, save_as_external_data=is_external, location="data", size_threshold=0)
    options, _values = supplying(w=w, absent=B)
    session = sessions.start(path, options)
    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(lambda _: session.run(None, {"x": X}), range(8)):
            graphs.assert_same(outputs, [X @ w + B])
    assert not sessions.left(session)


def test_the_provider_may_be_named_in_a_list():
    sessions.devices()
    options, _values = supplying(w=-W)
    session = onnxruntime.InferenceSession(dense().SerializeToString(), options, [sessions.NAME])
    graphs.assert_same(session.run(None, {"x": X}), [X @ -W + B])
    assert not sessions.left(session)


@pytest.mark.parametrize("overridable", ["w", "b"])
def test_a_run_may_override_too(overridable):
    options, _values = supplying(w=-W)
    session = sessions.start(dense(overridable), options)
    for factor in None, 3, None:
        arrays = {"w": -W, "b": B}
        override = {overridable: factor * arrays[overridable]} if factor else {}
        arrays |= override
        graphs.assert_same(session.run(None, {"x": X, **override}), [X @ arrays["w"] + arrays["b"]])


@pytest.mark.parametrize(
    ("supplied", "taken"), [("outer", [["If"]]), ("own", [["Add"], ["Mul"]]), ("none", [["If"]])]
)
def test_what_a_subgraph_reads(supplied, taken):
    branches = {
        "then_branch": graphs.graph([node("Mul", "x outer", "t")], [], [value("t")]),
        "else_branch": graphs.graph([node("Add", "x own", "e")], [], [value("e")], {"own": W}),
    }
    feed = {"x": W, "c": np.array(True)}
    model = graphs.model([node("If", "c", **branches)], feed, "y", {"outer": W})
    arrays = {"outer": W, "own": W, supplied: 3 * W}
    options, _values = supplying(**{supplied: arrays[supplied]})
    session = sessions.start(model, options)
    graphs.assert_same(session.run(None, feed), [W * arrays["outer"]])
    graphs.assert_same(session.run(None, {"x": W, "c": np.array(False)}), [W + arrays["own"]])
    assert sorted(sessions.partitions(session)) == taken


def test_a_value_of_another_shape_fails_every_run():
    options, _values = supplying(w=W.reshape(8, 16))
    session = sessions.start(dense(), options)
    for _ in range(2):
        with pytest.raises(Exception, match="'w' was supplied with another type or shape"):
            session.run(None, {"x": X})
