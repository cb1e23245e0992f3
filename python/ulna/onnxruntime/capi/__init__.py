"""The modules of ONNX Runtime's binding, from which programs import exceptions and classes."""

from ulna.onnxruntime.capi import _pybind_state as _pybind_state
from ulna.onnxruntime.capi import (
    onnxruntime_inference_collection as onnxruntime_inference_collection,
)
from ulna.onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_pybind11_state
