"""The LSTM operators against LiteRT, float64 and NNAPI's conformance vectors."""

import gzip
import json

import numpy as np
import pytest
from formats.tflite.litert import LiteRT, check, steps_apart
from formats.tflite.writer import TANH, Encoding, Graph
from PIL import Image

from harness import data
from harness.engine import Model, UlnaError

COUPLED, PEEPHOLES, PROJECTION, NORMS, CLIPS = (1 << bit for bit in range(5))
SEQUENCE = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def floats(rng, *shape):
    return rng.uniform(-0.6, 0.6, shape).astype(np.float32)


def more_runs(rng, graph):
    return [[floats(rng, *feed.shape) for feed in graph.feeds] for _ in range(3)]


def draw_weights(rng, variant, features, units, outputs):
    """Inputs 1 to 17, and the four norms; None where one is left out."""
    gates = [not variant & COUPLED, True, True, True]
    wanted = [
        *[gate and (units, features) for gate in gates],
        *[gate and (units, outputs) for gate in gates],
        *[gate and variant & PEEPHOLES and (units,) for gate in gates[:3]],
        *[gate and (units,) for gate in gates],
        variant & PROJECTION and (outputs, units),
        variant & PROJECTION and (outputs,),
        *[gate and variant & NORMS and (units,) for gate in gates],
    ]
    return [floats(rng, *shape) if shape else None for shape in wanted]


def constants(graph, arrays, encodings=(None,) * 21):
    def constant(array, like):
        if like:
            array = np.rint(array / like.scale).astype(like.type)
        return graph.constant(array, like)

    pairs = zip(arrays, encodings, strict=False)
    return [None if array is None else constant(array, like) for array, like in pairs]


def clips(variant):
    return {"cell_clip": 0.5, "proj_clip": 0.4} if variant & CLIPS else {}


def leading_axes(rng, name, batch, options):
    if name == "LSTM":
        return (batch,)
    options["time_major"] = bool(rng.integers(2))
    return (3, batch) if options["time_major"] else (batch, 3)


@pytest.mark.parametrize("variant", range(32))
@pytest.mark.parametrize("name", ["LSTM", SEQUENCE])
def test_float_lstm(name, variant):
    """With no activation, LiteRT multiplies by stale memory and not by the cell state."""
    rng, graph = np.random.default_rng(variant), Graph()
    batch, features, units, projected = rng.integers([1, 1, 5, 1], [4, 40, 20, 5])
    outputs = projected if variant & PROJECTION else units
    options = {"fused_activation_function": 1 + variant % 5 % 4, **clips(variant)}
    x = graph.input(floats(rng, *leading_axes(rng, name, batch, options), features))
    weights = constants(graph, draw_weights(rng, variant, features, units, outputs))
    shapes = [(batch * n,) if variant % 3 == 0 else (batch, n) for n in (outputs, units)]
    states = [graph.variable("float32", shape) for shape in shapes]
    norms = weights[17:] if variant & NORMS else []
    graph.output(graph.op(name, x, *weights[:17], *states, *norms, **options))
    check(graph, more_runs(rng, graph))


