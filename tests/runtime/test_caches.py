"""Pairs of ports as states, beside ONNX Runtime being handed the same caches for each run."""

import numpy as np
import pytest
from formats.onnx.graphs import node, value

import ulna
from formats.onnx import graphs
from harness import command

HEADS, DEPTH, CAPACITY = 2, 8, 512
CACHES = {"present.0.key": "past_key_values.0.key", "present.0.value": "past_key_values.0.value"}
PAST, PRESENT = (" ".join(names) for names in (CACHES.values(), CACHES))
KEY, VALUE = CACHES.values()
NEW_KEY, NEW_VALUE = CACHES


def appended(axis=2, key=NEW_KEY, values=NEW_VALUE):
    return [
        node("Neg", "x", f"{key}_negative"),
        node("Concat", f"{KEY} x", key, axis=axis),
        node("Concat", f"{VALUE} {key}_negative", values, axis=axis),
    ]


def spelled_out(key=NEW_KEY, values=NEW_VALUE):
    return [
        node("Transpose", key, "columns", perm=[0, 1, 3, 2]),
        node("MatMul", "x columns", "scores"),
        node("Softmax", "scores", "weights", axis=-1),
        node("MatMul", f"weights {values}"),
    ]


def grouped():
    """As onnxruntime-genai's builder writes it, with the lengths worked out from the mask."""
    return [
        node("Transpose", "x", "by_token", perm=[0, 2, 1, 3]),
        node("Reshape", "by_token flat", "packed"),
        node("Neg", "packed", "negative"),
        node("Concat", "packed negative", "queries", axis=2),
        node("ReduceSum", "mask one", "counts", keepdims=0),
        node("Sub", "counts one", "last"),
        node("Cast", "last", "last32", to=6),
        node("Shape", "mask", "total", start=1),
        node("Cast", "total", "total32", to=6),
        node(
            "com.microsoft:GroupQueryAttention",
            f"queries packed negative {PAST} last32 total32",
            f"y {PRESENT}",
            num_heads=2 * HEADS,
            kv_num_heads=HEADS,
        ),
    ]


def merged():
    """As Optimum joins a decoder without a cache and one with it."""
    first = [node("Identity", "x", "k0"), node("Neg", "x", "v0")]
    branches = {
        "then_branch": graphs.graph(appended(key="k1", values="v1"), [], "k1 v1"),
        "else_branch": graphs.graph(first, [], "k0 v0"),
    }
    return [node("If", "use_cache_branch", PRESENT, **branches), *spelled_out()]


def windowed():
    cut = [node("Slice", f"{x} start end two", y) for x, y in zip("kv", CACHES, strict=True)]
    return [*appended(key="k", values="v"), *cut, *spelled_out("k", "v")]


def written_in_place():
    return [
        node("Neg", "x", "negative"),
        node("TensorScatter", f"{KEY} x position", NEW_KEY),
        node("TensorScatter", f"{VALUE} negative position", NEW_VALUE),
        *spelled_out(),
    ]


DECODERS = {
    "spelled_out": [*appended(), *spelled_out()],
    "attention": [node("Neg", "x", "v"), node("Attention", f"x x v - {PAST}", f"y {PRESENT}")],
    "grouped": grouped(),
    "merged": merged(),
    "expanded": [
        *appended(),
        node("Shape", "x", "outer", end=2),
        node("Concat", "outer one one", "sizes", axis=0),
        node("Expand", f"{NEW_KEY} sizes", "k"),
        node("Expand", f"{NEW_VALUE} sizes", "v"),
        node("Attention", "x k v"),
    ],
    "summed": [*appended(), node("Mul", PRESENT, "both"), node("ReduceSum", "both two")],
    "shown": [*appended(), node("Identity", NEW_KEY)],
    "read_before": [node("ReduceSum", f"{KEY} two"), *appended()],
    "windowed": windowed(),
    "written_in_place": written_in_place(),
}
OTHER_INPUTS = {
    "grouped": value("mask", np.int64, ["batch", "total"]),
    "merged": value("use_cache_branch", np.bool_, [1]),
    "written_in_place": value("position", np.int64, ["batch"]),
}


def decoder(form):
    length = CAPACITY if form == "written_in_place" else "past_length"
    inputs = [value("x", shape=["batch", HEADS, "tokens", DEPTH])]
    inputs += [value(name, shape=["batch", HEADS, length, DEPTH]) for name in CACHES.values()]
    inputs += [OTHER_INPUTS[form]] if form in OTHER_INPUTS else []
    constants = {"one": [1], "two": [2], "start": [-20], "end": [2**31], "flat": [0, 0, -1]}
    proto = graphs.model(DECODERS[form], inputs, f"y {PRESENT}", constants, opset=24)
    return proto.SerializeToString()


