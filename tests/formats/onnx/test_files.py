"""How ONNX files store things, and what is said about those that cannot be read."""

import functools

import numpy as np
import onnx
import pytest
from formats.onnx.graphs import assert_same, check, graph, load, model, node, random, value
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from harness import engine

X = random(2, 3)
WEIGHTS = random(3, 400)
INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (4, 8, 16, 32, 64)]


def refusal(source, status, **options):
    if isinstance(source, onnx.ModelProto):
        source = source.SerializeToString()
    with pytest.raises(engine.UlnaError) as caught:
        engine.Model(source, **options)
    assert caught.value.status == status, caught.value
    return caught.value.message


def product():
    return model([node("MatMul", "x w")], {"x": X}, constants={"w": WEIGHTS})


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("name", ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL", *INTEGERS])
def test_every_type_in_raw_and_typed_fields(name, raw):
    code = getattr(TensorProto, name)
    numbers = [1, 0, 1] if name == "BOOL" else [7, 0, 3] if name[0] == "U" else [-7, 0, 3]
    array = np.array(numbers).astype(helper.tensor_dtype_to_np_dtype(code))
    for padding in range(1, 9):  # moves the data through every alignment
        tensor = numpy_helper.from_array(array) if raw else helper.make_tensor("", code, [3], array)
        assert bool(tensor.raw_data) == raw
        tensor.name = "w"
        proto = model([node("Cast", "w", to=TensorProto.DOUBLE)], [], producer_name="p" * padding)
        proto.graph.initializer.append(tensor)
        assert load(proto).run()[0].tolist() == numbers


@pytest.mark.parametrize("ir_version", [3, 4, 99])
def test_an_input_with_an_initialiser_is_a_constant(ir_version):
    proto = model(
        [node("MatMul", "x w")],
        {"w": WEIGHTS, "x": X},
        "y",
        {"w": WEIGHTS},
        8,
        ir_version=ir_version,
    )
    loaded = load(proto)
    assert [port.name for port in loaded.inputs] == ["x"]
    assert_same(loaded.run([X]), [X @ WEIGHTS])


@pytest.mark.parametrize("declared", [["unk__7", 1], ["a.b", "c"], [5, 5], [9], [2**60, 2**60]])
def test_declared_output_shapes_are_only_hints(declared):
    proto = model(
        [node("Neg", "x")], [value("x", shape=["unk__6", 3])], [value("y", shape=declared)]
    )
    loaded = load(proto)
    assert loaded.inputs[0].shape == (-1, 3)
    assert_same(loaded.run([X]), [-X])


def test_outputs_may_be_inputs_constants_or_repeats():
    nodes = [node("Identity", "x", "a"), node("Identity", "w", "b"), node("Dropout", "a", "c")]
    loaded = load(model(nodes, {"x": X}, "a b c x", {"w": WEIGHTS}))
    assert [port.name for port in loaded.outputs] == ["a", "b", "c", "x"]
    assert_same(loaded.run([X]), [X, WEIGHTS, X, X])


def test_tensors_and_layers_keep_their_names():
    nodes = [node("Neg", "x", "inner/é", name="first"), node("Exp", "inner/é")]
    loaded = load(model(nodes, {"x": X}), extra_outputs=["inner/é"], simplify=False)
    assert_same(loaded.run([X]), [np.exp(-X), -X])
    assert [placement.name for placement in loaded.placements] == ["first", "y"]


def test_metadata_is_kept():
    proto = model([node("Neg", "x")], {"x": X}, producer_name="pytorch", model_version=7)
    helper.set_model_props(proto, {"names": "{0: 'person'}", "empty": ""})
    proto.graph.name, proto.graph.doc_string = "main", "Negates"
    wanted = {
        "producer_name": b"pytorch",
        "model_version": b"7",
        "graph_doc_string": b"Negates",
        "graph_name": b"main",
        "names": b"{0: 'person'}",
        "empty": b"",
    }
    assert list(load(proto).metadata.items()) == list(wanted.items())


def test_a_fixed_input_size_can_be_overridden():
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape zero", "batch"),
        node("Unsqueeze", "batch axes", "batches"),
        node("Concat", "batches rest", "flat", axis=0),
        node("Reshape", "x flat"),
    ]
    proto = model(nodes, {"x": random(2, 3, 4)}, constants={"zero": 0, "axes": [0], "rest": [-1]})
    check(proto, {"x": random(2, 3, 4)})
    larger = random(5, 3, 2)
    assert_same(load(proto, shapes={"x": larger.shape}).run([larger]), [larger.reshape(5, 6)])


def external(folder, **entries):
    """Saves a model in `folder`, with its weights beside it and these entries to say where."""
    proto = product()
    weights = proto.graph.initializer[0]
    (folder / "weights.bin").write_bytes(b"\0" * 3 + weights.raw_data)
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, text in {"location": "weights.bin", "offset": "3", **entries}.items():
        weights.external_data.add(key=key, value=text)
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return folder / "model.onnx"


def test_external_data_as_onnx_saves_it(tmp_path):
    path = tmp_path / "modèle.onnx"
    onnx.save(product(), path, save_as_external_data=True, location="poids été.data")
    assert path.stat().st_size < WEIGHTS.nbytes
    assert_same(engine.Model(path).run([X]), [X @ WEIGHTS])


