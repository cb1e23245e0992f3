"""The benchmark's models: where they are, their inputs, and their forms for ncnn and MNN."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from models import WRITERS

PUBLISHED = [
    "blazeface_short_range_fp16.tflite",
    "mobilenet_v2_224_uint8.tflite",
    "mlperf_anomaly_int8.tflite",
    "mlperf_kws_int8.tflite",
    "mlperf_resnet8_int8.tflite",
    "mlperf_vww_96_int8.tflite",
    "yunet_n_320_float32.onnx",
]
TOKENS = 128


def paths(folder: Path) -> list[Path]:
    made = [folder / name for name in WRITERS]
    if data := os.environ.get("ULNA_TEST_DATA"):
        made += [Path(data) / "models" / name for name in PUBLISHED]
    else:
        print("ULNA_TEST_DATA is not set, so the published models are left out", file=sys.stderr)
    return sorted(made, key=lambda path: (path.suffix != ".tflite", is_quantized(path), path.name))


def is_quantized(path: Path) -> bool:
    return "int8" in path.name


def random_array(name: str, shape: list[int], dtype: Any) -> Any:
    generator = np.random.default_rng(1)
    if dtype == np.int64:  # a text encoder's tokens, mask and segments
        low, high = {"attention_mask": (1, 2), "token_type_ids": (0, 1)}.get(name, (1000, 20000))
        return generator.integers(low, high, shape)
    if dtype == np.float32:
        return generator.uniform(-1, 1, shape).astype(dtype)
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)


def inputs_of(path: Path) -> dict[str, Any]:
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


def convert(command: list[str], result: Path) -> Path | None:
    """Runs a peer's converter once. An empty file remembers that it failed."""
    if not result.exists():
        subprocess.run(command, cwd=result.parent, capture_output=True, check=False)
        result.touch()
    return result if result.stat().st_size else None


def form_for(engine: str, path: Path, inputs: dict[str, Any], folder: Path) -> Path | None:
    """The file that an engine runs, or None if neither it nor its converter takes the model."""
    if engine in ("litert", "onnxruntime"):
        return path if (engine == "litert") == (path.suffix == ".tflite") else None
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
        return convert([sys.executable, "-c", call, *options, "--MNNModel", str(result)], result)
    if path.suffix != ".onnx":
        return None
    result = folder / f"{path.stem}.ncnn.param"
    if not result.exists():
        shutil.copyfile(path, folder / path.name)
    shapes = ",".join(str(list(array.shape)).replace(" ", "") for array in inputs.values())
    pnnx = str(Path(sys.executable).with_name("pnnx"))
    return convert([pnnx, path.name, f"inputshape={shapes}", "fp16=0"], result)
