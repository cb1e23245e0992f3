"""The list of cases, and what they share."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from formats.armnn.writer import NCDHW, NCHW, Graph

REAL = ("float32", "uint8", "int8", "int16", "float16")
NO_AXIS = "CpuRef refuses scales along an axis here"


class Case(NamedTuple):
    build: Callable
    arguments: dict
    types: tuple[str, ...]  # the first is the one that CpuRef must take

    def graph(self, type, old=False):
        graph = Graph(type, old)
        self.build(graph, **self.arguments)
        graph.finish()
        return graph


CASES: dict[str, Case] = {}


def case(types=REAL, **choices):
    """Registers the function once for each combination of its arguments."""

    def register(build):
        for values in itertools.product(*choices.values()):
            name = "-".join([build.__name__, *(str(value).replace(" ", "") for value in values)])
            CASES[name] = Case(build, dict(zip(choices, values, strict=True)), types)
        return build

    return register


def laid_out(array, layout):
    """From channels last."""
    return np.moveaxis(array, -1, 1) if layout in (NCHW, NCDHW) else array


def image(graph, layout, *shape, **options):
    """An input, and its real values with channels last. The shape has channels last too."""
    x = graph.input(*laid_out(np.empty(shape), layout).shape, **options)
    return x, np.moveaxis(x.real, 1, -1) if layout in (NCHW, NCDHW) else x.real


def spatial(name, values, axes="ZYX"):
    """Such as strideY and strideX."""
    return {
        f"{name}{axis}": value for axis, value in zip(axes[-len(values) :], values, strict=True)
    }


def padding(pads):
    names = ["Front", "Back", "Top", "Bottom", "Left", "Right"]
    return spatial("pad", np.ravel(pads), names)
