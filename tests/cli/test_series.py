"""Several pictures, or a folder of them, for one load of the model."""

import json
import os
import pty
import subprocess

import numpy as np
import pytest
from formats.tflite.writer import Graph
from PIL import Image

from harness.build import BUILD
from harness.command import constant_model, echo_model, failure, ulna


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in/sub.png").mkdir(parents=True)
    for name, grey in {"10.PNG": 10, "2.bmp": 2, ".hidden.png": 0}.items():
        Image.new("L", (2, 2), grey).save(tmp_path / "in" / name)
    (tmp_path / "in/notes.txt").write_text("1")
    return tmp_path / "in"


def lines(*words, code=0):
    result = ulna("run", *words, "--json", code=code)
    assert "\r" not in result.stderr and "[#" not in result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_bad_file_does_not_lose_the_rest(tmp_path, folder):
    (folder / "3.jpg").write_bytes(b"\xff\xd8 and no more")
    model = echo_model(tmp_path, "uint8", [1, 2, 2, 1])
    two, bad, ten = lines(model, "-i", folder, "-o", tmp_path / "out", code=1)
    assert (two["file"], two["outputs"][0]["mean"]) == (f"{folder}/2.bmp", 2)
    assert list(bad) == ["file", "error"] and ten["outputs"][0]["mean"] == 10
    assert np.load(tmp_path / "out/10.PNG/0.npy").max() == 10


def test_files_may_follow_one_flag_and_each_starts_afresh(tmp_path, folder):
    g = Graph()
    x = g.input(np.zeros((1, 2, 2, 1), np.float32))
    g.output(g.op("RANDOM_UNIFORM", g.ints([2]), out="float32"), x)
    (tmp_path / "m").write_bytes(g.bytes())
    first, second = lines(tmp_path / "m", "-i", folder / "10.PNG", folder / "2.bmp", "--seed", 1)
    assert first["outputs"][0] == second["outputs"][0]
    assert first["outputs"][1]["mean"] > second["outputs"][1]["mean"]


def test_drawings_go_in_a_folder_and_never_replace_each_other(tmp_path, folder):
    model = constant_model(tmp_path, {"y": np.ones((1, 64, 64), np.int64)})
    words = "run", model, "-i", folder
    ulna(*words, "--draw", tmp_path / "out")
    assert sorted(os.listdir(tmp_path / "out")) == ["10.PNG.png", "2.bmp.png"]
    assert "needs a folder" in failure(*words, "--draw", tmp_path / "a.png", code=2)
    assert "two files are named" in failure(*words, folder, "--draw", tmp_path, code=2)
    assert "only 'ulna run'" in failure("bench", *words[1:], code=2)
    assert "has no pictures" in failure("run", model, "-i", folder / "sub.png")


def test_one_picture_is_drawn_in_a_folder_too_and_only_as_png(tmp_path, folder):
    model = constant_model(tmp_path, {"y": np.ones((1, 64, 64), np.int64)})
    ulna("run", model, "-i", folder / "2.bmp", "--draw", f"{tmp_path}/out/")
    ulna("run", model, "-i", folder / "10.PNG", "--draw", tmp_path / "out")
    assert sorted(os.listdir(tmp_path / "out")) == ["10.PNG.png", "2.bmp.png"]
    words = "run", model, "-i", folder / "10.PNG", "--draw", folder / "2.bmp"
    assert "must end in .png" in failure(*words, code=2)


def test_a_terminal_gets_a_progress_bar(tmp_path, folder):
    reader, writer = pty.openpty()
    command = [BUILD / "ulna", "run", echo_model(tmp_path, "uint8", [2, 2]), "-i", folder]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=writer, check=True, timeout=60)
    os.write(writer, b"END")
    shown = b""
    while not shown.endswith(b"END"):
        shown += os.read(reader, 4096)
    os.close(reader)
    os.close(writer)
    assert b"] 1 of 2" in shown and shown.endswith(b" \rEND")


def test_numbers_in_names_are_ordered_by_value(tmp_path):
    names = ["0", "00a", "1", "09", "010", "10", "a1b2", "a1b10", "a02", "a" + "9" * 30, "ab", "b"]
    (tmp_path / "in").mkdir()
    for name in names:
        Image.new("L", (2, 2)).save(tmp_path / "in" / f"{name}.png")
    found = lines(echo_model(tmp_path, "uint8", [1, 2, 2, 1]), "-i", tmp_path / "in")
    assert [line["file"] for line in found] == [f"{tmp_path}/in/{name}.png" for name in names]
