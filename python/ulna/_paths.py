"""Where the package keeps the libraries that other engines load."""

import sys
from pathlib import Path

FILE_NAMES = {"darwin": "libulna_{}.dylib", "win32": "libulna_{}.dll"}


def adapter_path(name: str) -> str:
    file = FILE_NAMES.get(sys.platform, "libulna_{}.so").format(name)
    return str(Path(__file__).absolute().with_name(file))


def delegate_path() -> str:
    """The LiteRT and TensorFlow Lite delegate: `load_delegate(ulna.delegate_path())`."""
    return adapter_path("delegate")


def provider_path() -> str:
    """The ONNX Runtime plug-in, for `register_execution_provider_library()`."""
    return adapter_path("provider")
