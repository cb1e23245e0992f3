"""Sequences and optionals within a graph, against ONNX Runtime."""

import numpy as np
import pytest
from formats.onnx.graphs import assert_same, check, graph, kinds, load, model, node, random, value
from formats.onnx.test_files import refusal
from onnx import TensorProto, helper

from harness import engine

X = random(3, 7, 2)
NUMBERS = {"zero": 0, "one": 1, "two": 2, "last": -1, "first_axis": [0], "second_axis": [1]}
SHAPES = [X.shape, [None] * 3, None]
FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
LIST = helper.make_sequence_type_proto(FLOATS)
INTEGER = value("i", np.int64, [])
FLAG = value("flag", bool, [])


def loop_body(nodes, states, outputs):
    inputs = [value("step", np.int64, []), value("on", bool, []), *states]
    return graph([node("Identity", "on", "still_on"), *nodes], inputs, f"still_on {outputs}")


def run_at(nodes, outputs, positions, shape=X.shape, **constants):
    proto = model(nodes, [value("x", shape=shape), INTEGER], outputs, {**NUMBERS, **constants})
    return check(proto, *({"x": X, "i": np.array(i)} for i in positions))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(
    ("split", "axis", "keepdims"),
    [
        (None, 0, 0),
        (None, 1, 1),
        (None, -1, 0),
        (3, 1, 1),
        (2, -3, 1),
        ([2, 0, 5], -2, 1),
        (1, 1, 0),
    ],
)
def test_pieces_are_read_counted_edited_and_joined(shape, split, axis, keepdims):
    inputs, constants = ("x", {}) if split is None else ("x split", {"split": split})
    nodes = [
        node("SplitToSequence", inputs, "s", axis=axis, keepdims=keepdims),
        node("SequenceLength", "s", "count"),
        node("SequenceAt", "s last", "a"),
        node("SequenceAt", "s i", "b"),
        node("SequenceErase", "s i", "fewer"),
        node("SequenceInsert", "fewer b zero", "turned"),
        node("SequenceAt", "turned one", "c"),
        node("ConcatFromSequence", "turned", "d", axis=axis if keepdims else max(axis, -2)),
    ]
    run_at(nodes, "count a b c d", [0, 1, -1, -2], shape, **constants)


def test_chunks_at_constant_places_cost_only_their_slices():
    nodes = [
        node("SplitToSequence", "x one", "s", axis=2),
        node("SequenceAt", "s zero", "a"),
        node("SequenceAt", "s one", "b"),
        node("Sub", "a b"),
    ]
    for shape in (X.shape, [None, None, 2]):
        loaded = check(model(nodes, [value("x", shape=shape)], constants=NUMBERS), {"x": X})
        assert set(kinds(loaded)) <= {"slice", "split", "sub"}


def test_pieces_follow_a_shape_given_when_loading():
    nodes = [node("SplitToSequence", "x two", "s"), node("SequenceAt", "s last")]
    larger = random(8, 1)
    loaded = load(model(nodes, {"x": X[:, 0]}, constants=NUMBERS), shapes={"x": larger.shape})
    assert_same(loaded.run([larger]), [larger[6:]])


def test_items_may_differ_in_shape_and_rank():
    nodes = [
        node("SequenceConstruct", "x number nothing", "s"),
        node("SequenceInsert", "s row last", "t"),
        node("SequenceAt", "t i", "a"),
        node("SequenceErase", "t", "u"),
        node("SequenceAt", "u last", "b"),
        node("SequenceInsert", "s row i", "v"),
        node("SequenceAt", "v two", "c"),
    ]
    run_at(nodes, "a b c", range(-3, 4), number=random(), nothing=random(0, 2), row=random(4))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(
    ("axis", "new_axis"), [(a, n) for n in (0, 1) for a in range(-3 - n, 3 + n)]
)
def test_a_list_built_in_a_loop(shape, axis, new_axis):
    step = [
        node("Cast", "step", "factor", to=TensorProto.FLOAT),
        node("Mul", "x factor", "item"),
        node("SequenceInsert", "so_far item", "more"),
    ]
    body = loop_body(step, [helper.make_value_info("so_far", LIST)], "more")
    nodes = [
        node("SequenceEmpty", "", "none"),
        node("Loop", "i true none", "all", body=body),
        node("ConcatFromSequence", "all", axis=axis, new_axis=new_axis),
    ]
    loaded = run_at(nodes, "y", [4, 1], shape, true=True)
    assert shape is None or len(loaded.outputs[0].shape) == 3 + new_axis


