"""The classes, under the name of the module in which ONNX Runtime defines them."""

from ulna.onnxruntime._binding import IOBinding
from ulna.onnxruntime._session import InferenceSession
from ulna.onnxruntime._values import OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]
