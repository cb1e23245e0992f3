"""Many threads at once. `make test-packages` runs these in a free-threaded Python too."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import parser

import ulna
import ulna.onnxruntime as ort

THREADS, ROUNDS = 8, 300
COUNTER = "g (int64 n) => (int64 next) <int64 one = {1}> { next = Add(n, one) }"
PRODUCT = "g (float[N, 64] x, float[64, 64] w) => (float[N, 64] y) { y = MatMul(x, w) }"
NOISE = "g (float[4] x) => (float[4] y) { y = RandomUniformLike(x) }"
WEIGHTS = np.random.default_rng(0).integers(-4, 5, (64, 64)).astype(np.float32)


def source(graph):
    text = f'<ir_version: 10, opset_import: ["": 17]> {graph}'
    return parser.parse_model(text).SerializeToString()


def together(work):
    """What `work(thread)` gives on each of the threads, which start at the same moment."""
    start = threading.Barrier(THREADS)

    def after_start(thread):
        start.wait()
        return work(thread)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(after_start, range(THREADS)))


def model_run(content):
    return ulna.load(content, threads=2).run


def session_run(content):
    return ulna.load(content, threads=2).session().run


def onnxruntime_run(content):
    session, options = ort.InferenceSession(content), ort.RunOptions()
    return lambda feed: session.run(None, feed, options)


@pytest.mark.parametrize("make", [model_run, session_run, onnxruntime_run])
def test_each_thread_gets_the_result_of_its_own_input(make):
    run = make(source(PRODUCT))

    def work(thread):
        for turn in range(ROUNDS // 4):
            # The largest results are written in place, at a guessed size. Lists need converting.
            x = np.full((1 + 40 * thread + turn // 20, 64), thread + turn, np.float32)
            (y,) = run({"x": x if thread else x.tolist(), "w": WEIGHTS})
            assert y.shape == x.shape and (y == (thread + turn) * WEIGHTS.sum(0)).all()

    together(work)


def test_a_shared_session_counts_each_run_once():
    session = ulna.load(source(COUNTER), states={"next": "n"}).session()

    def work(_):
        for _ in range(ROUNDS):
            session.run()
            session.model.session().copy_state_from(session)

    together(work)
    assert session.get_state() == [THREADS * ROUNDS]


def test_another_thread_may_replace_the_arrays_in_a_feed():
    model = ulna.load(source(PRODUCT), threads=1)
    feed = {"x": np.ones((1, 64), np.float32), "w": WEIGHTS}

    def work(thread):
        for _ in range(ROUNDS):
            if thread % 2:
                feed.update(x=np.ones((1, 64), np.float32), w=WEIGHTS.copy())
            else:
                assert (model.run(feed)[0] == WEIGHTS.sum(0)).all()

    together(work)


def test_threads_load_describe_and_fail_side_by_side():
    content = source(PRODUCT)
    shared = ulna.load(content)

    def work(_):
        for _ in range(10):
            for model in shared, ulna.load(content, threads=1):
                assert [port.name for port in model.inputs] == ["x", "w"]
                assert len(model.explain().layers) == 1
                with pytest.raises(ulna.Error, match="shape"):
                    model.run(WEIGHTS, WEIGHTS[:1])

    together(work)


def test_no_two_threads_draw_the_same_seeded_numbers(monkeypatch):
    monkeypatch.setattr("ulna.onnxruntime._engine.Engine.next_seed", 1)
    session, feed = ort.InferenceSession(source(NOISE)), {"x": np.zeros(4, np.float32)}
    draws = together(lambda _: [session.run(None, feed)[0].tobytes() for _ in range(ROUNDS)])
    assert len(set().union(*draws)) == THREADS * ROUNDS


def test_terminate_reaches_every_thread():
    session, options = ort.InferenceSession(source(PRODUCT)), ort.RunOptions()
    feed = {"x": WEIGHTS, "w": WEIGHTS}

    def work(thread):
        with pytest.raises(Exception, match="terminate flag"):
            for turn in range(10**6):
                if (thread, turn) == (0, 20):
                    options.terminate = True
                session.run(None, feed, options)

    together(work)
    together(lambda _: session.run(None, feed))  # and no cancel is left over
