"""Files are as docs/ulna-files.md specifies: this reader follows that page, and nothing else."""

import io
import struct

import numpy as np
from formats.tflite.writer import Encoding, Graph

import ulna

HEADER = struct.Struct("<8sII12Q")
ROW = struct.Struct("<16s3Q64sQ")
HAS_SIGNATURES = 4
BODIES = {b"then_body", b"else_body", b"condition", b"body"}


class Reader(io.BytesIO):
    """A method for each rule of the grammar. It notes the constants and attributes."""

    def __init__(self, content):
        super().__init__(content)
        self.constants, self.attributes = [], {}

    def int(self):
        bits = shift = 0
        while (byte := self.read(1)[0]) >= 0x80:
            bits, shift = bits | (byte & 0x7F) << shift, shift + 7
        bits |= byte << shift
        return bits >> 1 ^ -(bits & 1)

    def bytes(self):
        content = self.read(self.int())
        assert self.read(1) == b"\0"
        return content

    def list(self, *rules):
        return [[rule() for rule in rules] for _ in range(self.int())]

    def shape(self):
        return [self.int() for _ in range(self.int())]

    def info(self):
        _, shape, _, _, scales = self.int(), self.shape(), self.read(4), self.int(), self.bytes()
        if scales:
            self.bytes(), self.int(), self.int()
        return shape, np.frombuffer(scales, np.float32).tolist()

    def tensor(self):
        self.bytes()
        notes = self.int()
        assert notes < 32
        info = self.info() if notes & 1 else None
        for bit, rule, count in (2, self.shape, 1), (4, self.shape, 1), (8, self.bytes, 8):
            for _ in range(count if notes & bit else 0):
                rule()
        return info

    def operand(self):
        if self.int() == 1:
            self.constants.append((*self.tensor(), self.int()))

    def layer(self):
        self.int(), self.bytes(), self.bytes(), self.list(self.bytes, self.bytes, self.int)
        while name := self.bytes():
            self.attributes[name] = self.network() if name in BODIES else self.bytes()
        self.list(self.operand), self.list(self.tensor)

    def network(self):
        _, states = (self.list(self.int, self.bytes, self.tensor) for _ in range(2))
        self.list(self.layer)
        outputs = self.list(self.int, self.bytes, self.operand)
        for _ in range(2 * len(states)):
            self.operand()
        return [name for _, name, _ in outputs]

    def signature(self):
        name = self.bytes()
        if status := self.int():
            return name, status, self.bytes()
        (size,), start = struct.unpack("<Q", self.read(8)), self.tell()
        outputs = self.network()
        assert self.tell() == start + size
        return name, outputs


WEIGHTS = np.arange(-64, 64, dtype=np.int8).reshape(2, 64)


def two_signatures():
    """A dense layer with a scale for each row and a variable; and a branch."""
    dense = Graph()
    x = dense.input(np.ones((1, 64), np.float32))
    weights = dense.constant(WEIGHTS, Encoding("int8", [0.5, 2.0], [0, 0]))
    y = dense.op("FULLY_CONNECTED", x, weights, None)
    y = dense.op("ADD", y, dense.variable("float32", [1, 2]))
    dense.output(y)
    dense.signature("dense", {"x": x}, {"y": y})

    choice, body = Graph(dense), Graph(dense)
    body.output(body.op("NEG", body.input(np.ones(2, np.float32))))
    flag, x = choice.input(True), choice.input(np.ones(2, np.float32))
    bodies = {"then_subgraph_index": body.index, "else_subgraph_index": body.index}
    z = choice.op("IF", flag, x, out=x, **bodies)
    choice.output(z)
    choice.signature("choice", {"flag": flag, "x": x}, {"z": z})
    return dense.bytes()


def test_a_compiled_file_follows_the_specification(tmp_path):
    ulna.load(two_signatures()).save(tmp_path / "model.ulna")
    file = (tmp_path / "model.ulna").read_bytes()
    magic, version, flags, *fields = HEADER.unpack_from(file)
    size, graph_size, data, table, row_count, note, data_size = fields[:7]
    assert (magic, version, flags) == (b"\x89ULNA\r\n\x1a", 2, 1 | HAS_SIGNATURES)
    assert size == len(file)

    graph = Reader(file[HEADER.size : HEADER.size + graph_size])
    assert [b"tflite.signature", b"choice"] in graph.list(graph.bytes, graph.bytes)
    assert graph.list(graph.signature) == [[(b"dense", [b"y"])], [(b"choice", [b"z"])]]
    assert not graph.read()
    assert graph.attributes[b"transpose_b"] == b"\1"
    [(scales, offset)] = [rest for shape, *rest in graph.constants if shape == [2, 64]]
    assert scales == [0.5, 2.0]
    assert file[data + offset :].startswith(WEIGHTS.tobytes())
    assert (data % 64, offset % 64) == (0, 0)

    assert row_count
    assert note == table + row_count * ROW.size
    assert file[note:].startswith(f"Ulna {ulna.__version__}".encode())
    assert file.index(b"\0", note) == size - 1
    for _, offset, length, *_ in ROW.iter_unpack(file[table:note]):
        assert data + data_size <= offset <= table - length
        assert offset % 64 == 0
