"""No published model leaves a layer of any weight to ref."""

import pytest

from harness import data
from harness.command import ulna_json

FEW_BYTES = 64  # read and written: arithmetic on a shape, or a softmax of a dozen classes
SHAPES = {"silero_vad_16k_float32.onnx": ["--shape", "input=1x576"]}


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
def test_what_is_left_to_ref_is_tiny(suffix):
    models = [m for m in data.path("models").glob(f"*.{suffix}") if "edgetpu" not in m.name]
    assert models
    heavy = [
        (model.name, layer["op"], layer["name"])
        for model in models
        for layer in ulna_json("profile", model, "--runs", 1, *SHAPES.get(model.name, []))["layers"]
        if layer["backend"] == "ref" and (layer["macs"] or layer["bytes"] > FEW_BYTES)
    ]
    assert heavy == []
