"""The Fourier transform and the parts of complex numbers against LiteRT and NumPy."""

import numpy as np
import pytest
from formats.tflite.litert import check
from formats.tflite.writer import Graph

from harness.engine import Model


def spectrum(graph, x, lengths, parameter):
    inputs = graph.input(x), parameter(np.array(lengths, np.int32))
    return graph.op("RFFT2D", *inputs, out="complex64")


@pytest.mark.parametrize("seed", range(16))
def test_rfft2d_crops_or_pads_to_its_lengths(seed):
    rng, graph = np.random.default_rng(seed), Graph()
    x = rng.standard_normal(rng.integers(1, 12, 2 + seed % 3), np.float32)
    lengths = 2 ** rng.integers([0, 1], 5)
    graph.output(spectrum(graph, x, lengths, graph.input if seed % 2 else graph.constant))
    check(graph)


def test_rfft2d_takes_lengths_that_litert_does_not():
    graph, x = Graph(), np.random.default_rng(0).standard_normal((2, 5, 400), np.float32)
    graph.output(spectrum(graph, x, (3, 400), graph.constant))
    check(graph, expected=[np.fft.rfft2(x.astype(np.float64), (3, 400)).astype(np.complex64)])


@pytest.mark.parametrize("shape", [(), (5,), (2, 3, 4)])
@pytest.mark.parametrize("name", ["REAL", "IMAG", "COMPLEX_ABS"])
def test_parts_of_complex_numbers(name, shape):
    graph, parts = Graph(), np.random.default_rng(0).standard_normal((*shape, 2), np.float32)
    graph.output(graph.op(name, graph.input(parts.view(np.complex64)[..., 0]), out="float32"))
    check(graph)


@pytest.mark.parametrize("rows, length", [(1, 1), (1, 2), (3, 1)])
def test_rfft2d_of_a_single_row(rows, length):
    graph, x = Graph(), np.random.default_rng(0).standard_normal((5, rows, 16), np.float32)
    graph.output(spectrum(graph, x, (length, 16), graph.constant))
    check(graph)


def test_magnitudes_whose_squares_leave_float32():
    graph, z = Graph(), np.complex64([3e30 + 4e30j, 3e-30 - 4e-30j])
    graph.output(graph.op("COMPLEX_ABS", graph.input(z), out="float32"))
    (found,) = Model(graph.bytes()).run([z])
    np.testing.assert_allclose(found, [5e30, 5e-30], rtol=1e-6)
