"""Writes TFLite metadata with the FlatBuffers library, by the field numbers of its schema."""

import io
import zipfile

import flatbuffers
import numpy as np

IMAGE, BOXES, AUDIO = 2, 3, 4
AXIS_LABELS, VALUE_LABELS, CALIBRATION = 2, 3, 4


def _write(builder, value):
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, bytes):
        return builder.CreateByteVector(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_write(builder, each) for each in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    scalars = {
        np.uint8: builder.PrependUint8Slot,
        int: builder.PrependInt32Slot,
        float: builder.PrependFloat32Slot,
    }
    children = {i: _write(builder, each) for i, each in value.items() if type(each) not in scalars}
    builder.StartObject(max(value, default=-1) + 1)
    for i, each in value.items():
        if i in children:
            builder.PrependUOffsetTRelativeSlot(i, children[i], 0)
        else:
            scalars[type(each)](i, each, 0)
    return builder.EndObject()


def flat(root, identifier=b"M001"):
    """A FlatBuffer whose tables are given as dicts by field number."""
    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, root), identifier)
    return bytes(builder.Output())


def union(member, table):
    return {0: np.uint8(member), 1: table}


def normalization(mean, std):
    return union(1, {0: np.array(mean, np.float32), 1: np.array(std, np.float32)})


def port(name, content=None, units=(), files=()):
    """`files` are pairs of a name and a type."""
    listed = [{0: file, 2: np.uint8(kind)} for file, kind in files]
    return {0: name, 3: content or {}, 4: list(units), 6: listed}


def described(inputs, outputs, custom=None):
    customs = [{0: name, 1: data} for name, data in (custom or {}).items()]
    return flat({0: "A model", 3: [{2: inputs, 3: outputs, 9: customs}], 5: "MIT"})


def with_files(model, files, method=zipfile.ZIP_STORED):
    """The model's bytes with a zip archive appended, as TFLite's and Ultralytics' tools do it."""
    stream = io.BytesIO(model)
    with zipfile.ZipFile(stream, "a", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()
