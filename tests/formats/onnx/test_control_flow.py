"""Subgraphs and model-local functions."""

import itertools

import numpy as np
import pytest
from formats.onnx.graphs import assert_same, check, graph, kinds, load, model, node, random, value
from onnx import AttributeProto, helper

from harness import engine

X = random(2, 3)
YES, NO = np.array(True), np.array(False)
STEP_AND_FLAG = [value("i", np.int64, []), value("flag", bool, [])]


def choose(condition, output, then_nodes, else_nodes):
    """Each branch gives the first output of its last node."""
    branches = [
        graph(nodes, [], [value(nodes[-1].output[0])]) for nodes in (then_nodes, else_nodes)
    ]
    return node("If", condition, output, then_branch=branches[0], else_branch=branches[1])


def test_nested_branches_read_outer_values():
    inner = choose("q", "inner", [node("Add", "x w", "a")], [node("Concat", "n n", "b", axis=0)])
    nodes = [node("Neg", "x", "n"), choose("p", "y", [inner], [node("Identity", "w", "c")])]
    proto = model(nodes, {"x": X, "p": YES, "q": YES}, constants={"w": X * 2})
    check(proto, *({"x": X, "p": p, "q": q} for p in (YES, NO) for q in (YES, NO)))


def test_a_constant_condition_imports_only_its_branch():
    nodes = [choose("p", "y", [node("local:Mystery", "x", "a")], [node("Neg", "x", "b")])]
    loaded = load(model(nodes, {"x": X}, constants={"p": NO}), simplify=False)
    assert kinds(loaded) == ["neg"]
    assert_same(loaded.run([X]), [-X])


@pytest.mark.parametrize(
    "misfit", [node("Transpose", "x", "a", perm=[0, 2, 1]), node("Squeeze", "x axes", "a")]
)
def test_a_branch_that_does_not_fit_fails_only_if_taken(misfit):
    nodes = [choose("p", "y", [misfit], [node("Neg", "x", "b")])]
    loaded = load(model(nodes, {"x": X, "p": NO}, constants={"axes": [0]}))
    assert_same(loaded.run([X, NO]), [-X])
    with pytest.raises(engine.UlnaError, match="layer 'a'"):
        loaded.run([X, YES])


def test_a_loop_stacks_grows_and_stops_either_way():
    body = graph(
        [
            node("Concat", "rows x", "more", axis=0),
            node("Less", "i last", "goes_on"),
            node("Cast", "i", "factor", to=1),
            node("Mul", "x factor", "item"),
        ],
        [*STEP_AND_FLAG, value("rows")],
        [value("goes_on", bool), value("more"), value("item", shape=[2, 3])],
    )
    nodes = [node("Loop", "limit p x", "all stack", body=body)]
    feeds = [
        {"x": X, "limit": np.array(limit), "last": np.array(last), "p": p}
        for limit, last, p in [(3, 9, YES), (9, 1, YES), (0, 9, YES), (9, 9, NO), (3, 9, YES)]
    ]
    check(model(nodes, feeds[0], "all stack"), *feeds)


def test_weights_that_a_loop_hands_on_unchanged_stay_constants():
    """`left` and `right` only look unchanged: they trade places."""
    body = graph(
        [
            node("MatMul", "state weights", "product"),
            node("Add", "product bias", "sum"),
            node("Mul", "sum left", "next"),
            node("Identity", "weights", "same"),
        ],
        [*STEP_AND_FLAG, *map(value, ["weights", "state", "bias", "left", "right"])],
        [value("flag", bool), *map(value, ["same", "next", "bias", "right", "left"]), value("sum")],
    )
    nodes = [node("Loop", "limit - w x b one two", "last_w y last_b l r sums", body=body)]
    constants = {"w": random(3, 3), "one": np.float32(1), "two": np.float32(2)}
    feeds = [{"x": X, "b": random(3), "limit": np.array(limit)} for limit in (3, 1)]
    proto = model(nodes, feeds[0], "last_w y last_b l r sums", constants)
    check(proto, *feeds)
    kernels = [p.kernel for p in load(proto).placements if p.kind == "matmul"]
    assert [kernel.split(".")[0] for kernel in kernels] == ["gemm_f32"]


def test_a_loop_with_no_limit_and_a_state_that_changes_rank():
    body = graph(
        [node("Unsqueeze", "state axes", "deeper"), node("Less", "i two", "goes_on")],
        [*STEP_AND_FLAG, value("state")],
        [value("goes_on", bool), value("deeper")],
    )
    constants = {"axes": [0], "two": 2, "p": YES}
    proto = model([node("Loop", "- p x", body=body)], {"x": X}, constants=constants)
    assert_same(load(proto).run([X]), [X[None, None, None]])


@pytest.mark.parametrize("reverse", [0, 1])
def test_scan_axes_and_directions(reverse):
    body = graph(
        [node("Sum", "state a b bias", "next"), node("Neg", "next", "item")],
        [value(name, shape=[2]) for name in ("state", "a", "b")],
        [value(name, shape=[2]) for name in ("next", "item")],
    )
    scan = node(
        "Scan",
        "bias x z",
        "last items",
        body=body,
        num_scan_inputs=2,
        scan_input_axes=[1, 0],
        scan_input_directions=[reverse, 1],
        scan_output_axes=[-1],
        scan_output_directions=[reverse],
    )
    feed = {"x": X, "z": random(3, 2), "bias": random(2)}
    check(model([scan], feed, "last items"), feed)


def function(name, inputs, nodes, **fields):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs.split(), ["y"], nodes, opsets, **fields)


def referring(op, inputs, outputs, name, to):
    made = node(op, inputs, outputs)
    made.attribute.add(name=name, ref_attr_name=to, type=AttributeProto.FLOAT)
    return made


def test_functions_pass_on_attributes_defaults_and_absent_inputs():
    leak = function(
        "Leak",
        "x top",
        [referring("LeakyRelu", "x", "t", "alpha", "slope"), node("Clip", "t - top")],
        attribute_protos=[helper.make_attribute("slope", 0.5)],
    )
    outer = function(
        "Outer", "x", [referring("local:Leak", "x", "y", "slope", "k")], attributes=["k"]
    )
    nodes = [node("local:Outer", "x", "a", k=0.25), node("local:Leak", "x top", "b")]
    proto = model(nodes, {"x": X}, "a b", {"top": np.float32(0.1)}, functions=[leak, outer])
    wanted = [np.where(X < 0, X / 4, X), np.minimum(np.where(X < 0, X / 2, X), 0.1)]
    assert_same(load(proto).run([X]), wanted)


def test_a_function_that_calls_itself_is_refused():
    endless = function("Again", "x", [node("local:Again", "x")])
    with pytest.raises(engine.UlnaError, match=r"LIMIT_EXCEEDED.*nested"):
        load(model([node("local:Again", "x")], {"x": X}, functions=[endless]))


def test_functions_that_multiply_at_each_level_are_refused():
    functions = [function("F0", "x", [node("Identity", "x")])]
    for level in range(15):
        names = ["x", *"abcdefg", "y"]
        calls = [node(f"local:F{level}", *pair) for pair in itertools.pairwise(names)]
        functions.append(function(f"F{level + 1}", "x", calls))
    few = {"max_layers": 10_000}
    with pytest.raises(engine.UlnaError, match=r"LIMIT_EXCEEDED.*too many nodes"):
        load(model([node("local:F15", "x")], {"x": X}, functions=functions), limits=few)
