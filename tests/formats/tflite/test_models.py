"""Published models against LiteRT."""

import copy
import functools

import numpy as np
import pytest
from formats.tflite.drawing import stored
from formats.tflite.litert import LiteRT, assert_agrees, relative_error
from formats.tflite.writer import Encoding, parse, serialize
from PIL import Image

from harness import data
from harness.engine import Model, UlnaError

FLOAT = [
    "blazeface_short_range_fp16",
    "hand_recrop_float32",
    "mlperf_anomaly_float32",
    "mlperf_resnet8_float32",
    "mlperf_vww_96_float32",
    "movie_review_text_float32",
    "selfie_segmentation_fp16",
]
HYBRID = ["dtln_stage1_hybrid_int8", "mlperf_kws_float32_hybrid"]
QUANTIZED = [
    "deeplab_v3_mnv2_dm05_uint8",
    "ds_cnn_small_kws_int16",
    "mlperf_anomaly_int8",
    "mlperf_kws_int8",
    "mlperf_resnet8_int8",
    "mlperf_vww_96_int8",
    "mnist_lstm_int8",
    "mobilenet_v1_025_224_uint8",
    "mobilenet_v1_224_body_uint8",
    "mobilenet_v1_224_head_uint8",
    "mobilenet_v2_224_uint8",
    "ssd_mobilenet_v1_coco_uint8",
]
FOR_AN_ACCELERATOR = "mnist_lstm_edgetpu_uint8"


def content(name):
    return data.model(f"{name}.tflite").read_bytes()


def picture(file, shape, dtype):
    image = Image.open(data.sample(file)).convert("RGB" if len(shape) == 4 else "L")
    pixels = np.asarray(image.resize((shape[2], shape[1]), Image.BILINEAR), np.int32)[None]
    offsets = {np.uint8: pixels, np.int8: pixels - 128, np.float32: pixels / 255}
    return offsets[dtype].astype(dtype)


