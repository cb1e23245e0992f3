"""Fourier transforms against NumPy, and frames, windows and filter banks against ONNX Runtime."""

import numpy as np
import pytest
from formats.onnx.nodes import compare_node, run_node

from formats.onnx import graphs


@pytest.mark.parametrize("seed", range(24))
def test_dft(seed):
    rng = np.random.default_rng(seed)
    inverse, onesided, axis = seed % 2, seed // 2 % 2, int(rng.integers(3))
    x = rng.standard_normal((*rng.integers(2, 14, 3), 2), np.float32)
    length = np.array(rng.integers(1, 20)) if seed % 3 else None
    transform = [[np.fft.fft, np.fft.ifft], [np.fft.rfft, np.fft.irfft]][onesided][inverse]
    signal = x[..., 0].astype(np.float64)
    if onesided and not inverse:
        x = x[..., :1]
    else:
        signal = signal + 1j * x[..., 1]
    y = transform(signal, length, axis)
    expected = np.stack([y.real, y.imag][: 1 + np.iscomplexobj(y)], -1).astype(np.float32)
    attributes = {"inverse": inverse, "onesided": onesided}
    if seed < 12:
        (found,) = run_node("DFT", [x, length], opset=17, axis=axis, **attributes)
    else:
        (found,) = run_node("DFT", [x, length, np.array(axis - 4)], fed=3, **attributes)
    np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("seed", range(8))
def test_stft(seed):
    rng = np.random.default_rng(seed)
    size, step = (np.array(n) for n in rng.integers([2, 1], [20, 9]))
    signal = rng.standard_normal((2, rng.integers(20, 60), 1), np.float32)
    window = rng.random(size, np.float32) if seed % 3 else None
    inputs = [signal, step, window, size if seed % 3 < 2 else None]
    compare_node("STFT", inputs, onesided=seed % 2)


@pytest.mark.parametrize("size", [16, 20, 400])
def test_the_faint_bins_of_a_flat_signal_do_not_cancel_to_zero(size):
    """Speech synthesisers take their phase as atan(imaginary / real)."""
    window = np.float32(0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size))
    levels = np.linspace(0.01, 0.03, 50, dtype=np.float32)
    feed = {"x": np.repeat(levels[:, None, None], size, 1)}
    constants = {"step": np.array(5), "window": window}
    model = graphs.model([graphs.node("STFT", "x step window")], feed, constants=constants)
    (found,) = graphs.load(model).run(feed)
    bins = np.fft.rfft(levels[:, None] * window.astype(np.float64))
    np.testing.assert_allclose(found[:, 0], np.stack([bins.real, bins.imag], -1), 1e-6, 1e-13)


@pytest.mark.parametrize("size", [16, 20])
def test_a_negative_sum_is_on_onnx_runtimes_side_of_the_real_axis(size):
    feed = {"x": graphs.random(8, size, 1) / 8 - 1}
    model = graphs.model([graphs.node("DFT", "x")], feed)
    (wanted,) = graphs.oracle(model.SerializeToString()).run(None, feed)
    for settings in graphs.SETTINGS:
        (found,) = graphs.load(model, **settings).run(feed)
        np.testing.assert_array_equal(found[:, 0, 1] > 0, wanted[:, 0, 1] > 0)


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_windows(op, periodic):
    compare_node(op, [np.array(25, np.int32)], periodic=periodic)


@pytest.mark.parametrize(("bands", "length"), [(8, 16), (40, 512), (80, 400)])
def test_mel_weight_matrix(bands, length):
    inputs = [
        *(np.array(n) for n in (bands, length, 16000)),
        *(np.array(hz, np.float32) for hz in (20, 7600)),
    ]
    compare_node("MelWeightMatrix", inputs, fed=5)
