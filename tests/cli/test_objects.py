"""Detectors: each kind is given outputs whose boxes in the picture are worked out by hand."""

import json
import zipfile

import numpy as np
import pytest
from flatbuffers import flexbuffers
from formats.tflite.writer import Graph, table
from PIL import Image

from harness import data
from harness import metadata as m
from harness.command import (
    constant_model,
    echo_model,
    failure,
    first_output,
    ulna,
    ulna_json,
    with_metadata,
)

NAMES = {0: "cat", 1: "dog", 2: "hen"}
ULTRALYTICS = {"names": NAMES, "stride": 32, "task": "detect"}


@pytest.fixture
def photo(tmp_path):
    """200x100 once it is upright. Letterboxed to 64x64 it lies in rows 16 to 48, at 0.32 times."""
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (100, 200), "white").save(tmp_path / "photo.png", exif=exif)
    return tmp_path / "photo.png"


def found(model, photo, *words):
    result = ulna_json("run", model, "-i", photo, *words)
    assert not any("top" in output for output in result["outputs"])
    return [(d["label"], round(d["score"], 3), d["box"]) for d in result["detections"]]


def tflite(folder, outputs, described=None, files=None, custom=None, method=zipfile.ZIP_STORED):
    g = Graph()
    x = g.input(np.zeros((1, 64, 64, 3), np.float32))
    g.output(
        *(outputs(g, x) if callable(outputs) else [g.constant(np.float32(a)) for a in outputs])
    )
    if described:
        buffer = g.buffer(m.described([], described, custom))
        g.model.metadata = [table("Metadata", name="TFLITE_METADATA", buffer=buffer)]
    (folder / "m.tflite").write_bytes(m.with_files(g.bytes(), files or {}, method))
    return folder / "m.tflite"


# ---- Ultralytics

# A centre, a size and three scores: a dog, its double, a cat in the same place, and a faint hen.
ROWS = np.float32(
    [
        [32, 32, 32, 16, 0, 0.9, 0.1],
        [33, 32, 32, 16, 0, 0.8, 0],
        [32, 32, 32, 16, 0.5, 0, 0],
        [8, 20, 8, 8, 0, 0, 0.2],
    ]
)
FINAL = np.float32([[16, 24, 48, 40, 0.9, 1], [16, 24, 48, 40, 0.5, 0], [0, 0, 0, 0, 0, 0]])
WANTED = [("dog", 0.9, [50, 25, 150, 75]), ("cat", 0.5, [50, 25, 150, 75])]


def padded(rows, count):
    return np.pad(rows, ((0, count - len(rows)), (0, 0)))


def v5(rows):
    return np.column_stack([rows[:, :4], np.full(len(rows), 0.9, "f4"), rows[:, 4:] / 0.9])


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        (padded(ROWS, 84).T, ULTRALYTICS),
        (ROWS.T, {"names": NAMES}),
        (v5(ROWS), {"names": list(NAMES.values()), "stride": 32}),
        (FINAL, {**ULTRALYTICS, "end2end": True}),
        (FINAL, ULTRALYTICS),
        (padded(FINAL, 7), {**ULTRALYTICS, "args": {"agnostic_nms": False, "nms": True}}),
        (np.pad(ROWS, ((0, 0), (0, 51)), constant_values=9).T, {**ULTRALYTICS, "task": "pose"}),
    ],
    ids=["v8", "names alone", "v5", "end to end", "v10", "with nms", "pose"],
)
def test_ultralytics_exports(tmp_path, photo, rows, said):
    assert found(constant_model(tmp_path, {"output0": rows[None]}, **said), photo) == WANTED


@pytest.mark.parametrize("rows", [padded(ROWS, 84).T, padded(v5(ROWS), 252)], ids=["v8", "v5"])
def test_yolo_without_metadata_is_known_by_its_anchors(tmp_path, photo, rows):
    (tmp_path / "labels").write_text("cat\ndog\nhen\n")
    model = constant_model(tmp_path, {"y": rows[None]})
    assert found(model, photo, "--labels", tmp_path / "labels") == WANTED
    model = constant_model(tmp_path, {"y": rows[None] * 9})
    assert "detections" not in ulna_json("run", model, "-i", photo)


