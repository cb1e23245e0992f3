"""How soon a model is ready from a .ulna file, as a ratio to the file that it was compiled from."""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path


def load_ms(command: Path, *arguments: str | Path) -> float:
    """In a new process, as at a program's start."""
    output = subprocess.check_output([command, "bench", *arguments, "--runs=1", "--json"])
    return float(json.loads(output)["load_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="such as resnet50_float32.onnx from models.py")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--rounds", type=int, default=9)
    given = parser.parse_args()
    command = given.build / "ulna"
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "model.ulna"
        subprocess.check_output([command, "compile", given.model, "-o", saved])
        ways = {
            given.model.suffix: [given.model],
            ".ulna": [saved],
            ".ulna, --keep-mapped": [saved, "--keep-mapped"],
        }
        rounds = [[load_ms(command, *way) for way in ways.values()] for _ in range(given.rounds)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, median in zip(ways, medians, strict=True):
        print(f"{name:22} {median:8.1f} ms {medians[0] / median:6.1f} times sooner")


if __name__ == "__main__":
    main()
