"""Graphs that are divided between LiteRT and Ulna, and shapes that change.

The tests of the importer take each operator, loops, branches and variables through the delegate.
"""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from formats.tflite.litert import LiteRT, assert_agrees
from formats.tflite.test_control import ZERO, repeat
from formats.tflite.test_scales import in_blocks
from formats.tflite.test_signatures import entry, initializer_of, total, write
from formats.tflite.writer import RELU, VALID, Encoding, Graph

from delegate.running import STRICT, Log, delegated, load
from delegate.test_models import NPU

ROW = np.float32([[1, -2, 3]])
WEIGHTS = np.linspace(-1, 1, 9, dtype=np.float32).reshape(3, 3)


def shaped(tensor, *shape):
    tensor.table.shape = list(shape)
    return tensor


def rows(count):
    return [np.arange(3 * count, dtype=np.float32).reshape(count, 3) - 4]


def assert_runs_alike(graph, runs=None, options=None):
    ours, theirs = delegated(graph.bytes(), options), LiteRT(graph.bytes())
    for inputs in runs or [graph.feeds]:
        for found, expected in zip(ours.run(inputs), theirs.run(inputs), strict=True):
            assert_agrees(found, expected)


def dense(g, x, weights=None):
    return shaped(g.op("FULLY_CONNECTED", x, weights or g.constant(WEIGHTS), None), 1, 3)


def dilate(g, x):
    """Only LiteRT has it."""
    return shaped(g.op("DILATE", x, g.ints([2, 1]), g.constant(np.float32(0.5))), 1, 3)


def sandwich():
    g = Graph()
    g.output(g.op("TANH", dense(g, dilate(g, dense(g, g.input(ROW))))))
    return g


# ---- Dividing


def test_an_operator_that_only_litert_has_runs_between_two_partitions(capfd):
    assert_runs_alike(sandwich(), [rows(1), rows(3), rows(2), rows(5), rows(1)])
    log = Log(capfd)
    assert log.left[0] == "DILATE"
    assert {kind for kind, _ in log.layers} >= {"matmul"}


def test_without_fallback_it_is_an_error_that_names_the_operator():
    with pytest.raises(RuntimeError, match=r"node 1 \(DILATE\): Ulna does not have this operator"):
        delegated(sandwich().bytes(), STRICT)


def test_strings_stay_with_litert(capfd):
    g = Graph()
    x = g.input(ROW)
    words = g.tensor("string", [3])
    g.table.inputs.append(words.index)
    best = g.op("ARG_MAX", x, g.ints(1), out="int32", output_type=schema.TensorType.INT32)
    g.output(g.op("GATHER", words, shaped(best, 1)))
    assert delegated(g.bytes()).run([ROW, np.array([b"a", b"b", b"c"])])[0].tolist() == [b"c"]
    log = Log(capfd)
    assert (log.left, log.partitions) == (["GATHER"], 1)


def test_constants_are_computed_by_whoever_reads_them(capfd):
    g = Graph()
    narrow = g.constant(WEIGHTS.astype(np.float16))
    shared, own, shown = (shaped(g.op("DEQUANTIZE", narrow, out="float32"), 3, 3) for _ in range(3))
    y = dense(g, dilate(g, dense(g, g.input(ROW), own)), own)
    g.output(dense(g, dense(g, y, shared), shown), dilate(g, shared), shown)
    assert_runs_alike(g, [rows(1), [-ROW]])
    log = Log(capfd)
    assert "convert" not in {kind for kind, _ in log.layers}
    assert set(log.copies) <= {shown.table.name}


def test_a_partition_may_have_nothing_but_the_weights_of_a_later_one():
    g = Graph()
    weights = g.op("DEQUANTIZE", g.constant(WEIGHTS.astype(np.float16)), out="float32")
    g.output(dense(g, dilate(g, g.input(ROW)), shaped(weights, 3, 3)))
    assert_runs_alike(g)


def test_a_node_that_the_importer_cannot_read_is_found_and_left(capfd):
    """The file gives no shape to DILATE's result, so it seems to be a scalar."""
    g = Graph()
    y = shaped(g.op("EXP", shaped(dilate(g, g.op("NEG", g.input(ROW))))), 1, 3)
    y = shaped(g.op("TRANSPOSE", shaped(g.op("SIN", y), 1, 3), g.ints([1, 0])), 3, 1)
    g.output(g.op("COS", y))
    assert_runs_alike(g)
    log = Log(capfd)
    assert (log.left, log.partitions) == (["DILATE", "TRANSPOSE"], 3)


