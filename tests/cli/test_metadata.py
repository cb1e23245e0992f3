"""What a model says of itself is used by default, and only where it makes sense."""

import numpy as np
import pytest
from formats.tflite.writer import Encoding, Graph, table
from PIL import Image

from harness import data
from harness import metadata as m
from harness.command import constant_model, first_output, ulna, ulna_json

LABELLED = m.port("probability", files=[("labels.txt", m.AXIS_LABELS)])


@pytest.fixture
def pixel(tmp_path):
    Image.new("RGB", (1, 1), (10, 200, 90)).save(tmp_path / "pixel.png")
    return tmp_path / "pixel.png"


def echo(folder, output=LABELLED, like=None, std=(100, 200, 50), **files):
    """Its scores for the pixel are 0.1, 0.5 and 0.8."""
    g = Graph()
    g.output(g.input(np.zeros((1, 1, 1, 3), like.type if like else "f4"), like))
    image = m.port("image", m.union(m.IMAGE, {}), [m.normalization([0, 100, 50], std)])
    buffer = g.buffer(m.described([image], [output]))
    g.model.metadata = [table("Metadata", name="TFLITE_METADATA", buffer=buffer)]
    files = {"labels.txt": "\ufeffred\r\ngreen\r\nbl\x1bue\r\n", **files}
    (folder / "m.tflite").write_bytes(m.with_files(g.bytes(), files))
    return folder / "m.tflite"


def top(model, pixel, *words, output=0):
    ranked = ulna_json("run", model, "-i", pixel, *words)["outputs"][output].get("top")
    return ranked and [(each["label"], round(each["score"], 3)) for each in ranked]


def test_labels_and_scaling_need_no_flag_and_flags_override_them(tmp_path, pixel):
    model = echo(tmp_path)
    assert top(model, pixel) == [("bl\x1bue", 0.8), ("green", 0.5), ("red", 0.1)]
    assert "bl\\x1bue" in ulna("run", model, "-i", pixel).stdout
    (tmp_path / "mine").write_text("r\ng\nb\n")
    assert top(model, pixel, "--labels", tmp_path / "mine", "--std", 100)[0] == ("g", 2)


@pytest.mark.parametrize(
    ("like", "stored"),
    [(Encoding("int8", 0.01, -3), [7, 47, 77]), (Encoding("uint8", 0.01), [10, 200, 90])],
)
def test_quantised_inputs(tmp_path, pixel, like, stored):
    values, _ = first_output(tmp_path, echo(tmp_path, like=like), "-i", pixel)
    assert values.ravel().tolist() == stored


def test_scaling_that_cannot_be_right_gets_a_warning(tmp_path, pixel):
    assert "do not suit" in ulna("run", echo(tmp_path, std=[1, 0, 1]), "-i", pixel).stderr


def test_scores_are_calibrated_and_cut_at_the_threshold(tmp_path, pixel):
    units = [m.union(2, {0: np.uint8(1), 1: 0.3}), m.union(3, {0: 0.25})]
    files = [("labels.txt", m.AXIS_LABELS), ("curves", m.CALIBRATION)]
    model = echo(tmp_path, m.port("p", None, units, files), curves="1,1,0\n0.9,2,1\n1,1,0,0.9\n")
    green = round(0.9 / (1 + np.exp(-(2 * np.log(0.5) + 1))), 3)
    assert top(model, pixel) == [("green", green), ("bl\x1bue", 0.3)]


def test_inspect_shows_it(tmp_path):
    result = ulna_json("inspect", echo(tmp_path))
    (x,), (y,) = result["inputs"], result["outputs"]
    assert (x["meaning"], x["mean"], x["std"]) == ("image", [0, 100, 50], [100, 200, 50])
    assert (y["label_count"], y["first_labels"]) == (3, ["red", "green", "bl\x1bue"])


def test_own_labels_that_do_not_suit_are_not_shown(tmp_path, pixel):
    """MediaPipe's hand models name a label file on their landmarks."""
    assert top(echo(tmp_path, **{"labels.txt": "Left\nRight\n"}), pixel) is None


def test_given_labels_go_to_the_outputs_that_may_be_classes(tmp_path, pixel):
    (tmp_path / "l").write_text("a\nb\n")
    two, nine = np.float32([[0, 1]]), np.ones((1, 9), "f4")
    model = constant_model(tmp_path, {"logits": two, "embedding": nine})
    assert top(model, pixel, "--labels", tmp_path / "l") == [("b", 1), ("a", 0)]
    assert top(model, pixel, "--labels", tmp_path / "l", output=1) is None
    model = constant_model(tmp_path, {"scores": nine, "boxes": np.ones((1, 9, 4), "f4")})
    assert top(model, pixel, "--labels", tmp_path / "l") is None


def test_a_published_classifier_names_its_class_with_no_flag():
    model = data.model("mobilenet_v1_025_224_uint8.tflite")
    assert top(model, data.sample("burger.jpg"))[0][0] == "cheeseburger"
