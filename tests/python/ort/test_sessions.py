"""InferenceSession: what it says of a model, what it takes and gives, and how it fails."""

import pickle
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import ulna.onnxruntime
from harness import data

X = np.array([[1, -2]], np.float32)
IDENTITY = "g (float[2] x) => (float[2] y) { y = Identity(x) }"
WITH_DEFAULT = "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"
COUNTING = """g (int64 turns, float[1] x) => (float[1] y) {
    y = Loop(turns, "", x) <body = b (int64 i, bool go, float[1] a) => (bool more, float[1] b) {
        more = Identity(go)
        b = Neg(a)
    }>
}"""


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


@pytest.mark.parametrize(
    "element",
    [
        "float",
        "double",
        "float16",
        "bool",
        *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)),
    ],
)
def test_each_type_is_spelled_and_passed(load, element):
    session = load(f"g ({element}[N,?,3] x) => ({element}[N,?,3] y) {{ y = Identity(x) }}")
    assert described(session.get_inputs()) == [("x", f"tensor({element})", ["N", None, 3])]
    x = np.ones((2, 1, 3), "float32" if element == "float" else element)
    assert_array_equal(session.run(None, {"x": x})[0], x, strict=True)


def test_outputs_have_their_declared_shapes_filled_in_by_inference(load):
    session = load("""g (float[N,3] x, float[] any) => (
        float[A,B] named, float[7,3] fixed, float[N,4] clashing, float[3] flat, float[] open
    ) { named = Neg(x) fixed = Abs(x) clashing = Sin(x) flat = Cos(x) open = Neg(any) }""")
    assert [port.shape for port in session.get_outputs()] == [["A", 3], [7, 3], ["N", None], [], []]
    session.get_inputs()[0].shape[0] = 1
    assert str(session.get_inputs()[0]) == "NodeArg(name='x', type='tensor(float)', shape=['N', 3])"


def test_a_negative_size_is_open(ort, parse):
    model = parse("g (float[1,2] x) => (float[] y) { y = Neg(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    assert ort.InferenceSession(model.SerializeToString()).get_inputs()[0].shape == [None, 2]


@pytest.mark.parametrize(
    "name", ["mnist_float32", "silero_vad_16k_float32", "ultraface_rfb_320_float32"]
)
def test_published_models_are_described_alike(name):
    def describe(ort):
        options = ort.SessionOptions()
        options.log_severity_level = 3
        session = ort.InferenceSession(data.model(f"{name}.onnx"), options)
        lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        return list(map(described, lists))

    assert describe(ulna.onnxruntime) == describe(onnxruntime)


def test_metadata(ort, parse):
    model = parse(IDENTITY)
    assert ort.InferenceSession(model.SerializeToString()).get_modelmeta().version == 2**63 - 1
    model.producer_name, model.domain, model.doc_string, model.model_version = "p", "d", "words", 3
    model.graph.doc_string = "more"
    entries = {"character": "字\n" * 200, "producer_name": "another", "empty": ""}
    onnx.helper.set_model_props(model, entries)
    found = ort.InferenceSession(model.SerializeToString()).get_modelmeta()
    assert (found.producer_name, found.domain, found.description) == ("p", "d", "words")
    assert (found.graph_name, found.graph_description, found.version) == ("g", "more", 3)
    assert found.custom_metadata_map == entries


def test_outputs_come_in_a_list_as_they_are_named(negate):
    for names, expected in [
        (None, [-X, abs(X)]),
        ([], [-X, abs(X)]),
        (["z"], [abs(X)]),
        (("z", "y", "z"), [abs(X), -X, abs(X)]),
        ({"y": 0}.keys(), [-X]),
    ]:
        outputs = negate.run(output_names=names, input_feed={"x": X})
        assert type(outputs) is list
        assert_array_equal(outputs, expected, strict=True)


def test_inputs_may_be_lists_views_or_values(ort, negate):
    strided = np.array([[1, 0, -2]], np.float32)[:, ::2]
    for x in [[1, -2]], [X[0]], strided, np.ma.array(X), ort.OrtValue.ortvalue_from_numpy(X):
        assert_array_equal(negate.run(None, {"x": x, "unused": None})[0], -X, strict=True)
    assert negate.run(None, {"x": X[:0]})[0].shape == (0, 2)


def test_a_scalar_may_be_given_as_a_list_of_one(load):
    session = load("g (float[2] x, float by) => (float[2] y) { y = Mul(x, by) }")
    for by in np.array(3, np.float32), np.array([3], np.float32), [3]:
        assert session.run(None, {"x": X[0], "by": by})[0].tolist() == [3, -6]


@pytest.mark.parametrize(
    ("names", "feed", "kind", "words"),
    [
        (None, {"x": X.astype(float)}, "InvalidArgument", r"tensor\(double\).*tensor\(float\)"),
        (None, {"x": X[0]}, "InvalidArgument", "Invalid rank for input: x Got: 1 Expected: 2"),
        (None, {"x": X[:, :1]}, "InvalidArgument", "index: 1 Got: 1 Expected: 2"),
        (None, {"x": X, "w": X}, "InvalidArgument", "2 : INVALID_ARGUMENT : Invalid input name: w"),
        (["w"], {"x": X}, "InvalidArgument", "Invalid output name"),
        (None, {"x": None}, "Fail", "Missing Input: x"),
        (None, {"w": X}, ValueError, r"Required inputs \(\['x'\]\) are missing"),
        (None, {"x": 1.0}, RuntimeError, "float"),
        (None, {"x": np.float32(1)}, RuntimeError, "float32"),
        (None, {"x": ((1, 2),)}, RuntimeError, "'x'"),
        (None, {"x": [["one", 2]]}, RuntimeError, "list"),
        (None, [X], AttributeError, "keys"),
        ("y", {"x": X}, TypeError, "'y'"),
    ],
)
def test_a_bad_call_fails_and_leaves_the_session_sound(negate, errors, names, feed, kind, words):
    with pytest.raises(getattr(errors, kind) if isinstance(kind, str) else kind, match=words):
        negate.run(names, feed)
    assert_array_equal(negate.run(["y"], {"x": X}), [-X])


def test_a_layer_fails_by_what_is_wrong(load, errors):
    session = load("""g (float[N] x, float[M] w, int64[1] at) => (float[1] y) {
        sum = Add(x, w) y = Gather(sum, at)
    }""")
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {"x": [1, 2], "w": [1, 2], "at": [5]})
    with pytest.raises(errors.Fail):
        session.run(None, {"x": [1, 2], "w": [1, 2, 3], "at": [0]})


