"""Non-maximum suppression and the detector's custom operator against LiteRT."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from formats.tflite.litert import LiteRT, assert_agrees, check
from formats.tflite.writer import Encoding, Graph, parse, serialize
from PIL import Image

from harness import data
from harness.engine import Model, UlnaError

OPTIONS = {
    "num_classes": 4,
    "max_detections": 6,
    "max_classes_per_detection": 1,
    "nms_score_threshold": 0.3,
    "nms_iou_threshold": 0.4,
    **{"y_scale": 10.0, "x_scale": 9, "h_scale": 5.0, "w_scale": 4.0},
}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", ["NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"])
def test_non_max_suppression(name, seed):
    rng, graph = np.random.default_rng(seed), Graph()
    count, is_soft = rng.integers(1, 60), name.endswith("5")
    parameter = graph.input if seed % 2 else graph.constant
    inputs = [graph.input(rng.random(shape, np.float32)) for shape in ((count, 4), count)]
    inputs.append(parameter(np.int32(rng.integers(1, 40))))
    values = rng.uniform(0.1, 0.9), rng.uniform(0, 0.5), seed % 3 * 0.2
    inputs += [parameter(np.float32(value)) for value in values[: 2 + is_soft]]
    graph.output(*graph.op(name, *inputs, out=["int32", *["float32"] * is_soft, "int32"]))
    check(graph)


def detector(rng, options, columns=5, quantized=False):
    graph, count = Graph(), 50
    shapes = (1, count, rng.integers(4, 7)), (1, count, columns), (count, 4)
    arrays = [rng.random(shape, np.float32) for shape in shapes]
    encodings = [None] * 3
    if quantized:
        arrays = [(array * 256).astype(np.uint8) for array in arrays]
        encodings = [Encoding("uint8", 0.02, 128), *[Encoding("uint8", 1 / 256)] * 2]
    inputs = [graph.input(*pair) for pair in zip(arrays, encodings, strict=True)]
    out = ["float32"] * 4
    graph.output(*graph.op("TFLite_Detection_PostProcess", *inputs, out=out, custom=options))
    return graph


@pytest.mark.parametrize("seed", range(24))
def test_detection_postprocess(seed):
    rng = np.random.default_rng(seed)
    options = {**OPTIONS, "use_regular_nms": bool(seed % 2), "detections_per_class": 1 + seed % 5}
    options["max_classes_per_detection"] = 1 if seed % 2 or seed % 4 == 2 else 3
    check(detector(rng, flexbuffers.Dumps(options), 4 + seed // 12, quantized=seed % 4 > 1))


@pytest.mark.parametrize("regular", [False, True])
def test_an_image_with_no_objects_gives_zeros(regular):
    options = {**OPTIONS, "nms_score_threshold": 2.0, "use_regular_nms": regular}
    graph = detector(np.random.default_rng(0), flexbuffers.Dumps(options))
    shapes = (1, 6, 4), (1, 6), (1, 6), (1,)
    check(graph, expected=[np.zeros(shape, np.float32) for shape in shapes])


@pytest.mark.parametrize("width", [4, 8])
def test_options_may_be_indirect_null_or_of_other_kinds(width):
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.String("comment", "x" * 300)
        builder.Null("detections_per_class")
        for key, value in OPTIONS.items():
            builder.Key(key)
            add = builder.IndirectFloat if isinstance(value, float) else builder.IndirectInt
            add(value, width)
    check(detector(np.random.default_rng(0), builder.Finish()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({**OPTIONS, "num_classes": None}, "'num_classes' is missing"),
        ({**OPTIONS, "max_detections": -1}, "'max_detections' is -1"),
        ({**OPTIONS, "x_scale": "ten"}, "not a FlexBuffer map of numbers"),
        ({**OPTIONS, "num_classes": 2}, "5 scores, for 2 classes"),
        ([1, 2, 3], "not a FlexBuffer map"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(UlnaError, match=message):
        Model(detector(np.random.default_rng(0), flexbuffers.Dumps(options)).bytes())


def test_options_that_lost_their_start_are_refused():
    whole = flexbuffers.Dumps(OPTIONS)
    for start in range(1, len(whole), 3):
        with pytest.raises(UlnaError, match="not a FlexBuffer map"):
            Model(detector(np.random.default_rng(0), whole[start:]).bytes())


def test_ssd_chooses_what_litert_does_from_the_same_scores():
    model = data.model("ssd_mobilenet_v1_coco_uint8.tflite").read_bytes()
    picture = np.asarray(Image.open(data.sample("grace_hopper.bmp")).resize((300, 300)))[None]
    peer = LiteRT(model, keep_tensors=True)
    expected = peer.run([picture])
    tail = parse(model)
    body = tail.subgraphs[0]
    body.operators, body.inputs = body.operators[-1:], body.operators[-1].inputs[:2]
    found = Model(serialize(tail)).run([peer.tensor(index) for index in body.inputs])
    for ours, theirs in zip(found, expected, strict=True):
        assert_agrees(ours, theirs)
    assert found[2][0, 0] > 0.5
