"""Writes small Arm NN files, and keeps the value that each tensor should have.

graph = Graph("uint8")
x = graph.input(2, 3)
graph.layer("Abs", x, gives=abs(x.real))
content = graph.bytes()  # whatever nothing reads is an output
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from formats.armnn import schema

NHWC, NCHW, NDHWC, NCDHW = range(4)
DATA_TYPES = {"float16": 0, "float32": 1, "int32": 3, "bool": 4, "uint8": 6, "int16": 7}
DATA_TYPES |= {"int8": 8, "int64": 10}
SYMMETRIC_INT8 = 9


class Encoding(NamedTuple):
    type: str
    scale: float | np.ndarray = 0
    zero_point: int = 0
    axis: int = 0

    def scales_of(self, array):
        return np.reshape(self.scale, [-1] + [1] * (array.ndim - self.axis - 1))

    def store(self, real):
        if not np.any(self.scale):
            return np.asarray(real).astype(self.type)
        scale = self.scales_of(real) if np.ndim(self.scale) else self.scale
        steps, limits = np.rint(real / scale) + self.zero_point, np.iinfo(self.type)
        return np.asarray(np.clip(steps, limits.min, limits.max)).astype(self.type)


FLOAT, INT32, BOOL = Encoding("float32"), Encoding("int32"), Encoding("bool")
# Powers of two, so that inputs' real values are exact.
INPUTS = {
    "uint8": Encoding("uint8", 2**-5, 120),
    "int8": Encoding("int8", 2**-5, -9),
    "int16": Encoding("int16", 2**-12),
}


@dataclasses.dataclass(eq=False)
class Tensor:
    stored: np.ndarray
    encoding: Encoding
    source: tuple[int, int] | None = None
    is_read: bool = False
    is_compared: bool = True
    steps: int = 1  # by which a quantised result may be off

    def __post_init__(self):
        _, scale, zero_point, axis = self.encoding
        self.shape = self.stored.shape
        self.info = {"dimensions": self.shape, "dataType": DATA_TYPES[self.encoding.type]}
        self.info |= {"quantizationScale": np.ravel(scale)[0], "quantizationOffset": zero_point}
        if np.ndim(scale):
            self.info |= {"quantizationScales": scale, "quantizationDim": axis}
        if self.encoding.type == "int8" and zero_point == 0:
            self.info["dataType"] = SYMMETRIC_INT8
        if not self.shape:
            self.info["dimensionality"] = 2

    @property
    def real(self):
        values, (_, scale, zero_point, _) = self.stored.astype(np.float64), self.encoding
        scale = self.encoding.scales_of(values) if np.ndim(scale) else scale or 1
        return (values - zero_point) * scale

    def as_constant(self):
        member = self.stored.itemsize.bit_length()
        return {"info": self.info, "data_type": member, "data": {"data": self.stored}}


class Graph:
    """An old one is as Arm NN 20.08 writes, with weights as attributes."""

    def __init__(self, type="float32", old=False):
        self.type, self.old = type, old
        self.is_quantized = type in INPUTS
        self.random = np.random.default_rng(7)
        self.layers, self.inputs, self.tensors = [], [], []
        self.versions = {"bindingIdsScheme": 1}
        if not old:
            self.versions |= {"weightsLayoutScheme": 1, "constantTensorsAsInputs": 1}
        self.since = 20  # the year of the first Arm NN that reads it
        self.quirks = {}  # by year: why CpuRef is no judge; "unread: ..." if Arm NN misreads it
        self.unwritten = ()  # outputs that CpuRef leaves as they are

    def fitting(self, real):
        """An encoding of the graph's type for those values."""
        if not self.is_quantized:
            return Encoding(self.type)
        low, high = min(real.min(), 0), max(real.max(), 1e-3)
        if self.type == "int16":
            return Encoding("int16", float(np.float32(max(-low, high) / 8000)))
        scale = float(np.float32((high - low) / 250))
        zero_point = np.iinfo(self.type).min + 2 + round(-low / scale)
        return Encoding(self.type, scale, zero_point or 1)

    def tensor(self, real, encoding=None):
        real = np.asarray(real)
        encoding = encoding or self.fitting(real)
        return Tensor(encoding.store(real), encoding)

    def noise(self, *shape, low=-3, high=3, encoding=None):
        encoding = encoding or INPUTS.get(self.type)
        return self.tensor(self.random.uniform(low, high, shape), encoding)

    def input(self, *shape, **options):
        return self.feed(self.noise(*shape, **options))

    def feed(self, tensor):
        self.inputs.append(tensor)
        return self.layer("Input", gives=tensor)

    def constant(self, tensor):
        return self.layer("Constant", gives=tensor, input=tensor)

    def integers(self, values):
        return self.constant(self.tensor(values, INT32))

    def layer(self, kind, *inputs, gives=(), encoding=None, **fields):
        """`gives` is real values, a tensor, or a tuple of either. Returns as many tensors."""
        index = len(self.layers)
        results = [
            each if isinstance(each, Tensor) else self.tensor(each, encoding)
            for each in (gives if isinstance(gives, tuple) else [gives])
        ]
        for slot, result in enumerate(results):
            result.source = (index, slot)
        for tensor in inputs:
            tensor.is_read = True
        base = {
            "index": index,
            "layerName": f"{kind.lower()}{index}",
            "inputSlots": [{"index": i, "connection": x.source} for i, x in enumerate(inputs)],
            "outputSlots": [{"index": i, "tensorInfo": y.info} for i, y in enumerate(results)],
        }
        own = schema.FIELDS[f"{kind}Layer"]
        table = {name: constants(fields.pop(name)) for name in list(fields) if name in own}
        if "descriptor" in own:
            table["descriptor"] = fields
        is_port = kind in ("Input", "Output")
        table["base"] = {"base": base, "layerBindingId": self.id_of(index)} if is_port else base
        self.layers.append(
            {"layer_type": schema.CODES[kind], "layer": schema.Member(f"{kind}Layer", table)}
        )
        self.tensors += results
        if schema.CODES[kind] > schema.CODES["Rank"]:
            self.since = max(self.since, 24 if kind == "ScatterNd" else 23)
        return tuple(results) if isinstance(gives, tuple) else results[0]

    @staticmethod
    def id_of(index):
        """Binding ids that are neither positions nor in order."""
        return (1000 - index) << 8

    def table(self, index):
        """A layer's own fields, to change."""
        return self.layers[index]["layer"].values

    def base(self, index):
        base = self.table(index)["base"]
        return base.get("base", base)

    def finish(self):
        """Adds the outputs, and gives the root table."""
        self.outputs = [tensor for tensor in self.tensors if not tensor.is_read]
        first = len(self.layers)
        for tensor in self.outputs:
            self.layer("Output", tensor)
        self.input_ids = [self.id_of(tensor.source[0]) for tensor in self.inputs]
        self.output_ids = [self.id_of(index) for index in range(first, len(self.layers))]
        self.feeds = [tensor.stored for tensor in self.inputs]
        self.root = {"layers": self.layers, "inputIds": self.input_ids}
        self.root |= {"outputIds": self.output_ids, "featureVersions": self.versions}
        return self.root

    def bytes(self):
        return schema.serialize(getattr(self, "root", None) or self.finish())

    def compare(self, results, expected=None):
        """With the values that the layers were said to give, or else with `expected`."""
        expected = expected or [tensor.stored for tensor in self.outputs]
        for tensor, result, wanted in zip(self.outputs, results, expected, strict=True):
            assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
            if not tensor.is_compared:
                continue
            if wanted.dtype.kind == "f":
                tolerance = 2e-3 if wanted.dtype == np.float16 else 1e-5
                np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance)
            else:
                steps = tensor.steps if tensor.encoding.scale else 0
                np.testing.assert_allclose(result.astype(int), wanted, rtol=0, atol=steps)


def constants(value):
    if isinstance(value, Tensor):
        return value.as_constant()
    return {name: tensor.as_constant() for name, tensor in value.items()}
