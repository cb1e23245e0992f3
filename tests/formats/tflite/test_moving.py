"""Operators that reshape, fill, copy or resize, against LiteRT."""

import numpy as np
from formats.tflite.drawing import EIGHT_BIT, FLOAT, INTEGER, QUANTIZED, cases, real, stored
from formats.tflite.litert import LiteRT
from formats.tflite.writer import Graph, type_code

ANY = [*FLOAT, "qint8", "qint16", "int64"]


@cases(["RESHAPE"], [*ANY, "bool"])
def test_reshape(g, name):
    shape = g.dims(1, 5)
    wanted = [int(dim) for dim in g.rng.permutation([*shape, 1])]
    if g.flag():
        wanted[g.axis(len(wanted))] = -1
    if g.flag():
        return g.op(name, g.data(shape), new_shape=wanted)
    return g.op(name, g.data(shape), g.parameter(wanted), new_shape=g.pick(None, [], [7]))


@cases(["SQUEEZE"], ANY)
def test_squeeze(g, name):
    shape = g.dims(1, 5, 2)
    axes = [i - g.pick(0, len(shape)) for i, dim in enumerate(shape) if dim == 1 and g.flag()]
    return g.op(name, g.data(shape), squeeze_dims=axes + axes[:1])  # one is listed twice


@cases(["EXPAND_DIMS"], ANY)
def test_expand_dims(g, name):
    shape = g.dims(0, 4)
    axis = g.axis(len(shape) + 1)
    return g.op(name, g.data(shape), g.parameter(g.pick(axis, [axis])))


@cases(["BITCAST"], ["float32", "int32", "uint32"])
def test_bitcast(g, name):
    x = g.data(g.dims(), -1e6, 1e6)
    narrow = g.op(name, x, out=g.pick("uint8", "int16"))
    return [narrow, g.op(name, x, out="int32"), g.op(name, narrow, out="uint32")]


@cases(["SHAPE", "RANK"], ANY)
def test_shape_and_rank(g, name):
    x, out = g.data(g.dims(1, 5)), g.pick(*INTEGER)
    if name == "RANK":
        return g.op(name, x, out="int32")
    return g.op(name, x, out=out, out_type=type_code(out))


@cases(["RANGE"], FLOAT + INTEGER)
def test_range(g, name):
    start, step = g.rng.uniform(-9, 9), g.pick(-2.5, -1, 1, 1.25, 3)
    bounds = start, start + step * g.rng.uniform(1, 9), step
    return g.op(name, *(g.parameter(value, g.type) for value in bounds))


@cases(["FILL"], [*ANY, "bool"])
def test_fill(g, name):
    value = g.data([], constant=g.flag())
    return g.op(name, g.parameter(g.dims(0, 4), g.pick(*INTEGER)), value, out=value)


@cases(["ZEROS_LIKE"], FLOAT + INTEGER)
def test_zeros_like(g, name):
    return g.op(name, g.data(g.dims(0, 4)))


@cases(["BROADCAST_TO"], [*ANY, "bool"])
def test_broadcast_to(g, name):
    shape = g.dims(1, 6, 3)
    return g.op(name, g.data(g.broadcasting(shape)), g.parameter(shape, g.pick(*INTEGER)))


@cases(["BROADCAST_ARGS"], INTEGER)
def test_broadcast_args(g, name):
    shape = g.dims(1, 5)
    return g.op(name, *(g.parameter(g.broadcasting(shape), g.type) for _ in range(2)))


@cases(["TRANSPOSE"], [*ANY, "bool"])
def test_transpose(g, name):
    shape = g.dims(1, 6, 4)
    order = [axis - g.pick(0, len(shape)) for axis in g.rng.permutation(len(shape))]
    return g.op(name, g.data(shape), g.parameter(order))


@cases(["TILE"], [*FLOAT, "qint8", "int64", "bool"])
def test_tile(g, name):
    shape = g.dims()
    return g.op(
        name, g.data(shape), g.parameter([g.integer(1, 3) for _ in shape], g.pick(*INTEGER))
    )


@cases(["REVERSE_V2"], ANY)
def test_reverse(g, name):
    shape = g.dims()
    first = g.integer(0, len(shape) - 1)
    return g.op(name, g.data(shape), g.parameter(range(first, g.integer(first + 1, len(shape)))))


