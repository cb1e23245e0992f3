"""ONNX's own node tests, through the provider. A sample, unless ULNA_LONG_TESTS is set.

None may be wrong. Ulna must take all of one that it runs by itself, if ONNX Runtime loads that.
"""

import os
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

from formats.onnx import graphs
from formats.onnx import test_node_cases as published
from harness import engine
from provider import sessions

STRIDE = 1 if os.environ.get("ULNA_LONG_TESTS") else 8


def run(session, case):
    names = [port.name for port in case.model.graph.input]
    return session.run(None, dict(zip(names, case.inputs, strict=True)))


def peer_outputs(case):
    """With the optimisations that come before any provider's turn, since some change results."""
    options = sessions.session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    try:
        return run(onnxruntime.InferenceSession(case.model.SerializeToString(), options), case)
    except Exception:  # its errors share no narrower base
        return None


def runs_alone(case):
    try:
        graphs.load(case.model)
    except engine.UlnaError:
        return False
    return True


def share_of(session):
    taken, left = sessions.partitions(session), sessions.left(session)
    return "some" if taken and left else "all" if taken else "none" if left else "folded"


def verdict(case):
    """How the case came out, and how much of it Ulna took."""
    peer = peer_outputs(case)
    try:
        session = sessions.start(case.model)
    except Exception as error:
        return ("not loaded" if peer is None else str(error)), "-"
    share = share_of(session)
    try:
        return published.judge(case, run(session, case), peer), share
    except Exception as error:
        return ("not run" if peer is None and share == "none" else str(error)), share


@pytest.mark.parametrize(
    "rewrite", [published.as_published, published.with_constants, published.with_open_sizes]
)
def test_none_is_wrong(rewrite):
    cases = {case.name: rewrite(case) for case in published.plain_cases()[::STRIDE]}
    verdicts = {name: verdict(case) for name, case in cases.items()}
    print(f"\n{len(cases)} cases, by verdict and Ulna's share: {Counter(verdicts.values())}")
    accepted = ("passed", "rounded", "disputed", "random", "not loaded", "not run")
    faults = [f"{name}: {found}" for name, found in verdicts.items() if found[0] not in accepted]
    assert not faults, "\n".join(faults)
    partly = [name for name, (_, share) in verdicts.items() if share in ("some", "none")]
    assert not [name for name in partly if runs_alone(cases[name])]


def fed(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def test_strings_sequences_and_other_types_give_the_cpu_providers_results():
    plain, shares = {case.name for case in published.plain_cases()}, Counter()
    for found in [case for case in published.collected() if case.name not in plain][::STRIDE]:
        case = published.Case(found.name, found.model, [*map(fed, found.data_sets[0][0])], [], 0, 0)
        expected = peer_outputs(case)
        if expected is not None:
            session = sessions.start(case.model)
            shares[share_of(session)] += 1
            for got, wanted in zip(run(session, case), expected, strict=True):
                np.testing.assert_equal(got, wanted, case.name)
    print(f"\nOf the other cases that ONNX Runtime runs, Ulna's share: {shares}")
    assert shares
