"""The forms in which people deploy an ONNX model, as ONNX Runtime's own tools write them.

Each writer takes the float32 file, the file to make, and inputs to calibrate with. The settings are
the tools' defaults, or those that ONNX Runtime's guide gives for x86.
"""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from engines import Inputs

Writer = Callable[[Path, Path, list[Inputs]], None]


def to_float16(source: Path, target: Path, samples: list[Inputs]) -> None:
    import onnx
    from onnxruntime.transformers import float16

    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def quantize_dynamic(source: Path, target: Path, samples: list[Inputs]) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(source, target)


def quantize_static(
    form: str,
    activations: str,
    source: Path,
    target: Path,
    samples: list[Inputs],
    per_channel: bool = False,
) -> None:
    from onnxruntime import quantization

    logging.disable(logging.WARNING)
    remaining = iter(samples)
    reader: Any = SimpleNamespace(get_next=lambda: next(remaining, None))
    quantization.quant_pre_process(source, target, skip_symbolic_shape=True)
    quantization.quantize_static(
        target,
        target,
        reader,
        quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=per_channel,
    )


def quantize_to_4_bits(source: Path, target: Path, samples: list[Inputs]) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.disable(logging.WARNING)
    quantizer = MatMulNBitsQuantizer(str(source), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def to_4_bits_and_float16(source: Path, target: Path, samples: list[Inputs]) -> None:
    to_float16(source, target, samples)
    quantize_to_4_bits(target, target, samples)


def optimize(source: Path, target: Path, samples: list[Inputs]) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


FORMS: dict[str, Writer] = {
    "float16": to_float16,
    "dynamic_int8": quantize_dynamic,
    "qdq_int8": partial(quantize_static, "QDQ", "QInt8"),
    "qoperator_int8": partial(quantize_static, "QOperator", "QUInt8"),
    "int4": quantize_to_4_bits,
    "int4_float16": to_4_bits_and_float16,
    "optimized": optimize,
}

# With the tool's default of signed activations, the peers are several times slower on AMX.
FASTEST_QDQ: Writer = partial(quantize_static, "QDQ", "QUInt8", per_channel=True)
