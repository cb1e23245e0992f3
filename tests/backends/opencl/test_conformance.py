"""ulna conform on PoCL, and every portable kernel under Oclgrind.

Each program takes PoCL half a second to compile, so these are samples; see `make test-opencl`.
"""

import os
import re
import subprocess

import pytest

from backends.opencl import drivers
from harness.build import BUILD
from harness.command import ROOT, ulna_json

IS_FULL = "ULNA_ALL_OF_OPENCL" in os.environ
HOURS = 6 * 3600
CLAIMED = """unary binary select cast convert conv conv_transpose matmul pool softmax normalize
    group_norm local_response_norm reduce arg_reduce resize transpose concat split slice pad tile
    broadcast reverse channel_shuffle space_to_batch batch_to_space space_to_depth depth_to_space
    strided_slice gather attention rotary_embedding grid_sample
    subgraphs concurrent_sessions failure_in_a_run"""

only_in_full = pytest.mark.skipif(not IS_FULL, reason="`make test-opencl` runs it")


def conform(environment, *words):
    return ulna_json("conform", "opencl", *words, env=environment, timeout=HOURS)


def test_a_sample_of_every_case_passes():
    cases = conform(drivers.pocl(), "--sample", 2)["cases"]
    assert {case["name"] for case in cases if case["networks"]} == set(CLAIMED.split())


@only_in_full
@pytest.mark.parametrize("pose", [{}, drivers.AS_GPU], ids=["processor", "gpu"])
def test_the_whole_run_passes(pose):
    assert conform(drivers.pocl(**pose))["networks"] > 1000


@pytest.mark.parametrize("case", ["unary", "binary", "select", "cast", "convert"])
def test_every_formula_is_right(tmp_path, case):
    """Oclgrind compiles ten times as quickly, and these tensors are small."""
    conform(drivers.oclgrind(tmp_path / "log"), "--only", case, "--rounds", 1)
    assert (tmp_path / "log").read_text() == ""


@pytest.mark.parametrize("uninitialized", [False, pytest.param(True, marks=only_in_full)])
def test_every_portable_kernel_is_clean_under_oclgrind(tmp_path, uninitialized):
    loaded = tmp_path / "kernels"
    environment = drivers.oclgrind(tmp_path / "log", uninitialized) | {"SPY_KERNELS": str(loaded)}
    for name in ("kernels", "transformers"):
        program = BUILD / f"tests/test_backends_opencl_{name}"
        result = subprocess.run([program], env=environment, capture_output=True, text=True)
        assert (tmp_path / "log").read_text() == ""
        assert result.returncode == 0, result.stderr
    sources = (ROOT / "src/backends/opencl/kernels").glob("*.cl")
    kernels = {path.stem for path in sources if re.search("^kernel ", path.read_text(), re.M)}
    assert set(loaded.read_text().split()) == {name for name in kernels if "nvidia" not in name}
