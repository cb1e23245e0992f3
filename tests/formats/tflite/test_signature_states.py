"""Pairs of ports as states that signatures share. LiteRT is given the cache in each call."""

import numpy as np
import pytest
from formats.tflite.litert import LiteRT, assert_agrees
from formats.tflite.writer import Graph

import ulna

HEADS, DEPTH, CAPACITY = 2, 4, 12
RANDOM = np.random.default_rng(0)


def rows(count):
    """Of values that float16 holds."""
    return RANDOM.integers(-8, 8, (HEADS, count, DEPTH)).astype(np.float32)


def overwrite(g, cache, x, at):
    return g.op("DYNAMIC_UPDATE_SLICE", cache, x, at)


def append(g, cache, x, _):
    return g.op("CONCATENATION", cache, x, axis=1)


def halve(g, cache, x, at):
    return overwrite(g, g.op("MUL", cache, g.constant(np.float32(0.5))), x, at)


def step(g, name, tokens, write, is_open=False):
    """Only a step of one token has logits, as in litert-torch's files."""
    x, at = g.input(rows(tokens)), g.input(np.zeros(3, np.int32))
    sizes = {"shape_signature": [HEADS, -1, DEPTH]} if is_open else {}
    cache = g.input(rows(CAPACITY), **sizes)
    outputs = {"kv_cache": write(g, cache, x, at)}
    if tokens == 1:
        outputs["logits"] = g.op("SUM", outputs["kv_cache"], g.ints([1]), keep_dims=True)
    g.output(*outputs.values())
    g.signature(name, {"x": x, "at": at, "kv_cache": cache}, outputs)


def decoder(prefill=overwrite, decode=overwrite, has_embedder=False):
    g = Graph()
    if has_embedder:
        x = g.input(rows(1))
        y, z = g.op("NEG", x), g.op("ABS", x)
        g.output(y, z)
        g.signature("embed", {"x": x}, {"y": y, "z": z})
    step(Graph(g) if has_embedder else g, "prefill", 3, prefill, prefill is append)
    step(Graph(g), "decode", 1, decode, prefill is append)
    return g.bytes()


class Beside:
    """Runs a session and LiteRT in step."""

    def __init__(self, data, session, length=CAPACITY):
        self.peer, self.session = LiteRT(data).interpreter, session
        self.cache, self.position = np.zeros((HEADS, length, DEPTH), np.float32), 0

    def check(self, names):
        for name in names.split():
            feed = {"x": rows(3 if name == "prefill" else 1), "at": np.int32([0, self.position, 0])}
            expected = self.peer.get_signature_runner(name)(kv_cache=self.cache, **feed)
            found = self.session.run(feed, signature=name)
            self.cache = expected.pop("kv_cache")
            self.position += feed["x"].shape[1]
            assert len(found) == len(expected)
            for port, value in expected.items():
                assert_agrees(found[port], value)
        assert_agrees(self.session.get_state()[0].astype(np.float32), self.cache)


@pytest.mark.parametrize("states", ["auto", {"kv_cache": "kv_cache"}])
@pytest.mark.parametrize("has_embedder", [False, True])
def test_a_cache_is_shared_and_updated_in_place(states, has_embedder):
    data = decoder(has_embedder=has_embedder)
    model = ulna.load(data, states=states, last_token=True)
    assert [port.name for port in model.states] == ["kv_cache"]
    Beside(data, model.session()).check("prefill decode decode prefill decode")
    for name, tokens in [("prefill", 3), ("decode", 1)]:
        times = model.signature(name).profile(rows(tokens), np.zeros(3, np.int32))
        assert [t.layer.kernel for t in times if t.layer.op == "update_slice"] == ["in_state"]


@pytest.mark.parametrize(
    ("states", "message"), [("auto", "no output and input"), ({"y": "cache"}, "no input 'cache'")]
)
def test_pairs_that_no_signature_has_are_refused(states, message):
    g = Graph()
    for name, each in [("one", g), ("other", Graph(g))]:
        x = each.input(rows(1))
        each.output(y := each.op("NEG", x))
        each.signature(name, {"x": x}, {"y": y})
    with pytest.raises(ulna.Error, match=message):
        ulna.load(g.bytes(), states=states)


@pytest.mark.parametrize(("prefill", "decode"), [(overwrite, halve), (halve, overwrite)])
def test_one_signature_may_compute_anew_what_another_updates(prefill, decode):
    data = decoder(prefill, decode)
    with pytest.warns(RuntimeWarning, match="state_type has no effect"):
        session = ulna.load(data, states="auto", state_type="float16").session()
    Beside(data, session).check("prefill decode decode prefill decode")


def test_a_cache_is_narrow_in_all_signatures():
    data = decoder(has_embedder=True)
    model = ulna.load(data, states="auto", state_type="float16")
    assert model.states[0].dtype == np.float16
    Beside(data, model.session()).check("prefill decode prefill decode")


@pytest.mark.parametrize("decode", [append, overwrite])
def test_a_growing_cache_is_cut_back_and_copied(decode):
    data = decoder(append, decode)
    model = ulna.load(data, states="auto")
    both = Beside(data, model.session(), length=0)
    both.check("prefill prefill decode prefill decode decode")
    both.session.truncate(4)
    both.cache, both.position = both.cache[:, :4].copy(), 2
    both.check("decode prefill")
    earlier, both.session = both.session, model.signature("decode").session()
    both.session.copy_state_from(earlier)
    both.check("decode prefill decode")


def test_a_saved_model_keeps_the_shared_cache(tmp_path):
    data = decoder(has_embedder=True)
    ulna.load(data, states="auto").save(tmp_path / "model.ulna")
    Beside(data, ulna.load(tmp_path / "model.ulna").session()).check("prefill decode decode")
