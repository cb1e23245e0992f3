"""Android's conformance cases, at upstream's tolerances, in each way of computing."""

import gzip
import json

import numpy as np
import pytest
from nnapi.client import (
    BAD_DATA,
    OUTPUT_INSUFFICIENT_SIZE,
    Client,
    NnapiError,
    array_of,
    output_shape,
)

from harness import data

FILES = ["v1_0", "v1_1", "v1_2", "v1_3", "v1_3_cts_only", "aidl_v2", "aidl_v3"]
MODES = ["synchronous", "event", "burst"]
MAX_RANK = 8
LACKING = {
    *("LSH_PROJECTION", "RANDOM_MULTINOMIAL", "HASHTABLE_LOOKUP", "GENERATE_PROPOSALS"),
    *("HEATMAP_MAX_KEYPOINT", "AXIS_ALIGNED_BBOX_TRANSFORM", "BOX_WITH_NMS_LIMIT", "ROI_POOLING"),
}


def lines_of(file):
    with gzip.open(data.path(f"nnapi/{file}.jsonl.gz"), "rt") as lines:
        yield from lines


def tolerances(case, dtype):
    """Absolute and relative."""
    if dtype.kind == "f":
        halves = case["relaxed"] or any(o["type"] == "TENSOR_FLOAT16" for o in case["operands"])
        return (5 * 2**-10, 5 * 2**-10) if halves else (1e-5, 5 * 2**-23)
    if dtype.kind == "b":
        return 0, 0
    return 3 if dtype.itemsize == 1 and "mobilenet" in case["name"] else 1, 0


def check_outputs(case, execution, buffers):
    for position, (index, buffer) in enumerate(zip(case["outputs"], buffers, strict=True)):
        operand = case["operands"][index]
        assert output_shape(execution, position) == (operand["dimensions"], 0), "shape"
        expected = array_of(operand)
        if expected.size and not operand.get("ignored"):
            found, wanted = buffer.view(expected.dtype).astype(float), expected.astype(float)
            atol, rtol = tolerances(case, expected.dtype)
            near = np.abs(found - wanted) <= atol + rtol * np.abs(wanted)
            assert near.all(), f"output {position}: {found[~near][:4]} for {wanted[~near][:4]}"


def check_short_buffer(client, compilation, case):
    first = case["operands"][case["outputs"][0]]
    if first["dimensions"] and array_of(first).nbytes > 1:
        execution, _ = client.execution(compilation, case, shorten=True)
        assert client.compute(compilation, execution) == OUTPUT_INSUFFICIENT_SIZE, "short buffer"
        assert output_shape(execution, 0) == (first["dimensions"], OUTPUT_INSUFFICIENT_SIZE)


def run_case(case, hide_outputs=False, device=None):
    with Client() as client:
        compilation = client.compilation(client.model(case, hide_outputs=hide_outputs), device)
        for mode in MODES:
            execution, buffers = client.execution(compilation, case)
            if result := client.compute(compilation, execution, mode):
                raise NnapiError(mode, result)
            check_outputs(case, execution, buffers)
        if hide_outputs:
            check_short_buffer(client, compilation, case)


def refusing_call(case):
    """The call that must refuse a valid case which is beyond Ulna, or None."""
    if any(len(operand["dimensions"]) > MAX_RANK for operand in case["operands"]):
        return "Model_addOperand"
    if any(operation["name"] in LACKING for operation in case["operations"]):
        return "Compilation_finish"
    return None


def fault_in(case):
    refuser = refusing_call(case)
    try:
        run_case(case)
        if case["expect_failure"] or refuser:
            return "it did not fail"
        run_case(case, hide_outputs=True)
    except NnapiError as error:
        is_due = case["expect_failure"] or (error.name, error.result) == (refuser, BAD_DATA)
        return None if is_due else str(error)
    except AssertionError as error:
        return str(error).partition("\n")[0]
    return None


@pytest.mark.parametrize("file", FILES)
def test_every_case_passes_or_meets_a_stated_limit(file):
    cases = map(json.loads, lines_of(file))
    faults = [f"{case['name']}: {fault}" for case in cases if (fault := fault_in(case))]
    assert not faults, "\n".join(faults)


def test_the_float_mobilenet_needs_only_the_cpu_backend():
    name = '{"name":"mobilenet_224_gender_basic_fixed"'
    case = next(json.loads(line) for line in lines_of("v1_0") if line.startswith(name))
    run_case(case, device="ulna-cpu")
