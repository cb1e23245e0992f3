"""All of a file's signatures in one model, with one copy of the weights and shared variables."""

import gc
import pickle
import warnings

import numpy as np
import pytest
from formats.tflite.litert import LiteRT, assert_agrees
from formats.tflite.test_control import assign, handle, read, recurrence
from formats.tflite.writer import Encoding, Graph

import ulna

ROW = np.array([[1, -2, 3]], np.float32)


def entry(parent, name, compute, example=ROW, initializer=None):
    """A signature from `x` to `y`. The first has no parent."""
    g = parent if parent and not parent.table.inputs else Graph(parent)
    if initializer:
        g.op("CALL_ONCE", out=[], init_subgraph_index=initializer.index)
    x = g.input(example)
    y = compute(g, x)
    g.output(y)
    g.signature(name, {"x": x}, {"y": y})
    return g


def initializer_of(g, first_value):
    once = Graph(g)
    assign(once, handle(once, "total"), first_value(once))
    return once


def total(g, shape):
    value = read(g, handle(g, "total"))
    value.table.shape = list(shape)
    return value


def write(g, x):
    assign(g, handle(g, "total"), x)
    return g.op("NEG", x)


def add(g, x):
    return write(g, g.op("ADD", total(g, x.table.shape), x))


def times(g, x):
    return g.op("MUL", total(g, x.table.shape), x)


def idle(g, x):
    return g.op("ABS", x)


STEPS = {"write": write, "add": add, "times": times, "idle": idle}


def counter(order=tuple(STEPS), initialized=tuple(STEPS), first_value=None, example=ROW):
    g = Graph()
    once = initialized and initializer_of(g, first_value or (lambda once: once.constant(ROW)))
    for name in order:
        entry(g, name, STEPS[name], example, once if name in initialized else None)
    return g.bytes()


def check_calls(data, names, example=ROW, model=None):
    peer = LiteRT(data).interpreter
    session = (model or ulna.load(data)).session()
    for turn, name in enumerate(names.split()):
        x = example * (turn + 1)
        expected = peer.get_signature_runner(name)(x=x)["y"]
        assert_agrees(session.run(x, signature=name)["y"], expected)


# ---- Variables


@pytest.mark.parametrize("first", range(4))
def test_each_signature_sees_what_the_others_wrote(first):
    order = [*STEPS][first:] + [*STEPS][:first]
    check_calls(counter(order), "times add times idle write times add add times")


def test_a_variable_needs_no_initial_value_if_it_is_written_first():
    check_calls(counter(initialized=()), "write times add times")


def test_a_signature_that_only_initialises_a_variable_does_so_for_all():
    check_calls(counter(["times", "add", "idle"], initialized=["idle"]), "idle times add times")


@pytest.mark.parametrize("calls", ["add times add", "write times", "idle times write add times"])
def test_a_computed_initial_value_is_given_once(calls):
    def fill(g):
        return g.op("FILL", g.ints([300, 200]), g.constant(np.float32(0.5)), out="float32")

    example = np.ones((300, 200), np.float32)
    check_calls(counter(first_value=fill, example=example), calls, example)


def test_a_variable_may_grow_in_one_signature_and_be_read_in_another():
    def append(g, x):
        return write(g, g.op("CONCATENATION", read(g, handle(g, "total")), x))

    g = Graph()
    once = initializer_of(g, lambda once: once.constant(ROW))
    entry(g, "scale", lambda g, x: g.op("MUL", read(g, handle(g, "total")), x), initializer=once)
    entry(g, "append", append, initializer=once)
    entry(g, "write", write, initializer=once)
    session, rows = ulna.load(g.bytes()).session(), ROW
    for turn in range(7):
        session.run(ROW * turn, signature="write" if turn == 4 else "append")
        rows = ROW * turn if turn == 4 else np.concatenate([rows, ROW * turn])
        np.testing.assert_array_equal(session.run(ROW)[0], rows * ROW)


def test_a_variable_of_a_size_that_a_signature_cannot_take_fails_its_run():
    g = entry(None, "times", times)
    entry(g, "write", write, np.ones((1, 2), np.float32))
    session = ulna.load(g.bytes()).session()
    session.run(ROW[:, :2], signature="write")
    with pytest.raises(ulna.Error, match="total"):
        session.run(ROW)
    session.reset()
    np.testing.assert_array_equal(session.run(ROW)[0], 0 * ROW)


