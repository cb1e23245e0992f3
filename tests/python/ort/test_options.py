"""SessionOptions and the module's functions."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import ulna.onnxruntime

NEGATE = "g (float[N,M] x) => (float[N,M] y) { y = Neg(x) }"
WEIGHTS = np.arange(300, dtype=np.float32)
REFUSAL = ulna.onnxruntime.capi._pybind_state.NotImplemented


@pytest.fixture
def external(parse, tmp_path):
    """The path of a model that adds WEIGHTS, which it keeps in a file beside it."""
    model = parse("g (float[1] x) => (float[300] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    return tmp_path / "model.onnx"


def weights_of(session):
    return session.run(None, {"x": [0]})[0].tolist()


def test_defaults_enumerations_and_versions_are_onnx_runtimes():
    for kind in "SessionOptions", "RunOptions":
        ours, theirs = getattr(ulna.onnxruntime, kind)(), getattr(onnxruntime, kind)()
        names = [n for n in dir(ours) if n[0] != "_" and not callable(getattr(ours, n))]
        assert [str(getattr(ours, n)) for n in names] == [str(getattr(theirs, n)) for n in names]
    for name in set(ulna.onnxruntime.__all__) - {"install"}:
        theirs = getattr(onnxruntime, name)
        for member, value in getattr(getattr(ulna.onnxruntime, name), "__members__", {}).items():
            assert int(getattr(theirs, member)) == value


def test_a_wrong_setting_fails(ort):
    options = ort.SessionOptions()
    for name, value in ("intra_op_num_threads", "1"), ("graph_optimization_level", 1):
        with pytest.raises(TypeError):
            setattr(options, name, value)
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


def test_settings_that_cannot_change_a_result_are_taken(ort, load):
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = np.int64(3), -1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    for key in "session.intra_op.allow_spinning", "session.disable_cpu_ep_fallback", "my.key":
        options.add_session_config_entry(key, "0")
    options.add_session_config_entry("session.disable_prepacking", "1")
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    session = load(NEGATE, options)
    assert session.run(None, {"x": [[1]]}, run_options)[0] == -1
    assert session.get_session_options().get_session_config_entry("my.key") == "0"
    with pytest.raises(RuntimeError, match="configuration with key: other"):
        options.get_session_config_entry("other")


def test_what_ulna_cannot_honour_is_refused_by_name(external):
    options = ulna.onnxruntime.SessionOptions()
    for key, value in ("ep.context_enable", "1"), ("session.load_model_format", "ORT"):
        with pytest.raises(REFUSAL, match=key):
            options.add_session_config_entry(key, value)
    with pytest.raises(REFUSAL, match="libcustom"):
        options.register_custom_ops_library("libcustom.so")
    options.optimized_model_filepath = str(external.with_suffix(".ort"))
    with pytest.raises(REFUSAL, match="own format"):
        ulna.onnxruntime.InferenceSession(external, options)


def test_free_dimensions_are_fixed_by_name_or_denotation(ort, errors, parse):
    model, options = parse(NEGATE), ort.SessionOptions()
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
    options.add_free_dimension_override_by_name("N", 1)
    options.add_free_dimension_override_by_name("absent", 9)
    options.add_free_dimension_override_by_denotation("data_channel", 2)
    session = ort.InferenceSession(model.SerializeToString(), options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [1, 2]
    assert session.run(None, {"x": [[1, 2]]})[0].tolist() == [[-1, -2]]
    with pytest.raises(errors.InvalidArgument, match="Got: 3 Expected: 2"):
        session.run(None, {"x": [[1, 2, 3]]})


def test_a_free_dimension_may_be_an_overridable_initializers(ort, load):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("N", 2)
    graph = "g (float[N] x, float[N] w) => (float[N] y) <float[2] w = {1, 2}> { y = Add(x, w) }"
    session, x = load(graph, options), np.ones(2, np.float32)
    assert session.run(None, {"x": x})[0].tolist() == [2, 3]
    assert session.run(None, {"x": x, "w": x})[0].tolist() == [2, 2]


def test_external_data_lies_beside_the_model_or_in_a_given_folder(ort, external):
    assert weights_of(ort.InferenceSession(external)) == WEIGHTS.tolist()
    options = ort.SessionOptions()
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(external.parent))
    assert weights_of(ort.InferenceSession(external.read_bytes(), options)) == WEIGHTS.tolist()


@pytest.mark.parametrize("way", ["shared", "external", "file"])
def test_the_callers_weights_replace_the_models(ort, external, way):
    options, weights = ort.SessionOptions(), -WEIGHTS
    value, file = ort.OrtValue.ortvalue_from_numpy(weights), weights.tobytes()
    if way == "shared":
        options.add_initializer("w", value)
    elif way == "external":
        options.add_external_initializers(["w"], [value])
    else:
        options.add_external_initializers_from_files_in_memory(["weights"], [file], [len(file)])
    assert weights_of(ort.InferenceSession(external, options)) == weights.tolist()


BRANCHES = """g (bool c, float[2] x) => (float[2] y) {
    y = If(c) <
        then_branch = a () => (float[2] t) <float[2] inner = {1, 2}> { t = Mul(x, inner) },
        else_branch = b () => (float[2] e) { k = Constant<value = float[2] {3, 4}>() e = Add(x, k) }
    >
}"""


@pytest.mark.parametrize(
    ("name", "expected"),
    [("inner", [[5, 6], [4, 5]]), ("k", [[1, 2], [6, 7]]), ("absent", [[1, 2], [4, 5]])],
)
def test_a_shared_weight_may_be_a_subgraphs_or_a_constants(ort, load, name, expected):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.float32([5, 6]))
    options.add_initializer(name, value)
    with pytest.raises(RuntimeError, match="already been added"):
        options.add_initializer(name, value)
    session = load(BRANCHES, options)
    feeds = [{"c": np.array(c), "x": [1, 1]} for c in (True, False)]
    assert [session.run(None, feed)[0].tolist() for feed in feeds] == expected


def test_an_external_weight_that_the_model_lacks_is_an_error(ort, errors, external):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(WEIGHTS)
    options.add_external_initializers(["misspelt"], [value])
    with pytest.raises(errors.Fail, match="misspelt"):
        ort.InferenceSession(external, options)


def test_a_weight_that_cannot_be_replaced_is_refused(parse):
    model = parse("g (float x) => (float y) { k = Constant<value_float = 1.0>() y = Add(x, k) }")
    options = ulna.onnxruntime.SessionOptions()
    options.add_initializer("k", ulna.onnxruntime.OrtValue.ortvalue_from_numpy(np.ones((), "f")))
    with pytest.raises(REFUSAL, match="'k'"):
        ulna.onnxruntime.InferenceSession(model.SerializeToString(), options)


def test_a_subgraphs_external_data_is_replaced_and_saved(parse, tmp_path):
    model, path = parse(BRANCHES), tmp_path / "model.onnx"
    inner = model.graph.node[0].attribute[0].g.initializer[0]
    inner.CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2]), "inner"))
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    feed, file = {"c": np.array(True), "x": [1, 1]}, np.float32([7, 8]).tobytes()
    options = ulna.onnxruntime.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["data"], [file], [len(file)])
    assert ulna.onnxruntime.InferenceSession(path, options).run(None, feed)[0].tolist() == [7, 8]

    (tmp_path / "other").mkdir()
    options = ulna.onnxruntime.SessionOptions()
    options.optimized_model_filepath = saved = str(tmp_path / "other/saved.onnx")
    ulna.onnxruntime.InferenceSession(path, options)
    assert onnxruntime.InferenceSession(saved).run(None, feed)[0].tolist() == [1, 2]


def test_an_optimized_model_can_be_loaded_by_either_engine(ort, external):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(external.with_name("optimized.onnx"))
    ort.InferenceSession(external, options)
    for engine in onnxruntime, ulna.onnxruntime:
        assert weights_of(engine.InferenceSession(options.optimized_model_filepath)) == list(
            WEIGHTS
        )


def test_weights_follow_a_saved_model_but_replace_no_file(external, tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("other"), ulna.onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    for _ in range(2):
        ulna.onnxruntime.InferenceSession(external, options)
    assert weights_of(onnxruntime.InferenceSession(folder / "optimized.onnx")) == list(WEIGHTS)
    (folder / "weights").write_bytes(b"another model's")
    with pytest.raises(ulna.onnxruntime.capi._pybind_state.Fail, match="other weights"):
        ulna.onnxruntime.InferenceSession(external, options)
    assert (folder / "weights").read_bytes() == b"another model's"


def test_a_profile_has_each_run(ort, load, tmp_path):
    assert load(NEGATE).end_profiling() == ""
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = load(NEGATE, options)
    for _ in range(2):
        session.run(None, {"x": [[1]]})
    path = Path(session.end_profiling())
    assert path.parent == tmp_path and path.match("trace_*.json")
    names = [event["name"] for event in json.loads(path.read_text()) if event["cat"] == "Session"]
    assert (names.count("session_initialization"), names.count("model_run")) == (1, 2)


def test_a_seed_makes_random_numbers_repeat(ort, load, monkeypatch):
    def draw(seed):
        ort.set_seed(seed)
        session = load("g (float[8] x) => (float[8] y) { y = RandomNormalLike(x) }")
        return [session.run(None, {"x": [0] * 8})[0].tolist() for _ in range(2)]

    monkeypatch.setattr(ulna.onnxruntime._engine.Engine, "next_seed", None)  # and so restores it
    first, second = draw(1)
    assert draw(1) == [first, second] != draw(2)
    assert first != second
