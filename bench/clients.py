"""Packages that are written for ONNX Runtime, unchanged, on it and on `ulna.onnxruntime`.

Run it in an environment that has the packages and no ONNX Runtime, as `make bench-clients` does.
One process adds the folder that has ONNX Runtime to its path, and the other calls `install()`. They
take turns, and the quickest round of each counts. It fails if their results differ.
"""

import argparse
import importlib.util
import math
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from client_tasks import TASKS

TOLERANCE = 1e-3  # relative L2 error of floats; all else must be equal


def choose_engine(peer: Path | None, threads: int | None) -> None:
    """Starts a worker. Not every package has an option for threads, so they are set beneath it."""
    if peer:
        sys.path.insert(0, str(peer))
    else:
        import ulna.onnxruntime

        ulna.onnxruntime.install()
    import onnxruntime

    create = onnxruntime.InferenceSession.__init__

    def create_with_threads(self: Any, model: Any, sess_options: Any = None, **rest: Any) -> None:
        options = sess_options or onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        create(self, model, options, **rest)

    if threads:
        onnxruntime.InferenceSession.__init__ = create_with_threads


def one_round(task: str, folder: Path, threads: int | None) -> tuple[float, float, dict[str, Any]]:
    """The seconds to start and to work, with new sessions that have seen no shape, and results."""
    clock = time.process_time if threads == 1 else time.perf_counter
    before = clock()
    work = TASKS[task](folder)
    started = clock()
    results = work()
    return started - before, clock() - started, results


def error_of(results: dict[str, Any], expected: dict[str, Any]) -> float:
    errors = [0.0]
    for name in expected:
        ours, theirs = np.asarray(results[name]), np.asarray(expected[name])
        if ours.shape != theirs.shape or not theirs.size:
            return math.inf
        if theirs.dtype.kind == "f":
            errors.append(float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)))
        elif not np.array_equal(ours, theirs):
            return math.inf
    return float(np.max(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"of {', '.join(TASKS)}")
    parser.add_argument("--peer", type=Path, default=Path("build/clients/onnxruntime"))
    parser.add_argument("--models", type=Path, default=Path("build/exported"))
    parser.add_argument("--threads", type=int, help="1 counts CPU time; by default, each package's")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if importlib.util.find_spec("onnxruntime"):
        parser.error("this environment has ONNX Runtime")
    if unknown := set(options.tasks) - TASKS.keys():
        parser.error(f"there is no task {min(unknown)}")
    spawn = multiprocessing.get_context("spawn")
    workers = [
        ProcessPoolExecutor(1, spawn, choose_engine, (peer, options.threads))
        for peer in (options.peer, None)
    ]
    print("| Package | Start, ms | Work, ms | Start | Work | Both | Error |")
    print("| --- |" + " ---: |" * 6)
    errors = []
    for task in options.tasks or TASKS:
        rounds = [
            [
                worker.submit(one_round, task, options.models, options.threads).result()
                for worker in workers
            ]
            for _ in range(options.rounds)
        ]
        errors.append(float(np.max([error_of(ours[2], theirs[2]) for theirs, ours in rounds])))
        theirs, ours = (
            np.min([[measured[:2] for measured in pair] for pair in rounds], axis=0) * 1e3
        )
        times = [f"{theirs[part]:.0f} → {ours[part]:.0f}" for part in (0, 1)]
        ratios = [f"{ratio:.2f}" for ratio in (*(theirs / ours), theirs.sum() / ours.sum())]
        print("|", " | ".join([task, *times, *ratios, f"{errors[-1]:.0e}"]), "|", flush=True)
    print("Times are ONNX Runtime's → Ulna's. A ratio above 1 means that Ulna is faster.")
    if not np.max(errors) <= TOLERANCE:
        sys.exit("The results differ.")


if __name__ == "__main__":
    main()
