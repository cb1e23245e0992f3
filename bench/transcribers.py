"""Whisper from sound to tokens. Both engines use the example's features and choice of token."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from decoders import onnxruntime_session
from engines import Setup

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import transcribe as example

__all__ = ["LOADERS", "example"]

# From features, a prompt and the token that ends a text, to the text's tokens.
Transcribe = Callable[[Any, list[int], int], list[int]]


def load_ulna(setup: Setup) -> Transcribe:
    import ulna

    encoder = ulna.load(setup.path / "encoder_model.onnx", threads=setup.threads)
    merged = setup.path / "decoder_model_merged.onnx"
    decoder = ulna.load(merged, threads=setup.threads, states="auto").session()
    return lambda features, *tokens: list(
        example.decode(decoder, encoder.run(features)[0], *tokens)
    )


def load_onnxruntime(setup: Setup) -> Transcribe:
    """With the two decoders that the merged one is made of. Their caches stay in its own memory."""
    from onnxruntime import OrtValue

    encoder, first, later = (
        onnxruntime_session(setup.path / f"{name}_model.onnx", setup.threads)
        for name in ("encoder", "decoder", "decoder_with_past")
    )
    inputs = {session: [port.name for port in session.get_inputs()] for session in (first, later)}
    outputs = {
        session: [port.name.replace("present", "past_key_values") for port in session.get_outputs()]
        for session in (first, later)
    }

    def transcribe(features: Any, prompt: list[int], end: int) -> list[int]:
        heard = encoder.run(None, {"input_features": features})[0]
        values = {"encoder_hidden_states": OrtValue.ortvalue_from_numpy(heard)}
        tokens: list[int] = []
        while len(tokens) < example.MOST_TOKENS:
            session = later if tokens else first
            values["input_ids"] = OrtValue.ortvalue_from_numpy(np.array([tokens[-1:] or prompt]))
            results = session.run_with_ort_values(None, {n: values[n] for n in inputs[session]})
            values.update(zip(outputs[session], results, strict=True))
            if (token := int(values["logits"].numpy()[0, -1, : end + 1].argmax())) == end:
                break
            tokens.append(token)
        return tokens

    return transcribe


LOADERS = {"ulna": load_ulna, "onnxruntime": load_onnxruntime}
