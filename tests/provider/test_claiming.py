"""Which nodes Ulna takes, and that a split model gives the CPU provider's results."""

import random

import numpy as np
import onnxruntime
import pytest
from formats.onnx.graphs import node, value
from onnx import TensorProto, helper

from formats.onnx import graphs
from provider import sessions

X = graphs.random(2, 3)
WHOLE = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)


def through_text(x, y):
    """Two nodes that only ONNX Runtime has, and that change no whole number."""
    return [
        node("Cast", x, f"{y}_text", to=TensorProto.STRING),
        node("Cast", f"{y}_text", y, to=TensorProto.FLOAT),
    ]


def test_a_model_with_strings_runs_split():
    nodes = [
        node("StringNormalizer", "words", "lower", case_change_action="LOWER", locale="C"),
        node(
            "ai.onnx.ml:LabelEncoder", "lower", "ids", keys_strings=["a", "b"], values_int64s=[1, 2]
        ),
        node("Gather", "table ids", "rows"),
        node("MatMul", "rows w", "scores"),
        node("ArgMax", "scores", "best", axis=1, keepdims=0),
        node("Gather", "labels best", "y"),
    ]
    constants = {"table": graphs.random(3, 8), "w": graphs.random(8, 4)}
    constants["labels"] = np.array(["north", "east", "south", "west"], object)
    model = graphs.model(nodes, [value("words", object, ["n"])], "y scores", constants)
    feeds = [{"words": np.array(words, object)} for words in (["A", "b", "z"], ["B"])]
    session = sessions.check(model, *feeds)
    assert sessions.partitions(session) == [["ArgMax", "Gather", "MatMul"]]
    assert sessions.left(session) == ["Gather", "LabelEncoder", "StringNormalizer"]


def test_no_path_leaves_a_partition_and_comes_back():
    nodes = [node("Neg", "x", "a"), *through_text("a", "b"), node("Add", "a b")]
    session = sessions.check(graphs.model(nodes, {"x": WHOLE}), {"x": WHOLE})
    assert sessions.partitions(session) == [["Neg"], ["Add"]]


def test_branches_that_do_not_wait_for_each_other_share_a_partition():
    nodes = [node("Neg", "x", "a"), *through_text("x", "b"), node("Add", "a b")]
    session = sessions.check(graphs.model(nodes, {"x": WHOLE}), {"x": WHOLE})
    assert sessions.partitions(session) == [["Add", "Neg"]]


@pytest.mark.parametrize("seed", range(20))
def test_tangled_graphs(seed):
    generator, names, nodes = random.Random(seed), ["x", "c"], []
    for name in (f"v{i}" for i in range(25)):
        a, b = generator.choice(names[-6:]), generator.choice(names)
        op = generator.choice(["Add", "Sub", "Max", "Min", None])
        nodes += [node(op, f"{a} {b}", name)] if op else through_text(a, name)
        names.append(name)
    outputs = " ".join(generator.sample(names[2:], 4))
    model = graphs.model(nodes, {"x": WHOLE}, outputs, {"c": WHOLE[::-1]})
    options = sessions.session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    peer = onnxruntime.InferenceSession(model.SerializeToString(), options)
    session = sessions.start(model, options)
    graphs.assert_same(session.run(None, {"x": WHOLE}), peer.run(None, {"x": WHOLE}))
    assert sessions.partitions(session)


def test_weights_are_dequantised_in_their_readers_partition():
    nodes = [
        node("DequantizeLinear", "q scale zero", "w"),
        node("Neg", "x", "a"),
        *through_text("a", "b"),
        node("Mul", "b w"),
    ]
    constants = {"q": graphs.random(2, 3, dtype=np.uint8), "scale": np.float32(0.5)}
    constants["zero"] = np.uint8(128)
    session = sessions.check(graphs.model(nodes, {"x": WHOLE}, "y", constants), {"x": WHOLE})
    assert sessions.partitions(session) == [["Neg"], ["DequantizeLinear", "Mul"]]


def test_an_operator_that_ulna_lacks_is_left_and_logged(capfd):
    nodes = [
        node("Abs", "x", "a"),
        node("com.microsoft:Inverse", "a", "b", name="odd"),
        node("Neg", "b"),
    ]
    x = graphs.random(3, 3)
    model = graphs.model(nodes, {"x": x})
    assert sessions.partitions(sessions.check(model, {"x": x})) == [["Abs"], ["Neg"]]
    options = sessions.session_options()
    options.log_severity_level = 1
    sessions.start(model, options)
    assert "Ulna leaves Inverse node 'odd': Ulna has no such operator" in capfd.readouterr().err


def test_what_the_chosen_backends_refuse_is_left():
    nodes = [node("Abs", "x", "a"), node("Softmax", "a", "b"), node("Neg", "b")]
    model = graphs.model(nodes, {"x": X})
    session = sessions.check(model, {"x": X}, backends="cpu", exclude="cpu:softmax")
    assert sessions.left(session) == ["Softmax"]