@pytest.mark.parametrize(("name", "write"), [("metadata.json", json.dumps), ("temp_meta.txt", str)])
def test_ultralytics_tflite_gives_fractions(tmp_path, photo, name, write):
    rows = ROWS / [64, 64, 64, 64, 1, 1, 1]
    files = {name: write({**ULTRALYTICS, "end2end": False, "args": {"data": None}})}
    described = [m.port("output", files=[("temp_meta.txt", m.AXIS_LABELS)])]
    model = tflite(tmp_path, [rows.T[None]], described, files, method=zipfile.ZIP_DEFLATED)
    assert found(model, photo) == WANTED
    ulna("compile", model, "-o", tmp_path / "m.ulna")
    assert found(tmp_path / "m.ulna", photo) == WANTED


def test_rt_detr_is_stretched_and_gives_centres(tmp_path, photo):
    rows = np.float32([[[0.5, 0.5, 0.5, 0.5, 0.9, 1]]])
    model = constant_model(tmp_path, {"y": rows}, **ULTRALYTICS, head="RTDETRDecoder")
    assert found(model, photo) == WANTED[:1]


def test_flags_choose_among_the_objects(tmp_path, photo):
    model = constant_model(tmp_path, {"y": ROWS.T[None]}, **ULTRALYTICS)
    assert found(model, photo, "--top", 1) == WANTED[:1]
    assert found(model, photo, "--threshold", 0.1)[2] == ("hen", 0.2, [12.5, 0, 37.5, 25])
    assert "No objects" in ulna("run", model, "-i", photo, "--threshold", 1).stdout


@pytest.mark.parametrize(("task", "margin"), [("detect", 114), ("classify", 255)])
def test_pictures_are_prepared_as_ultralytics_does(tmp_path, photo, task, margin):
    model = echo_model(tmp_path, "float32", [1, 3, "h", "w"])
    with_metadata(model, **{**ULTRALYTICS, "task": task}, imgsz=[64, 64])
    wanted = np.full((1, 3, 64, 64), margin / 255)
    wanted[:, :, 16:48] = 1
    np.testing.assert_allclose(first_output(tmp_path, model, "-i", photo)[0], wanted, atol=1e-6)


# ---- TFLite


def postprocessed(order):
    def build(g, x):
        anchors = g.constant(np.float32([[0.5, 0.5, 0.5, 0.5], [0.1, 0.2, 0.2, 0.4]]))
        scores = g.constant(np.float32([[[0, 0, 0.9, 0], [0, 0.6, 0, 0]]]))
        options = {"num_classes": 3, "max_detections": 4, "nms_iou_threshold": 0.5}
        options |= {"nms_score_threshold": 0.1, **{f"{k}_scale": 1.0 for k in "yxhw"}}
        ones = g.op("SLICE", x, g.ints([0] * 4), g.ints([1, 2, 4, 1]))
        inputs = g.op("LOG", g.op("RESHAPE", ones, g.ints([1, 2, 4]))), scores, anchors
        made = g.op(
            "TFLite_Detection_PostProcess",
            *inputs,
            out=["float32"] * 4,
            custom=flexbuffers.Dumps(options),
        )
        return [made[i] for i in order]

    return build


@pytest.mark.parametrize(
    ("order", "labels"),
    [
        ((0, 1, 2, 3), "cat\ndog\nhen\n"),
        ((2, 0, 3, 1), "???\ncat\ndog\nhen\n"),
        ((1, 2, 0), "1 cat\n2 dog\n3 hen\n"),
    ],
)
def test_post_processing_in_any_order_and_with_any_offset(tmp_path, photo, order, labels):
    (tmp_path / "labels").write_text(labels)
    wanted = [WANTED[0], ("cat", 0.6, [0, 0, 80, 20])]
    model = tflite(tmp_path, postprocessed(order))
    assert found(model, photo, "--labels", tmp_path / "labels") == wanted


@pytest.mark.parametrize(
    ("box", "properties"),
    [
        ([0.25, 0.25, 0.75, 0.75], {1: np.uint8(1)}),
        ([32, 16, 16, 32], {0: np.uint32([1, 2, 3, 0]), 1: np.uint8(2), 2: np.uint8(1)}),
        ([0.5, 0.5, 0.5, 0.5], {1: np.uint8(3)}),
    ],
)
def test_lists_that_the_metadata_describes(tmp_path, photo, box, properties):
    described = [
        m.port("score", units=[m.union(3, {0: 0.3})]),
        m.port("location", m.union(m.BOXES, properties)),
        m.port("number of detections"),
        m.port("category", files=[("labels.txt", m.VALUE_LABELS)]),
    ]
    outputs = [[[0.4, 0.2, 0.9]], [[box] * 3], [2], [[1, 0, 0]]]
    model = tflite(tmp_path, outputs, described, {"labels.txt": "cat\ndog\n"})
    assert found(model, photo) == [("dog", 0.4, [50, 25, 150, 75])]


