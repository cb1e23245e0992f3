"""RNN and SVDF against LiteRT, over several runs so that their states count."""

import numpy as np
import pytest
from formats.tflite.litert import check
from formats.tflite.writer import RELU, Encoding, Graph

SEEDS = range(12)


def floats(rng, *shape):
    return rng.uniform(-0.6, 0.6, shape).astype(np.float32)


def more_runs(rng, graph):
    return [[floats(rng, *feed.shape) for feed in graph.feeds] for _ in range(4)]


def rnn_tensors(rng, graph, batch, features, units):
    shapes = (units, features), (units, units), (units,)
    weights = [graph.constant(floats(rng, *shape)) for shape in shapes]
    return [*weights, graph.variable("float32", (batch, units))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["RNN", "UNIDIRECTIONAL_SEQUENCE_RNN"])
def test_rnn(name, seed):
    rng, graph = np.random.default_rng(seed), Graph()
    batch, time, features, units = rng.integers(1, [4, 5, 40, 20])
    options, leading = {"fused_activation_function": seed % 5}, (batch,)
    if name != "RNN":
        options["time_major"] = bool(seed % 2)
        leading = (time, batch) if seed % 2 else (batch, time)
    x = graph.input(floats(rng, *leading, features))
    graph.output(graph.op(name, x, *rnn_tensors(rng, graph, batch, features, units), **options))
    check(graph, more_runs(rng, graph))


@pytest.mark.parametrize("seed", SEEDS)
def test_bidirectional_rnn(seed):
    """In batch-major order, LiteRT ignores an auxiliary input that has no weights."""
    rng, graph = np.random.default_rng(seed), Graph()
    batch, time, features, *units = rng.integers(1, [4, 5, 9, 9, 9])
    merge, auxiliary = bool(seed // 2 % 2), seed // 4
    time_major = bool(seed % 2) or auxiliary == 1
    shape = (time, batch, features) if time_major else (batch, time, features)
    inputs = [graph.input(floats(rng, *shape))]
    for size in units:
        inputs += rnn_tensors(rng, graph, batch, features, size)
    inputs.append(graph.input(floats(rng, *shape)) if auxiliary else None)
    inputs += [graph.constant(floats(rng, n, features)) if auxiliary == 2 else None for n in units]
    options = {"time_major": time_major, "merge_outputs": merge, "fused_activation_function": 4}
    out = ["float32"] * (2 - merge)
    graph.output(*graph.op("BIDIRECTIONAL_SEQUENCE_RNN", *inputs, out=out, **options))
    check(graph, more_runs(rng, graph))


def svdf_sizes(rng):
    batch, features, units, rank, memory = rng.integers(1, [4, 30, 6, 4, 20])
    return batch, features, units, int(rank), units * rank, memory


@pytest.mark.parametrize("seed", SEEDS)
def test_svdf(seed):
    rng, graph = np.random.default_rng(seed), Graph()
    batch, features, units, rank, filters, memory = svdf_sizes(rng)
    inputs = [
        graph.input(floats(rng, batch, features)),
        graph.constant(floats(rng, filters, features)),
        graph.constant(floats(rng, filters, memory)),
        graph.constant(floats(rng, units)) if seed % 2 else None,
        graph.variable("float32", (batch, filters * memory)),
    ]
    graph.output(graph.op("SVDF", *inputs, rank=rank, fused_activation_function=seed % 5))
    check(graph, more_runs(rng, graph))


@pytest.mark.parametrize("seed", SEEDS)
def test_int8_svdf(seed):
    rng, graph = np.random.default_rng(seed), Graph()
    batch, features, units, rank, filters, memory = svdf_sizes(rng)

    def draw(dtype, *shape):
        return rng.integers(-np.iinfo(dtype).max, np.iinfo(dtype).max, shape, dtype)

    inputs = [
        graph.input(draw(np.int8, batch, features), Encoding("int8", 0.01, 9)),
        graph.constant(draw(np.int8, filters, features), Encoding("int8", 0.005)),
        graph.constant(draw(np.int16, filters, memory) // 8, Encoding("int16", 2e-4)),
        graph.constant(draw(np.int32, units) // 1024, Encoding("int32", 2e-7)),
        graph.variable(Encoding("int16", 1e-3), (batch, filters * memory)),
    ]
    out = Encoding("int8", 0.02, -128)
    graph.output(graph.op("SVDF", *inputs, out=out, rank=rank, fused_activation_function=RELU))
    check(graph, [[draw(np.int8, batch, features)] for _ in range(6)])


@pytest.mark.parametrize("stored_as", ["int8", "uint8"])
def test_hybrid_svdf_rounds_its_input_as_litert_does(stored_as):
    rng, graph = np.random.default_rng(0), Graph()
    weights = [rng.integers(-127, 128, (8, size), np.int8) for size in (20, 3)]
    inputs = [graph.input(floats(rng, 2, 20))]
    inputs += [graph.constant(w, Encoding(stored_as, 2**-7)) for w in weights]
    inputs += [None, graph.variable("float32", (2, 24))]
    graph.output(graph.op("SVDF", *inputs, rank=2, asymmetric_quantize_inputs=True))
    check(graph, more_runs(rng, graph))


def test_hybrid_rnn_rounds_its_input_and_state_as_litert_does():
    rng, graph = np.random.default_rng(0), Graph()
    weights = [rng.integers(-127, 128, (8, size), np.int8) for size in (20, 8)]
    inputs = [graph.input(floats(rng, 2, 20))]
    inputs += [graph.constant(w, Encoding("int8", 2**-8)) for w in weights]
    inputs += [graph.constant(floats(rng, 8)), graph.variable("float32", (2, 8))]
    options = {"fused_activation_function": RELU, "asymmetric_quantize_inputs": True}
    graph.output(graph.op("RNN", *inputs, **options))
    check(graph, more_runs(rng, graph))
