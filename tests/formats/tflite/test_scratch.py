"""Tensors that custom operators work in, as Vela writes them."""

import numpy as np
import pytest
from formats.tflite.writer import Graph

from harness.build import BUILD
from harness.engine import Model, UlnaError

X = np.uint8([1, 2, 3, 4])
CLAIMED = {"plugins": [BUILD / "tests/plugins/scratch.so"], "backends": "scratch,cpu,ref"}


def reverse(g, scratch, x):
    return g.op("Reverse", scratch, x)


def two_in_one_scratch(size=16):
    g = Graph()
    scratch = g.tensor("uint8", [size], name="scratch")
    first = reverse(g, scratch, g.input(X))
    g.output(first, reverse(g, scratch, g.op("TILE", first, g.ints([2]))))
    return g, scratch


@pytest.mark.parametrize("simplify", [False, True])
def test_a_plug_in_works_in_them(simplify):
    model = Model(two_in_one_scratch()[0].bytes(), simplify=simplify, **CLAIMED)
    assert len(model.inputs) == 1
    for x in (X, X * 3):
        assert [y.tolist() for y in model.run([x])] == [x[::-1].tolist(), x.tolist() * 2]


def test_a_branch_may_have_them():
    g = Graph()
    reversing, keeping = Graph(g), Graph(g)
    reversing.output(reverse(reversing, reversing.tensor("uint8", [4]), reversing.input(X)))
    keeping.output(keeping.input(X))
    branches = {"then_subgraph_index": reversing.index, "else_subgraph_index": keeping.index}
    g.output(g.op("IF", g.input(True), g.input(X), out="uint8", **branches))
    model = Model(g.bytes(), **CLAIMED)
    assert model.run([True, X])[0].tolist() == [4, 3, 2, 1]
    assert model.run([False, X])[0].tolist() == [1, 2, 3, 4]


def test_without_the_plug_in_the_operator_is_named():
    with pytest.raises(UlnaError, match=r"UNSUPPORTED.*Reverse"):
        Model(two_in_one_scratch()[0].bytes())


def test_they_count_towards_the_limit():
    with pytest.raises(UlnaError, match="max_session_bytes"):
        Model(
            two_in_one_scratch(1 << 30)[0].bytes(), limits={"max_session_bytes": 1 << 20}, **CLAIMED
        )


@pytest.mark.parametrize("as_output", [False, True])
def test_nothing_else_may_read_them(as_output):
    g, scratch = two_in_one_scratch()
    g.output(scratch if as_output else g.op("TILE", scratch, g.ints([1])))
    with pytest.raises(UlnaError, match="'scratch' has no data"):
        Model(g.bytes(), **CLAIMED)
