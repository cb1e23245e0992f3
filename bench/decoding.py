"""Times language and speech models beside their peers, and prints a Markdown table for each part.

Engines take turns, each in a process of its own, after their results have been compared. A ratio is
the fastest peer's time over that row's. Memory is the peak, from before loading to the last token.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from contest import ContestError, Worker, paired_medians
from decoder_models import make, real_text
from engines import Setup
from onnx import TensorProto, helper
from tokenizers import Tokenizer
from transcribers import example

import ulna

Arguments = argparse.Namespace

DEPTH = 64
CACHED_PER_TOKEN = 30 * 2 * 3 * DEPTH  # SmolLM2's layers, keys and values, and heads
LITERT_PREFILL, LITERT_CONTEXT, LITERT_VOCABULARY = 128, 896, 8192  # see litert_decoder.py
# How far logits may be from the reference's: on its file, and with weights quantised another way.
SAME_FILE, OTHER_FILE = 0.15, 0.7


@dataclass
class Result:
    seconds: dict[str, float]  # by the part of the task
    ratios: dict[str, float]
    megabytes: float


def check(name: str, worker: Worker, reference: Worker) -> None:
    (found,), (expected,) = worker.outputs, reference.outputs
    if expected.dtype.kind == "f":
        limit = SAME_FILE if worker.setup.path == reference.setup.path else OTHER_FILE
        agrees = np.linalg.norm(found - expected) < limit * np.linalg.norm(expected)
    else:
        agrees = np.array_equal(found, expected)
    if not agrees:
        raise ContestError(f"{name} does not agree with {reference.setup.engine}")


def race(setups: dict[str, Setup], rounds: int) -> dict[str, Result]:
    """The first setup is the reference."""
    with ExitStack() as stack:
        workers: dict[str, Worker] = {}
        for name, setup in setups.items():
            worker = workers[name] = Worker(stack, setup, "decoding_worker.py")
            worker.wait_for_first_result()
            worker.pin()
            check(name, worker, next(iter(workers.values())))
        turns = [{name: worker.ask() for name, worker in workers.items()} for _ in range(rounds)]
    results = {name: Result({}, {}, w.facts["peak_bytes"] / 1e6) for name, w in workers.items()}
    for part in next(iter(turns[0].values())):
        times = paired_medians({name: [turn[name][part] for turn in turns] for name in setups})
        best = min(times[name] for name, setup in setups.items() if setup.engine != "ulna")
        for name, result in results.items():
            result.seconds[part], result.ratios[part] = times[name], best / times[name]
    return results


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(title: str, labels: list[str], figures: list[str]) -> None:
    print(f"\n{title}\n")
    print_row(*labels, *figures)
    print_row(*["---"] * len(labels), *["---:"] * len(figures))


RATES = ["Prefill, tokens/s", "Ratio", "Decoding, tokens/s", "Ratio", "Memory, MB"]


def rates(result: Result) -> list[str]:
    pairs = [(f"{1 / result.seconds[p]:.0f}", f"{result.ratios[p]:.2f}") for p in result.seconds]
    return [*(cell for pair in pairs for cell in pair), f"{result.megabytes:.0f}"]


def smollm2(arguments: Arguments) -> None:
    built = make("smollm2_int4.onnx", arguments.models)
    entrants: dict[str, tuple[str, Path, dict[str, Any]]] = {
        "ONNX Runtime": ("onnxruntime", built, {"depth": DEPTH}),
        "Ulna": ("ulna", built, {}),
        "Ulna, float16 cache": ("ulna", built, {"state_type": "float16"}),
        "Ulna, Optimum's export": ("ulna", make("smollm2_optimum_int4.onnx", arguments.models), {}),
    }
    if not arguments.no_llama_cpp:
        gguf = make("smollm2_q4_0.gguf", arguments.models)
        entrants["llama.cpp"] = ("llama_cpp", gguf, {"flash_attention": False})
        entrants["llama.cpp, flash attention"] = ("llama_cpp", gguf, {"flash_attention": True})
    weight_bytes = built.with_name(f"{built.name}.data").stat().st_size
    cached_bytes = {"Ulna": 4 * CACHED_PER_TOKEN, "Ulna, float16 cache": 2 * CACHED_PER_TOKEN}
    make("smollm2_tokenizer.json", arguments.models)

    print_head("SmolLM2-135M in 4 bits", ["Context", "Threads", "Engine"], [*RATES, "Bandwidth"])
    for context, threads in product(arguments.contexts, arguments.threads):
        tokens = real_text(arguments.models, context + arguments.steps)
        calls = [{"prompt": tokens[:context], "rest": tokens[context:]}]
        setups = {
            name: Setup(path, calls, threads, engine, options=options)
            for name, (engine, path, options) in entrants.items()
        }
        results = race(setups, arguments.rounds)
        most = float(subprocess.check_output([arguments.build / "bench/bandwidth", str(threads)]))
        for name, result in results.items():
            share = ""
            if name in cached_bytes:
                read = weight_bytes + cached_bytes[name] * (context + arguments.steps / 2)
                share = f"{read / result.seconds['decoding'] / most:.0%} of {most / 1e9:.1f} GB/s"
            print_row(context, threads, name, *rates(result), share)


def whisper(arguments: Arguments) -> None:
    folder = make("whisper", arguments.models)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    sound = example.read_sound(str(make("speech.wav", arguments.models)))
    prompt = tokenizer.encode(example.PROMPT, add_special_tokens=False).ids
    calls = [{"sound": sound, "prompt": prompt, "end": tokenizer.token_to_id(example.END)}]
    title = f"Whisper-tiny on {len(sound) / example.RATE:.0f} seconds of speech"
    print_head(title, ["Threads", "Engine"], ["Time, ms", "Ratio", "Memory, MB"])
    for threads in arguments.threads:
        engines = {"ONNX Runtime": "onnxruntime", "Ulna": "ulna"}
        setups = {name: Setup(folder, calls, threads, engine) for name, engine in engines.items()}
        for name, result in race(setups, arguments.rounds).items():
            (seconds,), (ratio,) = result.seconds.values(), result.ratios.values()
            print_row(
                threads, name, f"{seconds * 1e3:.0f}", f"{ratio:.2f}", round(result.megabytes)
            )


def litert(arguments: Arguments) -> None:
    title = f"Four layers of SmolLM2 from litert-torch, at {LITERT_CONTEXT} tokens"
    print_head(title, ["Weights", "Threads", "Engine"], RATES)
    tokens = np.random.default_rng(0).integers(
        0, LITERT_VOCABULARY, LITERT_CONTEXT + arguments.steps
    )
    calls = [{"prompt": tokens[:LITERT_CONTEXT], "rest": tokens[LITERT_CONTEXT:]}]
    for weights, threads in product(["float32", "int8"], arguments.threads):
        path = make(f"litert_decoder_{weights}.tflite", arguments.models)
        setups = {
            name: Setup(path, calls, threads, engine, options={"prefill": LITERT_PREFILL})
            for name, engine in {"LiteRT": "ai_edge_litert.compiled_model", "Ulna": "ulna"}.items()
        }
        for name, result in race(setups, arguments.rounds).items():
            print_row(weights, threads, name, *rates(result))


def writing_session(is_appended: bool, rows: int, token: Any) -> ulna.Session:
    """Its state has `rows` tokens. A run appends one or overwrites one, and reads it back."""
    if is_appended:
        write = helper.make_node("Concat", ["past", "token"], ["present"], axis=0)
    else:
        write = helper.make_node("ScatterND", ["past", "position", "token"], ["present"])
    read = helper.make_node("GatherND", ["present", "position"], ["written"])
    shape = ["length" if is_appended else rows, token.size]
    inputs = [
        helper.make_tensor_value_info("token", TensorProto.FLOAT, token.shape),
        helper.make_tensor_value_info("position", TensorProto.INT64, [1, 1]),
        helper.make_tensor_value_info("past", TensorProto.FLOAT, shape),
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in ("written", "present")]
    file = helper.make_model(helper.make_graph([write, read], "write", inputs, outputs))
    session = ulna.load(file.SerializeToString(), threads=1, states={"present": "past"}).session()
    session.set_state([np.zeros((rows, token.size), np.float32)])
    return session


def state(_: Arguments) -> None:
    token = np.ones((1, 256), np.float32)
    print_head("Writing 1 KiB into a state", ["By"], ["1 MiB, µs", "32 MiB, µs", "Ratio"])
    for name, is_appended in {"Concat": True, "ScatterND": False}.items():
        lengths = [size * 2**20 // token.nbytes for size in (1, 32)]
        sessions = {rows: writing_session(is_appended, rows, token) for rows in lengths}
        times: dict[str, list[float]] = {str(rows): [] for rows in lengths}
        for step, (rows, session) in product(range(200), sessions.items()):
            position = np.array([[rows + step if is_appended else step]])
            start = time.perf_counter()
            written = session.run(token, position)[0]
            times[str(rows)].append(time.perf_counter() - start)
            if not np.array_equal(written, token):
                raise ContestError(f"{name} did not write the token")
        small, large = paired_medians(times).values()
        print_row(name, f"{small * 1e6:.1f}", f"{large * 1e6:.1f}", f"{large / small:.2f}")


PARTS = {"smollm2": smollm2, "whisper": whisper, "litert": litert, "state": state}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--models", type=Path, default=Path("build/bench/models"))
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--contexts", nargs="+", type=int, default=[32, 1000])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--steps", type=int, default=24, help="tokens to decode after the prompt")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-llama-cpp", action="store_true", help="it takes minutes to compile")
    arguments = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or NumPy's threads spin beside the engines'
    failures = []
    for name in arguments.parts:
        try:
            PARTS[name](arguments)
        except ContestError as error:
            failures.append(f"{name}: {error}")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
