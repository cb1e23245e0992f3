"""Enough of protobuf's wire format to read what a model declares, and to replace its weights."""

from collections.abc import Iterator, Mapping, Sequence

from ulna.onnxruntime._errors import InvalidProtobuf

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5
DAMAGED = "Protobuf parsing failed: this is not an ONNX model, or it is damaged or cut off"


def read_varint(data: memoryview, at: int) -> tuple[int, int]:
    """Its value, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        if at >= len(data):
            break
        byte = data[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
    raise InvalidProtobuf(DAMAGED)


def read_fields(data: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    """Numbers and values. Fields of a fixed width are skipped, as none is needed here."""
    at, end = 0, len(data)
    while at < end:
        # A graph has thousands of fields, and nearly all their tags and sizes take one byte.
        tag, at = (data[at], at + 1) if data[at] < 128 else read_varint(data, at)
        if tag & 7 in (VARINT, BYTES):
            value, at = (data[at], at + 1) if at < end and data[at] < 128 else read_varint(data, at)
            if tag & 7 == VARINT:
                yield tag >> 3, value - (value >> 63 << 64)
            else:
                yield tag >> 3, data[at : at + value]
                at += value
        elif tag & 7 in (FIXED64, FIXED32):
            at += 8 if tag & 7 == FIXED64 else 4
        else:
            raise InvalidProtobuf(DAMAGED)
    if at > end:
        raise InvalidProtobuf(DAMAGED)


class Message:
    """The fields of a message. One that comes in several parts is merged."""

    def __init__(self, *parts: memoryview) -> None:
        self.fields: dict[int, list[int | memoryview]] = {}
        for part in parts:
            for number, value in read_fields(part):
                self.fields.setdefault(number, []).append(value)

    def __contains__(self, number: int) -> bool:
        return number in self.fields

    def blobs(self, number: int) -> list[memoryview]:
        return [value for value in self.fields.get(number, ()) if not isinstance(value, int)]

    def child(self, number: int) -> "Message":
        return Message(*self.blobs(number))

    def children(self, number: int) -> list["Message"]:
        return [Message(blob) for blob in self.blobs(number)]

    def texts(self, number: int) -> list[str]:
        return [str(blob, "utf-8", "surrogateescape") for blob in self.blobs(number)]

    def text(self, number: int) -> str:
        return (self.texts(number) or [""])[-1]

    def integers(self, number: int) -> list[int]:
        """Packed or not."""
        values = []
        for field in self.fields.get(number, ()):
            if isinstance(field, int):
                values.append(field)
                continue
            at = 0
            while at < len(field):
                value, at = read_varint(field, at)
                values.append(value - (value >> 63 << 64))
        return values

    def integer(self, number: int, default: int = 0) -> int:
        return (self.integers(number) or [default])[-1]


def write_varint(value: int) -> bytes:
    value %= 2**64
    groups = [value >> shift & 127 for shift in range(0, value.bit_length() or 1, 7)]
    return bytes([group | 128 for group in groups[:-1]] + groups[-1:])


def write_fields(fields: Mapping[int, Sequence[int | memoryview]]) -> memoryview:
    pieces: list[bytes | memoryview] = []
    for number, values in fields.items():
        for value in values:
            if isinstance(value, int):
                pieces += write_varint(number << 3 | VARINT), write_varint(value)
            else:
                pieces += write_varint(number << 3 | BYTES), write_varint(len(value)), value
    return memoryview(b"".join(pieces))