def test_external_data_of_a_model_in_memory_needs_a_folder(tmp_path):
    source = external(tmp_path).read_bytes()
    assert_same(engine.Model(source, data_folder=tmp_path).run([X]), [X @ WEIGHTS])
    assert "'weights.bin' in: set data_folder" in refusal(source, "INVALID_ARGUMENT")


def test_external_data_past_4_gib(tmp_path):
    path = external(tmp_path, offset=str(2**32 + 8))
    with (tmp_path / "weights.bin").open("wb") as sparse:
        sparse.seek(2**32 + 8)
        sparse.write(WEIGHTS.tobytes())
    assert_same(engine.Model(path).run([X]), [X @ WEIGHTS])


@pytest.mark.parametrize(
    ("entries", "status", "words"),
    [
        ({"location": "gone.bin"}, "IO_ERROR", "gone.bin"),
        ({"location": ""}, "INVALID_MODEL", "no file is named"),
        ({"offset": "4"}, "INVALID_MODEL", "cut off"),
        ({"offset": str(2**64 - 1)}, "INVALID_MODEL", "cut off"),
        ({"offset": "-1"}, "INVALID_MODEL", "not a number"),
        ({"length": "8"}, "INVALID_MODEL", "has 8 bytes"),
    ],
)
def test_bad_external_data_is_explained(tmp_path, entries, status, words):
    assert words in refusal(external(tmp_path, **entries), status)


def test_external_data_stays_within_the_folder(tmp_path):
    external(tmp_path)
    inner = tmp_path / "inner"
    inner.mkdir()
    (inner / "link.bin").symlink_to(tmp_path / "weights.bin")
    for location in ["../weights.bin", str(tmp_path / "weights.bin"), "link.bin"]:
        path = external(inner, location=location)
        assert "outside the model's folder" in refusal(path, "INVALID_MODEL")


def test_all_that_is_unsupported_is_listed_at_once():
    nodes = [
        node("local:Mystery", "x", "a"),
        node("Relu", "a", "b", sharpness=2),
        node("Pad", "b pads", "c", mode="mirror"),
        node("Cast", "c", to=TensorProto.STRING),
    ]
    message = refusal(model(nodes, {"x": X}, constants={"pads": [0] * 4}), "UNSUPPORTED")
    for words in ["local:Mystery", "attribute 'sharpness'", "mode 'mirror'", "type string"]:
        assert words in message


@pytest.mark.parametrize(
    ("nodes", "opset", "status", "words"),
    [
        (
            [node("Squeeze", "x", axes=[0])],
            13,
            "UNSUPPORTED",
            "'axes' is not supported at opset 13",
        ),
        ([node("Neg", "z", name="n")], 21, "INVALID_MODEL", "Neg node 'n': no input, initialiser"),
        ([node("Neg", "y", "z"), node("Neg", "z")], 21, "INVALID_MODEL", "'z', unless in a cycle"),
        ([node("Add", "x")], 21, "INVALID_MODEL", "input 1 is missing"),
        ([node("Elu", "x", alpha=1)], 21, "INVALID_MODEL", "'alpha' must be a float"),
        ([node("Softmax", "x", axis=2**32)], 21, "INVALID_MODEL", "'axis' is out of range"),
        ([node("MatMul", "x x")], 21, "INVALID_MODEL", "MatMul node 'y'"),
        ([node("Einsum", "x", equation="ijk->i")], 21, "INVALID_MODEL", "does not fit"),
    ],
)
def test_a_fault_names_its_cause(nodes, opset, status, words):
    assert words in refusal(model(nodes, {"x": X}, opset=opset), status)


def test_a_tensor_too_short_for_its_shape_is_refused_before_any_allocation():
    proto = product()
    proto.graph.initializer[0].CopyFrom(helper.make_tensor("w", TensorProto.FLOAT, [1], [1]))
    proto.graph.initializer[0].dims[0] = 2**27
    assert "'w' has 1 values" in refusal(proto, "INVALID_MODEL")


@functools.cache
def busy_model():
    branch = graph([node("Softmax", "c", "s", axis=1)], [], "s")
    body = graph(
        [node("Add", "sum row", "next"), node("Neg", "next", "item")],
        [value("sum"), value("row")],
        "next item",
    )
    nodes = [
        node("Conv", "x w", "c", pads=[1, 1], strides=[2]),
        node("If", "flag", "i", then_branch=branch, else_branch=branch),
        node("Scan", "zero i", "total rows", body=body, num_scan_inputs=1),
        node("Einsum", "rows total", "e", equation="bij,ij->bi"),
        node("QuantizeLinear", "e scale"),
    ]
    constants = {"w": random(2, 1, 3), "zero": random(2, 2), "scale": np.float32(0.5)}
    proto = model(nodes, {"x": random(1, 1, 4), "flag": np.array(True)}, "y", constants)
    del proto.opset_import[1:]
    return proto.SerializeToString()


def test_a_file_cut_off_anywhere_is_refused():
    whole = busy_model()
    engine.Model(whole)
    for size in range(1, len(whole)):
        assert "cut off" in refusal(whole[:size], "INVALID_MODEL")


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.integers(0, len(busy_model()) - 1), st.integers(0, 255)),
        min_size=1,
        max_size=3,
    )
)
def test_a_damaged_file_loads_or_is_explained(changes):
    damaged = bytearray(busy_model())
    for position, byte in changes:
        damaged[position] = byte
    try:
        engine.Model(bytes(damaged))
    except engine.UlnaError as error:
        assert error.status in ("INVALID_MODEL", "UNSUPPORTED", "LIMIT_EXCEEDED"), error
