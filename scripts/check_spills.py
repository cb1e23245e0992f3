"""Finds vector registers that are spilled in the multiply loops of the AArch64 kernels.

    python3 scripts/check_spills.py build/aarch64

A multiply loop is straight-line code that branches back to its start, and has at least
LEAST_MULTIPLIES multiply-adds. A spill is a vector that it stores at a fixed place on the stack.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

LEAST_MULTIPLIES = 8
# Winograd's 6x6 tile is more than 32 registers, and waits on the stack between its two passes.
EXEMPT = ("winograd_f32.neon.c.o: transform_input+",)
MULTIPLY = re.compile(r"(fmla|fmlal2?|[su]mlal2?|[su]dot|[su]mmla|bfmmla|bfdot)\s+v")
SPILL = re.compile(r"st[pur]+\s+q\d+, (q\d+, )?\[sp(, #\d+)?\]")
BRANCH = re.compile(r"(b\.\w+|[ct]bn?z|b)\s+(?:.*, )?([0-9a-f]+) <")
FUNCTION = re.compile(r"[0-9a-f]+ <(.+)>:")
INSTRUCTION = re.compile(r" +([0-9a-f]+):\t(.*)")


def loops(listing: str) -> Iterator[tuple[str, list[str]]]:
    """Each loop with no branch inside it, and where it is."""
    file = function = ""
    straight: dict[int, str] = {}  # since the last branch, by address
    for line in listing.splitlines():
        if "file format" in line:
            file = Path(line.split(":")[0]).name
        elif start := FUNCTION.fullmatch(line):
            function, straight = start[1], {}
        elif instruction := INSTRUCTION.match(line):
            straight[int(instruction[1], 16)] = instruction[2]
            if branch := BRANCH.match(instruction[2]):
                target = int(branch[2], 16)
                if target in straight:
                    body = [text for address, text in straight.items() if address >= target]
                    yield f"{file}: {function}+{target:#x}", body
                straight = {}


def main() -> int:
    objects = sorted(Path(sys.argv[1]).glob("src/CMakeFiles/ulna_kernels_neon*.dir/cpu/*.o"))
    command = ["aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", *map(str, objects)]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    checked = failed = 0
    for place, body in loops(listing):
        multiplies = sum(bool(MULTIPLY.match(text)) for text in body)
        spills = sum(bool(SPILL.match(text)) for text in body)
        checked += multiplies >= LEAST_MULTIPLIES
        if spills and multiplies >= LEAST_MULTIPLIES and not place.startswith(EXEMPT):
            failed += 1
            print(f"{place}: {spills} spills beside {multiplies} multiply-adds")
    print(f"{failed} of {checked} multiply loops spill")
    return 1 if failed or not checked else 0


if __name__ == "__main__":
    sys.exit(main())
