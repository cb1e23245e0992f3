"""Random numbers: their distributions, and when they change and when they repeat."""

import os

import numpy as np
import pytest
from formats.onnx.graphs import node, value
from onnx import TensorProto
from scipy import special, stats

import ulna
from formats.onnx import graphs
from harness import command

COUNT = 50_000
UNLIKELY = 1e-3  # as a p-value; every test has its seed


def source(nodes, inputs=(), outputs="y", constants=None):
    return graphs.model(nodes, inputs, outputs, constants).SerializeToString()


def seeded(model, seed=0, **options):
    session = ulna.load(model, **options).session()
    session.set_seed(seed)
    return session


def noise(count=64, **attributes):
    return source([node("RandomNormal", "", shape=[count], **attributes)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize(
    "op, attributes, law",
    [
        ("RandomNormal", {}, stats.norm()),
        ("RandomNormal", {"mean": 3.0, "scale": 0.5}, stats.norm(3, 0.5)),
        ("RandomUniform", {}, stats.uniform()),
        ("RandomUniform", {"low": -2.0, "high": 6.0}, stats.uniform(-2, 8)),
    ],
)
def test_distributions(op, attributes, law, dtype):
    x = np.zeros((2, COUNT // 2), dtype)
    code = value("x", dtype).type.tensor_type.elem_type
    nodes = [
        node(op, "", "y", shape=x.shape, dtype=code, **attributes),
        node(f"{op}Like", "x", "z", **attributes),
    ]
    y, z = seeded(source(nodes, [value("x", dtype)], "y z")).run(x)
    for drawn in (y, z):
        assert (drawn.dtype, drawn.shape) == (x.dtype, x.shape)
        assert stats.kstest(drawn.ravel().astype(float), law.cdf).pvalue > UNLIKELY
    for a, b in ((y, z), (y[:, 1:], y[:, :-1])):
        assert stats.pearsonr(a.ravel().astype(float), b.ravel().astype(float)).pvalue > UNLIKELY


def test_bernoulli_gives_ones_with_its_chances():
    """ONNX Runtime gives zeros with them, against the standard's words."""
    x = np.repeat(np.float32([[0], [0.2], [1]]), COUNT, 1)
    (y,) = seeded(source([node("Bernoulli", "x", dtype=TensorProto.INT32)], {"x": x})).run(x)
    assert y.dtype == np.int32 and not y[0].any() and y[2].all()
    assert stats.binomtest(int(y[1].sum()), COUNT, 0.2).pvalue > UNLIKELY


def test_multinomial_follows_the_softmax():
    x = np.float32([[0, 1, -np.inf, 2], [1000, 1000, -np.inf, 999]])
    (y,) = seeded(source([node("Multinomial", "x", sample_size=COUNT)], {"x": x})).run(x)
    assert (y.dtype, y.shape) == (np.int32, (2, COUNT)) and 2 not in y
    for logits, drawn in zip(x.astype(float), y, strict=True):
        found, expected = np.bincount(drawn), special.softmax(logits) * COUNT
        assert stats.chisquare(found[[0, 1, 3]], expected[[0, 1, 3]]).pvalue > UNLIKELY


def test_dropout_drops_only_in_training():
    x, ratio = graphs.random(COUNT), np.float32(0.25)
    feed = {"x": x, "ratio": np.array(ratio), "training": np.array(True)}
    session = seeded(source([node("Dropout", "x ratio training", "y mask")], feed, "y mask"))
    y, mask = session.run(feed)
    np.testing.assert_allclose(y, x * mask / 0.75, rtol=1e-6)
    assert stats.binomtest(int(mask.sum()), COUNT, 0.75).pvalue > UNLIKELY
    y, mask = session.run(x, ratio, False)
    assert mask.all() and (y == x).all()


def test_each_run_and_each_session_draws_anew():
    model = ulna.load(noise())
    runs = [model.run(), model.run(), model.session().run(), model.session().run()]
    assert len({y.tobytes() for (y,) in runs}) == len(runs)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_draws_its_own():
    session, (reading, writing) = ulna.load(noise(), threads=1).session(), os.pipe()
    session.run()
    if not (child := os.fork()):
        os.write(writing, session.run()[0].tobytes())
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        theirs = np.frombuffer(pipe.read(), np.float32)
    os.waitpid(child, 0)
    assert (theirs != session.run()[0]).all()


def series(session, runs=3):
    return np.array([session.run() for _ in range(runs)])


def test_a_seed_repeats_the_whole_series():
    session = seeded(noise(), 2**64 - 1)
    first = series(session)
    assert len(np.unique(first)) == first.size
    session.set_seed(2**64 - 1)
    np.testing.assert_array_equal(series(session), first)
    session.set_seed(0)
    assert not np.isin(series(session), first).any()
    with pytest.raises(ValueError, match="seed"):
        session.set_seed(-1)


def test_a_files_own_seed_repeats_until_the_caller_gives_another():
    model = ulna.load(noise(seed=5.0))
    first = series(model.session())
    assert len(np.unique(first)) == first.size
    np.testing.assert_array_equal(series(model.session()), first)
    assert not np.isin(series(seeded(noise(seed=5.0))), first).any()
    assert not np.isin(series(ulna.load(noise(seed=6.0)).session()), first).any()


def test_a_run_that_fails_draws_nothing():
    nodes = [node("RandomNormal", "", "r", shape=[4]), node("Gather", "r i")]
    model = source(nodes, {"i": np.array([0])})
    session = seeded(model)
    with pytest.raises(ulna.Error):
        session.run([4])
    assert session.run([1])[0] == seeded(model).run([1])[0]


def loop(inner, turns):
    """Stacks the "y" of each turn."""
    inputs = [value("turn", np.int64, []), value("go", bool, [])]
    body = graphs.graph([node("Identity", "go", "again"), *inner], inputs, "again y")
    count = node("Constant", "", f"turns{turns}", value_int=turns)
    return [count, node("Loop", f"turns{turns} -", body=body)]


def test_each_turn_of_nested_loops_draws_anew():
    (y,) = series(seeded(source(loop(loop([node("RandomNormal", "", shape=[2])], 3), 4)))).swapaxes(
        0, 1
    )
    assert y.shape == (3, 4, 3, 2) and len(np.unique(y)) == y.size


def test_equal_nodes_on_constants_are_neither_folded_nor_merged():
    nodes = [node("RandomUniformLike", "c", name) for name in "yz"]
    drawn = series(seeded(source(nodes, (), "y z", {"c": np.zeros(4, np.float32)})))
    assert len(np.unique(drawn)) == drawn.size


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.DOUBLE])
def test_threads_backends_and_saving_change_nothing(tmp_path, dtype):
    nodes = [
        node("RandomUniform", "", "unread", shape=[3]),
        node("RandomNormal", "", "y", shape=[COUNT + 1], dtype=dtype),
        node("RandomUniform", "", "z", shape=[COUNT + 1], dtype=dtype),
    ]
    model = source(nodes, outputs="y z")
    expected = series(seeded(model, backends="ref", simplify=False))
    sessions = [seeded(model, threads=threads) for threads in (1, 2, 3)]
    for portable in (False, True):
        ulna.load(model).save(tmp_path / f"{portable}.ulna", portable=portable)
        sessions.append(seeded(tmp_path / f"{portable}.ulna"))
    for session in sessions:
        np.testing.assert_array_equal(series(session), expected)


def test_the_command_takes_a_seed(tmp_path):
    path = tmp_path / "noise.onnx"
    path.write_bytes(noise())
    command.ulna("run", path, "--seed", str(2**63 + 1), "-o", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "0.npy"), seeded(path, 2**63 + 1).run()[0])
    command.ulna("compare", path)
    for bad in ("-1", "1.5", str(2**64)):
        assert "--seed needs" in command.ulna("run", path, f"--seed={bad}", code=2).stderr


def test_a_huge_draw_is_past_the_limits():
    with pytest.raises(ulna.Error, match="max_layer_work"):
        ulna.load(noise(1001), limits={"max_layer_work": 1000}).run()
    x = np.zeros((1, 2), np.float32)
    with pytest.raises(ulna.Error, match="max_session_bytes"):
        ulna.load(source([node("Multinomial", "x", sample_size=2**40)], [value("x")])).run(x)
