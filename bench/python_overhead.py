"""What the Python package adds to a run: its time on a tiny model, less that of `ulna bench`."""

import argparse
import json
import math
import statistics
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np

MODEL = Path(__file__).parent.parent / "examples/digits/digits.onnx"
ROUNDS, BATCHES, RUNS = 9, 100, 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    build = parser.parse_args().build
    sys.path.insert(0, str(build / "python"))
    import ulna

    model = ulna.load(MODEL, threads=1)
    picture = np.random.default_rng(0).random((1, 1, 8, 8), np.float32)
    command = [str(build / "ulna"), "bench", str(MODEL), "--threads=1", "--runs=20000", "--json"]
    session = model.session()
    calls = {
        "model.run(array)": lambda: model.run(picture),
        "model.run(dict)": lambda: model.run({"picture": picture}),
        "session.run(array)": lambda: session.run(picture),
    }
    in_c, in_python = math.inf, dict.fromkeys(calls, math.inf)
    for _ in range(ROUNDS):  # in turns, and the quietest round of each counts
        in_c = min(in_c, json.loads(subprocess.check_output(command))["median_ms"] * 1e3)
        for name, call in calls.items():
            batches = timeit.repeat(call, repeat=BATCHES, number=RUNS)
            in_python[name] = min(in_python[name], statistics.median(batches) / RUNS * 1e6)
    for name, time in in_python.items():
        print(f"{name}: {time:.2f} us, which adds {time - in_c:.2f} us to C's {in_c:.2f} us")


if __name__ == "__main__":
    main()
