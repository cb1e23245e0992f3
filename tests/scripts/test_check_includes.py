"""The include check, on small trees with one include each."""

import subprocess
import sys

import pytest

from harness.command import ROOT


@pytest.mark.parametrize(
    ("source", "written", "header", "allowed"),
    [
        ("src/ops/a/x.c", "graph/h.h", "src/graph/h.h", True),
        ("src/backends/ref/x.c", "ops/h.h", "src/ops/h.h", True),
        ("src/backends/cpu/a/x.c", "backends/cpu/h.h", "src/backends/cpu/h.h", True),
        ("src/backends/cpu/x.c", "kernels/h.h", "src/backends/cpu/kernels/h.h", True),
        ("src/backends/cpu/kernels/a/x.c", "semantics/h.h", "src/semantics/h.h", True),
        ("cli/a/x.c", "h.h", "cli/h.h", True),
        ("src/os/x.c", "base/h.h", "src/base/h.h", False),
        ("src/base/x.c", "semantics/h.h", "src/semantics/h.h", False),
        ("src/backends/cpu/kernels/a/x.c", "backends/cpu/h.h", "src/backends/cpu/h.h", False),
        ("src/graph/x.c", "ops/h.h", "src/ops/h.h", False),
        ("src/runtime/x.c", "optimize/h.h", "src/optimize/h.h", False),
        ("src/formats/x.h", "../runtime/h.h", "src/runtime/h.h", False),
        ("src/backends/cpu/x.c", "ops/h.h", "src/ops/h.h", False),
        ("src/backends/cpu/x.c", "backends/ref/h.h", "src/backends/ref/h.h", False),
        ("src/optimize/x.c", "formats/h.h", "src/formats/h.h", False),
        ("cli/x.c", "base/h.h", "src/base/h.h", False),
    ],
)
def test_includes_point_one_way(tmp_path, source, written, header, allowed):
    for name, text in (source, f'#include "{written}"\n'), (header, ""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [sys.executable, ROOT / "scripts/check_includes.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == (0 if allowed else 1)
    assert (f"may not include {header}" in result.stderr) != allowed
