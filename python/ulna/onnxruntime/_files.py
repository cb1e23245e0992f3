"""Reading a model's file, and writing the one that `optimized_model_filepath` asks for."""

import mmap
import os
from pathlib import Path

from ulna.onnxruntime import _errors
from ulna.onnxruntime._protobuf import Message
from ulna.onnxruntime._weights import data_files


def view_file(path: str | Path) -> memoryview:
    """The file stays mapped while any part of the view lives."""
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size == 0:
                return memoryview(b"")
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except FileNotFoundError:
        raise _errors.NoSuchFile(f"Load model {path} failed. File doesn't exist") from None
    except OSError as error:
        raise _errors.Fail(f"Load model {path} failed. {error.strerror}") from None


def replace_file(target: Path, content: memoryview) -> None:
    draft = target.with_name(f"{target.name}.{os.urandom(4).hex()}")
    try:
        draft.write_bytes(content)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def copy_data_file(source: Path, target: Path) -> None:
    """The caller did not name the target, so no file is replaced."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(target, view_file(source))
    elif not target.samefile(source) and view_file(target) != view_file(source):
        raise FileExistsError(f"{target} holds other weights")


def save_model(content: memoryview, folder: str, target: Path) -> None:
    """Ulna's optimised form is not ONNX, so a program that will load `target` gets the model."""
    if target.suffix.lower() == ".ort":
        raise _errors.NotImplemented(f"Ulna cannot write {target}, in ONNX Runtime's own format")
    try:
        for name in data_files(Message(content)):
            if os.path.isabs(name) or ".." in Path(name).parts:
                raise PermissionError(f"its weights would go to {name}, outside the folder")
            copy_data_file(Path(folder, name), target.parent / name)
        replace_file(target, content)
    except OSError as error:
        raise _errors.Fail(f"the model cannot be saved as {target}: {error}") from None
