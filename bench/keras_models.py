"""Sequence and picture models in TFLite's dynamic-range and 16x8 forms, and ONNX's recurrences.

Weights are drawn at random. `models.py` writes the files.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np


def recurrent(layers: Any, x: Any, cell: str, unroll: bool) -> Any:
    """Unless it is unrolled, each recurrent layer converts to a WHILE loop."""
    x = getattr(layers, cell)(128, return_sequences=True, unroll=unroll)(x)
    x = getattr(layers, cell)(128, unroll=unroll)(x)
    return layers.Dense(12, activation="softmax")(x)


def attention(layers: Any, x: Any, norm: str) -> Any:
    for _ in range(2):
        x = getattr(layers, norm)()(x + layers.MultiHeadAttention(4, 32)(x, x))
        hidden = layers.Dense(512, activation="gelu")(x)
        x = getattr(layers, norm)()(x + layers.Dense(128)(hidden))
    return layers.Dense(12, activation="softmax")(layers.GlobalAveragePooling1D()(x))


def cnn(layers: Any, x: Any) -> Any:
    x = layers.Conv2D(32, 3, 2, "same", activation="relu")(x)
    x = layers.MaxPooling2D()(layers.Conv2D(32, 3, 1, "same", activation="relu")(x))
    for channels, stride in ((64, 1), (128, 2), (128, 1), (256, 2)):
        x = layers.DepthwiseConv2D(3, stride, "same", activation="relu6")(x)
        x = layers.Conv2D(channels, 1, activation="hard_swish")(x)
        pooled = layers.GlobalAveragePooling2D(keepdims=True)(x)
        x = x * layers.Conv2D(channels, 1, activation="sigmoid")(pooled)
    return layers.Dense(100, activation="softmax")(layers.GlobalAveragePooling2D()(x))


def unet(layers: Any, x: Any) -> Any:
    def block(x: Any, channels: int) -> Any:
        return layers.LeakyReLU(0.1)(layers.Conv2D(channels, 3, padding="same")(x))

    fine = block(x, 16)
    coarse = block(layers.MaxPooling2D()(fine), 32)
    x = block(layers.AveragePooling2D(2)(coarse), 64)
    x = layers.Conv2DTranspose(32, 3, 2, "same", activation="relu")(x)
    x = block(layers.Concatenate()([x, coarse]), 32)
    x = layers.UpSampling2D(interpolation="bilinear")(x)
    x = block(layers.Concatenate()([x, fine]), 16)
    return layers.Conv2D(3, 1, activation="tanh")(x)


ARCHITECTURES: dict[str, tuple[tuple[int, ...], Callable[[Any, Any], Any]]] = {
    "lstm": ((50, 40), partial(recurrent, cell="LSTM", unroll=False)),
    "lstm_unrolled": ((20, 40), partial(recurrent, cell="LSTM", unroll=True)),
    "gru": ((50, 40), partial(recurrent, cell="GRU", unroll=False)),
    "gru_unrolled": ((20, 40), partial(recurrent, cell="GRU", unroll=True)),
    "attention": ((64, 128), partial(attention, norm="LayerNormalization")),
    "attention_rms": ((64, 128), partial(attention, norm="RMSNormalization")),
    "cnn": ((128, 128, 3), cnn),
    "unet": ((96, 96, 3), unet),
}
# TensorFlow crashes as it calibrates a loop, and LiteRT cannot run a layer norm in 16 bits.
WITHOUT_16X8 = ("lstm", "gru", "attention")


@cache
def exported(name: str) -> tempfile.TemporaryDirectory[str]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    shape, build = ARCHITECTURES[name]
    x = keras.Input(shape, batch_size=1)
    model = keras.Model(x, build(keras.layers, x))
    generator = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name == "bias":
            weight.assign(weight.numpy() + generator.normal(0, 0.05, weight.shape))
        elif weight.name == "kernel":  # Keras draws them flat
            weight.assign(generator.normal(0, 1.5 * np.std(weight.numpy()), weight.shape))
    folder = tempfile.TemporaryDirectory()
    model.export(folder.name, input_signature=[tf.TensorSpec(x.shape)], verbose=False)
    return folder


def write_keras(name: str, form: str, path: Path) -> None:
    folder = exported(name)
    import tensorflow as tf

    def samples() -> Iterator[list[Any]]:
        generator = np.random.default_rng(0)
        for _ in range(8):
            yield [generator.uniform(-1, 1, (1, *ARCHITECTURES[name][0])).astype(np.float32)]

    converter = tf.lite.TFLiteConverter.from_saved_model(folder.name)
    if form != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if form == "16x8":
        converter.representative_dataset = samples
        converter.target_spec.supported_ops = [
            tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8,
            tf.lite.OpsSet.TFLITE_BUILTINS,
        ]
    path.write_bytes(converter.convert())


def write_with_lengths(op: str, path: Path) -> None:
    """A bidirectional layer over a batch of 8 sequences of up to 100 steps."""
    import onnx
    from onnx import helper, numpy_helper

    time, batch, features, units = 100, 8, 128, 256
    rows = {"GRU": 3, "LSTM": 4}[op] * units
    generator = np.random.default_rng(0)
    shapes = {"w": (2, rows, features), "r": (2, rows, units), "b": (2, 2 * rows)}
    constants = {
        name: generator.normal(0, units**-0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
    lengths = generator.integers(time // 2, time, batch, np.int32, endpoint=True)
    options: dict[str, Any] = {"linear_before_reset": 1} if op == "GRU" else {}
    node = helper.make_node(
        op,
        ["x", *shapes, "lengths"],
        ["y"],
        hidden_size=units,
        direction="bidirectional",
        **options,
    )
    graph = helper.make_graph(
        [node],
        op,
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (time, batch, features))],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, (time, 2, batch, units))],
        [numpy_helper.from_array(value, name) for name, value in constants.items()]
        + [numpy_helper.from_array(lengths, "lengths")],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def write_dynamic_lstm(path: Path) -> None:
    """The tool turns an LSTM into a DynamicQuantizeLSTM."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        write_with_lengths("LSTM", Path(folder) / "float32.onnx")
        quantize_dynamic(Path(folder) / "float32.onnx", path)


WRITERS: dict[str, Callable[[Path], None]] = {
    "gru_lengths_float32.onnx": partial(write_with_lengths, "GRU"),
    "lstm_lengths_float32.onnx": partial(write_with_lengths, "LSTM"),
    "lstm_lengths_dynamic.onnx": write_dynamic_lstm,
    **{
        f"keras_{name}_{form}.tflite": partial(write_keras, name, form)
        for name in ARCHITECTURES
        for form in ("float32", "dynamic", "16x8")
        if form != "16x8" or name not in WITHOUT_16X8
    },
}
