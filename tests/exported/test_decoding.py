"""Language and speech models that keep their caches as states, and the examples that run them."""

import re
import shutil
import sys
import wave
from itertools import islice

import numpy as np
import pytest
from exported.test_exported import find
from python.test_guides import snippets
from scipy.special import log_softmax
from tokenizers import Tokenizer

import ulna
from formats.onnx import graphs
from harness.build import BUILD
from harness.command import ROOT
from harness.shell import run

sys.path += [str(ROOT / "bench"), str(ROOT / "examples")]
import chat
import transcribe
from decoder_models import SPEECH, real_text

FRANCE = [504, 3575, 282, 4649, 314]  # "The capital of France is"


def feed_for(ports, tokens, start):
    positions = np.arange(start + len(tokens))[None]
    feed = {"input_ids": np.array([tokens]), "position_ids": positions[:, start:]}
    feed["attention_mask"] = np.ones_like(positions)
    return {port.name: feed[port.name] for port in ports if port.name in feed}


class Peer:
    """SmolLM2 in ONNX Runtime, which is handed its cache for each step."""

    def __init__(self, path):
        self.session = graphs.oracle(path)
        self.names = [port.name for port in self.session.get_outputs()[1:]]
        self.cache = [np.zeros((1, 3, 0, 64), np.float32)] * len(self.names)

    def logits(self, tokens):
        feed = feed_for(self.session.get_inputs(), tokens, self.cache[0].shape[2])
        for name, values in zip(self.names, self.cache, strict=True):
            feed[name.replace("present", "past_key_values")] = values
        logits, *self.cache = self.session.run(None, feed)
        return logits[0]

    def generate(self, tokens, count):
        for _ in range(count):
            tokens = [int(self.logits(tokens)[-1].argmax())]
            yield tokens[0]


def text(count):
    return real_text(find(""), count).tolist()


@pytest.mark.parametrize("name", ["smollm2_fp32.onnx", "smollm2_optimum.onnx"])
def test_greedy_decoding_in_float32_gives_onnx_runtimes_tokens(name):
    session = ulna.load(find(name), states="auto", last_token=True).session()
    tokens = list(islice(chat.generate(session, [], text(40)), 200))
    assert tokens == list(Peer(find(name)).generate(text(40), 200))


@pytest.mark.parametrize("name", ["smollm2_int4.onnx", "smollm2_optimum_int4.onnx"])
def test_perplexity_in_4_bits_is_within_a_hundredth_of_onnx_runtimes(name):
    """The text is read in long pieces and then token by token, which take different kernels."""
    tokens = text(1001)
    pieces = np.split(np.arange(1000), [400, *range(900, 1000)])

    def perplexity(logits_of):
        surprise = 0
        for piece in pieces:
            logits = logits_of(np.take(tokens, piece), piece[0])
            surprise -= log_softmax(logits, 1)[piece - piece[0], np.take(tokens, piece + 1)].sum()
        return np.exp(surprise / 1000)

    def in_ulna(**options):
        model = ulna.load(find(name), states="auto", **options)
        session = model.session()
        return perplexity(lambda *step: session.run(feed_for(model.inputs, *step))[0][0])

    peer = Peer(find(name))
    expected = perplexity(lambda some, _: peer.logits(some))
    assert expected < 60  # of 49,152 tokens
    assert [in_ulna(), in_ulna(state_type="float16")] == pytest.approx([expected] * 2, rel=0.01)


def test_the_guides_snippets_print_what_it_shows(tmp_path, monkeypatch, capsys):
    (tmp_path / "smollm2").mkdir()
    links = {"model.onnx": "smollm2_int4.onnx", "tokenizer.json": "smollm2_tokenizer.json"}
    for name, source in (links | {"smollm2_int4.onnx.data": "smollm2_int4.onnx.data"}).items():
        shutil.copyfile(find(source), tmp_path / "smollm2" / name)
    monkeypatch.chdir(tmp_path)
    names = {}
    for code, shown in snippets("language-models.md", "python"):
        exec(code, names)
        assert capsys.readouterr().out == shown


def example(name, *arguments, **options):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return run(*command, env={"PYTHONPATH": BUILD / "python"}, **options)


def test_the_c_example_continues_a_prompt_as_onnx_runtime_does():
    path = find("smollm2_fp32.onnx")
    printed = run(BUILD / "examples/generate", path, "20", *map(str, FRANCE))
    assert list(map(int, printed.split())) == list(Peer(path).generate(FRANCE, 20))


@pytest.mark.parametrize("name", ["smollm2_int4.onnx", "smollm2_optimum.onnx"])
def test_chat_answers_a_question(name):
    question = "What is the capital of France?\n"
    assert "Paris" in example("chat.py", find(name), find("smollm2_tokenizer.json"), input=question)


def words(sentences):
    return re.findall(r"[a-z]+", sentences.lower())


def test_the_examples_features_are_those_of_transformers():
    sound = transcribe.read_sound(str(find("speech.wav")))
    from transformers import WhisperFeatureExtractor

    expected = WhisperFeatureExtractor()(sound, sampling_rate=16000).input_features
    np.testing.assert_allclose(transcribe.log_mel(sound), expected, atol=1e-3)


def test_whisper_gives_onnx_runtimes_transcript():
    folder, sound = find("whisper"), find("speech.wav")
    import transcribers
    from engines import Setup

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    expected = transcribers.load_onnxruntime(Setup(folder, []))(
        transcribe.log_mel(transcribe.read_sound(str(sound))),
        tokenizer.encode(transcribe.PROMPT, add_special_tokens=False).ids,
        tokenizer.token_to_id(transcribe.END),
    )
    heard = example("transcribe.py", folder, sound)
    assert heard == tokenizer.decode(expected) + "\n"
    assert SPEECH.split(". ")[1] in heard  # espeak-ng's voice is hard to make out


def test_whisper_hears_what_piper_says(tmp_path):
    said, path = "Good morning. The train leaves in the evening, if the weather is clear.", tmp_path
    command = (
        f'"{sys.executable}" "{ROOT}/examples/speak.py" "{find("piper.onnx")}" > "{path}/a.wav"'
    )
    run("sh", "-c", command, input=said, env={"PYTHONPATH": BUILD / "python"})
    with wave.open(str(path / "a.wav")) as file:
        assert file.getframerate() == 22050
    assert words(example("transcribe.py", find("whisper"), path / "a.wav")) == words(said)
