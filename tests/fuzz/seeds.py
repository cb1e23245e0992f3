"""The fuzz targets' first inputs, in build/seeds. The tests of the formats leave most of them.

Run as a script, it adds those that no test leaves.
"""

import hashlib
import io
import itertools
import os
import subprocess

import numpy as np
from onnx import AttributeProto, defs, helper

from formats.onnx import graphs
from harness.build import BUILD
from harness.command import ROOT

FOLDER = ROOT / "build/seeds"
LARGEST = 8192  # bytes
OPSETS = (9, 13, 17, 24)


def keep(content, target=None):
    if len(content) <= LARGEST:
        folder = FOLDER / (target or ("tflite" if content[4:8] == b"TFL3" else "onnx"))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def plausible_attributes(schema):
    guesses = {
        AttributeProto.INT: 1,
        AttributeProto.INTS: [1, 1],
        AttributeProto.FLOAT: 1.0,
        AttributeProto.FLOATS: [1.0, 1.0],
    }
    for name, attribute in schema.attributes.items():
        if attribute.default_value.type:
            yield name, helper.get_attribute_value(attribute.default_value)
        elif attribute.required and int(attribute.type) in guesses:
            yield name, guesses[int(attribute.type)]


def plausible_input(parameter, rank):
    """A float tensor if it may be one, and else a short list."""
    for name in ("float", "int64", "int32", "uint8", "bool"):
        if f"tensor({name})" in parameter.types:
            is_list = name.startswith("int")
            return np.ones([1] if is_list else [2] * rank, name.replace("float", "float32"))
    return None


def lone_node(schema, opset, rank, with_options):
    """Not every guess is a valid model, but each is a few changes from one."""
    optional = defs.OpSchema.FormalParameterOption.Optional
    taken = [p for p in schema.inputs if with_options or p.option != optional]
    arrays = {p.name: plausible_input(p, rank) for p in taken}
    if any(array is None for array in arrays.values()):
        return None
    outputs = " ".join(p.name + "_out" for p in schema.outputs)
    node = graphs.node(schema.name, " ".join(arrays), outputs, **dict(plausible_attributes(schema)))
    fed = dict(itertools.islice(arrays.items(), 1))
    constants = dict(itertools.islice(arrays.items(), 1, None))
    return graphs.model([node], fed, outputs, constants, opset).SerializeToString()


def keep_onnx_operators():
    names = {schema.name for schema in defs.get_all_schemas() if not schema.domain}
    for name, opset in itertools.product(sorted(names), OPSETS):
        if defs.has(name, opset):
            schema = defs.get_schema(name, opset)
            for rank, with_options in itertools.product((2, 3, 4), (False, True)):
                if model := lone_node(schema, schema.since_version, rank, with_options):
                    keep(model)


def keep_arrays():
    for dtype, order, version in itertools.product(["<f4", ">i2", "?", ">c8"], "CF", (1, 2, 3)):
        stream = io.BytesIO()
        np.lib.format.write_array(stream, np.ones((2, 1, 3), dtype, order), (version, 0))
        keep(stream.getvalue(), "npy")


def keep_compiled():
    """Whatever the other targets run, compiled by the build that will read it."""
    (FOLDER / "ulna").mkdir(parents=True, exist_ok=True)
    settings = {**os.environ, "ULNA_FUZZ_COMPILE_INTO": str(FOLDER / "ulna")}
    for target in ("tflite", "onnx"):
        command = [BUILD / f"tests/fuzz/fuzz_{target}", "-runs=0", FOLDER / target]
        subprocess.run(command, env=settings, check=True)


if __name__ == "__main__":
    keep_onnx_operators()
    keep_arrays()
    keep_compiled()
