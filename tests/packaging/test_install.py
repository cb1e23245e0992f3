"""The installed library and command, used as another project would use them."""

import re
import shlex

import pytest

from harness.build import BUILD
from harness.command import DIGITS, ROOT
from harness.shell import run

MODEL = DIGITS / "digits.onnx"
SEVEN = "7: 1.00"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and moved to another."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "second")


def test_find_package_gives_both_libraries(prefix, tmp_path):
    run(
        "cmake",
        "-GNinja",
        "-S",
        ROOT / "tests/packaging/consumer",
        "-B",
        tmp_path,
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run("cmake", "--build", tmp_path)
    assert SEVEN in run(tmp_path / "with_ulna", MODEL)
    assert SEVEN in run(tmp_path / "with_ulna_static", MODEL)
    assert "[libulna.so.0]" in run("readelf", "-d", tmp_path / "with_ulna")
    assert "libulna" not in run("readelf", "-d", tmp_path / "with_ulna_static")


@pytest.mark.parametrize("linking", [[], ["--static"]])
def test_pkg_config_gives_the_flags(prefix, tmp_path, linking):
    (file,) = prefix.rglob("ulna.pc")
    flags = run(
        "pkg-config", *linking, "--cflags", "--libs", "ulna", env={"PKG_CONFIG_PATH": file.parent}
    )
    run("cc", *linking, ROOT / "examples/run_file.c", *shlex.split(flags), "-o", tmp_path / "a")
    assert SEVEN in run(tmp_path / "a", MODEL, env={"LD_LIBRARY_PATH": file.parents[1]})


@pytest.mark.parametrize(("library", "flag"), [("libulna.so", "-D"), ("libulna.a", "-g")])
def test_every_global_symbol_starts_with_ulna(prefix, library, flag):
    names = run(
        "nm", flag, "--defined-only", "--format=just-symbols", *prefix.rglob(library)
    ).split()
    assert "ulna_session_run" in names
    assert [name for name in names if not name.startswith("ulna_")] == []


def test_the_shared_library_exports_just_what_the_headers_declare(prefix):
    headers = "".join(path.read_text() for path in prefix.rglob("ulna/**/*.h"))
    declared = set(re.findall(r"^ULNA_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    names = run("nm", "-D", "--defined-only", "--format=just-symbols", *prefix.rglob("libulna.so"))
    assert set(names.split()) == declared


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pro", "profile"),
        ("run --lab", "--labels"),
        ("run --in", "--input"),
        ("bench --precision b", "bf16"),
    ],
)
def test_the_shell_completes_commands_and_flags(prefix, typed, offered):
    script = f"""source share/bash-completion/completions/ulna
        COMP_WORDS=(ulna {typed}); COMP_CWORD={len(typed.split())}
        _ulna bin/ulna "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}" """
    assert run("bash", "-c", script, cwd=prefix).split() == [offered]


def test_the_debian_package_has_it_all(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("ulna_*.deb")
    listing = run("dpkg-deb", "--contents", package)
    for name in (
        "usr/bin/ulna",
        "libulna.so.0",
        "libulna_delegate.so",
        "libulna_provider.so",
        "usr/include/ulna/ulna.h",
        "man1/ulna.1",
        "ulna.pc",
    ):
        assert name in listing
    assert "libjansson" in run("dpkg-deb", "--field", package, "Depends")
