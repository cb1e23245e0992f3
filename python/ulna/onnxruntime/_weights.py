"""A model's weights: replacing them with the caller's, and finding their files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ulna.onnxruntime import _errors
from ulna.onnxruntime import _schema as onnx
from ulna.onnxruntime._interface import read_entries
from ulna.onnxruntime._protobuf import Message, write_fields
from ulna.onnxruntime._types import tensor_type
from ulna.onnxruntime._values import OrtValue

# Takes a weight's name and its TensorProto, or None if it is stored in another form. Gives the
# TensorProto to put in its place, or None.
Visitor = Callable[[str, Message | None], memoryview | None]


def with_rewritten(
    message: Message, rewrites: Mapping[int, Callable[[Message], memoryview | None]]
) -> memoryview | None:
    """The message with the children in those fields rewritten, or None if none has changed."""
    changes = {}
    for number, rewrite in rewrites.items():
        pairs = [(blob, rewrite(Message(blob))) for blob in message.blobs(number)]
        if any(new is not None for _, new in pairs):
            changes[number] = [old if new is None else new for old, new in pairs]
    return write_fields({**message.fields, **changes}) if changes else None


def visit_node(node: Message, visit: Visitor) -> memoryview | None:
    """To ONNX Runtime, a Constant is an initialiser with the name of its output."""
    is_constant = node.text(onnx.NODE_OP) == "Constant"
    name = node.text(onnx.NODE_OUTPUTS) if is_constant else ""

    def visit_attribute(attribute: Message) -> memoryview | None:
        if is_constant and onnx.ATTRIBUTE_TENSOR not in attribute:
            return visit(name, None)
        rewrites = {
            onnx.ATTRIBUTE_TENSOR: lambda tensor: visit(name, tensor),
            onnx.ATTRIBUTE_GRAPH: lambda graph: visit_graph(graph, visit),
        }
        return with_rewritten(attribute, rewrites)

    return with_rewritten(node, {onnx.NODE_ATTRIBUTES: visit_attribute})


def visit_graph(graph: Message, visit: Visitor) -> memoryview | None:
    """Visits each weight, in subgraphs too. Gives the graph if any was replaced."""
    for sparse in graph.children(onnx.GRAPH_SPARSE_INITIALIZERS):
        visit(sparse.child(onnx.SPARSE_VALUES).text(onnx.TENSOR_NAME), None)
    rewrites = {
        onnx.GRAPH_INITIALIZERS: lambda tensor: visit(tensor.text(onnx.TENSOR_NAME), tensor),
        onnx.GRAPH_NODES: lambda node: visit_node(node, visit),
    }
    return with_rewritten(graph, rewrites)


def initializer_names(model: Message) -> set[str]:
    """Of the main graph."""
    tensors = model.child(onnx.MODEL_GRAPH).children(onnx.GRAPH_INITIALIZERS)
    return {tensor.text(onnx.TENSOR_NAME) for tensor in tensors}


def data_files(model: Message) -> set[str]:
    """Relative to the model's folder."""
    files = set()

    def note_file(name: str, tensor: Message | None) -> None:
        if tensor and "location" in (place := read_entries(tensor, onnx.TENSOR_EXTERNAL_DATA)):
            files.add(place["location"])

    visit_graph(model.child(onnx.MODEL_GRAPH), note_file)
    return files


def bytes_of_value(name: str, tensor: Message, value: OrtValue) -> memoryview:
    declared = tensor_type(tensor.integer(onnx.TENSOR_TYPE)), tensor.integers(onnx.TENSOR_DIMS)
    given = value.data_type(), value.shape()
    if given != declared:
        raise _errors.InvalidArgument(
            f"the initializer {name!r} is {declared}, but was given {given}"
        )
    return memoryview(value._array.tobytes())


def bytes_in_files(tensor: Message, files: Mapping[str, memoryview]) -> memoryview | None:
    place = read_entries(tensor, onnx.TENSOR_EXTERNAL_DATA)
    file = files.get(place.get("location", "").removeprefix("./"))
    if file is None:
        return None
    rest = file[int(place.get("offset", 0)) :]
    return rest[: int(place.get("length", len(rest)))]


@dataclass
class SuppliedWeights:
    """What a session's options put in place of the model's own."""

    values: dict[str, OrtValue] = field(default_factory=dict)
    required: set[str] = field(default_factory=set)  # those of `values` that the model must have
    files: dict[str, memoryview] = field(default_factory=dict)

    def add_value(self, name: str, value: OrtValue) -> None:
        if name in self.values:
            raise RuntimeError(f"An OrtValue for this name has already been added: {name}")
        self.values[name] = value

    def write_into(self, model: Message) -> bytes | None:
        """The model with these weights in it, or None if it has none of them."""
        missing = set(self.required)

        def replace(name: str, tensor: Message | None) -> memoryview | None:
            missing.discard(name)
            value = self.values.get(name)
            if tensor is None:
                if value:
                    raise _errors.NotImplemented(
                        f"Ulna replaces dense tensors, which {name!r} is not"
                    )
                return None
            data = (
                bytes_of_value(name, tensor, value) if value else bytes_in_files(tensor, self.files)
            )
            if data is None:
                return None
            kept = (onnx.TENSOR_DIMS, onnx.TENSOR_TYPE, onnx.TENSOR_NAME)
            fields = {number: tensor.fields.get(number, []) for number in kept}
            return write_fields(fields | {onnx.TENSOR_RAW_DATA: [data]})

        graph = visit_graph(model.child(onnx.MODEL_GRAPH), replace)
        if missing:
            raise _errors.Fail(f"Failed to find existing initializer with name {min(missing)}.")
        if graph is None:
            return None
        return bytes(write_fields(model.fields | {onnx.MODEL_GRAPH: [graph]}))
