"""A plug-in gets layers in the type of byte that it has, and at static shapes if it needs them."""

import numpy as np
import onnx
import pytest

import ulna
from harness import data
from harness.build import BUILD
from harness.command import ulna_json

STRICT = BUILD / "tests/plugins/strict.so"
UINT8_MODEL = "mobilenet_v1_025_224_uint8.tflite"
OPEN_INT8_MODEL = "mlperf_kws_int8.tflite"


def on_strict(source, backends="strict,cpu,ref", shapes=None, **options):
    options = {f"strict.{name}": value for name, value in options.items()}
    return ulna.load(source, plugins=[STRICT], backends=backends, options=options, shapes=shapes)


def layers_of(model, op=None):
    return [layer for layer in model.explain().layers if op in (None, layer.op)]


def backends_of(model, op):
    return {layer.backend for layer in layers_of(model, op)}


def random_input(model, batch=1):
    (port,) = model.inputs
    size = (batch, *port.shape[1:])
    return np.random.default_rng(batch).integers(0, 256, size, np.uint8).view(port.dtype)


def expect_bits_of_ref(model, source, batches=(1,)):
    reference = ulna.load(source, backends="ref", simplify=False)
    assert [(port.name, port.dtype, port.shape) for port in (*model.inputs, *model.outputs)] == [
        (port.name, port.dtype, port.shape) for port in (*reference.inputs, *reference.outputs)
    ]
    for batch in batches:
        x = random_input(reference, batch)
        for found, expected in zip(model.run(x), reference.run(x), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)


def backends_that_ran(model, x):
    return {time.layer.backend for time in model.profile(x)}


@pytest.mark.parametrize(
    ("name", "type_"),
    [(UINT8_MODEL, "int8"), (OPEN_INT8_MODEL, "uint8"), (OPEN_INT8_MODEL, "mixed")],
)
def test_a_model_in_the_other_type_is_converted_at_its_ends(name, type_):
    model = on_strict(data.model(name), bytes=type_)
    assert backends_of(model, "conv") == backends_of(model, "softmax") == {"strict"}
    assert [layer.op for layer in layers_of(model) if layer.backend == "cpu"] == ["convert"] * 2
    expect_bits_of_ref(model, data.model(name))


def test_layers_between_partitions_stay_in_the_new_type():
    path = data.model("mlperf_resnet8_int8.tflite")
    model = on_strict(path, bytes="uint8", only_convolutions=True)
    assert backends_of(model, "conv") == {"strict"} and backends_of(model, "add") == {"cpu"}
    assert len(layers_of(model, "convert")) <= 2
    expect_bits_of_ref(model, path, batches=(1, 2))


def test_a_backend_that_comes_first_keeps_its_layers_as_they_are():
    model = on_strict(data.model(UINT8_MODEL), backends="cpu,strict")
    assert not layers_of(model, "convert")


def test_a_refusal_gives_the_reason_in_both_types():
    first = layers_of(on_strict(data.model(UINT8_MODEL), symmetric_weights=True))[0]
    assert first.refused["strict"] == "wrong type; as int8: asymmetric weights"


@pytest.mark.parametrize("type_", ["int8", "uint8"])
def test_no_operator_changes_its_result(type_):
    words = ("--plugin", STRICT, "--option", f"strict.bytes={type_}", "--rounds", 1)
    for case in ulna_json("conform", "strict", *words)["cases"]:
        takes_both = ("qint8" in case["types"]) == ("quint8" in case["types"])
        assert takes_both or case["name"] == "lstm", case["name"]


@pytest.mark.parametrize("type_", ["uint8", "mixed"])
def test_an_lstm_keeps_its_type(type_):
    path = data.model("mnist_lstm_int8.tflite")
    model = on_strict(path, bytes=type_)
    assert backends_of(model, "lstm") == {"cpu"} and backends_of(model, "matmul") == {"strict"}
    expect_bits_of_ref(model, path)


@pytest.mark.parametrize("type_", ["int8", "uint8"])
def test_static_shapes_serve_the_stored_batch_and_cpu_the_others(type_, tmp_path):
    path = data.model(OPEN_INT8_MODEL)
    ulna.load(path).save(tmp_path / "saved.ulna", portable=True)
    for source in path, tmp_path / "saved.ulna":
        model = on_strict(source, bytes=type_, static_shapes=True)
        expect_bits_of_ref(model, path, batches=(1, 3, 0, 1))
    assert "strict" in backends_that_ran(model, random_input(model))
    assert "strict" not in backends_that_ran(model, random_input(model, 2))


def test_the_batch_is_fixed_if_nothing_can_run_another():
    path = data.model(OPEN_INT8_MODEL)
    with pytest.warns(RuntimeWarning, match=r"'input_1' is fixed at \[1,49,10,1\]"):
        model = on_strict(path, backends="strict", static_shapes=True)
    x = random_input(model)
    np.testing.assert_array_equal(model.run(x)[0], ulna.load(path, backends="ref").run(x)[0])
    with pytest.raises(ulna.Error, match=r"\[1,49,10,1\]"):
        model.run(random_input(model, 2))


def test_there_is_no_branch_where_it_gains_nothing():
    path = data.model("mlperf_resnet8_float32.tflite")
    model = on_strict(path, static_shapes=True)
    assert [(layer.op, layer.kernel) for layer in layers_of(model)] == [
        (layer.op, layer.kernel) for layer in layers_of(ulna.load(path))
    ]
    assert model.run(np.zeros((2, 32, 32, 3), np.float32))[0].shape == (2, 10)


def test_given_shapes_are_obeyed():
    shapes = {"input_1": [4, 49, 10, 1]}
    model = on_strict(data.model(OPEN_INT8_MODEL), shapes=shapes, static_shapes=True)
    assert backends_of(model, "conv") == {"strict"} and not layers_of(model, "if")


def quantized_onnx(rows):
    return onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 19]>
        graph (uint8[N,3] x) => (uint8[M,?] y)
        <float scale = {{0.5}}, uint8 zero = {{100}}, int64[2] to = {{-1, {3 * rows}}}> {{
            grouped = Reshape(x, to)
            real = DequantizeLinear(grouped, scale, zero)
            bent = Tanh(real)
            y = QuantizeLinear(bent, scale, zero)
        }}""").SerializeToString()


def test_an_onnx_batch_is_taken_to_be_one():
    model = on_strict(quantized_onnx(1), static_shapes=True)
    assert "strict" in backends_that_ran(model, random_input(model))
    expect_bits_of_ref(model, quantized_onnx(1), batches=(1, 2))


def test_a_model_that_cannot_take_a_batch_of_one_stays_open():
    model = on_strict(quantized_onnx(2), static_shapes=True)
    assert not layers_of(model, "if")
    expect_bits_of_ref(model, quantized_onnx(2), batches=(2, 4))
