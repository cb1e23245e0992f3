"""LiteRT as the oracle, and how near to it a result must be."""

import functools

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate
from ai_edge_litert.schema_py_generated import BuiltinOperator

import ulna
from harness.engine import Model

KERNELS = {
    "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "reference": OpResolverType.BUILTIN_REF,
    "xnnpack": OpResolverType.AUTO,
}
# The operators that the delegate leaves to LiteRT, though the importer reads them.
LEFT_TO_LITERT = {
    getattr(BuiltinOperator, name)
    for name in (
        *("IF", "WHILE", "CALL_ONCE", "STABLEHLO_COMPOSITE"),
        *("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"),
        *("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"),
    )
}


@functools.cache
def shared_delegate(may_fall_back):
    return load_delegate(
        ulna.delegate_path(), {"disable-tflite-runtime-fallback": not may_fall_back}
    )


class LiteRT:
    """Runs a model's bytes as harness.engine.Model does."""

    def __init__(self, model, kernels="builtin", keep_tensors=False, delegate=None):
        self.interpreter = Interpreter(
            model_content=model,
            experimental_op_resolver_type=KERNELS[kernels],
            experimental_preserve_all_tensors=keep_tensors,
            experimental_delegates=delegate and [delegate],
            num_threads=1,
        )
        self.inputs = self.interpreter.get_input_details()
        self.shapes = None

    def run(self, inputs=()):
        shapes = [array.shape for array in inputs]
        if shapes != self.shapes:
            for port, shape in zip(self.inputs, shapes, strict=True):
                self.interpreter.resize_tensor_input(port["index"], shape)
            self.interpreter.allocate_tensors()
            self.shapes = shapes
        for port, array in zip(self.inputs, inputs, strict=True):
            self.interpreter.set_tensor(port["index"], array)
        self.interpreter.invoke()
        return [self.tensor(port["index"]) for port in self.interpreter.get_output_details()]

    def tensor(self, index):
        return self.interpreter.get_tensor(index)


def relative_error(found, expected):
    expected = expected.astype(np.float64)
    return np.linalg.norm(found - expected) / max(np.linalg.norm(expected), 1e-30)


def steps_apart(found, expected):
    return int(np.abs(found.astype(np.int64) - expected).max(initial=0))


def assert_agrees(found, expected, steps=0):
    """Floats agree closely, and integers within `steps`."""
    np.testing.assert_equal((found.dtype, found.shape), (expected.dtype, expected.shape))
    if found.dtype.kind in "fc":
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5 * min(largest, 100))
    elif steps:
        assert steps_apart(found, expected) <= steps, (found, expected)
    else:
        np.testing.assert_array_equal(found, expected)


def through_the_delegate(graph, model, may_fall_back):
    """Ulna must take every node, but for those that it is known to leave."""
    codes = {code.builtinCode for code in graph.model.operatorCodes}
    return LiteRT(model, delegate=shared_delegate(may_fall_back or bool(codes & LEFT_TO_LITERT)))


def check(graph, runs=None, kernels="builtin", steps=1, expected=None, delegated="wholly"):
    """Runs a writer.Graph on `ref` alone, as by default, and in LiteRT through the delegate, for
    each list of inputs in `runs`.

    All must agree with LiteRT, or with the outputs `expected` of a single run; `steps` applies to
    quantised outputs. Their integers must be equal to each other. `delegated` may be "partly", or
    None to leave the delegate out.
    """
    model = graph.bytes()
    peer = None if expected else LiteRT(model, kernels)
    plain, others = Model(model, backends="ref", simplify=False), [Model(model)]
    if delegated:
        others.append(through_the_delegate(graph, model, delegated == "partly"))
    for inputs in runs or [graph.feeds]:
        results = [engine.run(inputs) for engine in (plain, *others)]
        for port, wanted, by_ref, *by_others in zip(
            plain.outputs, expected or peer.run(inputs), *results, strict=True
        ):
            assert_agrees(by_ref, wanted, steps if port.scale else 0)
            for found in by_others:
                assert_agrees(found, wanted if found.dtype.kind == "f" else by_ref)
