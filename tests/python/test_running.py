"""Inputs, outputs and errors."""

import array
import gc
import io
import pickle
import re
import tracemalloc

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import helper, parser

import ulna
from harness import data
from harness.command import DIGITS, PLANTED, ROOT, chain_model, echo_model, save_model

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def arithmetic(tmp_path):
    nodes = [
        helper.make_node("Sub", ["a", "b"], ["less"]),
        helper.make_node("Add", ["a", "b"], ["more"]),
    ]
    port = ("float32", ["rows", 3])
    return ulna.load(
        save_model(tmp_path / "m.onnx", nodes, {"a": port, "b": port}, {"less": port, "more": port})
    )


def test_a_model_agrees_with_onnx_runtime_from_a_path_or_bytes():
    path = DIGITS / "digits.onnx"
    picture = np.random.default_rng(0).random((1, 1, 8, 8), np.float32)
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"picture": picture})
    for source in path, str(path), path.read_bytes(), io.BytesIO(path.read_bytes()):
        np.testing.assert_allclose(ulna.load(source).run(picture)[0], expected, atol=1e-5)


def test_a_path_leaves_a_linked_folder_as_the_system_does(tmp_path):
    (tmp_path / "link").symlink_to(DIGITS)
    assert ulna.load(tmp_path / "link/../digits/digits.onnx").inputs[0].name == "picture"


def test_inputs_and_outputs_go_by_position_or_name(arithmetic):
    for inputs in (3 * X, X), ({"b": X, "a": 3 * X},), ([3 * X, X],):
        outputs = arithmetic.run(*inputs)
        less, more = outputs
        assert outputs["less"] is outputs[0] is less and outputs["more"] is outputs[-1] is more
        np.testing.assert_array_equal(outputs, [2 * X, 4 * X], strict=True)
    assert "less" in outputs and "most" not in outputs
    with pytest.raises(KeyError, match="less"):
        outputs["most"]


def test_ports_show_symbolic_shapes(arithmetic):
    assert [(port.name, port.type, port.shape) for port in arithmetic.inputs] == [
        (name, "float32", ("rows", 3)) for name in "ab"
    ]
    assert arithmetic.run(X[:0], X[:0])[0].shape == (0, 3)


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


SHARED = {
    "array": lambda x: x,
    "read-only": lambda x: np.frombuffer(memoryview(x).toreadonly(), np.float32),
    "unpickled": lambda x: pickle.loads(pickle.dumps(x)),
    "dlpack": OnlyDLPack,
    "buffer": memoryview,
}
COPIED = {
    "strided": lambda x: np.repeat(x, 2)[::2],
    "misaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1),
    "big-endian": lambda x: x.astype(">f4"),
    "float64": lambda x: x.astype(np.float64),
    "list": lambda x: [int(value) for value in x],
    "array.array": lambda x: array.array("d", x),
}


@pytest.mark.parametrize("form", [*SHARED, *COPIED])
def test_any_form_of_array_is_taken_and_copied_only_if_it_must_be(tmp_path, form):
    values = np.arange(100_000, dtype=np.float32)
    nodes = [helper.make_node("ReduceMax", ["x"], ["y"])]
    model = ulna.load(
        save_model(tmp_path / "m.onnx", nodes, {"x": ("float32", ["n"])}, {"y": ("float32", [1])})
    )
    given = (SHARED | COPIED)[form](values)
    tracemalloc.start()
    (largest,) = model.run(given)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert largest == values[-1]
    assert (peak < values.nbytes) == (form in SHARED)


@pytest.mark.parametrize("shape", [[2, 3], ["rows", 3]])
def test_outputs_belong_to_the_caller(tmp_path, shape):
    model = ulna.load(echo_model(tmp_path, "float32", shape))
    given = X.copy()
    (first,) = model.run(given)
    given += 1
    model.run(given)
    del model
    gc.collect()
    np.testing.assert_array_equal(first, X)
    assert first.flags.owndata and first.flags.writeable


