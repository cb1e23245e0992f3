"""Runs the ulna command, and writes the small ONNX models that its tests give it."""

import json
import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness.build import BUILD

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples/digits"
PLANTED = BUILD / "tests/plugins/planted_error.so"


def ulna(*words, code=0, **options):
    """Both streams must be valid UTF-8, and the exit code the one expected."""
    command = [BUILD / "ulna", *(w if isinstance(w, bytes | Path) else str(w) for w in words)]
    options.setdefault("timeout", 120)
    result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert result.returncode == code, result.stderr
    assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr, result.stderr
    return result


def ulna_json(*words, code=0, **options):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(ulna(*words, "--json", code=code, **options).stdout, parse_constant=refuse)


def failure(*words, code=1):
    """The message of a command that fails and gives no result."""
    result = ulna(*words, code=code)
    assert result.stdout == ""
    return result.stderr


def save_array(path, values, **options):
    with open(path, "wb") as stream:
        np.lib.format.write_array(stream, np.asanyarray(values), **options)
    return path


def save_model(path, nodes, inputs, outputs, constants=None):
    """`inputs` and `outputs` map names to (type, shape)."""

    def ports(table):
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in table.items()
        ]

    weights = [numpy_helper.from_array(np.asarray(v), k) for k, v in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", ports(inputs), ports(outputs), weights)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("vendor", 1)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)
    return path


def echo_model(folder, dtype, shape):
    """A model whose output is its input, which shows what the command fed it."""
    nodes = [helper.make_node("Identity", ["x"], ["y"])]
    return save_model(folder / "echo.onnx", nodes, {"x": (dtype, shape)}, {"y": (dtype, shape)})


def first_output(folder, model, *words):
    """The model's first output as `ulna run -o` saves it, and the messages."""
    result = ulna("run", model, *words, "-o", folder / "out")
    return np.load(folder / "out/0.npy"), result.stderr


def chain_model(folder):
    """Three Relu layers, named first, faulty and last, each after a MatMul."""
    random = np.random.default_rng(0)
    nodes, weights, previous = [], {}, "x"
    for name in ("first", "faulty", "last"):
        weights[f"{name}_w"] = random.normal(size=(16, 16)).astype(np.float32)
        nodes += [
            helper.make_node("MatMul", [previous, f"{name}_w"], [f"{name}_in"], f"{name}_product"),
            helper.make_node("Relu", [f"{name}_in"], [f"{name}_out"], name),
        ]
        previous = f"{name}_out"
    port = ("float32", [4, 16])
    return save_model(folder / "chain.onnx", nodes, {"x": port}, {previous: port}, weights)


def constant_model(folder, outputs, input_shape=(1, 3, 64, 64), **metadata):
    """An ONNX model that takes a picture and gives these arrays, by name, whatever it shows."""
    arrays = {f"{name}_value": np.asarray(values) for name, values in outputs.items()}
    nodes = [helper.make_node("Identity", [f"{name}_value"], [name]) for name in outputs]
    ports = {name: (a.dtype, a.shape) for name, a in zip(outputs, arrays.values(), strict=True)}
    path = save_model(folder / "m.onnx", nodes, {"x": ("float32", input_shape)}, ports, arrays)
    return with_metadata(path, **metadata)


def with_metadata(path, **metadata):
    model = onnx.load(path)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path


def capped_failure(*words):
    """The message for a bad file, which must come within 10 seconds and 2 GiB."""

    def cap():
        if "sanitize" not in BUILD.name:  # ASan reserves far more address space than that
            resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    return ulna(*words, "--threads", 1, code=1, timeout=10, preexec_fn=cap).stderr
