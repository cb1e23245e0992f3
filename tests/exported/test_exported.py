"""Large models as PyTorch and ONNX Runtime's tools write them; see `make test-exported`."""

import os
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

from formats.onnx import graphs
from harness import engine
from harness.build import BUILD

EXPORTERS = ["script", "dynamo"]
HEAVY = {
    "conv",
    "matmul",
    "attention",
    "layer_norm",
    "rms_norm",
    "softmax",
    "max_pool",
    "average_pool",
}
# What is left where GELU, SiLU, LayerNorm or attention was not recognised.
SPELLED_OUT = {"erf", "tanh", "sigmoid", "pow", "sqrt", "softmax", "round"}

each_exporter = pytest.mark.parametrize("exporter", EXPORTERS)


def find(name):
    folder = os.environ.get("ULNA_EXPORTED_MODELS")
    if not folder:
        pytest.skip("`make test-exported` runs the tests on large models")
    return Path(folder, name)


def load(name):
    """Ulna's model and ONNX Runtime's."""
    path = find(f"{name}.onnx")
    loaded = engine.Model(path)
    assert not [p for p in loaded.placements if p.kind in HEAVY and p.backend == "ref"]
    return loaded, graphs.oracle(path)


def agree(loaded, peer, feed, limit=1e-4):
    outputs = loaded.run(feed)
    for got, wanted in zip(outputs, peer.run(None, feed), strict=True):
        assert graphs.distance(got, wanted) < limit
    return outputs


def simplified(name):
    """The kinds of layer that backends are offered, which `cpu` would hide by fusing them."""
    return graphs.kinds(engine.Model(find(f"{name}.onnx"), backends="ref"))


def assert_transformer(name, layers):
    counts = Counter(simplified(name))
    assert counts["attention"] == layers
    assert counts["layer_norm"] == 2 * layers + 1
    assert not SPELLED_OUT & set(counts)


def images(batch):
    return {"input": graphs.random(batch, 3, 224, 224) / 2}


@each_exporter
@pytest.mark.parametrize(
    "name", ["resnet18", "mobilenet_v3_small", "shufflenet_v2_x1_0", "convnext_tiny"]
)
def test_convolutional_networks_transpose_only_their_input(name, exporter):
    loaded, peer = load(f"{name}_{exporter}")
    for batch in (1, 2):
        agree(loaded, peer, images(batch))
    kinds = simplified(f"{name}_{exporter}")
    assert "transpose" not in kinds[kinds.index("conv") :]
    assert not SPELLED_OUT & set(kinds)


@each_exporter
def test_vision_transformer(exporter):
    loaded, peer = load(f"vit_tiny_{exporter}")
    for batch in (1, 2):
        agree(loaded, peer, images(batch))
    assert_transformer(f"vit_tiny_{exporter}", 12)


@each_exporter
def test_whisper_encoder(exporter):
    loaded, peer = load(f"whisper_encoder_{exporter}")
    agree(loaded, peer, {"input": graphs.random(1, 80, 3000) / 2})
    assert_transformer(f"whisper_encoder_{exporter}", 4)


