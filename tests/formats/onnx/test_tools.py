"""Small models as each of ONNX Runtime's converters, quantisers and optimisers leaves them."""

import functools
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from formats.onnx.contrib.single import heavy_layers
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import float16, optimizer

from formats.onnx import graphs, small_models

LEVELS = onnxruntime.GraphOptimizationLevel
FLOATS = {"DefaultTensorType": onnx.TensorProto.FLOAT}


def to_float16(source, target, feeds):
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


def quantize_dynamic(source, target, feeds):
    quantization.quantize_dynamic(source, target, reduce_range=True, extra_options=FLOATS)


def quantize_static(form, source, target, feeds):
    remaining = iter(feeds)
    reader = SimpleNamespace(get_next=lambda: next(remaining, None))
    options = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
    quantization.quantize_static(source, target, reader, form, extra_options=FLOATS, **options)


def quantize_to_4_bits(source, target, feeds):
    kinds = ("MatMul", "Gather")
    quantizer = MatMulNBitsQuantizer(str(source), block_size=16, op_types_to_quantize=kinds)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def optimize(level, source, target, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def fuse_transformer(source, target, feeds, use_multi_head_attention=False):
    options = optimizer.FusionOptions("bert")
    options.use_multi_head_attention = use_multi_head_attention
    fused = optimizer.optimize_by_fusion(onnx.load(source), optimization_options=options)
    onnx.save(fused.model, target)


TOOLS = {
    "float16": to_float16,
    "dynamic": quantize_dynamic,
    "qdq": functools.partial(quantize_static, quantization.QuantFormat.QDQ),
    "qoperator": functools.partial(quantize_static, quantization.QuantFormat.QOperator),
    "4bit": quantize_to_4_bits,
    "basic": functools.partial(optimize, LEVELS.ORT_ENABLE_BASIC),
    "extended": functools.partial(optimize, LEVELS.ORT_ENABLE_EXTENDED),
    "transformers": fuse_transformer,
    "multihead": functools.partial(fuse_transformer, use_multi_head_attention=True),
}
QUANTIZE_ACTIVATIONS = {"dynamic", "qdq", "qoperator"}
CHAINS = [
    *TOOLS,
    *(f"{first} extended" for first in ("float16", "dynamic", "qdq", "4bit")),
    *(f"basic transformers {second}" for second in ("float16", "dynamic", "4bit")),
]
# What shows that a tool has recognised the model.
WRITTEN = {
    ("convolutional", "dynamic"): "ConvInteger",
    ("convolutional", "qoperator"): "QLinearConv QLinearAdd QLinearConcat QGemm",
    ("convolutional", "extended"): "FusedConv FusedGemm QuickGelu",
    ("recurrent", "dynamic"): "DynamicQuantizeLSTM",
    ("recurrent", "dynamic extended"): "DynamicQuantizeMatMul",
    ("transformer", "4bit"): "MatMulNBits GatherBlockQuantized",
    ("transformer", "qdq"): "QuantizeLinear DequantizeLinear",
    ("transformer", "extended"): "BiasGelu SkipLayerNormalization",
    ("transformer", "dynamic extended"): "MatMulIntegerToFloat",
    ("transformer", "transformers"): "Attention EmbedLayerNormalization",
    ("transformer", "multihead"): "MultiHeadAttention",
    ("transformer", "basic transformers dynamic"): "QAttention QEmbedLayerNormalization",
}


def put_through(chain, name, folder):
    """The plain model, what the tools make of it, and inputs of several sizes."""
    plain, feed = getattr(small_models, name)()
    generator = np.random.default_rng(0)
    feeds = [feed(generator, *sizes) for sizes in [(3, 12), (1, 6), (2, 16)]]
    path = folder / "plain.onnx"
    onnx.save(plain, path)
    for tool in chain.split():
        source, path = path, folder / f"{tool}.onnx"
        TOOLS[tool](source, path, feeds)
    return plain, onnx.load(path), feeds


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("name", ["convolutional", "recurrent", "transformer"])
def test_ulna_agrees_with_onnx_runtime(tmp_path, name, chain):
    """Where activations are quantised, one that rounds the other way moves all that follow. Ulna is
    then held to half of the distance that quantising has put ONNX Runtime from the plain model."""
    plain, proto, feeds = put_through(chain, name, tmp_path)
    assert set(WRITTEN.get((name, chain), "").split()) <= {n.op_type for n in proto.graph.node}

    def results(run):
        return np.concatenate([run(feed)[0].ravel() for feed in feeds])

    expected, exact = (
        results(functools.partial(graphs.oracle(each.SerializeToString()).run, None))
        for each in (proto, plain)
    )
    limit = np.finfo(np.float16).eps if "float16" in chain else 1e-5
    if QUANTIZE_ACTIVATIONS & set(chain.split()):
        limit = graphs.distance(expected, exact) / 2
    for settings in graphs.SETTINGS:
        got = results(graphs.load(proto, **settings).run)
        assert graphs.distance(got, expected) <= limit


@pytest.mark.parametrize("chain", ["basic", "extended", "transformers", "multihead"])
@pytest.mark.parametrize("name", ["convolutional", "transformer"])
def test_fused_operators_get_the_plain_graphs_heavy_layers(tmp_path, name, chain):
    """But for one product in place of those for queries, keys and values."""
    plain, proto, _ = put_through(chain, name, tmp_path)
    wanted, got = (heavy_layers(graphs.load(each)) for each in (plain, proto))
    if any(node.op_type == "Attention" for node in proto.graph.node):
        wanted.remove("matmul")
        wanted.remove("matmul")
    assert sorted(got) == sorted(wanted)
