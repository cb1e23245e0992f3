"""Branches, loops, composites and variables."""

import numpy as np
import pytest
from formats.tflite.litert import LiteRT, check
from formats.tflite.writer import Encoding, Graph

from harness.engine import Model, UlnaError

ROW = np.array([[1, -2, 3]], np.float32)
ZERO = np.array(0, np.int32)


def handle(g, name):
    return g.op("VAR_HANDLE", out="resource", shared_name=name)


def read(g, variable, like="float32"):
    return g.op("READ_VARIABLE", variable, out=like)


def assign(g, variable, value):
    g.op("ASSIGN_VARIABLE", variable, value, out=[])


def initialize(g, **makers):
    once = Graph(g)
    for name, make in makers.items():
        assign(once, handle(once, name), make(once))
    g.op("CALL_ONCE", out=[], init_subgraph_index=once.index)


def branch(g, condition, then, otherwise, *arguments, out):
    indices = {"then_subgraph_index": then.index, "else_subgraph_index": otherwise.index}
    return g.op("IF", condition, *arguments, out=out, **indices)


def repeat(g, count, values, step):
    """Applies `step(body, *values)` `count` times. `values` pairs tensors with example arrays."""
    condition, body = Graph(g), Graph(g)
    turn, limit = condition.input(ZERO), condition.input(ZERO)
    for tensor, example in values:
        condition.input(example, tensor)
    condition.output(condition.op("LESS", turn, limit, out="bool"))
    turn, limit = body.input(ZERO), body.input(ZERO)
    results = step(body, *(body.input(example, tensor) for tensor, example in values))
    body.output(body.op("ADD", turn, body.ints(1)), limit, *results)
    operands = [g.ints(0), count, *(tensor for tensor, _ in values)]
    indices = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    return g.op("WHILE", *operands, out=operands, **indices)[2:]


def counts(*numbers):
    return [[np.array(number, np.int32), ROW] for number in numbers]


def test_branches_may_give_different_shapes():
    g = Graph()
    then, otherwise = Graph(g), Graph(g)
    then.output(then.op("MUL", then.input(ROW), then.input(ROW)))
    otherwise.output(otherwise.op("CONCATENATION", otherwise.input(ROW), otherwise.input(ROW)))
    condition, x = g.input([True]), g.input(ROW)
    g.output(branch(g, condition, then, otherwise, x, g.constant(ROW + 1), out=x))
    check(g, [[np.array([flag]), ROW] for flag in (True, False, True)])


def test_a_loop_passes_on_weights_and_runs_any_number_of_times():
    g, weights = Graph(), np.linspace(-1, 1, 9, dtype=np.float32).reshape(3, 3)
    count, x = g.input(ZERO), g.input(ROW)

    def step(body, w, h):
        return w, body.op("TANH", body.op("FULLY_CONNECTED", h, w, None))

    g.output(*repeat(g, count, [(g.constant(weights), weights), (x, ROW)], step))
    check(g, counts(3, 0, 1, 7))


def test_a_loop_value_may_grow():
    g = Graph()
    count, x = g.input(ZERO), g.input(ROW)
    g.output(*repeat(g, count, [(x, ROW)], lambda body, v: [body.op("CONCATENATION", v, v)]))
    check(g, counts(2, 0, 4))


def test_loops_nest():
    g = Graph()
    count, x = g.input(ZERO), g.input(ROW)

    def outer(body, v):
        return repeat(body, body.ints(3), [(v, ROW)], lambda inner, u: [inner.op("ADD", u, u)])

    g.output(*repeat(g, count, [(x, ROW)], outer))
    check(g, counts(2, 1))


def test_a_long_loop_meets_the_time_limit():
    g = Graph()
    count, x = g.input(ZERO), g.input(ROW)
    g.output(*repeat(g, count, [(x, ROW)], lambda body, v: [body.op("TANH", v)]))
    model = Model(g.bytes())
    model.set_time_limit(0.01)
    with pytest.raises(UlnaError, match="TIMED_OUT"):
        model.run(counts(2**31 - 1)[0])


def test_a_composite_runs_as_its_decomposition():
    g = Graph()
    body = Graph(g)
    x, axis = body.input(ROW), body.input(ZERO)
    body.output(body.op("EXP", x), body.op("ARG_MAX", x, axis, out="int32", output_type=2))
    options = {"decomposition_subgraph_index": body.index, "composite_attributes": [0, 0, 1]}
    operands = g.input(ROW), g.ints(1)
    g.output(*g.op("STABLEHLO_COMPOSITE", *operands, out=["float32", "int32"], **options))
    g.table.operators[0].builtinOptions2.name = "example.exp_and_best"
    check(g, expected=[np.exp(ROW), np.array([2], np.int32)])


def running_sum(first_value, shape=ROW.shape):
    g = Graph()
    initialize(g, total=first_value)
    x, total = g.input(np.ones(shape, np.float32)), handle(g, "total")
    before = read(g, total)
    before.table.shape = shape
    assign(g, total, g.op("ADD", before, x))
    g.output(read(g, handle(g, "total")))
    return g


