"""The examples for language and speech, on tiny models. tests/exported/ runs the real ones."""

import io
import json
import runpy
import subprocess
import wave

import numpy as np
import onnx
import pytest
from formats.onnx.graphs import node, value
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers

from formats.onnx import graphs
from harness.build import BUILD
from harness.command import ROOT
from harness.shell import run

WORDS = [f"w{number}" for number in range(40)]
TOKENS, WIDTH = 48, 8


def example(name):
    return runpy.run_path(ROOT / "examples" / name)


def save_tokenizer(path, special):
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, WORDS[0]))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens([AddedToken(token, special=True) for token in special])
    tokenizer.save(str(path))
    return tokenizer


def decoder(extra_inputs, nodes):
    """Its logits follow from `x`, which `nodes` make of the embedded tokens, and from every earlier
    `x`, which it caches."""
    nodes = [
        node("Gather", "table input_ids", "embedded"),
        *nodes,
        node("Unsqueeze", "x one", "key"),
        node("Concat", "past_key_values.0.key key", "present.0.key", axis=2),
        node("CumSum", "present.0.key two", "sums"),
        node("Squeeze", "sums one", "all"),
        node("Shape", "past_key_values.0.key", "seen", start=2, end=3),
        node("Slice", "all seen most one", "new"),
        node("Sin", "new", "waves"),
        node("MatMul", "waves head", "logits"),
    ]
    inputs = [
        value("input_ids", np.int64, [1, "new"]),
        *extra_inputs,
        value("past_key_values.0.key", shape=[1, 1, "past", WIDTH]),
    ]
    outputs = [
        value("logits", shape=[1, "new", TOKENS]),
        value("present.0.key", shape=[1, 1, "total", WIDTH]),
    ]
    constants = {"one": [1], "two": 2, "most": [2**31]}
    head = graphs.random(WIDTH, TOKENS)
    head /= np.linalg.norm(head, axis=0)  # so that every token comes up, and a text ends
    constants |= {"table": graphs.random(TOKENS, WIDTH), "head": head}
    return graphs.model(nodes, inputs, outputs, constants)


