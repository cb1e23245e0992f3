"""Decoders in Ulna and its peers behind one interface, each keeping its cache in its fastest way.

A loader takes a setup, whose options are the engine's own, and returns a step. That is given tokens
and the position of the first, which is 0 for a new text, and returns the last one's logits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from engines import Inputs, Setup

Step = Callable[[Any, int], Any]

CAPACITY = 1088  # tokens, for the peers that must be told


def onnx_feed(names: list[str], tokens: Any, start: int) -> Inputs:
    positions = np.arange(start + len(tokens))[None]
    feed = {
        "input_ids": tokens[None],
        "attention_mask": np.ones_like(positions),
        "position_ids": positions[:, start:],
    }
    return {name: feed[name] for name in names if name in feed}


def onnxruntime_session(path: Any, threads: int) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def load_ulna(setup: Setup) -> Step:
    import ulna

    options = {"states": "auto", "last_token": True, **setup.options}
    session = ulna.load(setup.path, threads=setup.threads, **options).session()
    names = [port.name for port in session.model.inputs]

    def step(tokens: Any, start: int) -> Any:
        if start == 0:
            session.reset()
        return session.run(onnx_feed(names, tokens, start))[0][0, -1]

    return step


def load_onnxruntime(setup: Setup) -> Step:
    """Past and present are one buffer, as in onnxruntime-genai."""
    from onnxruntime import OrtValue

    session = onnxruntime_session(setup.path, setup.threads)
    names = [port.name for port in session.get_inputs()]
    binding = session.io_binding()
    vocabulary = session.get_outputs()[0].shape[2]
    for port in session.get_inputs():
        if port.name.startswith("past_key_values"):
            depth = setup.options["depth"]  # the file leaves it open
            cache = OrtValue.ortvalue_from_shape_and_type(
                [1, port.shape[1], CAPACITY, depth], np.float32
            )
            binding.bind_ortvalue_input(port.name, cache)
            binding.bind_ortvalue_output(port.name.replace("past_key_values", "present"), cache)

    def step(tokens: Any, start: int) -> Any:
        feed = onnx_feed(names, tokens, start)
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        logits = np.empty((1, len(tokens), vocabulary), np.float32)
        binding.bind_ortvalue_output("logits", OrtValue.ortvalue_from_numpy(logits))
        session.run_with_iobinding(binding)
        return logits[0, -1]

    return step


def load_llama_cpp(setup: Setup) -> Step:
    """It reads the file, since a mapped one would count as memory beside the repacked weights."""
    import llama_cpp as llama

    llama.llama_backend_init()
    loading = llama.llama_model_default_params()
    loading.use_mmap = False
    model = llama.llama_model_load_from_file(bytes(setup.path), loading)
    settings = llama.llama_context_default_params()
    settings.n_ctx = settings.n_batch = CAPACITY
    settings.n_threads = settings.n_threads_batch = setup.threads
    settings.flash_attn_type = int(setup.options["flash_attention"])
    context = llama.llama_init_from_model(model, settings)
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def step(tokens: Any, start: int) -> Any:
        if start == 0:
            llama.llama_memory_clear(llama.llama_get_memory(context), False)
        array = (llama.llama_token * len(tokens))(*tokens)
        if llama.llama_decode(context, llama.llama_batch_get_one(array, len(tokens))):
            raise RuntimeError("llama.cpp could not decode")
        return np.ctypeslib.as_array(llama.llama_get_logits_ith(context, -1), (vocabulary,))

    return step


def in_signatures(run: Callable[[str, Inputs], Any], prefill: int) -> Step:
    """In litert-torch's files, prefill takes a fixed number of tokens and gives no logits."""

    def step(tokens: Any, start: int) -> Any:
        tokens = tokens.astype(np.int32)
        positions = np.arange(start, start + len(tokens), dtype=np.int32)
        if len(tokens) == 1:
            return run("decode", {"tokens": tokens[None], "input_pos": positions}).ravel()
        for some, at in zip(
            tokens.reshape(-1, prefill), positions.reshape(-1, prefill), strict=True
        ):
            run(f"prefill_{prefill}", {"tokens": some[None], "input_pos": at})
        return None

    return step


def load_ulna_signatures(setup: Setup) -> Step:
    import ulna

    session = ulna.load(setup.path, threads=setup.threads, states="auto").session()

    def run(signature: str, feed: Inputs) -> Any:
        outputs = session.run(feed, signature=signature)
        return outputs[0] if outputs else None

    return in_signatures(run, setup.options["prefill"])


def load_litert(setup: Setup) -> Step:
    """Each cache is one buffer, for the input and the output of both signatures."""
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.options import CpuOptions, Options

    options = Options(cpu_options=CpuOptions(num_threads=setup.threads))
    model = CompiledModel.from_file(str(setup.path), options=options)
    signatures = model.get_signature_list()
    caches = {
        name: model.create_input_buffer_by_name("decode", name)
        for name in signatures["decode"]["inputs"]
        if name.startswith("kv_cache")
    }
    for name, cache in caches.items():
        cache.write(np.zeros(model.get_input_tensor_details("decode")[name]["shape"], np.float32))
    inputs = {
        key: {
            name: caches.get(name) or model.create_input_buffer_by_name(key, name)
            for name in ports["inputs"]
        }
        for key, ports in signatures.items()
    }
    logits = model.create_output_buffer_by_name("decode", "logits")
    vocabulary = model.get_output_tensor_details("decode")["logits"]["shape"][-1]

    def run(signature: str, feed: Inputs) -> Any:
        for name, array in feed.items():
            inputs[signature][name].write(array)
        if signature != "decode":
            return model.run_by_name(signature, inputs[signature], caches)
        model.run_by_name(signature, inputs[signature], caches | {"logits": logits})
        return logits.read(vocabulary, np.float32)

    return in_signatures(run, setup.options["prefill"])


# By engine and by the file's suffix.
LOADERS: dict[tuple[str, str], Callable[[Setup], Step]] = {
    ("ulna", ".onnx"): load_ulna,
    ("ulna", ".tflite"): load_ulna_signatures,
    ("onnxruntime", ".onnx"): load_onnxruntime,
    ("llama_cpp", ".gguf"): load_llama_cpp,
    ("ai_edge_litert.compiled_model", ".tflite"): load_litert,
}
