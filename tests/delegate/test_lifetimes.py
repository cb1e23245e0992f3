"""Sharing one delegate and memory, and giving everything back."""

import ctypes
import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from formats.tflite.litert import LiteRT, assert_agrees
from formats.tflite.test_control import recurrence
from formats.tflite.writer import Graph

from delegate.running import STRICT, load
from delegate.test_graphs import ROW, WEIGHTS, dense, dilate, rows, sandwich


def test_interpreters_on_several_threads_share_a_delegate_and_no_state():
    g, shared = Graph(), load({"threads": 2})
    g.output(recurrence(g, dilate(g, dense(g, g.input(ROW)))))
    models = [g.bytes(), sandwich().bytes()]

    def work(number):
        for _ in range(5):
            model = models[number % 2]
            ours, theirs = LiteRT(model, delegate=shared), LiteRT(model)
            for step in range(10):
                inputs = [ROW * (number - step) / 8]
                assert_agrees(ours.run(inputs)[0], theirs.run(inputs)[0])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_second_delegate_gets_what_the_first_leaves():
    g = Graph()
    g.output(dense(g, g.op("EXP", dense(g, g.input(ROW)))))
    g.table.tensors[3].shape = ROW.shape
    delegates = [load({"backends": "cpu", "exclude": "cpu:exp"}), load(STRICT)]
    interpreter = Interpreter(model_content=g.bytes(), experimental_delegates=delegates)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, ROW)
    interpreter.invoke()
    assert [op["op_name"] for op in interpreter._get_ops_details()].count("DELEGATE") == 3
    assert_agrees(interpreter.get_tensor(5), np.exp(ROW @ WEIGHTS.T) @ WEIGHTS.T)


class Tensor(ctypes.Structure):
    """The beginning of TfLiteTensor."""

    _fields_ = [
        ("type", ctypes.c_int),
        ("data", ctypes.c_void_p),
        ("dims", ctypes.c_void_p),
        ("params", ctypes.c_int * 2),
        ("allocation_type", ctypes.c_int),
    ]


class Spy:
    """A delegate that takes nothing, and keeps the context: Python cannot set an allocation."""

    def __init__(self):
        self.prepare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(self.keep)
        self.fields = (ctypes.c_void_p * 7)(
            0, ctypes.cast(self.prepare, ctypes.c_void_p), 0, 0, 0, 1
        )

    def keep(self, context, _):
        self.context = context
        return 0

    def _get_native_delegate_pointer(self):
        return ctypes.addressof(self.fields)

    def first_tensor(self):
        return Tensor.from_address((ctypes.c_void_p * 3).from_address(self.context)[2])


def test_an_output_may_be_given_the_memory_of_an_input():
    g, x = Graph(), np.arange(4096, dtype=np.float32)
    g.op("REVERSE_V2", out="float32")  # so that the output is the first tensor
    g.table.operators[0].inputs = [g.input(x).index, g.ints([0]).index]
    g.table.outputs = [0]
    spy = Spy()
    interpreter = Interpreter(model_content=g.bytes(), experimental_delegates=[spy, load(STRICT)])
    interpreter.allocate_tensors()
    interpreter.set_tensor(1, x)
    output = spy.first_tensor()
    output.data, output.allocation_type = interpreter.tensor(1)().ctypes.data, 6  # kTfLiteCustom
    interpreter.invoke()
    np.testing.assert_array_equal(interpreter.get_tensor(1), x[::-1])


class MallocInfo(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = [
        ("before", ctypes.c_size_t * 4),
        ("hblkhd", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("uordblks", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    ]


def resources():
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    info = mallinfo()
    return info.uordblks + info.hblkhd, *(
        len(os.listdir(f"/proc/self/{x}")) for x in ("task", "fd")
    )


def test_a_thousand_cycles_leak_nothing():
    """Each has a split graph and an empty dynamic output. Some are resized, and some fail."""
    g = Graph()
    x = g.input(ROW)
    y = g.op("GREATER", dense(g, dilate(g, dense(g, x))), g.constant(np.float32(99)), out="bool")
    g.output(g.op("WHERE", y, out="int64"))
    model = g.bytes()

    def cycle(number):
        ours = LiteRT(model, delegate=load({"backends": "CpuAcc", "number-of-threads": 2}))
        for count in range(1, 5 if number % 10 == 0 else 2):
            assert ours.run(rows(count))[0].shape == (0, 2)
        if number % 10 == 1:
            with pytest.raises(RuntimeError, match="DILATE"):
                LiteRT(model, delegate=load(STRICT))

    # Python's tables grow now and then, but a leak shows in every stretch.
    marks = []
    for number in range(1000):
        cycle(number)
        if number % 200 == 199:
            marks.append(resources())
    memory, threads, files = np.diff(marks, axis=0).T
    assert threads.sum() <= 0
    assert files.sum() <= 0
    assert memory.min() < 20 * 32, memory  # one of malloc's smallest blocks in every tenth cycle
