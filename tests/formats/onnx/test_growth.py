"""Files that use one part many times over, or whose names and sizes are very large."""

import numpy as np
import pytest
from formats.onnx.graphs import assert_same, check, graph, kinds, load, model, node, random, value
from onnx import helper

import ulna

X = random(3)
TIGHT = {"max_model_bytes": 16 << 20, "max_fold_bytes": 1 << 20}
INDEX = value("k", np.int64, [1])


def test_functions_with_a_long_domain_are_told_apart():
    domain, opsets = "d" * 3000, [helper.make_opsetid("", 21)]
    functions = [
        helper.make_function(domain, op, ["x"], ["y"], [node(op, "x")], opsets)
        for op in ("Neg", "Abs")
    ]
    proto = model([node(f"{domain}:Neg", "x")], {"x": X}, functions=functions)
    assert_same(load(proto).run([X]), [-X])


def test_a_long_name_is_cut_between_characters_but_ports_keep_theirs():
    name = "€" * 100_000
    proto = model([node("Max", f"{name} " + "x " * 100, name=name)], {name: X, "x": X + 1})
    loaded = ulna.load(proto.SerializeToString(), limits=TIGHT, simplify=False)
    assert loaded.inputs[0].name == name
    assert {layer.name for layer in loaded.explain().layers} == {"€" * 341}
    assert_same(loaded.run(X, X + 1), [X + 1])


def test_a_constant_that_a_body_reads_many_times_is_kept_once():
    weights = random(250_000)
    reads = [node("Gather", f"w k{i}", f"g{i}") for i in range(40)]
    branch = graph([*reads, node("Concat", " ".join(f"g{i}" for i in range(40)), axis=0)], [])
    feeds = {"c": np.array(True), **{f"k{i}": np.array([i]) for i in range(40)}}
    choose = node("If", "c", "z", then_branch=branch, else_branch=branch)
    loaded = load(model([choose], feeds, "z", {"w": weights}), limits=TIGHT)
    assert_same(loaded.run(feeds), [weights[:40]])


def test_folding_stops_doubling_a_constant():
    nodes = [node("Concat", f"a{i} a{i}", f"a{i + 1}", axis=0) for i in range(13)]
    start = random(1024)
    loaded = load(
        model([*nodes, node("Gather", "a13 k")], [INDEX], "y", {"a0": start}), limits=TIGHT
    )
    assert "concat" in kinds(loaded)
    assert_same(loaded.run([np.array([-1])]), [start[-1:]])


def test_folding_a_chain_of_layers_is_no_growth():
    nodes = [node("Neg", f"a{i}", f"a{i + 1}") for i in range(100)]
    proto = model([*nodes, node("Gather", "a100 k")], [INDEX], "y", {"a0": random(1024)})
    assert kinds(load(proto, limits={"max_fold_bytes": 1})) == ["gather"]


def test_a_loop_stacks_many_outputs_and_reads_outer_values():
    steps = [node("Mul", f"x s{i}", f"p{i}") for i in range(5)]
    inputs = [value("i", np.int64, []), value("c", bool, [])]
    outputs = [value("go", bool, []), *(value(f"p{i}", shape=[3]) for i in range(5))]
    body = graph([node("Identity", "c", "go"), *steps], inputs, outputs)
    constants = {"n": np.int64(2), "yes": True, **{f"s{i}": np.float32(i) for i in range(5)}}
    names = "a b d e f"
    check(model([node("Loop", "n yes", names, body=body)], {"x": X}, names, constants), {"x": X})


def test_a_stride_is_not_moved_onto_padding_that_is_past_32_bits():
    x, ones = random(1, 1, 4, 4), {"w": np.ones((1, 1, 5, 1), "f"), "v": np.ones((1, 1, 1, 1), "f")}
    wide = node("Conv", "x w", "a", auto_pad="SAME_UPPER", dilations=[2**31 - 1, 1])
    proto = model([wide, node("Conv", "a v", strides=[2, 2])], {"x": x}, "y", ones)
    assert_same(load(proto).run([x]), [x[:, :, ::2, ::2]])  # only the middle tap meets the picture


def test_each_reader_of_an_unsupported_initialiser_is_refused():
    proto = model([node("Add", "x s", "a"), node("Mul", "a s")], {"x": X}, "y", {"s": ["text"]})
    with pytest.raises(ulna.Error, match=r"(?s)2 layers.*type string.*type string"):
        ulna.load(proto.SerializeToString())
