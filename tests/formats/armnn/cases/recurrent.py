"""The four LSTMs, against one definition in real numbers."""

import numpy as np
from formats.armnn.cases.registry import case
from formats.armnn.writer import FLOAT, Encoding

BATCH, FEATURES, UNITS, PROJECTED = 2, 3, 5, 4
GATES = ["Input", "Forget", "Cell", "Output"]
FLAGS = ["cifgEnabled", "peepholeEnabled", "projectionEnabled", "layerNormEnabled"]
FORMS = {"plain": [], "coupled": FLAGS[:1], "peephole": FLAGS[1:2], "all": FLAGS[1:]}
FORMS |= {"all_coupled": FLAGS, "norm": FLAGS[3:]}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {0: lambda x: x, 1: lambda x: np.maximum(x, 0), 3: lambda x: np.clip(x, 0, 6)}
ACTIVATIONS |= {4: np.tanh, 6: sigmoid}


def bias_name(gate):
    return "cellBias" if gate == "Cell" else f"{gate.lower()}GateBias"


def draw_weights(graph, flags, matrix=FLOAT, vector=FLOAT, bias=FLOAT, projection_bias=FLOAT):
    outputs = PROJECTED if "projectionEnabled" in flags else UNITS
    shapes = {}
    for gate in GATES["cifgEnabled" in flags :]:
        shapes[f"inputTo{gate}Weights"] = (UNITS, FEATURES), matrix
        shapes[f"recurrentTo{gate}Weights"] = (UNITS, outputs), matrix
        shapes[bias_name(gate)] = (UNITS,), bias
        if "peepholeEnabled" in flags and gate != "Cell":
            shapes[f"cellTo{gate}Weights"] = (UNITS,), vector
        if "layerNormEnabled" in flags:
            shapes[f"{gate.lower()}LayerNormWeights"] = (UNITS,), vector
    if "projectionEnabled" in flags:
        shapes["projectionWeights"] = (outputs, UNITS), matrix
        shapes["projectionBias"] = (outputs,), projection_bias
    return outputs, {
        name: graph.noise(*shape, low=-0.9, high=0.9, encoding=encoding)
        for name, (shape, encoding) in shapes.items()
    }


def step(weights, x, hidden, cell, activation=np.tanh, cell_clip=np.inf, projection_clip=np.inf):
    real = {name: tensor.real for name, tensor in weights.items()}

    def total(gate, cell):
        value = x @ real[f"inputTo{gate}Weights"].T + hidden @ real[f"recurrentTo{gate}Weights"].T
        value += cell * real.get(f"cellTo{gate}Weights", 0)
        if (norm := real.get(f"{gate.lower()}LayerNormWeights")) is not None:
            value = (value - value.mean(1, keepdims=True)) / value.std(1, keepdims=True) * norm
        return value + real[bias_name(gate)]

    forget = sigmoid(total("Forget", cell))
    admit = sigmoid(total("Input", cell)) if "inputGateBias" in real else 1 - forget
    cell = np.clip(forget * cell + admit * activation(total("Cell", cell)), -cell_clip, cell_clip)
    result = sigmoid(total("Output", cell)) * activation(cell)
    if "projectionWeights" in real:
        result = result @ real["projectionWeights"].T + real["projectionBias"]
        result = np.clip(result, -projection_clip, projection_clip)
    return result, cell


def float_fields(flags, activation):
    fields = {"activationFunc": activation, "clippingThresCell": 1.5, "clippingThresProj": 0.6}
    return fields | {flag: flag in flags for flag in FLAGS}


def lstm_layer(graph, flags, activation):
    outputs, weights = draw_weights(graph, flags)
    inputs = graph.input(BATCH, FEATURES), graph.input(BATCH, outputs), graph.input(BATCH, UNITS)
    hidden, cell = step(weights, *(x.real for x in inputs), ACTIVATIONS[activation], 1.5, 0.6)
    scratch = graph.tensor(np.zeros((BATCH, UNITS * (3 if "cifgEnabled" in flags else 4))))
    scratch.is_compared = False
    graph.layer(
        "Lstm",
        *inputs,
        gives=(scratch, hidden, cell, hidden),
        inputParams=weights,
        **float_fields(flags, activation),
    )


@case(types=("float32",), form=FORMS)
def lstm(graph, form):
    lstm_layer(graph, FORMS[form], 4)
    if form in ("plain", "norm"):
        graph.quirks = dict.fromkeys([20, 23], "unread: an input gate must have a peephole")