def test_variable_tensors_of_one_name_stay_apart():
    g = entry(None, "left", recurrence)
    entry(g, "right", recurrence)
    for subgraph in g.model.subgraphs:
        for tensor in subgraph.tensors:
            tensor.name = "hidden" if tensor.isVariable else tensor.name
    check_calls(g.bytes(), "left left right left right")
    assert len({port.name for port in ulna.load(g.bytes()).states}) == 2


def test_the_state_of_a_session_is_that_of_all_signatures():
    model = ulna.load(counter(["idle", "add", "times"], initialized=["add", "times"]))
    assert [port.name for port in model.states] == ["total"]
    session, other = model.session(), model.session()
    session.run(ROW, signature="add")
    np.testing.assert_array_equal(other.run(ROW, signature="times")[0], ROW * ROW)
    other.set_state(session.get_state())
    np.testing.assert_array_equal(other.run(ROW, signature="times")[0], 2 * ROW * ROW)
    other.reset()
    np.testing.assert_array_equal(other.run(ROW, signature="times")[0], ROW * ROW)


def test_a_cancel_stops_any_signature_and_leaves_the_state():
    session = ulna.load(counter()).session()
    session.cancel()
    with pytest.raises(ulna.Error, match="cancelled"):
        session.run(ROW, signature="add")
    np.testing.assert_array_equal(session.run(ROW, signature="times")[0], ROW * ROW)


def test_two_initialisers_of_one_variable_are_refused():
    g = Graph()
    for name in ("add", "times"):
        entry(g, name, STEPS[name], initializer=initializer_of(g, lambda g: g.constant(ROW)))
    with pytest.raises(ulna.Error, match="initialises the variable 'total'"):
        ulna.load(g.bytes()).signature("times")


# ---- Weights

WIDTH = 128
WEIGHT_BYTES = 4 * 3 * WIDTH * WIDTH


def decoder(tokens_by_name):
    """A table, a matrix and a matrix that each signature has to transpose, each in one buffer."""
    weights = np.random.default_rng(0).normal(size=(3, WIDTH, WIDTH)).astype(np.float32) / 8
    g = Graph()
    buffers = [g.buffer(matrix.tobytes()) for matrix in weights]

    def compute(g, x):
        table, first, second = (g.tensor("float32", (WIDTH, WIDTH), buffer=b) for b in buffers)
        hidden = g.op("TANH", g.op("FULLY_CONNECTED", g.op("GATHER", table, x), first, None))
        return g.op("FULLY_CONNECTED", hidden, g.op("TRANSPOSE", second, g.ints([1, 0])), None)

    for name, count in tokens_by_name.items():
        entry(g, name, compute, np.zeros(count, np.int32))
    return g.bytes()


TOKENS = {"prefill": 24, "decode": 1, "draft": 4}


def check_decoder(model, data):
    peer = LiteRT(data).interpreter
    for name, count in TOKENS.items():
        x = np.arange(count, dtype=np.int32) * 5
        assert_agrees(model.run(x, signature=name)[0], peer.get_signature_runner(name)(x=x)["y"])


@pytest.mark.parametrize("source", ["memory", "file", "compiled", "portable"])
@pytest.mark.parametrize("keep_mapped", [False, True])
def test_weights_are_kept_once(source, keep_mapped, tmp_path):
    data, path = decoder(TOKENS), tmp_path / "model"
    if source == "file":
        path.write_bytes(data)
    elif source != "memory":
        ulna.load(data).save(path, portable=source == "portable")
        assert path.stat().st_size < (1.1 if source == "portable" else 1.8) * WEIGHT_BYTES
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # such as of packing again
        model = ulna.load(data if source == "memory" else path, keep_mapped=keep_mapped)
        check_decoder(model, data)
    assert WEIGHT_BYTES <= model.explain().weight_bytes < 1.05 * WEIGHT_BYTES


@pytest.mark.parametrize("spread", [30, 1000])
def test_8_bit_weights_are_packed_once_for_many_rows_and_for_one(spread):
    width = 512
    weights = np.random.default_rng(0).normal(0, spread, (width, width)).clip(-127, 127)
    g = Graph()
    buffer = g.buffer(weights.astype(np.int8).tobytes())

    def compute(g, x):
        matrix = g.tensor(Encoding("int8", 2**-10), weights.shape, buffer=buffer)
        return g.op(
            "FULLY_CONNECTED", x, matrix, None, asymmetric_quantize_inputs=True, keep_num_dims=True
        )

    for name, count in TOKENS.items():
        entry(g, name, compute, np.ones((1, count, width), np.float32))
    together, alone = (ulna.load(g.bytes(), signature=name) for name in (None, "prefill"))
    assert together.explain().weight_bytes < 1.1 * alone.explain().weight_bytes


