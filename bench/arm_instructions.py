"""Counts the instructions of one inference under qemu-aarch64, for Ulna and for LiteRT's XNNPACK.

    make bench-arm [BENCH_FLAGS="MODEL... --processors cortex-a76 --functions 10"]

It estimates speed on Arm, no more: it sees neither caches nor how long an instruction takes.
"""

import argparse
import math
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from suite import locate

import ulna

MODELS = [
    "mlperf_resnet8_float32.tflite",
    "mlperf_vww_96_float32.tflite",
    "blazeface_short_range_fp16.tflite",
    "mobilenet_v3_small_float32.tflite",
    "mobilenet_v2_float32.tflite",
    "mlperf_anomaly_int8.tflite",
    "mlperf_kws_int8.tflite",
    "mlperf_resnet8_int8.tflite",
    "mlperf_vww_96_int8.tflite",
    "mobilenet_v2_int8.tflite",
    "mobilenet_v2_224_uint8.tflite",
]
# What qemu emulates, and the core's part number, by which XNNPACK picks kernels.
PROCESSORS = {
    "cortex-a72": ("cortex-a72", 0xD08),
    "cortex-a76": ("cortex-a76", 0xD0B),
    "cortex-a710": ("max,sve=off,sme=off", 0xD47),
}
LIBRARIES = "/usr/aarch64-linux-gnu/lib"
LARGEST_DIFFERENCE = {"f": 1e-3, "i": 0.15, "u": 0.15}  # LiteRT rounds integer layers otherwise


@dataclass
class Count:
    """By function: all instructions, and those that take a vector unit."""

    instructions: Counter[str]
    vector: Counter[str]
    output: bytes


def describe_board(root: Path, part: int) -> None:
    """qemu looks for files under `root` first. The host's would describe another processor."""
    (root / "lib").symlink_to(LIBRARIES)
    core = f"CPU implementer : 0x41\nCPU architecture : 8\nCPU variant : 0x0\nCPU part : {part:#x}"
    files = {"proc/cpuinfo": f"processor : 0\nFeatures : fp asimd\n{core}\nCPU revision : 0"}
    files |= {f"sys/devices/system/cpu/{name}": "0" for name in ("possible", "present", "online")}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


def count(given: argparse.Namespace, processor: str, model: Path, x: bytes, *peer: Path) -> Count:
    with tempfile.TemporaryDirectory() as name:
        log, source, result = (Path(name) / file for file in ("log", "input", "output"))
        source.write_bytes(x)
        emulated, part = PROCESSORS[processor]
        describe_board(Path(name), part)
        qemu: list[str | Path] = ["qemu-aarch64", "-L", name, "-cpu", emulated]
        qemu += ["-E", f"LD_LIBRARY_PATH={LIBRARIES}"]  # the C library must be the loader's
        qemu += ["-plugin", given.counter, "-d", "plugin", "-D", log]
        done = subprocess.run(
            [*qemu, given.runner, model, source, result, *peer], capture_output=True
        )
        if done.returncode:
            raise SystemExit(done.stderr.decode())
        found = Count(Counter(), Counter(), result.read_bytes())
        for line in log.read_text().splitlines():
            _, times, instructions, vector, function = line.split()
            found.instructions[function] += int(times) * int(instructions)
            found.vector[function] += int(times) * int(vector)
        return found


def random_input(port: ulna.Port) -> bytes:
    shape = [size if isinstance(size, int) else 1 for size in port.shape or ()]
    generator = np.random.default_rng(0)
    if port.dtype == np.float32:
        return generator.random(shape, np.float32).tobytes()
    return generator.integers(0, 256, shape, np.uint8).tobytes()


def check(port: ulna.Port, ours: Count, theirs: Count) -> None:
    a, b = (np.frombuffer(each.output, port.dtype) for each in (ours, theirs))
    difference = np.linalg.norm(a.astype(float) - b) / np.linalg.norm(b.astype(float))
    if not difference <= LARGEST_DIFFERENCE[a.dtype.kind]:
        raise SystemExit(f"the engines' outputs differ by {difference:.2g}")


def compare(given: argparse.Namespace, processor: str, path: Path) -> tuple[float, float]:
    """Prints a row, and returns LiteRT's counts over Ulna's."""
    model = ulna.load(path)
    x = random_input(model.inputs[0])
    ours, theirs = count(given, processor, path, x), count(given, processor, path, x, given.litert)
    check(model.outputs[0], ours, theirs)
    total, peer_total = ours.instructions.total(), theirs.instructions.total()
    ratios = peer_total / total, theirs.vector.total() / ours.vector.total()
    print(
        f"| {path.name} | {processor} | {total / 1e6:.3g} | {peer_total / 1e6:.3g} "
        f"| {ratios[0]:.2f} | {ratios[1]:.2f} |",
        flush=True,
    )
    for function, instructions in ours.instructions.most_common(given.functions):
        print(f"    {instructions:12,} {ours.vector[function]:12,} vector  {function}")
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=MODELS, metavar="MODEL")
    parser.add_argument("--processors", nargs="+", choices=PROCESSORS, default=list(PROCESSORS))
    parser.add_argument("--functions", type=int, default=0, help="list Ulna's busiest")
    parser.add_argument("--models", type=Path, default="build/bench/models")
    parser.add_argument("--counter", type=Path, default="build/bench/libarm_counter.so")
    parser.add_argument("--runner", type=Path, default="build/aarch64/bench/arm_runner")
    parser.add_argument("--litert", type=Path, required=True, help="AArch64's libLiteRt.so")
    given = parser.parse_args()
    paths = [path for name in given.names if (path := locate(name, given.models))]
    print("| Model | Processor | Ulna, millions | LiteRT | Ratio | Of vector instructions |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for processor in given.processors:
        rows = [compare(given, processor, path) for path in paths]
        means = [math.prod(column) ** (1 / len(rows)) for column in zip(*rows, strict=True)]
        print(f"| Geometric mean | {processor} | | | {means[0]:.2f} | {means[1]:.2f} |")


if __name__ == "__main__":
    main()
