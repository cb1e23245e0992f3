"""What ONNX's node tests leave out: older opsets, and cases that have tripped other engines."""

import itertools

import numpy as np
import pytest
from formats.onnx.graphs import (
    assert_same,
    check,
    check_node,
    kinds,
    load,
    model,
    node,
    random,
    value,
)

from harness.engine import UlnaError

X = random(2, 3, 4)
IMAGE = random(1, 4, 5, 6)
NOTHING = np.zeros(0, np.float32)


def floats(*numbers):
    return np.array(numbers, np.float32)


@pytest.mark.parametrize(
    ("op", "opset", "attributes"),
    [
        ("Clip", 7, {"min": -0.5}),
        ("Clip", 10, {"min": -0.5, "max": 0.25}),
        ("Pad", 7, {"pads": [0, 1, 2, 0, 0, 1], "value": 1.5}),
        ("Pad", 10, {"pads": [0, 1, 2, 0, 0, 1], "mode": "reflect"}),
        ("Slice", 9, {"starts": [1, -3], "ends": [2**63 - 1, -1], "axes": [1, 2]}),
        ("Unsqueeze", 12, {"axes": [0, -1]}),
        ("ReduceSum", 12, {"axes": [0, 2], "keepdims": 0}),
        ("ReduceMean", 17, {"axes": [-1]}),
        ("ReduceLogSumExp", 11, {"axes": [1], "keepdims": 0}),
        ("ReduceL2", 7, {}),
        ("Flatten", 11, {"axis": -1}),
        ("Dropout", 7, {"ratio": 0.3}),
        ("MeanVarianceNormalization", 13, {"axes": [0, 2]}),
        ("Celu", 12, {"alpha": 0.3}),
    ],
)
def test_older_opsets_take_attributes(op, opset, attributes):
    check_node(op, X, opset=opset, **attributes)


def test_older_opsets_with_several_outputs():
    check_node("Split", X, opset=11, outputs="a b", axis=-1, split=[3, 1])
    check_node("TopK", X, opset=9, outputs="a b", k=2)
    check_node("Squeeze", random(1, 3, 1), opset=11, axes=[2])


def test_opset_18_takes_axes_as_an_input_and_splits_unevenly():
    check_node("ReduceMean", random(3, 4), [1], opset=18)
    check_node("Split", random(7), opset=18, outputs="a b c", num_outputs=3)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [7, 11, 12, 13])
@pytest.mark.parametrize("attributes", [{}, {"axis": 0}, {"axis": 1}, {"axis": 2}])
def test_softmax_goes_by_its_opset(op, opset, attributes):
    check_node(op, X, opset=opset, **attributes)


def test_left_out_inputs_keep_their_positions():
    check_node("Clip", X, None, np.float32(0.5), opset=11)
    check_node("Resize", IMAGE, NOTHING, NOTHING, [1, 4, 7, 9], opset=11)
    check_node("Resize", IMAGE, None, None, [1, 4, 7, 9], opset=13)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", [floats(1, 1, 2, 3), floats(1, 1, 1.7, 2.6)])
def test_upsample_in_each_form(mode, scales):
    check_node("Upsample", IMAGE, opset=7, mode=mode, scales=scales)
    check_node("Upsample", IMAGE, scales, opset=9, mode=mode)
    check_node("Resize", IMAGE, scales, opset=10, mode=mode)
    check_node("Resize", IMAGE, 1 / scales, opset=10, mode=mode)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "coordinates",
    ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "tf_half_pixel_for_nn"],
)
def test_resize_conventions(mode, coordinates):
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    check_node("Resize", IMAGE, NOTHING, floats(1, 1, 2.6, 0.7), opset=11, **attributes)
    check_node(
        "Resize", random(1, 1, 2, 2), NOTHING, NOTHING, [1, 1, 10, 10], opset=11, **attributes
    )


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"]
)
def test_nearest_resize_breaks_ties_as_onnx_runtime_does(rounding, coordinates):
    resize = node(
        "Resize", "x - - sizes", nearest_mode=rounding, coordinate_transformation_mode=coordinates
    )
    proto = model([resize], [value("x", shape=[None]), value("sizes", np.int64, [1])])
    pairs = itertools.product(range(2, 40, 2), range(1, 40))
    check(proto, *({"x": np.arange(n, dtype="f"), "sizes": np.array([m])} for n, m in pairs))


@pytest.mark.parametrize(
    ("axes", "kind"),
    [([1, -2], "instance_norm"), ([0, 1, 2], "instance_norm"), ([0, 1], "layer_norm")],
)
def test_a_norm_spelled_out_over_the_spatial_axes_is_an_instance_norm(axes, kind):
    nodes = [
        node("ReduceMean", "x axes", "mean"),
        node("Sub", "x mean", "centred"),
        node("Mul", "centred centred", "squares"),
        node("ReduceMean", "squares axes", "variance"),
        node("Add", "variance epsilon", "padded"),
        node("Sqrt", "padded", "deviation"),
        node("Div", "centred deviation"),
    ]
    feed = {"x": random(2, 5, 3, 4)}
    proto = model(nodes, feed, constants={"axes": np.array(axes), "epsilon": np.float32(1e-5)})
    assert kind in kinds(check(proto, feed))


