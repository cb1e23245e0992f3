"""Checks a package that pip has installed. It needs nothing but that package and NumPy."""

import ctypes
import importlib.metadata
import sys
import sysconfig
from pathlib import Path

import numpy as np

import ulna

assert ulna.__version__ == importlib.metadata.version("ulna")
assert Path(ulna.__file__).with_name("py.typed").exists()
if sysconfig.get_config_var("Py_GIL_DISABLED"):
    assert not sys._is_gil_enabled()
assert ctypes.CDLL(ulna.delegate_path()).tflite_plugin_create_delegate
assert ctypes.CDLL(ulna.provider_path()).CreateEpFactories

model = ulna.load(Path(__file__).parents[2] / "examples/digits/digits.onnx")
assert abs(model.run(np.zeros((1, 1, 8, 8)))[0].sum() - 1) < 1e-3  # they are probabilities