class Conversation:
    """One text, in a session and in ONNX Runtime."""

    def __init__(self, form, batch=1, tolerance=1e-5, **options):
        self.session = ulna.load(decoder(form), states="auto", **options).session()
        self.peer = graphs.oracle(decoder(form))
        self.form, self.batch, self.tolerance = form, batch, tolerance
        self.generator = np.random.default_rng(batch)
        self.start_again()

    def start_again(self):
        length = CAPACITY if self.form == "written_in_place" else 0
        self.caches = [np.zeros((self.batch, HEADS, length, DEPTH), np.float32)] * 2
        self.length = 0

    def feed(self, tokens):
        everything = {
            "x": self.generator.standard_normal((self.batch, HEADS, tokens, DEPTH), np.float32),
            "mask": np.ones((self.batch, self.length + tokens), np.int64),
            "use_cache_branch": np.array([self.length > 0]),
            "position": np.full(self.batch, self.length),
        }
        return {port.name: everything[port.name] for port in self.session.model.inputs}

    def say(self, tokens):
        feed = self.feed(tokens)
        expected, *self.caches = self.peer.run(
            None, feed | dict(zip(CACHES.values(), self.caches, strict=True))
        )
        graphs.assert_same(self.session.run(feed), [expected], 1e-4, self.tolerance)
        self.length += tokens

    def truncate(self, length):
        self.session.truncate(length)
        self.caches = [cache[:, :, :length] for cache in self.caches]
        self.length = length

    def check_state(self):
        graphs.assert_same(self.session.get_state(), self.caches)

    def move_to_another_session(self):
        other = self.session.model.session()
        other.copy_state_from(self.session)
        self.session.reset()
        self.session = other

    def run_out_of_time(self):
        self.session.set_time_limit(1e-9)
        with pytest.raises(ulna.Error, match="time limit"):
            self.session.run(self.feed(1))
        self.session.set_time_limit(None)


@pytest.mark.parametrize("options", [{}, {"backends": "ref", "simplify": False}], ids=str)
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("form", DECODERS)
def test_any_order_of_calls_keeps_the_cache_that_onnx_runtime_has(form, batch, options):
    text = Conversation(form, batch, **options)
    text.say(5)
    for choice in text.generator.integers(0, 30, 120):
        if choice == 0 and form != "written_in_place":
            text.truncate(int(text.generator.integers(1, text.caches[0].shape[2] + 1)))
        elif choice == 1:
            text.check_state()
        elif choice == 2:
            text.move_to_another_session()
        elif choice == 3:
            text.run_out_of_time()
        elif choice == 4:
            text.session.set_state(text.caches)
        else:  # ONNX Runtime's GroupQueryAttention takes a later prompt for one sequence only
            text.say(3 if choice == 5 and (batch == 1 or form != "grouped") else 1)
    text.check_state()
    text.session.reset()
    text.start_again()
    text.say(2)


@pytest.mark.parametrize("form", ["spelled_out", "attention", "grouped", "written_in_place"])
def test_a_float16_cache_gives_results_within_its_rounding(form):
    text = Conversation(form, 2, tolerance=5e-3, state_type="float16")
    for tokens in [7, *[1] * 40]:
        text.say(tokens)
    rounded = [cache.astype(np.float16) for cache in text.caches]
    graphs.assert_same(text.session.get_state(), rounded, 0, 0)


@pytest.mark.parametrize("form", ["grouped", "merged"])
def test_a_saved_model_keeps_its_states(form, tmp_path):
    text = Conversation(form, 2)
    text.session.model.save(tmp_path / "saved.ulna")
    for options in [{}, {"states": "auto"}, {"states": CACHES}]:
        text.session = ulna.load(tmp_path / "saved.ulna", **options).session()
        text.start_again()
        for tokens in (4, 1, 1, 1):
            text.say(tokens)


def test_the_command_pairs_ports_and_times_each_run_from_an_empty_cache(tmp_path):
    path, saved = tmp_path / "decoder.onnx", tmp_path / "decoder.ulna"
    path.write_bytes(decoder("grouped"))
    pairs = [word for pair in CACHES.items() for word in ("--state", "=".join(pair))]
    for words in (["--state", "auto", "--state-type", "float16"], pairs):
        command.ulna("compile", path, *words, "-o", saved)
        assert [port["name"] for port in command.ulna_json("inspect", saved)["inputs"]] == [
            "x",
            "mask",
        ]
    np.save(tmp_path / "x.npy", graphs.random(1, HEADS, 3, DEPTH))
    np.save(tmp_path / "mask.npy", np.ones((1, 3), np.int64))
    inputs = ["-i", tmp_path / "x.npy", "-i", tmp_path / "mask.npy"]
    assert command.ulna_json("bench", saved, *inputs, "--runs", "3")["runs"] == 3
    assert "OUTPUT=INPUT" in command.failure("run", path, "--state", "present", code=2)