def test_a_bad_model_fails(ort, errors, parse, tmp_path):
    whole = parse(IDENTITY).SerializeToString()
    for source, kind in [
        (tmp_path / "missing.onnx", errors.NoSuchFile),
        (__file__, errors.InvalidProtobuf),
        (whole[:-20], errors.InvalidProtobuf),
        (b"", errors.InvalidArgument),
        (bytearray(whole), TypeError),
    ]:
        with pytest.raises(kind):
            ort.InferenceSession(source)


def test_any_damage_gives_one_of_onnx_runtimes_exceptions(parse):
    whole = parse(WITH_DEFAULT).SerializeToString()
    failures = set()
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 0x85]) + whole[at + 1 :]:
            try:
                ulna.onnxruntime.InferenceSession(damaged)
            except Exception as error:
                failures.add(type(error).__name__)
    assert failures == {"InvalidProtobuf", "InvalidArgument", "Fail", "NotImplemented"}


def test_an_operator_that_ulna_lacks_is_named(parse):
    model = parse("g (float[2] x) => (float[2] y) { y = Unheard(x) }").SerializeToString()
    with pytest.raises(ulna.onnxruntime.capi._pybind_state.NotImplemented, match="Unheard"):
        ulna.onnxruntime.InferenceSession(model)


def test_an_initializer_is_overridden_for_one_run_even_if_the_file_has_gone(ort, parse, tmp_path):
    onnx.save(parse(WITH_DEFAULT), tmp_path / "model.onnx")
    session = ort.InferenceSession(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").unlink()
    assert described(session.get_inputs()) == [("x", "tensor(float)", [2])]
    assert described(session.get_overridable_initializers()) == [("w", "tensor(float)", [2])]
    for more, expected in ({}, [2, 0]), ({"w": 10 * X[0]}, [11, -22]), ({}, [2, 0]):
        assert session.run(None, {"x": X[0], **more})[0].tolist() == expected


def test_an_initializer_is_a_constant_before_ir_version_4(ort, errors, parse):
    session = ort.InferenceSession(parse(WITH_DEFAULT, 3).SerializeToString())
    assert session.get_overridable_initializers() == []
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {"x": X[0], "w": X[0]})