def sentences(batch, length):
    """Random words, with the end of the last sentence masked as padding."""
    ids = np.random.default_rng(length).integers(2000, 20000, (batch, length))
    mask = np.ones_like(ids)
    mask[-1, length - length // 3 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


@pytest.mark.parametrize("source", [*EXPORTERS, "published", "4bit"])
def test_minilm_at_changing_shapes(source):
    loaded, peer = load(f"minilm_{source}")
    for batch, length in [(1, 7), (1, 32), (1, 128), (3, 7), (3, 32), (3, 128), (1, 7)]:
        agree(loaded, peer, sentences(batch, length))
    assert_transformer(f"minilm_{source}", 6)


def test_float16_minilm_has_the_fusions_of_the_float32_one():
    """ONNX Runtime rounds the embeddings and some other tensors to float16."""
    loaded, peer = load("minilm_float16")
    agree(loaded, peer, sentences(3, 32), 2**-9)
    assert_transformer("minilm_float16", 6)


@pytest.mark.parametrize(
    "name", ["mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0", "resnet50", "minilm"]
)
def test_opencl_runs_every_layer(name):
    path = find("minilm_published.onnx" if name == "minilm" else f"{name}_script.onnx")
    feed = sentences(2, 32) if name == "minilm" else images(1)
    agree(engine.Model(path, backends="opencl"), graphs.oracle(path), feed)


@each_exporter
def test_distilgpt2_decodes_with_a_cache(exporter):
    loaded, peer = load(f"distilgpt2_{exporter}")
    ids, seen = np.array([[464, 3139, 286, 4881, 318]]), 0  # "The capital of France is"
    past = [np.zeros((1, 12, 0, 64), np.float32)] * 12
    for _ in range(6):
        positions = seen + np.arange(ids.size)[None]
        seen += ids.size
        feed = {"ids": ids, "mask": np.ones((1, seen), np.int64), "positions": positions}
        logits, *past = agree(loaded, peer, feed | {f"past_{i}": x for i, x in enumerate(past)})
        ids = logits[:, -1:].argmax(-1)
    assert_transformer(f"distilgpt2_{exporter}", 6)


def with_float_activations(path):
    """The model with no `accuracy_level`, which lets both engines round activations to 8 bits."""
    proto = onnx.load(path)
    for attribute in (each for node in proto.graph.node for each in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    return proto.SerializeToString()


@pytest.mark.parametrize("precision", ["fp32", "int4"])
@pytest.mark.parametrize("lengths", [[5], [5, 3]])
def test_smollm2_reads_a_prompt_and_decodes(precision, lengths):
    """In a batch, the shorter prompt is padded on the right."""
    loaded, peer = load(f"smollm2_{precision}")
    if precision == "int4":
        unrounded = with_float_activations(find("smollm2_int4.onnx"))
        loaded, peer = engine.Model(unrounded), graphs.oracle(unrounded)
    names = [output.name.replace("present", "past_key_values") for output in loaded.outputs[1:]]
    ids = np.tile([504, 3575, 282, 4649, 314], (len(lengths), 1))  # "The capital of France is"
    mask = is_real = np.arange(5) < np.array(lengths)[:, None]
    past = [np.zeros((len(lengths), 3, 0, 64), np.float32)] * len(names)
    for _ in range(8):
        feed = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
        feed |= dict(zip(names, past, strict=True))
        logits, *past = loaded.run(feed)
        wanted, *wanted_past = peer.run(None, feed)
        assert graphs.distance(logits[is_real], wanted[is_real]) < 1e-4
        for got, cache in zip(past, wanted_past, strict=True):
            for item, used in enumerate(mask.sum(1)):
                assert graphs.distance(got[item, :, :used], cache[item, :, :used]) < 1e-4
        ids = logits[np.arange(len(ids)), is_real.sum(1) - 1].argmax(-1)[:, None]
        is_real = np.ones(ids.shape, bool)
        mask = np.hstack([mask, is_real])
    counts = Counter(graphs.kinds(loaded))
    assert (counts["attention"], counts["rms_norm"], counts["matmul"]) == (30, 61, 151)


def test_smollm2_with_rounded_activations_is_as_near_to_exact_as_onnx_runtime():
    """A last bit can move a value by a step, so over 30 layers the two do not round alike."""
    loaded, peer = load("smollm2_int4")
    exact = graphs.oracle(with_float_activations(find("smollm2_int4.onnx")))
    ids = np.random.default_rng(0).integers(100, 5000, (1, 64))
    feed = {port.name: np.zeros((1, 3, 0, 64), np.float32) for port in loaded.inputs}
    feed |= {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    wanted = exact.run(None, feed)[0]
    peers_distance = graphs.distance(peer.run(None, feed)[0], wanted)
    assert graphs.distance(loaded.run(feed)[0], wanted) < 1.25 * peers_distance
    products = [place.kernel for place in loaded.placements if "spans_int4" in place.kernel]
    assert (len(products), sum("shared" in kernel for kernel in products)) == (121, 30)


def test_qdq_resnet_runs_as_integers():
    loaded, peer = load("resnet18_qdq")
    feed = images(2)
    nudged = {"input": feed["input"] * np.float32(1.001)}
    agree(loaded, peer, feed, graphs.distance(peer.run(None, nudged)[0], peer.run(None, feed)[0]))
    kinds = simplified("resnet18_qdq")
    assert (kinds.count("convert"), kinds.count("transpose")) == (2, 1)


def test_dynamically_quantised_minilm_runs_as_integers():
    """It is as near to ONNX Runtime's result as rounding the activations allows: nearer than the
    float model is."""
    loaded, peer = load("minilm_dynamic")
    _, exact = load("minilm_published")
    feed = sentences(2, 32)
    agree(loaded, peer, feed, graphs.distance(peer.run(None, feed)[0], exact.run(None, feed)[0]))
    assert_transformer("minilm_dynamic", 6)


def test_the_example_scores_sentences_as_the_published_tokenizer_and_onnx_runtime_do():
    model, vocabulary = find("minilm_published.onnx"), find("minilm_vocab.txt")
    from tokenizers import Tokenizer

    texts = [
        "A dog runs.",
        "The Puppy's frolicking, isn't it?!",
        "Bond yields rose 0.25%",
        "z" * 200,
        "",
    ]
    tokenizer, peer = Tokenizer.from_file(str(find("minilm_tokenizer.json"))), graphs.oracle(model)
    vectors = []
    for text in texts:
        ids = np.array([[token for token in tokenizer.encode(text).ids if token]])  # 0 is padding
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = peer.run(None, feed)[0][0].mean(0)
        vectors.append(mean / np.linalg.norm(mean))
    command = [BUILD / "examples/similar_sentences", model, vocabulary, *texts]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    scores = [float(line.split()[0]) for line in lines]
    np.testing.assert_allclose(scores, np.array(vectors[1:]) @ vectors[0], atol=6e-4)
    assert scores[0] > scores[1]
