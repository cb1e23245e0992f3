"""A loaded model with its idle sessions, which takes feeds and fails as ONNX Runtime does."""

import itertools
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

import ulna
from ulna._arrays import Array
from ulna.onnxruntime import _errors
from ulna.onnxruntime._options import RunOptions
from ulna.onnxruntime._values import as_input

# By the status of ulna.Error. Any other is a Fail.
LOADING_ERRORS = {"unsupported": _errors.NotImplemented}
RUNNING_ERRORS = {"invalid_data": _errors.InvalidArgument}


def need_shape(array: Array, port: ulna.Port) -> None:
    if port.shape is None:
        return
    if array.ndim != len(port.shape):
        raise _errors.InvalidArgument(
            f"Invalid rank for input: {port.name} Got: {array.ndim} Expected: {len(port.shape)}"
        )
    for axis, (size, declared) in enumerate(zip(array.shape, port.shape, strict=True)):
        if isinstance(declared, int) and size != declared:
            raise _errors.InvalidArgument(
                f"Got invalid dimensions for input: {port.name} for the following indices\n"
                f" index: {axis} Got: {size} Expected: {declared}"
            )


class Engine:
    next_seed: ClassVar[int | None] = None

    def __init__(self, source: str | bytes, **options: Any) -> None:
        try:
            self.model = ulna.load(source, **options)
        except ulna.Error as error:
            raise LOADING_ERRORS.get(error.status, _errors.Fail)(str(error)) from None
        seed = Engine.next_seed
        self._seeds = None if seed is None else itertools.count(seed)  # which threads may share
        self._inputs = [(p.name, p.dtype, p.shape == (), p) for p in self.model.inputs]
        # A run takes a session from here and puts it back, so threads need not wait for each other.
        self._idle: list[ulna.Session] = []

    def arrange(self, feed: Mapping[str, Any]) -> list[Array]:
        """The inputs in the model's order. Raises KeyError if one is missing."""
        arrays = []
        for name, dtype, is_scalar, port in self._inputs:
            value = feed[name]
            if type(value) is not np.ndarray or value.dtype != dtype or (is_scalar and value.ndim):
                value = as_input(value, port)
            arrays.append(value)
        return arrays

    def run(
        self, arrays: list[Array], options: RunOptions | None, out: Mapping[str, Array] | None
    ) -> ulna.Outputs:
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._new_session()
        try:
            if options is not None:
                options._watch(session)
            return session.run(*arrays, out=out)
        except ulna.Error as error:
            failure = error
        finally:
            if options is None or options._release(session):
                self._idle.append(session)
        if failure.status == "cancelled":
            raise _errors.Fail("Exiting due to terminate flag being set to true.")
        for array, port in zip(arrays, self.model.inputs, strict=True):
            need_shape(array, port)
        raise RUNNING_ERRORS.get(failure.status, _errors.Fail)(str(failure))

    def _new_session(self) -> ulna.Session:
        session = self.model.session()
        if self._seeds is not None:
            session.set_seed(next(self._seeds) % 2**64)
        return session
