"""The exceptions, options, records and functions, under the name of ONNX Runtime's extension."""

from ulna.onnxruntime._errors import *  # noqa: F403
from ulna.onnxruntime._interface import ModelMetadata as ModelMetadata
from ulna.onnxruntime._interface import NodeArg as NodeArg
from ulna.onnxruntime._options import ExecutionMode as ExecutionMode
from ulna.onnxruntime._options import ExecutionOrder as ExecutionOrder
from ulna.onnxruntime._options import GraphOptimizationLevel as GraphOptimizationLevel
from ulna.onnxruntime._options import RunOptions as RunOptions
from ulna.onnxruntime._options import SessionOptions as SessionOptions
from ulna.onnxruntime._process import *  # noqa: F403
