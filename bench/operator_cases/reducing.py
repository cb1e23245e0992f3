"""Reductions, running sums, sorting, pooling, softmax, norms and losses."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .case import (
    BOOL,
    BYTES,
    EACH_WIDTH,
    FLOAT32,
    FLOAT32_16,
    FLOATS,
    IMAGE,
    LOGITS,
    NUMBERS,
    SCORES,
    SOUND,
    TOKENS,
    VOLUME,
    WIDE_INTEGERS,
    WIDE_NUMBERS,
    Case,
    Made,
    Random,
    indices,
    weights,
)

# A shape, and the axes that are reduced.
AXES = {
    "last": (TOKENS, [2]),
    "middle": (TOKENS, [1]),
    "first": ((512, 768), [0]),
    "image": (IMAGE, [2, 3]),
    "all but channels": ((8, 64, 28, 28), [0, 2, 3]),
    "all": (IMAGE, [0, 1, 2, 3]),
    "short rows": ((100_000, 4), [1]),
    "few columns": ((100_000, 4), [0]),
}
ONE_AXIS = {name: (shape, axes[0]) for name, (shape, axes) in AXES.items() if len(axes) == 1}


def reductions() -> Iterator[Case]:
    for variant, (shape, axes) in AXES.items():
        is_usual = variant in ("last", "middle")
        yield Case("ReduceSum", variant, WIDE_NUMBERS, [shape, axes])
        yield Case("ReduceMax", variant, NUMBERS + BOOL if is_usual else EACH_WIDTH, [shape, axes])
        yield Case("ReduceMean", variant, WIDE_NUMBERS if is_usual else FLOAT32, [shape, axes])
        if not is_usual:
            continue
        yield Case("ReduceMin", variant, NUMBERS + BOOL, [shape, axes])
        for op in ("ReduceL1", "ReduceL2", "ReduceSumSquare"):
            yield Case(op, variant, WIDE_NUMBERS, [shape, axes])
        yield Case("ReduceProd", variant, FLOATS, [Random(shape, 0.9, 1.1), axes])
        yield Case("ReduceProd", variant, WIDE_INTEGERS, [Random(shape, -1, 2), axes])
        yield Case("ReduceLogSum", variant, FLOATS, [Random(shape, 0, 4), axes])
        yield Case("ReduceLogSumExp", variant, FLOATS, [shape, axes])
    for variant, (shape, axis) in {**ONE_AXIS, "channels": ((1, 21, 128, 128), 1)}.items():
        types = NUMBERS if variant in ("last", "channels") else FLOAT32
        yield Case("ArgMax", variant, types, [shape], {"axis": axis})
        yield Case("ArgMin", variant, FLOAT32, [shape], {"axis": axis})
    yield Case("ArgMax", "last of ties", FLOAT32, [LOGITS], {"axis": 1, "select_last_index": 1})


def scans() -> Iterator[Case]:
    for variant in ("last", "middle", "short rows"):
        shape, axis = ONE_AXIS[variant]
        yield Case("CumSum", variant, WIDE_NUMBERS, [Random(shape, 0, 4), axis])
        yield Case("CumProd", variant, FLOATS, [Random(shape, 0.9, 1.1), axis], opset=26)
    yield Case("CumSum", "one long row", FLOAT32, [Random((1, 400_000), 0, 1), 1])
    yield Case("CumSum", "backwards", FLOAT32, [TOKENS, 2], {"reverse": 1, "exclusive": 1})

    yield Case("TopK", "50 of 32000", NUMBERS, [LOGITS, [50]], outputs=2)
    for shape, k in [(LOGITS, 1), ((256, 1000), 5), ((4096, 64), 8), ((1, 100_000), 1000)]:
        yield Case("TopK", f"{k} of {shape[1]}", FLOAT32, [shape, [k]], outputs=2)
    yield Case("TopK", "sorting", ("float32", "int64"), [(1, 32000), [32000]], outputs=2)
    yield Case("TopK", "smallest", FLOAT32, [(512, 512), [20]], {"largest": 0}, outputs=2)
    yield Case("TopK", "channels", FLOAT32, [IMAGE, [4]], {"axis": 1}, outputs=2)
    for variant, end in [("few", 100), ("many", 30_000)]:
        types = ("float32", "int64")
        whole = Made(lambda g, end=end: g.integers(0, end, 30_000).astype(float))  # type: ignore[misc]
        yield Case("Unique", variant, types[:1], [whole], outputs=4)
        yield Case("Unique", variant, types[1:], [indices((30_000,), end)], outputs=4)


def window(rank: int, size: int, stride: int, pad: int = 0, **more: Any) -> dict[str, Any]:
    sizes = {"kernel_shape": [size] * rank, "strides": [stride] * rank}
    return {**sizes, "pads": [pad] * 2 * rank, **more}


def pooling() -> Iterator[Case]:
    windows = {
        "2x2": (IMAGE, window(2, 2, 2)),
        "3x3 stride 2": (IMAGE, window(2, 3, 2, 1)),
        "5x5 stride 1": ((1, 256, 20, 20), window(2, 5, 1, 2)),
        "one channel": ((1, 1, 512, 512), window(2, 3, 1, 1)),
        "dilated": (IMAGE, window(2, 3, 1, 2, dilations=[2, 2])),
        "1-D": (SOUND, window(1, 3, 2, 1)),
        "3-D": (VOLUME, window(3, 2, 2)),
    }
    for variant, (shape, attributes) in windows.items():
        is_usual = variant == "3x3 stride 2"
        yield Case("MaxPool", variant, FLOATS + BYTES if is_usual else FLOAT32, [shape], attributes)
        yield Case("AveragePool", variant, FLOAT32_16 if is_usual else FLOAT32, [shape], attributes)
    for p in (1, 2, 3):
        yield Case("LpPool", f"p={p}", FLOAT32, [IMAGE], window(2, 2, 2, p=p))
    yield Case("MaxPool", "with indices", FLOAT32_16, [IMAGE], window(2, 2, 2), outputs=2)
    corners = Made(lambda _: np.arange(np.prod(IMAGE)).reshape(IMAGE)[..., ::2, ::2])
    yield Case("MaxUnpool", "", FLOAT32, [(1, 64, 40, 40), corners], window(2, 2, 2))
    for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield Case(op, "80x80", FLOAT32_16, [IMAGE], opset=21)
        yield Case(op, "7x7", FLOAT32, [(4, 2048, 7, 7)], opset=21)


def softmax() -> Iterator[Case]:
    lines = {
        "attention": (SCORES, 3),
        "logits": (LOGITS, 1),
        "channels": ((1, 21, 128, 128), 1),
        "short rows": ((100_000, 2), 1),
    }
    for variant, (shape, axis) in lines.items():
        types = FLOATS if variant in ("attention", "channels") else FLOAT32
        yield Case("Softmax", variant, types, [shape], {"axis": axis})
        yield Case("LogSoftmax", variant, types, [shape], {"axis": axis})
        yield Case("Hardmax", variant, FLOAT32, [shape], {"axis": axis})
    for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield Case(op, "", FLOAT32, [(256, 1000), indices((256,), 1000)])
        yield Case(op, "pixels", FLOAT32, [(1, 21, 128, 128), indices((1, 128, 128), 21)])


def norms() -> Iterator[Case]:
    channels, columns = weights(64), weights(768)
    statistics = [channels, channels, channels, Random((64,), 1, 2, constant=True)]
    yield Case("BatchNormalization", "", FLOATS, [IMAGE, *statistics])
    yield Case("InstanceNormalization", "", FLOAT32_16, [IMAGE, channels, channels])
    yield Case("InstanceNormalization", "1-D", FLOAT32, [SOUND, weights(128), weights(128)])
    yield Case("GroupNormalization", "", FLOAT32_16, [IMAGE, channels, channels], {"num_groups": 8})
    yield Case("LayerNormalization", "", FLOATS, [TOKENS, columns, columns])
    yield Case("LayerNormalization", "two axes", FLOAT32, [IMAGE, weights(80, 80)], {"axis": 2})
    yield Case("RMSNormalization", "", FLOATS, [TOKENS, columns])
    yield Case("SimplifiedLayerNormalization", "", FLOAT32_16, [TOKENS, columns])
    for op in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"):
        yield Case(f"com.microsoft:{op}", "", FLOAT32_16, [TOKENS, TOKENS, columns, columns])
    yield Case("com.microsoft:GatedRMSNorm", "", FLOAT32_16, [TOKENS, columns, TOKENS])
    yield Case("MeanVarianceNormalization", "", FLOAT32, [IMAGE])
    for p in (1, 2):
        yield Case("LpNormalization", f"p={p}", FLOATS, [TOKENS], {"p": p})
    yield Case("LpNormalization", "channels", FLOAT32, [IMAGE], {"axis": 1})
    yield Case("LRN", "", FLOAT32_16, [(1, 96, 55, 55)], {"size": 5})


def cases() -> Iterator[Case]:
    for part in (reductions, scans, pooling, softmax, norms):
        yield from part()
