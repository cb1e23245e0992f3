"""The options of sessions and runs, and which of them can be ignored."""

import enum
import operator
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import ulna
from ulna.onnxruntime import _errors
from ulna.onnxruntime._interface import FreeDimensions
from ulna.onnxruntime._values import OrtValue
from ulna.onnxruntime._weights import SuppliedWeights

CPU_PROVIDER = "CPUExecutionProvider"

# The starts of ONNX Runtime's configuration keys. Any other is the program's, and only stored.
RESERVED_KEYS = ("session.", "optimization.", "mlas.", "ep.", "memory.")
SPINNING = "session.intra_op.allow_spinning"
DATA_FOLDER = "session.model_external_initializers_file_folder_path"
# The starts of keys that are honoured, or that cannot change a result by more than rounding.
ACCEPTED_KEYS = (
    DATA_FOLDER,
    # Threads and memory
    *("session.intra_op", "session.inter_op", "session.force_spinning_stop", "memory."),
    *("session.dynamic_block_base", "session.use_", "session.enable_cpu_mem_arena"),
    *("session.enable_mem_pattern", "session.execution_mode", "session.external_data_loader."),
    *("session.disable_prepacking", "session.prepack.", "session.log_"),
    # ONNX Runtime's optimiser and kernels
    *("optimization.", "mlas.", "session.graph_optimization", "session.qdq"),
    *("session.disable_quant_qdq", "session.disable_double_qdq_remover"),
    *("session.disable_qdq_constant_folding", "session.disable_aot_function_inlining"),
    *("session.enable_quant_qdq_cleanup", "session.enable_dq_matmulnbits_fusion"),
    *("session.x64quantprecision", "session.set_denormal_as_zero"),
    *("session.allow_released_opsets_only", "session.strict_shape_type_inference"),
    # How it would lay out an optimised file, and providers that are not in use
    *("session.optimized_model_external_", "session.save_external_prepacked_", "ep.cuda"),
)
# The values with which other keys ask for nothing.
IDLE_VALUES = ("", "0", "ONNX")


class Enumeration(enum.IntEnum):
    __str__ = enum.Enum.__str__


class GraphOptimizationLevel(Enumeration):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(Enumeration):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(Enumeration):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no configuration with key: {key}")
    return entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions:
    """Only the first four bear on Ulna. The others cannot change a result, and are stored."""

    intra_op_num_threads: int = 0
    optimized_model_filepath: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _free: FreeDimensions = field(default_factory=FreeDimensions, repr=False)
    _weights: SuppliedWeights = field(default_factory=SuppliedWeights, repr=False)

    def __setattr__(self, name: str, value: Any) -> None:
        default = getattr(self, name, None)
        if isinstance(default, Enumeration) and type(value) is not type(default):
            raise TypeError(f"{name} takes a {type(default).__name__}, not {value!r}")
        object.__setattr__(self, name, operator.index(value) if type(default) is int else value)

    def add_session_config_entry(self, key: str, value: str) -> None:
        is_accepted = key.startswith(ACCEPTED_KEYS) or value in IDLE_VALUES
        if key.startswith(RESERVED_KEYS) and not is_accepted:
            raise _errors.NotImplemented(f"Ulna cannot honour the configuration {key}={value}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._free.by_name[name] = int(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._free.by_denotation[denotation.lower()] = int(size)

    def add_initializer(self, name: str, value: OrtValue) -> None:
        self._weights.add_value(name, value)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        for name, value in zip(names, values, strict=True):
            self._weights.add_value(name, value)
            self._weights.required.add(name)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._weights.files[name.removeprefix("./")] = memoryview(buffer).cast("B")[:length]

    def has_providers(self) -> bool:
        return False

    def register_custom_ops_library(self, path: str) -> None:
        raise _errors.NotImplemented(f"the operators of {path} need ONNX Runtime itself")


class RunOptions:
    """Any thread may set `terminate`. It fails the runs that have these options, now and later."""

    __slots__ = (
        *("_entries", "_lock", "_running", "_terminate"),
        *("log_severity_level", "log_verbosity_level", "logid", "only_execute_path_to_fetches"),
    )

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._terminate = False
        self._running: set[ulna.Session] = set()
        self._lock = threading.RLock()  # a signal handler may set `terminate`

    @property
    def terminate(self) -> bool:
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        with self._lock:
            self._terminate = bool(value)
            while value and self._running:
                self._running.pop().cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        """ONNX Runtime's keys are for its arenas and for other providers, so it is only stored."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return entry(self._entries, key)

    def _watch(self, session: ulna.Session) -> None:
        with self._lock:
            self._running.add(session)
            if self._terminate:
                raise _errors.Fail("Exiting due to terminate flag being set to true.")

    def _release(self, session: ulna.Session) -> bool:
        """False if it was cancelled. If that came too late, it would end the next run."""
        with self._lock:
            is_sound = session in self._running
            self._running.discard(session)
        return is_sound
