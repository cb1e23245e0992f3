"""How far a right engine may be from ONNX Runtime on one graph.

Mostly that is a fixed share of each output's largest value. But rounding decides a tie in
QuantizeLinear, and a norm of nearly equal values magnifies it. So where the fixed share is not
enough, ONNX Runtime runs a copy of the graph with noise of the size of rounding after each node,
and the outputs may stray a few times as far as that moves them. Ulna has no say in it.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from optimize.random_onnx.graph import unoptimized

SHARE = {np.float32: 1e-4, np.float16: 4e-3}
NOISE = {np.float32: 1e-6, np.float16: 1e-3}
NOISY_RUNS, MARGIN = 24, 3

# Their error follows the largest of their results, rather than each one.
SUMS = {"Conv", "ConvTranspose", "MatMul", "Gemm", "AveragePool", "GlobalAveragePool", "Resize"}
SUMS |= {"Col2Im", "ReduceMean", "ReduceSum", "BatchNormalization", "LayerNormalization"}
# ONNX Runtime's are off by a share of 1, even near 0.
CURVES = {"Sigmoid", "Tanh", "Erf", "Elu", "HardSigmoid", "HardSwish"}
ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Reciprocal", "Softmax", "LogSoftmax"}
ARITHMETIC |= {"ReduceL2", "LeakyRelu", "PRelu", "DequantizeLinear"}


def largest(array):
    return float(np.abs(array[np.isfinite(array)].astype(float)).max(initial=0))


def shaken(name, clean, dtype, relative, absolute):
    """Nodes for name = clean * (1 +- relative) +- absolute, short of overflow."""

    def node(op, inputs, output, **attributes):
        return helper.make_node(
            op, [x if x == clean else name + x for x in inputs], [name + output], **attributes
        )

    def constant(output, value):
        return node("Constant", [], output, value=numpy_helper.from_array(np.float64(value)))

    seed = float(int.from_bytes(name.encode(), "big") % 2**20)
    return [
        constant("_relative", relative),
        constant("_absolute", absolute),
        constant("_one", 1),
        node("Cast", [clean], "_wide", to=TensorProto.DOUBLE),
        node("RandomNormalLike", ["_wide"], "_normal", seed=seed),
        node("Sign", ["_normal"], "_sign"),
        node("Mul", ["_sign", "_relative"], "_change"),
        node("Add", ["_change", "_one"], "_factor"),
        node("Mul", ["_wide", "_factor"], "_scaled"),
        node("Mul", ["_sign", "_absolute"], "_shift"),
        node("Add", ["_scaled", "_shift"], "_sum"),
        node("Cast", ["_sum"], "", to=helper.np_dtype_to_tensor_dtype(dtype)),
    ]


def noisy_nodes(g, run):
    for original in g.nodes:
        node = type(original)()
        node.CopyFrom(original)
        name = node.output[0]
        values = g.values_of(name)[run]
        if name in g.slack:
            yield from shaken(f"{name}_real", node.input[0], np.dtype(g.real), 0, g.slack[name])
            node.input[0] = f"{name}_real"
        # The lowest float, as a mask, swallows any score: noise there would pick a key at random.
        is_masked = largest(values) > 1e38
        if (
            values.dtype.type in NOISE
            and node.op_type in SUMS | CURVES | ARITHMETIC
            and not is_masked
        ):
            noise = NOISE[values.dtype.type]
            floor = largest(values) if node.op_type in SUMS else (node.op_type in CURVES) / 4
            node.output[0] = f"{name}_clean"
            yield node
            yield from shaken(name, node.output[0], values.dtype, noise, noise * floor)
        else:
            yield node


def fixed(case, expected):
    """For each output."""
    return [SHARE[case.graph.real] * largest(y) if y.dtype.kind == "f" else 0 for y in expected]


def measured(case, run, expected):
    g = case.graph
    outputs = [y.name for y in case.model.graph.output]
    session = unoptimized(g.model(list(noisy_nodes(g, run)), g.inputs, outputs))
    moved = np.zeros(len(outputs))
    for _ in range(NOISY_RUNS):
        pairs = zip(session.run(None, case.feeds[run]), expected, strict=True)
        moved = np.maximum(moved, [largest(a.astype(float) - b.astype(float)) for a, b in pairs])
    return list(MARGIN * moved + fixed(case, expected))
