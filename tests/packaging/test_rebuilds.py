"""Ways to get Ulna that compile it again."""

import subprocess
import sys

import pytest

from harness.command import DIGITS, ROOT
from harness.shell import run

pytestmark = pytest.mark.rebuilds

MODEL = DIGITS / "digits.onnx"
SCRIPT = f"""
import importlib.metadata, numpy, ulna
assert ulna.__version__ == importlib.metadata.version("ulna")
print(ulna.load({str(MODEL)!r}).run(numpy.zeros((1, 1, 8, 8)))[0].sum().round(3))
"""


def install_and_run(folder, requirement, env=None):
    """Returns the new environment's folder of commands."""
    run(sys.executable, "-m", "venv", folder / "env")
    run(folder / "env/bin/pip", "install", requirement, env=env, cwd=folder)
    assert run(folder / "env/bin/python", "-c", SCRIPT, cwd=folder) == "1.0\n"
    assert list(folder.glob("env/lib/*/site-packages/ulna/py.typed"))
    return folder / "env/bin"


def test_the_wheel_passes_auditwheel_and_holds_the_command(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    (built,) = tmp_path.glob("ulna-*-cp310-abi3-*.whl")
    tools = {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin"}
    run(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", tmp_path, built, env=tools)
    (portable,) = tmp_path.glob("ulna-*-abi3-manylinux*.whl")
    commands = install_and_run(tmp_path, portable)
    words = ["run", MODEL, "-i", DIGITS / "three.png", "--labels", DIGITS / "labels.txt", "--top=1"]
    assert "three" in run(commands / "ulna", *words)


def test_the_sdist_builds_without_the_commands_libraries(tmp_path):
    run(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, ROOT)
    (sdist,) = tmp_path.glob("ulna-*.tar.gz")
    commands = install_and_run(tmp_path, sdist, env={"PKG_CONFIG_LIBDIR": tmp_path})
    assert not (commands / "ulna").exists()


def test_pip_installs_from_git(tmp_path):
    commands = install_and_run(tmp_path, f"git+file://{ROOT}")
    assert "ref" in run(commands / "ulna", "backends")


def build_consumer(folder, *flags):
    source = ROOT / "tests/packaging/consumer"
    run("cmake", "-GNinja", "-S", source, "-B", folder, f"-DULNA_SOURCE={ROOT}", *flags)
    run("cmake", "--build", folder, "--target", "with_ulna_static")
    return folder / "with_ulna_static"


def test_a_static_musl_program_has_ulna_as_a_subdirectory(tmp_path):
    program = build_consumer(
        tmp_path, "-DCMAKE_C_COMPILER=musl-gcc", "-DCMAKE_EXE_LINKER_FLAGS=-static"
    )
    assert "no dynamic section" in run("readelf", "-d", program)
    assert "7: 1.00" in run(program, MODEL)


def test_a_reader_and_the_cpu_backend_can_be_left_out(tmp_path):
    program = build_consumer(tmp_path, "-DULNA_TFLITE=OFF", "-DULNA_CPU=OFF")
    assert "7: 1.00" in run(program, MODEL)
    assert "ulna_cpu" not in run("nm", program)
    (tmp_path / "model").write_bytes(b"\x1c\0\0\0TFL3" + bytes(32))
    result = subprocess.run([program, tmp_path / "model"], capture_output=True, text=True)
    assert "leaves out the tflite reader" in result.stderr
