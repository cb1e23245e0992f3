"""Engines side by side: starting them, checking their outputs, and timing them in turns.

Each has a process of its own, which is stopped while another is timed.
"""

import json
import os
import pickle
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from operator import truediv
from pathlib import Path
from typing import Any

import numpy as np
import suite
from engines import Setup

HEATS = 3  # rounds after which a peer that is far behind another stops taking turns
FAR_BEHIND = 1.5


class ContestError(Exception):
    """Ulna or the engine that it is held against failed, or they disagree."""


class Worker:
    """The other end of worker.py or its like. It starts loading now, and ends with the stack."""

    def __init__(self, stack: ExitStack, setup: Setup, program: str = "worker.py") -> None:
        self.setup = setup
        self.facts: dict[str, float] = {}
        self.outputs: list[Any] = []
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        setup_path, self.outputs_path = folder / "setup.pickle", folder / "outputs.npz"
        setup_path.write_bytes(pickle.dumps(setup))
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name(program), setup_path, self.outputs_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if setup.engine == "ulna" else subprocess.DEVNULL,
            text=True,
        )
        stack.enter_context(self.process)
        stack.callback(self.process.kill)

    def pin(self) -> None:
        """Gives all that have one thread the same core: a shared machine's differ in speed."""
        threads = Path(f"/proc/{self.process.pid}/task").iterdir()
        for thread in threads if self.setup.threads * self.setup.callers == 1 else ():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), {max(os.sched_getaffinity(0))})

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

    def ask(self, request: object = "") -> Any:
        self.process.send_signal(signal.SIGCONT)
        print(request, file=self.process.stdin, flush=True)
        return self.answer()

    def time(self, seconds: float) -> float:
        return float(self.ask(seconds))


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
            worker.pin()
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


def paired_medians(times: dict[str, list[float]]) -> dict[str, float]:
    """The first's median, and for the others that times the median of their ratios to it.

    The machine's speed changes from round to round, but little within one.
    """
    first = next(iter(times.values()))
    return {
        name: statistics.median(first) * statistics.median(map(truediv, own, first))
        for name, own in times.items()
    }


def race(workers: dict[str, Worker], rounds: int, seconds: float) -> dict[str, float]:
    """Each worker's time for a run."""
    times: dict[str, list[float]] = {name: [] for name in workers}
    peers = [name for name, worker in workers.items() if "ulna" not in worker.setup.engine]
    behind = []
    for number in range(rounds):
        if number == HEATS and peers:
            so_far = paired_medians(times)
            best = min(so_far[name] for name in peers)
            behind = [name for name in peers if so_far[name] > FAR_BEHIND * best]
        for name, worker in workers.items():
            if name not in behind:
                times[name].append(worker.time(seconds))
    return paired_medians(times)


def cold_start(setup: Setup) -> dict[str, float]:
    """The time to the first result and the peak memory, in a new process that runs alone."""
    with ExitStack() as stack:
        worker = Worker(stack, setup)
        worker.pin()
        worker.wait_for_first_result()
        return worker.facts
