"""The benchmark's models: where they are, their inputs, and their forms for ncnn and MNN."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from engines import Inputs
from models import WRITERS

SUITE = [
    "mobilenet_v1_float32.tflite",
    "mobilenet_v2_float32.tflite",
    "mobilenet_v3_small_float32.tflite",
    "efficientnet_b0_float32.tflite",
    "resnet50_float32.tflite",
    "blazeface_short_range_fp16.tflite",
    "mobilenet_v2_int8.tflite",
    "mobilenet_v2_224_uint8.tflite",
    "resnet50_int8.tflite",
    "mlperf_anomaly_int8.tflite",
    "mlperf_kws_int8.tflite",
    "mlperf_resnet8_int8.tflite",
    "mlperf_vww_96_int8.tflite",
    "mobilenet_v2_float32.onnx",
    "resnet18_float32.onnx",
    "resnet50_float32.onnx",
    "squeezenet1_1_float32.onnx",
    "minilm_l6_float32.onnx",
    "yunet_n_320_float32.onnx",
]
OTHERS = [
    "inception_v3_float32.tflite",
    "hand_recrop_float32.tflite",
    "selfie_segmentation_fp16.tflite",
    "convnext_tiny_float32.onnx",
    "densenet121_float32.onnx",
    "googlenet_float32.onnx",
    "regnet_y_800mf_float32.onnx",
    "shufflenet_v2_float32.onnx",
    "mnasnet_193x261_float32.onnx",
    "fastestdet_coco_float32.onnx",
    "ultraface_rfb_320_float32.onnx",
]
SCALED = ["mobilenet_v2_any_size.onnx", "resnet18_any_size.onnx", "mobilenet_v2_int8.tflite"]
TEXT = ["minilm_l6_float32.onnx", "minilm_l6_dynamic_int8.onnx"]
WINOGRAD = ["resnet18_float32.onnx", "resnet50_float32.onnx", "resnet50_int8.tflite"]
TOKENS = 128


def locate(name: str, folder: Path) -> Path | None:
    """A model is either made into the folder, or published and in ULNA_TEST_DATA."""
    if name in WRITERS:
        return folder / name
    if data := os.environ.get("ULNA_TEST_DATA"):
        return Path(data) / "models" / name
    print(f"ULNA_TEST_DATA is not set, so {name} is left out", file=sys.stderr)
    return None


def reference_for(path: Path) -> str:
    return "litert" if path.suffix == ".tflite" else "onnxruntime"


def is_quantized(path: Path) -> bool:
    return "int8" in path.name


def random_array(name: str, shape: Sequence[int], dtype: Any) -> Any:
    generator = np.random.default_rng(1)
    if dtype == np.int64:  # a text encoder's tokens, mask and segments
        low, high = {"attention_mask": (1, 2), "token_type_ids": (0, 1)}.get(name, (1000, 20000))
        return generator.integers(low, high, shape)
    if dtype == np.float32:
        return generator.uniform(-1, 1, shape).astype(dtype)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)


@cache
def inputs_of(path: Path) -> Inputs:
    if path.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        details = Interpreter(model_path=str(path)).get_input_details()
        return {d["name"]: random_array(d["name"], d["shape"], d["dtype"]) for d in details}
    import onnx

    graph = onnx.load(path).graph
    weights = {tensor.name for tensor in graph.initializer}
    arrays = {}
    for port in (port for port in graph.input if port.name not in weights):
        tensor = port.type.tensor_type
        shape = [d.dim_value or (TOKENS if i else 1) for i, d in enumerate(tensor.shape.dim)]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        arrays[port.name] = random_array(port.name, shape, dtype)
    return arrays


def inputs_shaped(path: Path, shape: Sequence[int]) -> Inputs:
    return {name: random_array(name, shape, a.dtype) for name, a in inputs_of(path).items()}


def is_stale(result: Path, source: Path) -> bool:
    return not result.exists() or result.stat().st_mtime < source.stat().st_mtime


def convert(command: list[str], source: Path, result: Path) -> Path | None:
    """Runs a peer's converter once. An empty file remembers that it failed."""
    if is_stale(result, source):
        result.unlink(missing_ok=True)
        subprocess.run(command, cwd=result.parent, capture_output=True, check=False)
        result.touch()
    return result if result.stat().st_size else None


def form_for(engine: str, path: Path, inputs: Inputs, folder: Path) -> Path | None:
    """The file that an engine runs, or None if neither it nor its converter takes the model."""
    if engine in ("litert", "onnxruntime"):
        return path if engine == reference_for(path) else None
    if engine not in ("ncnn", "mnn"):
        return path
    if any(array.dtype != np.float32 for array in inputs.values()):
        return None
    folder = (folder / engine).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    if engine == "mnn":
        result = folder / f"{path.name}.mnn"
        # The package's own entry point would report the conversion to its makers.
        call = "import sys, _tools; _tools.mnnconvert(sys.argv)"
        options = ["-f", path.suffix[1:].upper(), "--modelFile", str(path.resolve())]
        return convert(
            [sys.executable, "-c", call, *options, "--MNNModel", str(result)], path, result
        )
    if path.suffix != ".onnx":
        return None
    result = folder / f"{path.stem}.ncnn.param"
    if is_stale(result, path):
        shutil.copyfile(path, folder / path.name)
    shapes = ",".join(str(list(array.shape)).replace(" ", "") for array in inputs.values())
    pnnx = str(Path(sys.executable).with_name("pnnx"))
    return convert([pnnx, path.name, f"inputshape={shapes}", "fp16=0"], path, result)
