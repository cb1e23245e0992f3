"""ONNX Runtime's mixtures of experts."""

import numpy as np
import pytest
from formats.onnx.contrib.single import Fed, assert_refused, build, compare, heavy_layers, noise

from formats.onnx import graphs

EXPERTS, WIDTH, INNER = 4, 32, 16
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def tokens(*shape):
    return [Fed(noise(0, *shape, WIDTH)), Fed(noise(shape, np.prod(shape), EXPERTS))]


def shapes(is_gated):
    return [(EXPERTS, INNER * (1 + is_gated), WIDTH), (EXPERTS, WIDTH, INNER)]


def floats(is_gated=False):
    return [x for shape in shapes(is_gated) for x in (noise(1, *shape) / 4, noise(2, *shape[:2]))]


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        *({"activation_type": name} for name in ("gelu", "silu", "identity")),
        SWIGLU,
        SWIGLU | {"activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 0.8},
    ],
)
@pytest.mark.parametrize(("k", "normalizes"), [(1, 0), (2, 0), (3, 1)])
def test_experts_in_floats(attributes, k, normalizes):
    inputs = tokens(2, 3) + floats("swiglu_fusion" in attributes)
    loaded = compare("MoE", inputs, k=k, normalize_routing_weights=normalizes, **attributes)
    assert heavy_layers(loaded).count("matmul") == 2 * EXPERTS


def test_one_session_follows_its_router():
    proto, _ = build("MoE", tokens(1) + floats()[:1] + [None, floats()[2]], is_open=True, k=2)
    graphs.check(proto, *(build("MoE", tokens(count))[1] for count in (1, 7, 2, 1)))


def test_more_experts_than_tokens_choose():
    inputs = [Fed(noise(0, 3, 4)), Fed(noise(1, 3, 256)), noise(2, 256, 2, 4), None]
    compare("MoE", [*inputs, noise(3, 256, 4, 2)], k=8)


def test_experts_that_are_small_enough_to_seed_the_fuzzer():
    inputs = [Fed(noise(0, 3, 4)), Fed(noise(1, 3, 2)), noise(2, 2, 4, 4), noise(3, 2, 4)]
    compare("MoE", [*inputs, noise(4, 2, 4, 2), noise(5, 2, 4)], k=1, **SWIGLU)


def quantized(bits, block_size=None, has_zero_points=False):
    """QMoE's inputs from the first weights to the last zero points."""
    inputs, zero_points = [], []
    for *rows, depth in shapes(is_gated=True):
        blocks = [*rows, depth // block_size] if block_size else rows
        inputs += [graphs.random(*rows, depth * bits // 8, dtype=np.uint8)]
        inputs += [noise(1, *blocks) / 2**bits, noise(2, *rows)]
        packed = graphs.random(*blocks[:-1], -(-blocks[-1] * bits // 8), dtype=np.uint8)
        zero_points.append(packed if has_zero_points else None)
    return [*inputs, None, None, None, *zero_points, None]


@pytest.mark.parametrize(("bits", "block_size"), [(4, None), (4, 16), (8, None)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_quantised_experts_stay_narrow(bits, block_size, has_zero_points):
    inputs = tokens(5) + quantized(bits, block_size, has_zero_points)
    options = {"expert_weight_bits": bits, "block_size": block_size}
    loaded = compare("QMoE", inputs, k=2, **options, **SWIGLU)
    assert sum(f"_f32_int{bits}" in place.kernel for place in loaded.placements) == 2 * EXPERTS


def test_blocks_of_8_bits_equal_their_values_as_floats():
    """ONNX Runtime's QMoE would round the activations of this form."""
    inputs, plain = quantized(8, 16, has_zero_points=True), []
    for (steps, scales, bias), zeros in [(inputs[:3], inputs[9]), (inputs[3:6], inputs[10])]:
        plain += [(steps.astype(np.float32) - zeros.repeat(16, 2)) * scales.repeat(16, 2), bias]
    options = {"k": 2, "normalize_routing_weights": 1, **SWIGLU}
    proto, feed = build("QMoE", tokens(5) + inputs, expert_weight_bits=8, block_size=16, **options)
    peer = graphs.oracle(build("MoE", tokens(5) + plain, **options)[0].SerializeToString())
    graphs.assert_same(graphs.load(proto).run(feed), peer.run(None, feed))


@pytest.mark.parametrize("normalizes", [0, 1])
def test_shares_that_are_given_beside_the_scores(normalizes):
    inputs = [*tokens(5), *quantized(4), Fed(abs(noise(3, 5, EXPERTS)))]
    compare("QMoE", inputs, k=2, normalize_routing_weights=normalizes, **SWIGLU)


def test_refusals_name_their_cause():
    inputs = tokens(2) + floats()
    assert_refused("fc3", "MoE", inputs + floats()[:1])
    assert_refused("use_sparse_mixer", "MoE", inputs, use_sparse_mixer=1)
    assert_refused("swiglu_fusion", "MoE", inputs, activation_type="swiglu")
    assert_refused("number of experts", "MoE", inputs, k=EXPERTS + 1)
    inputs = tokens(2) + quantized(4)
    assert_refused("4 or 8 bits", "QMoE", inputs, expert_weight_bits=3, **SWIGLU)
    assert_refused("quant_type", "QMoE", inputs, quant_type="fp4", **SWIGLU)
    assert_refused("weights_prepacked", "QMoE", inputs, weights_prepacked=1, **SWIGLU)
