"""Standing in for ONNX Runtime, in processes that do not have it, for unchanged packages."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageDraw, ImageFont

from harness import data
from harness.build import BUILD

CLIENTS = Path("build/clients/small").resolve()
PROGRAMS = Path(__file__).with_name("client_programs.py")
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
LAUNCHER = ("-m", "ulna.onnxruntime", sys.executable, "-S")

needs_clients = pytest.mark.skipif(not CLIENTS.exists(), reason="`make test` installs the clients")


def run_python(*arguments, path=()):
    folders = os.pathsep.join(map(str, [BUILD / "python", CLIENTS, *path]))
    environment = os.environ | {"PYTHONPATH": folders}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def without_peer(tmp_path_factory):
    """Runs Python with all of this environment's packages but ONNX Runtime."""
    folder = tmp_path_factory.mktemp("packages")
    for package in Path(onnxruntime.__file__).parent.parent.iterdir():
        if not package.name.startswith("onnxruntime"):
            (folder / package.name).symlink_to(package)
    return lambda *arguments: run_python("-S", *arguments, path=[folder])


def test_install_answers_every_way_of_looking_for_onnx_runtime(without_peer, tmp_path):
    (tmp_path / "program.py").write_text("""
import importlib.metadata, importlib.util, multiprocessing

def child():
    import onnxruntime.capi._pybind_state
    print(onnxruntime.__name__, onnxruntime.capi._pybind_state.get_available_providers())

if __name__ == "__main__":
    import ulna.onnxruntime as ours
    assert not importlib.util.find_spec("onnxruntime")
    ours.install()
    ours.install()
    assert importlib.util.find_spec("onnxruntime")
    assert not importlib.util.find_spec("onnxruntime.training")
    assert importlib.metadata.version("onnxruntime") == ours.__version__
    import onnxruntime
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
    from onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile
    from onnxruntime.transformers.io_binding_helper import TypeHelper
    assert onnxruntime is ours and TypeHelper.ort_type_to_numpy_type("tensor(bool)") is bool
    try:
        InferenceSession("missing.onnx")
    except NoSuchFile:
        multiprocessing.get_context("spawn").Process(target=child).start()
""")
    assert without_peer(tmp_path / "program.py") == "ulna.onnxruntime ['CPUExecutionProvider']\n"


def test_install_warns_if_it_comes_late():
    program = """
import warnings, onnxruntime, ulna.onnxruntime as ours
with warnings.catch_warnings(record=True) as caught:
    ours.install()
from onnxruntime.capi._pybind_state import SessionOptions
print(SessionOptions is ours.SessionOptions, caught[0].message)
"""
    assert run_python("-c", program).startswith("True ONNX Runtime is imported already")


def compare(without_peer, *arguments):
    """The relative error of a program on Ulna, and its result on ONNX Runtime."""
    ours = np.array(json.loads(without_peer(*LAUNCHER, PROGRAMS, *arguments)))
    theirs = np.array(json.loads(run_python(PROGRAMS, *arguments)))
    assert ours.shape == theirs.shape
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs), theirs


@needs_clients
def test_rapidocr_reads_a_picture(without_peer, tmp_path):
    lines = ["Platform 12", "Trains to the coast"]
    picture, font = Image.new("RGB", (320, 128), "white"), ImageFont.load_default(28)
    ImageDraw.Draw(picture).multiline_text((20, 20), "\n".join(lines), "black", font, spacing=24)
    picture.save(tmp_path / "sign.png")
    assert json.loads(without_peer(*LAUNCHER, PROGRAMS, "rapidocr", tmp_path / "sign.png")) == lines


@needs_clients
def test_silero_vad_finds_speech(without_peer):
    error, chances = compare(without_peer, "silero_vad", data.sample("speech_16k.wav"))
    assert error < 1e-4 and chances.max() > 0.9


@needs_clients
@pytest.mark.skipif("ULNA_TEST_DATA" not in os.environ, reason="it downloads a published model")
def test_piper_speaks(without_peer):
    from huggingface_hub import hf_hub_download

    voice, _ = (hf_hub_download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json"))
    error, audio = compare(without_peer, "piper", voice)
    assert error < 1e-3 and len(audio) > 5000
