"""Ranks that only the run tells, and shapes that ONNX Runtime is lenient about."""

import numpy as np
import pytest
from formats.onnx.graphs import check, check_node, graph, load, model, node, random, value
from formats.onnx.test_files import refusal

from harness import engine

THREE = np.float32([0.5, 1, 2])
RANKS = [(2, 3), (2, 3, 4), (1, 3, 2, 5)]
NORMS = [
    (node("BatchNormalization", "x c c c c"), RANKS),
    (node("InstanceNormalization", "x c c"), RANKS[1:]),
    (node("GroupNormalization", "x c c", num_groups=1), RANKS[1:]),
    (node("LayerNormalization", "x one", "y mean spread", axis=1), RANKS),
    (node("LayerNormalization", "x one", axis=-2), RANKS),
]


@pytest.mark.parametrize(
    ("only", "shapes"),
    [
        *NORMS,
        (node("Einsum", "x c", equation="bi...,i->...b"), RANKS),
        (node("Einsum", "x x", equation="...i,...i->..."), RANKS),
        (node("DequantizeLinear", "q scales"), RANKS),
        (node("GlobalAveragePool", "x"), [*RANKS[1:], (1, 2, 2, 2, 3)]),
        (node("GlobalLpPool", "x", p=3), RANKS[1:]),
        (node("QuantizeLinear", "x c"), RANKS),
        (node("GridSample", "x x"), [(1, 3, 4, 2), (1, 2, 2, 2, 3)]),
    ],
    ids=lambda each: getattr(each, "op_type", ""),
)
def test_one_model_takes_each_rank(only, shapes):
    extra = [node("Cast", "x", "q", to=3), node("Abs", "c", "scales")]
    outputs = " ".join(only.output)
    proto = model([*extra, only], [value("x")], outputs, {"c": THREE, "one": np.float32([2])})
    check(proto, *({"x": random(*shape) * 4} for shape in [*shapes, shapes[0]]))


@pytest.mark.parametrize(
    "only",
    [
        node("LayerNormalization", "x c c"),
        node("LpNormalization", "x"),
        node("InstanceNormalization", "x c c"),
        node("ReduceMean", "x last"),
        node("ReduceSum", "x first", keepdims=0),
        node("ReduceMax", "x"),
        node("GlobalAveragePool", "x"),
        node("Einsum", "x c", equation="...i,i->..."),
    ],
    ids=lambda only: only.op_type,
)
def test_an_unknown_rank_keeps_the_fast_kernels(only):
    proto = model([only], [value("x")], constants={"c": THREE, "last": [-2, -1], "first": [1, 0]})
    loaded = check(proto, {"x": random(2, 3, 3)}, {"x": random(1, 3, 4, 3)})
    on_ref = {layer.kind for layer in loaded.placements if layer.backend == "ref"}
    assert on_ref <= {"reduce_product"}  # of a shape


def test_a_reduction_of_unknown_rank_may_get_a_scalar_or_axes_that_are_apart():
    check(model([node("ReduceMax", "x")], [value("x")]), {"x": random()})
    proto = model([node("ReduceSum", "x axes")], [value("x")], constants={"axes": [0, -1]})
    check(proto, *({"x": random(*shape)} for shape in RANKS))


def test_weights_of_unknown_rank():
    proto = model([node("Conv", "x w")], [value("x"), value("w")])
    feeds = [{"x": random(1, 2, *[4] * n), "w": random(3, 2, *[2] * n)} for n in (1, 2, 3)]
    check(proto, *feeds)
    with pytest.raises(engine.UlnaError):
        load(proto).run({"x": random(1, 2), "w": random(3, 2)})


def test_a_scan_output_of_unknown_rank_takes_any_axis():
    body = graph([node("Neg", "row", "item")], [value("row")], "item")
    scan = node("Scan", "x", body=body, num_scan_inputs=1, scan_output_axes=[-1])
    loaded = load(model([scan], [value("x")]))
    for shape in RANKS:
        x = random(*shape)
        assert np.array_equal(loaded.run([x])[0], -np.moveaxis(x, 0, -1))


def test_trying_ranks_counts_towards_the_limit():
    names = [f"x{i}" for i in range(12)]
    einsum = node("Einsum", " ".join(names), equation=",".join(["...i"] * 12))
    proto = model([einsum], [value(name) for name in names])
    assert "max_layers" in refusal(proto, "LIMIT_EXCEEDED", limits={"max_layers": 10_000})


def test_axes_that_may_turn_out_to_be_none():
    proto = model([node("ReduceSum", "x axes")], [value("x"), value("axes", np.int64, [None])])
    check(proto, *({"x": random(2, 3, 4), "axes": np.int64(axes)} for axes in ([1], [], [0, -1])))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 3), (3, 2), (2, 1), (4, 2)])
@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_a_window_may_overhang(op, size, stride, ceil_mode):
    window = {"kernel_shape": [size, 2], "strides": [stride, 2], "ceil_mode": ceil_mode}
    check_node(op, random(1, 3, 1, 4), **window)


@pytest.mark.parametrize(
    ("equation", "a", "b"), [("ij,jk->ik", (3, 1), (2, 2)), ("bij,bjk->bik", (1, 3, 2), (2, 1, 4))]
)
def test_a_label_that_is_summed_over_broadcasts(equation, a, b):
    feed = {"a": random(*a), "b": random(*b)}
    check(model([node("Einsum", "a b", equation=equation)], feed), feed)


def test_rare_forms_of_batch_norm():
    check_node("BatchNormalization", random(2, 3, 4), *[THREE] * 4, opset=9, outputs="y a b c d")
    check_node("BatchNormalization", random(5), *[THREE[:1]] * 4)
    check_node("BatchNormalization", random(2, 3, 4), *[abs(random(3, 4))] * 4, opset=7, spatial=0)
    check_node(
        "BatchNormalization", random(2, 3, 4), *[THREE] * 4, outputs="y m v", training_mode=1
    )


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("NonZero", [random()], {}),
        ("Squeeze", [random(1, 3, 1), [0, -3]], {}),
        ("Compress", [random(2, 3), [[True, False, True]]], {}),
        ("MeanVarianceNormalization", [random(2, 3, 4)], {}),
        (
            "GroupNormalization",
            [random(2, 4, 3), THREE[:1], THREE[:1]],
            {"num_groups": 2, "opset": 18},
        ),
        ("Celu", [random(2, 3)], {"alpha": -1.5}),
    ],
)
def test_forms_outside_the_standard_that_onnx_runtime_takes(op, inputs, attributes):
    check_node(op, *inputs, **attributes)


def test_an_empty_list_joins_anything():
    proto = model([node("Concat", "none x", axis=0)], [value("x")], constants={"none": random(0)})
    assert np.array_equal(load(proto).run([random(2, 3)])[0], random(2, 3))


def test_a_refusal_names_its_cause_alone():
    nodes = [
        node("local:Mystery", "x", "a b"),
        node("BatchNormalization", "a c c c c", "d"),
        node("Einsum", "d c", "e", equation="...ij,i->...j"),
        node("Gather", "e b", "f"),  # its indices are guessed to be floats
        node("AffineGrid", "f b", "g"),
        node("SequenceAt", "a b", "h"),
        node("Add", "g h"),
    ]
    proto = model(nodes, {"x": THREE}, constants={"c": THREE})
    for backends in ("cpu,ref", "cpu"):
        message = refusal(proto, "UNSUPPORTED", backends=backends)
        assert "can run 1 layer: local:Mystery\n" in message
