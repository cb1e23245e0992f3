"""Reads text aloud with a Piper voice, and writes each sentence's sound as soon as it is made.

    echo "Hello. How are you?" | python examples/speak.py voice.onnx | aplay

The voice's settings are in voice.onnx.json. The espeak-ng command spells the text as phonemes.
"""

import json
import re
import struct
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np

import ulna

OPEN_ENDED = 0x7FFFF000  # the length in bytes that a streamed WAV file claims


def wav_header(rate: int) -> bytes:
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, 2 * rate, 2, 16)  # 16-bit mono
    data = struct.pack("<4sI", b"data", OPEN_ENDED)
    return struct.pack("<4sI4s", b"RIFF", OPEN_ENDED + 36, b"WAVE") + form + data


def phonemes(sentence: str, language: str) -> str:
    """With the sentence's punctuation, which the voice follows but espeak-ng leaves out."""
    command = ["espeak-ng", "-q", "--ipa", "-v", language]
    spelled = []
    for clause in re.split(r"(?<=[,;:])\s+", sentence):
        spelled += subprocess.check_output(command, input=clause, encoding="utf-8").split()
        if spelled and clause[-1] in ",;:.?!":
            spelled[-1] += clause[-1]
    return unicodedata.normalize("NFD", " ".join(spelled))


def main(model_path: str) -> None:
    model = ulna.load(model_path)
    voice = json.loads(Path(f"{model_path}.json").read_text(encoding="utf-8"))
    numbers = voice["phoneme_id_map"]
    scales = [voice["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
    speaker = sys.stdout.buffer
    speaker.write(wav_header(voice["audio"]["sample_rate"]))
    for line in sys.stdin:
        for sentence in filter(None, re.split(r"(?<=[.?!])\s+", line.strip())):
            known = [p for p in phonemes(sentence, voice["espeak"]["voice"]) if p in numbers]
            ids = [numbers[symbol][0] for symbol in "_".join(["^", *known, "$"])]
            sound = model.run({"input": [ids], "input_lengths": [len(ids)], "scales": scales})[0]
            speaker.write((np.clip(sound, -1, 1) * 32767).astype("<i2").tobytes())
            speaker.flush()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
