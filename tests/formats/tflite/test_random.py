"""Random numbers. With seeds in the file, the first run's are LiteRT's own."""

import numpy as np
import pytest
from formats.tflite.litert import LiteRT, check
from formats.tflite.writer import Graph

from harness.engine import Model

SEEDS = [{"seed": 7}, {"seed2": 1}, {"seed": -(2**62) - 5, "seed2": 2**40 + 3}]


def drawing(name, shape, is_fed=False, **seeds):
    graph = Graph()
    dims = (graph.input if is_fed else graph.constant)(np.array(shape, np.int32))
    graph.output(graph.op(name, dims, out="float32", **seeds))
    return graph


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("shape, is_fed", [([2], False), ([3, 10], True), ([50, 2000], False)])
def test_uniform_numbers_have_literts_bits(shape, is_fed, seeds):
    graph = drawing("RANDOM_UNIFORM", shape, is_fed, **seeds)
    (expected,) = LiteRT(graph.bytes()).run(graph.feeds)
    np.testing.assert_array_equal(Model(graph.bytes()).run(graph.feeds)[0], expected)


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("shape, is_fed", [([2], False), ([3, 10], True), ([50, 2000], False)])
def test_normal_numbers(shape, is_fed, seeds):
    check(drawing("RANDOM_STANDARD_NORMAL", shape, is_fed, **seeds))


@pytest.mark.parametrize("index_type", ["int32", "int64"])
@pytest.mark.parametrize("draws", [1, 7, 300])
def test_multinomial(draws, index_type):
    graph, logits = Graph(), np.random.default_rng(0).standard_normal((4, 9), np.float32)
    logits[1, ::2], logits[2, 1], logits[3] = -np.inf, np.nan, -np.inf
    inputs = graph.input(logits), graph.ints(draws)
    graph.output(graph.op("MULTINOMIAL", *inputs, out=index_type, **SEEDS[2]))
    check(graph)


@pytest.mark.parametrize("seeds, distinct", [({}, 4), ({"seed": 7}, 2)])
def test_runs_differ_and_only_seeds_make_sessions_agree(seeds, distinct):
    source = drawing("RANDOM_UNIFORM", [16], **seeds).bytes()
    runs = [model.run()[0] for model in (Model(source), Model(source)) for _ in range(2)]
    assert len({y.tobytes() for y in runs}) == distinct
