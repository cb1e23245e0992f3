"""Prints what is said in an English recording, word by word, with Whisper-tiny.

    python examples/transcribe.py whisper speech.wav

The folder is Optimum's export; docs/language-models.md says how to make it. The recording has
16-bit samples, and is heard 30 seconds at a time.
"""

import sys
import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import ulna

Floats = NDArray[np.float32]

RATE, WINDOW, HOP, BANDS = 16000, 400, 160, 80  # as Whisper was trained
CLIP = 30 * RATE
PROMPT, END = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>", "<|endoftext|>"
MOST_TOKENS = 224  # for a clip


def read_sound(path: str) -> Floats:
    """In one channel, at Whisper's rate."""
    with wave.open(path) as file:
        if file.getsampwidth() != 2:
            sys.exit(f"{path} does not have 16-bit samples")
        frames = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        sound = frames.reshape(-1, file.getnchannels()).mean(1) / 2**15
        count = len(sound) * RATE // file.getframerate()
    return np.fft.irfft(np.fft.rfft(sound, norm="forward"), count, norm="forward").astype("f")


def mel_filters() -> Floats:
    """Triangles of equal area on Slaney's scale: even up to 1 kHz (mel 15), then geometric."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, c, [0, 2 / (c[2] - c[0]), 0]) for c in corners], "f")


def log_mel(clip: Floats) -> Floats:
    padded = np.pad(np.pad(clip, (0, CLIP - len(clip))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:CLIP:HOP]
    power = abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1].astype("f"))) ** 2
    levels = np.log10(np.maximum(mel_filters() @ power.T, 1e-10))
    return np.asarray(np.maximum(levels, levels.max() - 8)[None] / 4 + 1)


def decode(session: ulna.Session, heard: Floats, prompt: list[int], end: int) -> Iterator[int]:
    """The first step also caches the keys and values of what was heard, for the others."""
    session.reset()
    new = prompt
    for step in range(MOST_TOKENS):
        feed = {"input_ids": [new], "encoder_hidden_states": heard, "use_cache_branch": [step > 0]}
        new = [int(session.run(feed)[0][0, -1, : end + 1].argmax())]  # later tokens are not text
        if new == [end]:
            return
        yield new[0]


def main(folder: str, sound_path: str) -> None:
    encoder = ulna.load(Path(folder, "encoder_model.onnx"))
    decoder = ulna.load(Path(folder, "decoder_model_merged.onnx"), states="auto").session()
    tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json")))
    *prompt, end = tokenizer.encode(PROMPT + END, add_special_tokens=False).ids
    sound, text = read_sound(sound_path), DecodeStream(skip_special_tokens=True)
    for start in range(0, len(sound), CLIP):
        heard = encoder.run(log_mel(sound[start : start + CLIP]))[0]
        for token in decode(decoder, heard, prompt, end):
            print(text.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