@pytest.mark.parametrize("lengths", [(20000, 20000, 30000, 10000), (20000, 20000, 10000, 30000)])
def test_large_outputs_whose_size_depends_on_data(lengths):
    """The third run has guessed wrongly, and must still count once."""
    text = """<ir_version: 10, opset_import: ["": 17]>
        g (int64 n, int64 runs) => (int64[?] y, int64 next) <int64 one = {1}> {
    end = Add(runs, n) y = Range(runs, end, one) next = Add(runs, one)
}"""
    source = parser.parse_model(text).SerializeToString()
    session = ulna.load(source, states={"next": "runs"}).session()
    outputs = [session.run(np.array(length))[0] for length in lengths]
    del session
    gc.collect()
    for runs, (output, length) in enumerate(zip(outputs, lengths, strict=True)):
        np.testing.assert_array_equal(output, np.arange(runs, runs + length))
        assert output.flags.owndata and output.flags.writeable


def test_integers_are_cast_only_if_they_fit(tmp_path):
    model = ulna.load(echo_model(tmp_path, "int32", [2]))
    assert model.run(np.int64([-1, 2**31 - 1]))[0].tolist() == [-1, 2**31 - 1]
    for values in np.int64([0, 2**31]), np.float32([0, 1]):
        with pytest.raises(TypeError, match="takes int32"):
            model.run(values)


@pytest.mark.parametrize(
    ("dtype", "values", "stored"),
    [
        ("bfloat16", [1, -2], [0x3F80, 0xC000]),
        ("int4", [-8, 7], [-8, 7]),
        ("uint4", [0, 15], [0, 15]),
    ],
)
def test_types_that_numpy_lacks_come_as_bits_or_from_ml_dtypes(tmp_path, dtype, values, stored):
    model = ulna.load(echo_model(tmp_path, getattr(ml_dtypes, dtype), [2]))
    for given in (
        np.array(values, getattr(ml_dtypes, dtype)),
        np.array(stored, model.inputs[0].dtype),
    ):
        assert model.run(given)[0].tolist() == stored
    if dtype != "bfloat16":
        with pytest.raises(ValueError, match="element 1 is outside"):
            model.run(np.array(stored, model.inputs[0].dtype) + 1)


def test_wrong_inputs_are_explained_and_the_model_runs_on(arithmetic):
    with pytest.raises(TypeError, match=r"\['a', 'b'\], but was given 1"):
        arithmetic.run(X)
    with pytest.raises(TypeError, match=r"\['a', 'b'\], not \['a', 'c'\]"):
        arithmetic.run({"a": X, "c": X})
    with pytest.raises(TypeError, match="'b' takes float32, not this uint8"):
        arithmetic.run(X, X.astype(np.uint8))
    with pytest.raises(ValueError, match="at most 8"):
        arithmetic.run(X, X.reshape([1] * 8 + [6]))
    with pytest.raises(ulna.Error, match=r"\[3,2\]") as caught:
        arithmetic.run(X, X.T)
    assert caught.value.status == "invalid_argument"
    assert not arithmetic.run(X, X)["less"].any()


@pytest.mark.parametrize(
    ("source", "options", "status", "message"),
    [
        ("absent.onnx", {}, "io_error", "absent.onnx"),
        (b"", {}, "invalid_model", "empty"),
        (DIGITS / "digits.onnx", {"backends": ["abacus"]}, "invalid_argument", "abacus"),
        (DIGITS / "digits.onnx", {"options": {"cpu.colour": 1}}, "invalid_argument", "threads"),
        (DIGITS / "digits.onnx", {"extra_outputs": "absent"}, "invalid_argument", "'absent'"),
    ],
)
def test_a_failure_to_load_has_the_librarys_message(source, options, status, message):
    with pytest.raises(ulna.Error, match=message) as caught:
        ulna.load(source, **options)
    assert caught.value.status == status


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: ulna.Model("digits.onnx"), "ulna.load"),
        (lambda model: ulna.load(helper.make_model(helper.make_graph([], "", [], []))), "bytes"),
        (lambda model: ulna.load(DIGITS / "digits.onnx", shapes=[(2, 1, 8, 8)]), "must be like"),
        (lambda model: model.run("three.png", X), "give an array"),
        (lambda model: model.session().set_state([X]), r"states \[\], but was given 1"),
        (lambda model: pickle.dumps(model.session()), "get_state"),
    ],
)
def test_a_newcomers_mistake_is_told_what_to_do(arithmetic, mistake, message):
    with pytest.raises(TypeError, match=message):
        mistake(arithmetic)


