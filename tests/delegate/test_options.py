"""Ulna's options and Arm NN's, as text."""

import ctypes
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from formats.tflite.litert import relative_error
from formats.tflite.writer import Graph

import ulna
from backends.opencl import drivers
from delegate.running import Log, delegated, load
from harness.build import BUILD
from harness.command import ROOT

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.random((64, 256), np.float32), RNG.random((256, 256), np.float32)


def product(x=X):
    g = Graph()
    g.output(g.op("FULLY_CONNECTED", g.input(x), g.constant(WEIGHTS), None))
    return g.bytes()


@pytest.mark.parametrize(
    ("backends", "used"),
    [
        ("CpuAcc", "cpu"),
        ("CpuRef", "ref"),
        ("CpuRef, CpuAcc", "ref"),
        (" EthosNAcc , CpuAcc,CpuRef ", "cpu"),
        ("ref,cpu", "ref"),
    ],
)
def test_backends_by_either_name(backends, used, capfd):
    delegated(product(), {"backends": backends}).run([X])
    log = Log(capfd)
    assert log.layers == [("matmul", used)]
    assert [text.split(":")[0] for text in log.warnings] == ["EthosNAcc is left out"] * (
        "Ethos" in backends
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"backend": "CpuAcc"}, "there is no option 'backend'"),
        ({"backends": "EthosNAcc"}, "no backend in the list can be used.*EthosNAcc"),
        ({"backends": " , "}, "the list is empty"),
        ({"number-of-threads": "many"}, "'cpu.threads' takes a whole number"),
        ({"enable-fast-math": "perhaps"}, "'enable-fast-math' takes true or false"),
        ({"logging-severity": "loud"}, "takes trace, debug"),
        ({"gpu-tuning-level": 4}, "takes 0 to 3"),
        ({"gpu-tuning-level": ""}, "takes 0 to 3"),
        ({"serialize-to-dot": "missing/a.dot"}, "cannot write 'missing/a.dot'"),
        ({"cpu.speed": 11}, "there is no option 'cpu.speed'"),
        ({"precision": "fp8"}, "takes fp32, fp16 or bf16"),
        ({"exclude": "softmax"}, "must be written as backend:operator"),
        ({"plugin": "missing.so"}, "missing.so"),
        ({"max_layers": -1}, "takes a whole number from 1"),
    ],
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        load(options)


def test_with_no_callback_the_error_is_printed(capfd):
    create = ctypes.CDLL(ulna.delegate_path()).tflite_plugin_create_delegate
    create.restype = ctypes.c_void_p
    words = (ctypes.c_char_p * 1)(b"colour")
    assert create(words, words, ctypes.c_size_t(1), None) is None
    assert "ulna: error: there is no option 'colour'" in capfd.readouterr().err


def test_the_manual_has_each_of_arm_nns_options_and_those_without_effect_say_so(capfd):
    manual = (ROOT / "docs/delegate.md").read_text()
    listed = re.findall(
        r'^    \{"([a-z0-9-]+-[a-z0-9]+)", ', (ROOT / "delegate/options.c").read_text(), re.M
    )
    assert set(re.findall(r"`([a-z0-9]+(?:-[a-z0-9]+)+)`", manual)) >= set(listed)
    idle = re.findall(r"`([a-z-]+)`", "".join(re.findall(r"^\| (.*) \| None", manual, re.M)))
    assert len(idle) == 17
    load({"logging-severity": "info", **dict.fromkeys(idle, "1")})
    assert re.findall(r"option '(.*)' has no effect", capfd.readouterr().err) == idle


def test_it_is_silent_by_default_and_can_be_silenced(capfd):
    for options in {}, {"debug-data": True, "logging-severity": "Error"}:
        Interpreter(
            model_content=product(), experimental_delegates=[load(options)]
        ).allocate_tensors()
        assert "ulna" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("options", "interpreters", "expected"),
    [
        ({}, None, 1),
        ({}, 3, 3),
        ({"threads": 2}, 3, 2),
        ({"number-of-threads": 1, "backends": "CpuAcc"}, 3, 1),
        ({"number-of-threads": 0}, 3, 4),
        ({"backends": "CpuAcc"}, None, 4),
        ({"backends": "CpuAcc"}, 2, 2),
    ],
)
def test_the_number_of_threads(options, interpreters, expected, monkeypatch):
    monkeypatch.setenv("ULNA_THREADS", "4")  # in place of the number of cores
    interpreter = Interpreter(
        model_content=product(np.zeros((512, 256), np.float32)),
        experimental_delegates=[load(options)],
        num_threads=interpreters,
    )
    interpreter.allocate_tensors()
    before = set(os.listdir("/proc/self/task"))
    interpreter.invoke()
    assert len(set(os.listdir("/proc/self/task")) - before) == expected - 1


