""".npz archives, ONNX's tensors, raw bytes and text, as NumPy and ONNX write them."""

import io
import struct

import numpy as np
import onnx
import pytest
from formats.tflite.writer import Encoding, Graph
from onnx import helper, numpy_helper

from harness.command import capped_failure, echo_model, failure, first_output, save_model, ulna

VALUES = np.float32([[1.5, -2, 3e-3], [4, 50, -600]])


def fed(folder, name, content, dtype="float32", shape=(2, 3)):
    (folder / name).write_bytes(content)
    return first_output(folder, echo_model(folder, dtype, shape), "-i", folder / name)[0]


def npz(*arrays, **named):
    stream = io.BytesIO()
    np.savez_compressed(stream, *arrays, **named)
    return stream.getvalue()


def tensor(values):
    return numpy_helper.from_array(values, "x").SerializeToString()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.npz", npz(anything=VALUES.astype("f8"))),
        ("unnamed", npz(y=VALUES + 1, x=VALUES)),
        ("input_0.pb", tensor(VALUES)),
        ("unnamed", tensor(VALUES)),
        ("a.raw", VALUES.tobytes()),
        ("unnamed", VALUES.tobytes()),
        ("a.txt", b"1.5 -2 3e-3 4 50 -600"),
        ("a.csv", b'\xef\xbb\xbf# a, b, c\r\n1.5,-2,"0.003",\r\n\r\n4,+50,-600,\r\n'),
        ("a.json", b"[[1.5, -2, 0.003],\n [4, 50, -600]]\n"),
        ("output.txt", b"Identity:0: 1.5 -2 0.003 4:50\t-600 "),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_each_form_gives_the_same_input(tmp_path, name, content):
    np.testing.assert_array_equal(fed(tmp_path, name, content), VALUES, strict=True)


@pytest.mark.parametrize(
    "content", [npz(b=VALUES, a=3 * VALUES), npz(3 * VALUES, VALUES)], ids="12"
)
def test_one_archive_feeds_every_input(tmp_path, content):
    port = ("float32", [2, 3])
    nodes = [helper.make_node("Sub", ["a", "b"], ["y"])]
    model = save_model(tmp_path / "m.onnx", nodes, {"a": port, "b": port}, {"y": port})
    (tmp_path / "all.npz").write_bytes(content)
    found, _ = first_output(tmp_path, model, "-i", tmp_path / "all.npz")
    np.testing.assert_array_equal(found, 3 * VALUES - VALUES)
    (tmp_path / "all.npz").write_bytes(npz(a=VALUES))
    assert "no array 'b'" in failure("run", model, "-i", tmp_path / "all.npz")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint32", "int64"])
def test_onnx_tensors_with_typed_fields(tmp_path, dtype):
    values = np.array([1, 100, -7]).astype(dtype)
    made = helper.make_tensor("x", helper.np_dtype_to_tensor_dtype(values.dtype), [3], values)
    found = fed(tmp_path, "x.pb", made.SerializeToString(), dtype, ["n"])
    np.testing.assert_array_equal(found, values, strict=True)


def test_onnx_test_data_can_be_compared_with(tmp_path):
    (tmp_path / "input_0.pb").write_bytes(tensor(VALUES))
    model = echo_model(tmp_path, "float32", [2, 3])
    for wanted, code in ((VALUES, 0), (VALUES + 1, 1)):
        (tmp_path / "output_0.pb").write_bytes(tensor(wanted))
        ulna("compare", model, "-i", tmp_path / "input_0.pb", "--against", tmp_path, code=code)


def test_flat_files_set_one_open_size(tmp_path):
    assert fed(tmp_path, "x.bin", b"BM\0\1\2\3", "uint8", [6]).tobytes() == b"BM\0\1\2\3"
    assert fed(tmp_path, "x.raw", VALUES.tobytes(), shape=["n", 3]).shape == (2, 3)
    found = fed(tmp_path, "x", b"9007199254740993 -1", "int64", ["batch", "n"])
    assert found.tolist() == [[2**53 + 1, -1]]


@pytest.mark.parametrize(
    ("text", "stored"),
    [("0 1", [0, 1]), ("0.0 -1.0", [128, 0]), ("0.5 9", [192, 255]), ("1.0e0 2.0e2", [1, 200])],
)
def test_text_for_a_quantised_input(tmp_path, text, stored):
    g = Graph()
    g.output(g.input(np.zeros(2, np.uint8), Encoding("uint8", 1 / 128, 128)))
    (tmp_path / "m").write_bytes(g.bytes())
    (tmp_path / "x").write_text(text)
    assert first_output(tmp_path, tmp_path / "m", "-i", tmp_path / "x")[0].tolist() == stored


def claiming(size):
    raw = npz(x=VALUES)
    at = raw.rindex(b"PK\1\2") + 24
    return raw[:at] + struct.pack("<I", size) + raw[at + 4 :]


def bare(**fields):
    return onnx.TensorProto(**fields).SerializeToString()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.npz", npz(x=VALUES)[:-30], "cut off"),
        ("x.npz", npz(x=VALUES)[:70] + bytes(9) + npz(x=VALUES)[79:], "damaged"),
        ("x.npz", claiming(4_000_000_000), "max_array_bytes"),
        ("x.npz", claiming(130), "damaged"),
        ("x.npz", npz(a=VALUES, b=VALUES), "it holds a.npy, b.npy"),
        ("x.pb", tensor(VALUES)[:-1], "cut off"),
        ("x.pb", bare(dims=[2**40, 2**40], data_type=1), "max_array_bytes"),
        ("x.pb", bare(dims=[2], data_type=6, int32_data=[1, 2, 3]), "damaged"),
        ("x.pb", bare(dims=[1], data_type=8, string_data=[b"a"]), "ONNX type 8"),
        ("x.raw", bytes(7), "7 raw bytes"),
        ("x.txt", b"1 2 3", "has 3 numbers"),
        ("x.txt", b"1 2\r\n3 O\r\n", "line 2: 'O' is not a number"),
        ("x.txt", b"1 128", "'128' is not a value of int8"),
        ("x.csv", b"1,5;2,5", "write decimals with a point"),
        ("x.csv", b'1,"4,000"', "no mark for thousands"),
        ("x.csv", b"1,,2", "empty cell"),
        ("x.csv", b"1,2\n,3\n,4", "line 2: '3' follows an empty cell"),
        ("x.csv", b"1,2\n#DIV/0!,3", "'#DIV/0!' is not a number"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_damaged_and_oversized_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    model = echo_model(tmp_path, "int8", ["n", 2])
    assert message in capped_failure("run", model, "-i", tmp_path / name)
