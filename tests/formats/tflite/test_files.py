"""What surrounds the operators: codes, signatures, shapes, and files that cannot be run."""

import contextlib
import re
from pathlib import Path

import numpy as np
import pytest
from formats.tflite.drawing import Drawing
from formats.tflite.litert import check
from formats.tflite.writer import RELU, SAME, VALID, Encoding, Graph, table

import ulna
from harness.engine import Model, UlnaError

ROW = np.array([[1, -2, 3]], np.float32)
UNIT_STRIDES = {"stride_h": 1, "stride_w": 1}


def refusal(source, **options):
    with pytest.raises(UlnaError) as caught:
        Model(source, **options)
    return caught.value


def test_every_mapped_operator_has_a_case():
    here = Path(__file__).parent
    sources = "".join(p.read_text() for p in (here / "../../../src/formats/tflite").glob("*.c"))
    tests = "".join(p.read_text() for p in here.glob("test_*.py"))
    mapped = set(re.findall(r'\{"(\w+)", map_', sources))
    assert len([name for name in mapped if name.isupper()]) >= 130
    assert [name for name in sorted(mapped) if f'"{name}"' not in tests] == []


def test_old_and_new_operator_codes():
    g = Graph()
    g.output(g.op("GELU", g.op("MUL", g.input(ROW), g.constant(ROW))))
    g.model.operatorCodes[0].builtinCode = 0  # as before TensorFlow 2.4
    check(g)


def test_an_old_file_gives_sizes_as_options():
    g = Graph()
    g.output(g.op("RESHAPE", g.input(ROW[:, :1]), new_shape=[0]))
    check(g, expected=[np.array(1, np.float32)])


# ---- Signatures and metadata


def two_signatures():
    g = Graph()
    a, b = g.input(ROW), g.input(ROW)
    difference, product = g.op("SUB", a, b), g.op("MUL", a, b)
    g.output(product, difference, product)
    outputs = {"difference": difference, "product": product, "repeat": product}
    g.signature("combine", {"right": b, "left": a}, outputs)
    other = Graph(g)
    x = other.input(ROW)
    y = other.op("NEG", x)
    other.output(y)
    other.signature("negate", {"x": x}, {"y": y})
    return g


def test_ports_have_the_signatures_names_and_the_files_order():
    model = Model(two_signatures().bytes())
    assert [port.name for port in model.inputs] == ["left", "right"]
    assert [port.name for port in model.outputs] == ["product", "difference", "repeat"]
    found = model.run({"right": ROW, "left": 3 * ROW})
    np.testing.assert_array_equal(found, [3 * ROW**2, 2 * ROW, 3 * ROW**2])


def test_a_signature_is_chosen_by_name():
    data = two_signatures().bytes()
    np.testing.assert_array_equal(Model(data, signature="negate").run({"x": ROW}), [-ROW])
    assert "the file has 'combine', 'negate'" in refusal(data, signature="other").message


def test_metadata_is_kept():
    g = Graph()
    g.output(g.input(ROW), g.constant(ROW + 1))
    g.model.metadata = [table("Metadata", name="labels", buffer=g.buffer(b"cat\0dog"))]
    assert Model(g.bytes()).metadata == {"labels": b"cat\0dog"}
    check(g)


# ---- Shapes


def picture_network(signature):
    g = Drawing()
    x = g.data([1, 8, 8, 4])
    x.table.shapeSignature = signature
    bias = g.data([4], constant=True)
    w = g.data([4, 3, 3, 2], constant=True)
    y = g.op("CONV_2D", x, w, bias, padding=SAME, stride_h=2, stride_w=2)
    w = g.data([1, 3, 3, 4], constant=True)
    y = g.op("DEPTHWISE_CONV_2D", y, w, bias, fused_activation_function=RELU, **UNIT_STRIDES)
    size = g.op("SLICE", g.op("SHAPE", x, out="int32", out_type=2), g.ints([1]), g.ints([2]))
    y = g.op("ADD", g.op("RESIZE_BILINEAR", y, size), x)
    rows = g.op("FULLY_CONNECTED", y, g.data([3, 4], constant=True), None)
    g.output(y, rows, g.op("MEAN", y, g.ints([1, 2])))
    return g


def test_sizes_change_between_runs():
    g = picture_network([-1, -1, -1, 4])
    a, b = g.feeds, [g.values([2, 13, 6, 4], g.encoding())]
    check(g, [a, b, a])
    model = Model(g.bytes())
    (port,) = model.inputs
    assert (port.shape, port.typical_shape) == ((-1, -1, -1, 4), (1, 8, 8, 4))
    for inputs in (a, b, a):
        for found, fresh in zip(model.run(inputs), Model(g.bytes()).run(inputs), strict=True):
            np.testing.assert_array_equal(found, fresh)


def test_a_fixed_input_can_be_given_another_shape():
    g = picture_network(None)
    inputs = [g.values([2, 13, 6, 4], g.encoding())]
    resized = Model(g.bytes(), shapes={"t0_0": (2, 13, 6, 4)})
    check(picture_network([-1, -1, -1, 4]), [inputs], expected=resized.run(inputs))


def test_the_layer_that_fixes_a_size_is_named():
    g = Graph()
    y = g.op("RESHAPE", g.input(ROW, shape_signature=[1, -1]), g.ints([3]))
    y.table.name = "flatten"
    g.output(y)
    with pytest.raises(UlnaError, match="flatten"):
        Model(g.bytes()).run([np.ones((1, 6), np.float32)])


