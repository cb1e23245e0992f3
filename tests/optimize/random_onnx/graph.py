"""A random ONNX graph under construction, and the inputs for each of its runs.

ONNX Runtime works out new tensors as a motif asks for them. So motifs need no shape rules, can
choose scales that suit the values, and may try what turns out to be invalid.
"""

import dataclasses
import random

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from formats.onnx import graphs

RUNS = 2
MOST_ELEMENTS = 40_000


class UnfitError(Exception):
    """The motif does not suit the tensors that it got, so it is taken back."""


def unoptimized(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


@dataclasses.dataclass(frozen=True)
class Tensor:
    graph: "Graph"
    name: str

    @property
    def values(self):
        """An array for each run."""
        return self.graph.values_of(self.name)

    @property
    def shape(self):
        """A size that differs between runs is a tuple."""
        sizes = zip(*(array.shape for array in self.values), strict=True)
        return [each[0] if len(set(each)) == 1 else each for each in sizes]

    @property
    def rank(self):
        return self.values[0].ndim

    def size(self, axis):
        """Of an axis that has one size, other than 0."""
        size = self.shape[axis]
        if isinstance(size, tuple) or not size:
            raise UnfitError
        return size


class Graph:
    def __init__(self, seed, real):
        self.real = real  # the type of its floats
        self.element_type = helper.np_dtype_to_tensor_dtype(np.dtype(real))
        self.random, self._arrays = random.Random(seed), np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants = [], [], {}
        self.results = []  # of motifs, for later ones to read
        self.slack = {}  # by quantised tensor: how far a right engine's real value may stray
        self._values = {}
        self._serial = 0
        self._openness = self.one_of(0, 0.3, 0.7)

    # ---- Choices

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high):
        if high < low:  # such as the axes of a scalar
            raise UnfitError
        return self.random.randint(low, high)

    def mostly(self, usual, *near_misses):
        return self.one_of(*near_misses) if self.chance(0.12) else usual

    def shuffled(self, items):
        items = list(items)
        self.random.shuffle(items)
        return items

    def size(self, low, high, may_be_empty=False):
        """A number, or an open size: a tuple with one for each run."""
        if not self.chance(self._openness):
            return self.between(low, high)
        last = 0 if may_be_empty and self.chance(0.15) else self.between(low, high)
        return (*(self.between(low, high) for _ in range(RUNS - 1)), last)

    def batch(self):
        return self.size(1, 3, may_be_empty=True)

    def channels(self):
        return self.one_of(1, 2, 3, 4, 4, 6, 8, 8, 12, 16, 17, 24, 32)

    def stretching(self, size):
        """Mostly that size; else one that broadcasts to it, in some runs or all."""
        if isinstance(size, tuple):
            return self.mostly(tuple(self.one_of(1, n, n) for n in size), 1)
        return self.one_of(size, size, size, size, 1, (1,) + (size,) * (RUNS - 1))

    def normal(self, *shape, spread=1.0):
        return np.asarray(self._arrays.standard_normal(shape) * spread, self.real)

    def positive(self, *shape):
        return np.asarray(self._arrays.uniform(0.5, 2, shape), self.real)

    def integers(self, low, high, shape, dtype):
        return np.asarray(self._arrays.integers(low, high, shape, endpoint=True)).astype(dtype)

    # ---- Tensors

    def _name(self, prefix):
        self._serial += 1
        return f"{prefix}{self._serial}"

    def input(self, *shape, make=None):
        name = self._name("x")
        concrete = [[n[run] if isinstance(n, tuple) else n for n in shape] for run in range(RUNS)]
        self._values[name] = [(make or self.normal)(*sizes) for sizes in concrete]
        declared = [self.one_of(None, f"n{n}") if isinstance(n, tuple) else n for n in shape]
        self.inputs.append(graphs.value(name, self._values[name][0].dtype, declared))
        return Tensor(self, name)

    def constant(self, value):
        """Python's floats become the graph's, and its integers int64."""
        if not isinstance(value, np.ndarray | np.generic):
            value = np.asarray(value)
            value = value.astype(self.real if value.dtype.kind == "f" and value.size else np.int64)
        name = self._name("c")
        self.constants[name] = numpy_helper.from_array(np.asarray(value), name)
        return Tensor(self, name)

    def tensor(self, *shape):
        """Mostly a recent result of that rank, whatever its sizes; else an input of that shape."""
        fitting = [x for x in self.results if x.rank == len(shape)]
        if not fitting or self.chance(0.1):
            return self.input(*shape)
        return fitting[-1] if self.chance(0.75) else self.one_of(*fitting)

    def image(self):
        x = self.tensor(self.batch(), self.channels(), self.size(1, 10), self.size(1, 10))
        if not all(all(array.shape[1:]) for array in x.values):
            raise UnfitError  # a batch may be empty, but not an image
        return x

    def anything(self):
        rank = self.results[-1].rank if self.results and self.chance(0.85) else self.between(1, 4)
        if rank == 4:
            return self.image()
        return self.tensor(*[self.size(1, 5, True) for _ in range(rank - 1)], self.channels())

    def like(self, x):
        """Another tensor that broadcasts with `x`, and may be the larger."""
        same = [other for other in self.results if other.shape == x.shape]
        if same and self.chance(0.6):
            return self.one_of(*same)
        shape = [self.mostly(n, self.stretching(n), 2 if n == 1 else n) for n in x.shape]
        return self.input(*shape[self.mostly(0, 1) :])

    def op(self, op, *inputs, outputs=1, **attributes):
        """Inputs are tensors, values for constants, or None."""
        tensors = [x if isinstance(x, Tensor | None) else self.constant(x) for x in inputs]
        names = [x.name if x else "" for x in tensors]
        while names and not names[-1]:
            names.pop()
        made = [Tensor(self, self._name("t")) for _ in range(outputs)]
        self.nodes.append(helper.make_node(op, names, [y.name for y in made], **attributes))
        return made[0] if outputs == 1 else made

    def either_way(self, op, a, b):
        return self.op(op, *self.shuffled([a, b]))

    # ---- Values

    def values_of(self, name):
        if name not in self._values:
            self._evaluate([node for node in self.nodes if node.output[0] not in self._values])
        return self._values[name]

    def _evaluate(self, nodes):
        read = dict.fromkeys(name for node in nodes for name in node.input)
        known = {name: self._values[name] for name in read if name in self._values}
        inputs = [
            graphs.value(name, arrays[0].dtype, [None] * arrays[0].ndim)
            for name, arrays in known.items()
        ]
        made = [name for node in nodes for name in node.output]
        try:
            session = unoptimized(self.model(nodes, inputs, made))
            runs = [session.run(None, {k: v[i] for k, v in known.items()}) for i in range(RUNS)]
        except Exception as error:  # its errors share no narrower class
            raise UnfitError from error
        for arrays in zip(*runs, strict=True):
            if len({a.ndim for a in arrays}) > 1 or max(a.size for a in arrays) > MOST_ELEMENTS:
                raise UnfitError
        self._values.update(zip(made, zip(*runs, strict=True), strict=True))

    def model(self, nodes, inputs, outputs):
        read = {name for node in nodes for name in node.input}
        model = graphs.model(nodes, [x for x in inputs if x.name in read], " ".join(outputs))
        model.graph.initializer.extend(v for k, v in self.constants.items() if k in read)
        return model

    def _is_undefined(self, node):
        """The mean of nothing, or an overflow, which hangs on where float16 is rounded."""
        results = self.values_of(node.output[0])
        if node.op_type == "ReduceMean":
            pairs = zip(self.values_of(node.input[0]), results, strict=True)
            if any(y.size and not x.size for x, y in pairs):
                return True
        return any(np.isposinf(y).any() for y in results)  # minus infinity is a mask

    def attempt(self, motif, most_nodes):
        """Adds the motif if it fits and gives finite values."""
        node_count, input_count = len(self.nodes), len(self.inputs)
        try:
            y = motif(self)
            if (
                len(self.nodes) <= most_nodes
                and not any(map(self._is_undefined, self.nodes[node_count:]))
                and y.rank
                and all(np.isfinite(array).all() for array in y.values)
            ):
                self.results.append(y)
                return
        except UnfitError:
            pass
        del self.nodes[node_count:], self.inputs[input_count:]