def test_a_variable_lasts_from_run_to_run_until_a_reset():
    g = running_sum(lambda once: once.constant(ROW))
    check(g, [[ROW], [2 * ROW], [ROW]])
    model = Model(g.bytes())
    model.run([ROW])
    model.reset()
    np.testing.assert_array_equal(model.run([ROW])[0], 2 * ROW)


def test_a_variable_may_start_from_a_computed_value():
    shape = [300, 200]
    half = np.float32(0.5)
    g = running_sum(lambda g: g.op("FILL", g.ints(shape), g.constant(half), out="float32"), shape)
    check(g, [g.feeds] * 3)


def test_a_variable_may_grow():
    g = Graph()
    initialize(g, rows=lambda once: once.constant(ROW))
    rows = g.op("CONCATENATION", read(g, handle(g, "rows")), g.input(ROW))
    assign(g, handle(g, "rows"), rows)
    g.output(rows)
    check(g, [[ROW * turn] for turn in range(3)])


@pytest.mark.parametrize("passes_handle", [False, True])
def test_a_loop_changes_a_variable(passes_handle):
    g = Graph()
    initialize(g, total=lambda once: once.constant(ROW), other=lambda once: once.ints([4]))
    count, x = g.input(ZERO), g.input(ROW)

    def step(body, v, *given):
        total = given[0] if given else handle(body, "total")
        assign(body, total, body.op("ADD", read(body, total), v))
        return v, *given

    repeat(g, count, [(x, ROW), *[(handle(g, "total"), ZERO)] * passes_handle], step)
    g.output(read(g, handle(g, "total")), read(g, handle(g, "other"), "int32"))
    outputs = [ROW * 3, np.array([4], np.int32)], [ROW * 3], [ROW * 6]
    model = Model(g.bytes())
    for inputs, expected in zip(counts(2, 0, 3), outputs, strict=True):
        for found, wanted in zip(model.run(inputs), expected, strict=False):
            np.testing.assert_array_equal(found, wanted)


def test_one_branch_changes_a_variable():
    g = Graph()
    initialize(g, kept=lambda once: once.constant(ROW))
    then, otherwise = Graph(g), Graph(g)
    x = then.input(ROW)
    assign(then, handle(then, "kept"), then.op("ADD", x, x))
    then.output(x)
    otherwise.output(otherwise.op("NEG", otherwise.input(ROW)))
    y = branch(g, g.input([True]), then, otherwise, g.input(ROW), out="float32")
    g.output(y, read(g, handle(g, "kept")))
    check(g, [[np.array([turn == 1]), ROW * (turn + 1)] for turn in range(3)])


def recurrence(g, x, like="float32"):
    weights = g.constant(np.linspace(-1, 1, 9, dtype=np.float32).reshape(3, 3))
    state = g.variable(like, ROW.shape)
    return g.op("RNN", x, weights, weights, g.constant(ROW[0]), state, fused_activation_function=4)


def test_a_variable_tensor_starts_at_zero_and_persists():
    g = Graph()
    g.output(recurrence(g, g.input(ROW)))
    check(g, [[ROW]] * 3)


def test_a_variable_tensor_within_a_loop_persists():
    g, unrolled = Graph(), Graph()
    count, x = g.input(ZERO), g.input(ROW)
    g.output(repeat(g, count, [(x, ROW), (x, ROW)], lambda b, v, _: [v, recurrence(b, v)])[1])
    unrolled.output(recurrence(unrolled, unrolled.input(ROW)))
    peer, model = LiteRT(unrolled.bytes()), Model(g.bytes())
    for turns in (2, 3):
        expected = [peer.run([ROW]) for _ in range(turns)][-1]
        np.testing.assert_allclose(model.run(counts(turns)[0]), expected, atol=1e-6)


def test_a_quantised_variable_tensor_starts_at_its_zero_point():
    g = Graph()
    g.output(g.op("DEQUANTIZE", g.variable(Encoding("int8", 0.5, 7), [2]), out="float32"))
    check(g, expected=[np.zeros(2, np.float32)])


def test_a_subgraph_that_calls_itself_is_refused():
    g = Graph()
    condition = g.input([True])
    g.output(branch(g, condition, g, g, condition, out="bool"))
    with pytest.raises(UlnaError, match="max_nesting"):
        Model(g.bytes())


def test_a_variable_is_known_by_both_container_and_name():
    g = Graph()
    x = g.input(ROW)
    keys = [("a", "bc"), ("ab", "c")]

    def handles():
        return [g.op("VAR_HANDLE", out="resource", container=c, shared_name=n) for c, n in keys]

    for variable, value in zip(handles(), [x, g.op("NEG", x)], strict=True):
        assign(g, variable, value)
    g.output(*(read(g, variable) for variable in handles()))
    np.testing.assert_array_equal(Model(g.bytes()).run(g.feeds), [ROW, -ROW])