def test_mediapipes_anchors(tmp_path, photo):
    anchors = [{0: 0.25, 1: 0.5, 2: 0.25, 3: 0.5}] * 2
    decoding = {0: 2, 1: 2, 2: 4, 6: 10.0, 7: 10.0, 8: 5.0, 9: 5.0}
    options = m.flat({1: {0: {0: anchors}}, 2: {**decoding, 10: np.uint8(1), 11: np.uint8(1)}})
    described = [m.port("location"), m.port("score", files=[("l", m.AXIS_LABELS)])]
    outputs = [[[[0, 10, 0, 5 * np.log(2)]] * 2], [[[-9, np.log(9)], [0, -9]]]]
    model = tflite(tmp_path, outputs, described, {"l": "cat\ndog"}, {"DETECTOR_METADATA": options})
    assert found(model, photo) == WANTED[:1]
    custom = {"DETECTOR_METADATA": options[:60]}
    model = tflite(tmp_path, outputs, described, custom=custom)
    assert "detections" not in ulna_json("run", model, "-i", photo)


@pytest.mark.parametrize("labels", ["coco_labels_90.txt", "coco_labels_80.txt"])
def test_a_published_detector_finds_a_person_and_a_tie(labels):
    model, picture = data.model("ssd_mobilenet_v1_coco_uint8.tflite"), "grace_hopper.bmp"
    person, tie = found(model, data.sample(picture), "--labels", data.sample(labels))
    assert (person[0], tie[0]) == ("person", "tie")
    np.testing.assert_allclose(tie[2], [225, 425, 290, 540], atol=15)


# ---- Drawing


def test_boxes_and_captions_are_drawn_on_the_upright_picture(tmp_path, photo):
    names = {1: "d\x1b[2Jog é" * 20}
    model = constant_model(tmp_path, {"y": FINAL[None, :1]}, **{**ULTRALYTICS, "names": names})
    result = ulna("run", model, "-i", photo, "--draw", tmp_path / "out.png")
    assert "d\\x1b[2Jog é" in result.stdout
    drawn = np.asarray(Image.open(tmp_path / "out.png"))
    is_marked = (drawn != 255).any(axis=2)
    assert is_marked.shape == (100, 200)
    assert np.flatnonzero(is_marked[50]).tolist() == [50, 51, 148, 149]
    assert np.flatnonzero(is_marked[25:, 100]).tolist() == [0, 1, 48, 49]
    assert (drawn[13:25] == 0).all(axis=2).any(), "no text above the box"


def test_drawing_spares_its_picture_and_needs_something_to_draw(tmp_path, photo):
    model = constant_model(tmp_path, {"y": np.ones((1, 85, 4, 4), "f4")})
    assert "an input itself" in failure("run", model, "-i", photo, "--draw", photo, code=2)
    result = ulna("run", model, "-i", photo, "--draw", tmp_path / "out.png", code=2)
    assert "nothing to draw" in result.stderr and not (tmp_path / "out.png").exists()


CELLS = np.zeros((1, 32, 32), np.int64)
CELLS[:, :, 24:] = 2
ONE_HOT = np.eye(4, dtype="f4")[CELLS]


@pytest.mark.parametrize(
    ("values", "index"),
    [(CELLS, 2), (ONE_HOT, 2), (ONE_HOT.transpose(0, 3, 1, 2), 2), (ONE_HOT[..., 2:3], 0)],
)
def test_masks_of_each_layout(tmp_path, photo, values, index):
    words = "run", constant_model(tmp_path, {"y": values}), "-i", photo
    segments = ulna_json(*words, "--draw", tmp_path / "out.png")["outputs"][0]["segments"]
    assert segments[-1] == {"index": index, "label": None, "share": 0.25}
    is_marked = (np.asarray(Image.open(tmp_path / "out.png")) != 255).any(axis=2)
    assert is_marked[20:, 150:].all() and not is_marked[20:, :150].any()
