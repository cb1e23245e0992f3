"""Forests, boosted trees and other models of scikit-learn, beside ONNX Runtime.

Prints microseconds for each call from Python, and how many times as fast Ulna is. The engines take
turns, and the quietest round of each counts. "1 row" is another row in each call; "same row"
repeats one, whose branches a processor then learns.
"""

import argparse
import itertools
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import skl2onnx
from sklearn import datasets, ensemble, linear_model, svm

TRAINING_ROWS, TEST_ROWS, FEATURES = 4000, 10_000, 30
ROUNDS, ROUND_SECONDS = 7, 0.05
SPIN_SECONDS = 0.03  # for one engine's idle threads to fall asleep before the other's turn

# With the number of classes, or 0 for regression.
MODELS: dict[str, tuple[Any, int]] = {
    "forest": (ensemble.RandomForestClassifier(random_state=0), 2),
    "forest_10_classes": (ensemble.RandomForestClassifier(max_depth=10, random_state=0), 10),
    "forest_regression": (ensemble.RandomForestRegressor(max_features=0.3, random_state=0), 0),
    "small_forest": (ensemble.RandomForestClassifier(10, max_depth=4, random_state=0), 3),
    "boosting": (ensemble.GradientBoostingRegressor(n_estimators=500, max_features=3), 0),
    "logistic": (linear_model.LogisticRegression(), 10),
    "svm": (svm.SVC(decision_function_shape="ovo"), 3),
}


def export(name: str) -> tuple[bytes, np.ndarray]:
    """A trained model, and rows that it has not seen."""
    model, classes = MODELS[name]
    options = {"n_samples": TRAINING_ROWS + TEST_ROWS, "n_features": FEATURES, "random_state": 0}
    if classes:
        x, y = datasets.make_classification(n_informative=15, n_classes=classes, **options)
    else:
        x, y = datasets.make_regression(**options)
    x = x.astype(np.float32)
    model.fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS])
    # Making a ZipMap's dictionaries would count against ONNX Runtime.
    proto = skl2onnx.to_onnx(model, x[:1], options={"zipmap": False} if classes else None)
    return proto.SerializeToString(), x[TRAINING_ROWS:]


def time_round(run: Callable[[Any], object], feeds: list[Any]) -> float:
    time.sleep(SPIN_SECONDS)
    run(feeds[0])
    calls, start = 0, time.perf_counter()
    for feed in itertools.cycle(feeds):
        run(feed)
        calls += 1
        if (elapsed := time.perf_counter() - start) > ROUND_SECONDS:
            break
    return elapsed / calls * 1e6


def compare(label: str, model: Any, peer: onnxruntime.InferenceSession, x: np.ndarray) -> None:
    batches = {
        "1 row": np.split(x[:1000], 1000),
        "same row": [x[:1]],
        "100 rows": np.split(x, len(x) // 100),
        f"{len(x)} rows": [x],
    }
    # Not the labels: with two threads, ONNX Runtime adds in another order, which breaks ties.
    np.testing.assert_allclose(model.run(x)[-1], peer.run(None, {"X": x})[-1], 1e-3, 1e-3)
    for size, arrays in batches.items():
        feeds = [{"X": array} for array in arrays]
        ours = theirs = math.inf
        for _ in range(ROUNDS):
            ours = min(ours, time_round(model.run, arrays))
            theirs = min(theirs, time_round(lambda feed: peer.run(None, feed), feeds))
        print(f"| {label} | {size} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.build / "python"))
    import ulna

    print("| Model | Threads | Input | Ulna | ONNX Runtime | Ratio |")
    print("| --- | --- | --- | ---: | ---: | ---: |")
    for name in arguments.models:
        source, x = export(name)
        for threads in arguments.threads:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            peer = onnxruntime.InferenceSession(source, options)
            compare(f"{name} | {threads}", ulna.load(source, threads=threads), peer, x)


if __name__ == "__main__":
    main()
