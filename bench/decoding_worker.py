"""One engine on one of decoding.py's tasks, in a process of its own.

It loads the model, saves the result of doing the task once, and reports its peak memory. Then it
answers each line of standard input with the seconds that the task's parts take.

    python bench/decoding_worker.py SETUP.pickle OUTPUTS.npz
"""

import importlib
import json
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import decoders
import numpy as np
import transcribers
from engines import Setup
from worker import memory

Task = Callable[[], tuple[dict[str, float], Any]]


def continuing(setup: Setup) -> Task:
    """Every engine is given the same tokens, whichever it would have chosen."""
    step = decoders.LOADERS[setup.engine, setup.path.suffix](setup)
    prompt, rest = setup.calls[0]["prompt"], setup.calls[0]["rest"]

    def task() -> tuple[dict[str, float], Any]:
        start = perf_counter()
        step(prompt, 0)
        middle = perf_counter()
        for i in range(len(rest)):
            logits = step(rest[i : i + 1], len(prompt) + i)
            logits.argmax()
        end = perf_counter()
        times = {"prefill": (middle - start) / len(prompt), "decoding": (end - middle) / len(rest)}
        return times, logits - logits.mean()

    return task


def transcribing(setup: Setup) -> Task:
    transcribe = transcribers.LOADERS[setup.engine](setup)
    sound, prompt, end = (setup.calls[0][key] for key in ("sound", "prompt", "end"))

    def task() -> tuple[dict[str, float], Any]:
        start = perf_counter()
        tokens = transcribe(transcribers.example.log_mel(sound), prompt, end)
        return {"transcribing": perf_counter() - start}, tokens

    return task


def main() -> None:
    setup_path, outputs_path = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # some engines print
    setup: Setup = pickle.loads(Path(setup_path).read_bytes())
    importlib.import_module(setup.engine)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = memory("VmRSS")
    task = transcribing(setup) if "sound" in setup.calls[0] else continuing(setup)
    np.savez(outputs_path, task()[1])
    print(json.dumps({"peak_bytes": memory("VmHWM") - before}), file=answers)
    for _ in sys.stdin:
        print(json.dumps(task()[0]), file=answers)


if __name__ == "__main__":
    main()
