"""Checks that includes point one way. Takes the project's root; by default, this one."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)[">]', re.MULTILINE)

OS = ("src/os",)
BASE = (*OS, "src/base")
SEMANTICS = (*BASE, "src/semantics")
OPS = (*SEMANTICS, "src/graph", "src/ops")
MODEL = (*OPS, "src/model")
CPU_KERNELS = "src/backends/cpu/kernels"

# The layers: what each part may include and call, beside itself and the public headers.
ALLOWED = {
    "include": (),
    "src/os": (),
    "src/base": OS,
    "src/semantics": BASE,
    "src/graph": SEMANTICS,
    "src/ops": OPS,
    "src/model": OPS,
    "src/inspect": MODEL,
    "src/optimize": MODEL,
    "src/runtime": MODEL,
    "src/formats": (*MODEL, "src/optimize"),
    "src/backends": SEMANTICS,  # each folder in it is a part of its own
    "src/backends/cpu": (*SEMANTICS, CPU_KERNELS),
    CPU_KERNELS: SEMANTICS,
    "src/backends/ref": OPS,
    "src": (*MODEL, "src/optimize", "src/runtime", "src/backends"),  # library.c
    "adapters": (),
    "cli": (),
    "delegate": ("adapters",),
    "examples": (),
    "nnapi": (),
    "provider": ("adapters",),
    "python": (),
}


def part_of(path: Path) -> str:
    """The part that a path from the root is in, such as "src/graph" or "src/backends/cpu"."""
    if path.is_relative_to(CPU_KERNELS):
        return CPU_KERNELS
    folders = path.parts[:-1]
    depth = 3 if folders[:2] == ("src", "backends") else 2 if folders[:1] == ("src",) else 1
    return "/".join(folders[:depth])


def rule_for(part: str) -> str:
    """The key of ALLOWED that a part comes under, if it has one."""
    return "src/backends" if part not in ALLOWED and part.startswith("src/backends/") else part


def may_use(part: str, other: str) -> bool:
    if part == "src/backends" and other.startswith("src/backends/"):  # their list, builtin.c
        return True
    return other in (part, "include", *ALLOWED[rule_for(part)])


def included_files(root: Path, source: Path) -> Iterator[Path]:
    """The project's own files that `source` includes, as paths from the root."""
    folders = (source.parent, root / source.relative_to(root).parts[0], root / "src", root)
    for name in INCLUDE.findall(source.read_text()):
        found = [folder / name for folder in folders if (folder / name).is_file()]
        if found and found[0].resolve().is_relative_to(root):
            yield found[0].resolve().relative_to(root)


def violations(root: Path) -> Iterator[str]:
    for top in sorted({part.split("/")[0] for part in ALLOWED}):
        for source in sorted((root / top).rglob("*.[ch]")):
            path = source.relative_to(root)
            part = part_of(path)
            if rule_for(part) not in ALLOWED:
                yield f"{path}: {part} has no rule in {Path(__file__).name}"
                continue
            for header in included_files(root, source):
                if not may_use(part, part_of(header)):
                    yield f"{path}: {part} may not include {header}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    found = list(violations(root.resolve()))
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
