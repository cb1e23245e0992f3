"""The example plug-ins. The accelerator is built as its user would: against an installed copy."""

from collections import Counter

import numpy as np
import pytest
from onnx import helper

from harness import data
from harness.build import BUILD
from harness.command import ROOT, first_output, save_array, save_model, ulna, ulna_json
from harness.shell import run
from ulna import load

SHARED = ("--option", "npu.shared_memory=true")
PRIVATE = ("--option", "npu.shared_memory=false")


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    prefix, build = tmp_path_factory.mktemp("installed"), tmp_path_factory.mktemp("npu")
    run("cmake", "--install", BUILD, "--prefix", prefix)
    source = ROOT / "examples/accelerator"
    run("cmake", "-GNinja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    return build / "npu.so"


@pytest.fixture
def on_npu(plugin):
    return "--plugin", plugin, "--backends", "npu,cpu,ref"


@pytest.fixture
def mobilenet():
    return data.model("mobilenet_v2_224_uint8.tflite")


def test_it_links_against_no_part_of_ulna(plugin):
    assert "ulna_" not in run("nm", "-D", "--undefined-only", plugin)


@pytest.mark.parametrize("memory", [SHARED, PRIVATE])
def test_it_conforms(plugin, memory):
    result = ulna_json("conform", "npu", "--plugin", plugin, *memory)
    claimed = {case["name"]: case["types"] for case in result["cases"] if case["networks"]}
    for name in ("conv", "unary", "subgraphs", "concurrent_sessions", "failure_in_a_run"):
        assert {"qint8", "quint8"} <= set(claimed[name])


def edges_into(layers, op):
    return Counter(edge for layer in layers if layer["op"] == op for edge in layer["edges"])


def test_mobilenet_is_split_with_cpu(mobilenet, on_npu):
    """It has 10 residual additions and one pooling, which cut its convolutions into 12 runs.

    Of the additions' skip inputs, 5 come straight from the addition before, and 5 from the device.
    """
    result = ulna_json("explain", mobilenet, *on_npu)
    layers = result["layers"]
    programs = [layer for layer in layers if layer["backend"] == "npu"]
    assert [layer["op"] for layer in programs] == ["precompiled"] * 12
    assert sum("CONV" in origin["op"] for layer in programs for origin in layer["origins"]) == 53
    assert {layer["backend"] for layer in layers if layer["op"] == "add"} == {"cpu"}
    assert edges_into(layers, "precompiled") == {"copied": 1, "exported": 11}
    assert set(edges_into(layers, "add")) == {"exported"}
    assert result["copies"] == 1


def test_memory_that_the_host_cannot_see_is_copied(mobilenet, on_npu):
    layers = ulna_json("explain", mobilenet, *on_npu, *PRIVATE)["layers"]
    assert edges_into(layers, "precompiled") == {"copied": 12}
    assert edges_into(layers, "add") == {"copied": 15, "direct": 5}


@pytest.mark.parametrize("memory", [SHARED, PRIVATE])
def test_the_split_model_gives_the_same_bits(mobilenet, on_npu, memory, tmp_path):
    picture = ("-i", data.sample("grace_hopper.bmp"))
    expected, _ = first_output(tmp_path, mobilenet, *picture)
    found, _ = first_output(tmp_path, mobilenet, *picture, *on_npu, *memory)
    np.testing.assert_array_equal(found, expected)


def test_a_second_start_compiles_nothing(mobilenet, on_npu, tmp_path):
    cache = ("--cache", tmp_path / "cache")
    first, second = (ulna_json("explain", mobilenet, *on_npu, *cache) for _ in range(2))
    assert first["cache_hits"] == 0 and first["cache_misses"] >= 12
    assert second["cache_hits"] == first["cache_misses"] and second["cache_misses"] == 0
    picture = ("-i", data.sample("grace_hopper.bmp"))
    expected, _ = first_output(tmp_path, mobilenet, *picture)
    np.testing.assert_array_equal(
        first_output(tmp_path, mobilenet, *picture, *on_npu, *cache)[0], expected
    )


def test_a_model_does_not_depend_on_its_cache(tmp_path, plugin):
    path = custom_model(tmp_path, "npu", "Invert", "uint8", [3])
    options = {"plugins": [plugin], "backends": "npu", "simplify": False, "cache": tmp_path / "c"}
    load(path, **options)
    model, entries = load(path, **options), list((tmp_path / "c").iterdir())
    assert entries
    for entry in entries:
        entry.write_bytes(bytes(entry.stat().st_size))
    assert model.run(np.uint8([0, 100, 255]))[0].tolist() == [255, 155, 0]


def custom_model(folder, domain, op, dtype, shape):
    nodes = [helper.make_node(op, ["x"], ["y"], domain=domain)]
    return save_model(folder / "custom.onnx", nodes, {"x": (dtype, shape)}, {"y": (dtype, shape)})


@pytest.mark.parametrize("flags", [(), ("--no-simplify",)])
def test_it_claims_its_own_operator(on_npu, flags, tmp_path):
    model = custom_model(tmp_path, "npu", "Invert", "uint8", [3])
    x = save_array(tmp_path / "x.npy", np.uint8([0, 100, 255]))
    assert "npu:Invert" in ulna("run", model, "-i", x, code=1).stderr
    assert first_output(tmp_path, model, "-i", x, *on_npu, *flags)[0].tolist() == [255, 155, 0]


@pytest.mark.parametrize("declared", [[2, 4], ["rows", "columns"]])
def test_the_custom_operator_runs(declared, tmp_path):
    model = custom_model(tmp_path, "example", "SwapHalves", "float32", declared)
    x = np.arange(8, dtype=np.float32).reshape(2, 4)
    words = ("--plugin", BUILD / "examples/swap_halves.so", "--backends", "swap_halves,cpu,ref")
    y, _ = first_output(tmp_path, model, "-i", save_array(tmp_path / "x.npy", x), *words)
    np.testing.assert_array_equal(y, np.roll(x, 2, axis=1))