def test_nodes_that_meet_in_a_variable_are_not_reordered(capfd):
    """DILATE reads what RNN has just written, but LiteRT would take it to be ready at once."""
    g = Graph()
    x, weights, state = g.input(ROW), g.constant(WEIGHTS), g.variable("float32", ROW.shape)
    y = g.op("RNN", dilate(g, x), weights, weights, g.constant(ROW[0]), state)
    g.output(y, dilate(g, state))
    ours = delegated(g.bytes())
    assert Log(capfd).partitions == 0
    np.testing.assert_array_equal(*ours.run([ROW]))


def test_every_tensor_can_be_kept():
    g = Graph()
    inner = dense(g, g.input(ROW))
    g.output(g.op("TANH", inner))
    ours = LiteRT(g.bytes(), keep_tensors=True, delegate=load(STRICT))
    ours.run([ROW])
    assert_agrees(ours.tensor(inner.index), ROW @ WEIGHTS.T)


def test_a_plug_in_runs_a_custom_operator_that_litert_lacks():
    g = Graph()
    x = g.input(np.uint8([[0, 10, 255]]))
    g.output(shaped(g.op("npu:Invert", x), 1, 3))
    ours = delegated(g.bytes(), {**NPU, "backends": "npu,cpu"})
    assert ours.run(g.feeds)[0].tolist() == [[255, 245, 0]]


# ---- Rare options


def test_a_quant_spec_stays_with_litert(capfd):
    spec = np.frombuffer(bytes(flexbuffers.Dumps({"spec": "cint2_fp32_int4_e8m0_drq"})), np.uint8)
    for options, left in ({"quant_spec": spec}, ["FULLY_CONNECTED"]), ({}, []):
        g = Graph()
        weights = g.constant(np.ones((2, 32), np.int8), Encoding("int2", [0.5, 2]))
        x = g.input(np.ones((1, 32), np.float32))
        g.output(g.op("FULLY_CONNECTED", x, weights, None, **options))
        g.model.operatorCodes[0].version = 15
        delegated(g.bytes())
        assert Log(capfd).left == left


