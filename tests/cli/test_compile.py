"""compile."""

import numpy as np
import pytest

from harness.command import DIGITS, echo_model, failure, first_output, ulna, ulna_json

MODEL = DIGITS / "digits.onnx"
PICTURE = ["-i", DIGITS / "three.png"]


@pytest.mark.parametrize("words", [[], ["--portable"]])
def test_a_saved_model_gives_the_same_bits(tmp_path, words):
    saved = tmp_path / "digits.ulna"
    assert ulna_json("compile", MODEL, "-o", saved, *words)["file_bytes"] == saved.stat().st_size
    assert ulna_json("inspect", saved)["format"] == "ulna"
    expected, _ = first_output(tmp_path, MODEL, *PICTURE)
    found, messages = first_output(tmp_path, saved, *PICTURE)
    np.testing.assert_array_equal(found, expected, strict=True)
    assert "warning" not in messages


def test_a_shape_is_saved_with_the_model(tmp_path):
    model = echo_model(tmp_path, "float32", ["batch", 3])
    ulna("compile", model, "--shape", "x=5x3", "-o", tmp_path / "m.ulna")
    assert ulna_json("inspect", tmp_path / "m.ulna")["inputs"][0]["shape"] == [5, 3]


def test_what_cannot_be_saved_is_explained(tmp_path):
    assert "needs -o" in failure("compile", MODEL, code=2)
    words = ["--portable", "--precision", "fp16", "-o", tmp_path / "m.ulna"]
    assert "takes no" in failure("compile", MODEL, *words, code=2)
    assert "absent" in failure("compile", MODEL, "-o", tmp_path / "absent/m.ulna")
