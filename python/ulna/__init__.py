"""Runs TFLite and ONNX models: `ulna.load("model.onnx").run(x)[0]`."""

from ulna import _core
from ulna._arrays import Outputs
from ulna._core import Error
from ulna._frames import Frame
from ulna._loading import load
from ulna._messages import PerformanceWarning
from ulna._model import Model, Session
from ulna._paths import delegate_path, provider_path
from ulna._records import Layer, LayerTime, Origin, Port, Report

__all__ = [
    "Error",
    "Frame",
    "Layer",
    "LayerTime",
    "Model",
    "Origin",
    "Outputs",
    "PerformanceWarning",
    "Port",
    "Report",
    "Session",
    "delegate_path",
    "load",
    "provider_path",
]
__version__ = _core.version
