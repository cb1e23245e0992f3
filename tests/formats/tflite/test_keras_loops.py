"""Recurrent layers as Keras converts them, to loops, and loops that only look like those."""

import numpy as np
import pytest
from formats.tflite.litert import LiteRT, check, relative_error
from formats.tflite.writer import Encoding, Graph

from harness.engine import Model

TIME, BATCH, FEATURES, UNITS = 5, 2, 7, 6
ZERO = np.array(0, np.int32)


class Turn:
    """The body of a loop. `twist` names a way in which it differs from what Keras writes."""

    def __init__(self, graph, twist, quantized):
        self.g, self.twist, self.quantized = Graph(graph), twist, quantized
        self.rng = np.random.default_rng(0)
        self.op = self.g.op

    def floats(self, *shape):
        return self.rng.uniform(-0.6, 0.6, shape).astype(np.float32)

    def dense(self, x, depth, gates, biased=True):
        weights = self.floats(gates * UNITS, depth)
        if self.quantized:
            weights = self.g.constant(
                np.rint(weights * 200).astype(np.int8), Encoding("int8", 0.005)
            )
        else:
            weights = self.g.constant(weights)
        bias = self.g.constant(self.floats(gates * UNITS)) if biased else None
        return self.op("FULLY_CONNECTED", x, weights, bias, asymmetric_quantize_inputs=True)

    def split(self, sums, count):
        return self.op("SPLIT", self.g.ints(-1), sums, out=[sums] * count, num_splits=count)

    def columns(self, sums, gate):
        first, end, step = gate * UNITS, (gate + 1) * UNITS, 1
        if self.twist == "backward columns" and gate == 1:
            first, end, step = end - 1, first - 1, -1
        bounds = (self.g.ints([0, first]), self.g.ints([0, end]), self.g.ints([1, step]))
        return self.op("STRIDED_SLICE", sums, *bounds, begin_mask=1, end_mask=1)

    def rnn(self, x, hidden, cell):
        sums = self.op("ADD", self.dense(x, FEATURES, 1), self.dense(hidden, UNITS, 1, False))
        return self.op("SIN" if self.twist == "sine" else "TANH", sums), cell

    def lstm(self, x, hidden, cell):
        fed_back = cell if self.twist == "cell fed back" else hidden
        sums = self.op("ADD", self.dense(x, FEATURES, 4, False), self.dense(fed_back, UNITS, 4))
        shape = (BATCH, 4 * UNITS) if self.twist == "bias for each row" else (4 * UNITS,)
        i, f, c, o = self.split(self.op("ADD", sums, self.g.constant(self.floats(*shape))), 4)
        kept = self.op("MUL", self.op("RELU" if self.twist == "relu gate" else "LOGISTIC", f), cell)
        after = self.op("ADD", kept, self.op("MUL", self.op("TANH", c), self.op("LOGISTIC", i)))
        shown = cell if self.twist == "old cell shown" else after
        return self.op("MUL", self.op("LOGISTIC", o), self.op("TANH", shown)), after

    def gru(self, x, hidden, cell, reset_after=True):
        own = self.split(self.dense(x, FEATURES, 3), 3)
        sums = self.dense(hidden, UNITS, 3)
        update, reset = (
            self.op("LOGISTIC", self.op("ADD", own[i], self.columns(sums, i))) for i in range(2)
        )
        if reset_after:
            term = self.op("MUL", reset, self.columns(sums, 2))
        else:
            term = self.dense(self.op("MUL", reset, hidden), UNITS, 1)
        one = self.g.constant(np.float32(0.9 if self.twist == "less than one" else 1))
        rest = self.op("SUB", one, reset if self.twist == "other gate" else update)
        fresh = self.op("MUL", rest, self.op("TANH", self.op("ADD", own[2], term)))
        return self.op("ADD", self.op("MUL", update, hidden), fresh), cell

    def gru_reset_before(self, x, hidden, cell):
        return self.gru(x, hidden, cell, False)

    def listed(self, number, rest):
        first = self.op("RESHAPE", number, self.g.ints([1]))
        return self.op("CONCATENATION", first, self.g.ints([rest, rest]))

    def write(self, items, turn, after, item):
        head = self.op("SLICE", items, self.g.ints([0] * 3), self.listed(turn, -1))
        start = turn if self.twist == "inserts" else after
        tail = self.op("SLICE", items, self.listed(start, 0), self.g.ints([-1] * 3))
        return self.op("CONCATENATION", head, item, tail)


