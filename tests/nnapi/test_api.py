"""The calls around a run: states, bad data, devices, memory and time limits."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_bool, c_float, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest
from nnapi.client import BAD_DATA, BAD_STATE, UNEXPECTED_NULL, NnapiError, call, check, get

from nnapi import client as nn

INT, FLOATS, INTS, BOOLS, MODEL = 1, 3, 4, 9, 15
ADD, LSH_PROJECTION, RELU, TRANSPOSE, EQUAL, NEG, TOPK_V2, WHILE = 0, 15, 19, 37, 48, 67, 90, 97


@pytest.fixture
def client():
    with nn.Client() as made:
        yield made


def operand(code, dims, values=None, lifetime="", **more):
    fields = {"code": code, "dimensions": dims, "values": values, "lifetime": lifetime}
    return {**fields, "scale": 0, "zero_point": 0, **more}


def graph(operands, operations, inputs=(0,), outputs=(1,), **more):
    operations = [dict(zip(("code", "inputs", "outputs"), op, strict=True)) for op in operations]
    fields = {"operands": operands, "operations": operations, "inputs": inputs, "outputs": outputs}
    return {**fields, **more}


def relu_of_negated(dims=(2,)):
    """Its operations are added out of order."""
    operands = [operand(FLOATS, dims, values) for values in ([-1, 2], [1, 0], None)]
    return graph(operands, [(RELU, [2], [1]), (NEG, [0], [2])])


def started(client, case, device=None):
    compilation = client.compilation(client.model(case), device)
    return compilation, *client.execution(compilation, case)


def test_operations_may_come_in_any_order(client):
    _, execution, (output,) = started(client, relu_of_negated())
    check("Execution_compute", execution)
    assert output.view(np.float32).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("operations", "failing"),
    [
        ([(RELU, [2], [1]), (NEG, [1], [2])], "Model_finish"),
        ([(RELU, [0], [1]), (NEG, [0], [1])], "Model_finish"),
        ([(RELU, [2], [1])], "Model_finish"),
        ([(RELU, [0], [3])], "Model_addOperation"),
        ([(RELU, [0, 0], [1])], "Model_addOperation"),
        ([(ADD, [0, 0, 0], [1])], "Model_addOperation"),
        ([(106, [0], [1])], "Model_addOperation"),
    ],
)
def test_a_malformed_model_is_bad_data(client, operations, failing):
    with pytest.raises(NnapiError, match=f"{failing} gave {BAD_DATA}"):
        client.model(graph(relu_of_negated()["operands"], operations))


def test_nnapi_limits_a_rank_that_ulna_would_allow(client):
    with pytest.raises(NnapiError, match=f"Model_addOperation gave {BAD_DATA}"):
        client.model(relu_of_negated((1, 1, 1, 1, 2)))


def test_each_object_keeps_to_its_stages(client):
    case, made = relu_of_negated(), c_void_p()
    model = client.open_model(case)
    assert call("Compilation_create", model, byref(made)) == BAD_STATE
    assert [call("Model_finish", model) for _ in range(2)] == [0, BAD_STATE]
    compilation = client.create("Compilation_create", model)
    assert call("Execution_create", compilation, byref(made)) == BAD_STATE
    assert [call("Compilation_finish", compilation) for _ in range(2)] == [0, BAD_STATE]
    assert call("Execution_compute", client.create("Execution_create", compilation)) == BAD_DATA
    execution, _ = client.execution(compilation, case)
    assert nn.output_shape(execution, 0) == ([], BAD_STATE)
    assert [call("Execution_compute", execution) for _ in range(2)] == [0, BAD_STATE]
    reusable, _ = client.execution(compilation, case)
    check("Execution_setReusable", reusable, True)
    assert [client.compute(compilation, reusable, "event") for _ in range(2)] == [0, 0]
    assert call("Execution_compute", None) == UNEXPECTED_NULL


def test_arguments_must_fit_their_operands(client):
    compilation = client.compilation(client.model(relu_of_negated()))
    execution, x = client.create("Execution_create", compilation), np.zeros(3, np.float32)
    wrong = byref(nn.type_of(operand(INTS, [2]), [2]))
    assert call("Execution_setInput", execution, 0, None, *nn.span(x)) == BAD_DATA
    assert call("Execution_setInput", execution, 1, None, *nn.span(x[:2])) == BAD_DATA
    assert call("Execution_setInput", execution, 0, wrong, *nn.span(x[:2])) == BAD_DATA
    assert call("Execution_setInput", execution, 0, None, None, c_size_t(8)) == UNEXPECTED_NULL
    place = client.memory(bytes(8)), c_size_t(4), c_size_t(8)
    assert call("Execution_setInputFromMemory", execution, 0, None, *place) == BAD_DATA
    place = client.memory(bytes(8)), c_size_t(0), c_size_t(8)
    assert call("Execution_setOutputFromMemory", execution, 0, None, *place) == BAD_DATA
    check("Execution_enableInputAndOutputPadding", execution, True)
    results = [call("Execution_setInput", execution, 0, None, *nn.span(x)) for _ in range(2)]
    assert results == [0, BAD_STATE]


@pytest.mark.parametrize("dims", [[], [0, 0]])
def test_threads_share_a_compilation_whose_shapes_come_with_each_run(client, dims):
    compilation = client.compilation(client.model(relu_of_negated(dims)))

    def run(rows):
        x = np.arange(-rows, 2 * rows, dtype=np.float32).reshape(rows, 3)
        y = np.zeros(x.nbytes + 1, np.uint8)[1:].view(np.float32)  # misaligned
        with nn.Client() as own:
            execution = own.create("Execution_create", compilation)
            stated = nn.type_of(operand(FLOATS, dims), x.shape)
            check("Execution_setInput", execution, 0, byref(stated), *nn.span(x))
            check("Execution_setOutput", execution, 0, None, *nn.span(y))
            check("Execution_compute", execution)
            assert nn.output_shape(execution, 0) == ([rows, 3], 0)
        return y.tolist() == np.maximum(-x, 0).ravel().tolist()

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(run, [1, 5, 2] * 4))


def test_each_execution_may_omit_other_inputs(client):
    operands = [operand(FLOATS, [2, 2], [1, 2, 3, 4]) for _ in range(2)]
    case = graph([*operands, operand(INTS, [2], [0, 1])], [(TRANSPOSE, [0, 2], [1])], [0, 2])
    compilation = client.compilation(client.model(case))
    for omitted in (False, True, False):
        case["operands"][2]["omitted"] = omitted
        execution, (output,) = client.execution(compilation, case)
        check("Execution_compute", execution)
        assert output.view(np.float32).tolist() == ([1, 3, 2, 4] if omitted else [1, 2, 3, 4])


def test_the_support_query_answers_in_the_order_that_operations_were_added(client):
    operands = [operand(FLOATS, [2]) for _ in range(4)]
    operations = [(LSH_PROJECTION, [2], [3]), (RELU, [3], [1]), (NEG, [0], [2])]
    model, supported = client.model(graph(operands, operations)), (c_bool * 3)()
    device = byref(nn.devices()["ulna-ref"])
    check("Model_getSupportedOperationsForDevices", model, device, 1, supported)
    assert list(supported) == [False, True, True]


def test_durations_need_one_chosen_device(client):
    _, anywhere, _ = started(client, relu_of_negated())
    assert call("Execution_setMeasureTiming", anywhere, True) == BAD_DATA
    _, execution, _ = started(client, relu_of_negated(), "ulna-ref")
    check("Execution_setMeasureTiming", execution, True)
    before = time.monotonic_ns()
    check("Execution_compute", execution)
    assert (
        0
        < get(c_uint64, "Execution_getDuration", execution, 0).value
        < time.monotonic_ns() - before
    )


def test_an_endless_loop_times_out(client):
    condition = graph([operand(FLOATS, [1]), operand(BOOLS, [1])], [(EQUAL, [0, 0], [1])])
    body = graph([operand(FLOATS, [1]), operand(FLOATS, [1])], [(NEG, [0], [1])])
    operands = [operand(FLOATS, [1], [1]) for _ in range(2)]
    operands += [operand(MODEL, [], lifetime="SUBGRAPH", subgraph=index) for index in range(2)]
    case = graph(operands, [(WHILE, [2, 3, 0], [1])], subgraphs=[condition, body])
    _, execution, _ = started(client, case)
    check("Execution_setLoopTimeout", execution, c_uint64(1_000_000))
    assert call("Execution_compute", execution) == nn.MISSED_DEADLINE
    default = nn.function("_getDefaultLoopTimeout")
    default.restype = c_uint64
    assert default() == 2_000_000_000


def test_memory_from_a_descriptor_can_be_filled_and_read(client):
    compilation = client.compilation(client.model(relu_of_negated()))
    desc = client.create("MemoryDesc_create")
    for role in ("Input", "Output"):
        check(f"MemoryDesc_add{role}Role", desc, compilation, 0, c_float(1))
    check("MemoryDesc_finish", desc)
    held, y = client.create("Memory_createFromDesc", desc), np.zeros(2, np.float32)
    check("Memory_copy", client.memory(np.float32([-3, 4]).tobytes()), held)
    execution = client.create("Execution_create", compilation)
    check("Execution_setInputFromMemory", execution, 0, None, held, c_size_t(0), c_size_t(0))
    check("Execution_setOutput", execution, 0, None, *nn.span(y))
    check("Execution_compute", execution)
    assert y.tolist() == [3, 0]


def test_what_needs_android_is_bad_data():
    made, stand_in = c_void_p(), ctypes.create_string_buffer(8)
    assert call("Memory_createFromAHardwareBuffer", stand_in, byref(made)) == BAD_DATA
    assert call("Event_createFromSyncFenceFd", -1, byref(made)) == BAD_DATA


def test_an_idle_first_device_is_logged_on_request(client, monkeypatch, capfd):
    devices = nn.devices()
    if "ulna-opencl" not in devices:
        pytest.skip("it needs an OpenCL device")
    operands = [operand(FLOATS, [4]), operand(INT, [], [2], "CONSTANT_COPY")]
    operands += [operand(FLOATS, [2]), operand(INTS, [2])]
    model = client.model(graph(operands, [(TOPK_V2, [0, 1], [2, 3])], outputs=(2, 3)))
    chosen = (c_void_p * 2)(devices["ulna-opencl"], devices["ulna-ref"])
    for is_asked in (False, True):
        if is_asked:
            monkeypatch.setenv("ULNA_NNAPI_LOG", "1")
        check("Compilation_finish", client.create("Compilation_createForDevices", model, chosen, 2))
        assert ("warning: backend 'opencl' is first" in capfd.readouterr().err) == is_asked
