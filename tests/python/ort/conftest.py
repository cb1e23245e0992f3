"""Each test that takes `ort` runs on ONNX Runtime too, which checks what it expects."""

import onnx.parser
import onnxruntime
import pytest

import ulna.onnxruntime

HEADER = '<ir_version: {}, opset_import: ["": 17, "ai.onnx.ml": 3]>'


@pytest.fixture(params=[onnxruntime, ulna.onnxruntime], ids=["peer", "ulna"])
def ort(request):
    return request.param


@pytest.fixture
def errors(ort):
    return ort.capi.onnxruntime_pybind11_state


@pytest.fixture
def parse():
    return lambda graph, ir_version=8: onnx.parser.parse_model(HEADER.format(ir_version) + graph)


@pytest.fixture
def load(ort, parse):
    """A session of a graph in ONNX's text form."""
    return lambda graph, *rest, **more: ort.InferenceSession(
        parse(graph).SerializeToString(), *rest, **more
    )


@pytest.fixture
def negate(load):
    return load("g (float[N,2] x) => (float[N,2] y, float[N,2] z) { y = Neg(x) z = Abs(x) }")