def test_a_loop_reads_a_list_from_outside_and_the_one_that_it_builds():
    step = [
        node("SequenceAt", "rows step", "row"),
        node("SequenceAt", "so_far last", "before"),
        node("Concat", "before row", "item", axis=0),
        node("SequenceInsert", "so_far item", "more"),
    ]
    body = loop_body(step, [helper.make_value_info("so_far", LIST)], "more row")
    nodes = [
        node("SplitToSequence", "x", "rows", axis=1, keepdims=0),
        node("SequenceConstruct", "seed", "start"),
        node("Loop", "i true start", "all seen", body=body),
        node("ConcatFromSequence", "all", axis=0),
    ]
    run_at(nodes, "y seen", [7, 2], true=True, seed=random(1, 2))


def test_a_long_list_is_built_in_linear_time_and_memory():
    """Copying the list in each turn would move 80 GB."""
    step = [node("SequenceInsert", "so_far x", "more")]
    body = loop_body(step, [helper.make_value_info("so_far", LIST)], "more")
    nodes = [
        node("SequenceEmpty", "", "none"),
        node("Loop", "i - none", "all", body=body),
        node("ConcatFromSequence", "all", axis=0, new_axis=1),
    ]
    feed = {"x": random(100), "i": np.array(20_000)}
    (stack,) = load(model(nodes, feed)).run(feed)
    assert stack.shape == (20_000, 100) and (stack == feed["x"]).all()


def test_branches_give_lists_of_different_lengths():
    one = graph([node("SequenceInsert", "s x", "longer")], [], "longer")
    other = graph([node("SplitToSequence", "x", "pieces")], [], "pieces")
    nodes = [
        node("SequenceConstruct", "x", "s"),
        node("If", "flag", "t", then_branch=one, else_branch=other),
        node("SequenceLength", "t", "count"),
        node("ConcatFromSequence", "t", axis=1),
    ]
    feeds = [{"x": X, "flag": np.array(flag)} for flag in (True, False)]
    check(model(nodes, feeds[0], "count y"), *feeds)


def test_a_subgraph_is_mapped_over_sequences():
    inputs = [value(name) for name in ("a", "b", "c")]
    nodes = [node("Add", "a b", "sum"), node("Mul", "sum c", "p"), node("Shape", "a", "q")]
    outputs = [value("p"), value("q", np.int64)]
    nodes = [
        node("SplitToSequence", "x lengths", "s", axis=1),
        node("SequenceMap", "s s scale", "products shapes", body=graph(nodes, inputs, outputs)),
        node("ConcatFromSequence", "products", axis=1),
        node("SequenceAt", "shapes i", "z"),
    ]
    run_at(nodes, "y z", [0, 2], lengths=[1, 4, 2], scale=random(2))


@pytest.mark.parametrize("is_list", [False, True])
def test_an_optional_from_a_branch(is_list):
    made = node("SequenceConstruct" if is_list else "Neg", "x", "made")
    some = graph([made, node("Optional", "made", "some")], [], "some")
    none = graph([node("Optional", "", "none", type=LIST if is_list else FLOATS)], [], "none")
    read = node("SequenceAt", "got zero", "read") if is_list else node("Exp", "got", "read")
    use = graph([node("OptionalGetElement", "maybe", "got"), read], [], "read")
    skip = graph([node("Identity", "x", "same")], [], "same")
    nodes = [
        node("If", "flag", "maybe", then_branch=some, else_branch=none),
        node("OptionalHasElement", "maybe", "has"),
        node("If", "has", then_branch=use, else_branch=skip),
    ]
    feeds = [{"x": X, "flag": np.array(flag)} for flag in (True, False)]
    check(model(nodes, feeds[0], "has y", NUMBERS), *feeds)

    unguarded = load(model([nodes[0], *use.node], feeds[0], "read", NUMBERS))
    unguarded.run(feeds[0])
    with pytest.raises(engine.UlnaError, match="got"):
        unguarded.run(feeds[1])


