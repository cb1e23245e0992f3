"""One engine on one model, in a process of its own.

It loads the model, saves the outputs of a first run, and reports how long that took. Then each
line of standard input is a number of seconds to run for, which it answers with the median time of
a pass over its sets of inputs.

    python bench/worker.py SETUP.pickle OUTPUTS.npz
"""

import ctypes
import json
import os
import pickle
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from engines import OPENERS, Inputs, Run, Setup


def memory(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def median_time(run: Run, calls: list[Inputs], seconds: float) -> float:
    run(calls[-1])  # wakes the engine's threads, and fills the caches
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        for inputs in calls:
            run(inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times) / len(calls)


def shared_time(run: Run, setup: Setup, seconds: float) -> float:
    """How long a call takes while other threads make theirs."""
    if setup.callers == 1:
        return median_time(run, setup.calls, seconds)
    with ThreadPoolExecutor(setup.callers) as pool:
        jobs = [pool.submit(median_time, run, setup.calls, seconds) for _ in range(setup.callers)]
    return statistics.mean(job.result() for job in jobs)


def main() -> None:
    setup_path, outputs_path = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # some engines print
    setup: Setup = pickle.loads(Path(setup_path).read_bytes())
    if setup.cap and not ctypes.CDLL(str(setup.cap)).cap_at_avx2():
        sys.exit("This machine cannot hide instruction sets from a process")
    load = OPENERS[setup.engine]()
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = memory("VmRSS")
    start = time.perf_counter()
    run = load(setup)
    outputs = run(setup.calls[0])
    first = time.perf_counter() - start
    peak = memory("VmHWM") - before
    np.savez(outputs_path, *outputs)
    print(json.dumps({"first_result": first, "peak_bytes": peak}), file=answers)
    for line in sys.stdin:
        print(shared_time(run, setup, float(line)), file=answers)


if __name__ == "__main__":
    main()