def test_outputs_are_written_into_given_arrays():
    model = ulna.load(decoder("spelled_out"))
    x, past = graphs.random(1, HEADS, 1, DEPTH), graphs.random(1, HEADS, 4, DEPTH)
    exact, roomy = np.empty_like(x), np.empty(1000, np.float32)
    found = model.run(x, past, past, out={"y": exact, NEW_KEY: roomy})
    assert found["y"] is exact
    assert np.shares_memory(found[NEW_KEY], roomy)
    graphs.assert_same(found, model.run(x, past, past), 0, 0)
    for out, error, message in [
        ({"y": x}, ValueError, "shares memory"),
        ({NEW_KEY: roomy, NEW_VALUE: roomy[10:]}, ValueError, "shares memory"),
        ({"y": exact.astype(float)}, TypeError, "array of float32"),
        ({"y": roomy[::2]}, TypeError, "dense"),
        ({"y": roomy[:3]}, ulna.Error, "'y'"),
        ({"z": exact}, KeyError, "no output 'z'"),
    ]:
        with pytest.raises(error, match=message):
            model.run(x, past, past, out=out)


def test_without_the_option_a_caller_passes_the_cache():
    model = ulna.load(decoder("spelled_out"))
    assert not model.states
    x, past = graphs.random(1, HEADS, 1, DEPTH), graphs.random(1, HEADS, 4, DEPTH)
    np.testing.assert_array_equal(model.run(x, past, past)[1], np.concatenate([past, x], 2))


def accumulator(output, fed):
    nodes = [node("Add", f"x {fed}", output), node("Neg", output)]
    inputs = [value(name, shape=["batch", 3]) for name in ("x", fed)]
    return graphs.model(nodes, inputs, f"y {output}").SerializeToString()


@pytest.mark.parametrize(
    ("output", "fed"),
    [
        ("present.3.decoder.key", "past_key_values.3.decoder.key"),
        ("present_key_0", "past_key_0"),
        ("stateN", "state"),
        ("new_cache_1", "cache_1"),
        ("out_state", "in_state"),
        ("hn", "h0"),
        ("cn", "c"),
    ],
)
def test_the_usual_names_are_paired_and_start_as_zeros_of_the_inputs_batch(output, fed):
    model = ulna.load(accumulator(output, fed), states="auto")
    names = [[port.name for port in ports] for ports in (model.inputs, model.outputs, model.states)]
    assert names == [["x"], ["y"], [fed]]
    session = model.session()
    for batch in (4, 2):
        session.reset()
        sums = [session.run(np.ones((batch, 3), np.float32))[0] for _ in range(3)]
        np.testing.assert_array_equal(
            sums, np.broadcast_to([[[-1]], [[-2]], [[-3]]], (3, batch, 3))
        )


def test_names_that_do_not_speak_of_a_state_are_paired_only_on_request():
    file = accumulator("image_out", "image_in")
    with pytest.raises(ulna.Error, match="give the pairs by name"):
        ulna.load(file, states="auto")
    session = ulna.load(file, states={"image_out": "image_in"}).session()
    session.set_state({"image_in": [[1, 2, 3]]})
    assert session.run([[1, 1, 1]])[0].tolist() == [[-2, -3, -4]]


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ({"nothing": "state"}, "no output 'nothing'"),
        ({"stateN": "nothing"}, "no input 'nothing'"),
        ({"stateN": "state", "y": "state"}, "in two pairs"),
    ],
)
def test_a_bad_pair_is_named(states, message):
    with pytest.raises(ulna.Error, match=message):
        ulna.load(accumulator("stateN", "state"), states=states)


def test_a_cut_that_cannot_be_made_changes_nothing():
    text = Conversation("spelled_out")
    text.say(3)
    with pytest.raises(ulna.Error, match="length of 3, which is below 4"):
        text.session.truncate(4)
    text.check_state()
    summing = ulna.load(accumulator("stateN", "state"), states="auto").session()
    with pytest.raises(ulna.Error, match="computed anew"):
        summing.truncate(0)
    with pytest.raises(ulna.Error, match="different models"):
        summing.copy_state_from(text.session)


HEADS_OF_A_DECODER = {
    "product": [node("MatMul", "x w", "logits")],
    "capped": [node("MatMul", "x w", "a"), node("Tanh", "a", "b"), node("Add", "b c", "logits")],
    "mixing_tokens": [node("CumSum", "x one", "a"), node("MatMul", "a w", "logits")],
    "shared": [
        node("MatMul", "x w", "a"),
        node("Softmax", "a", "b", axis=1),
        node("Mul", "a b", "logits"),
    ],
}


@pytest.mark.parametrize("head", HEADS_OF_A_DECODER)
def test_last_token_gives_the_last_row_of_the_logits(head):
    constants = {"w": graphs.random(6, 10), "c": graphs.random(10), "one": 1}
    inputs = [value("x", shape=["batch", "tokens", 6])]
    file = graphs.model(HEADS_OF_A_DECODER[head], inputs, "logits", constants).SerializeToString()
    model, peer = ulna.load(file, last_token=True), graphs.oracle(file)
    for x in (graphs.random(2, 5, 6), graphs.random(1, 1, 6)):
        graphs.assert_same(model.run(x), [peer.run(None, {"x": x})[0][:, -1:]])
