"""The fuzz targets' first inputs, in a subfolder for each target.

Run as a script, it writes all of them to the folder that it is given.
"""

import hashlib
import io
import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from formats.armnn.cases import CASES
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from harness.build import BUILD
from harness.command import ROOT

LARGEST = 8192  # bytes
# Their models are other people's, large, or damaged on purpose.
NOT_SEEDS = ("node_cases", "published", "test_models", "growth", "damaged", "cut_off")


def keep(folder, content, target=None):
    """One that a test wrote is named for its file too, as in 3f0c.test_axes."""
    test = Path(os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[0]).stem
    if len(content) <= LARGEST:
        folder /= target or ("tflite" if content[4:8] == b"TFL3" else "onnx")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{hashlib.sha1(content).hexdigest()}.{test or 'seed'}").write_bytes(content)


def keep_test_models(folder, target):
    """Those that the tests of a format write."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "--assert=plain"]
    command += ["-p", "no:cacheprovider", "-p", "fuzz.collect", f"--seeds={folder}"]
    command += ["-k", f"not ({' or '.join(NOT_SEEDS)})", f"tests/formats/{target}"]
    settings = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), "PYTEST_ADDOPTS": ""}
    result = subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)
    collected = result.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    assert collected and (folder / target).is_dir(), result.stdout + result.stderr


def keep_node_cases(folder):
    """ONNX's own, with all inputs but the first as constants, which changes can then reach."""
    for case in collect_testcases():
        graph, arrays = case.model.graph, case.data_sets[0][0]
        if all(isinstance(array, np.ndarray | np.generic) for array in arrays):
            for port, array in list(zip(graph.input, arrays, strict=True))[1:]:
                graph.initializer.append(numpy_helper.from_array(np.asarray(array), port.name))
            keep(folder, case.model.SerializeToString())


def keep_armnn_cases(folder, every_form=True):
    """Or else one for each layer's case: of each type in turn, and old and new in turn."""
    for number, case in enumerate(CASES.values()):
        forms = list(itertools.product(case.types, (False, True)))
        for type, old in forms if every_form else [forms[number % len(forms)]]:
            keep(folder, case.graph(type, old).bytes(), "armnn")


def keep_arrays(folder):
    for dtype, order, version in itertools.product(["<f4", ">i2", "?", ">c8"], "CF", (1, 2, 3)):
        stream = io.BytesIO()
        np.lib.format.write_array(stream, np.ones((2, 1, 3), dtype, order), (version, 0))
        keep(folder, stream.getvalue(), "npy")


def keep_compiled(folder):
    """Whatever the other targets run, compiled by the build that will read it."""
    (folder / "ulna").mkdir(parents=True, exist_ok=True)
    settings = {**os.environ, "ULNA_FUZZ_COMPILE_INTO": str(folder / "ulna")}
    for target, runs in (("tflite", 0), ("onnx", 0), ("armnn", 0), ("graph", 3000)):
        (folder / target).mkdir(exist_ok=True)
        command = [BUILD / f"tests/fuzz/fuzz_{target}", f"-runs={runs}", folder / target]
        subprocess.run(command, env=settings, check=True)


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve()
    keep_test_models(destination, "tflite")
    keep_test_models(destination, "onnx")
    keep_node_cases(destination)
    keep_armnn_cases(destination)
    keep_arrays(destination)
    keep_compiled(destination)
