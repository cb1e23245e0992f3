"""Files as tools really write them, and the ways in which they reach Ulna."""

import json
import os
import pickle
import subprocess
import threading

import numpy as np
import onnx
import pytest
from formats.onnx.graphs import assert_same, check, graph, load, model, node, oracle, random, value
from formats.onnx.test_files import WEIGHTS, X, external, product, refusal
from onnx import helper

import ulna
from harness import engine
from harness.build import BUILD


def shuffled(nodes, seed):
    return [nodes[i] for i in np.random.default_rng(seed).permutation(len(nodes))]


@pytest.mark.parametrize("seed", range(6))
def test_nodes_come_in_any_order_in_graphs_and_subgraphs(seed):
    inner = graph([node("Mul", "far t", "deep")], [], "deep")
    taken = [
        node("Add", "a x", "t"),
        node("If", "flag", "u", then_branch=inner, else_branch=inner),
        node("Neg", "u", "v"),
    ]
    other = graph([node("Identity", "b", "w")], [], "w")

    def nodes(taken):
        return [
            node("Abs", "x", "a"),
            node("Sqrt", "a", "b"),
            node("Exp", "x", "far"),
            node("If", "flag", "i", then_branch=graph(taken, [], "v"), else_branch=other),
            node("Sub", "i b"),
        ]

    feeds = [{"x": X, "flag": np.array(flag)} for flag in (True, False)]
    peer = oracle(model(nodes(taken), feeds[0]).SerializeToString())
    loaded = load(model(shuffled(nodes(shuffled(taken, seed)), seed), feeds[0]))
    for feed in feeds:
        assert_same(loaded.run(feed), peer.run(None, feed))


def test_the_nodes_of_a_function_come_in_any_order():
    nodes = [node("Sub", "b a", "c"), node("Exp", "a", "b")]
    function = helper.make_function("local", "F", "a", "c", nodes, [helper.make_opsetid("", 21)])
    proto = model([node("local:F", "x")], {"x": X}, functions=[function])
    assert_same(load(proto).run([X]), [np.exp(X) - X])


def test_a_name_within_a_subgraph_is_not_the_one_outside():
    branch = graph([node("Neg", "x", "y")], [], "y")
    nodes = [node("Exp", "i"), node("If", "flag", "i", then_branch=branch, else_branch=branch)]
    feed = {"x": X, "flag": np.array(True)}
    assert_same(load(model(nodes, feed)).run(feed), [np.exp(-X)])


def test_a_long_chain_written_backwards():
    count = 100_000
    nodes = [node("Identity", f"t{i + 1}", f"t{i}") for i in range(count)]
    assert_same(load(model(nodes, {f"t{count}": X}, "t0")).run([X]), [X])


def field(number, content):
    assert number < 16 and len(content) < 2**14
    return bytes([number << 3 | 2, len(content) & 127 | 128, len(content) >> 7]) + content


def wire(message):
    return message.SerializeToString()


def test_messages_that_come_twice_are_merged():
    weights = onnx.numpy_helper.from_array(X)
    halves = [onnx.TensorProto(dims=X.shape), onnx.TensorProto(data_type=1, raw_data=X.tobytes())]
    attribute = wire(onnx.AttributeProto(name="value", type=onnx.AttributeProto.TENSOR))
    attribute += b"".join(field(5, wire(half)) for half in halves)
    constant = wire(node("Constant", "", "w")) + field(5, attribute)
    port = wire(value("x", shape=[2])) + wire(value("x", shape=[3]))
    parts = [
        field(1, constant) + field(11, port),
        wire(graph([node("Add", "x w")], [])),
        wire(onnx.GraphProto(doc_string="hello")),
    ]
    head = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", 21)])
    source = wire(head) + b"".join(field(7, part) for part in parts)
    assert onnx.load_from_string(source).graph.node[0].attribute[0].t == weights
    loaded = engine.Model(source)
    assert loaded.inputs[0].shape == (2, 3)
    assert_same(loaded.run([X]), oracle(source).run(None, {"x": X}))


def test_a_damaged_message_that_comes_again_as_a_number_is_an_error():
    cut_off_type, type_as_number = field(2, b"\x0a\x7f"), b"\x10\x01"
    port = wire(onnx.ValueInfoProto(name="x")) + cut_off_type + type_as_number
    source = wire(model([node("Neg", "x")], [])) + field(7, field(11, port))
    with pytest.raises(engine.UlnaError, match="damaged"):
        engine.Model(source)


@pytest.mark.parametrize("seed", range(6))
def test_a_models_fields_come_in_any_order(seed):
    proto = model([node("Neg", "x")], {"x": X}, producer_name="p", doc_string="d")
    fields = [wire(onnx.ModelProto(**{key.name: given})) for key, given in proto.ListFields()]
    assert_same(engine.Model(b"".join(shuffled(fields, seed))).run([X]), [-X])


