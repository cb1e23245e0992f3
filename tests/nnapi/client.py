"""Drives libneuralnetworks.so with graphs in the form of the conformance cases."""

import contextlib
import ctypes
import functools
import os
from ctypes import byref, c_char_p, c_float, c_int32, c_size_t, c_uint32, c_void_p

import numpy as np

from harness.build import BUILD

(NO_ERROR, OUT_OF_MEMORY, INCOMPLETE, UNEXPECTED_NULL, BAD_DATA, OP_FAILED) = range(6)
(BAD_STATE, UNMAPPABLE, OUTPUT_INSUFFICIENT_SIZE, UNAVAILABLE_DEVICE, MISSED_DEADLINE) = range(
    6, 11
)
# By operand code.
DTYPES = [
    *("float32", "int32", "uint32", "float32", "int32", "uint8", "bool", "int16", "float16"),
    *("bool", "float16", "int8", "uint16", "int8", "int8"),
]
READ_ONLY = 1


def struct(name, /, **fields):
    return type(name, (ctypes.Structure,), {"_fields_": list(fields.items())})


OperandType = struct(
    "OperandType", type=c_int32, rank=c_uint32, dims=c_void_p, scale=c_float, zero_point=c_int32
)
Channels = struct("Channels", axis=c_uint32, count=c_uint32, scales=c_void_p)


class NnapiError(Exception):
    def __init__(self, name, result):
        super().__init__(f"{name} gave {result}")
        self.name, self.result = name, result


@functools.cache
def function(name):
    return ctypes.CDLL(str(BUILD / "libneuralnetworks.so"))[f"ANeuralNetworks{name}"]


def call(name, *arguments):
    return function(name)(*arguments)


def check(name, *arguments):
    if result := call(name, *arguments):
        raise NnapiError(name, result)


def get(kind, name, *arguments):
    value = kind()
    check(name, *arguments, byref(value))
    return value


def listed(values):
    return len(values), (c_uint32 * len(values))(*values)


def span(array):
    return c_void_p(array.ctypes.data), c_size_t(array.nbytes)


def array_of(operand):
    if "array" not in operand:
        operand["array"] = np.array(operand["values"], DTYPES[operand["code"]])
    return operand["array"]


def type_of(operand, dims):
    rank, array = listed(dims)
    pointer = ctypes.cast(array, c_void_p)
    return OperandType(operand["code"], rank, pointer, operand["scale"], operand["zero_point"])


def devices():
    count = get(c_uint32, "_getDeviceCount").value
    found = [get(c_void_p, "_getDevice", index) for index in range(count)]
    return {get(c_char_p, "Device_getName", device).value.decode(): device for device in found}


class Client(contextlib.ExitStack):
    """Frees what it has made, the latest first."""

    def create(self, name, *arguments, kind=None):
        made = get(c_void_p, name, *arguments)
        self.callback(call, f"{kind or name.partition('_')[0]}_free", made)
        return made

    def memory(self, data, protect=READ_ONLY):
        fd = os.memfd_create("pool")
        try:
            os.write(fd, data)
            size, offset = c_size_t(len(data)), c_size_t(0)
            return self.create("Memory_createFromFd", size, protect, fd, offset)
        finally:
            os.close(fd)

    def set_value(self, model, index, operand, case):
        lifetime = operand["lifetime"]
        if "channel_scales" in operand:
            scales = np.float32(operand["channel_scales"])
            channels = Channels(operand["channel_axis"], scales.size, scales.ctypes.data)
            check("Model_setOperandSymmPerChannelQuantParams", model, index, byref(channels))
        if lifetime == "CONSTANT_COPY":
            check("Model_setOperandValue", model, index, *span(array_of(operand)))
        elif lifetime == "CONSTANT_REFERENCE":
            data = array_of(operand).tobytes()
            place = self.memory(bytes(4) + data), c_size_t(4), c_size_t(len(data))
            check("Model_setOperandValueFromMemory", model, index, *place)
        elif lifetime == "NO_VALUE":
            check("Model_setOperandValue", model, index, None, c_size_t(0))
        elif lifetime == "SUBGRAPH":
            body = self.model(case, case["subgraphs"][operand["subgraph"]])
            check("Model_setOperandValueFromModel", model, index, body)

    def open_model(self, case, graph=None, hide_outputs=False):
        """All but finished. `hide_outputs` leaves the outputs' dimensions unspecified."""
        graph, model = graph or case, self.create("Model_create")
        for index, operand in enumerate(graph["operands"]):
            dims = operand["dimensions"]
            hidden = hide_outputs and index in graph["outputs"]
            check(
                "Model_addOperand",
                model,
                byref(type_of(operand, [0] * len(dims) if hidden else dims)),
            )
            self.set_value(model, index, operand, case)
        for op in graph["operations"]:
            check(
                "Model_addOperation",
                model,
                op["code"],
                *listed(op["inputs"]),
                *listed(op["outputs"]),
            )
        ports = *listed(graph["inputs"]), *listed(graph["outputs"])
        check("Model_identifyInputsAndOutputs", model, *ports)
        check("Model_relaxComputationFloat32toFloat16", model, case.get("relaxed", False))
        return model

    def model(self, *arguments, **options):
        model = self.open_model(*arguments, **options)
        check("Model_finish", model)
        return model

    def compilation(self, model, device=None):
        if device:
            made = self.create("Compilation_createForDevices", model, byref(devices()[device]), 1)
        else:
            made = self.create("Compilation_create", model)
        check("Compilation_finish", made)
        return made

    def execution(self, compilation, case, shorten=False):
        """With its arguments set. Also gives the outputs' buffers; `shorten` cuts the first."""
        execution = self.create("Execution_create", compilation)
        for position, index in enumerate(case["inputs"]):
            operand = case["operands"][index]
            given = (None, c_size_t(0)) if operand.get("omitted") else span(array_of(operand))
            check("Execution_setInput", execution, position, None, *given)
        buffers = []
        for position, index in enumerate(case["outputs"]):
            size = max(array_of(case["operands"][index]).nbytes, 1) - (shorten and not position)
            buffers.append(np.full(size, 0x55, np.uint8))
            check("Execution_setOutput", execution, position, None, *span(buffers[-1]))
        return execution, buffers

    def compute(self, compilation, execution, mode="synchronous"):
        """Gives the result code."""
        if mode == "event":
            return call(
                "Event_wait", self.create("Execution_startCompute", execution, kind="Event")
            )
        if mode == "burst":
            return call(
                "Execution_burstCompute", execution, self.create("Burst_create", compilation)
            )
        return call("Execution_compute", execution)


def output_shape(execution, position):
    """And the result code that came with it."""
    rank = c_uint32()
    result = call("Execution_getOutputOperandRank", execution, position, byref(rank))
    dims = (c_uint32 * rank.value)()
    if rank.value:
        assert call("Execution_getOutputOperandDimensions", execution, position, dims) == result
    return list(dims), result
