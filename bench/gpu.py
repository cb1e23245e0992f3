"""Times the opencl backend beside PyTorch with cuDNN under CUDA graphs, on an NVIDIA GPU.

It needs PyTorch with CUDA, torchvision and onnx, and prints the tables of docs/opencl.md.
"""

import argparse
import copy
import json
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from models import pictures, torchvision_model
from torch.fx.experimental.optimization import fuse

MODELS = {"mobilenet_v2": "MobileNet v2", "resnet50": "ResNet-50"}
TYPES = {"fp32": torch.float32, "fp16": torch.float16}
BATCHES = (1, 32)
SETTINGS = {
    "Ulna": [],
    "Tuned": ["opencl.tuning=full"],
    "Portable": ["opencl.matrix_units=false"],
}


@dataclass
class Row:
    name: str
    precision: str
    batch: int
    times: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)


def export(name: str, folder: Path) -> Any:
    """Writes the model with an open batch, and returns it with its batch norms folded."""
    model = torchvision_model(name, download=False)
    example = (torch.zeros(1, 3, 224, 224),)
    axes = {"input": {0: "batch"}}
    path = folder / f"{name}.onnx"
    torch.onnx.export(model, example, path, input_names=["input"], dynamic_axes=axes, dynamo=False)
    return fuse(model).cuda()


def distance(found: Any, exact: Any) -> float:
    return float(np.linalg.norm(found.ravel() - exact.ravel()) / np.linalg.norm(exact))


def time_pytorch(model: Any, x: Any, dtype: Any, layout: Any) -> tuple[float, Any]:
    model = copy.deepcopy(model).to(dtype=dtype, memory_format=layout)
    x = x.to(dtype=dtype, memory_format=layout)
    for _ in range(3):  # in which cuDNN times its algorithms
        model(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)
    times: list[float] = []
    while sum(times) < 250:
        start = time.perf_counter()
        graph.replay()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times), y.double().cpu().numpy()


def run_ulna(runner: Path, folder: Path, row: Row, options: list[str]) -> tuple[Any, Any]:
    """The runner's figures, and the model's output."""
    model, x, y = folder / f"{row.name}.onnx", folder / f"input{row.batch}", folder / "output"
    cache = f"opencl.cache={folder}/cache"
    printed = subprocess.check_output([runner, model, row.precision, x, y, cache, *options])
    return json.loads(printed), np.fromfile(y, np.float32)


def measure(runner: Path, folder: Path, model: Any, row: Row) -> None:
    x = np.ascontiguousarray(pictures(row.batch, seed=1).transpose(0, 3, 1, 2))
    x.tofile(folder / f"input{row.batch}")
    on_card = torch.from_numpy(x).cuda()
    exact = copy.deepcopy(model).double()(on_card.double()).cpu().numpy()
    layouts = (torch.contiguous_format, torch.channels_last)
    tries = [time_pytorch(model, on_card, TYPES[row.precision], layout) for layout in layouts]
    row.times["PyTorch"], output = min(tries, key=lambda result: result[0])
    row.errors["PyTorch"] = distance(output, exact)
    # Float16's error depends on the model, so there Ulna is held to PyTorch's.
    allowed = 1e-4 if row.precision == "fp32" else 1.5 * row.errors["PyTorch"]
    for setting, options in SETTINGS.items():
        figures, output = run_ulna(runner, folder, row, options)
        row.times[setting] = figures["on_card_ms"]
        row.times.setdefault("Ulna with transfers", figures["with_transfers_ms"])
        row.errors[setting] = distance(output, exact)
        if not row.errors[setting] <= allowed:
            raise SystemExit(f"{setting} is too far from the float64 result: {row}")


def print_table(heads: list[str], lines: list[list[str]]) -> None:
    for cells in [heads, ["---", *["---:"] * (len(heads) - 1)], *lines]:
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_speed(rows: list[Row]) -> None:
    def ratio(row: Row, setting: str) -> float:
        return row.times["PyTorch"] / row.times[setting]

    lines = [
        [
            f"{MODELS[row.name]}, batch {row.batch}",
            f"{row.times['PyTorch']:.3g}",
            *[f"{row.times[setting]:.3g} ({ratio(row, setting):.2f})" for setting in SETTINGS],
            f"{row.times['Ulna with transfers']:.3g}",
            f"{row.errors['Ulna']:.1e} / {row.errors['PyTorch']:.1e}",
        ]
        for row in rows
    ]
    means = [statistics.geometric_mean(ratio(row, each) for row in rows) for each in SETTINGS]
    lines.append(["Geometric mean", "", *[f"**{mean:.2f}**" for mean in means], "", ""])
    heads = [f"{rows[0].precision}, ms", "PyTorch", *SETTINGS, "With transfers", "Error"]
    print_table(heads, lines)


def print_start(runner: Path, folder: Path) -> None:
    row = Row("mobilenet_v2", "fp32", 1)
    starts = [run_ulna(runner, folder, row, [])[0] for _ in range(5)]
    keys = ("driver_ms", "load_ms", "first_result_ms")
    medians = [f"{statistics.median(start[key] for start in starts):.0f}" for key in keys]
    heads = ["Warm cache, ms", "The driver's start", "Then ready", "Then first result"]
    print_table(heads, [[MODELS[row.name], *medians]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", type=Path, help="the program built from bench/gpu_runner.c")
    runner = parser.parse_args().runner.resolve()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        models = {name: export(name, folder) for name in MODELS}
        for precision in TYPES:
            rows = [Row(name, precision, batch) for name, batch in product(MODELS, BATCHES)]
            for row in rows:
                measure(runner, folder, models[row.name], row)
            print_speed(rows)
        print_start(runner, folder)


if __name__ == "__main__":
    main()
