"""Makes the benchmark's models that are not among the published test models.

Weights are trained where a hub has them. Otherwise they are drawn at random, and the batch-norm
statistics are set from one pass over random input, so that activations neither vanish nor explode.

    python bench/models.py FOLDER [NAME...]
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import keras_models
import numpy as np
import speech
from making import make_from_command_line

TRAINED = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
SQUARE = (224, 224)


def pictures(count: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).uniform(-1, 1, (count, 224, 224, 3)).astype(np.float32)


@cache
def keras_model(name: str) -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import keras

    keras.utils.set_random_seed(0)
    options = {"include_preprocessing": False} if name == "MobileNetV3Small" else {}
    model = getattr(keras.applications, name)(weights=None, input_shape=(224, 224, 3), **options)
    generator = np.random.default_rng(0)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
        elif (kernel := getattr(layer, "kernel", None)) is not None:  # Keras draws them flat
            kernel.assign(generator.normal(0, np.std(kernel.numpy()), kernel.shape))
    model(pictures(4), training=True)
    return model


def write_keras(name: str, quantize: bool, path: Path) -> None:
    model = keras_model(name)
    import tensorflow as tf

    def samples() -> Iterator[list[Any]]:
        for seed in range(4):
            yield [pictures(1, seed)]

    with tempfile.TemporaryDirectory() as folder:
        signature = [tf.TensorSpec((1, 224, 224, 3), tf.float32)]
        model.export(folder, input_signature=signature, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if quantize:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = samples
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.int8
        path.write_bytes(converter.convert())


def torchvision_model(name: str, download: bool = True) -> Any:
    """The model in evaluation mode, with sound weights."""
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.get_model(name, weights=None)
    if download and name in TRAINED:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        model.load_state_dict(load_file(hf_hub_download(TRAINED[name], "model.safetensors")))
        return model.eval()
    return settle(model)


def settle(model: Any) -> Any:
    """Makes random weights sound, and gives the model in evaluation mode."""
    import torch

    model.eval()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.train()
        elif hasattr(module, "layer_scale"):  # ConvNeXt's blocks start all but switched off
            torch.nn.init.normal_(module.layer_scale, 0.5, 0.1)
        elif isinstance(module, torch.nn.Linear) and not module.weight.any():  # as ViT's head does
            torch.nn.init.normal_(module.weight, 0, 0.02)
    with torch.no_grad():
        model(torch.from_numpy(pictures(4)).permute(0, 3, 1, 2))
    return model.eval()


def export(model: Any, shape: tuple[int, ...], path: Path, open_axes: tuple[int, ...] = ()) -> None:
    import torch

    axes = {"input": {axis: f"axis{axis}" for axis in open_axes}}
    arguments = (torch.zeros(shape),)
    torch.onnx.export(
        model, arguments, path, input_names=["input"], dynamic_axes=axes, dynamo=False
    )


def write_torchvision(name: str, size: tuple[int, int] | None, path: Path) -> None:
    """Without a size, the batch, height and width are left open."""
    export(torchvision_model(name), (1, 3, *(size or SQUARE)), path, () if size else (0, 2, 3))


def write_batch(name: str, batch: int, path: Path) -> None:
    export(torchvision_model(name), (batch, 3, *SQUARE), path)


def write_bert(path: Path) -> None:
    """BERT base, for 128 tokens with no mask."""
    import torch
    from architectures import Encoder
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    model = Encoder(BertModel(BertConfig(attn_implementation="eager"))).eval()
    tokens = (torch.zeros(1, 128, dtype=torch.int64),)
    torch.onnx.export(model, tokens, path, input_names=["input_ids"], dynamo=False)


def write_detector(path: Path) -> None:
    import torch
    from architectures import Detector

    torch.manual_seed(0)
    export(settle(Detector()), (1, 3, 640, 640), path)


def write_volume_unet(path: Path) -> None:
    import torch
    from architectures import VolumeUNet

    torch.manual_seed(0)
    export(VolumeUNet().eval(), (1, 1, 48, 48, 48), path)


def write_dinov2(path: Path) -> None:
    """With its positions resized beforehand, which ONNX Runtime cannot do in float16."""
    import torch
    from architectures import Encoder
    from transformers import AutoModel

    model = Encoder(AutoModel.from_pretrained("facebook/dinov2-small")).eval()
    embeddings: Any = model.model.embeddings
    positions = embeddings.interpolate_pos_encoding(torch.zeros(1, 257, 384), *SQUARE).detach()
    embeddings.interpolate_pos_encoding = lambda *_: positions
    export(model, (1, 3, *SQUARE), path, (0,))


def write_region_detector(name: str, side: int, path: Path) -> None:
    """One of torchvision's, with its post-processing, for one square picture."""
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.get_model(name, weights=None, weights_backbone=None).eval()
    samples = torch.rand(2, 3, side, side) * 2 - 1
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.train()

    def spread(deviation: float, layer: Any, _inputs: Any, output: Any) -> Any:
        """Untrained heads give every box and class the same score, and so detect nothing."""
        factor = deviation / output.std()
        layer.weight *= factor
        layer.bias *= factor
        return output * factor

    deviations = {"cls_score": 2, "cls_logits": 1, "bbox_pred": 0.5}
    hooks = [
        layer.register_forward_hook(partial(spread, deviations[role]))
        for key, layer in model.named_modules()
        if (role := key.rpartition(".")[2]) in deviations
    ]
    with torch.no_grad():
        model(samples)
    for hook in hooks:
        hook.remove()
    torch.onnx.export(model.eval(), (samples[:1],), path, input_names=["input"], dynamo=False)


