"""Motifs of matrix products: dense layers, and attention as exporters spell it."""

import math

import numpy as np
from optimize.random_onnx import elementwise, movement
from optimize.random_onnx.graph import UnfitError


def project(g, x, outputs):
    return g.op("MatMul", x, g.normal(x.size(-1), outputs, spread=x.size(-1) ** -0.5))


def sequence(g):
    return g.tensor(g.batch(), g.size(1, 9, may_be_empty=True), g.channels())


def dense(g):
    y = project(g, g.anything(), g.channels())
    for _ in range(g.between(0, 2)):
        y = elementwise.affine(g, y, -1)
    y = elementwise.activate(g, y) if g.chance(0.5) else y
    return g.either_way("Add", y, g.like(y)) if g.chance(0.3) else y


def product(g):
    """Of two activations, of which either may be transposed."""
    a = g.anything()
    if a.rank < 2:
        raise UnfitError
    swap = [*range(a.rank - 2), a.rank - 1, a.rank - 2]
    b = g.input(*map(g.stretching, a.shape[:-2]), *a.shape[-2:])
    if g.chance(0.5):
        return g.op("MatMul", g.op("Transpose", a, perm=swap), b)
    return g.op("MatMul", a, g.op("Transpose", b, perm=swap))


def flattened_dense(g):
    x, outputs = sequence(g), g.channels()
    if g.chance(0.4):
        x = g.op("Transpose", x, perm=g.mostly([1, 0, 2], [0, 2, 1]))
    depth, is_transposed = x.size(-1), g.between(0, 1)
    weights = g.normal(*([outputs, depth] if is_transposed else [depth, outputs]), spread=0.3)
    attributes = {"transB": is_transposed, "alpha": g.mostly(1.0, 0.5), "beta": g.mostly(1.0, 2.0)}
    y = g.op("Gemm", g.op("Reshape", x, [-1, depth]), weights, g.normal(outputs), **attributes)
    y = movement.reshape(g, y, x, [*g.mostly([(0,), (1,)], [(1,), (0,)]), g.mostly(outputs, -1)])
    return g.op("Transpose", y, perm=[1, 0, 2]) if g.chance(0.4) else y


def scaled(g, x, probability):
    if not g.chance(probability):
        return x
    factor = elementwise.scalar(g, g.one_of(0.5, 0.7, 2), x)
    return g.either_way("Mul", x, factor) if g.chance(0.6) else g.op("Div", x, factor)


def add_mask(g, scores, shape, hidden):
    def make_mask(*shape):
        return np.where(g.normal(*shape) > 0.8, g.real(hidden), g.normal(*shape))

    shape = [g.stretching(n) for n in shape][g.one_of(0, 0, 0, 1, 2, 3) :]
    if g.chance(0.7):
        return g.either_way("Add", scores, g.input(*shape, make=make_mask))
    flags = g.input(*shape, make=lambda *sizes: np.asarray(g.normal(*sizes) > 0))
    if g.chance(0.3):
        flags = g.op("And", g.op("Expand", np.True_, g.op("Shape", scores)), flags)
    return g.op("Where", flags, *g.shuffled([scores, g.mostly(float(hidden), -1.0, 1.0)]))


def weigh(g, scores, is_guarded):
    weights = g.op(g.mostly("Softmax", "LogSoftmax"), scores, axis=g.mostly(-1, 3, 2))
    if is_guarded:
        return g.op("Where", g.op("IsNaN", weights), g.mostly(0.0, 1.0), weights)
    return weights


