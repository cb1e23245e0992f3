"""Writes small TFLite models with LiteRT's own schema classes.

graph = Graph()
x = graph.input(np.ones((1, 4), np.int8), Encoding("int8", 0.5, -3))
graph.output(graph.op("ADD", x, x, fused_activation_function=RELU))
model, inputs = graph.bytes(), graph.feeds
"""

import re
from typing import NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT = range(6)

# The options of each operator whose name does not spell them.
OPTIONS = {
    "AVERAGE_POOL_2D": "Pool2D",
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "L2_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "MEAN": "Reducer",
    **dict.fromkeys(["MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"], "Random"),
    "SUM": "Reducer",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
    **{f"REDUCE_{name}": "Reducer" for name in ("ALL", "ANY", "MAX", "MIN", "PROD")},
}
# The first that LiteRT takes, or that has all of the operator's options.
VERSIONS = {"BROADCAST_TO": 2, "STRIDED_SLICE": 8, "TRANSPOSE_CONV": 4}
CLASSES = {name.lower(): name for name in dir(schema) if name.endswith("Options")}


class Encoding(NamedTuple):
    """An element type, as the schema or NumPy names it, and its quantisation."""

    type: str
    scale: float | np.ndarray | None = None
    zero_point: int | np.ndarray = 0
    axis: int = 0


class Tensor(NamedTuple):
    index: int
    encoding: Encoding
    table: schema.TensorT


def encoding_of(like):
    """From an Encoding, a Tensor, or anything that names a type."""
    if isinstance(like, Tensor):
        return like.encoding
    if isinstance(like, Encoding):
        return like
    return Encoding(like if isinstance(like, str) else np.dtype(like).name)


def type_code(name):
    return getattr(schema.TensorType, name.upper())


def table(kind, **fields):
    """A schema table, with its fields named as in the schema."""
    made = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        attribute = re.sub("_(.)", lambda match: match[1].upper(), name)
        assert hasattr(made, attribute), f"{kind} has no field {name}"
        setattr(made, attribute, value)
    return made


def quantization_of(encoding):
    if encoding.scale is None:
        return None
    scales = np.atleast_1d(encoding.scale).astype(np.float32)
    zero_points = np.broadcast_to(encoding.zero_point, scales.shape).astype(np.int64)
    return table(
        "QuantizationParameters",
        scale=scales,
        zero_point=zero_points,
        quantized_dimension=encoding.axis,
    )


def packed(array, type_name):
    bits = {"int4": 4, "uint4": 4, "int2": 2}.get(type_name)
    if not bits:
        return np.frombuffer(array.tobytes(), np.uint8)
    fields = np.unpackbits(array.astype(np.uint8).reshape(-1, 1), axis=1, bitorder="little")
    return np.packbits(fields[:, :bits], bitorder="little")


def serialize(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def parse(data):
    return schema.ModelT.InitFromPackedBuf(data, 0)


class Graph:
    """A subgraph: the first of a new model, or another of `parent`'s."""

    def __init__(self, parent=None):
        self.model = parent.model if parent else self.new_model()
        self.table = table("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.table)
        self.feeds = []  # the array that each input was made from

    @staticmethod
    def new_model():
        return table("Model", version=3, operator_codes=[], subgraphs=[], buffers=[table("Buffer")])

    def tensor(self, like, shape=None, **fields):
        """With no shape, it is left to inference."""
        encoding, index = encoding_of(like), len(self.table.tensors)
        made = table(
            "Tensor",
            **{"name": f"t{self.index}_{index}", **fields},
            shape=[int(dim) for dim in shape or ()],
            has_rank=shape is not None,
            type=type_code(encoding.type),
            quantization=quantization_of(encoding),
        )
        self.table.tensors.append(made)
        return Tensor(index, encoding, made)

    def input(self, array, like=None, **fields):
        array = np.asarray(array)
        made = self.tensor(like or array.dtype, array.shape, **fields)
        self.table.inputs.append(made.index)
        self.feeds.append(array)
        return made

    def buffer(self, data):
        self.model.buffers.append(table("Buffer", data=np.frombuffer(bytes(data), np.uint8)))
        return len(self.model.buffers) - 1

    def constant(self, array, like=None, **fields):
        array = np.asarray(array)
        encoding = encoding_of(like or array.dtype)
        buffer = self.buffer(packed(array, encoding.type))
        return self.tensor(encoding, array.shape, buffer=buffer, **fields)

    def ints(self, values):
        return self.constant(np.array(values, np.int32))

    def variable(self, like, shape):
        return self.tensor(like, shape, is_variable=True)

    def output(self, *tensors):
        self.table.outputs.extend(tensor.index for tensor in tensors)

    def opcode(self, name):
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        entry = table("OperatorCode", builtin_code=code, deprecated_builtin_code=min(code, 127))
        entry.version = VERSIONS.get(name, 1)
        if code == schema.BuiltinOperator.CUSTOM:
            entry.customCode = name
        self.model.operatorCodes.append(entry)
        return len(self.model.operatorCodes) - 1

    def op(self, name, *inputs, out=None, custom=None, intermediates=(), **options):
        """Adds a built-in operator, or else a custom one with the bytes `custom` as its options.

        An input is a Tensor or None. `out` is the output's encoding, by default the first input's,
        or a list of them, which gives a list. `intermediates` are Tensors.
        """
        wanted = out if isinstance(out, list) else [out or inputs[0]]
        outputs = [self.tensor(like) for like in wanted]
        operator = table(
            "Operator",
            opcode_index=self.opcode(name),
            inputs=[tensor.index if tensor else -1 for tensor in inputs],
            outputs=[tensor.index for tensor in outputs],
            intermediates=[tensor.index for tensor in intermediates] or None,
            custom_options=custom and np.frombuffer(bytes(custom), np.uint8),
        )
        kind = CLASSES.get(f"{OPTIONS.get(name, name).replace('_', '')}options".lower())
        assert kind or not options, f"{name} takes no options"
        if kind and hasattr(schema.BuiltinOptions, kind):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            operator.builtinOptions = table(kind, **options)
        elif kind:
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
            operator.builtinOptions2 = table(kind, **options)
        self.table.operators.append(operator)
        return outputs if isinstance(out, list) else outputs[0]

    def signature(self, key, inputs, outputs):
        """Makes this subgraph an entry point. `inputs` and `outputs` map names to Tensors."""

        def aliases(named):
            return [table("TensorMap", name=n, tensor_index=t.index) for n, t in named.items()]

        entry = table(
            "SignatureDef",
            signature_key=key,
            subgraph_index=self.index,
            inputs=aliases(inputs),
            outputs=aliases(outputs),
        )
        self.model.signatureDefs = [*(self.model.signatureDefs or []), entry]

    def bytes(self):
        return serialize(self.model)
