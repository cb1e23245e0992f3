"""Compares the public interface with its committed description, by abidiff.

What is described is a small library made from the headers, with a pointer to each exported function
and type. So it covers descriptors, which cross the interface as `void *`, and nothing private.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
DESCRIPTION = ROOT / "include/ulna.abi"
# With these, the description changes only where the interface does.
STABLE = ["--no-show-locs", "--no-corpus-path", "--no-comp-dir-path", "--no-architecture"]
STABLE += ["--no-elf-needed", "--type-id-style", "hash"]


def probe_source(include: Path) -> str:
    headers = sorted(include.rglob("*.h"))
    text = "\n".join(re.sub(r"//.*", "", header.read_text()) for header in headers)
    functions = re.findall(r"^ULNA_(?:API|EXPORT) [^(]*?(\w+)\(", text, re.MULTILINE)
    types = re.findall(r"^(?:typedef )?((?:struct|union|enum) (\w+)) \{", text, re.MULTILINE)
    nameless = re.findall(r"^enum \{\s*(\w+)([^}]*)\}", text, re.MULTILINE)
    lines = [f"#include <{header.relative_to(include)}>" for header in headers]
    lines += [f"__typeof__({name}) *function_{name};" for name in functions]
    lines += [f"{tagged} *type_{name};" for tagged, name in types]
    for first, rest in nameless:  # a constant's value shows as a length
        for name in re.findall(r"\bULNA_\w+", f"{first} {rest}"):
            lines.append(f"char (*constant_{name})[{name} + 1];")
    return "\n".join(lines) + "\n"


def build_probe(include: Path, folder: Path) -> Path:
    (folder / "ulna.c").write_text(probe_source(include))
    flags = ["-std=c11", "-g", "-shared", "-nostdlib", f"-I{include}"]
    subprocess.run(["gcc", *flags, "ulna.c", "-o", "ulna.so"], cwd=folder, check=True)
    return folder / "ulna.so"


def layouts(description: str) -> dict[str, tuple[int, dict[str, int]]]:
    """Each struct's size and its members' offsets, in bits."""
    return {
        struct.attrib["name"]: (
            int(struct.attrib["size-in-bits"]),
            {
                member[0].attrib["name"]: int(member.attrib["layout-offset-in-bits"])
                for member in struct.iter("data-member")
            },
        )
        for struct in ElementTree.fromstring(description).iterfind(".//class-decl[@size-in-bits]")
    }


def members_in_padding(before: str, after: str) -> list[str]:
    """An older program leaves its padding unset, so a new member must start past the old size."""
    old = layouts(before)
    return [
        f"{name}.{member}"
        for name, (_, offsets) in layouts(after).items()
        for member, offset in offsets.items()
        if name in old and member not in old[name][1] and offset < old[name][0]
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="write the description instead")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        probe = build_probe(ROOT / "include", Path(folder))
        current = subprocess.check_output(["abidw", *STABLE, str(probe)], text=True)
        if misplaced := members_in_padding(DESCRIPTION.read_text(), current):
            print(f"Move {', '.join(misplaced)} past the end of the struct as it was released.")
            return 1
        if arguments.update:
            DESCRIPTION.write_text(current)
            return 0
        probe.write_text(current)
        command = ["abidiff", "--harmless", "--leaf-changes-only", str(DESCRIPTION), str(probe)]
        if subprocess.run(command, check=False).returncode == 0:
            return 0
    print("The interface has changed. If old programs still work, `make abi` records that.")
    return 1


if __name__ == "__main__":
    sys.exit(main())
