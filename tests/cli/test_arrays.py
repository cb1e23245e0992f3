""".npy files as NumPy saves them, in and out."""

import numpy as np
import pytest
from onnx import helper

from harness import data
from harness.command import (
    echo_model,
    failure,
    first_output,
    save_array,
    save_model,
    ulna,
    ulna_json,
)

VALUES = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4) / 8 - 1


@pytest.mark.parametrize(
    ("saved", "version"),
    [
        (VALUES, (1, 0)),
        (VALUES, (2, 0)),
        (VALUES, (3, 0)),
        (VALUES.astype(">f4"), None),
        (np.asfortranarray(VALUES), None),
        (VALUES.astype("f8"), None),
        (VALUES.astype("f2"), None),
        (VALUES[0], None),
        (np.asfortranarray(VALUES[0].astype(">f8")), None),
    ],
)
def test_every_way_to_save_an_array_gives_the_same_input(tmp_path, saved, version):
    path = save_array(tmp_path / "größe=1.dat", saved, version=version)
    found, _ = first_output(tmp_path, echo_model(tmp_path, "float32", VALUES.shape), "-i", path)
    np.testing.assert_array_equal(found, VALUES, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "int64", "float16", "float64"])
@pytest.mark.parametrize("shape", [(), (3,), (2, 0)])
def test_outputs_keep_their_type_and_shape(tmp_path, dtype, shape):
    values = (np.arange(int(np.prod(shape))) + 1).astype(dtype).reshape(shape)
    path = save_array(tmp_path / "x.npy", values)
    found, _ = first_output(tmp_path, echo_model(tmp_path, dtype, shape), "-i", path)
    np.testing.assert_array_equal(found, values, strict=True)


def test_floats_are_narrowed_as_numpy_does_it(tmp_path):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float64)
    ties = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate([halves, ties, -ties * 1.0001, [65520, 1e300, -np.inf, np.nan]])
    path = save_array(tmp_path / "x.npy", values)
    found, _ = first_output(tmp_path, echo_model(tmp_path, "float16", ["n"]), "-i", path)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(found, values.astype(np.float16))


def test_integers_change_width_only_if_they_fit(tmp_path):
    model = echo_model(tmp_path, "int32", [2])
    found, _ = first_output(tmp_path, model, "-i", save_array(tmp_path / "x.npy", [-7, 2**31 - 1]))
    assert found.tolist() == [-7, 2**31 - 1]
    assert "int64" in failure("run", model, "-i", save_array(tmp_path / "x.npy", [0, 2**31]))


def test_floats_for_a_quantised_input_are_quantised(tmp_path):
    model = data.model("mlperf_anomaly_int8.tflite")
    real = np.linspace(-100, 30, 640, dtype=np.float32)[None]
    stored = np.clip(np.rint(real / np.float32(0.391015232)) + 89, -128, 127).astype(np.int8)
    expected, _ = first_output(tmp_path, model, "-i", save_array(tmp_path / "x.npy", stored))
    found, messages = first_output(tmp_path, model, "-i", save_array(tmp_path / "x.npy", real))
    np.testing.assert_array_equal(found, expected, strict=True)
    assert "quantised" in messages


@pytest.mark.parametrize(
    ("values", "given"),
    [(np.zeros((1, 4, 2, 3), "f4"), "float32[1,4,2,3]"), (VALUES.astype("i4"), "int32[1,2,3,4]")],
)
def test_a_wrong_shape_or_type_is_shown_beside_the_right_one(tmp_path, values, given):
    model = echo_model(tmp_path, "float32", VALUES.shape)
    message = failure("run", model, "-i", save_array(tmp_path / "x.npy", values))
    assert f"holds {given}, but input 'x' wants float32[1,2,3,4]" in message


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda raw: b"", "is empty"),
        (lambda raw: raw[:6], "is cut off"),
        (lambda raw: raw[:40], "is cut off"),
        (lambda raw: raw[:-1], "is cut off"),
        (lambda raw: raw + raw, "more than one array"),
        (lambda raw: raw.replace(b"<f4", b"<U1"), "type '<U1'"),
        (lambda raw: raw.replace(b"(1, 2", b"(1,-2"), "damaged"),
        (lambda raw: raw.replace(b"4), }" + b" " * 17, b"9" * 18 + b"), }"), "is cut off"),
        (lambda raw: b"PK\3\4" + raw, ".npz"),
        (lambda raw: b"1,2,3\n", "neither a .npy file nor"),
        (lambda raw: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, damage, message):
    path = save_array(tmp_path / "x.npy", VALUES)
    path.write_bytes(damage(path.read_bytes()))
    assert message in failure("run", echo_model(tmp_path, "float32", VALUES.shape), "-i", path)


def test_an_array_can_come_through_a_pipe(tmp_path):
    raw = save_array(tmp_path / "x.npy", VALUES).read_bytes()
    model = echo_model(tmp_path, "float32", VALUES.shape)
    result = ulna(
        "run",
        model,
        "-i",
        "/dev/stdin",
        input=raw.decode(errors="surrogateescape"),
        errors="surrogateescape",
    )
    assert "1.875" in result.stdout


def test_named_inputs_bind_first_and_the_rest_in_order(tmp_path):
    port = ("float32", ["n"])
    nodes = [helper.make_node("Sub", ["a=b", "c"], ["y"])]
    model = save_model(tmp_path / "m.onnx", nodes, {"a=b": port, "c": port}, {"y": port})
    five = save_array(tmp_path / "five.npy", [5.0, 5.0])
    two = save_array(tmp_path / "two.npy", [2.0, 1.0])
    for words in (["-i", five, "-i", two], ["-i", two, "-i", f"a=b={five}"]):
        assert ulna_json("run", model, *words)["outputs"][0]["first_values"] == [3, 4]


def test_values_that_are_not_finite_stay_valid_json(tmp_path):
    path = save_array(tmp_path / "x.npy", np.float32([np.nan, -np.inf, 2]))
    (output,) = ulna_json("run", echo_model(tmp_path, "float32", [3]), "-i", path)["outputs"]
    assert output["first_values"] == ["NaN", "-Infinity", 2]
    assert (output["min"], output["max"], output["nan_count"]) == ("-Infinity", 2, 1)
