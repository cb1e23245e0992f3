"""Attributes and parameters at their edges, beside ONNX Runtime."""

import itertools

import numpy as np
import pytest
from formats.onnx.graphs import check, check_node, graph, kinds, load, model, node, random, value
from formats.onnx.nodes import compare_node

from harness.engine import UlnaError

IMAGE = random(1, 2, 5, 6)
EXTREMES = np.float32([-np.inf, -100, -0.5, 0, 2, 100, np.inf, np.nan])
LARGEST = 2**63 - 1


@pytest.mark.parametrize("signs", [{}, {"detect_negative": 0}, {"detect_positive": 0}])
def test_infinities_among_every_float16(signs):
    check_node("IsInf", np.arange(2**16).astype(np.uint16).view(np.float16), **signs)


def test_a_float_range_whose_limit_is_a_rounding_past_a_step():
    ranges = [(0, 0.3, 0.1), (0, 0.6, 0.2), (0, 1, 0.1), (-1, 1.0000001, 0.25), (0.3, 0, -0.1)]
    feeds = [dict(zip("abc", map(np.array, np.float32(each)), strict=True)) for each in ranges]
    check(model([node("Range", "a b c")], feeds[0]), *feeds)


def test_slices_with_bounds_outside_the_axis():
    starts, ends = [-100, -4, -3, -1, 2, LARGEST], [-LARGEST - 1, -4, 0, 100, 2**31 - 1, LARGEST]
    feeds = [
        {"x": np.float32([7, 8, 9]), "s": np.int64([s]), "e": np.int64([e]), "t": np.int64([t])}
        for s, e, t in itertools.product(starts, ends, [-2, -1, 1])
    ]
    check(model([node("Slice", "x s e - t")], feeds[0]), *feeds)


@pytest.mark.parametrize(("dtype", "end"), [(np.int32, 2**31 - 1), (np.int64, -100)])
def test_a_constant_backward_slice(dtype, end):
    lists = [-100, -2], [end, end], [-1, 2], [-1, -2]
    check_node("Slice", IMAGE, *(np.array(values, dtype) for values in lists))


@pytest.mark.parametrize("bounds", [{}, {"min": 0.0}, {"max": 1.0}])
def test_clip_by_attributes_defaults_to_finite_bounds(bounds):
    check_node("Clip", EXTREMES, opset=9, **bounds)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("fed", [1, 3])
def test_clip_with_bounds_left_out_crossed_or_nan(dtype, fed):
    for pair in itertools.product([None, 3, np.nan], [None, 1, np.nan]):
        bounds = [None if bound is None else np.array(bound, dtype) for bound in pair]
        compare_node("Clip", [EXTREMES.astype(dtype), *bounds], fed=fed)


@pytest.mark.parametrize("strides", [[2, 2], [4, 4], [1, 3]])
@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [1, 0, 1, 2]])
@pytest.mark.parametrize("counts", [0, 1])
def test_average_pools_in_ceil_mode(strides, pads, counts):
    window = {"kernel_shape": [2, 3], "strides": strides, "pads": pads, "ceil_mode": 1}
    check_node("AveragePool", IMAGE, count_include_pad=counts, **window)
    x = random(*IMAGE.shape, dtype=np.uint8)
    pool = node("com.microsoft:QLinearAveragePool", "x s z s z", count_include_pad=counts, **window)
    encoding = {"s": np.float32(1), "z": np.uint8(9)}
    check(model([pool], {"x": x}, constants=encoding), {"x": x}, rtol=0, atol=1)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_auto_pad_overrides_the_pads_of_a_pool(auto_pad):
    check_node("MaxPool", IMAGE, kernel_shape=[2, 3], pads=[1, 0, 0, 2], auto_pad=auto_pad)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("extra", [0, 1])
def test_a_transposed_convolution_is_not_lengthened(auto_pad, extra):
    window = {"strides": [4, 2], "auto_pad": auto_pad, "output_padding": [extra, extra]}
    check_node("ConvTranspose", IMAGE, random(2, 2, 2, 3), **window)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
def test_a_linear_resize_truncates_integers(dtype):
    x = random(*IMAGE.shape, dtype=np.int8).astype(dtype)
    check_node("Resize", x, None, np.float32([1, 1, 2, 4]), mode="linear")


def test_negative_one_hot_indices_before_opset_11():
    check_node("OneHot", np.int64([-1, -4, 1, 3]), np.int64(3), np.float32([0, 5]), opset=9)