@pytest.mark.parametrize("seed", range(12))
def test_bidirectional_lstm(seed):
    """LiteRT misplaces the states of a batch-major batch if the outputs are merged."""
    rng, graph = np.random.default_rng(seed), Graph()
    batch, features, units = rng.integers([1, 1, 4], [4, 9, 9])
    variant, merge, auxiliary = int(rng.integers(32)) & ~NORMS, bool(seed % 2), seed // 4
    outputs = 3 if variant & PROJECTION else units
    options = {"fused_activation_function": TANH, "merge_outputs": merge, **clips(variant)}
    options["time_major"] = bool(seed // 2 % 2)
    batch = 1 if merge and not options["time_major"] else batch
    shape = (3, batch, features) if options["time_major"] else (batch, 3, features)
    directions = [draw_weights(rng, variant, features, units, outputs) for _ in range(4)]
    inputs = [graph.input(floats(rng, *shape)), *constants(graph, directions[0][:17])]
    inputs += constants(graph, directions[1][:17])
    inputs += [graph.variable("float32", (batch, size)) for size in (outputs, units) * 2]
    inputs.append(graph.input(floats(rng, *shape)) if auxiliary else None)
    inputs += constants(
        graph, directions[2][:4] + directions[3][:4] if auxiliary == 2 else [None] * 8
    )
    out = ["float32"] * (2 - merge)
    graph.output(*graph.op("BIDIRECTIONAL_SEQUENCE_LSTM", *inputs, out=out, **options))
    check(graph, more_runs(rng, graph))


@pytest.mark.parametrize("seed", range(4))
def test_basic_lstm(seed):
    rng, graph = np.random.default_rng(seed), Graph()
    batch, features, units = rng.integers(1, [4, 9, 9])
    x, hidden, cell = (graph.input(floats(rng, batch, n)) for n in (features, units, units))
    weights = constants(graph, [floats(rng, 4 * units, features + units), floats(rng, 4 * units)])
    options = {"kernel_type": 1, "fused_activation_function": TANH}
    graph.output(*graph.op("LSTM", x, hidden, *weights, cell, out=["float32"] * 4, **options))
    check(graph, delegated="partly")


def float64_step(weights, x, hidden, cell):
    """For a layer with no options."""
    sums = [x @ weights[g].T + hidden @ weights[4 + g].T + weights[11 + g] for g in range(4)]
    admit, forget, _, output = (1 / (1 + np.exp(-value)) for value in sums)
    cell = forget * cell + admit * np.tanh(sums[2])
    return output * np.tanh(cell), cell


def distances_from_float64(rng, x, state, cell, matrix, bias):
    """Ulna's and LiteRT's largest errors over 12 steps; None stands for float32."""
    graph = Graph()
    weights = draw_weights(rng, 0, 20, 16, 16)[:17]
    encodings = [matrix] * 11 + [bias] * 6
    signal = floats(rng, 12, 2, 20)
    feed = np.rint(signal / x.scale).astype(x.type) if x else signal
    inputs = [graph.input(feed, x), *constants(graph, weights, encodings)]
    inputs += [graph.variable(like or "float32", (2, 16)) for like in (state, cell)]
    options = {"fused_activation_function": TANH, "time_major": True}
    working = [graph.tensor(state, [0]) for _ in range(5)] if state else []
    graph.output(graph.op(SEQUENCE, *inputs, out=state, intermediates=working, **options))

    def real(array, like):
        rounds = like and array is not None
        return np.rint(array / like.scale).astype(np.float64) * like.scale if rounds else array

    weights = [real(*pair) for pair in zip(weights, encodings, strict=True)]
    states, expected = (np.zeros((2, 16)),) * 2, []
    for row in real(signal, x):
        states = float64_step(weights, row, *states)
        expected.append(states[0])
    found = (engine(graph.bytes()).run([feed])[0] for engine in (Model, LiteRT))
    return [np.abs(y * (state.scale if state else 1) - expected).max() for y in found]


def test_hybrid_lstm_is_nearer_to_float64_than_with_symmetric_rounding():
    """LiteRT spends its steps on both signs alike, unless the file asks otherwise."""
    matrix = Encoding("int8", 0.005)
    ours, theirs = distances_from_float64(np.random.default_rng(0), None, None, None, matrix, None)
    assert ours < theirs < 0.01


@pytest.mark.parametrize("variant", [0, COUPLED, PROJECTION])
def test_hybrid_lstm_rounds_its_rows_as_litert_does(variant):
    rng, graph = np.random.default_rng(variant), Graph()
    outputs = 7 if variant & PROJECTION else 11
    weights = draw_weights(rng, variant, 20, 11, outputs)[:17]
    matrices = [Encoding("int8", 0.005) if np.ndim(w) == 2 else None for w in weights]
    inputs = [graph.input(floats(rng, 2, 20)), *constants(graph, weights, matrices)]
    inputs += [graph.variable("float32", (2, size)) for size in (outputs, 11)]
    options = {"fused_activation_function": TANH, "asymmetric_quantize_inputs": True}
    graph.output(graph.op("LSTM", *inputs, **options))
    check(graph, more_runs(rng, graph))


def test_int8_lstm_stays_near_float64():
    """The hidden state is rounded before it is fed back, so errors add up to under two steps."""
    x, state = Encoding("int8", 0.005), Encoding("int8", 2**-7)
    cell, bias = Encoding("int16", 2**-11), Encoding("int32", 0.005**2)
    ours, theirs = distances_from_float64(np.random.default_rng(0), x, state, cell, x, bias)
    assert ours == theirs < 2 * state.scale


@pytest.mark.parametrize("variant", range(32))
@pytest.mark.parametrize("name", ["LSTM", SEQUENCE])
def test_int8_lstm_has_the_same_bits_as_litert(name, variant):
    """LiteRT's layer norm divides 2^20 by the units, which is exact only for a power of two, and
    its peepholes need as many outputs as units."""
    rng, graph = np.random.default_rng(variant), Graph()
    batch, features, units = *rng.integers(1, [4, 30]), 16 if variant & NORMS else 11
    outputs = 5 if variant & PROJECTION and not variant & PEEPHOLES else units
    options = {"fused_activation_function": TANH, **clips(variant)}
    shape = (*leading_axes(rng, name, batch, options), features)
    runs = [[rng.integers(-128, 128, shape, np.int8)] for _ in range(3)]
    x = graph.input(runs[0][0], Encoding("int8", 0.013, -11))
    state = Encoding("int8", 0.009, 0 if variant & CLIPS else 7)
    hidden = Encoding("int8", 0.007) if variant & PROJECTION else state
    matrix, vector = Encoding("int8", 0.0049), Encoding("int16", 1.9e-5)
    bias = Encoding("int32", vector.scale / 1024 if variant & NORMS else 0.013 * matrix.scale)
    encodings = [matrix] * 8 + [vector] * 3 + [bias] * 4
    encodings += [matrix, Encoding("int32", matrix.scale * hidden.scale)] + [vector] * 4
    weights = constants(graph, draw_weights(rng, variant, features, units, outputs), encodings)
    cell = graph.variable(Encoding("int16", 2.0 ** -(9 + variant % 7)), (batch, units))
    inputs = [x, *weights[:17], graph.variable(state, (batch, outputs)), cell, *weights[17:]]
    working = [Encoding("int16", scale) for scale in rng.uniform(3e-4, 1e-3, 4)] + [hidden]
    working = [graph.tensor(like, [0]) for like in working]
    graph.output(graph.op(name, *inputs, out=state, intermediates=working, **options), cell)
    check(graph, runs, steps=0)


def nnapi_operands(file, name):
    with gzip.open(data.path(f"nnapi/{file}.jsonl.gz"), "rt") as lines:
        case = next(json.loads(line) for line in lines if line.startswith(f'{{"name":"{name}"'))
    operation = case["operations"][0]
    return [case["operands"][index] for index in operation["inputs"] + operation["outputs"]]


def nnapi_tensor(operand):
    """Its values and their encoding."""
    types = {"ASYMM": "uint8", "8_SYMM": "int8", "SIGNED": "int8", "16_SYMM": "int16"}
    dtype = next((types[end] for end in types if operand["type"].endswith(end)), "int32")
    values = np.array(operand["values"], dtype).reshape(operand["dimensions"])
    return values, Encoding(dtype, operand["scale"] or None, operand["zero_point"])


@pytest.mark.parametrize("name", ["qlstm_noprojection", "qlstm_projection", "qlstm_projection_2"])
def test_nnapi_quantized_lstm(name):
    operands, graph = nnapi_operands("v1_3", name), Graph()
    inputs = [graph.input(*nnapi_tensor(operands[0]))]
    inputs += [
        graph.constant(*nnapi_tensor(o)) if o.get("values") else None for o in operands[1:24]
    ]
    inputs[19].table.isVariable = True
    *scales, zero_point, scale = (operand["values"][0] for operand in operands[26:32])
    working = [*(Encoding("int16", s) for s in scales), Encoding("int8", scale, zero_point)]
    options = {"intermediates": [graph.tensor(like, [0]) for like in working], "out": inputs[18]}
    graph.output(inputs[19], graph.op("LSTM", *inputs, fused_activation_function=TANH, **options))
    check(graph, expected=[nnapi_tensor(operand)[0] for operand in operands[33:]], delegated=None)


def test_nnapi_quantized_16bit_lstm():
    """NNAPI puts the recurrent weights first in its matrix, though the input comes first."""
    tensors, graph = [nnapi_tensor(o) for o in nnapi_operands("v1_2", "quantized_lstm")], Graph()
    arrays, order = [array for array, _ in tensors], (0, 2, 1, 3)
    weights = np.block([[arrays[5 + gate], arrays[1 + gate]] for gate in order])
    bias = np.concatenate([arrays[9 + gate] for gate in order])
    x, hidden, cell = (graph.input(*tensors[index]) for index in (0, 14, 13))
    inputs = x, hidden, graph.constant(weights, tensors[1][1]), graph.constant(bias, tensors[9][1])
    out = [hidden, cell, x, Encoding("int16", 2**-12)]
    graph.output(*graph.op("LSTM", *inputs, cell, out=out, kernel_type=1)[:2])
    check(graph, expected=[arrays[16], arrays[15]], delegated=None)


def test_diagonal_weights_are_refused_by_name():
    graph = Graph()
    x = graph.input(np.zeros((1, 1, 1), np.float32))
    graph.output(graph.op(SEQUENCE, x, diagonal_recurrent_tensors=True))
    with pytest.raises(UlnaError, match="diagonal_recurrent_tensors"):
        Model(graph.bytes())


def test_a_keras_lstm_keeps_its_state_until_a_reset():
    path = data.model("mnist_lstm_int8.tflite")
    digit = np.asarray(Image.open(data.sample("digit_nine.bmp")).convert("L"))[None]
    model, peer = Model(path), LiteRT(path.read_bytes())
    runs = [model.run([digit])[0] for _ in range(2)]
    assert [steps_apart(found, peer.run([digit])[0]) <= 1 for found in runs] == [True, True]
    assert runs[0].argmax() == 9
    assert not np.array_equal(*runs)
    model.reset()
    np.testing.assert_array_equal(model.run([digit])[0], runs[0])
