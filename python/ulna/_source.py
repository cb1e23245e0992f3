"""Where a model came from, kept so that the very same model can be saved or loaded again."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ulna import _core


class Stamp(NamedTuple):
    """What tells one state of a file from another."""

    device: int
    inode: int
    size: int
    changed: int  # in nanoseconds; unlike the time of modification, no copy can set it back


def stamp_of(path: bytes) -> Stamp | None:
    try:
        facts = os.stat(path)
    except OSError:
        return None
    return Stamp(facts.st_dev, facts.st_ino, facts.st_size, facts.st_ctime_ns)


def digest_of(path: bytes) -> bytes:
    import hashlib  # which loads OpenSSL, and would slow every program's start

    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(1 << 20):
            digest.update(piece)
    return digest.digest()


class Source:
    """A model's arguments and files."""

    def __init__(self, arguments: dict[str, Any], digests: dict[bytes, bytes] | None = None):
        self._arguments = arguments  # for _core.load
        self._digests = digests or {}  # of external data, once a pickle has needed them
        self._stamps: dict[bytes, Stamp | None] = {}  # of every file, as it was loaded
        self._data_files: list[bytes] = []

    def detached(self) -> Source:
        """The same model, with its file's bytes and the digests of its external data."""
        arguments, path = self._arguments, self._arguments["path"]
        with self._unchanged_files():
            digests = self._digests or {name: digest_of(name) for name in self._data_files}
            if path is not None:
                with open(path, "rb") as file:
                    arguments = {**arguments, "path": None, "content": file.read()}
                arguments.update(origin=path, keep_mapped=False)
        self._digests = digests
        return Source(arguments, digests)

    def load(self) -> _core.ModelHandle:
        """Loads the model for the first time in this process."""
        path = self._arguments["path"]
        self._stamps = {} if path is None else {path: stamp_of(path)}
        start = time.time_ns()
        model = _core.load(**self._arguments)
        self._data_files = _core.data_files(model)
        for name in self._data_files:
            stamp = stamp_of(name)
            changed_meanwhile = stamp and start < stamp.changed <= time.time_ns()
            self._stamps[name] = None if changed_meanwhile else stamp
        for name, digest in self._digests.items():
            if digest_of(name) != digest or stamp_of(name) != self._stamps.get(name):
                raise OSError(f"{os.fsdecode(name)} has changed since the model was pickled")
        return model

    def load_for_profiling(self) -> _core.ModelHandle:
        with self._unchanged_files():
            return _core.load(**self._arguments, profile=True)

    def save(self, path: str | os.PathLike[str], portable: bool) -> None:
        target = os.fsencode(path)
        with self._unchanged_files():
            if stamp_of(target) in self._stamps.values():
                raise ValueError(f"{path} is the model's own file; save it to another")
            _core.load(**self._arguments, target=target, portable=portable)

    @contextmanager
    def _unchanged_files(self) -> Iterator[None]:
        self._check_stamps()
        yield
        self._check_stamps()

    def _check_stamps(self) -> None:
        for path, stamp in self._stamps.items():
            if stamp is None or stamp_of(path) != stamp:
                name = os.fsdecode(path)
                raise OSError(f"{name} has changed or gone since the model was loaded from it")
