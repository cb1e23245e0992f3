"""The operators that ONNX Runtime's optimiser makes of several standard ones."""

import itertools

import numpy as np
import pytest
from formats.onnx.contrib.single import Fed, assert_refused, compare, heavy_layers, noise

from formats.onnx import graphs


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("HardSwish", None),
        ("LeakyRelu", [0.3]),
        ("Clip", [-0.5, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
        (None, None),
    ],
)
@pytest.mark.parametrize("has_sum", [False, True])
def test_convolution_adds_its_sum_before_its_activation(activation, parameters, has_sum):
    inputs = [Fed(noise(0, 2, 4, 7, 6)), noise(1, 6, 2, 3, 3), noise(2, 6)]
    inputs.append(Fed(noise(3, 2, 6, 4, 4)) if has_sum else None)
    window = {"group": 2, "strides": [2, 1], "pads": [1, 0, 1, 2], "dilations": [1, 2]}
    loaded = compare(
        "FusedConv", inputs, activation=activation, activation_params=parameters, **window
    )
    assert heavy_layers(loaded) == ["conv"]


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *((name, "") for name in ("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign")),
        *((name, "alpha") for name in ("Celu", "Elu", "LeakyRelu", "ThresholdedRelu")),
        *((name, "alpha beta") for name in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus")),
        ("Selu", "alpha gamma"),
    ],
)
def test_gemm_activations(activation, parameters):
    values = {"alpha": 0.4, "beta": 0.7, "gamma": 1.3}
    attributes = {f"activation_{name}": values[name] for name in parameters.split()}
    inputs = [Fed(noise(0, 5, 3)), noise(1, 4, 5), noise(2, 4)]
    attributes |= {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}
    compare("FusedGemm", inputs, activation=activation, **attributes)


def test_celu_with_a_negative_alpha():
    inputs = [Fed(noise(0, 5, 3)), noise(1, 3, 4)]
    compare("FusedGemm", inputs, activation="Celu", activation_alpha=-1.5)


def test_an_activation_that_is_unknown_or_incomplete_is_named():
    conv = [Fed(noise(0, 1, 1, 3)), noise(1, 1, 1, 1)]
    assert_refused("'Cube'", "FusedConv", conv, activation="Cube")
    assert_refused("2 activation_params", "FusedConv", conv, activation="Clip")
    gemm = [Fed(noise(0, 2, 2)), noise(1, 2, 2)]
    assert_refused("'activation_alpha' is missing", "FusedGemm", gemm, activation="Elu")
    assert_refused("activation_beta", "FusedGemm", gemm, activation="Relu", activation_beta=1.0)


@pytest.mark.parametrize("flags", list(itertools.product((0, 1), repeat=4)))
def test_every_transpose_of_a_product(flags):
    def stored(x, is_transposed, is_batch_transposed):
        x = x.swapaxes(-1, -2) if is_transposed else x
        return Fed(np.ascontiguousarray(np.moveaxis(x, -2, 0) if is_batch_transposed else x))

    inputs = [stored(noise(0, 2, 3, 4, 5), *flags[:2]), stored(noise(1, 2, 3, 5, 6), *flags[2:])]
    names = ("transA", "transBatchA", "transB", "transBatchB")
    compare("FusedMatMul", inputs, alpha=0.3, **dict(zip(names, flags, strict=True)))


@pytest.mark.parametrize("op", ["FusedMatMul", "TransposeMatMul"])
def test_a_vector_has_no_transpose(op):
    compare(op, [Fed(noise(0, 4)), noise(1, 2, 3, 4)], transA=1, transB=1)
    compare(op, [Fed(noise(0, 2, 3, 4)), noise(1, 4)], transB=1)


def test_the_factor_of_a_product_goes_into_its_weights():
    loaded = compare("FusedMatMul", [Fed(noise(0, 2, 3, 4)), noise(1, 5, 4)], transB=1, alpha=0.5)
    assert graphs.kinds(loaded) == ["matmul"]


@pytest.mark.parametrize("activation", ["none", "silu"])
def test_causal_convolution(activation):
    inputs = [Fed(noise(0, 2, 4, 5)), noise(1, 4, 1, 3), noise(2, 4), Fed(noise(3, 2, 4, 2))]
    options = {"activation": activation, "ndim": 1, "state_window": 0}
    compare("CausalConvWithState", inputs, "y state", **options)
    assert_refused("state_window", "CausalConvWithState", inputs, "y state", state_window=2)


@pytest.mark.parametrize("activation", ["silu", "swish", "sigmoid"])
def test_gated_norm(activation):
    inputs = [Fed(noise(0, 2, 3, 12)), noise(1, 4), Fed(noise(2, 2, 3, 12))]
    compare("GatedRMSNorm", inputs, activation=activation, epsilon=0.1)


def test_gated_sum():
    compare("GatedAdd", [Fed(noise(0, 2, 3, 4)), Fed(noise(1, 2, 3, 4)), Fed(noise(2, 2, 3, 1))])


@pytest.mark.parametrize("op", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize("outputs", ["y - - sum", "y mean reciprocal sum"])
def test_skip_norms_give_their_sums_and_statistics(op, skip, outputs):
    inputs = [Fed(noise(0, 2, 3, 8)), Fed(noise(1, *skip)), noise(2, 8), noise(3, 8)]
    compare(op, inputs + [noise(4, 8)] * ("Simplified" not in op), outputs, epsilon=0.1)


def test_the_simplified_norm_gives_its_reciprocal():
    x, scale = noise(0, 2, 3, 8), noise(1, 8)
    graphs.check_node("SimplifiedLayerNormalization", x, scale, outputs="y reciprocal")


@pytest.mark.parametrize("missing", ["com.microsoft", ""])
def test_a_domain_that_is_not_imported_has_its_newest_opset(missing):
    """Softmax's default axis changed at opset 13."""
    nodes = [graphs.node("com.microsoft:Gelu", "x", "z"), graphs.node("Softmax", "z")]
    feed = {"x": noise(0, 2, 3, 4)}
    proto = graphs.model(nodes, feed, opset=11)
    proto.opset_import.remove(next(each for each in proto.opset_import if each.domain == missing))
    graphs.check(proto, feed)
