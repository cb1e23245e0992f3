"""Help, exit codes, and what is said about wrong usage and bad model files."""

import re
import subprocess

import pytest

from harness.build import BUILD
from harness.command import DIGITS, PLANTED, ROOT, chain_model, failure, ulna, ulna_json

MODEL = DIGITS / "digits.onnx"


def test_help_and_the_manual_cover_every_command_and_flag():
    manual = (ROOT / "docs/command-line.md").read_text()
    commands = re.findall(r"^  (\w+)  ", ulna("--help").stdout, re.MULTILINE)
    assert {"run", "inspect", "explain", "bench", "profile", "compare", "backends"} <= {*commands}
    for command in commands:
        flags = set(re.findall(r"--[a-z-]+", ulna(command, "--help").stdout))
        assert "--json" in flags
        assert f"ulna {command}" in manual
        assert not flags - set(re.findall(r"--[a-z-]+", manual))


def test_help_takes_a_command():
    assert ulna("help", "run").stdout == ulna("run", "--help").stdout


@pytest.mark.parametrize("sizes", ["?x1x8x8", "[?,1,8,8]", "-1,1,8,8"])
def test_a_shape_can_be_written_as_it_is_shown(sizes):
    layers = ulna_json("explain", MODEL, "--shape", f"picture={sizes}")["layers"]
    assert layers[-1]["shape"] == [None, 10]


@pytest.mark.parametrize("words", ["compile -o", "explain --dot", "profile --trace"])
def test_the_model_is_never_overwritten(tmp_path, words):
    model = chain_model(tmp_path)
    content, (command, flag) = model.read_bytes(), words.split()
    assert "the model itself" in failure(command, model, flag, f"{tmp_path}/./{model.name}", code=2)
    assert model.read_bytes() == content


def test_version():
    assert re.fullmatch(r"ulna \d+\.\d+\.\d+\n", ulna("--version").stdout)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Usage"),
        (["walk"], "no command 'walk'"),
        (["run"], "needs a MODEL"),
        (["run", MODEL, "extra"], "unexpected 'extra'; each input needs its own -i"),
        (["inspect", MODEL, "--signature", "serve"], "no signatures"),
        (["inspect", MODEL, "--shape", "picture=[1,1,8,8"], "--shape needs"),
        (["run", MODEL, "--fast"], "no flag --fast"),
        (["run", MODEL, "--trace", "t"], "no flag --trace"),
        (["run", MODEL, "-i"], "-i needs a value"),
        (["run", MODEL], "'picture' float32[1,1,8,8]"),
        (["run", MODEL, "-i", "photo=three.png"], "no input 'photo'"),
        (["run", MODEL, "-i", "a.npy", "-i", "b.npy"], "no input is left for 'b.npy'"),
        (["run", MODEL, "-i", "picture=a", "-i", "picture=b"], "given twice"),
        (["bench", MODEL, "--threads", "0"], "--threads needs a whole number"),
        (["bench", MODEL, "--runs", "2.5"], "--runs needs a whole number"),
        (["bench", MODEL, "--seconds", "nan"], "--seconds needs"),
        (["bench", MODEL, "--precision", "fp8"], "fp32, fp16 or bf16"),
        (["bench", MODEL, "--shape", "picture=1xx8"], "--shape needs"),
        (["bench", MODEL, "--shape", "photo=1x8"], "photo"),
        (["bench", MODEL, "--option", "cpu.threads"], "BACKEND.KEY=VALUE"),
        (["bench", MODEL, "--option", "cpu.colour=red"], "threads"),
        (["bench", MODEL, "--backends", "abacus"], "abacus"),
    ],
)
def test_wrong_usage_exits_with_2(words, message):
    assert message in failure(*words, code=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (MODEL.read_bytes()[:5000], "cut"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "LFS"),
    ],
    ids=["missing", "empty", "cut", "pointer"],
)
def test_a_bad_model_file_exits_with_1(tmp_path_factory, content, message):
    path = tmp_path_factory.mktemp("model") / "m.onnx"
    if content is not None:
        path.write_bytes(content)
    assert message in failure("inspect", path)


def test_a_missing_plugin_exits_with_1(tmp_path):
    assert "absent.so" in failure("backends", "--plugin", tmp_path / "absent.so")


def test_a_result_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run([BUILD / "ulna", "backends"], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert b"cannot write" in result.stderr


def test_backends_lists_built_in_ones_and_plugins_with_their_options():
    found = {b["name"]: b for b in ulna_json("backends", "--plugin", PLANTED)["backends"]}
    assert all(found[name]["available"] for name in ("cpu", "ref", "planted"))
    assert {"cpu.threads", "cpu.isa"} <= {option["name"] for option in found["cpu"]["options"]}
    assert "portable" in ulna("backends", "--option", "cpu.isa=portable").stdout


def test_limits_are_set_by_name(tmp_path):
    model = chain_model(tmp_path)
    assert "(max_layers)" in failure("inspect", model, "--limit", "max_layers=2")
    assert "of 2048 (max_session_bytes)" in failure("bench", model, "--limit=max_session_bytes=2K")
    picture = "-i", DIGITS / "three.png", "--limit", "max_picture_pixels=10"
    assert "(max_picture_pixels)" in failure("run", DIGITS / "digits.onnx", *picture)
    ulna("explain", model, "--limit", "max_model_bytes=inf", "--limit", "max_loop_ms=1e3")
    assert "max_fold_work" in failure("explain", model, "--limit", "memory=1G", code=2)
    for value in ("", "0", "-1", "nan", "1GB", "G"):
        assert "from 1 up" in failure("explain", model, "--limit", f"max_layers={value}", code=2)