def test_a_convolution_without_a_bias():
    g = Drawing()
    g.output(
        g.op("CONV_2D", g.data([1, 2, 2, 3]), g.constant(ROW[None, None]), None, **UNIT_STRIDES)
    )
    check(g, expected=[g.feeds[0] @ ROW.T])


def test_a_depthwise_multiplier_of_32():
    g = Drawing()
    w, bias = g.data([1, 3, 3, 32], constant=True), g.data([32], constant=True)
    g.output(g.op("DEPTHWISE_CONV_2D", g.data([1, 9, 9, 1]), w, bias, **UNIT_STRIDES))
    check(g)


def test_a_transposed_convolution_obeys_its_output_shape():
    g = Drawing()
    operands = g.ints([1, 8, 8, 2]), g.data([2, 3, 3, 1], constant=True), g.data([1, 3, 3, 1])
    g.output(
        g.op("TRANSPOSE_CONV", *operands, out="float32", padding=VALID, stride_h=2, stride_w=2)
    )
    check(g)


def test_empty_tensors_flow():
    g = Graph()
    x = g.input(ROW)
    found = g.op("WHERE", g.op("GREATER", x, g.constant(np.float32(2)), out="bool"), out="int64")
    picked = g.op("GATHER_ND", x, found)
    g.output(picked, g.op("SUM", picked, g.ints([0])))
    check(g, [[ROW], [ROW - 5], [ROW + 5]])


# ---- What is refused


def test_all_that_cannot_run_is_listed_at_once():
    g = Graph()
    x = g.op("FlexErf", g.input(ROW))
    x = g.op("ADD", g.op("STABLEHLO_CBRT", x), x, fused_activation_function=6)
    words = g.tensor("string", [1], name="words")
    g.table.inputs.append(words.index)
    g.output(g.op("TANH", x), g.op("EQUAL", words, words, out="bool"), g.op("NEG", x))
    g.model.operatorCodes[-1].builtinCode = 999
    g.op("FlexAssert", x, out=[])
    error = refusal(g.bytes())
    assert error.status == "UNSUPPORTED"
    names = "FlexErf", "STABLEHLO_CBRT", "fused activation 6", "holds strings", "BUILTIN_999"
    assert [name for name in (*names, "FlexAssert") if name not in error.message] == []


def test_a_custom_operator_is_not_taken_for_a_built_in_one():
    g = Graph()
    g.output(g.op("custom", g.input(ROW)))
    g.model.operatorCodes[0].customCode = "TANH"
    assert refusal(g.bytes()).status == "UNSUPPORTED"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"\x1c\0\0\0TF", "cut off"),
        (b"\x1c\0\0\0TFL3", "cut off"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "Git LFS"),
        (b"\xef\xbb\xbf\r\n\n<!DOCTYPE html>\n<html>", "web page"),
        (b"PK\3\4" + bytes(30), "zip"),
        (b"\xff\xd8\xff\xe0" + bytes(30), "not a TFLite, ONNX or Arm NN model"),
    ],
)
def test_a_file_that_is_no_model_is_explained(tmp_path, content, words):
    path = tmp_path / "mod\u00e8le.tflite"
    path.write_bytes(content)
    message = refusal(path).message
    assert words in message.replace(str(path), "")
    assert path.name in message


def test_a_missing_file_is_named(tmp_path):
    error = refusal(tmp_path / "absent.tflite")
    assert (error.status, "absent.tflite" in error.message) == ("IO_ERROR", True)


def test_a_constant_that_is_too_short_is_named():
    g = Graph()
    w = g.constant(ROW, name="weights")
    w.table.shape = [1, 4]
    g.output(g.op("NEG", w))
    assert "'weights' is float32 [1,4], but has only 12 bytes" in refusal(g.bytes()).message


def varied_model():
    g = picture_network([-1, -1, -1, 4])
    body, x = Graph(g), g.data([2, 3], like=Encoding("int8", 0.1, 3))
    body.output(body.op("SOFTMAX", body.input(g.feeds[1], x), out=Encoding("int8", 1 / 256, -128)))
    g.output(g.op("IF", g.input([True]), x, out=x, then_subgraph_index=1, else_subgraph_index=1))
    g.signature("main", {"x": x}, {})
    return g


def test_a_file_cut_off_anywhere_says_so():
    data = varied_model().bytes()
    Model(data)
    unread = 32  # the file ends with padding and a table that only the cut can reach
    for size in range(8, len(data) - unread, 3):
        assert "cut off" in refusal(data[:size]).message


def test_a_damaged_file_loads_or_gives_an_error():
    data, rng, loaded = varied_model().bytes(), np.random.default_rng(1), 0
    for _ in range(1500):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.integers(8, len(data), 2)] = rng.choice([0, 1, 2, 4, 8, 127, 128, 255], 2)
        with contextlib.suppress(UlnaError):
            loaded += bool(Model(damaged.tobytes()))
    assert 0 < loaded < 1500


@pytest.mark.parametrize("parts", [0, 1, 2], ids=["nothing", "an input", "an operator"])
def test_a_graph_with_no_outputs(parts, tmp_path):
    g = Graph()
    x = g.input(np.float32([1, 2])) if parts else None
    if parts > 1:
        g.op("ABS", x)
    check(g)
    ulna.load(g.bytes()).save(tmp_path / "saved.ulna")
    assert Model(tmp_path / "saved.ulna").run(g.feeds) == []
