"""Two published text-to-speech models, some words for each, and how to compare their sound."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from engines import Inputs

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
PIPER = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ."  # noqa: RUF001
FRAME, BANDS = 512, 32

# Kokoro reads the phase of bins that hold only rounding errors, so no two engines give one
# waveform. ONNX Runtime's own spectrum moves by 0.04 when its optimiser is turned off.
SPECTRUM_ERROR = 0.1


def download(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def link(repository: str, file: str, path: Path) -> None:
    path.symlink_to(download(repository, file))


WRITERS: dict[str, Callable[[Path], None]] = {
    "piper_float32.onnx": partial(link, PIPER, VOICE),
    "kokoro_float32.onnx": partial(link, KOKORO, "onnx/model.onnx"),
    "kokoro_dynamic.onnx": partial(link, KOKORO, "onnx/model_quantized.onnx"),
}


def piper_sentence(voice: dict[str, Any], sound_noise: float, timing_noise: float) -> Inputs:
    ids = [voice["phoneme_id_map"][symbol][0] for symbol in "_".join(f"^{PHONEMES}$")]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([sound_noise, 1, timing_noise], np.float32),
    }


def piper_inputs(_model: Path) -> Inputs:
    """Without noise, so that engines can be compared."""
    voice = json.loads(download(PIPER, f"{VOICE}.json").read_text(encoding="utf-8"))
    return piper_sentence(voice, 0, 0)


def kokoro_inputs(_model: Path) -> Inputs:
    """Two words, in a random voice that does not clip."""
    return {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 123, 54, 46, 4, 0]]),
        "style": (np.random.default_rng(2).standard_normal((1, 256)) / 5).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


def band_power(audio: Any) -> Any:
    """By frame and by band."""
    frames = np.lib.stride_tricks.sliding_window_view(audio.ravel(), FRAME)[:: FRAME // 2]
    power = abs(np.fft.rfft(frames * np.hanning(FRAME))[:, 1:]) ** 2
    return power.reshape(len(frames), BANDS, -1).mean(2)


def spectral_distance(found: list[Any], expected: list[Any]) -> float:
    """Relative L2 between the mean amplitudes in each band, which ignore phase and timing."""
    ours, theirs = (np.sqrt(band_power(outputs[0])).mean(0) for outputs in (found, expected))
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
