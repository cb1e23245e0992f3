"""Axes that are computed, or stored in unusual shapes."""

import numpy as np
import pytest
from formats.tflite.litert import check
from formats.tflite.writer import Graph, type_code

from harness.engine import Model, UlnaError

X = np.random.default_rng(0).normal(size=(2, 4, 6)).astype(np.float32)
NAMES = ["SPLIT", "SPLIT_V", "ARG_MAX", "ARG_MIN"]


def along(g, name, x, axis):
    if name == "SPLIT":
        return g.op(name, axis, x, out=[x, x], num_splits=2)
    if name == "SPLIT_V":
        return g.op(name, x, g.ints([1, -1]), axis, out=[x, x], num_splits=2)
    return g.op(name, x, axis, out=["int32"], output_type=type_code("int32"))


def with_fed_axis(name):
    g = Graph()
    x = g.input(X, shape_signature=[-1] * 3)
    g.output(*along(g, name, x, g.input(np.int32(0))))
    return g


@pytest.mark.parametrize("name", NAMES)
def test_the_axis_changes_between_runs(name):
    runs = [[x, np.array(axis, np.int32)] for x in (X, X.T.copy()) for axis in range(-3, 3)]
    check(with_fed_axis(name), runs)


@pytest.mark.parametrize("name", NAMES)
def test_the_other_axes_may_be_empty(name):
    shapes = {"SPLIT": [(0, 2, 6)] * 2, "SPLIT_V": [(0, 1, 6), (0, 3, 6)]}.get(name, [(0, 6)])
    assert [y.shape for y in Model(with_fed_axis(name).bytes()).run([X[:0], np.int32(1)])] == shapes


@pytest.mark.parametrize("name", NAMES)
def test_the_rank_of_the_result_is_known(name):
    assert len(Model(with_fed_axis(name).bytes()).outputs[0].shape) == (2 if "ARG" in name else 3)


@pytest.mark.parametrize("name", NAMES)
def test_the_axis_comes_from_the_rank(name):
    g = Graph()
    x = g.input(X)
    g.output(*along(g, name, x, g.op("SUB", g.op("RANK", x, out="int32"), g.ints(2))))
    check(g)


@pytest.mark.parametrize("axis", [3, -4, 2**31 - 1])
@pytest.mark.parametrize("name", NAMES)
def test_a_computed_axis_must_exist(name, axis):
    with pytest.raises(UlnaError):
        Model(with_fed_axis(name).bytes()).run([X, np.int32(axis)])


@pytest.mark.parametrize("keep_dims", [False, True])
@pytest.mark.parametrize("name", ["SUM", "MEAN", "REDUCE_MAX", "REDUCE_PROD"])
@pytest.mark.parametrize(("x", "axes"), [(X[0, 0, 0], [0]), (X[0, 0, 0], -1), (X, [[0], [2]])])
def test_the_axes_of_a_reduction(name, x, axes, keep_dims):
    g = Graph()
    g.output(g.op(name, g.input(x), g.ints(axes), keep_dims=keep_dims))
    check(g)
