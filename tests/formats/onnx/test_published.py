"""Published models against ONNX Runtime."""

import wave

import numpy as np
import pytest
from PIL import Image

from formats.onnx import graphs
from harness import data, engine

each_setting = pytest.mark.parametrize("settings", graphs.SETTINGS, ids=lambda s: s["backends"])


def picture(name, shape):
    """From 0 to 1, channels first."""
    image = Image.open(data.sample(name)).convert("RGB" if shape[1] == 3 else "L")
    pixels = np.atleast_3d(image.resize((shape[3], shape[2])))
    return pixels.transpose(2, 0, 1)[None].astype(np.float32) / 255


def distance(got, wanted):
    assert got.shape == wanted.shape
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def run_both(name, sample, settings, prepare):
    loaded = engine.Model(data.model(name), **settings)
    (port,) = loaded.inputs
    feed = {port.name: prepare(picture(sample, port.shape)).astype(np.float32)}
    peer = graphs.oracle(data.model(name))
    assert [port.name for port in loaded.outputs] == [port.name for port in peer.get_outputs()]
    return loaded.run(feed), peer.run(None, feed)


@each_setting
@pytest.mark.parametrize(
    ("name", "sample", "scale"),
    [
        ("mnist_float32.onnx", "digit_nine.bmp", 1),
        ("fastestdet_coco_float32.onnx", "cat_224.bmp", 1),
        ("ultraface_rfb_320_float32.onnx", "grace_hopper.bmp", 1),
        ("yunet_n_320_float32.onnx", "grace_hopper.bmp", 255),
    ],
)
def test_float_models_agree(name, sample, scale, settings):
    outputs, expected = run_both(name, sample, settings, lambda x: x * scale)
    for got, wanted in zip(outputs, expected, strict=True):
        assert distance(got, wanted) < 1e-4


@each_setting
def test_quantised_shufflenet_agrees(settings):
    mean, deviation = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))
    name = "shufflenet_v2_qoperator_int8.onnx"
    (got,), (wanted,) = run_both(name, "cat_224.bmp", settings, lambda x: (x - mean) / deviation)
    step = np.diff(np.unique(wanted)).min()
    assert got.argmax() == wanted.argmax()
    assert np.abs(got - wanted).max() <= 1.01 * step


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
