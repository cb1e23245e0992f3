"""Sharing one delegate, and giving everything back."""

import ctypes
import gc
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from delegate.running import STRICT, load
from delegate.test_graphs import ROW, WEIGHTS, dense, dilate, rows, sandwich
from formats.tflite.litert import LiteRT, assert_agrees
from formats.tflite.test_control import recurrence
from formats.tflite.writer import Graph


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


class MallocInfo(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    ]


def resources():
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    info = mallinfo()
    return info.uordblks + info.hblkhd, *(len(os.listdir(f"/proc/self/{x}")) for x in ("task", "fd"))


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
    assert not threads.any()
    assert not files.any()
    assert memory.min() < 20 * 32, memory  # one of malloc's smallest blocks in every tenth cycle
