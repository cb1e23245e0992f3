"""What a file's metadata says of its ports. docs/metadata.md lists the keys."""

import ast
import contextlib
import json
import zlib
from collections.abc import Mapping
from typing import Any

_LONGEST_FILE = 4 << 20
_LONGEST_LITERAL = 1 << 20  # Python's parser takes a few hundred bytes for each one that it reads
_MOST_CLASSES = 1 << 20


def _embedded_text(metadata: Mapping[str, bytes], name: str) -> str:
    content = metadata.get(f"file.{name}", b"")
    if deflated := metadata.get(f"deflated.{name}"):
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        with contextlib.suppress(zlib.error):
            inflated = inflater.decompress(deflated, _LONGEST_FILE)
            content = inflated if inflater.eof else b""
    return content.decode("utf-8-sig", "backslashreplace")


def _parsed(text: str) -> Any:
    """The value of JSON or of a Python literal, or None."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text) if len(text) <= _LONGEST_LITERAL else None
    return None


def _class_names(metadata: Mapping[str, bytes]) -> tuple[str, ...]:
    """Names as Ultralytics and others write them: a list, or a mapping from indices."""
    names = None
    for key in ("names", "class_names", "classes", "labels", "id2label"):
        if key in metadata and not isinstance(names, dict | list):
            names = _parsed(metadata[key].decode(errors="replace"))
    for file in ("metadata.json", "temp_meta.txt", "meta.txt"):
        text = _embedded_text(metadata, file)
        if text and isinstance(record := _parsed(text), dict):
            names = names or record.get("names")
    if isinstance(names, dict):
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            by_index = {int(index): name for index, name in names.items()}
            count = max(by_index) + 1
            names = [by_index.get(i, "") for i in range(count if count <= _MOST_CLASSES else 0)]
    return tuple(map(str, names)) if isinstance(names, list) else ()


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        return ()


def port_facts(metadata: Mapping[str, bytes], side: str, index: int, name: str) -> dict[str, Any]:
    """The fields of a `Port` that come from metadata. `side` is "input" or "output"."""

    def said(key: str) -> str:
        return metadata.get(f"{side}.{name}.{key}", b"").decode(errors="backslashreplace")

    labels = _class_names(metadata) if (side, index) == ("output", 0) else ()
    if not labels and (label_file := said("labels") or said("value_labels")):
        labels = tuple(_embedded_text(metadata, label_file).splitlines())
    rate = _numbers(said("sample_rate"))
    return {
        "meaning": said("meaning"),
        "labels": labels,
        "mean": _numbers(said("mean")),
        "std": _numbers(said("std")),
        "sample_rate": int(rate[0]) if rate and 1 <= rate[0] < 2**32 else None,
    }
