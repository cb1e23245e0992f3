"""inspect, explain, bench and profile."""

import json
import subprocess

import numpy as np
import pytest
from onnx import helper

from harness import data
from harness.command import (
    DIGITS,
    PLANTED,
    chain_model,
    echo_model,
    failure,
    save_array,
    save_model,
    ulna,
    ulna_json,
)

MODEL = DIGITS / "digits.onnx"
MACS = 64 * 96 + 96 * 10
SPLIT = ["--plugin", PLANTED, "--backends", "planted,cpu,ref"]


def origin_names(layers):
    return {origin["name"] for layer in layers for origin in layer["origins"]}


def test_inspect_describes_the_file():
    found = ulna_json("inspect", MODEL)
    assert found["inputs"] == [{"name": "picture", "type": "float32", "shape": [1, 1, 8, 8]}]
    assert found["outputs"][0]["shape"] == [1, 10]
    assert found["operators"] == {"Flatten": 1, "Gemm": 2, "Relu": 1, "Softmax": 1}
    assert (found["format"], found["file_bytes"]) == ("onnx", MODEL.stat().st_size)
    assert (found["macs"], found["unsupported"]) == (MACS, [])
    assert "Every operator can run" in ulna("inspect", MODEL).stdout


def test_inspect_lists_every_operator_that_cannot_run(tmp_path):
    nodes = [
        helper.make_node("Frobnicate", ["x"], ["y"], "one", domain="vendor"),
        helper.make_node("Twiddle", ["x"], ["z"], "two", domain="vendor"),
    ]
    port = ("float32", [2])
    model = save_model(tmp_path / "m.onnx", nodes, {"x": port}, {"y": port, "z": port})
    assert origin_names(ulna_json("inspect", model)["unsupported"]) == {"one", "two"}
    for text in ulna("inspect", model).stdout, failure("bench", model):
        assert "Frobnicate" in text and "Twiddle" in text


def test_inspect_counts_a_published_models_operators():
    found = ulna_json("inspect", data.model("mobilenet_v2_224_uint8.tflite"))
    assert found["operators"] == {
        "ADD": 10,
        "AVERAGE_POOL_2D": 1,
        "CONV_2D": 36,
        "DEPTHWISE_CONV_2D": 17,
        "RESHAPE": 1,
    }
    assert (found["inputs"][0]["scale"], found["inputs"][0]["zero_point"]) == (1 / 128, 128)
    assert found["macs"] == pytest.approx(300e6, rel=0.01)  # as its paper gives


def test_explain_shows_backends_refusals_and_partitions(tmp_path):
    found = ulna_json("explain", chain_model(tmp_path), *SPLIT)
    assert [layer["backend"] == "planted" for layer in found["layers"]] == [False, True] * 3
    assert found["layers"][0]["refused"][0] == {
        "backend": "planted",
        "reason": "it only has float32 Relu",
    }
    assert (found["partitions"], found["copies"]) == (6, 0)
    assert found["arena_bytes"] > 0
    assert "it only has float32 Relu" in ulna("explain", chain_model(tmp_path), *SPLIT).stdout


def test_a_fused_layer_is_named_for_its_busiest_operator():
    layers = ulna_json("explain", data.model("mlperf_resnet8_int8.tflite"))["layers"]
    assert [x["op"] for x in layers if x["fused"] == ["conv", "add"]] == ["conv"] * 3


def test_an_exclusion_moves_one_layer(tmp_path):
    found = ulna_json("explain", chain_model(tmp_path), *SPLIT, "--exclude", "planted:faulty")
    assert origin_names(x for x in found["layers"] if x["backend"] == "planted") == {
        "first",
        "last",
    }


@pytest.mark.parametrize("words", [["explain"], ["profile", "--runs", 3]])
def test_layers_point_back_to_the_file_and_ref_is_called_out(tmp_path, words):
    model = chain_model(tmp_path)
    assert {"faulty_product", "faulty"} <= origin_names(ulna_json(*words, model)["layers"])
    text = ulna(*words, model, "--backends", "ref").stdout
    assert "MatMul #2 faulty_product" in text
    assert "100% of the time goes to layers on ref" in text


