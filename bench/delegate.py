"""LiteRT with XNNPACK, LiteRT with Ulna's delegate, and Ulna alone, on the same TFLite files."""

import argparse
import os
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path

import contest
import numpy as np
import suite
from engines import Inputs, Setup

ENGINES = ("ulna", "delegate", "litert")


def inputs_of(path: Path) -> Inputs:
    """Integers of 32 bits are taken to be tokens."""
    inputs = suite.inputs_of(path)
    return {name: x % 1000 if x.dtype == np.int32 else x for name, x in inputs.items()}


def measure(path: Path, threads: int, rounds: int, seconds: float) -> dict[str, float] | None:
    """None if LiteRT cannot run it."""
    with ExitStack() as stack:
        workers = {}
        for engine in reversed(ENGINES):
            workers[engine] = contest.Worker(stack, Setup(path, [inputs_of(path)], threads, engine))
            try:
                workers[engine].wait_for_first_result()
            except contest.ContestError:
                if engine == "litert":
                    return None
                raise
        expected = workers["litert"].outputs
        distance = contest.distance(workers["delegate"].outputs, expected)
        if not distance <= contest.tolerance("delegate", path, expected):
            sys.exit(f"{path.name}: the delegate is {distance:.3g} away from LiteRT")
        times: dict[str, list[float]] = {engine: [] for engine in ENGINES}
        for worker in workers.values():
            worker.pin()
        for _ in range(rounds):
            for engine, worker in workers.items():
                times[engine].append(worker.time(seconds))
        return contest.paired_medians(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="by default, all in ULNA_TEST_DATA")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.03, help="of each turn")
    given = parser.parse_args()
    data = os.environ.get("ULNA_TEST_DATA")
    if not given.models and not data:
        parser.error("name some models, or set ULNA_TEST_DATA")
    print("| Model | XNNPACK, ms | Delegate, ms | XNNPACK / delegate | Delegate / Ulna alone |")
    print("| --- | ---: | ---: | ---: | ---: |")
    gains, costs = [], []
    for path in given.models or sorted(Path(f"{data}/models").glob("*.tflite")):
        times = measure(path, given.threads, given.rounds, given.seconds)
        if not times:
            print(f"LiteRT cannot run {path.name}, which is left out", file=sys.stderr)
            continue
        alone, delegate, xnnpack = (times[engine] for engine in ENGINES)
        gains.append(xnnpack / delegate)
        costs.append(delegate / alone)
        milliseconds = f"{xnnpack * 1e3:.3f} | {delegate * 1e3:.3f}"
        print(f"| {path.stem} | {milliseconds} | {gains[-1]:.2f} | {costs[-1]:.2f} |", flush=True)
    gain, cost = map(statistics.geometric_mean, (gains, costs))
    print(f"| Geometric mean | | | {gain:.2f} | {cost:.2f} |")


if __name__ == "__main__":
    main()
