"""Piper, which draws random numbers for its timing and sound, and Kokoro. Their files are links
into Hugging Face's cache."""

import json
import sys

import numpy as np
import onnx
import pytest
from exported.test_exported import agree, find, load

import ulna
from formats.onnx import graphs
from harness import engine
from harness.command import ROOT

sys.path.append(str(ROOT / "bench"))
import speech

# Tensors inside Kokoro. All but the first go into its vocoder.
DURATIONS = "/encoder/Clip_output_0"
FEATURES = "/decoder/decoder/decode.3/Div_4_output_0"
PITCH = "/decoder/decoder/generator/f0_upsamp/Resize_output_0"
HARMONICS = "/decoder/decoder/generator/Concat_3_output_0"  # magnitudes and phases, from the pitch


@pytest.fixture(scope="module")
def voice():
    return json.loads(find("piper.onnx.json").read_text(encoding="utf-8"))


def loudness(audio):
    """By frame and by band of about 350 Hz, in decibels."""
    return 10 * np.log10(speech.band_power(audio) + 1e-6)


def test_without_noise_piper_agrees(voice):
    agree(*load("piper"), speech.piper_sentence(voice, 0, 0))


def test_with_noise_piper_is_as_near_to_the_peer_as_that_is_to_itself(voice):
    """The timing is kept free of noise here, so that the frames line up."""
    session, (_, peer) = ulna.load(find("piper.onnx")).session(), load("piper")
    session.set_seed(1)
    feed = speech.piper_sentence(voice, voice["inference"]["noise_scale"], 0)
    ours = [loudness(session.run(feed)[0]) for _ in range(2)]
    theirs = [loudness(peer.run(None, feed)[0]) for _ in range(2)]
    natural = abs(theirs[0] - theirs[1]).mean()
    for other in (ours[1], *theirs):
        assert 0.7 < abs(ours[0] - other).mean() / natural < 1.4


def test_each_take_differs_and_a_seed_repeats_it(voice):
    session = ulna.load(find("piper.onnx")).session()
    feed = speech.piper_sentence(
        voice, voice["inference"]["noise_scale"], voice["inference"]["noise_w"]
    )
    session.set_seed(1)
    first, second = (session.run(feed)[0].ravel() for _ in range(2))
    assert not np.array_equal(first, second)
    for take in (first, second):
        assert 2 < take.size / voice["audio"]["sample_rate"] < 5 and 0.1 < abs(take).max() <= 1
    session.set_seed(1)
    np.testing.assert_array_equal(session.run(feed)[0].ravel(), first)


@pytest.mark.parametrize("name", ["kokoro", "kokoro_dynamic"])
def test_kokoro_has_the_spectrum_and_the_length_that_onnx_runtime_gives(name):
    loaded, peer = load(name)
    feed = speech.kokoro_inputs(find(name))
    got, wanted = loaded.run(feed), peer.run(None, feed)
    assert got[0].shape == wanted[0].shape
    assert speech.spectral_distance(got, wanted) < speech.SPECTRUM_ERROR
    assert not [place for place in loaded.placements if "gemm_wide" in place.kernel]


@pytest.fixture(scope="module")
def exact():
    """The inputs of a cut Kokoro, and its outputs, by ONNX Runtime on the whole float file."""
    proto, feed = onnx.load(find("kokoro.onnx")), speech.kokoro_inputs(find("kokoro.onnx"))
    proto.graph.output.extend(map(graphs.value, [FEATURES, PITCH, DURATIONS, HARMONICS]))
    *outputs, durations, harmonics = graphs.oracle(proto.SerializeToString()).run(None, feed)
    return feed | {DURATIONS: durations, HARMONICS: harmonics}, outputs


def cut_kokoro(name, feed):
    """It is given the results of its two steps that are not continuous."""
    proto = onnx.load(find(f"{name}.onnx"))
    graph = proto.graph
    for given in (DURATIONS, HARMONICS):
        graph.node.remove(next(node for node in graph.node if given in node.output))
        graph.input.append(graphs.value(given, np.float32, feed[given].shape))
    graph.output.extend(map(graphs.value, [FEATURES, PITCH]))
    return proto.SerializeToString()


def test_given_its_phases_kokoro_agrees(exact):
    feed, outputs = exact
    for got, wanted in zip(
        engine.Model(cut_kokoro("kokoro", feed)).run(feed), outputs, strict=True
    ):
        assert graphs.distance(got, wanted) < 1e-4


def test_given_its_phases_quantised_kokoro_is_as_near_to_the_float_one_as_in_onnx_runtime(exact):
    """A last bit can move a value by a step, so over 200 layers the two do not round alike."""
    feed, (sound, *_) = exact
    cut = cut_kokoro("kokoro_dynamic", feed)
    ours, theirs = engine.Model(cut).run(feed)[0], graphs.oracle(cut).run(None, feed)[0]
    assert graphs.distance(ours, sound) < 1.25 * graphs.distance(theirs, sound)
