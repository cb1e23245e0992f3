"""ONNX's own node tests. Each case passes or is refused by name; none may be wrong."""

import warnings
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from formats.onnx import graphs
from harness import engine

LEAST_SHARE = 0.97  # of the cases that ONNX Runtime passes


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float

    def verify(self, outputs):
        graphs.assert_same(outputs, self.outputs, self.rtol, self.atol)


def plain_arrays(values):
    """None unless all are tensors of NumPy's own numbers or booleans."""
    values = [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]
    if not all(isinstance(v, np.ndarray | np.generic) for v in values):
        return None
    is_plain = all(v.dtype.kind in "biuf" and v.dtype.isbuiltin == 1 for v in values)
    return [np.asarray(v) for v in values] if is_plain else None


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        published = collect_testcases()
    found = [
        Case(case.name, case.model, *map(plain_arrays, case.data_sets[0]), case.rtol, case.atol)
        for case in published
    ]
    return [case for case in found if case.inputs is not None and case.outputs is not None]


@pytest.fixture(scope="module")
def passed_by_peer(cases):
    names = set()
    for case in cases:
        feed = {port.name: x for port, x in zip(case.model.graph.input, case.inputs, strict=True)}
        try:
            case.verify(graphs.oracle(case.model.SerializeToString()).run(None, feed))
        except Exception:  # its errors share no narrower base
            continue
        names.add(case.name)
    return names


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


def passes(case, settings):
    try:
        outputs = graphs.load(case.model, **settings).run(case.inputs)
    except engine.UlnaError as error:
        assert error.status == "UNSUPPORTED", str(error)
        is_named = any(name in error.message for name in names_in(case.model.graph))
        assert is_named or "is older than 7" in error.message, str(error)
        return False
    case.verify(outputs)
    return True


@pytest.mark.parametrize("settings", graphs.SETTINGS, ids=lambda settings: settings["backends"])
@pytest.mark.parametrize("rewrite", [Case._make, with_constants, with_open_sizes])
def test_cases_pass_or_are_refused_by_name(cases, passed_by_peer, rewrite, settings):
    passed, faults = set(), []
    for case in cases:
        try:
            if passes(rewrite(case), settings):
                passed.add(case.name)
        except AssertionError as fault:
            faults.append(f"{case.name}: {' '.join(str(fault).split())[:300]}")
    shared = len(passed & passed_by_peer)
    print(f"{len(passed)} of {len(cases)}; {shared} of ONNX Runtime's {len(passed_by_peer)}")
    assert not faults, "\n".join(faults)
    assert shared >= LEAST_SHARE * len(passed_by_peer), sorted(passed_by_peer - passed)
