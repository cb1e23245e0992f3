"""Attributes and parameters at their edges, beside ONNX Runtime."""

import itertools

import numpy as np
import pytest
from formats.onnx.graphs import check, check_node, model, node, random
from formats.onnx.nodes import compare_node

IMAGE = random(1, 2, 5, 6)
EXTREMES = np.float32([-np.inf, -100, -0.5, 0, 2, 100, np.inf, np.nan])
LARGEST = 2**63 - 1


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
