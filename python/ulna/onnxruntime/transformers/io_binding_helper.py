"""Conversions between ONNX Runtime's names of types and NumPy's, PyTorch's and ONNX's types."""

from typing import Any

import numpy as np

from ulna.onnxruntime import InferenceSession, NodeArg
from ulna.onnxruntime._types import DTYPES, ELEMENTS, tensor_type

ONNX_TYPES = {tensor_type(element): element for element in ELEMENTS}
NUMPY_TYPES = {
    tensor_type(element): bool if dtype.kind == "b" else dtype.type
    for element, dtype in DTYPES.items()
}
TORCH_NAMES = {name: np.dtype(scalar).name for name, scalar in NUMPY_TYPES.items()}
TORCH_NAMES["tensor(bfloat16)"] = "bfloat16"


def type_of(ports: list[NodeArg], name: str) -> str:
    for port in ports:
        if port.name == name:
            return port.type
    raise ValueError(f"the model has no port {name!r}")


class TypeHelper:
    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return type_of(ort_session.get_inputs(), name)

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return type_of(ort_session.get_outputs(), name)

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, type]:
        ports = ort_session.get_inputs() + ort_session.get_outputs()
        return {port.name: TypeHelper.ort_type_to_numpy_type(port.type) for port in ports}

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        if ort_type not in ONNX_TYPES:
            raise ValueError(f"{ort_type} is not a type of tensor")
        return ONNX_TYPES[ort_type]

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type:
        if ort_type not in NUMPY_TYPES:
            raise ValueError(f"NumPy has no type for {ort_type}")
        return NUMPY_TYPES[ort_type]

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        import torch

        if ort_type not in TORCH_NAMES:
            raise ValueError(f"PyTorch has no type for {ort_type}")
        return getattr(torch, TORCH_NAMES[ort_type])
