"""The functions that describe or set up the whole process."""

import enum
from typing import Any, NamedTuple

import ulna
from ulna.onnxruntime._engine import Engine
from ulna.onnxruntime._options import CPU_PROVIDER

__all__ = [
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtMemType",
    "OrtMemoryInfo",
    "create_and_register_allocator",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

VERSION = "1.32.0"  # of the interface, as programs compare it with ONNX Runtime's releases
OTHER_PROVIDERS = (
    *("Tensorrt", "CUDA", "MIGraphX", "OpenVINO", "Dnnl", "VitisAI", "QNN", "Nnapi", "VSINPU"),
    *("Js", "CoreML", "Dml", "Rknpu", "WebNN", "WebGpu", "Xnnpack", "CANN", "Azure"),
)


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """The names that a program may ask for, available or not."""
    return [*(f"{name}ExecutionProvider" for name in OTHER_PROVIDERS), CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return VERSION


def get_build_info() -> str:
    return f"Ulna {ulna.__version__}, with the interface of ONNX Runtime {VERSION}"


def set_seed(seed: int) -> None:
    """Makes the random numbers of sessions that are created from here on repeatable."""
    Engine.next_seed = seed % 2**64


# ---- What has no meaning here, and cannot change a result


def set_default_logger_severity(severity: int) -> None:
    """Ulna has no log: its warnings are Python's."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Ulna has no log: its warnings are Python's."""


def enable_telemetry_events() -> None:
    """Ulna has no telemetry."""


def disable_telemetry_events() -> None:
    """Ulna has no telemetry."""


def preload_dlls(*arguments: Any, **keywords: Any) -> None:
    """Ulna needs none of CUDA's libraries."""


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Each model has its own threads, and runs that overlap divide the processors."""


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtMemoryInfo(NamedTuple):
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    def __init__(self, *settings: Any) -> None:
        pass


def create_and_register_allocator(memory: OrtMemoryInfo, arena: OrtArenaCfg | None) -> None:
    """Each session plans an arena of its own."""
