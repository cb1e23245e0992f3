"""Random ONNX graphs, of the optimiser's motifs and their near misses, against ONNX Runtime.

ULNA_RANDOM_GRAPHS says how many there are, and ULNA_FIRST_SEED where they start. Each is run twice
in one session, with other values for its open sizes.
"""

import os

import numpy as np
import onnx
import pytest
from optimize.random_onnx import cases, tolerance
from optimize.random_onnx.graph import unoptimized

from formats.onnx import graphs

FIRST_SEED = int(os.environ.get("ULNA_FIRST_SEED", "0"))
COUNT = int(os.environ.get("ULNA_RANDOM_GRAPHS", "400"))


def error_of(got, wanted):
    """The largest. An infinity must be matched, and so must a number; a NaN need not be."""
    got, wanted = got.astype(float), wanted.astype(float)
    differs = (got != wanted) & ~np.isnan(wanted)
    return np.nan_to_num(abs(got[differs] - wanted[differs]), nan=np.inf).max(initial=0)


def check(case):
    peer, model = unoptimized(case.model), graphs.load(case.model, threads=1)
    for run, feed in enumerate(case.feeds):
        outputs, expected = model.run(feed), peer.run(None, feed)
        assert [(y.dtype, y.shape) for y in outputs] == [(y.dtype, y.shape) for y in expected]
        errors = np.array(list(map(error_of, outputs, expected)))
        if (errors > tolerance.fixed(case, expected)).any():
            limits = tolerance.measured(case, run, expected)
            for y, error, limit in zip(case.model.graph.output, errors, limits, strict=True):
                assert error <= limit, f"{y.name} in run {run}, after {graphs.kinds(model)}"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about extreme values
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + COUNT))
def test_the_default_model_agrees_with_unoptimized_onnx_runtime(seed):
    case = cases.build(seed)
    print(onnx.printer.to_text(case.model.graph))  # shown if it fails
    check(case)
