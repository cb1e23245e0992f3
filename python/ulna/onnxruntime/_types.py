"""ONNX's types of element, by their numbers in TensorProto."""

from typing import Any

import numpy as np

ELEMENTS = dict(
    enumerate(
        (
            *("float", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool"),
            *("float16", "double", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
            *("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4"),
        ),
        start=1,
    )
)
INT64, STRING, BFLOAT16 = 7, 8, 16

# Those that NumPy has.
DTYPES: dict[int, np.dtype[Any]] = {
    element: np.dtype("float32" if name == "float" else name)
    for element, name in ELEMENTS.items()
    if element < BFLOAT16 and element != STRING
}
ELEMENT_OF_DTYPE = {dtype: element for element, dtype in DTYPES.items()}
# The arrays that an OrtValue can hold.
STORAGE = {**DTYPES, BFLOAT16: np.dtype("uint16")}


def tensor_type(element: int) -> str:
    return f"tensor({ELEMENTS.get(element, element)})"


def element_of(element_type: Any) -> int:
    """Takes ONNX's number, or anything that NumPy takes for a type."""
    is_number = isinstance(element_type, int)
    element = element_type if is_number else ELEMENT_OF_DTYPE.get(np.dtype(element_type))
    if element not in STORAGE:
        raise RuntimeError(f"Ulna has no tensors of the type {element_type!r}")
    return int(element)
