"""Float products, convolutions, recurrent layers and Fourier transforms."""

from collections.abc import Iterator

import numpy as np

from .case import (
    FLOAT32,
    FLOAT32_16,
    FLOATS,
    IMAGE,
    SOUND,
    TOKENS,
    WIDE_NUMBERS,
    Case,
    Made,
    Random,
    Shape,
    Typed,
    weights,
)

FEATURES = (1, 64, 40, 40)


def products() -> Iterator[Case]:
    rows, dense = (128, 384), weights(384, 384)
    yield Case("MatMul", "", FLOATS, [rows, dense])
    yield Case("MatMul", "one row", FLOATS, [(1, 768), weights(768, 1024)])
    yield Case("MatMul", "computed", WIDE_NUMBERS, [(6, 128, 64), (6, 64, 128)])
    yield Case("MatMul", "by a vector", FLOAT32, [(512, 768), (768,)])
    yield Case("MatMul", "small batches", FLOAT32, [(10_000, 4, 4), (10_000, 4, 4)])
    yield Case("Gemm", "", FLOATS, [rows, dense, weights(384)], {"transB": 1})
    yield Case("Gemm", "computed", FLOAT32, [(384, 128), (384, 384)], {"transA": 1, "alpha": 0.5})
    yield Case("com.microsoft:FusedGemm", "", FLOAT32, [rows, dense], {"activation": "Relu"})
    for op in ("FusedMatMul", "TransposeMatMul"):
        heads = [(6, 128, 64)] * 2
        yield Case(f"com.microsoft:{op}", "", FLOAT32, heads, {"transB": 1, "alpha": 0.125})
    equations: dict[str, list[Shape]] = {
        "bhqd,bhkd->bhqk": [(1, 6, 128, 64)] * 2,
        "bqc,bchw->bqhw": [(1, 50, 64), FEATURES],
        "bnd,bnd->bn": [TOKENS] * 2,
        "i,j->ij": [(640,)] * 2,
        "bij->bji": [TOKENS],
        "bij->bj": [TOKENS],
        "bii->bi": [(24, 128, 128)],
    }
    for equation, operands in equations.items():
        types = WIDE_NUMBERS if equation.startswith("bhqd") else FLOAT32
        yield Case("Einsum", equation, types, operands, {"equation": equation})
    for count, side in [(10_000, 3), (16, 64)]:
        near_identity = Made(
            lambda g, n=count, s=side: np.eye(s) + g.uniform(-0.1, 0.1, (n, s, s))  # type: ignore[misc]
        )
        yield Case("Det", f"{side}x{side}", FLOAT32, [near_identity])


def convolutions() -> Iterator[Case]:
    same, filters = {"pads": [1] * 4}, weights(64, 64, 3, 3)
    yield Case("Conv", "3x3", FLOAT32_16, [FEATURES, filters, weights(64)], same)
    yield Case("Conv", "1x1", FLOAT32_16, [IMAGE, weights(64, 64, 1, 1)])
    yield Case("Conv", "depthwise", FLOAT32_16, [IMAGE, weights(64, 1, 3, 3)], same | {"group": 64})
    yield Case("Conv", "grouped", FLOAT32, [FEATURES, weights(64, 8, 3, 3)], same | {"group": 8})
    yield Case("Conv", "dilated", FLOAT32, [FEATURES, filters], {"dilations": [2, 2]})
    stem = [(1, 3, 224, 224), weights(32, 3, 3, 3)]
    yield Case("Conv", "stem", FLOAT32, stem, same | {"strides": [2, 2]})
    patches = [(1, 3, 224, 224), weights(192, 3, 16, 16)]
    yield Case("Conv", "patches", FLOAT32, patches, {"strides": [16, 16]})
    yield Case("Conv", "blur", FLOAT32, [(1, 1, 512, 512), weights(1, 1, 5, 5)])
    yield Case("Conv", "computed", FLOAT32, [FEATURES, (64, 64, 3, 3)], same)
    yield Case("Conv", "1-D", FLOAT32, [(1, 128, 500), weights(128, 128, 3)])
    yield Case("Conv", "1-D depthwise", FLOAT32, [SOUND, weights(128, 1, 31)], {"group": 128})
    yield Case("Conv", "3-D", FLOAT32, [(1, 16, 16, 16, 16), weights(16, 16, 3, 3, 3)])
    yield Case("com.microsoft:FusedConv", "", FLOAT32, [FEATURES, filters], {"activation": "Relu"})
    for variant, x, w in [
        ("2x2", FEATURES, weights(64, 32, 2, 2)),
        ("4x4", FEATURES, weights(64, 32, 4, 4)),
        ("1-D", (1, 128, 500), weights(128, 64, 4)),
        ("3-D", (1, 32, 12, 12, 12), weights(32, 16, 2, 2, 2)),
    ]:
        yield Case("ConvTranspose", variant, FLOAT32, [x, w], {"strides": [2] * (len(x) - 2)})
    doubling = {"strides": [2, 2], "group": 64}
    yield Case("ConvTranspose", "depthwise", FLOAT32, [FEATURES, weights(64, 1, 4, 4)], doubling)
    yield Case("DeformConv", "", FLOAT32, [FEATURES, filters, (1, 18, 40, 40)], same)
    causal = [(1, 768, 128), weights(768, 1, 4), weights(768), (1, 768, 3)]
    yield Case("CausalConvWithState", "", FLOAT32, causal, outputs=2, opset=27)
    yield Case("com.microsoft:CausalConvWithState", "contrib", FLOAT32, causal, outputs=2)


def recurrences() -> Iterator[Case]:
    size = {"hidden_size": 128}
    for op, gates in [("LSTM", 4), ("GRU", 3), ("RNN", 1)]:
        one = [weights(1, gates * 128, 128)] * 2 + [weights(1, gates * 256)]
        both = [weights(2, gates * 128, 128)] * 2 + [weights(2, gates * 256)]
        yield Case(op, "", FLOAT32_16, [(100, 1, 128), *one], size)
        yield Case(op, "one step", FLOAT32, [(1, 1, 128), *one], size)
        lengths = Random((8,), 10, 26, "int32")
        attributes = size | {"direction": "bidirectional"}
        yield Case(op, "both ways, lengths", FLOAT32, [(25, 8, 128), *both, lengths], attributes)


def signals() -> Iterator[Case]:
    yield Case("DFT", "real", ("float32", "float64"), [(100, 512, 1)], {"onesided": 1})
    yield Case("DFT", "inverse", FLOAT32, [(100, 512, 2)], {"inverse": 1})
    yield Case("DFT", "of 400", FLOAT32, [(20, 400, 1)], {"onesided": 1})
    yield Case("STFT", "", FLOAT32, [(1, 16000, 1), 160, Typed(np.hanning(512))])


def cases() -> Iterator[Case]:
    for part in (products, convolutions, recurrences, signals):
        yield from part()
