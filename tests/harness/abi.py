"""The library's structs and functions for ctypes. ULNA_BUILD names the build folder."""

import ctypes
import functools
import os
from ctypes import POINTER, Structure, c_bool, c_char_p, c_float, c_int, c_int32, c_int64
from ctypes import c_size_t as size
from ctypes import c_void_p as handle
from pathlib import Path

BUILD = Path(os.environ.get("ULNA_BUILD", "build")).resolve()


def struct(name, /, **fields):
    return type(name, (Structure,), {"_fields_": list(fields.items())})


Error = struct("Error", status=c_int, message=ctypes.c_char * 2044)
Bytes = struct("Bytes", data=handle, size=size)
Shape = struct("Shape", rank=c_int32, dims=c_int64 * 8)
Option = struct("Option", name=c_char_p, type=c_int, text=c_char_p)
InputShape = struct("InputShape", name=c_char_p, shape=Shape)
Metadata = struct("Metadata", key=c_char_p, value=Bytes)
ReadOptions = struct("ReadOptions", signature=c_char_p, data_folder=c_char_p)
ModelOptions = struct(
    "ModelOptions",
    backends=c_char_p,
    backend_options=POINTER(Option),
    backend_option_count=size,
    input_shapes=POINTER(InputShape),
    input_shape_count=size,
    exclusions=POINTER(c_char_p),
    exclusion_count=size,
    precision=c_int,
    no_simplify=c_bool,
    flags=c_bool * 7,  # the other flags and their padding, which the library reads too
)
Quantization = struct(
    "Quantization",
    scale=c_float,
    zero_point=c_int32,
    count=size,
    scales=handle,
    zero_points=handle,
    axis=c_int32,
    block_size=c_int32,
)
Tensor = struct(
    "Tensor",
    name=c_char_p,
    type=c_int,
    shape=Shape,
    quantization=Quantization,
    data=handle,
    storage=handle * 3,
    typical_shape=Shape,
)
Port = struct("Port", name=c_char_p, id=c_int32, tensor=POINTER(Tensor))
Layer = struct("Layer", op=c_int, name=c_char_p)
Placement = struct("Placement", layer=POINTER(Layer), backend=c_char_p, kernel=c_char_p)
Report = struct("Report", placement_count=size, placements=POINTER(POINTER(Placement)))

# Each function's result, then its parameters.
SIGNATURES = {
    "runtime_create_sized": (c_int, handle, size, handle, handle),
    "runtime_free": (None, handle),
    "network_read_file_sized": (c_int, handle, c_char_p, handle, size, handle, handle),
    "network_read_memory_sized": (c_int, handle, Bytes, handle, size, handle, handle),
    "network_find_tensor": (handle, handle, c_char_p),
    "network_free": (None, handle),
    "add_output": (None, handle, c_int32, c_char_p, handle),
    "optimize_sized": (c_int, handle, handle, size, handle, handle),
    "layer_kind": (c_char_p, handle),
    "model_input": (POINTER(Port), handle, size),
    "model_output": (POINTER(Port), handle, size),
    "model_metadata": (POINTER(Metadata), handle, size),
    "model_report": (POINTER(Report), handle),
    "model_free": (None, handle),
    "session_create": (c_int, handle, handle, handle),
    "session_set_input": (c_int, handle, size, handle, size, handle, handle),
    "session_run": (c_int, handle, handle),
    "session_output": (POINTER(Tensor), handle, size),
    "session_reset": (c_int, handle, handle),
    "session_set_time_limit": (None, handle, ctypes.c_uint64),
    "session_free": (None, handle),
}


@functools.cache
def function(name):
    found = ctypes.CDLL(str(BUILD / "libulna.so"))[f"ulna_{name}"]
    found.restype, *found.argtypes = SIGNATURES[name]
    return found