@case(types=("float32",), activation=[0, 1, 3, 6])
def lstm_activation(graph, activation):
    lstm_layer(graph, FORMS["coupled"], activation)
    if activation == 0:
        graph.quirks = dict.fromkeys([20, 23], "CpuRef gives the candidate for the cell state")


@case(types=("float32",), form=["plain", "all", "hybrid", "one_output"], time_major=[False, True])
def sequence_lstm(graph, form, time_major):
    flags = FORMS.get(form, [])
    outputs, weights = draw_weights(
        graph, flags, Encoding("int8", 2**-7, 1) if form == "hybrid" else FLOAT
    )
    x = graph.input(*((3, BATCH) if time_major else (BATCH, 3)), FEATURES)
    states = graph.input(BATCH, outputs), graph.input(BATCH, UNITS)
    hidden, cell, sequence = states[0].real, states[1].real, []
    for row in x.real if time_major else x.real.swapaxes(0, 1):
        hidden, cell = step(weights, row, hidden, cell, np.tanh, 1.5, 0.6)
        sequence.append(hidden)
    results = (hidden, cell, np.stack(sequence, 0 if time_major else 1))[
        2 * (form == "one_output") :
    ]
    fields = float_fields(flags, 4) | {"timeMajor": time_major, "inputParams": weights}
    graph.unwritten = graph.layer(
        "UnidirectionalSequenceLstm", x, *states, gives=results, **fields
    )[:-1]
    if form == "one_output":
        graph.quirks[23] = "unread: it has had three outputs since 2022"


def fixed_point(graph, *results):
    """Its sums have 12 fractional bits, and its hidden state is rounded before a projection."""
    tensors = tuple(graph.tensor(real, like.encoding) for real, like in results)
    for tensor in tensors:
        tensor.steps = 2 if tensor.stored.itemsize == 1 else 8
    return tensors


@case(types=("int8",), form=["plain", "norm", "all", "all_coupled"])
def qlstm(graph, form):
    flags, unit = FORMS[form], 2**-7
    bias = Encoding("int32", 2**-15 / 1024 if "layerNormEnabled" in flags else unit * unit)
    kinds = Encoding("int8", unit), Encoding("int16", 2**-15), bias, Encoding("int32", unit * unit)
    outputs, weights = draw_weights(graph, flags, *kinds)
    x = graph.input(BATCH, FEATURES, low=-0.9, high=0.9, encoding=Encoding("int8", unit, 3))
    hidden = graph.input(BATCH, outputs, low=-0.9, high=0.9, encoding=Encoding("int8", unit, -2))
    cell = graph.input(BATCH, UNITS, low=-1, high=1, encoding=Encoding("int16", 2**-11))
    result, state = step(weights, x.real, hidden.real, cell.real, np.tanh, 0.8, 0.6)
    fields = {flag: flag in flags for flag in FLAGS} | {"cellClip": 0.8, "projectionClip": 0.6}
    fields |= {f"{gate.lower()}IntermediateScale": 2**-12 for gate in GATES}
    fields |= {"hiddenStateScale": unit, "hiddenStateZeroPoint": -2, "inputParams": weights}
    results = fixed_point(graph, (result, hidden), (state, cell), (result, hidden))
    graph.layer("QLstm", x, hidden, cell, gives=results, **fields)
    if form == "plain":
        graph.quirks = dict.fromkeys([20, 23], "CpuRef drops the biases unless there is layer norm")


@case(types=("uint8",))
def quantized_lstm(graph):
    steps = Encoding("uint8", 2**-7, 128)
    _, weights = draw_weights(
        graph, [], Encoding("uint8", 2**-7, 120), bias=Encoding("int32", 2**-14)
    )
    x = graph.input(BATCH, FEATURES, low=-0.9, high=0.9, encoding=steps)
    cell = graph.input(BATCH, UNITS, encoding=Encoding("int16", 2**-11))
    hidden = graph.input(BATCH, UNITS, low=-0.9, high=0.9, encoding=steps)
    result, state = step(weights, x.real, hidden.real, cell.real)
    results = fixed_point(graph, (state, cell), (result, hidden))
    graph.layer("QuantizedLstm", x, cell, hidden, gives=results, inputParams=weights)
    graph.quirks = dict.fromkeys([20, 23], "CpuRef lacks it")
