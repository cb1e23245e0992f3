"""Inputs that take a camera's frames: their options, their arrays, and the way back for boxes."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ulna._arrays import Array, as_array
from ulna._messages import encode

# In the order of ulna_pixel_format and ulna_fit.
PixelFormat = Literal["rgb", "bgr", "rgba", "bgra", "grey", "nv12", "nv21", "yuyv", "uyvy"]
Fit = Literal["stretch", "crop", "letterbox"]
PIXEL_BYTES = dict(zip(get_args(PixelFormat), (3, 3, 4, 4, 1, 1, 1, 2, 2), strict=True))
TWO_PLANES = ("nv12", "nv21")
ANY_STRIDE = -1


@dataclass(frozen=True)
class Frame:
    """The frames that an input is to take, for `ulna.load`.

    Attributes:
        fit: What happens to a frame whose proportions are not the input's.
        mean, std: A pixel of 0 to 255 becomes (pixel - mean) / std; one number, or one for each of
            the model's channels. With neither, the model's metadata decides, or else an 8-bit
            input stores the pixels as they are.
        bgr_input: The model wants blue first.
        fill: The grey of a letterbox's bars.
        bt709, full_range: Of YUV, which is otherwise BT.601 with white at 235.
        stride: Bytes from one row to the next. By default, each array's own.
        chroma_offset: In bytes, of NV12's second plane, if it does not follow the first.
        input_size: The width and height of an input that leaves them open.
    """

    width: int
    height: int
    format: PixelFormat = "rgb"
    _: KW_ONLY
    fit: Fit = "stretch"
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    bgr_input: bool = False
    fill: int = 0
    bt709: bool = False
    full_range: bool = False
    stride: int | None = None
    chroma_offset: int = 0
    input_size: tuple[int, int] | None = None


def position_in(choices: Any, value: str, role: str) -> int:
    if value not in get_args(choices):
        raise ValueError(f"a frame's {role} must be one of {get_args(choices)}, not {value!r}")
    return get_args(choices).index(value)


def for_channels(values: float | Sequence[float], role: str) -> tuple[float, ...]:
    numbers = np.asarray(values, np.float64).ravel().tolist()
    if len(numbers) not in (1, 3) or (role == "std" and 0 in numbers):
        raise ValueError(f"a frame's {role} needs one number or three, and no std is 0: {values!r}")
    return tuple(numbers * (3 // len(numbers)))


def encode_frame(name: str | None, frame: Frame) -> tuple[Any, ...]:
    if not isinstance(frame, Frame):
        raise TypeError(f"frame takes a ulna.Frame, or a dict of them by input, not {frame!r}")
    # An odd width leaves NV12's planes with rows of two lengths, which no array's stride can give.
    is_irregular = frame.chroma_offset or (frame.format in TWO_PLANES and frame.width % 2)
    is_scaled = frame.mean is not None or frame.std is not None
    return (
        None if name is None else encode(name),
        frame.width,
        frame.height,
        position_in(PixelFormat, frame.format, "format"),
        position_in(Fit, frame.fit, "fit"),
        (0 if is_irregular else ANY_STRIDE) if frame.stride is None else frame.stride,
        frame.chroma_offset,
        frame.bt709,
        frame.full_range,
        frame.bgr_input,
        frame.fill,
        for_channels(0 if frame.mean is None else frame.mean, "mean"),
        for_channels(1 if frame.std is None else frame.std, "std") if is_scaled else (0, 0, 0),
        frame.input_size or (0, 0),
    )


def encode_frames(frames: Frame | Mapping[str, Frame]) -> tuple[tuple[Any, ...], ...]:
    if isinstance(frames, Mapping):
        return tuple(encode_frame(name, frame) for name, frame in frames.items())
    return (encode_frame(None, frames),)


def with_padding(rows: Array, stride: int) -> Array | None:
    """The same memory with the gaps between the rows, if the array that owns it has all of them."""
    owner = rows
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if rows.strides[0] == stride and rows[0].flags.c_contiguous and owner.flags.c_contiguous:
        with contextlib.suppress(TypeError, ValueError):
            return np.ndarray(
                (len(rows), stride), np.uint8, owner, rows.ctypes.data - owner.ctypes.data
            )
    return None


class FrameInput:
    """An input that takes frames, from its ulna_frame_info. Pairs are across, then down."""

    def __init__(self, name: str, shape: tuple[Any, ...], info: Sequence[Any]) -> None:
        self._name, self._shape = name, shape
        self._format, self._size, self._input_size, self._origin, self._scale = info
        width, size = self._size[0], PIXEL_BYTES[self._format]
        width += width % 2 if size == 2 or self._format in TWO_PLANES else 0
        self._pixels = (shape[0], width, size)  # as OpenCV has them
        self._rows = (shape[0], width * size)
        self._dense = tuple(width * size if length is None else length for length in shape)
        self._count = math.prod(self._dense)

    def conform(self, value: Any) -> Array:
        """The array that the input takes; a copy only if no view of `value` will do."""
        array = value if type(value) is np.ndarray else as_array(value)
        if array.dtype != np.uint8:
            raise TypeError(f"{self._name!r} takes frames of uint8, not this {array.dtype} array")
        has_any_stride = self._shape[-1] is None
        if array.ndim == 1 and not has_any_stride:
            array = array[: self._count]  # a driver's buffer may be larger
        elif array.ndim == 4 and len(array) == 1:
            array = array[0]
        is_whole = array.shape in (self._shape, (self._count,))
        if not is_whole and (
            len(self._shape) == 1 or array.shape not in (self._pixels, self._rows)
        ):
            raise ValueError(self._refusal(array))
        if array.size == self._count and (
            is_whole or array.flags.c_contiguous or not has_any_stride
        ):
            return array.reshape(self._dense)
        least = self._dense[1]
        rows = with_padding(array, max(array.strides[0], least) if has_any_stride else least)
        if rows is None:
            rows = np.empty(self._dense, np.uint8)
            rows[:, : self._rows[1]].reshape(array.shape)[...] = array
        return rows

    def _refusal(self, array: Array) -> str:
        shape = self._pixels if self._pixels[2] > 1 else self._rows
        wanted = f"{self._count} bytes" if len(self._shape) == 1 else f"shape {shape}"
        return (
            f"{self._name!r} takes {self._size[0]}x{self._size[1]} {self._format} frames of "
            f"{wanted}, not an array of shape {array.shape}"
        )

    def to_frame(self, points: ArrayLike, pixels: bool) -> Array:
        array = np.array(points, np.float32, order="C")
        if not array.ndim or array.shape[-1] % 2:
            raise ValueError(f"the last axis must have pairs of x and y, not shape {array.shape}")
        pairs = array.reshape(-1, 2)
        scale = np.multiply(self._scale, 1 if pixels else self._input_size)
        pairs[...] = np.clip(pairs * scale + self._origin, 0, self._size)
        return array
