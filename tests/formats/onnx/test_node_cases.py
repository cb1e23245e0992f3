"""ONNX's own node tests. None may be wrong, nor refused if ONNX Runtime passes it."""

import contextlib
import warnings
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from formats.onnx import graphs
from harness import engine

# These can miss their published tolerance by rounding alone. They are then held to the absolute
# error given here, and do not count as passed.
ROUNDED = {
    "test_attention_4d_causal_fp16_expanded": 2**-11,  # published from a softmax in float16 steps
    "test_dft_inverse": 2e-6,  # published from a float32 transform of values up to 99
    "test_dft_inverse_opset19": 2e-6,
}
# These publish what NumPy's generator drew, so only types and shapes can agree.
RANDOM = ("test_bernoulli", "test_training_dropout")


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float

    def accepts(self, outputs):
        try:
            graphs.assert_same(outputs, self.outputs, self.rtol, self.atol)
        except AssertionError:
            return False
        return True


def plain_arrays(values):
    """None unless all are tensors of NumPy's own numbers or booleans."""
    values = [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]
    if not all(isinstance(v, np.ndarray | np.generic) for v in values):
        return None
    is_plain = all(v.dtype.kind in "biuf" and v.dtype.isbuiltin == 1 for v in values)
    return [np.asarray(v) for v in values] if is_plain else None


@cache
def collected():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases()


@cache
def plain_cases():
    found = [
        Case(case.name, case.model, *map(plain_arrays, case.data_sets[0]), case.rtol, case.atol)
        for case in collected()
    ]
    return [case for case in found if case.inputs is not None and case.outputs is not None]


@pytest.fixture(scope="module")
def cases():
    return plain_cases()


@pytest.fixture(scope="module")
def peer_outputs(cases):
    """By name, for the cases that ONNX Runtime runs."""
    outputs = {}
    for case in cases:
        feed = {port.name: x for port, x in zip(case.model.graph.input, case.inputs, strict=True)}
        with contextlib.suppress(Exception):  # its errors share no narrower base
            outputs[case.name] = graphs.oracle(case.model.SerializeToString()).run(None, feed)
    return outputs


def as_published(case):
    return case


def with_constants(case):
    """All inputs but the first become initialisers, as in real models."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for port, array in zip(model.graph.input[1:], case.inputs[1:], strict=True):
        model.graph.initializer.append(numpy_helper.from_array(array, port.name))
    del model.graph.input[1:]
    return case._replace(model=model, inputs=case.inputs[:1])


def with_open_sizes(case):
    """The same, and the sizes of the first input are left to the run."""
    case = with_constants(case)
    for port in case.model.graph.input:
        for dim in port.type.tensor_type.shape.dim:
            dim.ClearField("dim_value")
    return case


def names_in(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from names_in(attribute.g)
    yield from (f"'{port.name}'" for port in graph.input)


def verdict(case, settings, peer):
    try:
        outputs = graphs.load(case.model, **settings).run(case.inputs)
    except engine.UlnaError as error:
        is_named = any(name in error.message for name in names_in(case.model.graph))
        return "refused" if error.status == "UNSUPPORTED" and is_named else str(error)
    return judge(case, outputs, peer)


def judge(case, outputs, peer):
    if case.accepts(outputs):
        return "passed"
    if case.name in ROUNDED:
        return "rounded" if case._replace(atol=ROUNDED[case.name]).accepts(outputs) else "wrong"
    if case.name.startswith(RANDOM):
        forms = [[(y.dtype, y.shape) for y in each] for each in (outputs, case.outputs)]
        return "random" if forms[0] == forms[1] else "wrong"
    if peer and not case.accepts(peer) and case._replace(outputs=peer).accepts(outputs):
        return "disputed"  # ONNX Runtime differs from the published values in the same way
    return "wrong"


@pytest.mark.parametrize("settings", graphs.SETTINGS, ids=lambda settings: settings["backends"])
@pytest.mark.parametrize("rewrite", [as_published, with_constants, with_open_sizes])
def test_cases_pass_or_are_refused_by_name(cases, peer_outputs, rewrite, settings):
    verdicts = {c.name: verdict(rewrite(c), settings, peer_outputs.get(c.name)) for c in cases}
    shared = [c.name for c in cases if c.name in peer_outputs and c.accepts(peer_outputs[c.name])]
    counts = Counter(verdicts[name] for name in shared)
    print(f"\nall {len(cases)}: {dict(Counter(verdicts.values()))}")
    print(f"the {len(shared)} that ONNX Runtime passes: {dict(counts)}")
    accepted = ("passed", "refused", "rounded", "disputed", "random")
    faults = [f"{name}: {found}" for name, found in verdicts.items() if found not in accepted]
    assert not faults, "\n".join(faults)
    assert not [name for name in shared if verdicts[name] == "refused"]
