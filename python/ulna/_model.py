"""Models and sessions."""

from __future__ import annotations

import math
import operator
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from numpy.typing import ArrayLike

from ulna import _core
from ulna._arrays import (
    Array,
    Outputs,
    arrange,
    conform,
    conform_all,
    in_order,
    output_arrays,
    outputs_class,
)
from ulna._frames import FrameInput
from ulna._messages import encode, issue_warnings
from ulna._metadata import port_facts
from ulna._records import LayerTime, Port, Report, layer_from, port_from
from ulna._source import Source

_core.set_main_thread(threading.main_thread().ident)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _core.set_main_thread(threading.get_ident()))


class Model:
    """An optimised model, from `ulna.load`. Threads may share it, and it can be pickled."""

    def __init__(self, source: Source) -> None:
        if not isinstance(source, Source):
            raise TypeError("a Model comes from ulna.load()")
        self._stand_for(source, source.load(), None)

    def _stand_for(self, source: Source, handle: _core.ModelHandle, name: str | None) -> None:
        self._source = source
        self._handle = handle
        self._name = name  # if it came from `signature`
        self._signatures: dict[str, Model] = {}
        # Ports are made when first asked for: they would be a tenth of a small model's start.
        self._port_fields = inputs, outputs, states = _core.ports(self._handle)
        self._ports: dict[int, tuple[Port, ...]] = {}
        self._frames = {
            index: FrameInput(inputs[index][0], inputs[index][2], info)
            for index, *info in _core.frames(handle)
        }
        self._has_state = bool(states)
        self._outputs_class = outputs_class(tuple(name for name, *_ in outputs))
        # A run takes a session from here and puts it back. With no lock, fork cannot catch one.
        self._idle: list[_core.SessionHandle] = []

    def __reduce__(self) -> tuple[Any, ...]:
        source = self._source.detached()
        return (Model, (source,)) if self._name is None else (load_signature, (source, self._name))

    def __repr__(self) -> str:
        def show(ports: tuple[Port, ...]) -> str:
            return ", ".join(f"{port.name!r}: {port.type} {port.shape}" for port in ports)

        return f"<ulna.Model {show(self.inputs)} -> {show(self.outputs)}>"

    def _port_list(self, index: int) -> tuple[Port, ...]:
        if index not in self._ports:
            side, metadata = ("input", "output", "state")[index], self.metadata
            self._ports[index] = tuple(
                port_from(fields, **port_facts(metadata, side, i, fields[0]))
                for i, fields in enumerate(self._port_fields[index])
            )
        return self._ports[index]

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._port_list(0)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._port_list(1)

    @property
    def states(self) -> tuple[Port, ...]:
        """What a session carries from run to run."""
        return self._port_list(2)

    @property
    def metadata(self) -> dict[str, bytes]:
        """What the file says about itself."""
        return dict(_core.metadata(self._handle))

    @property
    def signatures(self) -> tuple[str, ...]:
        """The names of a TFLite file's entry points. A loaded model stands for the first."""
        return tuple(_core.signatures(self._handle))

    def signature(self, name: str) -> Model:
        """The same model, standing for that signature: its ports, runs and reports are that one's.

        Raises Error, with the reason, if Ulna cannot run it.
        """
        if not isinstance(name, str):
            raise TypeError(f"a signature is named by a str, not {type(name).__name__}")
        if name not in self._signatures:
            model = Model.__new__(Model)
            model._stand_for(self._source, _core.signature(self._handle, encode(name)), name)
            if name not in (self._name, self.signatures[0]):
                issue_warnings(model._handle, stacklevel=2, prefix=f"signature {name!r}: ")
            self._signatures.setdefault(name, model)  # another thread may have been first
        return self._signatures[name]

    def run(
        self, *inputs: Any, signature: str | None = None, out: Mapping[str, Array] | None = None
    ) -> Outputs:
        """Takes arrays in the model's order, or one dict of them by name.

        Each run starts from the initial state; a `session` carries state from run to run. `out`
        names outputs to be written at the start of the given arrays, which may be larger.
        """
        if signature is not None:
            return self.signature(signature).run(*inputs, out=out)
        arrays = None if out is None else output_arrays(out, self._outputs_class.names)
        inputs = self._take_frames(inputs) if self._frames else inputs
        try:
            session = self._idle.pop()
        except IndexError:
            session = _core.create_session(self._handle, self._outputs_class)
        try:
            if self._has_state:
                _core.reset(session)
            return _core.run(session, inputs, self, arrays)
        finally:
            self._idle.append(session)

    def _arrange(self, inputs: tuple[Any, ...]) -> tuple[Array, ...]:
        """_core.run calls this for inputs that it cannot use as they are."""
        return arrange(self.inputs, inputs)

    def _take_frames(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        is_lone = len(inputs) == 1 and not hasattr(inputs[0], "shape")
        values = list(in_order(inputs[0], self.inputs) if is_lone else inputs)
        for index, frame in self._frames.items():
            if index < len(values):
                values[index] = frame.conform(values[index])
        return tuple(values)

    def to_frame(self, points: ArrayLike, *, pixels: bool = False, input: int = 0) -> Array:
        """Moves boxes or points from the model's own input into the frame's pixels.

        The last axis has pairs of x and y, such as left, top, right and bottom. They are fractions
        of the input, or with `pixels` its pixels. Those outside the frame move to its edge.
        """
        if input not in self._frames:
            raise ValueError(f"input {input} takes no frames; load the model with frame=")
        return self._frames[input].to_frame(points, pixels)

    def session(self) -> Session:
        """A new session, in the initial state."""
        return Session(self)

    def save(self, path: str | os.PathLike[str], *, portable: bool = False) -> None:
        """Writes a .ulna file that loads quickly, with weights packed by this model's options.

        A `portable` one holds only the network as it was read. Both are made from the files that
        the model was loaded from, and raise OSError if those have changed.
        """
        self._source.save(path, portable)

    def explain(self) -> Report:
        """Where each layer runs, and who refused it and why."""
        layers, partitions, copies, weight_bytes = _core.report(self._handle)
        return Report(
            layers=list(map(layer_from, layers)),
            partitions=partitions,
            copies=copies,
            weight_bytes=weight_bytes,
        )

    def profile(self, *inputs: Any) -> list[LayerTime]:
        """Each layer's time in one warm run. It loads a second copy of the model to time them."""
        timed = self._source.load_for_profiling()
        if self._name is not None:
            timed = _core.signature(timed, encode(self._name))
        session = _core.create_session(timed, self._outputs_class)
        inputs = self._take_frames(inputs) if self._frames else inputs
        for _ in range(2):
            _core.reset(session)
            _core.run(session, inputs, self, None)
        return [
            LayerTime(layer=layer_from(layer), seconds=seconds, calls=calls, macs=macs, bytes=size)
            for layer, seconds, calls, macs, size in _core.events(session)
        ]


def load_signature(source: Source, name: str) -> Model:
    return Model(source).signature(name)


class Session:
    """Runs of a model that carry its state from one to the next. Threads take turns in it."""

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise TypeError("a Session comes from ulna.load(...).session()")
        self.model = model
        self._handle = _core.create_session(model._handle, model._outputs_class)
        self._parts: dict[str, _core.SessionHandle] = {}  # by signature
        self._lock = threading.Lock()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Session cannot be copied or pickled; its model and get_state() can")

    def run(
        self, *inputs: Any, signature: str | None = None, out: Mapping[str, Array] | None = None
    ) -> Outputs:
        """Takes what `Model.run` does. A run that fails leaves the state as it was.

        All signatures share the state.
        """
        model = self.model if signature is None else self.model.signature(signature)
        arrays = None if out is None else output_arrays(out, model._outputs_class.names)
        inputs = model._take_frames(inputs) if model._frames else inputs
        with self._lock:
            part = self._handle if signature is None else self._part(signature, model)
            return _core.run(part, inputs, model, arrays)

    def _part(self, name: str, model: Model) -> _core.SessionHandle:
        if name not in self._parts:
            self._parts[name] = _core.create_session(
                model._handle, model._outputs_class, self._handle, encode(name)
            )
        return self._parts[name]

    def reset(self) -> None:
        """Gives every state its initial value again."""
        with self._lock:
            _core.reset(self._handle)

    def truncate(self, length: int) -> None:
        """Cuts each state that grows, such as a decoder's cache, back to its first tokens."""
        if operator.index(length) < 0:
            raise ValueError(f"a length cannot be {length}")
        with self._lock:
            _core.truncate(self._handle, length)

    def copy_state_from(self, other: Session) -> None:
        """Takes the state of another session of the same model, to go on from where that is."""
        if not isinstance(other, Session):
            raise TypeError(f"state is copied from a Session, not from {type(other).__name__}")
        if other is not self:
            first, second = sorted((self, other), key=id)  # the one order in which both are locked
            with first._lock, second._lock:
                _core.copy_state(self._handle, other._handle)

    def get_state(self) -> list[Array]:
        """Copies of the values that the next run starts from, in the order of `Model.states`."""
        with self._lock:
            return _core.states(self._handle)

    def set_state(self, values: Sequence[Any] | Mapping[str, Any]) -> None:
        """Takes what `get_state` gives, or some states by name. If it fails, none has changed."""
        ports = self.model.states
        if isinstance(values, Mapping):
            indices = {port.name: index for index, port in enumerate(ports)}
            if unknown := values.keys() - indices.keys():
                raise KeyError(f"there is no state {min(unknown)!r}; the model has {list(indices)}")
            arrays = {indices[name]: conform(x, ports[indices[name]]) for name, x in values.items()}
        else:
            arrays = dict(enumerate(conform_all(values, ports, "states")))
        with self._lock:
            before = _core.states(self._handle)
            try:
                self._assign_states(arrays)
            except BaseException:
                self._assign_states(dict(enumerate(before)))  # which still have their room
                raise

    def _assign_states(self, arrays: Mapping[int, Array]) -> None:
        for index, array in arrays.items():
            _core.set_state(self._handle, index, array)

    def set_seed(self, seed: int) -> None:
        """Makes the random numbers of the runs from here on the same whenever `seed` is."""
        seed = operator.index(seed)
        if not 0 <= seed < 2**64:
            raise ValueError(f"a seed must be from 0 to 2**64 - 1, not {seed}")
        with self._lock:
            _core.set_seed(self._handle, seed)

    def set_time_limit(self, seconds: float | None) -> None:
        """Makes a run that takes longer fail; None lifts the limit.

        It is noticed between layers.
        """
        if seconds is not None and not seconds > 0:
            raise ValueError(f"a time limit must be above 0, not {seconds}")
        with self._lock:
            _core.set_time_limit(self._handle, math.ceil(min((seconds or 0) * 1e9, 2**62)))

    def cancel(self) -> None:
        """Makes the run in progress, or else the next one, fail. Call it from any thread."""
        _core.cancel(self._handle)
