"""Ways to get Ulna that compile it again."""

import re
import shutil
import subprocess
import sys

import pytest
from formats.armnn.cases import CASES

from harness.build import BUILD
from harness.command import DIGITS, ROOT
from harness.shell import run

pytestmark = pytest.mark.rebuilds

MODEL = DIGITS / "digits.onnx"


def install_and_run(folder, requirement, env=None, python=sys.executable):
    """Returns the new environment's folder of commands, and all that pip said."""
    run(python, "-m", "venv", folder / "env")
    log = folder / "pip.log"
    run(folder / "env/bin/pip", "install", "--log", log, requirement, env=env, cwd=folder)
    run(folder / "env/bin/python", ROOT / "tests/packaging/installed.py", cwd=folder)
    return folder / "env/bin", log.read_text()


def test_the_wheel_passes_auditwheel_and_holds_the_command(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    (built,) = tmp_path.glob("ulna-*-cp310-abi3-*.whl")
    tools = {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin"}
    run(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", tmp_path, built, env=tools)
    (portable,) = tmp_path.glob("ulna-*-abi3-manylinux*.whl")
    commands, _ = install_and_run(tmp_path, portable)
    words = ["run", MODEL, "-i", DIGITS / "three.png", "--labels", DIGITS / "labels.txt", "--top=1"]
    assert "three" in run(commands / "ulna", *words)


def test_the_sdist_builds_without_the_commands_libraries(tmp_path):
    run(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, ROOT)
    (sdist,) = tmp_path.glob("ulna-*.tar.gz")
    commands, said = install_and_run(tmp_path, sdist, env={"PKG_CONFIG_LIBDIR": tmp_path})
    assert not (commands / "ulna").exists()
    assert "The ulna command is left out" in said


def test_pip_installs_from_git(tmp_path):
    commands, _ = install_and_run(tmp_path, f"git+file://{ROOT}")
    assert "ref" in run(commands / "ulna", "backends")


@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba installs that Python")
def test_a_free_threaded_python_stays_without_its_gil(tmp_path):
    prefix = tmp_path / "python"
    run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "python-freethreading")
    commands, said = install_and_run(tmp_path, ROOT, python=prefix / "bin/python")
    assert re.search(r"ulna-[\d.]+-cp3\d+-cp3\d+t-", said)
    run(commands / "pip", "install", "pytest", "onnx")
    tests = ROOT / "tests/python/test_threads.py"
    run(commands / "pytest", tests, env={"ULNA_BUILD": tmp_path, "PYTHON_GIL": 0})


def build_consumer(folder, *flags):
    source = ROOT / "tests/packaging/consumer"
    run("cmake", "-GNinja", "-S", source, "-B", folder, f"-DULNA_SOURCE={ROOT}", *flags)
    run("cmake", "--build", folder)
    return folder / "with_ulna_static"


def complaint(program, model):
    return subprocess.run([program, model], capture_output=True, text=True).stderr


def test_ulna_builds_as_a_subdirectory_and_parts_can_be_left_out(tmp_path):
    program = build_consumer(tmp_path)
    assert "7: 1.00" in run(program, MODEL)
    assert "7: 1.00" in run(tmp_path / "with_ulna", MODEL)
    assert "ulna_cpu" in run("nm", program)

    build_consumer(tmp_path, "-DULNA_TFLITE=OFF", "-DULNA_CPU=OFF", "-DULNA_OPENCL=OFF")
    assert "7: 1.00" in run(program, MODEL)
    assert not re.search("ulna_(cpu|opencl)", run("nm", program))
    (tmp_path / "model").write_bytes(b"\x1c\0\0\0TFL3" + bytes(32))
    assert "leaves out the tflite reader" in complaint(program, tmp_path / "model")

    build_consumer(tmp_path, "-DULNA_ONNX=OFF", "-DULNA_ARMNN=OFF")
    (tmp_path / "model").write_bytes(CASES["plain_tanh"].graph("float32").bytes())
    assert "leaves out the armnn reader" in complaint(program, tmp_path / "model")
    assert "leaves out the onnx reader" in complaint(program, MODEL)
    run(BUILD / "ulna", "compile", MODEL, "--portable", "-o", tmp_path / "digits.ulna")
    assert "7: 1.00" in run(program, tmp_path / "digits.ulna")


def test_weights_are_packed_for_a_board_under_qemu(tmp_path):
    """As docs/ulna-files.md says. The emulator then plays a board of that kind, and a newer one."""
    build = ROOT / "build/aarch64-command"
    run("cmake", "--preset", "aarch64", "-B", build, "-DULNA_CLI=ON", "-DULNA_WERROR=ON", cwd=ROOT)
    run("cmake", "--build", build, "--target", "ulna_cli")
    saved = tmp_path / "board.ulna"
    run("qemu-aarch64", "-cpu", "cortex-a72", build / "ulna", "compile", MODEL, "-o", saved)

    def outcome(command, model):
        words = ["run", model, "-i", DIGITS / "three.png", "-o", tmp_path]
        result = subprocess.run([*command, *words], capture_output=True, text=True, check=True)
        return (tmp_path / "0.npy").read_bytes(), "packed weights" in result.stderr

    for command, is_packed_again in [
        (["qemu-aarch64", "-cpu", "cortex-a72", build / "ulna"], False),
        (["qemu-aarch64", "-cpu", "cortex-a76", build / "ulna"], True),
        ([BUILD / "ulna"], True),
    ]:
        assert outcome(command, saved) == (outcome(command, MODEL)[0], is_packed_again)
