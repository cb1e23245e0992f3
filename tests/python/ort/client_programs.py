"""python client_programs.py NAME [FILE]: uses a package as its manual says, and prints JSON."""

import json
import sys
import wave
from unittest import mock

import numpy as np


def rapidocr(picture):
    from rapidocr import RapidOCR

    return RapidOCR(params={"Det.limit_side_len": 96})(picture).txts


def silero_vad(sound):
    sys.modules["torch"] = mock.MagicMock()  # which it imports, but does not use for a sequence
    from silero_vad import load_silero_vad

    with wave.open(sound) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
    return load_silero_vad(sequence=True, max_frames=50).audio_forward(samples).tolist()


def piper(voice):
    from piper import PiperVoice, SynthesisConfig

    (chunk,) = PiperVoice.load(voice).synthesize(
        "Hello.", SynthesisConfig(noise_scale=0, noise_w_scale=0)
    )
    return chunk.audio_float_array.tolist()


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