@pytest.mark.parametrize("block", [[1, 16], [1, 32], [16, 1], [32, 32]])
def test_a_block_shape_is_passed_on(block):
    assert_runs_alike(in_blocks(block, [64 // side for side in block]), options=STRICT)


def test_an_option_that_is_newer_than_the_version_stays_with_litert(capfd):
    g = Graph()
    x, weights = g.input(-ROW.reshape(1, 1, 1, 3)), g.constant(WEIGHTS.reshape(3, 1, 1, 3))
    window = {"stride_h": 1, "stride_w": 1, "fused_activation_function": RELU}
    g.output(g.op("TRANSPOSE_CONV", g.ints([1, 1, 1, 3]), weights, x, out=x, **window))
    g.model.operatorCodes[0].version = 1
    assert_runs_alike(g)
    assert Log(capfd).left == ["TRANSPOSE_CONV"]


def test_the_type_in_the_options_wins_over_the_tensors():
    g = Graph()
    wide = schema.TensorType.INT64
    g.output(g.op("ARG_MAX", g.input(ROW), g.ints(1), out="int32", output_type=wide))
    assert_runs_alike(g)


def test_a_bfloat16_tensor_is_taken():
    g = Graph()
    g.output(g.op("CAST", g.op("CAST", g.input(ROW + 0.01), out="bfloat16"), out="float32"))
    assert_runs_alike(g, options=STRICT)


# ---- Shapes


def test_sizes_that_keep_changing_are_left_open(capfd):
    g = Graph()
    g.output(g.op("TANH", dense(g, g.input(ROW))))
    ours = delegated(g.bytes(), STRICT)
    for count in (1, 1, 4, 2, 7, 3, 1):
        ours.interpreter.resize_tensor_input(0, [count, 3])
        ours.interpreter.allocate_tensors()
        assert ours.interpreter.get_output_details()[0]["shape"].tolist() == [count, 3]
        assert_agrees(ours.run(rows(count))[0], np.tanh(rows(count)[0] @ WEIGHTS.T))
    assert_agrees(ours.run([ROW[None]])[0], np.tanh(ROW @ WEIGHTS.T))
    log = Log(capfd)
    assert (log.compilations, log.copies) == (["exact", "exact", "open", "exact"], [])


def test_a_shape_that_does_not_fit_is_an_error_and_the_next_one_works():
    g = Graph()
    g.output(g.op("RESHAPE", g.op("NEG", g.input(ROW)), g.ints([3])))
    ours = delegated(g.bytes(), STRICT)
    for _ in range(3):
        with pytest.raises(RuntimeError, match=r"ulna: .*RESHAPE"):
            ours.run(rows(2))
        ours.shapes = None
        assert_agrees(ours.run([ROW])[0], -ROW[0])


def test_placeholder_sizes_need_not_fit():
    """A signature's runner has XNNPACK prepare the graph before the program can resize it."""
    g = Graph()
    x = g.input(np.ones((1, 1, 1, 3), np.float32), shape_signature=[1, -1, -1, 3])
    weights, bias = g.constant(np.ones((1, 3, 3, 3), np.float32)), g.constant(np.float32([1]))
    y = g.op("CONV_2D", x, weights, bias, padding=VALID, stride_h=1, stride_w=1)
    y = g.op("RESHAPE", y, g.ints([4]))
    g.output(y)
    g.signature("main", {"x": x}, {"y": y})
    interpreter = delegated(g.bytes(), STRICT).interpreter
    interpreter.allocate_tensors()
    with pytest.raises(RuntimeError, match="ulna: operator"):
        interpreter.invoke()
    found = interpreter.get_signature_runner()(x=np.ones((1, 4, 4, 3), np.float32))
    assert found["y"].tolist() == [28] * 4


def test_sizes_that_depend_on_data_cross_the_border_both_ways(capfd):
    g = Graph()
    x = g.input(ROW[0])
    found = g.op("WHERE", g.op("GREATER", x, g.constant(np.float32(0)), out="bool"), out="int64")
    picked = shaped(g.op("GATHER_ND", x, found), 1)
    spread = g.op("DILATE", picked, g.ints([2]), g.constant(np.float32(0.5)))
    g.output(picked, g.op("EXP", shaped(spread, 1)))
    assert_runs_alike(g, [[np.float32([1, a, b])] for a in (1, -1) for b in (1, -1)] * 3)
    assert len(Log(capfd).compilations) <= 4


def test_what_a_backend_refuses_after_a_resize_runs_on_the_processor(capfd):
    """The accelerator takes no empty tensor, and by then LiteRT has given the node up."""
    g, like = Graph(), Encoding("int8", 0.5)
    g.output(g.op("RELU", g.input(np.int8([[-1, 1]]), like)))
    ours = delegated(g.bytes(), {**NPU, "backends": "npu"})
    assert ours.run(g.feeds)[0].tolist() == [[0, 1]]
    assert ours.run([np.zeros((0, 2), np.int8)])[0].shape == (0, 2)
    assert "some layers run on the processor instead" in Log(capfd).text


def test_a_run_that_fails_says_why_and_the_next_one_works():
    g = Graph()
    g.output(g.op("GATHER", g.constant(WEIGHTS), g.input(np.int32([1]))))
    ours = delegated(g.bytes(), STRICT)
    with pytest.raises(RuntimeError, match=r"ulna: .*index 7"):
        ours.run([np.int32([7])])
    assert_agrees(ours.run(g.feeds)[0], WEIGHTS[1:2])


# ---- Subgraphs


def test_the_body_of_a_loop_runs_on_ulna_and_is_not_compiled_for_each_turn(capfd):
    g = Graph()
    count, x = g.input(ZERO), g.input(ROW)

    def step(body, v):
        return [body.op("CONCATENATION", dense(body, v), body.constant(ROW))]

    g.output(*repeat(g, count, [(x, ROW)], step))
    assert_runs_alike(g, [[np.array(turns, np.int32), ROW] for turns in (9, 0, 4)])
    log = Log(capfd)
    assert set(log.left) == {"WHILE"}
    assert ("matmul", "cpu") in log.layers
    assert len(log.compilations) < 9


def test_signatures_share_a_variable(capfd):
    g = Graph()
    once = initializer_of(g, lambda once: once.constant(ROW))
    entry(g, "write", lambda g, x: write(g, dense(g, x)), initializer=once)
    entry(g, "read", lambda g, x: g.op("MUL", x, total(g, ROW.shape)), initializer=once)
    interpreter = delegated(g.bytes()).interpreter
    read, store = (interpreter.get_signature_runner(name) for name in ("read", "write"))
    assert_agrees(read(x=ROW)["y"], ROW * ROW)
    store(x=ROW)
    assert_agrees(read(x=rows(2)[0])["y"], rows(2)[0] * (ROW @ WEIGHTS.T))
    assert {kind for kind, _ in Log(capfd).layers} >= {"matmul", "mul"}
