"""compare, against another backend and against saved outputs."""

import numpy as np
import onnxruntime
import pytest

from harness import data
from harness.command import PLANTED, chain_model, echo_model, failure, save_array, ulna, ulna_json

FAULTY = ["--plugin", PLANTED, "--backends", "planted,cpu,ref", "--against", "ref"]


def test_it_names_the_layer_with_the_planted_error(tmp_path):
    model = chain_model(tmp_path)
    found = ulna_json("compare", model, *FAULTY, code=1)
    first = found["first_divergence"]
    assert (first["name"], first["backend"], found["agrees"]) == ("faulty", "planted", False)
    assert first["relative_error"] == pytest.approx(0.01, rel=1e-3)
    assert [layer["diverges"] for layer in found["layers"]] == [False] * 3 + [True] * 3
    assert "first layer that diverges is 'faulty'" in ulna("compare", model, *FAULTY, code=1).stdout


@pytest.mark.parametrize("words", [["--exclude", "planted:faulty"], ["--tolerance", "0.02"]])
def test_it_agrees_once_the_error_is_avoided_or_allowed(tmp_path, words):
    found = ulna_json("compare", chain_model(tmp_path), *FAULTY, *words)
    assert (found["agrees"], found["first_divergence"]) == (True, None)


def test_against_outputs_that_a_peer_saved(tmp_path):
    model = chain_model(tmp_path)
    x = np.random.default_rng(1).normal(size=(4, 16)).astype(np.float32)
    (y,) = onnxruntime.InferenceSession(model).run(None, {"x": x})
    words = ["compare", model, "-i", save_array(tmp_path / "x.npy", x), "--against", tmp_path]
    assert "0.npy" in failure(*words)
    save_array(tmp_path / "0.npy", y)
    assert "Every output agrees" in ulna(*words).stdout
    save_array(tmp_path / "0.npy", y * 1.001)
    assert "output 'last_out' diverges" in ulna(*words, code=1).stderr
    save_array(tmp_path / "0.npy", y.T)
    assert "float32[16,4]" in failure(*words)


@pytest.mark.parametrize(
    ("found", "expected", "code"),
    [
        ([np.nan, np.inf], [np.nan, np.inf], 0),
        ([np.nan, 1], [1, 1], 1),
        ([1, 1], [np.nan, 1], 1),
        ([np.inf, 1], [np.inf, 2], 1),
        ([0, 0], [0, 0], 0),
        ([1e-9, 0], [0, 0], 1),
    ],
)
def test_nan_infinity_and_zero_hide_no_difference(tmp_path, found, expected, code):
    save_array(tmp_path / "0.npy", np.float32(expected))
    words = ["-i", save_array(tmp_path / "x.npy", np.float32(found)), "--against", tmp_path]
    result = ulna_json("compare", echo_model(tmp_path, "float32", [2]), *words, code=code)
    assert result["agrees"] == (code == 0)


@pytest.mark.parametrize(("dtype", "value"), [("int64", -(2**62)), ("uint64", 2**63)])
def test_integers_that_no_double_tells_apart_differ(tmp_path, dtype, value):
    save_array(tmp_path / "0.npy", np.array([value + 3], dtype))
    words = ["-i", save_array(tmp_path / "x.npy", np.array([value], dtype)), "--against", tmp_path]
    result = ulna_json("compare", echo_model(tmp_path, dtype, [1]), *words, code=1)
    assert result["outputs"][0]["max_difference"] == 3


@pytest.mark.parametrize("name", ["mlperf_resnet8_int8.tflite", "mlperf_resnet8_float32.tflite"])
def test_published_models_agree_with_ref_layer_by_layer(name):
    found = ulna_json("compare", data.model(name), "-i", data.sample("cat_224.bmp"))
    assert found["agrees"]
    assert len(found["layers"]) >= 9  # its convolutions
