"""Operators that go by indexes, against LiteRT."""

import numpy as np
from formats.tflite.drawing import FLOAT, INTEGER, cases
from formats.tflite.writer import Encoding

ANY = [*FLOAT, "qint8", "qint16", "int64"]


@cases(["GATHER"], [*ANY, "bool"])
def test_gather(g, name):
    shape = g.dims()
    axis = g.integer(0, len(shape) - 1)
    batch = g.integer(0, axis)
    indices = g.rng.integers(0, shape[axis], shape[:batch] + g.dims(0, 2))
    options = {"axis": axis - g.pick(0, len(shape)), "batch_dims": batch}
    x = g.data(shape, constant=g.flag())
    return g.op(name, x, g.parameter(indices, g.pick("int16", *INTEGER)), **options)


def positions(g, shape, leading):
    return np.stack([g.rng.integers(0, dim, leading) for dim in shape], -1)


@cases(["GATHER_ND"], ANY)
def test_gather_nd(g, name):
    shape = g.dims()
    indices = positions(g, shape[: g.integer(1, len(shape))], g.dims(0, 2))
    return g.op(name, g.data(shape), g.parameter(indices, g.pick(*INTEGER)))


@cases(["SCATTER_ND"], [*FLOAT, *INTEGER, "int8", "bool"])
def test_scatter_nd(g, name):
    shape, leading = g.dims(), g.dims(1, 2)
    depth = g.integer(1, len(shape))
    updates = g.data(leading + shape[depth:])
    indices = g.parameter(positions(g, shape[:depth], leading))
    return g.op(name, indices, updates, g.parameter(shape), out=updates)


@cases(["EMBEDDING_LOOKUP"], [*FLOAT, "int8", "int4", "uint8"])
def test_embedding_lookup(g, name):
    shape = [g.integer(2, 9), *g.dims(0, 1), 2 * g.integer(1, 5)]
    ids = g.input(g.rng.integers(0, shape[0], g.integer(1, 6)).astype(np.int32))
    if g.kind == "float32":
        return g.op(name, ids, g.data(shape, constant=True), out="float32")
    scale = g.rng.uniform(0.01, 1, shape[0] if g.kind != "uint8" and g.flag() else None)
    table = g.constant(g.rng.integers(-7, 8, shape).astype(np.int8), Encoding(g.kind, scale))
    return g.op(name, ids, table, out="float32")


@cases(["ONE_HOT"], [*FLOAT, *INTEGER, "int8", "bool"])
def test_one_hot(g, name):
    shape, depth = g.dims(0, 3), g.integer(1, 6)
    indices = g.input(np.asarray(g.rng.integers(-1, depth + 1, shape), g.pick(*INTEGER)))
    on, off = g.data([], constant=g.flag()), g.data([], constant=True)
    return g.op(name, indices, g.parameter(depth), on, off, out=on, axis=g.integer(-1, len(shape)))


@cases(["WHERE"], [*FLOAT, "bool", "int32"])
def test_where(g, name):
    return g.op(name, g.data(g.dims(2, 4), -2, 2), out="int64")


@cases(["UNIQUE"], [*FLOAT, *INTEGER, "int8"])
def test_unique(g, name):
    x, out = g.input(g.rng.integers(-4, 4, g.integer(1, 20)).astype(g.type)), g.pick(*INTEGER)
    return g.op(name, x, out=[x, out], idx_out_type={"int32": 2, "int64": 4}[out])


@cases(["SPARSE_TO_DENSE"], [*FLOAT, *INTEGER, "int8"])
def test_sparse_to_dense(g, name):
    shape, count, dtype = g.dims(), g.integer(1, 5), g.pick(*INTEGER)
    indices = positions(g, shape, [count])
    indices = indices[:, 0] if len(shape) == 1 and g.flag() else indices
    values, background = g.data(g.pick([], [count])), g.data([], constant=g.flag())
    operands = g.parameter(indices, dtype), g.parameter(shape, dtype), values, background
    return g.op(name, *operands, out=values)


@cases(["SEGMENT_SUM"], [*FLOAT, "int32"])
def test_segment_sum(g, name):
    shape = g.dims(1, 3, 7)
    ids = np.cumsum([0, *g.rng.integers(0, 2, shape[0] - 1)])
    return g.op(name, g.data(shape), g.parameter(ids))


@cases(
    [
        "UNSORTED_SEGMENT_SUM",
        "UNSORTED_SEGMENT_PROD",
        "UNSORTED_SEGMENT_MIN",
        "UNSORTED_SEGMENT_MAX",
    ],
    [*FLOAT, "int32"],
)
def test_unsorted_segments(g, name):
    shape, count = g.dims(1, 3), g.integer(1, 5)
    ids = g.rng.integers(-1, count, shape[: g.integer(1, len(shape))])
    return g.op(name, g.data(shape, -2, 2), g.parameter(ids), g.parameter(g.pick(count, [count])))


@cases(["MATRIX_DIAG"], [*FLOAT, *INTEGER, "int8"])
def test_matrix_diag(g, name):
    return g.op(name, g.data(g.dims(1, 3)))


@cases(["MATRIX_SET_DIAG"], [*FLOAT, *INTEGER, "int8"])
def test_matrix_set_diag(g, name):
    shape = g.dims(2, 4)
    return g.op(name, g.data(shape), g.data([*shape[:-2], min(shape[-2:])]))
