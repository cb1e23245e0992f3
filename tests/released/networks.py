"""Small ONNX models, and the ways in which the first release saved them in version1.tar.xz.

Run with that release's Python package, this writes the archive. The files in it stand for what
users have stored, so neither they nor these models may change.

    python networks.py version1.tar.xz npu.so
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from onnx import numpy_helper, parser

import ulna


def wave(*shape, dtype=np.float32, size=0.5):
    """Unlike a random generator's, these numbers cannot change with NumPy."""
    values = np.arange(np.prod(shape, dtype=int)) * 37 % 101 / 50 - 1
    return (size * values).astype(dtype).reshape(shape)


def model(text, **constants):
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1, "example": 1]> g '
    parsed = parser.parse_model(header + text)
    arrays = (numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    parsed.graph.initializer.extend(arrays)
    return parsed.SerializeToString()


PICTURES = model(
    """(float[N,32,12,12] x) => (float[] y) {
    a = Conv<pads=[1,1,1,1]>(x, w, b)  n = BatchNormalization(a, b, b, b, variance)  r = Relu(n)
    d = Conv<group=32, pads=[1,1,1,1]>(r, depthwise)  h = HardSwish(d)  s = Add(h, x)
    p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(s)  u = ConvTranspose<strides=[2,2]>(p, up)
    big = Resize<mode="linear">(u, , scales)  pooled = GlobalAveragePool(big)
    flat = Flatten(pooled)  y = Gemm<transB=1>(flat, dense) }""",
    w=wave(32, 32, 3, 3, size=0.1),
    b=wave(32),
    variance=wave(32) + 1,
    depthwise=wave(32, 1, 3, 3),
    up=wave(32, 8, 2, 2),
    scales=np.float32([1, 1, 2, 2]),
    dense=wave(5, 8),
)
INTEGERS = model(
    """(uint8[1,8,6,6] x) => (uint8[] y) {
    real = DequantizeLinear(x, scale, zero)  weights = DequantizeLinear(w, weight_scale)
    a = Conv<pads=[1,1,1,1]>(real, weights)  q = QuantizeLinear(a, scale, zero)
    again = DequantizeLinear(q, scale, zero)  each = DequantizeLinear<axis=0>(v, scales)
    b = Conv(again, each)  y = QuantizeLinear(b, scale, zero) }""",
    scale=np.float32(0.05),
    zero=np.uint8(128),
    weight_scale=np.float32(0.001),
    scales=wave(4, size=0.0005) + np.float32(0.001),
    w=wave(8, 8, 3, 3, dtype=np.int8, size=120),
    v=wave(4, 8, 1, 1, dtype=np.int8, size=120),
)
ATTENTION = model(
    """(float[1,T,32] x) => (float[] y) {
    n = LayerNormalization(x, gain, bias)  p = MatMul(n, w)  heads = Reshape(p, split)
    q = Transpose<perm=[0,2,1,3]>(heads)  k = Transpose<perm=[0,2,3,1]>(heads)
    scores = MatMul(q, k)  scaled = Mul(scores, scale)  weights = Softmax(scaled)
    mixed = MatMul(weights, q)  back = Transpose<perm=[0,2,1,3]>(mixed)  row = Reshape(back, join)
    g = Gelu(row)
    y = com.microsoft.MatMulNBits<K=32, N=8, bits=4, block_size=32>(g, nibbles, scales) }""",
    gain=wave(32) + 1,
    bias=wave(32),
    w=wave(32, 32, size=0.2),
    split=np.int64([1, -1, 2, 16]),
    join=np.int64([1, -1, 32]),
    scale=np.float32(0.25),
    nibbles=wave(8, 1, 16, dtype=np.int8, size=127).view(np.uint8),
    scales=wave(8, size=0.05) + np.float32(0.1),
)
HALVES = model(
    "(float16[2,32] x) => (float16[] y) { a = MatMul(x, w)  b = Tanh(a)  y = Add(b, x) }",
    w=wave(32, 32, dtype=np.float16),
)
SEQUENCES = model(
    """(float[5,1,8] x) => (float[] y) {
    all, last = LSTM<hidden_size=8>(x, w, r)
    y = Loop(turns, yes, last) <body = step (int64 i, bool c, float[1,1,8] a)
        => (bool d, float[1,1,8] e) {
        d = Identity(c)  first = Equal(i, zero)
        e = If(first) <then_branch = t () => (float[1,1,8] n) { n = Neg(a) },
                       else_branch = f () => (float[1,1,8] m) { m = MatMul(a, v) }> }> }""",
    w=wave(1, 32, 8),
    r=wave(1, 32, 8, size=0.3),
    v=wave(8, 8),
    turns=np.int64(3),
    zero=np.int64(0),
    yes=True,
)

# Each with its input, and how far from ONNX Runtime an output may be.
NETWORKS = {
    "pictures": (PICTURES, wave(1, 32, 12, 12), 1e-4),
    "integers": (INTEGERS, wave(1, 8, 6, 6, dtype=np.int8, size=127).view(np.uint8), 1),
    "attention": (ATTENTION, wave(1, 7, 32), 1e-4),
    "halves": (HALVES, wave(2, 32, dtype=np.float16), 4e-3),
    "sequences": (SEQUENCES, wave(5, 1, 8), 1e-4),
}

# The options of ulna.load. "portable" is saved as such, and "shaped" for its input's shape.
WAYS = {
    "default": {},
    "portable": {},
    "shaped": {},
    "unsimplified": {"simplify": False},
    "fp16": {"precision": "fp16"},
    "bf16": {"precision": "bf16"},
    "fast_math": {"options": {"cpu.fast_math": True}},
    "plain_c": {"options": {"cpu.isa": "portable"}},
    "ref": {"backends": "ref"},
    "opencl": {"backends": "opencl,cpu,ref"},
    "npu": {"backends": "npu,cpu,ref"},
}


def without_owner(member):
    member.uname = member.gname = ""
    member.uid = member.gid = member.mtime = 0
    return member


def main(archive_path, plugin):
    with tarfile.open(archive_path, "w:xz") as archive, tempfile.TemporaryDirectory() as folder:
        for name, (source, x, _) in NETWORKS.items():
            for way, options in WAYS.items():
                path = Path(folder) / f"{name}.{way}.ulna"
                shapes = {"x": x.shape} if way == "shaped" else None
                loaded = ulna.load(source, plugins=[plugin], shapes=shapes, **options)
                loaded.save(path, portable=way == "portable")
                archive.add(path, path.name, filter=without_owner)


if __name__ == "__main__":
    main(*sys.argv[1:])
