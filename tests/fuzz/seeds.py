"""The fuzz targets' first inputs, in build/seeds. The tests of the formats leave most of them.

Run as a script, it adds those that no test leaves.
"""

import hashlib
import io
import itertools
import os
import subprocess

import numpy as np
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from harness.build import BUILD
from harness.command import ROOT

FOLDER = ROOT / "build/seeds"
LARGEST = 8192  # bytes


def keep(content, target=None):
    if len(content) <= LARGEST:
        folder = FOLDER / (target or ("tflite" if content[4:8] == b"TFL3" else "onnx"))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def keep_node_cases():
    """ONNX's own, with all inputs but the first as constants, which changes can then reach."""
    for case in collect_testcases():
        graph, arrays = case.model.graph, case.data_sets[0][0]
        if all(isinstance(array, np.ndarray | np.generic) for array in arrays):
            for port, array in list(zip(graph.input, arrays, strict=True))[1:]:
                graph.initializer.append(numpy_helper.from_array(np.asarray(array), port.name))
            keep(case.model.SerializeToString())


def keep_arrays():
    for dtype, order, version in itertools.product(["<f4", ">i2", "?", ">c8"], "CF", (1, 2, 3)):
        stream = io.BytesIO()
        np.lib.format.write_array(stream, np.ones((2, 1, 3), dtype, order), (version, 0))
        keep(stream.getvalue(), "npy")


def keep_compiled():
    """Whatever the other targets run, compiled by the build that will read it."""
    (FOLDER / "ulna").mkdir(parents=True, exist_ok=True)
    settings = {**os.environ, "ULNA_FUZZ_COMPILE_INTO": str(FOLDER / "ulna")}
    for target, runs in (("tflite", 0), ("onnx", 0), ("graph", 3000)):
        (FOLDER / target).mkdir(exist_ok=True)
        command = [BUILD / f"tests/fuzz/fuzz_{target}", f"-runs={runs}", FOLDER / target]
        subprocess.run(command, env=settings, check=True)


if __name__ == "__main__":
    keep_node_cases()
    keep_arrays()
    keep_compiled()
