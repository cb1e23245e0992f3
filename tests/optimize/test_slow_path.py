"""The warning of a slow path reaches Python and every command."""

import json
import warnings

import numpy as np
import pytest
from onnx import helper

import ulna
from harness import command, data

EXCLUSION = "cpu:softmax"
NAME = "odd\x1b[2J\u202ename"


@pytest.fixture
def model(tmp_path):
    nodes = [
        helper.make_node("Relu", ["x"], ["r"]),
        helper.make_node("Softmax", ["r"], ["y"], NAME),
    ]
    port = ("float32", [256, 256])
    return command.save_model(tmp_path / "model.onnx", nodes, {"x": port}, {"y": port})


def assert_told_once(text):
    assert text.count("will go to ref") == 1
    assert "\n  softmax 'odd\\x1b[2J" in text and "name': cpu: it was excluded" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("is_saved", [False, True])
def test_python_has_a_category_for_it(model, tmp_path, is_saved):
    if is_saved:
        ulna.load(model).save(model := tmp_path / "model.ulna", portable=True)
    with pytest.warns(RuntimeWarning) as caught:
        ulna.load(model, exclude=[EXCLUSION, "cpu:nothing"])
    assert [warning.category for warning in caught] == [ulna.PerformanceWarning, RuntimeWarning]
    assert caught[0].filename == __file__
    assert_told_once(str(caught[0].message))


@pytest.mark.parametrize(
    "words",
    [
        "run -i x.npy",
        "inspect",
        "inspect --shape x=512x256",
        "explain",
        "bench --runs 1",
        "profile --runs 1",
        "compare",
        "compile -o model.ulna",
    ],
)
def test_each_command_says_it_once_beside_its_json(model, tmp_path, words):
    command.save_array(tmp_path / "x.npy", np.zeros((256, 256), np.float32))
    result = command.ulna(*words.split(), model, "--exclude", EXCLUSION, "--json", cwd=tmp_path)
    json.loads(result.stdout)
    assert_told_once(result.stderr)
    if "compile" in words:
        again = command.ulna("explain", tmp_path / "model.ulna", "--exclude", EXCLUSION, "--json")
        assert_told_once(again.stderr)
        assert "will go to ref" in json.loads(again.stdout)["warnings"][-1]


def test_no_published_model_has_a_slow_path():
    models = [m for m in data.path("models").iterdir() if m.suffix in (".tflite", ".onnx")]
    assert models
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for path in models:
            if "edgetpu" not in path.name:
                ulna.load(path)
