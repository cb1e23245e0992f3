"""What `make` says on a system without apt, which a PATH of a few programs plays."""

import re
import shutil
import subprocess

import pytest

from harness.command import ROOT

TOOLS = ("cmake", "ninja", "cc", "pkg-config", "python3")


def make(folder, target, programs):
    """Each program is a script with that body."""
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    for name in ("getconf", "uname"):
        (folder / name).symlink_to(shutil.which(name))
    command = [shutil.which("make"), "-C", ROOT, target]
    return subprocess.run(command, env={"PATH": str(folder)}, capture_output=True, text=True)


def lacking(library):
    return {**dict.fromkeys(TOOLS, ""), "pkg-config": f'[ "$2" != {library} ]'}


@pytest.mark.parametrize(
    "manager, advice",
    [
        ("dnf", "sudo dnf install jansson-devel"),
        ("pacman", "sudo pacman -S --needed jansson"),
        ("apk", "sudo apk add jansson-dev"),
        ("brew", "brew install jansson"),
        ("zypper", "your system's equivalents of Debian's libjansson-dev"),
    ],
)
def test_a_missing_library_stops_the_demo_with_its_name(tmp_path, manager, advice):
    result = make(tmp_path, "demo", {**lacking("jansson"), manager: "echo called >&2"})
    assert result.returncode != 0 and "cmake" not in result.stdout
    assert result.stderr.startswith(f"Install these, and try again:\n    {advice}\n")


def test_a_bare_mac_is_told_of_everything_before_pip_starts(tmp_path):
    result = make(tmp_path, "test", {"brew": ""})
    assert result.returncode != 0 and "pip" not in result.stdout
    assert "xcode-select --install" in result.stderr
    assert "brew install cmake ninja pkgconf jansson libexif cmocka python\n" in result.stderr


def test_an_optional_library_is_named_and_the_build_goes_on(tmp_path):
    result = make(tmp_path, "all", {**lacking("libzip"), "dnf": ""})
    assert result.returncode == 0 and "cmake --build" in result.stdout
    assert result.stderr.endswith("also need:\n    sudo dnf install libzip-devel\n")


def test_nothing_is_said_if_all_is_there(tmp_path):
    result = make(tmp_path, "all", {**lacking("nothing"), "dnf": ""})
    assert (result.returncode, result.stderr) == (0, "")


def test_the_table_has_each_package_of_the_build_and_the_tests():
    makefile = (ROOT / "Makefile").read_text().replace("\\\n", "")
    wanted = " ".join(re.findall(r"^(?:BUILD|TEST)_PACKAGES := (.*)", makefile, re.MULTILINE))
    rows = (ROOT / "scripts/packages.txt").read_text().splitlines()
    assert wanted and set(wanted.split()) <= {row.split()[0] for row in rows}
