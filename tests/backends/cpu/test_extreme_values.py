"""Values that float32 cannot square, and those that a mask hides, against NumPy in float64."""

import numpy as np
import pytest
from onnx import parser

from harness import engine


def run_on_cpu(graph, inputs):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> {graph}')
    loaded = engine.Model(model.SerializeToString(), backends="cpu", threads=2)
    return loaded.run([x.astype(np.float32) for x in inputs])[0]


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True)


SHAPE = (2, 4, 70, 4)
NORMS = {
    "LpNormalization(x)": lambda x: x / np.linalg.norm(x, axis=3, keepdims=True),
    "LpNormalization<axis=2>(x)": lambda x: x / np.linalg.norm(x, axis=2, keepdims=True),
    "RMSNormalization<epsilon=0.0>(x, twos)": (
        lambda x: 2 * x / np.sqrt((x * x).mean(3, keepdims=True))
    ),
    "LayerNormalization<epsilon=0.0>(x, twos, twos)": lambda x: 2 * standardized(x, 3) + 2,
    "InstanceNormalization<epsilon=0.0>(x, twos, twos)": lambda x: 2 * standardized(x, (2, 3)) + 2,
    "GroupNormalization<epsilon=0.0, num_groups=2>(x, twos, twos)": (
        lambda x: 2 * standardized(x.reshape(2, 2, -1), 2).reshape(SHAPE) + 2
    ),
    "GlobalLpPool(x)": lambda x: np.linalg.norm(x, axis=(2, 3), keepdims=True),
}


@pytest.mark.parametrize("size", [1e-25, 1e20, 1e36])
@pytest.mark.parametrize("node", NORMS)
def test_a_norm_takes_numbers_whose_squares_are_out_of_range(node, size):
    x = np.random.default_rng(0).normal(1, 1, SHAPE)
    x[1] *= size
    graph = f"""g (float{list(SHAPE)} x) => (float[] y)
        <float[4] twos = {{2, 2, 2, 2}}> {{ y = {node} }}"""
    np.testing.assert_allclose(run_on_cpu(graph, [x]), NORMS[node](x), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("garbage", [np.nan, np.inf])
@pytest.mark.parametrize("hiding", [-np.inf, np.finfo(np.float32).min])
@pytest.mark.parametrize(("queries", "keys"), [(1, 50), (1, 400), (40, 50), (40, 700)])
def test_hidden_keys_and_values_have_no_effect_wherever_they_lie(queries, keys, hiding, garbage):
    random = np.random.default_rng(0)
    q, k, v = (random.normal(size=(1, 1, length, 16)) for length in (queries, keys, keys))
    seen = random.random(keys) < 0.7
    seen[keys // 4 : 3 * keys // 4] = False
    weights = np.exp(q @ k[:, :, seen].swapaxes(2, 3) / 4)
    expected = weights / weights.sum(3, keepdims=True) @ v[:, :, seen]

    k[:, :, ~seen] = v[:, :, ~seen] = garbage
    mask = np.tile(np.where(seen, 0, hiding), (queries, 1))
    graph = f"""g (float[1,1,{queries},16] q, float[1,1,{keys},16] k, float[1,1,{keys},16] v,
        float[{queries},{keys}] mask) => (float[] y) {{ y = Attention(q, k, v, mask) }}"""
    np.testing.assert_allclose(run_on_cpu(graph, [q, k, v, mask]), expected, atol=1e-5)
