"""ONNX Runtime's embedding of tokens and of their positions."""

import numpy as np
import pytest
from formats.onnx.contrib.single import Fed, assert_refused, compare, noise

from formats.onnx import graphs

IDS = Fed([[3, 0, 8, 1], [5, 5, 2, 0]], np.int32)
SEGMENT_IDS = Fed([[0, 0, 1, 1], [0, 1, 1, 0]], np.int32)
MASK = Fed([[1, 1, 1, 1], [1, 0, 1, 0]], np.int32)
SHAPES = [(9, 6), (7, 6), (2, 6), (6,), (6,)]


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("mask", [None, MASK])
@pytest.mark.parametrize("positions", [None, [[6, 1, 0, 3]], [[0, 1, 2, 3], [2, 2, 5, 4]]])
def test_embedding_and_norm(has_segments, mask, positions):
    inputs = [IDS, SEGMENT_IDS, *(noise(i, *shape) for i, shape in enumerate(SHAPES)), mask]
    inputs.append(positions and Fed(positions, np.int32))
    if not has_segments:
        inputs[1] = inputs[4] = None
    compare("EmbedLayerNormalization", inputs, "y counts sum", epsilon=0.1, mask_index_type=1)


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantised_tables(has_segments, dtype):
    inputs = [IDS, SEGMENT_IDS, *(graphs.random(*shape, dtype=dtype) for shape in SHAPES), MASK]
    inputs += [np.float32(0.01 * i) for i in range(1, 6)] + [dtype(20 * i) for i in range(5)]
    if not has_segments:
        inputs[1] = inputs[4] = inputs[10] = inputs[15] = None
    compare("QEmbedLayerNormalization", inputs, "y counts")


def test_a_missing_table_or_a_word_outside_it_is_an_error():
    tables = [noise(i, *shape) for i, shape in enumerate(SHAPES)]
    op = "EmbedLayerNormalization"
    assert_refused("input 3 is missing", op, [IDS, None, tables[0]])
    assert_refused("index 9", op, [Fed(IDS.array + 1), SEGMENT_IDS, *tables])


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [[4], [[0, 1, 2], [7, 3, 3]]])
@pytest.mark.parametrize("shape", [(2, 3, 16), (2, 2, 3, 8)])
@pytest.mark.parametrize(
    ("pairs", "attributes"),
    [
        (4, {}),
        (4, {"num_heads": 2, "scale": 2.0, "is_packed_batching": 1}),
        (2, {"num_heads": 2, "rotary_embedding_dim": 4}),
        (4, {"num_heads": 2, "rotary_embedding_dim": 4}),
    ],
)
def test_rotary_embedding(interleaved, positions, shape, pairs, attributes):
    tables = [noise(seed, 9, pairs) for seed in (1, 2)]
    inputs = [Fed(noise(0, *shape)), Fed(positions, np.int64), *tables]
    loaded = compare("RotaryEmbedding", inputs, interleaved=interleaved, **attributes)
    assert "transpose" not in graphs.kinds(loaded)
