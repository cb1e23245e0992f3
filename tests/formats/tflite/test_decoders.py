"""The composites of litert-torch's decoders, spelled as its converter spells them."""

import numpy as np
import pytest
from formats.tflite.litert import LiteRT, check
from formats.tflite.writer import Graph

import ulna

HEADS, GROUPS, DEPTH, CAPACITY = 6, 2, 8, 20
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def as_composite(decompose, *arrays):
    """The model, and its decomposition alone, for which LiteRT needs no kernel of that name."""
    g, plain = Graph(), Graph()
    body = Graph(g)
    for each in (body, plain):
        each.output(decompose(each, *map(each.input, arrays)))
    options = {"decomposition_subgraph_index": body.index, "composite_attributes": [0, 0, 1]}
    g.output(g.op("STABLEHLO_COMPOSITE", *map(g.input, arrays), **options))
    g.table.operators[0].builtinOptions2.name = f"odml.{decompose.__name__}"
    return g, plain


def kinds_after_check(decompose, *arrays):
    g, plain = as_composite(decompose, *arrays)
    check(g, expected=LiteRT(plain.bytes()).run(arrays))
    return [layer.op for layer in ulna.load(g.bytes()).explain().layers if layer.kernel != "view"]


def reshape(g, x, *shape):
    return g.op("RESHAPE", x, g.ints(shape))


def transpose(g, x, *order):
    return g.op("TRANSPOSE", x, g.ints(order))


@pytest.mark.parametrize("tokens", [1, 5])
def test_a_norm_becomes_one_layer(tokens):
    def rms_norm(g, x):
        mean = g.op("MEAN", g.op("MUL", x, x), g.ints([2]))
        variance = reshape(g, g.op("ADD", mean, g.constant(np.float32(1e-5))), 1, tokens, 1)
        return g.op("MUL", x, g.op("RSQRT", variance))

    assert kinds_after_check(rms_norm, normal(1, tokens, 24)) == ["rms_norm"]


@pytest.mark.parametrize(("batch", "tokens"), [(1, 1), (1, 5), (2, 3)])
def test_attention_reads_the_cache_where_it_is(batch, tokens):
    def repeated(g, x):
        x = reshape(g, transpose(g, x, 0, 2, 1, 3), batch, GROUPS, 1, CAPACITY, DEPTH)
        x = g.op("BROADCAST_TO", x, g.ints([batch, GROUPS, HEADS // GROUPS, CAPACITY, DEPTH]))
        return reshape(g, x, batch, HEADS, CAPACITY, DEPTH)

    def product(g, a, b, depth, columns):
        a, b = reshape(g, a, -1, tokens, depth), reshape(g, b, -1, depth, columns)
        return g.op("BATCH_MATMUL", a, b)

    def scaled_dot_product_attention(g, queries, keys, values, mask):
        root = g.constant(np.float32(DEPTH**-0.25))
        queries = transpose(g, g.op("MUL", queries, root), 0, 2, 1, 3)
        keys = transpose(g, g.op("MUL", repeated(g, keys), root), 0, 1, 3, 2)
        scores = product(g, queries, keys, DEPTH, CAPACITY)
        scores = reshape(g, scores, batch, HEADS, tokens, CAPACITY) if batch > 1 else scores
        weights = g.op("SOFTMAX", g.op("ADD", scores, mask), beta=1)
        y = product(g, weights, repeated(g, values), CAPACITY, DEPTH)
        return transpose(g, reshape(g, y, batch, HEADS, tokens, DEPTH), 0, 2, 1, 3)

    mask = np.triu(np.full((1, 1, tokens, CAPACITY), -np.inf, np.float32), 8)
    caches = normal(2, batch, CAPACITY, GROUPS, DEPTH)
    queries = normal(batch, tokens, HEADS, DEPTH)
    assert kinds_after_check(scaled_dot_product_attention, queries, *caches, mask) == ["attention"]
