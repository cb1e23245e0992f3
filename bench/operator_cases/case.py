"""How a case is written, and the model and inputs that it stands for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

Shape = tuple[int, ...]

FLOAT32 = ("float32",)
FLOAT32_16 = ("float32", "float16")
FLOATS = (*FLOAT32_16, "float64")
BYTES = ("uint8", "int8")
WIDE_INTEGERS = ("int64", "int32")
INTEGERS = (*WIDE_INTEGERS, *BYTES)
WIDE_NUMBERS = (*FLOATS, *WIDE_INTEGERS)
NUMBERS = (*FLOATS, *INTEGERS)
BOOL = ("bool",)
EACH_WIDTH = ("float32", "float16", "int64", "uint8")  # for operators that only move elements

IMAGE = (1, 64, 80, 80)  # a detector's feature map
TOKENS = (4, 128, 768)  # BERT's hidden states
SCORES = (4, 6, 128, 128)  # attention's
LOGITS = (8, 32000)
VOLUME = (1, 16, 24, 32, 32)
SOUND = (1, 128, 3000)


@dataclass(frozen=True)
class Random:
    """Uniform numbers from `low` up to `high`, of the row's type unless it has its own."""

    shape: Shape
    low: float | None = None  # by default -4 for floats, and -100 or 0 for integers
    high: float | None = None
    type: str | None = None
    constant: bool = False

    def draw(self, row_type: str, generator: np.random.Generator) -> Any:
        dtype = np.dtype(self.type or row_type)
        if dtype.kind == "b":
            return generator.random(self.shape, np.float32) < 0.5
        low, high = {"f": (-4, 4), "i": (-100, 100), "u": (0, 200)}[dtype.kind]
        first = low if self.low is None else self.low
        end = high if self.high is None else self.high
        if dtype.kind == "f":
            return (first + (end - first) * generator.random(self.shape, np.float32)).astype(dtype)
        return generator.integers(int(first), int(end), self.shape, dtype)


@dataclass(frozen=True)
class Made:
    """What a function makes with a random generator. Floats take the row's type, if it is one."""

    make: Callable[[np.random.Generator], Any]
    constant: bool = False

    def draw(self, row_type: str, generator: np.random.Generator) -> Any:
        array = np.asarray(self.make(generator))
        is_float = array.dtype.kind == "f" and np.dtype(row_type).kind == "f"
        return array.astype(row_type) if is_float else array


@dataclass(frozen=True)
class Typed:
    """A constant of the row's type."""

    value: Any
    constant = True

    def draw(self, row_type: str, generator: np.random.Generator) -> Any:
        return np.asarray(self.value, row_type)


def weights(*shape: int, type: str | None = None) -> Random:
    return Random(shape, -0.1, 0.1, type, constant=True)


def indices(shape: Shape, end: int, type: str = "int64") -> Random:
    return Random(shape, 0, end, type)


@dataclass
class Case:
    """One node, which gives a row for each of its types.

    An input is a Random, a Made or a Typed; a tuple, which is the shape of a Random; None, to leave
    it out; or else a constant as NumPy reads it.
    """

    op: str  # after its domain and a colon, if it has one
    variant: str
    types: Sequence[str]
    inputs: Sequence[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    opset: int = 23
    nodes: str = ""  # in ONNX's syntax, from x0... to y0..., for an operator that cannot be alone
    tolerance: float | None = None  # in place of the type's; infinite for random numbers

    def label(self, row_type: str) -> str:
        return " ".join(filter(None, [self.op.rpartition(":")[2], self.variant, row_type]))

    def make_nodes(self) -> list[onnx.NodeProto]:
        if self.nodes:
            return list(parser.parse_graph(f"case () => () {{ {self.nodes} }}").node)
        domain, _, op = self.op.rpartition(":")
        inputs = ["" if given is None else f"x{i}" for i, given in enumerate(self.inputs)]
        outputs = [f"y{i}" for i in range(self.outputs)]
        return [helper.make_node(op, inputs, outputs, domain=domain, **self.attributes)]

    def operators(self) -> set[str]:
        return {f"{node.domain}:{node.op_type}".lstrip(":") for node in self.make_nodes()}

    def build(self, row_type: str) -> tuple[bytes, dict[str, Any]]:
        """The model, and its inputs by name."""
        generator = np.random.default_rng(0)
        feed, constants = {}, []
        for i, given in enumerate(self.inputs):
            source = Random(given) if isinstance(given, tuple) else given
            if isinstance(source, Random | Made | Typed):
                array = np.asarray(source.draw(row_type, generator), order="C")
                if source.constant:
                    constants.append(numpy_helper.from_array(array, f"x{i}"))
                else:
                    feed[f"x{i}"] = array
            elif source is not None:
                constants.append(numpy_helper.from_array(np.asarray(source), f"x{i}"))
        inputs = [
            helper.make_tensor_value_info(name, onnx_type(array.dtype), array.shape)
            for name, array in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(f"y{i}") for i in range(self.outputs)]
        graph = helper.make_graph(self.make_nodes(), "case", inputs, outputs, constants)
        versions = {"": self.opset, "com.microsoft": 1, "ai.onnx.ml": 3}
        if self.op.startswith("ai.onnx.ml"):
            versions.update({"": 23, "ai.onnx.ml": min(self.opset, 5)})
        imports = [helper.make_opsetid(*pair) for pair in versions.items()]
        model = helper.make_model(graph, opset_imports=imports, ir_version=11)
        return model.SerializeToString(), feed


def onnx_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