def swapped(g, x):
    return g.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def attend(g, queries, keys, values, scores_shape):
    scores = g.op("MatMul", scaled(g, queries, 0.25), scaled(g, keys, 0.15))
    if g.chance(0.1):
        shape = [*map(g.stretching, scores_shape[:-1]), g.mostly(1, scores_shape[-1])]
        scores = g.op(g.one_of("Mul", "Div"), scores, g.input(*shape, make=g.positive))
    scores = scaled(g, scores, 0.6)
    if g.chance(0.1):
        scores = scaled(g, g.op("Tanh", scores), 0.8)
    is_guarded = g.chance(0.2)
    # Whether float16's lowest number swallows a score depends on the type of the sum.
    lowest = np.finfo(np.float32).min if g.real is np.float32 else -1e4
    hidden = -math.inf if is_guarded else g.one_of(-1e4, -30.0, lowest)
    for _ in range(g.one_of(0, 1, 1, 1, 2)):
        scores = scaled(g, add_mask(g, scores, scores_shape, hidden), 0.1)
    weights = weigh(g, scores, is_guarded)
    if g.chance(0.1):
        return swapped(g, g.op("MatMul", swapped(g, values), swapped(g, weights)))
    return g.op("MatMul", weights, values)


def attention_of_any_rank(g):
    leading = [g.size(1, 3) for _ in range(g.one_of(0, 1, 1, 1, 3, 3, 4))]
    rows, columns, depth = g.size(1, 8, may_be_empty=True), g.size(1, 9), g.between(1, 5)

    def operand(*matrix):
        shape = [g.mostly(n, g.stretching(n)) for n in leading][g.mostly(0, 1, 2) :]
        if g.chance(0.6):
            return g.input(*shape, *matrix)
        return swapped(g, g.input(*shape, *reversed(matrix)))

    parts = operand(rows, depth), operand(depth, columns), operand(columns, 3)
    return attend(g, *parts, [*leading, rows, columns])


def windowed_attention(g):
    """Swin's, whose mask is for each window, and not for each image or head."""
    images, windows, heads, tokens = (g.between(1, 3) for _ in range(4))
    x = g.input(images * windows, heads, tokens, 4)
    scores = g.op("MatMul", x, swapped(g, x))
    shape = [images, windows, *g.mostly([heads, tokens], [tokens, heads]), tokens]
    mask = g.normal(*map(g.one_of, shape, [1] * 5))
    scores = g.op("Add", g.op("Reshape", scores, shape), mask)
    return g.op("MatMul", weigh(g, g.op("Reshape", scores, [-1, heads, tokens, tokens]), False), x)


def merged_attention(g):
    """litert-torch's: heads are repeated, and merged with the batch for each product."""
    batch, groups, times, rows, columns = (g.between(1, 3) for _ in range(5))
    heads = groups * times

    def repeated(depth):
        x = g.op("Transpose", g.input(batch, columns, groups, depth), perm=[0, 2, 1, 3])
        axis = g.mostly(2, 1)
        shape = [batch, groups, columns, depth]
        x = g.op("Expand", g.op("Unsqueeze", x, [axis]), [*shape[:axis], times, *shape[axis:]])
        return g.op("Reshape", x, [batch, heads, columns, depth])

    def merged(x):
        return g.op("Reshape", x, [batch * heads, *x.shape[-2:]])

    queries = scaled(g, g.input(batch, heads, rows, 4), 0.7)
    scores = g.op("MatMul", merged(queries), merged(swapped(g, scaled(g, repeated(4), 0.7))))
    shape = [*g.mostly([batch, heads], [heads, batch]), rows, columns]
    if shape[0] > 1 or g.chance(0.3):
        scores = g.op("Reshape", scores, shape)
    scores = g.op("Add", scores, g.input(*(g.one_of(size, 1) for size in shape)))
    values = g.mostly(merged(repeated(3)), g.input(1, columns, 3))
    return g.op("MatMul", merged(weigh(g, scores, False)), values)


