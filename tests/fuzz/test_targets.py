"""A short seeded pass of each fuzz target, in whichever build ULNA_BUILD names."""

import os
import re
import subprocess

import pytest
from fuzz import seeds

from harness.build import BUILD

FILES = ["tflite", "onnx", "armnn", "npy"]
# A NodeProto's field 4, its operator; any attributes; and field 7, its domain.
NODE = rb"\x22.([A-Z][A-Za-z0-9]+)(?:\x2a.*?)?\x3a."
# Operators that a sample of the seeds would miss.
FAMILIES = {
    "contrib": NODE + rb"com\.microsoft",
    "ml": NODE + rb"ai\.onnx\.ml",
    "rare": rb"\x22.(Random[A-Za-z]+|Bernoulli|Multinomial|Dropout|DeformConv|Det|Crop)\b",
}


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
    seeds.keep_armnn_cases(folder, every_form=False)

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


@pytest.mark.parametrize("target", ["tflite", "onnx", "armnn", "nnapi", "graph"])
def test_no_output_depends_on_unwritten_memory(tmp_path, some_seeds, target):
    inputs = some_seeds(target, 100) if target in FILES else []
    fuzz(tmp_path, target, 0 if inputs else 100, inputs, ULNA_FUZZ_FILLERS="1")


@pytest.mark.parametrize("target", ["tflite", "onnx", "armnn", "ulna", "nnapi"])
def test_each_allocation_failing(tmp_path, some_seeds, target):
    inputs = some_seeds(target, 12) if target in FILES else []
    if target == "ulna":
        inputs = [tmp_path / "compiled"]
        inputs[0].mkdir()
        fuzz(tmp_path, "tflite", 0, some_seeds("tflite", 12), ULNA_FUZZ_COMPILE_INTO=str(inputs[0]))
    fuzz(tmp_path, target, 0 if inputs else 30, inputs, ULNA_FUZZ_ALLOCATIONS="1")


def test_each_operator_outside_the_standard_has_a_seed(some_seeds):
    """ONNX's node cases are the seeds of its own."""
    listing = subprocess.check_output([BUILD / "tests/test_formats_lists", "--list"], text=True)
    wanted = set(re.findall(r"^onnx \S+:(\w+)$", listing, re.MULTILINE))
    patterns = [re.compile(FAMILIES[family], re.DOTALL) for family in ("contrib", "ml")]
    contents = [path.read_bytes() for path in some_seeds("onnx", None)]
    found = {op.decode() for each in contents for form in patterns for op in form.findall(each)}
    assert wanted and wanted <= found


def largest_seeds(some_seeds, family):
    """The largest seed of each of its operators, which has the most inputs."""
    largest = {}
    for path in sorted(some_seeds("onnx", None), key=lambda path: path.stat().st_size):
        for op in re.findall(FAMILIES[family], path.read_bytes(), re.DOTALL):
            largest[op] = path
    assert largest
    return sorted(set(largest.values()))


@pytest.mark.parametrize("setting", ["ULNA_FUZZ_ALLOCATIONS", "ULNA_FUZZ_FILLERS", None])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_operator_of_a_family(tmp_path, some_seeds, family, setting):
    """With no setting, the seeds are changed."""
    inputs = largest_seeds(some_seeds, family)
    fuzz(tmp_path, "onnx", 0 if setting else 2000, inputs, **({setting: "1"} if setting else {}))


def tflite_seeds_of(some_seeds, test_file, count):
    found = [path for path in some_seeds("tflite", None) if path.suffix == f".{test_file}"]
    assert found
    return found[:count]


@pytest.mark.parametrize("setting", ["ULNA_FUZZ_ALLOCATIONS", "ULNA_FUZZ_FILLERS", None])
def test_computed_axes_and_scratch_tensors(tmp_path, some_seeds, setting):
    inputs = tflite_seeds_of(some_seeds, "test_axes", 6) + tflite_seeds_of(
        some_seeds, "test_scratch", 2
    )
    fuzz(tmp_path, "tflite", 0 if setting else 2000, inputs, **({setting: "1"} if setting else {}))


@pytest.mark.parametrize("setting", ["ULNA_FUZZ_ALLOCATIONS", None])
def test_signatures_and_their_compiled_file(tmp_path, some_seeds, setting):
    sources, compiled = tflite_seeds_of(some_seeds, "test_signatures", 3), tmp_path / "compiled"
    compiled.mkdir()
    fuzz(tmp_path, "tflite", 0, sources, ULNA_FUZZ_COMPILE_INTO=str(compiled))
    assert any(compiled.iterdir())
    for target, inputs in [("tflite", sources), ("ulna", [compiled])]:
        fuzz(tmp_path, target, 0 if setting else 500, inputs, **({setting: "1"} if setting else {}))


def test_changed_packed_trees(tmp_path, some_seeds):
    compiled = tmp_path / "compiled"
    compiled.mkdir()
    trees = [
        path for path in largest_seeds(some_seeds, "ml") if b"TreeEnsemble" in path.read_bytes()
    ]
    fuzz(tmp_path, "onnx", 0, trees, ULNA_FUZZ_COMPILE_INTO=str(compiled))
    fuzz(tmp_path, "ulna", 1000, [compiled])


@pytest.mark.parametrize("setting", ["ULNA_FUZZ_ALLOCATIONS", "ULNA_FUZZ_FILLERS", None])
def test_containers_and_what_else_builds_bodies(tmp_path, some_seeds, setting):
    """On the smallest seed that has each word. With no setting, they are changed."""
    words = b"""SequenceErase ConcatFromSequence SequenceMap so_far OptionalGetElement directions
        LinearAttention TfIdfVectorizer sparse_value broadcast bi...,i deep""".split()
    paths = sorted(some_seeds("onnx", None), key=lambda path: (path.stat().st_size, path))
    contents = {path: path.read_bytes() for path in paths}
    inputs = {next((path for path in paths if word in contents[path]), None) for word in words}
    assert None not in inputs
    settings = {setting: "1"} if setting else {}
    fuzz(tmp_path, "onnx", 0 if setting else 1000, sorted(inputs), **settings)
