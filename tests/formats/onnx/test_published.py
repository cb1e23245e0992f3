"""Published models against ONNX Runtime."""

import wave

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image

from formats.onnx import graphs
from harness import data, engine

each_setting = pytest.mark.parametrize("settings", graphs.SETTINGS, ids=lambda s: s["backends"])


def picture(name, shape):
    """From 0 to 1, channels first."""
    image = Image.open(data.sample(name)).convert("RGB" if shape[1] == 3 else "L")
    pixels = np.atleast_3d(image.resize((shape[3], shape[2])))
    return pixels.transpose(2, 0, 1)[None].astype(np.float32) / 255


FLOAT_MODELS = [
    ("mnist_float32.onnx", "digit_nine.bmp", 1),
    ("fastestdet_coco_float32.onnx", "cat_224.bmp", 1),
    ("ultraface_rfb_320_float32.onnx", "grace_hopper.bmp", 1),
    ("yunet_n_320_float32.onnx", "grace_hopper.bmp", 255),
]


@each_setting
@pytest.mark.parametrize(("name", "sample", "scale"), FLOAT_MODELS)
def test_float_models_agree(name, sample, scale, settings):
    loaded, peer = engine.Model(data.model(name), **settings), graphs.oracle(data.model(name))
    (port,) = loaded.inputs
    feed = {port.name: picture(sample, port.shape) * scale}
    assert [port.name for port in loaded.outputs] == [port.name for port in peer.get_outputs()]
    for got, wanted in zip(loaded.run(feed), peer.run(None, feed), strict=True):
        assert graphs.distance(got, wanted) < 1e-4


SHUFFLENET = "shufflenet_v2_qoperator_int8.onnx"


def standardise(x):
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (x - mean) / deviation


@each_setting
def test_quantised_shufflenet_agrees(settings):
    """One sum that rounds the other way spreads through a quantised model. So the yardstick is how
    far ONNX Runtime's own result moves when its input changes by a part in a thousand."""
    x = standardise(picture("cat_224.bmp", (1, 3, 224, 224)))
    peer = graphs.oracle(data.model(SHUFFLENET))
    wanted, nudged = (peer.run(None, {"input": x * factor})[0] for factor in (1, 1.001))
    (got,) = engine.Model(data.model(SHUFFLENET), **settings).run([x])
    assert got.argmax() == wanted.argmax()
    assert graphs.distance(got, wanted) <= graphs.distance(nudged, wanted)


def test_each_quantised_layer_of_shufflenet_is_within_one_step():
    whole = onnx.load(data.model(SHUFFLENET))
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in whole.graph.initializer}
    layers = [node for node in whole.graph.node if node.op_type.startswith("QLinear")]
    names = sorted({name for node in layers for name in node.input} - set(constants))
    del whole.graph.output[:]
    whole.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    x = standardise(picture("cat_224.bmp", (1, 3, 224, 224)))
    feed = dict(
        zip(names, graphs.oracle(whole.SerializeToString()).run(None, {"input": x}), strict=True)
    )
    for index, node in enumerate(layers):
        node.output[0] = f"y{index}"
    outputs = " ".join(node.output[0] for node in layers)
    graphs.check(graphs.model(layers, feed, outputs, constants, opset=12), feed, rtol=0, atol=1)


@each_setting
def test_silero_streams_with_its_state(settings):
    chunk, context = 512, 64
    with wave.open(str(data.sample("speech_16k.wav"))) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2") / np.float32(32768)
    samples = np.pad(samples, (context, 0))
    path = data.model("silero_vad_16k_float32.onnx")
    peer = graphs.oracle(path)

    def stream(run):
        state, speech = np.zeros((2, 1, 128), np.float32), []
        for start in range(0, len(samples) - chunk - context, chunk):
            window = samples[None, start : start + context + chunk]
            probability, state = run({"input": window, "state": state, "sr": np.array(16000)})
            speech.append(probability.item())
        return np.array(speech)

    wanted = stream(lambda feed: peer.run(None, feed))
    assert wanted.min() < 0.1 and wanted.max() > 0.9
    np.testing.assert_allclose(stream(engine.Model(path, **settings).run), wanted, atol=1e-4)
