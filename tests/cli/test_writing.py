"""The files that the command writes: whole or not at all, and never mixed up in silence."""

import os
import resource
import stat

import numpy as np
import pytest
from onnx import helper

from harness.command import chain_model, failure, save_array, save_model, ulna

X = np.arange(-128, 128, dtype=np.float32)


def run_words(folder, *operators):
    """A model with an output for each operator. Tile's is a hundred times as large."""
    names = [f"y{i}" for i in range(len(operators))]
    nodes = [
        helper.make_node(op, ["x", "times"] if op == "Tile" else ["x"], [name], name)
        for op, name in zip(operators, names, strict=True)
    ]
    outputs = dict.fromkeys(names, ("float32", None))
    model = save_model(
        folder / "m.onnx", nodes, {"x": ("float32", [256])}, outputs, {"times": [100]}
    )
    return "run", model, "-i", save_array(folder / "x.npy", X)


def contents(folder):
    return {path.name: path.is_dir() or path.read_bytes() for path in folder.iterdir()}


def with_room_for(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


@pytest.mark.parametrize("flag", ["-o", "--debug-dir"])
def test_a_failed_write_leaves_the_folder_as_it_was(tmp_path, flag):
    out = tmp_path / "out"
    ulna(*run_words(tmp_path, "Relu", "Neg"), flag, out)
    before = contents(out)
    result = ulna(*run_words(tmp_path, "Abs", "Tile"), flag, out, code=1, **with_room_for(8192))
    assert "File too large" in result.stderr
    assert len(before) == 2 and contents(out) == before


@pytest.mark.parametrize(
    ("flag", "new", "old"),
    [("-o", "0.npy", "1.npy"), ("--debug-dir", "0000.0.y0.npy", "0001.0.y1.npy")],
)
def test_other_runs_files_are_named_and_kept(tmp_path, flag, new, old):
    out = tmp_path / "out"
    out.mkdir()
    (out / "notes.npy").write_text("mine")
    for _ in range(2):
        assert "warning" not in ulna(*run_words(tmp_path, "Relu", "Neg"), flag, out).stderr
    assert f"did not write: {old}\n" in ulna(*run_words(tmp_path, "Abs"), flag, out).stderr
    assert sorted(contents(out)) == [new, old, "notes.npy"]
    np.testing.assert_array_equal(np.load(out / new), abs(X))
    np.testing.assert_array_equal(np.load(out / old), -X)


@pytest.mark.parametrize(("flag", "name"), [("-o", "1.npy"), ("--debug-dir", "0001.0.y1.npy")])
def test_nothing_is_replaced_unless_all_can_be(tmp_path, flag, name):
    out = tmp_path / "out"
    ulna(*run_words(tmp_path, "Relu"), flag, out)
    (out / name).mkdir()
    before = contents(out)
    assert name in ulna(*run_words(tmp_path, "Abs", "Neg"), flag, out, code=1).stderr
    assert contents(out) == before


def test_a_run_that_fails_keeps_the_layers_before_it(tmp_path):
    nodes = [
        helper.make_node("Neg", ["x"], ["a"], "negated"),
        helper.make_node("Cast", ["a"], ["b"], to=7),
        helper.make_node("Gather", ["a", "b"], ["y"]),
    ]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": ("float32", [1])}, {"y": ("float32", [1])})
    x = save_array(tmp_path / "x.npy", np.float32([9]))
    failure("run", model, "-i", x, "--debug-dir", tmp_path / "out")
    assert np.load(tmp_path / "out/0000.0.negated.npy") == [-9]


REPORTS = [("explain", "--dot"), ("profile", "--runs", 1, "--trace")]


@pytest.mark.parametrize("words", REPORTS)
def test_a_report_replaces_the_file_behind_a_link_or_leaves_it_whole(tmp_path, words):
    model, link, real = chain_model(tmp_path), tmp_path / "link", tmp_path / "real"
    real.write_text("earlier")
    real.chmod(0o640)
    link.symlink_to("real")
    before = contents(tmp_path)
    ulna(*words, link, model, code=1, **with_room_for(64))
    assert contents(tmp_path) == before
    ulna(*words, link, model)
    assert link.is_symlink() and "faulty" in real.read_text()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


def test_a_new_file_obeys_the_umask(tmp_path):
    ulna(*run_words(tmp_path, "Abs"), "-o", tmp_path, umask=0o027)
    assert stat.S_IMODE((tmp_path / "0.npy").stat().st_mode) == 0o640


def test_a_pipe_is_written_to(tmp_path):
    model, pipe = chain_model(tmp_path), tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        ulna("explain", model, "--dot", pipe)
        assert pipe.is_fifo() and reader.read().startswith(b"digraph")
    assert "digraph" in ulna("explain", model, "--dot", "/dev/stdout").stdout
