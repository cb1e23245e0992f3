"""Times Ulna beside its peers, and writes the results for report.py.

Each engine has a process of its own, which is stopped while another is timed. They take turns over
several rounds, and the median of the rounds counts. Outputs are checked before anything is timed.
"""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import suite
from engines import PACKAGES

HERE = Path(__file__).parent


@dataclass
class Worker:
    process: subprocess.Popen[str]
    facts: dict[str, float]
    outputs: list[Any]

    def time(self, seconds: float) -> float:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        print(seconds, file=self.process.stdin, flush=True)
        median = float(self.process.stdout.readline())
        self.process.send_signal(signal.SIGSTOP)
        return median


def start(stack: ExitStack, engine: str, model: Path, threads: int, folder: Path) -> Worker | None:
    files = [folder / "inputs.npz", folder / f"{engine}.npz"]
    command = [sys.executable, HERE / "worker.py", engine, model, str(threads), *files]
    process = subprocess.Popen(
        [str(word) for word in command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if engine == "ulna" else subprocess.DEVNULL,
        text=True,
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    assert process.stdout
    if not (line := process.stdout.readline()):
        return None
    process.send_signal(signal.SIGSTOP)
    return Worker(process, json.loads(line), list(np.load(files[1]).values()))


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

    return max(
        min((between(a, b) for a in found if a.size == b.size), default=np.inf) for b in expected
    )


def measure(path: Path, threads: int, arguments: argparse.Namespace) -> dict[str, Any]:
    inputs = suite.inputs_of(path)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        np.savez(folder / "inputs.npz", **inputs)
        workers = {}
        for engine in ["ulna", *arguments.peers]:
            form = suite.form_for(engine, path, inputs, arguments.models)
            if form and (worker := start(stack, engine, form, threads, folder)):
                workers[engine] = worker
        # Engines round integers differently, and over a whole model that adds up to a few steps.
        limit = 4.0 if suite.is_quantized(path) else 1e-3
        expected = workers["litert" if path.suffix == ".tflite" else "onnxruntime"].outputs
        distances = {name: distance(worker.outputs, expected) for name, worker in workers.items()}
        if not distances.get("ulna", np.inf) <= limit:
            sys.exit(f"Ulna's outputs for {path.name} are wrong: {distances}")
        right = {name: worker for name, worker in workers.items() if distances[name] <= limit}
        rounds = [
            {name: worker.time(arguments.seconds) for name, worker in right.items()}
            for _ in range(arguments.rounds)
        ]
    results = {
        name: {"time": statistics.median(times[name] for times in rounds), **worker.facts}
        for name, worker in right.items()
    }
    shapes = [f"--shape={name}={'x'.join(map(str, a.shape))}" for name, a in inputs.items()]
    command = [arguments.build / "ulna", "inspect", path, "--json", *shapes]
    macs = json.loads(subprocess.check_output(command))["macs"]
    row = {"model": path.name, "threads": threads, "macs": macs, "engines": results}
    return row | {"distances": distances}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--models", type=Path, default=Path("build/bench/models"))
    parser.add_argument("--output", type=Path, default=Path("build/bench/results.json"))
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the models' names")
    parser.add_argument("--peers", nargs="+", default=list(PACKAGES), choices=list(PACKAGES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each engine in a round")
    arguments = parser.parse_args()
    rows: list[dict[str, Any]] = []
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].split("\n")[0]
    results = {
        "cpu": cpu.strip(": \t"),
        "peak_macs": float(subprocess.check_output([arguments.build / "bench/peak"])),
        "versions": {PACKAGES[peer]: version(PACKAGES[peer]) for peer in arguments.peers},
        "rows": rows,
    }
    for path in suite.paths(arguments.models):
        for threads in arguments.threads if any(p in path.name for p in arguments.only) else []:
            rows.append(measure(path, threads, arguments))
            times = (f"{name} {r['time'] * 1e3:.3f}" for name, r in rows[-1]["engines"].items())
            print(f"{path.name}, {threads} thread(s), ms:", ", ".join(times), flush=True)
            arguments.output.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
