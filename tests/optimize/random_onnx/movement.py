"""Motifs that move data: transposes around other layers, reshapes, and arithmetic on shapes."""

import math

from optimize.random_onnx import elementwise
from optimize.random_onnx.graph import UnfitError

END = 2**63 - 1


def target(g, source, entries):
    """A shape whose entries are numbers, or tuples of the axes of `source` to multiply."""
    if any(not isinstance(n, int) and max(n) >= source.rank for n in entries):
        raise UnfitError
    sizes = [n if isinstance(n, int) else [source.shape[axis] for axis in n] for n in entries]
    if all(isinstance(n, int) or tuple not in map(type, n) for n in sizes) and g.chance(0.7):
        return [n if isinstance(n, int) else math.prod(n) for n in sizes]
    shape = g.op("Shape", source)

    def size_of(axes):
        if len(axes) > 1:
            return g.op("Mul", size_of(axes[:1]), size_of(axes[1:]))
        if g.chance(0.3):
            return g.op("Unsqueeze", g.op("Gather", shape, axes[0]), [0])
        if g.chance(0.7):
            return g.op("Gather", shape, [axes[0]])
        return g.op("Slice", shape, [axes[0]], [axes[0] + 1])

    return g.op("Concat", *([n] if isinstance(n, int) else size_of(n) for n in entries), axis=0)


def reshape(g, x, source, entries):
    y = g.op("Reshape", x, target(g, source, entries), allowzero=g.mostly(0, 1))
    # A computed 0 copies whatever size is in its place. Ulna may give that empty result the shape
    # that was meant instead; docs/onnx.md says so.
    for given, made in zip(source.values, y.values, strict=True):
        for axes, size in zip(entries, made.shape, strict=True):
            if not isinstance(axes, int) and size != math.prod(given.shape[i] for i in axes):
                raise UnfitError
    return y


def transpose(g, x):
    return g.op("Transpose", x, perm=g.shuffled(range(x.rank)))


def any_axis(g, x):
    return g.between(-x.rank, x.rank - 1)


def any_slice(g, x):
    start, end, step = g.one_of((0, END, 1), (1, END, 1), (0, -1, 1), (0, END, 2), (-1, -END, -1))
    return g.op("Slice", x, [start], [end], [any_axis(g, x)], [step])


def any_gather(g, x):
    return g.op("Gather", x, g.one_of(0, -1, [0], [-1, 0], [[0, 0]]), axis=any_axis(g, x))


def any_split(g, x):
    return g.one_of(*g.op("Split", x, outputs=2, num_outputs=2, axis=any_axis(g, x)))


def three_slices(g, x):
    second, third = g.between(1, 2), g.between(2, 3)
    bounds = [(0, second), (g.one_of(second, second, 1), third), (third, g.one_of(END, END, -1))]
    axis = g.one_of(-1, any_axis(g, x))
    parts = [g.op("Slice", x, [start], [end], [axis]) for start, end in g.shuffled(bounds)]
    return g.op("Concat", *(g.op("Neg", part) for part in parts), axis=axis)


def any_reduce(g, x):
    op = g.one_of("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2")
    axes = g.shuffled(range(x.rank))[: g.between(1, 2)]
    if any(array.size == 0 for array in x.values):
        raise UnfitError  # ONNX Runtime gives such a reduction shapes and values of its own
    return g.op(op, x, axes, keepdims=g.between(0, 1))


