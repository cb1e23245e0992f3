"""Attention, rotary embedding, and the other parts of a transformer."""

from collections.abc import Iterator

import numpy as np

from .case import FLOAT32, FLOAT32_16, TOKENS, Case, Random, indices, weights

HIDDEN = Random((1, 128, 384), -1, 1)


def attention() -> Iterator[Case]:
    heads = Random((1, 6, 128, 64), -1, 1)
    yield Case("Attention", "", FLOAT32_16, [heads] * 3)
    yield Case("Attention", "causal", FLOAT32, [heads] * 3, {"is_causal": 1})
    yield Case("Attention", "masked", FLOAT32, [heads] * 3 + [Random((128, 128), type="bool")])
    counts = {"q_num_heads": 6, "kv_num_heads": 6}
    yield Case("Attention", "three axes", FLOAT32, [HIDDEN] * 3, counts)
    new, past = (1, 3, 1, 64), Random((1, 3, 1000, 64), -1, 1)
    decoding = [(1, 9, 1, 64), new, new, None, past, past]
    yield Case("Attention", "decoding", FLOAT32_16, decoding, outputs=3)

    six = {"num_heads": 6}
    projected = [HIDDEN, weights(384, 1152), weights(1152)]
    yield Case("com.microsoft:Attention", "contrib", FLOAT32, projected, six)
    yield Case("com.microsoft:MultiHeadAttention", "", FLOAT32, [HIDDEN] * 3, six)
    groups = {"num_heads": 9, "kv_num_heads": 3}
    for variant, tokens, cache in [("prompt", 128, None), ("decoding", 1, past)]:
        total = tokens + (1000 if cache else 0)
        inputs = [Random((1, tokens, width), -1, 1) for width in (576, 192, 192)]
        lengths = [Random((1,), total - 1, total, "int32"), Random((), total, total + 1, "int32")]
        operands = [*inputs, cache, cache, *lengths]
        yield Case("com.microsoft:GroupQueryAttention", variant, FLOAT32_16, operands, groups, 3)

    linear = [Random((1, 64, 256), -0.2, 0.2)] * 3
    gates = [None, Random((1, 64, 4), -1, 0), Random((1, 64, 4), 0, 1)]
    counts = {"q_num_heads": 4, "kv_num_heads": 4}
    yield Case("LinearAttention", "", FLOAT32, linear + gates, counts, outputs=2, opset=27)
    yield Case("com.microsoft:LinearAttention", "contrib", FLOAT32, linear + gates, counts, 2)


def others() -> Iterator[Case]:
    table, positions = Random((512, 32), -1, 1, constant=True), indices((4, 128), 512)
    heads = (4, 12, 128, 64)
    for variant, interleaved in [("", 0), ("interleaved", 1)]:
        order = {"interleaved": interleaved}
        yield Case("RotaryEmbedding", variant, FLOAT32_16, [heads, table, table, positions], order)
    rotated = [TOKENS, positions, table, table]
    yield Case("com.microsoft:RotaryEmbedding", "contrib", FLOAT32_16, rotated)

    ids = [indices((4, 128), 2000, "int32"), indices((4, 128), 2, "int32")]
    tables = [weights(2000, 384), weights(128, 384), weights(2, 384), weights(384), weights(384)]
    yield Case("com.microsoft:EmbedLayerNormalization", "", FLOAT32, ids + tables, outputs=2)
    narrow = [Random(table.shape, type="uint8", constant=True) for table in tables]
    operands = [*ids, *narrow, None, *[np.float32(0.01)] * 5, *[np.uint8(100)] * 5]
    yield Case("com.microsoft:QEmbedLayerNormalization", "", FLOAT32, operands, outputs=2)

    routing = {"k": 2, "normalize_routing_weights": 1}
    tokens = [Random((32, 256), -1, 1), (32, 8)]
    experts = [weights(8, 512, 256), None, weights(8, 256, 512)]
    yield Case("com.microsoft:MoE", "", FLOAT32, tokens + experts, routing)
    up = [Random((8, 1024, 128), 0, 256, "uint8", True), weights(8, 1024), None]
    down = [Random((8, 256, 256), 0, 256, "uint8", True), weights(8, 256)]
    gating = routing | {"activation_type": "swiglu", "swiglu_fusion": 1}
    yield Case("com.microsoft:QMoE", "", FLOAT32, tokens + up + down, gating, tolerance=0.03)


def cases() -> Iterator[Case]:
    yield from attention()
    yield from others()
