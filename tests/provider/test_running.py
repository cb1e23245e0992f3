"""Runs of a session: shapes, initialisers, memory, threads, options and errors."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from formats.onnx.graphs import node, value

import ulna
from formats.onnx import graphs
from harness import shell
from harness.build import BUILD
from provider import sessions
from provider.dense import B, W, X, dense


def test_the_package_knows_where_the_library_is():
    assert sessions.LIBRARY.samefile(ulna.provider_path())


def test_the_library_exports_two_functions_and_needs_no_onnx_runtime():
    symbols = shell.run("nm", "-D", "--defined-only", "--just-symbols", sessions.LIBRARY)
    assert symbols.split() == ["CreateEpFactories", "ReleaseEpFactory"]
    assert "onnxruntime" not in shell.run("readelf", "--dynamic", sessions.LIBRARY)


# ---- Shapes


def test_shapes_change_from_run_to_run():
    sessions.check(dense(), *({"x": graphs.random(n, 16)} for n in (1, 40, 0, 1)))


def test_shapes_that_depend_on_data():
    feeds = [{"x": np.float32(x)} for x in ([0, 2, 3], [0, 0, 0], [1, 0, 0])]
    model = graphs.model([node("NonZero", "x"), node("Neg", "x", "z")], feeds[0], "y z")
    assert not sessions.left(sessions.check(model, *feeds))


def test_an_unknown_rank_is_not_a_scalar():
    model = graphs.model([node("Neg", "x")], [value("x")])
    session = sessions.check(model, {"x": X}, {"x": np.array(2, np.float32)})
    assert not sessions.left(session)
    with pytest.raises(Exception, match="a rank above 8"):
        session.run(None, {"x": np.ones([1] * 9, np.float32)})


def test_a_list_of_one_passes_for_a_scalar():
    model = graphs.model([node("Mul", "x k")], {"x": X, "k": np.float32(0)})
    sessions.check(model, {"x": X, "k": np.float32([2])})


def test_results_outlive_later_runs():
    session = sessions.start(graphs.model([node("Neg", "x")], {"x": X}))
    first, second = (session.run(None, {"x": x})[0] for x in (X, 2 * X))
    graphs.assert_same([first, second], [-X, -2 * X])


@pytest.mark.parametrize("shape", [(16, 16), ("n", 16)])
def test_an_output_may_be_bound_over_an_input(shape):
    x, w = graphs.random(16, 16), graphs.random(16, 16).T
    nodes = [node("Transpose", "x"), node("MatMul", "x w", "z")]
    session = sessions.start(graphs.model(nodes, [value("x", shape=shape)], "y z", {"w": w}))
    state = onnxruntime.OrtValue.ortvalue_from_numpy(x.copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    graphs.assert_same(binding.copy_outputs_to_cpu(), [x.T, x @ w])


# ---- Initialisers


def test_external_data(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(dense(), path, save_as_external_data=True, location="weights", size_threshold=0)
    assert not sessions.left(sessions.check(path, {"x": X}))


def test_an_initialiser_that_the_program_supplies():
    options, w = sessions.session_options(), onnxruntime.OrtValue.ortvalue_from_numpy(2 * W)
    options.add_external_initializers(["w"], [w])
    model = dense()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "absent")
    model.graph.initializer[0].ClearField("raw_data")
    graphs.assert_same(sessions.start(model, options).run(None, {"x": X}), [X @ (2 * W) + B])


def test_initialisers_are_overridden_for_one_run():
    overrides = [{}, {"b": B}, {"b": -B}, {}, {"w": 2 * W}, {"w": -W, "b": 3 * B}, {}]
    session = sessions.check(dense("w", "b"), *({"x": X, **each} for each in overrides))
    assert not sessions.left(session)


def test_an_override_is_noticed_when_it_changes_in_place():
    session, w = sessions.start(dense("w")), W.copy()
    for _ in range(2):
        graphs.assert_same(session.run(None, {"x": X, "w": w}), [X @ w + B])
        w[-1, -1] += 1


def test_an_override_may_differ_only_in_shape():
    c = np.float32([[1, 2]])
    inputs = [value("x", shape=[2, 2]), value("c", shape=[None, None])]
    model = graphs.model([node("Add", "x c")], inputs, "y", {"c": c})
    sessions.check(model, {"x": X[:, :2]}, {"x": X[:, :2], "c": c.T})


# ---- Threads


def test_threads_share_a_session():
    session = sessions.start(dense("w", "b"), threads="2")

    def work(caller):
        for turn in range(60):
            x = graphs.random(1 + (caller + turn) % 9, 16)
            feed = {"x": x, "w": W, "b": B}
            if turn > 20 + caller:
                feed["wb"[caller % 2]] = feed["wb"[caller % 2]] * turn
            graphs.assert_same(session.run(None, feed), [x @ feed["w"] + feed["b"]], atol=1e-3)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))


@pytest.mark.parametrize(
    ("entry", "options", "workers"), [("3", {}, 2), ("1", {}, 0), ("3", {"threads": "2"}, 1)]
)
def test_the_number_of_threads(entry, options, workers):
    x = graphs.random(256, 256)
    model = graphs.model([node("MatMul", "x w")], {"x": x}, "y", {"w": x})
    session_options = sessions.session_options()
    session_options.add_session_config_entry("session.intra_op_num_threads", entry)
    session = sessions.start(model, session_options, **options)
    before = set(os.listdir("/proc/self/task"))
    session.run(None, {"x": x})
    assert len(set(os.listdir("/proc/self/task")) - before) == workers


# ---- Options and errors


def test_a_plug_in_gets_what_it_supports():
    model = graphs.model([node("Exp", "x", "a"), node("Softmax", "a")], {"x": X})
    plugin = str(BUILD / "tests/plugins/smallest.so")
    session = sessions.check(model, {"x": X}, plugin=plugin, backends="smallest")
    assert sessions.partitions(session) == [["Exp"]]


def test_precision_reaches_the_model():
    x, w = graphs.random(8, 64), graphs.random(64, 64)
    model = graphs.model([node("MatMul", "x w")], {"x": x}, "y", {"w": w})
    (y,) = sessions.start(model, precision="bf16").run(None, {"x": x})
    assert 1e-4 < graphs.distance(y, x @ w) < 1e-2


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"thread": "2"}, "no option 'thread'"),
        ({"backends": "cpu,npu"}, "npu"),
        ({"cpu.threads": "many"}, "many"),
        ({"plugin": "missing.so"}, "missing.so"),
        ({"exclude": "softmax"}, "exclusion 'softmax'"),
    ],
)
def test_a_bad_option_is_named(options, named):
    with pytest.raises(Exception, match=named):
        sessions.start(dense(), **options)


def test_a_failed_run_names_its_node_and_the_next_succeeds():
    nodes = [node("Gather", "w i", name="lookup")]
    session = sessions.start(graphs.model(nodes, {"i": np.int64([0])}, "y", {"w": W}))
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*lookup"):
        session.run(None, {"i": np.int64([16])})
    graphs.assert_same(session.run(None, {"i": np.int64([3])}), [W[3:4]])
