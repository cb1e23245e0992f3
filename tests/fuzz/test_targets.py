"""A short seeded pass of each fuzz target, in whichever build ULNA_BUILD names."""

import os
import re
import subprocess

import pytest
from fuzz import seeds

from harness.build import BUILD

FILES = ["tflite", "onnx", "npy"]
# A NodeProto's field 4, its operator; any attributes; and field 7, its domain.
CONTRIB_NODE = re.compile(rb"\x22.([A-Z][A-Za-z0-9]+)(?:\x2a.*?)?\x3a\x0dcom\.microsoft", re.DOTALL)


def fuzz(folder, target, runs, inputs=(), **settings):
    """On a finding, the input that caused it is left in `folder`."""
    finding = folder / "finding"
    aborting = {"ASAN_OPTIONS": "abort_on_error=1", "UBSAN_OPTIONS": "abort_on_error=1"}
    with finding.open("wb") as stream:
        result = subprocess.run(
            [BUILD / f"tests/fuzz/fuzz_{target}", f"-runs={runs}", *inputs],
            env={**os.environ, **aborting, **settings},
            stdout=stream,
            stderr=subprocess.PIPE,
            check=False,
        )
    assert result.returncode == 0, f"{finding}: {result.stderr.decode(errors='replace')}"


def some_seeds(target, count):
    if target == "npy":
        seeds.keep_arrays()
    found = sorted((seeds.FOLDER / target).glob("*"))
    if not found:
        pytest.skip("run tests/formats first: its models are the seeds")
    return found[:count]


@pytest.mark.parametrize("target", FILES)
def test_changed_files(tmp_path, target):
    fuzz(tmp_path, target, 2000, some_seeds(target, 300))


def test_changed_compiled_files(tmp_path):
    compiled = tmp_path / "compiled"
    compiled.mkdir()
    fuzz(tmp_path, "graph", 60, ULNA_FUZZ_COMPILE_INTO=str(compiled))
    fuzz(tmp_path, "ulna", 500, [compiled])


@pytest.mark.parametrize(("target", "runs"), [("nnapi", 2000), ("graph", 200)])
def test_built_networks(tmp_path, target, runs):
    fuzz(tmp_path, target, runs)


@pytest.mark.parametrize("target", ["tflite", "onnx", "nnapi", "graph"])
def test_no_output_depends_on_unwritten_memory(tmp_path, target):
    inputs = some_seeds(target, 100) if target in FILES else []
    fuzz(tmp_path, target, 0 if inputs else 100, inputs, ULNA_FUZZ_FILLERS="1")


@pytest.mark.parametrize("target", ["tflite", "onnx", "ulna", "nnapi"])
def test_each_allocation_failing(tmp_path, target):
    inputs = some_seeds(target, 12) if target in FILES else []
    if target == "ulna":
        inputs = [tmp_path / "compiled"]
        inputs[0].mkdir()
        fuzz(tmp_path, "tflite", 0, some_seeds("tflite", 12), ULNA_FUZZ_COMPILE_INTO=str(inputs[0]))
    fuzz(tmp_path, target, 0 if inputs else 30, inputs, ULNA_FUZZ_ALLOCATIONS="1")


@pytest.mark.parametrize("setting", ["ULNA_FUZZ_ALLOCATIONS", "ULNA_FUZZ_FILLERS", None])
def test_each_of_onnx_runtimes_operators(tmp_path, setting):
    """On the largest seed of each, which has the most inputs. With no setting, they are changed."""
    largest = {}
    for path in sorted(some_seeds("onnx", None), key=lambda path: path.stat().st_size):
        for op in CONTRIB_NODE.findall(path.read_bytes()):
            largest[op] = path
    if not largest:
        pytest.skip("run tests/formats/onnx/contrib first: its models are the seeds")
    inputs = sorted(set(largest.values()))
    fuzz(tmp_path, "onnx", 0 if setting else 2000, inputs, **({setting: "1"} if setting else {}))
