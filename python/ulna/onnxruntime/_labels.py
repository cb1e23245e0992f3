"""Classifiers whose labels are strings, which Ulna lacks: they run on the labels' numbers."""

import numpy as np

from ulna._arrays import Array
from ulna.onnxruntime import _schema as onnx
from ulna.onnxruntime._protobuf import Message, write_fields
from ulna.onnxruntime._types import INT64, STRING

# The attribute in which each classifier takes labels that are numbers.
CLASSIFIERS = {
    "LinearClassifier": "classlabels_ints",
    "SVMClassifier": "classlabels_ints",
    "TreeEnsembleClassifier": "classlabels_int64s",
}
MOVERS = ("Identity", "Reshape", "Squeeze", "Flatten", "Concat", "Gather", "ArrayFeatureExtractor")
WITH_SUBGRAPHS = ("If", "Loop", "Scan", "SequenceMap")


def integer_of(attribute: memoryview) -> int:
    return Message(attribute).integer(onnx.ATTRIBUTE_INT)


class Numbering:
    """Gives labels their numbers in a graph's initialisers, and then in its nodes in order."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.tensors: set[str] = set()  # which had strings
        self.computed_on: set[str] = set()
        self.subgraphs: list[bytes] = []

    def is_exact(self) -> bool:
        """Whether the strings are only handed on. A subgraph must not so much as name them."""
        names = [name.encode(errors="surrogateescape") for name in self.tensors]
        is_captured = any(name in subgraph for subgraph in self.subgraphs for name in names)
        return not is_captured and self.tensors.isdisjoint(self.computed_on)

    def numbers_of(self, labels: list[str]) -> list[int]:
        return [self.numbers.setdefault(label, len(self.numbers)) for label in labels]

    def rewrite_initializer(self, blob: memoryview) -> memoryview:
        tensor = Message(blob)
        if tensor.integer(onnx.TENSOR_TYPE) != STRING:
            return blob
        self.tensors.add(tensor.text(onnx.TENSOR_NAME))
        numbers = self.numbers_of(tensor.texts(onnx.TENSOR_STRINGS))
        changes = {onnx.TENSOR_TYPE: [INT64], onnx.TENSOR_STRINGS: [], onnx.TENSOR_INT64S: numbers}
        return write_fields({**tensor.fields, **changes})

    def rewrite_attribute(self, blob: memoryview, node: Message) -> memoryview:
        if b"classlabels_strings" not in bytes(blob[:24]):  # a forest's others are long to read
            return blob
        self.tensors.update(node.texts(onnx.NODE_OUTPUTS)[:1])
        name = CLASSIFIERS[node.text(onnx.NODE_OP)]
        return write_fields(
            {
                onnx.ATTRIBUTE_NAME: [memoryview(name.encode())],
                onnx.ATTRIBUTE_INTS: self.numbers_of(Message(blob).texts(onnx.ATTRIBUTE_STRINGS)),
                onnx.ATTRIBUTE_TYPE: [onnx.LIST_OF_INTS],
            }
        )

    def rewrite_node(self, blob: memoryview) -> memoryview:
        node = Message(blob)
        op, attributes = node.text(onnx.NODE_OP), node.blobs(onnx.NODE_ATTRIBUTES)
        inputs = node.texts(onnx.NODE_INPUTS)
        reads_labels = not self.tensors.isdisjoint(inputs)
        if reads_labels and op == "Cast" and list(map(integer_of, attributes)) == [STRING]:
            op, attributes = "Identity", []
        if reads_labels and op in MOVERS:
            self.tensors.update(node.texts(onnx.NODE_OUTPUTS))
        else:
            self.computed_on.update(inputs)
        if op in WITH_SUBGRAPHS:
            self.subgraphs += map(bytes, attributes)
        if op in CLASSIFIERS:
            attributes = [self.rewrite_attribute(each, node) for each in attributes]
        changes = {onnx.NODE_OP: [memoryview(op.encode())], onnx.NODE_ATTRIBUTES: attributes}
        return write_fields({**node.fields, **changes})


def with_numbered_labels(model: Message, outputs: set[str]) -> tuple[bytes, Array] | None:
    """The model in which those outputs are numbers, and the label for each, if that can be done."""
    graph, numbering = model.child(onnx.MODEL_GRAPH), Numbering()
    initializers = list(map(numbering.rewrite_initializer, graph.blobs(onnx.GRAPH_INITIALIZERS)))
    nodes = list(map(numbering.rewrite_node, graph.blobs(onnx.GRAPH_NODES)))
    if not (numbering.is_exact() and outputs <= numbering.tensors):
        return None
    changes = {onnx.GRAPH_INITIALIZERS: initializers, onnx.GRAPH_NODES: nodes}
    new_graph = write_fields({**graph.fields, **changes})
    content = bytes(write_fields({**model.fields, onnx.MODEL_GRAPH: [new_graph]}))
    return content, np.array(list(numbering.numbers), object)
