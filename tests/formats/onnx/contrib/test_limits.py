"""Sizes that a file or a caller only claims are held to the limits, and to the data."""

import numpy as np
import pytest
from formats.onnx.contrib.single import Fed, build, noise

from formats.onnx import graphs
from harness import engine

HUGE = 2**31 - 1
TIGHT = {"max_model_bytes": 16 << 20, "max_session_bytes": 16 << 20, "max_fold_bytes": 1 << 20}
TOKENS, BYTES = Fed(noise(0, 1, 2, 16)), np.zeros((1, 1, 8), np.uint8)
CACHE, ONE = Fed(noise(1, 1, 1, 2, 16)), np.float32([1])


def grouped(total):
    counts = Fed([2], np.int32)
    return [
        *[TOKENS] * 3,
        CACHE,
        CACHE,
        Fed([3], np.int32),
        Fed(total, np.int32),
        *[None] * 9,
        counts,
    ]


@pytest.mark.parametrize(
    ("cause", "op", "inputs", "attributes"),
    [
        ("max_session_bytes", "GroupQueryAttention", grouped(HUGE), {"kv_num_heads": 1}),
        ("INVALID_MODEL", "GroupQueryAttention", grouped(4), {"kv_num_heads": HUGE}),
        ("INVALID_MODEL", "MultiHeadAttention", [TOKENS] * 3, {"num_heads": HUGE}),
        ("INVALID_MODEL", "MatMulNBits", [TOKENS, BYTES, ONE], {"block_size": HUGE}),
        ("INVALID_MODEL", "MatMulNBits", [TOKENS, BYTES, ONE], {"N": HUGE, "K": HUGE}),
        ("max_session_bytes", "MatMulNBits", [TOKENS, BYTES[:0], ONE], {"N": HUGE}),
        ("INVALID_MODEL", "MatMulBnb4", [TOKENS, BYTES, ONE], {"N": HUGE, "quant_type": 0}),
    ],
)
def test_a_huge_size_fails_at_once(cause, op, inputs, attributes):
    usual = {"K": 16, "N": 1, "block_size": 16} if "MatMul" in op else {"num_heads": 1}
    proto, feed = build(op, inputs, **usual | attributes)
    with pytest.raises(engine.UlnaError, match=cause):
        graphs.load(proto, limits=TIGHT).run(feed)
