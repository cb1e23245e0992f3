"""Ulna and its peers behind one interface, each at its best float32 or int8 settings.

An opener imports its engine, and returns a loader. That takes a setup, and returns a function that
runs once, from NumPy arrays to NumPy arrays.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

Inputs = dict[str, Any]
Run = Callable[[Inputs], Sequence[Any]]


@dataclass(frozen=True)
class Setup:
    path: Path
    calls: list[Inputs]  # the inputs of each call in turn
    threads: int = 1
    engine: str = "ulna"
    shapes: dict[str, Sequence[int]] = field(default_factory=dict)  # in place of a TFLite file's
    options: dict[str, Any] = field(default_factory=dict)  # Ulna's
    cap: Path | None = None  # the library made from cap_at_avx2.c, to load before the engine
    precision: Literal["fp32", "bf16"] = "fp32"  # with "bf16", OpenVINO is left to its default
    callers: int = 1  # threads that each make all the calls, at once


Loader = Callable[[Setup], Run]


def open_ulna() -> Loader:
    import ulna

    def load(setup: Setup) -> Run:
        model = ulna.load(
            setup.path,
            threads=setup.threads,
            shapes=setup.shapes,
            options=setup.options,
            precision=setup.precision,
        )
        return lambda inputs: model.run(*inputs.values())

    return load


def open_litert(delegate_path: str | None = None) -> Loader:
    """With XNNPACK, for all that the delegate does not take."""
    from ai_edge_litert.interpreter import Interpreter, load_delegate

    def load(setup: Setup) -> Run:
        delegates = [load_delegate(delegate_path, setup.options)] if delegate_path else None
        interpreter = Interpreter(
            str(setup.path), experimental_delegates=delegates, num_threads=setup.threads
        )
        feeds = {d["name"]: d["index"] for d in interpreter.get_input_details()}
        for name, shape in setup.shapes.items():
            interpreter.resize_tensor_input(feeds[name], shape)
        interpreter.allocate_tensors()
        outputs = [d["index"] for d in interpreter.get_output_details()]

        def run(inputs: Inputs) -> list[Any]:
            for name, index in feeds.items():
                interpreter.set_tensor(index, inputs[name])
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in outputs]

        return run

    return load


def open_delegate() -> Loader:
    import ulna

    return open_litert(ulna.delegate_path())


def open_onnxruntime() -> Loader:
    import onnxruntime

    onnxruntime.disable_telemetry_events()

    def load(setup: Setup) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setup.threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(setup.path, options, ["CPUExecutionProvider"])
        return lambda inputs: session.run(None, inputs)

    return load


def open_provider() -> Loader:
    """ONNX Runtime, with Ulna as its execution provider."""
    import onnxruntime

    import ulna

    onnxruntime.disable_telemetry_events()
    onnxruntime.register_execution_provider_library("ulna", ulna.provider_path())
    devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == "UlnaExecutionProvider"]

    def load(setup: Setup) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setup.threads
        options.log_severity_level = 3
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.add_provider_for_devices(devices, {"threads": str(setup.threads)})
        session = onnxruntime.InferenceSession(setup.path, options, enable_fallback=False)
        return lambda inputs: session.run(None, inputs)

    return load


def open_openvino() -> Loader:
    import openvino

    def load(setup: Setup) -> Run:
        core = openvino.Core()
        model = core.read_model(setup.path)
        arrays = setup.calls[0].values()
        model.reshape({index: list(array.shape) for index, array in enumerate(arrays)})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": setup.threads,
        }
        if setup.precision == "fp32":
            settings["INFERENCE_PRECISION_HINT"] = "f32"
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        sharing = {"share_inputs": True, "share_outputs": True}
        return lambda inputs: request.infer(list(inputs.values()), **sharing).to_tuple()

    return load


def open_ncnn() -> Loader:
    import ncnn

    def load(setup: Setup) -> Run:
        net = ncnn.Net()
        net.opt.num_threads = setup.threads
        net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        if net.load_param(str(setup.path)) or net.load_model(str(setup.path.with_suffix(".bin"))):
            raise RuntimeError("ncnn cannot load the converted model")
        feeds = net.input_names()
        outputs = sorted(net.output_names(), key=lambda name: int(name.removeprefix("out")))

        def run(inputs: Inputs) -> list[Any]:
            with net.create_extractor() as extractor:
                for name, array in zip(feeds, inputs.values(), strict=True):
                    extractor.input(name, ncnn.Mat(array[0]))
                return [np.array(extractor.extract(name)[1]) for name in outputs]

        return run

    return load


def open_mnn() -> Loader:
    import _mnncengine as mnn

    def load(setup: Setup) -> Run:
        interpreter = mnn.Interpreter(str(setup.path))
        session = interpreter.createSession({"numThread": setup.threads, "precision": "high"})
        is_onnx = ".onnx" in setup.path.name
        layout = mnn.Tensor_DimensionType_Caffe if is_onnx else mnn.Tensor_DimensionType_Tensorflow

        def on_host(array: Any) -> Any:
            return mnn.Tensor(array.shape, mnn.Halide_Type_Float, array, layout)

        feeds = {name: interpreter.getSessionInput(session, name) for name in setup.calls[0]}
        outputs = [
            (tensor, on_host(np.zeros(tensor.getShape(), np.float32)))
            for tensor in interpreter.getSessionOutputAll(session).values()
        ]

        def run(inputs: Inputs) -> list[Any]:
            for name, tensor in feeds.items():
                tensor.copyFrom(on_host(inputs[name]))
            interpreter.runSession(session)
            for tensor, host in outputs:
                tensor.copyToHostTensor(host)
            return [host.getNumpyData() for _, host in outputs]

        return run

    return load


OPENERS: dict[str, Callable[[], Loader]] = {
    "ulna": open_ulna,
    "ulna-provider": open_provider,
    "litert": open_litert,
    "delegate": open_delegate,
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