@pytest.fixture(params=["with positions", "without"])
def language_model(request, tmp_path):
    """A token's position is given, or is found from the mask's length."""
    inputs = [value("attention_mask", np.int64, [1, "total"])]
    if request.param == "with positions":
        inputs.append(value("position_ids", np.int64, [1, "new"]))
        nodes = []
    else:
        nodes = [
            node("Constant", "", "axis", value_int=1),
            node("CumSum", "attention_mask axis", "counts"),
            node("Shape", "past_key_values.0.key", "start", start=2, end=3),
            node("Slice", "counts start most one", "position_ids"),
        ]
    nodes += [
        node("Cast", "position_ids", "positions", to=onnx.TensorProto.FLOAT),
        node("Einsum", "positions embedded", "x", equation="bt,btc->btc"),
    ]
    onnx.save(decoder(inputs, nodes), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def continuation(path, text, count, end=None, choices=TOKENS, **others):
    """By ONNX Runtime, which is given the whole text for each token."""
    peer, text = graphs.oracle(path), list(text)
    for _ in range(count):
        positions = np.arange(len(text))[None]
        feed = {"input_ids": [text], "attention_mask": positions * 0 + 1, "position_ids": positions}
        feed |= {"past_key_values.0.key": np.zeros((1, 1, 0, WIDTH), np.float32), **others}
        logits = peer.run(None, {port.name: feed[port.name] for port in peer.get_inputs()})[0]
        text.append(int(logits[0, -1, :choices].argmax()))
        if text[-1] == end:
            return
        yield text[-1]


def test_generate_prints_the_likeliest_tokens(language_model):
    printed = run(BUILD / "examples/generate", language_model, "30", "3", "1", "4")
    assert list(map(int, printed.split())) == list(continuation(language_model, [3, 1, 4], 30))


def test_generate_refuses_a_token_that_the_model_lacks(language_model):
    command = [BUILD / "examples/generate", language_model, "3", str(TOKENS)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "") and str(TOKENS) in result.stderr


def test_chat_answers_each_line_in_the_light_of_those_before(
    language_model, tmp_path, monkeypatch, capsys
):
    chat, lines = example("chat.py"), ["w3 w1 w4", "w15 w9"]
    tokenizer = save_tokenizer(tmp_path / "tokenizer.json", ["<|im_start|>", chat["END"]])
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
    chat["main"](language_model, str(tmp_path / "tokenizer.json"))

    text, expected = tokenizer.encode(chat["OPENING"]).ids, []
    for line in lines:
        text += tokenizer.encode(chat["TURN"].format(line)).ids
        answer = list(continuation(language_model, text, 255, tokenizer.token_to_id(chat["END"])))
        assert 0 < len(answer) < 255
        text += answer
        expected.append(tokenizer.decode(answer))
    assert capsys.readouterr().out.splitlines() == expected


def save_sound(path, sound, rate):
    with wave.open(str(path), "wb") as file:
        file.setparams((sound.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes((sound * 2**15).astype("<i2").tobytes())
    return str(path)


def test_transcribe_resamples_and_mixes_the_channels(tmp_path):
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    path = save_sound(tmp_path / "tone.wav", np.outer(tone(44100), [0.2, 0.6]), 44100)
    np.testing.assert_allclose(
        example("transcribe.py")["read_sound"](path), 0.4 * tone(16000), atol=1e-4
    )


def test_transcribe_starts_afresh_on_each_clip(tmp_path, capsys):
    transcribe = example("transcribe.py")
    special = [transcribe["END"], *(f"{x}>" for x in transcribe["PROMPT"].split(">")[:-1])]
    tokenizer = save_tokenizer(tmp_path / "tokenizer.json", special)
    encoder = graphs.model(
        [node("ReduceMean", "features last", "bands", keepdims=0), node("MatMul", "bands mix")],
        [value("features", shape=[1, 80, 3000])],
        constants={"last": [2], "mix": graphs.random(80, WIDTH) / 9},
    )
    onnx.save(encoder, tmp_path / "encoder_model.onnx")
    inputs = [
        value("encoder_hidden_states", shape=[1, WIDTH]),
        value("use_cache_branch", bool, [1]),
    ]
    merged = tmp_path / "decoder_model_merged.onnx"
    onnx.save(decoder(inputs, [node("Add", "embedded encoder_hidden_states", "x")]), merged)
    path = save_sound(tmp_path / "noise.wav", graphs.random(31 * 16000, 1) / 8, 16000)
    transcribe["main"](tmp_path, path)

    sound, expected = transcribe["read_sound"](path), []
    prompt, end = tokenizer.encode(transcribe["PROMPT"]).ids, len(WORDS)
    for clip in np.split(sound, [30 * 16000]):
        feed = {"features": transcribe["log_mel"](clip)}
        (heard,) = graphs.oracle(encoder.SerializeToString()).run(None, feed)
        others = {"encoder_hidden_states": heard, "use_cache_branch": [False]}
        expected += continuation(merged, prompt, 224, end, end + 1, **others)
    assert expected and capsys.readouterr().out == tokenizer.decode(expected) + "\n"


def test_speak_writes_the_sound_of_each_sentence(tmp_path, monkeypatch, capsysbinary):
    """The voice gives each phoneme's number as a sample."""
    inputs = [
        value("input", np.int64, [1, "phonemes"]),
        value("input_lengths", np.int64, [1]),
        value("scales", shape=[3]),
    ]
    nodes = [node("Cast", "input", "x", to=onnx.TensorProto.FLOAT), node("Div", "x loudest")]
    voice = graphs.model(nodes, inputs, constants={"loudest": np.float32(32767)})
    onnx.save(voice, tmp_path / "voice.onnx")
    symbols = "_^$ ,.?mnst"  # without the vowels, which are passed over
    settings = {
        "audio": {"sample_rate": 8000},
        "espeak": {"voice": "en"},
        "inference": {"noise_scale": 0, "length_scale": 1, "noise_w": 0},
        "phoneme_id_map": {symbol: [10 * i] for i, symbol in enumerate(symbols)},
    }
    (tmp_path / "voice.onnx.json").write_text(json.dumps(settings))
    monkeypatch.setattr("sys.stdin", io.StringIO("No, Sam. Me?\n\nTen\n"))
    example("speak.py")["main"](tmp_path / "voice.onnx")

    with wave.open(io.BytesIO(capsysbinary.readouterr().out)) as file:
        assert file.getparams()[:3] == (1, 2, 8000)
        samples = np.frombuffer(file.readframes(1000), "<i2")
    spoken = "".join(symbols[round(sample / 10)] for sample in samples)
    assert spoken == "^_n_,_ _s_m_._$^_m_?_$^_t_n_$"
