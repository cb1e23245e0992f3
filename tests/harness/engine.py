"""The Python package as the tests of formats use it.

A model has one session, which keeps its state. Inputs are never cast, and an open size is -1.
"""

import contextlib
import dataclasses
from typing import NamedTuple

import numpy as np

import ulna


class UlnaError(Exception):
    """`status` is a ulna_status without its prefix, such as "UNSUPPORTED"."""

    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status, self.message = status, message


class Placement(NamedTuple):
    name: str
    kind: str
    backend: str
    kernel: str


@contextlib.contextmanager
def reported():
    try:
        yield
    except ulna.Error as error:
        raise UlnaError(error.status.upper(), str(error)) from None


def numbered(port):
    def sizes(shape):
        return shape and tuple(size if isinstance(size, int) else -1 for size in shape)

    return dataclasses.replace(
        port, shape=sizes(port.shape), typical_shape=sizes(port.typical_shape)
    )


class Model:
    """A model from a path or from bytes. Keywords are those of ulna.load."""

    def __init__(self, source, backends=None, **options):
        with reported():
            self._model = ulna.load(source, backends=backends, **options)
            self._session = self._model.session()
        self._values = {}
        self.inputs = [numbered(port) for port in self._model.inputs]
        self.outputs = [numbered(port) for port in self._model.outputs]
        self.metadata = self._model.metadata
        self.reset, self.set_time_limit = self._session.reset, self._session.set_time_limit

    @property
    def placements(self):
        return [Placement(x.name, x.op, x.backend, x.kernel) for x in self._model.explain().layers]

    def run(self, inputs=()):
        """Takes arrays in the model's order or by name. Those left out keep their last value."""
        if isinstance(inputs, dict):
            names = [port.name for port in self.inputs]
            given = [(names.index(name), array) for name, array in inputs.items()]
        else:
            given = enumerate(inputs)
        for index, value in given:
            array, port = np.asarray(value), self.inputs[index]
            if array.dtype.name not in (port.type, port.dtype.name):
                raise TypeError(f"input {port.name!r} takes {port.type}, not {array.dtype}")
            self._values[index] = array
        with reported():
            return list(self._session.run(*(self._values[i] for i in sorted(self._values))))
