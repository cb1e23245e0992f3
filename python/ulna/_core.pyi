from collections.abc import Callable
from typing import Any, NewType

from numpy.typing import NDArray

from ulna import Model, Outputs

ModelHandle = NewType("ModelHandle", object)
SessionHandle = NewType("SessionHandle", object)

version: str

class Error(RuntimeError):
    status: str

def use_numpy(ndarray: type, empty: Callable[..., Any], dtypes: tuple[Any, ...], /) -> None: ...
def set_main_thread(ident: int | None, /) -> None: ...
def load(
    *,
    path: bytes | None,
    content: bytes,
    signature: bytes | None,
    data_folder: bytes | None,
    plugins: tuple[bytes, ...],
    extra_outputs: tuple[bytes, ...],
    exclude: tuple[bytes, ...],
    backends: bytes | None,
    cache: bytes | None,
    options: tuple[tuple[bytes, bytes], ...],
    shapes: tuple[tuple[bytes, tuple[int | None, ...]], ...],
    limits: tuple[int, ...],
    precision: int,
    simplify: bool,
    keep_mapped: bool,
    profile: bool = False,
    target: bytes | None = None,  # saves the model there, and gives None instead
    portable: bool = False,
) -> ModelHandle: ...
def ports(model: ModelHandle, /) -> tuple[list[Any], list[Any], list[Any]]: ...
def metadata(model: ModelHandle, /) -> list[tuple[str, bytes]]: ...
def report(model: ModelHandle, /) -> tuple[list[Any], int, int, int]: ...
def warnings(model: ModelHandle, /) -> list[str]: ...
def events(session: SessionHandle, /) -> list[Any]: ...
def create_session(model: ModelHandle, outputs_class: type[Outputs], /) -> SessionHandle: ...
def run(session: SessionHandle, inputs: tuple[Any, ...], model: Model, /) -> Outputs: ...
def reset(session: SessionHandle, /) -> None: ...
def cancel(session: SessionHandle, /) -> None: ...
def set_time_limit(session: SessionHandle, nanoseconds: int, /) -> None: ...
def states(session: SessionHandle, /) -> list[NDArray[Any]]: ...
def set_state(session: SessionHandle, index: int, array: NDArray[Any], /) -> None: ...
