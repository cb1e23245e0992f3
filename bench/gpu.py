"""Times the opencl backend beside PyTorch with cuDNN under CUDA graphs, on an NVIDIA GPU.

It needs PyTorch with CUDA, torchvision and onnx, and prints the tables of docs/opencl.md.
"""

import argparse
import copy
import json
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from models import pictures, torchvision_model
from torch.fx.experimental.optimization import fuse

MODELS = {
    "mobilenet_v2": "MobileNet v2",
    "resnet50": "ResNet-50",
    "efficientnet_b0": "EfficientNet-B0",
    "convnext_tiny": "ConvNeXt-T",
    "vit_b_16": "ViT-B/16",
}
TYPES = {"fp32": torch.float32, "fp16": torch.float16}
BATCHES = (1, 32)
SETTINGS = {"Ulna": [], "Portable": ["opencl.matrix_units=false"]}


@dataclass
class Row:
    name: str
    precision: str
    batch: int
    times: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)


def export(name: str, folder: Path) -> None:
    """Writes the model with an open batch, and for PyTorch. It runs in a process of its own."""
    torch.set_num_threads(2)
    torch.backends.mha.set_fastpath_enabled(False)  # whose fused attention cannot be exported
    model = torchvision_model(name, download=False)
    if hasattr(model, "heads"):  # ViT's classifier starts as zeros
        torch.nn.init.normal_(model.heads.head.weight, std=0.02)
    example = (torch.zeros(1, 3, 224, 224),)
    axes = {"input": {0: "batch"}}
    path = folder / f"{name}.onnx"
    torch.onnx.export(model, example, path, input_names=["input"], dynamic_axes=axes, dynamo=False)
    torch.save(model, folder / f"{name}.pt")


def load(name: str, folder: Path) -> Any:
    """The model on the GPU, with any batch norms folded."""
    model = torch.load(folder / f"{name}.pt", weights_only=False)
    has_batch_norms = any(isinstance(each, torch.nn.BatchNorm2d) for each in model.modules())
    return (fuse(model) if has_batch_norms else model).cuda()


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
    model, x = folder / f"{row.name}.onnx", folder / f"input{row.batch}"
    cache = f"opencl.cache={folder}/cache"
    with tempfile.NamedTemporaryFile(dir=folder) as y:
        words: list[str | Path] = [runner, model, row.precision, x, y.name, cache, *options]
        return json.loads(subprocess.check_output(words)), np.fromfile(y.name, np.float32)


def prepare(runner: Path, folder: Path, rows: list[Row]) -> None:
    """Writes the inputs and models, and fills the cache of programs, on all the processors."""
    for batch in BATCHES:
        pictures(batch, seed=1).transpose(0, 3, 1, 2).tofile(folder / f"input{batch}")
    with ProcessPoolExecutor(len(MODELS), multiprocessing.get_context("spawn")) as exporters:
        list(exporters.map(partial(export, folder=folder), MODELS))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as runners:
        jobs = product(rows, SETTINGS.values())
        list(runners.map(lambda job: run_ulna(runner, folder, *job), jobs))


def measure(runner: Path, folder: Path, model: Any, row: Row) -> None:
    x = np.fromfile(folder / f"input{row.batch}", np.float32).reshape(row.batch, 3, 224, 224)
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
        all_rows = [Row(*each) for each in product(MODELS, TYPES, BATCHES)]
        prepare(runner, folder, all_rows)
        models = {name: load(name, folder) for name in MODELS}
        for precision in TYPES:
            rows = [row for row in all_rows if row.precision == precision]
            for row in rows:
                measure(runner, folder, models[row.name], row)
            print_speed(rows)
        print_start(runner, folder)


if __name__ == "__main__":
    main()