def hub_cache(root):
    """The model's path in a snapshot, whose files are links into a folder of blobs."""
    blobs, snapshot = root / "blobs", root / "snapshots/revision/onnx"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    external(blobs)
    for name, blob in (("model.onnx", "aa"), ("weights.bin", "bb")):
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    return snapshot / "model.onnx"


def test_external_data_behind_the_links_of_a_hub_cache(tmp_path):
    loaded = ulna.load(hub_cache(tmp_path))
    for each in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert_same(each.run(X), [X @ WEIGHTS])


@pytest.mark.parametrize("moved", ["model.onnx", "weights.bin"])
def test_a_link_leads_nowhere_but_beside_the_model(tmp_path, moved):
    path = hub_cache(tmp_path)
    link, elsewhere = path.with_name(moved), tmp_path / "blobs_too"
    elsewhere.mkdir()
    (elsewhere / "cc").write_bytes(link.read_bytes())
    link.unlink()
    link.symlink_to(elsewhere / "cc")
    assert "outside the model's folder" in refusal(path, "INVALID_MODEL")


@pytest.mark.parametrize("entries", [{"length": "0"}, {"location": "./inner/../weights.bin"}])
def test_external_data_as_onnx_runtime_finds_it(tmp_path, entries):
    (tmp_path / "inner").mkdir()
    path = external(tmp_path, **entries)
    assert_same(engine.Model(path).run([X]), oracle(str(path)).run(None, {"x": X}))


def with_default():
    return model([node("MatMul", "x w")], {"w": WEIGHTS, "x": X}, constants={"w": WEIGHTS})


def test_an_initialiser_is_fed_on_request(tmp_path):
    feed = {"w": -WEIGHTS, "x": X}
    check(with_default(), {"x": X})
    loaded = ulna.load(wire(with_default()), feed_initializers=["w"])
    assert [port.name for port in loaded.inputs] == ["w", "x"]
    loaded.save(tmp_path / "saved.ulna")
    for each in (loaded, ulna.load(tmp_path / "saved.ulna")):
        assert_same(each.run(feed), oracle(wire(with_default())).run(None, feed))
    for source, words in ((product(), "'w' cannot be fed"), (tmp_path / "saved.ulna", "only an")):
        assert words in refusal(source, "INVALID_ARGUMENT", feed_initializers=["w"])


def test_the_command_takes_a_pipe_and_feeds_an_initialiser(tmp_path):
    np.save(tmp_path / "w.npy", -WEIGHTS)
    np.save(tmp_path / "x.npy", X)
    flags = ["--feed-initializer", "w", "-i", "w.npy", "-i", "x.npy", "--json"]
    for words in (["run", "-o", "out"], ["compare"]):
        command = [BUILD / "ulna", *words, "/dev/stdin", *flags]
        assert json.loads(
            subprocess.check_output(command, input=wire(with_default()), cwd=tmp_path)
        )
    assert_same([np.load(tmp_path / "out/0.npy")], [X @ -WEIGHTS])


def test_a_pipe_counts_towards_the_limit_and_has_no_folder(tmp_path):
    def run(source, *flags):
        command = [BUILD / "ulna", "explain", "/dev/stdin", *flags]
        return subprocess.run(command, input=source, capture_output=True, check=False)

    large = model([node("MatMul", "x w")], {"x": X}, constants={"w": random(3, 100_000)})
    assert run(wire(large)).returncode == 0
    assert b"max_model_bytes" in run(wire(large), "--limit", "max_model_bytes=1M").stderr
    source = external(tmp_path).read_bytes()
    assert b"has no folder" in run(source).stderr
    assert run(source, "--data-folder", tmp_path).returncode == 0


def test_a_model_from_a_pipe_can_be_saved(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    writer = threading.Thread(target=pipe.write_bytes, args=[wire(product())], daemon=True)
    writer.start()
    loaded = ulna.load(pipe)
    writer.join()
    loaded.save(tmp_path / "saved.ulna")
    assert_same(ulna.load(tmp_path / "saved.ulna").run(X), [X @ WEIGHTS])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_constants(indices):
    def with_sparse(indices):
        parts = [
            onnx.numpy_helper.from_array(np.float32([2, 3]), "w"),
            onnx.numpy_helper.from_array(indices),
        ]
        sparse = helper.make_sparse_tensor(*parts, [2, 3])
        nodes = [node("Constant", "", "c", sparse_value=sparse), node("Sum", "x w c")]
        proto = model(nodes, {"x": X})
        proto.graph.sparse_initializer.append(sparse)
        return proto

    check(with_sparse(np.int64(indices)), {"x": X})
    for wrong in (np.int64(indices) + 1, -np.int64(indices), np.int64(indices[:1])):
        assert "sparse tensor 'w'" in refusal(with_sparse(wrong), "INVALID_MODEL")
