"""Operators that become many layers, beyond what ONNX's own cases try."""

import numpy as np
import pytest
from formats.onnx.graphs import assert_same, check, load, model, node, random, value
from onnx.reference import ReferenceEvaluator


def tokens(count, query_heads, key_heads, heads):
    widths = {"q": 4 * query_heads, "k": 4 * key_heads, "v": 3 * heads, "decay": heads, "beta": 1}
    feed = {name: random(2, count, width) / 2 for name, width in widths.items()}
    return {**feed, "past": random(2, heads, 4, 3)}


def attention(op, outputs, opset, **heads):
    ports = [value(name, shape=[None] * array.ndim) for name, array in tokens(1, 1, 1, 1).items()]
    return model([node(op, "q k v past decay beta", outputs, **heads)], ports, outputs, opset=opset)


def test_linear_attention_as_onnx_runtime_has_it():
    proto = attention("com.microsoft:LinearAttention", "y state", 21, q_num_heads=4, kv_num_heads=2)
    check(proto, *(tokens(count, 4, 2, 2) for count in (5, 1)))


@pytest.mark.parametrize("count", [0, 1, 4])
def test_linear_attention_with_more_value_heads_and_every_state(count):
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 6}
    proto, feed = (
        attention("LinearAttention", "y state states", 29, **heads),
        tokens(count, 2, 2, 6),
    )
    assert_same(load(proto).run(feed), ReferenceEvaluator(proto).run(None, feed))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skip"), [(1, 3, 0), (1, 2, 2), (2, 3, 100)])
def test_counting_n_grams(mode, shortest, longest, skip):
    counter = node(
        "TfIdfVectorizer",
        "x",
        mode=mode,
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=skip,
        pool_int64s=[0, 2, 0, 1, 2, 2, 1, 0, 0, 1, 2, 0, 0, 0],
        ngram_counts=[0, 2, 8],
        ngram_indexes=[3, 0, 6, 1, 2, 5, 4],
        weights=[0.5, 1, 2, 3, 4, 5, 6],
    )
    words = np.random.default_rng(0).integers(0, 4, (3, 20), np.int32)
    feeds = [{"x": x} for x in (words, words[0], words[:, :1])]
    check(model([counter], [value("x", np.int32)]), *feeds)
