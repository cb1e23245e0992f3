"""Writes small ONNX models, and compares what Ulna and ONNX Runtime make of them."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from harness import engine

IR_VERSION = 10
# The reference as it stands, and all that the optimiser and the fast kernels do to a model.
SETTINGS = [{"backends": "ref", "simplify": False}, {"backends": "cpu,ref"}]

onnxruntime.set_default_logger_severity(4)


def node(op, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and "-" is one that is left out."""
    domain, _, op = op.rpartition(":")
    names = [[name.replace("-", "") for name in text.split()] for text in (inputs, outputs)]
    return helper.make_node(op, *names, domain=domain, **attributes)


def value(name, dtype=np.float32, shape=None):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def graph(nodes, inputs, outputs="y", constants=None):
    """`inputs` are declarations, or arrays by name. `outputs` are declarations, or names."""
    if isinstance(inputs, dict):
        inputs = [value(name, array.dtype, array.shape) for name, array in inputs.items()]
    if isinstance(outputs, str):
        outputs = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    tensors = [numpy_helper.from_array(np.asarray(v), k) for k, v in (constants or {}).items()]
    return helper.make_graph(nodes, "graph", inputs, outputs, tensors)


def model(nodes, inputs, outputs="y", constants=None, opset=21, ml_opset=3, **fields):
    domains = {"": opset, "ai.onnx.ml": ml_opset, "com.microsoft": 1, "local": 1}
    opsets = [helper.make_opsetid(*pair) for pair in domains.items()]
    body = graph(nodes, inputs, outputs, constants)
    return helper.make_model(body, opset_imports=opsets, **{"ir_version": IR_VERSION, **fields})


def random(*shape, dtype=np.float32):
    """Seeded by its shape."""
    generator = np.random.default_rng([len(shape), *shape])
    if np.issubdtype(dtype, np.integer):
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    return np.asarray(generator.standard_normal(shape), dtype)


def oracle(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    # Its 8-bit sums saturate on AVX2 without this, which in turn needs the extended optimisations.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def load(proto, **settings):
    return engine.Model(proto.SerializeToString(), **settings)


def assert_same(outputs, expected, rtol=1e-4, atol=1e-5):
    for got, wanted in zip(outputs, expected, strict=True):
        wanted = np.asarray(wanted)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f" or atol >= 1:
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol, atol)
        else:
            np.testing.assert_array_equal(got, wanted)


def distance(got, wanted):
    """Relative L2, less the 1e-7 by which ONNX Runtime's sigmoid is off even where it is near 0."""
    assert got.shape == wanted.shape
    return np.linalg.norm(np.maximum(abs(got - wanted) - 1e-7, 0)) / np.linalg.norm(wanted)


def check(proto, *feeds, **tolerances):
    """Runs each feed in turn in one session, in each setting. Returns the optimised model."""
    peer = oracle(proto.SerializeToString())
    for settings in SETTINGS:
        loaded = load(proto, **settings)
        for feed in feeds:
            assert_same(loaded.run(feed), peer.run(None, feed), **tolerances)
    return loaded


def check_node(op, x, *others, opset=21, outputs="y", **attributes):
    """One operator, on constants (None: left out) and on `x`, with its sizes open and fixed."""
    constants = {f"c{i}": array for i, array in enumerate(others) if array is not None}
    names = " ".join(["x", *("-" if array is None else f"c{i}" for i, array in enumerate(others))])
    nodes = [node(op, names, outputs, **attributes)]
    for shape in ([None] * x.ndim, x.shape):
        check(model(nodes, [value("x", x.dtype, shape)], outputs, constants, opset), {"x": x})


def kinds(loaded):
    return [placement.kind for placement in loaded.placements]
