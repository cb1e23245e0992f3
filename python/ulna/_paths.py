"""Where the package keeps the libraries that other engines load."""

from pathlib import Path


def adapter_path(name: str) -> str:
    return str(Path(__file__).absolute().with_name(f"libulna_{name}.so"))


def delegate_path() -> str:
    """The LiteRT and TensorFlow Lite delegate: `load_delegate(ulna.delegate_path())`."""
    return adapter_path("delegate")


def provider_path() -> str:
    """The ONNX Runtime plug-in, for `register_execution_provider_library()`."""
    return adapter_path("provider")
