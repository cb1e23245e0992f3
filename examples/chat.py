"""Chats with SmolLM2-135M-Instruct: answers each line that it reads, word by word.

    python examples/chat.py smollm2/model.onnx smollm2/tokenizer.json

docs/language-models.md says how to export the model. The session keeps the conversation's cache, so
a turn costs only its own tokens.
"""

import sys
from collections.abc import Iterator
from itertools import islice, takewhile

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import ulna

OPENING = "<|im_start|>system\nYou are a helpful AI assistant."
END = "<|im_end|>"
TURN = f"{END}\n<|im_start|>user\n{{}}{END}\n<|im_start|>assistant\n"  # it ends the one before
LONGEST_ANSWER = 256  # tokens


def generate(session: ulna.Session, seen: list[int], new: list[int]) -> Iterator[int]:
    """The likeliest tokens after `new`. `seen` is kept to those that the session's cache holds."""
    while True:
        positions = np.arange(len(seen) + len(new))[None]
        feed = {"input_ids": [new], "position_ids": positions[:, len(seen) :]}
        feed["attention_mask"] = np.ones_like(positions)
        logits = session.run({port.name: feed[port.name] for port in session.model.inputs})[0]
        seen += new
        new = [int(logits[0, -1].argmax())]
        yield new[0]


def main(model_path: str, tokenizer_path: str) -> None:
    session = ulna.load(model_path, states="auto", last_token=True).session()
    tokenizer = Tokenizer.from_file(tokenizer_path)
    seen: list[int] = []
    for line in sys.stdin:
        prompt = tokenizer.encode(("" if seen else OPENING) + TURN.format(line.strip())).ids
        tokens = islice(generate(session, seen, prompt), LONGEST_ANSWER)
        text = DecodeStream(skip_special_tokens=True)  # a character can take several tokens
        for token in takewhile(lambda token: token != tokenizer.token_to_id(END), tokens):
            print(text.step(tokenizer, token) or "", end="", flush=True)
        print()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