def keras_loop(cell, twist=None, keeps_all=True, quantized=False):
    g = Graph()
    body, condition = Turn(g, twist, quantized), Graph(g)
    states = [body.floats(BATCH, UNITS), body.floats(BATCH, UNITS)]
    length = TIME + (twist == "longer list") if keeps_all else 1
    examples = [
        ZERO,
        body.floats(length, BATCH, UNITS),
        *states,
        body.floats(TIME, BATCH, FEATURES),
    ]
    turn = next(iter([condition.input(example) for example in examples]))
    limit = condition.ints(TIME - (twist == "stops early"))
    condition.output(condition.op("LESS", turn, limit, out="bool"))

    turn, items, hidden, state, x = (body.g.input(example) for example in examples)
    after = body.op("ADD", turn, body.g.ints(2 if twist == "skips" else 1))
    row = body.op("GATHER", x, body.g.ints(1) if twist == "one row" else turn)
    next_hidden, next_state = getattr(body, cell)(row, hidden, state)
    shown = hidden if twist == "old state listed" else next_hidden
    item = body.op("RESHAPE", shown, body.g.ints([1, BATCH, UNITS]))
    items = body.write(items, turn, after, item) if keeps_all else item
    body.g.output(after, items, next_hidden, next_state, x)
    for index, example in zip(body.g.table.outputs, examples, strict=True):
        declared = body.g.table.tensors[index]
        declared.shape, declared.hasRank = list(example.shape), True

    operands = [g.ints(int(twist == "starts late")), *map(g.input, examples[1:])]
    indices = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.g.index}
    g.output(*g.op("WHILE", *operands, out=operands, **indices)[:4])
    return g


def kinds(graph):
    return {place.kind for place in Model(graph.bytes()).placements}


CELLS = ["rnn", "lstm", "gru", "gru_reset_before"]


@pytest.mark.parametrize("keeps_all", [False, True])
@pytest.mark.parametrize("cell", CELLS)
def test_a_loop_around_a_cell_becomes_its_layer(cell, keeps_all):
    graph = keras_loop(cell, keeps_all=keeps_all)
    check(graph)
    found = kinds(graph)
    assert cell.split("_")[0] in found
    assert "while" not in found


@pytest.mark.parametrize("cell", CELLS)
def test_a_dynamic_range_loop_rounds_as_its_products_did(cell):
    graph = keras_loop(cell, quantized=True)
    model = Model(graph.bytes())
    assert any("_dynamic_" in place.kernel for place in model.placements)
    found, expected = (engine.run(graph.feeds)[1] for engine in (model, LiteRT(graph.bytes())))
    assert relative_error(found, expected) < 1e-4
    assert "while" not in kinds(graph)


ANY_CELL = ["stops early", "starts late", "longer list", "one row", "old state listed"]


@pytest.mark.parametrize(
    ("cell", "twist"),
    [
        *(("rnn", twist) for twist in [*ANY_CELL, "sine", "inserts"]),
        *(
            ("lstm", t)
            for t in ["cell fed back", "bias for each row", "relu gate", "old cell shown"]
        ),
        *(("gru", twist) for twist in ["less than one", "other gate", "backward columns"]),
    ],
)
def test_a_loop_that_differs_stays_a_loop(cell, twist):
    graph = keras_loop(cell, twist)
    check(graph)
    found = kinds(graph)
    assert "while" in found
    assert ("update_slice" in found) == (twist not in ("starts late", "inserts"))


def test_a_loop_that_skips_rows_stays_a_loop():
    graph = keras_loop("rnn", "skips", keeps_all=False)
    check(graph)
    assert "while" in kinds(graph)