@pytest.mark.parametrize("options", [{"reduce-fp32-to-bf16": True}, {"precision": "bf16"}])
def test_precision(options):
    exact = delegated(product(), {"reduce-fp32-to-bf16": False}).run([X])[0]
    assert relative_error(exact, X @ WEIGHTS.T) < 1e-6
    assert 1e-5 < relative_error(delegated(product(), options).run([X])[0], exact) < 1e-2


def test_float16_is_offered_to_the_backend():
    options = {"reduce-fp32-to-fp16": "true", "backends": "CpuRef"}
    found = delegated(product(X[:1]), options).run([X[:1]])[0]
    np.testing.assert_array_equal(found, found.astype(np.float16))
    assert relative_error(found, X[:1] @ WEIGHTS.T) < 1e-2


def test_fast_math_is_cpus():
    g = Graph()
    g.output(
        g.op(
            "LOGISTIC",
            g.op("FULLY_CONNECTED", g.input(X), g.constant(WEIGHTS - np.float32(0.5)), None),
        )
    )
    results = [
        delegated(g.bytes(), {"enable-fast-math": is_on}).run(g.feeds)[0] for is_on in (0, "True")
    ]
    model = ulna.load(g.bytes(), threads=1, options={"cpu.fast_math": True})
    np.testing.assert_array_equal(results[1], model.run(*g.feeds)[0])
    assert (results[0] != results[1]).any()


def test_a_limit_of_the_runtime():
    with pytest.raises(RuntimeError, match="max_layer_work"):
        delegated(product(), {"max_layer_work": 1000}).run([X])


def test_what_it_can_show(tmp_path, capfd):
    (tmp_path / "a.dot").write_text("stale")
    options = {"serialize-to-dot": tmp_path / "a.dot", "debug_dir": tmp_path / "layers"}
    (y,) = delegated(product(), {**options, "enable-internal-profiling": "true"}).run([X])
    assert re.match(r"digraph.*matmul", (tmp_path / "a.dot").read_text(), re.DOTALL)
    np.testing.assert_array_equal(np.load(*(tmp_path / "layers").iterdir()), y)
    assert re.search(r"\d us  cpu +matmul", capfd.readouterr().out)


ON_THE_GPU = """
import sys, numpy, ulna
from ai_edge_litert.interpreter import Interpreter, load_delegate
options = {"backends": "GpuAcc,CpuAcc", "logging-severity": "debug", "save-cached-network": True}
options |= {"cached-network-filepath": sys.argv[2], "gpu-tuning-level": 0}
delegate = load_delegate(ulna.delegate_path(), options)
interpreter = Interpreter(sys.argv[1], experimental_delegates=[delegate])
interpreter.allocate_tensors()
interpreter.set_tensor(0, numpy.float32([-1, 2]))
interpreter.invoke()
assert interpreter.get_tensor(1).tolist() == [1, 2]
"""


def test_gpu_acc_is_opencl_and_its_cache_lies_beside_arm_nns(tmp_path):
    g = Graph()
    g.output(g.op("ABS", g.input(np.float32([0, 0]))))
    (tmp_path / "model").write_bytes(g.bytes())
    (tmp_path / "cache").write_text("Arm NN's")
    command = [sys.executable, "-c", ON_THE_GPU, tmp_path / "model", tmp_path / "cache"]
    environment = drivers.pocl(PYTHONPATH=str(BUILD / "python"))
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert re.search(r"abs '.*' runs on opencl", result.stderr)
    assert (tmp_path / "cache").read_text() == "Arm NN's"
    assert list((tmp_path / "cache.ulna-cache").iterdir())
