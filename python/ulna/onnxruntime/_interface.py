"""What an ONNX file declares: ports, metadata and class labels, as ONNX Runtime reports them.

Ulna's own ports will not do, for they have inferred shapes, no maps, and no initialisers.
"""

from dataclasses import dataclass, field

from ulna.onnxruntime import _errors
from ulna.onnxruntime._protobuf import Message
from ulna.onnxruntime._types import ELEMENTS, tensor_type

Shape = list[int | str | None]

# Fields of onnx.proto
MODEL_IR_VERSION, MODEL_PRODUCER, MODEL_DOMAIN, MODEL_VERSION, MODEL_DOC = 1, 2, 4, 5, 6
MODEL_GRAPH, MODEL_METADATA = 7, 14
GRAPH_NODES, GRAPH_NAME, GRAPH_INITIALIZERS, GRAPH_DOC = 1, 2, 5, 10
GRAPH_INPUTS, GRAPH_OUTPUTS = 11, 12
NODE_INPUTS, NODE_OUTPUTS, NODE_OP, NODE_ATTRIBUTES = 1, 2, 4, 5
ATTRIBUTE_INTS, ATTRIBUTE_STRINGS = 8, 9
ENTRY_KEY, ENTRY_VALUE = 1, 2
VALUE_NAME, VALUE_TYPE = 1, 2
TYPE_TENSOR, TYPE_SEQUENCE, TYPE_MAP, TYPE_OPTIONAL = 1, 4, 5, 9
TYPE_ELEMENT, TYPE_SHAPE, MAP_KEY, MAP_VALUE = 1, 2, 1, 2  # within those
SHAPE_DIMS, DIM_VALUE, DIM_NAME, DIM_DENOTATION = 1, 1, 2, 3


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
    return {entry.text(ENTRY_KEY): entry.text(ENTRY_VALUE) for entry in message.children(number)}


def read_type(declared: Message) -> str:
    if TYPE_MAP in declared:
        pair = declared.child(TYPE_MAP)
        return f"map({ELEMENTS.get(pair.integer(MAP_KEY))},{read_type(pair.child(MAP_VALUE))})"
    for kind, name in (TYPE_SEQUENCE, "seq"), (TYPE_OPTIONAL, "optional"):
        if kind in declared:
            return f"{name}({read_type(declared.child(kind).child(TYPE_ELEMENT))})"
    return tensor_type(declared.child(TYPE_TENSOR).integer(TYPE_ELEMENT))


def read_size(dim: Message, free: FreeDimensions) -> int | str | None:
    name, size = dim.text(DIM_NAME), dim.integer(DIM_VALUE, -1)
    given = free.by_name.get(name, free.by_denotation.get(dim.text(DIM_DENOTATION).lower()))
    if given is not None and size not in (-1, given):
        raise _errors.InvalidArgument(
            f"a dimension that is fixed at {size} cannot be set to {given}"
        )
    return given if given is not None else size if size >= 0 else name or None


def read_port(value: Message, free: FreeDimensions) -> NodeArg:
    declared = value.child(VALUE_TYPE)
    tensor = declared.child(TYPE_TENSOR)
    dims = tensor.child(TYPE_SHAPE).children(SHAPE_DIMS)
    shape = tuple(read_size(dim, free) for dim in dims) if TYPE_SHAPE in tensor else None
    return NodeArg(value.text(VALUE_NAME), read_type(declared), shape)


def read_labels(graph: Message, output: str) -> list[int] | list[str]:
    """The keys of the dictionaries that a ZipMap gives to this output."""
    nodes = {name: n for n in graph.children(GRAPH_NODES) for name in n.texts(NODE_OUTPUTS)}
    node = nodes.pop(output, None)
    while node and node.text(NODE_OP) == "Identity":
        node = nodes.pop(node.text(NODE_INPUTS), None)
    if not node or node.text(NODE_OP) != "ZipMap":
        raise _errors.NotImplemented(f"output {output!r} has maps, and does not come from a ZipMap")
    lists = node.children(NODE_ATTRIBUTES)
    strings = [label for labels in lists for label in labels.texts(ATTRIBUTE_STRINGS)]
    return strings or [label for labels in lists for label in labels.integers(ATTRIBUTE_INTS)]


class Interface:
    """It keeps nothing of the file, which may therefore be mapped."""

    def __init__(self, model: Message, free: FreeDimensions) -> None:
        if MODEL_GRAPH not in model:
            raise _errors.InvalidArgument("No graph was found in the protobuf.")
        graph = model.child(MODEL_GRAPH)
        self.initializers_are_defaults = model.integer(MODEL_IR_VERSION) >= 4
        self.inputs = [read_port(value, free) for value in graph.children(GRAPH_INPUTS)]
        self.overridden_shapes: dict[str, Shape] = {}
        if free != FreeDimensions():
            plain = [read_port(value, FreeDimensions()) for value in graph.children(GRAPH_INPUTS)]
            self.overridden_shapes = {p.name: p.shape for p in self.inputs if p not in plain}
        self.outputs = [read_port(v, FreeDimensions()) for v in graph.children(GRAPH_OUTPUTS)]
        self.labels = {
            port.name: read_labels(graph, port.name)
            for port in self.outputs
            if port.type.startswith("seq(map(")
        }
        self.metadata = ModelMetadata(
            producer_name=model.text(MODEL_PRODUCER),
            graph_name=graph.text(GRAPH_NAME),
            domain=model.text(MODEL_DOMAIN),
            description=model.text(MODEL_DOC),
            graph_description=graph.text(GRAPH_DOC),
            version=model.integer(MODEL_VERSION, 2**63 - 1),
            _entries=read_entries(model, MODEL_METADATA),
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
