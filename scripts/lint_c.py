"""Runs clang-format and clang-tidy on all C, and compiles each public header alone as C and C++."""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", "-Iinclude"]
# The analyser follows fewer paths through each function than its default, which halves its time.
ANALYSER = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=25000"]
TIDY = ["clang-tidy", "--quiet", "--config-file=.clang-tidy"]
TIDY += [f"--extra-arg={word}" for word in ANALYSER]
TIDY += ["--extra-arg=-Wno-ignored-optimization-argument"]  # the commands are GCC's
# For files that no configured build compiles, such as examples that are built outside the tree.
PLAIN_FLAGS = ["-std=c11", "-D_GNU_SOURCE", "-Iinclude", "-Isrc", "-Itests/os/mock"]
# Those that are named for Windows, or lie in a folder that is, are read with mingw-w64's headers.
WINDOWS_FLAGS = ["--target=x86_64-w64-mingw32", "-D_WIN32_WINNT=0x0A00", "-DWIN32_LEAN_AND_MEAN"]
WINDOWS_FLAGS += ["-Icli", "-Itests", "-isystem", "tests/packaging/static"]
WINDOWS_FLAGS += ['-DULNA_BUILD_FOLDER="build"']

Command = list[str]


def project_files(paths: list[str]) -> list[Path]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *paths]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    files = [ROOT / name for name in names if name.endswith((".c", ".h", ".cl"))]
    return [file for file in files if file.exists()]


def header_commands(header: Path) -> list[Command]:
    return [
        ["cc", "-std=c11", *STRICT, "-x", "c", str(header)],
        ["c++", "-std=c++11", *STRICT, "-x", "c++", str(header)],
    ]


def compiled_forms(builds: list[Path]) -> dict[Path, dict[str, Command]]:
    """How to tidy each source file, by instruction set; by "" for an ordinary file.

    A kernel is compiled through generated files, NAME.SET.c, which do little but include it.
    """
    forms: dict[Path, dict[str, Command]] = {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            unit = Path(entry["file"])
            source, instruction_set = unit.resolve(), ""
            if source.is_relative_to(build) and len(unit.suffixes) == 2:
                kernel = re.search(r'#include "(.*\.c)"', unit.read_text())
                source = ROOT / "src" / kernel[1] if kernel else unit
                instruction_set = unit.suffixes[0][1:]
            command = [*TIDY, "-p", str(build), str(unit)]
            forms.setdefault(source.resolve(), {}).setdefault(instruction_set, command)
    return forms


def tidy_commands(sources: list[Path], builds: list[Path]) -> list[Command]:
    """One for each file, and as few more as cover every instruction set's vector header."""
    forms = compiled_forms(builds)
    commands = []
    covered = {""}
    for source in sorted(sources, key=lambda path: path.stat().st_size):
        path = source.relative_to(ROOT)
        flags = PLAIN_FLAGS + (WINDOWS_FLAGS if "windows" in (path.stem, path.parent.name) else [])
        choices = forms.get(source, {"": [*TIDY, str(source), "--", *flags]})
        chosen = (choices.keys() - covered) or {"avx2" if "avx2" in choices else min(choices)}
        covered |= chosen
        commands += [choices[name] for name in sorted(chosen)]
    return commands[::-1]  # the longest first, so that all cores finish together


def passes(command: Command) -> bool:
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", action="append", type=Path, required=True, help="repeatable")
    parser.add_argument("paths", nargs="*", help="files or folders from the root; by default, all")
    arguments = parser.parse_args()

    files = project_files(arguments.paths)
    if not files:
        parser.error("there are no C files there")
    commands = [["clang-format", "--dry-run", "--Werror", *map(str, files)]]
    for header in files:
        commands += header_commands(header) if header.is_relative_to(ROOT / "include") else []
    sources = [file for file in files if file.suffix == ".c"]
    commands += tidy_commands(sources, [build.resolve() for build in arguments.build])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, commands)).count(False)
    print(f"{len(files)} C files: {failures} of {len(commands)} checks failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
