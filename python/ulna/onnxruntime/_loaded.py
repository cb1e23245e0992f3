"""A model as a session's options make it, and its runs by the names of ports."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import ulna
from ulna._arrays import Array
from ulna.onnxruntime import _errors
from ulna.onnxruntime._engine import Engine
from ulna.onnxruntime._files import save_model, view_file
from ulna.onnxruntime._interface import Interface, with_inferred
from ulna.onnxruntime._labels import with_numbered_labels
from ulna.onnxruntime._options import DATA_FOLDER, SPINNING, RunOptions, SessionOptions
from ulna.onnxruntime._profile import Profile
from ulna.onnxruntime._protobuf import Message
from ulna.onnxruntime._values import ELEMENT_OF_PORT, OrtValue
from ulna.onnxruntime._weights import initializer_names


def zip_map(scores: Array, columns: list[tuple[Any, int]]) -> list[dict[Any, float]]:
    """This takes longer than most classifiers, and plain loops are the quickest way."""
    maps = []
    for row in scores.tolist():
        scored = {}
        for label, column in columns:
            scored[label] = row[column]
        maps.append(scored)
    return maps


class LoadedModel:
    def __init__(self, source: str | bytes, options: SessionOptions) -> None:
        self.profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        if isinstance(source, str):
            content, folder = view_file(source), os.path.dirname(source)
        else:
            content, folder = memoryview(source), options._entries.get(DATA_FOLDER, "")
        if bytes(content[4:8]) == b"ORTM":
            raise _errors.NotImplemented("Ulna reads .onnx files, not ONNX Runtime's .ort format")
        weights = options._weights
        if (weights.values or weights.files) and (replaced := weights.write_into(Message(content))):
            source, content = replaced, memoryview(replaced)
        interface = Interface(Message(content), options._free)
        self._strings = {port.name for port in interface.outputs if port.type == "tensor(string)"}
        self._labels = np.empty(0, object)  # by their numbers, which those outputs have in Ulna
        if self._strings and (numbered := with_numbered_labels(Message(content), self._strings)):
            source, self._labels = numbered
        self._folder = os.path.abspath(folder)
        self._options: dict[str, Any] = {
            "threads": max(options.intra_op_num_threads, 0),
            "options": {"cpu.spin_us": 0} if options._entries.get(SPINNING) == "0" else None,
        }
        self._shapes = interface.overridden_shapes
        self._constants = initializer_names(Message(content)) if self._shapes else set()
        self._engine = self._load(source, ())
        self._describe(interface)
        # Overridable initialisers are constants until a run feeds them, which takes another load.
        self._content = b""
        if self.defaults:
            self._content = source if isinstance(source, bytes) else bytes(content)
        self._overriding: dict[tuple[str, ...], Engine] = {}
        if options.optimized_model_filepath:
            save_model(content, self._folder, Path(options.optimized_model_filepath))
        if self.profile:
            self.profile.add("session_initialization", self.profile.start)

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle an InferenceSession; a subclass can, by its model's path")

    def _load(self, source: str | bytes, fed: tuple[str, ...]) -> Engine:
        folder = self._folder if isinstance(source, bytes) else None
        constants = self._constants.difference(fed)
        shapes = {name: shape for name, shape in self._shapes.items() if name not in constants}
        return Engine(
            source, data_folder=folder, feed_initializers=fed, shapes=shapes, **self._options
        )

    def _describe(self, interface: Interface) -> None:
        model = self._engine.model
        required = {port.name for port in model.inputs}
        self.inputs = [port for port in interface.inputs if port.name in required]
        self.defaults = [
            port
            for port in interface.inputs
            if port.name not in required and interface.initializers_are_defaults
        ]
        self.input_names = {port.name for port in self.inputs + self.defaults}
        self.outputs = [
            with_inferred(declared, port.shape)
            for declared, port in zip(interface.outputs, model.outputs, strict=True)
        ]
        self.metadata = interface.metadata
        self.positions = {port.name: index for index, port in enumerate(model.outputs)}
        self.output_ports = {port.name: port for port in model.outputs}
        # ONNX Runtime's dictionaries have their keys in order.
        self._maps = {
            name: sorted((label, column) for column, label in enumerate(labels))
            for name, labels in interface.labels.items()
        }

    def _engine_for(self, feed: Mapping[str, Any]) -> Engine:
        """For a feed that has more than the required inputs. None stands for a value left out."""
        given = [name for name, value in feed.items() if value is not None]
        for name in given:
            if name not in self.input_names:
                raise _errors.InvalidArgument(f"Invalid input name: {name}")
        fed = tuple(port.name for port in self.defaults if port.name in given)
        if fed and fed not in self._overriding:
            self._overriding[fed] = self._load(self._content, fed)
        return self._overriding[fed] if fed else self._engine

    def need_inputs(self, feed: Mapping[str, Any]) -> None:
        given = list(feed.keys())
        if missing := [port.name for port in self.inputs if port.name not in given]:
            raise ValueError(f"Required inputs ({missing}) are missing from input feed ({given}).")

    def need_outputs(self, names: Iterable[str] | None) -> list[str]:
        if isinstance(names, str) and names:
            raise TypeError(f"the outputs are named in a list, as [{names!r}]")
        listed = list(names or self.positions)
        for name in listed:
            if name not in self.positions:
                raise _errors.InvalidArgument(f"Invalid output name: {name}")
        return listed

    def run(
        self,
        feed: Mapping[str, Any],
        options: RunOptions | None,
        out: Mapping[str, Array] | None = None,
    ) -> ulna.Outputs:
        """Every output, as a tensor."""
        engine = self._engine if len(feed.keys()) <= len(self.inputs) else self._engine_for(feed)
        try:
            arrays = engine.arrange(feed)
        except KeyError:
            self.need_inputs(feed)
            raise
        profile = self.profile  # which another thread may end
        if profile is None:
            return engine.run(arrays, options, out)
        with profile.timing("model_run"):
            return engine.run(arrays, options, out)

    def select(self, outputs: ulna.Outputs, names: Iterable[str] | None) -> list[Any]:
        """Those outputs, with a ZipMap's as a dictionary for each row, and labels as strings."""
        results: list[Any] = list(outputs)
        if not (names or self._maps or self._strings):
            return results
        wanted = self.need_outputs(names)
        for name, columns in self._maps.items():
            if name in wanted:
                results[self.positions[name]] = zip_map(results[self.positions[name]], columns)
        for name in self._strings:
            results[self.positions[name]] = self._labels[results[self.positions[name]], ...]
        return [results[self.positions[name]] for name in wanted]

    def value_of(self, name: str, array: Array) -> OrtValue:
        if name in self._maps or name in self._strings:
            raise _errors.NotImplemented(f"only run() gives the maps or strings of output {name!r}")
        return OrtValue(array, ELEMENT_OF_PORT[self.output_ports[name].type])
