"""Exports or downloads the large ONNX models that `make test-exported` runs.

    PYTHONPATH=bench python tests/exported/export.py FOLDER [NAME...]

A name ends in the exporter that wrote it: PyTorch's older "script" or its newer "dynamo".
"""

import argparse
import functools
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import decoder_models
import onnx
import speech
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from models import pictures, torchvision_model
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.onnx_model import OnnxModel
from torch.export import Dim


class Call(torch.nn.Module):
    """Gives a model a signature of plain tensors."""

    def __init__(self, model, call):
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def export(model, call, inputs, dynamo, path):
    """`inputs` maps each name to an example and to the names of its open axes."""
    examples, axes = zip(*inputs.values(), strict=True)
    if dynamo:
        open_sizes = {"dynamic_shapes": (tuple(dict.fromkeys(a, Dim.DYNAMIC) for a in axes),)}
    else:
        open_sizes = {"dynamic_axes": dict(zip(inputs, axes, strict=True))}
    wrapped = Call(model, call).eval()
    torch.onnx.export(
        wrapped, examples, path, input_names=list(inputs), dynamo=dynamo, **open_sizes
    )


def vision_model(name):
    """Parts that start at or near zero are drawn at random, or they would hide what feeds them."""
    if name == "vit_tiny":
        torch.manual_seed(0)
        model = torchvision.models.VisionTransformer(224, 16, 12, 3, 192, 768)
    else:
        model = torchvision_model(name)
    for key, parameter in model.named_parameters():
        if parameter.abs().max() < 1e-5:
            torch.nn.init.normal_(parameter, std=0.3 if "scale" in key else 0.05)
    return model


def write_vision(name, dynamo, path):
    inputs = {"input": (torch.zeros(2, 3, 224, 224), {0: "batch"})}
    export(vision_model(name), lambda model, x: model(x), inputs, dynamo, path)


def tokens(length, name="sequence"):
    return torch.ones(2, length, dtype=torch.int64), {0: "batch", 1: name}


def write_minilm(dynamo, path):
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    inputs = {name: tokens(9) for name in ("input_ids", "attention_mask", "token_type_ids")}

    def encode(model, *values):
        return model(**dict(zip(inputs, values, strict=True))).last_hidden_state

    export(model, encode, inputs, dynamo, path)


def write_distilgpt2(dynamo, path):
    def step(model, ids, mask, positions, *past):
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    inputs = {"ids": tokens(3), "mask": tokens(8, "total"), "positions": tokens(3)}
    inputs |= {f"past_{i}": (torch.zeros(2, 12, 5, 64), {0: "batch", 2: "past"}) for i in range(12)}
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    export(model, step, inputs, dynamo, path)


def write_whisper_encoder(dynamo, path):
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    inputs = {"input": (torch.zeros(2, 80, 3000), {0: "batch"})}
    export(model, lambda model, x: model(x).last_hidden_state, inputs, dynamo, path)


def write_qdq_resnet(path):
    feeds = ({"input": pictures(1, seed).transpose(0, 3, 1, 2)} for seed in range(4))
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    with tempfile.TemporaryDirectory() as folder:
        write_vision("resnet18", False, Path(folder, "float.onnx"))
        quantization.quantize_static(Path(folder, "float.onnx"), path, reader, per_channel=True)


def download_minilm(file, path):
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", file), path)


def write_float16_minilm(path):
    model = OnnxModel(onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(path))


def write_4bit_minilm(path):
    quantizer = MatMulNBitsQuantizer(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), block_size=32
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


VISION = ["resnet18", "mobilenet_v3_small", "shufflenet_v2_x1_0", "convnext_tiny", "vit_tiny"]
EXPORTED = {
    **{name: functools.partial(write_vision, name) for name in VISION},
    "minilm": write_minilm,
    "whisper_encoder": write_whisper_encoder,
    "distilgpt2": write_distilgpt2,
}
WRITERS = {
    "minilm_published.onnx": functools.partial(download_minilm, "onnx/model.onnx"),
    "minilm_dynamic.onnx": functools.partial(download_minilm, "onnx/model_quantized.onnx"),
    "piper.onnx": speech.WRITERS["piper_float32.onnx"],
    "piper.onnx.json": functools.partial(speech.link, speech.PIPER, f"{speech.VOICE}.json"),
    "minilm_4bit.onnx": write_4bit_minilm,
    "minilm_float16.onnx": write_float16_minilm,
    "kokoro.onnx": speech.WRITERS["kokoro_float32.onnx"],
    "kokoro_dynamic.onnx": speech.WRITERS["kokoro_dynamic.onnx"],
    "minilm_tokenizer.json": functools.partial(download_minilm, "tokenizer.json"),
    "minilm_vocab.txt": functools.partial(download_minilm, "vocab.txt"),
    "resnet18_qdq.onnx": write_qdq_resnet,
    **{
        f"{name}_script.onnx": functools.partial(write_vision, name, False)
        for name in ("mobilenet_v2", "efficientnet_b0", "resnet50")
    },
    **{
        f"{name}_{exporter}.onnx": functools.partial(write, exporter == "dynamo")
        for exporter in ("script", "dynamo")
        for name, write in EXPORTED.items()
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="by default, all that the folder lacks")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or [*WRITERS, *decoder_models.TESTED]:
        if name in decoder_models.WRITERS:
            decoder_models.make(name, arguments.folder)
        elif not (arguments.folder / name).exists():
            print(f"Making {name}", flush=True)
            with tempfile.TemporaryDirectory(dir=arguments.folder) as partial:
                WRITERS[name](Path(partial, name))
                for made in sorted(Path(partial).iterdir(), reverse=True):  # its data first
                    made.rename(arguments.folder / made.name)


if __name__ == "__main__":
    main()
