"""Operators that ONNX Runtime had before ONNX took them in."""

import numpy as np
import pytest
from formats.onnx.contrib.single import Fed, compare, noise


@pytest.mark.parametrize("upper", [0, 1])
def test_trilu(upper):
    compare("Trilu", [Fed(noise(0, 2, 4, 5)), np.array(1, np.int64)], upper=upper)


@pytest.mark.parametrize("attributes", [{}, {"mode": "bicubic", "padding_mode": "border"}])
def test_grid_sample(attributes):
    compare("GridSample", [Fed(noise(0, 1, 3, 5, 6)), Fed(noise(1, 1, 4, 2, 2))], **attributes)
