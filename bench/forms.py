"""Models in each form that people deploy, beside the engine that the file was made for.

Prints a table of times, and of each engine's distance from the float32 model's result. The exit
status says whether Ulna failed, or was clearly further from that than its peer.
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import keras_models
import models
import numpy as np
import speech
import suite
from contest import ContestError, Worker, distance, race
from engines import Inputs, Setup
from onnx_forms import FORMS, Writer

# Activations that round the other way move a quantised result by about a tenth of its error.
MOST_ERROR_RATIO = 1.25
FLOAT_ERROR = 1e-4
FLOAT16_ERROR = 0.02
# A row whose first results take longer than this has few rounds.
SLOW_SECONDS, FEW_ROUNDS = 2, 3

CONVOLUTIONAL = [form for form in FORMS if "int4" not in form]  # only products have 4 bits
ARCHITECTURES = {
    "resnet50": CONVOLUTIONAL,
    "mobilenet_v2": CONVOLUTIONAL,
    "detector": CONVOLUTIONAL,
    "convnext_tiny": list(FORMS),
    "dinov2_small": list(FORMS),
    "minilm_l6": list(FORMS),
}


@dataclass(frozen=True)
class Row:
    name: str
    original: str = ""  # the float32 file, if this is not it
    inputs: Callable[[Path], Inputs] = suite.inputs_of
    form: Writer | None = None  # if it is made from the original
    compare: Callable[[list[Any], list[Any]], float] = distance
    slack: float = FLOAT_ERROR  # by which rounding alone may move that
    is_against_twin: bool = False  # the peer is Ulna, on the original


def converted_rows() -> Iterator[Row]:
    for model, forms in ARCHITECTURES.items():
        for form in forms:
            yield Row(f"{model}_{form}.onnx", f"{model}_float32.onnx", form=FORMS[form])


def keras_rows() -> Iterator[Row]:
    for name in keras_models.WRITERS:
        model, _, form = name.rpartition("_")
        if form in ("dynamic.tflite", "16x8.tflite"):
            yield Row(name, f"{model}_float32.tflite")


def speech_rows() -> Iterator[Row]:
    yield Row("piper_float32.onnx", inputs=speech.piper_inputs)
    kokoro = Row(
        "kokoro_float32.onnx",
        inputs=speech.kokoro_inputs,
        compare=speech.spectral_distance,
        slack=speech.SPECTRUM_ERROR,
    )
    yield kokoro
    yield replace(kokoro, name="kokoro_dynamic.onnx", original=kokoro.name)


PARTS = {
    "tools": list(converted_rows()),
    "layers": [
        Row("unet_3d_float32.onnx"),
        Row("faster_rcnn_float32.onnx"),
        Row("gru_lengths_float32.onnx"),
        Row("lstm_lengths_float32.onnx"),
        Row("lstm_lengths_dynamic.onnx", "lstm_lengths_float32.onnx"),
    ],
    "keras": list(keras_rows()),
    "speech": list(speech_rows()),
    "twins": [
        replace(row, is_against_twin=True, slack=FLOAT16_ERROR)
        for row in converted_rows()
        if row.form is FORMS["float16"]
    ],
}


def make(row: Row, folder: Path) -> None:
    models.make(row.original or row.name, folder)
    if not row.form:
        models.make(row.name, folder)
    elif suite.is_stale(folder / row.name, original := folder / row.original):
        draft = folder / f"draft-{row.name}"
        row.form(original, draft, [row.inputs(original)])
        draft.rename(folder / row.name)


@cache
def float32_result(original: Path, inputs: Callable[[Path], Inputs]) -> list[Any]:
    with ExitStack() as stack:
        judge = Worker(
            stack, Setup(original, [inputs(original)], engine=suite.reference_for(original))
        )
        judge.wait_for_first_result()
        return judge.outputs


def measure(row: Row, threads: int, arguments: argparse.Namespace) -> tuple[float, bool]:
    """Prints the row. Returns how many times as fast Ulna is, and whether it is as exact."""
    path, original = arguments.models / row.name, arguments.models / (row.original or row.name)
    ours = Setup(path, [row.inputs(original)], threads)
    theirs = (
        replace(ours, path=original)
        if row.is_against_twin
        else replace(ours, engine=suite.reference_for(path))
    )
    with ExitStack() as stack:
        workers = [Worker(stack, setup) for setup in (ours, theirs)]
        for worker in workers:
            worker.wait_for_first_result()
            worker.pin()
        expected = float32_result(original, row.inputs) if row.original else workers[1].outputs
        errors = [row.compare(worker.outputs, expected) for worker in workers]
        is_slow = sum(worker.facts["first_result"] for worker in workers) > SLOW_SECONDS
        rounds = min(arguments.rounds, FEW_ROUNDS) if is_slow else arguments.rounds
        times = race(dict(zip("ab", workers, strict=True)), rounds, arguments.seconds)
    ratio = times["b"] / times["a"]
    cells = [path.stem, threads, *(f"{1e3 * time:.3g}" for time in times.values()), f"{ratio:.2f}"]
    cells += [f"{error:.2g}" for error in errors]
    cells += [f"{worker.facts['peak_bytes'] / 2**20:.0f}" for worker in workers]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return ratio, bool(np.less_equal(errors[0], MOST_ERROR_RATIO * errors[1] + row.slack))


def run_part(rows: list[Row], arguments: argparse.Namespace) -> Iterator[str]:
    """Yields what went wrong."""
    print("\n| Model | Threads | Ulna, ms | Peer | Ratio | Ulna's error | Peer's | MiB | Peer's |")
    print("| --- |" + " ---: |" * 8)
    ratios: dict[int, list[float]] = {threads: [] for threads in arguments.threads}
    for row in rows:
        make(row, arguments.models)
        for threads, found in ratios.items():
            try:
                ratio, is_exact = measure(row, threads, arguments)
            except ContestError as error:
                yield f"{row.name}: {error}"
                continue
            found.append(ratio)
            if not is_exact:
                yield f"{row.name}: Ulna is further from the float32 result than its peer"
    for threads, found in ratios.items():
        if found:
            mean, least = statistics.geometric_mean(found), min(found)
            print(
                f"\n{threads} thread(s): a geometric mean of {mean:.2f}, and at least {least:.2f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, default=Path("build/bench/models"))
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the models' names")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.03, help="for each engine in a round")
    arguments = parser.parse_args()
    failures: list[str] = []
    for part in arguments.parts:
        rows = [row for row in PARTS[part] if any(word in row.name for word in arguments.only)]
        if rows:
            print(f"\n### {part}")
            failures += run_part(rows, arguments)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
