"""The check of calls, on two objects of which one uses the other's function or table."""

import subprocess
import sys

import pytest

from harness.command import ROOT

FUNCTION = "int f(void); int g(void) { return f(); }", "int f(void) { return 1; }"
TABLE = "extern int f[]; int g(void) { return f[0]; }", "int f[] = {1};"


@pytest.mark.parametrize("texts", [FUNCTION, TABLE], ids=["function", "table"])
@pytest.mark.parametrize(
    ("user", "home", "allowed"),
    [
        ("ops/a/x.c", "graph/y.c", True),
        ("formats/x.c", "optimize/y.c", True),
        ("library.c", "runtime/y.c", True),
        ("backends/builtin.c", "backends/ref/y.c", True),
        ("backends/opencl/x.c", "opencl/generated.c", True),
        ("graph/x.c", "ops/y.c", False),
        ("optimize/x.c", "formats/y.c", False),
        ("runtime/x.c", "optimize/y.c", False),
        ("model/x.c", "library.c", False),
        ("model/x.c", "backends/builtin.c", False),
        ("backends/cpu/x.c", "graph/y.c", False),
    ],
)
def test_calls_point_one_way(tmp_path, texts, user, home, allowed):
    objects = [tmp_path / "part.dir" / f"{source}.o" for source in (user, home)]
    for built, text in zip(objects, texts, strict=True):
        built.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-c", "-xc", "-", "-o", built], input=text, text=True, check=True)
    command = [sys.executable, ROOT / "scripts/check_calls.py", "nm", *objects]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == (0 if allowed else 1)
    assert ("may not use f of" in result.stderr) != allowed
