"""A short seeded pass of each fuzz target, in whichever build ULNA_BUILD names."""

import os
import subprocess

import pytest
from fuzz import seeds

from harness.build import BUILD

FILES = ["tflite", "onnx", "npy"]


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


@pytest.fixture(scope="module")
def some_seeds(tmp_path_factory):
    """Gives the first `count` seeds of a target, and writes them when first asked."""
    folder = tmp_path_factory.mktemp("seeds")
    seeds.keep_arrays(folder)

    def first(target, count):
        if not (folder / target).exists():
            seeds.keep_test_models(folder, target)
        return sorted((folder / target).iterdir())[:count]

    return first


@pytest.mark.parametrize("target", FILES)
def test_changed_files(tmp_path, some_seeds, target):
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
def test_no_output_depends_on_unwritten_memory(tmp_path, some_seeds, target):
    inputs = some_seeds(target, 100) if target in FILES else []
    fuzz(tmp_path, target, 0 if inputs else 100, inputs, ULNA_FUZZ_FILLERS="1")


@pytest.mark.parametrize("target", ["tflite", "onnx", "ulna", "nnapi"])
def test_each_allocation_failing(tmp_path, some_seeds, target):
    inputs = some_seeds(target, 12) if target in FILES else []
    if target == "ulna":
        inputs = [tmp_path / "compiled"]
        inputs[0].mkdir()
        fuzz(tmp_path, "tflite", 0, some_seeds("tflite", 12), ULNA_FUZZ_COMPILE_INTO=str(inputs[0]))
    fuzz(tmp_path, target, 0 if inputs else 30, inputs, ULNA_FUZZ_ALLOCATIONS="1")
