"""The graph of each seed."""

import collections
from typing import NamedTuple

import numpy as np
import onnx
from optimize.random_onnx import (
    convolutions,
    elementwise,
    indexing,
    movement,
    quantized,
    transformers,
)
from optimize.random_onnx.graph import RUNS, Graph

FEWEST_NODES, MOST_NODES = 3, 25

# A motif adds some nodes to a graph, and returns their result. Each has a weight.
FLOAT_MOTIFS = convolutions.MOTIFS | elementwise.MOTIFS | movement.MOTIFS | transformers.MOTIFS
FLOAT_MOTIFS |= indexing.MOTIFS

# A kind of graph: its weight, its floats and its motifs.
KINDS = [
    (3, np.float32, FLOAT_MOTIFS | quantized.MOTIFS),
    (2, np.float32, convolutions.MOTIFS | {movement.channel_shuffle: 1}),
    (2, np.float32, transformers.MOTIFS | movement.MOTIFS | {elementwise.norm: 4}),
    (3, np.float32, quantized.MOTIFS),
    (2, np.float16, FLOAT_MOTIFS),
]


class Case(NamedTuple):
    graph: Graph
    model: onnx.ModelProto
    feeds: list[dict[str, np.ndarray]]


def build(seed):
    weights = np.array([kind[0] for kind in KINDS])
    _, real, motifs = KINDS[
        np.random.default_rng(seed).choice(len(KINDS), p=weights / sum(weights))
    ]
    g = Graph(seed, real)
    wanted = g.between(FEWEST_NODES, MOST_NODES - 4)
    while len(g.nodes) < wanted:
        g.attempt(g.random.choices(list(motifs), list(motifs.values()))[0], MOST_NODES)
    readers = collections.Counter(name for node in g.nodes for name in node.input)
    exposure = g.one_of(0, 0, 0.05, 0.2)  # of intermediates, as outputs
    outputs = [
        name for node in g.nodes for name in node.output if not readers[name] or g.chance(exposure)
    ]
    model = g.model(g.nodes, g.inputs, outputs)
    feeds = [{x.name: g.values_of(x.name)[run] for x in model.graph.input} for run in range(RUNS)]
    return Case(g, model, feeds)