def test_weights_that_differ_are_not_shared():
    g = Graph()
    for name, last in [("one", 1), ("other", 2)]:
        weights = np.ones((WIDTH, WIDTH), np.float32)
        weights[-1, -1] = last
        entry(
            g,
            name,
            lambda g, x, weights=weights: g.op("FULLY_CONNECTED", x, g.constant(weights), None),
            weights[:1],
        )
    check_calls(g.bytes(), "one other", weights[:1])


# ---- Choosing


def test_a_model_stands_for_its_first_signature_and_gives_the_others():
    model = ulna.load(decoder(TOKENS))
    assert model.signatures == tuple(TOKENS)
    assert model.inputs[0].shape == (24,)
    decode = model.signature("decode")
    del model
    gc.collect()
    assert decode.outputs[0].shape == (1, WIDTH)
    for same in (decode.session(), pickle.loads(pickle.dumps(decode))):
        assert same.run(np.int32([3]))[0].shape == (1, WIDTH)
        assert same.run(np.zeros(24, np.int32), signature="prefill")[0].shape == (24, WIDTH)
    assert sum(layer.macs for layer in decode.profile(np.int32([3]))) < 3 * WIDTH * WIDTH
    with pytest.raises(ulna.Error, match="the model has 'prefill', 'decode', 'draft'"):
        decode.run(np.int32([3]), signature="train")


@pytest.mark.parametrize("is_saved", [False, True])
def test_one_signature_can_be_loaded_alone(is_saved, tmp_path):
    source = decoder(TOKENS)
    if is_saved:
        ulna.load(source).save(source := tmp_path / "model.ulna")
    model = ulna.load(source, signature="decode")
    assert model.signatures == ("decode",)
    assert model.run(np.int32([3]), signature="decode")[0].shape == (1, WIDTH)
    with pytest.raises(ulna.Error, match="the file has 'prefill', 'decode', 'draft'"):
        ulna.load(source, signature="train")


def test_given_shapes_are_for_the_first_signature():
    model = ulna.load(decoder(TOKENS), shapes={"x": (7,)})
    assert [model.signature(name).inputs[0].shape for name in TOKENS] == [(7,), (1,), (4,)]


@pytest.mark.parametrize("portable", [False, True])
def test_a_saved_model_shares_its_variables(portable, tmp_path):
    data = counter()
    ulna.load(data).save(tmp_path / "model.ulna", portable=portable)
    check_calls(data, "times add times write times", model=ulna.load(tmp_path / "model.ulna"))


def unknown(g, x):
    return g.op("Mystery", x)


def invalid(g, x):
    return g.op("ADD", x, g.constant(ROW[:, :2]))


@pytest.mark.parametrize(("compute", "reason"), [(unknown, "Mystery"), (invalid, "ADD")])
@pytest.mark.parametrize("is_saved", [False, True])
def test_a_signature_that_cannot_run_fails_only_when_asked_for(compute, reason, is_saved, tmp_path):
    g = entry(None, "write", write)
    entry(g, "train", compute)
    entry(g, "times", times)
    source = g.bytes()
    if is_saved:
        ulna.load(source).save(source := tmp_path / "model.ulna")
    session = ulna.load(source).session()
    session.run(ROW)
    with pytest.raises(ulna.Error, match=f"(?s)signature 'train': .*{reason}"):
        session.run(ROW, signature="train")
    np.testing.assert_array_equal(session.run(ROW, signature="times")[0], ROW * ROW)
    with pytest.raises(ulna.Error, match=reason):
        ulna.load(source, signature="train")


def test_a_variable_of_two_types_fails_the_later_signature():
    g = entry(None, "times", times)
    entry(g, "write", write, np.int32([[1, 2, 3]]))
    with pytest.raises(ulna.Error, match="'total' has another type"):
        ulna.load(g.bytes()).signature("write")


def test_an_exclusion_may_match_in_any_signature():
    g = entry(None, "idle", idle)
    entry(g, "softmax", lambda g, x: g.op("SOFTMAX", x, beta=1))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = ulna.load(g.bytes(), exclude=["cpu:softmax"])
    assert [layer.backend for layer in model.signature("softmax").explain().layers] == ["ref"]
