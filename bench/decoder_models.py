"""Makes the language and speech models that decoding.py times and `make test-exported` runs.

    python bench/decoder_models.py FOLDER [NAME...]

Optimum and litert-torch need older releases of packages that the rest of the benchmark uses. Each
gets those in a folder of its own under FOLDER/tools, which goes before the environment's.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from making import make_from_command_line

SMOLLM2, WHISPER = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny"
BENCH = Path(__file__).parent
SPEECH = (
    "The weather will be cold and clear tomorrow morning. In the afternoon there will be some rain "
    "in the north of the country, and strong wind near the coast. People who are going to travel "
    "by train should leave early, because many of the stations will be closed in the evening."
)

# A writer is given the folder of finished models, and the path to write in an empty one.
Writer = Callable[[Path, Path], None]


def run_with_tool(tool: str, folder: Path, *arguments: str | Path) -> None:
    packages = folder / "tools" / tool
    if not packages.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        requirements = BENCH / f"requirements-{tool}.txt"
        subprocess.check_call([*install, "--target", packages, "--requirement", requirements])
    environment = os.environ | {"PYTHONPATH": str(packages), "USE_TF": "0"}
    subprocess.check_call([sys.executable, *arguments], env=environment)


def download(repository: str, file: str, _: Path, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def build_with_genai(precision: str, _: Path, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        words = ["-m", SMOLLM2, "-p", precision, "-e", "cpu", "-o", scratch]
        words += ["-c", f"{scratch}/downloads"]
        words += ["--extra_options", "hf_token=false", f"filename={path.name}"]
        subprocess.check_call([sys.executable, "-m", "onnxruntime_genai.models.builder", *words])
        for made in Path(scratch).glob(f"{path.name}*"):
            made.rename(path.with_name(made.name))


def export_with_optimum(repository: str, task: str, folder: Path, path: Path) -> None:
    """Into the folder `path`."""
    call = f"main_export({repository!r}, {str(path)!r}, {task!r}, do_validation=False)"
    run_with_tool(
        "optimum", folder, "-c", f"from optimum.exporters.onnx import main_export; {call}"
    )


def export_smollm2(folder: Path, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        export_with_optimum(SMOLLM2, "text-generation-with-past", folder, Path(scratch))
        Path(scratch, "model.onnx").rename(path)


def quantize_to_4_bits(source: str, folder: Path, path: Path) -> None:
    """With the builder's blocks of 32 and 8-bit activations."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(
        str(make(source, folder)), block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def convert_with_litert_torch(quantization: str, folder: Path, path: Path) -> None:
    run_with_tool("litert-torch", folder, BENCH / "litert_decoder.py", quantization, path)


def write_speech(_: Path, path: Path) -> None:
    subprocess.check_call(["espeak-ng", "-v", "en-us", "-s", "150", "-w", path, SPEECH])


def write_float_gguf(path: Path) -> None:
    """SmolLM2 without a tokeniser, as llama.cpp is only given tokens."""
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    config = json.loads(Path(hf_hub_download(SMOLLM2, "config.json")).read_text())
    depth = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(depth)
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(SMOLLM2, "model.safetensors")).items():
        values: Any = tensor.float().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves
            halves = values.reshape(-1, 2, depth // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_q4_0_gguf(_: Path, path: Path) -> None:
    import llama_cpp

    with tempfile.NamedTemporaryFile(dir=path.parent) as floats:
        write_float_gguf(Path(floats.name))
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
        if llama_cpp.llama_model_quantize(os.fsencode(floats.name), os.fsencode(path), settings):
            raise RuntimeError("llama.cpp could not quantise the model")


# What the tests need too.
TESTED: dict[str, Writer] = {
    "smollm2_int4.onnx": partial(build_with_genai, "int4"),
    "smollm2_fp32.onnx": partial(build_with_genai, "fp32"),
    "smollm2_optimum.onnx": export_smollm2,
    "smollm2_optimum_int4.onnx": partial(quantize_to_4_bits, "smollm2_optimum.onnx"),
    "smollm2_tokenizer.json": partial(download, SMOLLM2, "tokenizer.json"),
    "whisper": partial(export_with_optimum, WHISPER, "automatic-speech-recognition-with-past"),
    "speech.wav": write_speech,
}
WRITERS: dict[str, Writer] = {
    **TESTED,
    "litert_decoder_float32.tflite": partial(convert_with_litert_torch, "none"),
    "litert_decoder_int8.tflite": partial(convert_with_litert_torch, "dynamic_int8"),
    "smollm2_q4_0.gguf": write_q4_0_gguf,
}


def real_text(folder: Path, count: int) -> Any:
    """SmolLM2's first tokens for a page of Python's manual, which comes with Python."""
    from pydoc_data.topics import topics

    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "smollm2_tokenizer.json"))
    return np.array(tokenizer.encode(" ".join(topics["execmodel"].split())).ids[:count])


def make(name: str, folder: Path) -> Path:
    if not (folder / name).exists():
        print(f"Making {folder / name}", file=sys.stderr, flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as draft:
            WRITERS[name](folder, Path(draft, name))
            for made in sorted(Path(draft).iterdir(), reverse=True):  # its data first
                made.rename(folder / made.name)
    return folder / name


if __name__ == "__main__":
    make_from_command_line(__doc__, WRITERS, make)
