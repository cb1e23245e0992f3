"""Large models on many cores, beside the faster of ONNX Runtime and OpenVINO.

Prints a table for float32 and int8, and one for `precision=bf16` beside OpenVINO's default. The
exit status says whether one of Ulna's results was too far from the float32 model's.
"""

import argparse
import os
import statistics
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import forms
import suite
from contest import Worker, distance, race
from engines import Setup
from onnx_forms import FASTEST_QDQ

ROWS = {
    "MobileNet v2": forms.Row("mobilenet_v2_float32.onnx"),
    "ResNet-50": forms.Row("resnet50_float32.onnx"),
    "ResNet-50, batch 16": forms.Row("resnet50_batch_16_float32.onnx"),
    "ResNet-50, QDQ int8": forms.Row(
        "resnet50_qdq_uint8.onnx", "resnet50_float32.onnx", form=FASTEST_QDQ
    ),
    "ViT-B/16": forms.Row("vit_b_16_float32.onnx"),
    "BERT base, 128 tokens": forms.Row("bert_base_float32.onnx"),
}
PEERS = {"fp32": ["onnxruntime", "openvino"], "bf16": ["openvino"]}
NAMES = {"ulna": "Ulna", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


@dataclass
class Result:
    title: str
    precision: str
    threads: int
    times: dict[str, float]
    errors: dict[str, float]

    def ratio(self) -> float:
        return min(self.times[peer] for peer in PEERS[self.precision]) / self.times["ulna"]

    def peers_error(self) -> float:
        return max(self.errors[peer] for peer in PEERS[self.precision])

    def is_exact(self) -> bool:
        return (
            self.errors["ulna"] <= forms.MOST_ERROR_RATIO * self.peers_error() + forms.FLOAT_ERROR
        )


def measure(title: str, arguments: argparse.Namespace) -> Iterator[Result]:
    """All of a row's engines load at once, which many cores do quickly."""
    row = ROWS[title]
    forms.make(row, arguments.models)
    original = arguments.models / (row.original or row.name)
    setup = Setup(arguments.models / row.name, [suite.inputs_of(original)])
    precisions = [each for each in arguments.precisions if each == "fp32" or not row.form]
    counts = arguments.threads[-1:] if "batch" in title else arguments.threads
    with ExitStack() as stack:
        contests = {
            (precision, threads): {
                engine: Worker(
                    stack, replace(setup, threads=threads, engine=engine, precision=precision)
                )
                for engine in ["ulna", *PEERS[precision]]
            }
            for precision in precisions
            for threads in counts
        }
        exact = forms.float32_result(original, row.inputs)
        for worker in (worker for workers in contests.values() for worker in workers.values()):
            worker.wait_for_first_result()
            worker.pin()
        for (precision, threads), workers in contests.items():
            errors = {name: distance(worker.outputs, exact) for name, worker in workers.items()}
            times = race(workers, arguments.rounds, arguments.seconds)
            yield Result(title, precision, threads, times, errors)


def print_table(results: list[Result]) -> None:
    engines = list(results[0].times)
    heads = [f"{results[0].precision}, ms", *(NAMES[name] for name in engines), "Ratio", "Error"]
    lines = [heads, ["---", *["---:"] * (len(heads) - 1)]]
    for title in dict.fromkeys(result.title for result in results):
        own = [result for result in results if result.title == title]
        times = [" / ".join(f"{r.times[name] * 1e3:.3g}" for r in own) for name in engines]
        ratios = " / ".join(f"{result.ratio():.2f}" for result in own)
        errors = f"{own[-1].errors['ulna']:.1e} / {own[-1].peers_error():.1e}"
        lines.append([title, *times, f"**{ratios}**", errors])
    mean = statistics.geometric_mean(result.ratio() for result in results)
    lines.append(["Geometric mean", *[""] * len(engines), f"**{mean:.2f}**", ""])
    print(*(f"| {' | '.join(cells)} |" for cells in lines), "", sep="\n")


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    precisions = list(PEERS) if "bf16" in Path("/proc/cpuinfo").read_text() else ["fp32"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, default=Path("build/bench/models"))
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the models' names")
    parser.add_argument("--threads", nargs="+", type=int, default=sorted({1, min(4, cores), cores}))
    parser.add_argument("--precisions", nargs="+", default=precisions, choices=list(PEERS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each engine in a round")
    arguments = parser.parse_args()
    results = []
    for title, row in ROWS.items():
        if any(word in row.name for word in arguments.only):
            for result in measure(title, arguments):
                print(result, file=sys.stderr, flush=True)
                results.append(result)
    print(f"Threads: {' / '.join(map(str, arguments.threads))}\n")
    for precision in dict.fromkeys(result.precision for result in results):
        print_table([result for result in results if result.precision == precision])
    sys.exit("\n".join(f"Too far: {r}" for r in results if not r.is_exact()) or None)


if __name__ == "__main__":
    main()