def sample_input(name, port, rng):
    shape, dtype = tuple(port["shape"]), port["dtype"]
    if name == "mobilenet_v1_224_head_uint8":
        body = "mobilenet_v1_224_body_uint8"
        return LiteRT(content(body)).run(inputs_for(body))[0]
    if name.startswith("mnist"):
        return picture("digit_nine.bmp", shape, dtype)
    if len(shape) == 4 and shape[3] == 3:
        return picture("grace_hopper.bmp", shape, dtype)
    if dtype == np.float32:
        return rng.uniform(0, 1, shape).astype(dtype)
    low, high = (0, 1000) if dtype == np.int32 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return rng.integers(low // 4, high // 4, shape).astype(dtype)


@functools.cache
def inputs_for(name):
    rng = np.random.default_rng(0)
    return [sample_input(name, port, rng) for port in LiteRT(content(name)).inputs]


@functools.cache
def by_ref(name):
    return Model(content(name), backends="ref", simplify=False).run(inputs_for(name))


def test_every_model_is_tried():
    found = {path.stem for path in data.path("models").glob("*.tflite")}
    assert found == {*FLOAT, *HYBRID, *QUANTIZED, FOR_AN_ACCELERATOR}


def test_a_model_for_an_accelerator_is_refused_by_name():
    with pytest.raises(UlnaError, match=r"UNSUPPORTED.*edgetpu-custom-op"):
        Model(content(FOR_AN_ACCELERATOR))


def assert_floats_agree(name, expected):
    for outputs in by_ref(name), Model(content(name)).run(inputs_for(name)):
        for found, wanted in zip(outputs, expected, strict=True):
            assert found.shape == wanted.shape
            assert relative_error(found, wanted) < 1e-4


@pytest.mark.parametrize("name", FLOAT)
def test_a_float_model_agrees(name):
    assert_floats_agree(name, LiteRT(content(name), "xnnpack").run(inputs_for(name)))


@pytest.mark.parametrize("name", HYBRID)
def test_a_hybrid_model_is_as_near_to_its_real_weights_as_in_litert(name):
    model = parse(content(name))
    for tensor in model.subgraphs[0].tensors:
        if tensor.type == 9:  # int8
            buffer, (scale,) = model.buffers[tensor.buffer], tensor.quantization.scale
            buffer.data = (buffer.data.view(np.int8) * np.float32(scale)).view(np.uint8)
            tensor.type, tensor.quantization = 0, None
    inputs = inputs_for(name)
    exact, peer = LiteRT(serialize(model)).run(inputs), LiteRT(content(name), "xnnpack").run(inputs)
    for outputs in by_ref(name), Model(content(name)).run(inputs):
        for found, theirs, wanted in zip(outputs, peer, exact, strict=True):
            assert relative_error(found, wanted) < 1.25 * relative_error(theirs, wanted)


def taken_apart(model):
    """Gives each operator inputs of its own. Returns the tensors that those stand for."""
    graph, sources = model.subgraphs[0], []
    computed = {*graph.inputs, *(i for operator in graph.operators for i in operator.outputs)}
    graph.inputs, graph.outputs, model.signatureDefs = [], [], None
    for operator in graph.operators:
        operator.inputs = list(operator.inputs)
        for position, index in enumerate(operator.inputs):
            if index in computed:
                operator.inputs[position] = len(graph.tensors)
                graph.inputs.append(len(graph.tensors))
                graph.tensors.append(copy.copy(graph.tensors[index]))
                graph.tensors[-1].name = f"input {len(sources)}"
                sources.append(index)
        graph.outputs.extend(operator.outputs)
    return sources


def exact_softmax(x, tensor):
    """LiteRT's 16-bit softmax is many steps off, so float64 is the measure."""
    powers = np.exp(x * np.float64(tensor.quantization.scale[0]))
    return stored(powers / powers.sum(), Encoding("int16", 1 / 32768))


@pytest.mark.parametrize("name", QUANTIZED)
def test_each_quantised_layer_is_within_a_step(name):
    """Each is fed LiteRT's own input, so that no difference builds up."""
    peer, model = LiteRT(content(name), keep_tensors=True), parse(content(name))
    peer.run(inputs_for(name))
    graph = model.subgraphs[0]
    expected = {i: peer.tensor(i) for operator in graph.operators for i in operator.outputs}
    if name.endswith("int16"):
        (logits,), (result,) = graph.operators[-1].inputs, graph.operators[-1].outputs
        expected[result] = exact_softmax(peer.tensor(logits), graph.tensors[logits])
    sources = taken_apart(model)
    outputs = Model(serialize(model)).run([peer.tensor(index) for index in sources])
    for index, found in zip(graph.outputs, outputs, strict=True):
        assert_agrees(found, expected[index], 1 if found.itemsize <= 2 else 0)


@pytest.mark.parametrize("name", QUANTIZED)
def test_a_quantised_model_agrees_end_to_end(name):
    """Steps of one add up over the layers, as they do between LiteRT's own sets of kernels."""
    found = Model(content(name)).run(inputs_for(name))
    expected = LiteRT(content(name)).run(inputs_for(name))
    if name.startswith("ssd"):  # boxes, classes and scores of the best detection
        for ours, theirs in zip(found[:3], expected, strict=False):
            np.testing.assert_allclose(ours[0, 0], theirs[0, 0], atol=0.02)
    elif name.startswith("deeplab"):
        assert np.mean(found[0] == expected[0]) > 0.99
    else:
        zero_point = Model(content(name)).outputs[0].zero_point
        ours, theirs = (y[0].astype(np.int32) - zero_point for y in (found, expected))
        assert relative_error(ours, theirs) < 0.1
        assert ours.argmax() == theirs.argmax()


@functools.cache
def instruction_sets():
    def is_available(isa):
        try:
            return bool(Model(content("mlperf_kws_int8"), options={"cpu.isa": isa}))
        except UlnaError:
            return False

    with pytest.raises(UlnaError) as caught:
        Model(content("mlperf_kws_int8"), options={"cpu.isa": "?"})
    choices = next(word for word in caught.value.message.split() if "|" in word)
    return [isa for isa in choices.strip("',.").split("|") if isa != "auto" and is_available(isa)]


@pytest.mark.parametrize("name", QUANTIZED)
def test_cpu_gives_the_same_bits_as_ref(name):
    assert instruction_sets()
    for isa in instruction_sets():
        for threads in (1, 2, 3):
            model = Model(content(name), options={"cpu.isa": isa, "cpu.threads": threads})
            for found, wanted in zip(model.run(inputs_for(name)), by_ref(name), strict=True):
                np.testing.assert_array_equal(found, wanted, f"{isa} with {threads} threads")


def test_the_batch_changes_between_runs():
    name = "mlperf_resnet8_int8"
    (a,), model = inputs_for(name), Model(content(name))
    b = np.concatenate([a, a[:, ::-1], ~a])
    for batch in (a, b, a):
        singly = [Model(content(name)).run([item[None]])[0] for item in batch]
        np.testing.assert_array_equal(model.run([batch])[0], np.concatenate(singly))


def test_a_recurrent_model_keeps_its_state_until_a_reset():
    name = "mnist_lstm_int8"
    model, blank = Model(content(name)), [np.zeros_like(inputs_for(name)[0])]
    first = model.run(blank)[0]
    model.run(inputs_for(name))
    assert (model.run(blank)[0] != first).any()
    model.reset()
    np.testing.assert_array_equal(model.run(blank)[0], first)