@pytest.mark.parametrize("op", ["Sub", "Div"])
@pytest.mark.parametrize("shapes", [((5, 2), (2,)), ((8, 4, 4), (1, 1, 1)), ((3, 1), (2, 1, 4))])
def test_broadcasting_in_both_orders(op, shapes):
    for a, b in itertools.permutations(shapes):
        check_node(op, random(*a), random(*b))


def test_products_keep_leading_axes_and_take_any_bias():
    check_node("MatMul", random(1, 20, 8), random(8, 2))
    for bias in [None, random(), random(5), random(1, 5), random(3, 1), random(3, 5)]:
        check_node("Gemm", random(3, 4), random(5, 4), bias, transB=1)
        check_node("Gemm", random(4, 3), random(4, 5), bias, transA=1, alpha=0.5, beta=2.0)


@pytest.mark.parametrize(
    ("weights", "attributes"),
    [
        ((6, 4, 3, 2), {"dilations": [2, 4]}),
        ((32, 1, 3, 3), {"group": 4, "pads": [0, 1, 2, 1]}),
        ((6, 2, 2, 2), {"group": 2, "auto_pad": "SAME_LOWER", "strides": [2, 1]}),
        ((6, 4, 3, 3), {"auto_pad": "VALID", "strides": [1, 2]}),
    ],
)
def test_convolution_options(weights, attributes):
    check_node("Conv", IMAGE, random(*weights), random(weights[0]), **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_UPPER", "strides": [2, 3]},
        {"auto_pad": "SAME_LOWER", "strides": [2, 2]},
        {"auto_pad": "SAME_UPPER", "strides": [2, 2], "output_padding": [1, 0]},
        {"strides": [2, 2], "output_shape": [10, 10]},
        {"strides": [2, 2], "output_shape": [8, 12], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 2], "pads": [1, 0, 0, 2], "output_padding": [1, 1], "dilations": [1, 2]},
    ],
)
@pytest.mark.parametrize("group", [1, 2])
def test_transposed_convolution_sizes(attributes, group):
    check_node(
        "ConvTranspose", IMAGE, random(4, 3, 3, 3), random(3 * group), group=group, **attributes
    )


def test_ceil_mode_drops_and_shortens_the_last_window():
    window = {"strides": [3], "ceil_mode": 1, "opset": 22}
    check_node("MaxPool", random(1, 1, 5), kernel_shape=[3], pads=[1, 1], **window)
    check_node(
        "AveragePool", random(1, 1, 9), kernel_shape=[7], pads=[3, 3], count_include_pad=1, **window
    )


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_indices_count_through_all_planes(order):
    check_node(
        "MaxPool", random(2, 3, 4, 5), outputs="y i", kernel_shape=[2, 2], storage_order=order
    )


def test_negative_steps_and_pads():
    check_node("Slice", X, [-1], [-(2**63)], [1], [-1])
    check_node("Pad", X, [0, -1, 2, 0, 1, -3], np.float32(7))


def test_an_empty_batch_flows():
    boxes = np.zeros((0, 4), np.float32)
    check_node("ReduceMax", boxes, [1], opset=18)
    check_node("ReduceMax", boxes, [0], opset=18)
    check_node("Flatten", np.zeros((0, 2, 3), np.float32))


def test_group_norm_at_opset_18_scales_each_group():
    nodes = [node("GroupNormalization", "x s b", num_groups=2)]
    proto = model(nodes, {"x": IMAGE}, constants={"s": floats(2, 3), "b": floats(1, -1)}, opset=18)
    groups = IMAGE.reshape(2, -1)
    normal = (groups - groups.mean(1)[:, None]) / np.sqrt(groups.var(1)[:, None] + 1e-5)
    wanted = normal * floats(2, 3)[:, None] + floats(1, -1)[:, None]
    assert_same(load(proto).run([IMAGE]), [wanted.reshape(IMAGE.shape)])


def test_regions_by_opset():
    boxes, images = floats([0.5, 1, 4, 3.5], [0, 0, 0.2, 0.2]), np.zeros(2, np.int64)
    for opset in [10, 16]:
        check_node("RoiAlign", IMAGE, boxes, images, opset=opset, output_height=2, output_width=3)
    check_node("MaxRoiPool", IMAGE, floats([0, 1, 0, 5, 3]), pooled_shape=[2, 2])


