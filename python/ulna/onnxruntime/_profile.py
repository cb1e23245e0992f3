"""A trace of a session's loading and runs, in the format of ONNX Runtime and Chrome."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start = time.time_ns()
        stamp = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.start // 1000 % 10**6:06}"
        self._path = f"{prefix}_{stamp}.json"
        self._events: list[dict[str, object]] = []

    def add(self, name: str, start: int) -> None:
        """An event that ends now. The file has microseconds."""
        times = {"ts": (start - self.start) // 1000, "dur": (time.time_ns() - start) // 1000}
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        self._events.append({"cat": "Session", "name": name, "ph": "X", **times, **place})

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.time_ns()
        yield
        self.add(name, start)

    def write(self) -> str:
        import json  # which would slow every program's start

        with open(self._path, "w") as file:
            json.dump(self._events, file)
        return self._path
