"""From a 1280 x 720 frame to a 300 x 300 input, in Ulna and in OpenCV, on one thread.

Both write into arrays that exist already. OpenCV has several ways to do each job: the quickest
counts, and its result is compared with Ulna's in steps of a pixel. "Planes first" is a short cut
for NV12 that resizes Y and UV before it converts them, and so keeps a quarter of the colours.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

WIDTH, HEIGHT, SIDE = 1280, 720, 300
MEAN = STD = 127.5
ROUNDS, RUNS = 30, 8

Array = NDArray[Any]
Call = Callable[[], Array]


def passing_model(target: str) -> bytes:
    """A model that only hands on its input, so that its run is all preprocessing."""
    kind = TensorProto.INT8 if target == "int8" else TensorProto.FLOAT
    shape = [1, 3, SIDE, SIDE] if target == "float, planar" else [1, SIDE, SIDE, 3]
    x, y = (helper.make_tensor_value_info(name, kind, shape) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "pass", [x], [y])
    return bytes(helper.make_model(graph).SerializeToString())


def make_frames(picture: Path | None) -> dict[str, Array]:
    if picture:
        rgb = cv2.resize(cv2.imread(str(picture))[..., ::-1], (WIDTH, HEIGHT))
        planes = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420)
        chroma = planes[HEIGHT:].reshape(2, -1).T.reshape(-1, WIDTH)
        return {"rgb": rgb, "nv12": np.concatenate([planes[:HEIGHT], chroma])}
    random = np.random.default_rng(0)
    shapes = {"rgb": (HEIGHT, WIDTH, 3), "nv12": (HEIGHT * 3 // 2, WIDTH)}
    return {name: random.integers(0, 256, shape, np.uint8) for name, shape in shapes.items()}


def opencv_resizes(frame: Array) -> dict[str, Call]:
    size = (SIDE, SIDE)
    whole, small = np.empty((HEIGHT, WIDTH, 3), np.uint8), np.empty((*size, 3), np.uint8)
    if frame.ndim == 3:
        return {"OpenCV": lambda: cv2.resize(frame, size, small)}
    y, uv = np.empty(size, np.uint8), np.empty((SIDE // 2, SIDE // 2, 2), np.uint8)
    luma, chroma = frame[:HEIGHT], frame[HEIGHT:].reshape(HEIGHT // 2, WIDTH // 2, 2)
    code = cv2.COLOR_YUV2RGB_NV12
    return {
        "OpenCV": lambda: cv2.resize(cv2.cvtColor(frame, code, whole), size, small),
        "planes first": lambda: cv2.cvtColorTwoPlane(
            cv2.resize(luma, size, y), cv2.resize(chroma, uv.shape[:2], uv), code, small
        ),
    }


def opencv_scalings(target: str) -> list[Callable[[Array], Array]]:
    signed = np.empty((SIDE, SIDE, 3), np.uint8)
    floats = np.empty((SIDE, SIDE, 3), np.float32)
    planes = np.empty((3, SIDE, SIDE), np.uint8)
    table = (np.arange(256, dtype=np.float32) - MEAN) / STD

    def weigh(x: Array) -> Any:
        rows = x.reshape(3 * SIDE, SIDE)
        return cv2.addWeighted(
            rows, 1 / STD, rows, 0, -MEAN / STD, floats.reshape(rows.shape), cv2.CV_32F
        )

    def split(x: Array) -> Array:
        cv2.split(x, list(planes))
        return planes

    if target == "int8":
        return [lambda x: np.bitwise_xor(x, 128, out=signed).view(np.int8)]
    if target == "float":
        return [weigh, lambda x: cv2.LUT(x, table, floats)]
    return [lambda x: weigh(split(x)), lambda x: cv2.dnn.blobFromImage(x, 1 / STD, mean=[MEAN] * 3)]


def least_times(calls: list[Call]) -> list[float]:
    """In microseconds of this thread's time. The calls take turns."""
    least = [math.inf] * len(calls)
    for _ in range(ROUNDS):
        for index, call in enumerate(calls):
            for _ in range(RUNS):
                start = time.thread_time_ns()
                call()
                least[index] = min(least[index], (time.thread_time_ns() - start) / 1e3)
    return least


def compare(ulna: Any, name: str, frame: Array, target: str) -> None:
    scaling = {} if target == "int8" else {"mean": MEAN, "std": STD}
    model = ulna.load(
        passing_model(target), threads=1, frame=ulna.Frame(WIDTH, HEIGHT, name, **scaling)
    )
    out = {"y": model.run(frame)[0]}
    peers: list[tuple[str, Call]] = [
        (peer, lambda resize=resize, scale=scale: scale(resize()))  # type: ignore[misc]
        for peer, resize in opencv_resizes(frame).items()
        for scale in opencv_scalings(target)
    ]
    own, *times = least_times([lambda: model.run(frame, out=out), *(call for _, call in peers)])
    line = f"{name:4} to {target:13}  Ulna {own:4.0f} us"
    for peer in dict(peers):
        best, index = min((t, i) for i, t in enumerate(times) if peers[i][0] == peer)
        difference = peers[index][1]().ravel().astype(np.float32) - out["y"].ravel()
        steps = np.abs(difference).max() * (STD if scaling else 1)
        line += f"   {peer} {best:4.0f} us, ratio {best / own:.2f}, within {steps:.1f} steps"
    print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--picture", type=Path, help="to make the frames from; by default, noise")
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.build / "python"))
    import ulna

    cv2.setNumThreads(1)
    print(f"OpenCV {cv2.__version__}")
    for name, frame in make_frames(arguments.picture).items():
        for target in ("int8", "float", "float, planar"):
            compare(ulna, name, frame, target)


if __name__ == "__main__":
    main()