@cases(["REVERSE_SEQUENCE"], [*FLOAT, "uint8", "int64"])
def test_reverse_sequence(g, name):
    shape = g.dims(2, 4)
    batch, sequence = (int(axis) for axis in g.rng.permutation(len(shape))[:2])
    lengths = g.parameter(g.rng.integers(1, shape[sequence] + 1, shape[batch]), g.pick(*INTEGER))
    return g.op(name, g.data(shape), lengths, seq_dim=sequence, batch_dim=batch)


@cases(["CONCATENATION"], [*ANY, "quint8", "bool"])
def test_concatenation(g, name):
    shape, like, parts = g.dims(), g.encoding(), []
    axis = g.axis(len(shape))
    for _ in range(g.integer(1, 4)):
        shape[axis] = g.integer(1, 5)
        parts.append(g.data(shape, like=None if g.kind == "quint8" else like, constant=g.flag()))
    return g.op(name, *parts, out=like, axis=axis)


@cases(["PACK"], ANY)
def test_pack(g, name):
    shape, like, count = g.dims(0, 3), g.encoding(), g.integer(1, 4)
    parts = [g.data(shape, like=like) for _ in range(count)]
    return g.op(name, *parts, values_count=count, axis=g.axis(len(shape) + 1))


@cases(["UNPACK", "SPLIT", "SPLIT_V"], [*FLOAT, "qint8", "qint16", "int32"])
def test_splitting(g, name):
    shape, sizes = g.dims(), g.dims(1, 4)
    axis, count = g.axis(len(shape)), len(sizes)
    shape[axis] = {"UNPACK": count, "SPLIT": count * sizes[0], "SPLIT_V": sum(sizes)}[name]
    x = g.data(shape)
    if name == "UNPACK":
        return g.op(name, x, out=[x] * count, num=count, axis=axis)
    if name == "SPLIT":
        return g.op(name, g.parameter(axis), x, out=[x] * count, num_splits=count)
    sizes[0] = g.pick(sizes[0], -1)
    return g.op(name, x, g.parameter(sizes), g.parameter(axis), out=[x] * count, num_splits=count)


@cases(["SLICE"], [*ANY, "bool"])
def test_slice(g, name):
    shape, dtype = g.dims(1, 5), g.pick(*INTEGER)
    starts = [g.integer(0, dim - 1) for dim in shape]
    sizes = [g.pick(-1, g.integer(1, dim - at)) for dim, at in zip(shape, starts, strict=True)]
    return g.op(name, g.data(shape), g.parameter(starts, dtype), g.parameter(sizes, dtype))


@cases(["STRIDED_SLICE"], [*ANY, "quint8", "int32", "bool"])
def test_strided_slice(g, name):
    """The expected value is NumPy's, for the indexing that the masks spell."""
    shape = g.dims(1, 4, 6)
    x, key, axis = g.data(shape), [], 0
    while axis < len(shape) and (not key or g.integer(0, 5)):
        dim, choice = shape[axis], g.integer(0, 7)
        if choice == 0 and len(key) == axis:
            key.append(None)
        elif choice == 1 and ... not in key:
            key.append(...)
            axis = g.integer(axis, len(shape))
        else:
            bounds = (g.pick(None, g.integer(-dim - 1, dim + 1)) for _ in range(2))
            key.append(g.axis(dim) if choice == 2 else slice(*bounds, g.pick(1, 1, 2, -1, -2)))
            axis += 1
    if ... in key and axis < len(shape):
        key += [slice(None, None, 1)] * (len(shape) - axis)

    def mask(test):
        return sum(test(entry) << i for i, entry in enumerate(key))

    spans = [
        e if isinstance(e, slice) else slice(e if isinstance(e, int) else 0, 0, 1) for e in key
    ]
    fields = [[getattr(span, f) or 0 for span in spans] for f in ("start", "stop", "step")]
    masks = {
        "begin_mask": mask(lambda e: isinstance(e, slice) and e.start is None),
        "end_mask": mask(lambda e: isinstance(e, slice) and e.stop is None),
        "ellipsis_mask": mask(lambda e: e is ...),
        "new_axis_mask": mask(lambda e: e is None),
        "shrink_axis_mask": mask(lambda e: isinstance(e, int)),
    }
    g.checks["expected"] = [np.asarray(g.feeds[0][tuple(key)])]
    return g.op(name, x, *map(g.parameter, fields), **masks)


