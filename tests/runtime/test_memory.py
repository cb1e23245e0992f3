"""Weights that are large enough to share a block, and tensors that are written in place."""

import numpy as np
import pytest
from onnx import helper

import ulna
from harness.command import save_model


# The name moves the weights along the file, so that they are aligned in one of the four.
@pytest.mark.parametrize("name", ["y", "yy", "yyy", "yyyy"])
def test_large_weights_outlive_their_file(tmp_path, name):
    generator = np.random.default_rng(0)
    table = generator.integers(-2, 3, (2500, 512)).astype(np.float32)
    weights = {f"w{i}": generator.integers(-1, 2, (512, 512)).astype(np.float32) for i in range(3)}
    nodes = [
        helper.make_node("Gather", ["table", "rows"], ["x"]),
        *(helper.make_node("MatMul", ["x", key], [f"{key}x"]) for key in weights),
        helper.make_node("Concat", [f"{key}x" for key in weights], [name], axis=1),
    ]
    ports = {"rows": ("int64", [4])}, {name: ("float32", [4, 1536])}
    path = save_model(tmp_path / "m.onnx", nodes, *ports, {"table": table, **weights})
    model = ulna.load(path)
    path.write_bytes(b"")
    rows = np.array([0, 1023, 1024, 2499])
    expected = table[rows] @ np.hstack(list(weights.values()))
    np.testing.assert_array_equal(model.run(rows)[0], expected)


def test_parts_are_joined_across_a_stop_in_planning(tmp_path):
    nodes = [
        helper.make_node("Slice", ["a", "one", "end", "one"], ["early"]),
        helper.make_node("Slice", ["b", "first", "end", "zero"], ["rows"]),
        helper.make_node("Slice", ["rows", "one", "end", "one"], ["late"]),
        helper.make_node("Concat", ["early", "late"], ["y"], axis=1),
    ]
    inputs = {"a": ("float32", ["n", 3]), "b": ("float32", ["m", 4]), "first": ("int64", [1])}
    constants = {"zero": np.array([0]), "one": np.array([1]), "end": np.array([1000])}
    outputs = {"y": ("float32", ["n", 5])}
    model = ulna.load(save_model(tmp_path / "m.onnx", nodes, inputs, outputs, constants))
    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    for first in 1, 3, 1:
        b = -np.arange(4 * (first + 2), dtype=np.float32).reshape(-1, 4)
        expected = np.hstack([a[:, 1:], b[first:, 1:]])
        np.testing.assert_array_equal(model.run(a, b, [first])[0], expected)
    with pytest.raises(ulna.Error, match="concat"):
        model.run(a, np.zeros((500, 4), np.float32), [0])
