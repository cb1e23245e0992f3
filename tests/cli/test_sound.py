"""Sound files, held against the tones that they were made from."""

import ctypes
import struct

import numpy as np
import pytest
from onnx import helper

from harness.command import (
    capped_failure,
    echo_model,
    failure,
    first_output,
    save_model,
    ulna_json,
    with_metadata,
)

WAV, WAV_24, WAV_FLOAT, FLAC, VORBIS, OPUS = (
    0x10002,
    0x130003,
    0x10006,
    0x170002,
    0x200060,
    0x200064,
)


def tone(rate, seconds=0.5):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)


def saved(folder, samples, rate=16000, format=WAV):
    """Written by libsndfile. `samples` is [frames] or [frames, channels]."""
    samples = np.ascontiguousarray(samples, np.float32).reshape(len(samples), -1)
    library = ctypes.CDLL("libsndfile.so.1")
    library.sf_open.restype = ctypes.c_void_p
    info = ctypes.create_string_buffer(
        struct.pack("q6i", 0, rate, samples.shape[1], format, 0, 0, 0)
    )
    stream = ctypes.c_void_p(library.sf_open(bytes(folder / "sound"), 0x20, info))
    library.sf_writef_float(
        stream, ctypes.c_void_p(samples.ctypes.data), ctypes.c_int64(len(samples))
    )
    assert library.sf_close(stream) == 0
    return folder / "sound"


@pytest.mark.parametrize(
    ("format", "rate", "gains", "tolerance"),
    [
        (WAV, 44100, [1.5, 0.5], 1e-3),
        (WAV_24, 8000, [1], 1e-3),
        (WAV_FLOAT, 96000, [1, 1, 1, 0, 3, 0], 1e-3),
        (FLAC, 22050, [1, 1], 1e-3),
        (VORBIS, 44100, [1, 1], 0.03),
        (OPUS, 48000, [1], 0.03),
    ],
)
def test_any_rate_and_channels_become_the_models(tmp_path, format, rate, gains, tolerance):
    path = saved(tmp_path, np.outer(tone(rate), gains), rate, format)
    found, _ = first_output(tmp_path, echo_model(tmp_path, "float32", ["batch", "n"]), "-i", path)
    assert found.shape == (1, 8000)
    np.testing.assert_allclose(found[0, 400:-400], tone(16000)[400:-400], atol=tolerance)


def test_the_rate_is_the_flags_or_else_the_models(tmp_path):
    model = with_metadata(echo_model(tmp_path, "float32", ["n"]), **{"input.x.sample_rate": 8000})
    words = model, "-i", saved(tmp_path, tone(16000))
    assert first_output(tmp_path, *words)[0].shape == (4000,)
    assert first_output(tmp_path, *words, "--sample-rate", 22050)[0].shape == (11025,)


STEREO = np.float32([[1, -1], [2, -2], [3, -3]]) / 4


@pytest.mark.parametrize(
    ("dtype", "shape", "said", "wanted"),
    [
        ("float32", [1, 2, "n"], {}, STEREO.T[None]),
        ("float32", [4, 2], {}, [*STEREO, [0, 0]]),
        ("int16", [1, 6], {"input.x.channels": 2}, STEREO.reshape(1, 6) * 32768),
    ],
)
def test_layouts_and_padding(tmp_path, dtype, shape, said, wanted):
    model = with_metadata(echo_model(tmp_path, dtype, shape), **said)
    found, _ = first_output(tmp_path, model, "-i", saved(tmp_path, STEREO, format=WAV_FLOAT))
    np.testing.assert_array_equal(found, wanted)


def test_long_sound_is_taken_in_windows_that_count_for_their_length(tmp_path):
    nodes = [helper.make_node("MatMul", ["x", "first"], ["y"])]
    first = np.zeros((4000, 2), np.float32)
    first[0] = 1, -1
    ports = {"x": ("float32", [1, 4000])}, {"y": ("float32", [1, 2])}
    model = save_model(tmp_path / "m.onnx", nodes, *ports, {"first": first})
    with_metadata(model, labels=["up", "down"])
    path = saved(tmp_path, np.repeat([0.5, 0.5, -1], [4000, 4000, 2000]), format=WAV_FLOAT)
    (output,) = ulna_json("run", model, "-i", path, "-o", tmp_path)["outputs"]
    timeline = [(each["start"], each["end"], each["label"]) for each in output["windows"]]
    assert timeline == [(0, 0.25, "up"), (0.25, 0.5, "up"), (0.5, 0.625, "down")]
    assert output["top"][0] == {"index": 0, "label": "up", "score": pytest.approx(0.2)}
    assert np.load(tmp_path / "0.npy").tolist() == [[[0.5, -0.5]], [[0.5, -0.5]], [[-1, 1]]]


def test_an_input_of_features_refuses_sound(tmp_path):
    model = echo_model(tmp_path, "float32", [1, 49, 10, 1])
    assert "not a waveform" in failure("run", model, "-i", saved(tmp_path, tone(16000)))


@pytest.mark.parametrize(("shape", "warns"), [(["batch", 490], True), ([1, "length"], False)])
def test_an_input_too_short_for_a_waveform_gets_a_warning(tmp_path, shape, warns):
    model = echo_model(tmp_path, "float32", shape)
    _, messages = first_output(tmp_path, model, "-i", saved(tmp_path, tone(16000, 0.05)))
    assert ("short for a waveform" in messages) == warns


def test_a_wav_that_was_written_to_a_pipe_has_no_sizes(tmp_path):
    path = saved(tmp_path, tone(16000))
    raw = path.read_bytes()
    path.write_bytes(raw[:4] + b"\xff" * 4 + raw[8:40] + b"\xff" * 4 + raw[44:])
    found, _ = first_output(tmp_path, echo_model(tmp_path, "float32", ["n"]), "-i", path)
    np.testing.assert_allclose(found, tone(16000), atol=1e-4)


def spoiled(raw):
    middle = len(raw) * 3 // 4
    return raw[:middle] + bytes(40) + raw[middle + 40 :]


@pytest.mark.parametrize(
    ("format", "damage", "message"),
    [
        (WAV, lambda raw: raw[:-100], "cut off"),
        (WAV, lambda raw: raw[:30], "damaged"),
        (WAV, lambda raw: raw[:24] + struct.pack("<I", 1) + raw[28:], "rate of 1 Hz"),
        (WAV_FLOAT, lambda raw: raw[:-4] + struct.pack("<f", np.nan), "NaN"),
        (FLAC, lambda raw: raw[:-100], "cut off"),
        (FLAC, spoiled, "damaged"),
        (FLAC, lambda raw: raw[:22] + b"\xff" * 4 + raw[26:], "max_sound_samples"),
        (VORBIS, lambda raw: raw[:-100], "cut off"),
        (VORBIS, spoiled, "damaged"),
    ],
)
def test_damaged_sound_is_refused(tmp_path, format, damage, message):
    path = saved(tmp_path, np.random.default_rng(0).uniform(-1, 1, 48000), format=format)
    path.write_bytes(damage(path.read_bytes()))
    assert message in capped_failure("run", echo_model(tmp_path, "float32", ["n"]), "-i", path)


def test_sound_that_resampling_would_blow_up_is_refused(tmp_path):
    path = saved(tmp_path, np.zeros(700_000), rate=100)
    model = echo_model(tmp_path, "float32", ["n"])
    assert "max_sound_samples" in capped_failure("run", model, "-i", path)
