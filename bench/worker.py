"""One engine on one model, in a process of its own.

It loads the model, saves the outputs of a first run, and reports how long that took. Then each
line of standard input is a number of seconds to run for, which it answers with the median time.

    python bench/worker.py ENGINE MODEL THREADS INPUTS.npz OUTPUTS.npz
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from engines import OPENERS, Run


def memory(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


def median_time(run: Run, seconds: float) -> float:
    run()  # wakes the engine's threads, and fills the caches
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    engine, model, threads, inputs_path, outputs_path = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # some engines print
    inputs = dict(np.load(inputs_path))
    load = OPENERS[engine]()
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = memory("VmRSS")
    start = time.perf_counter()
    run = load(Path(model), int(threads), inputs)
    outputs = run()
    first = time.perf_counter() - start
    peak = memory("VmHWM") - before
    np.savez(outputs_path, *outputs)
    print(json.dumps({"first_result": first, "peak_bytes": peak}), file=answers)
    for line in sys.stdin:
        print(median_time(run, float(line)), file=answers)


if __name__ == "__main__":
    main()
