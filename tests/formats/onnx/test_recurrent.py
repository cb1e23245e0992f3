"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest
from formats.onnx.nodes import compare_node, run_node

from harness.engine import UlnaError

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
DIRECTIONS = ["forward", "reverse", "bidirectional"]
COEFFICIENTS = {
    **dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"], 0),
    **dict.fromkeys(["LeakyRelu", "ThresholdedRelu", "Elu"], 1),
    **dict.fromkeys(["Affine", "ScaledTanh", "HardSigmoid"], 2),
}


def draw_layer(rng, op, direction):
    """All of its inputs, its number of outputs, and its attributes."""
    time, batch, features, units = (int(n) for n in rng.integers([2, 2, 1, 1], [6, 4, 40, 20]))
    directions, rows = 1 + (direction == "bidirectional"), GATES[op] * units
    shapes = [(time, batch, features), (directions, rows, features), (directions, rows, units)]
    shapes += [(directions, 2 * rows), (batch,), (directions, batch, units)]
    shapes += [(directions, batch, units), (directions, 3 * units)] * (op == "LSTM")
    inputs = [rng.uniform(-0.4, 0.4, shape).astype(np.float32) for shape in shapes]
    inputs[4] = rng.integers(0, time + 1, batch, np.int32)
    return inputs, 2 + (op == "LSTM"), {"hidden_size": units, "direction": direction}


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("op", GATES)
def test_directions_lengths_states_and_options(op, seed):
    rng = np.random.default_rng(seed)
    inputs, outputs, attributes = draw_layer(rng, op, DIRECTIONS[seed % 3])
    inputs[3:] = [array if rng.integers(3) else None for array in inputs[3:]]
    if seed % 4 == 0:
        attributes["clip"] = 0.3
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = seed // 12
    compare_node(op, inputs, outputs, fed=len(inputs) if seed % 2 else 1, **attributes)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("op", ["GRU", "LSTM"])
def test_activations_take_their_coefficients_in_turn(op, seed):
    rng = np.random.default_rng(seed)
    inputs, outputs, attributes = draw_layer(rng, op, "bidirectional")
    names = [str(name) for name in rng.choice(list(COEFFICIENTS), 2 * outputs)]
    for key, least in (("activation_alpha", 1), ("activation_beta", 2)):
        if count := sum(COEFFICIENTS[name] >= least for name in names):
            attributes[key] = rng.uniform(0.2, 0.6, count).tolist()
    compare_node(op, inputs, outputs, activations=names, **attributes)


def test_a_gru_that_resets_late_with_no_bias_or_state():
    inputs, outputs, attributes = draw_layer(np.random.default_rng(1), "GRU", "forward")
    compare_node("GRU", inputs[:3], outputs, linear_before_reset=1, **attributes)


@pytest.mark.parametrize("op", GATES)
def test_batch_major_is_time_major_transposed(op):
    inputs, outputs, attributes = draw_layer(np.random.default_rng(2), op, "bidirectional")
    y, *states = compare_node(op, inputs, outputs, **attributes)
    swapped = [array.swapaxes(0, 1) if i in (0, 5, 6) else array for i, array in enumerate(inputs)]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    found = run_node(op, swapped, outputs, layout=1, **attributes)
    for ours, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, wanted, strict=True)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({"activations": ["Gelu", "Tanh"]}, "'Gelu'"), ({"activations": ["Tanh"]}, "needs 2")],
)
def test_bad_activations_are_named(attributes, message):
    inputs, outputs, usual = draw_layer(np.random.default_rng(0), "GRU", "forward")
    with pytest.raises(UlnaError, match=message):
        run_node("GRU", inputs, outputs, **usual, **attributes)
