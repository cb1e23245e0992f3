"""Published models on opencl, against ref."""

import pytest

from backends.opencl import drivers
from harness import data
from harness.command import ulna_json

# Those with a recurrent layer, a detection head, 16-bit integers or an accelerator's own operator.
PARTLY_ELSEWHERE = ("lstm", "dtln", "silero", "ssd", "int16")


def compare(name, *words):
    """`ulna compare` fails if an output is off, and by default allows integers nothing."""
    flags = ("--backends", "opencl", *words)
    return ulna_json("compare", data.model(name), *flags, env=drivers.pocl(**drivers.AS_GPU))


@pytest.mark.parametrize("name", ["mlperf_vww_96_float32.tflite", "mlperf_resnet8_float32.tflite"])
def test_float32_agrees_with_ref(name):
    (output,) = compare(name)["outputs"]
    assert output["relative_error"] < 1e-4


def test_float16_stays_near_ref():
    (output,) = compare("mnist_float32.onnx", "--precision", "fp16", "--tolerance", 1e-2)["outputs"]
    assert output["relative_error"] < 1e-2


@pytest.mark.parametrize(
    "name", ["mlperf_resnet8_int8.tflite", "mobilenet_v1_025_224_uint8.tflite"]
)
def test_eight_bits_have_the_bits_of_ref(name):
    (output,) = compare(name)["outputs"]
    assert output["max_difference"] == 0


def test_a_model_is_split_between_opencl_and_cpu():
    name = "mlperf_resnet8_float32.tflite"
    split = ("--backends", "opencl,cpu", "--exclude", "opencl:add")
    layers = ulna_json("explain", data.model(name), *split, env=drivers.pocl())["layers"]
    turns = "".join(layer["backend"][0] for layer in layers if layer["backend"] != "engine")
    assert "oco" in turns.replace("cc", "c")
    (output,) = compare(name, *split)["outputs"]
    assert output["relative_error"] < 1e-4


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_no_layer_of_a_convolutional_model_falls_back(precision):
    models = [m for m in data.path("models").iterdir() if m.suffix in (".tflite", ".onnx")]
    assert len(models) > 20
    for model in models:
        if not any(word in model.name for word in PARTLY_ELSEWHERE):
            flags = ("--backends", "opencl", "--precision", precision)
            assert ulna_json("inspect", model, *flags, env=drivers.pocl())["unsupported"] == []
