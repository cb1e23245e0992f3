"""Random one-operator models, and the decorator that makes seeded tests of them."""

import os
import zlib

import numpy as np
import pytest
from formats.tflite.litert import check
from formats.tflite.writer import Encoding, Graph

DRAWS = 8  # for each operator and kind
DELEGATED_DRAWS = DRAWS if "ULNA_LONG_TESTS" in os.environ else 3  # also go through the delegate

# A kind is a NumPy type, or a quantised one with "q" in front.
FLOAT = ["float32"]
EIGHT_BIT = ["qint8", "quint8"]
QUANTIZED = [*EIGHT_BIT, "qint16"]
INTEGER = ["int32", "int64"]


def in_spans(x, depth):
    """Rows of that depth, with every 32 values rounded to 127 steps of their largest size."""
    spans = np.pad(x.reshape(-1, depth), [(0, 0), (0, -depth % 32)]).reshape(-1, 32)
    largest = abs(spans).max(1, keepdims=True)
    rounded = np.rint(spans * (np.float32(127) / largest)) * (largest / np.float32(127))
    return rounded.reshape(x.size // depth, -1)[:, :depth].reshape(x.shape)


def real(array, encoding):
    shape = [-1 if axis == encoding.axis else 1 for axis in range(array.ndim)]
    scale, zero_point = (np.reshape(x, shape if np.ndim(x) else ()) for x in encoding[1:3])
    return (array.astype(np.float64) - zero_point) * scale.astype(np.float32)


def stored(values, encoding):
    limits = np.iinfo(encoding.type)
    steps = np.rint(values / np.float32(encoding.scale)) + encoding.zero_point
    return np.clip(steps, limits.min, limits.max).astype(encoding.type)


class Drawing(Graph):
    """A graph whose tensors are of one kind unless told otherwise."""

    def __init__(self, kind="float32", seed=0):
        super().__init__()
        self.kind, self.rng = kind, np.random.default_rng(seed)
        self.quantized = kind.startswith("q")
        self.type = kind.removeprefix("q")
        self.checks = {}  # arguments for check()

    def integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def flag(self):
        return bool(self.integer(0, 1))

    def pick(self, *choices):
        return choices[self.integer(0, len(choices) - 1)]

    def dims(self, low=1, high=4, largest=5):
        """A shape with a rank from `low` to `high`."""
        return [self.integer(1, largest) for _ in range(self.integer(low, high))]

    def axis(self, rank):
        return self.integer(-rank, rank - 1)

    def broadcasting(self, shape):
        """A shape that broadcasts to `shape`."""
        return [self.pick(1, dim, dim) for dim in shape[self.integer(0, len(shape)) :]]

    def encoding(self, low=-4, high=4):
        """One that covers about that range of real numbers."""
        if not self.quantized:
            return Encoding(self.type)
        low, high = low * self.rng.uniform(0.7, 1.3), high * self.rng.uniform(0.7, 1.3)
        if self.type == "int16":
            return Encoding("int16", max(-low, high) / 32767)
        scale = (high - min(low, 0)) / 255
        return Encoding(self.type, scale, round(-min(low, 0) / scale) + np.iinfo(self.type).min)

    def values(self, shape, encoding, low=-4, high=4):
        values = self.rng.uniform(low, high, shape)
        if encoding.scale is not None:
            return np.asarray(stored(values, encoding))
        if encoding.type == "bool":
            return np.asarray(values > (low + high) / 2)
        return np.asarray(np.abs(values) if encoding.type[0] == "u" else values, encoding.type)

    def data(self, shape, low=-4, high=4, like=None, constant=False):
        encoding = like or self.encoding(low, high)
        add = self.constant if constant else self.input
        return add(self.values(shape, encoding, low, high), encoding)

    def parameter(self, values, dtype="int32"):
        """Half the time a constant, and else an input."""
        return self.pick(self.constant, self.input)(np.array(values, dtype))


def cases(names, kinds):
    """Makes a test of `build(drawing, name)`, which returns the operator's outputs."""

    def decorate(build):
        @pytest.mark.parametrize("kind", kinds)
        @pytest.mark.parametrize("name", names)
        def test(name, kind):
            for draw in range(DRAWS):
                drawing = Drawing(kind, zlib.crc32(f"{name} {kind} {draw}".encode()))
                outputs = build(drawing, name)
                drawing.output(*(outputs if isinstance(outputs, list) else [outputs]))
                if draw >= DELEGATED_DRAWS:
                    drawing.checks["delegated"] = None
                check(drawing, **drawing.checks)

        return test

    return decorate
