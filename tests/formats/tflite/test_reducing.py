"""Pooling, normalising, reducing and ranking operators against LiteRT."""

import numpy as np
from formats.tflite.drawing import EIGHT_BIT, FLOAT, INTEGER, QUANTIZED, cases, real, stored
from formats.tflite.litert import check
from formats.tflite.writer import NONE, RELU, RELU6, SAME, VALID, Encoding, Graph, type_code


def pool(g, name):
    height, width = g.integer(1, 4), g.integer(1, 4)
    x = g.data(
        [g.integer(1, 2), height + g.integer(0, 6), width + g.integer(0, 6), g.integer(1, 35)]
    )
    options = {
        "padding": g.pick(SAME, VALID),
        "stride_h": g.integer(1, 3),
        "stride_w": g.integer(1, 3),
        "fused_activation_function": g.pick(NONE, RELU, RELU6),
    }
    return g.op(name, x, filter_height=height, filter_width=width, **options)


test_pool = cases(["AVERAGE_POOL_2D", "MAX_POOL_2D"], FLOAT + QUANTIZED)(pool)
test_l2_pool = cases(["L2_POOL_2D"], FLOAT)(pool)

PROBABILITIES = {
    "qint8": Encoding("int8", 1 / 256, -128),
    "quint8": Encoding("uint8", 1 / 256),
    "qint16": Encoding("int16", 1 / 32768),
}


@cases(["SOFTMAX"], FLOAT + QUANTIZED)
def test_softmax(g, name):
    x, beta = g.data([*g.dims(0, 3), g.integer(1, 40)]), g.pick(1.0, 0.5, 2.25)
    if g.kind == "qint16":
        powers = np.exp(beta * real(g.feeds[0], x.encoding))
        g.checks["expected"] = [
            stored(powers / powers.sum(-1, keepdims=True), PROBABILITIES[g.kind])
        ]
    return g.op(name, x, out=PROBABILITIES.get(g.kind), beta=beta)


@cases(["LOG_SOFTMAX"], FLOAT + EIGHT_BIT)
def test_log_softmax(g, name):
    out = Encoding(g.type, 1 / 16, np.iinfo(g.type).max) if g.quantized else None
    return g.op(name, g.data([*g.dims(0, 3), g.integer(2, 40)]), out=out)


@cases(["L2_NORMALIZATION"], FLOAT + EIGHT_BIT)
def test_l2_normalization(g, name):
    out = Encoding(g.type, 1 / 128, np.iinfo(g.type).min + 128) if g.quantized else None
    return g.op(name, g.data([*g.dims(0, 3), g.integer(1, 40)]), out=out)


@cases(["LOCAL_RESPONSE_NORMALIZATION"], FLOAT)
def test_local_response_normalization(g, name):
    bias, alpha, beta = g.rng.uniform(0.2, 2, 3)
    x = g.data([*g.dims(3, 3), g.integer(1, 12)])
    return g.op(name, x, radius=g.integer(0, 5), bias=bias, alpha=alpha, beta=beta)


def reduction(g, name):
    shape = g.dims(1, 4, 3 if name == "REDUCE_PROD" else 6)
    x = g.data(shape, *((-1.5, 1.5) if name == "REDUCE_PROD" else (-4, 4)))
    axes = [g.axis(len(shape)) for _ in range(g.integer(0, 3))]
    rescales = name in ("MEAN", "SUM") and axes
    out = g.encoding(*((-20, 20) if name == "SUM" else (-3, 3))) if rescales else x
    return g.op(name, x, g.parameter(axes), out=out, keep_dims=g.flag())


test_reduction = cases(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"], FLOAT + QUANTIZED + INTEGER)(
    reduction
)
test_product = cases(["REDUCE_PROD"], FLOAT + INTEGER)(reduction)
test_logical_reduction = cases(["REDUCE_ANY", "REDUCE_ALL"], ["bool"])(reduction)


@cases(["ARG_MAX", "ARG_MIN"], [*FLOAT, *EIGHT_BIT, "int32", "bool"])
def test_arg_reduction(g, name):
    shape, out = g.dims(1, 4, 9), g.pick(*INTEGER)
    axis = g.parameter(g.pick([g.axis(len(shape))], -1), g.pick(*INTEGER))
    return g.op(name, g.data(shape), axis, out=out, output_type=type_code(out))


@cases(["CUMSUM"], FLOAT + INTEGER)
def test_cumsum(g, name):
    shape = g.dims()
    axis = g.parameter(g.axis(len(shape)))
    return g.op(name, g.data(shape), axis, exclusive=g.flag(), reverse=g.flag())


@cases(["TOPK_V2"], FLOAT + EIGHT_BIT + INTEGER)
def test_top_k(g, name):
    shape = g.dims(1, 3, 12)
    x, k = g.data(shape), g.parameter(g.integer(1, shape[-1]), g.pick("int32", "int16"))
    return g.op(name, x, k, out=[x, g.pick("int32", "int16")])


@cases(["BUCKETIZE"], [*FLOAT, "float64", *INTEGER])
def test_bucketize(g, name):
    boundaries = sorted(g.integer(-8, 8) / 2 for _ in range(g.integer(1, 6)))
    return g.op(name, g.data(g.dims()), out="int32", boundaries=boundaries)


def test_nan_is_in_the_last_bucket():
    g = Graph()
    g.output(g.op("BUCKETIZE", g.input(np.float32([np.nan, 1])), out="int32", boundaries=[1, 2]))
    check(g)


def test_the_mean_of_nothing_is_nan():
    g = Graph()
    x = g.input(np.ones((2, 3), np.float32), shape_signature=[2, -1])
    g.output(g.op("MEAN", x, g.ints([1])))
    check(g, [g.feeds, [np.ones((2, 0), np.float32)]])
