"""Motifs that pick, replace or resample elements, with the layers that `cpu` joins to them."""

import math

import numpy as np
from onnx import TensorProto
from optimize.random_onnx.graph import UnfitError


def expanded_indexes(g):
    """As PyTorch gathers or scatters whole rows."""
    x = g.anything()
    axis = g.between(0, x.rank - 1)
    length = x.size(axis)

    def permutation(*shape):  # ONNX leaves open which of two updates to one place wins
        order = np.array(g.shuffled(range(length))) - g.one_of(0, length)
        return np.broadcast_to(order.reshape([-1] + [1] * (x.rank - 1 - axis)), shape).copy()

    shape = [n if i == axis or g.chance(0.2) else 1 for i, n in enumerate(x.shape)]
    indexes = g.op("Expand", g.input(*shape, make=permutation), g.op("Shape", x))
    if g.chance(0.4):
        return g.op("GatherElements", x, indexes, axis=axis)
    updates = g.mostly(g.input(*x.shape), x)
    reduction = g.one_of("none", "none", "add", "max")
    return g.op("ScatterElements", x, indexes, updates, axis=axis, reduction=reduction)


def depth_blocks(g):
    x = g.mostly(g.input(g.batch(), 4 * g.between(1, 5), 2 * g.between(1, 5), 4), g.image())
    if g.chance(0.3):
        x = g.op("Transpose", x, perm=g.shuffled(range(4)))
    if g.chance(0.5):
        y = g.op("SpaceToDepth", x, blocksize=2)
    else:
        y = g.op("DepthToSpace", x, blocksize=2, mode=g.one_of("DCR", "CRD"))
    return g.op("Transpose", y, perm=g.shuffled(range(4))) if g.chance(0.3) else y


def resized_bytes(g):
    """A picture that is cast, and then resized."""
    shape = [1, g.between(1, 4), g.size(2, 10), g.size(2, 10)]
    picture = g.input(*shape, make=lambda *sizes: g.integers(0, 3, sizes, np.uint8))
    x = g.op("Cast", picture, to=TensorProto.FLOAT)
    scales = np.float32([1, 1, g.one_of(0.5, 1, 2), g.one_of(0.5, 1.5, 2)])
    y = g.op("Resize", x, None, scales, mode=g.mostly("linear", "nearest", "cubic"))
    if any(a.shape == b.shape for a, b in zip(x.values, y.values, strict=True)):
        raise UnfitError  # ONNX Runtime then copies, whatever the scales
    return g.op("Cast", y, to=g.element_type)


def folded_columns(g):
    image, block = [g.between(3, 8), g.between(3, 8)], [g.between(1, 3), g.between(1, 3)]
    pad = g.between(0, 1)
    blocks = math.prod(n + 2 * pad - side + 1 for n, side in zip(image, block, strict=True))
    x = g.input(g.size(1, 2), g.channels() * math.prod(block), blocks)
    return g.op("Col2Im", x, image, block, pads=[pad] * 4)


MOTIFS = {expanded_indexes: 1, depth_blocks: 0.5, resized_bytes: 0.3, folded_columns: 0.3}