def test_compress_with_too_many_conditions():
    check_node("Compress", IMAGE, [True, False, True, True], axis=1)


def test_an_aligned_grid_with_one_row():
    check_node("AffineGrid", random(1, 2, 3), [1, 1, 1, 3], align_corners=1)


@pytest.mark.parametrize("sizes", [(0, 20), (20, 0), (0, 0), (0,), (2, 0, 3)])
@pytest.mark.parametrize(("channels", "group"), [(3, 1), (32, 1), (16, 16), (16, 2)])
def test_a_convolution_of_nothing_but_pads(sizes, channels, group):
    rank = len(sizes)
    for taps, pad, stride in [(1, 1, 1), (3, 2, 1), (3, 9, 1), (5, 3, 2)]:
        window = {"pads": [pad] * 2 * rank, "strides": [stride] * rank, "group": group}
        weights = random(16, channels // group, *[taps] * rank)
        check_node("Conv", random(2, channels, *sizes), weights, random(16), **window)


def check_open(nodes, *feeds, constants=None, ranked=True, **fields):
    """With every size of the inputs left open, and their ranks too unless `ranked`."""
    inputs = [value(k, v.dtype, [None] * v.ndim if ranked else None) for k, v in feeds[0].items()]
    return check(model(nodes, inputs, constants=constants, **fields), *feeds)


@pytest.mark.parametrize("axis", [0, 1])
def test_concat_ignores_the_other_sizes_of_an_empty_input(axis):
    pairs = [
        ((0, 5), (2, 3)),
        ((2, 3), (0, 5)),
        ((0, 0), (2, 3)),
        ((0, 5), (0, 3)),
        ((1, 3), (2, 3)),
    ]
    turned = np.transpose if axis else np.asarray
    feeds = [{"a": turned(random(*a)).copy(), "b": turned(random(*b)).copy()} for a, b in pairs]
    check_open([node("Concat", "a b", axis=axis)], *feeds)


@pytest.mark.parametrize("axis", [2, -1])
def test_a_concat_of_empty_inputs_has_the_other_sizes_of_the_first(axis):
    pairs = [((3, 0, 9), (1, 0, 2)), ((0, 2, 1), (5, 0, 4)), ((1, 0, 0), (2, 0, 3))]
    feeds = [{"a": random(*a), "b": random(*b)} for a, b in pairs]
    check_open([node("Concat", "a b", axis=axis)], *feeds)


def test_a_concat_that_would_leave_elements_unset_is_refused():
    inputs = [value(name, shape=[None, None]) for name in "ab"]
    loaded = load(model([node("Concat", "a b", axis=1)], inputs))
    with pytest.raises(UlnaError, match="must have shape"):
        loaded.run([random(2, 3), random(0, 3)])


def test_a_size_left_open_beside_a_zero_follows_the_reshape_before():
    nodes = [node("Reshape", "x first", "t", allowzero=1), node("Reshape", "t second", allowzero=1)]
    feed = {"x": random(0, 1), "first": np.int64([0, 17, 7]), "second": np.int64([7, 0, -1])}
    check_open(nodes, feed)


def test_a_concat_is_not_taken_to_have_the_sizes_of_an_empty_input():
    nodes = [node("Concat", "a b", "c", axis=0), node("Shape", "a", "s", start=1)]
    nodes += [node("Shape", "c", "t", start=1), node("Equal", "s t")]
    check_open(nodes, {"a": random(0, 5), "b": random(2, 3)})


def test_an_empty_input_cannot_change_a_size_that_the_model_was_made_for():
    inputs = [value("a", shape=[None, 5]), value("b", shape=[None, None])]
    loaded = load(model([node("Concat", "a b", axis=0)], inputs))
    with pytest.raises(UlnaError, match=r"as \[2,3\], but the model was made for \[\?,5\]"):
        loaded.run([random(0, 5), random(2, 3)])


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_reducing_an_axis_of_a_scalar(axis, keepdims, dtype):
    feeds = [{"x": np.array(x, dtype)} for x in (-3, [[1, 5], [4, 2]])]
    for op in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"):
        nodes = [node(op, "x a", keepdims=keepdims)]
        check_open(nodes, *feeds, constants={"a": [axis]}, ranked=False)
    check_open([node("ArgMax", "x", axis=axis, keepdims=keepdims)], *feeds, ranked=False)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
@pytest.mark.parametrize("axes", [[1], [0, 1], [1, 2], [0]])
def test_the_mean_of_nothing(dtype, axes):
    check_node("ReduceMean", np.zeros((2, 0, 3), dtype), axes)


@pytest.mark.parametrize("opset", [11, 13])
def test_hardmax_of_an_axis_that_may_be_empty(opset):
    for x in (random(2, 0), random(0, 3), np.full((2, 3), -np.inf, np.float32)):
        check_node("Hardmax", x, opset=opset, axis=1)


@pytest.mark.parametrize("transposes", [0, 1])
def test_gemm_of_what_turns_out_to_be_a_vector(transposes):
    constants = {"w": random(1 if transposes else 3, 2), "c": random(2)}
    feeds = {"x": random(3)}, {"x": random(1, 3)}
    check_open(
        [node("Gemm", "x w c", transA=transposes)], *feeds, constants=constants, ranked=False
    )


@pytest.mark.parametrize("equation", ["ij,jk->ik", "ij,ij->", "ij,ij->i", "ij,ij->ij"])
def test_einsum_stretches_a_size_that_turns_out_to_be_one(equation):
    pairs = [((3, 1), (3, 3)), ((3, 3), (1, 3)), ((1, 3), (3, 1)), ((3, 3), (3, 3))]
    feeds = [{"a": random(*a), "b": random(*b)} for a, b in pairs]
    check_open([node("Einsum", "a b", equation=equation)], *feeds)


def test_einsum_copies_nothing_for_open_sizes_that_are_equal():
    nodes = [node("Relu", "x", "r"), node("Einsum", "x r", equation="ji,jk->ik")]
    assert "broadcast" not in kinds(check_open(nodes, {"x": random(4, 3)}))


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sizes", [(0, 4), (3, 0), (0, 0)])
def test_regions_of_an_empty_image(mode, sizes):
    """Every sample is outside, so every bin is 0. ONNX Runtime reads beside such an image."""
    x, constants = random(1, 20, *sizes), {"boxes": np.float32([[0, 0, 9, 9]]), "batch": [0]}
    proto = model(
        [node("RoiAlign", "x boxes batch", mode=mode, output_height=2)], {"x": x}, "y", constants
    )
    for backends in ("ref", "cpu,ref"):
        (y,) = load(proto, backends=backends).run([x])
        np.testing.assert_array_equal(y, np.zeros((1, 20, 2, 1), np.float32), strict=True)


@pytest.mark.parametrize("sizes", [(0, 4), (4, 0), (0, 0), (0,)])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_transposed_convolution_of_an_empty_axis(sizes, stride):
    weights = random(16, 8, *[3] * len(sizes))
    check_node(
        "ConvTranspose", random(2, 16, *sizes), weights, random(8), strides=[stride] * len(sizes)
    )


def test_a_list_of_axes_that_only_the_run_shows_to_be_empty_squeezes_all():
    inputs = [value("x", shape=[1, 3, 1]), value("axes", np.int64, [None])]
    feeds = [{"x": random(1, 3, 1), "axes": np.int64(axes)} for axes in ([], [0], [-1, 0])]
    check(model([node("Squeeze", "x axes")], inputs), *feeds)


def test_a_loop_whose_state_gets_a_rank_that_only_the_run_tells():
    steps = [node("Identity", "c", "d"), node("Squeeze", "v", "s"), node("Add", "s s", "w")]
    inputs = [value("i", np.int64, []), value("c", bool, []), value("v")]
    body = graph(steps, inputs, [value("d", bool, []), value("w")])
    feeds = {"x": random(1, 3)}, {"x": random(2, 3)}
    check_open([node("Loop", "n - x", body=body)], *feeds, constants={"n": np.int64(3)})


@pytest.mark.parametrize("order", ["o n e", "e o n"])
def test_a_computed_size_of_zero_that_cannot_be_copied(order):
    """ONNX Runtime runs these only because its optimiser has rewritten the target."""
    nodes = [node("Shape", "x", "n", end=1), node("Concat", order, "s", axis=0)]
    proto = model(
        [*nodes, node("Reshape", "x s")], [value("x", shape=["n", 8])], "y", {"o": [1], "e": [8]}
    )
    check(proto, {"x": random(0, 8)}, {"x": random(2, 8)})
