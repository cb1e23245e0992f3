"""Files that are damaged, overwritten or half written. ULNA_LONG_TESTS tries many more."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ulna
from formats.onnx import graphs
from formats.tflite import writer
from harness import command, data
from harness.build import BUILD

IS_LONG = "ULNA_LONG_TESTS" in os.environ
X = np.ones((1, 256), np.float32)
# Within the cap of 2 GiB and 10 s.
LIMITS = ["max_model_bytes=768M", "max_session_bytes=768M", "max_layer_work=1G", "max_fold_work=1G"]


def tflite_product(weights):
    graph = writer.Graph()
    graph.output(graph.op("FULLY_CONNECTED", graph.input(X), graph.constant(weights), None))
    return graph.bytes()


def onnx_product(weights):
    nodes = [graphs.node("MatMul", "x w")]
    return graphs.model(nodes, {"x": X}, constants={"w": weights}).SerializeToString()


@pytest.fixture(params=[tflite_product, onnx_product])
def versions(request):
    """Two files of one size, which give 256 and 512 for X."""
    return [request.param(np.full((256, 256), value, np.float32)) for value in (1, 2)]


@pytest.mark.parametrize("backends", ["cpu", "ref"])
@pytest.mark.parametrize("portable", [None, False, True])
def test_overwriting_a_file_changes_nothing_for_its_sessions(
    tmp_path, versions, backends, portable
):
    path = tmp_path / "model"
    for index, content in enumerate(versions if portable is not None else []):
        ulna.load(content, backends=backends).save(path, portable=portable)
        versions[index] = path.read_bytes()
    path.write_bytes(versions[0])
    model = ulna.load(path, backends=backends)
    session = model.session()
    for content in (versions[1], b""):
        path.write_bytes(content)
        assert (session.run(X)[0] == 256).all() and (model.session().run(X)[0] == 256).all()


def test_swapping_models_leaves_memory_flat(tmp_path, versions):
    paths = [tmp_path / "one", tmp_path / "two"]
    for path, content in zip(paths, versions, strict=True):
        path.write_bytes(content)
    words = [sys.executable, Path(__file__).with_name("swap.py"), "1000" if IS_LONG else "100"]
    settings = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    grown = subprocess.check_output([*words, *paths], env=settings).split()
    assert (np.array(grown, int) <= (2 << 20, 4, 0, 0)).all(), grown


# Both the command and Python ignore the signal, unless told otherwise.
KILLABLE_SAVE = """
import signal, sys, ulna
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
ulna.load(sys.argv[1]).save(sys.argv[2])
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_compile_that_runs_out_of_room_leaves_the_earlier_file(tmp_path, is_killed):
    """At a limit on the size of files, a write fails as on a full disk, or a signal kills."""
    source, saved = tmp_path / "model.onnx", tmp_path / "model.ulna"
    source.write_bytes(onnx_product(np.ones((256, 256), np.float32)))
    command.ulna("compile", source, "-o", saved)
    earlier = saved.read_bytes()
    source.write_bytes(onnx_product(np.zeros((256, 256), np.float32)))
    for room in (0, len(earlier) // 2, len(earlier) - 1):

        def limit(room=room):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

        if is_killed:
            words = [sys.executable, "-Bc", KILLABLE_SAVE, source, saved]
            settings = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
            assert subprocess.call(words, env=settings, preexec_fn=limit) == -signal.SIGXFSZ
        else:
            result = command.ulna("compile", source, "-o", saved, code=1, preexec_fn=limit)
            assert f"cannot write '{saved}'" in result.stderr
        assert saved.read_bytes() == earlier
    assert is_killed or sorted(tmp_path.iterdir()) == [source, saved]


def damaged(whole, random):
    """Cut off, or with bits flipped where small numbers and text show that it is not weights."""
    if random.integers(5) == 0:
        return whole[: random.integers(len(whole))]
    content = np.frombuffer(whole, np.uint8).copy()
    windows = content[: len(content) // 32 * 32].reshape(-1, 32)
    plain = np.flatnonzero(((windows < 128).sum(1) >= 28) & (windows < 32).any(1))
    for window in random.choice(plain, random.integers(1, 4)):
        windows[window, random.integers(32)] ^= 1 << random.integers(8)
    return content.tobytes()


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


def test_damaged_copies_of_published_models_give_a_result_or_a_message(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "damaged"
    words = [BUILD / "ulna", "bench", path, "--runs=1", "--threads=1", "--time-limit=2"]
    words += [f"--limit={limit}" for limit in LIMITS]
    models = sorted(data.path("models").glob("*.tflite")) + sorted(
        data.path("models").glob("*.onnx")
    )
    for model in models:
        for _ in range(40 if IS_LONG else 1):
            path.write_bytes(damaged(model.read_bytes(), random))
            result = subprocess.run(words, capture_output=True, preexec_fn=cap, check=False)
            is_explained = result.returncode == 1 and b"error: " in result.stderr
            assert result.returncode == 0 or is_explained, (model.name, path, result)
