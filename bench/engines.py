"""Ulna and its peers behind one interface, each at its best float32 or int8 settings.

An opener imports its engine, and returns a loader. That takes a model, a thread count and the
inputs, and returns a function that runs once, from NumPy arrays to NumPy arrays.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, Any]
Run = Callable[[], Sequence[Any]]
Loader = Callable[[Path, int, Inputs], Run]


def open_ulna() -> Loader:
    import ulna

    def load(path: Path, threads: int, inputs: Inputs) -> Run:
        model = ulna.load(path, threads=threads)
        arrays = list(inputs.values())
        return lambda: model.run(*arrays)

    return load


def open_litert() -> Loader:
    from ai_edge_litert.interpreter import Interpreter

    def load(path: Path, threads: int, inputs: Inputs) -> Run:
        interpreter = Interpreter(model_path=str(path), num_threads=threads)  # with XNNPACK
        interpreter.allocate_tensors()
        feeds = [(d["index"], inputs[d["name"]]) for d in interpreter.get_input_details()]
        outputs = [d["index"] for d in interpreter.get_output_details()]

        def run() -> list[Any]:
            for index, array in feeds:
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in outputs]

        return run

    return load


def open_onnxruntime() -> Loader:
    import onnxruntime

    onnxruntime.disable_telemetry_events()

    def load(path: Path, threads: int, inputs: Inputs) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return lambda: session.run(None, inputs)

    return load


def open_openvino() -> Loader:
    import openvino

    def load(path: Path, threads: int, inputs: Inputs) -> Run:
        core = openvino.Core()
        model = core.read_model(path)
        arrays = list(inputs.values())
        model.reshape({index: list(array.shape) for index, array in enumerate(arrays)})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda: request.infer(arrays, share_inputs=True, share_outputs=True).to_tuple()

    return load


def open_ncnn() -> Loader:
    import ncnn

    def load(path: Path, threads: int, inputs: Inputs) -> Run:
        net = ncnn.Net()
        net.opt.num_threads = threads
        net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
            raise RuntimeError("ncnn cannot load the converted model")
        feeds = list(zip(net.input_names(), inputs.values(), strict=True))
        outputs = sorted(net.output_names(), key=lambda name: int(name.removeprefix("out")))

        def run() -> list[Any]:
            with net.create_extractor() as extractor:
                for name, array in feeds:
                    extractor.input(name, ncnn.Mat(array[0]))
                return [np.array(extractor.extract(name)[1]) for name in outputs]

        return run

    return load


def open_mnn() -> Loader:
    import _mnncengine as mnn

    def load(path: Path, threads: int, inputs: Inputs) -> Run:
        interpreter = mnn.Interpreter(str(path))
        session = interpreter.createSession({"numThread": threads, "precision": "high"})
        is_onnx = ".onnx" in path.name
        layout = mnn.Tensor_DimensionType_Caffe if is_onnx else mnn.Tensor_DimensionType_Tensorflow

        def on_host(array: Any) -> Any:
            return mnn.Tensor(array.shape, mnn.Halide_Type_Float, array, layout)

        feeds = [(interpreter.getSessionInput(session, n), on_host(a)) for n, a in inputs.items()]
        outputs = [
            (tensor, on_host(np.zeros(tensor.getShape(), np.float32)))
            for tensor in interpreter.getSessionOutputAll(session).values()
        ]

        def run() -> list[Any]:
            for tensor, host in feeds:
                tensor.copyFrom(host)
            interpreter.runSession(session)
            for tensor, host in outputs:
                tensor.copyToHostTensor(host)
            return [host.getNumpyData() for _, host in outputs]

        return run

    return load


OPENERS: dict[str, Callable[[], Loader]] = {
    "ulna": open_ulna,
    "litert": open_litert,
    "onnxruntime": open_onnxruntime,
    "openvino": open_openvino,
    "ncnn": open_ncnn,
    "mnn": open_mnn,
}

# By the names that the package index knows them by.
PACKAGES = {
    "litert": "ai-edge-litert",
    "onnxruntime": "onnxruntime",
    "openvino": "openvino",
    "ncnn": "ncnn",
    "mnn": "MNN",
}
