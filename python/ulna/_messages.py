"""Text on its way to and from the extension, and a model's warnings."""

import warnings

from ulna import _core


class PerformanceWarning(RuntimeWarning):
    """A model will be slow: `ref` gets a real share of it, or the first backend gets none."""


def printable(message: str) -> str:
    """With further lines indented, and nothing that a terminal would act on."""
    characters = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in message)
    return "".join(characters).replace("\n", "\n  ")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def issue_warnings(model: "_core.ModelHandle", stacklevel: int, prefix: str = "") -> None:
    for message, is_slow_path in _core.warnings(model):
        category = PerformanceWarning if is_slow_path else RuntimeWarning
        warnings.warn(printable(prefix + message), category, stacklevel=stacklevel + 1)
