"""Where a model came from, kept so that it can be loaded again elsewhere."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

from ulna import _core


def stamp_of(path: bytes) -> tuple[int, ...] | None:
    try:
        facts = os.stat(path)
    except OSError:
        return None
    return facts.st_ino, facts.st_size, facts.st_mtime_ns


class Source(NamedTuple):
    arguments: dict[str, Any]  # for _core.load
    stamp: tuple[int, ...] | None = None  # of the file, when it was loaded

    def load(self, profile: bool = False) -> _core.ModelHandle:
        return _core.load(**self.arguments, profile=profile)

    def save(self, path: str | os.PathLike[str], portable: bool) -> None:
        if self.stamp and stamp_of(os.fsencode(path)) == self.stamp:
            raise ValueError(f"{path} is the model's own file; save it to another")
        _core.load(**self.detached().arguments, target=os.fsencode(path), portable=portable)

    def detached(self) -> Source:
        """The same model, with the file's bytes in place of its path."""
        path = self.arguments["path"]
        if path is None:
            return self
        file = Path(os.fsdecode(path))
        if stamp_of(path) != self.stamp:
            raise OSError(f"{file} has changed or gone since it was loaded; load it from bytes")
        folder = self.arguments["data_folder"] or os.path.dirname(path)
        changes = {"content": file.read_bytes(), "data_folder": folder, "keep_mapped": False}
        return Source({**self.arguments, **changes, "path": None})
