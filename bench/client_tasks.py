"""Packages that are written for ONNX Runtime, each used as its own manual says.

A task is given the folder of models and creates its sessions. It gives a function that does some
work with them and returns the results, by name.
"""

import functools
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from decoder_models import SMOLLM2, SPEECH, make

Work = Callable[[], dict[str, Any]]
MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCES = SPEECH.split(". ")
NEW_TOKENS = 32


@functools.cache
def hub_file(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name))


@functools.cache
def tokenizer_of(repository: str) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(repository)


@functools.cache
def page() -> Any:
    import textwrap

    from PIL import Image, ImageDraw, ImageFont

    picture = Image.new("RGB", (800, 400), "white")
    text, font = textwrap.fill(SPEECH, 48), ImageFont.load_default(28)
    ImageDraw.Draw(picture).multiline_text((30, 30), text, "black", font, spacing=24)
    return np.asarray(picture)


@functools.cache
def speech(folder: Path) -> Any:
    """At 16 kHz, twice over, with a pause."""
    with wave.open(str(make("speech.wav", folder))) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        times = np.arange(0, len(samples), file.getframerate() / 16000)
    once = np.interp(times, np.arange(len(samples)), samples)
    return np.concatenate([once, np.zeros(32000), once]).astype(np.float32)


def rapidocr(folder: Path) -> Work:
    """It creates its sessions when it first needs them, so that counts as work."""
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "error"})

    def work() -> dict[str, Any]:
        found = engine(page())
        return {"text": found.txts, "boxes": found.boxes, "scores": found.scores}

    return work


def silero_vad(folder: Path) -> Work:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model = load_silero_vad(onnx=True)
    audio = torch.from_numpy(speech(folder))

    def work() -> dict[str, Any]:
        spans = [(span["start"], span["end"]) for span in get_speech_timestamps(audio, model)]
        return {"spans": spans, "chances": model.audio_forward(audio, 16000).numpy()}

    return work


def piper(folder: Path) -> Work:
    """Without noise, since the engines draw different random numbers."""
    from piper import PiperVoice, SynthesisConfig

    files = [hub_file("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json")]
    voice = PiperVoice.load(*files)
    plain = SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def work() -> dict[str, Any]:
        chunks = voice.synthesize(". ".join(SENTENCES[:2]), plain)
        return {"audio": np.concatenate([chunk.audio_float_array for chunk in chunks])}

    return work


def optimum_embeddings(folder: Path, use_io_binding: bool) -> Work:
    from optimum.onnxruntime import ORTModelForFeatureExtraction

    config, path = hub_file(MINILM, "config.json"), hub_file(MINILM, "onnx/model.onnx")
    model = ORTModelForFeatureExtraction.from_pretrained(
        config.parent, subfolder="onnx", file_name=path.name, use_io_binding=use_io_binding
    )
    tokenizer = tokenizer_of(MINILM)

    def work() -> dict[str, Any]:
        results = {}
        for index, batch in enumerate([*SENTENCES, SPEECH, SENTENCES * 4]):
            tokens = tokenizer(batch, padding=True, return_tensors="pt")
            results[f"batch {index}"] = model(**tokens).last_hidden_state.numpy()
        return results

    return work


def optimum_generation(folder: Path, use_io_binding: bool) -> Work:
    from optimum.onnxruntime import ORTModelForCausalLM

    exported, draft = folder / "smollm2_for_optimum", folder / "smollm2_for_optimum.draft"
    if not exported.exists():
        ORTModelForCausalLM.from_pretrained(SMOLLM2, export=True).save_pretrained(draft)
        draft.rename(exported)
    model = ORTModelForCausalLM.from_pretrained(exported, use_io_binding=use_io_binding)
    prompt = tokenizer_of(SMOLLM2)(SPEECH, return_tensors="pt")

    def work() -> dict[str, Any]:
        lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        made = model.generate(
            **prompt, **lengths, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        return {"tokens": made.sequences.numpy(), "logits": np.concatenate(made.logits)}

    return work


TASKS: dict[str, Callable[[Path], Work]] = {
    "rapidocr": rapidocr,
    "silero-vad": silero_vad,
    "piper": piper,
    "embeddings": functools.partial(optimum_embeddings, use_io_binding=False),
    "embeddings-bound": functools.partial(optimum_embeddings, use_io_binding=True),
    "generation": functools.partial(optimum_generation, use_io_binding=False),
    "generation-bound": functools.partial(optimum_generation, use_io_binding=True),
}
