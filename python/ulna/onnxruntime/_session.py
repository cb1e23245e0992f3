"""InferenceSession, with ONNX Runtime's methods and the private attributes that programs read."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ulna.onnxruntime._binding import IOBinding
from ulna.onnxruntime._errors import StatusError
from ulna.onnxruntime._interface import ModelMetadata, NodeArg
from ulna.onnxruntime._loaded import LoadedModel
from ulna.onnxruntime._options import CPU_PROVIDER, RunOptions, SessionOptions
from ulna.onnxruntime._values import OrtValue

if TYPE_CHECKING:
    from concurrent.futures import Executor

Providers = Sequence[str | tuple[str, dict[Any, Any]]] | None
ProviderOptions = Sequence[dict[Any, Any]] | None


def warn_of_others(providers: Providers) -> None:
    """ONNX Runtime, too, goes on with the CPU whatever else it is asked for."""
    for provider in [providers] if isinstance(providers, str) else providers or ():
        name = provider[0] if isinstance(provider, tuple | list) else provider
        if name != CPU_PROVIDER:
            warnings.warn(
                f"Specified provider '{name}' is not in available provider names."
                f"Available providers: '{CPU_PROVIDER}'",
                stacklevel=3,
            )


@functools.cache
def workers(process: int) -> Executor:
    """The threads of `run_async`. A child of `fork` has none of its parent's."""
    from concurrent.futures import ThreadPoolExecutor  # which would slow every program's start

    return ThreadPoolExecutor(os.cpu_count())


class InferenceSession:
    """A model, from a path or a file's bytes. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **kwargs: Any,  # as ONNX Runtime does, it takes whatever a program passes along
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        if not isinstance(sess_options or SessionOptions(), SessionOptions):
            raise TypeError(f"sess_options must be Ulna's SessionOptions, not {type(sess_options)}")
        warn_of_others(providers)
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        self._sess = LoadedModel(source, self._sess_options)
        self._inputs_meta = self._sess.inputs
        self._outputs_meta = self._sess.outputs
        self._model_meta = self._sess.metadata
        self._providers = [CPU_PROVIDER]
        self._provider_options: dict[str, dict[str, str]] = {CPU_PROVIDER: {}}

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The outputs of those names, or all. The arrays belong to the caller."""
        return self._sess.select(self._sess.run(input_feed, run_options), output_names)

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        names = self._sess.need_outputs(output_names)
        outputs = self._sess.run(input_dict_ort_values, run_options)
        return [self._sess.value_of(name, outputs[name]) for name in names]

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread runs, and calls back with the outputs, `user_data` and "" or an error."""
        model, feed, names = self._sess, dict(input_feed), list(output_names or ())
        model.need_inputs(feed)

        def run_and_call_back() -> None:
            try:
                results, problem = model.select(model.run(feed, run_options), names), ""
            except Exception as error:
                results, problem = [], str(error)
            callback(results, user_data, problem)

        workers(os.getpid()).submit(run_and_call_back).add_done_callback(lambda done: done.result())

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self._sess:
            raise ValueError("IOBinding must be used with the session that created it.")
        try:
            iobinding._run(run_options)
        except (StatusError, ValueError) as error:
            raise RuntimeError(f"Error in execution: {error.args[0]}") from None

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._sess.defaults)

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        warn_of_others(providers)

    def enable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    def disable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    def get_profiling_start_time_ns(self) -> int:
        profile = self._sess.profile
        return profile.start if profile else 0

    def end_profiling(self) -> str:
        """Writes the trace and gives its path, or "" if the session is not profiled."""
        profile, self._sess.profile = self._sess.profile, None
        return profile.write() if profile else ""
