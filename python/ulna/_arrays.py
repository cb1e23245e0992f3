"""From what callers pass to the arrays that a model takes, and back."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from ulna import _core
from ulna._records import DTYPES, Port

Array = NDArray[Any]
MAX_RANK = 8

_core.use_numpy(np.ndarray, np.empty, (None, *DTYPES.values()))


class Outputs(tuple[Array, ...]):
    """A run's outputs, in the model's order and by name. The arrays belong to the caller."""

    __slots__ = ()
    names: ClassVar[tuple[str, ...]] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return named_outputs, (self.names, tuple(self))

    def __contains__(self, name: object) -> bool:
        return name in self.names

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Array: ...
    @overload
    def __getitem__(self, key: slice) -> tuple[Array, ...]: ...
    def __getitem__(self, key: SupportsIndex | str | slice) -> Array | tuple[Array, ...]:
        if isinstance(key, str):
            if key not in self.names:
                raise KeyError(f"there is no output {key!r}; the model has {self.names}")
            key = self.names.index(key)
        return tuple.__getitem__(self, key)


@functools.lru_cache
def outputs_class(names: tuple[str, ...]) -> type[Outputs]:
    """The names go in a class, so that a run need not attach them."""
    return type("Outputs", (Outputs,), {"__slots__": (), "names": names})


def named_outputs(names: tuple[str, ...], arrays: tuple[Array, ...]) -> Outputs:
    return outputs_class(names)(arrays)


def as_array(value: Any) -> Array:
    """Shares the memory of a DLPack or buffer object."""
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return np.from_dlpack(value)
    return np.asarray(memoryview(value) if isinstance(value, bytes) else value)


def keeps_meaning(array: Array, port: Port, typed: bool) -> bool:
    """Whether it may be cast: floats to floats, and integers to plain integers that hold them.

    Python's own integers and lists are not `typed`, and may also become floats or stored values.
    """
    if (array.dtype.kind, array.itemsize) == (port.dtype.kind, port.dtype.itemsize):
        return True
    if port.dtype.kind in "fc":
        return array.dtype.kind in (f"f{port.dtype.kind}" if typed else f"iuf{port.dtype.kind}")
    plain = port.dtype.kind in "iu" and port.type == port.dtype.name and not (port.scale and typed)
    return plain and array.dtype.kind in "iu" and np.array_equal(array.astype(port.dtype), array)


def refusal(array: Array, port: Port) -> str:
    problem = f"{port.name!r} takes {port.type}, not this {array.dtype} array"
    if array.dtype.kind not in "biufc":
        return f"{problem}; give an array or a list of numbers"
    if port.scale:
        sign = "+" if port.zero_point >= 0 else "-"
        stored = f"round(real / {port.scale:g}) {sign} {abs(port.zero_point)}"
        return f"{problem}; give the stored values, {stored}"
    if port.type != port.dtype.name:
        return f"{problem}; give its bits as {port.dtype}"
    if array.dtype.kind in "iu" and port.dtype.kind in "iu":
        return f"{problem}, whose values do not fit"
    return f"{problem}; scale it if the model needs that, and use astype({port.type!r})"


def conform(value: Any, port: Port) -> Array:
    """A dense array of the port's type; a copy only if `value` is not one already."""
    array = as_array(value)
    if array.ndim > MAX_RANK:
        raise ValueError(f"{port.name!r} can have at most {MAX_RANK} dimensions, not {array.ndim}")
    if array.dtype.kind == "V" and array.dtype.name == port.type:  # a type from ml_dtypes
        array = array.view(port.dtype) if port.type == "bfloat16" else array
    elif not keeps_meaning(array, port, typed=not isinstance(value, int | list | tuple)):
        raise TypeError(refusal(array, port))
    array = np.asarray(array, port.dtype, order="C")
    return array if array.flags.aligned else array.copy()


def conform_all(values: Sequence[Any], ports: Sequence[Port], role: str) -> tuple[Array, ...]:
    if len(values) != len(ports):
        names = [port.name for port in ports]
        raise TypeError(f"the model takes the {role} {names}, but was given {len(values)}")
    return tuple(map(conform, values, ports))


def in_order(given: Any, ports: Sequence[Port]) -> Sequence[Any]:
    """What a lone argument that is not an array stands for."""
    if isinstance(given, Mapping):
        names = [port.name for port in ports]
        if given.keys() != set(names):
            raise TypeError(f"the model takes the inputs {names}, not {list(given)}")
        return [given[name] for name in names]
    listed = isinstance(given, list | tuple) and len(given) == len(ports)
    return given if listed and all(hasattr(item, "__dlpack__") for item in given) else [given]


def arrange(ports: Sequence[Port], inputs: Sequence[Any]) -> tuple[Array, ...]:
    if len(inputs) == 1 and type(inputs[0]) is not np.ndarray:
        inputs = in_order(inputs[0], ports)
    return conform_all(inputs, ports, "inputs")


def output_arrays(out: Mapping[str, Array], names: Sequence[str]) -> tuple[Array | None, ...]:
    """The caller's array for each output, if there is one."""
    if not isinstance(out, Mapping):
        raise TypeError(f"out must map the names of outputs to arrays, not be {type(out).__name__}")
    for name, array in out.items():
        if name not in names:
            raise KeyError(f"there is no output {name!r}; the model has {names}")
        if not (isinstance(array, np.ndarray) and array.flags.writeable):
            raise TypeError(f"output {name!r} needs a NumPy array that can be written")
    return tuple(map(out.get, names))