def test_heavy_work_goes_to_ref_only_if_that_was_asked_for():
    x, w = graphs.random(128, 16), graphs.random(16, 256)
    model = graphs.model([node("Neg", "x", "a"), node("MatMul", "a w")], {"x": x}, "y", {"w": w})
    assert sessions.left(sessions.check(model, {"x": x}, exclude="cpu:matmul")) == ["MatMul"]
    asked = sessions.check(model, {"x": x}, exclude="cpu:matmul", backends="cpu,ref")
    assert not sessions.left(asked)


def test_a_sequence_stays_on_one_side():
    nodes = [node("Neg", "x", "a"), node("SequenceConstruct", "a x", "list")]
    inside = graphs.model([*nodes, node("ConcatFromSequence", "list", axis=0)], {"x": X})
    assert not sessions.left(sessions.check(inside, {"x": X}))
    session = sessions.start(graphs.model(nodes, {"x": X}, "list"))
    assert sessions.left(session) == ["SequenceConstruct"]
    graphs.assert_same(session.run(None, {"x": X})[0], [-X, X])


def test_ranks_above_ulnas_are_left():
    nodes = [node("Neg", "x", "a"), node("Reshape", "a deep", "b"), node("Abs", "b")]
    model = graphs.model(nodes, {"x": X}, "y", {"deep": np.int64([1] * 8 + [6])})
    assert sessions.partitions(sessions.check(model, {"x": X})) == [["Neg"]]


def test_a_models_functions_are_taken_once_inlined():
    body = [node("Relu", "p", "r"), node("Mul", "r p", "q")]
    function = helper.make_function("local", "F", ["p"], ["q"], body, [helper.make_opsetid("", 21)])
    nodes = [node("Neg", "x", "a"), node("local:F", "a")]
    session = sessions.check(graphs.model(nodes, {"x": X}, functions=[function]), {"x": X})
    assert sessions.partitions(session) == [["Mul", "Neg", "Relu"]]


def test_stale_shapes_of_inner_values_are_not_trusted():
    nodes = [*through_text("x", "a"), node("Neg", "a")]
    model = graphs.model(nodes, [value("x", shape=["batch", 3])])
    model.graph.value_info.append(value("a", shape=[1, 3]))
    assert sessions.partitions(sessions.check(model, {"x": WHOLE})) == [["Neg"]]


# ---- Control flow

CHOICES = [{"x": WHOLE, "go": np.array(go)} for go in (True, False)]


def choice(then_nodes, before=()):
    """Both branches read x and the constant c from outside."""
    branches = {
        "then_branch": graphs.graph(then_nodes, [], [value("t")]),
        "else_branch": graphs.graph([node("Sub", "x c", "e")], [], [value("e")]),
    }
    nodes = [*before, node("If", "go", "chosen", **branches), node("Abs", "chosen")]
    return graphs.model(nodes, CHOICES[0], "y", {"c": WHOLE[::-1]})


def test_an_if_is_taken_whole_with_what_it_reads_from_outside():
    session = sessions.check(choice([node("Mul", "x c", "t")]), *CHOICES)
    assert sessions.partitions(session) == [["Abs", "If"]]


def test_an_if_reads_a_value_of_another_partition():
    model = choice([node("Mul", "b c", "t")], [node("Neg", "x", "a"), *through_text("a", "b")])
    assert sessions.partitions(sessions.check(model, *CHOICES)) == [["Neg"], ["Abs", "If"]]


def test_parts_of_branches_are_taken_if_the_whole_cannot_be():
    session = sessions.check(choice([node("Mul", "x c", "m"), *through_text("m", "t")]), *CHOICES)
    assert sorted(sessions.partitions(session)) == [["Abs"], ["Mul"], ["Sub"]]


def test_a_subgraph_that_onnx_runtime_inlines():
    body = graphs.graph([node("Neg", "item", "result")], [value("item")], [value("result")])
    items = helper.make_tensor_sequence_value_info("items", TensorProto.FLOAT, None)
    session = sessions.start(graphs.model([node("SequenceMap", "items", body=body)], [items]))
    graphs.assert_same(session.run(None, {"items": [X, X[0]]})[0], [-X, -X[0]])


@pytest.mark.parametrize("has_text", [False, True])
def test_a_loop_whose_state_grows_with_an_if_inside(has_text):
    branches = {
        "then_branch": graphs.graph([node("Add", "x c", "t")], [], [value("t")]),
        "else_branch": graphs.graph([node("Neg", "x", "e")], [], [value("e")]),
    }
    turn = [
        node("Less", "i two", "early"),
        node("If", "early", "row", **branches),
        *(through_text("row", "same") if has_text else [node("Identity", "row", "same")]),
        node("Concat", "state same", "grown", axis=0),
        node("Identity", "on", "still"),
    ]
    inputs = [value("i", np.int64, []), value("on", bool, []), value("state", shape=[None, 3])]
    outputs = [value("still", bool, []), value("grown", shape=[None, 3])]
    body = graphs.graph(turn, inputs, outputs, {"two": np.int64(2)})
    feeds = [{"x": WHOLE, "n": np.array(n)} for n in (3, 0, 1)]
    model = graphs.model([node("Loop", "n - x", body=body)], feeds[0], "y", {"c": WHOLE[::-1]})
    taken = sessions.partitions(sessions.check(model, *feeds))
    assert "If" in taken[0] if has_text else taken == [["Loop"]]
