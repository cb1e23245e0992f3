"""OrtValue, which here is a NumPy array, and what a run makes of the values that it is fed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ulna import Port
from ulna._arrays import Array
from ulna.onnxruntime._errors import Fail, InvalidArgument
from ulna.onnxruntime._types import ELEMENT_OF_DTYPE, ELEMENTS, STORAGE, element_of, tensor_type

# By Ulna's names, which are ONNX's but for two.
ELEMENT_OF_PORT = {name: element for element, name in ELEMENTS.items()}
ELEMENT_OF_PORT |= {"float32": ELEMENT_OF_PORT["float"], "float64": ELEMENT_OF_PORT["double"]}


def need_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(f"Ulna's values lie in the memory of 'cpu', not of {device_type!r}")


class OrtValue:
    """A tensor. One that is made from an array shares its memory, if that is dense."""

    __slots__ = ("__weakref__", "_array", "_element")

    def __init__(self, array: Array, element: int) -> None:
        self._array = array
        self._element = element

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        need_cpu(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise RuntimeError(f"an OrtValue is made from a NumPy array, not {type(numpy_obj)}")
        return cls(np.asarray(numpy_obj, order="C"), element_of(numpy_obj.dtype))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> OrtValue:
        """Takes the array's bits for that type, such as bfloat16."""
        dtype = STORAGE[element_of(onnx_element_type)]
        if dtype.itemsize != data.itemsize:
            raise RuntimeError(f"{data.dtype} is not as wide as {tensor_type(onnx_element_type)}")
        return cls(np.asarray(data, order="C").view(dtype), onnx_element_type)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        need_cpu(device_type)
        element = element_of(element_type)
        return cls(np.zeros(shape, STORAGE[element]), element)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        if ELEMENT_OF_DTYPE[self._array.dtype] != self._element:
            raise RuntimeError(f"NumPy has no type for {self.data_type()}")
        return self._array.view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.numpy().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def update_inplace(self, data: Array | OrtValue) -> None:
        array = data._array if isinstance(data, OrtValue) else data
        if not isinstance(array, np.ndarray):
            raise TypeError("data must be a numpy.ndarray or an OrtValue.")
        if (array.size, array.dtype) != (self._array.size, self._array.dtype):
            raise RuntimeError(
                f"the OrtValue has {self._array.size} elements of {self._array.dtype}, "
                f"not {array.size} of {array.dtype}"
            )
        self._array[...] = array.reshape(self._array.shape)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return tensor_type(self._element)

    def element_type(self) -> int:
        return self._element

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False


def need_type(role: str, port: Port, actual: str) -> None:
    expected = tensor_type(ELEMENT_OF_PORT[port.type])
    if actual != expected:
        raise InvalidArgument(
            f"Unexpected {role} data type. Actual: ({actual}) , "
            f"expected: ({expected}), for {port.name!r}"
        )


def as_input(value: object, port: Port) -> Array:
    """As in ONNX Runtime, a list takes the port's type, and nothing else is converted."""
    if isinstance(value, OrtValue):
        need_type("input", port, value.data_type())
        array = value._array
    elif isinstance(value, np.ndarray):
        if value.dtype != port.dtype:
            element = ELEMENT_OF_DTYPE.get(value.dtype)
            need_type("input", port, tensor_type(element) if element else str(value.dtype))
        array = value
    elif isinstance(value, list):
        try:
            array = np.array(value, port.dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise RuntimeError(f"the list for {port.name!r} is no tensor: {error}") from None
    elif value is None:
        raise Fail(f"Missing Input: {port.name}")
    else:
        raise RuntimeError(f"input {port.name!r} takes a NumPy array or a list, not {type(value)}")
    # ONNX Runtime does not check the shape of an input that is declared a scalar.
    return array.reshape(()) if port.shape == () and array.size == 1 else array
