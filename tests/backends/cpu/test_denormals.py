"""Denormal numbers reach a logarithm or a divisor, by whatever way, as they do in NumPy."""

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
