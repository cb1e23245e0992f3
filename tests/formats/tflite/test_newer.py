"""What a later schema may add is refused, and all that the installed LiteRT has is known."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from formats.tflite.litert import LiteRT, check
from formats.tflite.writer import Encoding, Graph, table

from harness import engine

ROW = np.float32([[1, -2]])


def dense(**options):
    """A model with most kinds of table."""
    g = Graph()
    x, weights = g.input(ROW), g.constant(np.int8([[3, 4]]), Encoding("int8", 0.5))
    blocks = g.constant(np.int8([[1]]), "int4")
    scales = g.constant(np.float16([[2]])).index
    details = table("BlockwiseQuantization", scales=scales, zero_points=-1, block_size=1)
    blocks.table.quantization = table("QuantizationParameters", details_type=2, details=details)
    y = g.op("FULLY_CONNECTED", x, weights, None, **options)
    y = g.op("ABS", g.op("FULLY_CONNECTED", y, blocks, None))
    g.output(y)
    g.signature("main", {"x": x}, {"y": y})
    g.model.metadata = [table("Metadata", name="note", buffer=g.buffer(b"text"))]
    return g


def refusal(g):
    """The message, or "" if the model is not refused as unsupported."""
    try:
        engine.Model(g.bytes())
    except engine.UlnaError as error:
        return error.message if error.status == "UNSUPPORTED" else ""
    return ""


def add_field(monkeypatch, kind):
    """Makes the schema's classes write one field more in each such table."""
    start = getattr(schema, f"{kind}Start")

    def start_longer(builder):
        start(builder)
        builder.current_vtable.append(0)
        builder.PrependInt32Slot(len(builder.current_vtable) - 1, 1, 0)

    monkeypatch.setattr(schema, f"{kind}Start", start_longer)


TABLES = "Model SubGraph Tensor Buffer Operator OperatorCode SignatureDef TensorMap Metadata"
TABLES += " QuantizationParameters BlockwiseQuantization FullyConnectedOptions AbsOptions"


@pytest.mark.parametrize("kind", TABLES.split())
def test_a_new_field_is_refused(monkeypatch, kind):
    assert engine.Model(dense().bytes()).run([ROW])[0].tolist() == [[5]]
    add_field(monkeypatch, kind)
    name = "the operator's options" if kind.endswith("Options") else kind
    assert f"of {name}, which Ulna does not know" in refusal(dense())


def test_a_quant_spec_is_refused():
    spec = np.frombuffer(bytes(flexbuffers.Dumps({"spec": "cint2_fp32_int4_e8m0_drq"})), np.uint8)
    assert "quant_spec" in refusal(dense(quant_spec=spec))


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("builtinOptionsType", 200, "table 200 of BuiltinOptions"),
        ("builtinOptions2Type", 99, "table 99 of BuiltinOptions2"),
        ("customOptionsFormat", 1, "custom_options_format 1"),
    ],
)
def test_a_new_enum_value_is_refused(field, value, words):
    g = dense()
    setattr(g.table.operators[0], field, value)
    assert words in refusal(g)


def test_fields_that_only_describe_are_accepted():
    g = Graph()
    g.output(g.op("ABS", g.input(ROW)))
    g.model.description, g.model.metadataBuffer, g.table.name = "text", [0], "main"
    g.table.debugMetadataIndex = g.table.operators[0].debugMetadataIndex = 0
    g.table.operators[0].mutatingVariableInputs = [False]
    g.table.tensors[0].quantization = table("QuantizationParameters", min=[-2], max=[1])
    check(g)


def newest_version(name):
    """Of those that LiteRT has a kernel for; 0 if there is none."""
    for version in range(24, 0, -1):
        g = Graph()
        g.output(g.input(ROW))
        g.model.operatorCodes[g.opcode(name)].version = version
        try:
            LiteRT(g.bytes())
        except ValueError:
            continue
        return version
    return 0


def test_versions_end_where_litert_s_do():
    checked = 0
    for name in (name for name in vars(schema.BuiltinOperator) if name.isupper()):
        g = Graph()
        g.output(g.op(name, g.input(ROW)))
        g.model.operatorCodes[0].version = 99
        message = refusal(g)
        if "has version 99" in message:  # else Ulna lacks the operator
            assert message.split("that Ulna knows is ")[1].split()[0] == str(newest_version(name))
            checked += 1
    assert checked > 130
