"""Inside ONNX Runtime: the CPU provider's time over Ulna's, on the published ONNX models.

python bench/provider.py [--parts ...]
"""

import argparse
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import models
import numpy as np
import onnx
import suite
from contest import ContestError, Worker, distance, race, tolerance
from engines import Inputs, Setup

SILERO, YUNET = "silero_vad_16k_float32.onnx", "yunet_n_320_float32.onnx"
SHAPES = 12  # more than a session keeps plans for
THREADS = 2


def published() -> Path:
    return Path(os.environ["ULNA_TEST_DATA"], "models")


def speech(batch: int) -> Inputs:
    """32 ms of sound at 16 kHz, with its context."""
    sound = suite.random_array("input", (batch, 576), np.float32)
    return {"input": sound, "state": np.zeros((2, batch, 128), np.float32), "sr": np.array(16000)}


def fixed(_folder: Path, threads: int = 1, callers: int = 1) -> Iterator[Setup]:
    for path in sorted(published().glob("*.onnx")):
        inputs = speech(1) if path.name == SILERO else suite.inputs_of(path)
        yield Setup(path, [inputs], threads, callers=callers)


def with_open_size(source: Path, result: Path) -> Path:
    """YuNet takes any multiple of 32, as in OpenCV, though its file names one size."""
    model = onnx.load(source)
    del model.graph.value_info[:]
    for dim in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.Clear()
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    onnx.save(model, result)
    return result


def changing(folder: Path) -> Iterator[Setup]:
    """Only two of the published models can change their shapes, so a text encoder joins them."""
    generator = np.random.default_rng(0)
    yield Setup(published() / SILERO, [speech(n) for n in 1 + generator.permutation(SHAPES)])
    faces = with_open_size(published() / YUNET, folder / "yunet_n_any_size.onnx")
    sides = 32 * generator.integers(4, 14, (SHAPES, 2))
    yield Setup(faces, [suite.inputs_shaped(faces, (1, 3, *each)) for each in sides])
    lengths = generator.integers(8, 64, SHAPES)
    for name in suite.TEXT:
        models.make(name, folder)
        yield Setup(folder / name, [suite.inputs_shaped(folder / name, (1, n)) for n in lengths])


PARTS: dict[str, tuple[str, Callable[[Path], Iterator[Setup]]]] = {
    "one": ("One thread", fixed),
    "threads": (f"{THREADS} threads in each run", lambda folder: fixed(folder, threads=THREADS)),
    "callers": (f"{THREADS} callers of a session", lambda folder: fixed(folder, callers=THREADS)),
    "shapes": ("One thread, and other shapes in each run", changing),
}


def measure(setup: Setup, arguments: argparse.Namespace) -> float:
    """Prints a row, and returns its ratio."""
    engines = ["ulna-provider", "onnxruntime"]
    # On AVX2 the CPU provider's 8-bit sums saturate, so those results are held to Ulna's own.
    judge = "ulna" if suite.is_quantized(setup.path) else "onnxruntime"
    with ExitStack() as stack:
        workers = {name: Worker(stack, replace(setup, engine=name)) for name in {*engines, judge}}
        for worker in workers.values():
            worker.wait_for_first_result()
            worker.pin()
        expected = workers[judge].outputs
        found = distance(workers[engines[0]].outputs, expected)
        if not found <= tolerance("ulna", setup.path, expected):
            raise ContestError(f"{setup.path.name}: the provider is {found:.3g} away from {judge}")
        racers = {name: workers[name] for name in engines}
        ours, theirs = race(racers, arguments.rounds, arguments.seconds).values()
    cells = [setup.path.stem, f"{1e3 * ours:.3g}", f"{1e3 * theirs:.3g}", f"{theirs / ours:.2f}"]
    print("|", " | ".join(cells), "|", flush=True)
    return theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, default=Path("build/bench/models"))
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.06, help="for each engine in a round")
    arguments = parser.parse_args()
    if not os.environ.get("ULNA_TEST_DATA"):
        print("ULNA_TEST_DATA is not set, so the provider is left out", file=sys.stderr)
        return
    arguments.models.mkdir(parents=True, exist_ok=True)
    for title, setups in (PARTS[part] for part in arguments.parts):
        print(f"\n### {title}\n\n| Model | Ulna, ms | CPU provider | Ratio |")
        print("| --- |" + " ---: |" * 3)
        ratios = [measure(setup, arguments) for setup in setups(arguments.models)]
        mean = statistics.geometric_mean(ratios)
        print(f"\nA geometric mean of {mean:.2f}, and at least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