@pytest.mark.parametrize(
    "name", ["max_model_bytes", "max_session_bytes", "max_layers", "max_layer_work"]
)
def test_a_limit_can_be_lowered_or_lifted(tmp_path, name):
    path, x = chain_model(tmp_path), np.ones((4, 16), np.float32)
    with pytest.raises(ulna.Error, match=name) as caught:
        ulna.load(path, limits={name: 1}).run(x)
    assert caught.value.status == "limit_exceeded"
    assert ulna.load(path, limits={name: float("inf")}).run(x)[0].shape == x.shape
    for limits in {name: 0}, {"max_patience": 1}:
        with pytest.raises(ValueError, match=name):
            ulna.load(path, limits=limits)


def test_the_limits_are_the_librarys_own_in_their_order():
    fields = re.findall(r"uint64_t (max_\w+)", (ROOT / "include/ulna/runtime.h").read_text())
    assert tuple(fields) == ulna._loading.LIMITS


def test_plugins_exclusions_and_inner_tensors(tmp_path):
    model = ulna.load(
        chain_model(tmp_path),
        plugins=[PLANTED],
        backends=["planted", "ref"],
        exclude=["planted:last"],
        extra_outputs=["faulty_in", "faulty_out"],
    )
    report = model.explain()
    assert [layer.name for layer in report.layers if layer.backend == "planted"] == [
        "first",
        "faulty",
    ]
    assert report.layers[0].refused == {"planted": "it only has float32 Relu"}
    outputs = model.run(np.ones((4, 16), np.float32))
    np.testing.assert_allclose(outputs["faulty_out"], outputs["faulty_in"].clip(0) * 1.01, 1e-6)


def test_shapes_fix_inputs_and_profile_counts_the_work(tmp_path):
    fixed = ulna.load(echo_model(tmp_path, "float32", ["a", "b"]), shapes={"x": ["a", 3]})
    assert fixed.outputs[0].shape[1] == 3
    times = ulna.load(chain_model(tmp_path)).profile(np.ones((4, 16), np.float32))
    assert sum(time.macs for time in times) == 3 * 4 * 16 * 16
    assert "faulty" in [origin.name for time in times for origin in time.layer.origins]
    assert sum(time.seconds for time in times) > 0


@pytest.mark.parametrize("portable", [False, True])
def test_an_outputs_named_sizes_outlast_optimising_and_saving(tmp_path, portable):
    nodes = [helper.make_node("Conv", ["x", "w"], ["c"]), helper.make_node("Relu", ["c"], ["y"])]
    x, y = ("float32", ["batch", 2, "height", 5]), ("float32", ["batch", 4, "height", 5])
    weights = {"w": np.ones((4, 2, 1, 1), np.float32)}
    model = ulna.load(save_model(tmp_path / "m.onnx", nodes, {"x": x}, {"y": y}, weights))
    model.save(tmp_path / "m.ulna", portable=portable)
    for each in model, ulna.load(tmp_path / "m.ulna"):
        assert each.outputs[0].shape == ("batch", 4, "height", 5)


@pytest.mark.parametrize("portable", [False, True])
def test_a_saved_model_gives_the_same_bits(tmp_path, portable):
    model, x = ulna.load(chain_model(tmp_path)), np.ones((4, 16), np.float32)
    model.save(tmp_path / "m.ulna", portable=portable)
    for source in tmp_path / "m.ulna", (tmp_path / "m.ulna").read_bytes():
        np.testing.assert_array_equal(ulna.load(source).run(x), model.run(x), strict=True)


def test_saving_never_replaces_the_original(tmp_path):
    path = chain_model(tmp_path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match="own file"):
        ulna.load(path).save(path)
    assert path.read_bytes() == content


def test_a_quantised_input_says_how_it_is_encoded():
    model = ulna.load(data.model("mlperf_anomaly_int8.tflite"))
    assert "min_runtime_version" in model.metadata
    with pytest.raises(TypeError, match=r"takes int8.*round\(real / 0\.391015\) \+ 89"):
        model.run(np.zeros((1, 640), np.float32))
