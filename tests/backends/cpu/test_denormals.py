"""Denormal numbers reach a logarithm, a root or a division, by whatever way, as in NumPy."""

import numpy as np
import pytest
from onnx import parser

from harness import engine

ROWS, TINY = 512, 1e-38
# Each makes `a`, whose last column is denormal, from `x`, which is all that value.
SOURCES = {
    "guard": (0, "a = Add(x, tiny)", TINY),
    "bias": (0, "m = MatMul(x, eye) a = Add(m, tiny)", TINY),
    "product": (1e-20, "m = Mul(x, x) n = MatMul(m, eye) a = Relu(n)", 1e-40),
    "sum": (1e-20, "a = ReduceSumSquare(x, last)", 4e-40),
    "exp": (-90, "a = Exp(x)", np.exp(-90.0)),
    "sigmoid": (-90, "m = MatMul(x, eye) a = Sigmoid(m)", np.exp(-90.0)),
    "softmax": (-90, "m = Mul(x, step) a = Softmax(m)", np.exp(-90.0)),
    "branch": (
        1e-20,
        """s = ReduceSum<keepdims=0>(x) c = Less(s, one) a = If(c) <
            then_branch = t() => (float[] u) { u = Mul(x, x) },
            else_branch = e() => (float[] v) { v = Abs(x) }>""",
        1e-40,
    ),
}
POLES = {
    "y = Log(a)": np.log,
    "y = Div(tiny, a)": lambda a: TINY / a,
    "r = Sqrt(a) y = Reciprocal(r)": lambda a: a**-0.5,
    "y = Pow(a, power)": lambda a: a**-0.25,
}


@pytest.mark.parametrize("pole", POLES)
@pytest.mark.parametrize("source", SOURCES)
def test_a_finite_result_stays_finite(source, pole):
    value, nodes, denormal = SOURCES[source]
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g (float[{ROWS},4] x) => (float[] y)
        <float one = {{1}}, float power = {{-0.25}}, int64[1] last = {{1}},
         float[4] step = {{0, 1, 1, 1}}, float[4,4] eye = {{1,0,0,0, 0,1,0,0, 0,0,1,0, 0,0,0,1}}>
        {{ {nodes} {pole} }}""")
    model.graph.initializer.add(name="tiny", data_type=1, float_data=[TINY])
    loaded = engine.Model(model.SerializeToString(), backends="cpu,ref", threads=2)
    (y,) = loaded.run([np.full((ROWS, 4), value, np.float32)])
    np.testing.assert_allclose(y[:, -1], POLES[pole](denormal), rtol=1e-3)


# Each has a denormal number on its way from `x`, and gives that function of `x`'s one value.
MAGNIFIED = {
    "y = LpNormalization(x)": lambda x: 0.5,
    "s = Mul(x, x) y = LpNormalization<p=1>(s)": lambda x: 0.25,
    "y = RMSNormalization<epsilon=0.0>(x, ones)": lambda x: 1,
    "s = Mul(x, signs) n = LayerNormalization<epsilon=0.0>(s, ones) y = Abs(n)": lambda x: 1,
    "s = Mul(x, signs) n = InstanceNormalization<epsilon=0.0>(s, ones, zeros) y = Abs(n)": (
        lambda x: 1
    ),
    "y = LRN<size=1, alpha=1.0, beta=0.5, bias=0.0>(x)": lambda x: 1,
    "y = ReduceL2(x, last)": lambda x: 2 * x,
    "y = LpPool<kernel_shape=[2,2]>(x)": lambda x: 2 * x,
    "y = GlobalLpPool(x)": lambda x: 4 * x,
    "s = Mul(x, x) p = AveragePool<kernel_shape=[2,2]>(s) y = Sqrt(p)": lambda x: x,
    "s = Pow(x, two) t = Add(s, s) y = Pow(t, half)": lambda x: 2**0.5 * x,
    "a = Abs(x) s = MatMul(x, a) y = Sqrt(s)": lambda x: 2 * x,
    "s = Mul(x, x) y = Div(s, x)": lambda x: x,
    "a = Abs(x) p = Mul(x, a) s = ReduceSum(p, last) n = ReduceL2(x, last) y = Div(s, n)": (
        lambda x: 2 * x
    ),
}


@pytest.mark.parametrize("nodes", MAGNIFIED)
def test_a_denormal_square_or_product_is_not_lost(nodes):
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 23]>
        g (float[{ROWS},4,4,4] x) => (float[] y)
        <float two = {{2}}, float half = {{0.5}}, int64[1] last = {{3}},
         float[4] ones = {{1, 1, 1, 1}}, float[4] zeros = {{0, 0, 0, 0}},
         float[4] signs = {{1, -1, 1, -1}}>
        {{ {nodes} }}""")
    loaded = engine.Model(model.SerializeToString(), backends="cpu,ref", threads=2)
    (y,) = loaded.run([np.full((ROWS, 4, 4, 4), 1e-20, np.float32)])
    np.testing.assert_allclose(y, MAGNIFIED[nodes](1e-20), rtol=1e-4)
