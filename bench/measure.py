"""Measures Ulna beside its peers, part by part, and writes the results for report.py.

Run it in the foreground. Outputs are checked before anything is timed: a row in which Ulna fails
is left out, and the exit status says so.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import suite
from contest import ContestError, Worker, cold_start, enter, race
from engines import PACKAGES, Setup

Arguments = argparse.Namespace
Row = dict[str, Any]

SIDE, LARGE_SIDE = 224, 708  # ten times the pixels
CHANGING_CALLS = 12  # more than a session keeps plans for


def with_reference(setup: Setup) -> list[Setup]:
    return [setup, replace(setup, engine=suite.reference_for(setup.path))]


def latency(setup: Setup, arguments: Arguments) -> Row:
    inputs = setup.calls[0]
    setups = [setup]
    for peer in dict.fromkeys([suite.reference_for(setup.path), *arguments.peers]):
        if form := suite.form_for(peer, setup.path, inputs, arguments.models):
            setups.append(replace(setup, engine=peer, path=form))
    with ExitStack() as stack:
        times = race(enter(stack, setups), arguments.rounds, arguments.seconds)
    shapes = [f"--shape={name}={'x'.join(map(str, a.shape))}" for name, a in inputs.items()]
    command = [arguments.build / "ulna", "inspect", setup.path, "--json", *shapes]
    return {"times": times, "macs": json.loads(subprocess.check_output(command))["macs"]}


def latency_at_avx2(setup: Setup, arguments: Arguments) -> Row:
    cap = arguments.build.resolve() / "bench/libcap_at_avx2.so"
    return {"times": latency(replace(setup, cap=cap), arguments)["times"]}


def start_up(setup: Setup, arguments: Arguments) -> Row:
    rounds = [list(map(cold_start, with_reference(setup))) for _ in range(arguments.starts)]
    return {
        side: {key: statistics.median(start[key] for start in starts) for key in starts[0]}
        for side, starts in zip(("ulna", "peer"), zip(*rounds, strict=True), strict=True)
    }


def scaling(setup: Setup, arguments: Arguments) -> Row:
    def start(stack: ExitStack, batch: int, side: int) -> Worker:
        is_tflite = setup.path.suffix == ".tflite"
        shape = (batch, side, side, 3) if is_tflite else (batch, 3, side, side)
        inputs = suite.inputs_shaped(setup.path, shape)
        sized = replace(
            setup, calls=[inputs], shapes=dict.fromkeys(inputs, shape) if is_tflite else {}
        )
        return enter(stack, with_reference(sized))["ulna"]

    sizes = {"one": (1, SIDE), "batch": (10, SIDE), "pixels": (1, LARGE_SIDE)}
    with ExitStack() as stack:
        workers = {name: start(stack, *size) for name, size in sizes.items()}
        return {"times": race(workers, arguments.rounds, arguments.seconds)}


def changing_shapes(setup: Setup, arguments: Arguments) -> Row:
    generator = np.random.default_rng(0)
    lengths = generator.choice(range(8, 65), CHANGING_CALLS, replace=False)
    shapes = list(zip(generator.integers(1, 5, CHANGING_CALLS), lengths, strict=True))
    setup = replace(setup, calls=[suite.inputs_shaped(setup.path, shape) for shape in shapes])
    with ExitStack() as stack:
        times = race(enter(stack, with_reference(setup)), arguments.rounds, arguments.seconds)
    command = [arguments.build / "bench/planning", setup.path, str(setup.threads)]
    share = subprocess.check_output([*command, *(f"{batch}x{length}" for batch, length in shapes)])
    return {"times": times, "planning": float(share)}


def winograd(setup: Setup, arguments: Arguments) -> Row:
    setups = {"on": setup, "off": replace(setup, options={"cpu.winograd": False})}
    with ExitStack() as stack:
        workers = {name: enter(stack, with_reference(s))["ulna"] for name, s in setups.items()}
        times = race(workers, arguments.rounds, arguments.seconds)
    return {"times": times, "bytes": {name: w.facts["peak_bytes"] for name, w in workers.items()}}


@dataclass
class Part:
    measure: Callable[[Setup, Arguments], Row]
    models: list[str]
    is_threaded: bool = True  # or else it takes only the first of the thread counts


PARTS = {
    "suite": Part(latency, suite.SUITE),
    "others": Part(latency, suite.OTHERS),
    "start": Part(start_up, suite.SUITE, is_threaded=False),
    "scaling": Part(scaling, suite.SCALED),
    "shapes": Part(changing_shapes, suite.TEXT),
    "winograd": Part(winograd, suite.WINOGRAD, is_threaded=False),
    "avx2": Part(latency_at_avx2, suite.SUITE, is_threaded=False),
}


def setups_of(part: Part, arguments: Arguments) -> Iterator[Setup]:
    names = (name for name in part.models if any(word in name for word in arguments.only))
    for path in filter(None, (suite.locate(name, arguments.models) for name in names)):
        for threads in arguments.threads if part.is_threaded else arguments.threads[:1]:
            yield Setup(path, [suite.inputs_of(path)], threads)


def describe_machine(arguments: Arguments) -> dict[str, Any]:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].split("\n")[0]
    with tempfile.TemporaryDirectory() as folder:
        stripped = Path(folder) / "libulna.so"
        subprocess.check_call(["strip", "-o", stripped, arguments.build / "libulna.so"])
        library_bytes = stripped.stat().st_size
    return {
        "cpu": cpu.strip(": \t"),
        "peak_macs": float(subprocess.check_output([arguments.build / "bench/peak"])),
        "versions": {PACKAGES[peer]: version(PACKAGES[peer]) for peer in arguments.peers},
        "library_bytes": library_bytes,
    }


def parse_arguments() -> Arguments:
    can_cap = {"avx512f", "cpuid_fault"} <= set(Path("/proc/cpuinfo").read_text().split())
    parts = [name for name in PARTS if name != "avx2" or can_cap]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--models", type=Path, default=Path("build/bench/models"))
    parser.add_argument("--output", type=Path, default=Path("build/bench/results.json"))
    parser.add_argument("--parts", nargs="+", default=parts, choices=parts)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the models' names")
    parser.add_argument("--peers", nargs="+", default=list(PACKAGES), choices=list(PACKAGES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--starts", type=int, default=5, help="of each engine, for a first result")
    parser.add_argument("--seconds", type=float, default=0.03, help="for each engine in a round")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    results = describe_machine(arguments)
    began = time.monotonic()
    failures = []
    for name in arguments.parts:
        for setup in setups_of(PARTS[name], arguments):
            title = f"{name}, {setup.path.name}, {setup.threads} thread(s)"
            try:
                row = PARTS[name].measure(setup, arguments)
            except (ContestError, subprocess.CalledProcessError) as error:
                failures.append(f"{title}: {error}")
                print(failures[-1], file=sys.stderr)
                continue
            brief = json.loads(
                json.dumps(row), parse_float=lambda text: float(f"{float(text):.3g}")
            )
            print(f"[{time.monotonic() - began:3.0f} s] {title}: {brief}", flush=True)
            row |= {"model": setup.path.name, "threads": setup.threads}
            results.setdefault(name, []).append(row)
            arguments.output.write_text(json.dumps(results, indent=1))
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