def test_bench_measures_as_many_runs_as_asked():
    found = ulna_json("bench", MODEL, "--runs", 7, "--threads", 2)
    assert (found["runs"], found["macs"]) == (7, MACS)
    assert 0 < found["min_ms"] <= found["median_ms"] <= found["p99_ms"]
    assert min(found["load_ms"], found["first_run_ms"], found["arena_bytes"]) > 0
    assert found["peak_rss_bytes"] > MODEL.stat().st_size
    assert "median" in ulna("bench", MODEL, "--seconds", 0.01).stdout


def test_shape_fixes_an_open_dimension(tmp_path):
    model = echo_model(tmp_path, "float32", ["batch", 3])
    assert "taken as [1,3]" in ulna("bench", model, "--runs", 1).stderr
    assert ulna("bench", model, "--runs", 1, "--shape", "x=5x3").stderr == ""


def test_multiply_adds_are_counted_at_the_size_given(tmp_path):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    port, weights = ("float32", ["batch", 4]), {"w": np.ones((4, 4), np.float32)}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": port}, {"y": port}, weights)
    rows = save_array(tmp_path / "x.npy", np.ones((5, 4), np.float32))
    assert ulna_json("bench", model, "-i", rows, "--runs", 1)["macs"] == 5 * 4 * 4
    assert ulna_json("inspect", model, "--shape", "x=3x4")["macs"] == 3 * 4 * 4
    assert ulna_json("inspect", model)["macs"] is None
    assert "--shape" in ulna("inspect", model).stdout


def test_a_signature_is_chosen_by_name():
    model = data.model("mnist_lstm_int8.tflite")
    assert ulna_json("compare", model, "--signature", "serving_default")["agrees"]
    assert "serving_default" in failure("inspect", model, "--signature", "train", code=2)


def test_a_time_limit_fails_the_run(tmp_path):
    assert "time" in failure("bench", chain_model(tmp_path), *SPLIT, "--time-limit", 1e-9)


def test_profile_shares_add_up_and_the_trace_has_each_layer(tmp_path):
    found = ulna_json("profile", MODEL, "--runs", 3, "--trace", tmp_path / "trace.json")
    assert sum(layer["share"] for layer in found["layers"]) == pytest.approx(1)
    assert sum(layer["macs"] for layer in found["layers"]) == MACS
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == [layer["name"] for layer in found["layers"]]
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)


def test_names_stay_text_everywhere(tmp_path):
    name = '../"%s\\\x1b[2J\n\u202e\x9bé??'
    nodes = [helper.make_node("Relu", ["x"], [name], name)]
    port = ("float32", [1, 1, 2, 2])
    model = save_model(tmp_path / "m.onnx", nodes, {"x": port}, {name: port})
    model.write_bytes(model.read_bytes().replace(b"??", b"\xff\xc3"))
    picture, trace, debug = tmp_path / "m.dot", tmp_path / "trace.json", tmp_path / "debug"
    for words in (
        ["inspect"],
        ["run", "-i", DIGITS / "three.png", "--debug-dir", debug],
        ["explain", "--dot", picture],
        ["profile", "--runs", 1, "--trace", trace],
        ["compare"],
    ):
        text = ulna(*words, model).stdout
        assert r'../"%s\\x1b[2J\x0a\xe2\x80\xae\xc2\x9bé\xff\xc3' in text
        assert json.dumps(name.replace("??", r"\xff\xc3")) in json.dumps(ulna_json(*words, model))
    subprocess.run(["dot", "-Tsvg", picture], check=True, capture_output=True)
    assert json.loads(trace.read_text())["traceEvents"]
    assert {path.parent for path in tmp_path.rglob("*.npy")} == {debug}
