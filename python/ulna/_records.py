"""What a model says about itself."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

# In the order of ulna_type. NumPy lacks three, which travel as bits or as one element to a byte.
DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype({"bfloat16": "uint16", "int4": "int8", "uint4": "uint8"}.get(name, name))
    for name in (
        *("float32", "float16", "bfloat16", "float64", "bool", "int8", "uint8", "int16"),
        *("uint16", "int32", "uint32", "int64", "uint64", "int4", "uint4", "complex64"),
    )
}


@dataclass(frozen=True, kw_only=True)
class Port:
    """An input, an output or a state.

    An open size in `shape` is its name in the file, or None; so is a shape of unknown rank. If
    `scale` is not 0, a stored value stands for `scale * (value - zero_point)`. The fields from
    `meaning` on are what the file's metadata says.
    """

    name: str
    type: str
    shape: tuple[int | str | None, ...] | None
    typical_shape: tuple[int | None, ...] | None = field(repr=False)
    scale: float
    zero_point: int
    dtype: np.dtype[Any] = field(repr=False)
    meaning: str = field(default="", repr=False)
    labels: tuple[str, ...] = field(default=(), repr=False)
    mean: tuple[float, ...] = field(default=(), repr=False)
    std: tuple[float, ...] = field(default=(), repr=False)
    sample_rate: int | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Origin:
    """An operator of the file, in the format's own words, and its position in its graph."""

    name: str
    op: str
    index: int


@dataclass(frozen=True, kw_only=True)
class Layer:
    """Where a layer runs, and what it came from."""

    name: str
    op: str
    backend: str
    kernel: str
    origins: list[Origin]
    refused: dict[str, str]  # reasons, by backend


@dataclass(frozen=True, kw_only=True)
class Report:
    """What the optimiser decided."""

    layers: list[Layer]
    partitions: int
    copies: int
    weight_bytes: int


@dataclass(frozen=True, kw_only=True)
class LayerTime:
    """One layer in one run. `bytes` counts its inputs and outputs."""

    layer: Layer
    seconds: float
    calls: int
    macs: int
    bytes: int


def port_from(fields: tuple[Any, ...], **facts: Any) -> Port:
    name, type_name, sizes, typical, scale, zero_point, names = fields
    shape = sizes and tuple(names[i] if size is None else size for i, size in enumerate(sizes))
    return Port(
        name=name,
        type=type_name,
        shape=shape,
        typical_shape=typical,
        scale=scale,
        zero_point=zero_point,
        dtype=DTYPES[type_name],
        **facts,
    )


def layer_from(fields: tuple[Any, ...]) -> Layer:
    name, op, backend, kernel, origins, refusals = fields
    return Layer(
        name=name,
        op=op,
        backend=backend,
        kernel=kernel,
        origins=[Origin(name=name, op=op, index=index) for name, op, index in origins],
        refused=dict(refusals),
    )
