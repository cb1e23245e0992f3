"""What was saved by the first release, commit e0ca301, or built on its headers, still works.

sources.tar.xz is `git archive` of that commit's headers and C examples. Neither archive may change.
"""

import re
import tarfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from released.networks import NETWORKS, WAYS, model

import ulna
from harness import data
from harness.build import BUILD
from harness.command import DIGITS
from harness.shell import run

pytestmark = pytest.mark.filterwarnings("ignore:the file's packed weights")


def unpack(name, folder):
    with tarfile.open(Path(__file__).with_name(name)) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return unpack("version1.tar.xz", tmp_path_factory.mktemp("version1"))


@pytest.fixture(scope="module")
def compile_c(tmp_path_factory):
    """Builds the files of the release's examples that match a pattern."""
    folder = unpack("sources.tar.xz", tmp_path_factory.mktemp("sources"))

    def build(pattern, name, *flags):
        sources = sorted((folder / "examples").glob(pattern))
        run("cc", "-std=gnu11", f"-I{folder}/include", *sources, "-o", folder / name, *flags, "-lm")
        return folder / name

    return build


@pytest.fixture(scope="module")
def npu(compile_c):
    return compile_c("accelerator/*.c", "npu.so", "-shared", "-fPIC")


def expect_right(loaded, name):
    source, x, tolerance = NETWORKS[name]
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads = 1
    (expected,) = onnxruntime.InferenceSession(source, settings).run(None, {"x": x})
    for _ in range(2):  # backends get single layers at first, and then whole partitions
        (found,) = loaded.run({"x": x})
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(found.astype(float), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("way", WAYS)
def test_a_version_1_file_opens_whole(saved, name, way, tmp_path):
    path = saved / f"{name}.{way}.ulna"
    assert path.read_bytes()[8] == 1
    for options in {}, {"keep_mapped": True}, {"backends": "ref"}:
        expect_right(ulna.load(path, threads=1, **options), name)
    ulna.load(path).save(tmp_path / "converted.ulna")
    expect_right(ulna.load(tmp_path / "converted.ulna", threads=1), name)


def test_the_packed_weights_of_version_1_are_not_trusted(saved):
    content = bytearray((saved / "pictures.default.ulna").read_bytes())
    table = int.from_bytes(content[40:48], "little")
    content[table - 4096 : table] = bytes(4096)
    with pytest.warns(RuntimeWarning, match="format version 1"):
        expect_right(ulna.load(content, threads=1), "pictures")


def test_its_programs_run_with_this_library(compile_c):
    library = (f"-L{BUILD}", "-lulna", f"-Wl,-rpath,{BUILD}")
    assert "y = (6.5, 0), (0, 5)" in run(compile_c("build_network.c", "build_network", *library))
    output = run(compile_c("run_file.c", "run_file", *library), DIGITS / "digits.onnx")
    assert re.search(r"7: (0\.9|1\.0)", output)


@pytest.mark.parametrize("shared_memory", [False, True])
def test_its_accelerator_plugs_in(npu, saved, shared_memory):
    for source in NETWORKS["integers"][0], saved / "integers.npu.ulna":
        options = {"npu.shared_memory": shared_memory}
        loaded = ulna.load(source, plugins=[npu], backends="npu,cpu,ref", options=options)
        assert "npu" in {layer.backend for layer in loaded.explain().layers}
        expect_right(loaded, "integers")


def test_its_accelerator_gets_only_what_it_got(npu):
    with pytest.warns(ulna.PerformanceWarning):
        loaded = ulna.load(data.model("mlperf_kws_int8.tflite"), plugins=[npu], backends="npu,cpu")
    assert {layer.backend for layer in loaded.explain().layers} == {"cpu"}


def test_its_custom_operator_plugs_in(compile_c):
    plugin = compile_c("custom_operator/*.c", "swap_halves.so", "-shared", "-fPIC")
    source = model("(float[R,C] x) => (float[R,C] y) { y = example.SwapHalves(x) }")
    loaded = ulna.load(source, plugins=[plugin], backends="swap_halves,cpu,ref")
    x = np.arange(8, dtype=np.float32).reshape(2, 4)
    np.testing.assert_array_equal(loaded.run(x)[0], np.roll(x, 2, axis=1))