@cases(["STRIDED_SLICE"], FLOAT)
def test_strided_slice_by_offset(g, name):
    shape = [dim + 3 for dim in g.dims()]
    fields = ([g.integer(low, 2) for _ in shape] for low in (0, 1, 1))
    return g.op(name, g.data(shape), *map(g.ints, fields), offset=True)


@cases(["DYNAMIC_UPDATE_SLICE"], [*FLOAT, "qint8", "int64", "bool"])
def test_update_slice(g, name):
    shape, like = g.dims(), g.encoding()
    update = g.data([g.integer(1, dim) for dim in shape], like=like)
    starts = g.parameter([g.integer(-1, dim) for dim in shape])
    return g.op(name, g.data(shape, like=like), update, starts)


@cases(["PAD", "PADV2", "MIRROR_PAD"], [*ANY, "quint8"])
def test_pad(g, name):
    shape = g.dims()
    x, mode = g.data(shape), g.integer(0, 1)
    limits = [dim - 1 + mode if name == "MIRROR_PAD" else 3 for dim in shape]
    pads = g.parameter(
        [[g.integer(0, most), g.integer(0, most)] for most in limits], g.pick(*INTEGER)
    )
    if name == "PADV2":
        return g.op(name, x, pads, g.data(g.pick([], [1]), like=x.encoding, constant=g.flag()))
    return g.op(name, x, pads, **({"mode": mode} if name == "MIRROR_PAD" else {}))


@cases(["SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"], ANY)
def test_batch_blocks(g, name):
    block = g.dims(1, 2, 3)
    edges = [[g.integer(0, 2), g.integer(0, 2)] for _ in block]
    sizes, batch = [g.integer(5, 8) for _ in block], g.integer(1, 2)
    if name == "SPACE_TO_BATCH_ND":
        sizes = [size * b - sum(pads) for size, b, pads in zip(sizes, block, edges, strict=True)]
    else:
        batch *= int(np.prod(block))
    x = g.data([batch, *sizes, g.integer(1, 5)])
    return g.op(name, x, g.parameter(block), g.parameter(edges))


@cases(["SPACE_TO_DEPTH", "DEPTH_TO_SPACE"], FLOAT + EIGHT_BIT + INTEGER)
def test_depth_blocks(g, name):
    size = g.integer(1, 3)
    factors = [1, size, size, 1] if name == "SPACE_TO_DEPTH" else [1, 1, 1, size * size]
    return g.op(name, g.data(np.multiply(g.dims(4, 4), factors)), block_size=size)


@cases(["RESIZE_NEAREST_NEIGHBOR"], FLOAT + QUANTIZED)
def test_resize_nearest(g, name):
    x, size = g.data(g.dims(4, 4, 9)), g.parameter(g.dims(2, 2, 20))
    g.checks["kernels"] = "reference"
    return g.op(name, x, size, align_corners=g.flag(), half_pixel_centers=g.flag())


@cases(["RESIZE_BILINEAR"], [*FLOAT, "quint8"])
def test_resize_bilinear(g, name):
    options = g.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    g.checks["kernels"] = "reference"
    return g.op(name, g.data(g.dims(4, 4, 9)), g.parameter(g.dims(2, 2, 20)), **options)


@cases(["RESIZE_BILINEAR"], ["qint8", "qint16"])
def test_signed_resize_bilinear(g, name):
    """LiteRT keeps only ten bits of each position here, so its float kernel is the measure."""
    options = g.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    x, size, twin = g.data(g.dims(4, 4, 9)), g.dims(2, 2, 20), Graph()
    floats = twin.input(real(g.feeds[0], x.encoding).astype(np.float32))
    twin.output(twin.op(name, floats, twin.ints(size), **options))
    g.checks["expected"] = [stored(LiteRT(twin.bytes()).run(twin.feeds)[0], x.encoding)]
    return g.op(name, x, g.ints(size), **options)
