"""A Piper voice, which draws random numbers for its timing and for its sound."""

import json

import numpy as np
import pytest
from exported.test_exported import agree, find, load

import ulna

PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001
FRAME = 512  # samples


@pytest.fixture(scope="module")
def voice():
    return json.loads(find("piper.onnx.json").read_text(encoding="utf-8"))


def sentence(voice, sound_noise, timing_noise):
    spelling = "^_" + "".join(f"{phoneme}_" for phoneme in PHONEMES) + "$"
    ids = [voice["phoneme_id_map"][symbol][0] for symbol in spelling]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([sound_noise, 1, timing_noise], np.float32),
    }


def loudness(audio):
    """By frame and by band of about 350 Hz, in decibels."""
    frames = audio.ravel()[: audio.size // FRAME * FRAME].reshape(-1, FRAME)
    power = abs(np.fft.rfft(frames * np.hanning(FRAME))[:, 1:]) ** 2
    return 10 * np.log10(power.reshape(len(frames), 32, -1).mean(2) + 1e-6)


def test_without_noise_it_agrees(voice):
    agree(*load("piper"), sentence(voice, 0, 0))


def test_with_noise_it_is_as_near_to_the_peer_as_that_is_to_itself(voice):
    """The timing is kept free of noise here, so that the frames line up."""
    session, (_, peer) = ulna.load(find("piper.onnx")).session(), load("piper")
    session.set_seed(1)
    feed = sentence(voice, voice["inference"]["noise_scale"], 0)
    ours = [loudness(session.run(feed)[0]) for _ in range(2)]
    theirs = [loudness(peer.run(None, feed)[0]) for _ in range(2)]
    natural = abs(theirs[0] - theirs[1]).mean()
    for other in (ours[1], *theirs):
        assert 0.7 < abs(ours[0] - other).mean() / natural < 1.4


def test_each_take_differs_and_a_seed_repeats_it(voice):
    session = ulna.load(find("piper.onnx")).session()
    feed = sentence(voice, voice["inference"]["noise_scale"], voice["inference"]["noise_w"])
    session.set_seed(1)
    first, second = (session.run(feed)[0].ravel() for _ in range(2))
    assert not np.array_equal(first, second)
    for take in (first, second):
        assert 2 < take.size / voice["audio"]["sample_rate"] < 5 and 0.1 < abs(take).max() <= 1
    session.set_seed(1)
    np.testing.assert_array_equal(session.run(feed)[0].ravel(), first)
