"""What an ONNX file declares: ports, metadata and class labels, as ONNX Runtime reports them.

Ulna's own ports will not do, for they have inferred shapes, no maps, and no initialisers.
"""

from dataclasses import dataclass, field

from ulna.onnxruntime import _errors
from ulna.onnxruntime import _schema as onnx
from ulna.onnxruntime._protobuf import Message
from ulna.onnxruntime._types import ELEMENTS, tensor_type

Shape = list[int | str | None]


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An open size is its name or None, and an open rank is []."""

    name: str
    type: str
    _shape: tuple[int | str | None, ...] | None

    @property
    def shape(self) -> Shape:
        return list(self._shape or ())  # a copy, which callers edit to make inputs

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    _entries: dict[str, str] = field(repr=False)

    @property
    def custom_metadata_map(self) -> dict[str, str]:
        return dict(self._entries)


@dataclass
class FreeDimensions:
    """The sizes that a session's options give to open dimensions of inputs."""

    by_name: dict[str, int] = field(default_factory=dict)
    by_denotation: dict[str, int] = field(default_factory=dict)  # in lower case


def read_entries(message: Message, number: int) -> dict[str, str]:
    return {
        entry.text(onnx.ENTRY_KEY): entry.text(onnx.ENTRY_VALUE)
        for entry in message.children(number)
    }


def read_type(declared: Message) -> str:
    if onnx.TYPE_MAP in declared:
        pair = declared.child(onnx.TYPE_MAP)
        key = ELEMENTS.get(pair.integer(onnx.MAP_KEY))
        return f"map({key},{read_type(pair.child(onnx.MAP_VALUE))})"
    for container, name in (onnx.TYPE_SEQUENCE, "seq"), (onnx.TYPE_OPTIONAL, "optional"):
        if container in declared:
            return f"{name}({read_type(declared.child(container).child(onnx.TYPE_ELEMENT))})"
    return tensor_type(declared.child(onnx.TYPE_TENSOR).integer(onnx.TYPE_ELEMENT))


def read_size(dim: Message, free: FreeDimensions) -> int | str | None:
    name, size = dim.text(onnx.DIM_NAME), dim.integer(onnx.DIM_VALUE, -1)
    given = free.by_name.get(name, free.by_denotation.get(dim.text(onnx.DIM_DENOTATION).lower()))
    if given is not None and size not in (-1, given):
        raise _errors.InvalidArgument(
            f"a dimension that is fixed at {size} cannot be set to {given}"
        )
    return given if given is not None else size if size >= 0 else name or None


def read_port(value: Message, free: FreeDimensions) -> NodeArg:
    declared = value.child(onnx.VALUE_TYPE)
    tensor = declared.child(onnx.TYPE_TENSOR)
    dims = tensor.child(onnx.TYPE_SHAPE).children(onnx.SHAPE_DIMS)
    shape = tuple(read_size(dim, free) for dim in dims) if onnx.TYPE_SHAPE in tensor else None
    return NodeArg(value.text(onnx.VALUE_NAME), read_type(declared), shape)


def read_labels(graph: Message, output: str) -> list[int] | list[str]:
    """The keys of the dictionaries that a ZipMap gives to this output."""
    nodes = {
        name: n for n in graph.children(onnx.GRAPH_NODES) for name in n.texts(onnx.NODE_OUTPUTS)
    }
    node = nodes.pop(output, None)
    while node and node.text(onnx.NODE_OP) == "Identity":
        node = nodes.pop(node.text(onnx.NODE_INPUTS), None)
    if not node or node.text(onnx.NODE_OP) != "ZipMap":
        raise _errors.NotImplemented(f"output {output!r} has maps, and does not come from a ZipMap")
    lists = node.children(onnx.NODE_ATTRIBUTES)
    strings = [label for labels in lists for label in labels.texts(onnx.ATTRIBUTE_STRINGS)]
    return strings or [label for labels in lists for label in labels.integers(onnx.ATTRIBUTE_INTS)]


class Interface:
    """It keeps nothing of the file, which may therefore be mapped."""

    def __init__(self, model: Message, free: FreeDimensions) -> None:
        if onnx.MODEL_GRAPH not in model:
            raise _errors.InvalidArgument("No graph was found in the protobuf.")
        graph = model.child(onnx.MODEL_GRAPH)
        self.initializers_are_defaults = model.integer(onnx.MODEL_IR_VERSION) >= 4
        self.inputs = [read_port(value, free) for value in graph.children(onnx.GRAPH_INPUTS)]
        self.overridden_shapes: dict[str, Shape] = {}
        if free != FreeDimensions():
            plain = [
                read_port(value, FreeDimensions()) for value in graph.children(onnx.GRAPH_INPUTS)
            ]
            self.overridden_shapes = {p.name: p.shape for p in self.inputs if p not in plain}
        self.outputs = [read_port(v, FreeDimensions()) for v in graph.children(onnx.GRAPH_OUTPUTS)]
        self.labels = {
            port.name: read_labels(graph, port.name)
            for port in self.outputs
            if port.type.startswith("seq(map(")
        }
        self.metadata = ModelMetadata(
            producer_name=model.text(onnx.MODEL_PRODUCER),
            graph_name=graph.text(onnx.GRAPH_NAME),
            domain=model.text(onnx.MODEL_DOMAIN),
            description=model.text(onnx.MODEL_DOC),
            graph_description=graph.text(onnx.GRAPH_DOC),
            version=model.integer(onnx.MODEL_VERSION, 2**63 - 1),
            _entries=read_entries(model, onnx.MODEL_METADATA),
        )


def with_inferred(port: NodeArg, inferred: tuple[int | str | None, ...] | None) -> NodeArg:
    """Inference fills in what an output's declaration leaves open. Where they clash, it is open."""

    def merge(declared: int | str | None, found: int | str | None) -> int | str | None:
        if isinstance(found, int):
            return None if isinstance(declared, int) and declared != found else found
        return found if declared is None else declared

    if inferred is None or not port.type.startswith("tensor("):
        return port
    declared = inferred if port._shape is None else port._shape
    shape = tuple(map(merge, declared, inferred)) if len(declared) == len(inferred) else None
    return NodeArg(port.name, port.type, shape)
