"""Engines side by side: starting them, checking their outputs, and timing them in turns.

Each has a process of its own, which is stopped while another is timed.
"""

import json
import pickle
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import suite
from engines import Setup


class ContestError(Exception):
    """Ulna or the engine that it is held against failed, or they disagree."""


class Worker:
    """The other end of worker.py. It starts loading at once, and ends with the stack."""

    def __init__(self, stack: ExitStack, setup: Setup) -> None:
        self.setup = setup
        self.facts: dict[str, float] = {}
        self.outputs: list[Any] = []
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        setup_path, self.outputs_path = folder / "setup.pickle", folder / "outputs.npz"
        setup_path.write_bytes(pickle.dumps(setup))
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("worker.py"), setup_path, self.outputs_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if setup.engine == "ulna" else subprocess.DEVNULL,
            text=True,
        )
        stack.enter_context(self.process)
        stack.callback(self.process.kill)

    def answer(self) -> Any:
        assert self.process.stdout
        line = self.process.stdout.readline()
        self.process.send_signal(signal.SIGSTOP)
        if not line:
            raise ContestError(f"{self.setup.engine} failed")
        return json.loads(line)

    def wait_for_first_result(self) -> None:
        self.facts = self.answer()
        self.outputs = list(np.load(self.outputs_path).values())

    def time(self, seconds: float) -> float:
        self.process.send_signal(signal.SIGCONT)
        print(seconds, file=self.process.stdin, flush=True)
        return float(self.answer())


def distance(found: list[Any], expected: list[Any]) -> float:
    """Relative L2 for floats, and the mean difference in steps for integers, of the worst output.

    Engines order and shape their outputs differently, so each is held against the nearest.
    """

    def between(a: Any, b: Any) -> float:
        difference = a.ravel().astype(np.float64) - b.ravel()
        if b.dtype.kind != "f":
            return float(np.abs(difference).mean())
        # ONNX Runtime's sigmoid has an absolute error, which is all there is to scores near zero.
        return float(np.linalg.norm(difference) / max(np.linalg.norm(b), 1e-3 * np.sqrt(b.size)))

    nearest = [
        min((between(a, b) for a in found if a.size == b.size), default=np.inf) for b in expected
    ]
    return float(np.max(nearest))


def tolerance(engine: str, path: Path, expected: list[Any]) -> float:
    """Engines round integers differently, and over a whole model that adds up.

    A peer's floats may be coarser than Ulna's, so that it is not left out for being fast.
    """
    if expected[0].dtype.kind != "f":
        return 4.0
    if suite.is_quantized(path):
        return 0.1
    return 1e-3 if engine == "ulna" else 0.02


def enter(stack: ExitStack, setups: list[Setup]) -> dict[str, Worker]:
    """Workers, by engine, less the peers that fail or are wrong. The first setup is Ulna's."""
    path = setups[0].path
    reference = suite.reference_for(path)
    workers = {setup.engine: Worker(stack, setup) for setup in setups}
    for worker in workers.values():
        try:
            worker.wait_for_first_result()
        except ContestError:
            if worker.setup.engine in ("ulna", reference):
                raise
    expected = workers[reference].outputs
    for engine, worker in list(workers.items()):
        if not (found := distance(worker.outputs, expected)) <= tolerance(engine, path, expected):
            complaint = f"{engine} is {found:.3g} away from {reference}"
            if engine in ("ulna", reference):
                raise ContestError(complaint)
            print(f"{path.name}: {complaint}, and is left out", file=sys.stderr)
            del workers[engine]
    return workers


def race(workers: dict[str, Worker], rounds: int, seconds: float) -> dict[str, float]:
    """The median, over the rounds, of each worker's time for a run."""
    times = [{name: w.time(seconds) for name, w in workers.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in times) for name in workers}


def cold_start(setup: Setup) -> dict[str, float]:
    """The time to the first result and the peak memory, in a new process that runs alone."""
    with ExitStack() as stack:
        worker = Worker(stack, setup)
        worker.wait_for_first_result()
        return worker.facts
