"""Float32 weights are packed in 16 bits where those hold them exactly, and only there."""

import numpy as np
import pytest

import ulna
from formats.onnx import graphs

DEPTH, COLUMNS = 200, 341


def rounded_to(type):
    weights = graphs.random(DEPTH, COLUMNS)
    if type == "bfloat16":
        return (weights.view(np.uint32) & 0xFFFF0000).view(np.float32)
    weights[5] *= 1e-6  # subnormal in float16
    return weights.astype(np.float16).astype(np.float32)


def product(weights, transposed=False):
    nodes = [graphs.node("Gemm", "x w", transB=transposed)]
    constants = {"w": weights.T if transposed else weights}
    inputs = [graphs.value("x", shape=["rows", DEPTH])]
    return graphs.model(nodes, inputs, constants=constants).SerializeToString()


def assert_has(model, weights):
    """Rows of the identity matrix pick the weights out, a few at a time or all at once."""
    for rows in (slice(5, 6), slice(-3, None), slice(None)):
        picked = model.run(np.eye(DEPTH, dtype=np.float32)[rows])[0]
        np.testing.assert_array_equal(picked, weights[rows])


def kernel_of(model):
    (layer,) = model.explain().layers
    return layer.kernel.partition(".")[0]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("type", ["float16", "bfloat16"])
def test_exact_weights_take_half_the_memory_also_in_a_saved_file(type, transposed, tmp_path):
    weights = rounded_to(type)
    model = ulna.load(product(weights, transposed))
    if type == "float16" and model.explain().layers[0].kernel.endswith("portable"):
        pytest.skip("this processor has no instruction that widens float16")
    model.save(tmp_path / "saved.ulna")
    for each in (model, ulna.load(tmp_path / "saved.ulna")):
        assert kernel_of(each) == f"gemm_f32_{type}"
        assert each.explain().weight_bytes < 0.6 * weights.nbytes
        assert_has(each, weights)


@pytest.mark.parametrize("odd", [1 + 2**-12, 65537.0, 2**-25 + 2**-35])
@pytest.mark.parametrize("at", [0, -1])
@pytest.mark.parametrize("type", ["float16", "bfloat16"])
def test_one_inexact_weight_keeps_them_all_wide(type, at, odd):
    weights = rounded_to(type)
    weights[at, at] = odd
    model = ulna.load(product(weights))
    assert kernel_of(model) == "gemm_f32"
    assert_has(model, weights)


def test_weights_that_start_as_bfloat16_may_go_on_as_float16():
    weights = rounded_to("float16")
    weights[:4] = 0
    assert_has(ulna.load(product(weights)), weights)
