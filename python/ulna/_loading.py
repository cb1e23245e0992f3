"""ulna.load, and its options as the extension takes them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeGuard, cast

import numpy as np

from ulna._frames import Frame, encode_frames
from ulna._messages import encode, issue_warnings
from ulna._model import Model
from ulna._source import Source

AnyPath = str | os.PathLike[str]
Shape = Sequence[int | str | None]
PRECISIONS = ("fp32", "fp16", "bf16")  # in the order of ulna_precision
LIMITS = (
    *("max_model_bytes", "max_session_bytes", "max_layers", "max_nesting"),
    *("max_layer_work", "max_loop_ms", "max_fold_bytes", "max_fold_work"),
)


def is_path(value: object) -> TypeGuard[AnyPath]:
    return isinstance(value, str) or hasattr(value, "__fspath__")


def encode_path(path: AnyPath) -> bytes:
    name = os.fsencode(path)
    return name if os.path.isabs(name) else os.path.join(os.getcwdb(), name)


def encode_option(value: object) -> bytes:
    return encode(str(int(value) if isinstance(value, bool | np.bool_) else value))


def encode_shapes(shapes: Mapping[str, Shape]) -> tuple[tuple[bytes, Shape], ...]:
    if not isinstance(shapes, Mapping) or any(isinstance(s, str | int) for s in shapes.values()):
        raise TypeError(f"shapes must be like {{'input': (1, 3, 224, 224)}}, not {shapes!r}")
    return tuple(
        (encode(name), tuple(None if isinstance(size, str) else size for size in shape))
        for name, shape in shapes.items()
    )


def encode_states(states: str | Mapping[str, str]) -> bytes:
    if states == "auto":
        return b"auto"
    if not isinstance(states, Mapping):
        raise TypeError(f"states must be 'auto', or like {{'output': 'input'}}, not {states!r}")
    for name in (*states.keys(), *states.values()):
        if not isinstance(name, str) or "," in name or "=" in name:
            raise ValueError(f"states takes names with no comma or equals sign, not {name!r}")
    return encode(",".join(f"{output}={fed}" for output, fed in states.items()))


def encode_limits(limits: Mapping[str, float]) -> tuple[int, ...]:
    for name, value in limits.items():
        if name not in LIMITS:
            raise ValueError(f"there is no limit {name!r}; the limits are {', '.join(LIMITS)}")
        if not value >= 1:
            raise ValueError(f"{name} must be at least 1, not {value}")
    return tuple(int(min(float(limits.get(name, 0)), 2**64 - 1)) for name in LIMITS)


def content_of(source: Any) -> bytes:
    content = source.read() if hasattr(source, "read") else source
    try:
        return content if isinstance(content, bytes) else bytes(memoryview(content))
    except TypeError:
        raise TypeError(
            f"a model loads from a path, bytes or a binary file, not {type(source).__name__}"
        ) from None


def listed(items: AnyPath | Iterable[AnyPath]) -> list[str]:
    return [
        os.fspath(item)
        for item in ([items] if is_path(items) else cast("Iterable[AnyPath]", items))
    ]


def locate(source: AnyPath | bytes | BinaryIO) -> tuple[bytes | None, bytes]:
    """A path, or else the content. A pipe is read now, since saving would need it again."""
    if not is_path(source):
        return None, content_of(source)
    path = encode_path(source)
    pipe = Path(os.fsdecode(path))
    return (None, pipe.read_bytes()) if os.path.exists(path) and pipe.is_fifo() else (path, b"")


def load(
    source: AnyPath | bytes | BinaryIO,
    *,
    backends: str | Sequence[str] | None = None,
    threads: int | None = None,
    options: Mapping[str, str | bool | int | float] | None = None,
    shapes: Mapping[str, Shape] | None = None,
    frame: Frame | Mapping[str, Frame] | None = None,
    precision: Literal["fp32", "fp16", "bf16"] = "fp32",
    states: Literal["auto"] | Mapping[str, str] | None = None,
    state_type: Literal["float16"] | None = None,
    last_token: bool = False,
    exclude: Iterable[str] = (),
    plugins: Iterable[AnyPath] = (),
    extra_outputs: Iterable[str] = (),
    simplify: bool = True,
    signature: str | None = None,
    data_folder: AnyPath | None = None,
    feed_initializers: Iterable[str] = (),
    cache: AnyPath | None = None,
    keep_mapped: bool = False,
    limits: Mapping[str, float] | None = None,
) -> Model:
    """Reads and optimises a model, from a path, a file's bytes or a file opened with "rb".

    Args:
        backends: In order of preference; "cpu,ref" by default.
        threads: For each run on the cpu backend; short for the option "cpu.threads".
        options: For backends, as in {"cpu.fast_math": True}.
        shapes: Replace those of inputs, by name. None, or a name, leaves a size open.
        frame: Makes the first input, or those named, take a camera's frames, as in
            Frame(1280, 720, "bgr"). The model then converts, resizes and scales them.
        precision: Of float layers.
        states: Outputs that a session carries over to inputs, as {"stateN": "state"}; runs then
            take and give only the other ports. "auto" pairs the usual names, as of a cache.
        state_type: "float16" keeps caches in half the memory.
        last_token: Gives a decoder's logits for the last token alone.
        exclude: Operators or layers to keep off a backend, as in "cpu:softmax".
        plugins: Shared libraries with backends, to be named in `backends`.
        extra_outputs: Names of inner tensors, to be returned after the model's own outputs.
        simplify: If false, layers run as the file has them.
        signature: Loads only this one of a TFLite file's signatures. By default the model holds
            them all, and stands for the first.
        data_folder: Of an ONNX model's external data; by default, the file's own.
        feed_initializers: Names of ONNX inputs that have an initialiser, and would be constants.
            These stay inputs, which every run must be given.
        cache: A folder in which backends keep what they prepare, for the next start.
        keep_mapped: Use weights where they lie in the file, which then must not change. A .ulna
            file then starts at once and processes share it, but its weights are not checked.
        limits: On memory, work and time, as in {"max_session_bytes": 2**30}. The names are those
            of the command's --limit, and math.inf lifts one.
    """
    if precision not in PRECISIONS:
        raise ValueError(f"precision must be one of {PRECISIONS}, not {precision!r}")
    if state_type not in (None, "float16"):
        raise ValueError(f"state_type must be 'float16' or None, not {state_type!r}")
    settings = {**({} if threads is None else {"cpu.threads": threads}), **(options or {})}
    path, content = locate(source)
    arguments = {
        "path": path,
        "content": content,
        "signature": None if signature is None else encode(signature),
        "data_folder": None if data_folder is None else encode_path(data_folder),
        "feed_initializers": tuple(map(encode, listed(feed_initializers))),
        "plugins": tuple(map(encode_path, listed(plugins))),
        "extra_outputs": tuple(map(encode, listed(extra_outputs))),
        "exclude": tuple(map(encode, listed(exclude))),
        "backends": None if backends is None else encode(",".join(listed(backends))),
        "cache": None if cache is None else encode_path(cache),
        "options": tuple((encode(name), encode_option(value)) for name, value in settings.items()),
        "shapes": () if shapes is None else encode_shapes(shapes),
        "frames": () if frame is None else encode_frames(frame),
        "limits": encode_limits(limits) if limits else (0,) * len(LIMITS),
        "precision": PRECISIONS.index(precision),
        "states": encode_states(states) if states else None,
        "float16_states": state_type is not None,
        "last_token": last_token,
        "simplify": simplify,
        "keep_mapped": keep_mapped,
    }
    model = Model(Source(arguments))
    issue_warnings(model._handle, stacklevel=2)
    return model
