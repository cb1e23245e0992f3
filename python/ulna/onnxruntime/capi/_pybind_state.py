"""ONNX Runtime's other name for its extension."""

from ulna.onnxruntime.capi.onnxruntime_pybind11_state import *  # noqa: F403
