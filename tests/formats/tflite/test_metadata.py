"""TFLITE_METADATA and the appended archive, as entries and as fields of ports."""

import json
import random
import zipfile

import numpy as np
import pytest
from formats.tflite.writer import Graph, table

import ulna
from harness import metadata as m
from harness.command import ulna as command

ROW = np.zeros((1, 3), np.float32)
LABELS = {"en.txt": "cat\r\ndog\r\nbjørn\r\n", "fr.txt": "chat\nchien\nours\n"}
DESCRIPTION = m.described(
    [
        m.port(
            "clip",
            m.union(m.AUDIO, {0: 16000, 1: 2}),
            [m.normalization([123.675, 116.28, 0], [0.5])],
        )
    ],
    [
        m.port(
            "location",
            m.union(m.BOXES, {0: np.array([1, 0, 3, 2], np.uint32), 1: np.uint8(1)}),
            [m.union(3, {0: 0.25})],
            [("en.txt", m.AXIS_LABELS), ("fr.txt", m.AXIS_LABELS)],
        )
    ],
    {"MORE": b"\0\1"},
)


def model(description=None):
    g = Graph()
    g.output(g.op("NEG", g.input(ROW)))
    if description is not None:
        g.model.metadata = [table("Metadata", name="TFLITE_METADATA", buffer=g.buffer(description))]
    return g.bytes()


def test_the_description_becomes_text():
    loaded = ulna.load(m.with_files(model(DESCRIPTION), LABELS))
    x, y = f"input.{loaded.inputs[0].name}.", f"output.{loaded.outputs[0].name}."
    assert loaded.metadata == {
        "TFLITE_METADATA": DESCRIPTION,
        "name": b"A model",
        "license": b"MIT",
        "MORE": b"\0\1",
        x + "meaning": b"clip",
        x + "content": b"audio",
        x + "sample_rate": b"16000",
        x + "channels": b"2",
        x + "mean": b"123.675,116.28,0",
        x + "std": b"0.5",
        y + "meaning": b"location",
        y + "content": b"boxes",
        y + "box_order": b"1,0,3,2",
        y + "box_type": b"boundaries",
        y + "box_units": b"ratio",
        y + "score_threshold": b"0.25",
        y + "labels": b"en.txt",
        **{f"file.{name}": text.encode() for name, text in LABELS.items()},
    }


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("made_apart", [False, True])
def test_ports_have_what_is_said_of_them(method, made_apart):
    head, start = (model(DESCRIPTION), b"") if made_apart else (b"", model(DESCRIPTION))
    loaded = ulna.load(head + m.with_files(start, LABELS, method))
    (x,), (y,) = loaded.inputs, loaded.outputs
    assert (x.mean, x.std, x.sample_rate, x.labels) == ((123.675, 116.28, 0), (0.5,), 16000, ())
    assert (y.meaning, y.labels, y.sample_rate) == ("location", ("cat", "dog", "bjørn"), None)


@pytest.mark.parametrize(("name", "write"), [("metadata.json", json.dumps), ("temp_meta.txt", str)])
def test_ultralytics_names_are_labels(name, write):
    record = write({"names": {0: "it's", 2: "c"}, "end2end": False})
    described = m.described([], [m.port("output", files=[(name, m.AXIS_LABELS)])])
    source = m.with_files(model(described), {name: record}, zipfile.ZIP_DEFLATED)
    assert ulna.load(source).outputs[0].labels == ("it's", "", "c")


def test_it_survives_compiling_and_the_cache(tmp_path):
    (tmp_path / "m.tflite").write_bytes(m.with_files(model(DESCRIPTION), LABELS))
    wanted = ulna.load(tmp_path / "m.tflite").metadata
    command("compile", tmp_path / "m.tflite", "-o", tmp_path / "m.ulna")
    assert ulna.load(tmp_path / "m.ulna").metadata == wanted
    for _ in range(2):
        assert ulna.load(tmp_path / "m.tflite", cache=tmp_path / "cache").metadata == wanted


def test_damage_does_not_stop_the_model():
    chance = random.Random(1)

    def damaged(data):
        data = bytearray(data)
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 4, 127, 255])
        return bytes(data)

    archive = m.with_files(b"", LABELS, zipfile.ZIP_DEFLATED)
    for _ in range(100):
        loaded = ulna.load(model(damaged(DESCRIPTION)) + damaged(archive))
        assert len(loaded.inputs + loaded.outputs) == 2
