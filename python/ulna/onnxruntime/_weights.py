"""A model's initialisers: replacing them with the caller's, and finding their files."""

from collections.abc import Mapping

from ulna.onnxruntime import _schema as onnx
from ulna.onnxruntime._errors import InvalidArgument
from ulna.onnxruntime._interface import read_entries
from ulna.onnxruntime._protobuf import Message, write_fields
from ulna.onnxruntime._types import tensor_type
from ulna.onnxruntime._values import OrtValue


def initializers(model: Message) -> list[Message]:
    return model.child(onnx.MODEL_GRAPH).children(onnx.GRAPH_INITIALIZERS)


def initializer_names(model: Message) -> set[str]:
    return {tensor.text(onnx.TENSOR_NAME) for tensor in initializers(model)}


def data_files(model: Message) -> set[str]:
    """Relative to the model's folder."""
    places = (read_entries(tensor, onnx.TENSOR_EXTERNAL_DATA) for tensor in initializers(model))
    return {place["location"] for place in places if "location" in place}


def bytes_of_value(tensor: Message, value: OrtValue) -> memoryview:
    declared = tensor_type(tensor.integer(onnx.TENSOR_TYPE)), tensor.integers(onnx.TENSOR_DIMS)
    given = value.data_type(), value.shape()
    if given != declared:
        name = tensor.text(onnx.TENSOR_NAME)
        raise InvalidArgument(f"the initializer {name!r} is {declared}, but was given {given}")
    return memoryview(value._array.tobytes())


def bytes_in_files(tensor: Message, files: Mapping[str, memoryview]) -> memoryview | None:
    place = read_entries(tensor, onnx.TENSOR_EXTERNAL_DATA)
    file = files.get(place.get("location", "").removeprefix("./"))
    if file is None:
        return None
    rest = file[int(place.get("offset", 0)) :]
    return rest[: int(place.get("length", len(rest)))]


def with_weights(
    model: Message, values: Mapping[str, OrtValue], files: Mapping[str, memoryview]
) -> bytes:
    """The model with those initialisers, and those that lie in those files, written into it."""
    graph = model.child(onnx.MODEL_GRAPH)
    tensors: list[int | memoryview] = []
    for blob in graph.blobs(onnx.GRAPH_INITIALIZERS):
        tensor = Message(blob)
        value = values.get(tensor.text(onnx.TENSOR_NAME))
        data = bytes_in_files(tensor, files) if value is None else bytes_of_value(tensor, value)
        kept = {
            n: tensor.fields.get(n, [])
            for n in (onnx.TENSOR_DIMS, onnx.TENSOR_TYPE, onnx.TENSOR_NAME)
        }
        tensors.append(
            blob if data is None else write_fields(kept | {onnx.TENSOR_RAW_DATA: [data]})
        )
    new_graph = write_fields(graph.fields | {onnx.GRAPH_INITIALIZERS: tensors})
    return bytes(write_fields(model.fields | {onnx.MODEL_GRAPH: [new_graph]}))