@pytest.mark.parametrize(
    ("key", "attribute", "labels"),
    [("int64", "int64s = [300, -3]", (300, -3)), ("string", 'strings = ["b", "a"]', ("b", "a"))],
)
def test_zip_map_gives_dictionaries(load, key, attribute, labels):
    session = load(f"""g (float[N,2] x) => (float[N,2] y, seq(map({key}, float)) maps) {{
        y = Neg(x)
        zipped = ai.onnx.ml.ZipMap <classlabels_{attribute}> (x)
        maps = ai.onnx.ml.ZipMap <classlabels_{attribute}> (y)
    }}""")
    assert described(session.get_outputs())[1] == ("maps", f"seq(map({key},tensor(float)))", [])
    _, maps = session.run(None, {"x": [[1, 2], [3, 4]]})
    assert [list(row.items()) for row in maps] == [
        [(labels[1], -2), (labels[0], -1)],
        [(labels[1], -4), (labels[0], -3)],
    ]


def test_threads_share_a_session_and_keep_their_outputs(negate):
    inputs = [np.full((10_000 + i % 2, 2), i, np.float32) for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda x: negate.run(["y"], {"x": x})[0], inputs))
    for x, y in zip(inputs, outputs, strict=True):
        assert y.flags.writeable
        assert_array_equal(y, -x)


def test_terminate_ends_the_runs_that_have_it_until_it_is_cleared(ort, errors, load):
    session, options = load(COUNTING), ort.RunOptions()
    endless, brief = ({"turns": np.array(turns), "x": [1]} for turns in (2**62, 3))
    threading.Timer(0.02, setattr, (options, "terminate", True)).start()
    for feed in endless, brief:
        with pytest.raises(errors.Fail, match="terminate flag"):
            session.run(None, feed, options)
    assert session.run(None, brief)[0] == -1
    options.terminate = False
    assert session.run(None, brief, options)[0] == -1


def test_run_async_calls_back_from_another_thread(ort, load):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, calls = load(IDENTITY, options), queue.Queue()

    def callback(*arguments):
        calls.put((*arguments, threading.current_thread() is threading.main_thread()))

    feed = {"x": X[0]}
    session.run_async(None, feed, callback, "mine")
    (y,), *rest = calls.get(timeout=30)
    assert (y.tolist(), rest) == ([1, -2], ["mine", "", False])
    session.run_async(["w"], feed, callback, None)
    outputs, _, problem, _ = calls.get(timeout=30)
    assert outputs == [] and "Invalid output name" in problem


def test_other_providers_fall_back_to_the_cpu(load):
    cpu = "CPUExecutionProvider"
    with pytest.warns(UserWarning, match="'CUDAExecutionProvider' is not in available"):
        session = load(IDENTITY, providers=[("CUDAExecutionProvider", {"device_id": 0}), cpu])
    session.set_providers([cpu], [{"arena_extend_strategy": "kSameAsRequested"}])
    assert (session.get_providers(), session.get_provider_options()) == ([cpu], {cpu: {}})
    assert session.run(None, {"x": [1, 2]})[0].tolist() == [1, 2]


def test_only_a_subclass_can_be_pickled(ort, parse, tmp_path):
    class Picklable(ort.InferenceSession):
        def __reduce__(self):
            return ort.InferenceSession, (self._model_path,)

    onnx.save(parse(IDENTITY), tmp_path / "model.onnx")
    session = pickle.loads(pickle.dumps(Picklable(tmp_path / "model.onnx", name="anything")))
    assert session.run(None, {"x": [1, 2]})[0].tolist() == [1, 2]
    with pytest.raises(TypeError, match="cannot pickle"):
        pickle.dumps(session)


@pytest.mark.parametrize(
    "labelling",
    [
        """chosen, scores = ai.onnx.ml.LinearClassifier
            <classlabels_strings = ["née", "b"], coefficients = [1.0, 0.0, 0.0, 1.0],
             intercepts = [0.0, 0.0]> (x)""",
        """best = ArgMax <axis = 1, keepdims = 0> (x)
            chosen = Gather(classes, best)""",
    ],
)
def test_labels_may_be_strings(load, labelling):
    session = load(f"""g (float[N,2] x) => (string[N] y) <string[2] classes = {{"née", "b"}}> {{
        {labelling}
        y = Cast <to = 8> (chosen)
    }}""")
    assert described(session.get_outputs()) == [("y", "tensor(string)", ["N"])]
    (labels,) = session.run(None, {"x": [[0, 1], [1, 0], [2, 3]]})
    assert_array_equal(labels, np.array(["b", "née", "b"], object), strict=True)


def test_strings_that_are_more_than_labels_are_refused(parse):
    model = parse("""g (int64[1] at) => (string[1] y, float[1] z) <string[2] texts = {"5", "7"}> {
        y = Gather(texts, at)
        z = Cast <to = 1> (y)
    }""")
    with pytest.raises(ulna.onnxruntime.capi._pybind_state.NotImplemented, match="string"):
        ulna.onnxruntime.InferenceSession(model.SerializeToString())