def write_minilm(quantize: bool, path: Path) -> None:
    from huggingface_hub import hf_hub_download
    from onnxruntime.quantization import quantize_dynamic

    published = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    (quantize_dynamic if quantize else shutil.copyfile)(published, path)


WRITERS: dict[str, Callable[[Path], None]] = {
    "mobilenet_v2_float32.tflite": partial(write_keras, "MobileNetV2", False),
    "mobilenet_v2_int8.tflite": partial(write_keras, "MobileNetV2", True),
    "resnet50_float32.tflite": partial(write_keras, "ResNet50", False),
    "resnet50_int8.tflite": partial(write_keras, "ResNet50", True),
    "mobilenet_v1_float32.tflite": partial(write_keras, "MobileNet", False),
    "mobilenet_v3_small_float32.tflite": partial(write_keras, "MobileNetV3Small", False),
    "efficientnet_b0_float32.tflite": partial(write_keras, "EfficientNetB0", False),
    "inception_v3_float32.tflite": partial(write_keras, "InceptionV3", False),
    "minilm_l6_float32.onnx": partial(write_minilm, False),
    "minilm_l6_dynamic_int8.onnx": partial(write_minilm, True),
    "mobilenet_v2_float32.onnx": partial(write_torchvision, "mobilenet_v2", SQUARE),
    "resnet18_float32.onnx": partial(write_torchvision, "resnet18", SQUARE),
    "resnet50_float32.onnx": partial(write_torchvision, "resnet50", SQUARE),
    "squeezenet1_1_float32.onnx": partial(write_torchvision, "squeezenet1_1", SQUARE),
    "convnext_tiny_float32.onnx": partial(write_torchvision, "convnext_tiny", SQUARE),
    "densenet121_float32.onnx": partial(write_torchvision, "densenet121", SQUARE),
    "googlenet_float32.onnx": partial(write_torchvision, "googlenet", SQUARE),
    "regnet_y_800mf_float32.onnx": partial(write_torchvision, "regnet_y_800mf", SQUARE),
    "shufflenet_v2_float32.onnx": partial(write_torchvision, "shufflenet_v2_x1_0", SQUARE),
    "mnasnet_193x261_float32.onnx": partial(write_torchvision, "mnasnet1_0", (193, 261)),
    "resnet50_batch_16_float32.onnx": partial(write_batch, "resnet50", 16),
    "vit_b_16_float32.onnx": partial(write_torchvision, "vit_b_16", SQUARE),
    "bert_base_float32.onnx": write_bert,
    "detector_float32.onnx": write_detector,
    "dinov2_small_float32.onnx": write_dinov2,
    "unet_3d_float32.onnx": write_volume_unet,
    "mobilenet_v2_any_size.onnx": partial(write_torchvision, "mobilenet_v2", None),
    "resnet18_any_size.onnx": partial(write_torchvision, "resnet18", None),
    **keras_models.WRITERS,
    **speech.WRITERS,
    "faster_rcnn_float32.onnx": partial(
        write_region_detector, "fasterrcnn_mobilenet_v3_large_320_fpn", 320
    ),
}


def make(name: str, folder: Path) -> None:
    path = folder / name
    if not path.exists():
        print(f"Making {path}", file=sys.stderr, flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"draft-{name}")
        WRITERS[name](draft)
        draft.rename(path)


if __name__ == "__main__":
    make_from_command_line(__doc__, WRITERS, make)
