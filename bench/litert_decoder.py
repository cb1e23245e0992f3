"""Converts a few layers of SmolLM2, with random weights, by litert-torch.

The file has a "prefill" and a "decode" signature, which take the whole cache and give it back.
decoder_models.py runs this with the packages that it needs.

    python bench/litert_decoder.py none|dynamic_int8 FILE
"""

import shutil
import sys
import tempfile
from pathlib import Path

import torch
from litert_torch.generative.examples.smollm import smollm
from litert_torch.generative.utilities import converter, export_config

LAYERS, VOCABULARY, PREFILL, CAPACITY = 4, 8192, 128, 1024


def main(quantization: str, path: str) -> None:
    torch.manual_seed(0)
    config = smollm.get_model_config_v2()
    config.num_layers, config.vocab_size = LAYERS, VOCABULARY
    model = smollm.SmolLM2(config, mask_cache_size=CAPACITY).eval()
    torch.nn.init.normal_(model.tok_embedding.weight, std=0.05)
    with tempfile.TemporaryDirectory() as folder:
        converter.convert_to_tflite(
            model,
            folder,
            "decoder",
            prefill_seq_len=PREFILL,
            kv_cache_max_len=CAPACITY,
            quantize=quantization,
            export_config=export_config.ExportConfig(),
        )
        shutil.move(next(Path(folder).glob("*.tflite")), path)


if __name__ == "__main__":
    main(*sys.argv[1:])