def grouped_attention(g):
    """Heads are repeated along a new axis, whatever the sizes, or along the wrong one."""
    batch, groups, times = g.batch(), g.between(1, 3), g.between(2, 3)
    heads, rows, columns = groups * times, g.size(1, 4), g.size(1, 9)
    heads_axis = g.one_of(1, 1, 2)

    def repeated(depth):
        shape = [g.stretching(batch), columns, depth]
        x = g.input(*shape[:heads_axis], groups, *shape[heads_axis:])
        axis = g.mostly(heads_axis + 1, 0, 1, 2, 3, 4)
        counts = [times if i == axis else 1 for i in range(5)]
        copies = g.op(g.one_of("Expand", "Tile"), g.op("Unsqueeze", x, [axis]), counts)
        sizes = g.op("Mul", g.op("Shape", x), [times if i == heads_axis else 1 for i in range(4)])
        y = g.op("Reshape", copies, sizes, allowzero=1)
        return y if heads_axis == 1 else g.op("Transpose", y, perm=[0, 2, 1, 3])

    queries = g.input(g.stretching(batch), g.mostly(heads, 1), rows, 4)
    return attend(g, queries, swapped(g, repeated(4)), repeated(3), [batch, heads, rows, columns])


def reshaped_norm(g):
    """The mean loses its axis, and a reshape at some later step gives it back, or another one."""
    size = g.between(1, 4)
    x, axis = g.input(size, size, size), g.between(0, 2)
    shape = [size] * 3
    shape[g.mostly(axis, 1)] = 1
    steps = [
        lambda y: g.op("Mul", y, g.mostly(1.0, 2.0)),
        lambda y: g.op("Add", y, 1e-3),
        lambda y: g.op("Sqrt", y),
    ]
    steps.insert(g.between(0, 3), lambda y: g.op("Reshape", y, shape))
    y = g.op("ReduceMean", g.op("Mul", x, x), [axis], keepdims=0)
    for step in steps:
        y = step(y)
    return g.op("Div", x, y)


