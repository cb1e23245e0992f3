"""Runs models in this process, through the library's C interface."""

import contextlib
import ctypes
import itertools
import os
import weakref
from ctypes import byref, sizeof
from typing import NamedTuple

import numpy as np

from harness import abi

# In the order of ulna_type and ulna_status.
TYPES = [
    *(None, "float32", "float16", "bfloat16", "float64", "bool", "int8", "uint8", "int16"),
    *("uint16", "int32", "uint32", "int64", "uint64", "int4", "uint4", "complex64"),
]
STATUSES = [
    *("OK", "INVALID_ARGUMENT", "INVALID_MODEL", "UNSUPPORTED", "OUT_OF_MEMORY", "IO_ERROR"),
    *("LIMIT_EXCEEDED", "BACKEND_ERROR", "INVALID_DATA", "CANCELLED", "TIMED_OUT"),
    "BUFFER_TOO_SMALL",
]
# The types that NumPy lacks travel as their bits; 4-bit arrays have an element to a byte.
STORAGE = {"bfloat16": "uint16", "int4": "int8", "uint4": "uint8"}


class UlnaError(Exception):
    """`status` is a name from STATUSES."""

    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status, self.message = status, message


class Port(NamedTuple):
    name: str
    type: str  # a name from TYPES
    shape: tuple | None  # -1 for an unknown dimension; None for an unknown rank
    typical_shape: tuple | None
    scale: float
    zero_point: int

    @property
    def dtype(self):
        return np.dtype(STORAGE.get(self.type, self.type))


class Placement(NamedTuple):
    name: str
    kind: str
    backend: str
    kernel: str


def call(name, *arguments):
    return abi.function(name)(*arguments)


def check(name, *arguments):
    error = abi.Error()
    if status := call(name, *arguments, byref(error)):
        raise UlnaError(STATUSES[status], text(error.message))


def create(owner, kind, name, *arguments):
    """A new handle of that kind, which `owner`, an ExitStack, frees."""
    made = ctypes.c_void_p()
    check(name, *arguments, byref(made))
    owner.callback(call, f"{kind}_free", made)
    return made


def records(name, owner):
    found = (call(name, owner, index) for index in itertools.count())
    return [pointer.contents for pointer in itertools.takewhile(bool, found)]


def text(raw):
    return (raw or b"").decode(errors="replace")


def c_shape(dims):
    return abi.Shape(len(dims), tuple(dims))


def dims_of(shape):
    return tuple(shape.dims[: shape.rank]) if shape.rank >= 0 else None


def port_of(name, tensor):
    shapes = dims_of(tensor.shape), dims_of(tensor.typical_shape)
    encoding = tensor.quantization.scale, tensor.quantization.zero_point
    return Port(text(name), TYPES[tensor.type], *shapes, *encoding)


def array_of(tensor):
    port = port_of(tensor.name, tensor)
    count = int(np.prod(port.shape))
    if count and not tensor.data:
        return None
    if port.type in ("int4", "uint4"):
        pairs = np.frombuffer(ctypes.string_at(tensor.data, (count + 1) // 2), port.dtype)
        return np.stack([pairs << 4 >> 4, pairs >> 4], 1).ravel()[:count].reshape(port.shape)
    raw = ctypes.string_at(tensor.data, count * port.dtype.itemsize)
    return np.frombuffer(raw, port.dtype).reshape(port.shape).copy()


def bytes_of(array, port):
    """Refuses an array of another type, unless it holds the bits of a type that NumPy lacks."""
    if port.type not in STORAGE and array.dtype != port.dtype:
        raise TypeError(f"input {port.name!r} takes {port.type}, not {array.dtype}")
    if port.type in ("int4", "uint4"):
        halves = np.append(array.ravel().view(np.uint8) & 15, np.zeros(array.size % 2, np.uint8))
        return (halves[0::2] | halves[1::2] << 4).tobytes()
    return array.tobytes()


def model_options(backends, options, shapes, simplify):
    settings = [
        abi.Option(name.encode(), 0, str(int(value) if isinstance(value, bool) else value).encode())
        for name, value in options.items()
    ]
    fixed = [abi.InputShape(name.encode(), c_shape(dims)) for name, dims in shapes.items()]
    return abi.ModelOptions(
        backends=backends.encode(),
        backend_options=(abi.Option * len(settings))(*settings),
        backend_option_count=len(settings),
        input_shapes=(abi.InputShape * len(fixed))(*fixed),
        input_shape_count=len(fixed),
        no_simplify=not simplify,
    )


def read_network(owner, source, signature, data_folder):
    runtime = create(owner, "runtime", "runtime_create_sized", None, 0)
    options = abi.ReadOptions(
        signature and signature.encode(), data_folder and os.fsencode(data_folder)
    )
    if isinstance(source, bytes):
        name = "network_read_memory_sized"
        source = abi.Bytes(ctypes.cast(source, ctypes.c_void_p), len(source))
    else:
        name, source = "network_read_file_sized", os.fsencode(source)
    return create(owner, "network", name, runtime, source, byref(options), sizeof(options))


class Model:
    """A model from a path or from bytes, with one session.

    `extra_outputs` names tensors to be given after the model's own outputs.
    """

    def __init__(
        self,
        source,
        backends="cpu,ref",
        options=None,
        shapes=None,
        simplify=True,
        signature=None,
        extra_outputs=(),
        data_folder=None,
    ):
        owned = contextlib.ExitStack()
        weakref.finalize(self, owned.close)
        with contextlib.ExitStack() as scratch:
            network = read_network(scratch, source, signature, data_folder)
            for name in extra_outputs:
                tensor = call("network_find_tensor", network, name.encode())
                if not tensor:
                    raise KeyError(name)
                call("add_output", network, -1, None, tensor)
            chosen = model_options(backends, options or {}, shapes or {}, simplify)
            self._model = create(
                owned, "model", "optimize_sized", network, byref(chosen), sizeof(chosen)
            )
        self._session = create(owned, "session", "session_create", self._model)
        self.inputs = self._ports("model_input")
        self.outputs = self._ports("model_output")

    def _ports(self, name):
        return [port_of(port.name, port.tensor.contents) for port in records(name, self._model)]

    @property
    def placements(self):
        report = call("model_report", self._model).contents
        found = [report.placements[i].contents for i in range(report.placement_count)]
        return [
            Placement(
                text(p.layer.contents.name),
                text(call("layer_kind", p.layer)),
                text(p.backend),
                text(p.kernel),
            )
            for p in found
        ]

    @property
    def metadata(self):
        return {
            text(entry.key): ctypes.string_at(entry.value.data, entry.value.size)
            for entry in records("model_metadata", self._model)
        }

    def run(self, inputs=()):
        """Takes arrays in the model's order or by name. Those left out keep their last value."""
        if isinstance(inputs, dict):
            names = [port.name for port in self.inputs]
            given = [(names.index(name), array) for name, array in inputs.items()]
        else:
            given = enumerate(inputs)
        for index, value in given:
            array = np.asarray(value)
            raw, shape = bytes_of(array, self.inputs[index]), c_shape(array.shape)
            check("session_set_input", self._session, index, raw, len(raw), byref(shape))
        check("session_run", self._session)
        outputs = [call("session_output", self._session, i) for i in range(len(self.outputs))]
        return [array_of(output.contents) for output in outputs]

    def reset(self):
        check("session_reset", self._session)

    def set_time_limit(self, seconds):
        call("session_set_time_limit", self._session, int(seconds * 1e9))