def test_a_loop_fills_an_optional_state():
    get = graph([node("OptionalGetElement", "maybe", "got")], [], "got")
    start = graph([node("Identity", "x", "same")], [], "same")
    step = [
        node("OptionalHasElement", "maybe", "has"),
        node("If", "has", "before", then_branch=get, else_branch=start),
        node("Add", "before x", "sum"),
        node("Optional", "sum", "after"),
    ]
    state = helper.make_value_info("maybe", helper.make_optional_type_proto(FLOATS))
    nodes = [
        node("Optional", "", "none", type=FLOATS),
        node("Loop", "i true none", "end", body=loop_body(step, [state], "after")),
        node("OptionalGetElement", "end"),
    ]
    loaded = load(model(nodes, [value("x", shape=X.shape), INTEGER], constants={"true": True}))
    assert_same(loaded.run([X, np.array(3)]), [4 * X])


@pytest.mark.parametrize(
    "tail",
    [
        [node("SequenceAt", "s i")],
        [node("SequenceErase", "s i", "t"), node("SequenceLength", "t")],
        [node("SequenceInsert", "s x i", "t"), node("SequenceLength", "t")],
        [node("SequenceErase", "s i", "t"), node("SequenceAt", "t zero")],
    ],
)
@pytest.mark.parametrize("position", [4, -4])
def test_a_position_past_the_ends_fails_the_run(tail, position):
    feed = {"x": X, "i": np.array(position)}
    loaded = load(model([node("SplitToSequence", "x", "s"), *tail], feed, constants=NUMBERS))
    with pytest.raises(engine.UlnaError):
        loaded.run(feed)


def test_items_that_do_not_fit_together_fail_the_run():
    nodes = [
        node("SequenceConstruct", "x", "s"),
        node("Transpose", "x", "turned"),
        node("SequenceInsert", "s turned i", "t"),
        node("ConcatFromSequence", "t", axis=0, new_axis=1),
    ]
    feed = {"x": X, "i": np.array(0)}
    with pytest.raises(engine.UlnaError):
        load(model(nodes, feed)).run(feed)


@pytest.mark.parametrize(
    ("tail", "status", "words"),
    [
        (node("Identity", "s"), "UNSUPPORTED", "output 'y' is a sequence"),
        (node("Neg", "s"), "INVALID_MODEL", "input 0 is not a tensor"),
        (node("SequenceLength", "x"), "INVALID_MODEL", "needs a sequence"),
        (node("SequenceInsert", "s zero"), "INVALID_MODEL", "of one type"),
        (node("local:Mystery", "s"), "UNSUPPORTED", "local:Mystery"),
    ],
)
def test_a_sequence_in_the_wrong_place_is_explained(tail, status, words):
    nodes = [node("SequenceConstruct", "x", "s"), tail]
    assert words in refusal(model(nodes, {"x": X}, constants=NUMBERS), status)


def test_an_unrolled_list_counts_towards_the_limit():
    nodes = [node("SequenceEmpty", "", "s0")]
    nodes += [node("SequenceInsert", f"s{i} x", f"s{i + 1}") for i in range(3000)]
    proto = model([*nodes, node("SequenceLength", "s3000")], {"x": X})
    assert load(proto).run([X]) == [3000]
    assert "max_layers" in refusal(proto, "LIMIT_EXCEEDED", limits={"max_layers": 1000})
