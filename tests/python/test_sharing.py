"""Threads, state, fork, pickling and Dask."""

import multiprocessing
import pickle
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper

import ulna
from harness import data
from harness.build import BUILD
from harness.command import ROOT, chain_model, save_model
from harness.shell import run

BATCHES = np.random.default_rng(0).normal(size=(64, 4, 16)).astype(np.float32)


def test_threads_share_a_model_or_a_session(tmp_path):
    model = ulna.load(chain_model(tmp_path), threads=1)
    expected = [model.run(batch) for batch in BATCHES]
    with ThreadPoolExecutor(4) as pool:
        for runner in model, model.session():
            np.testing.assert_array_equal(list(pool.map(runner.run, BATCHES)), expected)


@pytest.fixture
def endless(tmp_path):
    """A session whose loop turns as often as its input says."""
    flag = helper.make_tensor_value_info
    body = helper.make_graph(
        [helper.make_node("Identity", ["go"], ["again"]), helper.make_node("Neg", ["v"], ["w"])],
        "body",
        [
            flag("turn", TensorProto.INT64, []),
            flag("go", TensorProto.BOOL, []),
            flag("v", TensorProto.FLOAT, []),
        ],
        [flag("again", TensorProto.BOOL, []), flag("w", TensorProto.FLOAT, [])],
    )
    nodes = [helper.make_node("Loop", ["turns", "true", "one"], ["y"], body=body)]
    constants = {"true": True, "one": np.float32(1)}
    return ulna.load(
        save_model(
            tmp_path / "m.onnx", nodes, {"turns": ("int64", [])}, {"y": ("float32", [])}, constants
        )
    ).session()


def test_another_thread_runs_meanwhile_and_can_cancel(endless):
    endless.set_time_limit(30)  # which a run that kept the GIL would reach
    threading.Timer(0.05, endless.cancel).start()
    with pytest.raises(ulna.Error) as caught:
        endless.run(2**62)
    assert caught.value.status == "cancelled"
    assert endless.run(3)[0] == -1


@pytest.fixture
def on_signal():
    """Takes a handler, and sends SIGINT shortly afterwards."""
    original = signal.getsignal(signal.SIGINT)

    def start(handler):
        signal.signal(signal.SIGINT, handler)
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()

    yield start
    signal.signal(signal.SIGINT, original)


def test_ctrl_c_stops_a_run(endless, on_signal):
    endless.set_time_limit(30)
    on_signal(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt) as caught:
        endless.run(2**62)
    assert caught.value.__context__ is None  # and not the time limit's error
    assert endless.run(3)[0] == -1


def test_a_signal_handler_may_cancel(endless, on_signal):
    endless.set_time_limit(30)
    on_signal(lambda *_: endless.cancel())
    with pytest.raises(ulna.Error, match="cancelled"):
        endless.run(2**62)
    assert endless.run(3)[0] == -1


def test_a_signal_handler_that_returns_lets_the_run_go_on(endless, on_signal):
    endless.set_time_limit(0.4)
    on_signal(lambda *_: None)
    with pytest.raises(ulna.Error, match="time limit"):
        endless.run(2**62)


def test_a_time_limit_ends_a_run_and_the_error_pickles(endless):
    endless.set_time_limit(0.01)
    with pytest.raises(ulna.Error) as caught:
        endless.run(2**62)
    assert pickle.loads(pickle.dumps(caught.value)).status == "timed_out"
    endless.set_time_limit(float("inf"))
    assert endless.run(3)[0] == -1


def test_only_a_session_carries_state():
    model = ulna.load(data.model("mnist_lstm_int8.tflite"))
    picture = np.random.default_rng(0).integers(0, 64, (1, 28, 28), np.uint8)
    session = model.session()
    initial = session.get_state()
    first = session.run(picture)
    middle = session.get_state()
    second = session.run(picture)
    assert len(middle) == len(model.states) == 2
    assert not np.array_equal(initial[1], middle[1])
    other = model.session()
    other.set_state(middle)
    np.testing.assert_array_equal(other.run(picture), second)
    np.testing.assert_array_equal(other.get_state(), session.get_state())
    session.reset()
    np.testing.assert_array_equal(session.get_state(), initial)
    np.testing.assert_array_equal([model.run(picture), model.run(picture)], [first, first])


def test_a_failed_set_state_changes_nothing():
    session = ulna.load(data.model("mnist_lstm_int8.tflite")).session()
    before = session.get_state()
    with pytest.raises(ulna.Error, match="takes shape"):
        session.set_state([before[0] + 1, before[1][..., :3]])
    np.testing.assert_array_equal(session.get_state(), before)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_threaded_model_runs_after_fork(tmp_path):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    port, ones = ("float32", [256, 256]), np.ones((256, 256), np.float32)
    model = ulna.load(
        save_model(tmp_path / "m.onnx", nodes, {"x": port}, {"y": port}, {"w": ones}), threads=2
    )

    def check():
        assert (model.run(ones)[0] == 256).all()

    check()
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    check()


def test_a_pickle_holds_the_model_and_its_options(tmp_path):
    path = chain_model(tmp_path)
    model = ulna.load(path, backends="ref")
    pickled = pickle.dumps(model)
    path.write_bytes(b"another model")
    copy = pickle.loads(pickled)
    assert {layer.backend for layer in copy.explain().layers} == {"ref"}
    outputs = pickle.loads(pickle.dumps(copy.run(BATCHES[0])))
    np.testing.assert_array_equal(outputs["last_out"], model.run(BATCHES[0])[0])
    with pytest.raises(OSError, match="has changed"):
        pickle.dumps(model)


def test_dask_scores_on_two_workers(tmp_path):
    script = ROOT / "examples/score_with_dask.py"
    output = run(
        sys.executable, script, env={"PYTHONPATH": BUILD / "python"}, cwd=tmp_path, timeout=200
    )
    assert "100% Completed" in output
    assert float(re.search(r"([\d.]+)% of 8985 digits", output)[1]) > 98