def causal_attention(g):
    """The mask is made from the sizes, as a triangle or by comparing positions."""
    batch, rows = g.batch(), g.size(1, 9)
    queries = g.input(batch, rows, 4)
    keys = queries if g.chance(0.5) else g.input(batch, g.size(1, 9), 4)
    sizes = [g.op("Shape", g.mostly(x, queries, keys), start=1, end=2) for x in (queries, keys)]
    if g.chance(0.5):
        ones = g.op("Expand", np.True_, g.op("Concat", *sizes, axis=0))
        flags = g.op("Trilu", ones, g.one_of(0, 0, 1, -1), upper=g.between(0, 1))
    else:
        down, across = (g.op("Range", g.mostly(0, 1), g.op("Squeeze", n), 1) for n in sizes)
        test = g.one_of("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
        flags = g.either_way(test, g.op("Unsqueeze", down, [1]), g.one_of(across, across, 0, 1))
    if g.chance(0.3):
        words = g.input(batch, 1, keys.shape[1], make=lambda *shape: g.normal(*shape) > -1)
        flags = g.either_way(g.one_of("And", "Or"), flags, words)
    hidden = g.one_of(-math.inf, -math.inf, float(np.finfo(g.real).min), -3.0)
    scores = g.op("MatMul", queries, swapped(g, keys))
    if g.chance(0.5) or g.real is np.float16:
        scores = g.op("Where", flags, *g.shuffled([scores, hidden]))
    else:
        scores = g.op("Add", scores, g.op("Where", flags, *g.shuffled([0.0, hidden])))
    return g.op("MatMul", weigh(g, scores, hidden == -math.inf), keys)


def attention(g):
    """Each of its inputs has sizes of its own."""
    batch, heads, rows = g.batch(), g.size(1, 4), g.size(1, 20, may_be_empty=True)
    columns, depth = g.size(1, g.mostly(9, 80), may_be_empty=True), g.between(1, 9)

    def headed(length, depth, order):
        shape = [g.stretching(batch), g.stretching(heads), length, depth]
        if g.chance(0.5):
            return g.input(*(shape[axis] for axis in order))
        x = g.input(*(shape[axis] for axis in (0, 2, 1, 3)))
        return g.op("Transpose", x, perm=[(0, 2, 1, 3)[axis] for axis in order])

    queries = headed(g.mostly(rows, g.stretching(rows)), depth, (0, 1, 2, 3))
    keys = headed(g.mostly(columns, g.stretching(columns)), depth, (0, 1, 3, 2))
    values = headed(columns, g.mostly(depth, 3), (0, 1, 2, 3))
    y = attend(g, queries, keys, values, [batch, heads, rows, columns])
    return g.op("Transpose", y, perm=[0, 2, 1, 3]) if g.chance(0.5) else y


def self_attention(g):
    x, heads, depth = sequence(g), g.between(1, 4), g.between(1, 8)
    key_heads = g.mostly(heads, 1)

    def split(count, order):
        y = g.op("Reshape", project(g, x, count * depth), [0, 0, g.mostly(count, -1), depth])
        return g.op("Transpose", y, perm=order)

    parts = (
        split(heads, [0, 2, 1, 3]),
        split(key_heads, [0, 2, 3, 1]),
        split(key_heads, [0, 2, 1, 3]),
    )
    batch, length, _ = x.shape
    y = attend(g, *parts, [g.mostly(batch, 3) if batch == 1 else batch, heads, length, length])
    return g.op("Reshape", g.op("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, heads * depth])


def halves_of(g, x, pairs):
    axis = g.mostly(g.one_of(-1, x.rank - 1), -2)
    if g.chance(0.3):
        parts = g.op("Split", x, g.mostly([pairs, pairs], [1, 2 * pairs - 1]), axis=axis, outputs=2)
    else:
        bounds = [(0, g.one_of(pairs, -pairs)), (pairs, g.one_of(2 * pairs, 2**63 - 1))]
        bounds = g.mostly(bounds, [bounds[0]] * 2, [(1, pairs + 1), bounds[1]])
        first, last = g.mostly((0, 2**63 - 1), (0, 1), (1, 2**63 - 1))  # of the leading axis
        parts = [g.op("Slice", x, [first, start], [last, end], [0, axis]) for start, end in bounds]
    return g.mostly(parts, parts[::-1])


def rotary_embedding(g):
    """The tables are any numbers, and have open sizes of their own."""
    batch, heads, tokens = g.batch(), g.between(1, 3), g.size(1, 6, may_be_empty=True)
    pairs = g.one_of(1, 2, 3, 8, 9)
    x = g.input(g.stretching(batch), g.stretching(tokens), heads, 2 * pairs)
    x = g.op("Transpose", x, perm=g.mostly([0, 2, 1, 3], [2, 0, 1, 3]))
    a, b = halves_of(g, x, pairs)

    def table(width):
        shape = [g.stretching(batch), 1, g.stretching(tokens), g.mostly(width, 1)]
        shape = shape[g.one_of(0, 0, 2) :]
        is_fixed = all(isinstance(size, int) for size in shape)
        return g.constant(g.normal(*shape)) if is_fixed and g.chance(0.5) else g.input(*shape)

    def times(part, factor):
        return g.either_way(g.mostly("Mul", "Mul", "Add"), part, factor)

    if g.chance(0.6):
        parts = [g.op(g.mostly("Neg", "Abs"), b), a]
        turned = g.op("Concat", *g.mostly(parts, parts[::-1]), axis=-1)
        straight = times(g.mostly(x, turned, g.like(x)), table(2 * pairs))
        return g.either_way(g.mostly("Add", "Sub"), straight, times(turned, table(2 * pairs)))
    cos, sin = table(pairs), table(pairs)
    low = g.op(g.mostly("Sub", "Add"), times(a, cos), times(b, sin))
    high = g.either_way("Add", times(b, g.mostly(cos, sin)), times(g.mostly(a, b), sin))
    return g.op("Concat", low, high, axis=g.mostly(-1, 1))


MOTIFS = {
    dense: 3,
    product: 1,
    flattened_dense: 3,
    attention: 4,
    self_attention: 3,
    attention_of_any_rank: 3,
    windowed_attention: 1,
    merged_attention: 2,
    grouped_attention: 2,
    reshaped_norm: 1,
    causal_attention: 3,
    rotary_embedding: 4,
}