@pytest.mark.parametrize(
    "equation",
    ["bhqd,bhkd->bhqk", "bchw,nc->bnhw", "ab,cd", "Ba,aA", "iji->j", "i,i,i->", "ab,bc,cd->da",
     "...ab, ...b -> ...a", "a...,a->...", "abcd,cdef->fa", "ii,ij->ij", "bnd,dbn->nb",
     "aibi,ib->a", "iii->i"],
)  # fmt: skip
def test_einsum(equation):
    terms = equation.replace(" ", "").replace("...", "YZ").split("->")[0].split(",")
    arrays = [random(*(2 + ord(label) % 3 for label in term)) for term in terms]
    names = [f"x{i}" for i in range(len(arrays))]
    inputs = [value(name, shape=[None] * x.ndim) for name, x in zip(names, arrays, strict=True)]
    proto = model([node("Einsum", " ".join(names), equation=equation)], inputs)
    assert_same(load(proto).run(arrays), [np.einsum(equation, *arrays)])


def test_fused_operators_of_onnx_runtime():
    scale, shift = random(4), random(2, 4)[0]
    check_node("com.microsoft:Gelu", X)
    check_node("com.microsoft:QuickGelu", X)
    check_node("com.microsoft:BiasGelu", X, shift)
    check_node("com.microsoft:FastGelu", X, shift)
    check_node("com.microsoft:SkipLayerNormalization", X, X[::-1], scale, shift, -shift)
    check_node("com.microsoft:SkipSimplifiedLayerNormalization", X, X[::-1], scale, shift)
    check_node("SimplifiedLayerNormalization", X, scale)


def test_an_input_of_unknown_rank():
    nodes = [
        node("Conv", "x w", "c"),
        node("GlobalMaxPool", "x", "g"),
        node("Softmax", "x", "s", axis=2),
    ]
    check(model(nodes, [value("x")], "c g s", {"w": random(2, 4, 1, 1)}, opset=11), {"x": IMAGE})


@pytest.mark.parametrize(
    ("leading", "left"), [("b s", ["matmul"]), ("s b", ["reshape", "matmul", "reshape"])]
)
def test_a_gemm_on_flattened_rows_needs_no_reshapes_if_it_restores_their_order(leading, left):
    nodes = [
        node("Shape", "x", "b", start=0, end=1),
        node("Shape", "x", "s", start=1, end=2),
        node("Concat", f"{leading} five", "shape", axis=0),
        node("Reshape", "x flat", "rows"),
        node("Gemm", "rows w bias", "product"),
        node("Reshape", "product shape"),
    ]
    constants = {"five": [5], "flat": [-1, 4], "w": random(4, 5), "bias": random(5)}
    proto = model(nodes, [value("x", shape=["b", "s", 4])], constants=constants)
    found = kinds(check(proto, {"x": X}, {"x": random(1, 7, 4)}))
    assert [kind for kind in found if kind in ("reshape", "matmul")] == left


def test_reshapes_that_undo_each_other_go_when_two_sizes_are_open():
    nodes = [node("Reshape", "x heads", "a"), node("Reshape", "a packed", "b"), node("Neg", "b")]
    constants = {"heads": [0, 0, 2, 2], "packed": [0, 0, 4]}
    proto = model(nodes, [value("x", shape=["b", "s", 4])], constants=constants)
    assert kinds(check(proto, {"x": X})) == ["neg"]


def test_attention_as_pytorchs_newer_exporter_spells_it_is_one_layer():
    nodes = [
        node("Reshape", "x heads", "split"),
        node("Transpose", "split", "q", perm=[0, 2, 1, 3]),
        node("Shape", "q", "outer", end=2),
        node("Shape", "q", "length", start=2, end=3),
        node("Concat", "rest length two", "merged_shape", axis=0),
        node("Reshape", "q merged_shape", "merged"),
        node("Transpose", "merged", "swapped", perm=[0, 2, 1]),
        node("Concat", "outer two length", "keys_shape", axis=0),
        node("Reshape", "swapped keys_shape", "k"),
        node("MatMul", "q k", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights q", "mixed"),
        node("Transpose", "mixed", "joined", perm=[0, 2, 1, 3]),
        node("Reshape", "joined packed"),
    ]
    constants = {"heads": [0, 0, 2, 2], "packed": [0, 0, 4], "rest": [-1], "two": [2]}
    proto = model(nodes, [value("x", shape=["b", "s", 4])], constants=constants)
    assert kinds(check(proto, {"x": X}, {"x": random(1, 7, 4)})) == ["attention"]


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (7, 7), (2, 3, 4, 4), (0, 3, 3)])
def test_det(shape):
    check_node("Det", random(*shape))


def test_det_pivots_and_finds_singular_matrices():
    x = np.float32([[[0, 2], [3, 0]], [[1, 2], [2, 4]], [[0, 1], [0, 1]], [[1e-20, 1], [1, 1]]])
    check_node("Det", x)


def test_det_counts_its_cubic_work():
    x = random(30, 30)
    with pytest.raises(UlnaError, match="max_layer_work"):
        load(model([node("Det", "x")], {"x": x}), limits={"max_layer_work": 5000}).run([x])
