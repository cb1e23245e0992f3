"""Prints docs/operators.md from a build that has the tests.

python3 scripts/operator_table.py build > docs/operators.md
"""

import json
import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

INTRODUCTION = """\
# Operators

This page is generated from the library's own tables:

    python3 scripts/operator_table.py build > docs/operators.md

## Layers, by type and backend

Each layer is declared in a header under `include/ulna/ops/`. A type is listed where the backend
takes every form of the layer that `ulna conform` tries, and *in italics* where it takes only some.
`ulna explain` tells what it takes of a given model, and why not the rest, which runs on the next
backend in the list. The `cpu` column holds on every processor.

By default the optimiser widens float16 and bfloat16 layers, so **they run wherever float32 does**.
They are listed only where a backend takes them as they are; some Arm processors
[take more](cpu-arm.md#float16). Likewise a `strided_slice` with constant bounds runs as a `slice`.

A `q` marks a quantised type, and `float32/qint8` is a float input with quantised weights. These
names stand for several types:
"""
GROUPS = {
    "floats": "float32, float16, bfloat16, float64",
    "quantised": "qint8, quint8, qint16",
    "integers": "int8, uint8, int16, int32, int64",
}
WITHOUT_KERNEL = {
    "view": "Relabel bytes of any type, and cost nothing in a run",
    "engine": "Carried out by the session, whatever the backends are",
    "expanded": "Become other layers as they are added",
    "custom": "Claimed by a backend; a Fused layer that none claims becomes its body",
}
FORMATS = {"tflite": "TFLite", "onnx": "ONNX"}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def operator_lists(build: Path) -> dict[str, list[str]]:
    lists = defaultdict(list)
    for line in output_of(build / "tests/test_formats_lists", "--list").splitlines():
        kind, name = line.split()
        lists[kind].append(name)
    return lists


def shortened(types: list[str]) -> str:
    text = ", ".join(types)
    for group, members in GROUPS.items():
        text = text.replace(members, group)
    return text


def cell(types: list[str], partial_types: list[str]) -> str:
    whole = shortened([name for name in types if name not in partial_types])
    partial = f"*{shortened(partial_types)}*" if partial_types else ""
    return ", ".join(filter(None, [whole, partial]))


def claimed_types(build: Path, backend: str, *flags: str) -> dict[str, str]:
    command: list[str | Path] = [build / "ulna", "conform", backend, "--claims", "--json", *flags]
    report = json.loads(output_of(*command))
    return {case["name"]: cell(case["types"], case["partial_types"]) for case in report["cases"]}


def quoted(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def page(build: Path) -> str:
    lists = operator_lists(build)
    ref = claimed_types(build, "ref")
    # Every machine has the portable kernels.
    cpu = claimed_types(build, "cpu", "--option", "cpu.isa=portable", "--threads", "1")
    # And with the tests' packages, PoCL.
    opencl = claimed_types(build, "opencl", "--option", "opencl.device=cpu")
    if missing := [name for name in lists["kernel"] if name not in ref]:
        sys.exit(f"cli/conform/ has no case for {', '.join(missing)}")
    lines = [INTRODUCTION, *(f"- {group}: {members}" for group, members in GROUPS.items())]
    lines += ["", "| Layer | `ref` | `cpu` | `opencl` |", "| --- | --- | --- | --- |"]
    lines += [
        f"| `{name}` | {ref[name]} | {cpu[name]} | {opencl[name]} |" for name in lists["kernel"]
    ]
    lines += ["", "| Other layers | How they run |", "| --- | --- |"]
    lines += [f"| {quoted(lists[kind])} | {how} |" for kind, how in WITHOUT_KERNEL.items()]
    for name, title in FORMATS.items():
        summary = f"{len(lists[name])} operators; [{name}.md]({name}.md) has the limits."
        lines += ["", f"## {title}", "", summary, ""]
        lines += textwrap.wrap(quoted(sorted(lists[name])), 100)
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(Path(sys.argv[1] if len(sys.argv) > 1 else "build").resolve()))
