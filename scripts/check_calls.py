"""Checks that calls point the same way as includes. Takes nm, then the library's object files.

A header cannot show a lower layer that declares a function for a higher one to define, or that
calls one of its public functions. The symbols that each object leaves undefined do.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from check_includes import may_use, part_of

BACKENDS = {folder.name for folder in (Path(__file__).parent.parent / "src/backends").iterdir()}


def source_of(built: str) -> Path:
    """From CMake's name for an object. A backend's generated sources lie under its name."""
    source = Path(built.rpartition(".dir/")[2]).with_suffix("")
    return Path("src/backends" if source.parts[0] in BACKENDS else "src") / source


def symbols(nm: str, which: str, objects: list[str]) -> Iterator[tuple[Path, str]]:
    command = [nm, "--print-file-name", "--portability", "--extern-only", which, *objects]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for line in listing.splitlines():
        built, _, fields = line.rpartition(": ")
        yield source_of(built), fields.split()[0]


def violations(nm: str, objects: list[str]) -> Iterator[str]:
    homes = {name: source for source, name in symbols(nm, "--defined-only", objects)}
    for source, name in symbols(nm, "--undefined-only", objects):
        if name in homes and not may_use(part_of(source), part_of(homes[name])):
            yield f"{source}: {part_of(source)} may not use {name} of {homes[name]}"


def main() -> int:
    objects = [path for path in sys.argv[2:] if path.endswith(".o")]  # not precompiled headers
    found = list(violations(sys.argv[1], objects))
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
