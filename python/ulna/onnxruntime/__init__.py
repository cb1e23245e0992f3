"""ONNX Runtime's Python interface for inference, over Ulna. It needs no ONNX Runtime.

Either `import ulna.onnxruntime as ort`, or call `install()` before `import onnxruntime`.
"""

import os
import sys
import warnings

from ulna.onnxruntime import _process
from ulna.onnxruntime import capi as capi
from ulna.onnxruntime._binding import IOBinding
from ulna.onnxruntime._interface import ModelMetadata, NodeArg
from ulna.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ulna.onnxruntime._process import *  # noqa: F403
from ulna.onnxruntime._session import InferenceSession
from ulna.onnxruntime._values import OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "install",
]
__all__ += _process.__all__
__version__ = _process.VERSION

_SITE = os.path.join(os.path.dirname(__file__), "_site")


def install() -> None:
    """Makes `import onnxruntime` give this module, here and in `multiprocessing`'s children."""
    this = sys.modules[__name__]
    if sys.modules.get("onnxruntime") not in (None, this):
        problem = "ONNX Runtime is imported already, and the modules that imported it keep it"
        warnings.warn(problem, RuntimeWarning, stacklevel=2)
        for name in [name for name in sys.modules if name.startswith("onnxruntime.")]:
            del sys.modules[name]
    sys.modules["onnxruntime"] = this
    sys.path[:] = [_SITE, *(folder for folder in sys.path if folder != _SITE)]
