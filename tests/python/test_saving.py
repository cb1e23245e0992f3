"""Where saving writes, and what it and pickling do when a model's files have changed."""

import copy
import os
import pickle
import shutil
import stat

import numpy as np
import onnx
import pytest
from onnx import helper

import ulna
from harness.command import echo_model, save_model

X = np.ones((1, 64), np.float32)


@pytest.fixture
def model(tmp_path):
    return ulna.load(echo_model(tmp_path, "float32", [1, 64]).read_bytes())


@pytest.mark.parametrize("exists", [False, True])
def test_saving_follows_links(model, tmp_path, exists):
    (tmp_path / "store").mkdir()
    target, links = tmp_path / "store/v1.ulna", [tmp_path / "model", tmp_path / "store/latest"]
    links[0].symlink_to(links[1])
    links[1].symlink_to("v1.ulna")
    if exists:
        target.write_bytes(b"earlier")
    model.save(links[0])
    assert all(link.is_symlink() for link in links)
    np.testing.assert_array_equal(ulna.load(target).run(X)[0], X)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_saving_keeps_the_mode_and_owner(model, tmp_path, mode):
    path = tmp_path / "m.ulna"
    path.write_bytes(b"earlier")
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(path, *owner)
    path.chmod(mode)
    model.save(path)
    facts = path.stat()
    assert (stat.S_IMODE(facts.st_mode), facts.st_uid, facts.st_gid) == (mode, *owner)
    ulna.load(path)


def test_saving_takes_the_longest_name(model, tmp_path):
    model.save(tmp_path / ("n" * 255))
    ulna.load(tmp_path / ("n" * 255))


def test_saving_replaces_only_regular_files(model, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "folder").mkdir()
    (tmp_path / "link").symlink_to("fifo")
    (tmp_path / "loop").symlink_to("loop")
    before = {path: path.lstat().st_mode for path in tmp_path.iterdir()}
    reasons = {"fifo": "regular", "link": "regular", "folder": "a folder", "loop": "links"}
    for name, reason in reasons.items():
        with pytest.raises(ulna.Error, match=f"cannot write.*{reason}"):
            model.save(tmp_path / name)
    assert {path: path.lstat().st_mode for path in tmp_path.iterdir()} == before


@pytest.fixture
def external(tmp_path):
    """A model that gives 64 for X, whose weights are in w.bin. Those in other.bin give 128."""
    ports = {"x": ("float32", [1, 64])}, {"y": ("float32", [1, 64])}
    weights = np.ones((64, 64), np.float32)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    path = save_model(tmp_path / "m.onnx", nodes, *ports, {"w": weights})
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w.bin")
    (2 * weights).tofile(tmp_path / "other.bin")
    return path


def rename_over(folder):
    os.replace(folder / "other.bin", folder / "w.bin")


def overwrite_keeping_times(folder):
    before = (folder / "w.bin").stat()
    while (folder / "w.bin").stat().st_ctime_ns == before.st_ctime_ns:  # a coarse clock
        shutil.copyfile(folder / "other.bin", folder / "w.bin")
        os.utime(folder / "w.bin", ns=(before.st_atime_ns, before.st_mtime_ns))


def link_elsewhere(folder):
    (folder / "w.bin").rename(folder / "old.bin")
    (folder / "w.bin").symlink_to("other.bin")


@pytest.mark.parametrize("change", [rename_over, overwrite_keeping_times, link_elsewhere])
@pytest.mark.parametrize("from_bytes", [False, True])
def test_changed_external_data_is_never_taken(external, tmp_path, change, from_bytes):
    source = external.read_bytes() if from_bytes else external
    model = ulna.load(source, data_folder=tmp_path if from_bytes else None)
    pickled = pickle.dumps(model)
    unpickled = pickle.loads(pickled)
    change(tmp_path)
    for use in (
        lambda: model.save(tmp_path / "m.ulna"),
        lambda: model.save(tmp_path / "m.ulna", portable=True),
        lambda: unpickled.save(tmp_path / "m.ulna"),
        lambda: model.profile(X),
        lambda: copy.copy(model),
        lambda: pickle.dumps(model),
        lambda: pickle.loads(pickled),
    ):
        with pytest.raises(OSError, match=r"w\.bin has changed"):
            use()
    assert not (tmp_path / "m.ulna").exists()
    assert (model.run(X)[0] == 64).all()


def test_a_pickle_takes_an_equal_copy_of_the_external_data(external, tmp_path):
    pickled = pickle.dumps(ulna.load(f"{tmp_path}//{external.name}"))
    shutil.copyfile(tmp_path / "w.bin", tmp_path / "other.bin")
    rename_over(tmp_path)
    assert (pickle.loads(pickled).run(X)[0] == 64).all()


def test_a_model_is_not_saved_over_its_own_files(external, tmp_path):
    for name in external.name, "w.bin":
        with pytest.raises(ValueError, match="own file"):
            ulna.load(external).save(tmp_path / name)
