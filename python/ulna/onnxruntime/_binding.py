"""IOBinding: inputs and outputs in the caller's memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ulna.onnxruntime import _errors
from ulna.onnxruntime._options import RunOptions
from ulna.onnxruntime._types import STORAGE, element_of
from ulna.onnxruntime._values import OrtValue, need_cpu, need_type

if TYPE_CHECKING:
    from ulna.onnxruntime._session import InferenceSession


class Memory:
    """Memory that the caller keeps alive, described so that NumPy makes an array of it."""

    def __init__(self, address: int, element: int, shape: Sequence[int]) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "typestr": STORAGE[element].str,
            "shape": tuple(shape),
        }


def value_at(address: int, element_type: Any, shape: Sequence[int]) -> OrtValue:
    element = element_of(element_type)
    if address:
        return OrtValue(np.asarray(Memory(address, element, shape)), element)
    if 0 not in shape:
        raise RuntimeError("only an empty tensor can be bound to the address 0")
    return OrtValue.ortvalue_from_shape_and_type(shape, element)


class IOBinding:
    """The inputs and outputs of `run_with_iobinding`. They stay bound from run to run."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session._sess
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | None] = {}  # None until a run has made the value

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if name not in self._session.input_names:
            raise RuntimeError(f"the model has no input {name!r}")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        need_cpu(device_type)
        self.bind_cpu_input(name, value_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no pointer the next run makes the value, on the CPU whatever device is named."""
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ValueError("an output in the caller's memory needs `element_type` and `shape`")
        else:
            need_cpu(device_type)
            self._outputs[name] = value_at(buffer_ptr, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        values = [value for value in self._outputs.values() if value]
        if len(values) < len(self._outputs):
            raise RuntimeError("an output that is bound with no memory has no value before a run")
        return values

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    def synchronize_outputs(self) -> None:
        """There is no device to wait for."""

    def _run(self, options: RunOptions | None) -> None:
        model = self._session
        if not self._outputs:
            raise _errors.InvalidArgument("At least one output should be requested.")
        model.need_inputs(self._inputs)
        model.need_outputs(self._outputs)
        buffers = {}
        for name, value in self._outputs.items():
            if value:
                need_type("output", model.output_ports[name], value.data_type())
                buffers[name] = value._array
        try:
            outputs, are_in_place = model.run(self._inputs, options, buffers), True
        except (ValueError, TypeError):  # before the run: a buffer is also an input, or unaligned
            outputs, are_in_place = model.run(self._inputs, options), False
        for name, value in self._outputs.items():
            result = outputs[model.positions[name]]
            if not value:
                self._outputs[name] = model.value_of(name, result)
            elif result.shape != value._array.shape:
                raise _errors.InvalidArgument(
                    f"output {name!r} is bound as {value.shape()}, but is {list(result.shape)}"
                )
            elif not are_in_place:
                value._array[...] = result
