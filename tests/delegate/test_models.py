"""Published models in LiteRT, through the delegate."""

import os

import numpy as np
import pytest
from formats.tflite.litert import LiteRT, relative_error
from formats.tflite.test_models import (
    FLOAT,
    FOR_AN_ACCELERATOR,
    HYBRID,
    QUANTIZED,
    content,
    inputs_for,
)

import ulna
from delegate.running import STRICT, Log, delegated
from harness.build import BUILD
from harness.engine import Model

NPU = {"plugin": BUILD / "examples/accelerator/npu.so"}


def assert_near_litert(name, found, expected):
    """By the measures that hold Ulna itself to LiteRT."""
    if name.startswith("ssd"):  # boxes, classes and scores of the best detection
        for ours, theirs in zip(found[:3], expected, strict=False):
            np.testing.assert_allclose(ours[0, 0], theirs[0, 0], atol=0.02)
    elif name.startswith("deeplab"):
        assert np.mean(found[0] == expected[0]) > 0.99
    elif name in QUANTIZED:
        zero_point = Model(content(name)).outputs[0].zero_point
        ours, theirs = (y[0].astype(np.int32) - zero_point for y in (found, expected))
        assert relative_error(ours, theirs) < 0.1
        assert ours.argmax() == theirs.argmax()
    else:
        for ours, theirs in zip(found, expected, strict=True):
            assert relative_error(ours, theirs) < 1e-4


@pytest.mark.parametrize("name", FLOAT + HYBRID + QUANTIZED)
def test_ulna_runs_all_of_it_in_place(name, capfd):
    inputs = inputs_for(name)
    found = delegated(content(name), STRICT).run(inputs)
    log = Log(capfd)
    assert (log.partitions, log.compilations, log.warnings) == (1, ["exact"], [])
    assert log.copies == []
    assert_near_litert(name, found, LiteRT(content(name), "xnnpack").run(inputs))
    if name in QUANTIZED:
        for ours, alone in zip(found, Model(content(name)).run(inputs), strict=True):
            np.testing.assert_array_equal(ours, alone, strict=True)


def test_a_model_for_another_accelerator_gets_literts_own_error():
    with pytest.raises(RuntimeError, match="unresolved custom op: edgetpu-custom-op"):
        delegated(content(FOR_AN_ACCELERATOR)).interpreter.allocate_tensors()


def test_the_shapes_of_a_detectors_outputs_are_known_before_a_run():
    model = content("ssd_mobilenet_v1_coco_uint8")
    shapes = []
    for interpreter in delegated(model).interpreter, LiteRT(model).interpreter:
        interpreter.allocate_tensors()
        shapes.append([port["shape"].tolist() for port in interpreter.get_output_details()])
    assert shapes[0] == shapes[1]


def test_float16_weights_stay_constants_in_every_partition(capfd):
    """LiteRT puts every DEQUANTIZE in the first."""
    name = "blazeface_short_range_fp16"
    options = {"backends": "cpu", "exclude": "cpu:MAX_POOL_2D"}
    found = delegated(content(name), options).run(inputs_for(name))
    log = Log(capfd)
    assert (log.left, log.partitions) == (["MAX_POOL_2D"] * 3, 4)
    assert "convert" not in {kind for kind, _ in log.layers}
    assert log.copies == []
    assert_near_litert(name, found, LiteRT(content(name), "xnnpack").run(inputs_for(name)))


def test_a_program_may_read_set_and_reset_a_variable():
    name = "mnist_lstm_int8"
    ours, theirs = delegated(content(name), STRICT), LiteRT(content(name))
    (lstm,) = (op for op in theirs.interpreter._get_ops_details() if "LSTM" in op["op_name"])
    hidden, cell = lstm["inputs"][18:20]
    blank = [np.zeros_like(inputs_for(name)[0])]

    def states(peer):
        found = []
        for step in range(4):
            if step == 2:
                peer.interpreter.reset_all_variables()
            if step == 3:
                peer.interpreter.set_tensor(cell, -peer.tensor(cell))
            peer.run(blank if step else inputs_for(name))
            found.append(np.concatenate([peer.tensor(hidden), peer.tensor(cell)]))
        return found

    expected = states(theirs)
    assert len({state.tobytes() for state in expected}) == 4
    np.testing.assert_array_equal(states(ours), expected)


# ---- The sample accelerator


@pytest.mark.parametrize("is_shared", [True, False])
def test_the_sample_accelerator_shares_a_model_with_cpu(is_shared, capfd):
    name = "mlperf_resnet8_int8"
    options = {**NPU, **STRICT, "backends": "npu,cpu,ref", "npu.shared_memory": is_shared}
    ours, (x,) = delegated(content(name), options), inputs_for(name)
    for count in (1, 2, 3, 4):  # it needs static shapes, and gets them however often they change
        batch = [np.concatenate([np.roll(x, shift, 1) for shift in range(count)])]
        np.testing.assert_array_equal(ours.run(batch), Model(content(name)).run(batch))
        log = Log(capfd)
        assert log.compilations == ["exact"]
        assert {backend for _, backend in log.layers} >= {"npu", "cpu"}


def test_the_sample_accelerator_alone_shares_a_model_with_litert(capfd):
    name = "mlperf_resnet8_int8"
    found = delegated(content(name), {**NPU, "backends": "npu"}).run(inputs_for(name))
    log = Log(capfd)
    assert set(log.left) == {"ADD", "AVERAGE_POOL_2D", "FULLY_CONNECTED", "SOFTMAX"}
    assert {backend for _, backend in log.layers} - {"engine"} == {"npu"}
    assert log.warnings == []
    assert_near_litert(name, found, LiteRT(content(name)).run(inputs_for(name)))


@pytest.mark.skipif("ULNA_LONG_TESTS" not in os.environ, reason="TensorFlow is slow to import")
@pytest.mark.parametrize("name", QUANTIZED)
def test_tensorflows_own_interpreter(name):
    lite = pytest.importorskip("tensorflow").lite
    delegates = [lite.experimental.load_delegate(ulna.delegate_path(), STRICT)]
    interpreter = lite.Interpreter(model_content=content(name), experimental_delegates=delegates)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], *inputs_for(name))
    interpreter.invoke()
    expected = Model(content(name)).run(inputs_for(name))
    for port, alone in zip(interpreter.get_output_details(), expected, strict=True):
        np.testing.assert_array_equal(interpreter.get_tensor(port["index"]), alone)
