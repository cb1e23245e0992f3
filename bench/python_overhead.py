"""What the Python package adds to a run: its time on a tiny model, less that of `ulna bench`."""

import argparse
import json
import statistics
import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np

MODEL = Path(__file__).parent.parent / "examples/digits/digits.onnx"
ROUNDS, BATCHES, RUNS = 9, 200, 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    build = parser.parse_args().build
    sys.path.insert(0, str(build / "python"))
    import ulna

    model = ulna.load(MODEL, threads=1)
    picture = np.random.default_rng(0).random((1, 1, 8, 8), np.float32)
    command = [str(build / "ulna"), "bench", str(MODEL), "--threads=1", "--runs=20000", "--json"]
    in_c, in_python = [], []
    for _ in range(ROUNDS):  # in turns, so that both meet the same load
        in_c.append(json.loads(subprocess.check_output(command))["median_ms"] * 1e3)
        batches = timeit.repeat(lambda: model.run(picture), repeat=BATCHES, number=RUNS)
        in_python.append(statistics.median(batches) / RUNS * 1e6)
    c, python = statistics.median(in_c), statistics.median(in_python)
    print(f"C {c:.2f} us, Python {python:.2f} us: Python adds {python - c:.2f} us")


if __name__ == "__main__":
    main()
