"""Scores a large data set on a Dask cluster, loading the model once on each worker.

    python examples/score_with_dask.py [SCHEDULER_ADDRESS]

With no address it starts two workers on this machine. The data is scikit-learn's digits, repeated.
"""

import sys
from pathlib import Path

import numpy as np
from dask.distributed import Client, LocalCluster, progress
from numpy.typing import NDArray

import ulna

MODEL = Path(__file__).parent / "digits/digits.onnx"


def classify(pictures: NDArray[np.float32], model: ulna.Model) -> list[int]:
    return [int(model.run(picture[None, None])[0].argmax()) for picture in pictures]


def score(client: Client) -> None:
    from sklearn.datasets import load_digits  # here, because workers import this file too

    digits = load_digits()
    pictures, truth = np.tile(digits.images / 16, (5, 1, 1)), np.tile(digits.target, 5)

    # Each worker unpickles the model once, and its threads share it.
    model = client.scatter(ulna.load(MODEL, threads=1), broadcast=True)
    chunks = client.scatter(np.array_split(pictures.astype(np.float32), 20), hash=False)
    results = client.map(classify, chunks, model=model)
    progress(results)
    found = np.concatenate(client.gather(results))
    print(f"\n{np.mean(found == truth):.1%} of {len(truth)} digits are right")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        with Client(sys.argv[1]) as remote:
            score(remote)
    else:
        cluster = LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        with cluster, Client(cluster) as local:
            score(local)