def any_reshape(g, x):
    """Merges two axes, cuts one, or adds or drops one of size 1."""
    axis, form = g.between(0, x.rank - 1), g.between(0, 4)
    entries = [(i,) for i in range(x.rank)]
    if form == 0 and axis + 1 < x.rank:
        entries[axis : axis + 2] = [g.one_of(-1, (axis, axis + 1))]
    elif form == 1 and x.rank < 5:
        part = g.one_of(*(n for n in range(1, 5) if x.size(axis) % n == 0))
        entries[axis : axis + 1] = g.shuffled([part, g.one_of(-1, x.size(axis) // part)])
    elif form == 2 and x.rank < 5:
        return g.op("Unsqueeze", x, [axis])
    elif x.shape[axis] == 1:
        return g.op("Squeeze", x, [axis])
    else:
        entries[axis] = -1
        entries = g.shuffled(entries)
    return reshape(g, x, x, entries)


PICKS = (transpose, any_slice, any_gather, any_split, any_reshape)
ALONG_AXES = (
    any_slice,
    any_gather,
    any_split,
    three_slices,
    any_reduce,
    any_reshape,
    any_reshape,
    elementwise.activate,
    lambda g, x: elementwise.affine(g, x, any_axis(g, x)),
    lambda g, x: g.either_way("Add", x, g.like(x)),
    lambda g, x: g.op("Softmax", x, axis=any_axis(g, x)),
    lambda g, x: g.op("Concat", x, g.input(*x.shape), axis=any_axis(g, x)),
    lambda g, x: g.op("Pad", x, [g.between(0, 2) for _ in range(2)], None, [any_axis(g, x)]),
    lambda g, x: g.op("Tile", x, [g.mostly(1, 2) for _ in range(x.rank)]),
    lambda g, x: g.op("Expand", x, [g.mostly(1, 2) for _ in range(x.rank + g.mostly(0, 1))]),
    lambda g, x: g.op("MatMul", x, g.normal(x.size(-1), g.channels(), spread=0.3)),
)


def apply(g, steps, x):
    y = g.one_of(*steps)(g, x)
    if not y.rank:
        raise UnfitError
    return y


def between_transposes(g):
    x = g.anything()
    order = g.shuffled(range(x.rank))
    y = g.op("Transpose", x, perm=order)
    for _ in range(g.between(0, 3)):
        y = apply(g, ALONG_AXES, y)
    if y.rank == x.rank and g.chance(0.6):
        return g.op("Transpose", y, perm=[order.index(axis) for axis in range(x.rank)])
    return transpose(g, y)


def views(g):
    y = g.anything()
    for _ in range(g.between(2, 4)):
        y = apply(g, (any_reshape, any_reshape, transpose, *PICKS), y)
    return y


def restored_shape(g):
    x = g.anything()
    y = g.op("Tanh", g.op("Flatten", x, axis=g.between(0, x.rank)))
    if g.chance(0.5):
        y = g.op("Reshape", y, g.op("Shape", x))
    else:
        y = reshape(g, y, x, [(axis,) for axis in g.mostly(range(x.rank), range(x.rank)[::-1])])
    return g.op("Expand", y, g.op("Shape", g.like(y))) if g.chance(0.4) else y


def expansion(g):
    """As PyTorch writes `expand`, where -1 keeps a size."""
    x = g.anything()
    entries = [g.mostly((axis,), -1) for axis in range(x.rank)]
    sizes, ones = target(g, g.like(x) if g.chance(0.3) else x, entries), [1] * x.rank
    sizes = g.op("Where", g.op("Equal", sizes, g.op("Mul", ones, -1)), ones, sizes)
    y = g.op("Expand", g.input(*map(g.stretching, x.shape)), sizes)
    return g.op("Expand", g.either_way("Add", x, y), g.op("Shape", g.one_of(x, y)))


def positions(g):
    """Adds numbers that count along the last axis, and then restores a shape."""
    x = g.anything()
    length = g.op("Gather", g.op("Shape", g.like(x)), -1)
    counted = g.op("Range", g.mostly(0, 1), length, g.mostly(1, 2))
    y = g.op("Add", x, g.op("Cast", counted, to=g.element_type))
    return g.op(g.one_of("Reshape", "Expand"), y, g.op("Shape", x))


def channel_shuffle(g):
    x, groups = g.image(), g.one_of(2, 2, 3, 4)
    y = reshape(g, x, x, [(0,), groups, x.size(1) // groups, (2,), (3,)])
    y = g.op("Transpose", y, perm=g.mostly([0, 2, 1, 3, 4], [0, 1, 3, 2, 4], [1, 0, 2, 3, 4]))
    return reshape(g, y, x, g.mostly([(0,), -1, (2,), (3,)], [(0,), -1, (3,), (2,)]))


def dealt_channels(g):
    """Every other channel, as ShuffleNet's mobile variants take them."""
    x = g.image()
    half, height, width = x.size(1) // 2, x.size(2), x.size(3)
    if g.chance(0.5):
        y = g.op("Reshape", x, [-1, *g.mostly([half, 2], [2, half]), height, width])
        return g.op("Gather", y, g.between(-2, 1), axis=g.mostly(2, -3, 1, 3, 4))
    y = g.op("Reshape", x, [-1, 2, g.mostly(height * width, width)])
    y = g.op("Reshape", g.op("Transpose", y, perm=[1, 0, 2]), [2, -1, half, height, width])
    return g.op("Gather", y, g.between(-2, 1))


def swapped_keys(g):
    x = g.image()
    y = reshape(g, x, x, [-1, *g.mostly([(2,), (3,)], [(3,), (2,)])])
    return reshape(g, g.op("Transpose", y, perm=[0, 2, 1]), x, [(0,), (1,), (3,), (2,)])


MOTIFS = {
    between_transposes: 6,
    views: 4,
    restored_shape: 2,
    expansion: 2,
    positions: 1,
    channel_shuffle: 1,
    dealt_channels: 1,
    swapped_keys: 1,
}
